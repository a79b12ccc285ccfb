//! A table from hashes to numbers, which lasts for one command. Its owner keeps the items that the
//! numbers stand for, and brings them a batch at a time, so that the cache misses overlap.

use super::hash::Hash;
use crate::memory::{LANES, Word, matching_words, prefetch};

/// Over half of a sorted set's block that has been filled in order.
pub const BATCH: usize = 44;
/// Items in a line, on average and at most.
const LOAD: usize = 10;
const MOST_LOAD: usize = 13;

const IN_USE: u32 = 1 << 31;

/// A slot is zero, or has `IN_USE`, an item's number, and between them as many bits of its hash as there is
/// room for. Slots are filled in turn. One comparison searches a whole line, so there is no branch to guess.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Line([Word; LANES]);

pub struct ScratchIndex {
    /// An item lies in the first that has room, from its own on.
    lines: Vec<Line>,
    /// The bits of a slot above the number.
    tag_mask: u32,
}

/// The slot where a missing item belongs.
#[derive(Clone, Copy, Debug)]
pub struct Vacancy {
    line: usize,
    lane: usize,
}

impl ScratchIndex {
    pub const MOST_NUMBERS: usize = IN_USE as usize;

    /// Room for at least `len` items, which are numbered in turn.
    pub fn with_capacity(len: usize) -> Self {
        Self::with_numbers(len, 0)
    }

    /// The same, where a number may also be any below `numbers`.
    pub fn with_numbers(len: usize, numbers: usize) -> Self {
        let lines = (len + BATCH)
            .div_ceil(LOAD)
            .min(Self::MOST_NUMBERS / MOST_LOAD);
        let numbers = numbers.max(lines * MOST_LOAD);
        Self {
            lines: vec![Line::default(); lines],
            tag_mask: !(numbers.next_power_of_two() - 1) as u32,
        }
    }

    #[inline(always)]
    pub fn capacity(&self) -> usize {
        MOST_LOAD * self.lines.len()
    }

    #[inline(always)]
    fn home(&self, hash: Hash) -> usize {
        (((hash.0 >> 32) * self.lines.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn tag(&self, hash: Hash) -> u32 {
        hash.0 as u32 & self.tag_mask | IN_USE
    }

    /// The hashes of a batch, whose lines are now on their way.
    #[inline(always)]
    pub fn fetch(&self, batch: impl Iterator<Item = Hash>) -> [Hash; BATCH] {
        let mut hashes = [Hash::default(); BATCH];
        for (place, hash) in hashes.iter_mut().zip(batch) {
            *place = hash;
            prefetch(self.lines.as_ptr().wrapping_add(self.home(hash)));
        }
        hashes
    }

    /// What `accept` makes of the first number that it takes, of those that may have this hash.
    #[inline(always)]
    pub fn search<R>(&self, hash: Hash, accept: impl Fn(usize) -> Option<R>) -> Result<R, Vacancy> {
        let mut line = self.home(hash);
        loop {
            let Line(slots) = &self.lines[line];
            let mut matches = matching_words(slots, self.tag_mask, self.tag(hash));
            while matches != 0 {
                let slot = u32::from_le_bytes(slots[matches.trailing_zeros() as usize % LANES]);
                if let Some(found) = accept((slot & !self.tag_mask) as usize) {
                    return Ok(found);
                }
                matches &= matches - 1;
            }
            if slots[LANES - 1] == Word::default() {
                let lane = matching_words(slots, u32::MAX, 0).trailing_zeros() as usize % LANES;
                return Err(Vacancy { line, lane });
            }
            line = (line + 1) % self.lines.len();
        }
    }

    #[inline(always)]
    pub fn fill(&mut self, Vacancy { line, lane }: Vacancy, hash: Hash, number: usize) {
        assert!(number as u32 & self.tag_mask == 0, "too many items");
        self.lines[line].0[lane] = (self.tag(hash) | number as u32).to_le_bytes();
    }
}

/// Fills an empty index with items that are distinct, so that none has to be searched for.
pub struct ScratchBuilder {
    index: ScratchIndex,
    /// The slots in use in each line.
    used: Vec<u8>,
}

impl ScratchBuilder {
    pub fn new(index: ScratchIndex) -> Self {
        Self {
            used: vec![0; index.lines.len()],
            index,
        }
    }

    /// Adds a batch, whose numbers count from `first`.
    #[inline(always)]
    pub fn add(&mut self, first: usize, batch: impl ExactSizeIterator<Item = Hash>) {
        let len = batch.len();
        let hashes = self.index.fetch(batch);
        for (number, &hash) in (first..).zip(&hashes[..len]) {
            self.push(number, hash);
        }
    }

    /// Adds one, to an index that is small enough to be in the cache.
    #[inline(always)]
    pub fn push(&mut self, number: usize, hash: Hash) {
        let mut line = self.index.home(hash);
        while usize::from(self.used[line]) == LANES {
            line = (line + 1) % self.used.len();
        }
        let lane = usize::from(self.used[line]);
        self.used[line] += 1;
        self.index.fill(Vacancy { line, lane }, hash, number);
    }

    pub fn finish(self) -> ScratchIndex {
        self.index
    }
}
