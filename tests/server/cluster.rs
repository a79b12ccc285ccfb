//! The cluster of one primary.

use crate::harness::{Server, assert_has};
use crate::replication::replica_of;

#[test]
fn keys_are_found_by_slot() {
    let (_server, mut client) = Server::started("--cluster-enabled yes");
    client.expect(
        "MSET foo 1 {foo}:a 1 {}foo 1
        CLUSTER KEYSLOT foo => :12182
        CLUSTER COUNTKEYSINSLOT 12182 => :2
        CLUSTER SLOT-STATS ORDERBY KEY-COUNT LIMIT 1 => *1 *2 :12182 *2 $9 key-count :2
        SELECT 1 => -ERR SELECT is not allowed in cluster mode",
    );
    assert_eq!(client.words("CLUSTER GETKEYSINSLOT 12182 1").len(), 1);
    assert_has(client.call("CLUSTER ADDSLOTS 1"), "cannot join or reshard");
}

#[test]
fn a_primary_and_its_replica_describe_the_same_cluster() {
    let (first, mut primary) = Server::started("--cluster-enabled yes");
    let (_second, mut replica) = replica_of(&first, "--cluster-enabled yes");
    primary.expect("SET foo 1\nWAIT 1 0");
    assert_eq!(primary.call("CLUSTER SLOTS"), replica.call("CLUSTER SLOTS"));
    assert_has(
        primary.call("CLUSTER NODES"),
        &replica.words("CLUSTER MYID")[0],
    );
    let moved = format!("-MOVED 12182 127.0.0.1:{}", first.port);
    replica.expect(&format!(
        "GET foo => {moved}\nREADONLY\nGET foo => $1 1\nDEL foo => {moved}"
    ));
}
