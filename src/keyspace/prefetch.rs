//! Fetching keys ahead of the commands that will use them.

use arrayvec::ArrayVec;

use super::locks::Locks;
use super::scope::shard_of;
use super::{Keyspace, LockedKeys};
use crate::memory::{Access, LOOKUPS, each_of, fetch_in_batches};
use crate::table::Hash;
use crate::types::Value;

impl Keyspace {
    /// Starts to bring the lock of a key to this core.
    #[inline(always)]
    pub fn prefetch_lock(&self, key: Hash) {
        self.shards.prefetch(shard_of(key));
    }

    /// Fetches those keys that can be had without waiting, and shows `visit` the values that do not
    /// lie beside them. A value may have expired, or even be another key's. `growing` has a bit for
    /// each key whose value is likely to get longer.
    #[inline]
    pub fn try_prefetch<const N: usize>(
        &self,
        db: usize,
        keys: &[Hash],
        growing: u32,
        visit: impl FnOnce(&[Option<&Value>; N]),
    ) {
        let mut locks = Locks::new(self);
        for shard in each_of(keys.iter().fold(0, |set, &key| set | 1 << shard_of(key))) {
            locks.held.try_add(shard, Access::Shared);
        }
        visit(&locks.prefetch(db, keys, growing));
    }
}

impl LockedKeys<'_> {
    /// Fetches the keys of a command that has many.
    pub fn prefetch<'n>(&self, names: impl Iterator<Item = &'n [u8]>) {
        fetch_in_batches(names.map(Hash::of_bytes), |keys| {
            let values = self
                .locks
                .prefetch::<LOOKUPS>(self.settings.db_index, keys, 0);
            values.into_iter().flatten().for_each(Value::prefetch);
        });
    }
}

impl Locks<'_> {
    /// Fetches the keys whose shards it has, and returns the values that do not lie beside them.
    #[inline(always)]
    fn prefetch<const N: usize>(
        &self,
        db: usize,
        keys: &[Hash],
        growing: u32,
    ) -> [Option<&Value>; N] {
        let held = &self.held;
        let mut probes = ArrayVec::<_, N>::new();
        for (index, &key) in keys.iter().enumerate() {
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
        let mut values = [None; N];
        for (index, probe) in &probes {
            values[*index] = probe.prefetch_record(growing >> index & 1 == 1);
        }
        values
    }
}
