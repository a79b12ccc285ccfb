use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::harness::{Client, Server, assert_has, likes, wait_until};

/// Runs `check` over and over while four clients each run `work`, and once more afterwards.
fn while_racing(
    server: &Server,
    work: impl Fn(&mut Client, &mut fastrand::Rng) + Sync,
    mut check: impl FnMut(&mut Client),
) {
    let port = server.port;
    let work = &work;
    std::thread::scope(|scope| {
        let run = |seed| {
            scope.spawn(move || {
                work(
                    &mut Client::connect(port),
                    &mut fastrand::Rng::with_seed(seed),
                )
            })
        };
        let mut client = server.client();
        let workers: Vec<_> = (0..4).map(run).collect();
        loop {
            let is_last = workers.iter().all(|worker| worker.is_finished());
            check(&mut client);
            if is_last {
                break;
            }
        }
    });
}

#[test]
fn a_count_of_keys_shows_every_write_before_it() {
    let (server, mut client) = Server::started("--threads 4");
    let databases = AtomicUsize::new(1);
    let count_own_keys = |client: &mut Client, _: &mut fastrand::Rng| {
        let db = databases.fetch_add(1, Relaxed);
        client.expect(&format!("SELECT {db}"));
        for count in 1..300 {
            client.expect(&format!("SET {count} 1\nDBSIZE => :{count}"));
            assert_has(
                client.call("INFO keyspace"),
                &format!("db{db}:keys={count},"),
            );
        }
    };
    while_racing(&server, count_own_keys, |client| {
        client.expect("DBSIZE => :0\nINFO keyspace")
    });
    client.expect(
        "SWAPDB 0 1
         DBSIZE => :299
         MULTI\nDEL 1\nDBSIZE\nDEL 2
         EXEC => *3 :1 :298 :1
         DBSIZE => :297
         EVAL \"redis.call('del', '3') return redis.call('dbsize')\" 0 => :296
         DBSIZE => :296
         PEXPIRE 4 1",
    );
    wait_until(|| client.number("DBSIZE") == 295);
    client.expect("FLUSHDB\nDBSIZE => :0\nRANDOMKEY => $-1");
}

#[test]
fn transfers_across_shards_keep_the_total() {
    let (server, _) = Server::started("--threads 4");
    let accounts = (0..20)
        .map(|number| format!("account:{number} "))
        .collect::<String>();
    let transfer = |client: &mut Client, rng: &mut fastrand::Rng| {
        for _ in 0..500 {
            let [from, to] = [(); 2].map(|()| rng.u8(..20));
            client.expect(&format!(
                "MULTI\nDECRBY account:{from} 7\nINCRBY account:{to} 7\nEXEC"
            ));
            client.expect(&format!(
                "EVAL \"redis.call('decr', 'account:{from}') redis.call('incr', 'account:{to}')\" 0"
            ));
        }
    };
    while_racing(&server, transfer, |client| {
        assert_eq!(
            client
                .words(&format!("MGET {accounts}"))
                .iter()
                .map(|word| word.parse().unwrap_or(0))
                .sum::<i64>(),
            0
        );
    });
}

#[test]
fn watch_makes_read_then_write_lose_no_update() {
    let (server, mut client) = Server::started("--threads 4");
    let increment = |client: &mut Client, _: &mut fastrand::Rng| {
        for _ in 0..200 {
            wait_until(|| {
                client.expect("WATCH n");
                let next = client.number("GET n") + 1;
                client.expect(&format!("MULTI\nSET n {next}"));
                client.call("EXEC") != "*-1"
            });
        }
    };
    while_racing(&server, increment, |client| client.expect("PING"));
    client.expect("GET n => $3 800");
}

#[test]
fn a_heavy_write_that_gives_up_its_locks_is_still_atomic() {
    let (server, mut client) = Server::started("--threads 4");
    client.load((0..30_000).map(|member| format!("ZADD likes 0 {member}")));
    let is_first = AtomicBool::new(true);
    let work = |client: &mut Client, _: &mut fastrand::Rng| match is_first.swap(false, Relaxed) {
        true => (0..20).for_each(|_| client.expect("ZUNIONSTORE likes 1 likes")),
        false => (0..300).for_each(|_| client.expect("ZINCRBY likes 1 7")),
    };
    while_racing(&server, work, |client| {
        client.expect("ZCARD likes => :30000")
    });
    client.expect("ZSCORE likes 7 => $3 900");
}

