//! Keys and databases, whatever they hold.

mod databases;
mod expiry;
mod generic;
mod listing;
mod migrate;
mod objects;
mod sort;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Keys", "generic", Categories::KEYSPACE),
    rows: &[
        generic::ROWS,
        expiry::ROWS,
        listing::ROWS,
        databases::ROWS,
        objects::ROWS,
        migrate::ROWS,
    ],
};

pub const SORTING: Family = Family {
    group: Group::new(
        "Sorting",
        "generic",
        Categories::SET
            .union(Categories::SORTEDSET)
            .union(Categories::LIST),
    ),
    rows: &[sort::ROWS],
};
