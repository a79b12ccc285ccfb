//! Operations on whole databases.
//! Those that only look never wait for a shard while they have another.

use std::num::NonZeroU64;

use super::db::Db;
use super::locks::Locks;
use super::scope::SHARDS;
use super::shard::{Counters, Shard};
use super::{Dataset, Expired, Item, Key, LockedKeys, Obstacle};
use crate::memory::{Access, drop_in_background, each_of};

/// Expired keys that `RANDOMKEY` may draw before it gives up on chance.
const RANDOM_TRIES: usize = 100;

/// A shard's note says how many keys a database has there, below that database's number plus one.
fn note_of_len(db: usize, len: usize) -> Option<NonZeroU64> {
    let len = u32::try_from(len).ok()?;
    NonZeroU64::new((db as u64 + 1) << 32 | u64::from(len))
}

fn noted_len(note: NonZeroU64, db: usize) -> Option<usize> {
    (note.get() >> 32 == db as u64 + 1).then_some(note.get() as u32 as usize)
}

impl LockedKeys<'_> {
    /// Looks at a shard. A lone command locks it just for that, and a transaction has them all.
    pub(super) fn visit<R>(
        &self,
        number: usize,
        look: impl FnOnce(&Shard) -> R,
    ) -> Result<R, Obstacle> {
        if self.locks.held.readable() != 0 {
            return Ok(look(self.locks.held.get(number)));
        }
        let mut locks = Locks::new(self.keyspace);
        locks.take_one(number, Access::Shared, false)?;
        Ok(look(locks.held.get(number)))
    }

    /// Looks at the current database's part in a shard, if it has one.
    fn visit_part<R>(
        &self,
        number: usize,
        look: impl FnOnce(&Db) -> Option<R>,
    ) -> Result<Option<R>, Obstacle> {
        self.visit(number, |shard| look(shard.dbs.get(self.settings.db_index)?))
    }

    fn part_lens(&self) -> Result<[usize; SHARDS], Obstacle> {
        let db = self.settings.db_index;
        let len_in = |shard: &Shard| shard.dbs.get(db).map_or(0, Db::len);
        let mut lens = [0; SHARDS];
        let mut unknown = u64::MAX;
        if self.locks.held.readable() == 0 {
            // Those that are free are read together, so that their cache misses overlap.
            let mut locks = Locks::new(self.keyspace);
            for (number, len) in lens.iter_mut().enumerate() {
                let note = self.keyspace.shards.note(number);
                if let Some(noted) = note.and_then(|note| noted_len(note, db)) {
                    *len = noted;
                    unknown ^= 1 << number;
                } else {
                    locks.held.try_add(number, Access::Shared);
                }
            }
            for number in each_of(locks.held.readable()) {
                lens[number] = len_in(locks.held.get(number));
                if let Some(note) = note_of_len(db, lens[number]) {
                    locks.held.leave_note(number, note);
                }
            }
            unknown &= !locks.held.readable();
        }
        for number in each_of(unknown) {
            lens[number] = self.visit(number, len_in)?;
        }
        Ok(lens)
    }

    pub fn count_keys(&self) -> Result<usize, Obstacle> {
        Ok(self.part_lens()?.iter().sum())
    }

    fn is_visible(&self, item: Item) -> bool {
        self.settings.expired == Expired::Kept || !item.has_expired(self.now())
    }

    /// Visits about `count` keys from `cursor` on, and returns the next cursor, or 0 at the end.
    /// A cursor is a shard's number above a position in its table.
    pub fn scan(
        &self,
        cursor: u64,
        mut count: usize,
        mut visit: impl FnMut(Item),
    ) -> Result<u64, Obstacle> {
        let mut position = cursor as u32;
        for number in (cursor >> 32) as usize..SHARDS {
            let next = self.visit_part(number, |part| {
                part.dict.scan(position, count, |stored| {
                    count = count.saturating_sub(1);
                    if self.is_visible(Item(stored)) {
                        visit(Item(stored));
                    }
                })
            })?;
            if let Some(next) = next {
                return Ok((number as u64) << 32 | u64::from(next));
            }
            position = 0;
        }
        Ok(0)
    }

    pub fn random_key(&self) -> Result<Option<Vec<u8>>, Obstacle> {
        let mut ends = self.part_lens()?;
        for number in 1..SHARDS {
            ends[number] += ends[number - 1];
        }
        for _ in 0..RANDOM_TRIES {
            let Some(rank) = fastrand::choice(0..ends[SHARDS - 1]) else {
                return Ok(None);
            };
            let name = self.visit_part(ends.partition_point(|&end| end <= rank), |part| {
                let item = Item(part.dict.random()?);
                self.is_visible(item).then(|| item.key().to_vec())
            })?;
            if name.is_some() {
                return Ok(name);
            }
        }
        // Nearly all keys have expired, so look for a live one in order.
        let mut found = None;
        let mut cursor = 0;
        loop {
            cursor = self.scan(cursor, RANDOM_TRIES, |item| {
                found = Some(item.key().to_vec())
            })?;
            if found.is_some() || cursor == 0 {
                return Ok(found);
            }
        }
    }

    pub(super) fn all_shards(&self) -> impl Iterator<Item = &Shard> + Clone {
        (0..SHARDS).map(|number| self.locks.held.get(number))
    }

    /// Spoils the watches, and marks the waiters, of the keys that exist in a database.
    fn signal_interested(&mut self, db: usize) {
        let mut signalled = Vec::new();
        for shard in self.all_shards() {
            let Some(part) = shard.dbs.get(db) else {
                continue;
            };
            for (name, interest) in &shard.interests {
                if part.dict.find(Key::new(name)).is_some() && interest.signal(db) {
                    signalled.push((db, name.clone()));
                }
            }
        }
        self.pending.signalled.append(&mut signalled);
    }

    pub(super) fn dbs_in_use(&self) -> std::ops::Range<usize> {
        0..self
            .all_shards()
            .map(|shard| shard.dbs.end())
            .max()
            .unwrap_or(0)
    }

    /// Empties one database, or all of them.
    pub fn flush(&mut self, only: Option<usize>) {
        let mut old = Vec::new();
        for db in only.map_or(self.dbs_in_use(), |db| db..db + 1) {
            self.signal_interested(db);
            for number in 0..SHARDS {
                let shard = self.locks.held.get_mut(number);
                if let Some(part) = shard.dbs.get_mut(db).filter(|part| part.len() > 0) {
                    let part = std::mem::take(part);
                    self.locks.held.count_changes(number, part.len() as i64);
                    old.push(part);
                }
            }
        }
        if !old.is_empty() {
            drop_in_background(old.iter().map(Db::len).sum(), old);
        }
        self.pending.writes += 1;
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        self.locks.held.count_changes(0, 1);
        self.pending.writes += 1;
        if a == b {
            return;
        }
        self.signal_interested(a);
        self.signal_interested(b);
        for number in 0..SHARDS {
            self.locks.held.get_mut(number).dbs.swap(a, b);
        }
        self.signal_interested(a);
        self.signal_interested(b);
    }

    /// Replaces all data. That is not journalled.
    pub fn install(&mut self, mut dataset: Dataset) {
        self.dbs_in_use().for_each(|db| self.signal_interested(db));
        for (number, loaded) in dataset.shards.iter_mut().enumerate() {
            std::mem::swap(&mut self.locks.held.get_mut(number).dbs, &mut loaded.dbs);
        }
        self.dbs_in_use().for_each(|db| self.signal_interested(db));
        self.set_libraries(std::mem::take(&mut dataset.libraries));
        drop_in_background(1, dataset);
    }

    pub fn reset_counters(&mut self) {
        self.pending.lookups = Default::default();
        for number in 0..SHARDS {
            let shard = self.locks.held.get_mut(number);
            shard.counters = Counters::default();
        }
    }
}
