//! What memory is used for.

use super::Node;
use crate::memory;
use crate::system;

pub struct MemoryUse {
    pub used: usize,
    pub peak: usize,
    pub resident: usize,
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
    pub fn memory_use(&self) -> MemoryUse {
        let (log, backlog) = self.keyspace.journal.memory();
        let used = memory::used();
        MemoryUse {
            used,
            peak: self.stats.peak_memory().max(used),
            resident: system::resident_memory(),
            startup: self.startup_memory,
            log,
            backlog,
            clients: self
                .clients
                .list()
                .iter()
                .map(|client| client.info.lock().memory())
                .sum(),
            scripts: self.scripts.used_memory(),
            functions: self.scripts.functions.used_memory(),
        }
    }
}
