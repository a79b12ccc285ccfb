//! A dozen or two records end to end in one buffer, so that a small one has no allocation of its own.
//!
//! The buffer is a count, a directory, and the records. For each 16 records the directory has 16
//! tags and 16 lengths, padded with zeros, so that one comparison searches them all.
//!
//! The records' overflow lies in a second vector, in the same order. A tag says whether its record
//! has one, so counting tags finds it.

use std::num::{NonZeroU32, NonZeroU64};
use std::ops::Range;

use arrayvec::ArrayVec;

use super::hash::{Hash, Key};
use super::record::{HAS_DEADLINE, NewPayload, Outside, Overflow, Stored, encode, write_usage};
use crate::memory::{
    LANES, Lanes, SharedBytes, SharedVec, each_of, matching_lanes, prefetch_first_lines, sum_lanes,
    sum_two_lanes,
};

const COUNT: usize = size_of::<u32>();
/// The bytes of the directory for each [`LANES`] records.
const GROUP: usize = 2 * LANES;
const TAG_OUTSIDE: u8 = 0x80;
/// A [`Slot`] has room for no more.
const MOST_RECORDS: usize = 1 << 15;

/// Where a record lies. Any change to its bucket outdates this.
#[derive(Clone, Copy)]
pub struct Slot(NonZeroU64);

/// One word has all of it, so that a place in a table is passed in two registers.
impl Slot {
    #[inline(always)]
    fn new(index: usize, start: u32, len: u8, overflow: Option<u32>) -> Self {
        let overflow = overflow.map_or(0, |number| u64::from(number) + 1);
        let bits = overflow << 48 | (index as u64) << 32 | u64::from(start) << 8 | u64::from(len);
        Self(NonZeroU64::new(bits).expect("the count comes first"))
    }

    #[inline(always)]
    fn index(self) -> usize {
        usize::from((self.0.get() >> 32) as u16)
    }

    #[inline(always)]
    fn start(self) -> usize {
        (self.0.get() as u32 >> 8) as usize
    }

    #[inline(always)]
    fn len(self) -> usize {
        usize::from(self.0.get() as u8)
    }

    #[inline(always)]
    fn range(self) -> Range<usize> {
        self.start()..self.start() + self.len()
    }

    #[inline(always)]
    pub fn overflow(self) -> Option<usize> {
        ((self.0.get() >> 48) as usize).checked_sub(1)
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

/// Gives each of these places in the directory the entry that follows it.
fn close_gap(bytes: &mut [u8], places: Range<usize>) {
    for index in places {
        bytes[tag_at(index)] = bytes[tag_at(index + 1)];
        bytes[tag_at(index) + LANES] = bytes[tag_at(index + 1) + LANES];
    }
}

/// How many of the first `count` records have an overflow.
#[inline(always)]
fn count_outside(directory: &[[Lanes; 2]], count: usize) -> u32 {
    let mut sum = 0;
    let mut left = count;
    for [tags, _] in directory {
        if left <= LANES {
            sum += sum_lanes(tags, TAG_OUTSIDE, left);
            break;
        }
        sum += sum_lanes(tags, TAG_OUTSIDE, LANES);
        left -= LANES;
    }
    sum / u32::from(TAG_OUTSIDE)
}

impl<T: Outside> Bucket<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.bytes
            .first_chunk()
            .map_or(0, |&count| u32::from_le_bytes(count) as usize)
    }

    pub fn heap_bytes(&self) -> usize {
        let outside = self.overflow.iter().map(Overflow::heap_bytes);
        self.bytes.heap_bytes() + self.overflow.heap_bytes() + outside.sum::<usize>()
    }

    /// As [`Outside::defragment`].
    pub fn defragment(&mut self, round: usize) -> bool {
        if round == 0 {
            self.bytes.defragment();
            self.overflow.defragment();
        }
        let mut goes_on = false;
        for overflow in self.overflow.get_mut().unwrap_or_default() {
            if let Overflow::Value(value) = overflow {
                goes_on |= value.defragment(round);
            }
        }
        goes_on
    }

    /// Fetches the directory, and the start of the overflow.
    #[inline(always)]
    pub fn prefetch(&self) {
        self.bytes.prefetch(0);
        self.bytes.prefetch_item(COUNT + 2 * GROUP - 1);
        self.overflow.prefetch(0);
    }

    /// Fetches the start of every record.
    #[inline]
    pub fn prefetch_records(&self) {
        self.slots()
            .for_each(|slot| self.bytes.prefetch_item(slot.start()));
    }

    /// Fetches the place where a new record goes.
    #[inline(always)]
    pub fn prefetch_end(&self) {
        self.bytes.prefetch_item(self.bytes.len());
        self.bytes.prefetch_item(self.bytes.len() + 32);
    }

    /// Tags and lengths.
    #[inline(always)]
    fn directory(&self) -> &[[Lanes; 2]] {
        let bytes = self
            .bytes
            .get(COUNT..directory_end(self.len()))
            .unwrap_or_default();
        bytes.as_chunks().0.as_chunks().0
    }

