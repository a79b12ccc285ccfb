//! Lua's own functions, where stock Lua 5.1 is unsafe or Redis has changed them.

use std::ffi::CString;

use super::arguments::{ONE_VALUE, check, located};
use super::context::{Lua, Natives};
use super::lua::{Kind, LuaError, LuaResult, Returns};
use super::read_only::{guard_reader, guard_writer};
use crate::text::c_string;

/// Lua 5.1's matcher recurses for each item of a pattern, and never checks the stack.
const LONGEST_PATTERN: usize = 20_000;

pub const BASE: Natives = &[
    ("pcall", pcall),
    ("xpcall", xpcall),
    ("unpack", unpack),
    ("load", load),
    ("loadstring", loadstring),
    ("collectgarbage", collectgarbage),
    ("rawget", guard_reader),
    ("next", guard_reader),
    ("rawset", guard_writer),
    ("setmetatable", guard_writer),
];

pub const STRING: Natives = &[
    ("find", |lua| {
        if lua.is_true(4) {
            Ok(Returns::AsOriginal)
        } else {
            check_pattern(lua)
        }
    }),
    ("gfind", check_pattern),
    ("gmatch", check_pattern),
    ("gsub", check_pattern),
    ("match", check_pattern),
    ("rep", repeat),
];

pub const TABLE: Natives = &[("insert", insert), ("concat", concat)];

fn check_pattern(lua: &mut Lua) -> LuaResult {
    if lua.kind(2) == Kind::String
        && lua
            .text(2)
            .is_some_and(|pattern| pattern.len() > LONGEST_PATTERN)
    {
        return Err(LuaError::Plain("pattern too complex".into()));
    }
    Ok(Returns::AsOriginal)
}

/// Lua would go through every repeat of nothing, or fill its memory first, and cannot be killed meanwhile.
fn repeat(lua: &mut Lua) -> LuaResult {
    if let Some(len) = lua.text(1).map(<[u8]>::len) {
        let count = lua.int_argument(2)?.max(0) as usize;
        lua.check_memory(len * count)?;
        if len == 0 {
            return lua.return_text("");
        }
    }
    Ok(Returns::AsOriginal)
}

/// Lua shifts every position down to the one given, even billions that lie below 1.
fn insert(lua: &mut Lua) -> LuaResult {
    const LOWEST_POSITION: i32 = -1_000_000;
    if lua.top() == 3 && lua.kind(1) == Kind::Table {
        check(
            lua.int_argument(2)? >= LOWEST_POSITION,
            2,
            "position out of bounds",
        )?;
    }
    guard_writer(lua)
}

/// Lua's arithmetic on the lowest index overflows.
fn concat(lua: &mut Lua) -> LuaResult {
    let has_separator =
        lua.kind(2).is_missing() || matches!(lua.kind(2), Kind::String | Kind::Number);
    if lua.kind(1) == Kind::Table && has_separator {
        check(
            lua.int_argument_or(3, 1)? > i32::MIN,
            3,
            "position out of bounds",
        )?;
    }
    Ok(Returns::AsOriginal)
}

/// Settings of the collector would outlast the script, so it may only ask for a collection or a count.
fn collectgarbage(lua: &mut Lua) -> LuaResult {
    match lua.text(1) {
        Some(b"stop" | b"restart") => lua.return_number(0),
        Some(b"setpause" | b"setstepmul") => lua.return_number(200),
        _ => Ok(Returns::AsOriginal),
    }
}

/// Lua's own is quicker, but counts in 32 bits, which overflow at either end.
fn unpack(lua: &mut Lua) -> LuaResult {
    lua.expect(1, Kind::Table)?;
    let first = lua.int_argument_or(2, 1)?;
    let last = lua.int_argument_or(3, lua.len(1) as i32)?;
    let count = (i64::from(last) - i64::from(first) + 1).max(0) as usize;
    if !lua.reserve(count) {
        return Err(located("too many results to unpack"));
    }
    if first > i32::MIN && last < i32::MAX && count > 0 {
        return Ok(Returns::AsOriginal);
    }
    for index in first..=last {
        lua.get_index(1, index);
    }
    Ok(Returns::Values(count as i32))
}

/// As in Redis, it gives the text of `{err = text}`.
fn pcall(lua: &mut Lua) -> LuaResult {
    // The first value that is returned goes in first, since the results may fill the stack.
    let given = lua.top();
    lua.push_boolean(true);
    lua.insert(1);
    if given == 0 {
        lua.push_nil();
    }
    if lua.call(lua.top() - 2, true, None).is_err() {
        lua.push_boolean(false);
        lua.replace(1);
        if lua.kind(2) == Kind::Table
            && let Some(text) = lua.text_field(2, "err")
        {
            lua.push_text(text);
            lua.replace(2);
        }
    }
    Ok(Returns::Values(lua.top()))
}

/// A handler runs where nothing could stop it, if the error is that the script was killed.
fn xpcall(lua: &mut Lua) -> LuaResult {
    if lua.kind(2) == Kind::Function {
        lua.push_copy(2);
        lua.push_closure(|lua| {
            if !lua.host().watch.is_killed() {
                lua.push_upvalue();
                lua.insert(1);
                if lua.call(lua.top() - 1, false, None).is_err() {
                    lua.push_text("error in error handling");
                }
            }
            ONE_VALUE
        });
        lua.replace(2);
    }
    Ok(Returns::AsOriginal)
}

/// Returns the function, or nil and a message. The second argument names it.
fn compile(lua: &mut Lua, source: &[u8], default_name: &[u8]) -> LuaResult {
    let name = if lua.kind(2).is_missing() {
        default_name.into()
    } else {
        lua.text_argument(2)?
    };
    let name = CString::new(c_string(&name)).expect("it has no zero");
    match lua.compile(source, &name, lua.host().environment.get()) {
        Ok(()) => ONE_VALUE,
        Err(_) => nil_and_message(lua),
    }
}

fn nil_and_message(lua: &mut Lua) -> LuaResult {
    lua.push_nil();
    lua.insert(-2);
    Ok(Returns::Values(2))
}

fn loadstring(lua: &mut Lua) -> LuaResult {
    let source = lua.text_argument(1)?;
    compile(lua, &source, &source)
}

/// The whole source is read first, so that no code runs in the middle of the parser.
fn load(lua: &mut Lua) -> LuaResult {
    lua.expect(1, Kind::Function)?;
    let mut source = Vec::new();
    loop {
        lua.push_copy(1);
        if lua.call(0, false, None).is_err() {
            return nil_and_message(lua);
        }
        match (lua.kind(-1), lua.text(-1)) {
            (Kind::Nil, _) | (_, Some([])) => break,
            (_, Some(piece)) => source.extend_from_slice(piece),
            (_, None) => {
                lua.push_text("reader function must return a string");
                return nil_and_message(lua);
            }
        }
        lua.pop(1);
        lua.check_memory(source.len())?;
    }
    lua.pop(1);
    compile(lua, &source, b"=(load)")
}
