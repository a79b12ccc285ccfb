//! The wire protocol: requests in, replies out.

mod args;
mod numbers;
mod output;
mod reply;
mod request;
mod short;

pub use args::{Args, OwnedArgs, Words};
pub use output::{LONGEST_WRITE, Source, WORTH_LENDING};
pub use reply::{Doubles, Protocol, Reply, encode_command};
pub use request::{BatchWords, Limits, ProtocolError, Requests};
pub use short::{BATCH, Repeats};

/// The version of Redis whose replies these are. Clients switch features on by it.
pub const REDIS_VERSION: &str = "8.8.0";
