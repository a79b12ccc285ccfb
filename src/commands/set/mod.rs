//! Sets.

mod algebra;
mod members;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Sets", "set", Categories::SET),
    rows: &[members::ROWS, algebra::ROWS],
};
