//! Killing the real process. `src/persist/tests.rs` covers what only a power cut would show.

use rlimit::Resource;

use crate::harness::{Client, Server, assert_has, crowd, wait_until};

pub const LOG: &str = "appendonlydir/appendonly.aof.tallybit";
const WRITERS: usize = 4;

/// Counts up in three keys at once until the server dies, and returns the last acknowledged count.
fn write_until_killed(mut client: Client, writer: usize) -> i64 {
    let mut count = client.number(&format!("GET count:{writer}"));
    loop {
        let sent = client.write(format!("MULTI\r\nINCR count:{writer}\r\nZADD set:{writer} 1 {count}\r\nSETBIT bits:{writer} {} 1\r\nEXEC\r\n", count * 997));
        match sent.and_then(|()| (0..5).try_fold(Vec::new(), |_, _| client.try_read())) {
            Ok(reply) => assert!(reply.starts_with(b"*3")),
            Err(_) => return count,
        }
        count += 1;
    }
}

/// Runs the writers during `work`, kills the server, and returns what each had and what it has now.
fn kill_under_load(server: &mut Server, work: impl FnOnce(&mut Client)) -> Vec<(i64, i64)> {
    let mut client = server.client();
    let spawn = |writer| {
        let client = server.client();
        std::thread::spawn(move || write_until_killed(client, writer))
    };
    let counts: Vec<_> = (0..WRITERS)
        .map(|writer| format!("GET count:{writer}"))
        .collect();
    let starts: Vec<_> = counts.iter().map(|get| client.number(get)).collect();
    let writers: Vec<_> = (0..WRITERS).map(spawn).collect();
    for (get, start) in counts.iter().zip(starts) {
        wait_until(|| client.number(get) > start + 20);
    }
    work(&mut client);
    server.kill();
    let acknowledged: Vec<_> = writers
        .into_iter()
        .map(|writer| writer.join().unwrap())
        .collect();
    let mut client = server.start();
    let recovered = (0..WRITERS).map(|writer| {
        let counts = ["GET count", "ZCARD set", "BITCOUNT bits"]
            .map(|command| client.number(&format!("{command}:{writer}")));
        assert_eq!(counts, [counts[0]; 3], "a transaction is torn");
        counts[0]
    });
    acknowledged.into_iter().zip(recovered).collect()
}

fn ballast(client: &mut Client) {
    client.load((0..100_000).map(|key| format!("SET ballast:{key} {key}")));
}

#[test]
fn kill_9_loses_no_acknowledged_write_before_during_or_after_a_rewrite() {
    for policy in ["always", "everysec"] {
        let (mut server, mut client) =
            Server::started(&format!("--appendonly yes --appendfsync {policy}"));
        ballast(&mut client);
        let moments: [fn(&mut Client); 4] = [
            |_| {},
            |client| client.expect("BGREWRITEAOF"),
            |client| client.expect("BGSAVE"),
            |client| {
                client.expect("BGREWRITEAOF");
                client.wait_for("aof_rewrite_in_progress", "0");
            },
        ];
        for moment in moments {
            for (acknowledged, recovered) in kill_under_load(&mut server, moment) {
                assert!(
                    (acknowledged..=acknowledged + 1).contains(&recovered),
                    "{acknowledged} became {recovered}"
                );
            }
            server.client().expect("GET ballast:99999 => $5 99999");
        }
    }
}

#[test]
fn no_writer_is_left_waiting_for_a_sync_whatever_becomes_of_the_log() {
    let (server, mut client) = Server::started("--appendonly yes --appendfsync always --threads 4");
    let mut writers = crowd(&server, 1000);
    let changes = [
        "PING",
        "BGREWRITEAOF",
        "CONFIG SET appendonly no",
        "CONFIG SET appendonly yes",
        "CONFIG SET appendfsync no",
        "CONFIG SET appendfsync always",
    ];
    for (round, change) in changes.into_iter().enumerate() {
        for (number, writer) in writers.iter_mut().enumerate() {
            writer.send(&format!("INCR count:{number}"));
        }
        // One that leaves may be the one that asks for everybody's sync.
        writers.remove(0);
        writers.insert(0, server.client());
        client.expect(change);
        for writer in &mut writers[1..] {
            assert_eq!(writer.read(), format!(":{}", round + 1));
        }
    }
}

#[test]
fn a_snapshot_is_one_point_in_time_and_a_kill_during_the_next_leaves_it_whole() {
    let (mut server, mut client) = Server::started("");
    ballast(&mut client);
    let counts = kill_under_load(&mut server, |client| {
        client.expect("SET mark saved\nSAVE\nBGSAVE\nSET mark later")
    });
    assert!(counts[0].1 > 20);
    server.client().expect("GET mark => $5 saved");
}

