//! The keys of all databases, spread over shards by hash.
//!
//! A command locks the shards of its keys in index order, and works through an [`Access`]. Every
//! change passes that one type, which keeps watchers, waiters, events and the journal in step.

mod access;
mod chunk;
mod claims;
mod db;
mod event;
mod eviction;
mod expiry;
mod shard;
mod snapshot;
mod usage;
mod waiters;
mod whole;
mod writes;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use tokio::task::block_in_place;

pub use access::{Access, Expired, Ledger};
pub use chunk::Item;
pub use event::{Event, Notice};
pub use shard::Watch;
pub use snapshot::{Dataset, Snapshot};
pub use usage::Tracking;
pub use waiters::{Popped, Waiter};
pub use whole::Totals;
pub use writes::Ttl;

use crate::journal::Journal;
use crate::memory::prefetch_to_write;
use crate::table::Hash;
use crate::value::Value;
use claims::Claims;
use shard::{Counters, Shard};

/// A set of shards is then one word, and a script locks them all in well under a microsecond.
const SHARDS: usize = u64::BITS as usize;
/// Most locks are held for less than these pauses last, and less than a call to the scheduler.
const SPINS: usize = 64;
/// A longer wait for a lock first hands this thread's other connections to another thread.
const SHORT_WAIT: Duration = Duration::from_micros(200);
const LONG_WAIT: Duration = Duration::from_millis(5);

/// A key with its hash.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub name: &'a [u8],
    hash: Hash,
}

impl<'a> Key<'a> {
    #[inline]
    pub fn is_probably(self, other: Self) -> bool {
        self.hash == other.hash
    }

    #[inline(always)]
    pub fn new(name: &'a [u8]) -> Self {
        Self {
            name,
            hash: Hash::of_bytes(name),
        }
    }
}

#[inline]
fn shard_of(hash: Hash) -> usize {
    hash.0 as usize % SHARDS
}

/// What a command or transaction is going to touch.
#[derive(Default)]
pub struct Scope {
    shards: u64,
    keys: SmallVec<[Hash; 2]>,
    /// Any key at all, rather than those listed.
    everything: bool,
    pub writes: bool,
    /// Whether it is one command that may compute for long, and can do so without its locks.
    pub may_unlock: bool,
}

impl Scope {
    pub fn everything(writes: bool) -> Self {
        let mut scope = Self {
            writes,
            ..Self::default()
        };
        scope.add_everything();
        scope
    }

    pub fn add_everything(&mut self) {
        (self.shards, self.everything) = (u64::MAX, true);
    }

    #[inline(always)]
    pub fn add(&mut self, key: Key) {
        self.shards |= 1 << shard_of(key.hash);
        self.keys.push(key.hash);
    }

    fn of_shard(shard: usize) -> Self {
        Self {
            shards: 1 << shard,
            ..Self::default()
        }
    }
}

/// A slow script has every shard. The caller should try again later, without blocking a thread.
#[derive(Debug)]
pub struct Occupied;

#[repr(align(128))]
#[derive(Default)]
struct Padded(Mutex<Shard>);

type Guards<'a> = SmallVec<[MutexGuard<'a, Shard>; 2]>;

pub struct Keyspace {
    shards: Box<[Padded; SHARDS]>,
    claims: Claims,
    occupied: AtomicBool,
    /// Where eviction and background expiry look next.
    hand: AtomicUsize,
    pub journal: Journal,
}

impl Default for Keyspace {
    fn default() -> Self {
        Self {
            shards: Box::new(std::array::from_fn(|_| Padded::default())),
            claims: Claims::default(),
            occupied: AtomicBool::new(false),
            hand: AtomicUsize::new(0),
            journal: Journal::default(),
        }
    }
}

impl Keyspace {
    /// Says whether a script has held every shard for so long that others should stop waiting.
    pub fn set_occupied(&self, occupied: bool) {
        self.occupied.store(occupied, Relaxed);
    }

