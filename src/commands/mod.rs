//! The commands. Each folder is a family, and each file has some rows, followed by their handlers.

mod blocking;
mod container;
mod deadline;
mod elements;
mod prelude;
mod scanning;

use crate::dispatch::catalog::UnknownRename;
use crate::dispatch::table::{CommandTable, Family};

mod acl;
mod admin;
mod bitmap;
mod cluster;
mod connection;
mod geo;
mod hash;
mod hyperloglog;
mod keys;
mod list;
mod pubsub;
mod scripting;
mod set;
mod stream;
mod string;
mod zset;

/// In the order of the manual.
const FAMILIES: &[Family] = &[
    zset::FAMILY,
    bitmap::FAMILY,
    set::FAMILY,
    hash::FAMILY,
    list::FAMILY,
    stream::FAMILY,
    geo::FAMILY,
    string::FAMILY,
    hyperloglog::FAMILY,
    keys::FAMILY,
    keys::SORTING,
    connection::TRANSACTIONS,
    scripting::FAMILY,
    pubsub::FAMILY,
    connection::FAMILY,
    acl::FAMILY,
    admin::FAMILY,
    cluster::FAMILY,
];

/// The table, with `rename-command` applied.
pub fn table(renames: &[(String, String)]) -> Result<&'static CommandTable, UnknownRename> {
    CommandTable::new(FAMILIES, renames)
}
