//! Tallybit is a Redis-compatible server that specialises in sorted sets, bitmaps and sets of ids.
//!
//! Its interface is the `tallybit` program: its commands, flags and directives. This library has
//! no stable items. `docs/design.md` explains the modules; each imports only from those before it.

// Blank lines keep the layers in this order.
mod system;

mod threads;

mod text;

mod memory;

mod table;

mod resp;

mod config;

mod transport;

mod codec;

mod types;

mod rdb;

mod acl;

mod journal;

mod keyspace;

mod persist;

mod clients;

mod pubsub;

mod tracking;

mod metrics;

mod peers;

mod script;

mod node;

mod dispatch;

mod commands;

mod replication;

mod server;

#[doc(hidden)]
#[path = "testing/mod.rs"]
pub mod unstable;
