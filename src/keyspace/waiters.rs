//! Clients blocked in a pop.
//!
//! The write that fills a key also pops for its waiters, longest waiting first, before it unlocks.
//! So nobody can take a member in between, and the journal has the pop right after the write.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Access, Event, Key};
use crate::value::zset::End;
use crate::value::{Kind, SortedSet, WrongType};

pub struct Popped {
    pub key: Vec<u8>,
    pub entries: Vec<(Vec<u8>, f64)>,
}

pub enum WaiterEnd {
    Served(Popped),
    Cancelled,
}

pub struct Waiter {
    pub db: usize,
    pub keys: Vec<Vec<u8>>,
    pub end: End,
    pub count: usize,
    /// Asked just before a pop, so that nothing is given to a client that has already left.
    pub is_connected: Box<dyn Fn() -> bool + Send + Sync>,
    pub wake: Arc<Notify>,
    pub outcome: Mutex<Option<WaiterEnd>>,
}

impl Access<'_> {
    /// Pops from one key, and journals it as a pop that cannot block. `None` if there is nothing.
    pub fn pop(&mut self, key: Key, end: End, count: usize) -> Result<Option<Popped>, WrongType> {
        let name = if end == End::Min {
            "zpopmin"
        } else {
            "zpopmax"
        };
        let mut entries = Vec::new();
        let popped = self.edit::<SortedSet, WrongType>(key, Event::zset(name), |set| {
            entries = set.pop(end, count);
            Ok(entries.len())
        })?;
        if popped == 0 {
            return Ok(None);
        }
        self.journal([
            name.as_bytes(),
            key.name,
            itoa::Buffer::new().format(popped).as_bytes(),
        ]);
        Ok(Some(Popped {
            key: key.name.to_vec(),
            entries,
        }))
    }

    pub fn add_waiter(&mut self, waiter: &Arc<Waiter>) {
        for name in &waiter.keys {
            self.shard_mut(Key::new(name))
                .edit_interest(name, |interest| interest.waiters.push_back(waiter.clone()));
        }
    }

    /// Ends a wait, and returns what the waiter was served, if anything.
    pub fn remove_waiter(&mut self, waiter: &Arc<Waiter>) -> Option<Popped> {
        for name in &waiter.keys {
            self.shard_mut(Key::new(name))
                .edit_interest(name, |interest| {
                    interest.waiters.retain(|other| !Arc::ptr_eq(other, waiter))
                });
        }
        match waiter.outcome.lock().replace(WaiterEnd::Cancelled) {
            Some(WaiterEnd::Served(popped)) => Some(popped),
            _ => None,
        }
    }

    #[cold]
    pub(super) fn serve_waiters(&mut self) {
        // A reader gets here only by deleting a key that expired.
        for (db, name) in std::mem::take(&mut self.ledger.signalled)
            .into_iter()
            .filter(|_| self.scope.writes)
        {
            self.reading = false;
            self.in_db(db, |access| access.serve_key(Key::new(&name)));
        }
        self.ledger.signalled.clear();
    }

    fn serve_key(&mut self, key: Key) {
        let db = self.ledger.db;
        while self
            .find(key)
            .is_some_and(|place| SortedSet::of(self.item(key, place).value).is_ok())
        {
            let mut next = None;
            self.shard_mut(key).edit_interest(key.name, |interest| {
                next = interest
                    .waiters
                    .iter()
                    .position(|waiter| waiter.db == db)
                    .and_then(|at| interest.waiters.remove(at));
            });
            let Some(waiter) = next else { return };
            let mut outcome = waiter.outcome.lock();
            if outcome.is_none() && (waiter.is_connected)() {
                *outcome = self
                    .pop(key, waiter.end, waiter.count)
                    .ok()
                    .flatten()
                    .map(WaiterEnd::Served);
                waiter.wake.notify_one();
            }
        }
    }
}
