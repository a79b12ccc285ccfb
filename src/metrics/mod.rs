//! What the server counts and records about its own work.

mod durations;
mod hotkeys;
mod slowlog;
mod stats;

pub use durations::QUICK;
pub use hotkeys::{Cost, Hotkeys, Tally};
pub use slowlog::{Latency, SlowCommand, Slowlog};
pub use stats::{Count, Stats, ThreadStats, Total};
