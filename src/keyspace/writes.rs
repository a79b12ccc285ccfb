//! Changing one key. Everything here ends in [`LockedKeys::changed`].

use std::sync::atomic::Ordering::Relaxed;

use super::db::{Changes, NewValue};
use super::scope::shard_of;
use super::{ChangedKey, Event, Expired, Key, LockedKeys, UsagePolicy};
use crate::memory::drop_in_background;
use crate::table::Place;
use crate::types::{Insertion, Type, Typed, Value, WrongType};

/// A value with more allocations than this is freed on another thread.
const QUICK_TO_FREE: usize = 64;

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

impl Ttl {
    #[inline]
    fn applied_to(self, old: Option<i64>) -> Option<i64> {
        match self {
            Self::Keep => old,
            Self::Clear => None,
            Self::Until(deadline) => Some(deadline),
        }
    }
}

#[inline]
pub(super) fn discard(value: Option<Value>) {
    if let Some(value) = value
        && value.allocations() > QUICK_TO_FREE
    {
        drop_in_background(1, value);
    }
}

impl LockedKeys<'_> {
    /// Counts a change, spoils the key's watches, marks its waiters for service, and notifies.
    #[inline(always)]
    pub(super) fn changed(&mut self, key: Key, changes: usize, event: Event) {
        self.count_changes(key, changes as i64);
        if !self.shard(key).interests.is_empty() {
            self.signal(key);
        }
        if self.keyspace.lists_changes.load(Relaxed) {
            self.list_change(key, changes > 0);
        }
        self.notify(event, key);
    }

    #[inline(never)]
    fn signal(&mut self, key: Key) {
        let db = self.settings.db_index;
        let Some(interest) = self.shard(key).interests.get(key.name) else {
            return;
        };
        let is_awaited = if self.spoils_watches {
            interest.signal(db)
        } else {
            !interest.waiters.is_empty()
        };
        if is_awaited {
            self.pending.signalled.push((db, key.name.to_vec()));
        }
    }

    #[cold]
    fn list_change(&mut self, key: Key, is_own: bool) {
        self.pending.changed_keys.push(ChangedKey {
            name: key.name.into(),
            writer: is_own.then_some(self.settings.client_id),
        });
    }

    /// A change that the command itself made, and that it therefore has to journal.
    #[inline(always)]
    fn wrote(&mut self, key: Key, changes: usize, event: Event) {
        self.keyspace.journal.prefetch();
        self.pending.writes += 1;
        self.changed(key, changes, event);
    }

    /// Whether anything would notice if several writes to a key were one.
    #[inline]
    pub fn needs_each_write(&self, key: Key) -> bool {
        self.shard(key).interests.contains_key(key.name)
            || self.keyspace.lists_changes.load(Relaxed)
            || !self.settings.event_classes.is_empty()
            || matches!(self.settings.usage_policy, UsagePolicy::Frequency { .. })
    }

    /// Takes back changes that have just been counted, where Redis counts fewer towards a save.
    pub fn uncount_changes(&mut self, key: Key, changes: usize) {
        self.count_changes(key, -(changes as i64));
    }

    #[inline(always)]
    fn count_changes(&mut self, key: Key, changes: i64) {
        self.locks.held.count_changes(shard_of(key.hash), changes);
    }

    fn create(&mut self, key: Key, value: NewValue, deadline: Option<i64>) {
        let usage = self.settings.usage_policy.first(self.now());
        self.db_mut(key).insert(key, value, deadline, usage);
        self.notify(Event::NEW, key);
    }

    /// Changes a value in place, or an empty one if the key is missing. `edit` returns how many
    /// changes it made, and makes none if it fails. A collection that ends up empty is deleted.
    #[inline]
    pub fn edit<T: Typed, E: From<WrongType>>(
        &mut self,
        key: Key,
        event: Event,
        edit: impl FnOnce(&mut T) -> Result<usize, E>,
    ) -> Result<usize, E> {
        let changes = self.edit_and_keep(key, event, |value, _| edit(value))?;
        if changes.left_nothing {
            self.delete_if_void(key);
        }
        Ok(changes.count)
    }

    /// The same for an edit that only adds. Where the value lies beside its key, `plan` may say how, which
    /// spares copying it out and back.
    #[inline(always)]
    pub fn insert_or_edit<T: Typed, E: From<WrongType>>(
        &mut self,
        key: Key,
        event: Event,
        plan: impl FnOnce(&[u8]) -> Option<Insertion>,
        edit: impl FnOnce(&mut T) -> Result<usize, E>,
    ) -> Result<usize, E> {
        let place = self.find_to_change(key);
        if let Some(place) = place
            && let Some(count) = self.db_mut(key).insert_in_place::<T>(key, place, plan)
        {
            if count > 0 {
                self.wrote(key, count, event);
            }
            return Ok(count);
        }
        let changes = self.edit_at(key, place, event, edit)?;
        Ok(changes.count)
    }

    /// As [`Self::edit`], for bookkeeping in a value that `WATCH` takes no notice of.
    pub fn edit_unwatched<T: Typed, E: From<WrongType>>(
        &mut self,
        key: Key,
        event: Event,
        edit: impl FnOnce(&mut T) -> Result<usize, E>,
    ) -> Result<usize, E> {
        self.spoils_watches = self.find(key).is_none();
        let changes = self.edit(key, event, edit);
        self.spoils_watches = true;
        changes
    }

    /// As [`Self::edit`], but `edit` also hears whether the key exists, and a collection that ends up empty
    /// stays until [`Self::delete_if_void`].
    #[inline(always)]
    pub fn edit_and_keep<T: Typed, E: From<WrongType>>(
        &mut self,
        key: Key,
        event: Event,
        edit: impl FnOnce(&mut T, bool) -> Result<usize, E>,
    ) -> Result<Changes, E> {
        let place = self.find_to_change(key);
        self.edit_at(
            key,
            place,
            event,
            #[inline(always)]
            |value| edit(value, place.is_some()),
        )
    }

    #[inline(always)]
    fn edit_at<T: Typed, E: From<WrongType>>(
        &mut self,
        key: Key,
        place: Option<Place>,
        event: Event,
        edit: impl FnOnce(&mut T) -> Result<usize, E>,
    ) -> Result<Changes, E> {
        // An inline value may grow, or move outside.
        self.note_place(place.filter(|place| place.is_outside()));
        let parts = &mut self.locks.held.get_mut(shard_of(key.hash)).dbs;
        let db = parts.get_or_add(self.settings.db_index);
        let (changes, new) = db.edit(key, place, &mut self.pending.workspace, edit)?;
        if let Some(value) = new {
            self.create(key, NewValue::Whole(value), None);
        }
        if changes.count > 0 {
            self.wrote(key, changes.count, event);
        }
        Ok(changes)
    }

    #[cold]
    pub fn delete_if_void(&mut self, key: Key) {
        if let Some(place) = self.find(key)
            && self.item(key, place).value().is_void()
        {
            discard(self.db_mut(key).remove(place));
            self.notify(Event::DEL, key);
        }
    }

    /// Stores a value in place of whatever the key held.
    #[inline]
    pub fn put(&mut self, key: Key, value: Value, ttl: Ttl, event: Event) {
        self.put_new(key, NewValue::Whole(value), ttl, event);
    }

    /// The same for the bytes of a packed value, which a small one needs no allocation for.
    #[inline]
    pub fn put_packed(&mut self, key: Key, kind: Type, bytes: &[u8], ttl: Ttl, event: Event) {
        self.put_new(key, NewValue::Packed(kind, bytes), ttl, event);
    }

    fn put_new(&mut self, key: Key, value: NewValue, ttl: Ttl, event: Event) {
        let Some(place) = self.find_to_change(key) else {
            self.create(key, value, ttl.applied_to(None));
            return self.wrote(key, 1, event);
        };
        let old = self.item(key, place);
        let deadline = ttl.applied_to(old.deadline());
        let changes_type = old.value().kind() != value.view().kind();
        discard(self.db_mut(key).replace(key, place, value, deadline));
        self.notify(Event::OVERWRITTEN, key);
        if changes_type {
            self.notify(Event::TYPE_CHANGED, key);
        }
        self.wrote(key, 1, event);
    }

    /// Stores the result of a command, or deletes the key if the result is empty.
    pub fn store(&mut self, key: Key, result: Value, event: Event) {
        if result.view().len() == 0 {
            self.delete(key);
        } else {
            self.put(key, result, Ttl::Clear, event);
        }
    }

    /// Removes a key without an event, and returns its value and deadline.
    pub fn take(&mut self, key: Key) -> Option<(Value, Option<i64>)> {
        let place = self.find(key)?;
        let item = self.item(key, place);
        let taken = (item.to_value(), item.deadline());
        self.db_mut(key).remove(place);
        self.wrote(key, 1, Event::SILENT);
        Some(taken)
    }

    pub fn delete(&mut self, key: Key) -> bool {
        self.delete_with(key, Event::DEL)
    }

    pub fn delete_with(&mut self, key: Key, event: Event) -> bool {
        let Some(place) = self.find(key) else {
            return false;
        };
        discard(self.db_mut(key).remove(place));
        self.wrote(key, 1, event);
        true
    }

    /// Whether a key given this deadline should be deleted instead.
    pub fn has_passed(&self, deadline: i64) -> bool {
        deadline <= self.now() && self.settings.expired != Expired::Kept
    }

    pub fn set_deadline(&mut self, key: Key, deadline: Option<i64>) {
        if let Some(place) = self.find(key) {
            self.db_mut(key).dict.set_deadline(place, deadline);
            self.wrote(
                key,
                1,
                deadline.map_or(Event::generic("persist"), |_| Event::EXPIRE),
            );
        }
    }

    /// Removes a key on the server's own account, and journals that.
    pub(super) fn drop_key(&mut self, key: Key, place: Place, event: Event) -> Option<Value> {
        self.journal([b"DEL", key.name]);
        self.changed(key, 0, event);
        self.db_mut(key).remove(place)
    }
}
