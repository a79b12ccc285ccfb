//! `INFO`, with Redis's sections and field names. Fields that would mean nothing here are left out.

mod distributions;
mod memory;
mod persistence;
mod replication;
mod report;

use std::path::PathBuf;
use std::sync::LazyLock;

use arrayvec::ArrayVec;

use self::report::Report;
use crate::commands::prelude::*;
use crate::keyspace::{Detail, UsagePolicy};
use crate::metrics::Total;
use crate::node::TICKS_PER_SECOND;
use crate::pubsub::Topic;
use crate::resp::REDIS_VERSION;
use crate::system;

pub const ROWS: &[Row] = rows! {
    "info" -1 [LOADING STALE VISITS_SHARDS DANGEROUS] [] info, "[section ...]" "Reports on the server.";
};

static EXECUTABLE: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::current_exe().unwrap_or_default());

struct Section {
    name: &'static str,
    /// Whether a plain `INFO` includes it.
    is_default: bool,
    /// What it reads of the shards.
    detail: Detail,
    write: fn(&mut Report),
}

const fn section(name: &'static str, detail: Detail, write: fn(&mut Report)) -> Section {
    Section {
        name,
        is_default: true,
        detail,
        write,
    }
}

const fn extra_section(name: &'static str, write: fn(&mut Report)) -> Section {
    Section {
        is_default: false,
        ..section(name, Detail::None, write)
    }
}

const SECTIONS: [Section; 14] = [
    section("Server", Detail::None, server),
    section("Clients", Detail::Counts, clients),
    section("Memory", Detail::Counts, memory::section),
    section("Persistence", Detail::None, persistence::section),
    section("Stats", Detail::Counts, stats),
    section("Replication", Detail::None, replication::section),
    section("CPU", Detail::None, cpu),
    section("Modules", Detail::None, |_| {}),
    extra_section("Commandstats", commandstats),
    section("Errorstats", Detail::None, errorstats),
    extra_section("Latencystats", distributions::latencystats),
    section("Cluster", Detail::None, |report| {
        report.flag("cluster_enabled", report.config.cluster_enabled)
    }),
    section("Keyspace", Detail::Counts, keyspace),
    section("Keysizes", Detail::Sizes, distributions::keysizes),
];

fn info(call: &mut Call) -> Outcome {
    let node = call.client.node;
    let used_memory = crate::memory::used();
    let args = call.args;
    let asks = |name: &str| {
        args.into_iter()
            .any(|word| word.eq_ignore_ascii_case(name.as_bytes()))
    };
    let asks_all = asks("all") || asks("everything");
    let asks_default = args.is_empty() || asks("default");
    let sections: ArrayVec<_, { SECTIONS.len() }> = SECTIONS
        .iter()
        .filter(|section| asks_all || (asks_default && section.is_default) || asks(section.name))
        .collect();
    let detail = sections.iter().map(|section| section.detail).max();
    let totals = call.keys.totals(detail.unwrap_or(Detail::None))?;
    call.client.count_lookups(call.keys);
    let mut report = Report {
        text: String::with_capacity(8192),
        node,
        catalog: call.client.catalog,
        config: &node.config(),
        totals: &totals,
        used_memory,
        census: None,
    };
    for section in sections {
        let gap = if report.text.is_empty() { "" } else { "\r\n" };
        report.text.extend([gap, "# ", section.name, "\r\n"]);
        (section.write)(&mut report);
    }
    call.reply.verbatim(*b"txt", report.text.as_bytes());
    Ok(())
}

fn server(report: &mut Report) {
    let node = report.node;
    let config = report.config;
    report.field("redis_version", REDIS_VERSION);
    report.field("tallybit_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", config.mode());
    report.field("os", format_args!("Linux {}", std::env::consts::ARCH));
    report.field("arch_bits", usize::BITS);
    report.field("multiplexing_api", "epoll");
    report.field("process_id", std::process::id());
    report.field("process_supervised", config.supervised.name());
    report.field("run_id", &node.run_id);
    report.field(
        "tcp_port",
        if config.port == 0 {
            config.tls_port
        } else {
            config.port
        },
    );
    report.field("server_time_usec", system::unix_time().as_micros());
    report.field("uptime_in_seconds", node.started.elapsed().as_secs());
    report.field("uptime_in_days", node.started.elapsed().as_secs() / 86_400);
    report.field("hz", TICKS_PER_SECOND);
    report.field("configured_hz", TICKS_PER_SECOND);
    report.field("lru_clock", UsagePolicy::at_time(system::unix_millis()));
    report.field("executable", EXECUTABLE.display());
    report.field(
        "config_file",
        config.file.clone().unwrap_or_default().display(),
    );
    report.field("threads", node.threads);
    report.field("resting_threads", crate::threads::resting());
}

fn clients(report: &mut Report) {
    let census = report.census();
    report.field("connected_clients", census.connected);
    report.field("maxclients", report.config.maxclients);
    report.field("client_recent_max_input_buffer", census.most_input);
    report.field("client_recent_max_output_buffer", census.most_output);
    report.field("blocked_clients", census.blocked);
    report.field("tracking_clients", census.tracking);
    report.field("pubsub_clients", census.subscribed);
    report.field("watching_clients", census.watching);
    report.field("total_watched_keys", report.totals.watched_keys);
    report.field("total_blocking_keys", report.totals.awaited_keys);
    report.field(
        "total_blocking_keys_on_nokey",
        report.totals.awaited_if_missing,
    );
}

