//! The functions that one engine has made of cached scripts.

use std::sync::Arc;

use hashbrown::HashTable;

use super::cache::Script;
use super::context::Lua;
use super::inputs::Inputs;
use super::lua::Kept;
use crate::table::Hash;

/// So many are added at least, before it looks for those whose scripts are no longer cached.
const FEW_FUNCTIONS: usize = 64;

#[derive(Default)]
pub struct Compiled {
    functions: HashTable<(Arc<Script>, Kept)>,
    /// How many the latest such look has left.
    survivors: usize,
}

fn hash_of(script: &Arc<Script>) -> u64 {
    Hash::of_integer(Arc::as_ptr(script).addr() as u64).0
}

impl Compiled {
    #[inline]
    pub fn get(&self, script: &Arc<Script>) -> Option<Kept> {
        self.functions
            .find(hash_of(script), |(known, _)| Arc::ptr_eq(known, script))
            .map(|&(_, function)| function)
    }

    /// Takes the function on top. A script that cannot change its globals gets the plain ones.
    pub fn add(&mut self, lua: &mut Lua, script: &Arc<Script>, inputs: &Inputs) -> Kept {
        lua.limit_memory(0);
        if self.functions.len() >= FEW_FUNCTIONS + self.survivors * 5 / 4 {
            for (_, function) in self.functions.extract_if(|(script, _)| !script.is_cached()) {
                lua.let_go(function);
            }
            self.survivors = self.functions.len();
        }
        if script.manners.is_plain {
            lua.set_environment(inputs.plain);
        }
        let function = lua.keep();
        self.functions.insert_unique(
            hash_of(script),
            (script.clone(), function),
            |(script, _)| hash_of(script),
        );
        function
    }
}
