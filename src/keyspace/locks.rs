//! Taking and giving up shards.
//!
//! Only the holder of the token ever waits long for a shard while it has another. Everyone else
//! tries for a moment, and then lets go of everything.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use tokio::task::block_in_place;

use super::lines::{Obstacle, TOKEN};
use super::scope::{Scope, each_of, shard_of};
use super::shard::Shard;
use super::{KeyContext, Keyspace, LockedKeys};
use crate::system::unix_millis;
use crate::table::Hash;

/// Most locks are held for less than these pauses last, and less than a call to the scheduler.
const SPINS: usize = 128;
const SHORT_WAIT: Duration = Duration::from_micros(200);
/// Long enough for the lock's own fairness to hand it over.
const PATIENT_WAIT: Duration = Duration::from_millis(2);

pub(super) struct Locks<'a> {
    keyspace: &'a Keyspace,
    pub shards: u64,
    /// In the order of their numbers.
    pub guards: SmallVec<[MutexGuard<'a, Shard>; 2]>,
    token: Option<MutexGuard<'a, ()>>,
    /// Whether some lock was not free at once.
    pub has_waited: bool,
}

impl<'a> Locks<'a> {
    #[inline(always)]
    pub fn new(keyspace: &'a Keyspace) -> Self {
        Self {
            keyspace,
            shards: 0,
            guards: SmallVec::new(),
            token: None,
            has_waited: false,
        }
    }

    #[inline(always)]
    pub fn index_of(&self, shard: usize) -> usize {
        let bit = 1 << shard;
        if self.shards == bit {
            return 0;
        }
        assert!(
            self.shards & bit != 0,
            "a command used a key that its table row does not declare"
        );
        (self.shards & (bit - 1)).count_ones() as usize
    }

    #[inline(always)]
    fn acquire<T>(
        &mut self,
        mutex: &'a Mutex<T>,
        number: usize,
        is_patient: bool,
    ) -> Result<MutexGuard<'a, T>, Obstacle> {
        match mutex.try_lock() {
            Some(guard) => Ok(guard),
            None => self
                .wait_briefly(mutex, number, is_patient)
                .ok_or(Obstacle::Lock(number)),
        }
    }

    #[cold]
    fn wait_briefly<T>(
        &mut self,
        mutex: &'a Mutex<T>,
        number: usize,
        is_patient: bool,
    ) -> Option<MutexGuard<'a, T>> {
        for _ in 0..SPINS {
            std::hint::spin_loop();
            if let Some(guard) = mutex.try_lock() {
                return Some(guard);
            }
        }
        self.has_waited = true;
        if is_patient {
            mutex.try_lock_for(PATIENT_WAIT)
        } else if self.keyspace.lines.is_parked(number) {
            None
        } else {
            mutex.try_lock_for(SHORT_WAIT)
        }
    }

    /// Takes these shards, while it has none.
    #[inline(always)]
    pub fn take(&mut self, shards: u64, is_patient: bool) -> Result<(), Obstacle> {
        for number in each_of(shards) {
            let guard = self.acquire(&self.keyspace.shards[number].0, number, is_patient)?;
            self.guards.push(guard);
            self.shards |= 1 << number;
        }
        Ok(())
    }

    /// Takes these shards, while it has none, however long that takes.
    pub fn take_in_the_end(&mut self, shards: u64) {
        while let Err(obstacle) = self.take(shards, true) {
            self.release();
            self.keyspace.block_on(&obstacle);
        }
    }

    /// Adds shards to those that it has, however long that takes.
    pub fn add(&mut self, shards: u64) {
        for number in each_of(shards & !self.shards) {
            assert!(
                self.token.is_some(),
                "only the holder of the token may add locks"
            );
            let shard = &self.keyspace.shards[number].0;
            let guard = self
                .acquire(shard, number, false)
                .unwrap_or_else(|_| block_in_place(|| shard.lock()));
            self.shards |= 1 << number;
            self.guards.insert(self.index_of(number), guard);
        }
    }

    #[inline(always)]
    pub fn release(&mut self) {
        while let Some(guard) = self.guards.pop() {
            drop(guard);
        }
        let had_token = self.token.take().is_some();
        self.keyspace
            .lines
            .wake(std::mem::take(&mut self.shards), had_token);
    }

    /// Adds to a scope the keys that its keys' waiters would write to, and so on down the chain,
    /// as far as the shards that it has can tell.
    #[cold]
    fn add_destinations(&self, scope: &mut Scope) {
        let mut known: HashSet<Hash> = scope.keys.iter().copied().collect();
        let mut next = 0;
        while let Some(&source) = scope.keys.get(next) {
            next += 1;
            if self.shards & 1 << shard_of(source) == 0 {
                continue;
            }
            for destination in self.guards[self.index_of(shard_of(source))].destinations_of(source)
            {
                if known.insert(destination) {
                    scope.add_hash(destination);
                }
            }
        }
    }

    #[inline(always)]
    fn take_scope(&mut self, scope: &mut Scope, is_patient: bool) -> Result<(), Obstacle> {
        if scope.roams {
            self.token = Some(self.acquire(&self.keyspace.token.0, TOKEN, is_patient)?);
        }
        self.take(scope.shards, is_patient)?;
        if !scope.writes {
            return Ok(());
        }
        while !scope.roams && self.guards.iter().any(|shard| shard.has_destinations()) {
            self.add_destinations(scope);
            if scope.shards == self.shards {
                break;
            }
            self.release();
            self.take(scope.shards, is_patient)?;
        }
        self.keyspace.claims.check(scope)
    }
}

