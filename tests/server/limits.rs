//! Each limit in `docs/limits.md`. The server runs under a cap on its memory, and every reply has
//! the harness's time limit.

use std::os::unix::process::ExitStatusExt;

use rlimit::Resource;

use crate::harness::{Client, Server, assert_has, likes, wait_until};

const MEMORY_CAP: u64 = 1 << 30;

/// Runs `abuse`, after which another client must find the server as it was.
fn capped(flags: &str, abuse: impl FnOnce(&Server, Client)) {
    let (server, mut bystander) = Server::started(&format!("--threads 2 {flags}"));
    server.limit(Resource::DATA, MEMORY_CAP);
    bystander.expect("SET bystander 1");
    abuse(&server, server.client());
    bystander.expect("GET bystander => $1 1");
}

#[test]
fn oversized_frames_are_refused() {
    let endless = "1".repeat(70_000);
    for (request, error) in [
        ("*1\r\n$536870913\r\n".into(), "invalid bulk length"),
        ("*2147483648\r\n".into(), "invalid multibulk length"),
        (format!("GET {endless}"), "too big inline request"),
        (format!("*{endless}"), "too big mbulk count string"),
        (format!("*1\r\n${endless}"), "too big bulk count string"),
    ] {
        capped("", |_, mut client| {
            client.write(request).unwrap();
            assert_has(client.read(), error);
            assert!(client.is_closed());
        });
    }
}

#[test]
fn a_declared_length_takes_no_memory() {
    capped("", |server, mut client| {
        let mut liars: Vec<_> = (0..50).map(|_| server.client()).collect();
        liars
            .iter_mut()
            .for_each(|liar| liar.write("*2000000000\r\n$536870912\r\nx").unwrap());
        wait_until(|| client.call("CLIENT LIST").matches("qbuf=0 ").count() == 2);
    });
}

#[test]
fn strings_stop_at_the_bulk_limit() {
    capped("", |_, mut client| {
        client.expect("SETBIT far 4294967295 1\nSETBIT far 4294967296 1 => -ERR bit offset is not an integer or out of range");
        assert_has(client.call("APPEND far x"), "exceeds maximum allowed size");
    });
}

#[test]
fn unread_input_and_queued_commands_count_against_the_query_buffer() {
    for (start, piece) in [
        ("*2\r\n$3\r\nGET\r\n$500000000\r\n", "x"),
        ("MULTI\r\n", "SET k v\r\n"),
        ("*2000000000\r\n", "$0\r\n\r\n"),
    ] {
        capped("--client-query-buffer-limit 1mb", |server, mut client| {
            _ = client.write([start, &piece.repeat(2_000_000)].concat());
            assert!(client.is_closed());
            server
                .client()
                .wait_for("client_query_buffer_limit_disconnections", "1");
        });
    }
}

#[test]
fn a_subscriber_that_does_not_read_is_dropped() {
    capped(
        "--client-output-buffer-limit pubsub 1mb 0 0",
        |server, mut client| {
            client.expect("SUBSCRIBE c");
            let mut publisher = server.client();
            let line = format!("PUBLISH c {}", "x".repeat(50_000));
            wait_until(|| publisher.call(&line) == ":0");
            assert!(client.is_closed());
        },
    );
}

#[test]
fn output_limits_hold_for_ordinary_clients() {
    for limit in ["1mb 0 0", "0 1mb 1"] {
        capped(
            &format!("--client-output-buffer-limit normal {limit}"),
            |server, mut client| {
                client.send("SETBIT big 4000000000 1\r\nGET big");
                server
                    .client()
                    .wait_for("client_output_buffer_limit_disconnections", "1");
            },
        );
    }
}

#[test]
fn asking_for_huge_values_without_reading_takes_little_memory() {
    capped("", |server, mut client| {
        client.expect("SETBIT big 4294967295 1");
        client.call_words(&[b"SET", b"flat", &[b'x'; 60_000]]);
        client.write("GET big\r\n".repeat(100_000)).unwrap();
        let mut greedy = server.client();
        greedy
            .write(format!(
                "*100001\r\n$4\r\nMGET\r\n{}",
                "$4\r\nflat\r\n".repeat(100_000)
            ))
            .unwrap();
        wait_until(|| server.client().call("CLIENT LIST").matches("oll=1").count() == 2);
    });
}

