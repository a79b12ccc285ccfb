//! Moving the primary's role, and moving keys.

use crate::harness::{Server, assert_has};
use crate::replication::{assert_catches_up, replica_of};

#[test]
fn writes_wait_for_a_failover_and_are_then_sent_away() {
    let (first, mut old) = Server::started("");
    let (second, mut new) = replica_of(&first, "");
    old.expect("XADD jobs 1 a b\nXADD jobs 2 a b\nXGROUP CREATE jobs g 0\nXREADGROUP GROUP g c STREAMS jobs >\nWAIT 1 0");
    let mut waiter = first.blocked("BLPOP none 0");
    second.freeze();
    old.expect("XACK jobs g 1\nFAILOVER");
    assert_eq!(old.info("master_failover_state"), "waiting-for-sync");
    let mut writer = first.blocked("INCR n");
    second.signal("CONT");
    assert_has(writer.read(), "-READONLY");
    assert_has(waiter.read(), "-UNBLOCKED");
    old.wait_for("master_link_status", "up");
    new.expect("XPENDING jobs g => *4 :1 $3 2-0 $3 2-0 *1 *2 $1 c $1 1\nINCR n => :1");
    assert_catches_up(&mut new, &mut old);
    assert_eq!(
        [new.info("sync_full"), old.info("master_failover_state")],
        ["0", "no-failover"]
    );
}

#[test]
fn a_failover_that_does_not_end_leaves_the_primary_in_place() {
    let (first, mut primary) = Server::started("");
    let (second, mut replica) = replica_of(&first, "");
    primary.expect("INCR n\nWAIT 1 0");
    second.freeze();
    primary.expect(
        "INCR n\nFAILOVER TIMEOUT 10\nINCR n => :3\nFAILOVER\nFAILOVER ABORT\nINCR n => :4",
    );
    second.signal("CONT");
    replica.expect("ACL SETUSER default -psync");
    primary.expect("FAILOVER");
    primary.wait_for("master_failover_state", "no-failover");
    assert_has(first.log(), "NOPERM");
    primary.expect("INCR n => :5");
    assert_catches_up(&mut primary, &mut replica);
}

#[test]
fn only_the_keys_that_arrived_are_deleted() {
    let (mut first, mut source) = Server::started("--appendonly yes");
    let (second, mut target) = Server::started("--requirepass p");
    source.expect("SET a 1 EX 100\nSADD b 1\nSET taken 1");
    target.expect("AUTH p\nSELECT 2\nSET taken 2");
    let migrate = format!("MIGRATE 127.0.0.1 {} '' 2 30000", second.port);
    assert_has(source.call(&format!("{migrate} KEYS a")), "NOAUTH");
    assert_has(
        source.call(&format!("{migrate} AUTH p KEYS a taken none b")),
        "BUSYKEY",
    );
    assert!(target.number("TTL a") > 0 && target.number("SCARD b") == 1);
    first.start().expect(&format!("KEYS * => *1 $5 taken\n{migrate} COPY REPLACE AUTH2 default p KEYS taken => +OK\nDBSIZE => :1"));
    target.expect("GET taken => $1 1");
}

#[test]
fn a_silent_target_holds_up_only_the_key_that_is_moving() {
    let (server, mut client) = Server::started("--threads 1");
    let target = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut mover = server.client();
    mover.expect("SET k 1");
    mover.send(&format!(
        "MIGRATE 127.0.0.1 {} k 0 60000",
        target.local_addr().unwrap().port()
    ));
    let connection = target.accept().unwrap();
    client.load((0..500).map(|number| format!("SET other:{number} 1")));
    drop(connection);
    assert_has(mover.read(), "-IOERR");
    client.expect("GET k => $1 1");
}
