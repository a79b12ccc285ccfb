//! What the server counts and records about its own work.

mod slowlog;
mod stats;

pub use slowlog::{Latency, SlowCommand, Slowlog};
pub use stats::{Count, Stats, ThreadStats, Total};
