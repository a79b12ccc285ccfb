//! Redis's directives that have no effect here. They are checked, kept and shown, so that existing
//! files and tools work. One that would promise safety is refused unless it keeps its default.

use super::setting::{Invalid, Setting, Size};
use crate::text::parse_integer;

pub struct Inert {
    pub names: &'static [&'static str],
    pub(super) default: &'static str,
    refusal: Option<&'static str>,
}

impl Inert {
    /// The value as `CONFIG GET` shows it. A directive whose default is a number takes numbers.
    pub(super) fn normalise(&self, value: &[u8]) -> Result<Vec<u8>, Invalid> {
        if let Some(reason) = self.refusal
            && !value.eq_ignore_ascii_case(self.default.as_bytes())
        {
            return Err(reason.into());
        }
        let is_number = |text: &[u8]| parse_integer(text).is_some();
        if is_number(self.default.as_bytes()) && !is_number(value) {
            let mut size = Size::default();
            size.set(value)
                .map_err(|_| "argument couldn't be parsed into an integer")?;
            return Ok(size.get());
        }
        if ["yes", "no"].contains(&self.default) {
            let value = value.to_ascii_lowercase();
            // A few of Redis's switches have a third position.
            if ![&b"local"[..], b"clients"].contains(&&value[..]) {
                false.set(&value)?;
            }
            return Ok(value);
        }
        Ok(value.into())
    }
}

const fn inert(names: &'static [&'static str], default: &'static str) -> Inert {
    Inert {
        names,
        default,
        refusal: None,
    }
}

const fn refused(
    names: &'static [&'static str],
    default: &'static str,
    reason: &'static str,
) -> Inert {
    Inert {
        names,
        default,
        refusal: Some(reason),
    }
}

