//! Lists.

mod ends;
mod inside;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Lists", "list", Categories::LIST),
    rows: &[ends::ROWS, inside::ROWS],
};
