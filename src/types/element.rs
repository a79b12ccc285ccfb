//! An element of a list or a set, or a field or value of a hash, and its packed form.
//!
//! The first byte says what follows. Each element has one encoding, so equal bytes mean equal elements. Only a
//! list may pad an integer to a longer one.
//!
//! | First byte | Element |
//! |---|---|
//! | `00`-`5f` | Text of that many bytes |
//! | `60`-`7f` | An integer of 5 bits |
//! | `80`-`9f`, `a0`-`bf`, `c0`-`cf` | One of 13, 29 or 44 bits, in 2, 4 or 6 bytes, high bits first |
//! | `e0` | Any integer without a shorter form, in 8 more bytes |
//! | `e1` | A UUID, in 16 more |
//! | `e2` | Any longer text, after 8 bytes of length |
//! | `e4`-`e7`, `e3`, `d0`-`df` | A negative integer, as its complement of 10, 24 or 44 bits, in 2, 4 or 6 bytes |
//! | `e8`-`ef` | Text whose length has 11 bits, in 2 bytes, high bits first |
//! | `f0`-`ff` | None. A hash uses these for its shared names. |

use std::io;

use tinyvec::TinyVec;

use crate::codec::{Output, packed};
use crate::table::Hash;
use crate::text::{UUID_TEXT, Uuid, are_same, parse_integer};

const SHORT_TEXT: usize = 0x60;
/// The positive integers whose shortest form has four bytes.
const FIRST_ID: i64 = 0x2000;
const END_OF_IDS: i64 = 0x2000_0000;
const ID_TAG: u32 = 0xa000_0000;
const WIDE_INTEGER: u8 = 0xe0;
const UUID: u8 = 0xe1;
const LONG_TEXT: u8 = 0xe2;
const NEGATIVE: u8 = 0xe3;
const MEDIUM_TEXT: usize = 0x800;

/// Text that is a canonical integer or a lower-case UUID is stored as that.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Element<'a> {
    Integer(i64),
    Uuid(Uuid),
    Text(&'a [u8]),
}

pub type Encoded = TinyVec<[u8; 96]>;

impl<'a> Element<'a> {
    #[inline(always)]
    pub fn new(text: &'a [u8]) -> Self {
        if let [b'-' | b'0'..=b'9', ..] = text
            && let Some(integer) = parse_integer(text)
        {
            return Self::Integer(integer);
        }
        Uuid::parse(text).map_or(Self::Text(text), Self::Uuid)
    }

    #[inline]
    pub fn with_text<R>(self, visit: impl FnOnce(&[u8]) -> R) -> R {
        match self {
            Self::Integer(integer) => visit(itoa::Buffer::new().format(integer).as_bytes()),
            Self::Uuid(uuid) => visit(&uuid.text()),
            Self::Text(text) => visit(text),
        }
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.with_text(<[u8]>::to_vec)
    }

    #[inline]
    pub fn text_len(self) -> usize {
        match self {
            Self::Integer(integer) => {
                usize::from(integer < 0) + integer.unsigned_abs().max(1).ilog10() as usize + 1
            }
            Self::Uuid(_) => UUID_TEXT,
            Self::Text(text) => text.len(),
        }
    }

    /// The same for equal elements that come from [`Self::new`].
    #[inline(always)]
    pub(super) fn hash(self) -> Hash {
        match self {
            Self::Integer(integer) => Hash::of_integer(integer.cast_unsigned()),
            Self::Uuid(uuid) => Hash::of_bytes(&uuid.0),
            Self::Text(text) => Hash::of_bytes(text),
        }
    }

    /// As `==`, which would make a call for text.
    #[inline(always)]
    pub(super) fn is(self, other: Element) -> bool {
        match (self, other) {
            (Self::Text(own), Element::Text(other)) => are_same(own, other),
            _ => self == other,
        }
    }

    #[inline(always)]
    pub(super) fn is_within(self, text_len: usize) -> bool {
        /// The longest that an integer or a UUID can be.
        const LONGEST: usize = UUID_TEXT;
        match self {
            Self::Text(text) => text.len() <= text_len,
            _ => LONGEST <= text_len || self.text_len() <= text_len,
        }
    }

    #[inline]
    pub(super) fn write(self, output: &mut Output) -> io::Result<()> {
        if let Self::Integer(integer) = self
            && let Ok(integer) = integer.try_into()
        {
            output.integer(integer);
        } else {
            self.with_text(|text| output.string(text));
        }
        output.flush_if_full()
    }

    /// The bytes that it takes in a Redis listpack.
    #[inline]
    pub(super) fn listpack_len(self) -> usize {
        match self {
            Self::Integer(integer) => packed::listpack_integer_len(integer),
            _ => packed::listpack_text_len(self.text_len()),
        }
    }

    #[inline(always)]
    pub(super) fn write_to(self, listpack: &mut packed::ListpackWriter) {
        match self {
            Self::Integer(integer) => listpack.integer(integer),
            _ => self.with_text(|text| listpack.text(text)),
        }
    }

