//! The keys of all databases, spread over shards by hash.
//!
//! A command locks the shards of its keys, and works through [`LockedKeys`]. Every change passes
//! that one type, which keeps watchers, waiters, events and the journal in step.

mod blocking;
mod claims;
mod compute;
mod context;
mod databases;
mod db;
mod defragment;
mod event;
mod eviction;
mod expiry;
mod glance;
mod lines;
mod lock_one;
mod locked_keys;
mod locks;
mod parts;
mod prefetch;
mod scope;
mod shard;
mod snapshot;
mod sums;
mod totals;
mod usage;
mod writes;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::Mutex;
use thread_local::ThreadLocal;

pub use crate::table::Key;
pub use blocking::{Blocked, Waiter};
pub use compute::is_heavy;
pub use context::{ClientSettings, Expired, KeyContext, PendingEffects};
pub use db::Item;
pub use defragment::DefragmentCursor;
pub use event::{ChangedKey, Event};
pub use lines::{Obstacle, Turn};
pub use locked_keys::LockedKeys;
pub use prefetch::Sighting;
pub use scope::Scope;
pub use shard::Watch;
pub use snapshot::{Dataset, Libraries, Snapshot};
pub use totals::{Detail, Totals};
pub use usage::UsagePolicy;
pub use writes::Ttl;

use crate::journal::Journal;
use crate::memory::LockSet;
use claims::Claims;
use eviction::EvictionPool;
use lines::Lines;
use shard::Shard;
use totals::KeptTotals;

#[repr(align(128))]
#[derive(Default)]
struct Padded<T>(Mutex<T>);

pub struct Keyspace {
    shards: LockSet<Shard>,
    /// The right to wait for a shard while holding others. With one holder at a time, no cycle of
    /// waits can form.
    token: Padded<()>,
    claims: Claims,
    lines: Lines,
    /// Where background expiry looks next.
    next_shard: AtomicUsize,
    eviction_pools: ThreadLocal<RefCell<EvictionPool>>,
    totals: Mutex<KeptTotals>,
    /// Every snapshot has a clone.
    snapshots: Arc<()>,
    /// By order of arrival.
    timed_waiters: Mutex<BTreeMap<u64, Arc<Waiter>>>,
    /// Changed only under every shard's lock.
    libraries: Mutex<Libraries>,
    /// Whether some client caches keys, so that writers have to list what they change.
    pub lists_changes: AtomicBool,
    pub journal: Journal,
}

impl Keyspace {
    /// `threads` is how many serve clients.
    pub fn new(threads: usize) -> Self {
        Self {
            shards: LockSet::default(),
            token: Padded::default(),
            claims: Claims::default(),
            lines: Lines::new(threads),
            next_shard: AtomicUsize::new(0),
            eviction_pools: ThreadLocal::new(),
            totals: Mutex::default(),
            snapshots: Arc::default(),
            timed_waiters: Mutex::default(),
            libraries: Mutex::default(),
            lists_changes: AtomicBool::new(false),
            journal: Journal::default(),
        }
    }

    /// The count of changes since the start.
    pub fn changes(&self) -> u64 {
        self.shards.changes()
    }
}
