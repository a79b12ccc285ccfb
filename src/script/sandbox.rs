//! The environment that scripts see: a fixed set of names, none of them writable.

use super::arguments::located;
use super::context::{Lua, Natives};
use super::lua::{Kept, LuaResult};
use super::read_only::{contents_at, pairs, protect};
use super::{api, bit, fences, json, msgpack, random, structs};

/// What scripts get of Lua's base library, beside `pairs`.
const BASE_NAMES: [&str; 21] = [
    "_VERSION",
    "assert",
    "collectgarbage",
    "error",
    "gcinfo",
    "getmetatable",
    "ipairs",
    "load",
    "loadstring",
    "next",
    "pcall",
    "rawequal",
    "rawget",
    "rawset",
    "select",
    "setmetatable",
    "tonumber",
    "tostring",
    "type",
    "unpack",
    "xpcall",
];

/// The base functions that differ from Lua's only in how they treat a read-only table.
const GUARDED: [&str; 5] = ["next", "pairs", "rawget", "rawset", "setmetatable"];

/// Lua's own libraries, and ours, with the functions that we put in each.
const STANDARD: [(&str, Natives); 4] = [
    ("coroutine", &[]),
    ("math", random::FUNCTIONS),
    ("string", fences::STRING),
    ("table", fences::TABLE),
];
const ADDED: [(&str, Natives); 3] = [
    ("bit", bit::FUNCTIONS),
    ("cmsgpack", msgpack::FUNCTIONS),
    ("struct", structs::FUNCTIONS),
];

/// The names of all the tables among the globals, but for `_G`, `KEYS` and `ARGV`.
pub fn libraries() -> impl Iterator<Item = &'static str> {
    let with_functions = STANDARD.iter().chain(&ADDED).map(|&(name, _)| name);
    with_functions.chain(["redis", "cjson", "os"])
}

/// The places on the stack of Lua's own globals, and of the two kinds for scripts.
const ORIGINAL: i32 = 1;
const GLOBALS: i32 = 2;
const PLAIN: i32 = 3;

fn missing_global(lua: &mut Lua) -> LuaResult {
    Err(match lua.text(2) {
        Some(name) => located(format!(
            "Script attempted to access nonexistent global variable '{}'",
            String::from_utf8_lossy(name)
        )),
        None => located("Second argument to luaProtectedTableError must be a string or number"),
    })
}

/// Makes it an error to read a name that a table lacks.
pub fn refuse_missing_names(lua: &mut Lua, table: i32) {
    lua.push_native(missing_global);
    lua.wrap("__index");
    lua.set_metatable(table);
}

fn add_library(lua: &mut Lua, name: &str) {
    protect(lua);
    lua.set_field(GLOBALS, name);
}

/// The tables where `KEYS` and `ARGV` go.
pub struct Globals {
    /// The one behind the environment that any script may have.
    pub guarded: Kept,
    /// The environment of a script that cannot get hold of a library, and so needs no guards.
    pub plain: Kept,
}

/// Gives the plain globals whatever they lack of the others, and the libraries without their faces.
fn complete_plain(lua: &mut Lua) {
    for name in BASE_NAMES.into_iter().chain(libraries()) {
        if !GUARDED.contains(&name) {
            lua.get_field(GLOBALS, name);
            if let Some(contents) = contents_at(lua, -1) {
                lua.pop(1);
                lua.push_kept(contents);
            }
            lua.set_field(PLAIN, name);
        }
    }
    refuse_missing_names(lua, PLAIN);
}

/// Builds them on an empty stack.
pub fn build(lua: &mut Lua) -> Globals {
    lua.push_globals();
    lua.push_table(0);
    lua.push_table(0);
    for name in GUARDED {
        lua.get_field(ORIGINAL, name);
        lua.set_field(PLAIN, name);
    }
    lua.get_field(ORIGINAL, "next");
    lua.push_closure(pairs);
    lua.set_field(GLOBALS, "pairs");
    lua.push_globals();
    lua.set_functions(fences::BASE);
    lua.pop(1);
    for name in BASE_NAMES {
        lua.get_field(ORIGINAL, name);
        lua.set_field(GLOBALS, name);
    }

    for (name, functions) in STANDARD {
        lua.get_field(ORIGINAL, name);
        lua.set_functions(functions);
        add_library(lua, name);
    }
    for (name, functions) in ADDED {
        lua.push_table(0);
        lua.set_functions(functions);
        add_library(lua, name);
    }
    api::push_library(lua);
    add_library(lua, "redis");
    json::push_library(lua);
    add_library(lua, "cjson");
    lua.get_field(ORIGINAL, "os");
    lua.get_field(-1, "clock");
    lua.wrap("clock");
    add_library(lua, "os");

    // Every string shares one metatable, so scripts see only a read-only likeness of it.
    lua.push_text("");
    lua.push_metatable(-1);
    lua.get_field(GLOBALS, "string");
    lua.wrap("__index");
    protect(lua);
    lua.set_field(-2, "__metatable");

    complete_plain(lua);
    refuse_missing_names(lua, GLOBALS);
    lua.push_copy(GLOBALS);
    let guarded = protect(lua);
    lua.push_copy(-1);
    lua.set_field(GLOBALS, "_G");
    let environment = lua.keep();
    lua.host().environment.set(environment);
    lua.push_copy(PLAIN);
    Globals {
        guarded,
        plain: lua.keep(),
    }
}
