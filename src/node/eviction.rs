//! Keeping within `maxmemory` and `maxmemory-clients`.

use std::time::{Duration, Instant};

use super::{Condition, Node};
use crate::clients::Signal;
use crate::config::{Config, Policy};
use crate::keyspace::{LockedKeys, Obstacle};
use crate::memory;
use crate::metrics::Total;

/// Eviction past this is left to later commands and the background, unless they fall behind.
const SLICE: Duration = Duration::from_micros(500);
/// As fractions of the limit: how far a snapshot may take memory past it, and how far writers may
/// run ahead of eviction.
const SNAPSHOT_MARGIN: usize = 4;
const EVICTION_MARGIN: usize = 32;
/// What has to be free for a batch of short writes to go unchecked: this fraction of the limit, and these bytes.
const SPARE_FRACTION: usize = 16;
const SPARE_BYTES: usize = 4 << 20;

pub enum EvictionResult {
    Enough,
    /// Keys are being evicted, and more have to be.
    InProgress,
    /// Memory is full, and eviction cannot help.
    Full,
    /// Memory is full, and some will soon come back by itself.
    ComingBack,
    Blocked(Obstacle),
}

impl Node {
    /// How far the memory that `maxmemory` limits is above `limit`. Evicting adds to the journal,
    /// so that is left out, and so is what heavy commands take for a moment.
    fn excess(&self, limit: usize) -> usize {
        match memory::lasting().saturating_sub(limit) {
            0 => 0,
            excess => {
                let (log, stream) = self.keyspace.journal.memory();
                excess.saturating_sub(log + stream)
            }
        }
    }

    fn is_over(&self, limit: usize) -> bool {
        self.excess(limit) > 0
    }

    /// Whether a batch of short writes would all find memory below the limit.
    #[inline]
    pub fn has_memory_to_spare(&self, config: &Config) -> bool {
        let limit = config.maxmemory.0;
        memory::lasting() + SPARE_BYTES.max(limit / SPARE_FRACTION) <= limit
    }

    /// Whether writes should wait for memory that is being freed, or that a snapshot holds.
    /// Evicting cannot speed up either, and evicting on regardless could empty the server.
    pub fn is_short_of_memory(&self, config: &Config) -> bool {
        let limit = config.maxmemory.0;
        if limit == 0 {
            return false;
        }
        if memory::reclaim_counts().0 > 0 {
            return self.is_over(limit);
        }
        config.maxmemory_policy != Policy::NoEviction
            && self.keyspace.has_snapshots()
            && self.is_over(limit + limit / SNAPSHOT_MARGIN)
    }

    /// Evicts keys for a moment, if too much memory is in use. `keys` then gives up its locks.
    pub fn evict(&self, config: &Config, keys: &mut LockedKeys) -> EvictionResult {
        let limit = config.maxmemory.0;
        let is_reclaiming = limit > 0 && memory::reclaim_counts().0 > 0;
        if limit == 0 || !self.is_over(limit) {
            return EvictionResult::Enough;
        }
        if is_reclaiming || self.is_short_of_memory(config) {
            return EvictionResult::ComingBack;
        }
        if config.maxmemory_policy == Policy::NoEviction
            || self.conditions.get().intersects(Condition::FROZEN)
        {
            return EvictionResult::Full;
        }
        if self.keyspace.has_snapshots() {
            return EvictionResult::Enough;
        }
        let started = Instant::now();
        while let excess @ 1.. = self.excess(limit) {
            let slice = if excess > limit / EVICTION_MARGIN {
                4 * SLICE
            } else {
                SLICE
            };
            if started.elapsed() > slice {
                return EvictionResult::InProgress;
            }
            let samples = config.maxmemory_samples as usize;
            match keys.evict_one(config.maxmemory_policy, samples, |keys| {
                self.commit_and_notify(keys, config)
            }) {
                Ok(true) => {}
                Ok(false) => return EvictionResult::Full,
                Err(obstacle) => return EvictionResult::Blocked(obstacle),
            }
        }
        EvictionResult::Enough
    }

    /// Closes the largest clients until the rest fit `maxmemory-clients`.
    pub fn evict_clients(&self, limit: usize) {
        let mut clients = Vec::new();
        for client in self.clients.list() {
            let info = client.info.lock();
            if info.is_evictable() {
                clients.push((info.memory(), client.clone()));
            }
        }
        let mut total: usize = clients.iter().map(|(memory, _)| memory).sum();
        if total > limit {
            clients.sort_unstable_by_key(|(memory, _)| *memory);
        }
        while total > limit
            && let Some((memory, client)) = clients.pop()
        {
            if client.signal_first(Signal::KILL) {
                tracing::warn!(
                    "Closing client {}: clients are past maxmemory-clients",
                    client.socket.address
                );
                self.stats.own().add(Total::EvictedClients, 1);
            }
            total -= memory;
        }
    }
}
