//! What one lock guards.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;

use super::blocking::Waiter;
use super::parts::Parts;
use crate::table::Hash;

/// Counted where the lock is already held, so that counting shares no cache line.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub expired: u64,
    pub expired_parts: u64,
    /// Those of both that no command has met.
    pub expired_actively: u64,
    pub expired_parts_actively: u64,
    pub evicted: u64,
}

/// Set when any key that one client watches has changed.
#[derive(Clone, Default)]
pub struct Watch(Arc<AtomicBool>);

impl Watch {
    pub fn is_spoiled(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub(super) fn spoil(&self) {
        self.0.store(true, Relaxed);
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The clients that care about a key, each with its database.
#[derive(Default)]
pub struct Interest {
    pub watches: Vec<(usize, Watch)>,
    /// By order of arrival.
    pub waiters: BTreeMap<u64, Arc<Waiter>>,
}

impl Interest {
    /// Spoils the watches in a database, and says whether there may be waiters.
    pub fn signal(&self, db: usize) -> bool {
        for (_, watch) in self.watches.iter().filter(|(own, _)| *own == db) {
            watch.spoil();
        }
        !self.waiters.is_empty()
    }
}

/// What all commands read comes first. It seldom changes, and so stays in every core's cache.
#[repr(C)]
#[derive(Default)]
pub struct Shard {
    /// For a key and another, how many waiters on the first would write to the second.
    destinations: BTreeMap<(Hash, Hash), usize>,
    pub interests: HashMap<Vec<u8>, Interest>,
    pub dbs: Parts,
    pub counters: Counters,
}

impl Shard {
    /// Changes the interest in a key, and forgets the key when none is left.
    pub fn edit_interest(&mut self, key: &[u8], edit: impl FnOnce(&mut Interest)) {
        let interest = self.interests.entry(key.to_vec()).or_default();
        edit(interest);
        if interest.watches.is_empty() && interest.waiters.is_empty() {
            self.interests.remove(key);
        }
    }

    #[inline(always)]
    pub fn has_destinations(&self) -> bool {
        !self.destinations.is_empty()
    }

    pub fn destinations_of(&self, source: Hash) -> impl Iterator<Item = Hash> {
        self.destinations
            .range((source, Hash(0))..=(source, Hash(u64::MAX)))
            .map(|(&(_, destination), _)| destination)
    }

    pub fn count_destination(&mut self, source: Hash, destination: Hash, change: isize) {
        let count = self.destinations.entry((source, destination)).or_default();
        *count = count.strict_add_signed(change);
        if *count == 0 {
            self.destinations.remove(&(source, destination));
        }
    }
}
