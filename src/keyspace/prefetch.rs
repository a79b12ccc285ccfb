//! Fetching keys ahead of the commands that will use them.

use arrayvec::ArrayVec;

use super::scope::{SHARDS, shard_of};
use super::shard::Shard;
use super::{Key, Keyspace};
use crate::memory::prefetch_to_write;
use crate::types::Value;

impl Keyspace {
    /// Starts to bring the lock of a key to this core.
    #[inline(always)]
    pub fn prefetch_lock(&self, key: Key) {
        let shard = self.shards[shard_of(key.hash)].0.data_ptr();
        prefetch_to_write(shard.wrapping_byte_add(std::mem::offset_of!(Shard, changes)));
    }

    /// Fetches those keys that can be had without waiting, and shows `visit` the values that do not
    /// lie beside them. A value may have expired, or even be another key's.
    #[inline]
    pub fn try_prefetch<const N: usize>(
        &self,
        db: usize,
        keys: &[Key],
        visit: impl FnOnce(&[Option<&Value>; N]),
    ) {
        let mut guards = ArrayVec::<_, N>::new();
        let mut guard_of = [u8::MAX; SHARDS];
        let mut tried = 0u64;
        for shard in keys.iter().map(|key| shard_of(key.hash)) {
            if tried & 1 << shard == 0
                && let Some(guard) = self.shards[shard].0.try_lock()
            {
                guard_of[shard] = guards.len() as u8;
                guards.push(guard);
            }
            tried |= 1 << shard;
        }
        let mut found = ArrayVec::<_, N>::new();
        for (index, key) in keys.iter().enumerate() {
            let shard = guards.get(usize::from(guard_of[shard_of(key.hash)]));
            if let Some(part) = shard.and_then(|shard| shard.dbs.get(db)) {
                part.dict.prefetch_directory(key.hash);
                found.push((index, &part.dict, key.hash));
            }
        }
        for &(_, dict, hash) in &found {
            dict.prefetch_bucket(hash);
        }
        let mut values = [None; N];
        for (index, dict, hash) in found {
            values[index] = dict.prefetch_record(hash);
        }
        visit(&values);
        drop(guards);
        self.lines.wake(tried, false);
    }
}
