//! Giving a script its `KEYS` and `ARGV`.
//!
//! Most scripts are *plain*: `reach` has shown that they set no global, and only index `redis` and
//! `KEYS`. Such a script needs no read-only faces for those, each of which costs a second lookup, and
//! can have the `KEYS` table of the one before it.

use super::context::Lua;
use super::lua::Kept;
use super::read_only::contents_at;
use crate::resp::Args;

pub struct Inputs {
    /// The table behind the environment of any script.
    globals: Kept,
    /// The environment of a plain one.
    pub plain: Kept,
    keys_name: Kept,
    arguments_name: Kept,
    /// The length of the `KEYS` in that environment.
    plain_keys: Option<usize>,
}

/// Sets a name in the table on top.
#[inline(always)]
fn set_words(lua: &mut Lua, name: Kept, words: Args) {
    lua.push_kept(name);
    lua.push_texts(words);
    _ = lua.set(-3);
}

impl Inputs {
    pub fn new(lua: &mut Lua, globals: Kept) -> Self {
        lua.push_kept(globals);
        lua.get_field(-1, "redis");
        let library = contents_at(lua, -1).expect("the library is read-only");
        lua.pop(2);
        lua.push_kept(library);
        lua.wrap("redis");
        lua.push_kept(globals);
        lua.wrap("__index");
        lua.set_metatable(-2);
        let plain = lua.keep();
        let [keys_name, arguments_name] = ["KEYS", "ARGV"].map(|name| {
            lua.push_text(name);
            lua.keep()
        });
        Self {
            globals,
            plain,
            keys_name,
            arguments_name,
            plain_keys: None,
        }
    }

    #[inline]
    pub fn set(&mut self, lua: &mut Lua, is_plain: bool, keys: Args, arguments: Args) {
        lua.push_kept(if is_plain { self.plain } else { self.globals });
        if is_plain && self.plain_keys.replace(keys.len()) == Some(keys.len()) {
            lua.push_kept(self.keys_name);
            lua.get(-2);
            lua.set_texts(keys);
            lua.pop(1);
        } else {
            set_words(lua, self.keys_name, keys);
        }
        set_words(lua, self.arguments_name, arguments);
        lua.pop(1);
    }

    /// Lets go of the latest ones.
    pub fn clear(&mut self, lua: &mut Lua) {
        for is_plain in [false, true] {
            self.set(lua, is_plain, Args::default(), Args::default());
        }
    }
}
