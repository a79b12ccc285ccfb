//! A dozen or two records end to end in one buffer, so that a small one has no allocation of its own.
//!
//! The buffer is a count, a directory, and the records. For each 16 records the directory has 16
//! tags and 16 lengths, padded with zeros, so that one comparison searches them all.
//!
//! The records' overflow lies in a second vector, in the same order. A tag says whether its record
//! has one, so counting tags finds it.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::hash::{Hash, Key};
use super::record::{HAS_DEADLINE, NewPayload, Outside, Overflow, Stored, encode, write_usage};
use crate::memory::{
    LANES, Lanes, SharedBytes, SharedVec, matching_lanes, prefetch_all, sum_lanes,
};

const COUNT: usize = size_of::<u32>();
/// The bytes of the directory for each [`LANES`] records.
const GROUP: usize = 2 * LANES;
const TAG_OUTSIDE: u8 = 0x80;

/// Where a record lies. Any change to its bucket outdates this.
#[derive(Clone, Copy)]
pub struct Slot {
    index: u32,
    start: u32,
    /// The number of its overflow, or of the next record's.
    overflow: u32,
    len: u8,
    pub is_outside: bool,
}

impl Slot {
    #[inline(always)]
    fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + usize::from(self.len)
    }
}

#[derive(Clone)]
pub struct Bucket<T> {
    bytes: SharedBytes,
    overflow: SharedVec<Overflow<T>>,
    /// No deadline here is sooner.
    pub soonest: i64,
}

impl<T> Default for Bucket<T> {
    fn default() -> Self {
        Self {
            bytes: SharedVec::new(),
            overflow: SharedVec::new(),
            soonest: i64::MAX,
        }
    }
}

/// From 1 to 127, since zero pads the directory.
#[inline(always)]
fn tag_of(hash: Hash) -> u8 {
    ((hash.0 >> 32) as u8 & !TAG_OUTSIDE).max(1)
}

/// Where a record's tag lies. Its length is [`LANES`] further on.
#[inline(always)]
fn tag_at(index: usize) -> usize {
    COUNT + index / LANES * GROUP + index % LANES
}

#[inline(always)]
fn directory_end(len: usize) -> usize {
    COUNT + len.div_ceil(LANES) * GROUP
}

#[inline(always)]
fn count_outside(tags: &Lanes, count: usize) -> u32 {
    sum_lanes(tags, TAG_OUTSIDE, count) / u32::from(TAG_OUTSIDE)
}

