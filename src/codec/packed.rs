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

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Option<&'a [u8]> {
    bytes.split_off(..count)
}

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
    let (size, count) = (
        u32::from_le_bytes(*header.first_chunk()?),
        u16::from_le_bytes(*header.last_chunk()?),
    );
    let mut elements = Vec::new();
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
            0..0x80 => Element::Integer(code.into()),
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
            0xf1..=0xf4 => Element::Integer(little_endian(
                bytes,
                [2, 3, 4, 8][usize::from(code - 0xf1)],
            )?),
            _ => return None,
        };
        // Each element ends with its own length, in a number of bytes that steps up at these.
        let len = before - bytes.len();
        take(
            bytes,
            1 + [128, 16_383, 2_097_151, 268_435_455]
                .iter()
                .filter(|&&step| len >= step)
                .count(),
        )?;
        Some(element)
    })
}
