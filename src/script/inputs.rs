//! Giving a script its `KEYS` and `ARGV`.
//!
//! Most scripts are *plain*: `manners` has shown that they set no global, and only index the libraries.
//! Such a script needs no read-only faces, each of which costs a second lookup. It can have the `KEYS`
//! and `ARGV` tables of the one before it, if that only read them.

use super::cache::Script;
use super::context::Lua;
use super::lua::Kept;
use super::sandbox::Globals;
use crate::resp::Args;

pub struct Inputs {
    /// The table behind the environment of any script.
    globals: Kept,
    /// The environment of a plain one.
    pub plain: Kept,
    keys_name: Kept,
    arguments_name: Kept,
    /// The lengths of the two tables in that environment, if they can serve again.
    plain_keys: Option<usize>,
    plain_arguments: Option<usize>,
}

/// Sets a name in the table on top. Its present sequence is reused if that has the right length.
#[inline(always)]
fn set_words(lua: &mut Lua, name: Kept, words: Args, reusable_len: Option<usize>) {
    lua.push_kept(name);
    if reusable_len == Some(words.len()) {
        lua.get(-2);
        lua.set_texts(words);
        lua.pop(1);
    } else {
        lua.push_texts(words);
        _ = lua.set(-3);
    }
}

impl Inputs {
    pub fn new(lua: &mut Lua, Globals { guarded, plain }: Globals) -> Self {
        let [keys_name, arguments_name] = ["KEYS", "ARGV"].map(|name| {
            lua.push_text(name);
            lua.keep()
        });
        Self {
            globals: guarded,
            plain,
            keys_name,
            arguments_name,
            plain_keys: None,
            plain_arguments: None,
        }
    }

    #[inline]
    pub fn set(&mut self, lua: &mut Lua, script: &Script, keys: Args, arguments: Args) {
        if !script.manners.is_plain {
            return self.replace(lua, self.globals, keys, arguments);
        }
        lua.push_kept(self.plain);
        set_words(lua, self.keys_name, keys, self.plain_keys);
        set_words(lua, self.arguments_name, arguments, self.plain_arguments);
        lua.pop(1);
        // Its commands are known only if it does nothing with `KEYS` but index it.
        self.plain_keys = script.reach.is_some().then_some(keys.len());
        self.plain_arguments = script
            .manners
            .only_reads_arguments
            .then_some(arguments.len());
    }

    #[inline]
    fn replace(&self, lua: &mut Lua, environment: Kept, keys: Args, arguments: Args) {
        lua.push_kept(environment);
        set_words(lua, self.keys_name, keys, None);
        set_words(lua, self.arguments_name, arguments, None);
        lua.pop(1);
    }

    /// Lets go of the latest ones.
    pub fn clear(&mut self, lua: &mut Lua) {
        for environment in [self.globals, self.plain] {
            self.replace(lua, environment, Args::default(), Args::default());
        }
        self.plain_keys = None;
        self.plain_arguments = None;
    }
}
