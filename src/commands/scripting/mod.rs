//! Running and managing Lua scripts.

mod eval;
mod functions;
mod manage;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Scripts", "scripting", Categories::SCRIPTING),
    rows: &[eval::ROWS, manage::ROWS, functions::ROWS],
};
