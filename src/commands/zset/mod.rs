//! Sorted sets.

pub mod add_flags;
mod adding;
mod algebra;
mod members;
mod pops;
pub(super) mod prefetch;
mod ranges;
mod replies;
mod streaks;

use super::prelude::*;
pub use prefetch::first_member;
pub use ranges::parse_scores;
pub use replies::write_member;

pub const FAMILY: Family = Family {
    group: Group::new("Sorted sets", "sorted-set", Categories::SORTEDSET),
    rows: &[
        adding::ROWS,
        members::ROWS,
        ranges::ROWS,
        algebra::ROWS,
        pops::ROWS,
    ],
};
