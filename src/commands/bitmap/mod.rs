//! Strings as bitmaps.

mod algebra;
mod analytics;
mod bits;
mod conversion;
mod fields;
mod ids;
mod portable;
mod sources;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Bitmaps", "bitmap", Categories::BITMAP),
    rows: &[
        bits::ROWS,
        fields::ROWS,
        algebra::ROWS,
        analytics::ROWS,
        ids::ROWS,
        conversion::ROWS,
    ],
};
