//! One shard's part of one database.
//!
//! Keys fill places 0, 1, 2... without gaps, in chunks; removing one moves the last into its place.
//! A snapshot needs only the chunks, and takes them by cloning one pointer.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use triomphe::Arc;

use super::Key;
use super::chunk::{CHUNK_KEYS, Chunk, Item};
use crate::table::{Hash, Table};
use crate::value::Value;
use crate::value::string::StrView;

pub type Chunks = Arc<Vec<Arc<Chunk>>>;
type Timer = (i64, Hash);

/// What paged strings would take flat, and what they do take.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct BitmapBytes {
    pub flat: usize,
    pub stored: usize,
}

impl BitmapBytes {
    #[inline]
    fn of(value: &Value) -> Self {
        match value {
            Value::String(string) if let StrView::Paged(paged) = string.view() => Self {
                flat: paged.len(),
                stored: paged.heap_bytes(),
            },
            _ => Self::default(),
        }
    }

    #[inline]
    fn change(&mut self, from: Self, to: Self) {
        self.flat = self.flat + to.flat - from.flat;
        self.stored = self.stored + to.stored - from.stored;
    }
}

#[derive(Default)]
pub struct Db {
    index: Table,
    pub chunks: Chunks,
    /// The keys that expire, soonest first.
    timers: BTreeSet<Timer>,
    /// The timer that eviction last sampled.
    sampled: Timer,
    pub deadline_sum: i128,
    pub bitmaps: BitmapBytes,
}

impl Db {
    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn timers(&self) -> usize {
        self.timers.len()
    }

