//! `MEMORY`.

use crate::commands::container::{bare, help};
use crate::commands::prelude::*;
use crate::keyspace::Detail;
use crate::memory;
use crate::node::MemoryUse;

pub const ROWS: &[Row] = rows! {
    "memory" -2 [] [] bare, "" "Inspects memory.";
    "memory|usage" -3 [READONLY] [key(2, rights!(RO))] usage, "key [SAMPLES count]" "Returns the bytes that a key takes.";
    "memory|stats" 2 [VISITS_SHARDS] [] stats, "" "Returns what memory is used for.";
    "memory|doctor" 2 [] [] doctor, "" "Names the problems that those figures show.";
    "memory|malloc-stats" 2 [] [] malloc_stats, "" "Returns the allocator's own report.";
    "memory|purge" 2 [] [] purge, "" "Gives free memory back to the system.";
    "memory|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

/// Less than this much waste is not worth a remark.
const NOTABLE: usize = 10 << 20;

fn usage(call: &mut Call) -> Outcome {
    let key = call.key()?;
    while call.accept("SAMPLES") {
        ensure(call.integer()? >= 0, CommandError::Syntax)?;
    }
    call.end()?;
    match call.keys.peek(key) {
        Some(item) => call.reply.integer(item.memory()),
        None => call.reply.null(),
    }
    Ok(())
}

fn stats(call: &mut Call) -> Outcome {
    let totals = call.keys.totals(Detail::Counts)?;
    let keys: usize = totals.dbs.iter().map(|db| db.keys).sum();
    let node = call.client.node;
    let memory = node.memory_use(node.clients.census());
    let allocator = memory.allocator.unwrap_or_default();
    let sizes = [
        ("peak.allocated", memory.peak),
        ("total.allocated", memory.used),
        ("startup.allocated", memory.startup),
        ("replication.backlog", memory.backlog),
        // Replicas read straight from the backlog.
        ("clients.slaves", 0),
        ("clients.normal", memory.clients),
        ("aof.buffer", memory.log),
        ("lua.caches", memory.scripts),
        ("functions.caches", memory.functions),
        ("overhead.total", memory.overhead()),
        ("keys.count", keys),
        (
            "keys.bytes-per-key",
            memory.dataset().checked_div(keys).unwrap_or(0),
        ),
        ("dataset.bytes", memory.dataset()),
        ("allocator.allocated", allocator.allocated),
        ("allocator.active", allocator.active),
        ("allocator.resident", allocator.resident),
    ];
    let percentages = [
        ("dataset.percentage", memory.dataset_percentage()),
        ("peak.percentage", memory.peak_percentage()),
    ];
    let gaps = [
        (
            "allocator-fragmentation.ratio",
            "allocator-fragmentation.bytes",
            allocator.active,
            allocator.allocated,
        ),
        (
            "allocator-rss.ratio",
            "allocator-rss.bytes",
            allocator.resident,
            allocator.active,
        ),
        (
            "rss-overhead.ratio",
            "rss-overhead.bytes",
            memory.resident,
            allocator.resident,
        ),
        (
            "fragmentation",
            "fragmentation.bytes",
            memory.resident,
            memory.used,
        ),
    ];
    let reply = &mut *call.reply;
    reply.map(sizes.len() + percentages.len() + 2 * gaps.len());
    for (name, size) in sizes {
        reply.integer_field(name, size);
    }
    for (name, percentage) in percentages {
        reply.bulk(name);
        reply.double(percentage);
    }
    for (ratio, difference, outer, inner) in gaps {
        reply.bulk(ratio);
        reply.double(outer as f64 / inner.max(1) as f64);
        reply.integer_field(difference, outer as i64 - inner as i64);
    }
    Ok(())
}

fn findings(memory: &MemoryUse, limit: usize) -> Vec<String> {
    let megabytes = |bytes: usize| bytes >> 20;
    let used = megabytes(memory.used);
    let mut findings = Vec::new();
    if memory.peak > memory.used * 3 / 2 + NOTABLE {
        findings.push(format!(
            "Peak memory: {} MB were once in use, and {used} MB are now. Plan for the peak.",
            megabytes(memory.peak)
        ));
    }
    if memory.resident > memory.used * 7 / 5 + NOTABLE {
        findings.push(format!("High fragmentation: the process holds {} MB for {used} MB in use. MEMORY PURGE gives back what is free.", megabytes(memory.resident)));
    }
    if memory.clients > NOTABLE {
        findings.push(format!("Big client buffers: they take {} MB. CLIENT LIST shows whose they are, and maxmemory-clients limits them.", megabytes(memory.clients)));
    }
    if memory.log + memory.backlog > memory.used / 4 + NOTABLE {
        findings.push(format!("Big replica or log buffers: they take {} MB. A replica or the disk may be falling behind.", megabytes(memory.log + memory.backlog)));
    }
    if memory.scripts > NOTABLE {
        findings.push(format!(
            "Scripts take {} MB. Pass values as arguments, not in a script's text.",
            megabytes(memory.scripts)
        ));
    }
    if limit > 0 && memory.used > limit / 10 * 9 {
        findings.push(format!(
            "Nearly full: {used} MB of the {} MB that maxmemory allows are in use.",
            megabytes(limit)
        ));
    }
    findings
}

fn doctor(call: &mut Call) -> Outcome {
    let node = call.client.node;
    let mut findings = findings(
        &node.memory_use(node.clients.census()),
        call.client.config.maxmemory.0,
    );
    if findings.is_empty() {
        findings.push("No memory problem was found.".into());
    }
    call.reply
        .verbatim(*b"txt", (findings.join("\n") + "\n").as_bytes());
    Ok(())
}

fn malloc_stats(call: &mut Call) -> Outcome {
    call.reply.verbatim(*b"txt", &memory::allocator_report());
    Ok(())
}

fn purge(call: &mut Call) -> Outcome {
    call.keys.wait_on(memory::purge);
    call.reply.ok();
    Ok(())
}
