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
fn a_missing_subcommand_is_reported_and_a_cluster_clients_greeting_is_not() {
    let (server, mut client) = Server::started("");
    assert_has(client.call("READONLY"), "cluster support disabled");
    assert_has(client.call("MEMORY MALLOC-STATS"), "unknown subcommand");
    assert_eq!(client.info("unsupported_commands"), "1");
    assert_has(server.log(), "MALLOC-STATS");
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
