//! `INFO`, with Redis's sections and field names. Fields that would mean nothing here are left out.

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::command::call::Call;
use crate::command::catalog::Catalog;
use crate::command::error::Outcome;
use crate::command::row::*;
use crate::config::Config;
use crate::keyspace::{Totals, Tracking};
use crate::memory::{self, AllocatorStats};
use crate::persist::JobStatus;
use crate::resp::REDIS_VERSION;
use crate::state::{
    Condition, Count, LinkPhase, Profile, Role, State, TICKS_PER_SECOND, Topic, Total,
};
use crate::system;

pub const ROWS: &[Command] = rows! {
    "info" -1 [LOADING STALE WHOLE DANGEROUS] [] info, "[section ...]" "Reports on the server.";
};

type Section = fn(&mut Report);

/// Each section, and whether a plain `INFO` includes it.
const SECTIONS: &[(&str, bool, Section)] = &[
    ("Server", true, server),
    ("Clients", true, clients),
    ("Memory", true, memory),
    ("Persistence", true, persistence),
    ("Stats", true, stats),
    ("Replication", true, replication),
    ("CPU", true, cpu),
    ("Modules", true, |_| {}),
    ("Commandstats", false, commandstats),
    ("Errorstats", true, errorstats),
    ("Cluster", true, |report| report.field("cluster_enabled", 0)),
    ("Keyspace", true, keyspace),
];

struct Report<'a> {
    text: String,
    state: &'static State,
    catalog: &'a Catalog,
    config: &'a Config,
    totals: &'a Totals,
    scripts: (usize, usize),
}

impl Report<'_> {
    fn field(&mut self, name: impl Display, value: impl Display) {
        _ = write!(
            self.text,
            "{name}:{}\r\n",
            value.to_string().replace(['\r', '\n'], " ")
        );
    }

    fn flag(&mut self, name: impl Display, holds: bool) {
        self.field(name, u8::from(holds));
    }

    fn status(&mut self, name: &str, is_ok: bool) {
        self.field(name, if is_ok { "ok" } else { "err" });
    }

    fn size(&mut self, name: &str, bytes: usize) {
        self.field(name, bytes);
        let power = (bytes.max(1).ilog2() / 10).min(5);
        let scaled = bytes as f64 / 1024f64.powi(power.cast_signed());
        let human = if power == 0 {
            format!("{bytes}B")
        } else {
            format!("{scaled:.2}{}", char::from(b"BKMGTP"[power as usize]))
        };
        self.field(format_args!("{name}_human"), human);
    }

    fn seconds(&mut self, name: impl Display, duration: Option<Duration>) {
        self.field(
            name,
            duration.map_or(-1, |duration| duration.as_secs().cast_signed()),
        );
    }

    fn profiles(&self) -> Vec<Profile> {
        self.state
            .clients
            .list()
            .iter()
            .map(|client| client.profile.lock().clone())
            .collect()
    }
}

fn elapsed(since: Option<Instant>) -> Option<Duration> {
    since.map(|since| since.elapsed())
}

fn info(call: &mut Call) -> Outcome {
    let (state, totals) = (call.caller.state, call.db.totals());
    let scripts = state.scripts.usage();
    call.db.release();
    let mut report = Report {
        text: String::new(),
        state,
        catalog: call.caller.catalog,
        config: &state.config(),
        totals: &totals,
        scripts,
    };
    let asks = |name: &str| {
        call.args
            .into_iter()
            .any(|word| word.eq_ignore_ascii_case(name.as_bytes()))
    };
    for &(name, is_default, write) in SECTIONS {
        if asks(name)
            || asks("all")
            || asks("everything")
            || (is_default && (call.args.is_empty() || asks("default")))
        {
            _ = write!(
                report.text,
                "{}# {name}\r\n",
                if report.text.is_empty() { "" } else { "\r\n" }
            );
            write(&mut report);
        }
    }
    call.reply.verbatim(*b"txt", report.text.as_bytes());
    Ok(())
}

