use crate::harness::{Server, assert_has};

#[test]
fn info_counts_what_happened() {
    let (server, mut client) = Server::started("");
    client.expect("SET k v EX 1000\nGET k\nGET none\nSETBIT far 800000000 1");
    for failing in ["ZCARD k", "ZCARD", "SADD s a", "sadd s b"] {
        assert!(client.call(failing).starts_with('-'));
    }
    for (field, value) in [
        ("keyspace_misses", "1"),
        ("rdb_changes_since_last_save", "2"),
        ("errorstat_WRONGTYPE", "count=1"),
        ("unsupported_sadd", "calls=2"),
        ("bitmap_flat_bytes", "100000001"),
    ] {
        assert_eq!(client.info(field), value, "{field}");
    }
    assert_has(
        client.info("cmdstat_zcard"),
        "rejected_calls=1,failed_calls=1",
    );
    assert_has(client.info("db0"), "keys=2,expires=1,avg_ttl=");
    assert_eq!(server.log().matches("SADD").count(), 1);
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
