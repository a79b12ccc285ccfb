//! The hash table behind keys, the fields of a hash, and the text members of a set.

use smallvec::SmallVec;

use super::bucket::{Bucket, Slot};
use super::directory::Directory;
use super::hash::{Hash, Key};
use super::linear;
use super::record::{NewPayload, Outside, Stored};
use crate::memory::{SharedVec, prefetch};

/// Records in a bucket, on average. With fewer, the buckets' own headers outweigh small keys.
const LOAD: usize = 16;

type Gathered<'a, T> = SmallVec<[(&'a Bucket<T>, Slot); 4 * LOAD]>;

/// Where a record is, until the table next changes.
#[derive(Clone, Copy)]
pub struct Place {
    pub(super) bucket: u32,
    pub(super) slot: Slot,
}

impl Place {
    #[inline(always)]
    pub fn is_outside(self) -> bool {
        self.slot.overflow().is_some()
    }
}

/// A record to read and then to change, whose bucket is found only once.
pub struct RecordMut<'a, T> {
    bucket: &'a mut Bucket<T>,
    slot: Slot,
}

impl<T: Outside> RecordMut<'_, T> {
    #[inline(always)]
    pub fn stored(&self) -> Stored<'_, T> {
        self.bucket.at(self.slot)
    }

    /// As [`Dict::set_inline`].
    #[inline(always)]
    pub fn set_inline(self, old_len: usize, value: &[u8]) {
        self.bucket
            .splice_inline(self.slot, old_len, 0..old_len, value);
    }

    /// Adds bytes to an inline value, which is `len` long and has room for them.
    #[inline(always)]
    pub fn insert_inline(self, len: usize, at: usize, bytes: &[u8]) {
        self.bucket.splice_inline(self.slot, len, at..at, bytes);
    }
}

/// The bucket of a key that is being fetched.
pub struct Probe<'a, T> {
    bucket: &'a Bucket<T>,
    index: u32,
    hash: Hash,
}

impl<'a, T: Outside> Probe<'a, T> {
    /// The first of three steps, each of which reads what the one before fetched.
    #[inline(always)]
    pub fn prefetch_place(&self) {
        prefetch(self.bucket);
        prefetch(&raw const self.bucket.soonest);
    }

    #[inline(always)]
    pub fn prefetch_bucket(&self) {
        self.bucket.prefetch();
    }

    /// Returns what is probably the record.
    #[inline(always)]
    pub fn prefetch_record(&self, will_grow: bool) -> Option<(Place, Stored<'a, T>)> {
        let (slot, stored) = self.bucket.prefetch_record(self.hash, will_grow)?;
        let bucket = self.index;
        Some((Place { bucket, slot }, stored))
    }

    /// Whether it is worth looking for the key. No branch here depends on the answer.
    #[inline(always)]
    pub fn may_find(&self) -> bool {
        self.bucket.may_have(self.hash)
    }

    /// Takes each step for all of them before the next.
    #[inline(always)]
    pub fn prefetch_all(probes: &[Self], will_grow: bool) {
        probes.iter().for_each(Self::prefetch_place);
        probes.iter().for_each(Self::prefetch_bucket);
        for probe in probes {
            probe.prefetch_record(will_grow);
        }
    }

    /// The third step for a key that is about to be added.
    #[inline(always)]
    pub fn prefetch_for_insert(&self) {
        self.bucket.prefetch_end();
    }
}

#[derive(Clone)]
pub struct Dict<T> {
    pub(super) buckets: Directory<Bucket<T>>,
    /// For each page of buckets, a time before which nothing in it is due.
    pub(super) soonest: SharedVec<i64>,
    /// The same for the whole table.
    pub(super) soonest_of_all: i64,
    len: usize,
    deadlines: usize,
    deadline_sum: i128,
    /// No bucket has more records than this. The second is the same for the buckets that have
    /// grown or split since the table last doubled, and replaces the first when it doubles again.
    fullest: [u32; 2],
}

