//! Bits of a plain byte slice, in Redis's order: bit 0 is the high bit of byte 0.

use std::ops::Range;

use super::kernels;
use crate::memory::each_of;

/// A *word* is eight aligned bytes, whose first bit is the high one of a `u64`.
pub const WORD_BITS: usize = u64::BITS as usize;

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

/// Bits past the end read as zero.
#[inline]
pub fn word(bytes: &[u8], word: usize) -> u64 {
    let whole = bytes.as_chunks().0.get(word).copied().unwrap_or_else(|| {
        let mut padded = [0; 8];
        read_padded(bytes, word * 8, &mut padded);
        padded
    });
    u64::from_be_bytes(whole)
}

/// Inverts the bits of `mask` in one word. The bytes may end within it, but after those bits.
#[inline]
pub fn flip(bytes: &mut [u8], word: usize, mask: u64) {
    let (words, rest) = bytes.as_chunks_mut();
    if let Some(whole) = words.get_mut(word) {
        *whole = (u64::from_be_bytes(*whole) ^ mask).to_be_bytes();
    } else {
        for (byte, mask) in rest.iter_mut().zip(mask.to_be_bytes()) {
            *byte ^= mask;
        }
    }
}

/// The set bits in a range, which may reach past the end.
pub fn count(bytes: &[u8], range: Range<usize>) -> u64 {
    let end = range.end.min(bytes.len() * 8);
    if range.start >= end {
        return 0;
    }
    let first = range.start / 8;
    let last = (end - 1) / 8;
    let before = bytes[first] & !(0xff >> (range.start % 8));
    let after = bytes[last] & (0x7f >> ((end - 1) % 8));
    kernels::count(&bytes[first..=last]) - u64::from(before.count_ones() + after.count_ones())
}

/// Copies out the bytes from `start` on. Those past the end read as zero.
#[inline]
pub fn read_padded(bytes: &[u8], start: usize, out: &mut [u8]) {
    let present = bytes.get(start..).unwrap_or_default();
    let (head, tail) = out.split_at_mut(present.len().min(out.len()));
    head.copy_from_slice(&present[..head.len()]);
    tail.fill(0);
}

/// Gives `apply` each byte that a non-empty run touches, with a mask of the run's bits in it.
#[inline(always)]
pub fn paint(bytes: &mut [u8], run: Range<usize>, apply: impl Fn(u8, u8) -> u8) {
    let head = 0xff >> (run.start % 8);
    let tail = !(0x7f >> ((run.end - 1) % 8));
    match &mut bytes[run.start / 8..=(run.end - 1) / 8] {
        [first, middle @ .., last] => {
            *first = apply(*first, head);
            middle
                .iter_mut()
                .for_each(|byte| *byte = apply(*byte, 0xff));
            *last = apply(*last, tail);
        }
        single => single[0] = apply(single[0], head & tail),
    }
}

/// Shows `visit` the offset of each bit that differs from the one before it, until that fails.
#[inline]
pub fn try_each_edge(
    bytes: &[u8],
    follows_set_bit: bool,
    mut visit: impl FnMut(usize) -> Option<()>,
) -> Option<()> {
    let mut before = u64::from(follows_set_bit);
    for number in 0..bytes.len().div_ceil(8) {
        let bits = word(bytes, number);
        let edges = bits ^ (bits >> 1 | before << 63);
        before = bits;
        if edges != 0 {
            each_of(edges.reverse_bits())
                .map(|bit| number * WORD_BITS + bit)
                .take_while(|&edge| edge < bytes.len() * 8)
                .try_for_each(&mut visit)?;
        }
    }
    Some(())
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
