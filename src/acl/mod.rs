//! Users and their rights, by Redis's rules. `dispatch::permission` holds requests against them.

mod commands;
mod denials;
mod selector;
mod user;
mod users;

pub use commands::{Categories, Vocabulary};
pub use denials::{Denial, Denials, Reason};
pub use selector::{Access, Selector};
pub use user::{RuleError, User};
pub use users::{DEFAULT_USER, Users};
