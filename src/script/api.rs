//! The `redis` table.

use std::cell::{Cell, RefCell};

use mlua::{Lua, MultiValue, Result, Table, Value};

use super::convert::{number_of, reply_to_lua, tagged};
use super::{Dispatch, ScriptError, Sha, Watchdog};
use crate::resp::{OwnedArgs, Protocol, Reply};
use crate::text::{DoubleText, quoted};

/// `redis.REPL_ALL`.
const REPLICATE_TO_ALL: i64 = 3;

fn refusal(text: &str) -> mlua::Error {
    mlua::Error::runtime(text)
}

/// What `redis.call` and `redis.pcall` use during one run.
pub struct Bridge<'a> {
    pub dispatch: RefCell<Dispatch<'a>>,
    pub watchdog: &'a Watchdog,
    pub memory_limit: usize,
}

impl Bridge<'_> {
    /// An error reply becomes a Lua error.
    pub fn call(&self, lua: &Lua, arguments: MultiValue) -> Result<Value> {
        self.watchdog.check()?;
        let mut request = OwnedArgs::default();
        for argument in arguments {
            match (&argument, number_of(&argument)) {
                (Value::String(text), _) if request.memory() <= self.memory_limit => {
                    request.push(&text.as_bytes())
                }
                (Value::String(_), _) => return Err(refusal("not enough memory")),
                (Value::Integer(number), _) => {
                    request.push(itoa::Buffer::new().format(*number).as_bytes())
                }
                (_, Some(number)) => request.push(&DoubleText::new(number)),
                _ => {
                    return Err(refusal(
                        "Lua redis lib command arguments must be strings or integers",
                    ));
                }
            }
        }
        if request.args().is_empty() {
            return Err(refusal(
                "Please specify at least one argument for this redis lib call",
            ));
        }
        let mut reply = Reply::new(chosen_protocol(lua));
        self.dispatch.borrow_mut()(request.args(), &mut reply);
        if reply.len() > self.memory_limit {
            return Err(refusal("not enough memory"));
        }
        match &reply.into_bytes()[..] {
            [b'-', text @ .., _, _] => {
                Err(ScriptError(String::from_utf8_lossy(text).into()).into())
            }
            mut bytes => reply_to_lua(lua, &mut bytes),
        }
    }

    /// An error reply becomes a table.
    pub fn protected_call(&self, lua: &Lua, arguments: MultiValue) -> Result<Value> {
        self.call(lua, arguments).or_else(|error| {
            self.watchdog.check()?;
            tagged(lua, "err", ScriptError::from(error).0)
        })
    }
}

pub fn chosen_protocol(lua: &Lua) -> Protocol {
    lua.app_data_ref::<Cell<Protocol>>()
        .map(|protocol| protocol.get())
        .unwrap_or_default()
}

pub fn choose_protocol(lua: &Lua, protocol: Protocol) {
    match lua.app_data_ref::<Cell<Protocol>>() {
        Some(chosen) => chosen.set(protocol),
        None => _ = lua.set_app_data(Cell::new(protocol)),
    }
}

/// Everything but `call` and `pcall`, which are made for each run.
pub fn library(lua: &Lua) -> Result<Table> {
    let redis = lua.create_table_from([
        ("LOG_DEBUG", 0),
        ("LOG_VERBOSE", 1),
        ("LOG_NOTICE", 2),
        ("LOG_WARNING", 3),
        ("REPL_NONE", 0),
        ("REPL_AOF", 1),
        ("REPL_SLAVE", 2),
        ("REPL_REPLICA", 2),
        ("REPL_ALL", REPLICATE_TO_ALL),
        ("REDIS_VERSION_NUM", 0x08_08_00),
    ])?;
    redis.raw_set("REDIS_VERSION", crate::resp::REDIS_VERSION)?;
    redis.raw_set("error_reply", lua.create_function(error_reply)?)?;
    redis.raw_set("status_reply", lua.create_function(status_reply)?)?;
    redis.raw_set("sha1hex", lua.create_function(sha1hex)?)?;
    redis.raw_set("log", lua.create_function(log)?)?;
    redis.raw_set("setresp", lua.create_function(setresp)?)?;
    redis.raw_set("set_repl", lua.create_function(set_repl)?)?;
    // Effects are always replicated, and the one user may run everything.
    redis.raw_set("replicate_commands", lua.create_function(|_, ()| Ok(true))?)?;
    redis.raw_set("acl_check_cmd", lua.create_function(|_, ()| Ok(true))?)?;
    Ok(redis)
}

fn with_text(
    lua: &Lua,
    arguments: MultiValue,
    make: impl FnOnce(String) -> Result<Value>,
) -> Result<Value> {
    match &arguments.into_vec()[..] {
        [Value::String(text)] => make(text.to_string_lossy()),
        _ => tagged(lua, "err", "ERR wrong number or type of arguments"),
    }
}

fn error_reply(lua: &Lua, arguments: MultiValue) -> Result<Value> {
    with_text(lua, arguments, |text| {
        let text = text.strip_prefix('-').unwrap_or(&text);
        let (code, message) = text.split_once(' ').unwrap_or(("ERR", text));
        tagged(
            lua,
            "err",
            format!("{code} {}", message.trim_matches(['\r', '\n'])),
        )
    })
}

fn status_reply(lua: &Lua, arguments: MultiValue) -> Result<Value> {
    with_text(lua, arguments, |text| tagged(lua, "ok", text))
}

fn sha1hex(lua: &Lua, arguments: MultiValue) -> Result<String> {
    let Ok([value]) = <[Value; 1]>::try_from(arguments.into_vec()) else {
        return Err(refusal("wrong number of arguments"));
    };
    Ok(lua
        .coerce_string(value)?
        .map_or_else(|| Sha::of(b""), |text| Sha::of(&text.as_bytes()))
        .to_string())
}

fn log(lua: &Lua, (level, words): (Value, MultiValue)) -> Result<()> {
    if words.is_empty() {
        return Err(refusal("redis.log() requires two arguments or more."));
    }
    let level = lua
        .coerce_number(level)?
        .ok_or_else(|| refusal("First argument must be a number (log level)."))?;
    let words = words
        .into_iter()
        .filter_map(|word| Some(lua.coerce_string(word).ok()??.as_bytes().to_vec()));
    let text = quoted(&words.collect::<Vec<_>>().join(&b' '));
    match level as i64 {
        0 => tracing::trace!("Script: {text}"),
        1 => tracing::debug!("Script: {text}"),
        2 => tracing::info!("Script: {text}"),
        3 => tracing::warn!("Script: {text}"),
        _ => return Err(refusal("Invalid log level.")),
    }
    Ok(())
}

fn setresp(lua: &Lua, version: Option<Value>) -> Result<()> {
    match lua
        .coerce_integer(version.ok_or_else(|| refusal("redis.setresp() requires one argument."))?)?
    {
        Some(2) => choose_protocol(lua, Protocol::Resp2),
        Some(3) => choose_protocol(lua, Protocol::Resp3),
        _ => return Err(refusal("RESP version must be 2 or 3.")),
    }
    Ok(())
}

fn set_repl(_: &Lua, targets: Option<i64>) -> Result<()> {
    let is_all = targets == Some(REPLICATE_TO_ALL);
    is_all.then_some(()).ok_or_else(|| {
        refusal("Every write is logged and replicated, so only REPL_ALL is supported.")
    })
}