    /// The first two groups, which hold nearly every record, and a bit for each lane with the hash's tag.
    /// There is no loop here, and no guess at the group.
    #[inline(always)]
    fn match_tags(&self, hash: Hash) -> Option<([&[Lanes; 2]; 2], u32)> {
        let (&count, rest) = self.bytes.split_first_chunk()?;
        let count = u32::from_le_bytes(count) as usize;
        let (low, rest) = rest.split_first_chunk::<GROUP>()?;
        // Records are read in place of a second group that is not there, and do not count.
        let high = rest.first_chunk::<GROUP>().unwrap_or(low);
        let counted = u32::MAX >> (LANES * usize::from(count <= LANES));
        let [low, high]: [&[Lanes; 2]; 2] = [bytemuck::cast_ref(low), bytemuck::cast_ref(high)];
        let matches = |[tags, _]: &[Lanes; 2]| matching_lanes(tags, !TAG_OUTSIDE, tag_of(hash));
        Some((
            [low, high],
            (matches(low) | matches(high) << LANES) & counted,
        ))
    }

    /// Whether [`Self::find`] could succeed. No branch here depends on the answer.
    #[inline(always)]
    pub fn may_have(&self, hash: Hash) -> bool {
        self.match_tags(hash)
            .is_some_and(|(_, matches)| (matches != 0) | (self.len() > 2 * LANES))
    }

    /// The first slot with the hash's tag, if that is in the first two groups.
    #[inline(always)]
    fn first_tagged(&self, hash: Hash) -> Option<Slot> {
        let ([[low_tags, low_lens], [high_tags, high_lens]], matches) = self.match_tags(hash)?;
        let index = NonZeroU32::new(matches)?.trailing_zeros() as usize;
        let sum_before = |low, high, mask| sum_two_lanes([low, high], mask, index);
        let [tag, .., len] = *self.bytes[tag_at(index)..].first_chunk::<{ LANES + 1 }>()?;
        let overflow = (tag & TAG_OUTSIDE != 0).then(
            #[inline(always)]
            || sum_before(low_tags, high_tags, TAG_OUTSIDE) / u32::from(TAG_OUTSIDE),
        );
        let start = directory_end(self.len()) as u32 + sum_before(low_lens, high_lens, u8::MAX);
        Some(Slot::new(index, start, len, overflow))
    }

    /// Looks at every record with the key's tag.
    #[inline(never)]
    fn search(&self, key: Key) -> Option<Slot> {
        let directory = self.directory();
        let mut start = (COUNT + size_of_val(directory)) as u32;
        for (group, [tags, lens]) in directory.iter().enumerate() {
            let matches = matching_lanes(tags, !TAG_OUTSIDE, tag_of(key.hash));
            for lane in each_of(matches.into()) {
                let index = group * LANES + lane;
                let is_outside = tags[lane] & TAG_OUTSIDE != 0;
                let slot = Slot::new(
                    index,
                    start + sum_lanes(lens, u8::MAX, lane),
                    lens[lane],
                    is_outside.then(|| count_outside(directory, index)),
                );
                if key.is(self.at(slot).key()) {
                    return Some(slot);
                }
            }
            start += sum_lanes(lens, u8::MAX, LANES);
        }
        None
    }

    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<(Slot, Stored<'_, T>)> {
        match self
            .first_tagged(key.hash)
            .map(|slot| (slot, self.at(slot)))
        {
            Some((slot, stored)) if key.is(stored.key()) => Some((slot, stored)),
            None if self.len() <= 2 * LANES => None,
            _ => self.search(key).map(|slot| (slot, self.at(slot))),
        }
    }

    /// Fetches the first record with this hash's tag, and returns it. If an inline value `will_grow`,
    /// the next records have to move, and are fetched too.
    #[inline(always)]
    pub fn prefetch_record(&self, hash: Hash, will_grow: bool) -> Option<(Slot, Stored<'_, T>)> {
        let Some(slot) = self.first_tagged(hash) else {
            self.prefetch_end();
            return None;
        };
        let stored = self.at(slot);
        let moved = if will_grow && stored.overflow.is_none() {
            &self.bytes[slot.start()..]
        } else {
            stored.record
        };
        prefetch_first_lines(moved);
        Some((slot, stored))
    }

