//! Keys by slot. No index is kept for that, so each of these looks at every key.

use super::ensure_enabled;
use crate::commands::prelude::*;
use crate::text::{SLOTS, slot_of};

pub const ROWS: &[Row] = rows! {
    "cluster|keyslot" 3 [LOADING STALE] [] keyslot, "key" "Returns the slot of a key.";
    "cluster|countkeysinslot" 3 [STALE VISITS_SHARDS] [] countkeysinslot, "slot" "Counts the keys in a slot.";
    "cluster|getkeysinslot" 4 [STALE VISITS_SHARDS] [] getkeysinslot, "slot count" "Lists keys of a slot.";
    "cluster|slot-stats" -4 [LOADING STALE VISITS_SHARDS] [] slot_stats,
        "<SLOTSRANGE start end | ORDERBY KEY-COUNT [LIMIT limit] [ASC | DESC]>" "Counts the keys in several slots.";
};

/// A shard is locked for this many keys at a time.
const STEP: usize = 1000;
const NANOSECONDS_PER_KEY: usize = 50;
const DEFAULT_LIMIT: usize = 16;

fn slot(call: &mut Call, error: &'static str) -> Outcome<u16> {
    match u16::try_from(call.integer()?) {
        Ok(slot) if slot < SLOTS => Ok(slot),
        _ => Err(error.into()),
    }
}

fn for_each_key(call: &mut Call, mut visit: impl FnMut(u16, &[u8])) -> Outcome {
    call.keys
        .compute_with_keys(call.keys.count_keys()? * NANOSECONDS_PER_KEY, |keys| {
            let mut cursor = 0;
            loop {
                cursor = keys.scan(cursor, STEP, |item| visit(slot_of(item.key()), item.key()))?;
                if cursor == 0 {
                    return Ok(());
                }
            }
        })
}

fn count_by_slot(call: &mut Call) -> Outcome<Vec<usize>> {
    let mut counts = vec![0; SLOTS.into()];
    for_each_key(call, |slot, _| counts[usize::from(slot)] += 1)?;
    Ok(counts)
}

fn keyslot(call: &mut Call) -> Outcome {
    ensure_enabled(call)?;
    let name = call.word()?;
    call.reply.integer(slot_of(name));
    Ok(())
}

fn countkeysinslot(call: &mut Call) -> Outcome {
    ensure_enabled(call)?;
    let slot = slot(call, "Invalid slot")?;
    let counts = count_by_slot(call)?;
    call.reply.integer(counts[usize::from(slot)]);
    Ok(())
}

fn getkeysinslot(call: &mut Call) -> Outcome {
    const INVALID: &str = "Invalid slot or number of keys";
    ensure_enabled(call)?;
    let wanted = slot(call, INVALID)?;
    let count = usize::try_from(call.integer()?).map_err(|_| INVALID)?;
    let mut names = Vec::new();
    for_each_key(call, |slot, name| {
        if slot == wanted && names.len() < count {
            names.push(name.to_vec());
        }
    })?;
    call.reply.bulks(names);
    Ok(())
}

fn slot_stats(call: &mut Call) -> Outcome {
    const INVALID: &str = "Invalid or out of range slot";
    ensure_enabled(call)?;
    let mut slots: Vec<(usize, usize)> = count_by_slot(call)?.into_iter().enumerate().collect();
    if call.accept("SLOTSRANGE") {
        let start = slot(call, INVALID)?;
        let end = slot(call, INVALID)?;
        call.end()?;
        ensure(
            start <= end,
            format!("Start slot number {start} is greater than end slot number {end}"),
        )?;
        slots = slots[start.into()..=end.into()].to_vec();
    } else {
        ensure(call.accept("ORDERBY"), CommandError::Syntax)?;
        ensure(
            call.accept("KEY-COUNT"),
            "Unrecognized sort metric for ORDERBY.",
        )?;
        let mut limit = DEFAULT_LIMIT;
        let mut is_ascending = false;
        while let Some(keyword) = call.keyword() {
            match &*keyword {
                b"LIMIT" => {
                    limit = call.at_least(
                        1,
                        "Limit has to lie in between 1 and 16384 (maximum number of slots).",
                    )?
                }
                b"ASC" => is_ascending = true,
                b"DESC" => is_ascending = false,
                _ => return Err(CommandError::Syntax.into()),
            }
        }
        slots.sort_by(|(_, a), (_, b)| if is_ascending { a.cmp(b) } else { b.cmp(a) });
        slots.truncate(limit);
    }
    call.reply.array(slots.len());
    for (slot, keys) in slots {
        call.reply.array(2);
        call.reply.integer(slot);
        call.reply.map(1);
        call.reply.integer_field("key-count", keys);
    }
    Ok(())
}
