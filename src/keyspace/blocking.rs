//! Clients that are blocked until a key has something for them.
//!
//! The write that fills a key also serves its waiters, longest waiting first, before it unlocks.
//! So nobody can come in between, and the journal has their effects right after the write.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Key, KeyContext, Keyspace, LockedKeys, Scope};
use crate::resp::Reply;
use crate::types::ValueRef;

static ARRIVALS: AtomicU64 = AtomicU64::new(0);

/// What a blocked command waits for, and what it then does.
pub trait Blocked: Send + Sync {
    /// Whether a key can serve it, with this value or with none.
    fn is_ready(&self, key: Key, value: Option<ValueRef>, now: i64) -> bool;

    /// Whether a key can become ready by the passing of time alone.
    fn depends_on_time(&self) -> bool {
        false
    }

    /// Acts on a key that is ready, journals that, and writes the reply.
    fn serve(&self, keys: &mut LockedKeys, key: Key, reply: &mut Reply);

    /// A key that serving it writes to, apart from the one that is ready.
    fn destination(&self) -> Option<&[u8]> {
        None
    }
}

enum Progress {
    /// With an empty reply in the client's protocol.
    Waiting(Reply),
    Served(Reply),
    Ended,
}

pub struct Waiter {
    arrival: u64,
    db: usize,
    keys: Vec<Vec<u8>>,
    action: Box<dyn Blocked>,
    /// Asked just before serving, so that nothing is given to a client that has already left.
    is_connected: Box<dyn Fn() -> bool + Send + Sync>,
    wake: Arc<Notify>,
    progress: Mutex<Progress>,
}

impl Waiter {
    pub fn is_served(&self) -> bool {
        matches!(*self.progress.lock(), Progress::Served(_))
    }

    /// Whether it would be served if this key did not exist.
    pub(super) fn ends_without(&self, name: &[u8]) -> bool {
        self.action.is_ready(Key::new(name), None, 0)
    }

    /// What [`LockedKeys::remove_waiter`] needs.
    pub fn scope(&self) -> Scope {
        let mut scope = Scope::default();
        self.keys.iter().for_each(|name| scope.add(Key::new(name)));
        scope
    }
}

impl Keyspace {
    /// Serves the waiters whose time has come, unless their keys are busy.
    pub fn serve_timed_waiters(&self, context: &mut KeyContext, commit: impl Fn(&mut LockedKeys)) {
        let waiters: Vec<_> = self.timed_waiters.lock().values().cloned().collect();
        for waiter in waiters {
            let mut scope = waiter.scope();
            scope.writes = true;
            if let Ok(mut keys) = self.lock(&mut scope, context, false) {
                let names = waiter.keys.iter().map(|name| (waiter.db, name.clone()));
                keys.pending.signalled.extend(names);
                commit(&mut keys);
            }
        }
    }
}

impl LockedKeys<'_> {
    /// Whether the transaction has named a key, so that a waiter being served may use it too.
    pub fn has_declared(&self, key: Key) -> bool {
        self.scope.keys.contains(&key.hash)
    }

    pub fn add_waiter(
        &mut self,
        keys: Vec<Vec<u8>>,
        action: Box<dyn Blocked>,
        reply: Reply,
        wake: Arc<Notify>,
        is_connected: Box<dyn Fn() -> bool + Send + Sync>,
    ) -> Arc<Waiter> {
        let waiter = Arc::new(Waiter {
            arrival: ARRIVALS.fetch_add(1, Relaxed),
            db: self.settings.db_index,
            keys,
            action,
            is_connected,
            wake,
            progress: Mutex::new(Progress::Waiting(reply)),
        });
        for name in &waiter.keys {
            self.shard_mut(Key::new(name))
                .edit_interest(name, |interest| {
                    _ = interest.waiters.insert(waiter.arrival, waiter.clone())
                });
        }
        self.count_destinations(&waiter, 1);
        if waiter.action.depends_on_time() {
            self.keyspace
                .timed_waiters
                .lock()
                .insert(waiter.arrival, waiter.clone());
        }
        waiter
    }

    /// Ends a wait, and returns the reply if the waiter was served.
    pub fn remove_waiter(&mut self, waiter: &Waiter) -> Option<Reply> {
        for name in &waiter.keys {
            self.shard_mut(Key::new(name))
                .edit_interest(name, |interest| {
                    _ = interest.waiters.remove(&waiter.arrival)
                });
        }
        self.count_destinations(waiter, -1);
        if waiter.action.depends_on_time() {
            self.keyspace.timed_waiters.lock().remove(&waiter.arrival);
        }
        match std::mem::replace(&mut *waiter.progress.lock(), Progress::Ended) {
            Progress::Served(reply) => {
                // The writer that served it has journalled its effects by now.
                self.pending.is_past_mark = true;
                Some(reply)
            }
            Progress::Waiting(_) | Progress::Ended => None,
        }
    }

    fn count_destinations(&mut self, waiter: &Waiter, change: isize) {
        let Some(destination) = waiter.action.destination().map(Key::new) else {
            return;
        };
        for source in waiter.keys.iter().map(|name| Key::new(name)) {
            self.shard_mut(source)
                .count_destination(source.hash, destination.hash, change);
        }
    }

    #[cold]
    pub(super) fn serve_waiters(&mut self) {
        // A reader gets here only by deleting a key that expired.
        if !self.scope.writes {
            return self.pending.signalled.clear();
        }
        self.reading = false;
        while !self.pending.signalled.is_empty() {
            for (db, name) in std::mem::take(&mut self.pending.signalled) {
                self.in_db(db, |keys| keys.serve_key(Key::new(&name)));
            }
        }
    }

    /// Takes the first waiter that a key can serve out of its line.
    fn next_ready(&mut self, key: Key) -> Option<Arc<Waiter>> {
        let value = self.find(key).map(|place| self.item(key, place).value());
        let mut waiters = self.shard(key).interests.get(key.name)?.waiters.values();
        let waiter = waiters
            .find(|waiter| {
                waiter.db == self.settings.db_index
                    && waiter.action.is_ready(key, value, self.now())
            })?
            .clone();
        self.shard_mut(key).edit_interest(key.name, |interest| {
            _ = interest.waiters.remove(&waiter.arrival)
        });
        Some(waiter)
    }

    fn serve_key(&mut self, key: Key) {
        while let Some(waiter) = self.next_ready(key) {
            if let Some(destination) = waiter.action.destination() {
                let mut scope = Scope::default();
                scope.add(Key::new(destination));
                self.add_locks_for(&scope);
            }
            let mut progress = waiter.progress.lock();
            if let Progress::Waiting(reply) = &mut *progress
                && (waiter.is_connected)()
            {
                waiter.action.serve(self, key, reply);
                *progress = Progress::Served(std::mem::take(reply));
                waiter.wake.notify_one();
            }
        }
    }
}
