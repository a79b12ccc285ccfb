//! How values are stored: `OBJECT`, `DUMP` and `RESTORE`.

use super::container::{bare, help};
use crate::command::call::{Call, integer};
use crate::command::error::{CommandError, Outcome, ensure};
use crate::command::row::*;
use crate::keyspace::{Event, Item, Tracking};
use crate::rdb::{self, RdbError};
use crate::resp::Reply;
use crate::text::parse_integer;
use crate::value::Value;

pub const ROWS: &[Command] = rows! {
    "dump" 2 [READONLY] [READ] dump, "key" "Returns a value in Redis's serialised form.";
    "restore" -4 [WRITE DENYOOM DANGEROUS] [REPLACE] restore,
        "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]" "Creates a key from the reply of DUMP.";
    "object" -2 [] [] bare, "" "Inspects a key.";
    "object|encoding" 3 [READONLY] [key(2, "RO")] |call| inspect(call, encoding), "key" "Returns the name that Redis has for such a value's encoding.";
    "object|freq" 3 [READONLY] [key(2, "RO")] |call| inspect(call, frequency), "key" "Returns a key's logarithmic count of uses.";
    "object|idletime" 3 [READONLY] [key(2, "RO")] |call| inspect(call, idle_time), "key" "Returns the seconds since a key was used.";
    "object|refcount" 3 [READONLY] [key(2, "RO")] |call| inspect(call, reference_count), "key" "Returns 1 for a key that exists.";
    "object|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

/// The longest string that Redis calls `embstr`.
const EMBEDDED: usize = 44;
const NANOSECONDS_PER_BYTE: usize = 4;
const SWITCH_NOTE: &str = "Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust.";

fn dump(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let value = call.db.lookup(key).map(|item| item.value.clone());
    let bytes = |value: &Value| {
        if let Value::String(string) = value {
            string.len()
        } else {
            value.heap_bytes()
        }
    };
    call.reply.optional_bulk(value.map(|value| {
        call.db
            .compute(bytes(&value) * NANOSECONDS_PER_BYTE, || rdb::dump(&value))
    }));
    Ok(())
}

fn restore(call: &mut Call) -> Outcome {
    let (key, ttl, payload) = (call.key()?, call.word()?, call.word()?);
    let (mut may_replace, mut is_absolute, mut idle, mut frequency) = (false, false, None, None);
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
            _ => return Err(CommandError::Syntax),
        }
    }
    let value = call.db.compute(payload.len() * NANOSECONDS_PER_BYTE, || {
        rdb::parse_dump(payload)
    });
    ensure(
        may_replace || call.db.peek(key).is_none(),
        CommandError::Coded("BUSYKEY Target key name already exists."),
    )?;
    let (ttl, now) = (integer(ttl)?, call.db.now());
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
    if deadline.is_some_and(|deadline| call.db.has_passed(deadline)) {
        call.db.delete(key);
    } else {
        call.db
            .put(key, value, deadline.into(), Event::generic("restore"));
    }
    let usage = match call.db.ledger.tracking {
        Tracking::Frequency { .. } => {
            frequency.map(|frequency| Tracking::at_frequency(frequency.into(), now))
        }
        _ => idle
            .map(|seconds| Tracking::at_time(now - i64::from(seconds.min(1 << 23) as u32) * 1000)),
    };
    usage
        .zip(call.db.peek(key))
        .inspect(|(usage, item)| item.set_usage(*usage));
    call.journal_value(key);
    call.reply.ok();
    Ok(())
}

fn inspect(call: &mut Call, describe: fn(Item, Tracking, i64, &mut Reply) -> Outcome) -> Outcome {
    let (key, tracking, now) = (call.key()?, call.db.ledger.tracking, call.db.now());
    match call.db.peek(key) {
        Some(item) => describe(item, tracking, now, call.reply)?,
        None => call.reply.null(),
    }
    Ok(())
}

fn encoding(item: Item, _: Tracking, _: i64, reply: &mut Reply) -> Outcome {
    reply.bulk(match item.value {
        Value::SortedSet(set) if set.is_packed() => "listpack",
        Value::SortedSet(_) => "skiplist",
        Value::String(string) => match string.bytes(EMBEDDED) {
            Some(bytes) if parse_integer(&bytes).is_some() => "int",
            Some(_) => "embstr",
            None => "raw",
        },
    });
    Ok(())
}

fn frequency(item: Item, tracking: Tracking, now: i64, reply: &mut Reply) -> Outcome {
    let untracked = || {
        format!(
            "An LFU maxmemory policy is not selected, access frequency not tracked. {SWITCH_NOTE}"
        )
    };
    reply.integer(
        tracking
            .frequency(item.usage(), now)
            .ok_or_else(untracked)?,
    );
    Ok(())
}

fn idle_time(item: Item, tracking: Tracking, now: i64, reply: &mut Reply) -> Outcome {
    let untracked =
        || format!("An LFU maxmemory policy is selected, idle time not tracked. {SWITCH_NOTE}");
    reply.integer(
        tracking
            .idle_seconds(item.usage(), now)
            .ok_or_else(untracked)?,
    );
    Ok(())
}

fn reference_count(_: Item, _: Tracking, _: i64, reply: &mut Reply) -> Outcome {
    reply.integer(1);
    Ok(())
}
