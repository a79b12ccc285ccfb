//! `INFO replication`, which Sentinel parses.

use super::report::{Report, elapsed};
use crate::peers::{Failover, LinkPhase};

pub fn section(report: &mut Report) {
    let config = report.config;
    let links = &report.node.peers;
    let journal = &report.node.keyspace.journal;
    let history = journal.history();
    let backlog = journal.backlog_range();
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
            if is_up {
                elapsed(link.last_heard)
            } else {
                None
            },
        );
        report.flag("master_sync_in_progress", link.phase == LinkPhase::Sync);
        report.field("slave_read_repl_offset", history.offset);
        report.field("slave_repl_offset", history.offset);
        if !is_up {
            report.seconds("master_link_down_since_seconds", elapsed(link.down_since));
            if let Some(error) = link.last_error {
                report.field("master_link_error", error);
            }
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
        let phase = if progress.is_online {
            "online"
        } else {
            "send_bulk"
        };
        let lag = progress.last_heard.elapsed().as_secs();
        let line = format!(
            "ip={},port={},state={phase},offset={},lag={lag}",
            replica.ip, replica.port, progress.applied
        );
        report.field(&format!("slave{number}"), line);
    }
    let (previous, end) = history.previous.map_or_else(
        || ("0".repeat(40), -1),
        |(id, end)| (id, end.cast_signed() + 1),
    );
    let failover = match *links.failover.lock() {
        Failover::None => "no-failover",
        Failover::WaitingForSync(_) => "waiting-for-sync",
        Failover::InProgress => "failover-in-progress",
    };
    report.field("master_failover_state", failover);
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
