//! Bounds on turning a Lua value into bytes. Tables that share parts can describe far more than
//! they hold.

use super::context::Lua;
use super::lua::{LuaError, LuaResult};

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
    #[inline]
    pub fn new(lua: &Lua) -> Self {
        let held = lua.used_memory();
        Self {
            values: SPARE_VALUES + held / BYTES_PER_VALUE,
            bytes: SPARE_BYTES + held * GROWTH,
        }
    }

    /// Counts one more value, with `written` bytes out so far.
    #[inline]
    pub fn spend(&mut self, written: usize) -> LuaResult<()> {
        if self.values == 0 || written > self.bytes {
            return Err(LuaError::Plain(
                "the value repeats its parts too often to be written out".into(),
            ));
        }
        self.values -= 1;
        Ok(())
    }
}
