//! Strings, which are also bitmaps. However one is stored, it reads as Redis's bytes and length.

mod algebra;
#[cfg(test)]
mod algebra_tests;
#[cfg(test)]
mod analytics_tests;
mod bits;
mod cohorts;
mod combine;
mod compact;
mod edges;
mod exchange;
mod expression;
mod field;
mod flat;
mod folding;
mod group;
pub mod hyperloglog;
pub mod kernels;
mod lcs;
mod listed;
mod lookups;
mod marking;
mod masked;
mod owned_page;
mod page;
mod paged;
mod painting;
mod planes;
mod query;
mod rdb;
mod reading;
mod registers;
mod shortcuts;
mod sieve;
mod sources;
mod sparse_runs;
mod tally;
#[cfg(test)]
mod tests;
mod writing;

pub use algebra::BitOp;
pub use cohorts::{Funnel, Measure};
pub use exchange::RoaringError;
pub use expression::{Expression, ExpressionError};
pub use field::{Field, Overflow};
pub use lcs::{Lcs, MAX_LCS_CELLS};
pub use query::Query;
pub use sources::Sources;

use super::{Form, View};
use crate::memory::{Pages, SharedVec};
use paged::Paged;

pub type Str = Form<Paged>;
pub type StrRef<'a> = View<'a, Paged>;

/// The storage of one or more pages that are not dense.
type Words = SharedVec<u16, Pages>;
