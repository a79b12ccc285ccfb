//! Keeping within `maxmemory`.

use std::time::{Duration, Instant};

use super::{Condition, State};
use crate::config::{Config, Policy};
use crate::keyspace::Ledger;
use crate::memory;

/// Eviction past this is left to later commands and the background.
const SLICE: Duration = Duration::from_micros(500);

#[derive(PartialEq)]
pub enum Room {
    Enough,
    /// Keys are being evicted, and more have to be.
    Making,
    /// Memory is full, and eviction cannot help.
    None,
}

impl State {
    /// The memory that `maxmemory` limits. Evicting adds to the journal, so that is left out.
    fn counted_memory(&self) -> usize {
        let (log, stream) = self.keyspace.journal.memory();
        memory::used().saturating_sub(log + stream)
    }

    /// Evicts keys for a moment, if too much memory is in use.
    pub fn evict(&self, config: &Config, ledger: &mut Ledger) -> Room {
        let limit = config.maxmemory.0;
        let is_over = || limit > 0 && memory::used() > limit && self.counted_memory() > limit;
        if !is_over() {
            return Room::Enough;
        }
        if config.maxmemory_policy == Policy::NoEviction
            || self.conditions.get().intersects(Condition::FROZEN)
        {
            return Room::None;
        }
        // Evicting a key that a snapshot still shares frees nothing, and memory that is being
        // freed will soon be back. Evicting on regardless could empty the server.
        if self.snapshots_in_use() > 0 || memory::reclaim_counts().0 > 0 {
            return Room::Enough;
        }
        let stop = Instant::now() + SLICE;
        while is_over() && Instant::now() < stop {
            let samples = config.maxmemory_samples as usize;
            match self
                .keyspace
                .evict_one(config.maxmemory_policy, samples, ledger, |access| {
                    self.settle(access, config)
                }) {
                Ok(true) => {}
                Ok(false) => return Room::None,
                Err(_) => return Room::Enough,
            }
        }
        Room::Making
    }

    fn snapshots_in_use(&self) -> usize {
        let jobs = [&self.persistence.saving, &self.persistence.rewriting];
        let syncing = self
            .links
            .replicas
            .lock()
            .iter()
            .filter(|replica| !replica.progress.lock().is_online)
            .count();
        syncing
            + jobs
                .iter()
                .filter(|job| job.status().running_since.is_some())
                .count()
    }
}
