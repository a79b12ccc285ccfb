//! Prefetching for a pipeline, so that the cache misses of its commands overlap.

use arrayvec::ArrayVec;

use super::spec::{Command, Prefetch};
use crate::keyspace::{Key, Keyspace};
use crate::resp::{Args, BATCH};
use crate::types::Value;

/// Fewer commands have too little to overlap.
const WORTHWHILE: usize = 4;
/// Keys in flight at a time. Their shards are locked meanwhile, so more would hold up other threads.
const KEYS: usize = 16;
/// Of a command with many keys, only the first are fetched.
const KEYS_PER_COMMAND: usize = 3;

#[derive(Default)]
struct Group<'a> {
    keys: ArrayVec<Key<'a>, KEYS>,
    /// Each request that reads inside a value, with the number of its key.
    targets: ArrayVec<(usize, Prefetch, &'a Args<'a>), BATCH>,
}

impl<'a> Group<'a> {
    /// Returns the key's number. Neighbouring requests often share theirs.
    #[inline(always)]
    fn add_key(&mut self, keyspace: &Keyspace, db: usize, name: &'a [u8]) -> usize {
        let key = Key::new(name);
        if self.keys.last().is_none_or(|last| last.hash != key.hash) {
            if self.keys.is_full() {
                self.fetch(keyspace, db);
            }
            keyspace.prefetch_lock(key);
            self.keys.push(key);
        }
        self.keys.len() - 1
    }

    fn fetch(&mut self, keyspace: &Keyspace, db: usize) {
        keyspace.try_prefetch::<KEYS>(db, &self.keys, |values| {
            values.iter().flatten().copied().for_each(Value::prefetch);
            let mut probes = ArrayVec::<_, BATCH>::new();
            for &(key, prefetch, request) in &self.targets {
                let mut state = 0;
                if let Some(value) = values[key]
                    && !matches!(value, Value::Packed(..))
                    && prefetch(0, &mut state, *request, value.view())
                {
                    probes.push((prefetch, state, request, value.view()));
                }
            }
            let mut step = 0;
            while !probes.is_empty() {
                step += 1;
                probes.retain(|(prefetch, state, request, value)| {
                    prefetch(step, state, **request, *value)
                });
            }
        });
        self.keys.clear();
        self.targets.clear();
    }
}

#[inline]
pub fn prefetch(keyspace: &Keyspace, db: usize, batch: &[(Option<&'static Command>, Args)]) {
    if batch.len() >= WORTHWHILE {
        prefetch_all(keyspace, db, batch);
    }
}

fn prefetch_all(keyspace: &Keyspace, db: usize, batch: &[(Option<&'static Command>, Args)]) {
    let mut group = Group::default();
    for (command, request) in batch {
        let Some(command) = command else { continue };
        if let Some(prefetch) = command.prefetch
            && let Some(name) = request.get(1)
        {
            let key = group.add_key(keyspace, db, name);
            group.targets.push((key, prefetch, request));
        } else if let Some(keys) = command.keys.first() {
            for name in keys.of(*request).take(KEYS_PER_COMMAND) {
                group.add_key(keyspace, db, name);
            }
        }
    }
    group.fetch(keyspace, db);
}
