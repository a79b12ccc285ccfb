//! A dozen or two records end to end in one buffer, so that a small one has no allocation of its own.
//!
//! The buffer is a count, a tag for each record, a length for each, and the records. Both columns
//! are padded with zeros to whole groups of eight, which are searched a word at a time. A record is:
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | Flags, and a kind that means something to the table's owner |
//! | 1 + n | The key's length, and the key |
//! | 0 or 8 | The deadline |
//! | The rest | The value, if it is inline |
//!
//! A value that is not inline lies in a second vector, and its tag says so. Those are in the order
//! of their records, so counting tags finds one.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use arrayvec::ArrayVec;
use triomphe::Arc;

use super::hash::{Hash, Key};
use crate::memory::{SharedBytes, SharedVec, prefetch_all};

const COUNT: usize = size_of::<u32>();
const GROUP: usize = 8;
const EACH_BYTE: u64 = u64::MAX / 0xff;
const TAG_OUTSIDE: u8 = 0x80;

const HAS_DEADLINE: u8 = 0x80;
const LONG_KEY: u8 = 0x40;
const KIND: u8 = 0x3f;
const DEADLINE: usize = size_of::<i64>();
const LONGEST_RECORD: usize = u8::MAX as usize;
/// What a key and an inline value may take together, leaving room for a deadline.
const ROOM: usize = LONGEST_RECORD - 2 - DEADLINE;
/// A longer value saves little by being inline, and makes its neighbours slow to move.
const LONGEST_INLINE: usize = 160;

#[inline(always)]
pub fn fits_inline(key: &[u8], value_len: usize) -> bool {
    value_len <= LONGEST_INLINE && key.len() + value_len <= ROOM
}

/// The form that a table's values take when they are not inline.
pub trait Outside: Clone {
    /// Whether each record has a word for its use, which readers may update.
    const HAS_USAGE: bool = false;

    fn from_bytes(kind: u8, bytes: &[u8]) -> Self;

    fn heap_bytes(&self) -> usize;

    /// Moves it out of a half-empty slab, if it is one allocation.
    fn defragment(&mut self) {}
}

