//! `maxmemory`.

use crate::harness::{Client, Server, assert_has, crowd, likes, wait_until};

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
    // Recency is kept in seconds.
    let let_keys_age = || std::thread::sleep(std::time::Duration::from_millis(1100));
    for policy in ["allkeys-lru", "allkeys-lfu"] {
        let (_server, mut client) = limited(policy);
        (0..1000).for_each(|key| _ = set(&mut client, key, ""));
        let_keys_age();
        // These evictions leave candidates, some of which then come into use.
        (1000..1050).for_each(|key| _ = set(&mut client, key, ""));
        let used = client.words("KEYS *[05]");
        let reads = used.iter().cycle().take(50 * used.len());
        client.load(reads.map(|key| format!("STRLEN {key}")));
        (1050..1250).for_each(|key| _ = set(&mut client, key, ""));
        let_keys_age();
        (1250..1500).for_each(|key| _ = set(&mut client, key, ""));
        let kept = client.number(&format!("EXISTS {}", used.join(" ")));
        let lost = used.len() - kept as usize;
        assert!(lost <= 1, "{policy} lost {lost} of {}", used.len());
        assert!(client.number("DBSIZE") < 1100, "{policy}");
    }
}

#[test]
fn a_candidate_for_eviction_is_spared_once_it_has_no_deadline() {
    let (_server, mut client) = limited("volatile-ttl");
    (0..1200).for_each(|key| _ = set(&mut client, key, "EX 1000"));
    client.expect("CONFIG SET maxmemory 0");
    let keys = client.words("KEYS *");
    assert!(keys.len() < 1200);
    client.load(keys.iter().map(|key| format!("PERSIST {key}")));
    client.expect("CONFIG SET maxmemory 1");
    assert_has(set(&mut client, "more", ""), "-OOM");
    assert_eq!(client.number("DBSIZE") as usize, keys.len());
}

#[test]
fn spare_buffers_are_freed_after_a_busy_time() {
    let (_server, mut client) = Server::started("--threads 1");
    let before = client.info_number("used_memory");
    assert_eq!(client.call_words(&[b"EXISTS", &[b'k'; 200_000]]), ":0");
    client.load((0..100_000).map(|_| "PING".to_owned()));
    wait_until(|| client.info_number("used_memory") < before + 150_000);
}

#[test]
fn heavy_reads_evict_nothing_and_share_a_bounded_scratch_space() {
    let (server, mut client) = Server::started("--threads 2 --maxmemory-policy allkeys-lru");
    client.load(likes("a", 0..100_000).chain(likes("b", 50_000..150_000)));
    client.load((0..1000).map(|key| format!("SET {key} v")));
    let used = client.info_number("used_memory");
    client.expect(&format!("CONFIG SET maxmemory {}", used + 8_000_000));
    let before = server.status("VmHWM");
    let mut readers = crowd(&server, 60);
    readers
        .iter_mut()
        .for_each(|reader| reader.send("ZINTERCARD 2 a b\r\nZDIFF 3 a b a"));
    for reader in &mut readers {
        client.expect("SET 0 v");
        assert_eq!([reader.read(), reader.read()], [":50000", "*0"]);
    }
    client.expect("DBSIZE => :1002");
    assert!(server.status("VmHWM") - before < 40_000);
}

#[test]
fn the_limit_holds_while_a_replica_does_not_read_its_snapshot() {
    const LIMIT: usize = 32 << 20;
    let (server, mut client) = Server::started(&format!(
        "--maxmemory {LIMIT} --maxmemory-policy allkeys-lru --client-output-buffer-limit replica 0 0 0"
    ));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut write = |client: &mut Client, key: usize| {
        let mut noise = vec![0; 50_000];
        rng.fill(&mut noise);
        assert_eq!(
            client.call_words(&[b"SET", key.to_string().as_bytes(), &noise]),
            "+OK"
        );
    };
    (0..600).for_each(|key| write(&mut client, key));
    let mut stalled = server.client();
    stalled.send("SYNC");
    client.wait_for("connected_slaves", "1");
    for key in 600..3000 {
        write(&mut client, key);
        if key % 100 == 0 {
            let counted = client
                .info_number("used_memory")
                .saturating_sub(client.info_number("mem_not_counted_for_evict"));
            assert!(counted < LIMIT * 4 / 3, "{counted}");
        }
    }
}

#[test]
fn deleting_makes_room_for_the_very_next_write() {
    for delete in ["FLUSHALL SYNC", "DEL big"] {
        let (_server, mut client) = limited("noeviction");
        let mut batches = likes("big", 0..10_000_000);
        wait_until(|| client.call(&batches.next().unwrap()).starts_with("-OOM"));
        client.send(&format!("{delete}\r\nSET k v"));
        client.read();
        assert_eq!(client.read(), "+OK");
    }
}

#[test]
fn large_collections_stay_whole_while_a_quiet_server_closes_their_holes() {
    fn ids(batch: usize) -> String {
        let ids = (0..500).map(|index| format!(" {}", batch * 65_536 + index * 100));
        ids.collect()
    }
    let writes: [fn(usize) -> String; 4] = [
        |batch| format!("SADD {{key}}{}", ids(batch)),
        |batch| format!("SADD {{key}}{}", ids(batch).replace(' ', " user:")),
        |batch| format!("HSET {{key}}{}", ids(batch)),
        |batch| format!("RPUSH {{key}} {batch:0>2500}"),
    ];
    for (write, batches) in writes.into_iter().zip([3000, 400, 600, 1600]) {
        let (_server, mut client) = Server::started("");
        let keys = ["kept", "a", "b", "c"];
        let lines =
            (0..batches).flat_map(|batch| keys.map(|key| write(batch).replace("{key}", key)));
        client.load(lines);
        let kept = client.call("DUMP kept");
        client.call("DEL a b c");
        wait_until(|| client.info_number("lazyfree_pending_objects") == 0);
        // The holes are about 12 MB, and the threads' caches hold on to about 2 MB.
        wait_until(|| client.info_number("allocator_frag_bytes") < 5_000_000);
        assert!(client.call("DUMP kept") == kept);
    }
}

#[test]
fn keys_stay_whole_while_a_quiet_server_closes_the_holes_between_them() {
    let (_server, mut client) = Server::started("");
    let value = |number: usize| format!("{number:0>200}");
    client.load((0..60_000).map(|number| format!("SET k{number} {}", value(number))));
    client.load(
        (0..60_000)
            .filter(|number| number % 4 > 0)
            .map(|number| format!("DEL k{number}")),
    );
    crate::harness::wait_until(|| client.info_number("allocator_frag_bytes") < 4_000_000);
    for number in (0..60_000).step_by(40) {
        assert_eq!(client.words(&format!("GET k{number}")), [value(number)]);
    }
}
