//! Some neighbouring integers of a set.
//!
//! A page is the 65,536 values that share their top 48 bits, and no page is spread over two chunks.
//! A chunk of one page is its low 16 bits, or a bitmap. One of several thin pages has the low 32
//! bits if the rest are shared, and otherwise whole values.

use fearless_simd::dispatch;

use super::spread::Spread;
use crate::memory::{SharedVec, Wanted};
use crate::system::SIMD;

pub const PAGE_BITS: u32 = u16::BITS;
pub const PAGE_WORDS: usize = (1 << PAGE_BITS) / 64;
/// Above this a page is smaller as a bitmap. At half of it, a bitmap turns back.
pub const MOST_OFFSETS: usize = 4096;
/// A chunk of several pages splits above this.
pub const MOST_LOOSE: usize = 512;
/// How far from its expected place an offset is looked for first.
const WINDOW: usize = 32;

#[derive(Clone)]
pub enum Values {
    Offsets(SharedVec<u16>),
    Bits(SharedVec<u64>),
    Narrow(SharedVec<u32>),
    Wide(SharedVec<u64>),
}

#[derive(Clone)]
pub struct Chunk {
    /// No value is on an earlier page, and all share the bits that are not stored with this one.
    pub page: u64,
    /// No value is on a later one.
    pub last_page: u64,
    pub len: usize,
    pub values: Values,
}

#[inline(always)]
pub fn page_of(value: u64) -> u64 {
    value >> PAGE_BITS
}

pub fn set_bits(words: &[u64]) -> impl Iterator<Item = u16> {
    (0..).zip(words).flat_map(|(index, &word): (u16, _)| {
        let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
        rests
            .take_while(|&rest| rest != 0)
            .map(move |rest| index * 64 + rest.trailing_zeros() as u16)
    })
}

/// The offset of the set bit with this rank, which must exist.
fn nth_set_bit(words: &[u64], mut rank: usize) -> u16 {
    /// So many words are counted together, as vectors.
    const STRIDE: usize = 32;
    let mut index = 0;
    dispatch!(*SIMD, _simd => {
        for stride in words.as_chunks::<STRIDE>().0 {
            let ones: u64 = stride.iter().map(|word| u64::from(word.count_ones())).sum();
            let Some(later) = rank.checked_sub(ones as usize) else {
                break;
            };
            rank = later;
            index += STRIDE;
        }
        while let Some(later) = rank.checked_sub(words[index].count_ones() as usize) {
            rank = later;
            index += 1;
        }
    });
    let from_bit = (0..rank).fold(words[index], |rest, _| rest & (rest - 1));
    index as u16 * 64 + from_bit.trailing_zeros() as u16
}

#[inline]
pub fn mark(words: &mut [u64], offsets: &[u16]) {
    for &offset in offsets {
        words[usize::from(offset / 64)] |= 1 << (offset % 64);
    }
}

/// Where an offset would be if the page's were evenly spread.
#[inline(always)]
fn expected(offset: u16, len: usize) -> usize {
    (usize::from(offset) * len) >> PAGE_BITS
}

#[inline]
fn search_offsets(offsets: &[u16], offset: u16) -> Result<usize, usize> {
    let start = expected(offset, offsets.len())
        .saturating_sub(WINDOW)
        .min(offsets.len().saturating_sub(2 * WINDOW));
    match offsets[start..].first_chunk::<{ 2 * WINDOW }>() {
        Some(window) if (window[0]..=window[2 * WINDOW - 1]).contains(&offset) => {
            // Counting has no branches, and the compiler does it in a few vector instructions.
            let index = start
                + usize::from(
                    window
                        .iter()
                        .map(|&other| u16::from(other < offset))
                        .sum::<u16>(),
                );
            if offsets[index] == offset {
                Ok(index)
            } else {
                Err(index)
            }
        }
        _ => offsets.binary_search(&offset),
    }
}

impl Chunk {
    pub fn of_offsets(page: u64, offsets: &[u16]) -> Self {
        let values = if offsets.len() > MOST_OFFSETS {
            let mut words = [0; PAGE_WORDS];
            mark(&mut words, offsets);
            Values::Bits(words[..].into())
        } else {
            Values::Offsets(offsets.into())
        };
        Self {
            page,
            last_page: page,
            len: offsets.len(),
            values,
        }
    }