impl<T: Outside> Bucket<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.bytes
            .first_chunk()
            .map_or(0, |&count| u32::from_le_bytes(count) as usize)
    }

    pub fn heap_bytes(&self) -> usize {
        let outside = self
            .overflow
            .iter()
            .map(|overflow| overflow.value().heap_bytes());
        self.bytes.heap_bytes() + self.overflow.heap_bytes() + outside.sum::<usize>()
    }

    pub fn defragment(&mut self) {
        self.bytes.defragment();
        self.overflow.defragment();
        for overflow in self.overflow.make_mut() {
            if let Overflow::Value(value) = overflow {
                value.defragment();
            }
        }
    }

    /// Fetches the directory, and the start of the overflow.
    #[inline(always)]
    pub fn prefetch(&self) {
        self.bytes.prefetch(0);
        self.bytes.prefetch_item(COUNT + 2 * GROUP - 1);
        self.overflow.prefetch(0);
    }

    /// Fetches the place where a new record goes.
    #[inline(always)]
    pub fn prefetch_end(&self) {
        self.bytes.prefetch_item(self.bytes.len());
        self.bytes.prefetch_item(self.bytes.len() + 32);
    }

    /// What `accept` makes of the first slot with the hash's tag that it takes.
    #[inline(always)]
    fn search<R>(&self, hash: Hash, accept: impl Fn(Slot) -> Option<R>) -> Option<R> {
        let end = directory_end(self.len());
        let directory: &[Lanes] = self.bytes.get(COUNT..end)?.as_chunks().0;
        let mut first = 0;
        let mut start = end as u32;
        let mut overflow = 0;
        for [tags, lens] in directory.as_chunks().0 {
            let mut matches = matching_lanes(tags, !TAG_OUTSIDE, tag_of(hash));
            while matches != 0 {
                let lane = matches.trailing_zeros() as usize % LANES;
                let found = accept(Slot {
                    index: first + lane as u32,
                    start: start + sum_lanes(lens, u8::MAX, lane),
                    overflow: overflow + count_outside(tags, lane),
                    len: lens[lane],
                    is_outside: tags[lane] & TAG_OUTSIDE != 0,
                });
                if found.is_some() {
                    return found;
                }
                matches &= matches - 1;
            }
            first += LANES as u32;
            start += sum_lanes(lens, u8::MAX, LANES);
            overflow += count_outside(tags, LANES);
        }
        None
    }

    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<(Slot, Stored<'_, T>)> {
        self.search(
            key.hash,
            #[inline(always)]
            |slot| {
                let stored = self.at(slot);
                key.is(stored.key()).then_some((slot, stored))
            },
        )
    }

    /// Fetches the first record with this hash's tag, and returns its value if that is outside.
    #[inline(always)]
    pub fn prefetch_record(&self, hash: Hash) -> Option<&T> {
        let Some(slot) = self.search(hash, Some) else {
            self.prefetch_end();
            return None;
        };
        let stored = self.at(slot);
        prefetch_all(stored.record);
        stored.overflow.map(Overflow::value)
    }

    #[inline(always)]
    pub fn at(&self, slot: Slot) -> Stored<'_, T> {
        Stored {
            record: &self.bytes[slot.range()],
            overflow: if slot.is_outside {
                Some(&self.overflow[slot.overflow as usize])
            } else {
                None
            },
        }
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + Clone {
        let mut start = directory_end(self.len()) as u32;
        let mut overflow = 0;
        (0..self.len()).map(move |index| {
            let len = self.bytes[tag_at(index) + LANES];
            let is_outside = self.bytes[tag_at(index)] & TAG_OUTSIDE != 0;
            let slot = Slot {
                index: index as u32,
                start,
                overflow,
                len,
                is_outside,
            };
            start += u32::from(len);
            overflow += u32::from(is_outside);
            slot
        })
    }

    pub fn records(&self) -> impl Iterator<Item = Stored<'_, T>> + Clone {
        self.slots().map(|slot| self.at(slot))
    }

    /// The value of a record that has it outside.
    #[inline(always)]
    pub fn outside_mut(&mut self, slot: Slot) -> &mut T {
        debug_assert!(slot.is_outside);
        self.overflow.make_mut()[slot.overflow as usize].value_mut()
    }

    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        !self.bytes.is_unique()
    }

    #[inline(always)]
    pub fn set_usage(&mut self, slot: Slot, usage: u32) {
        write_usage(&mut self.bytes.make_mut()[slot.start as usize..], usage);
    }

    /// Adds a record whose key is not here.
    #[inline]
    pub fn push(&mut self, key: Key, value: NewPayload<T>, deadline: Option<i64>, usage: u32) {
        let mut record = ArrayVec::new();
        let overflow = encode(key.name, value, deadline, usage, &mut record);
        let index = self.len();
        if index.is_multiple_of(LANES) {
            self.bytes.reserve(COUNT + GROUP + record.len());
            if index == 0 {
                self.bytes.resize(COUNT, 0);
            }
            let end = directory_end(index);
            self.bytes.splice(end..end, &[0; GROUP]);
        }
        self.bytes.extend_from_slice(&record);
        let bytes = self.bytes.make_mut();
        bytes[..COUNT].copy_from_slice(&(index as u32 + 1).to_le_bytes());
        bytes[tag_at(index)] = tag_of(key.hash) | if overflow.is_some() { TAG_OUTSIDE } else { 0 };
        bytes[tag_at(index) + LANES] = record.len() as u8;
        self.overflow.extend(overflow);
    }

    /// Returns the record's value if that was outside.
    pub fn remove(&mut self, slot: Slot) -> Option<T> {
        let left = self.len() - 1;
        self.bytes.splice(slot.range(), &[]);
        let bytes = self.bytes.make_mut();
        bytes[..COUNT].copy_from_slice(&(left as u32).to_le_bytes());
        let mut hole = tag_at(slot.index as usize);
        for next in (slot.index as usize + 1..=left).map(tag_at) {
            bytes[hole] = bytes[next];
            bytes[hole + LANES] = bytes[next + LANES];
            hole = next;
        }
        bytes[hole] = 0;
        bytes[hole + LANES] = 0;
        if left == 0 {
            self.bytes = SharedVec::new();
        } else if left.is_multiple_of(LANES) {
            self.bytes.splice(hole..hole + GROUP, &[]);
        }
        self.bytes.trim();
        slot.is_outside.then(|| self.take_overflow(slot))
    }

    fn take_overflow(&mut self, slot: Slot) -> T {
        let overflow = self.overflow.remove(slot.overflow as usize);
        self.overflow.trim();
        overflow.into_value()
    }

    /// Replaces a part of a record.
    #[inline(always)]
    fn splice(&mut self, slot: Slot, part: Range<usize>, new: &[u8]) {
        let start = slot.start as usize;
        let range = start + part.start..start + part.end;
        if new.len() == part.len() {
            return self.bytes.make_mut()[range].copy_from_slice(new);
        }
        self.bytes.splice(range, new);
        let len = usize::from(slot.len) - part.len() + new.len();
        self.bytes.make_mut()[tag_at(slot.index as usize) + LANES] = len as u8;
        if new.len() < part.len() {
            self.bytes.trim();
        }
    }

    /// Replaces an inline value with another of its kind that fits.
    #[inline]
    pub fn set_inline(&mut self, slot: Slot, value: &[u8]) {
        let start = self.at(slot).deadline_range().end;
        self.splice(slot, start..slot.len.into(), value);
    }

    /// Gives the record of `key` another value and deadline. Returns the old value if that was outside.
    #[inline]
    pub fn replace(
        &mut self,
        slot: Slot,
        key: &[u8],
        value: NewPayload<T>,
        deadline: Option<i64>,
    ) -> Option<T> {
        let mut record = ArrayVec::new();
        let overflow = encode(key, value, deadline, self.at(slot).usage(), &mut record);
        self.splice(slot, 0..slot.len.into(), &record);
        if overflow.is_some() != slot.is_outside {
            self.bytes.make_mut()[tag_at(slot.index as usize)] ^= TAG_OUTSIDE;
        }
        let at = slot.overflow as usize;
        match overflow {
            Some(new) if slot.is_outside => {
                Some(std::mem::replace(&mut self.overflow.make_mut()[at], new).into_value())
            }
            Some(new) => {
                self.overflow.insert(at, new);
                None
            }
            None => slot.is_outside.then(|| self.take_overflow(slot)),
        }
    }

    pub fn set_deadline(&mut self, slot: Slot, deadline: Option<i64>) {
        let old = self.at(slot).deadline_range();
        let bytes = deadline.map(i64::to_le_bytes);
        let new = bytes.as_slice().as_flattened();
        if new.len() != old.len() {
            self.bytes.make_mut()[slot.start as usize] ^= HAS_DEADLINE;
        }
        self.splice(slot, old, new);
    }

    /// A bucket of records from others, in allocations of just the size that they need.
    pub fn gather(records: &[(&Self, Slot)]) -> Self {
        if records.is_empty() {
            return Self::default();
        }
        let end = directory_end(records.len());
        let len: usize = records.iter().map(|(_, slot)| usize::from(slot.len)).sum();
        let outside = records.iter().filter(|(_, slot)| slot.is_outside).count();
        let mut new = Self {
            bytes: SharedVec::with_capacity(end + len),
            overflow: SharedVec::with_capacity(outside),
            soonest: i64::MAX,
        };
        new.bytes
            .extend_from_slice(&(records.len() as u32).to_le_bytes());
        new.bytes.resize(end, 0);
        for (index, &(from, slot)) in records.iter().enumerate() {
            let stored = from.at(slot);
            let bytes = new.bytes.make_mut();
            bytes[tag_at(index)] = from.bytes[tag_at(slot.index as usize)];
            bytes[tag_at(index) + LANES] = slot.len;
            new.bytes.extend_from_slice(stored.record);
            new.overflow.extend(stored.overflow.cloned());
            new.soonest = new.soonest.min(from.soonest);
        }
        new
    }
}
