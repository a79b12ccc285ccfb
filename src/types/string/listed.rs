//! One word of a page that lists its offsets or edges: reading its 64 bits, and changing them together.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::bits::WORD_BITS;
use super::page::{PAGE_WORDS, search};
use crate::memory::{Pages, SharedVec};

const FIRST_BIT: u64 = 1 << (WORD_BITS - 1);

type List = SharedVec<u16, Pages>;

/// The part of a list that falls in one word.
struct Part {
    places: Range<usize>,
    /// A bit for each offset or edge there, from the high one down.
    bits: u64,
}

impl Part {
    #[inline(always)]
    fn find(list: &[u16], word: usize) -> Self {
        let start = search(list, (word * WORD_BITS) as u16).unwrap_or_else(|place| place);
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
    list: &mut List,
    range: Range<usize>,
    word: usize,
    mask: u64,
) -> (usize, u64) {
    let (len, old) = toggle(list, range, word, mask);
    (len, old.bits)
}

#[inline]
pub fn toggle_edges(list: &mut List, range: Range<usize>, word: usize, mask: u64) -> (usize, u64) {
    let (mut len, old) = toggle(list, range.clone(), word, mask ^ mask >> 1);
    if mask & 1 == 1 && word + 1 < PAGE_WORDS {
        (len, _) = toggle(list, range.start..range.start + len, word + 1, FIRST_BIT);
    }
    (len, old.runs())
}

/// Lists those places of `mask` that are not listed, and removes the others.
fn toggle(list: &mut List, range: Range<usize>, word: usize, mask: u64) -> (usize, Part) {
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
