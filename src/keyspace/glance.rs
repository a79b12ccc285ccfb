//! Several reads under one set of shared locks, which spares each a lock and a search of its own.

use arrayvec::ArrayVec;

use super::locks::Locks;
use super::scope::shard_of;
use super::{Item, Key, LockedKeys, Sighting};
use crate::memory::{Access, LOCKS, LOOKUPS, SOON_CACHED};
use crate::resp::BATCH;
use crate::table::Place;
use crate::types::ValueRef;

/// What some reads find.
#[derive(Default)]
pub struct Found<'a> {
    /// For each read, the number of its key.
    numbers: ArrayVec<u8, BATCH>,
    /// Those of the first keys.
    values: ArrayVec<Option<ValueRef<'a>>, BATCH>,
}

impl<'a> Found<'a> {
    /// One for each of the first reads, which is `None` if the key is missing.
    #[inline(always)]
    pub fn values(&self) -> impl Iterator<Item = Option<ValueRef<'a>>> {
        let value = |&number: &u8| self.values.get(usize::from(number)).copied();
        self.numbers.iter().map_while(value)
    }

    #[inline(always)]
    pub fn has_large_values(&self) -> bool {
        let is_large = |value: &ValueRef| !matches!(value, ValueRef::Packed(..));
        self.values.iter().flatten().any(is_large)
    }
}

impl LockedKeys<'_> {
    /// Shows `read` what the first of up to [`BATCH`] reads find. It stops before a key that is busy or due, or
    /// beyond `most_keys`. A small database has no such limit while that is the widest window. `read` returns how
    /// many it has done, and so does this. Call it without locks.
    #[inline]
    pub fn glance<'k>(
        &mut self,
        reads: impl Iterator<Item = Key<'k>>,
        most_keys: usize,
        read: impl FnOnce(&Found) -> usize,
    ) -> usize {
        let db = self.settings.db_index;
        let mut locks = Locks::new(self.keyspace);
        let mut found = Found::default();
        let keys = locks.try_share(db, reads, most_keys, &mut found.numbers);
        self.locks.has_met_busy_lock |= locks.has_met_busy_lock;

        // The keys whose use has to be noted, by their numbers.
        let mut unmarked = ArrayVec::<_, BATCH>::new();
        let mut likely = [None; LOOKUPS];
        locks.fetch_if_many(db, &keys, &mut likely);
        for (number, &key) in keys.iter().enumerate() {
            let shard = shard_of(key.hash);
            let Some(part) = locks.held.get(shard).dbs.get(db) else {
                found.values.push(None);
                continue;
            };
            let record = match likely.get(number) {
                Some(&Some((place, item))) if key.is(item.key()) => Some((place, item)),
                _ => part.get(key),
            };
            if let Some((place, item)) = record {
                if part.is_due(item, self.now()) {
                    break;
                } else if self.would_mark(item) {
                    let writers = locks.held.earlier_writers(shard);
                    unmarked.push((number, Sighting { place, db, writers }));
                }
            }
            found.values.push(record.map(|(_, item)| item.value()));
        }

        let done = read(&found);
        let mut uses = [0; BATCH];
        let mut misses = 0;
        if !unmarked.is_empty() || found.values.iter().any(Option::is_none) {
            for &number in &found.numbers[..done] {
                uses[usize::from(number)] += 1;
                misses += usize::from(found.values[usize::from(number)].is_none());
            }
        }
        drop(found);
        drop(locks);
        self.pending.lookups.hits += done - misses;
        self.pending.lookups.misses += misses;
        for &(number, sighting) in unmarked.iter().filter(|&&(number, _)| uses[number] > 0) {
            self.mark_used(keys[number], sighting, uses[number]);
        }
        done
    }
}

impl Locks<'_> {
    /// Shares the shards of the first reads' keys, up to one that is busy. Returns those keys, nearly always
    /// without repeats, and lists in `numbers` which of them each read has.
    #[inline(always)]
    fn try_share<'k>(
        &mut self,
        db: usize,
        reads: impl Iterator<Item = Key<'k>>,
        most_keys: usize,
        numbers: &mut ArrayVec<u8, BATCH>,
    ) -> ArrayVec<Key<'k>, BATCH> {
        let mut keys = ArrayVec::<Key, _>::new();
        // The number of each shard's latest key.
        let mut latest = [u8::MAX; LOCKS];
        let mut previous: &[u8] = &[];
        for key in reads {
            // The parser gives neighbours with one key the same bytes.
            if let Some(&number) = numbers.last()
                && std::ptr::eq(previous, key.name)
            {
                numbers.push(number);
                continue;
            }
            previous = key.name;
            let shard = shard_of(key.hash);
            let known = keys.get(usize::from(latest[shard]));
            if !known.is_some_and(|known| known.hash == key.hash && known.is(key.name)) {
                // Keys that need no fetching take up none of the lookups in flight.
                if keys.len() == most_keys && (most_keys < LOOKUPS || self.has_many(db, keys[0])) {
                    break;
                } else if known.is_none() && !self.held.try_add(shard, Access::Shared) {
                    self.has_met_busy_lock = true;
                    break;
                }
                latest[shard] = keys.len() as u8;
                keys.push(key);
            }
            numbers.push(latest[shard]);
        }
        keys
    }

    /// Whether a database is too large to stay in the cache, to judge by the shard of one key.
    #[inline(always)]
    fn has_many(&self, db: usize, key: Key) -> bool {
        let part = self.held.get(shard_of(key.hash)).dbs.get(db);
        part.is_some_and(|part| part.len() * LOCKS > SOON_CACHED)
    }

    /// Fetches keys of such a database, and lists what are probably their records.
    #[inline(always)]
    fn fetch_if_many<'s>(
        &'s self,
        db: usize,
        keys: &[Key],
        likely: &mut [Option<(Place, Item<'s>)>; LOOKUPS],
    ) {
        if let [first, _, ..] = keys
            && self.has_many(db, *first)
        {
            let hashes = keys.iter().map(|key| key.hash);
            self.prefetch::<LOOKUPS>(db, hashes, 0, |number, place, item| {
                likely[number] = Some((place, item));
            });
        }
    }
}