#[test]
fn a_long_pipeline_written_before_any_read_completes() {
    capped("", |_, mut client| {
        client.expect(&format!("SET k {}", "x".repeat(500)));
        client.load((0..200_000).map(|_| "GET k".into()));
    });
}

#[test]
fn clients_beyond_maxclients_are_told_so() {
    capped("--maxclients 2", |server, mut client| {
        client.expect("PING");
        assert_eq!(server.client().read(), "-ERR max number of clients reached");
    });
}

#[test]
fn running_out_of_descriptors_only_delays_new_clients() {
    capped("", |server, _| {
        server.limit(Resource::NOFILE, 40);
        let (crowd, mut last): (Vec<_>, _) =
            ((0..60).map(|_| server.client()).collect(), server.client());
        wait_until(|| server.log().contains("Could not accept"));
        drop(crowd);
        last.expect("PING => +PONG");
    });
}

#[test]
fn costly_requests_are_refused() {
    capped("", |_, mut client| {
        let text = "a".repeat(30_000);
        client.expect(&format!(
            "SET {text} {text}\nCOPY {text} copy\nZADD z 1 {text}"
        ));
        client.expect(&format!("KEYS {}b => *0", "a*".repeat(500)));
        assert_has(
            client.call(&format!("KEYS *{}b", &text[..15_000])),
            "pattern takes too much work",
        );
        assert_has(client.call("LCS copy copy"), "Insufficient memory");
        assert_has(client.call("ZRANDMEMBER z -4000000000000"), "out of range");
        assert_has(client.call("ZRANDMEMBER z -1000000"), "out of range");
    });
}

#[test]
fn scripts_are_bounded_in_memory_and_nesting() {
    capped("--script-memory-limit 64mb", |_, mut client| {
        const SHARED: &str = "local t = {} for i = 1, 15 do t = {t, t, t, t, t, t} end";
        for (script, error) in [
            ("return string.rep('x', 1e9)".into(), "not enough memory"),
            (
                "local t = {} for i = 1, 1e9 do t[i] = {} end".into(),
                "not enough memory",
            ),
            (
                "local function f() return f() + 1 end f()".into(),
                "stack overflow",
            ),
            (
                "local function f() string.gsub('a', 'a', f) end f()".into(),
                "stack overflow",
            ),
            (
                "local t = {} t[1] = t return t".into(),
                "reached lua stack limit",
            ),
            (
                "local t = {} t[1] = t cjson.encode(t)".into(),
                "excessive nesting",
            ),
            (
                "cjson.decode(string.rep('[', 1e6))".into(),
                "too many nested",
            ),
            (
                "cmsgpack.unpack(string.rep('\\145', 1e6))".into(),
                "nested too deeply",
            ),
            (
                "cmsgpack.unpack(string.rep('\\160', 1e6))".into(),
                "too many return values",
            ),
            (
                "cmsgpack.unpack('\\221\\255\\255\\255\\255')".into(),
                "Missing bytes",
            ),
            (
                "string.find(string.rep('a', 1e6), string.rep('a?', 1e6))".into(),
                "pattern too complex",
            ),
            (format!("{SHARED} return t"), "repeats its parts"),
            (format!("{SHARED} cjson.encode(t)"), "repeats its parts"),
            (format!("{SHARED} cmsgpack.pack(t)"), "repeats its parts"),
        ] {
            assert_has(
                client.call_words(&[b"EVAL", script.as_bytes(), b"0"]),
                error,
            );
        }
        // Around the most arguments that Lua's stack holds, a call either works or fails.
        for call in [
            "redis.call('exists', unpack(t))",
            "cmsgpack.pack({{{{1}}}}, unpack(t))",
            "redis.log(0, unpack(t))",
            "redis.status_reply(unpack(t))",
        ] {
            let script =
                format!("local t = {{}} for i = 1, ARGV[1] do t[i] = 'k' end {call} return 1");
            let replies: Vec<_> = (7950..8005)
                .map(|count| client.call(&format!("EVAL \"{script}\" 0 {count}")))
                .collect();
            assert!(
                replies[0] == ":1" && replies[54].starts_with("-ERR"),
                "{call}"
            );
        }
    });
}

