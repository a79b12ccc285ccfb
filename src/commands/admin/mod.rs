//! Running the server.

mod config;
mod diagnostics;
mod info;
mod persistence;
mod replication;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Server", "server", Categories::empty()),
    rows: &[
        info::ROWS,
        config::ROWS,
        diagnostics::ROWS,
        persistence::ROWS,
        replication::ROWS,
    ],
};
