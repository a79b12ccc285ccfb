//! Keys that a heavy write holds while it computes without its shard locks.
//!
//! Such a write takes effect when it stores its result. Until then its keys may be read but not
//! changed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst, fence};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::lines::Obstacle;
use super::scope::Scope;
use crate::table::Hash;

struct Held {
    /// Sorted.
    keys: Vec<Hash>,
    ended: Arc<Semaphore>,
}

impl Held {
    fn covers(&self, key: Hash) -> bool {
        self.keys.binary_search(&key).is_ok()
    }
}

#[derive(Default)]
pub struct Claims {
    any: AtomicBool,
    held: Mutex<Vec<Held>>,
    barriers: AtomicUsize,
}

pub struct Claim<'a>(&'a Claims, Arc<Semaphore>);

/// While one exists there are no new claims, so whoever waits for all of them to end is not starved.
pub struct Barrier<'a>(&'a Claims);

impl Claims {
    pub fn is_held(&self, key: Hash) -> bool {
        self.any.load(SeqCst) && self.held.lock().iter().any(|held| held.covers(key))
    }

    /// Checks that no claim is in the way of a writer that has its locks.
    #[inline(always)]
    pub fn check(&self, scope: &Scope) -> Result<(), Obstacle> {
        if scope.roams {
            // Either this sees a new claim, or its owner sees that the token is taken.
            fence(SeqCst);
        }
        if self.any.load(SeqCst) {
            self.check_each(scope)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn check_each(&self, scope: &Scope) -> Result<(), Obstacle> {
        let is_in_the_way =
            |held: &&Held| scope.roams || scope.keys.iter().any(|&key| held.covers(key));
        match self.held.lock().iter().find(is_in_the_way) {
            Some(held) => Err(Obstacle::Claim {
                ended: held.ended.clone(),
                needs_all_keys: scope.roams,
            }),
            None => Ok(()),
        }
    }

    /// Claims the scope's keys, whose shards the caller has locked. A script that holds the token
    /// may write to any key without looking, so then there is no claim.
    pub fn claim(&self, scope: &Scope, token: &Mutex<()>) -> Option<Claim<'_>> {
        let mut keys = scope.keys.to_vec();
        keys.sort_unstable();
        let ended = Arc::new(Semaphore::new(0));
        let mut held = self.held.lock();
        held.push(Held {
            keys,
            ended: ended.clone(),
        });
        self.any.store(true, SeqCst);
        drop(held);
        fence(SeqCst);
        let claim = Claim(self, ended);
        (!token.is_locked() && self.barriers.load(SeqCst) == 0).then_some(claim)
    }

    pub fn barrier(&self) -> Barrier<'_> {
        self.barriers.fetch_add(1, SeqCst);
        Barrier(self)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Self(claims, ended) = self;
        let mut held = claims.held.lock();
        held.retain(|held| !Arc::ptr_eq(&held.ended, ended));
        claims.any.store(!held.is_empty(), SeqCst);
        drop(held);
        ended.close();
    }
}

impl Drop for Barrier<'_> {
    fn drop(&mut self) {
        self.0.barriers.fetch_sub(1, SeqCst);
    }
}
