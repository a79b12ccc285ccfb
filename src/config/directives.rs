//! The directives that have an effect. `redis.conf.example` explains each.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use super::limits::*;
use super::setting::*;
use super::{Active, Change};

/// One row for each directive: `field: type = default, when it may change, names [, range];`
macro_rules! directives {
    ($($field:ident: $type:ty = $default:literal, $change:ident, [$($name:literal),+] $(, $range:expr)?;)+) => {
        #[derive(Clone, Default)]
        pub struct Config {
            $(pub $field: $type,)+
            /// The file that was loaded, for `CONFIG REWRITE`.
            pub file: Option<PathBuf>,
            /// `rename-command` pairs. An empty new name disables the command.
            pub renamed_commands: Vec<(String, String)>,
            /// Where each `user` line stands, and its words from the name on.
            pub user_lines: Vec<(String, Vec<Vec<u8>>)>,
            pub(super) inert: BTreeMap<&'static str, Vec<u8>>,
        }

        pub(super) static DIRECTIVES: &[Active] = &[$(Active {
            names: &[$($name),+],
            change: Change::$change,
            default: $default,
            takes_list: <$type as Setting>::TAKES_LIST,
            set: |config, value| {
                Setting::set(&mut config.$field, value)?;
                $(check_range(config.$field, $range)?;)?
                Ok(())
            },
            get: |config| config.$field.get(),
        },)+];
    };
}

const INT_MAX: i64 = i32::MAX as i64;
const MB: i64 = 1 << 20;

