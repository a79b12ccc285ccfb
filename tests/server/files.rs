//! Files from earlier releases and from other servers, sound and damaged.

use std::path::Path;
use std::process::Command;

use crate::durability::LOG;
use crate::harness::{Client, PROGRAM, Server, assert_has, wait_until};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fixtures")
            .join(name),
    )
    .unwrap()
}

fn with_file(name: &str, bytes: &[u8], flags: &str) -> Server {
    let server = Server::new(flags);
    std::fs::create_dir_all(server.path(name).parent().unwrap()).unwrap();
    std::fs::write(server.path(name), bytes).unwrap();
    server
}

/// Whether the file is sound, and what was said of it.
fn check(path: &Path) -> (bool, String) {
    let output = Command::new(PROGRAM)
        .arg("check")
        .arg(path)
        .output()
        .unwrap();
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
    )
}

#[test]
fn every_fixture_loads_whole() {
    let (_server, mut client) = Server::started("");
    client.expect(include_str!("../fixtures/contents.txt"));
    let expected = client.contents();
    assert!(expected.len() > 15);
    for name in [
        "snapshot-1.rdb",
        "snapshot-redis-format.rdb",
        "redis-6.2.rdb",
        "redis-8.8.rdb",
        "valkey-9.1.rdb",
        "log-1.tallybit",
    ] {
        let place = if name.starts_with("log") {
            LOG
        } else {
            "dump.rdb"
        };
        let mut server = with_file(place, &fixture(name), "--appendonly yes");
        assert!(server.start().contents() == expected, "{name}");
        assert!(
            server.start().contents() == expected,
            "{name}, from the log"
        );
        let (is_sound, text) = check(&server.path(place));
        assert!(is_sound && text.contains("Database 0: "), "{text}");
    }
}

#[test]
fn bitmaps_of_every_density_come_back_from_every_kind_of_file() {
    let mut rng = fastrand::Rng::with_seed(1);
    // From page to page, 0% to 8% of the bits are set.
    let mut byte = |at: usize| {
        let mut bit = || u8::from(rng.usize(..200) < at / 8192);
        (0..8).fold(0, |byte, _| byte << 1 | bit())
    };
    let bytes: Vec<u8> = (0..135_000).map(&mut byte).collect();
    for flags in ["", "--snapshot-format redis", "--appendonly yes"] {
        let (mut server, mut client) = Server::started(flags);
        assert_eq!(client.call_words(&[b"SET", b"few", &bytes]), "+OK");
        let echoed = client.call_words(&[b"ECHO", &bytes]);
        client.expect("BITOP NOT most few\nSAVE\nBGREWRITEAOF");
        client.wait_for("aof_rewrite_in_progress", "0");
        server.kill();
        let mut client = server.start();
        client.expect("BITOP NOT again most");
        for key in ["few", "again"] {
            assert!(client.call(&format!("GET {key}")) == echoed, "{flags}");
        }
    }
}

#[test]
fn a_redis_dump_is_kept_before_it_is_first_replaced() {
    let mut server = with_file("dump.rdb", &fixture("redis-8.8.rdb"), "");
    server.start().expect("SAVE\nSAVE");
    server.start().expect("SAVE");
    assert!(std::fs::read(server.path("dump.rdb.original")).unwrap() == fixture("redis-8.8.rdb"));
    assert!(!server.path("dump.rdb.original-2").exists());
}

#[test]
fn other_types_are_refused_by_name_or_skipped_on_request() {
    let mut server = with_file("dump.rdb", &fixture("redis-8.8-left-out-types.rdb"), "");
    assert_has(server.refusal(), "key \"other:");
    server.flags = vec!["--skip-unsupported-types".into(), "yes".into()];
    server.start().expect("KEYS * => *1 $4 kept");
    assert_has(server.log(), "Skipped 3 keys");
}

#[test]
fn damage_stops_the_start_and_the_file_is_left_alone() {
    for (name, place) in [("snapshot-1.rdb", "dump.rdb"), ("log-1.tallybit", LOG)] {
        let mut bytes = fixture(name);
        let at = bytes.len() - 200;
        bytes[at] ^= 4;
        let mut server = with_file(place, &bytes, "--appendonly yes --save 1 1");
        let refusal = server.refusal();
        [&format!("{place} at offset "), "Restore it from a backup"]
            .iter()
            .for_each(|part| assert_has(&refusal, part));
        assert!(std::fs::read(server.path(place)).unwrap() == bytes);
        let (is_sound, text) = check(&server.path(place));
        assert!(!is_sound && text.contains(" at offset "), "{text}");
    }
}

