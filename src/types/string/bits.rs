//! Bits of a plain byte slice, in Redis's order: bit 0 is the high bit of byte 0.

use std::ops::Range;

use super::kernels;

#[inline]
pub fn mask(offset: usize) -> u8 {
    0x80 >> (offset % 8)
}

#[inline]
pub fn get(bytes: &[u8], offset: usize) -> bool {
    bytes
        .get(offset / 8)
        .is_some_and(|byte| byte & mask(offset) != 0)
}

/// The set bits in a non-empty range.
pub fn count(bytes: &[u8], range: Range<usize>) -> u64 {
    let (first, last) = (range.start / 8, (range.end - 1) / 8);
    let before = bytes[first] & !(0xff >> (range.start % 8));
    let after = bytes[last] & (0x7f >> ((range.end - 1) % 8));
    kernels::count(&bytes[first..=last]) - u64::from(before.count_ones() + after.count_ones())
}

/// The offsets from `from` on whose bit equals `bit`, ascending.
pub fn offsets(bytes: &[u8], bit: bool, from: usize) -> impl Iterator<Item = usize> {
    let flip = if bit { 0 } else { u64::MAX };
    // Reversed, so that the lowest set bit of a word is its first offset.
    let word_at = move |start: usize| {
        let rest = bytes.get(start..).filter(|rest| !rest.is_empty())?;
        let word = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = flip.to_be_bytes();
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        Some(u64::from_be_bytes(word) ^ flip)
    };
    let mut start = from / 8;
    let mut word = word_at(start)
        .map_or(0, |word| word & (u64::MAX >> (from % 8)))
        .reverse_bits();
    std::iter::from_fn(move || {
        while word == 0 {
            start += 8;
            word = word_at(start).map(|word| if word == 0 { 0 } else { word.reverse_bits() })?;
        }
        let offset = start * 8 + word.trailing_zeros() as usize;
        word &= word - 1;
        Some(offset)
    })
}