fn stats(report: &mut Report) {
    let node = report.node;
    let counters = report.totals.counters;
    let count = node.stats.totals();
    let [commands, bytes_in, bytes_out] = node.stats.rates();
    report.field("total_commands_processed", node.stats.commands_processed());
    report.field("instantaneous_ops_per_sec", commands as u64);
    report.field(
        "instantaneous_input_kbps",
        format_args!("{:.2}", bytes_in / 1024.0),
    );
    report.field(
        "instantaneous_output_kbps",
        format_args!("{:.2}", bytes_out / 1024.0),
    );
    for (name, total) in [
        ("total_connections_received", Total::Connections),
        ("rejected_connections", Total::RejectedConnections),
        ("total_net_input_bytes", Total::BytesIn),
        ("total_net_output_bytes", Total::BytesOut),
        ("total_net_repl_input_bytes", Total::ReplicationBytesIn),
        ("total_net_repl_output_bytes", Total::ReplicationBytesOut),
        ("total_reads_processed", Total::Reads),
        ("total_writes_processed", Total::Writes),
        ("total_error_replies", Total::Errors),
        ("sync_full", Total::FullSyncs),
        ("sync_partial_ok", Total::PartialSyncs),
        ("sync_partial_err", Total::RefusedPartialSyncs),
        (
            "client_query_buffer_limit_disconnections",
            Total::InputLimitDisconnections,
        ),
        (
            "client_output_buffer_limit_disconnections",
            Total::OutputLimitDisconnections,
        ),
        ("acl_access_denied_auth", Total::FailedAuthentications),
        ("acl_access_denied_cmd", Total::DeniedCommands),
        ("acl_access_denied_key", Total::DeniedKeys),
        ("acl_access_denied_channel", Total::DeniedChannels),
        ("acl_access_denied_tls_cert", Total::DeniedCertificates),
        ("evicted_clients", Total::EvictedClients),
        ("skipped_master_commands", Total::SkippedFromPrimary),
    ] {
        report.field(name, count(total));
    }
    report.field("expired_subkeys", counters.expired_parts);
    report.field("expired_subkeys_active", counters.expired_parts_actively);
    report.field("expired_keys", counters.expired);
    report.field("expired_keys_active", counters.expired_actively);
    report.field("evicted_keys", counters.evicted);
    report.field("keyspace_hits", count(Total::Hits));
    report.field("keyspace_misses", count(Total::Misses));
    for (name, topic) in ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"]
        .into_iter()
        .zip(Topic::ALL)
    {
        report.field(name, node.channels.count(topic));
    }
    let tracking = node.tracking.counts();
    report.field("tracking_total_keys", tracking.keys);
    report.field("tracking_total_items", tracking.items);
    report.field("tracking_total_prefixes", tracking.prefixes);
    report.field("migrate_cached_sockets", 0);
    report.field("latest_fork_usec", 0);
    report.field("total_forks", 0);
    let unsupported = node.stats.unsupported();
    report.field("unsupported_commands", unsupported.values().sum::<u64>());
    for (name, calls) in unsupported.into_iter().filter(|&(_, calls)| calls > 0) {
        report.field(
            &format!("unsupported_{name}"),
            format_args!("calls={calls}"),
        );
    }
}

fn cpu(report: &mut Report) {
    for (mode, time) in ["user", "sys"].into_iter().zip(system::cpu_time()).rev() {
        report.field(
            &format!("used_cpu_{mode}"),
            format_args!("{:.6}", time.as_secs_f64()),
        );
        report.field(&format!("used_cpu_{mode}_children"), "0.000000");
    }
}

fn commandstats(report: &mut Report) {
    let counts = report.node.stats.commands();
    for command in report.catalog.rows() {
        let [calls, nanoseconds, rejected, failed] = counts[command.id];
        if calls + rejected > 0 {
            let usec = nanoseconds / 1000;
            let each = nanoseconds as f64 / 1000.0 / calls.max(1) as f64;
            let line = format!(
                "calls={calls},usec={usec},usec_per_call={each:.2},rejected_calls={rejected},failed_calls={failed}"
            );
            report.field(&format!("cmdstat_{}", command.name), line);
        }
    }
}

fn errorstats(report: &mut Report) {
    for (code, count) in report.node.stats.errors() {
        report.field(&format!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn keyspace(report: &mut Report) {
    for (number, db) in report
        .totals
        .dbs
        .iter()
        .enumerate()
        .filter(|(_, db)| db.keys > 0)
    {
        let average = db
            .deadline_sum
            .checked_div(db.deadlines as i128)
            .map_or(0, |deadline| {
                (deadline - i128::from(system::unix_millis())).max(0)
            });
        report.field(
            &format!("db{number}"),
            format_args!(
                "keys={},expires={},avg_ttl={average},subexpiry={}",
                db.keys, db.deadlines, db.sums.with_expiring_parts
            ),
        );
    }
}