    /// Gives `put` its packed form, in pieces whose lengths are mostly constant.
    #[inline(always)]
    pub(super) fn encode_with(self, mut put: impl FnMut(&[u8])) {
        match self {
            Self::Integer(integer) => match integer {
                // Ids come first, since the compiler takes each later case for rarer.
                FIRST_ID..END_OF_IDS => put(&id_form(integer)),
                ..-0x1000_0000_0000 | 0x1000_0000_0000.. => {
                    put(&[WIDE_INTEGER]);
                    put(&integer.to_le_bytes());
                }
                0..0x20 => put(&[0x60 | integer as u8]),
                0x20..FIRST_ID => put(&short_form(integer)),
                END_OF_IDS.. => put(&(0xc000_0000_0000 | integer).to_be_bytes()[2..]),
                -0x400..0 => put(&(0xe400 | !integer as u16).to_be_bytes()),
                -0x100_0000..-0x400 => put(&(0xe300_0000 | !integer as u32).to_be_bytes()),
                ..-0x100_0000 => put(&(0xd000_0000_0000 | !integer).to_be_bytes()[2..]),
            },
            Self::Uuid(uuid) => {
                put(&[UUID]);
                put(&uuid.0);
            }
            Self::Text(text) => {
                if text.len() < SHORT_TEXT {
                    put(&[text.len() as u8]);
                } else if text.len() < MEDIUM_TEXT {
                    put(&(0xe800 | text.len() as u16).to_be_bytes());
                } else {
                    put(&[LONG_TEXT]);
                    put(&(text.len() as u64).to_le_bytes());
                }
                put(text);
            }
        }
    }

    #[inline]
    pub(super) fn encode_into(self, out: &mut Encoded) {
        self.encode_with(
            #[inline(always)]
            |piece| out.extend_from_slice(piece),
        );
    }

    #[inline(always)]
    pub(super) fn append_to(self, out: &mut Vec<u8>) {
        // The compiler copies all other pieces in one call, as if it did not know their lengths.
        if let Self::Integer(id @ FIRST_ID..END_OF_IDS) = self {
            return out.extend(id_form(id));
        }
        self.encode_with(
            #[inline(always)]
            |piece| out.extend_from_slice(piece),
        );
    }

    #[inline]
    pub(super) fn encode(self) -> Encoded {
        /// For a length before a text, and for one that a list puts after it.
        const LENGTHS: usize = 9 + 11;
        let mut out = match self {
            Self::Text(text) if text.len() >= SHORT_TEXT => {
                Encoded::with_capacity(text.len() + LENGTHS)
            }
            _ => Encoded::new(),
        };
        self.encode_into(&mut out);
        out
    }

    /// Its form in two or four bytes, which may be more than it needs, if it is such an integer.
    /// Zeros follow the shorter form.
    #[inline]
    pub(super) fn padded(self, width: usize) -> Option<[u8; 4]> {
        match (self, width) {
            (Self::Integer(integer @ 0..FIRST_ID), 2) => {
                let [high, low] = short_form(integer);
                Some([high, low, 0, 0])
            }
            (Self::Integer(integer @ 0..END_OF_IDS), 4) => Some(id_form(integer)),
            _ => None,
        }
    }

    /// Reads the element that `bytes` start with, and moves past it.
    #[inline(always)]
    pub(super) fn take(bytes: &mut &'a [u8]) -> Self {
        let own = *bytes;
        let first = own[0];
        let low = i64::from(first & 0x1f);
        let (element, len) = match first {
            0..0x60 => (
                Self::Text(&own[1..][..first.into()]),
                1 + usize::from(first),
            ),
            0x60..0x80 => (Self::Integer(low), 1),
            0x80..0xa0 => (Self::Integer(low << 8 | i64::from(own[1])), 2),
            0xa0..0xc0 => (
                Self::Integer((u32::from_be_bytes(array(own)) & 0x1fff_ffff).into()),
                4,
            ),
            0xc0..0xe0 => {
                let [_, a, b, c, d, e] = array(own);
                let bits = i64::from_be_bytes([0, 0, first & 0xf, a, b, c, d, e]);
                (Self::Integer(if first < 0xd0 { bits } else { !bits }), 6)
            }
            WIDE_INTEGER => (Self::Integer(i64::from_le_bytes(array(&own[1..]))), 9),
            UUID => (Self::Uuid(Uuid(array(&own[1..]))), 17),
            LONG_TEXT => (Self::Text(&own[9..encoded_len(own)]), encoded_len(own)),
            NEGATIVE => (
                Self::Integer(!i64::from(u32::from_be_bytes(array(own)) & 0xff_ffff)),
                4,
            ),
            0xe4..0xe8 => (
                Self::Integer(!i64::from(u16::from_be_bytes(array(own)) & 0x3ff)),
                2,
            ),
            _ => (Self::Text(&own[2..encoded_len(own)]), encoded_len(own)),
        };
        *bytes = &own[len..];
        element
    }
}

