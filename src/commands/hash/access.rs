//! Reaching a hash without its expired fields.

use crate::commands::prelude::*;
use crate::keyspace::LockedKeys;
use crate::table;
use crate::types::WrongType;
use crate::types::hash::{Hash, HashRef};

/// Finds the field whose name `position` says where to read.
#[inline(always)]
fn field(step: u8, approaches: &mut [Approach], position: impl Fn(Args) -> usize) -> bool {
    one_by_one(step, approaches, |step, approach| {
        if step == 0 {
            let name = approach.request.get(position(approach.request));
            approach.state = Key::new(name.unwrap_or_default()).hash.0;
        }
        let name = table::Hash(approach.state);
        approach
            .get::<Hash>()
            .is_some_and(|hash| hash.prefetch(step, name))
    })
}

pub fn first_field(step: u8, approaches: &mut [Approach]) -> bool {
    field(step, approaches, |_| 2)
}

/// For the commands that list their fields after their options.
pub fn last_field(step: u8, approaches: &mut [Approach]) -> bool {
    field(step, approaches, |request| request.len() - 1)
}

pub fn last_pair(step: u8, approaches: &mut [Approach]) -> bool {
    field(step, approaches, |request| request.len().saturating_sub(2))
}

/// A clone of the hash, which is empty if the key is missing.
pub fn cloned(keys: &mut LockedKeys, key: Key) -> Result<Hash, WrongType> {
    let is_current = keys.expire_parts(key);
    let mut hash: Hash = keys.get_cloned(key)?.unwrap_or_default();
    if !is_current {
        hash.remove_expired(keys.now(), usize::MAX);
    }
    Ok(hash)
}

/// Shows `look` the hash, which is empty if the key is missing.
#[inline]
pub fn read<R>(
    keys: &mut LockedKeys,
    key: Key,
    look: impl FnOnce(HashRef) -> R,
) -> Result<R, WrongType> {
    if keys.expire_parts(key) {
        Ok(look(keys.get::<Hash>(key)?.unwrap_or_default()))
    } else {
        Ok(look(cloned(keys, key)?.view()))
    }
}

#[inline]
pub fn edit(
    keys: &mut LockedKeys,
    key: Key,
    event: Event,
    edit: impl FnOnce(&mut Hash) -> Outcome<usize>,
) -> Outcome<usize> {
    keys.expire_parts(key);
    keys.edit(key, event, edit)
}
