//! Between Tallybits. The interop tests pair it with Redis, Valkey and Sentinel.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use crate::harness::{Client, Server, assert_has, wait_until};

pub fn replica_of(primary: &Server, flags: &str) -> (Server, Client) {
    let (server, mut client) =
        Server::started(&format!("--replicaof 127.0.0.1 {} {flags}", primary.port));
    client.wait_for("master_link_status", "up");
    (server, client)
}

pub fn assert_catches_up(primary: &mut Client, replica: &mut Client) {
    wait_until(|| {
        ["master_replid", "master_repl_offset"]
            .iter()
            .all(|field| primary.info(field) == replica.info(field))
    });
    assert!(primary.contents() == replica.contents());
}

#[test]
fn a_chain_of_replicas_gets_the_data_and_every_write() {
    let (first, mut primary) = Server::started("");
    primary.expect(include_str!("../fixtures/contents.txt"));
    let (second, mut replica) = replica_of(&first, "");
    primary.expect("SELECT 5\nINCR n\nWAIT 1 0 => :1");
    let (_third, mut last) = replica_of(&second, "");
    primary.expect("INCR n\nSELECT 0\nBITATLEAST most 2 dense sparse runs\nBITID ids a b a\nSET brief 1 EX 1000\nINCRBYFLOAT f 0.1");
    assert_catches_up(&mut primary, &mut last);
    replica.expect(
        "BITFIELD_RO n GET u8 0\nSET k v => -READONLY You can't write against a read only replica.",
    );
}

#[test]
fn a_cut_link_and_a_promotion_both_resume_without_a_full_sync() {
    let (first, mut old) = Server::started("");
    let (second, mut new) = replica_of(&first, "");
    old.expect("SELECT 2\nINCR n\nWAIT 1 0\nCLIENT KILL TYPE replica => :1\nINCR n");
    old.wait_for("sync_partial_ok", "1");
    assert_catches_up(&mut old, &mut new);
    assert_eq!(old.info("sync_full"), "1");
    new.expect("REPLICAOF NO ONE\nINCR n");
    old.expect(&format!("REPLICAOF 127.0.0.1 {}", second.port));
    assert_catches_up(&mut new, &mut old);
    assert_eq!(
        [new.info("sync_full"), new.info("sync_partial_ok")],
        ["0", "1"]
    );
}

#[test]
fn a_replica_hides_an_expired_key_but_leaves_deleting_it_to_the_primary() {
    let (first, mut primary) = Server::started("");
    let (_second, mut replica) = replica_of(&first, "");
    primary.expect("MULTI\nSET k v PX 50\nCLIENT PAUSE 600000 WRITE\nEXEC\nWAIT 1 0");
    wait_until(|| replica.call("GET k") == "$-1");
    replica.expect("DBSIZE => :1");
    primary.expect("CLIENT UNPAUSE");
    wait_until(|| replica.call("DBSIZE") == ":0");
}

#[test]
fn writes_can_require_replicas_and_their_logs() {
    let (first, mut primary) =
        Server::started("--min-replicas-to-write 1 --appendonly yes --requirepass p");
    primary.expect(
        "AUTH p\nSET k v => -NOREPLICAS Not enough good replicas to write.\nWAIT 1 5 => :0",
    );
    let (mut second, _) = replica_of(&first, "--appendonly yes --masterauth p");
    wait_until(|| primary.call("SET k v") == "+OK");
    primary.expect("WAITAOF 1 1 0 => *2 :1 :1");
    second.flags.drain(..3);
    second.start().expect("GET k => $1 v");
}

#[test]
fn a_replica_that_does_not_read_is_dropped() {
    let (server, mut primary) = Server::started("--client-output-buffer-limit replica 2mb 0 0");
    let mut stuck = server.client();
    stuck.send("PSYNC ? -1");
    primary.wait_for("connected_slaves", "1");
    let line = format!("SET k {}", "x".repeat(60_000));
    wait_until(|| primary.call(&line) == "+OK" && primary.info("connected_slaves") == "0");
}

/// Accepts a replica, and answers it up to the start of a full sync.
fn greet(listener: &TcpListener) -> Client {
    let mut replica = Client(BufReader::new(listener.accept().unwrap().0));
    while !replica.read().contains("PSYNC") {
        replica.send("+OK");
    }
    replica.send(&format!("+FULLRESYNC {} 0", "a".repeat(40)));
    replica
}

