//! `INFO persistence`.

use std::sync::atomic::Ordering::Relaxed;

use super::report::{Report, elapsed};
use crate::node::Condition;
use crate::peers::LinkPhase;
use crate::persist::JobStatus;

fn job_times(report: &mut Report, kind: &str, noun: &str, job: &JobStatus) {
    report.flag(
        &format!("{kind}_{noun}_in_progress"),
        job.running_since.is_some(),
    );
    report.seconds(&format!("{kind}_last_{noun}_time_sec"), job.last_duration);
    report.seconds(
        &format!("{kind}_current_{noun}_time_sec"),
        elapsed(job.running_since),
    );
}

pub fn section(report: &mut Report) {
    let persistence = &report.node.persistence;
    let saving = persistence.saving.status();
    let rewriting = persistence.rewriting.status();
    let last = persistence.last_save();
    let log = persistence.log.status();
    let loading = &persistence.loading;
    let is_loading = report.node.conditions.get().contains(Condition::LOADING);
    report.flag("loading", is_loading);
    report.flag(
        "async_loading",
        report.node.peers.uplink.lock().phase == LinkPhase::Sync,
    );
    report.field(
        "rdb_changes_since_last_save",
        report.node.keyspace.changes().saturating_sub(last.changes),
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
                .node
                .keyspace
                .journal
                .logged()
                .saturating_sub(persistence.log.written()),
        );
    }
    if is_loading {
        let total = loading.total_bytes.load(Relaxed);
        let loaded = loading.loaded_bytes.load(Relaxed);
        report.field("loading_total_bytes", total);
        report.field("loading_loaded_bytes", loaded);
        report.field(
            "loading_loaded_perc",
            format_args!("{:.2}", loaded as f64 * 100.0 / total.max(1) as f64),
        );
    }
}
