//! The command table. Each file has one family's rows, followed by their handlers.

mod bitfield;
mod bitmap_algebra;
mod bitmaps;
mod clients;
mod config;
mod connection;
mod container;
mod counters;
mod databases;
mod deadline;
mod diagnostics;
mod expiry;
mod hyperloglog;
mod info;
mod introspection;
mod keys;
mod objects;
mod persistence;
mod pubsub;
mod replication;
mod scanning;
mod scripts;
mod string_parts;
mod strings;
mod transactions;
mod zset_algebra;
mod zset_members;
mod zset_pops;
mod zset_ranges;
mod zset_replies;

use super::catalog::{Catalog, UnknownRename};
use super::row::{Command, Group};

const TABLE: &[(Group, &[&[Command]])] = &[
    (
        Group::new("Sorted sets", "sorted-set", "sortedset"),
        &[
            zset_members::ROWS,
            zset_ranges::ROWS,
            zset_algebra::ROWS,
            zset_pops::ROWS,
            scanning::ZSET_ROWS,
        ],
    ),
    (
        Group::new("Bitmaps", "bitmap", "bitmap"),
        &[bitmaps::ROWS, bitfield::ROWS, bitmap_algebra::ROWS],
    ),
    (
        Group::new("Strings", "string", "string"),
        &[strings::ROWS, string_parts::ROWS, counters::ROWS],
    ),
    (
        Group::new("HyperLogLog", "hyperloglog", "hyperloglog"),
        &[hyperloglog::ROWS],
    ),
    (
        Group::new("Keys", "generic", "keyspace"),
        &[
            keys::ROWS,
            expiry::ROWS,
            scanning::KEY_ROWS,
            databases::ROWS,
            objects::ROWS,
        ],
    ),
    (
        Group::new("Transactions", "transactions", "transaction"),
        &[transactions::ROWS],
    ),
    (
        Group::new("Scripts", "scripting", "scripting"),
        &[scripts::ROWS],
    ),
    (
        Group::new("Publish and subscribe", "pubsub", "pubsub"),
        &[pubsub::ROWS],
    ),
    (
        Group::new("Connections", "connection", "connection"),
        &[
            connection::ROWS,
            clients::ROWS,
            introspection::ROWS,
            replication::WAIT_ROWS,
        ],
    ),
    (
        Group::new("Server", "server", ""),
        &[
            info::ROWS,
            config::ROWS,
            diagnostics::ROWS,
            persistence::ROWS,
            replication::ROWS,
        ],
    ),
];

/// The table, with `rename-command` applied.
pub fn catalog(renames: &[(String, String)]) -> Result<&'static Catalog, UnknownRename> {
    Catalog::new(TABLE, renames)
}
