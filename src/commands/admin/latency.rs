//! `LATENCY`.

use std::fmt::Write;

use crate::commands::container::{bare, help};
use crate::commands::prelude::*;

pub const ROWS: &[Row] = rows! {
    "latency" -2 [] [] bare, "" "Manages the record of latency spikes.";
    "latency|latest" 2 [ADMIN NOSCRIPT LOADING STALE] [] latest, "" "Returns the latest and the worst spike of each event.";
    "latency|history" 3 [ADMIN NOSCRIPT LOADING STALE] [] history, "event" "Returns an event's recent spikes.";
    "latency|reset" -2 [ADMIN NOSCRIPT LOADING STALE] [] reset, "[event ...]" "Forgets some or all events.";
    "latency|histogram" -2 [ADMIN NOSCRIPT LOADING STALE] [] histogram, "[command ...]" "Returns how many calls took up to each power of two.";
    "latency|graph" 3 [ADMIN NOSCRIPT LOADING STALE] [] graph, "event" "Draws an event's recent spikes.";
    "latency|doctor" 2 [ADMIN NOSCRIPT LOADING STALE] [] doctor, "" "Sums up the spikes in words.";
    "latency|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

const GRAPH_WIDTH: u64 = 50;

fn latest(call: &mut Call) -> Outcome {
    let latency = call.client.node.latency.lock();
    let reply = &mut *call.reply;
    reply.array(latency.0.len());
    for (event, spikes) in &latency.0 {
        let (time, latest) = spikes.samples.back().copied().unwrap_or_default();
        reply.array(4);
        reply.bulk(event);
        reply.integer(time);
        reply.integer(latest);
        reply.integer(spikes.worst);
    }
    Ok(())
}

fn history(call: &mut Call) -> Outcome {
    let event = String::from_utf8_lossy(call.word()?);
    let samples = call
        .client
        .node
        .latency
        .lock()
        .0
        .get(&*event)
        .map(|spikes| spikes.samples.clone())
        .unwrap_or_default();
    call.reply.array(samples.len());
    for (time, milliseconds) in samples {
        call.reply.array(2);
        call.reply.integer(time);
        call.reply.integer(milliseconds);
    }
    Ok(())
}

fn reset(call: &mut Call) -> Outcome {
    let events = &mut call.client.node.latency.lock().0;
    let names = call.args;
    let before = events.len();
    events.retain(|event, _| {
        !names.is_empty()
            && !names
                .into_iter()
                .any(|name| name.eq_ignore_ascii_case(event.as_bytes()))
    });
    call.reply.integer(before - events.len());
    Ok(())
}

fn histogram(call: &mut Call) -> Outcome {
    let is_asked_for = |command: &&Command| {
        let names = [command.name, command.first_word()];
        call.args.is_empty()
            || call.args.into_iter().any(|word| {
                names
                    .iter()
                    .any(|name| word.eq_ignore_ascii_case(name.as_bytes()))
            })
    };
    let durations = call.client.node.stats.durations();
    let commands = call.client.catalog.rows().filter(is_asked_for);
    let histograms: Vec<_> = commands
        .filter(|_| call.client.config.latency_tracking)
        .filter_map(|command| Some((command.name, durations[command.id].as_ref()?)))
        .collect();
    let reply = &mut *call.reply;
    reply.map(histograms.len());
    for (name, durations) in histograms {
        reply.bulk(name);
        reply.map(2);
        reply.integer_field("calls", durations.calls());
        reply.bulk("histogram_usec");
        let ranges = durations.by_doubling();
        reply.map(ranges.len());
        for (nanoseconds, calls) in ranges {
            reply.integer(nanoseconds / 1000);
            reply.integer(calls);
        }
    }
    Ok(())
}

fn graph(call: &mut Call) -> Outcome {
    let event = echo(call.word()?);
    let latency = call.client.node.latency.lock();
    let spikes = latency
        .0
        .get(&*event)
        .ok_or_else(|| format!("No samples available for event '{event}'"))?;
    let durations = spikes.samples.iter().map(|&(_, milliseconds)| milliseconds);
    let high = durations.clone().max().unwrap_or(0);
    let low = durations.min().unwrap_or(0);
    let mut text = format!(
        "{event} - high {high} ms, low {low} ms (all time high {} ms)\n",
        spikes.worst
    );
    for &(second, milliseconds) in &spikes.samples {
        let age = (call.keys.now() / 1000 - second).max(0);
        let bar = "#".repeat((milliseconds * GRAPH_WIDTH).div_ceil(high.max(1)) as usize);
        _ = writeln!(text, "{age:>6}s ago {milliseconds:>6} ms {bar}");
    }
    call.reply.verbatim(*b"txt", text.as_bytes());
    Ok(())
}

fn doctor(call: &mut Call) -> Outcome {
    let latency = call.client.node.latency.lock();
    let mut text = String::from(if !latency.0.is_empty() {
        "These events had spikes. SLOWLOG GET shows the commands behind them.\n"
    } else if call.client.config.latency_monitor_threshold == 0 {
        "Latency monitoring is disabled. Turn it on with CONFIG SET latency-monitor-threshold <milliseconds>.\n"
    } else {
        "No latency spike has been seen.\n"
    });
    for (event, spikes) in &latency.0 {
        let count = spikes.samples.len() as u64;
        let average = spikes
            .samples
            .iter()
            .map(|(_, milliseconds)| milliseconds)
            .sum::<u64>()
            / count;
        _ = writeln!(
            text,
            "{event}: {count} latency spikes (average {average} ms). Worst all time event {} ms.",
            spikes.worst
        );
    }
    call.reply.verbatim(*b"txt", text.as_bytes());
    Ok(())
}