impl Drop for Locks<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.release();
    }
}

impl LockedKeys<'_> {
    /// The second half of [`Keyspace::lock`], for the one caller that cannot afford to move the result.
    #[inline(always)]
    pub fn take_locks(&mut self, is_patient: bool) -> Result<(), Obstacle> {
        self.locks.take_scope(self.scope, is_patient)?;
        if self.locks.has_waited {
            self.settings.now = unix_millis();
        }
        Ok(())
    }
}

impl Keyspace {
    /// Locks a scope, unless that would take more than a moment.
    #[inline(always)]
    pub fn lock<'a>(
        &'a self,
        scope: &'a mut Scope,
        context: &'a mut KeyContext,
        is_patient: bool,
    ) -> Result<LockedKeys<'a>, Obstacle> {
        let mut keys = LockedKeys::new(self, scope, context);
        keys.take_locks(is_patient)?;
        Ok(keys)
    }

    /// Locks a scope however long that takes, at the cost of a thread.
    pub fn with_locks_as<R>(
        &self,
        scope: &mut Scope,
        context: &mut KeyContext,
        work: impl FnOnce(&mut LockedKeys) -> R,
    ) -> R {
        let mut barrier = None;
        loop {
            let obstacle = match self.lock(scope, context, true) {
                Ok(mut keys) => {
                    drop(barrier);
                    let result = work(&mut keys);
                    keys.commit();
                    return result;
                }
                Err(obstacle) => obstacle,
            };
            if matches!(obstacle, Obstacle::Claim { .. }) {
                barrier = Some(self.claims.barrier());
            }
            self.block_on(&obstacle);
            context.settings.now = unix_millis();
        }
    }

    /// The same for every shard, on the server's own account.
    pub fn with_all_locks<R>(&self, writes: bool, work: impl FnOnce(&mut LockedKeys) -> R) -> R {
        self.with_locks_as(
            &mut Scope::everything(writes),
            &mut KeyContext::default(),
            work,
        )
    }

    fn block_on(&self, obstacle: &Obstacle) {
        block_in_place(|| match *obstacle {
            Obstacle::Lock(TOKEN) => drop(self.token.0.lock()),
            Obstacle::Lock(shard) => drop(self.shards[shard].0.lock()),
            Obstacle::Claim { .. } | Obstacle::Lane(_) => std::thread::sleep(SHORT_WAIT),
        });
    }

    /// The count of changes since the start, unless a shard is busy for long.
    pub fn changes(&self) -> Option<u64> {
        self.shards
            .iter()
            .map(|shard| Some(shard.0.try_lock_for(PATIENT_WAIT)?.changes))
            .sum()
    }
}
