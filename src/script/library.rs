//! Function libraries: their first line, and the environment in which they register functions.

use std::sync::Arc;

use super::api;
use super::arguments::NO_VALUES;
use super::context::{Function, Lua, refusal};
use super::error::ScriptError;
use super::header::ScriptFlags;
use super::lua::{Kept, Kind, LuaResult};
use super::read_only::protect;
use super::sandbox::refuse_missing_names;
use crate::text::split_words;

const BAD_NAME: &str = "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long";

pub struct Library {
    pub name: String,
    pub source: Arc<[u8]>,
    pub functions: Vec<Arc<Function>>,
}

pub(super) fn error(text: impl std::fmt::Display) -> ScriptError {
    ScriptError::new(format!("ERR {text}"))
}

fn checked_name(name: &[u8]) -> Result<String, &'static str> {
    let is_sound = !name.is_empty()
        && name
            .iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_sound {
        Ok(String::from_utf8_lossy(name).into())
    } else {
        Err(BAD_NAME)
    }
}

/// A library's name, and its code. That keeps the first line's end, so that line numbers stay right.
pub(super) fn split(source: &[u8]) -> Result<(String, &[u8]), ScriptError> {
    if !source.starts_with(b"#!") {
        return Err(error("Missing library metadata"));
    }
    let invalid = || error("Invalid library metadata");
    let (line, code) = source.split_at(memchr::memchr(b'\n', source).ok_or_else(invalid)?);
    let words = split_words(line).map_err(|_| invalid())?;
    let mut name = None;
    for word in &words[1..] {
        match word.split_at_checked("name=".len()) {
            Some((option, value)) if option.eq_ignore_ascii_case(b"name=") => {
                if name.replace(value).is_some() {
                    return Err(error(
                        "Invalid metadata value, name argument was given multiple times",
                    ));
                }
            }
            _ => {
                return Err(error(format_args!(
                    "Invalid metadata value given: {}",
                    String::from_utf8_lossy(word)
                )));
            }
        }
    }
    let name =
        checked_name(name.ok_or_else(|| error("Library name was not given"))?).map_err(error)?;
    match &words[0][2..] {
        engine if engine.eq_ignore_ascii_case(b"lua") => Ok((name, code)),
        engine => Err(error(format_args!(
            "Engine '{}' not found",
            String::from_utf8_lossy(engine)
        ))),
    }
}

/// The globals of library code. They are few while a library loads, and a script's afterwards.
#[derive(Clone, Copy)]
pub(super) struct Environment {
    pub globals: Kept,
    metatable: Kept,
    while_loading: Kept,
}

impl Environment {
    /// Builds it on an empty stack.
    pub fn build(lua: &mut Lua) -> Self {
        api::push_loading_library(lua);
        lua.push_native(register_function);
        lua.set_field(-2, "register_function");
        refuse_missing_names(lua, 1);
        protect(lua);
        lua.wrap("redis");
        refuse_missing_names(lua, 1);
        let while_loading = lua.keep();

        lua.push_table(0);
        lua.push_table(0);
        lua.push_copy(-1);
        let metatable = lua.keep();
        lua.set_metatable(1);
        protect(lua);
        Self {
            globals: lua.keep(),
            metatable,
            while_loading,
        }
    }

    pub fn set_loading(self, lua: &mut Lua, is_loading: bool) {
        lua.push_kept(self.metatable);
        lua.push_kept(if is_loading {
            self.while_loading
        } else {
            lua.host().environment.get()
        });
        lua.set_field(-2, "__index");
        lua.pop(1);
    }
}

/// What `redis.register_function` was given.
#[derive(Default)]
struct Registration {
    name: Option<Vec<u8>>,
    description: Option<Vec<u8>>,
    flags: ScriptFlags,
    has_callback: bool,
}

fn read_flags(lua: &mut Lua) -> Result<ScriptFlags, &'static str> {
    if lua.kind(-1) != Kind::Table {
        return Err(
            "flags argument to redis.register_function must be a table representing function flags",
        );
    }
    let mut flags = ScriptFlags::empty();
    for index in 1..=lua.len(-1) {
        lua.get_index(-1, index as i32);
        let flag = lua.text(-1).and_then(ScriptFlags::named);
        lua.pop(1);
        flags |= flag.ok_or("unknown flag given")?;
    }
    Ok(flags)
}

impl Registration {
    /// Takes the key and the value on top of the stack.
    fn take_pair(&mut self, lua: &mut Lua) -> Result<(), &'static str> {
        let key = if lua.kind(-2) == Kind::String {
            lua.text(-2).unwrap_or_default().to_ascii_lowercase()
        } else {
            Vec::new()
        };
        match &key[..] {
            b"function_name" => {
                self.name = Some(lua.text(-1).ok_or("function_name argument given to redis.register_function must be a string")?.into());
            }
            b"description" => {
                self.description = Some(lua.text(-1).ok_or("description argument given to redis.register_function must be a string")?.into());
            }
            b"callback" if lua.kind(-1) == Kind::Function => {
                lua.push_copy(-1);
                lua.replace(2);
                self.has_callback = true;
            }
            b"callback" => {
                return Err(
                    "callback argument given to redis.register_function must be a function",
                );
            }
            b"flags" => self.flags = read_flags(lua)?,
            _ => return Err("unknown argument given to redis.register_function"),
        }
        Ok(())
    }

    /// Leaves the callback as the second value on the stack.
    fn read(lua: &mut Lua) -> Result<Self, &'static str> {
        let mut registration = Self::default();
        match (lua.top(), lua.kind(1)) {
            (1, Kind::Table) => {
                lua.push_nil();
                let mut outcome = Ok(());
                _ = lua.for_each_pair(1, |lua| {
                    outcome = outcome.and_then(|()| registration.take_pair(lua));
                    Ok(())
                });
                outcome?;
            }
            (1, _) => {
                return Err(
                    "calling redis.register_function with a single argument is only applicable to Lua table (representing named arguments).",
                );
            }
            (2, _) => {
                registration.name = Some(
                    lua.text(1)
                        .ok_or("first argument to redis.register_function must be a string")?
                        .into(),
                );
                registration.has_callback = lua.kind(2) == Kind::Function;
                if !registration.has_callback {
                    return Err("second argument to redis.register_function must be a function");
                }
            }
            _ => return Err("wrong number of arguments to redis.register_function"),
        }
        Ok(registration)
    }
}

fn register(lua: &mut Lua) -> Result<(), &'static str> {
    let mut registered = lua.host().registered.borrow_mut();
    let functions = registered
        .as_mut()
        .ok_or("redis.register_function can only be called on FUNCTION LOAD command")?;
    let Registration {
        name,
        description,
        flags,
        has_callback,
    } = Registration::read(lua)?;
    let name = name.ok_or("redis.register_function must get a function name argument")?;
    if !has_callback {
        return Err("redis.register_function must get a callback argument");
    }
    let name = checked_name(&name)?;
    if functions.iter().any(|other| other.name == name) {
        return Err("Function already exists in the library");
    }
    lua.push_copy(2);
    functions.push(Function {
        name,
        description,
        flags: flags | ScriptFlags::DECLARED,
        callback: lua.keep(),
    });
    Ok(())
}

fn register_function(lua: &mut Lua) -> LuaResult {
    register(lua).map_err(|reason| refusal(lua, reason))?;
    NO_VALUES
}
