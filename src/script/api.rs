//! The `redis` table.

use smallvec::SmallVec;

use super::arguments::{NO_VALUES, ONE_VALUE, Text, truncate};
use super::cache::Sha;
use super::context::{COUNTED, Context, Lua, Natives, Purpose, refusal};
use super::convert::push_reply;
use super::lent::Intent;
use super::lua::{Host, Kind, LuaError, LuaResult, Word};
use crate::resp::{Args, Protocol, REDIS_VERSION, Reply};
use crate::text::{DoubleText, quoted};

/// `redis.REPL_ALL`.
const REPLICATE_TO_ALL: i32 = 3;

const LOG_LEVELS: [&str; 4] = ["LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"];
const REPLICATION_TARGETS: [(&str, i32); 5] = [
    ("REPL_NONE", 0),
    ("REPL_AOF", 1),
    ("REPL_SLAVE", 2),
    ("REPL_REPLICA", 2),
    ("REPL_ALL", REPLICATE_TO_ALL),
];
const REDIS_VERSION_NUMBER: i32 = 0x08_08_00;

const FUNCTIONS: Natives = &[
    ("call", call),
    ("pcall", protected_call),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
    ("sha1hex", sha1hex),
    ("setresp", setresp),
    ("set_repl", set_repl),
    ("acl_check_cmd", acl_check_cmd),
];

const ONLY_IN_SCRIPTS: Natives = &[
    // Effects are always replicated.
    ("replicate_commands", |lua| answer(lua, true)),
    // Outside a debugger these do nothing.
    ("breakpoint", |lua| answer(lua, false)),
    ("debug", |_| NO_VALUES),
];

/// The part that a function library has while it loads.
pub fn push_loading_library(lua: &mut Lua) {
    lua.push_table(0);
    lua.set_functions(&[("log", log)]);
    for (level, name) in (0..).zip(LOG_LEVELS) {
        lua.push_number(f64::from(level));
        lua.set_field(-2, name);
    }
    lua.push_number(REDIS_VERSION_NUMBER.into());
    lua.set_field(-2, "REDIS_VERSION_NUM");
    lua.push_text(REDIS_VERSION);
    lua.set_field(-2, "REDIS_VERSION");
}

pub fn push_library(lua: &mut Lua) {
    push_loading_library(lua);
    lua.set_functions(FUNCTIONS);
    if lua.host().purpose == Purpose::Scripts {
        lua.set_functions(ONLY_IN_SCRIPTS);
    }
    for (name, number) in REPLICATION_TARGETS {
        lua.push_number(number.into());
        lua.set_field(-2, name);
    }
}

fn answer(lua: &mut Lua, truth: bool) -> LuaResult {
    lua.push_boolean(truth);
    ONE_VALUE
}

/// Has the command on the stack dealt with, whose words it reads where they lie. Returns `false`
/// if one is neither a string nor a number.
#[inline(always)]
fn dispatch(lua: &Lua, intent: Intent, reply: &mut Reply) -> LuaResult<bool> {
    let mut numbers = SmallVec::<[_; 4]>::new();
    let mut words = SmallVec::<[&[u8]; 16]>::new();
    let mut bytes = 0;
    for word in lua.words() {
        let text = match word {
            Word::Text(text) => text,
            Word::Number(number) => {
                // Adding zero turns -0 into 0.
                numbers.push((words.len(), DoubleText::new(number + 0.0)));
                &[]
            }
            Word::Other => return Ok(false),
        };
        bytes += text.len();
        words.push(text);
    }
    for (position, text) in &numbers {
        words[*position] = text;
    }
    // One long string may stand for any number of words.
    lua.check_memory(bytes / 2)?;
    lua.host().dispatch.call(intent, Args::new(&words), reply);
    Ok(true)
}

fn call(lua: &mut Lua) -> LuaResult {
    send(lua, Intent::Run)
}

fn acl_check_cmd(lua: &mut Lua) -> LuaResult {
    send(lua, Intent::Check)?;
    let is_allowed = lua.number(-1) == Some(1.0);
    answer(lua, is_allowed)
}

