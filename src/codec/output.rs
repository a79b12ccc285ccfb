//! RDB's lengths and strings, written to a stream whose checksum is kept on the way.

use std::io::{self, Write};

use super::lzf::Compressor;
use super::{Dialect, crc64};
use crate::text::parse_integer;

const FLUSH_AT: usize = 256 * 1024;
/// Shorter strings do not repay the header of a compressed one.
const WORTH_COMPRESSING: usize = 21;
/// Ids and tokens do not compress. Once this many short strings in a row have not, only one in so
/// many is tried.
const PATIENCE: usize = 16;
const SHORT: usize = 256;

pub struct Output<'a> {
    pub dialect: Dialect,
    /// The RDB version, which decides among the forms that a value has had.
    pub version: u32,
    sink: &'a mut dyn Write,
    pub buffer: Vec<u8>,
    checksum: crc_fast::Digest,
    pub compressor: Option<Compressor>,
    scratch: Vec<u8>,
    /// The strings since the last that compressed, of those that were long enough to.
    unshrunk: usize,
}

impl<'a> Output<'a> {
    pub fn new(sink: &'a mut dyn Write, dialect: Dialect, version: u32, compress: bool) -> Self {
        let compressor = compress.then(Compressor::default);
        Self {
            dialect,
            version,
            sink,
            buffer: Vec::new(),
            checksum: crc64(),
            compressor,
            scratch: Vec::new(),
            unshrunk: 0,
        }
    }

    #[inline]
    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.buffer.len() >= FLUSH_AT {
            self.checksum.update(&self.buffer);
            self.sink.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    /// Appends the checksum of everything before it.
    pub fn finish(mut self) -> io::Result<()> {
        self.checksum.update(&self.buffer);
        self.buffer.extend(self.checksum.finalize().to_le_bytes());
        self.sink.write_all(&self.buffer)?;
        self.sink.flush()
    }

    #[inline]
    pub fn length(&mut self, length: usize) {
        match length as u64 {
            length @ 0..0x40 => self.buffer.push(length as u8),
            length @ 0x40..0x4000 => self.buffer.extend((length as u16 | 0x4000).to_be_bytes()),
            length @ 0x4000..=0xffff_ffff => self
                .buffer
                .extend([0x80].into_iter().chain((length as u32).to_be_bytes())),
            length => self
                .buffer
                .extend([0x81].into_iter().chain(length.to_be_bytes())),
        }
    }

    #[inline]
    pub fn raw_string(&mut self, bytes: &[u8]) {
        self.length(bytes.len());
        self.buffer.extend_from_slice(bytes);
    }

    /// A time in milliseconds since the Unix epoch.
    pub fn time(&mut self, time: i64) {
        self.buffer.extend(time.to_le_bytes());
    }

    pub fn compressed_string(&mut self, packed: &[u8], len: usize) {
        self.buffer.push(0xc3);
        self.length(packed.len());
        self.length(len);
        self.buffer.extend_from_slice(packed);
    }

    /// Writes the string that spells this number.
    #[inline]
    pub fn integer(&mut self, integer: i32) {
        let [a, b, c, d] = integer.to_le_bytes();
        match integer {
            -0x80..0x80 => self.buffer.extend([0xc0, a]),
            -0x8000..0x8000 => self.buffer.extend([0xc1, a, b]),
            _ => self.buffer.extend([0xc2, a, b, c, d]),
        }
    }

    /// Writes a string in its shortest encoding, and says whether that was compression.
    #[inline]
    pub fn string(&mut self, bytes: &[u8]) -> bool {
        if let Some(integer) = parse_integer(bytes).and_then(|integer| integer.try_into().ok()) {
            self.integer(integer);
            return false;
        }
        let mut packed = std::mem::take(&mut self.scratch);
        packed.clear();
        if bytes.len() >= WORTH_COMPRESSING
            && let Some(compressor) = &mut self.compressor
        {
            self.unshrunk += 1;
            if bytes.len() > SHORT
                || self.unshrunk < PATIENCE
                || self.unshrunk.is_multiple_of(PATIENCE + 1)
            {
                compressor.compress(bytes, &mut packed);
            }
        }
        let shrank = !packed.is_empty() && packed.len() + 4 < bytes.len();
        if shrank {
            self.unshrunk = 0;
            self.compressed_string(&packed, bytes.len())
        } else {
            self.raw_string(bytes)
        }
        self.scratch = packed;
        shrank
    }
}

/// What `DUMP` returns: whatever `write` does, the RDB version, and a checksum.
pub fn payload(version: u32, write: impl FnOnce(&mut Output) -> io::Result<()>) -> Vec<u8> {
    let mut payload = Vec::new();
    let mut output = Output::new(&mut payload, Dialect::Redis, version, true);
    write(&mut output).expect("a vector takes any write");
    output.buffer.extend((version as u16).to_le_bytes());
    output.finish().expect("a vector takes any write");
    payload
}