impl<T> Default for Dict<T> {
    fn default() -> Self {
        Self {
            buckets: Directory::default(),
            soonest: SharedVec::new(),
            soonest_of_all: i64::MAX,
            len: 0,
            deadlines: 0,
            deadline_sum: 0,
            fullest: [0; 2],
        }
    }
}

impl<T: Outside> Dict<T> {
    /// A table that takes `len` records without a split.
    pub fn with_capacity(len: usize) -> Self {
        Self {
            buckets: std::iter::repeat_n(Bucket::default(), len.div_ceil(LOAD)).collect(),
            ..Self::default()
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many records have a deadline.
    #[inline]
    pub fn deadlines(&self) -> usize {
        self.deadlines
    }

    pub fn deadline_sum(&self) -> i128 {
        self.deadline_sum
    }

    pub fn heap_bytes(&self) -> usize {
        self.buckets.heap_bytes()
            + self.soonest.heap_bytes()
            + self.buckets.estimate(Bucket::heap_bytes)
    }

    #[inline(always)]
    fn bucket_of(&self, hash: Hash) -> Option<usize> {
        let width = self.buckets.width();
        (width.buckets() > 0).then(|| width.bucket_of(hash.0 as u32))
    }

    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<Place> {
        self.get(key).map(|(place, _)| place)
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<(Place, Stored<'_, T>)> {
        let index = self.bucket_of(key.hash)?;
        let (slot, stored) = self.buckets[index].find(key)?;
        let bucket = index as u32;
        Some((Place { bucket, slot }, stored))
    }

    #[inline(always)]
    pub fn at(&self, place: Place) -> Stored<'_, T> {
        self.buckets[place.bucket as usize].at(place.slot)
    }

    /// `None` if the table is empty.
    #[inline(always)]
    pub fn probe(&self, hash: Hash) -> Option<Probe<'_, T>> {
        let index = self.bucket_of(hash)?;
        Some(Probe {
            bucket: &self.buckets[index],
            index: index as u32,
            hash,
        })
    }

    /// Takes one of a [`Probe`]'s steps, counted from 0, and says whether another follows.
    #[inline]
    pub fn prefetch(&self, step: u8, hash: Hash) -> bool {
        let Some(probe) = self.probe(hash) else {
            return false;
        };
        match step {
            0 => probe.prefetch_place(),
            1 => probe.prefetch_bucket(),
            _ => _ = probe.prefetch_record(false),
        }
        step < 2
    }

    /// The value of a record that has it outside.
    #[inline(always)]
    pub fn outside_mut(&mut self, place: Place) -> &mut T {
        self.buckets[place.bucket as usize].outside_mut(place.slot)
    }

    #[inline(always)]
    pub fn record_mut(&mut self, place: Place) -> RecordMut<'_, T> {
        RecordMut {
            bucket: &mut self.buckets[place.bucket as usize],
            slot: place.slot,
        }
    }

    /// Replaces an inline value, which is `old_len` long, with another of its kind that fits.
    #[inline(always)]
    pub fn set_inline(&mut self, place: Place, old_len: usize, value: &[u8]) {
        self.record_mut(place).set_inline(old_len, value);
    }

    /// This leaves every [`Place`] as good as it was.
    #[inline]
    pub fn set_usage(&mut self, place: Place, usage: u32) {
        self.buckets[place.bucket as usize].set_usage(place.slot, usage);
    }

    /// The same, unless that would mean copying a bucket that a clone shares.
    #[inline]
    pub fn try_set_usage(&mut self, place: Place, usage: u32) {
        if let Some(bucket) = self.buckets.get_mut(place.bucket as usize)
            && !bucket.is_shared()
        {
            bucket.set_usage(place.slot, usage);
        }
    }

