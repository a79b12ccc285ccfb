//! The entries at the start of a pool, which say where each of its lists lies.

use std::ops::Range;

use crate::types::string::Words;
use crate::types::string::owned_page::{Layout, ListKind};

/// The most words of lists whose ends fit in one word.
const LONGEST_SHORT_POOL: usize = u16::MAX as usize >> KIND_BITS;
const KIND_BITS: u32 = 3;

/// The words of each entry in a pool whose lists have so many.
pub fn entry_width(words: usize) -> usize {
    if words <= LONGEST_SHORT_POOL { 1 } else { 2 }
}

/// Where a list ends, counted from the start of the first, above the bits for its kind.
#[derive(Clone, Copy)]
pub struct Entry(u32);

impl Entry {
    pub fn new(end: usize, kind: ListKind) -> Self {
        Self((end as u32) << KIND_BITS | (kind.layout as u32) << 1 | u32::from(kind.inverted))
    }

    #[inline(always)]
    pub fn from_words<const WIDTH: usize>(words: [u16; WIDTH]) -> Self {
        Self(
            words
                .iter()
                .rfold(0, |bits, &word| bits << 16 | u32::from(word)),
        )
    }

    #[inline(always)]
    pub fn end(self) -> usize {
        (self.0 >> KIND_BITS) as usize
    }

    #[inline(always)]
    pub fn kind(self) -> ListKind {
        ListKind {
            layout: match self.0 >> 1 & 3 {
                0 => Layout::Offsets,
                1 => Layout::Edges,
                _ => Layout::Masked,
            },
            inverted: self.0 & 1 != 0,
        }
    }

    /// The first alone will do in a short pool.
    pub fn words(self) -> [u16; 2] {
        [self.0 as u16, (self.0 >> 16) as u16]
    }
}

/// The kind and the place of one list in a pool of `count`, whose entries have `WIDTH` words.
#[inline(always)]
pub fn locate_by<const WIDTH: usize>(
    pool: &[u16],
    count: usize,
    rank: usize,
) -> (ListKind, Range<usize>) {
    let entry = |rank: usize| Entry::from_words(pool.as_chunks::<WIDTH>().0[rank]);
    let start = rank.checked_sub(1).map_or(0, |before| entry(before).end());
    (
        entry(rank).kind(),
        count * WIDTH + start..count * WIDTH + entry(rank).end(),
    )
}

/// The same in a short pool.
#[inline(always)]
pub fn locate(pool: &[u16], count: usize, rank: usize) -> (ListKind, Range<usize>) {
    locate_by::<1>(pool, count, rank)
}

/// Moves the ends of some lists in a short pool.
#[inline]
pub fn shift_ends(pool: &mut Words, ranks: Range<usize>, distance: isize) {
    for entry in &mut pool.make_mut()[ranks] {
        *entry = entry.wrapping_add((distance << KIND_BITS) as u16);
    }
}