    /// Locks a scope. A writer first waits for any heavy command that holds one of its keys.
    #[inline(always)]
    pub fn lock<'a>(
        &'a self,
        scope: &'a Scope,
        ledger: &'a mut Ledger,
    ) -> Result<Access<'a>, Occupied> {
        let mut guards = Guards::new();
        self.lock_shards(scope.shards, &mut guards)?;
        if scope.writes && self.claims.any() {
            guards = self.claims.wait_for_turn(scope, guards, |guards| {
                self.lock_shards(scope.shards, guards)
            })?;
        }
        Ok(Access::new(self, scope, guards, ledger))
    }

    /// Locks a scope however long that takes.
    pub fn with_locks<R>(
        &self,
        scope: &Scope,
        ledger: &mut Ledger,
        work: impl FnOnce(&mut Access) -> R,
    ) -> R {
        loop {
            if let Ok(mut access) = self.lock(scope, ledger) {
                let result = work(&mut access);
                access.commit();
                return result;
            }
            block_in_place(|| std::thread::sleep(LONG_WAIT));
        }
    }

    #[inline(always)]
    fn lock_shards<'a>(&'a self, mut shards: u64, guards: &mut Guards<'a>) -> Result<(), Occupied> {
        while shards != 0 {
            let shard = &self.shards[shards.trailing_zeros() as usize].0;
            guards.push(match shard.try_lock() {
                Some(guard) => guard,
                None => self.wait_for(shard)?,
            });
            shards &= shards - 1;
        }
        Ok(())
    }

    #[cold]
    fn wait_for<'a>(&self, shard: &'a Mutex<Shard>) -> Result<MutexGuard<'a, Shard>, Occupied> {
        (0..SPINS)
            .take_while(|_| shard.is_locked())
            .for_each(|_| std::hint::spin_loop());
        if let Some(guard) = shard.try_lock_for(SHORT_WAIT) {
            return Ok(guard);
        }
        block_in_place(|| {
            let mut tries = std::iter::repeat(()).take_while(|()| !self.occupied.load(Relaxed));
            tries
                .find_map(|()| shard.try_lock_for(LONG_WAIT))
                .ok_or(Occupied)
        })
    }

    /// Starts to bring the lock of a key to this core.
    #[inline(always)]
    pub fn prefetch_lock(&self, key: Key) {
        let shard = self.shards[shard_of(key.hash)].0.data_ptr();
        prefetch_to_write(shard.wrapping_byte_add(std::mem::offset_of!(Shard, changes)));
    }

    /// Shows `visit` the values of those keys that can be had without waiting, for prefetching.
    /// They may have expired.
    #[inline]
    pub fn glance<const N: usize>(
        &self,
        db: usize,
        keys: &[Key],
        visit: impl FnOnce(&[Option<&Value>; N]),
    ) {
        let (mut guards, mut tried, mut guard_of) =
            (SmallVec::<[_; N]>::new(), 0u64, [u8::MAX; SHARDS]);
        for shard in keys.iter().map(|key| shard_of(key.hash)) {
            if tried & 1 << shard == 0
                && let Some(guard) = self.shards[shard].0.try_lock()
            {
                guard_of[shard] = guards.len() as u8;
                guards.push(guard);
            }
            tried |= 1 << shard;
        }
        let part_of = |key: &Key| {
            guards
                .get(usize::from(guard_of[shard_of(key.hash)]))?
                .dbs
                .get(db)
        };
        keys.iter()
            .for_each(|key| _ = part_of(key).inspect(|part| part.prefetch(*key)));
        let mut values = [None; N];
        for (value, key) in values.iter_mut().zip(keys) {
            *value = part_of(key).and_then(|part| part.likely_value(*key));
        }
        visit(&values);
    }

    /// The count of changes since the start, unless a shard is busy for long.
    pub fn changes(&self) -> Option<u64> {
        self.shards
            .iter()
            .map(|shard| Some(shard.0.try_lock_for(SHORT_WAIT)?.changes))
            .sum()
    }
}