#[test]
fn a_transaction_sees_one_clock() {
    let (_server, mut client) = Server::started("--enable-debug-command yes");
    client.expect(
        "MULTI\nSET k v PX 5\nDEBUG SLEEP 0.02\nPTTL k\nEXEC => *3 +OK +OK :5\nGET k => $-1",
    );
}

#[test]
fn a_watched_key_that_expires_or_is_flushed_fails_the_transaction() {
    let (server, mut client) = Server::started("");
    client.expect("SET k v\nWATCH k");
    server.client().expect("FLUSHALL");
    client.expect("MULTI\nEXEC => *-1");
    // A key that has expired before it is watched would not count.
    wait_until(|| {
        client.expect("UNWATCH\nSET k v PX 300\nWATCH k");
        client.call("EXISTS k") == ":1"
    });
    let mut other = server.client();
    wait_until(|| other.call("EXISTS k") == ":0");
    client.expect("MULTI\nEXEC => *-1");
}

#[test]
fn scripts_with_declared_and_undeclared_keys_leave_no_torn_state() {
    const DECLARED: &str = "redis.call('decr', KEYS[1]) redis.call('incr', KEYS[2])";
    const MIXED: &str = "redis.call('decr', KEYS[1]) redis.call('incr', ARGV[1])";
    const UNDECLARED: &str = "redis.call('decr', ARGV[1]) redis.call('incr', ARGV[2])";
    const TOTAL: &str = "local sum = 0 for i = 0, 11 do sum = sum + (redis.call('get', 'a' .. i) or 0) end return sum";
    let (server, mut client) = Server::started("--threads 4");
    let transfer = |client: &mut Client, rng: &mut fastrand::Rng| {
        for _ in 0..100 {
            client.load((0..30).map(|_| {
                let declared = rng.usize(..3);
                let script = [UNDECLARED, MIXED, DECLARED][declared];
                format!(
                    "EVAL \"{script}\" {declared} a{} a{}",
                    rng.u8(..12),
                    rng.u8(..12)
                )
            }));
        }
    };
    let accounts: String = (0..12).map(|account| format!(" a{account}")).collect();
    while_racing(&server, transfer, |client| {
        client.expect(&format!("EVAL \"{TOTAL}\" 0 => :0"));
        let balances = client.words(&format!("MGET{accounts}"));
        assert_eq!(
            balances
                .iter()
                .map(|word| word.parse().unwrap_or(0))
                .sum::<i64>(),
            0
        );
    });
    assert_has(client.info("cmdstat_decr"), "calls=12000,");
}

#[test]
fn a_setting_changed_in_a_transaction_holds_for_its_next_command() {
    let (_server, mut client) = Server::started("");
    client.expect("MULTI\nCONFIG SET proto-max-bulk-len 1mb\nSETBIT k 9000000 1");
    assert_has(
        client.call("EXEC"),
        "-ERR bit offset is not an integer or out of range",
    );
}

#[test]
fn a_scan_misses_nothing_when_its_set_is_rebuilt_halfway() {
    let (_server, mut client) = Server::started("");
    client.load(likes("z", 0..5000));
    let mut seen = std::collections::HashSet::new();
    let mut cursor = "0".to_owned();
    loop {
        let mut page = client.words(&format!("ZSCAN z {cursor} COUNT 500"));
        cursor = page.remove(0);
        seen.extend(page.into_iter().step_by(2));
        if cursor == "0" {
            break;
        }
        client.expect("ZUNIONSTORE z 1 z WEIGHTS 0.5");
    }
    assert_eq!(seen.len(), 5000);
}

#[test]
fn pipelines_that_read_one_hot_key_see_its_writes_in_order_and_are_all_counted() {
    const READS: usize = 20_000;
    let (server, mut writer) = Server::started("--threads 4");
    writer.expect("SET hot 0");
    std::thread::scope(|scope| {
        let read = || {
            let mut client = server.client();
            let mut latest = 0;
            for _ in 0..READS / 100 {
                client.write("GET hot\r\n".repeat(100)).unwrap();
                for _ in 0..100 {
                    let seen: u64 = client.read().rsplit(' ').next().unwrap().parse().unwrap();
                    assert!(seen >= std::mem::replace(&mut latest, seen));
                }
            }
        };
        for _ in 0..3 {
            scope.spawn(read);
        }
        writer.load(std::iter::repeat_n("INCR hot".into(), READS));
    });
    assert_eq!(writer.info_number("keyspace_hits"), 3 * READS);
}