#[test]
fn a_panic_ends_the_process_without_saving_or_logging_half_a_transaction() {
    let (mut server, mut client) =
        Server::started("--enable-debug-command yes --appendonly yes --save 3600 1");
    server.limit(Resource::CORE, 0);
    client.expect("SET k before\nMULTI\nSET k during\nDEBUG PANIC");
    client.send("EXEC");
    assert_eq!(server.exit().signal(), Some(libc::SIGABRT));
    assert_has(server.log(), "has hit a bug");
    assert!(!server.path("dump.rdb").exists());
    server.start().expect("GET k => $6 before");
}

#[test]
fn many_short_sources_take_little_memory() {
    capped("", |_, mut client| {
        client.call_words(&[b"SET", b"k", &[0x5a; 600]]);
        for (start, reply) in [
            ("BITOP OR out", ":600"),
            ("BITOP ONE out", ":600"),
            ("BITATLEAST out 2", ":600"),
            ("BITOPCOUNT AND", ":2400"),
        ] {
            let mut words: Vec<_> = start.split(' ').map(str::as_bytes).collect();
            words.extend(std::iter::repeat_n(&b"k"[..], 300_000));
            assert_eq!(client.call_words(&words), reply);
        }
    });
}

#[test]
fn a_difference_with_many_small_sets_does_not_cost_members_times_sets() {
    capped("", |_, mut client| {
        client.load(likes("all", 0..300_000));
        client.load((0..100_000).map(|id| format!("ZADD {id} 1 {id}")));
        let names: Vec<_> = (0..100_000).map(|id| id.to_string()).collect();
        let mut words = vec![&b"ZDIFFSTORE"[..], b"rest", b"100001", b"all"];
        words.extend(names.iter().map(String::as_bytes));
        assert_eq!(client.call_words(&words), ":200000");
    });
}

#[test]
fn the_largest_client_goes_at_maxmemory_clients_unless_it_is_exempt() {
    let (server, mut client) = Server::started("--maxmemory-clients 1mb");
    let queue = |client: &mut crate::harness::Client, kilobytes: usize| {
        client.expect("MULTI");
        client.load((0..kilobytes / 10).map(|_| format!("SET k {}", "x".repeat(10_000))));
    };
    let mut exempt = server.client();
    exempt.expect("CLIENT NO-EVICT ON");
    queue(&mut exempt, 2000);
    let mut large = server.client();
    queue(&mut large, 550);
    let mut others = [server.client(), server.client(), server.client()];
    for other in &mut others {
        queue(other, 170);
    }
    assert!(large.is_closed());
    assert_eq!(client.info("evicted_clients"), "1");
    exempt.expect("DISCARD => +OK");
    others[0].expect("DISCARD => +OK");
}

#[test]
fn watches_subscriptions_and_prefixes_count_towards_maxmemory_clients() {
    let (server, mut client) = Server::started("--maxmemory-clients 100kb");
    let names = |word: &str| {
        (1000..3000)
            .map(|n| format!(" {word} {n}"))
            .collect::<String>()
    };
    for command in [
        format!("WATCH{}", names("")),
        format!("PSUBSCRIBE{}", names("")),
        format!("CLIENT TRACKING ON BCAST{}", names("PREFIX")),
    ] {
        let mut greedy = server.client();
        greedy.send(&command);
        while greedy.try_read().is_ok() {}
    }
    client.wait_for("evicted_clients", "3");
}

#[test]
fn a_far_database_takes_no_room_for_those_before_it() {
    let (_server, mut client) = Server::started("--databases 1000");
    let before = client.info_number("used_memory");
    client.expect("SELECT 999");
    client.load((0..500).map(|n| format!("SET k{n} v")));
    assert!(client.info_number("used_memory") < before + (2 << 20));
}
