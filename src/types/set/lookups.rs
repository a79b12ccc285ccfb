//! Looking for many integers at once. All take each step before any takes the next, so their cache misses overlap.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::chunk::{Chunk, Values, page_of};
use super::spread::{Spread, WINDOW};
use crate::memory::{SharedVec, Wanted};
use crate::types::window;

/// One in a chunk of several pages.
struct Search<'a, T> {
    number: usize,
    values: &'a SharedVec<T>,
    value: T,
    spread: Spread,
    places: Range<usize>,
}

struct Searches<'a, T>(ArrayVec<Search<'a, T>, { Lookups::MOST }>);

impl<T> Default for Searches<'_, T> {
    fn default() -> Self {
        Self(ArrayVec::new())
    }
}

impl<'a, T: Copy + Ord + Into<u64>> Searches<'a, T> {
    #[inline(always)]
    fn begin(&mut self, number: usize, values: &'a SharedVec<T>, spread: Spread, value: T) {
        values.prefetch(0);
        values.prefetch_item(spread.first_guess(value.into()));
        self.0.push(Search {
            number,
            values,
            value,
            spread,
            places: 0..0,
        });
    }

    #[inline(always)]
    fn finish(&mut self) -> u64 {
        for search in &mut self.0 {
            search.places = search.spread.window(search.values, search.value);
            // A whole window's lines take no loop of unknown length.
            let start = search.values.as_ptr().wrapping_add(search.places.start);
            Wanted::new(start, WINDOW * size_of::<T>()).prefetch();
        }
        let mut found = 0;
        for search in &self.0 {
            let places = search.places.clone();
            let place = window::search::<WINDOW, T>(search.values, places, search.value);
            found |= u64::from(place.is_ok()) << search.number;
        }
        self.0.clear();
        found
    }
}

/// One step of a binary search for a value's chunk.
#[inline(always)]
fn half_for(chunks: &[Chunk], value: u64) -> &[Chunk] {
    let half = chunks.len() / 2;
    let is_later = chunks[half].page <= page_of(value);
    select_unpredictable(is_later, &chunks[half..], &chunks[..chunks.len() - half])
}

#[derive(Default)]
pub struct Lookups<'a> {
    narrow: Searches<'a, u32>,
    wide: Searches<'a, u64>,
    in_one_page: ArrayVec<(usize, &'a Chunk, u64), { Lookups::MOST }>,
}

impl<'a> Lookups<'a> {
    pub const MOST: usize = 32;

    /// A bit for each of up to [`Self::MOST`] values that is found. `candidates` gives the chunks, at least
    /// one, among which a value belongs.
    #[inline(always)]
    pub fn find(&mut self, values: &[u64], candidates: impl Fn(u64) -> &'a [Chunk]) -> u64 {
        let mut searches: ArrayVec<_, { Lookups::MOST }> = values
            .iter()
            .map(|&value| (value, candidates(value)))
            .collect();
        let mut longest = searches
            .iter()
            .map(|(_, chunks)| chunks.len())
            .max()
            .unwrap_or(0);
        while longest > 1 {
            for (value, chunks) in &mut searches {
                *chunks = half_for(chunks, *value);
            }
            longest = longest.div_ceil(2);
        }
        for (number, &(value, chunks)) in searches.iter().enumerate() {
            self.begin(number, &chunks[0], value);
        }
        self.finish()
    }

    /// `number` tells it from the others.
    #[inline(always)]
    fn begin(&mut self, number: usize, chunk: &'a Chunk, value: u64) {
        match &chunk.values {
            _ if !chunk.can_hold(value) => {}
            Values::Narrow(lows) => self
                .narrow
                .begin(number, lows, chunk.spread(), value as u32),
            Values::Wide(values) => self.wide.begin(number, values, chunk.spread(), value),
            Values::Offsets(_) | Values::Bits(_) => {
                chunk.prefetch(value);
                self.in_one_page.push((number, chunk, value));
            }
        }
    }

    /// A bit for each number whose value was found. Others can then begin.
    #[inline(always)]
    fn finish(&mut self) -> u64 {
        let mut found = self.narrow.finish() | self.wide.finish();
        for &(number, chunk, value) in &self.in_one_page {
            found |= u64::from(chunk.contains(value)) << number;
        }
        self.in_one_page.clear();
        found
    }
}
