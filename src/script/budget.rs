//! Bounds on turning a Lua value into bytes. Tables that share parts can describe far more than
//! they hold.

use mlua::Lua;

/// As in Redis's `cjson`.
pub const MAX_DEPTH: usize = 1000;
/// What sharing may add to what the interpreter's memory could hold outright.
const SPARE_VALUES: usize = 1_000_000;
const SPARE_BYTES: usize = 256 << 20;
const BYTES_PER_VALUE: usize = 16;
/// JSON's longest escape.
const GROWTH: usize = 6;

pub struct Budget {
    values: usize,
    bytes: usize,
}

impl Budget {
    pub fn new(lua: &Lua) -> Self {
        let held = lua.used_memory();
        Self {
            values: SPARE_VALUES + held / BYTES_PER_VALUE,
            bytes: SPARE_BYTES + held * GROWTH,
        }
    }

    /// Counts one more value, with `written` bytes out so far.
    pub fn spend(&mut self, written: usize) -> mlua::Result<()> {
        match self.values.checked_sub(1).filter(|_| written <= self.bytes) {
            Some(left) => self.values = left,
            None => {
                return Err(mlua::Error::runtime(
                    "the value repeats its parts too often to be written out",
                ));
            }
        }
        Ok(())
    }
}