directives! {
    // Network
    bind: Addresses = "127.0.0.1 -::1", AtStart, ["bind"];
    port: u32 = "6379", AtStart, ["port"], 0..=65535;
    unixsocket: PathBuf = "", AtStart, ["unixsocket"];
    unixsocketperm: Octal = "0", AtStart, ["unixsocketperm"];
    tcp_backlog: u32 = "511", AtStart, ["tcp-backlog"], 0..=INT_MAX;
    tcp_keepalive: u32 = "300", AnyTime, ["tcp-keepalive"], 0..=INT_MAX;
    timeout: u32 = "0", AnyTime, ["timeout"], 0..=INT_MAX;
    maxclients: u32 = "10000", AnyTime, ["maxclients"], 1..=u32::MAX.into();
    bind_source_addr: Option<IpAddr> = "", AnyTime, ["bind-source-addr"];
    socket_mark_id: u32 = "0", AtStart, ["socket-mark-id"], 0..=u32::MAX.into();

    // Access
    protected_mode: bool = "yes", AnyTime, ["protected-mode"];
    requirepass: Vec<u8> = "", AnyTime, ["requirepass"];
    aclfile: PathBuf = "", AtStart, ["aclfile"];
    acl_pubsub_default: ChannelDefault = "resetchannels", AnyTime, ["acl-pubsub-default"];
    acllog_max_len: i64 = "128", AnyTime, ["acllog-max-len"], 0..=i64::MAX;
    enable_protected_configs: Allowed = "no", AtStart, ["enable-protected-configs"];
    enable_debug_command: Allowed = "no", AtStart, ["enable-debug-command"];
    tls_port: u32 = "0", AtStart, ["tls-port"], 0..=65535;
    tls_cert_file: PathBuf = "", AnyTime, ["tls-cert-file"];
    tls_key_file: PathBuf = "", AnyTime, ["tls-key-file"];
    tls_ca_cert_file: PathBuf = "", AnyTime, ["tls-ca-cert-file"];
    tls_ca_cert_dir: PathBuf = "", AnyTime, ["tls-ca-cert-dir"];
    tls_client_cert_file: PathBuf = "", AnyTime, ["tls-client-cert-file"];
    tls_client_key_file: PathBuf = "", AnyTime, ["tls-client-key-file"];
    tls_auth_clients: ClientCertificates = "yes", AnyTime, ["tls-auth-clients"];
    tls_protocols: TlsVersions = "", AnyTime, ["tls-protocols"];
    tls_replication: bool = "no", AnyTime, ["tls-replication"];
    tls_cluster: bool = "no", AnyTime, ["tls-cluster"];
    tls_auth_clients_user: CertificateUser = "off", AnyTime, ["tls-auth-clients-user"];
    tls_ciphers: Vec<u8> = "", AnyTime, ["tls-ciphers"];
    tls_ciphersuites: Vec<u8> = "", AnyTime, ["tls-ciphersuites"];
    tls_prefer_server_ciphers: bool = "no", AnyTime, ["tls-prefer-server-ciphers"];
    tls_session_caching: bool = "yes", AnyTime, ["tls-session-caching"];

    // Process
    threads: u32 = "0", AtStart, ["threads"], 0..=256;
    databases: u32 = "16", AtStart, ["databases"], 1..=65536;
    daemonize: bool = "no", AtStart, ["daemonize"];
    supervised: Supervised = "no", AtStart, ["supervised"];
    pidfile: PathBuf = "", AtStart, ["pidfile"];
    logfile: PathBuf = "", AtStart, ["logfile"];
    loglevel: LogLevel = "notice", AnyTime, ["loglevel"];
    hide_user_data_from_log: bool = "no", AnyTime, ["hide-user-data-from-log"];
    syslog_enabled: bool = "no", AtStart, ["syslog-enabled"];
    syslog_ident: Vec<u8> = "redis", AtStart, ["syslog-ident"];
    syslog_facility: Facility = "local0", AtStart, ["syslog-facility"];
    oom_score_adj: OomAdjustment = "no", AnyTime, ["oom-score-adj"];
    oom_score_adj_values: OomScores = "0 200 800", AnyTime, ["oom-score-adj-values"];
    shutdown_on_sigint: ShutdownFlags = "default", AnyTime, ["shutdown-on-sigint"];
    shutdown_on_sigterm: ShutdownFlags = "default", AnyTime, ["shutdown-on-sigterm"];
    shutdown_timeout: u32 = "10", AnyTime, ["shutdown-timeout"], 0..=INT_MAX;

    // Memory and limits
    maxmemory: Size = "0", AnyTime, ["maxmemory"];
    maxmemory_policy: Policy = "noeviction", AnyTime, ["maxmemory-policy"];
    maxmemory_samples: u32 = "5", AnyTime, ["maxmemory-samples"], 1..=64;
    maxmemory_clients: ClientMemory = "0", AnyTime, ["maxmemory-clients"];
    tracking_table_max_keys: i64 = "1000000", AnyTime, ["tracking-table-max-keys"], 0..=i64::MAX;
    lfu_log_factor: u32 = "10", AnyTime, ["lfu-log-factor"], 0..=INT_MAX;
    lfu_decay_time: u32 = "1", AnyTime, ["lfu-decay-time"], 0..=INT_MAX;
    proto_max_bulk_len: Size = "512mb", AnyTime, ["proto-max-bulk-len"], MB..=4096 * MB;
    client_query_buffer_limit: Size = "1gb", AnyTime, ["client-query-buffer-limit"], MB..=i64::MAX;
    client_output_buffer_limit: OutputLimits = "normal 0 0 0 replica 256mb 64mb 60 pubsub 32mb 8mb 60",
        AnyTime, ["client-output-buffer-limit"];
    hll_sparse_max_bytes: Size = "3000", AnyTime, ["hll-sparse-max-bytes"];
    busy_reply_threshold: i64 = "5000", AnyTime, ["busy-reply-threshold", "lua-time-limit"], 0..=i64::MAX;
    script_memory_limit: Size = "1gb", AnyTime, ["script-memory-limit"], MB..=i64::MAX;

    // Packed forms
    zset_max_listpack_entries: i64 = "128", AnyTime, ["zset-max-listpack-entries", "zset-max-ziplist-entries"], 0..=i64::MAX;
    zset_max_listpack_value: Size = "64", AnyTime, ["zset-max-listpack-value", "zset-max-ziplist-value"];
    hash_max_listpack_entries: i64 = "512", AnyTime, ["hash-max-listpack-entries", "hash-max-ziplist-entries"], 0..=i64::MAX;
    hash_max_listpack_value: Size = "64", AnyTime, ["hash-max-listpack-value", "hash-max-ziplist-value"];
    set_max_intset_entries: i64 = "512", AnyTime, ["set-max-intset-entries"], 0..=i64::MAX;
    set_max_listpack_entries: i64 = "128", AnyTime, ["set-max-listpack-entries"], 0..=i64::MAX;
    set_max_listpack_value: Size = "64", AnyTime, ["set-max-listpack-value"];
    list_max_listpack_size: i64 = "-2", AnyTime, ["list-max-listpack-size", "list-max-ziplist-size"], -INT_MAX - 1..=INT_MAX;
    stream_node_max_entries: i64 = "100", AnyTime, ["stream-node-max-entries"], 0..=i64::MAX;
    stream_node_max_bytes: Size = "4096", AnyTime, ["stream-node-max-bytes"];
    stream_idmp_duration: u32 = "100", AnyTime, ["stream-idmp-duration"], 1..=86_400;
    stream_idmp_maxsize: u32 = "100", AnyTime, ["stream-idmp-maxsize"], 1..=10_000;

    // Monitoring
    notify_keyspace_events: EventClasses = "", AnyTime, ["notify-keyspace-events"];
    slowlog_log_slower_than: i64 = "10000", AnyTime, ["slowlog-log-slower-than"], -1..=i64::MAX;
    slowlog_max_len: i64 = "128", AnyTime, ["slowlog-max-len"], 0..=i64::MAX;
    latency_monitor_threshold: i64 = "0", AnyTime, ["latency-monitor-threshold"], 0..=i64::MAX;
    latency_tracking: bool = "yes", AnyTime, ["latency-tracking"];
    latency_tracking_info_percentiles: Percentiles = "50 99 99.9", AnyTime, ["latency-tracking-info-percentiles"];

    // Persistence
    dir: PathBuf = ".", Protected, ["dir"];
    dbfilename: FileName = "dump.rdb", Protected, ["dbfilename"];
    save: SaveRules = "3600 1 300 100 60 10000", AnyTime, ["save"];
    snapshot_format: SnapshotFormat = "compact", AnyTime, ["snapshot-format"];
    rdb_version_limit: u32 = "14", AnyTime, ["rdb-version-limit"], 9..=14;
    rdbcompression: bool = "yes", AnyTime, ["rdbcompression"];
    stop_writes_on_bgsave_error: bool = "yes", AnyTime, ["stop-writes-on-bgsave-error"];
    skip_unsupported_types: bool = "no", AnyTime, ["skip-unsupported-types"];
    appendonly: bool = "no", AnyTime, ["appendonly"];
    appendfsync: Fsync = "everysec", AnyTime, ["appendfsync"];
    appenddirname: FileName = "appendonlydir", AtStart, ["appenddirname"];
    appendfilename: FileName = "appendonly.aof", AtStart, ["appendfilename"];
    aof_load_truncated: bool = "yes", AnyTime, ["aof-load-truncated"];
    auto_aof_rewrite_percentage: u32 = "100", AnyTime, ["auto-aof-rewrite-percentage"], 0..=INT_MAX;
    auto_aof_rewrite_min_size: Size = "64mb", AnyTime, ["auto-aof-rewrite-min-size"];

    // Replication
    replicaof: Option<Endpoint> = "", AtStart, ["replicaof", "slaveof"];
    masterauth: Vec<u8> = "", AnyTime, ["masterauth", "primaryauth"];
    masteruser: Vec<u8> = "", AnyTime, ["masteruser", "primaryuser"];
    replica_read_only: bool = "yes", AnyTime, ["replica-read-only", "slave-read-only"];
    replica_serve_stale_data: bool = "yes", AnyTime, ["replica-serve-stale-data", "slave-serve-stale-data"];
    replica_priority: u32 = "100", AnyTime, ["replica-priority", "slave-priority"], 0..=INT_MAX;
    replica_announced: bool = "yes", AnyTime, ["replica-announced"];
    replica_announce_ip: Vec<u8> = "", AnyTime, ["replica-announce-ip", "slave-announce-ip"];
    replica_announce_port: u32 = "0", AnyTime, ["replica-announce-port", "slave-announce-port"], 0..=65535;
    repl_backlog_size: Size = "1mb", AnyTime, ["repl-backlog-size"], 1..=i64::MAX;
    repl_timeout: u32 = "60", AnyTime, ["repl-timeout"], 1..=INT_MAX;
    repl_ping_replica_period: u32 = "10", AnyTime, ["repl-ping-replica-period", "repl-ping-slave-period"], 1..=INT_MAX;
    min_replicas_to_write: u32 = "0", AnyTime, ["min-replicas-to-write", "min-slaves-to-write"], 0..=INT_MAX;
    min_replicas_max_lag: u32 = "10", AnyTime, ["min-replicas-max-lag", "min-slaves-max-lag"], 0..=INT_MAX;

    // Cluster clients
    cluster_enabled: bool = "no", AtStart, ["cluster-enabled"];
    cluster_announce_ip: Host = "", AnyTime, ["cluster-announce-ip"];
    cluster_announce_port: u32 = "0", AnyTime, ["cluster-announce-port"], 0..=65535;
    cluster_announce_tls_port: u32 = "0", AnyTime, ["cluster-announce-tls-port"], 0..=65535;
}
