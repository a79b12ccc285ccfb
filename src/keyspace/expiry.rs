//! Deleting keys, and parts of values, that are past their deadlines.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::db::NewValue;
use super::scope::SHARDS;
use super::writes::discard;
use super::{Event, Expired, Item, Key, KeyContext, Keyspace, LockedKeys, Scope};
use crate::table::Place;

/// Keys deleted under one lock, and parts of each: some tens of microseconds of work.
const BATCH: usize = 32;
const PARTS_IN_BATCH: usize = 256;

/// When the key, or some part of its value, is next due.
fn due_at(item: Item) -> Option<i64> {
    item.deadline()
        .into_iter()
        .chain(item.value().next_deadline())
        .min()
}

impl Keyspace {
    /// Deletes what is due, shard by shard, until nothing is left or it is time to `stop`.
    /// Calls `commit` before each unlock.
    pub fn expire_due(
        &self,
        context: &mut KeyContext,
        stop: Instant,
        mut commit: impl FnMut(&mut LockedKeys),
    ) {
        let mut calm_shards = 0;
        while calm_shards < SHARDS && Instant::now() < stop {
            calm_shards += 1;
            let shard = self.next_shard.fetch_add(1, Relaxed) % SHARDS;
            let mut scope = Scope::of_shard(shard);
            if let Ok(mut keys) = self.lock(&mut scope, context, false) {
                if keys.expire_batch(shard) {
                    calm_shards = 0;
                }
                commit(&mut keys);
            }
        }
    }
}

impl LockedKeys<'_> {
    /// Returns whether more may be due in the one locked shard.
    fn expire_batch(&mut self, shard: usize) -> bool {
        let now = self.now();
        let mut has_more = false;
        let before = self.locks.held.get(shard).counters;
        for db in 0..self.locks.held.get(shard).dbs.end() {
            let Some(part) = self.locks.held.get_mut(shard).dbs.get_mut(db) else {
                continue;
            };
            let due = part
                .dict
                .take_due(now, BATCH, |stored| due_at(Item(stored)));
            let mut is_held_up = false;
            for key in due.iter().map(|name| Key::new(name)) {
                is_held_up |= self.keyspace.claims.is_held(key.hash);
                self.in_db(db, |keys| keys.expire_and_reschedule(key));
                self.commit();
            }
            has_more |= !is_held_up
                && self.locks.held.get(shard).dbs[db]
                    .dict
                    .soonest()
                    .is_some_and(|time| time < now);
        }
        let counters = &mut self.locks.held.get_mut(shard).counters;
        counters.expired_actively += counters.expired - before.expired;
        counters.expired_parts_actively += counters.expired_parts - before.expired_parts;
        has_more
    }

    fn expire_and_reschedule(&mut self, key: Key) {
        self.expire_some_parts(key, PARTS_IN_BATCH);
        let dict = &mut self.db_mut(key).dict;
        if let Some(time) = dict.get(key).and_then(|(_, stored)| due_at(Item(stored))) {
            dict.schedule(key, time);
        }
    }

    /// A reader deletes nothing on a replica, in a pause, or under a heavy write.
    fn may_delete(&self, key: Key) -> bool {
        !self.reading
            || (self.settings.expired == Expired::Deleted
                && !self.keyspace.claims.is_held(key.hash))
    }

    /// Deletes a key that is past its deadline, unless that has to be left for later.
    #[cold]
    pub(super) fn expire(&mut self, key: Key, place: Place) {
        if self.may_delete(key) {
            self.shard_mut(key).counters.expired += 1;
            discard(self.drop_key(key, place, Event::EXPIRED));
        }
    }

    /// Deletes the parts of a value that are past their deadlines. Returns `false` if some have to
    /// be left for later, so that the reader must overlook them itself.
    #[inline]
    pub fn expire_parts(&mut self, key: Key) -> bool {
        self.part(key)
            .is_none_or(|part| part.sums.with_expiring_parts == 0)
            || self.expire_some_parts(key, usize::MAX)
    }

    fn expire_some_parts(&mut self, key: Key, limit: usize) -> bool {
        let now = self.now();
        let Some(place) = self.find(key) else {
            return true;
        };
        let item = self.item(key, place);
        if self.settings.expired == Expired::Kept
            || item
                .value()
                .next_deadline()
                .is_none_or(|deadline| deadline >= now)
        {
            return true;
        }
        if !self.may_delete(key) {
            return false;
        }
        let deadline = item.deadline();
        let mut value = item.to_value();
        // With the stored clone gone, the value changes without being copied.
        self.db_mut(key)
            .replace(key, place, NewValue::Whole(Default::default()), deadline);
        let expired = value.expire_parts(now, limit);
        let place = self.find(key).expect("the key was just there");
        self.db_mut(key)
            .replace(key, place, NewValue::Whole(value), deadline);
        if !expired.names.is_empty() {
            let mut words = vec![expired.command.as_bytes(), key.name];
            words.extend(expired.names.iter().map(Vec::as_slice));
            self.journal(words);
            self.shard_mut(key).counters.expired_parts += expired.names.len() as u64;
            self.changed(key, 0, Event(expired.event.0, expired.event.1));
            self.delete_if_void(key);
        }
        true
    }
}