#[inline(always)]
fn send(lua: &mut Lua, intent: Intent) -> LuaResult {
    Context::interrupt(lua)?;
    let context = lua.host();
    if lua.top() == 0 {
        return Err(refusal(
            lua,
            "Please specify at least one argument for this redis lib call",
        ));
    }
    let mut reply = context.reply.borrow_mut();
    reply.reset(context.run.protocol.get());
    if !dispatch(lua, intent, &mut reply)? {
        return Err(refusal(
            lua,
            "Lua redis lib command arguments must be strings or integers",
        ));
    }
    lua.pop(lua.top());
    lua.check_memory(reply.len())?;
    let mut bytes = reply.flatten();
    let has_failed = bytes.first() == Some(&b'-');
    push_reply(lua, &mut bytes)?;
    if has_failed {
        lua.push_boolean(true);
        lua.set_field(-2, COUNTED);
        return Err(LuaError::Pushed);
    }
    ONE_VALUE
}

fn protected_call(lua: &mut Lua) -> LuaResult {
    match call(lua) {
        Err(LuaError::Pushed) if !lua.host().watch.is_killed() => ONE_VALUE,
        outcome => outcome,
    }
}

/// Returns `{tag = text}`, where `make` gives the text from the one argument.
fn tagged_reply(lua: &mut Lua, tag: &str, make: fn(&str) -> String) -> LuaResult {
    if lua.top() == 1 && lua.kind(1) == Kind::String {
        let text = make(&String::from_utf8_lossy(&lua.text_argument(1)?));
        lua.push_text(text);
        lua.wrap(tag);
    } else {
        refusal(lua, "wrong number or type of arguments");
    }
    ONE_VALUE
}

fn error_reply(lua: &mut Lua) -> LuaResult {
    tagged_reply(lua, "err", |text| {
        let text = text.strip_prefix('-').unwrap_or(text);
        let (code, message) = text.split_once(' ').unwrap_or(("ERR", text));
        format!("{code} {}", message.trim_matches(['\r', '\n']))
    })
}

fn status_reply(lua: &mut Lua) -> LuaResult {
    tagged_reply(lua, "ok", str::to_owned)
}

fn sha1hex(lua: &mut Lua) -> LuaResult {
    if lua.top() != 1 {
        return Err(refusal(lua, "wrong number of arguments"));
    }
    let sha = Sha::of(lua.text(1).unwrap_or_default());
    lua.return_text(sha.to_string())
}

fn log(lua: &mut Lua) -> LuaResult {
    if lua.top() < 2 {
        return Err(refusal(lua, "redis.log() requires two arguments or more."));
    }
    let Some(level) = lua.number(1) else {
        return Err(refusal(lua, "First argument must be a number (log level)."));
    };
    let mut line = Text::new();
    for position in 2..=lua.top() {
        if let Some(word) = lua.text(position) {
            line.extend((position > 2).then_some(b' '));
            line.extend_from_slice(word);
        }
        lua.check_memory(line.len())?;
    }
    match truncate(level) {
        0 => tracing::trace!("Script: {}", quoted(&line)),
        1 => tracing::debug!("Script: {}", quoted(&line)),
        2 => tracing::info!("Script: {}", quoted(&line)),
        3 => tracing::warn!("Script: {}", quoted(&line)),
        _ => return Err(refusal(lua, "Invalid log level.")),
    }
    NO_VALUES
}

fn only_integer(lua: &mut Lua, function: &str) -> LuaResult<i32> {
    if lua.top() != 1 {
        return Err(refusal(
            lua,
            format_args!("redis.{function}() requires one argument."),
        ));
    }
    Ok(lua.number(1).unwrap_or(0.0) as i32)
}

fn setresp(lua: &mut Lua) -> LuaResult {
    let protocol = match only_integer(lua, "setresp")? {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => return Err(refusal(lua, "RESP version must be 2 or 3.")),
    };
    lua.host().run.protocol.set(protocol);
    NO_VALUES
}

fn set_repl(lua: &mut Lua) -> LuaResult {
    let complaint = match only_integer(lua, "set_repl")? {
        REPLICATE_TO_ALL => return NO_VALUES,
        0..REPLICATE_TO_ALL => {
            "Every write is logged and replicated, so only REPL_ALL is supported."
        }
        _ => "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
    };
    Err(refusal(lua, complaint))
}
