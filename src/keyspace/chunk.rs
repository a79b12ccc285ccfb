//! A few hundred keys with their values: the unit that a snapshot shares with the live data.
//!
//! Keys lie end to end in one buffer, so a key costs its own bytes and one more. Each record is a
//! tag (a short length, and whether there is a deadline), the length if it is long, the deadline
//! if there is one, and the key.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::usage::USAGE_BITS;
use crate::memory::{good_size, prefetch};
use crate::value::Value;

pub const CHUNK_KEYS: usize = 256;
const HAS_DEADLINE: u8 = 0x80;
const LONG_KEY: u8 = 0x7f;
const USAGE_MASK: u64 = (1 << USAGE_BITS) - 1;

struct Slot {
    value: Value,
    /// Where the record starts, above the key's usage. Readers update the usage in place, so that
    /// reading never copies a shared chunk.
    word: AtomicU64,
}

impl Clone for Slot {
    fn clone(&self) -> Self {
        Self {
            value: self.value.clone(),
            word: AtomicU64::new(self.word.load(Relaxed)),
        }
    }
}

/// A stored key.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub key: &'a [u8],
    pub value: &'a Value,
    /// In milliseconds since the Unix epoch.
    pub deadline: Option<i64>,
    word: &'a AtomicU64,
}

impl Item<'_> {
    #[inline]
    pub fn has_expired(&self, now: i64) -> bool {
        self.deadline.is_some_and(|deadline| now > deadline)
    }

    #[inline]
    pub fn usage(&self) -> u32 {
        (self.word.load(Relaxed) & USAGE_MASK) as u32
    }

    #[inline]
    pub fn set_usage(&self, usage: u32) {
        // A store would take the cache line from threads that are reading the neighbouring keys.
        if usage != self.usage() {
            let start = self.word.load(Relaxed) & !USAGE_MASK;
            self.word.store(start | u64::from(usage), Relaxed);
        }
    }

    pub fn memory(&self) -> usize {
        const INDEX_SLOT: usize = 8;
        size_of::<Slot>()
            + INDEX_SLOT
            + 1
            + self.key.len()
            + self.deadline.map_or(0, |_| 24)
            + self.value.heap_bytes()
    }
}

#[derive(Clone, Default)]
pub struct Chunk {
    slots: Vec<Slot>,
    records: Vec<u8>,
    /// The bytes of records that no slot uses.
    garbage: usize,
}

impl Chunk {
    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// The extent of a slot's record, its key, and its deadline.
    #[inline(always)]
    fn record(&self, index: usize) -> (Range<usize>, &[u8], Option<i64>) {
        let start = (self.slots[index].word.load(Relaxed) >> USAGE_BITS) as usize;
        let (tag, mut at) = (self.records[start], start + 1);
        let mut word = || {
            at += 8;
            i64::from_le_bytes(self.records[at - 8..at].try_into().expect("eight bytes"))
        };
        let len = if tag & LONG_KEY == LONG_KEY {
            word() as usize
        } else {
            usize::from(tag & LONG_KEY)
        };
        let deadline = (tag & HAS_DEADLINE != 0).then(word);
        (start..at + len, &self.records[at..at + len], deadline)
    }

    #[inline(always)]
    pub fn item(&self, index: usize) -> Item<'_> {
        let (slot, (_, key, deadline)) = (&self.slots[index], self.record(index));
        Item {
            key,
            value: &slot.value,
            deadline,
            word: &slot.word,
        }
    }

    /// Fetches a slot's record, and returns its value.
    #[inline]
    pub fn prefetch(&self, index: usize) -> &Value {
        let slot = &self.slots[index];
        prefetch(
            self.records
                .as_ptr()
                .wrapping_add((slot.word.load(Relaxed) >> USAGE_BITS) as usize),
        );
        &slot.value
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        (0..self.len()).map(|index| self.item(index))
    }

    #[inline]
    pub fn value_mut(&mut self, index: usize) -> &mut Value {
        &mut self.slots[index].value
    }

    pub fn push(&mut self, key: &[u8], value: Value, deadline: Option<i64>, usage: u32) {
        let start = self.records.len();
        // Grow by the allocator's sizes rather than by doubling: there may be millions of chunks.
        let needed = start + 17 + key.len();
        if needed > self.records.capacity() {
            self.records
                .reserve_exact(good_size(needed + needed / 16) - start);
        }
        let short = key.len().min(LONG_KEY.into()) as u8;
        self.records
            .push(short | if deadline.is_some() { HAS_DEADLINE } else { 0 });
        for word in [(short == LONG_KEY).then_some(key.len() as i64), deadline]
            .into_iter()
            .flatten()
        {
            self.records.extend(word.to_le_bytes());
        }
        self.records.extend_from_slice(key);
        self.slots.push(Slot {
            value,
            word: AtomicU64::new((start as u64) << USAGE_BITS | u64::from(usage)),
        });
    }

    /// Removes a slot, and moves the last one into its place.
    pub fn swap_remove(&mut self, index: usize) -> Value {
        let (extent, ..) = self.record(index);
        let value = self.slots.swap_remove(index).value;
        if extent.end == self.records.len() {
            self.records.truncate(extent.start);
        } else {
            self.garbage += extent.len();
        }
        if self.garbage > self.records.len() / 3
            || self.records.capacity() > 64 + self.records.len() * 2
        {
            self.compact();
        }
        value
    }

    /// Puts a new key in a slot, and returns the old value.
    pub fn replace(
        &mut self,
        index: usize,
        key: &[u8],
        value: Value,
        deadline: Option<i64>,
        usage: u32,
    ) -> Value {
        let old = self.swap_remove(index);
        self.push(key, value, deadline, usage);
        let last = self.len() - 1;
        self.slots.swap(index, last);
        old
    }

    /// `key` is the slot's own.
    pub fn set_deadline(&mut self, index: usize, key: &[u8], deadline: Option<i64>) {
        if let ((extent, _, Some(_)), Some(deadline)) = (self.record(index), deadline) {
            self.records[extent.end - key.len() - 8..][..8]
                .copy_from_slice(&deadline.to_le_bytes());
        } else {
            let item = self.item(index);
            self.replace(index, key, item.value.clone(), deadline, item.usage());
        }
    }

    fn compact(&mut self) {
        let mut records = Vec::with_capacity(self.records.len() - self.garbage);
        for (index, slot) in self.slots.iter().enumerate() {
            let word = (records.len() as u64) << USAGE_BITS | slot.word.load(Relaxed) & USAGE_MASK;
            records.extend_from_slice(&self.records[self.record(index).0]);
            slot.word.store(word, Relaxed);
        }
        (self.records, self.garbage) = (records, 0);
    }
}
