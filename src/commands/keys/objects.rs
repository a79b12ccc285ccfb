//! How values are stored: `OBJECT`, `DUMP` and `RESTORE`.

use super::generic::arrive;
use crate::codec::RdbError;
use crate::commands::container::{bare, help};
use crate::commands::prelude::*;
use crate::keyspace::{Item, UsagePolicy};
use crate::rdb;

pub const ROWS: &[Row] = rows! {
    "dump" 2 [READONLY] [READ] dump, "key" "Returns a value in Redis's serialised form.";
    "restore" -4 [WRITE DENYOOM DANGEROUS] [REPLACE] restore,
        "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]" "Creates a key from the reply of DUMP.";
    "restore-asking" -4 [WRITE DENYOOM ASKING DANGEROUS] [REPLACE] restore,
        "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]" "The same, as MIGRATE sends it from a cluster.";
    "object" -2 [] [] bare, "" "Inspects a key.";
    "object|encoding" 3 [READONLY] [key(2, rights!(RO))] |call| inspect(call, encoding), "key" "Returns the name that Redis has for such a value's encoding.";
    "object|freq" 3 [READONLY] [key(2, rights!(RO))] |call| inspect(call, frequency), "key" "Returns a key's logarithmic count of uses.";
    "object|idletime" 3 [READONLY] [key(2, rights!(RO))] |call| inspect(call, idle_time), "key" "Returns the seconds since a key was used.";
    "object|refcount" 3 [READONLY] [key(2, rights!(RO))] |call| inspect(call, reference_count), "key" "Returns 1 for a key that exists.";
    "object|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

const NANOSECONDS_PER_BYTE: usize = 4;
const SWITCH_NOTE: &str = "Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust.";

fn dump(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let Some(value) = call.keys.lookup(key).map(Item::to_value) else {
        call.reply.null();
        return Ok(());
    };
    let nanoseconds = value.view().len().max(value.heap_bytes()) * NANOSECONDS_PER_BYTE;
    call.reply
        .bulk(call.keys.compute(nanoseconds, || rdb::dump(value.view()))?);
    Ok(())
}

fn restore(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let ttl = call.word()?;
    let payload = call.word()?;
    let mut may_replace = false;
    let mut is_absolute = false;
    let mut idle = None;
    let mut frequency = None;
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"REPLACE" => may_replace = true,
            b"ABSTTL" => is_absolute = true,
            b"IDLETIME" if frequency.is_none() => {
                idle = Some(
                    u64::try_from(call.integer()?)
                        .map_err(|_| "Invalid IDLETIME value, must be >= 0")?,
                );
            }
            b"FREQ" if idle.is_none() => {
                frequency = Some(
                    u8::try_from(call.integer()?)
                        .map_err(|_| "Invalid FREQ value, must be >= 0 and <= 255")?,
                );
            }
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    let packing = call.keys.settings.packing;
    let value = call
        .keys
        .compute(payload.len() * NANOSECONDS_PER_BYTE, || {
            rdb::parse_dump(payload, packing)
        })?;
    ensure(
        may_replace || call.keys.peek(key).is_none(),
        CommandError::Coded("BUSYKEY Target key name already exists."),
    )?;
    let ttl = integer(ttl)?;
    let now = call.keys.now();
    ensure(ttl >= 0, "Invalid TTL value, must be >= 0")?;
    let value = value.map_err(|error| match error {
        RdbError::Checksum | RdbError::Version(_) => "DUMP payload version or checksum are wrong",
        _ => "Bad data format",
    })?;
    let deadline = (ttl > 0).then(|| {
        if is_absolute {
            ttl
        } else {
            ttl.saturating_add(now)
        }
    });
    if deadline.is_some_and(|deadline| call.keys.has_passed(deadline)) {
        call.keys.delete(key);
    } else {
        arrive(call.keys, key, (value, deadline), |keys| {
            keys.notify(Event::generic("restore"), key)
        });
    }
    let usage = idle
        .map(rdb::Usage::Idle)
        .or(frequency.map(rdb::Usage::Frequency));
    if let Some(usage) =
        usage.and_then(|usage| call.keys.settings.usage_policy.restored(usage, now))
    {
        call.keys.set_usage(key, usage);
    }
    call.journal_value(key);
    call.reply.ok();
    Ok(())
}

fn inspect(
    call: &mut Call,
    describe: fn(Item, UsagePolicy, i64, &mut Reply) -> Outcome,
) -> Outcome {
    let key = call.key()?;
    let policy = call.keys.settings.usage_policy;
    let now = call.keys.now();
    match call.keys.peek(key) {
        Some(item) => describe(item, policy, now, call.reply)?,
        None => call.reply.null(),
    }
    Ok(())
}

fn encoding(item: Item, _: UsagePolicy, _: i64, reply: &mut Reply) -> Outcome {
    reply.bulk(item.value().encoding());
    Ok(())
}

fn frequency(item: Item, policy: UsagePolicy, now: i64, reply: &mut Reply) -> Outcome {
    let untracked = || {
        format!(
            "An LFU maxmemory policy is not selected, access frequency not tracked. {SWITCH_NOTE}"
        )
    };
    reply.integer(policy.frequency(item.usage(), now).ok_or_else(untracked)?);
    Ok(())
}

fn idle_time(item: Item, policy: UsagePolicy, now: i64, reply: &mut Reply) -> Outcome {
    let untracked =
        || format!("An LFU maxmemory policy is selected, idle time not tracked. {SWITCH_NOTE}");
    reply.integer(
        policy
            .idle_seconds(item.usage(), now)
            .ok_or_else(untracked)?,
    );
    Ok(())
}

fn reference_count(_: Item, _: UsagePolicy, _: i64, reply: &mut Reply) -> Outcome {
    reply.integer(1);
    Ok(())
}
