//! Integers of any width at any bit offset, for `BITFIELD`.

use super::{Str, StrRef};
use crate::text::parse_digits;

/// What to do with a value that does not fit its field.
#[derive(Clone, Copy)]
pub enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
pub struct Field {
    pub offset: u64,
    /// From 1 to 64 if signed, and to 63 if not.
    pub width: u32,
    pub signed: bool,
}

impl Field {
    /// Whether a type such as `u8` is signed, and its width.
    #[inline(always)]
    pub fn parse_type(text: &[u8]) -> Option<(bool, u32)> {
        let (letter, width) = match *text {
            [letter, ones @ b'1'..=b'9'] => (letter, ones - b'0'),
            [letter, tens @ b'1'..=b'6', ones @ b'0'..=b'9'] => {
                (letter, 10 * (tens - b'0') + (ones - b'0'))
            }
            _ => return None,
        };
        matches!((letter, width), (b'i', ..=64) | (b'u', ..=63))
            .then_some((letter == b'i', width.into()))
    }

    /// An offset in bits, or after `#` in fields of this width.
    #[inline(always)]
    pub fn parse_offset(text: &[u8], width: u32) -> Option<u64> {
        match text {
            [b'#', index @ ..] => parse_digits(index)?.checked_mul(width.into()),
            offset => parse_digits(offset),
        }
    }

    /// The length of a string that just holds the field.
    pub fn end_byte(self) -> usize {
        (self.offset + u64::from(self.width)).div_ceil(8) as usize
    }

    /// The word that it starts in, and how many bits of that come before it.
    #[inline]
    fn start(self) -> (usize, u32) {
        ((self.offset / 64) as usize, (self.offset % 64) as u32)
    }

    /// The low bits of `value` at the field's place in that word and the next.
    #[inline]
    fn spread(self, value: u64) -> [u64; 2] {
        let (_, before) = self.start();
        let bits = value << (64 - self.width);
        [bits >> before, bits.unbounded_shl(64 - before)]
    }

    /// The field's reading of the low bits of `value`.
    #[inline]
    fn wrap(self, value: u64) -> i64 {
        let spare = 64 - self.width;
        if self.signed {
            (value << spare).cast_signed() >> spare
        } else {
            ((value << spare) >> spare).cast_signed()
        }
    }

    #[inline(always)]
    pub fn read(self, string: StrRef) -> i64 {
        let (word, before) = self.start();
        let [first, second] = self.spread(u64::MAX);
        let mut bits = string.word(word, first) << before;
        if second != 0 {
            bits |= next_word(string, word, second) >> (64 - before);
        }
        self.wrap(bits >> (64 - self.width))
    }

    /// Changes a field that lies inside the string, and holds `old`.
    #[inline(always)]
    pub fn change(self, string: &mut Str, old: i64, new: i64) {
        let (word, _) = self.start();
        let [first, second] = self.spread((old ^ new).cast_unsigned());
        if first != 0 {
            string.flip_in_word(word, first);
        }
        if second != 0 {
            flip_in_next_word(string, word, second);
        }
    }

    /// What the field would store for `value`, or `None` if the operation fails.
    #[inline]
    pub fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let clamped = || {
            let magnitude = 1i128 << (self.width - u32::from(self.signed));
            value.clamp(if self.signed { -magnitude } else { 0 }, magnitude - 1)
        };
        match overflow {
            Overflow::Wrap => Some(self.wrap(value as u64)),
            Overflow::Saturate => Some(clamped() as i64),
            Overflow::Fail => (clamped() == value).then_some(value as i64),
        }
    }
}

/// Out of line, since most fields lie in one word.
#[inline(never)]
fn next_word(string: StrRef, word: usize, mask: u64) -> u64 {
    string.word(word + 1, mask)
}

#[inline(never)]
fn flip_in_next_word(string: &mut Str, word: usize, mask: u64) {
    string.flip_in_word(word + 1, mask);
}
