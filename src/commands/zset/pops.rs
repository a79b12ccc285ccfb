//! Taking members from the ends of sorted sets, with or without waiting for them.

use super::prefetch::{highest_member, lowest_member};
use super::replies::{write_member, write_range};
use crate::commands::blocking::{
    BEFORE_TIMEOUT, parse_multiple_pop, serve_now, serve_or_block, timeout_in_seconds,
};
use crate::commands::prelude::*;
use crate::keyspace::{Blocked, LockedKeys};
use crate::types::WrongType;
use crate::types::zset::{End, SortedSet};

pub const ROWS: &[Row] = rows! {
    "zpopmin" -2 [WRITE FAST] [TAKE] |call| zpop(call, End::Min), prefetch lowest_member,
        "key [count]" "Removes and returns the members with the lowest scores.";
    "zpopmax" -2 [WRITE FAST] [TAKE] |call| zpop(call, End::Max), prefetch highest_member,
        "key [count]" "Removes and returns the members with the highest scores.";
    "zmpop" -4 [WRITE] [counted(1, TAKE.rights)] zmpop,
        "numkeys key [key ...] <MIN | MAX> [COUNT count]" "Pops from the first of several keys that has members.";
    "bzpopmin" -3 [WRITE BLOCKING FAST] [BEFORE_TIMEOUT] |call| bzpop(call, End::Min),
        "key [key ...] timeout" "Pops the member with the lowest score, waiting for one if need be.";
    "bzpopmax" -3 [WRITE BLOCKING FAST] [BEFORE_TIMEOUT] |call| bzpop(call, End::Max),
        "key [key ...] timeout" "Pops the member with the highest score, waiting for one if need be.";
    "bzmpop" -5 [WRITE BLOCKING] [counted(2, TAKE.rights)] bzmpop,
        "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]" "As ZMPOP, waiting for members if need be.";
};

const ENDS: [(&str, End); 2] = [("MIN", End::Min), ("MAX", End::Max)];

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Flat,
    /// Flat in RESP2, and pairs in RESP3.
    Entries,
    KeyAndFlat,
    KeyAndPairs,
}

struct Pop {
    end: End,
    count: usize,
    shape: Shape,
}

impl Pop {
    /// Journals it as a pop that cannot block.
    fn apply(&self, keys: &mut LockedKeys, key: Key, reply: &mut Reply) -> Result<(), WrongType> {
        let name = if self.end == End::Min {
            "zpopmin"
        } else {
            "zpopmax"
        };
        let popped = keys.edit(key, Event::zset(name), |set: &mut SortedSet| {
            let ranks = self.end.ranks(0..self.count, 0..set.view().len());
            let count = ranks.len();
            let entries = set.view().range(ranks.clone(), self.end);
            match self.shape {
                Shape::Entries => {
                    write_range(reply, set.view().range(ranks.clone(), self.end), true)
                }
                Shape::Flat => reply.array(2 * count),
                Shape::KeyAndFlat => {
                    reply.array(3);
                    reply.bulk(key.name);
                }
                Shape::KeyAndPairs => {
                    reply.array(2);
                    reply.bulk(key.name);
                    reply.array(count);
                }
            }
            if self.shape != Shape::Entries {
                for entry in entries {
                    if self.shape == Shape::KeyAndPairs {
                        reply.array(2);
                    }
                    write_member(reply, entry.member);
                    reply.double(entry.score);
                }
            }
            set.remove_ranks(ranks);
            Ok::<_, WrongType>(count)
        })?;
        if popped > 0 {
            keys.journal([
                name.as_bytes(),
                key.name,
                itoa::Buffer::new().format(popped).as_bytes(),
            ]);
        }
        Ok(())
    }
}

impl Blocked for Pop {
    fn is_ready(&self, _: Key, value: Option<ValueRef>, _: i64) -> bool {
        value.is_some_and(|value| SortedSet::of(value).is_ok())
    }

    fn serve(&self, keys: &mut LockedKeys, key: Key, reply: &mut Reply) {
        self.apply(keys, key, reply).expect("the key is ready");
    }
}

fn zpop(call: &mut Call, end: End) -> Outcome {
    let key = call.key()?;
    ensure(call.args.len() <= 1, CommandError::Syntax)?;
    let pop = match call.optional_count()? {
        Some(count) => Pop {
            end,
            count,
            shape: Shape::Entries,
        },
        None => Pop {
            end,
            count: 1,
            shape: Shape::Flat,
        },
    };
    call.is_journalled = true;
    Ok(pop.apply(call.keys, key, call.reply)?)
}

fn zmpop(call: &mut Call) -> Outcome {
    let (names, end, count) = parse_multiple_pop(call, ENDS)?;
    if !serve_now::<SortedSet>(
        call,
        names,
        &Pop {
            end,
            count,
            shape: Shape::KeyAndPairs,
        },
    )? {
        call.reply.null_array();
    }
    Ok(())
}

fn bzpop(call: &mut Call, end: End) -> Outcome {
    let names = call.args.first(call.args.len() - 1);
    let timeout = timeout_in_seconds(call, call.args.get(names.len()))?;
    serve_or_block::<SortedSet>(
        call,
        names,
        Pop {
            end,
            count: 1,
            shape: Shape::KeyAndFlat,
        },
        timeout,
    )
}

fn bzmpop(call: &mut Call) -> Outcome {
    let seconds = call.args.next();
    let (names, end, count) = parse_multiple_pop(call, ENDS)?;
    let timeout = timeout_in_seconds(call, seconds)?;
    serve_or_block::<SortedSet>(
        call,
        names,
        Pop {
            end,
            count,
            shape: Shape::KeyAndPairs,
        },
        timeout,
    )
}
