//! Finding a value among others that are spread about evenly, as ids that come from a clock are.
//!
//! A binary search waits for one cache line after another. This guesses a place, corrects the guess by the
//! value that lies there, and searches a few lines around that.

use std::ops::Range;

use super::chunk::PAGE_BITS;
use crate::types::window;

/// A corrected guess is seldom further than half of this from the right place.
pub const WINDOW: usize = 32;

#[derive(Clone, Copy)]
pub struct Spread {
    least: u64,
    len: usize,
    /// The values for each number in their range, as a fraction of 64 bits.
    density: i64,
}

impl Spread {
    /// That of `len` values, which are under 32,768, in so many pages from `least` on.
    #[inline(always)]
    pub fn new(least: u64, pages: u64, len: usize) -> Self {
        let density = ((len as u64) << (u64::BITS - PAGE_BITS)) / pages;
        Self {
            least,
            len,
            density: density.cast_signed(),
        }
    }

    /// Where `value` is likely to be, if `known` is at the place `at`.
    #[inline(always)]
    fn place_beside(self, known: u64, at: usize, value: u64) -> usize {
        let distance = i128::from(value.wrapping_sub(known).cast_signed());
        let steps = (distance * i128::from(self.density)) >> u64::BITS;
        let place = (at as i64 + steps as i64).max(0);
        (place as usize).min(self.len - 1)
    }

    #[inline(always)]
    pub fn first_guess(self, value: u64) -> usize {
        self.place_beside(self.least, 0, value)
    }

    /// The places around the corrected guess.
    #[inline(always)]
    pub fn window<T: Copy + Into<u64>>(self, values: &[T], value: T) -> Range<usize> {
        let first = self.first_guess(value.into());
        let middle = self.place_beside(values[first].into(), first, value.into());
        window::around::<WINDOW>(middle, values.len())
    }

    /// As `binary_search`, however the values are really spread.
    #[inline(always)]
    pub fn search<T: Copy + Ord + Into<u64>>(self, values: &[T], value: T) -> Result<usize, usize> {
        window::search::<WINDOW, T>(values, self.window(values, value), value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_agrees_with_a_binary_one_however_the_values_are_spread() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for round in 0..300 {
            let mut draw = || rng.u64(..) >> rng.u8(..=[0, 3, 63][round % 3]);
            let mut values: Vec<u64> = (0..=2 * round).map(|_| draw()).collect();
            values.sort_unstable();
            values.dedup();
            let pages = ((values[values.len() - 1] - values[0]) >> PAGE_BITS) + 1;
            let spread = Spread::new(values[0], pages, values.len());
            let near = values.iter().flat_map(|value| [*value, value ^ 1]);
            for value in near.chain([0, u64::MAX]) {
                assert_eq!(spread.search(&values, value), values.binary_search(&value));
            }
        }
    }

    #[test]
    fn the_window_has_nearly_all_of_some_scattered_values() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let mut values: Vec<u32> = (0..500).map(|_| rng.u32(..)).collect();
        values.sort_unstable();
        let spread = Spread::new(0, 1 << (u32::BITS - PAGE_BITS), values.len());
        let is_inside = |&at: &usize| spread.window(&values, values[at]).contains(&at);
        assert!((0..values.len()).filter(is_inside).count() >= 495);
    }
}
