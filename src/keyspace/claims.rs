//! Keys that a heavy write holds while it computes without its shard locks.
//!
//! Such a write takes effect when it stores its result. Until then its keys may be read but not
//! changed. Writers that wait take a ticket, and no later heavy write may pass them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::task::block_in_place;

use super::{Guards, Occupied, Scope};
use crate::table::Hash;

struct Claim {
    ticket: u64,
    /// Sorted. `None` stands for every key.
    keys: Option<Vec<Hash>>,
    /// Whether its owner is at work, rather than waiting.
    held: bool,
}

impl Claim {
    fn covers(&self, key: Hash) -> bool {
        self.keys
            .as_ref()
            .is_none_or(|keys| keys.binary_search(&key).is_ok())
    }

    fn bars(&self, scope: &Scope, ticket: u64) -> bool {
        let goes_first = self.held || (scope.may_unlock && self.ticket < ticket);
        goes_first && (scope.everything || scope.keys.iter().any(|&key| self.covers(key)))
    }
}

#[derive(Default)]
struct List {
    claims: Vec<Claim>,
    tickets: u64,
}

#[derive(Default)]
pub struct Claims {
    /// Set under the claimant's shard locks, so whoever takes one of those next sees it.
    any: AtomicBool,
    list: Mutex<List>,
    changed: Condvar,
}

impl Claims {
    #[inline]
    pub fn any(&self) -> bool {
        self.any.load(Relaxed)
    }

    pub fn is_held(&self, key: Hash) -> bool {
        self.any()
            && self
                .list
                .lock()
                .claims
                .iter()
                .any(|claim| claim.held && claim.covers(key))
    }

    fn add(&self, list: &mut List, scope: &Scope, held: bool) -> u64 {
        let mut keys = scope.keys.to_vec();
        keys.sort_unstable();
        list.tickets += 1;
        list.claims.push(Claim {
            ticket: list.tickets,
            keys: (!scope.everything).then_some(keys),
            held,
        });
        self.any.store(true, Relaxed);
        list.tickets
    }

    /// Holds the scope's keys, whose shards the caller has locked, and returns the ticket.
    pub fn hold(&self, scope: &Scope) -> u64 {
        self.add(&mut self.list.lock(), scope, true)
    }

    pub fn release(&self, ticket: u64) {
        let mut list = self.list.lock();
        list.claims.retain(|claim| claim.ticket != ticket);
        self.any.store(!list.claims.is_empty(), Relaxed);
        self.changed.notify_all();
    }

    /// Returns the scope's locks once no claim bars it, giving them up meanwhile.
    #[cold]
    pub fn wait_for_turn<'a>(
        &self,
        scope: &Scope,
        mut guards: Guards<'a>,
        relock: impl Fn(&mut Guards<'a>) -> Result<(), Occupied>,
    ) -> Result<Guards<'a>, Occupied> {
        let is_barred =
            |list: &List, ticket| list.claims.iter().any(|claim| claim.bars(scope, ticket));
        let mut list = self.list.lock();
        if !is_barred(&list, u64::MAX) {
            return Ok(guards);
        }
        let (ticket, mut outcome) = (self.add(&mut list, scope, false), Ok(()));
        while outcome.is_ok() && is_barred(&list, ticket) {
            guards.clear();
            block_in_place(|| {
                self.changed
                    .wait_while(&mut list, |list| is_barred(list, ticket))
            });
            outcome = MutexGuard::unlocked(&mut list, || relock(&mut guards));
        }
        drop(list);
        self.release(ticket);
        outcome.map(|()| guards)
    }
}
