//! Prefetching for a pipeline, so that the cache misses of its commands overlap.

use arrayvec::ArrayVec;

use super::approach::{Approach, LEAD, PIECE, Prefetches};
use super::spec::{Flags, Resolved};
use crate::keyspace::Keyspace;
use crate::memory::{LOOKUPS, Wanted};
use crate::table::Hash;
use crate::types::Value;

/// The bounds of the keys in flight at a time.
const MOST_KEYS: usize = LOOKUPS;
const FEWEST_KEYS: usize = 4;
/// Of a command with many keys, only the first are fetched before its turn.
const KEYS_PER_COMMAND: usize = 3;
/// In commands: how far ahead of its turn a lock is fetched again, which another core may well have taken.
const LOCK_LEAD: usize = 2;

/// How many keys a client has in flight at a time. Their shards are locked meanwhile, so it takes
/// fewer while threads get in each other's way.
#[derive(Clone, Copy)]
pub struct Window(usize);

impl Default for Window {
    fn default() -> Self {
        Self(MOST_KEYS)
    }
}

impl Window {
    #[inline]
    pub fn keys(self) -> usize {
        self.0
    }

    /// Call after each batch.
    #[inline]
    pub fn adapt(&mut self, has_met_busy_lock: bool) {
        self.0 = if has_met_busy_lock {
            FEWEST_KEYS.max(self.0 * 3 / 4)
        } else {
            MOST_KEYS.min(self.0 + 1)
        };
    }
}

#[derive(Default)]
struct Group<'a, 'r> {
    window: Window,
    keys: ArrayVec<Hash, MOST_KEYS>,
    /// A bit for each key whose value is likely to get longer.
    growing: u32,
    /// Each request that has one key, with the number of that.
    targets: ArrayVec<(usize, &'a mut Resolved<'r>), PIECE>,
}

impl Group<'_, '_> {
    /// Returns the key's number. Neighbouring requests often share theirs.
    #[inline(always)]
    fn add_key(&mut self, keyspace: &Keyspace, db: usize, key: Hash) -> usize {
        if self.keys.last() != Some(&key) {
            if self.keys.len() == self.window.0 {
                self.fetch(keyspace, db);
            }
            keyspace.prefetch_lock(key);
            self.keys.push(key);
        }
        self.keys.len() - 1
    }

    fn fetch(&mut self, keyspace: &Keyspace, db: usize) {
        keyspace.try_prefetch::<MOST_KEYS>(db, &self.keys, self.growing, |fetched| {
            let mut approaches = ArrayVec::<_, PIECE>::new();
            let mut owners = ArrayVec::<_, PIECE>::new();
            let mut prefetches = Prefetches::default();
            for (key, resolved) in &mut self.targets {
                let Some(fetched) = &fetched[*key] else {
                    continue;
                };
                if !resolved.repeats_key {
                    resolved.sighting = Some(fetched.sighting);
                }
                let (Some(prefetch), Some(value)) = (resolved.command.prefetch, fetched.value)
                else {
                    continue;
                };
                if matches!(value, Value::Packed(..)) {
                    continue;
                }
                prefetches.add(prefetch, approaches.len()..approaches.len() + 1);
                approaches.push(Approach::new(resolved.request, Some(value.view())));
                owners.push(&mut **resolved);
            }
            prefetches.take_steps(&mut approaches);
            for (resolved, approach) in owners.iter_mut().zip(&approaches) {
                resolved.hint = approach.state;
                resolved.wanted = approach.wanted;
            }
        });
        self.keys.clear();
        self.growing = 0;
        self.targets.clear();
    }
}

/// For up to [`PIECE`] requests.
#[inline]
pub fn prefetch(keyspace: &Keyspace, db: usize, window: Window, batch: &mut [Resolved]) {
    prefetch_all(keyspace, db, window, batch);
    start_fetching(batch, |resolved| &mut resolved.wanted);
}

/// Call before running the first of some requests, with what each has left to be fetched.
#[inline(always)]
pub fn start_fetching<T>(requests: &mut [T], wanted: impl Fn(&mut T) -> &mut Wanted) {
    // Scattered lines wait for their addresses to be translated, which overlaps best in a tight loop.
    for request in requests.iter_mut() {
        wanted(request).prefetch_first_line();
    }
    for request in requests.iter_mut().take(LEAD) {
        wanted(request).prefetch();
    }
}

/// Call before running the first of these. A core has only so many misses in flight, so asking for
/// all blocks at once would stall it when it could be running commands.
#[inline(always)]
pub fn keep_ahead(keyspace: &Keyspace, rest: &[Resolved]) {
    if let Some(key) = rest.get(LOCK_LEAD).and_then(|later| later.hash) {
        keyspace.prefetch_lock(key);
    }
    if let Some(later) = rest.get(LEAD) {
        later.wanted.prefetch();
    }
}

fn prefetch_all(keyspace: &Keyspace, db: usize, window: Window, batch: &mut [Resolved]) {
    let mut group = Group {
        window,
        ..Group::default()
    };
    for resolved in batch {
        let command = resolved.command;
        if let Some(hash) = resolved.hash {
            let key = group.add_key(keyspace, db, hash);
            group.growing |= u32::from(command.is(Flags::LENGTHENS)) << key;
            group.targets.push((key, resolved));
        } else {
            for name in command.key_names(resolved.request).take(KEYS_PER_COMMAND) {
                group.add_key(keyspace, db, Hash::of_bytes(name));
            }
        }
    }
    group.fetch(keyspace, db);
}
