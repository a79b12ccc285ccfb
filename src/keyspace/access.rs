//! Locked shards, and reading from them. `writes`, `whole` and `waiters` add the rest.

use tokio::task::block_in_place;

use super::db::Db;
use super::shard::Shard;
use super::{Event, Guards, Item, Key, Keyspace, Notice, Scope, Tracking, Watch, shard_of};
use crate::config::EventClasses;
use crate::journal::{Effects, Mark};
use crate::value::{Kind, WrongType};

/// Work that takes longer, in nanoseconds, is moved out of other clients' way.
const HEAVY: usize = 500_000;

/// What becomes of a key that is past its deadline.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Expired {
    #[default]
    Deleted,
    /// Readers do not see it, but deleting it is up to the primary, or has to wait for a pause.
    Hidden,
    /// It counts as alive. A log or a primary says itself when a key expired.
    Kept,
}

/// One client's standing terms, and the consequences of its current transaction.
#[derive(Default)]
pub struct Ledger {
    pub db: usize,
    /// The one clock of the transaction, in milliseconds since the Unix epoch.
    pub now: i64,
    pub expired: Expired,
    pub tracking: Tracking,
    /// Whether its reads leave keys' usage alone.
    pub no_touch: bool,
    pub event_classes: EventClasses,
    pub notices: Vec<Notice>,
    /// How many times it has changed a key.
    pub writes: u64,
    /// The end of its latest write in the journal.
    pub mark: Mark,
    pub(super) effects: Effects,
    /// Keys with waiters that it has changed.
    pub(super) signalled: Vec<(usize, Vec<u8>)>,
}

pub struct Access<'a> {
    pub(super) keyspace: &'a Keyspace,
    pub(super) scope: &'a Scope,
    pub(super) guards: Guards<'a>,
    pub ledger: &'a mut Ledger,
    /// Whether the command at work only reads. Its lookups then count as hits and misses.
    pub reading: bool,
}

impl<'a> Access<'a> {
    #[inline]
    pub(super) fn new(
        keyspace: &'a Keyspace,
        scope: &'a Scope,
        guards: Guards<'a>,
        ledger: &'a mut Ledger,
    ) -> Self {
        Self {
            keyspace,
            scope,
            guards,
            ledger,
            reading: !scope.writes,
        }
    }

    #[inline]
    pub fn now(&self) -> i64 {
        self.ledger.now
    }

    #[inline(always)]
    fn guard_of(&self, key: Key) -> usize {
        let bit = 1 << shard_of(key.hash);
        assert!(
            self.scope.shards & bit != 0,
            "a command used a key that its table row does not declare"
        );
        if self.scope.shards == bit {
            0
        } else {
            (self.scope.shards & (bit - 1)).count_ones() as usize
        }
    }

    #[inline(always)]
    pub(super) fn shard_mut(&mut self, key: Key) -> &mut Shard {
        let guard = self.guard_of(key);
        &mut self.guards[guard]
    }

    #[inline(always)]
    pub(super) fn db_mut(&mut self, key: Key) -> &mut Db {
        let db = self.ledger.db;
        self.shard_mut(key).db_mut(db)
    }

