use crate::harness::{Server, assert_has};

#[test]
fn info_counts_what_happened() {
    let (server, mut client) = Server::started("");
    client.expect("SET k v EX 1000\nGET k\nGET none\nSETBIT far 800000000 1");
    for failing in ["ZCARD k", "ZCARD", "ARSET s 0 a", "arset s 1 b"] {
        assert!(client.call(failing).starts_with('-'));
    }
    for (field, value) in [
        ("keyspace_misses", "1"),
        ("rdb_changes_since_last_save", "2"),
        ("errorstat_WRONGTYPE", "count=1"),
        ("unsupported_arset", "calls=2"),
        ("bitmap_flat_bytes", "100000001"),
    ] {
        assert_eq!(client.info(field), value, "{field}");
    }
    assert_has(
        client.info("cmdstat_zcard"),
        "rejected_calls=1,failed_calls=1",
    );
    assert_has(client.info("db0"), "keys=2,expires=1,avg_ttl=");
    assert_eq!(server.log().matches("ARSET").count(), 1);
    client.expect("CONFIG RESETSTAT");
    assert_eq!(client.info("cmdstat_zcard"), "");
}

#[test]
fn a_slow_command_is_recorded() {
    let (_server, mut client) =
        Server::started("--enable-debug-command yes --latency-monitor-threshold 5");
    client.expect("DEBUG SLEEP 0.02");
    assert_has(client.call("SLOWLOG GET"), "*3 $5 DEBUG $5 SLEEP $4 0.02");
    assert_eq!(client.words("LATENCY LATEST")[0], "command");
    client.expect("LATENCY RESET command => :1");
}

#[test]
fn monitor_shows_a_script_before_its_commands() {
    let (server, mut monitor) = Server::started("");
    monitor.expect("MONITOR");
    server
        .client()
        .expect("EVAL \"redis.call('set', 'k', 'a\\\\n')\" 0");
    assert_has(monitor.read(), "] \"EVAL\"");
    assert_has(monitor.read(), "[0 lua] \"set\" \"k\" \"a\\n\"");
}

#[test]
fn clients_are_listed_and_killed() {
    let (server, mut client) = Server::started("");
    let mut other = server.client();
    other.expect("CLIENT SETNAME worker\nSELECT 3\nSUBSCRIBE c");
    let list = client.call("CLIENT LIST TYPE pubsub");
    ["name=worker", "flags=P db=3 sub=1", "cmd=subscribe"]
        .iter()
        .for_each(|part| assert_has(&list, part));
    client.expect("CLIENT KILL TYPE pubsub => :1");
    assert!(other.is_closed());
}

#[test]
fn a_missing_command_is_reported_and_a_cluster_clients_greeting_is_not() {
    let (server, mut client) = Server::started("");
    assert_has(client.call("READONLY"), "cluster support disabled");
    assert_has(client.call("MODULE LIST"), "unknown command");
    assert_eq!(client.info("unsupported_commands"), "1");
    assert_has(server.log(), "MODULE");
}

#[test]
fn shared_pages_are_counted_once() {
    let (_server, mut client) = Server::started("");
    let noise: Vec<u8> = (0..1_000_000u32).map(|at| (at * 37) as u8).collect();
    client.call_words(&[b"SET", b"day", &noise]);
    let stored = client.info_number("bitmap_stored_bytes");
    assert!(stored > 900_000);
    client.expect("COPY day copy");
    assert_eq!(client.info_number("bitmap_stored_bytes"), stored);
}

#[test]
fn a_scripts_error_is_counted_once() {
    let (_server, mut client) = Server::started("");
    client.expect("SET k v");
    assert_has(
        client.call("EVAL \"redis.call('zcard', 'k')\" 0"),
        "WRONGTYPE",
    );
    assert_eq!(client.info("errorstat_WRONGTYPE"), "count=1");
    assert_eq!(client.info("total_error_replies"), "1");
}

#[test]
fn key_sizes_follow_every_change() {
    let (_server, mut client) = Server::started("");
    client.expect(
        "RPUSH l a b c\nSET e ''\nSETBIT big 90000 1\nSADD s 1\nCOPY s t\nRPUSH l d\nSADD t 2",
    );
    assert_eq!(client.info("db0_distrib_strings_sizes"), "0=1,8K=1");
    assert_eq!(client.info("db0_distrib_lists_items"), "4=1");
    assert_eq!(client.info("db0_distrib_sets_items"), "1=1,2=1");
    client.expect("SPOP s\nRENAME l t\nAPPEND e abc\nDEL big");
    assert_eq!(client.info("db0_distrib_sets_items"), "");
    assert_eq!(client.info("db0_distrib_strings_sizes"), "2=1");
}