    /// Adds a key that is not there.
    #[inline]
    pub fn insert(&mut self, key: Key, value: NewPayload<T>, deadline: Option<i64>, usage: u32) {
        if self.len >= LOAD * self.buckets.len() {
            self.split();
        }
        let index = self.buckets.width().bucket_of(key.hash.0 as u32);
        let bucket = &mut self.buckets[index];
        bucket.push(key, value, deadline, usage);
        let len = bucket.len();
        self.note_bucket_len(len);
        self.len += 1;
        self.count_deadline(index, None, deadline);
    }

    /// Returns the value if it was outside.
    pub fn remove(&mut self, place: Place) -> Option<T> {
        let bucket = &mut self.buckets[place.bucket as usize];
        let deadline = bucket.at(place.slot).deadline();
        let value = bucket.remove(place.slot);
        self.count_deadline(place.bucket as usize, deadline, None);
        self.len -= 1;
        self.trim();
        value
    }

    /// Gives back the buckets that it has too few records for.
    #[inline]
    pub fn trim(&mut self) {
        if self.len == 0 {
            *self = Self::default();
        }
        while self.buckets.len() > 1 && self.len < LOAD / 4 * self.buckets.len() {
            self.merge();
        }
    }

    /// `key` is the record's own. Returns the old value if it was outside.
    #[inline]
    pub fn replace(
        &mut self,
        place: Place,
        key: &[u8],
        value: NewPayload<T>,
        deadline: Option<i64>,
    ) -> Option<T> {
        let bucket = &mut self.buckets[place.bucket as usize];
        let before = bucket.at(place.slot).deadline();
        let old = bucket.replace(place.slot, key, value, deadline);
        self.count_deadline(place.bucket as usize, before, deadline);
        old
    }

    pub fn set_deadline(&mut self, place: Place, deadline: Option<i64>) {
        let bucket = &mut self.buckets[place.bucket as usize];
        let before = bucket.at(place.slot).deadline();
        bucket.set_deadline(place.slot, deadline);
        self.count_deadline(place.bucket as usize, before, deadline);
    }

    #[inline(always)]
    fn count_deadline(&mut self, bucket: usize, from: Option<i64>, to: Option<i64>) {
        if from == to {
            return;
        }
        self.deadlines = self.deadlines + usize::from(to.is_some()) - usize::from(from.is_some());
        self.deadline_sum += i128::from(to.unwrap_or(0)) - i128::from(from.unwrap_or(0));
        if let Some(deadline) = to {
            self.lower_soonest(bucket, deadline);
        }
    }

    /// Records that something in the value of this key is due at `time`.
    pub fn schedule(&mut self, key: Key, time: i64) {
        if let Some(bucket) = self.bucket_of(key.hash) {
            self.lower_soonest(bucket, time);
        }
    }

    #[inline(always)]
    fn note_bucket_len(&mut self, len: usize) {
        self.fullest = self.fullest.map(|fullest| fullest.max(len as u32));
    }

    #[cold]
    fn split(&mut self) {
        let new = self.buckets.len();
        if new == 0 {
            return self.buckets.push(Bucket::default());
        }
        let (parent, bit) = linear::parent_of(new);
        let bucket = &self.buckets[parent];
        let mut halves = [Gathered::new(), Gathered::new()];
        for slot in bucket.slots() {
            halves[(Hash::of_bytes(bucket.at(slot).key()).0 >> bit & 1) as usize]
                .push((bucket, slot));
        }
        let [low, high] = halves.map(|half| Bucket::gather(&half));
        if parent == 0 {
            self.fullest[1] = 0;
        }
        self.note_bucket_len(low.len().max(high.len()));
        if (new + 1).is_power_of_two() {
            self.fullest[0] = self.fullest[1];
        }
        let soonest = high.soonest;
        self.buckets[parent] = low;
        self.buckets.push(high);
        self.lower_soonest(new, soonest);
    }