#[rustfmt::skip]
pub static INERT: &[Inert] = &[
    inert(&["active-defrag-cycle-max"], "25"),
    inert(&["active-defrag-cycle-min"], "1"),
    inert(&["active-defrag-ignore-bytes"], "104857600"),
    inert(&["active-defrag-max-scan-fields"], "1000"),
    inert(&["active-defrag-threshold-lower"], "10"),
    inert(&["active-defrag-threshold-upper"], "100"),
    inert(&["active-expire-effort"], "1"),
    inert(&["activedefrag"], "no"),
    inert(&["activerehashing"], "yes"),
    inert(&["always-show-logo"], "no"),
    inert(&["aof-disable-auto-gc"], "no"),
    inert(&["aof-load-corrupt-tail-max-size"], "0"),
    inert(&["aof-rewrite-cpulist", "aof_rewrite_cpulist"], ""),
    inert(&["aof-rewrite-incremental-fsync"], "yes"),
    inert(&["aof-timestamp-enabled"], "no"),
    inert(&["aof-use-rdb-preamble"], "yes"),
    inert(&["array-slice-size"], "4096"),
    inert(&["array-sparse-kmax"], "10"),
    inert(&["array-sparse-kmin"], "5"),
    inert(&["bgsave-cpulist", "bgsave_cpulist"], ""),
    inert(&["bio-cpulist", "bio_cpulist"], ""),
    inert(&["cluster-allow-pubsubshard-when-down"], "yes"),
    inert(&["cluster-allow-reads-when-down"], "no"),
    inert(&["cluster-allow-replica-migration"], "yes"),
    inert(&["cluster-announce-bus-port"], "0"),
    inert(&["cluster-announce-hostname"], ""),
    inert(&["cluster-announce-human-nodename"], ""),
    inert(&["cluster-compatibility-sample-ratio"], "0"),
    inert(&["cluster-config-file"], "nodes.conf"),
    inert(&["cluster-link-sendbuf-limit"], "0"),
    inert(&["cluster-migration-barrier"], "1"),
    inert(&["cluster-node-timeout"], "15000"),
    inert(&["cluster-ping-interval"], "0"),
    inert(&["cluster-port"], "0"),
    inert(&["cluster-preferred-endpoint-type"], "ip"),
    inert(&["cluster-replica-no-failover", "cluster-slave-no-failover"], "no"),
    inert(&["cluster-replica-validity-factor", "cluster-slave-validity-factor"], "10"),
    inert(&["cluster-require-full-coverage"], "yes"),
    inert(&["cluster-slot-migration-handoff-max-lag-bytes"], "1048576"),
    inert(&["cluster-slot-migration-max-archived-tasks"], "32"),
    inert(&["cluster-slot-migration-sync-buffer-drain-timeout"], "60000"),
    inert(&["cluster-slot-migration-write-pause-timeout"], "10000"),
    inert(&["cluster-slot-stats-enabled"], "no"),
    inert(&["crash-log-enabled"], "yes"),
    inert(&["crash-memcheck-enabled"], "yes"),
    inert(&["disable-thp"], "yes"),
    inert(&["dual-channel-replication-enabled"], "no"),
    inert(&["dynamic-hz"], "yes"),
    inert(&["enable-module-command"], "no"),
    inert(&["extended-redis-compatibility"], "no"),
    inert(&["gopher-enabled"], "no"),
    inert(&["hz"], "10"),
    inert(&["ignore-warnings"], ""),
    inert(&["io-threads"], "1"),
    inert(&["io-threads-do-reads"], "no"),
    inert(&["jemalloc-bg-thread"], "yes"),
    inert(&["key-load-delay"], "0"),
    inert(&["key-memory-histograms"], "no"),
    inert(&["lazyexpire-nested-arbitrary-keys"], "yes"),
    inert(&["lazyfree-lazy-eviction"], "no"),
    inert(&["lazyfree-lazy-expire"], "no"),
    inert(&["lazyfree-lazy-server-del"], "no"),
    inert(&["lazyfree-lazy-user-del"], "no"),
    inert(&["lazyfree-lazy-user-flush"], "no"),
    inert(&["list-compress-depth"], "0"),
    inert(&["list-max-listpack-entries", "list-max-ziplist-entries"], "512"),
    inert(&["list-max-listpack-value", "list-max-ziplist-value"], "64"),
    inert(&["loading-process-events-interval-bytes"], "524288"),
    inert(&["locale-collate"], ""),
    inert(&["lookahead"], "16"),
    inert(&["lua-enable-deprecated-api"], "no"),
    inert(&["lua-replicate-commands"], "yes"),
    inert(&["max-new-connections-per-cycle"], "10"),
    inert(&["max-new-tls-connections-per-cycle"], "1"),
    inert(&["maxmemory-eviction-tenacity"], "10"),
    inert(&["no-appendfsync-on-rewrite"], "no"),
    inert(&["prefetch-batch-max-size"], "16"),
    inert(&["proc-title-template"], "{title} {listen-addr} {server-mode}"),
    inert(&["propagation-error-behavior"], "ignore"),
    inert(&["rdb-del-sync-files"], "no"),
    inert(&["rdb-key-save-delay"], "0"),
    inert(&["rdb-save-incremental-fsync"], "yes"),
    inert(&["rdbchecksum"], "yes"),
    inert(&["repl-backlog-ttl"], "3600"),
    inert(&["repl-disable-tcp-nodelay"], "no"),
    inert(&["repl-diskless-load"], "disabled"),
    inert(&["repl-diskless-sync"], "yes"),
    inert(&["repl-diskless-sync-delay"], "5"),
    inert(&["repl-diskless-sync-max-replicas"], "0"),
    inert(&["repl-rdb-channel"], "yes"),
    inert(&["replica-full-sync-buffer-limit"], "0"),
    inert(&["replica-ignore-disk-write-errors"], "no"),
    inert(&["replica-ignore-maxmemory", "slave-ignore-maxmemory"], "yes"),
    inert(&["replica-lazy-flush", "slave-lazy-flush"], "no"),
    inert(&["sanitize-dump-payload"], "no"),
    inert(&["server-cpulist", "server_cpulist"], ""),
    inert(&["set-proc-title"], "yes"),
    inert(&["slowlog-entry-max-argc"], "32"),
    inert(&["slowlog-entry-max-string-len"], "128"),
    refused(&["tls-client-key-file-pass"], "", "encrypted keys are not supported; decrypt the key file"),
    inert(&["tls-dh-params-file"], ""),
    refused(&["tls-key-file-pass"], "", "encrypted keys are not supported; decrypt the key file"),
    inert(&["tls-session-cache-size"], "20480"),
    inert(&["tls-session-cache-timeout"], "300"),
    inert(&["use-exit-on-panic"], "no"),
    inert(&["vset-force-single-threaded-execution"], "no"),
    inert(&["watchdog-period"], "0"),
];
