//! Sets, hashes and lists where they meet the rest of the server.

use std::collections::{HashMap, HashSet};

use crate::harness::{Server, assert_has, wait_until};

#[test]
fn random_members_are_uniform() {
    let (_server, mut client) = Server::started("");
    // Most ids are neighbours, some lie far apart, and some members are text.
    let members = (0..600).map(|id: u64| match id % 6 {
        0 => (id << 40).to_string(),
        1 => format!("user:{id}"),
        _ => id.to_string(),
    });
    client.load(members.flat_map(|member| {
        [
            format!("SADD set {member}"),
            format!("HSET hash {member} v"),
        ]
    }));
    for draw in ["SRANDMEMBER set -300000", "HRANDFIELD hash -300000"] {
        let mut counts = HashMap::new();
        for member in client.words(draw) {
            *counts.entry(member).or_insert(0) += 1;
        }
        assert_eq!(counts.len(), 600);
        // That is over seven standard deviations either way.
        assert!(
            counts.values().all(|count| (340..660).contains(count)),
            "{draw}"
        );
    }
}

#[test]
fn distinct_members_of_small_values_are_drawn_uniformly() {
    let (_server, mut client) = Server::started("");
    client.load((0..100).flat_map(|id| [format!("SADD set u{id}"), format!("HSET hash u{id} v")]));
    for draw in ["SRANDMEMBER set 20", "HRANDFIELD hash 20"] {
        let mut counts = HashMap::new();
        for _ in 0..2000 {
            let members: HashSet<_> = client.words(draw).into_iter().collect();
            assert_eq!(members.len(), 20);
            for member in members {
                *counts.entry(member).or_insert(0) += 1;
            }
        }
        assert_eq!(counts.len(), 100);
        // That is over seven standard deviations either way.
        assert!(
            counts.values().all(|count| (270..530).contains(count)),
            "{draw}"
        );
    }
}

#[test]
fn fields_expire_unread_and_the_last_takes_its_key_along() {
    let (server, mut client) = Server::started("--notify-keyspace-events Ehg");
    let mut listener = server.client();
    client.load((0..1000).map(|field| format!("HSET large {field} v")));
    client.expect("HSET small a 1");
    listener.expect("SUBSCRIBE __keyevent@0__:del");
    client.load((1..1000).map(|field| format!("HPEXPIRE large 20 FIELDS 1 {field}")));
    client.expect("HPEXPIRE small 20 FIELDS 1 a");
    assert_has(listener.read(), "$5 small");
    client.wait_for("expired_subkeys", "1000");
    client.expect("KEYS * => *1 $5 large\nHKEYS large => *1 $1 0");
}

#[test]
fn a_copy_and_a_snapshot_keep_their_moment_while_the_original_changes() {
    let (mut server, mut client) = Server::started("");
    let fill = |id| {
        [
            format!("SADD set {id} user:{id}"),
            format!("HSET hash {id} v"),
            format!("RPUSH list {id}"),
        ]
    };
    client.load((0..5000).flat_map(fill));
    client.expect("COPY set set DB 1\nCOPY hash hash DB 1\nCOPY list list DB 1");
    let before = client.contents();
    client.expect("BGSAVE");
    client.load((0..5000).step_by(3).flat_map(|id| {
        [
            format!("SREM set {id} user:{id}"),
            format!("HSET hash {id} w"),
            format!("LSET list {id} x"),
        ]
    }));
    client.wait_for("rdb_bgsave_in_progress", "0");
    for (key, value) in client.contents() {
        assert_eq!(before[&key] == value, key.0 == 1, "{key:?}");
    }
    assert!(server.start().contents() == before);
}

#[test]
fn every_type_is_measured_evicted_and_freed() {
    let (_server, mut client) = Server::started("--maxmemory-policy allkeys-lru");
    let empty = client.info_number("used_memory");
    for command in ["SADD", "HSET", "RPUSH"] {
        client.load(
            (0..20_000).map(|id| format!("{command} {command} element:{id:020} other:{id:020}")),
        );
        let usage = client.number(&format!("MEMORY USAGE {command}"));
        assert!((900_000..3_000_000).contains(&usage), "{command} {usage}");
    }
    client.expect(&format!("CONFIG SET maxmemory {}", empty + 600_000));
    // A key is counted under its lock, and freed after that.
    wait_until(|| client.info_number("used_memory") < empty + 600_000);
    assert_eq!(client.info("evicted_keys"), "3");
}

#[test]
fn long_members_and_names_count_towards_a_value() {
    let (_server, mut client) = Server::started("");
    for command in ["SADD", "HSET"] {
        client.load((0..600).map(|id| format!("{command} {command} x{id:0999} 1")));
        let usage = client.number(&format!("MEMORY USAGE {command}"));
        assert!((500_000..900_000).contains(&usage), "{command} {usage}");
    }
}
