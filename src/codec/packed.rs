//! The listpack, in which Redis saves small collections and the parts of long ones.

use crate::text::{parse_double, parse_integer};

#[derive(Clone, Copy)]
pub enum Element<'a> {
    Text(&'a [u8]),
    Integer(i64),
}

impl<'a> Element<'a> {
    #[inline]
    pub fn text<'b>(self, buffer: &'b mut itoa::Buffer) -> &'b [u8]
    where
        'a: 'b,
    {
        match self {
            Self::Text(text) => text,
            Self::Integer(integer) => buffer.format(integer).as_bytes(),
        }
    }

    #[inline]
    pub fn score(self) -> Option<f64> {
        match self {
            Self::Text(text) => parse_double(text),
            Self::Integer(integer) => Some(integer as f64),
        }
    }
}

pub(super) const END: u8 = 0xff;
const HEADER: usize = 6;

/// The elements of a listpack that have not yet been read.
#[derive(Clone)]
pub struct Listpack<'a> {
    bytes: &'a [u8],
    /// What the header says, which stops at 65,535.
    count: u16,
    taken: usize,
}

impl<'a> Listpack<'a> {
    #[inline]
    pub fn open(whole: &'a [u8]) -> Option<Self> {
        let (count, bytes) = open(whole, HEADER)?;
        Some(Self {
            bytes,
            count,
            taken: 0,
        })
    }

    /// How many elements to make room for.
    #[inline]
    pub fn expected(&self) -> usize {
        usize::from(self.count).min(self.bytes.len())
    }

    /// Its bytes in all, before any element is taken.
    pub fn size(&self) -> usize {
        HEADER + self.bytes.len() + 1
    }

    /// Whether it has ended, with as many elements as it should have.
    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.bytes.is_empty() && is_count(self.count, self.taken)
    }

    /// `None` if no sound element follows.
    #[inline(always)]
    pub fn take(&mut self) -> Option<Element<'a>> {
        let (element, len) = match *self.bytes {
            [small @ 0..0x80, ..] => (Element::Integer(small.into()), 2),
            [code @ 0x80..0xc0, ref rest @ ..] => {
                let len = usize::from(code & 0x3f);
                (Element::Text(rest.get(..len)?), len + 2)
            }
            [0xf3, a, b, c, d, ..] => {
                (Element::Integer(i32::from_le_bytes([a, b, c, d]).into()), 6)
            }
            [high @ 0xc0..0xe0, low, ..] => {
                let shifted = i16::from_be_bytes([high, low]) << 3;
                (Element::Integer((shifted >> 3).into()), 3)
            }
            [0xf2, a, b, c, ..] => {
                let shifted = i32::from_le_bytes([0, a, b, c]);
                (Element::Integer((shifted >> 8).into()), 5)
            }
            [0xf1, a, b, ..] => (Element::Integer(i16::from_le_bytes([a, b]).into()), 4),
            [0xf4, ref rest @ ..] => (
                Element::Integer(i64::from_le_bytes(*rest.first_chunk()?)),
                10,
            ),
            [high @ 0xe0..=0xef, low, ref rest @ ..] => {
                let len = usize::from(u16::from_be_bytes([high & 0x0f, low]));
                (
                    Element::Text(rest.get(..len)?),
                    2 + len + trailer_len(2 + len),
                )
            }
            [0xf0, a, b, c, d, ref rest @ ..] => {
                let len = u32::from_le_bytes([a, b, c, d]) as usize;
                (
                    Element::Text(rest.get(..len)?),
                    5 + len + trailer_len(5 + len),
                )
            }
            _ => return None,
        };
        self.bytes = self.bytes.get(len..)?;
        self.taken += 1;
        Some(element)
    }

    #[inline(always)]
    pub fn skip(&mut self, count: usize) -> Option<()> {
        for _ in 0..count {
            self.take()?;
        }
        Some(())
    }

    /// The next element, if that is an integer in any form.
    #[inline(always)]
    pub fn take_integer(&mut self) -> Option<i64> {
        match self.take()? {
            Element::Integer(integer) => Some(integer),
            Element::Text(text) => parse_integer(text),
        }
    }
}