    /// One for rising values, at least one.
    pub fn new(values: &[u64]) -> Self {
        let page = page_of(values[0]);
        let differing = values[0] ^ values[values.len() - 1];
        if page_of(differing) == 0 {
            return Self::of_offsets(
                page,
                &values.iter().map(|&value| value as u16).collect::<Vec<_>>(),
            );
        }
        let stored = match differing >> u32::BITS {
            0 => Values::Narrow(values.iter().map(|&value| value as u32).collect()),
            _ => Values::Wide(values.into()),
        };
        Self {
            page,
            last_page: page_of(values[values.len() - 1]),
            len: values.len(),
            values: stored,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match &self.values {
            Values::Offsets(offsets) => offsets.heap_bytes(),
            Values::Narrow(lows) => lows.heap_bytes(),
            Values::Bits(words) | Values::Wide(words) => words.heap_bytes(),
        }
    }

    pub fn defragment(&mut self) {
        match &mut self.values {
            Values::Offsets(offsets) => offsets.defragment(),
            Values::Narrow(lows) => lows.defragment(),
            Values::Bits(words) | Values::Wide(words) => words.defragment(),
        }
    }

    pub fn is_one_page(&self) -> bool {
        matches!(self.values, Values::Offsets(_) | Values::Bits(_))
    }

    /// Whether its form can store a value.
    #[inline(always)]
    pub fn can_hold(&self, value: u64) -> bool {
        match self.values {
            Values::Offsets(_) | Values::Bits(_) => page_of(value) == self.page,
            Values::Narrow(_) => (page_of(value) ^ self.page) >> (u32::BITS - PAGE_BITS) == 0,
            Values::Wide(_) => true,
        }
    }

    /// That of the values as they are stored, if they are of several pages.
    #[inline(always)]
    pub(super) fn spread(&self) -> Spread {
        let least = match (self.page << PAGE_BITS, &self.values) {
            (least, Values::Narrow(_)) => (least as u32).into(),
            (least, _) => least,
        };
        Spread::new(least, self.last_page - self.page + 1, self.len)
    }

    /// The index that a value which it can hold has, or would have. In a bitmap that is not counted.
    #[inline(always)]
    fn search(&self, value: u64) -> Result<usize, usize> {
        match &self.values {
            Values::Offsets(offsets) => search_offsets(offsets, value as u16),
            Values::Bits(words)
                if words[usize::from(value as u16 / 64)] >> (value % 64) & 1 == 1 =>
            {
                Ok(0)
            }
            Values::Bits(_) => Err(0),
            Values::Narrow(lows) => self.spread().search(lows, value as u32),
            Values::Wide(values) => self.spread().search(values, value),
        }
    }

    #[inline(always)]
    pub fn contains(&self, value: u64) -> bool {
        self.can_hold(value) && self.search(value).is_ok()
    }

    /// Fetches what a search reads first. In a chunk of one page, that is all.
    #[inline(always)]
    pub fn prefetch(&self, value: u64) {
        match &self.values {
            Values::Offsets(offsets) => {
                let index = expected(value as u16, self.len);
                offsets.prefetch(0);
                offsets.prefetch_item(index.saturating_sub(WINDOW));
                offsets.prefetch_item(index);
                offsets.prefetch_item(index + WINDOW);
            }
            Values::Bits(words) => {
                words.prefetch(0);
                words.prefetch_item(usize::from(value as u16 / 64));
            }
            Values::Narrow(lows) => {
                lows.prefetch(0);
                lows.prefetch_item(self.spread().first_guess((value as u32).into()));
            }
            Values::Wide(values) => {
                values.prefetch(0);
                values.prefetch_item(self.spread().first_guess(value));
            }
        }
    }

    /// What it reads next. With `edits`, also the values that will have to move.
    #[inline(always)]
    pub fn want(&self, value: u64, edits: bool) -> Wanted {
        #[inline(always)]
        fn around<T: Copy + Into<u64>>(
            spread: Spread,
            values: &[T],
            value: T,
            edits: bool,
        ) -> Wanted {
            let window = spread.window(values, value);
            let wanted = &values[window.start..if edits { values.len() } else { window.end }];
            Wanted::new(wanted.as_ptr(), size_of_val(wanted))
        }
        match &self.values {
            Values::Narrow(lows) => around(self.spread(), lows, value as u32, edits),
            Values::Wide(values) => around(self.spread(), values, value, edits),
            _ => Wanted::default(),
        }
    }

    /// Fetches a list of values. The processor follows a bitmap by itself.
    #[inline]
    pub fn prefetch_all(&self) {
        match &self.values {
            Values::Offsets(offsets) => offsets.prefetch(self.len),
            Values::Narrow(lows) => lows.prefetch(self.len),
            Values::Wide(values) => values.prefetch(self.len),
            Values::Bits(words) => words.prefetch(0),
        }
    }

    /// Adds a value that it can hold and does not have.
    #[inline]
    pub fn insert(&mut self, value: u64) {
        let (Ok(index) | Err(index)) = self.search(value);
        self.len += 1;
        self.page = self.page.min(page_of(value));
        self.last_page = self.last_page.max(page_of(value));
        match &mut self.values {
            Values::Offsets(offsets) => {
                offsets.insert(index, value as u16);
                if self.len > MOST_OFFSETS {
                    *self = Self::of_offsets(self.page, offsets);
                }
            }
            Values::Bits(words) => mark(words.make_mut(), &[value as u16]),
            Values::Narrow(lows) => lows.insert(index, value as u32),
            Values::Wide(values) => values.insert(index, value),
        }
    }

    /// Removes a value that it has.
    pub fn remove(&mut self, value: u64) {
        fn remove_at<T: Clone>(items: &mut SharedVec<T>, index: usize) {
            items.remove(index);
            items.trim();
        }
        let (Ok(index) | Err(index)) = self.search(value);
        self.len -= 1;
        match &mut self.values {
            Values::Offsets(offsets) => remove_at(offsets, index),
            Values::Narrow(lows) => remove_at(lows, index),
            Values::Wide(values) => remove_at(values, index),
            Values::Bits(words) => {
                words.make_mut()[usize::from(value as u16 / 64)] ^= 1 << (value % 64);
                if self.len <= MOST_OFFSETS / 2 {
                    *self = Self::of_offsets(self.page, &set_bits(words).collect::<Vec<_>>());
                }
            }
        }
    }

    /// What the values of a narrow chunk have in common.
    #[inline(always)]
    fn high_half(&self) -> u64 {
        self.page << PAGE_BITS & !u64::from(u32::MAX)
    }

    /// The value with this rank.
    #[inline]
    pub fn at(&self, rank: usize) -> u64 {
        let base = self.page << PAGE_BITS;
        match &self.values {
            Values::Offsets(offsets) => base | u64::from(offsets[rank]),
            Values::Narrow(lows) => self.high_half() | u64::from(lows[rank]),
            Values::Wide(values) => values[rank],
            Values::Bits(words) => base | u64::from(nth_set_bit(words, rank)),
        }
    }

    /// Appends the values of a chunk of several pages, from a rank on, that lie before the page `end`.
    #[inline]
    pub fn list_thin(&self, first: usize, end: u64, out: &mut Vec<u64>) {
        #[inline(always)]
        fn list<T>(stored: &[T], whole: impl Fn(&T) -> u64, end: u64, out: &mut Vec<u64>) {
            let len = stored.partition_point(|value| page_of(whole(value)) < end);
            out.extend(stored[..len].iter().map(whole));
        }
        let high = self.high_half();
        match &self.values {
            Values::Narrow(lows) => list(&lows[first..], |&low| high | u64::from(low), end, out),
            Values::Wide(values) => list(&values[first..], |&value| value, end, out),
            _ => unreachable!("the chunk has one page"),
        }
    }

    /// Appends all its values.
    pub fn list(&self, out: &mut Vec<u64>) {
        let whole = |offset: u16| self.page << PAGE_BITS | u64::from(offset);
        match &self.values {
            Values::Offsets(offsets) => out.extend(offsets.iter().copied().map(whole)),
            Values::Bits(words) => out.extend(set_bits(words).map(whole)),
            _ => self.list_thin(0, u64::MAX, out),
        }
    }

    /// Its values from `least` on.
    pub fn values_from(&self, least: u64) -> impl Iterator<Item = u64> {
        let base = self.page << PAGE_BITS;
        let (ranks, skipped, words) = match &self.values {
            Values::Bits(words) => {
                let skipped = (least.saturating_sub(base) / 64).min(PAGE_WORDS as u64);
                (0..0, skipped, &words[skipped as usize..])
            }
            _ if self.can_hold(least) => (
                self.search(least).unwrap_or_else(|index| index)..self.len,
                0,
                &[][..],
            ),
            _ if least < base => (0..self.len, 0, &[][..]),
            _ => (0..0, 0, &[][..]),
        };
        let bits = set_bits(words).map(move |offset| base + skipped * 64 + u64::from(offset));
        ranks
            .map(|rank| self.at(rank))
            .chain(bits)
            .filter(move |&value| value >= least)
    }
}
