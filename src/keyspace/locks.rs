//! Taking and giving up shards.
//!
//! Only the holder of the token ever waits long for a shard while it has another. Everyone else
//! tries for a moment, and then lets go of everything.

use std::time::Duration;

use foldhash::HashSet;
use parking_lot::MutexGuard;
use tokio::task::block_in_place;

use super::lines::{Obstacle, TOKEN};
use super::lock_one::OnlyKey;
use super::scope::{Scope, shard_of};
use super::shard::Shard;
use super::{KeyContext, Keyspace, LockedKeys};
use crate::memory::{Access, Held, each_of};
use crate::system::unix_millis;
use crate::threads::wait_for_lock;

/// Most locks are held for less than these pauses last, and less than a call to the scheduler.
const SPINS: usize = 128;
const SHORT_WAIT: Duration = Duration::from_micros(200);
/// Long enough for the lock's own fairness to hand it over.
const PATIENT_WAIT: Duration = Duration::from_millis(2);

pub(super) struct Locks<'a> {
    keyspace: &'a Keyspace,
    pub held: Held<'a, Shard>,
    token: Option<MutexGuard<'a, ()>>,
    /// Whether any lock so far was not free at once.
    pub has_met_busy_lock: bool,
    /// Whether one of the latest stayed busy for more than a moment.
    pub has_waited: bool,
    pub only_key: OnlyKey,
}

impl<'a> Locks<'a> {
    #[inline(always)]
    pub fn new(keyspace: &'a Keyspace) -> Self {
        Self {
            keyspace,
            held: keyspace.shards.holder(),
            token: None,
            has_met_busy_lock: false,
            has_waited: false,
            only_key: OnlyKey::None,
        }
    }

    /// Takes a shard or the token, waiting so long for it.
    fn try_take(&mut self, lock: usize, access: Access, wait: Option<Duration>) -> bool {
        let token = &self.keyspace.token.0;
        match (lock, wait) {
            (TOKEN, None) => self.token = token.try_lock(),
            (TOKEN, Some(wait)) => self.token = token.try_lock_for(wait),
            (shard, None) => return self.held.try_add(shard, access),
            (shard, Some(wait)) => return self.held.try_add_for(shard, access, wait),
        }
        self.token.is_some()
    }

    #[cold]
    fn wait_briefly(
        &mut self,
        lock: usize,
        access: Access,
        is_patient: bool,
    ) -> Result<(), Obstacle> {
        self.has_met_busy_lock = true;
        wait_for_lock(|| {
            for _ in 0..SPINS {
                std::hint::spin_loop();
                if self.try_take(lock, access, None) {
                    return Ok(());
                }
            }
            self.has_waited = true;
            let may_wait = is_patient || !self.keyspace.lines.is_parked(lock);
            let wait = if is_patient { PATIENT_WAIT } else { SHORT_WAIT };
            if may_wait && self.try_take(lock, access, Some(wait)) {
                return Ok(());
            }
            Err(Obstacle::Lock(lock))
        })
    }

    #[inline(always)]
    pub fn take_one(
        &mut self,
        shard: usize,
        access: Access,
        is_patient: bool,
    ) -> Result<(), Obstacle> {
        if self.held.try_add(shard, access) {
            return Ok(());
        }
        self.wait_briefly(shard, access, is_patient)
    }

    /// Takes these shards, while it has none.
    #[inline(always)]
    fn take(&mut self, shards: u64, is_patient: bool) -> Result<(), Obstacle> {
        each_of(shards).try_for_each(|shard| self.take_one(shard, Access::Exclusive, is_patient))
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
        for shard in each_of(shards & !self.held.readable()) {
            assert!(
                self.token.is_some(),
                "only the holder of the token may add locks"
            );
            if self.take_one(shard, Access::Exclusive, false).is_err() {
                block_in_place(|| self.held.add(shard));
            }
        }
    }

    #[inline(always)]
    pub fn release(&mut self) {
        self.only_key = OnlyKey::None;
        let shards = self.held.release();
        let had_token = self.token.take().is_some();
        if shards != 0 || had_token {
            self.keyspace.lines.wake(shards, had_token);
        }
    }

    /// Adds to a scope the keys that its keys' waiters would write to, and so on down the chain, and
    /// takes their shards. Returns `false` once it meets a shard that is not free.
    fn try_add_destinations(&mut self, scope: &mut Scope) -> bool {
        let mut followed = HashSet::default();
        let mut next = 0;
        while let Some(&source) = scope.keys.get(next) {
            next += 1;
            let number = shard_of(source);
            if self.held.readable() & 1 << number == 0
                && !self.held.try_add(number, Access::Exclusive)
            {
                return false;
            }
            let shard = self.held.get(number);
            if shard.has_destinations() && followed.insert(source) {
                shard
                    .destinations_of(source)
                    .for_each(|destination| scope.add_hash(destination));
            }
        }
        true
    }

    /// The same, starting anew whenever it has had to let go, since waiters may have come meanwhile.
    #[cold]
    fn add_destinations(&mut self, scope: &mut Scope, is_patient: bool) -> Result<(), Obstacle> {
        let declared = scope.keys.len();
        while !self.try_add_destinations(scope) {
            scope.keys.truncate(declared);
            self.release();
            self.take(scope.shards, is_patient)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn take_scope(&mut self, scope: &mut Scope, is_patient: bool) -> Result<(), Obstacle> {
        if scope.roams && !self.try_take(TOKEN, Access::Exclusive, None) {
            self.wait_briefly(TOKEN, Access::Exclusive, is_patient)?;
        }
        self.take(scope.shards, is_patient)?;
        if !scope.writes {
            return Ok(());
        }
        if !scope.roams
            && each_of(scope.shards).any(|shard| self.held.get(shard).has_destinations())
        {
            self.add_destinations(scope, is_patient)?;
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
    /// Gives up what it has, and locks its scope, unless that would take more than a moment.
    pub fn take_locks(&mut self, is_patient: bool) -> Result<(), Obstacle> {
        self.locks.release();
        self.locks.has_waited = false;
        self.reading = !self.scope.writes;
        self.locks.take_scope(self.scope, is_patient)?;
        self.note_wait();
        Ok(())
    }

    /// The same with another scope.
    pub fn relock(&mut self, scope: Scope, is_patient: bool) -> Result<(), Obstacle> {
        *self.scope = scope;
        self.take_locks(is_patient)
    }

    /// The same for a command, whose scope `describe` fills in.
    #[inline(always)]
    pub fn lock_command(
        &mut self,
        is_patient: bool,
        describe: impl FnOnce(&mut Scope),
    ) -> Result<(), Obstacle> {
        *self.scope = Scope::of_command();
        describe(self.scope);
        self.take_locks(is_patient)
    }

    /// Reads the time again if that may have moved on.
    #[inline(always)]
    pub(super) fn note_wait(&mut self) {
        if self.locks.has_waited {
            self.settings.now = unix_millis();
        }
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
            Obstacle::Lock(shard) => Locks::new(self).held.add(shard),
            Obstacle::Claim { .. } | Obstacle::Lane(_) => std::thread::sleep(SHORT_WAIT),
        });
    }
}
