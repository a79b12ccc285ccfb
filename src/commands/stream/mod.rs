//! Streams.

mod access;
mod adding;
mod claiming;
mod delivery;
mod entries;
mod groups;
mod ids;
mod info;
mod pending;
mod reading;
mod trimming;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Streams", "stream", Categories::STREAM),
    rows: &[
        adding::ROWS,
        entries::ROWS,
        trimming::ROWS,
        reading::ROWS,
        pending::ROWS,
        claiming::ROWS,
        groups::ROWS,
        info::ROWS,
    ],
};