    #[cold]
    fn merge(&mut self) {
        let Some(last) = self.buckets.pop() else {
            return;
        };
        let (parent, _) = linear::parent_of(self.buckets.len());
        let both = [&self.buckets[parent], &last].into_iter();
        let merged = Bucket::gather(
            &both
                .flat_map(|bucket| bucket.slots().map(move |slot| (bucket, slot)))
                .collect::<Gathered<T>>(),
        );
        let soonest = merged.soonest;
        self.note_bucket_len(merged.len());
        // An earlier round may have left buckets fuller than those that this one has seen.
        self.fullest[1] = self.fullest[0];
        self.buckets[parent] = merged;
        self.lower_soonest(parent, soonest);
    }

    pub fn iter(&self) -> impl Iterator<Item = Stored<'_, T>> + Clone {
        self.buckets.iter().flat_map(Bucket::records)
    }

    /// Takes one round of moving some buckets, and their values, out of half-empty slabs. Returns
    /// whether a value needs another round, and whether there are later buckets.
    pub fn defragment(&mut self, buckets: std::ops::Range<usize>, round: usize) -> (bool, bool) {
        let mut goes_on = false;
        let has_later = self
            .buckets
            .defragment(buckets, |bucket| goes_on |= bucket.defragment(round));
        (goes_on, has_later)
    }

    /// The same for a table whose values take one round. Returns whether there are later buckets.
    pub fn defragment_flat(&mut self, buckets: std::ops::Range<usize>) -> bool {
        self.defragment(buckets, 0).1
    }

    /// Lets go of each part of the table once it is read, so that writers need not copy it any more.
    pub fn try_drain<E>(self, mut visit: impl FnMut(Stored<T>) -> Result<(), E>) -> Result<(), E> {
        self.buckets.into_pages().try_for_each(|page| {
            page.iter()
                .flat_map(Bucket::records)
                .try_for_each(&mut visit)
        })
    }

    /// Visits whole buckets from `cursor` on until it has seen `count` records, and returns the
    /// next cursor if any remain.
    pub fn scan<'a>(
        &'a self,
        mut cursor: u32,
        count: usize,
        mut visit: impl FnMut(Stored<'a, T>),
    ) -> Option<u32> {
        if self.len == 0 {
            return None;
        }
        let mut seen = 0;
        while seen < count {
            let (index, next) = self.buckets.width().scan_step(cursor);
            // After a merge, a cursor may point into the middle of a bucket.
            let is_whole = cursor == (index as u32).reverse_bits();
            for stored in self.buckets[index].records() {
                if is_whole || (Hash::of_bytes(stored.key()).0 as u32).reverse_bits() >= cursor {
                    visit(stored);
                    seen += 1;
                }
            }
            cursor = next?;
        }
        Some(cursor)
    }

    /// The bucket that a new key would go to.
    pub(super) fn random_bucket(&self) -> Option<usize> {
        self.bucket_of(Hash(fastrand::u64(..)))
    }

    /// The records of some bucket that has any. They have nothing in common but their hash, and take
    /// far less time to look at than as many from anywhere.
    pub fn sample(&self) -> impl Iterator<Item = Stored<'_, T>> + Clone {
        let first = self.random_bucket().filter(|_| self.len > 0);
        let bucket = first.and_then(|first| {
            (first..self.buckets.len())
                .chain(0..first)
                .map(|index| &self.buckets[index])
                .find(|bucket| bucket.len() > 0)
        });
        bucket
            .inspect(|bucket| bucket.prefetch_records())
            .into_iter()
            .flat_map(Bucket::records)
    }

    /// Any record, each as likely as the next.
    pub fn random(&self) -> Option<Stored<'_, T>> {
        if self.len == 0 {
            return None;
        }
        loop {
            let bucket = &self.buckets[fastrand::usize(..self.buckets.len())];
            let index = fastrand::usize(..self.fullest[0] as usize);
            if index < bucket.len() {
                return bucket.slots().nth(index).map(|slot| bucket.at(slot));
            }
        }
    }
}
