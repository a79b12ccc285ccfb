//! From a parsed request to its reply.
//!
//! `dispatch` finds the request's row in the `catalog`, passes it through `admission`, locks the
//! row's keys, and has `call` run the row's handler. The rows and handlers are in `families`.

mod admission;
mod call;
mod caller;
mod catalog;
mod dispatch;
mod error;
mod families;
mod lookahead;
mod observe;
mod reference;
mod replay;
mod row;
mod syntax;

pub use caller::{BlockedPop, Interruption, SyncRequest, Waiting};
pub use catalog::Catalog;
pub use dispatch::Session;
pub use families::catalog;
pub use reference::reference;
pub use replay::{ReplayError, Replayer};
