//! What the native functions of one engine share.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use parking_lot::Mutex;

use super::header::ScriptFlags;
use super::json_settings::JsonSettings;
use super::lent::Lent;
use super::lua::{self, Host, Kept, LuaError, LuaResult};
use super::watchdog::Watch;
use crate::resp::{Protocol, Reply};

pub type Lua<'a> = lua::Lua<'a, Context>;
pub type Natives = &'static [(&'static str, lua::Native<Context>)];

pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: ScriptFlags,
    pub(super) callback: Kept,
}

/// Marks an error that `INFO errorstats` has already counted, under Redis's name for that.
pub const COUNTED: &str = "ignore_error_stats_update";

/// What Redis's one interpreter remembers from script to script.
#[derive(Default)]
pub struct Lasting {
    pub json: Mutex<JsonSettings>,
    pub random: AtomicU64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Scripts,
    Functions,
}

impl Purpose {
    /// What error messages call the code.
    pub fn chunk_name(self) -> &'static CStr {
        match self {
            Self::Scripts => c"@user_script",
            Self::Functions => c"@user_function",
        }
    }
}

pub struct Context {
    pub purpose: Purpose,
    /// While a library loads: its functions so far, and when it has to be done.
    pub registered: RefCell<Option<Vec<Function>>>,
    pub load_deadline: Cell<Option<Instant>>,
    pub lasting: Arc<Lasting>,
    pub watch: Watch,
    pub dispatch: Lent,
    /// The globals that scripts see.
    pub environment: Cell<Kept>,
    /// Each read-only table, with the one behind it that has its contents.
    pub read_only: RefCell<Vec<(usize, Kept)>>,
    /// The buffer for the replies to `redis.call`.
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
        if lua
            .host()
            .load_deadline
            .get()
            .is_some_and(|deadline| Instant::now() > deadline)
        {
            return Err(refusal(lua, "FUNCTION LOAD timeout"));
        }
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