#[test]
fn latency_is_counted_by_command() {
    let (_server, mut client) =
        Server::started("--enable-debug-command yes --latency-monitor-threshold 1");
    client.expect("DEBUG SLEEP 0.01\nGET k\nGET k");
    assert_eq!(
        client.words("LATENCY HISTOGRAM get")[..3],
        ["get", "calls", "2"]
    );
    let words = client.words("LATENCY HISTOGRAM debug");
    assert!(words[4].parse::<u64>().unwrap() > 10_000 && words[5] == "1");
    assert_has(client.info("latency_percentiles_usec_get"), "p99.9=");
    assert_has(client.call("LATENCY GRAPH command"), "###");
    assert_has(client.call("LATENCY DOCTOR"), "command: ");
    client.expect("CONFIG RESETSTAT\nLATENCY HISTOGRAM get debug => *0");
}

#[test]
fn the_hottest_keys_stand_out_from_many() {
    let (_server, mut client) = Server::started("");
    client.expect("HOTKEYS GET => $-1\nHOTKEYS START METRICS 1 NET COUNT 2");
    client.load((0..30_000).map(|number| {
        format!(
            "INCR {}",
            [
                "hot",
                &number.to_string(),
                "hot",
                "warm",
                &number.to_string()
            ][number % 5]
        )
    }));
    client.expect("HOTKEYS STOP => +OK");
    let words = client.words("HOTKEYS GET");
    assert_eq!(
        [&words[words.len() - 4], &words[words.len() - 2]],
        ["hot", "warm"]
    );
}

#[test]
fn memory_is_accounted_for() {
    let (_server, mut client) = Server::started("");
    client.expect("MSET a 1 b 2\nMEMORY PURGE => +OK");
    assert_has(client.call("MEMORY STATS"), "keys.count :2");
    assert_has(client.call("MEMORY MALLOC-STATS"), "jemalloc");
    client.expect("CONFIG SET maxmemory 1");
    assert_has(client.call("MEMORY DOCTOR"), "Nearly full");
}

#[test]
fn a_blocked_command_is_counted_when_it_ends() {
    let (server, mut client) = Server::started("--slowlog-log-slower-than 0");
    client.expect("XGROUP CREATE events workers $ MKSTREAM");
    let mut mover = server.blocked("BLMOVE jobs taken LEFT LEFT 0");
    let mut reader = server.blocked("XREADGROUP GROUP workers me BLOCK 0 STREAMS events >");
    assert_eq!(client.info("total_blocking_keys"), "2");
    assert_eq!(client.info("total_blocking_keys_on_nokey"), "1");
    assert_eq!(client.info("cmdstat_blmove"), "");
    assert!(!client.call("SLOWLOG GET -1").contains("BLMOVE"));

    let changes = client.info_number("rdb_changes_since_last_save");
    client.expect("RPUSH jobs first");
    assert_eq!(mover.read(), "$5 first");
    assert_eq!(
        client.info_number("rdb_changes_since_last_save"),
        changes + 2
    );
    assert_has(client.info("cmdstat_blmove"), "calls=1,");
    assert_has(client.call("SLOWLOG GET -1"), "BLMOVE");

    client.expect("DEL events");
    assert_has(reader.read(), "-NOGROUP");
    assert_has(client.info("cmdstat_xreadgroup"), "failed_calls=1");
    assert_eq!(client.info("errorstat_NOGROUP"), "count=1");
}

#[test]
fn expiry_in_the_background_is_counted_apart_and_can_be_switched_off() {
    let (_server, mut client) = Server::started("--enable-debug-command yes");
    client.expect("DEBUG SET-ACTIVE-EXPIRE 0\nSET met 1 PX 1\nSET unmet 1 PX 1\nDEBUG SLEEP 0.25");
    client.expect("GET met => $-1\nDBSIZE => :1\nDEBUG SET-ACTIVE-EXPIRE 1");
    client.wait_for("expired_keys", "2");
    assert_eq!(client.info("expired_keys_active"), "1");
}

#[test]
fn a_reload_keeps_all_data() {
    let (_server, mut client) = Server::started("--enable-debug-command yes");
    client.expect(include_str!("../fixtures/contents.txt"));
    let before = client.contents();
    client.expect("DEBUG RELOAD => +OK");
    assert!(client.contents() == before);
}