/// A listpack and a ziplist start with their size in bytes, and end their header with a count.
/// Returns that, and the bytes of the elements.
#[inline]
pub(super) fn open(whole: &[u8], header: usize) -> Option<(u16, &[u8])> {
    let (header, [body @ .., END]) = whole.split_at_checked(header)? else {
        return None;
    };
    let size = u32::from_le_bytes(*header.first_chunk()?);
    let count = u16::from_le_bytes(*header.last_chunk()?);
    (size as usize == whole.len()).then_some((count, body))
}

#[inline(always)]
pub(super) fn is_count(stored: u16, count: usize) -> bool {
    stored == u16::MAX || usize::from(stored) == count
}

/// Each element of a listpack ends with its own length, in a number of bytes that steps up at these.
#[inline]
fn trailer_len(len: usize) -> usize {
    match len {
        ..128 => 1,
        128..16_383 => 2,
        16_383..2_097_151 => 3,
        2_097_151..268_435_455 => 4,
        _ => 5,
    }
}

#[inline]
pub fn listpack_integer_len(integer: i64) -> usize {
    match integer {
        0..128 => 2,
        -4096..4096 => 3,
        -0x8000..0x8000 => 4,
        -0x80_0000..0x80_0000 => 5,
        -0x8000_0000..0x8000_0000 => 6,
        _ => 10,
    }
}

#[inline]
pub fn listpack_text_len(len: usize) -> usize {
    let head = match len {
        0..64 => 1,
        64..4096 => 2,
        _ => 5,
    };
    head + len + trailer_len(head + len)
}

/// Writes one listpack after another in the same buffer.
pub struct ListpackWriter {
    bytes: Vec<u8>,
    count: usize,
}

impl Default for ListpackWriter {
    fn default() -> Self {
        let mut bytes = Vec::with_capacity(1024);
        bytes.resize(HEADER, 0);
        Self { bytes, count: 0 }
    }
}

impl ListpackWriter {
    #[inline(always)]
    pub fn integer(&mut self, integer: i64) {
        let [a, b, c, d, e, f, g, h] = integer.to_le_bytes();
        match listpack_integer_len(integer) {
            2 => self.bytes.extend_from_slice(&[a, 1]),
            3 => self.bytes.extend_from_slice(&[0xc0 | b & 0x1f, a, 2]),
            4 => self.bytes.extend_from_slice(&[0xf1, a, b, 3]),
            5 => self.bytes.extend_from_slice(&[0xf2, a, b, c, 4]),
            6 => self.bytes.extend_from_slice(&[0xf3, a, b, c, d, 5]),
            _ => self
                .bytes
                .extend_from_slice(&[0xf4, a, b, c, d, e, f, g, h, 9]),
        }
        self.count += 1;
    }

    pub fn text(&mut self, text: &[u8]) {
        let start = self.bytes.len();
        match (text.len() as u32).to_le_bytes() {
            [len @ 0..64, 0, 0, 0] => self.bytes.push(0x80 | len),
            [low, high @ 0..16, 0, 0] => self.bytes.extend([0xe0 | high, low]),
            [a, b, c, d] => self.bytes.extend([0xf0, a, b, c, d]),
        }
        self.bytes.extend_from_slice(text);
        let len = self.bytes.len() - start;
        let trailer = trailer_len(len);
        for place in (0..trailer).rev() {
            let follows_another = if place + 1 < trailer { 0x80 } else { 0 };
            self.bytes
                .push((len >> (7 * place)) as u8 & 0x7f | follows_another);
        }
        self.count += 1;
    }

    /// Shows `visit` the whole listpack, and starts another.
    pub fn finish<R>(&mut self, visit: impl FnOnce(&[u8]) -> R) -> R {
        self.bytes.push(END);
        let size = self.bytes.len() as u32;
        let count = u16::try_from(self.count).unwrap_or(u16::MAX);
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER].copy_from_slice(&count.to_le_bytes());
        let result = visit(&self.bytes);
        self.bytes.truncate(HEADER);
        self.count = 0;
        result
    }
}
