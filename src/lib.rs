//! Tallybit is a Redis-compatible server for sorted sets and string bitmaps.
//!
//! Its interface is the `tallybit` program: its commands, flags and directives. This library has
//! no stable items. `docs/design.md` explains the modules; each imports only from those before it.

// Blank lines keep the layers in this order.
mod system;

mod text;

mod memory;

mod table;

mod resp;

mod config;

mod transport;

mod value;

mod rdb;

mod journal;

mod keyspace;

mod persist;

mod script;

mod state;

mod command;

mod replication;

mod server;

#[doc(hidden)]
pub mod unstable;
