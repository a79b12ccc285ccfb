//! Finding a place in a page that lists its offsets or edges, and reading or changing the 64 bits there.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::Words;
use super::bits::WORD_BITS;
use crate::memory::FRAME_BYTES;
use crate::types::window;

const PAGE_BITS: usize = 8 * FRAME_BYTES;
/// A scattered list seldom has an offset further than half of this from its even place.
const WINDOW: usize = 64;
const FIRST_BIT: u64 = 1 << (WORD_BITS - 1);

/// The places around the one that an offset would have if the list were evenly spread.
#[inline(always)]
pub fn likely_places(list: &[u16], offset: usize) -> Range<usize> {
    window::around::<WINDOW>(list.len() * offset / PAGE_BITS, list.len())
}

/// Whether searching for so many offsets reads less of a list than passing over it does.
#[inline(always)]
pub fn is_searched(list: &[u16], offsets: usize) -> bool {
    offsets * WINDOW < list.len()
}

/// As `binary_search`, but it starts with the likely places. Those have been prefetched.
#[inline]
pub fn search(list: &[u16], offset: u16) -> Result<usize, usize> {
    window::search::<WINDOW, _>(list, likely_places(list, offset.into()), offset)
}

/// How many of the offsets are below `bound`, which may lie past the page.
#[inline(always)]
pub fn count_before(offsets: &[u16], bound: usize) -> usize {
    match u16::try_from(bound) {
        Ok(bound) => search(offsets, bound).unwrap_or_else(|index| index),
        Err(_) => offsets.len(),
    }
}

/// Where the offsets inside `range` lie.
#[inline]
pub fn indices(offsets: &[u16], range: Range<usize>) -> Range<usize> {
    count_before(offsets, range.start)..count_before(offsets, range.end)
}

/// The part of a list that falls in one word.
struct Part {
    places: Range<usize>,
    /// A bit for each offset or edge there, from the high one down.
    bits: u64,
}

impl Part {
    #[inline(always)]
    fn find(list: &[u16], word: usize) -> Self {
        let start = count_before(list, word * WORD_BITS);
        let mut part = Self {
            places: start..start,
            bits: 0,
        };
        while let Some(&offset) = list.get(part.places.end)
            && usize::from(offset) / WORD_BITS == word
        {
            part.bits |= FIRST_BIT >> (usize::from(offset) % WORD_BITS);
            part.places.end += 1;
        }
        part
    }

    /// The marked bits, if these are edges. Each inverts all that follows it.
    #[inline(always)]
    fn runs(&self) -> u64 {
        let within = [1, 2, 4, 8, 16, 32]
            .iter()
            .fold(self.bits, |bits, shift| bits ^ bits >> shift);
        let starts_in_run = self.places.start % 2 == 1;
        within ^ u64::from(starts_in_run).wrapping_neg()
    }
}

/// The marked bits of a word.
#[inline]
pub fn marks_of_offsets(offsets: &[u16], word: usize) -> u64 {
    Part::find(offsets, word).bits
}

#[inline]
pub fn marks_of_edges(edges: &[u16], word: usize) -> u64 {
    Part::find(edges, word).runs()
}

/// Inverts the marks of `mask` in one word of the page that is `range` of `list`. Returns the page's new
/// length, and the marks that the word had.
#[inline]
pub fn toggle_offsets(
    list: &mut Words,
    range: Range<usize>,
    word: usize,
    mask: u64,
) -> (usize, u64) {
    let (len, old) = toggle(list, range, word, mask);
    (len, old.bits)
}

#[inline]
pub fn toggle_edges(list: &mut Words, range: Range<usize>, word: usize, mask: u64) -> (usize, u64) {
    let (mut len, old) = toggle(list, range.clone(), word, mask ^ mask >> 1);
    if mask & 1 == 1 && (word + 1) * WORD_BITS < PAGE_BITS {
        (len, _) = toggle(list, range.start..range.start + len, word + 1, FIRST_BIT);
    }
    (len, old.runs())
}

/// Lists those places of `mask` that are not listed, and removes the others.
fn toggle(list: &mut Words, range: Range<usize>, word: usize, mask: u64) -> (usize, Part) {
    let old = Part::find(&list[range.clone()], word);
    let mut new = ArrayVec::<u16, WORD_BITS>::new();
    let mut bits = old.bits ^ mask;
    while bits != 0 {
        new.push((word * WORD_BITS) as u16 + bits.leading_zeros() as u16);
        bits ^= FIRST_BIT >> bits.leading_zeros();
    }
    list.splice(
        range.start + old.places.start..range.start + old.places.end,
        &new,
    );
    if new.len() < old.places.len() {
        list.trim();
    }
    (range.len() - old.places.len() + new.len(), old)
}
