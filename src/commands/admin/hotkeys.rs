//! `HOTKEYS`.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::commands::container::{bare, help};
use crate::commands::prelude::*;
use crate::metrics::{Hotkeys, Tally};
use crate::text::{SLOTS, parse_integer};

pub const ROWS: &[Row] = rows! {
    "hotkeys" -2 [] [] bare, "" "Finds the keys that take the most time or traffic.";
    "hotkeys|start" -2 [ADMIN NOSCRIPT] [] start,
        "METRICS count [CPU] [NET] [COUNT k] [DURATION seconds] [SAMPLE ratio] [SLOTS count slot [slot ...]]" "Starts counting.";
    "hotkeys|stop" 2 [ADMIN NOSCRIPT] [] stop, "" "Stops counting, and keeps the results.";
    "hotkeys|get" 2 [ADMIN NOSCRIPT] [] get, "" "Returns the results so far.";
    "hotkeys|reset" 2 [ADMIN NOSCRIPT] [] reset, "" "Forgets the results.";
    "hotkeys|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

fn within(call: &mut Call, range: RangeInclusive<i64>, error: &'static str) -> Outcome<usize> {
    match parse_integer(call.word()?) {
        Some(number) if range.contains(&number) => Ok(number as usize),
        _ => Err(error.into()),
    }
}

fn parse_metrics(call: &mut Call, hotkeys: &mut Hotkeys) -> Outcome {
    ensure(
        call.args.len() >= 2 && call.accept("METRICS"),
        "METRICS parameter is required",
    )?;
    let count = within(call, 1..=2, "METRICS count must be > 0 and <= 2")?;
    ensure(
        count <= call.args.len(),
        "METRICS count does not match number of metric types provided",
    )?;
    for _ in 0..count {
        let (name, tally) = match call.keyword().as_deref() {
            Some(b"CPU") => ("CPU", &mut hotkeys.by_time),
            Some(b"NET") => ("NET", &mut hotkeys.by_traffic),
            _ => continue,
        };
        ensure(
            tally.replace(Tally::default()).is_none(),
            format!("METRICS {name} defined more than once!"),
        )?;
    }
    ensure(
        hotkeys.by_time.is_some() || hotkeys.by_traffic.is_some(),
        "METRICS no valid metrics passed. Supported: CPU|NET",
    )
}

fn parse_slots(call: &mut Call) -> Outcome<Vec<RangeInclusive<u16>>> {
    ensure(
        call.client.config.cluster_enabled,
        "SLOTS parameter cannot be used in non-cluster mode",
    )?;
    let count = within(
        call,
        1..=SLOTS.into(),
        "SLOTS count must be between 1 and 16384",
    )?;
    ensure(count <= call.args.len(), "not enough slot numbers provided")?;
    let mut slots = Vec::new();
    for _ in 0..count {
        slots.push(within(
            call,
            0..=i64::from(SLOTS) - 1,
            "Invalid or out of range slot",
        )? as u16);
    }
    slots.sort_unstable();
    ensure(slots.is_sorted_by(|a, b| a < b), "duplicate slot number")?;
    Ok(slots
        .chunk_by(|a, b| a + 1 == *b)
        .map(|run| run[0]..=run[run.len() - 1])
        .collect())
}

fn start(call: &mut Call) -> Outcome {
    let node = call.client.node;
    let mut current = node.hotkeys.lock();
    ensure(
        !current.as_ref().is_some_and(Hotkeys::is_active),
        "hotkey tracking session already in progress",
    )?;
    let mut hotkeys = Hotkeys::default();
    parse_metrics(call, &mut hotkeys)?;
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"COUNT" => hotkeys.count = within(call, 1..=64, "COUNT must be between 1 and 64")?,
            b"DURATION" => {
                let seconds = within(
                    call,
                    1..=1_000_000,
                    "DURATION must be between 1 and 1000000",
                )?;
                hotkeys.time_limit = Some(Duration::from_secs(seconds as u64));
            }
            b"SAMPLE" => {
                hotkeys.sample_ratio =
                    within(call, 1..=i32::MAX.into(), "SAMPLE ratio must be positive")? as u64
            }
            b"SLOTS" => hotkeys.slots = parse_slots(call)?,
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    *current = Some(hotkeys);
    drop(current);
    node.recompute_conditions();
    call.reply.ok();
    Ok(())
}

fn stop(call: &mut Call) -> Outcome {
    match &mut *call.client.node.hotkeys.lock() {
        Some(hotkeys) if hotkeys.is_active() => {
            hotkeys.stop();
            call.reply.ok();
        }
        _ => call.reply.null(),
    }
    call.client.node.recompute_conditions();
    Ok(())
}

fn reset(call: &mut Call) -> Outcome {
    let mut current = call.client.node.hotkeys.lock();
    ensure(
        !current.as_ref().is_some_and(Hotkeys::is_active),
        "hotkey tracking session in progress, stop tracking first",
    )?;
    *current = None;
    call.reply.ok();
    Ok(())
}

/// The fields between the slots and the keys.
fn totals(hotkeys: &Hotkeys) -> Vec<(&'static str, u64)> {
    let has_slots = hotkeys.slots.first() != Some(&(0..=SLOTS - 1));
    let is_sampled = has_slots && hotkeys.sample_ratio > 1;
    let [elapsed, user, system] = hotkeys.times().map(|time| time.as_millis() as u64);
    let fields = [
        (
            "sampled-commands-selected-slots-us",
            hotkeys.sampled.nanoseconds / 1000,
            is_sampled,
        ),
        (
            "all-commands-selected-slots-us",
            hotkeys.selected.nanoseconds / 1000,
            has_slots,
        ),
        (
            "all-commands-all-slots-us",
            hotkeys.all.nanoseconds / 1000,
            true,
        ),
        (
            "net-bytes-sampled-commands-selected-slots",
            hotkeys.sampled.bytes,
            is_sampled,
        ),
        (
            "net-bytes-all-commands-selected-slots",
            hotkeys.selected.bytes,
            has_slots,
        ),
        ("net-bytes-all-commands-all-slots", hotkeys.all.bytes, true),
        (
            "collection-start-time-unix-ms",
            hotkeys.start_time.cast_unsigned(),
            true,
        ),
        ("collection-duration-ms", elapsed, true),
        ("total-cpu-time-user-ms", user, hotkeys.by_time.is_some()),
        ("total-cpu-time-sys-ms", system, hotkeys.by_time.is_some()),
        (
            "total-net-bytes",
            hotkeys.all.bytes,
            hotkeys.by_traffic.is_some(),
        ),
    ];
    fields
        .into_iter()
        .filter(|(.., is_shown)| *is_shown)
        .map(|(name, number, _)| (name, number))
        .collect()
}

fn get(call: &mut Call) -> Outcome {
    let reply = &mut *call.reply;
    let Some(hotkeys) = &*call.client.node.hotkeys.lock() else {
        reply.null();
        return Ok(());
    };
    let totals = totals(hotkeys);
    let tallies = [
        ("by-cpu-time-us", &hotkeys.by_time, 1000),
        ("by-net-bytes", &hotkeys.by_traffic, 1),
    ];
    reply.array(1);
    reply.map(
        3 + totals.len()
            + tallies
                .iter()
                .filter(|(_, tally, _)| tally.is_some())
                .count(),
    );
    reply.integer_field("tracking-active", hotkeys.is_active());
    reply.integer_field("sample-ratio", hotkeys.sample_ratio);
    reply.bulk("selected-slots");
    reply.array(hotkeys.slots.len());
    for slots in &hotkeys.slots {
        let is_range = slots.start() != slots.end();
        reply.array(1 + usize::from(is_range));
        reply.integer(*slots.start());
        if is_range {
            reply.integer(*slots.end());
        }
    }
    for (name, number) in totals {
        reply.integer_field(name, number);
    }
    for (name, tally, unit) in tallies {
        let Some(tally) = tally else { continue };
        let top = tally.top(hotkeys.count);
        reply.bulk(name);
        reply.array(2 * top.len());
        for (key, total) in top {
            reply.bulk(key);
            reply.integer(total.div_ceil(unit));
        }
    }
    Ok(())
}
