//! Integers of any width at any bit offset, for `BITFIELD`.

use super::{Str, StrRef};

/// Flipping bits in this many bytes is cheaper than rewriting a sparse page.
const FEW_BYTES: usize = 2;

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

/// What a field holds.
#[derive(Clone, Copy)]
pub struct Reading {
    pub value: i64,
    /// It starts with the bytes that the field touches.
    window: u128,
}

impl Field {
    /// The length of a string that just holds the field.
    pub fn end_byte(self) -> usize {
        (self.offset + u64::from(self.width)).div_ceil(8) as usize
    }

    /// The bytes that the field touches, at the top of a word.
    fn window(self, string: StrRef) -> u128 {
        let mut bytes = [0; 16];
        let start = (self.offset / 8) as usize;
        string.read(start, &mut bytes[..self.end_byte() - start]);
        u128::from_be_bytes(bytes)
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

    #[inline]
    pub fn read(self, string: StrRef) -> Reading {
        // An aligned word holds most fields, and lies in one cache line.
        let start = (self.offset % 64) as u32;
        let end = start + self.width;
        let stored = string.stored_from((self.offset / 64 * 8) as usize);
        if let (Some(&word), ..=64) = (stored.first_chunk(), end) {
            let word = u64::from_be_bytes(word);
            return Reading {
                value: self.wrap(word >> (64 - end)),
                window: u128::from(word << (start / 8 * 8)) << 64,
            };
        }
        let window = self.window(string);
        Reading {
            value: self.wrap((window >> (128 - start % 8 - self.width)) as u64),
            window,
        }
    }

    /// Changes a field that lies inside the string, and has just been read.
    #[inline]
    pub fn change(self, string: &mut Str, old: Reading, new: i64) {
        let changed = ((old.value ^ new) as u128) << (128 - self.width) >> (self.offset % 8);
        let start = (self.offset / 8) as usize;
        let end = self.end_byte();
        if end - start <= FEW_BYTES {
            for (at, mask) in (start..end).zip(changed.to_be_bytes()) {
                if mask != 0 {
                    string.flip_in_byte(at, mask);
                }
            }
        } else {
            let bytes = (old.window ^ changed).to_be_bytes();
            string.write(start, &bytes[..end - start]);
        }
    }

    /// What the field would store for `value`, or `None` if the operation fails.
    #[inline]
    pub fn fit(self, value: i128, overflow: Overflow) -> Option<i64> {
        let magnitude = 1i128 << (self.width - u32::from(self.signed));
        let fitted = value.clamp(if self.signed { -magnitude } else { 0 }, magnitude - 1);
        match overflow {
            Overflow::Wrap => Some(self.wrap(value as u64)),
            Overflow::Saturate => Some(fitted as i64),
            Overflow::Fail => (fitted == value).then_some(fitted as i64),
        }
    }
}
