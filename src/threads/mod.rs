//! How many of the runtime's threads serve: all of them, or one while the others rest.
//!
//! tokio wakes a second thread as soon as two connections are ready. For work that one thread keeps up
//! with, those wake-ups cost more than they give, and so does passing one hot value from core to core.

mod choice;
mod race;
mod resting;
mod steering;
mod stints;
mod tasks;

pub use steering::{Progress, Steering};
pub use tasks::{let_ready_tasks_run, resting, serves_alone, set_up, spawn, wait_for_lock};
