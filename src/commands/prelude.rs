//! What nearly every file of commands uses.

pub use crate::config::Config;
pub use crate::dispatch::approach::{Approach, QUICK_TO_COPY, one_by_one};
pub use crate::dispatch::args::{Keyword, double, integer};
pub use crate::dispatch::call::Call;
pub use crate::dispatch::edits::{Edit, edit_each};
pub use crate::dispatch::error::{CommandError, Failure, Outcome, echo, ensure};
pub use crate::dispatch::key_spec::*;
pub use crate::dispatch::spec::{Categories, Command, Flags, Group};
pub(crate) use crate::dispatch::table::rows;
pub use crate::dispatch::table::{Family, Row};
pub use crate::keyspace::{Event, Key};
pub use crate::resp::{Args, Reply};
pub use crate::types::{Typed, ValueRef};
