//! Strings.

mod counters;
mod parts;
pub mod prefetch;
mod values;

use super::prelude::*;
pub use parts::clamp_range;

pub const FAMILY: Family = Family {
    group: Group::new("Strings", "string", Categories::STRING),
    rows: &[values::ROWS, parts::ROWS, counters::ROWS],
};
