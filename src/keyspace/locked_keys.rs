//! Locked shards, and reading from them. Neighbouring files add writing, waiting and computing.

use super::db::Db;
use super::event::Notice;
use super::lock_one::OnlyKey;
use super::locks::Locks;
use super::scope::shard_of;
use super::shard::Shard;
use super::{
    ClientSettings, Event, Expired, Item, Key, KeyContext, Keyspace, PendingEffects, Scope,
    UsagePolicy, Watch,
};
use crate::journal::Effects;
use crate::table::Place;
use crate::types::{Typed, View, WrongType};

pub struct LockedKeys<'a> {
    pub(super) keyspace: &'a Keyspace,
    pub(super) scope: &'a mut Scope,
    pub(super) locks: Locks<'a>,
    pub settings: &'a mut ClientSettings,
    pub pending: &'a mut PendingEffects,
    /// Whether the command at work only reads. Its lookups then count as hits and misses.
    pub reading: bool,
    pub(super) spoils_watches: bool,
}

impl<'a> LockedKeys<'a> {
    /// It has no locks yet. It may serve one command after another.
    #[inline(always)]
    pub fn new(keyspace: &'a Keyspace, scope: &'a mut Scope, context: &'a mut KeyContext) -> Self {
        Self {
            keyspace,
            reading: !scope.writes,
            spoils_watches: true,
            scope,
            locks: Locks::new(keyspace),
            settings: &mut context.settings,
            pending: &mut context.pending,
        }
    }

    #[inline]
    pub fn now(&self) -> i64 {
        self.settings.now
    }

    /// Whether getting the locks took long enough for a clock to show.
    #[inline]
    pub fn has_waited(&self) -> bool {
        self.locks.has_waited
    }

    /// Whether another thread has been in the way of any command so far.
    #[inline]
    pub fn has_met_busy_lock(&self) -> bool {
        self.locks.has_met_busy_lock
    }

    /// Whether it may use keys that it did not declare.
    #[inline]
    pub fn roams(&self) -> bool {
        self.scope.roams
    }

    /// Takes whatever shards of another scope it lacks, which only a roaming scope may.
    #[inline]
    pub fn add_locks_for(&mut self, scope: &Scope) {
        self.locks.add(scope.shards);
    }

    #[inline(always)]
    pub(super) fn shard(&self, key: Key) -> &Shard {
        self.locks.held.get(shard_of(key.hash))
    }

    #[inline(always)]
    pub(super) fn shard_mut(&mut self, key: Key) -> &mut Shard {
        self.locks.held.get_mut(shard_of(key.hash))
    }

    /// The key's part of the current database, if that has been used.
    #[inline(always)]
    pub(super) fn part(&self, key: Key) -> Option<&Db> {
        self.shard(key).dbs.get(self.settings.db_index)
    }

    /// For a change that may move the key.
    #[inline(always)]
    pub(super) fn db_mut(&mut self, key: Key) -> &mut Db {
        self.note_place(None);
        let db = self.settings.db_index;
        self.shard_mut(key).dbs.get_or_add(db)
    }

    /// Remembers where a write has left a command's one key, or that this is not known any more.
    #[inline(always)]
    pub(super) fn note_place(&mut self, place: Option<Place>) {
        if !matches!(self.locks.only_key, OnlyKey::None) {
            self.locks.only_key = place.map_or(OnlyKey::Unknown, OnlyKey::Edited);
        }
    }