    #[inline(always)]
    pub fn at(&self, slot: Slot) -> Stored<'_, T> {
        Stored {
            record: &self.bytes[slot.range()],
            overflow: slot.overflow().map(|number| &self.overflow[number]),
        }
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + Clone {
        let mut start = directory_end(self.len()) as u32;
        let mut overflow = 0;
        (0..self.len()).map(move |index| {
            let len = self.bytes[tag_at(index) + LANES];
            let is_outside = self.bytes[tag_at(index)] & TAG_OUTSIDE != 0;
            let slot = Slot::new(index, start, len, is_outside.then_some(overflow));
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
        self.overflow.make_mut()[slot.overflow().expect("the value is outside")].value_mut()
    }

    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        !self.bytes.is_unique()
    }

    #[inline(always)]
    pub fn set_usage(&mut self, slot: Slot, usage: u32) {
        write_usage(&mut self.bytes.make_mut()[slot.start()..], usage);
    }

    /// Adds a record whose key is not here.
    #[inline]
    pub fn push(&mut self, key: Key, value: NewPayload<T>, deadline: Option<i64>, usage: u32) {
        let mut record = ArrayVec::new();
        let overflow = encode(key.name, value, deadline, usage, &mut record);
        let index = self.len();
        if index.is_multiple_of(LANES) {
            assert!(index < MOST_RECORDS, "a secret seed spreads keys evenly");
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
        close_gap(bytes, slot.index()..left);
        let hole = tag_at(left);
        bytes[hole] = 0;
        bytes[hole + LANES] = 0;
        if left == 0 {
            self.bytes = SharedVec::new();
        } else if left.is_multiple_of(LANES) {
            self.bytes.splice(hole..hole + GROUP, &[]);
        }
        self.bytes.trim();
        slot.overflow().map(|number| self.take_overflow(number))
    }

    fn take_overflow(&mut self, number: usize) -> T {
        let overflow = self.overflow.remove(number);
        self.overflow.trim();
        overflow.into_value()
    }

    /// Replaces a part of a record.
    #[inline(always)]
    fn splice(&mut self, slot: Slot, part: Range<usize>, new: &[u8]) {
        let start = slot.start();
        let range = start + part.start..start + part.end;
        if new.len() == part.len() {
            return self.bytes.make_mut()[range].copy_from_slice(new);
        }
        self.bytes.splice(range, new);
        let len = slot.len() - part.len() + new.len();
        self.bytes.make_mut()[tag_at(slot.index()) + LANES] = len as u8;
        if new.len() < part.len() {
            self.bytes.trim();
        }
    }

    /// Replaces a part of an inline value, which is `len` long and still fits afterwards.
    #[inline(always)]
    pub fn splice_inline(&mut self, mut slot: Slot, len: usize, part: Range<usize>, new: &[u8]) {
        // A value that keeps growing goes to the end each time that it doubles.
        if (len - part.len() + new.len()) & !len > len {
            slot = self.move_to_end(slot);
        }
        let start = slot.len() - len;
        self.splice(slot, start + part.start..start + part.end, new);
    }

    /// Puts an inline record where its growth moves no others, unless few follow it.
    #[inline(never)]
    fn move_to_end(&mut self, slot: Slot) -> Slot {
        const FEW_BYTES: usize = 256;
        if self.bytes.len() - slot.range().end < FEW_BYTES {
            return slot;
        }
        let last = self.len() - 1;
        let bytes = self.bytes.make_mut();
        bytes[slot.start()..].rotate_left(slot.len());
        let tag = bytes[tag_at(slot.index())];
        close_gap(bytes, slot.index()..last);
        bytes[tag_at(last)] = tag;
        bytes[tag_at(last) + LANES] = slot.len() as u8;
        Slot::new(
            last,
            (bytes.len() - slot.len()) as u32,
            slot.len() as u8,
            None,
        )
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
        self.splice(slot, 0..slot.len(), &record);
        if overflow.is_some() != slot.overflow().is_some() {
            self.bytes.make_mut()[tag_at(slot.index())] ^= TAG_OUTSIDE;
        }
        match (overflow, slot.overflow()) {
            (Some(new), Some(number)) => {
                Some(std::mem::replace(&mut self.overflow.make_mut()[number], new).into_value())
            }
            (Some(new), None) => {
                let number = count_outside(self.directory(), slot.index());
                self.overflow.insert(number as usize, new);
                None
            }
            (None, old) => old.map(|number| self.take_overflow(number)),
        }
    }

    pub fn set_deadline(&mut self, slot: Slot, deadline: Option<i64>) {
        let old = self.at(slot).deadline_range();
        let bytes = deadline.map(i64::to_le_bytes);
        let new = bytes.as_slice().as_flattened();
        if new.len() != old.len() {
            self.bytes.make_mut()[slot.start()] ^= HAS_DEADLINE;
        }
        self.splice(slot, old, new);
    }

    /// A bucket of records from others, in allocations of just the size that they need.
    pub fn gather(records: &[(&Self, Slot)]) -> Self {
        if records.is_empty() {
            return Self::default();
        }
        let end = directory_end(records.len());
        let len: usize = records.iter().map(|(_, slot)| slot.len()).sum();
        let outside = records
            .iter()
            .filter_map(|(_, slot)| slot.overflow())
            .count();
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
            bytes[tag_at(index)] = from.bytes[tag_at(slot.index())];
            bytes[tag_at(index) + LANES] = slot.len() as u8;
            new.bytes.extend_from_slice(stored.record);
            new.overflow.extend(stored.overflow.cloned());
            new.soonest = new.soonest.min(from.soonest);
        }
        new
    }
}
