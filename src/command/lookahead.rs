//! Prefetching for a pipeline, so that the cache misses of its commands overlap.

use smallvec::SmallVec;

use super::row::{Command, Flags};
use crate::keyspace::{Key, Keyspace};
use crate::resp::{Args, BATCH};
use crate::text::parse_digits;
use crate::value::Value;
use crate::value::zset::Member;

/// Fewer commands have too little to overlap.
const WORTHWHILE: usize = 4;
const STEPS: usize = 3;
const BIT_STEPS: usize = 2;

#[derive(Clone, Copy)]
enum Target<'a> {
    Key,
    Member(Member<'a>),
    Bit(u64),
}

#[inline]
fn target<'a>(flags: Flags, request: Args<'a>) -> Option<Target<'a>> {
    Some(if flags.contains(Flags::FETCH_MEMBER) {
        Target::Member(Member::new(request.get(2)?))
    } else if flags.contains(Flags::FETCH_LAST) {
        Target::Member(Member::new(request.get(request.len() - 1)?))
    } else if flags.contains(Flags::FETCH_BIT) {
        Target::Bit(parse_digits(request.get(2)?)?)
    } else if flags.contains(Flags::FETCH_FIELD) {
        Target::Bit(match request.get(4)? {
            [b'#', index @ ..] => {
                parse_digits(index)?.wrapping_mul(parse_digits(request.get(3)?.get(1..)?)?)
            }
            offset => parse_digits(offset)?,
        })
    } else {
        Target::Key
    })
}

pub fn prefetch<'a>(
    keyspace: &Keyspace,
    db: usize,
    batch: impl ExactSizeIterator<Item = (Option<&'static Command>, Args<'a>)>,
) {
    if batch.len() < WORTHWHILE {
        return;
    }
    // Each target goes with the number of its key. Neighbours often share theirs.
    let (mut keys, mut targets) = (
        SmallVec::<[Key; BATCH]>::new(),
        SmallVec::<[_; BATCH]>::new(),
    );
    for (command, request) in batch {
        let Some(command) = command.filter(|command| !command.keys.is_empty()) else {
            continue;
        };
        let Some(key) = request.get(1).map(Key::new) else {
            continue;
        };
        if !keys.last().is_some_and(|last| last.is_probably(key)) {
            keys.push(key);
        }
        targets.push((
            keys.len() - 1,
            target(command.flags, request).unwrap_or(Target::Key),
        ));
    }
    keyspace.glance::<BATCH>(db, &keys, |values| {
        for step in 0..STEPS {
            for &(key, target) in &targets {
                match (values[key], target) {
                    (Some(Value::SortedSet(set)), Target::Member(member)) => {
                        set.prefetch(member, step)
                    }
                    (Some(Value::String(string)), Target::Bit(offset)) if step < BIT_STEPS => {
                        string.prefetch(offset, step)
                    }
                    _ => {}
                }
            }
        }
    });
}
