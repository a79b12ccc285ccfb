//! Changing one key. Everything here ends in [`Access::changed`].

use super::{Access, Event, Expired, Key};
use crate::memory::drop_in_background;
use crate::value::{Kind, Value, WrongType};

/// What a write does to a key's deadline.
#[derive(Clone, Copy, PartialEq)]
pub enum Ttl {
    Keep,
    Clear,
    Until(i64),
}

impl From<Option<i64>> for Ttl {
    fn from(deadline: Option<i64>) -> Self {
        deadline.map_or(Self::Clear, Self::Until)
    }
}

#[inline]
pub(super) fn discard(value: Value) {
    if value.is_slow_to_free() {
        drop_in_background(value);
    }
}

impl Access<'_> {
    /// Counts a change, spoils the key's watches, marks its waiters for service, and notifies.
    #[inline]
    fn changed(&mut self, key: Key, changes: usize, event: Event) {
        let db = self.ledger.db;
        let shard = self.shard_mut(key);
        shard.changes += changes as u64;
        if !shard.interests.is_empty()
            && let Some(interest) = shard.interests.get(key.name)
        {
            interest
                .watches
                .iter()
                .filter(|watch| watch.0 == db)
                .for_each(|watch| watch.1.spoil());
            if !interest.waiters.is_empty() {
                self.ledger.signalled.push((db, key.name.to_vec()));
            }
        }
        self.notify(event, key);
    }

    /// A change that the command itself made, and that it therefore has to journal.
    #[inline]
    fn wrote(&mut self, key: Key, changes: usize, event: Event) {
        self.ledger.writes += 1;
        self.changed(key, changes, event);
    }

    #[inline(always)]
    fn touch(&mut self, key: Key, place: u32) {
        let (item, ledger) = (self.item(key, place), &*self.ledger);
        item.set_usage(ledger.tracking.after_use(item.usage(), ledger.now, true));
    }

    fn create(&mut self, key: Key, value: Value, deadline: Option<i64>) {
        let usage = self.ledger.tracking.first(self.now());
        self.db_mut(key).insert(key, value, deadline, usage);
        self.notify(Event::NEW, key);
    }

    /// Changes a value in place, or an empty one if the key is missing. `edit` returns how many
    /// changes it made, and makes none if it fails. A sorted set that ends up empty is deleted.
    #[inline]
    pub fn edit<K: Kind, E: From<WrongType>>(
        &mut self,
        key: Key,
        event: Event,
        edit: impl FnOnce(&mut K) -> Result<usize, E>,
    ) -> Result<usize, E> {
        let place = self.find(key);
        let mut fresh = None;
        let apply = |value: &mut K| edit(value).map(|changes| (changes, value.is_void()));
        let (changes, is_void) = match place {
            Some(place) => {
                self.touch(key, place);
                self.db_mut(key)
                    .edit(place, |value| apply(K::of_mut(value)?))?
            }
            None => apply(fresh.insert(K::default()))?,
        };
        if changes > 0 {
            if let Some(value) = fresh.filter(|_| !is_void) {
                self.create(key, value.into(), None);
            }
            self.wrote(key, changes, event);
            if let Some(place) = place.filter(|_| is_void) {
                self.db_mut(key).remove(key, place);
                self.notify(Event::DEL, key);
            }
        }
        Ok(changes)
    }

    /// Stores a value in place of whatever the key held.
    #[inline]
    pub fn put(&mut self, key: Key, value: Value, ttl: Ttl, event: Event) {
        let deadline = if let Ttl::Until(deadline) = ttl {
            Some(deadline)
        } else {
            None
        };
        let Some(place) = self.find(key) else {
            self.create(key, value, deadline);
            return self.wrote(key, 1, event);
        };
        self.touch(key, place);
        let (db, kind) = (self.db_mut(key), std::mem::discriminant(&value));
        if ttl != Ttl::Keep {
            db.set_deadline(key, place, deadline);
        }
        let old = db.edit(place, |old| std::mem::replace(old, value));
        self.notify(Event::OVERWRITTEN, key);
        if std::mem::discriminant(&old) != kind {
            self.notify(Event::TYPE_CHANGED, key);
        }
        discard(old);
        self.wrote(key, 1, event);
    }

    /// Stores the result of a command, or deletes the key if there is none.
    pub fn store(&mut self, key: Key, result: Option<Value>, event: Event) {
        match result {
            Some(value) => self.put(key, value, Ttl::Clear, event),
            None => _ = self.delete(key),
        }
    }

    /// Removes a key, and returns its value and deadline.
    pub fn take(&mut self, key: Key, event: Event) -> Option<(Value, Option<i64>)> {
        let place = self.find(key)?;
        let deadline = self.item(key, place).deadline;
        let value = self.db_mut(key).remove(key, place);
        self.wrote(key, 1, event);
        Some((value, deadline))
    }

    pub fn delete(&mut self, key: Key) -> bool {
        self.take(key, Event::DEL)
            .map(|(value, _)| discard(value))
            .is_some()
    }

    /// Whether a key given this deadline should be deleted instead.
    pub fn has_passed(&self, deadline: i64) -> bool {
        deadline <= self.now() && self.ledger.expired != Expired::Kept
    }

    pub fn set_deadline(&mut self, key: Key, deadline: Option<i64>) {
        if let Some(place) = self.find(key) {
            self.db_mut(key).set_deadline(key, place, deadline);
            self.wrote(
                key,
                1,
                deadline.map_or(Event::generic("persist"), |_| Event::EXPIRE),
            );
        }
    }

    /// Deletes a key that is past its deadline, unless that has to be left for later.
    #[cold]
    pub(super) fn expire(&mut self, key: Key, place: u32) {
        let may_delete =
            self.ledger.expired == Expired::Deleted && !self.keyspace.claims.is_held(key.hash);
        if may_delete || !self.reading {
            self.shard_mut(key).counters.expired += 1;
            discard(self.drop_key(key, place, Event::EXPIRED));
        }
    }

    /// Removes a key on the server's own account, and journals that.
    pub(super) fn drop_key(&mut self, key: Key, place: u32, event: Event) -> Value {
        self.journal([b"DEL", key.name]);
        self.changed(key, 0, event);
        self.db_mut(key).remove(key, place)
    }
}
