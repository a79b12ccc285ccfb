//! The listpack's forerunners, which are read by turning them into one.

use super::packed::{END, Listpack, ListpackWriter, is_count, open};

#[derive(Clone, Copy, PartialEq)]
pub enum Container {
    /// How Redis before 2.6 saved a small hash.
    Zipmap,
    Ziplist,
    Listpack,
}

impl Container {
    /// The elements of such a container, for which `bytes` may be rewritten.
    #[inline]
    pub(super) fn open(self, bytes: &mut Vec<u8>) -> Option<Listpack<'_>> {
        match self {
            Self::Zipmap => *bytes = from_zipmap(bytes)?.finish(<[u8]>::to_vec),
            Self::Ziplist => *bytes = from_ziplist(bytes)?.finish(<[u8]>::to_vec),
            Self::Listpack => {}
        }
        Listpack::open(bytes)
    }
}

#[inline(always)]
fn little_endian(bytes: &mut &[u8], width: usize) -> Option<i64> {
    let mut word = [0; 8];
    word[8 - width..].copy_from_slice(bytes.split_off(..width)?);
    Some(i64::from_le_bytes(word) >> (64 - 8 * width))
}

fn from_ziplist(whole: &[u8]) -> Option<ListpackWriter> {
    let (stored_count, mut rest) = open(whole, 10)?;
    let bytes = &mut rest;
    let mut out = ListpackWriter::default();
    let mut count = 0;
    // Each element starts with the length of the one before it.
    while let Some(&previous_len) = bytes.split_off_first() {
        match previous_len {
            END => return None,
            0xfe => _ = bytes.split_off(..4)?,
            _ => {}
        }
        match *bytes.split_off_first()? {
            len @ 0..0x40 => out.text(bytes.split_off(..len.into())?),
            high @ 0x40..0x80 => {
                let len = u16::from_be_bytes([high & 0x3f, *bytes.split_off_first()?]);
                out.text(bytes.split_off(..len.into())?);
            }
            0x80 => {
                let len = u32::from_be_bytes(*bytes.split_off(..4)?.first_chunk()?);
                out.text(bytes.split_off(..len as usize)?);
            }
            code @ 0xf1..=0xfd => out.integer((code - 0xf1).into()),
            0xfe => out.integer(little_endian(bytes, 1)?),
            0xc0 => out.integer(little_endian(bytes, 2)?),
            0xf0 => out.integer(little_endian(bytes, 3)?),
            0xd0 => out.integer(little_endian(bytes, 4)?),
            0xe0 => out.integer(little_endian(bytes, 8)?),
            _ => return None,
        }
        count += 1;
    }
    is_count(stored_count, count).then_some(out)
}

/// A count, and then names and values. A value's length is followed by the number of unused bytes
/// after it.
fn from_zipmap(whole: &[u8]) -> Option<ListpackWriter> {
    const LONG: u8 = 254;
    let (&stored_count, mut bytes) = whole.split_first()?;
    let mut out = ListpackWriter::default();
    let mut count = 0;
    while bytes != [END] {
        let len = match *bytes.split_off_first()? {
            END => return None,
            LONG => little_endian(&mut bytes, 4)? as u32 as usize,
            len => len.into(),
        };
        let unused = if count % 2 == 1 {
            *bytes.split_off_first()?
        } else {
            0
        };
        out.text(bytes.split_off(..len)?);
        bytes.split_off(..unused.into())?;
        count += 1;
    }
    (stored_count >= LONG || 2 * usize::from(stored_count) == count).then_some(out)
}
