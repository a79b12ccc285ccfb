//! Running the server.

mod config;
mod debug;
mod diagnostics;
mod hotkeys;
mod info;
mod latency;
mod memory;
mod persistence;
mod replication;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Server", "server", Categories::empty()),
    rows: &[
        info::ROWS,
        config::ROWS,
        diagnostics::ROWS,
        debug::ROWS,
        memory::ROWS,
        latency::ROWS,
        hotkeys::ROWS,
        persistence::ROWS,
        replication::ROWS,
    ],
};
