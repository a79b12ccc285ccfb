//! Places, kept in sorted sets.

mod places;
mod search;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Geo", "geo", Categories::GEO),
    rows: &[places::ROWS, search::ROWS],
};
