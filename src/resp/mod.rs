//! The wire protocol: requests in, replies out.

mod args;
mod reply;
mod request;

pub use args::{Args, OwnedArgs};
pub use reply::{Protocol, Reply, encode_command};
pub use request::{Limits, ProtocolError, Requests};