#[test]
fn a_redis_log_with_a_missing_part_is_refused() {
    let mut server = with_file(
        "appendonlydir/appendonly.aof.manifest",
        b"file appendonly.aof.1.base.rdb seq 1 type b\n",
        "--appendonly yes",
    );
    assert_has(server.refusal(), "appendonly.aof.1.base.rdb");
}

#[test]
fn a_redis_log_loads_up_to_its_torn_tail_and_is_left_alone() {
    let log = b"#TS:1700000000\r\n*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n*1\r\n$5\r\nMULTI\r\n*2\r\n$4\r\nINCR\r\n$1\r\nn\r\n*1\r\n$4\r\nEX";
    let mut server = with_file("appendonly.aof", log, "--appendonly yes");
    server.start().expect("INCR n => :2");
    server.start().expect("INCR n => :3");
    assert_eq!(std::fs::read(server.path("appendonly.aof")).unwrap(), log);
}

#[test]
fn a_hash_from_the_first_rdb_versions_loads() {
    let zipmap = b"\x02\x01a\x01\x00b\x03key\x02\x01xy?\xff";
    let file = [
        b"REDIS0002\xfe\x00\x09\x01h",
        &[zipmap.len() as u8][..],
        zipmap,
        b"\xff",
    ]
    .concat();
    with_file("dump.rdb", &file, "")
        .start()
        .expect("HGETALL h => *4 $1 a $1 b $3 key $2 xy");
}

#[test]
fn files_with_streams_and_functions_load_whole() {
    for name in ["snapshot-2-streams.rdb", "redis-8.8-streams.rdb"] {
        let mut server = with_file("dump.rdb", &fixture(name), "");
        server.start().expect(
            "XRANGE jobs - + => *2 *2 $3 1-1 *2 $1 a $1 1 *2 $3 3-0 *4 $1 b $1 3 $1 c $1 4
            XPENDING jobs workers => *4 :2 $3 1-1 $3 2-0 *1 *2 $3 ann $1 2
            XREADGROUP GROUP workers bob STREAMS jobs > => *1 *2 $4 jobs *1 *2 $3 3-0 *4 $1 b $1 3 $1 c $1 4
            XLEN empty => :0
            FCALL like 1 likes => :1",
        );
    }
}

#[test]
fn a_keys_name_can_be_kept_out_of_the_log() {
    let mut server = with_file(
        "dump.rdb",
        &fixture("redis-8.8-left-out-types.rdb"),
        "--hide-user-data-from-log yes",
    );
    let refusal = server.refusal();
    assert!(
        refusal.contains("*redacted*") && !refusal.contains("other:"),
        "{refusal}"
    );
}

#[test]
fn a_second_server_on_the_same_files_is_refused() {
    let (first, _) = Server::started("--appendonly yes");
    for flags in ["", "--dbfilename other.rdb --appendonly yes"] {
        assert_has(
            Server::new(&format!("--dir {} {flags}", first.path("").display())).refusal(),
            "another server is using it",
        );
    }
}

#[test]
fn sparse_bitmaps_stay_small_on_disk() {
    let (mut server, mut client) = Server::started("");
    let mut rng = fastrand::Rng::with_seed(1);
    for event in 0..100 {
        let mut fields = || {
            (0..2000)
                .map(|_| format!(" SET u1 {} 1", rng.u32(..100_000_000)))
                .collect::<String>()
        };
        client.load((0..5).map(|_| format!("BITFIELD event:{event}{}", fields())));
    }
    let count = client.number("BITCOUNT event:7");
    client.expect("SAVE");
    assert!(server.path("dump.rdb").metadata().unwrap().len() < 4_000_000);
    assert_eq!(server.start().number("BITCOUNT event:7"), count);
}

#[test]
fn clients_are_told_to_wait_during_a_long_load() {
    let (mut server, mut client) =
        Server::started("--appendonly yes --auto-aof-rewrite-percentage 0");
    client.load((0..40_000).map(|member| format!("ZADD likes 1 {member}")));
    // Each of these is slow to replay.
    client.load((0..100).map(|_| "ZUNIONSTORE copy 1 likes".into()));
    server.spawn();
    wait_until(|| std::net::TcpStream::connect(("127.0.0.1", server.port)).is_ok());
    let mut client = Client::connect(server.port);
    assert_has(client.call("ZCARD likes"), "-LOADING");
    client.wait_for("loading", "0");
    client.expect("ZCARD copy => :40000");
}