#[test]
fn the_log_can_be_switched_on_under_load() {
    let (mut server, mut client) = Server::started("");
    ballast(&mut client);
    server.flags = vec!["--appendonly".into(), "yes".into()];
    let counts = kill_under_load(&mut server, |client| {
        client.expect("CONFIG SET appendonly yes")
    });
    assert!(
        counts
            .iter()
            .all(|(acknowledged, recovered)| recovered >= acknowledged)
    );
}

#[test]
fn signals_and_shutdown_save_when_there_are_rules() {
    let mut server = Server::new("--save 3600 1");
    for (count, stop) in ["TERM", "INT", "SHUTDOWN"].into_iter().enumerate() {
        let mut client = server.start();
        assert_eq!(client.number("INCR n"), count as i64 + 1);
        if stop == "SHUTDOWN" {
            client.send(stop)
        } else {
            server.signal(stop)
        }
        assert!(server.exit().success());
    }
    server.start().send("INCR n\r\nSHUTDOWN NOSAVE");
    assert!(server.exit().success());
    server.start().expect("GET n => $1 3");
}

#[test]
fn rules_start_saves_and_growth_starts_rewrites() {
    let (_server, mut client) =
        Server::started("--save 1 5 --appendonly yes --auto-aof-rewrite-min-size 10kb");
    client.load((0..1000).map(|_| "INCR n".into()));
    client.wait_for("rdb_changes_since_last_save", "0");
    wait_until(|| client.info("aof_current_size").parse::<u64>().unwrap() < 10 * 1024);
}

#[test]
fn expiry_times_in_the_log_are_absolute() {
    let (mut server, mut client) = Server::started("--appendonly yes");
    client.expect(
        "SET a 1 EX 1000\nSET b 1\nEXPIRE b 1000\nMULTI\nSET brief 1 PX 30\nINCR brief\nEXEC",
    );
    wait_until(|| client.call("EXISTS brief") == ":0");
    assert_eq!(client.contents(), server.start().contents());
}

#[test]
fn a_torn_tail_is_cut_off_and_later_writes_survive() {
    let (mut server, mut client) = Server::started("--appendonly yes");
    client.expect("SET kept 1\nMULTI\nSET a 1\nSET b 1\nEXEC");
    server.kill();
    let bytes = std::fs::read(server.path(LOG)).unwrap();
    std::fs::write(server.path(LOG), &bytes[..bytes.len() - 9]).unwrap();
    server.start().expect("DBSIZE => :1\nSET later 1");
    assert_has(server.log(), "torn tail");
    server.start().expect("EXISTS kept later => :2");
}

#[test]
fn a_full_disk_refuses_writes_until_there_is_room() {
    let (mut server, mut client) = Server::started("--appendonly yes");
    client.expect("INCR n");
    server.limit(Resource::FSIZE, 50_000);
    let (accepted, refusal) = (1..)
        .map(|count| (count, client.call("INCR n")))
        .find(|(_, reply)| reply.starts_with('-'))
        .unwrap();
    assert_has(refusal, "-MISCONF");
    assert_eq!(
        (
            client.number("GET n"),
            &*client.info("aof_last_write_status")
        ),
        (accepted, "err")
    );
    server.limit(Resource::FSIZE, u64::MAX);
    wait_until(|| client.call("INCR n").starts_with(':'));
    assert_eq!(server.start().number("GET n"), accepted + 1);
}

#[test]
fn a_failed_save_stops_writes_and_shutdown_until_one_succeeds() {
    let (server, mut client) = Server::started("--save 3600 1");
    std::fs::create_dir(server.path("dump.rdb.tmp")).unwrap();
    client.expect("SET k v\nBGSAVE");
    wait_until(|| client.call("SET k v").starts_with("-MISCONF"));
    client.expect("GET k => $1 v\nSHUTDOWN => -ERR Errors trying to SHUTDOWN. Check logs.");
    std::fs::remove_dir(server.path("dump.rdb.tmp")).unwrap();
    wait_until(|| client.call("SET k v") == "+OK");
}

#[test]
fn the_connection_that_sent_shutdown_closes_only_with_the_process() {
    let (server, mut client) = Server::started("");
    // A reply that nobody reads keeps the server waiting for a while.
    let mut slow = server.client();
    slow.expect("SETBIT big 800000000 1");
    slow.send("GET big");
    wait_until(|| !client.info("cmdstat_get").is_empty());
    client.send("SHUTDOWN NOSAVE");
    assert!(client.is_closed());
    let process = format!("/proc/{}/statm", server.pid());
    assert!(std::fs::read_to_string(process).unwrap().starts_with("0 "));
}
