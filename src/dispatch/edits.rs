//! What a row gives the dispatcher, so that neighbours with one key can change its value in one go.

use super::approach::{LEAD, PIECE};
use super::spec::Resolved;
use crate::config::{Config, Packing};
use crate::keyspace::{Event, LockedKeys};
use crate::resp::{Args, Reply};
use crate::types::{Typed, WrongType};

/// One request of a streak.
pub struct Edit<'a> {
    /// Those after the key.
    pub args: Args<'a>,
    /// What the row's prefetch has left, or zero.
    pub hint: u64,
    /// Its number in the streak.
    pub turn: usize,
    pub config: &'a Config,
    pub packing: Packing,
    pub reply: &'a mut Reply,
}

/// A [`Streak`](super::spec::Streak) made of a function for one request. That returns how many changes it has
/// made, or else `None`, having changed and written nothing. It must not leave a collection empty.
#[inline(always)]
pub fn edit_each<T: Typed>(
    keys: &mut LockedKeys,
    requests: &[Resolved],
    config: &Config,
    reply: &mut Reply,
    mut edit: impl FnMut(&mut T, Edit) -> Option<usize>,
) -> (usize, u64) {
    const { assert!(PIECE <= u64::BITS as usize) };
    let key = requests[0].only_key().expect("a simple request has one");
    let packing = keys.settings.packing;
    let (mut done, mut changed) = (0, 0);
    // A value of another type is left to the handler.
    _ = keys.edit(
        key,
        Event::SILENT,
        |value: &mut T| -> Result<usize, WrongType> {
            let mut total = 0;
            for resolved in requests {
                if let Some(later) = requests.get(done + LEAD) {
                    later.wanted.prefetch();
                }
                let request = Edit {
                    args: resolved.request.after(2),
                    hint: resolved.hint,
                    turn: done,
                    config,
                    packing,
                    reply,
                };
                let Some(changes) = edit(value, request) else {
                    break;
                };
                total += changes;
                changed |= u64::from(changes > 0) << done;
                done += 1;
            }
            Ok(total)
        },
    );
    (done, changed)
}
