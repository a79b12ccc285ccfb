//! The containers in which Redis saves small collections.

use crate::text::parse_double;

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

    pub fn score(self) -> Option<f64> {
        match self {
            Self::Text(text) => parse_double(text),
            Self::Integer(integer) => Some(integer as f64),
        }
    }
}

const END: u8 = 0xff;

#[inline(always)]
fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    bytes.split_off(..count)
}

#[inline(always)]
fn little_endian(bytes: &mut &[u8], width: usize) -> Option<i64> {
    let mut word = [0; 8];
    word[8 - width..].copy_from_slice(take(bytes, width)?);
    Some(i64::from_le_bytes(word) >> (64 - 8 * width))
}

/// Reads elements up to the end mark. Both containers start with their size in bytes, and end
/// their header with a count that stops at 65,535.
fn elements<'a>(
    whole: &'a [u8],
    header: usize,
    next: impl Fn(&mut &'a [u8]) -> Option<Element<'a>>,
) -> Option<Vec<Element<'a>>> {
    let (header, mut bytes) = whole.split_at_checked(header)?;
    let size = u32::from_le_bytes(*header.first_chunk()?);
    let count = u16::from_le_bytes(*header.last_chunk()?);
    let mut elements = Vec::with_capacity(usize::from(count).min(bytes.len()));
    while *bytes.first()? != END {
        elements.push(next(&mut bytes)?);
    }
    let count_fits = count == u16::MAX || usize::from(count) == elements.len();
    (bytes.len() == 1 && size as usize == whole.len() && count_fits).then_some(elements)
}

pub fn ziplist(whole: &[u8]) -> Option<Vec<Element<'_>>> {
    elements(whole, 10, |bytes| {
        // Each element starts with the length of the one before it.
        take(bytes, if bytes[0] < 0xfe { 1 } else { 5 })?;
        let code = *bytes.split_off_first()?;
        let len = match code {
            0..0x40 => code.into(),
            0x40..0x80 => u16::from_be_bytes([code & 0x3f, *bytes.split_off_first()?]).into(),
            0x80 => u32::from_be_bytes(*take(bytes, 4)?.first_chunk()?) as usize,
            0xf1..=0xfd => return Some(Element::Integer((code - 0xf1).into())),
            _ => {
                let width = [0xfe, 0xc0, 0xf0, 0xd0, 0xe0]
                    .iter()
                    .zip([1, 2, 3, 4, 8])
                    .find(|known| *known.0 == code)?
                    .1;
                return little_endian(bytes, width).map(Element::Integer);
            }
        };
        take(bytes, len).map(Element::Text)
    })
}

pub fn listpack(whole: &[u8]) -> Option<Vec<Element<'_>>> {
    elements(whole, 6, |bytes| {
        let before = bytes.len();
        let code = *bytes.split_off_first()?;
        let mut with_next =
            |mask: u8| Some(u16::from_be_bytes([code & mask, *bytes.split_off_first()?]));
        let element = match code {
            0..0x80 => {
                take(bytes, 1)?;
                return Some(Element::Integer(code.into()));
            }
            0x80..0xc0 => Element::Text(take(bytes, usize::from(code & 0x3f))?),
            0xc0..0xe0 => Element::Integer(((with_next(0x1f)? << 3).cast_signed() >> 3).into()),
            0xe0..0xf0 => {
                let len = with_next(0x0f)?;
                Element::Text(take(bytes, len.into())?)
            }
            0xf0 => {
                let len = little_endian(bytes, 4)? as u32;
                Element::Text(take(bytes, len as usize)?)
            }
            0xf1 => Element::Integer(little_endian(bytes, 2)?),
            0xf2 => Element::Integer(little_endian(bytes, 3)?),
            0xf3 => Element::Integer(little_endian(bytes, 4)?),
            0xf4 => Element::Integer(little_endian(bytes, 8)?),
            _ => return None,
        };
        take(bytes, trailer_len(before - bytes.len()))?;
        Some(element)
    })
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

#[derive(Default)]
pub struct ListpackWriter {
    body: Vec<u8>,
    count: usize,
}

impl ListpackWriter {
    fn push(&mut self, head: &[u8], rest: &[u8]) {
        self.body.extend_from_slice(head);
        self.body.extend_from_slice(rest);
        let len = head.len() + rest.len();
        let trailer = trailer_len(len);
        for place in (0..trailer).rev() {
            let follows_another = if place + 1 < trailer { 0x80 } else { 0 };
            self.body
                .push((len >> (7 * place)) as u8 & 0x7f | follows_another);
        }
        self.count += 1;
    }

    pub fn integer(&mut self, integer: i64) {
        let bytes = integer.to_le_bytes();
        match listpack_integer_len(integer) {
            2 => self.push(&bytes[..1], &[]),
            3 => self.push(&[0xc0 | bytes[1] & 0x1f, bytes[0]], &[]),
            10 => self.push(&[0xf4], &bytes),
            len => self.push(&[0xf1 + (len as u8 - 4)], &bytes[..len - 2]),
        }
    }

    pub fn text(&mut self, text: &[u8]) {
        match (text.len() as u32).to_le_bytes() {
            [len @ 0..64, 0, 0, 0] => self.push(&[0x80 | len], text),
            [low, high @ 0..16, 0, 0] => self.push(&[0xe0 | high, low], text),
            [a, b, c, d] => self.push(&[0xf0, a, b, c, d], text),
        }
    }

    pub fn finish(self) -> Vec<u8> {
        let size = (self.body.len() as u32 + 7).to_le_bytes();
        let count = u16::try_from(self.count).unwrap_or(u16::MAX).to_le_bytes();
        [&size[..], &count, &self.body, &[END]].concat()
    }
}

/// How Redis before 2.6 saved a small hash: a count, and then names and values. A value's length is
/// followed by the number of unused bytes after it.
pub fn zipmap(whole: &[u8]) -> Option<Vec<Element<'_>>> {
    const LONG: u8 = 254;
    let (&count, mut bytes) = whole.split_first()?;
    let mut elements = Vec::new();
    while bytes != [END] {
        let len = match *bytes.split_off_first()? {
            END => return None,
            LONG => little_endian(&mut bytes, 4)? as u32 as usize,
            len => len.into(),
        };
        let unused = if elements.len() % 2 == 1 {
            *bytes.split_off_first()?
        } else {
            0
        };
        elements.push(Element::Text(take(&mut bytes, len)?));
        take(&mut bytes, unused.into())?;
    }
    (count >= LONG || 2 * usize::from(count) == elements.len()).then_some(elements)
}
