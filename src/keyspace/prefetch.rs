//! Fetching keys ahead of the commands that will use them.

use arrayvec::ArrayVec;

use super::locks::Locks;
use super::scope::shard_of;
use super::{Item, Keyspace, LockedKeys};
use crate::memory::{Access, LOOKUPS, each_of, fetch_in_batches};
use crate::table::{Hash, Place};
use crate::types::Value;

/// Where a key probably was when it was fetched. That spares a search, unless its shard has had a writer since.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub(super) place: Place,
    pub(super) db: usize,
    pub(super) writers: u64,
}

/// A key that has been fetched. It may have expired, or even be another one.
#[derive(Clone, Copy)]
pub struct Fetched<'a> {
    pub sighting: Sighting,
    /// Unless it lies beside the key.
    pub value: Option<&'a Value>,
}

impl Keyspace {
    /// Starts to bring the lock of a key to this core.
    #[inline(always)]
    pub fn prefetch_lock(&self, key: Hash) {
        self.shards.prefetch(shard_of(key));
    }

    /// Fetches those keys that can be had without waiting, and shows them to `visit`. `growing` has a
    /// bit for each key whose value is likely to get longer.
    #[inline]
    pub fn try_prefetch<const N: usize>(
        &self,
        db: usize,
        keys: &[Hash],
        growing: u32,
        visit: impl FnOnce(&[Option<Fetched>; N]),
    ) {
        let mut locks = Locks::new(self);
        for shard in each_of(keys.iter().fold(0, |set, &key| set | 1 << shard_of(key))) {
            locks.held.try_add(shard, Access::Shared);
        }
        let mut fetched = [None; N];
        locks.prefetch::<N>(db, keys.iter().copied(), growing, |index, place, item| {
            let writers = locks.held.earlier_writers(shard_of(keys[index]));
            let sighting = Sighting { place, db, writers };
            let value = item.0.outside();
            fetched[index] = Some(Fetched { sighting, value });
        });
        visit(&fetched);
    }
}

impl LockedKeys<'_> {
    /// Fetches the keys of a command that has many.
    pub fn prefetch(&self, keys: impl Iterator<Item = Hash>) {
        fetch_in_batches(keys, |keys| {
            let db = self.settings.db_index;
            self.locks
                .prefetch::<LOOKUPS>(db, keys.iter().copied(), 0, |_, _, _| {});
        });
    }
}

impl Locks<'_> {
    /// Fetches the keys whose shards it has, and the starts of their values. Shows `found` each one's
    /// number, and what is probably its record.
    #[inline(always)]
    pub(super) fn prefetch<'s, const N: usize>(
        &'s self,
        db: usize,
        keys: impl Iterator<Item = Hash>,
        growing: u32,
        mut found: impl FnMut(usize, Place, Item<'s>),
    ) {
        let held = &self.held;
        let mut probes = ArrayVec::<_, N>::new();
        for (index, key) in keys.enumerate() {
            if held.readable() >> shard_of(key) & 1 == 1
                && let Some(part) = held.get(shard_of(key)).dbs.get(db)
                && let Some(probe) = part.dict.probe(key)
            {
                probe.prefetch_place();
                probes.push((index, probe));
            }
        }
        for (_, probe) in &probes {
            probe.prefetch_bucket();
        }
        let mut values = ArrayVec::<_, N>::new();
        for (index, probe) in &probes {
            if let Some((place, stored)) = probe.prefetch_record(growing >> index & 1 == 1) {
                values.extend(stored.outside());
                found(*index, place, Item(stored));
            }
        }
        values.iter().copied().for_each(Value::prefetch);
    }
}
