//! Tables that scripts cannot change. Each is empty, and reads from another table behind it.

use super::arguments::located;
use super::context::Lua;
use super::lua::{Kept, Kind, LuaError, LuaResult, Returns};

const READ_ONLY: &str = "Attempt to modify a readonly table";

/// Replaces the table on top with a read-only one, and returns the original.
pub fn protect(lua: &mut Lua) -> Kept {
    let contents = lua.keep();
    lua.push_table(0);
    lua.push_kept(contents);
    lua.wrap("__index");
    lua.push_native(|_| Err(located(READ_ONLY)));
    lua.set_field(-2, "__newindex");
    lua.push_copy(-2);
    lua.set_field(-2, "__metatable");
    lua.set_metatable(-2);
    lua.host()
        .read_only
        .borrow_mut()
        .push((lua.identity(-1), contents));
    contents
}

/// What is behind the first argument, if that is read-only.
fn contents(lua: &Lua) -> Option<Kept> {
    contents_at(lua, 1)
}

pub fn contents_at(lua: &Lua, index: i32) -> Option<Kept> {
    if lua.kind(index) != Kind::Table {
        return None;
    }
    let identity = lua.identity(index);
    lua.host()
        .read_only
        .borrow()
        .iter()
        .find(|(face, _)| *face == identity)
        .map(|&(_, contents)| contents)
}

/// Wraps a function that writes to a table without asking its metatable.
pub fn guard_writer(lua: &mut Lua) -> LuaResult {
    match contents(lua) {
        Some(_) => Err(LuaError::Plain(READ_ONLY.into())),
        None => Ok(Returns::AsOriginal),
    }
}

/// Wraps a function that reads from a table without asking its metatable, and does not return it.
pub fn guard_reader(lua: &mut Lua) -> LuaResult {
    if let Some(contents) = contents(lua) {
        lua.push_kept(contents);
        lua.replace(1);
    }
    Ok(Returns::AsOriginal)
}

/// Its upvalue is `next`, and it goes through a copy of what is read-only.
pub fn pairs(lua: &mut Lua) -> LuaResult {
    lua.expect(1, Kind::Table)?;
    if let Some(contents) = contents(lua) {
        lua.push_table(0);
        lua.replace(1);
        lua.push_kept(contents);
        lua.for_each_pair(-1, |lua| {
            lua.push_copy(-2);
            lua.insert(-2);
            lua.set(1)
        })?;
    }
    lua.push_upvalue();
    lua.push_copy(1);
    lua.push_nil();
    Ok(Returns::Values(3))
}