fn server(report: &mut Report) {
    let (state, config) = (report.state, report.config);
    report.field("redis_version", REDIS_VERSION);
    report.field("tallybit_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", "standalone");
    report.field("os", format_args!("Linux {}", std::env::consts::ARCH));
    report.field("arch_bits", usize::BITS);
    report.field("multiplexing_api", "epoll");
    report.field("process_id", std::process::id());
    report.field("process_supervised", config.supervised.name());
    report.field("run_id", &state.run_id);
    report.field(
        "tcp_port",
        if config.port == 0 {
            config.tls_port
        } else {
            config.port
        },
    );
    report.field("server_time_usec", system::unix_time().as_micros());
    report.field("uptime_in_seconds", state.started.elapsed().as_secs());
    report.field("uptime_in_days", state.started.elapsed().as_secs() / 86_400);
    report.field("hz", TICKS_PER_SECOND);
    report.field("lru_clock", Tracking::at_time(system::unix_millis()));
    report.field(
        "executable",
        std::env::current_exe().unwrap_or_default().display(),
    );
    report.field(
        "config_file",
        config.file.clone().unwrap_or_default().display(),
    );
    report.field("threads", state.threads);
}

fn clients(report: &mut Report) {
    let profiles = report.profiles();
    let count =
        |holds: fn(&Profile) -> bool| profiles.iter().filter(|profile| holds(profile)).count();
    report.field(
        "connected_clients",
        count(|profile| profile.role != Role::Replica),
    );
    report.field("maxclients", report.config.maxclients);
    report.field(
        "client_recent_max_input_buffer",
        profiles
            .iter()
            .map(|profile| profile.input)
            .max()
            .unwrap_or(0),
    );
    report.field(
        "client_recent_max_output_buffer",
        profiles
            .iter()
            .map(|profile| profile.output)
            .max()
            .unwrap_or(0),
    );
    report.field(
        "blocked_clients",
        count(|profile| profile.is_blocked || profile.is_postponed),
    );
    report.field("tracking_clients", 0);
    report.field("pubsub_clients", count(Profile::is_subscriber));
    report.field("watching_clients", count(|profile| profile.watched > 0));
    report.field("total_watched_keys", report.totals.watched_keys);
    report.field("total_blocking_keys", report.totals.awaited_keys);
}

fn memory(report: &mut Report) {
    let (state, used, resident) = (report.state, memory::used(), system::resident_memory());
    let (peak, (log, backlog)) = (state.stats.peak_memory(), state.keyspace.journal.memory());
    let buffers: usize = report
        .profiles()
        .iter()
        .map(|profile| profile.input + profile.output)
        .sum();
    let overhead = used.min(state.startup_memory + log + backlog + buffers + report.scripts.1);
    report.size("used_memory", used);
    report.size("used_memory_rss", resident);
    report.size("used_memory_peak", peak);
    report.field(
        "used_memory_peak_perc",
        format_args!("{:.2}%", used as f64 * 100.0 / peak as f64),
    );
    report.field("used_memory_overhead", overhead);
    report.field("used_memory_startup", state.startup_memory);
    report.field("used_memory_dataset", used - overhead);
    report.size("bitmap_flat_bytes", report.totals.bitmaps.flat);
    report.size("bitmap_stored_bytes", report.totals.bitmaps.stored);
    if let Some(allocator) = AllocatorStats::read() {
        report.field("allocator_allocated", allocator.allocated);
        report.field("allocator_active", allocator.active);
        report.field("allocator_resident", allocator.resident);
    }
    report.field("bitmap_pool_bytes", memory::pooled_bytes());
    report.size("total_system_memory", system::installed_memory());
    report.size("used_memory_lua", report.scripts.1);
    report.field("number_of_cached_scripts", report.scripts.0);
    report.size("maxmemory", report.config.maxmemory.0);
    report.field("maxmemory_policy", report.config.maxmemory_policy.name());
    report.field(
        "mem_fragmentation_ratio",
        format_args!("{:.2}", resident as f64 / used as f64),
    );
    report.field("mem_fragmentation_bytes", resident as i64 - used as i64);
    report.field("mem_not_counted_for_evict", log + backlog);
    report.field("mem_replication_backlog", backlog);
    report.field("mem_total_replication_buffers", backlog);
    report.field("mem_clients_normal", buffers);
    report.field("mem_aof_buffer", log);
    report.field("mem_allocator", "jemalloc");
    let (pending, freed) = memory::reclaim_counts();
    report.field("lazyfree_pending_objects", pending);
    report.field("lazyfreed_objects", freed);
}