#[test]
fn files_with_sets_hashes_and_lists_load_whole() {
    let (_server, mut client) = Server::started("");
    client.expect(include_str!("../fixtures/collections.txt"));
    let expected = client.contents();
    assert!(expected.len() > 10);
    for name in [
        "snapshot-2.rdb",
        "redis-8.8-collections.rdb",
        "valkey-9.1-collections.rdb",
    ] {
        for format in ["compact", "redis"] {
            let mut server = with_file(
                "dump.rdb",
                &fixture(name),
                &format!("--snapshot-format {format}"),
            );
            let mut client = server.start();
            assert!(client.contents() == expected, "{name}");
            client.expect("SAVE");
            assert!(
                server.start().contents() == expected,
                "{name}, saved as {format}"
            );
        }
    }
    let mut server = with_file("dump.rdb", &fixture("redis-8.8-other-types.rdb"), "");
    server.start().expect("DBSIZE => :4");
}

#[test]
fn a_backup_beside_a_log_is_announced_and_kept() {
    let (mut server, mut client) = Server::started("--appendonly yes");
    client.expect("SET live 1\nSAVE");
    server.start();
    assert!(!server.log().contains("Not loading"));
    server.kill();
    std::fs::write(server.path("dump.rdb"), fixture("snapshot-1.rdb")).unwrap();
    server.start().expect("DBSIZE => :1\nSAVE");
    assert_has(server.log(), "Not loading");
    assert!(std::fs::read(server.path("dump.rdb.original")).unwrap() == fixture("snapshot-1.rdb"));
}

#[test]
fn elements_at_the_edges_of_every_encoding_survive_both_formats() {
    let lengths = [
        1, 31, 32, 63, 64, 95, 96, 125, 126, 252, 253, 2047, 2048, 4095, 4096, 16_377, 16_378,
        40_000,
    ];
    let texts = lengths.map(|len| "x".repeat(len));
    let limits = [0, 7, 12, 15, 23, 31, 62].map(|bits| 1i64 << bits);
    let numbers = limits.iter().flat_map(|&n| [n - 1, n, -n, -n - 1]);
    let numbers: Vec<_> = numbers.map(|number| number.to_string()).collect();
    for format in ["compact", "redis"] {
        let (mut server, mut client) = Server::started(&format!("--snapshot-format {format}"));
        for (count, word) in (1..).zip(texts.iter().chain(&numbers)) {
            client.load(
                [
                    format!("RPUSH list {word}"),
                    format!("RPUSH list:{count} first {word}"),
                    format!("RPUSH led:{count} {word} last"),
                    format!("ZADD scores -{count} {word} {count} {count}"),
                    format!("HSET values:{count} name {word}"),
                    format!("HSET names:{count} {word} value"),
                    format!("SADD set:{count} 5 {word}"),
                    format!("XADD stream {count}-1 same {word}"),
                    format!("XADD stream:{count} 1-1 {word} value"),
                ]
                .into_iter(),
            );
        }
        let expected = client.contents();
        client.expect("SAVE");
        assert!(server.start().contents() == expected, "{format}");
    }
}

#[test]
fn a_queue_of_like_jobs_or_of_long_ids_stays_small_on_disk() {
    for prefix in [
        "job=SendWelcomeMail;attempts=0;queue=default;user=",
        "187400000000000",
    ] {
        let (mut server, mut client) = Server::started("");
        client.load((0..5000).map(|id| format!("RPUSH jobs {prefix}{id}")));
        let expected = client.contents();
        client.expect("SAVE");
        let size = std::fs::metadata(server.path("dump.rdb")).unwrap().len();
        assert!(size < 5000 * 15, "{size}");
        assert!(server.start().contents() == expected);
    }
}

#[test]
fn a_set_of_integers_is_put_in_order_and_refused_if_one_repeats() {
    let (_server, mut client) = Server::started("");
    let mut restore = |cells: [u8; 6]| {
        let head = [11, 14, 2, 0, 0, 0, 3, 0, 0, 0];
        let payload = [&head[..], &cells, &[9], &[0; 9]].concat();
        client.call_words(&[b"RESTORE", b"ids", b"0", &payload, b"REPLACE"])
    };
    assert_eq!(restore([7, 0, 0xff, 0xff, 2, 0]), "+OK");
    assert_eq!(restore([1, 0, 2, 0, 2, 0]), "-ERR Bad data format");
    assert_eq!(client.words("SMEMBERS ids"), ["-1", "2", "7"]);
}
