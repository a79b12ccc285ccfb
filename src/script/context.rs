//! What the native functions of one engine share.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;

use super::json_settings::JsonSettings;
use super::lent::Lent;
use super::lua::{self, Host, Kept, LuaError, LuaResult};
use super::watchdog::Watch;
use crate::resp::{OwnedArgs, Protocol, Reply};

pub type Lua<'a> = lua::Lua<'a, Context>;
pub type Library = &'static [(&'static str, lua::Native<Context>)];

/// Marks an error that `INFO errorstats` has already counted, under Redis's name for that.
pub const COUNTED: &str = "ignore_error_stats_update";

/// What Redis's one interpreter remembers from script to script.
#[derive(Default)]
pub struct Lasting {
    pub json: Mutex<JsonSettings>,
    pub random: AtomicU64,
}

pub struct Context {
    pub lasting: Arc<Lasting>,
    pub watch: Watch,
    pub dispatch: Lent,
    /// The globals that scripts see.
    pub environment: Cell<Kept>,
    /// Each read-only table, with the one behind it that has its contents.
    pub read_only: RefCell<Vec<(usize, Kept)>>,
    /// Buffers for `redis.call`.
    pub request: RefCell<OwnedArgs>,
    pub reply: RefCell<Reply>,
    pub run: Run,
}

/// What lasts for one run of a script.
#[derive(Default)]
pub struct Run {
    /// What the script chose with `redis.setresp`.
    pub protocol: Cell<Protocol>,
    /// The script's line when it failed.
    pub failed_at: Cell<Option<i32>>,
    /// Its own copies of what is [`Lasting`], so that no script beside it can disturb them.
    pub json: Cell<Option<JsonSettings>>,
    pub has_changed_json: Cell<bool>,
    pub random: Cell<Option<u64>>,
}

impl Host for Context {
    #[inline]
    fn interrupt(lua: &mut Lua) -> LuaResult<()> {
        lua.host()
            .watch
            .check()
            .map_err(|killed| refusal(lua, killed))
    }
}

/// Pushes an error in the form that Redis's own functions give it.
pub fn refusal(lua: &mut Lua, text: impl std::fmt::Display) -> LuaError {
    lua.push_text(format!("ERR {text}"));
    lua.wrap("err");
    LuaError::Pushed
}
