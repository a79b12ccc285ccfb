//! Approximate counts of distinct elements.

use crate::commands::prelude::*;
use crate::node::Condition;
use crate::types::string::Str;
use crate::types::string::hyperloglog::{self, Union};

pub const FAMILY: Family = Family {
    group: Group::new("HyperLogLog", "hyperloglog", Categories::HYPERLOGLOG),
    rows: &[ROWS],
};

const ROWS: &[Row] = rows! {
    "pfadd" -2 [WRITE DENYOOM FAST] [key(1, rights!(RW INSERT))] pfadd, "key [element ...]" "Adds elements to a counter.";
    "pfcount" -2 [READONLY MAY_WRITE] [keys_from(1, rights!(RW ACCESS))] pfcount,
        "key [key ...]" "Estimates the number of distinct elements in one or more counters.";
    "pfmerge" -2 [WRITE DENYOOM] [key(1, rights!(RW ACCESS INSERT)), keys_from(2, rights!(RO ACCESS))] pfmerge,
        "destination [source ...]" "Merges counters into one.";
};

const PFADD: Event = Event::string("pfadd");

fn pfadd(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let sparse_limit = call.client.config.hll_sparse_max_bytes.0;
    let changes =
        call.keys
            .edit_and_keep(key, PFADD, |counter: &mut Str, exists| -> Outcome<usize> {
                if !exists {
                    *counter = hyperloglog::empty();
                }
                Ok((hyperloglog::add(counter, call.args, sparse_limit)? || !exists).into())
            })?;
    call.reply.integer(changes.count);
    Ok(())
}

fn union_of_arguments(call: &mut Call) -> Outcome<Union> {
    let mut counters = Vec::with_capacity(call.args.len());
    let mut lookup = Ok(());
    for name in call.args {
        match call.keys.get_cloned::<Str>(Key::new(name)) {
            Ok(counter) => counters.extend(counter),
            Err(error) => {
                lookup = Err(error);
                break;
            }
        }
    }
    // The first bad key decides the error.
    let union = Union::of(counters.iter().map(Str::view))?;
    lookup?;
    Ok(union)
}

fn pfcount(call: &mut Call) -> Outcome {
    if call.args.len() > 1 {
        let count = union_of_arguments(call)?.estimate();
        call.reply.integer(count);
        return Ok(());
    }
    let key = call.key()?;
    let Some(counter) = call.keys.get::<Str>(key)? else {
        call.reply.integer(0);
        return Ok(());
    };
    if let Some(count) = hyperloglog::cached_count(counter)? {
        call.reply.integer(count);
        return Ok(());
    }
    let count = hyperloglog::count(counter)?;
    // As in Redis, a counter remembers its count, but only where a write could be passed on.
    let log = &call.client.node.persistence.log;
    let is_unlogged = call.client.conditions.contains(Condition::LOGGING)
        && log.admit(1024, call.keys.now()).is_err();
    if !is_unlogged && call.client.takes_writes() {
        call.keys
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
    let key = call.key()?;
    let sparse_limit = call.client.config.hll_sparse_max_bytes.0;
    call.keys
        .edit(key, PFADD, |counter: &mut Str| -> Outcome<usize> {
            let previous = if counter.view().len() == 0 {
                &hyperloglog::empty()
            } else {
                &*counter
            };
            *counter = union.to_counter(previous.view(), sparse_limit)?;
            Ok(1)
        })?;
    call.reply.ok();
    Ok(())
}