    #[inline(always)]
    pub(super) fn item(&self, key: Key, place: u32) -> Item<'_> {
        self.guards[self.guard_of(key)].dbs[self.ledger.db].item(place)
    }

    /// Where a key is, unless it is missing or has expired.
    #[inline(always)]
    pub(super) fn find(&mut self, key: Key) -> Option<u32> {
        let now = self.now();
        let db = self.db_mut(key);
        let place = db.find(key)?;
        if db.timers() > 0
            && db.item(place).has_expired(now)
            && self.ledger.expired != Expired::Kept
        {
            self.expire(key, place);
            return None;
        }
        Some(place)
    }

    /// A key, without counting as a use of it.
    pub fn peek(&mut self, key: Key) -> Option<Item<'_>> {
        let place = self.find(key);
        self.count_lookup(key, place.is_some());
        Some(self.item(key, place?))
    }

    #[inline]
    pub fn lookup(&mut self, key: Key) -> Option<Item<'_>> {
        let place = self.find(key);
        self.count_lookup(key, place.is_some());
        let (item, ledger) = (self.item(key, place?), &*self.ledger);
        if !ledger.no_touch {
            item.set_usage(ledger.tracking.after_use(item.usage(), ledger.now, false));
        }
        Some(item)
    }

    #[inline]
    pub fn get<K: Kind>(&mut self, key: Key) -> Result<Option<&K>, WrongType> {
        self.lookup(key).map(|item| K::of(item.value)).transpose()
    }

    #[inline(always)]
    fn count_lookup(&mut self, key: Key, found: bool) {
        if self.reading && found {
            self.shard_mut(key).counters.hits += 1;
        } else if self.reading {
            self.shard_mut(key).counters.misses += 1;
            self.notify(Event::MISS, key);
        }
    }

    #[inline]
    pub fn notify(&mut self, Event(class, name): Event, key: Key) {
        let classes = self.ledger.event_classes;
        if !classes.is_empty() && classes.has(class) {
            self.ledger.notices.push(Notice {
                name,
                db: self.ledger.db,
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
            .then_some(&mut self.ledger.effects)
    }

    /// Records a command that repeats what was just done.
    #[inline]
    pub fn journal<T: AsRef<[u8]>>(
        &mut self,
        words: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) {
        let db = self.ledger.db;
        if let Some(effects) = self.effects() {
            effects.command(db, words);
        }
    }

    /// Runs `work` in another database.
    pub fn in_db<R>(&mut self, db: usize, work: impl FnOnce(&mut Self) -> R) -> R {
        let own = std::mem::replace(&mut self.ledger.db, db);
        let result = work(self);
        self.ledger.db = own;
        result
    }

    /// Starts watching a key, and returns its deadline.
    pub fn watch(&mut self, key: Key, watch: &Watch) -> Option<i64> {
        let (db, place) = (self.ledger.db, self.find(key));
        self.shard_mut(key).edit_interest(key.name, |interest| {
            interest.watches.push((db, watch.clone()))
        });
        self.item(key, place?).deadline
    }

    pub fn unwatch(&mut self, key: Key, watch: &Watch) {
        self.shard_mut(key).edit_interest(key.name, |interest| {
            interest.watches.retain(|other| !other.1.is(watch))
        });
    }

    /// Does work of about `nanoseconds` on values that were cloned out. If that is long, other
    /// clients go on meanwhile: a reader is then done with the keyspace, and a writer holds just
    /// its keys. A transaction has to keep its locks, and only frees its thread.
    #[inline]
    pub fn compute<R>(&mut self, nanoseconds: usize, work: impl FnOnce() -> R) -> R {
        if nanoseconds < HEAVY {
            return work();
        }
        if !self.scope.may_unlock {
            return block_in_place(work);
        }
        self.commit();
        let keyspace = self.keyspace;
        let ticket = self.scope.writes.then(|| keyspace.claims.hold(self.scope));
        self.guards.clear();
        let result = block_in_place(work);
        if let Some(ticket) = ticket {
            while keyspace
                .lock_shards(self.scope.shards, &mut self.guards)
                .is_err()
            {
                self.guards.clear();
            }
            keyspace.claims.release(ticket);
        }
        result
    }

    /// Lets a lone reader that is done with the keyspace give up its locks early.
    pub fn release(&mut self) {
        if self.scope.may_unlock && !self.scope.writes {
            self.commit();
            self.guards.clear();
        }
    }

    /// Does work that may take any time, as [`Self::compute`] does.
    pub fn wait_on<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.compute(HEAVY, work)
    }

    /// Ends the transaction: serves the clients that waited for it, and journals both.
    #[inline]
    pub fn commit(&mut self) {
        if !self.ledger.signalled.is_empty() {
            self.serve_waiters();
        }
        if !self.ledger.effects.is_empty() {
            self.ledger.mark = self.keyspace.journal.commit(&mut self.ledger.effects);
        }
    }
}
