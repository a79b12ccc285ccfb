//! One key with its value, in at most 255 bytes.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | Flags, and a kind that means something to the table's owner |
//! | 1 | The key's length |
//! | 0 or 3 | Its usage, in a table that keeps that |
//! | n | The key |
//! | 0 or 8 | The deadline |
//! | The rest | The value, if it is inline |
//!
//! A value that is not inline, and a key that is too long, are the record's *overflow*.

use std::ops::Range;

use arrayvec::ArrayVec;
use triomphe::Arc;

use crate::memory::{SharedBytes, good_size};

pub(super) const HAS_DEADLINE: u8 = 0x80;
const LONG_KEY: u8 = 0x40;
const KIND: u8 = 0x3f;
const USAGE: Range<usize> = 2..5;
const DEADLINE: usize = size_of::<i64>();
const LONGEST_RECORD: usize = u8::MAX as usize;
/// What a key and an inline value may take together, leaving room for a deadline.
const ROOM: usize = LONGEST_RECORD - USAGE.end - DEADLINE;
/// A longer value saves little by being inline, and makes its neighbours slow to move.
const LONGEST_INLINE: usize = 160;

#[inline(always)]
pub fn fits_inline(key: &[u8], value_len: usize) -> bool {
    value_len <= LONGEST_INLINE && key.len() + value_len <= ROOM
}

/// The form that a table's values take when they are not inline.
pub trait Outside: Clone {
    /// Whether each record has 24 bits that tell of its use.
    const HAS_USAGE: bool = false;

    fn from_bytes(kind: u8, bytes: &[u8]) -> Self;

    fn heap_bytes(&self) -> usize;

    /// Moves a few of its allocations out of half-empty slabs, others in each round from 0 on.
    /// Returns whether there are more.
    fn defragment(&mut self, _round: usize) -> bool {
        false
    }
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

    fn defragment(&mut self, _round: usize) -> bool {
        self.defragment();
        false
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
pub(super) enum Overflow<T> {
    Value(T),
    WithKey(Arc<(SharedBytes, T)>),
}

impl<T: Outside> Overflow<T> {
    #[inline(always)]
    pub fn value(&self) -> &T {
        match self {
            Self::Value(value) => value,
            Self::WithKey(both) => &both.1,
        }
    }

    #[inline(always)]
    pub fn value_mut(&mut self) -> &mut T {
        match self {
            Self::Value(value) => value,
            Self::WithKey(both) => &mut Arc::make_mut(both).1,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Value(value) => value.heap_bytes(),
            Self::WithKey(both) => {
                let pair = good_size(size_of::<usize>() + size_of_val(&**both));
                pair + both.0.heap_bytes() + both.1.heap_bytes()
            }
        }
    }

    pub fn into_value(self) -> T {
        match self {
            Self::Value(value) => value,
            Self::WithKey(both) => Arc::unwrap_or_clone(both).1,
        }
    }
}

/// Writes a record's bytes, and returns what has to lie outside them.
#[inline]
pub(super) fn encode<T: Outside>(
    key: &[u8],
    value: NewPayload<T>,
    deadline: Option<i64>,
    usage: u32,
    out: &mut ArrayVec<u8, LONGEST_RECORD>,
) -> Option<Overflow<T>> {
    let (mut flags, inline, outside) = match value {
        NewPayload::Bytes(kind, bytes) if fits_inline(key, bytes.len()) => (kind, bytes, None),
        NewPayload::Bytes(kind, bytes) => (0, &[][..], Some(T::from_bytes(kind, bytes))),
        NewPayload::Outside(value) => (0, &[][..], Some(value)),
    };
    let is_long = key.len() > ROOM;
    let short_key = if is_long { &[] } else { key };
    if is_long {
        flags |= LONG_KEY;
    }
    if deadline.is_some() {
        flags |= HAS_DEADLINE;
    }
    let mut append = |bytes: &[u8]| out.try_extend_from_slice(bytes).expect("the record fits");
    append(&[flags, short_key.len() as u8]);
    if T::HAS_USAGE {
        append(&usage.to_le_bytes()[..USAGE.len()]);
    }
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

#[inline(always)]
pub(super) fn write_usage(record: &mut [u8], usage: u32) {
    record[USAGE].copy_from_slice(&usage.to_le_bytes()[..USAGE.len()]);
}

/// A record in its bucket, whose fields are read when they are asked for.
pub struct Stored<'a, T> {
    pub(super) record: &'a [u8],
    pub(super) overflow: Option<&'a Overflow<T>>,
}

impl<T> Clone for Stored<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Stored<'_, T> {}

impl<'a, T: Outside> Stored<'a, T> {
    const KEY_START: usize = if T::HAS_USAGE { USAGE.end } else { USAGE.start };

    #[inline(always)]
    fn key_end(self) -> usize {
        Self::KEY_START + usize::from(self.record[1])
    }

    /// Where the deadline lies, or would. An inline value follows it.
    #[inline(always)]
    pub(super) fn deadline_range(self) -> Range<usize> {
        let start = self.key_end();
        if self.record[0] & HAS_DEADLINE == 0 {
            start..start
        } else {
            start..start + DEADLINE
        }
    }

    #[inline(always)]
    pub fn key(self) -> &'a [u8] {
        let short_key = &self.record[Self::KEY_START..self.key_end()];
        if self.record[0] & LONG_KEY != 0
            && let Some(Overflow::WithKey(both)) = self.overflow
        {
            return &both.0;
        }
        short_key
    }

    #[inline(always)]
    pub fn value(self) -> Payload<'a, T> {
        match self.overflow {
            Some(overflow) => Payload::Outside(overflow.value()),
            None => {
                let value = &self.record[self.deadline_range().end..];
                Payload::Inline(self.record[0] & KIND, value)
            }
        }
    }

    /// Its value, unless that is inline. This does not read the record.
    #[inline(always)]
    pub fn outside(self) -> Option<&'a T> {
        self.overflow.map(Overflow::value)
    }

    /// In milliseconds since the Unix epoch.
    #[inline(always)]
    pub fn deadline(self) -> Option<i64> {
        if self.record[0] & HAS_DEADLINE == 0 {
            return None;
        }
        self.record[self.key_end()..]
            .first_chunk()
            .map(|&deadline| i64::from_le_bytes(deadline))
    }

    /// Zero in a table that keeps none.
    #[inline(always)]
    pub fn usage(self) -> u32 {
        match *self.record {
            [_, before, low, middle, high, ..] if T::HAS_USAGE => {
                u32::from_le_bytes([before, low, middle, high]) >> 8
            }
            _ => 0,
        }
    }

    /// The bytes that it takes in its bucket, its tag and its length included.
    pub fn footprint(self) -> usize {
        2 + self.record.len() + self.overflow.map_or(0, size_of_val)
    }
}
