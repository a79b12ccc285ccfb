//! RDB's lengths and strings, read from a stream whose checksum is kept on the way.

use std::io::{ErrorKind, Read};

use smallvec::SmallVec;

use super::lzf::Decompressor;
use super::packed::{Element, Listpack};
use super::{Container, Dialect, RdbError, Result, crc64};

/// The longest string that any setting of `proto-max-bulk-len` allows, and what `BITFIELD` adds.
pub const LONGEST_STRING: usize = (4 << 30) + 8;

pub struct Input<'a> {
    pub dialect: Dialect,
    source: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    /// The part of the buffer that has not been consumed.
    unread: std::ops::Range<usize>,
    /// The checksum and the count of the bytes before the buffer.
    checksum: crc_fast::Digest,
    passed: u64,
    decompressor: Decompressor,
    /// The last string that was lent out whole.
    lent: Vec<u8>,
}

/// Room for a string that is mostly short.
pub type ShortString = SmallVec<[u8; 64]>;

enum Prefix {
    Length(u64),
    /// The string is stored in the special encoding with this number.
    Encoding(u8),
}

impl<'a> Input<'a> {
    pub fn new(source: impl Read + 'a, buffer_len: usize) -> Self {
        Self {
            dialect: Dialect::Redis,
            source: Box::new(source),
            buffer: vec![0; buffer_len],
            unread: 0..0,
            checksum: crc64(),
            passed: 0,
            decompressor: Decompressor::default(),
            lent: Vec::new(),
        }
    }

    pub fn offset(&self) -> u64 {
        self.passed + self.unread.start as u64
    }

    /// The checksum of everything consumed.
    pub fn checksum(&self) -> u64 {
        let mut checksum = self.checksum;
        checksum.update(&self.buffer[..self.unread.start]);
        checksum.finalize()
    }

    /// Bytes that were taken from the source but not consumed.
    #[inline(always)]
    pub fn surplus(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// For how many of `declared` items to make room. That stays in proportion to the bytes that
    /// have arrived, in case the count is damaged.
    pub fn room_for(&self, declared: u64) -> usize {
        let arrived = self.passed + self.unread.end as u64;
        declared.min(4 * arrived).min(1 << 22) as usize
    }

    /// Consumes between one and `limit` bytes.
    #[inline]
    fn piece(&mut self, limit: usize) -> Result<&[u8]> {
        if self.unread.is_empty() {
            self.refill()?;
        }
        let start = self.unread.start;
        self.unread.start += limit.min(self.unread.len());
        Ok(&self.buffer[start..self.unread.start])
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        self.checksum.update(&self.buffer[..self.unread.end]);
        self.passed += self.unread.end as u64;
        self.unread = 0..0;
        while self.unread.is_empty() {
            match self.source.read(&mut self.buffer) {
                Ok(0) => return Err(RdbError::Truncated),
                Ok(count) => self.unread.end = count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    #[inline]
    pub fn fill(&mut self, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            let piece = self.piece(out.len())?;
            out[..piece.len()].copy_from_slice(piece);
            out = &mut out[piece.len()..];
        }
        Ok(())
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        if let Some(&bytes) = self.surplus().first_chunk() {
            self.unread.start += N;
            return Ok(bytes);
        }
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.piece(1)?[0])
    }

    /// A time in milliseconds since the Unix epoch.
    pub fn time(&mut self) -> Result<i64> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline]
    fn prefix(&mut self) -> Result<Prefix> {
        Ok(match self.byte()? {
            first @ 0..0x40 => Prefix::Length(first.into()),
            first @ 0x40..0x80 => {
                Prefix::Length(u16::from_be_bytes([first & 0x3f, self.byte()?]).into())
            }
            0x80 => Prefix::Length(u32::from_be_bytes(self.array()?).into()),
            0x81 => Prefix::Length(u64::from_be_bytes(self.array()?)),
            first @ 0xc0.. => Prefix::Encoding(first & 0x3f),
            _ => return Err(RdbError::Damaged("a length has an unknown form")),
        })
    }

    pub fn length(&mut self) -> Result<u64> {
        match self.prefix()? {
            Prefix::Length(length) => Ok(length),
            Prefix::Encoding(_) => Err(RdbError::Damaged("a string stands where a length should")),
        }
    }

    /// Hands `emit` the next string, a piece at a time.
    #[inline]
    pub fn stream_string(&mut self, mut emit: impl FnMut(&[u8])) -> Result<()> {
        let integer: i32 = match self.prefix()? {
            Prefix::Length(length) => {
                let mut left = string_length(length)?;
                while left > 0 {
                    let piece = self.piece(left)?;
                    left -= piece.len();
                    emit(piece);
                }
                return Ok(());
            }
            Prefix::Encoding(0) => i8::from_le_bytes(self.array()?).into(),
            Prefix::Encoding(1) => i16::from_le_bytes(self.array()?).into(),
            Prefix::Encoding(2) => i32::from_le_bytes(self.array()?),
            Prefix::Encoding(3) => {
                let packed_len = string_length(self.length()?)?;
                let len = string_length(self.length()?)?;
                let mut decompressor = std::mem::take(&mut self.decompressor);
                decompressor.decompress(packed_len, len, |out| self.fill(out), emit)?;
                self.decompressor = decompressor;
                return Ok(());
            }
            Prefix::Encoding(_) => {
                return Err(RdbError::Damaged("a string has an unknown encoding"));
            }
        };
        emit(itoa::Buffer::new().format(integer).as_bytes());
        Ok(())
    }

    #[inline]
    pub fn append_string(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.stream_string(|piece| out.extend_from_slice(piece))
    }

    /// Reads the next string into `buffer`, in place of what that held.
    #[inline]
    pub fn string_in<'b>(&mut self, buffer: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        buffer.clear();
        self.append_string(buffer)?;
        Ok(buffer)
    }

