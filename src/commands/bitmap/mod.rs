//! Strings as bitmaps.

mod algebra;
mod bits;
mod fields;
mod portable;
mod prefetch;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Bitmaps", "bitmap", Categories::BITMAP),
    rows: &[bits::ROWS, fields::ROWS, algebra::ROWS],
};
