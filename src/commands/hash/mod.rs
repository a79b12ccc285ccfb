//! Hashes. Each command first removes the expired fields, or overlooks them where it may not.

mod access;
mod expiry;
mod options;
mod reads;
mod writes;

use super::prelude::*;

pub use access::read as read_hash;

pub const FAMILY: Family = Family {
    group: Group::new("Hashes", "hash", Categories::HASH),
    rows: &[writes::ROWS, reads::ROWS, expiry::ROWS],
};
