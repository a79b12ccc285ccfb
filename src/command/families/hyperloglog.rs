//! Approximate counts of distinct elements.

use crate::command::call::Call;
use crate::command::error::Outcome;
use crate::command::row::*;
use crate::keyspace::{Event, Key};
use crate::state::Condition;
use crate::value::string::hyperloglog::{self, Union};
use crate::value::{Kind, Str};

pub const ROWS: &[Command] = rows! {
    "pfadd" -2 [WRITE DENYOOM FAST] [key(1, "RW insert")] pfadd, "key [element ...]" "Adds elements to a counter.";
    "pfcount" -2 [READONLY MAY_WRITE] [keys_from(1, "RW access")] pfcount,
        "key [key ...]" "Estimates the number of distinct elements in one or more counters.";
    "pfmerge" -2 [WRITE DENYOOM] [key(1, "RW access insert"), keys_from(2, "RO access")] pfmerge,
        "destination [source ...]" "Merges counters into one.";
};

const PFADD: Event = Event::string("pfadd");

fn pfadd(call: &mut Call) -> Outcome {
    let (key, sparse_limit) = (call.key()?, call.caller.config.hll_sparse_max_bytes.0);
    let is_new = call.db.peek(key).is_none();
    let changes = call
        .db
        .edit(key, PFADD, |counter: &mut Str| -> Outcome<usize> {
            if is_new {
                *counter = hyperloglog::empty();
            }
            Ok((hyperloglog::add(counter, call.args, sparse_limit)? || is_new).into())
        })?;
    call.reply.integer(changes);
    Ok(())
}

fn union_of_arguments(call: &mut Call) -> Outcome<Union> {
    let mut union = Union::default();
    for name in call.args {
        call.db
            .get::<Str>(Key::new(name))?
            .map(|counter| union.merge(counter))
            .transpose()?;
    }
    Ok(union)
}

fn pfcount(call: &mut Call) -> Outcome {
    let only_key = call
        .args
        .get(0)
        .filter(|_| call.args.len() == 1)
        .map(Key::new);
    let counter = only_key
        .and_then(|key| call.db.lookup(key))
        .map(|item| Str::of(item.value))
        .transpose()?;
    let cached = counter.map(hyperloglog::cached_count).transpose()?;
    let count = match cached.flatten() {
        Some(count) => count,
        None => union_of_arguments(call)?.estimate(),
    };
    // As in Redis, a counter remembers its count, but only where a write could be passed on.
    let state = call.caller.state;
    let is_unlogged = call.caller.conditions.contains(Condition::LOGGING)
        && state.persistence.log.admit(1024, call.db.now()).is_err();
    if let Some(key) =
        only_key.filter(|_| cached == Some(None) && !is_unlogged && call.caller.takes_writes())
    {
        call.db
            .edit(key, Event::SILENT, |counter: &mut Str| -> Outcome<usize> {
                hyperloglog::cache_count(counter, count);
                Ok(1)
            })?;
    }
    call.reply.integer(count);
    Ok(())
}

fn pfmerge(call: &mut Call) -> Outcome {
    let union = union_of_arguments(call)?;
    let (key, sparse_limit) = (call.key()?, call.caller.config.hll_sparse_max_bytes.0);
    call.db
        .edit(key, PFADD, |counter: &mut Str| -> Outcome<usize> {
            let previous = if counter.len() == 0 {
                &hyperloglog::empty()
            } else {
                &*counter
            };
            *counter = union.to_counter(previous, sparse_limit)?;
            Ok(1)
        })?;
    call.reply.ok();
    Ok(())
}
