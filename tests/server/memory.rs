//! `maxmemory`.

use crate::harness::{Client, Server, assert_has};

fn limited(policy: &str) -> (Server, Client) {
    let (server, mut client) = Server::started(&format!("--maxmemory-policy {policy}"));
    let used: usize = client.info("used_memory").parse().unwrap();
    client.expect(&format!("CONFIG SET maxmemory {}", used + 2_000_000));
    (server, client)
}

fn set(client: &mut Client, key: impl std::fmt::Display, options: &str) -> String {
    client.call(&format!("SET {key} {} {options}", "x".repeat(2000)))
}

#[test]
fn without_eviction_writes_are_refused_while_reads_and_deletes_go_on() {
    for policy in ["noeviction", "volatile-lru"] {
        let (_server, mut client) = limited(policy);
        let refusal = (0..2000)
            .map(|key| set(&mut client, key, ""))
            .find(|reply| reply != "+OK");
        assert_has(refusal.unwrap(), "-OOM command not allowed");
        client.expect("STRLEN 0 => :2000\nDEL 0 => :1\nCONFIG SET maxmemory 1");
        assert_has(
            client.call("EVAL \"redis.call('set', 'k', 'v')\" 0"),
            "-OOM",
        );
    }
}

#[test]
fn every_policy_makes_room_and_volatile_ones_spare_lasting_keys() {
    for policy in [
        "allkeys-lru",
        "allkeys-lfu",
        "allkeys-random",
        "volatile-lru",
        "volatile-lfu",
        "volatile-random",
        "volatile-ttl",
    ] {
        let (_server, mut client) = limited(policy);
        client.load((0..50).map(|key| format!("SET lasting:{key} v")));
        (0..2500).for_each(|key| {
            assert_eq!(set(&mut client, key, &format!("EX {}", 1000 + key)), "+OK")
        });
        assert!((500..1200).contains(&client.number("DBSIZE")), "{policy}");
        assert_eq!(
            client.words("KEYS lasting:*").len() == 50,
            policy.starts_with("volatile"),
            "{policy}"
        );
    }
}

#[test]
fn keys_in_use_outlast_others() {
    for policy in ["allkeys-lru", "allkeys-lfu"] {
        let (_server, mut client) = limited(policy);
        (0..700).for_each(|key| _ = set(&mut client, key, ""));
        // Recency is kept in seconds.
        std::thread::sleep(std::time::Duration::from_millis(1100));
        client.load((0..5000).map(|read| format!("STRLEN {}", read % 100)));
        (700..1300).for_each(|key| _ = set(&mut client, key, ""));
        let kept =
            client.number(&(0..100).fold("EXISTS".to_owned(), |line, key| format!("{line} {key}")));
        assert!(
            kept >= 97 && client.number("DBSIZE") < 1100,
            "{policy} kept {kept}"
        );
    }
}