#[test]
fn a_failed_sync_keeps_the_old_data_and_an_unknown_command_stops_the_link() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (server, mut client) = Server::started("");
    client.expect(&format!(
        "SET old 1\nREPLICAOF 127.0.0.1 {}",
        listener.local_addr().unwrap().port()
    ));
    let snapshot = include_bytes!("../fixtures/redis-8.8.rdb");
    let header = format!("${}\r\n", snapshot.len());
    greet(&listener)
        .write([header.as_bytes(), &snapshot[..snapshot.len() / 2]].concat())
        .unwrap();
    let mut replica = greet(&listener);
    client.expect("KEYS * => *1 $3 old");
    replica
        .write([header.as_bytes(), snapshot].concat())
        .unwrap();
    replica
        .0
        .get_mut()
        .write_all(b"SET before 1\r\nMULTI\r\nSET with 1\r\nARSET s 0 a\r\nEXEC\r\nSET after 1\r\n")
        .unwrap();
    wait_until(|| server.log().contains("has stopped"));
    assert_has(
        client.info("master_link_error"),
        "\"ARSET\" is not supported",
    );
    client.expect("MGET old before with after => *4 $-1 $1 1 $-1 $-1");
}

#[test]
fn a_replica_that_may_skip_still_stops_at_what_would_leave_it_wrong() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (server, mut client) = Server::started(&format!(
        "--skip-unsupported-types yes --replicaof 127.0.0.1 {port}"
    ));
    let snapshot = include_bytes!("../fixtures/redis-8.8.rdb");
    let stream = "SET k old\r\nARSET array 0 a\r\nRENAME array k\r\nSET before 1\r\nSELECT 20\r\nSET after 1\r\n";
    let mut replica = greet(&listener);
    replica
        .write(
            [
                format!("${}\r\n", snapshot.len()).as_bytes(),
                snapshot,
                stream.as_bytes(),
            ]
            .concat(),
        )
        .unwrap();
    wait_until(|| server.log().contains("has stopped"));
    assert_has(client.info("master_link_error"), "SELECT");
    client.expect("MGET k before after => *3 $-1 $1 1 $-1");
}

#[test]
fn another_kind_of_replica_is_sent_a_command_by_its_new_name() {
    let (server, mut primary) = Server::started("--rename-command FLUSHALL wipe");
    let mut replica = server.client();
    replica.send("SYNC");
    let mut header = String::new();
    while header.trim().is_empty() {
        replica.0.read_line(&mut header).unwrap();
    }
    let mut snapshot = vec![0; header.trim()[1..].parse().unwrap()];
    replica.0.read_exact(&mut snapshot).unwrap();
    primary.expect("SET k v\nwipe\nSET last v");
    let mut stream = String::new();
    while !stream.contains("last") {
        stream += &replica.read();
    }
    assert_has(stream, "*1 $4 wipe");
}

#[test]
fn a_primary_that_does_not_allow_ping_is_followed() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let _replica = Server::started(&format!(
        "--masteruser copier --masterauth p --replicaof 127.0.0.1 {port}"
    ));
    let mut replica = Client(BufReader::new(listener.accept().unwrap().0));
    loop {
        match replica.read() {
            request if request.contains("PSYNC") => break,
            request if request.contains("PING") => {
                replica.send("-NOPERM User copier has no permissions to run the 'ping' command")
            }
            _ => replica.send("+OK"),
        }
    }
}

#[test]
fn a_replica_connects_from_its_source_address() {
    let (primary, mut client) = Server::started("");
    let flags = format!(
        "--bind-source-addr 127.0.0.7 --replicaof 127.0.0.1 {}",
        primary.port
    );
    let (_replica, mut replica) = Server::started(&flags);
    replica.wait_for("master_link_status", "up");
    assert_has(client.call("CLIENT LIST TYPE replica"), " addr=127.0.0.7:");
}

#[test]
fn a_paused_replica_holds_its_primarys_writes_back() {
    let (first, mut primary) = Server::started("");
    let (_second, mut replica) = replica_of(&first, "");
    primary.expect("SET k old\nWAIT 1 0 => :1");
    replica.expect("CLIENT PAUSE 60000 WRITE");
    primary.expect("SET k new\nWAIT 1 200 => :0");
    replica.expect("GET k => $3 old\nCLIENT UNPAUSE");
    assert_catches_up(&mut primary, &mut replica);
}