    #[inline(always)]
    pub fn item(&self, place: u32) -> Item<'_> {
        self.chunks[place as usize / CHUNK_KEYS].item(place as usize % CHUNK_KEYS)
    }

    #[inline(always)]
    fn chunk_mut(&mut self, place: u32) -> (&mut Chunk, usize) {
        let chunk = &mut Arc::make_mut(&mut self.chunks)[place as usize / CHUNK_KEYS];
        (Arc::make_mut(chunk), place as usize % CHUNK_KEYS)
    }

    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<u32> {
        let mut places = self.index.find(key.hash);
        loop {
            let place = places.next()?;
            if self.item(place).key == key.name {
                return Some(place);
            }
        }
    }

    #[inline]
    pub fn prefetch(&self, key: Key) {
        self.index.prefetch(key.hash);
    }

    /// The value of the first key with a like hash. Its name is fetched, but not waited for.
    #[inline]
    pub fn likely_value(&self, key: Key) -> Option<&Value> {
        let place = self.index.find(key.hash).next()? as usize;
        Some(self.chunks[place / CHUNK_KEYS].prefetch(place % CHUNK_KEYS))
    }

    /// Adds a key that is not there.
    pub fn insert(&mut self, key: Key, value: Value, deadline: Option<i64>, usage: u32) {
        let place = self.len() as u32;
        if self.len().is_multiple_of(CHUNK_KEYS) {
            Arc::make_mut(&mut self.chunks).push(Arc::default());
        }
        self.bitmaps
            .change(BitmapBytes::default(), BitmapBytes::of(&value));
        self.chunk_mut(place)
            .0
            .push(key.name, value, deadline, usage);
        self.index.insert(key.hash, place);
        self.move_timer(key, None, deadline);
    }

    /// Removes `key`, which is at `place`.
    pub fn remove(&mut self, key: Key, place: u32) -> Value {
        self.move_timer(key, self.item(place).deadline, None);
        self.index.remove(key.hash, place);
        let last = self.len() as u32;
        let moved = self.item(last);
        let (name, deadline, usage) = (
            smallvec::SmallVec::<[u8; 64]>::from(moved.key),
            moved.deadline,
            moved.usage(),
        );
        let (chunk, index) = self.chunk_mut(last);
        let mut value = chunk.swap_remove(index);
        if index == 0 {
            Arc::make_mut(&mut self.chunks).pop();
        }
        if place != last {
            self.index.relocate(Key::new(&name).hash, last, place);
            let (chunk, index) = self.chunk_mut(place);
            value = chunk.replace(index, &name, value, deadline, usage);
        }
        self.bitmaps
            .change(BitmapBytes::of(&value), BitmapBytes::default());
        value
    }

    #[inline]
    pub fn edit<R>(&mut self, place: u32, edit: impl FnOnce(&mut Value) -> R) -> R {
        let (chunk, index) = self.chunk_mut(place);
        let value = chunk.value_mut(index);
        let before = BitmapBytes::of(value);
        let result = edit(value);
        let after = BitmapBytes::of(value);
        if before != after {
            self.bitmaps.change(before, after);
        }
        result
    }

    #[inline]
    pub fn set_deadline(&mut self, key: Key, place: u32, deadline: Option<i64>) {
        let old = self.item(place).deadline;
        if old != deadline {
            self.move_timer(key, old, deadline);
            let (chunk, index) = self.chunk_mut(place);
            chunk.set_deadline(index, key.name, deadline);
        }
    }

    fn move_timer(&mut self, key: Key, from: Option<i64>, to: Option<i64>) {
        if let Some(deadline) = from {
            self.timers.remove(&(deadline, key.hash));
        }
        self.timers.extend(to.map(|deadline| (deadline, key.hash)));
        self.deadline_sum += i128::from(to.unwrap_or(0)) - i128::from(from.unwrap_or(0));
    }

    fn item_of(&self, &(deadline, hash): &Timer) -> Option<Item<'_>> {
        self.index
            .find(hash)
            .map(|place| self.item(place))
            .find(|item| item.deadline == Some(deadline))
    }

    /// The keys that expire by `time`, soonest first.
    pub fn expiring_by(&self, time: i64) -> impl Iterator<Item = Item<'_>> {
        self.timers
            .iter()
            .take_while(move |timer| timer.0 <= time)
            .filter_map(|timer| self.item_of(timer))
    }

    /// Another key that expires. Repeated calls go round them all.
    pub fn sample_volatile(&mut self) -> Option<Item<'_>> {
        self.sampled = *self
            .timers
            .range((Excluded(self.sampled), Unbounded))
            .next()
            .or(self.timers.first())?;
        self.item_of(&self.sampled)
    }

    pub fn sample(&self) -> Option<Item<'_>> {
        fastrand::choice(0..self.len() as u32).map(|place| self.item(place))
    }

    pub fn scan<'a>(
        &'a self,
        cursor: u32,
        count: usize,
        mut visit: impl FnMut(Item<'a>),
    ) -> Option<u32> {
        self.index
            .scan(cursor, count, |_, place| visit(self.item(place)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::value::{Kind, Str};

    #[test]
    fn keys_and_deadlines_agree_with_a_map() {
        let (mut db, mut model, mut rng) =
            (Db::default(), HashMap::new(), fastrand::Rng::with_seed(1));
        for step in 0..40_000 {
            let number = rng.usize(..2000);
            let name = format!("{number:0width$}", width = number % 200).into_bytes();
            let (key, deadline) = (Key::new(&name), rng.bool().then(|| rng.i64(..)));
            assert_eq!(
                db.find(key).map(|place| db.item(place).deadline),
                model.get(&name).copied()
            );
            match db.find(key) {
                Some(place) if rng.bool() || step > 30_000 => {
                    let value = db.remove(key, place);
                    assert_eq!(
                        Str::of(&value).unwrap().bytes(usize::MAX).unwrap(),
                        &name[..]
                    );
                    model.remove(&name);
                    continue;
                }
                Some(place) => db.set_deadline(key, place, deadline),
                None if step > 30_000 => continue,
                None => db.insert(key, Str::from(&name[..]).into(), deadline, 0),
            }
            model.insert(name, deadline);
            if step % 1000 == 0 {
                assert_eq!(
                    db.expiring_by(i64::MAX).count(),
                    model.values().flatten().count()
                );
            }
        }
        assert_eq!(db.len(), model.len());
    }
}