fn job_times(report: &mut Report, kind: &str, noun: &str, job: &JobStatus) {
    report.flag(
        format_args!("{kind}_{noun}_in_progress"),
        job.running_since.is_some(),
    );
    report.seconds(
        format_args!("{kind}_last_{noun}_time_sec"),
        job.last_duration,
    );
    report.seconds(
        format_args!("{kind}_current_{noun}_time_sec"),
        elapsed(job.running_since),
    );
}

fn persistence(report: &mut Report) {
    let persistence = &report.state.persistence;
    let (saving, rewriting) = (persistence.saving.status(), persistence.rewriting.status());
    let (last, log, loading) = (
        persistence.last_save(),
        persistence.log.status(),
        &persistence.loading,
    );
    let is_loading = report.state.conditions.get().contains(Condition::LOADING);
    report.flag("loading", is_loading);
    report.flag(
        "async_loading",
        report.state.links.uplink.lock().phase == LinkPhase::Sync,
    );
    report.field(
        "rdb_changes_since_last_save",
        report.totals.changes.saturating_sub(last.changes),
    );
    job_times(report, "rdb", "bgsave", &saving);
    report.field("rdb_last_save_time", last.time);
    report.status("rdb_last_bgsave_status", saving.failures == 0);
    report.field("rdb_saves", saving.runs);
    report.field("rdb_saves_consecutive_failures", saving.failures);
    report.field(
        "rdb_last_load_keys_expired",
        loading.expired_keys.load(Relaxed),
    );
    report.field("rdb_last_load_keys_loaded", loading.keys.load(Relaxed));
    report.flag("aof_enabled", report.config.appendonly);
    job_times(report, "aof", "rewrite", &rewriting);
    let is_missing = report.config.appendonly
        && !persistence.log.is_attached()
        && rewriting.running_since.is_none();
    report.flag(
        "aof_rewrite_scheduled",
        rewriting.is_scheduled || is_missing,
    );
    report.status("aof_last_bgrewrite_status", rewriting.failures == 0);
    report.field("aof_rewrites", rewriting.runs);
    report.field("aof_rewrites_consecutive_failures", rewriting.failures);
    report.status("aof_last_write_status", log.is_healthy);
    if report.config.appendonly {
        report.field("aof_current_size", log.len);
        report.field("aof_base_size", log.base_len);
        report.field(
            "aof_buffer_length",
            report
                .state
                .keyspace
                .journal
                .logged()
                .saturating_sub(persistence.log.written()),
        );
    }
    if is_loading {
        let (total, loaded) = (
            loading.total_bytes.load(Relaxed),
            loading.loaded_bytes.load(Relaxed),
        );
        report.field("loading_total_bytes", total);
        report.field("loading_loaded_bytes", loaded);
        report.field(
            "loading_loaded_perc",
            format_args!("{:.2}", loaded as f64 * 100.0 / total.max(1) as f64),
        );
    }
}

fn stats(report: &mut Report) {
    let (state, counters) = (report.state, report.totals.counters);
    let [commands, bytes_in, bytes_out] = state.stats.rates();
    report.field("total_commands_processed", state.stats.commands_processed());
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
        ("skipped_master_commands", Total::SkippedFromPrimary),
    ] {
        report.field(name, state.stats.total(total));
    }
    report.field("expired_keys", counters.expired);
    report.field("evicted_keys", counters.evicted);
    report.field("keyspace_hits", counters.hits);
    report.field("keyspace_misses", counters.misses);
    for (name, topic) in ["pubsub_channels", "pubsub_patterns", "pubsubshard_channels"]
        .into_iter()
        .zip(Topic::ALL)
    {
        report.field(name, state.channels.count(topic));
    }
    report.field("latest_fork_usec", 0);
    report.field("total_forks", 0);
    let unsupported = state.stats.unsupported();
    report.field("unsupported_commands", unsupported.values().sum::<u64>());
    for (name, calls) in unsupported.into_iter().filter(|&(_, calls)| calls > 0) {
        report.field(
            format_args!("unsupported_{name}"),
            format_args!("calls={calls}"),
        );
    }
}

