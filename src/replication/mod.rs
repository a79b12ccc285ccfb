//! Redis's replication protocol, from both ends. `docs/replication.md` describes the behaviour.

mod feed;
mod follow;
mod full_sync;
mod handshake;
mod link;

pub use feed::{drop_stale_replicas, feed};
pub use follow::follow_primaries;

/// The length of the mark that ends a snapshot whose size was not known in advance.
const EOF_MARK: usize = 40;