    #[inline(always)]
    pub(super) fn item(&self, key: Key, place: Place) -> Item<'_> {
        self.shard(key).dbs[self.settings.db_index].item(place)
    }

    /// A key in its part of the current database, whether or not it has expired.
    #[inline(always)]
    pub(super) fn locate<'p>(&self, part: &'p Db, key: Key) -> Option<(Place, Item<'p>)> {
        if let OnlyKey::Sighted(place) = self.locks.only_key
            && let item = part.item(place)
            && key.is(item.key())
        {
            return Some((place, item));
        }
        part.get(key)
    }

    /// Where a key is, unless it is missing or has expired.
    #[inline(never)]
    pub(super) fn find(&mut self, key: Key) -> Option<Place> {
        if let OnlyKey::Settled(place) = self.locks.only_key {
            return place;
        }
        self.search(key).map(|(place, _)| place)
    }

    /// The same, with its usage.
    #[inline(always)]
    fn search(&mut self, key: Key) -> Option<(Place, u32)> {
        let (place, item) = self.locate(self.part(key)?, key)?;
        if item.has_expired(self.now()) && self.settings.expired != Expired::Kept {
            self.expire(key, place);
            return None;
        }
        Some((place, item.usage()))
    }

    /// The same for a write, which counts as a use.
    #[inline(always)]
    pub(super) fn find_to_change(&mut self, key: Key) -> Option<Place> {
        match self.locks.only_key {
            // Every use counts towards a frequency.
            OnlyKey::Edited(place)
                if !matches!(self.settings.usage_policy, UsagePolicy::Frequency { .. }) =>
            {
                Some(place)
            }
            _ => self.search_to_change(key),
        }
    }

    #[inline(never)]
    fn search_to_change(&mut self, key: Key) -> Option<Place> {
        let (place, before) = self.search(key)?;
        let usage = self
            .settings
            .usage_policy
            .after_use(before, self.now(), true);
        if usage != before {
            self.db_mut(key).dict.set_usage(place, usage);
        }
        Some(place)
    }

    /// The same for a read. It leaves no mark on a key that a snapshot shares, which would mean a copy.
    #[inline(never)]
    fn find_to_read(&mut self, key: Key) -> Option<Place> {
        let (place, before) = self.search(key)?;
        let usage = self
            .settings
            .usage_policy
            .after_use(before, self.now(), false);
        if usage != before && !self.settings.no_touch {
            self.db_mut(key).dict.try_set_usage(place, usage);
        }
        Some(place)
    }

    pub fn set_usage(&mut self, key: Key, usage: u32) {
        if let Some(place) = self.find(key) {
            self.db_mut(key).dict.set_usage(place, usage);
        }
    }

    /// Deletes a key if it has expired, as any look at it would.
    pub fn expire_if_due(&mut self, key: Key) {
        self.find(key);
    }

    /// A key, without counting as a use of it.
    #[inline]
    pub fn peek(&mut self, key: Key) -> Option<Item<'_>> {
        let place = self.find(key);
        self.count_lookup(key, place.is_some());
        Some(self.item(key, place?))
    }

    #[inline(always)]
    pub fn lookup(&mut self, key: Key) -> Option<Item<'_>> {
        let place = match self.locks.only_key {
            OnlyKey::Settled(place) => place,
            _ => self.find_to_read(key),
        };
        self.count_lookup(key, place.is_some());
        Some(self.item(key, place?))
    }

    #[inline(always)]
    pub fn get<T: Typed>(&mut self, key: Key) -> Result<Option<View<'_, T::Large>>, WrongType> {
        match self.lookup(key) {
            Some(item) => T::of(item.value()).map(Some),
            None => Ok(None),
        }
    }

    /// A clone of a key's value, to use beside another or without the locks.
    #[inline]
    pub fn get_cloned<T: Typed>(&mut self, key: Key) -> Result<Option<T>, WrongType> {
        self.lookup(key)
            .map(|item| T::try_from(item.to_value()))
            .transpose()
    }

    #[inline(always)]
    fn count_lookup(&mut self, key: Key, found: bool) {
        if self.reading && found {
            self.pending.lookups.hits += 1;
        } else if self.reading {
            self.pending.lookups.misses += 1;
            self.notify(Event::MISS, key);
        }
    }

    #[inline(always)]
    pub fn notify(&mut self, event: Event, key: Key) {
        if !self.settings.event_classes.is_empty() {
            self.add_notice(event, key);
        }
    }

    #[inline(never)]
    fn add_notice(&mut self, Event(class, name): Event, key: Key) {
        if self.settings.event_classes.has(class) {
            self.pending.notices.push(Notice {
                name,
                db: self.settings.db_index,
                key: key.name.to_vec(),
            });
        }
    }

    /// Where to record what a command did, if anything reads the journal.
    #[inline]
    pub fn effects(&mut self) -> Option<&mut Effects> {
        self.keyspace
            .journal
            .is_active()
            .then_some(&mut self.pending.effects)
    }

    /// Shows `record` a key as it is stored, beside the place for the transaction's effects.
    pub fn record_with(&mut self, key: Key, record: impl FnOnce(&mut Effects, Option<Item>)) {
        let shard = self.locks.held.get(shard_of(key.hash));
        let found = shard
            .dbs
            .get(self.settings.db_index)
            .and_then(|part| part.dict.get(key));
        record(
            &mut self.pending.effects,
            found.map(|(_, stored)| Item(stored)),
        );
    }

    /// Records a command that repeats what was just done.
    #[inline]
    pub fn journal<T: AsRef<[u8]>>(
        &mut self,
        words: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) {
        let db = self.settings.db_index;
        if let Some(effects) = self.effects() {
            effects.command(db, words);
        }
    }

    /// Runs `work` in another database.
    pub fn in_db<R>(&mut self, db: usize, work: impl FnOnce(&mut Self) -> R) -> R {
        let own = std::mem::replace(&mut self.settings.db_index, db);
        self.note_place(None);
        let result = work(self);
        self.note_place(None);
        self.settings.db_index = own;
        result
    }

    /// Starts watching a key, and returns its deadline.
    pub fn watch(&mut self, key: Key, watch: &Watch) -> Option<i64> {
        let db = self.settings.db_index;
        let place = self.find(key);
        self.shard_mut(key).edit_interest(key.name, |interest| {
            interest.watches.push((db, watch.clone()))
        });
        self.item(key, place?).deadline()
    }

    pub fn unwatch(&mut self, key: Key, watch: &Watch) {
        self.shard_mut(key).edit_interest(key.name, |interest| {
            interest.watches.retain(|(_, other)| !other.is(watch))
        });
    }

    /// Ends the transaction: serves the clients that waited for it, and journals both.
    #[inline]
    pub fn commit(&mut self) {
        if !self.pending.signalled.is_empty() {
            self.serve_waiters();
        }
        self.commit_effects();
    }

    /// Journals what has been done so far, and leaves the waiters for later.
    #[inline]
    pub fn commit_effects(&mut self) {
        if !self.pending.effects.is_empty() {
            self.keyspace.journal.commit(&mut self.pending.effects);
            self.pending.is_past_mark = true;
        }
    }
}