fn replication(report: &mut Report) {
    let (config, links, journal) = (
        report.config,
        &report.state.links,
        &report.state.keyspace.journal,
    );
    let (history, backlog) = (journal.history(), journal.backlog_range());
    report.field(
        "role",
        if config.replicaof.is_some() {
            "slave"
        } else {
            "master"
        },
    );
    if let Some(primary) = &config.replicaof {
        let link = links.uplink.lock().clone();
        let is_up = link.phase == LinkPhase::Connected;
        report.field("master_host", &primary.host);
        report.field("master_port", primary.port);
        report.field("master_link_status", if is_up { "up" } else { "down" });
        report.seconds(
            "master_last_io_seconds_ago",
            elapsed(link.last_heard).filter(|_| is_up),
        );
        report.flag("master_sync_in_progress", link.phase == LinkPhase::Sync);
        report.field("slave_read_repl_offset", history.offset);
        report.field("slave_repl_offset", history.offset);
        if !is_up {
            report.seconds("master_link_down_since_seconds", elapsed(link.down_since));
            link.last_error
                .inspect(|error| report.field("master_link_error", error));
        }
        report.field("slave_priority", config.replica_priority);
        report.flag("slave_read_only", config.replica_read_only);
        report.flag("replica_announced", config.replica_announced);
    }
    let replicas = links.replicas.lock().clone();
    report.field("connected_slaves", replicas.len());
    if config.min_replicas_to_write > 0 {
        report.field(
            "min_slaves_good_slaves",
            links.good_replicas(config.min_replicas_max_lag),
        );
    }
    for (number, replica) in replicas.iter().enumerate() {
        let progress = *replica.progress.lock();
        let (phase, lag) = (
            if progress.is_online {
                "online"
            } else {
                "send_bulk"
            },
            progress.last_heard.elapsed().as_secs(),
        );
        let line = format!(
            "ip={},port={},state={phase},offset={},lag={lag}",
            replica.ip, replica.port, progress.applied
        );
        report.field(format_args!("slave{number}"), line);
    }
    let (previous, end) = history.previous.map_or_else(
        || ("0".repeat(40), -1),
        |(id, end)| (id, end.cast_signed() + 1),
    );
    report.field("master_failover_state", "no-failover");
    report.field("master_replid", history.id);
    report.field("master_replid2", previous);
    report.field("master_repl_offset", history.offset);
    report.field("second_repl_offset", end);
    report.flag("repl_backlog_active", backlog.is_some());
    report.field("repl_backlog_size", config.repl_backlog_size.0);
    report.field(
        "repl_backlog_first_byte_offset",
        backlog.as_ref().map_or(0, |range| range.start + 1),
    );
    report.field(
        "repl_backlog_histlen",
        backlog.map_or(0, |range| range.end - range.start),
    );
}

fn cpu(report: &mut Report) {
    for (mode, time) in ["user", "sys"].into_iter().zip(system::cpu_time()).rev() {
        report.field(
            format_args!("used_cpu_{mode}"),
            format_args!("{:.6}", time.as_secs_f64()),
        );
        report.field(format_args!("used_cpu_{mode}_children"), "0.000000");
    }
}

fn commandstats(report: &mut Report) {
    for command in report.catalog.rows() {
        let counts = [
            Count::Calls,
            Count::Nanoseconds,
            Count::Rejected,
            Count::Failed,
        ]
        .map(|what| report.state.stats.command(command.id, what));
        let [calls, nanoseconds, rejected, failed] = counts;
        if calls + rejected > 0 {
            let (usec, each) = (
                nanoseconds / 1000,
                nanoseconds as f64 / 1000.0 / calls.max(1) as f64,
            );
            let line = format!(
                "calls={calls},usec={usec},usec_per_call={each:.2},rejected_calls={rejected},failed_calls={failed}"
            );
            report.field(format_args!("cmdstat_{}", command.name), line);
        }
    }
}

fn errorstats(report: &mut Report) {
    for (code, count) in report.state.stats.errors() {
        report.field(
            format_args!("errorstat_{code}"),
            format_args!("count={count}"),
        );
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
            format_args!("db{number}"),
            format_args!(
                "keys={},expires={},avg_ttl={average},subexpiry=0",
                db.keys, db.deadlines
            ),
        );
    }
}
