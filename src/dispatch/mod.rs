//! From a parsed request to its reply.
//!
//! A `session` finds each request's `spec` in the `catalog`. Its `batch` passes the request through
//! `admission`, locks its keys, and has `execute` run its handler. A pipeline's stretches of short
//! commands have quicker ways, in `glances` and `streaks`. The rows and handlers themselves are in `commands`.

pub mod admission;
pub mod approach;
pub mod args;
mod batch;
pub mod call;
pub mod catalog;
pub mod client_state;
pub mod edits;
pub mod error;
pub mod execute;
mod glances;
pub mod interruption;
pub mod key_spec;
pub mod locking;
mod lookahead;
mod names;
mod observe;
pub mod permission;
pub mod replay;
mod resolution;
pub mod scripts;
pub mod session;
mod simple;
pub mod spec;
mod streaks;
pub mod table;
pub mod transaction;
mod trials;
mod unsupported;
mod whole_transaction;
