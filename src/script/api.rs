//! The `redis` table.

use super::arguments::{NO_VALUES, ONE_VALUE};
use super::cache::Sha;
use super::context::{COUNTED, Context, Library, Lua, refusal};
use super::convert::push_reply;
use super::lua::{Host, Kind, LuaError, LuaResult};
use crate::resp::{OwnedArgs, Protocol, REDIS_VERSION};
use crate::text::{DoubleText, quoted};

/// `redis.REPL_ALL`.
const REPLICATE_TO_ALL: i32 = 3;

const CONSTANTS: [(&str, i32); 10] = [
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
];

const FUNCTIONS: Library = &[
    ("call", call),
    ("pcall", protected_call),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
    ("sha1hex", sha1hex),
    ("log", log),
    ("setresp", setresp),
    ("set_repl", set_repl),
    // Effects are always replicated, and the one user may run everything.
    ("replicate_commands", |lua| answer(lua, true)),
    ("acl_check_cmd", |lua| answer(lua, true)),
    // Outside a debugger these do nothing.
    ("breakpoint", |lua| answer(lua, false)),
    ("debug", |_| NO_VALUES),
];

pub fn push_library(lua: &mut Lua) {
    lua.push_table(0);
    lua.set_functions(FUNCTIONS);
    for (name, number) in CONSTANTS {
        lua.push_number(number.into());
        lua.set_field(-2, name);
    }
    lua.push_text(REDIS_VERSION);
    lua.set_field(-2, "REDIS_VERSION");
}

fn answer(lua: &mut Lua, truth: bool) -> LuaResult {
    lua.push_boolean(truth);
    ONE_VALUE
}

#[inline]
fn read_request(lua: &mut Lua, request: &mut OwnedArgs) -> LuaResult<()> {
    request.clear();
    if lua.top() == 0 {
        return Err(refusal(
            lua,
            "Please specify at least one argument for this redis lib call",
        ));
    }
    for position in 1..=lua.top() {
        match lua.kind(position) {
            Kind::String => request.push(lua.text(position).unwrap_or_default()),
            // Adding zero turns -0 into 0.
            Kind::Number => request.push(&DoubleText::new(lua.number_argument(position)? + 0.0)),
            _ => {
                return Err(refusal(
                    lua,
                    "Lua redis lib command arguments must be strings or integers",
                ));
            }
        }
        lua.check_memory(request.memory() / 2)?;
    }
    Ok(())
}

fn call(lua: &mut Lua) -> LuaResult {
    Context::interrupt(lua)?;
    let context = lua.host();
    let mut request = context.request.borrow_mut();
    read_request(lua, &mut request)?;
    lua.pop(lua.top());
    let mut reply = context.reply.borrow_mut();
    reply.reset(context.run.protocol.get());
    context.dispatch.call(request.args(), &mut reply);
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
    let mut line = Vec::new();
    for position in 2..=lua.top() {
        if let Some(word) = lua.text(position) {
            line.extend((position > 2).then_some(b' '));
            line.extend_from_slice(word);
        }
        lua.check_memory(line.len())?;
    }
    match level as i64 {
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
