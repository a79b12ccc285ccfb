//! A client's own connection.

mod caching;
mod client;
mod handshake;
mod introspection;
mod syntax;
mod transactions;
mod waiting;

use super::prelude::*;
pub use client::checked_name;

pub const TRANSACTIONS: Family = Family {
    group: Group::new("Transactions", "transactions", Categories::TRANSACTION),
    rows: &[transactions::ROWS],
};

pub const FAMILY: Family = Family {
    group: Group::new("Connections", "connection", Categories::CONNECTION),
    rows: &[
        handshake::ROWS,
        client::ROWS,
        caching::ROWS,
        introspection::ROWS,
        waiting::ROWS,
    ],
};
