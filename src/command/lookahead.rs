//! Prefetching for a pipeline, so that the cache misses of its commands overlap.

use super::row::{Command, Flags};
use crate::keyspace::{Key, Keyspace};
use crate::resp::Args;
use crate::text::parse_digits;
use crate::value::Value;
use crate::value::zset::Member;

/// Fewer commands have too little to overlap.
const WORTHWHILE: usize = 4;
const STEPS: usize = 3;
const BIT_STEPS: usize = 2;

#[derive(Clone, Copy)]
enum Target<'a> {
    Member(Member<'a>),
    Bit(u64),
}

fn target<'a>(command: &Command, request: Args<'a>) -> Option<(Key<'a>, Target<'a>)> {
    let target = match command.flags {
        flags if flags.contains(Flags::FETCH_MEMBER) => {
            Target::Member(Member::new(request.get(2)?))
        }
        flags if flags.contains(Flags::FETCH_LAST) => {
            Target::Member(Member::new(request.get(request.len() - 1)?))
        }
        flags if flags.contains(Flags::FETCH_BIT) => Target::Bit(parse_digits(request.get(2)?)?),
        _ => return None,
    };
    Some((Key::new(request.get(1)?), target))
}

pub fn prefetch<'a>(
    keyspace: &Keyspace,
    db: usize,
    batch: impl ExactSizeIterator<Item = (Option<&'static Command>, Args<'a>)>,
) {
    if batch.len() < WORTHWHILE {
        return;
    }
    let targets: smallvec::SmallVec<[_; 32]> = batch
        .filter_map(|(command, request)| target(command?, request))
        .collect();
    for step in 0..STEPS {
        for run in targets.chunk_by(|a, b| a.0.is_probably(b.0)) {
            if step >= BIT_STEPS && matches!(run[0].1, Target::Bit(_)) {
                continue;
            }
            keyspace.glance(db, run[0].0, |value| {
                for &(_, target) in run {
                    match (value, target) {
                        (Value::SortedSet(set), Target::Member(member)) => {
                            set.prefetch(member, step)
                        }
                        (Value::String(string), Target::Bit(offset)) => {
                            string.prefetch(offset, step)
                        }
                        _ => {}
                    }
                }
            });
        }
    }
}