    /// The same in a buffer of its own.
    #[inline]
    pub fn lend_string(&mut self) -> Result<&[u8]> {
        let mut lent = std::mem::take(&mut self.lent);
        self.string_in(&mut lent)?;
        self.lent = lent;
        Ok(&self.lent)
    }

    /// The elements in the next string.
    pub fn elements(&mut self, container: Container) -> Result<Listpack<'_>> {
        self.lend_string()?;
        let elements = container.open(&mut self.lent);
        elements.ok_or(RdbError::Damaged("a packed collection is malformed"))
    }

    /// As [`Self::string_in`], but a string that is stored as an integer stays one.
    #[inline(always)]
    pub fn element_in<'b>(&mut self, buffer: &'b mut ShortString) -> Result<Element<'b>> {
        let (element, len) = match self
            .surplus()
            .split_first()
            .and_then(|(first, rest)| Some((*first, rest.first_chunk::<64>()?)))
        {
            Some((len @ 0..0x40, &bytes)) => {
                *buffer = ShortString::from_buf_and_len(bytes, len.into());
                (Element::Text(buffer), usize::from(len))
            }
            Some((0xc0, &[a, ..])) => (Element::Integer(a.cast_signed().into()), 1),
            Some((0xc1, &[a, b, ..])) => (Element::Integer(i16::from_le_bytes([a, b]).into()), 2),
            Some((0xc2, &[a, b, c, d, ..])) => {
                (Element::Integer(i32::from_le_bytes([a, b, c, d]).into()), 4)
            }
            _ => return self.any_string_in(buffer).map(Element::Text),
        };
        self.unread.start += 1 + len;
        Ok(element)
    }

    #[inline(never)]
    fn any_string_in<'b>(&mut self, buffer: &'b mut ShortString) -> Result<&'b [u8]> {
        buffer.clear();
        self.stream_string(|piece| buffer.extend_from_slice(piece))?;
        Ok(buffer)
    }

    pub fn string(&mut self) -> Result<Vec<u8>> {
        let mut string = Vec::new();
        self.append_string(&mut string).map(|()| string)
    }

    pub fn skip_strings(&mut self, count: u64) -> Result<()> {
        (0..count).try_for_each(|_| self.stream_string(|_| {}))
    }
}

pub fn string_length(length: u64) -> Result<usize> {
    let length = usize::try_from(length)
        .ok()
        .filter(|&length| length <= LONGEST_STRING);
    length.ok_or(RdbError::Damaged(
        "a string is longer than any that a server could hold",
    ))
}