impl<'a> From<packed::Element<'a>> for Element<'a> {
    #[inline(always)]
    fn from(element: packed::Element<'a>) -> Self {
        match element {
            packed::Element::Integer(integer) => Self::Integer(integer),
            packed::Element::Text(text) => Self::new(text),
        }
    }
}

/// Copies of elements, end to end.
#[derive(Default)]
pub struct Elements(Vec<u8>);

impl Elements {
    /// Returns the copy.
    #[inline]
    pub fn push(&mut self, element: Element) -> Element<'_> {
        let start = self.0.len();
        element.append_to(&mut self.0);
        Element::take(&mut &self.0[start..])
    }

    pub fn iter(&self) -> impl Iterator<Item = Element<'_>> {
        elements(&self.0)
    }
}

impl<'a> FromIterator<Element<'a>> for Elements {
    fn from_iter<I: IntoIterator<Item = Element<'a>>>(elements: I) -> Self {
        let mut bytes = Vec::new();
        for element in elements {
            element.append_to(&mut bytes);
        }
        Self(bytes)
    }
}

/// Reads elements that lie end to end.
#[inline]
pub(super) fn elements(mut bytes: &[u8]) -> impl Iterator<Item = Element<'_>> {
    std::iter::from_fn(move || (!bytes.is_empty()).then(|| Element::take(&mut bytes)))
}

#[inline(always)]
pub(super) fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("a packed value is whole")
}

/// The length of the element that `bytes` start with.
#[inline(always)]
pub(super) fn encoded_len(bytes: &[u8]) -> usize {
    match bytes[0] {
        len @ 0..0x60 => 1 + usize::from(len),
        0x60..0x80 => 1,
        first @ 0x80..0xe0 => 2 * usize::from(first >> 5) - 6,
        WIDE_INTEGER => 9,
        UUID => 17,
        LONG_TEXT => 9 + u64::from_le_bytes(array(&bytes[1..])) as usize,
        NEGATIVE => 4,
        0xe4..0xe8 => 2,
        _ => 2 + usize::from(u16::from_be_bytes(array(bytes))) % MEDIUM_TEXT,
    }
}

/// That of an integer of 13 bits.
#[inline(always)]
fn short_form(integer: i64) -> [u8; 2] {
    (0x8000 | integer as u16).to_be_bytes()
}

/// That of one of 29 bits.
#[inline(always)]
fn id_form(integer: i64) -> [u8; 4] {
    (ID_TAG | integer as u32).to_be_bytes()
}

/// The bytes that an element of four has more than it needs.
#[inline(always)]
pub(super) fn padding_of(cell: [u8; 4]) -> u32 {
    let id = u32::from_be_bytes(cell) ^ ID_TAG;
    2 * u32::from(id < 0x2000) + u32::from(id < 0x20)
}

/// Elements of four bytes each as numbers, if all are integers of 29 bits.
#[inline(always)]
pub(super) fn ids_in(cells: &[[u8; 4]]) -> Option<impl ExactSizeIterator<Item = u32>> {
    let ids = cells.iter().map(|&cell| u32::from_be_bytes(cell) ^ ID_TAG);
    let all_bits = ids.clone().fold(0, |all, id| all | id);
    (all_bits < 0x2000_0000).then_some(ids)
}

/// Whether `bytes` start with an encoded element.
#[inline(always)]
pub(super) fn starts_with(bytes: &[u8], encoded: &[u8]) -> bool {
    bytes[0] == encoded[0]
        && bytes.get(encoded.len() - 1) == encoded.last()
        && bytes.starts_with(encoded)
}

/// The same for a text that is not empty and has its length in one byte, which spares encoding it.
#[inline(always)]
pub(super) fn starts_with_short_text(bytes: &[u8], text: &[u8]) -> bool {
    debug_assert!((1..SHORT_TEXT).contains(&text.len()));
    usize::from(bytes[0]) == text.len()
        && bytes.get(text.len()) == text.last()
        && bytes[1..].starts_with(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_at_the_edges_of_every_form_come_back() {
        let powers = (0..63).flat_map(|bit| [1i64 << bit, -1 << bit]);
        let edges = powers.flat_map(|power| [power - 1, power, power + 1]);
        for integer in edges.chain([i64::MIN, i64::MAX]) {
            let encoded = Element::Integer(integer).encode();
            let mut rest = &encoded[..];
            assert_eq!(encoded_len(rest), encoded.len());
            assert_eq!(Element::take(&mut rest), Element::Integer(integer));
            assert!(rest.is_empty());
        }
        assert_eq!(Element::Integer(-1000).encode().len(), 2);
        assert_eq!(Element::Integer(i32::MIN.into()).encode().len(), 6);
    }
}