/// For a table of keys alone.
impl Outside for () {
    fn from_bytes(_: u8, _: &[u8]) {}

    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Outside for SharedBytes {
    fn from_bytes(_: u8, bytes: &[u8]) -> Self {
        bytes.into()
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes()
    }
}

pub enum Payload<'a, T> {
    Inline(u8, &'a [u8]),
    Outside(&'a T),
}

/// A value on its way in. Bytes that do not fit inline are put outside.
pub enum NewPayload<'a, T> {
    Bytes(u8, &'a [u8]),
    Outside(T),
}

#[derive(Clone)]
enum Overflow<T> {
    Value(T),
    WithKey(Arc<(SharedBytes, T)>),
}

impl<T: Outside> Overflow<T> {
    #[inline(always)]
    fn value(&self) -> &T {
        match self {
            Self::Value(value) => value,
            Self::WithKey(both) => &both.1,
        }
    }

    fn into_value(self) -> T {
        match self {
            Self::Value(value) => value,
            Self::WithKey(both) => Arc::unwrap_or_clone(both).1,
        }
    }
}

struct Usage(AtomicU32);

impl Clone for Usage {
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}

/// Where a record lies. Any change to its bucket outdates this.
#[derive(Clone, Copy)]
pub struct Slot {
    index: u32,
    start: u32,
    /// How many earlier records have their value outside.
    overflow: u32,
    len: u8,
    is_outside: bool,
}

impl Slot {
    pub fn footprint<T: Outside>(self) -> usize {
        let usage = if T::HAS_USAGE { size_of::<Usage>() } else { 0 };
        let overflow = if self.is_outside {
            size_of::<Overflow<T>>()
        } else {
            0
        };
        2 + usize::from(self.len) + usage + overflow
    }
    #[inline(always)]
    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.start as usize + usize::from(self.len)
    }
}

#[derive(Clone)]
pub struct Bucket<T> {
    bytes: SharedBytes,
    usage: SharedVec<Usage>,
    overflow: SharedVec<Overflow<T>>,
    /// No deadline here is sooner.
    pub soonest: i64,
}

impl<T> Default for Bucket<T> {
    fn default() -> Self {
        Self {
            bytes: SharedVec::new(),
            usage: SharedVec::new(),
            overflow: SharedVec::new(),
            soonest: i64::MAX,
        }
    }
}

/// From 1 to 127, since zero pads the column.
#[inline(always)]
fn tag_of(hash: Hash) -> u8 {
    ((hash.0 >> 32) as u8 & !TAG_OUTSIDE).max(1)
}

#[inline(always)]
fn sum_of_bytes(word: u64) -> u32 {
    const LOW: u64 = 0x00ff_00ff_00ff_00ff;
    (((word & LOW) + (word >> 8 & LOW)).wrapping_mul(0x0001_0001_0001_0001) >> 48) as u32
}

#[inline(always)]
fn count_outside(tags: u64) -> u32 {
    ((tags >> 7 & EACH_BYTE).wrapping_mul(EACH_BYTE) >> 56) as u32
}

/// A record's bytes, and what has to lie outside them.
#[inline]
fn encode<T: Outside>(
    key: &[u8],
    value: NewPayload<T>,
    deadline: Option<i64>,
    out: &mut ArrayVec<u8, LONGEST_RECORD>,
) -> Option<Overflow<T>> {
    let (kind, inline, outside) = match value {
        NewPayload::Bytes(kind, bytes) if fits_inline(key, bytes.len()) => (kind, bytes, None),
        NewPayload::Bytes(kind, bytes) => (0, &[][..], Some(T::from_bytes(kind, bytes))),
        NewPayload::Outside(value) => (0, &[][..], Some(value)),
    };
    let is_long = key.len() > ROOM;
    let short_key = if is_long { &[] } else { key };
    out.push(
        kind | if is_long { LONG_KEY } else { 0 }
            | if deadline.is_some() { HAS_DEADLINE } else { 0 },
    );
    out.push(short_key.len() as u8);
    let mut append = |bytes: &[u8]| out.try_extend_from_slice(bytes).expect("the record fits");
    append(short_key);
    if let Some(deadline) = deadline {
        append(&deadline.to_le_bytes());
    }
    append(inline);
    outside.map(|value| {
        if is_long {
            Overflow::WithKey(Arc::new((key.into(), value)))
        } else {
            Overflow::Value(value)
        }
    })
}

impl<T: Outside> Bucket<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.bytes
            .first_chunk()
            .map_or(0, |&count| u32::from_le_bytes(count) as usize)
    }

    /// The length of each of the two columns.
    #[inline(always)]
    fn column(&self) -> usize {
        self.len().next_multiple_of(GROUP)
    }

    pub fn heap_bytes(&self) -> usize {
        let outside = self
            .overflow
            .iter()
            .map(|overflow| overflow.value().heap_bytes());
        self.bytes.heap_bytes()
            + self.usage.heap_bytes()
            + self.overflow.heap_bytes()
            + outside.sum::<usize>()
    }

    pub fn defragment(&mut self) {
        self.bytes.defragment();
        self.usage.defragment();
        self.overflow.defragment();
        for overflow in self.overflow.make_mut() {
            if let Overflow::Value(value) = overflow {
                value.defragment();
            }
        }
    }

    /// Fetches the columns, and the start of the other two vectors.
    #[inline(always)]
    pub fn prefetch(&self) {
        self.bytes.prefetch(COUNT + 6 * GROUP);
        if T::HAS_USAGE {
            self.usage.prefetch(0);
        }
        self.overflow.prefetch(0);
    }

    /// Fetches the places where a new record goes.
    #[inline(always)]
    pub fn prefetch_end(&self) {
        self.bytes.prefetch_item(self.bytes.len());
        self.bytes.prefetch_item(self.bytes.len() + 32);
        self.usage.prefetch_item(self.usage.len());
    }

    /// The first slot with the hash's tag that `accepts`.
    #[inline(always)]
    fn search(&self, hash: Hash, accepts: impl Fn(Slot) -> bool) -> Option<Slot> {
        let column = self.column();
        let (tags, lens) = self.bytes.get(COUNT..COUNT + 2 * column)?.split_at(column);
        let wanted = u64::from(tag_of(hash)) * EACH_BYTE;
        let mut start = (COUNT + 2 * column) as u32;
        let mut overflow = 0;
        for (group, (&tags, &lens)) in (0..).zip(tags.as_chunks().0.iter().zip(lens.as_chunks().0))
        {
            let tags = u64::from_le_bytes(tags);
            let lens = u64::from_le_bytes(lens);
            // Adding 0x7f carries into the top bit of every byte that differs.
            let differing = ((tags ^ wanted) & (0x7f * EACH_BYTE)) + 0x7f * EACH_BYTE;
            let mut matches = !differing & (0x80 * EACH_BYTE);
            while matches != 0 {
                let shift = matches.trailing_zeros() - 7;
                let earlier = (1 << shift) - 1;
                let slot = Slot {
                    index: group * GROUP as u32 + shift / 8,
                    start: start + sum_of_bytes(lens & earlier),
                    overflow: overflow + count_outside(tags & earlier),
                    len: (lens >> shift) as u8,
                    is_outside: (tags >> shift) as u8 & TAG_OUTSIDE != 0,
                };
                if accepts(slot) {
                    return Some(slot);
                }
                matches &= matches - 1;
            }
            start += sum_of_bytes(lens);
            overflow += count_outside(tags);
        }
        None
    }

    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<Slot> {
        self.search(key.hash, |slot| self.key(slot) == key.name)
    }

    /// Fetches the first record with this hash's tag, and returns its value if that is outside.
    #[inline(always)]
    pub fn prefetch_record(&self, hash: Hash) -> Option<&T> {
        let Some(slot) = self.search(hash, |_| true) else {
            self.prefetch_end();
            return None;
        };
        prefetch_all(&self.bytes[slot.range()]);
        if T::HAS_USAGE {
            self.usage.prefetch_item(slot.index as usize);
        }
        slot.is_outside
            .then(|| self.overflow[slot.overflow as usize].value())
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> + Clone {
        let column = self.column();
        let mut start = (COUNT + 2 * column) as u32;
        let mut overflow = 0;
        (0..self.len()).map(move |index| {
            let len = self.bytes[COUNT + column + index];
            let is_outside = self.bytes[COUNT + index] & TAG_OUTSIDE != 0;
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

    #[inline(always)]
    pub fn key(&self, slot: Slot) -> &[u8] {
        let record = &self.bytes[slot.range()];
        if record[0] & LONG_KEY != 0
            && let Overflow::WithKey(both) = &self.overflow[slot.overflow as usize]
        {
            return &both.0;
        }
        &record[2..2 + usize::from(record[1])]
    }

    #[inline(always)]
    pub fn deadline(&self, slot: Slot) -> Option<i64> {
        let record = &self.bytes[slot.range()];
        if record[0] & HAS_DEADLINE == 0 {
            return None;
        }
        record[2 + usize::from(record[1])..]
            .first_chunk()
            .map(|&deadline| i64::from_le_bytes(deadline))
    }

    /// Where an inline value starts, in its record.
    #[inline(always)]
    fn value_at(record: &[u8]) -> usize {
        2 + usize::from(record[1])
            + if record[0] & HAS_DEADLINE == 0 {
                0
            } else {
                DEADLINE
            }
    }

    #[inline(always)]
    pub fn value(&self, slot: Slot) -> Payload<'_, T> {
        if slot.is_outside {
            return Payload::Outside(self.overflow[slot.overflow as usize].value());
        }
        let record = &self.bytes[slot.range()];
        Payload::Inline(record[0] & KIND, &record[Self::value_at(record)..])
    }

    #[inline(always)]
    pub fn usage(&self, slot: Slot) -> &AtomicU32 {
        &self.usage[slot.index as usize].0
    }

    #[inline(always)]
    pub fn outside_mut(&mut self, slot: Slot) -> Option<&mut T> {
        if !slot.is_outside {
            return None;
        }
        Some(
            match &mut self.overflow.make_mut()[slot.overflow as usize] {
                Overflow::Value(value) => value,
                Overflow::WithKey(both) => &mut Arc::make_mut(both).1,
            },
        )
    }

    /// Adds a record whose key is not here.
    #[inline]
    pub fn push(&mut self, key: Key, value: NewPayload<T>, deadline: Option<i64>, usage: u32) {
        let mut record = ArrayVec::new();
        let overflow = encode(key.name, value, deadline, &mut record);
        let index = self.len();
        let mut column = self.column();
        if index == column {
            self.bytes.reserve(COUNT + 2 * GROUP + record.len());
            if index == 0 {
                self.bytes.resize(COUNT, 0);
            }
            self.bytes
                .splice(COUNT + 2 * column..COUNT + 2 * column, &[0; 2 * GROUP]);
            let columns = &mut self.bytes.make_mut()[COUNT..];
            columns.copy_within(column..2 * column, column + GROUP);
            columns[column..column + GROUP].fill(0);
            column += GROUP;
        }
        self.bytes.extend_from_slice(&record);
        let bytes = self.bytes.make_mut();
        bytes[..COUNT].copy_from_slice(&(index as u32 + 1).to_le_bytes());
        bytes[COUNT + index] = tag_of(key.hash) | if overflow.is_some() { TAG_OUTSIDE } else { 0 };
        bytes[COUNT + column + index] = record.len() as u8;
        self.overflow.extend(overflow);
        if T::HAS_USAGE {
            self.usage.push(Usage(usage.into()));
        }
    }

    /// Returns the record's value if that was outside.
    pub fn remove(&mut self, slot: Slot) -> Option<T> {
        let index = slot.index as usize;
        let left = self.len() - 1;
        let column = self.column();
        self.bytes.splice(slot.range(), &[]);
        let bytes = self.bytes.make_mut();
        bytes[..COUNT].copy_from_slice(&(left as u32).to_le_bytes());
        for cells in bytes[COUNT..COUNT + 2 * column].chunks_mut(column) {
            cells.copy_within(index + 1.., index);
            cells[left] = 0;
        }
        if left == 0 {
            self.bytes = SharedVec::new();
        } else if left.is_multiple_of(GROUP) {
            bytes.copy_within(COUNT + column..COUNT + column + left, COUNT + left);
            self.bytes.splice(COUNT + 2 * left..COUNT + 2 * column, &[]);
        }
        self.bytes.trim();
        if T::HAS_USAGE {
            self.usage.remove(index);
            self.usage.trim();
        }
        slot.is_outside.then(|| self.take_overflow(slot))
    }

    fn take_overflow(&mut self, slot: Slot) -> T {
        let overflow = self.overflow.remove(slot.overflow as usize);
        self.overflow.trim();
        overflow.into_value()
    }

    fn set_len(&mut self, slot: Slot, len: usize) {
        let at = COUNT + self.column() + slot.index as usize;
        self.bytes.make_mut()[at] = len as u8;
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
        let overflow = encode(key, value, deadline, &mut record);
        self.bytes.splice(slot.range(), &record);
        if record.len() != usize::from(slot.len) {
            self.set_len(slot, record.len());
            self.bytes.trim();
        }
        if overflow.is_some() != slot.is_outside {
            self.bytes.make_mut()[COUNT + slot.index as usize] ^= TAG_OUTSIDE;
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
        let record = &self.bytes[slot.range()];
        let start = slot.start as usize;
        let old = start + 2 + usize::from(record[1])..start + Self::value_at(record);
        let bytes = deadline.map(i64::to_le_bytes);
        let new = bytes.as_slice().as_flattened();
        if new.len() != old.len() {
            self.set_len(slot, usize::from(slot.len) + new.len() - old.len());
            self.bytes.make_mut()[start] ^= HAS_DEADLINE;
        }
        self.bytes.splice(old, new);
    }

    /// A bucket of records from others, in allocations of just the size that they need.
    pub fn gather(records: &[(&Self, Slot)]) -> Self {
        if records.is_empty() {
            return Self::default();
        }
        let column = records.len().next_multiple_of(GROUP);
        let len: usize = records.iter().map(|(_, slot)| usize::from(slot.len)).sum();
        let outside = records.iter().filter(|(_, slot)| slot.is_outside).count();
        let mut new = Self {
            bytes: SharedVec::with_capacity(COUNT + 2 * column + len),
            usage: SharedVec::with_capacity(if T::HAS_USAGE { records.len() } else { 0 }),
            overflow: SharedVec::with_capacity(outside),
            soonest: i64::MAX,
        };
        new.bytes
            .extend_from_slice(&(records.len() as u32).to_le_bytes());
        new.bytes.resize(COUNT + 2 * column, 0);
        for (index, &(from, slot)) in records.iter().enumerate() {
            let bytes = new.bytes.make_mut();
            bytes[COUNT + index] = from.bytes[COUNT + slot.index as usize];
            bytes[COUNT + column + index] = slot.len;
            new.bytes.extend_from_slice(&from.bytes[slot.range()]);
            if T::HAS_USAGE {
                new.usage.push(from.usage[slot.index as usize].clone());
            }
            if slot.is_outside {
                new.overflow
                    .push(from.overflow[slot.overflow as usize].clone());
            }
            new.soonest = new.soonest.min(from.soonest);
        }
        new
    }
}