#[test]
fn a_pipeline_on_one_key_follows_it_as_it_grows_moves_and_goes() {
    let (server, mut client) = Server::started("");
    let long = "x".repeat(200);
    let mut waiter = server.client();
    waiter.expect("SELECT 1");
    waiter.send("BLPOP k 0");
    client.wait_for("blocked_clients", "1");
    let steps = [
        ("RPUSH k a", ":1"),
        (&format!("RPUSH k b {long}"), ":3"),
        ("RPUSH k c", ":4"),
        ("LLEN k", ":4"),
        ("PEXPIRE k 100000", ":1"),
        ("RPUSH k d", ":5"),
        ("MOVE k 1", ":1"),
        ("RPUSH k e", ":1"),
        (&format!("RPUSH k {long}"), ":2"),
        ("LTRIM k 1 0", "+OK"),
        ("LLEN k", ":0"),
        ("RPUSH k f", ":1"),
        ("LLEN k", ":1"),
    ];
    client
        .write(steps.map(|(line, _)| format!("{line}\r\n")).concat())
        .unwrap();
    for (line, reply) in steps {
        assert_eq!(client.read(), reply, "{line}");
    }
    assert_has(waiter.read(), "$1 a");
    waiter.expect("LLEN k => :4");
}

#[test]
fn a_transaction_that_arrives_whole_does_what_it_does_command_by_command() {
    const COMMANDS: [&str; 16] = [
        "INCR a", "INCR a", "INCR b", "GET a", "SADD b 1", "DEL a b", "GETDEL b", "GET",
        "NOSUCH a", "MULTI", "MULTI a", "EXEC a", "DISCARD", "WATCH a", "SELECT 1", "SELECT 0",
    ];
    let servers = [(); 2].map(|()| Server::started("").0);
    let [mut whole, mut stepwise] = servers.each_ref().map(Server::client);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let mut lines = vec!["MULTI"];
        lines.extend((0..rng.u8(..4)).map(|_| COMMANDS[rng.usize(..COMMANDS.len())]));
        lines.push("EXEC");
        lines.insert(
            rng.usize(..=lines.len()),
            COMMANDS[rng.usize(..COMMANDS.len())],
        );
        whole.send(&lines.join("\r\n"));
        for line in &lines {
            assert_eq!(whole.read(), stepwise.call(line), "{lines:?}");
        }
    }
    for field in [
        "cmdstat_multi",
        "cmdstat_exec",
        "cmdstat_incr",
        "total_error_replies",
    ] {
        let [whole, stepwise] = [&mut whole, &mut stepwise].map(|client| {
            client.call("DISCARD");
            client.info(field)
        });
        assert_eq!(whole.split(',').next(), stepwise.split(',').next());
    }
}

#[test]
fn whole_transactions_are_atomic_wake_waiters_and_wait_out_a_pause() {
    let (server, mut client) = Server::started("--threads 4");
    let transfer = |client: &mut Client, rng: &mut fastrand::Rng| {
        for _ in 0..2000 {
            let [from, to] = [(); 2].map(|()| rng.u8(..3));
            client.send(&format!("MULTI\r\nDECR n{from}\r\nINCR n{to}\r\nEXEC"));
            assert_has(
                [(); 4].map(|()| client.read()).join(" "),
                "+OK +QUEUED +QUEUED *2 :",
            );
        }
    };
    while_racing(&server, transfer, |client| {
        let balances = client.words("MGET n0 n1 n2");
        assert_eq!(
            balances
                .iter()
                .map(|word| word.parse().unwrap_or(0))
                .sum::<i64>(),
            0
        );
    });

    let mut waiter = server.blocked("BLPOP jobs 0");
    client.send("MULTI\r\nRPUSH jobs a b\r\nLPOP jobs\r\nEXEC");
    assert_eq!([(); 4].map(|()| client.read())[3], "*2 :2 $1 a");
    assert_eq!(waiter.read(), "*2 $4 jobs $1 b");

    waiter.expect("CLIENT PAUSE 100000 WRITE");
    client.send("MULTI\r\nINCR paused\r\nEXEC");
    assert_eq!(client.read(), "+OK");
    waiter.expect("EXISTS paused => :0\nCLIENT UNPAUSE");
    assert_eq!([(); 2].map(|()| client.read()), ["+QUEUED", "*1 :1"]);
}
