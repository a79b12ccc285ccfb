//! What memory is used for.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Node;
use crate::clients::Census;
use crate::memory::{self, AllocatorStats};
use crate::system;

/// Asking the kernel and the allocator takes longer than all the rest of `INFO` does.
const SAMPLE_LIFE: Duration = Duration::from_millis(10);

/// The resident memory and the allocator's totals, of just now or a moment ago.
fn sample() -> (usize, Option<AllocatorStats>) {
    static LATEST: Mutex<Option<(Instant, usize, Option<AllocatorStats>)>> = Mutex::new(None);
    let mut latest = LATEST.lock();
    latest.take_if(|(taken, ..)| taken.elapsed() > SAMPLE_LIFE);
    let take = || {
        (
            Instant::now(),
            system::resident_memory(),
            AllocatorStats::read(),
        )
    };
    let (_, resident, allocator) = *latest.get_or_insert_with(take);
    (resident, allocator)
}

pub struct MemoryUse {
    pub used: usize,
    pub peak: usize,
    pub resident: usize,
    pub allocator: Option<AllocatorStats>,
    pub startup: usize,
    pub log: usize,
    pub backlog: usize,
    pub clients: usize,
    pub scripts: usize,
    pub functions: usize,
}

impl MemoryUse {
    pub fn overhead(&self) -> usize {
        self.used.min(
            self.startup + self.log + self.backlog + self.clients + self.scripts + self.functions,
        )
    }

    pub fn dataset(&self) -> usize {
        self.used - self.overhead()
    }

    pub fn dataset_percentage(&self) -> f64 {
        self.dataset() as f64 * 100.0 / self.used.saturating_sub(self.startup).max(1) as f64
    }

    pub fn peak_percentage(&self) -> f64 {
        self.used as f64 * 100.0 / self.peak as f64
    }
}

impl Node {
    pub fn memory_use(&self, clients: Census) -> MemoryUse {
        let (log, backlog) = self.keyspace.journal.memory();
        let used = memory::used();
        let (resident, allocator) = sample();
        MemoryUse {
            used,
            peak: self.stats.peak_memory().max(used),
            resident,
            allocator,
            startup: self.startup_memory,
            log,
            backlog,
            clients: clients.memory,
            scripts: self.scripts.used_memory(),
            functions: self.scripts.functions.used_memory(),
        }
    }
}
