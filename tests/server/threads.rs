//! What meets a server while its other threads rest. On one core, it has no others.

use crate::harness::{Client, Server, crowd, likes, wait_until};

const DEPTH: usize = 25;

/// Writes to one key, which a second thread is no help with.
struct Load {
    writers: Vec<Client>,
    writes: usize,
}

impl Load {
    fn round(&mut self) {
        for writer in &mut self.writers {
            writer.write("INCR hot\r\n".repeat(DEPTH)).unwrap();
        }
        for writer in &mut self.writers {
            (0..DEPTH).for_each(|_| assert!(writer.read().starts_with(':')));
        }
        self.writes += DEPTH * self.writers.len();
    }

    fn until_threads_rest(&mut self, observer: &mut Client) {
        let least = usize::from(observer.info_number("threads") > 1);
        wait_until(|| {
            self.round();
            observer.info_number("resting_threads") >= least
        });
    }
}

#[test]
fn waits_scripts_and_heavy_commands_meet_resting_threads() {
    let (mut server, mut client) =
        Server::started("--appendonly yes --appendfsync everysec --busy-reply-threshold 600000");
    client.load(likes("post", 0..100_000));
    let mut load = Load {
        writers: crowd(&server, 8),
        writes: 0,
    };
    let mut worker = server.blocked("BLPOP jobs 0");
    load.until_threads_rest(&mut client);
    client.expect("RPUSH jobs first");
    assert!(worker.read().contains("first"));

    load.until_threads_rest(&mut client);
    worker.send("EVAL \"while true do end\" 0");
    load.round();
    wait_until(|| client.call("SCRIPT KILL") == "+OK");
    assert!(worker.read().contains("killed"));

    for command in ["ZUNIONSTORE all 2 post post", "BGSAVE", "CLIENT PAUSE 30"] {
        load.until_threads_rest(&mut client);
        worker.send(command);
        load.round();
        assert!(!worker.read().starts_with('-'), "{command}");
    }

    load.until_threads_rest(&mut client);
    server.kill();
    let mut client = server.start();
    assert_eq!(client.number("GET hot") as usize, load.writes);
    assert_eq!(client.number("ZCARD all"), 100_000);
}

#[test]
fn threads_return_to_a_quiet_server_and_never_rest_if_they_are_numbered() {
    let (server, mut client) = Server::started("");
    let mut load = Load {
        writers: crowd(&server, 8),
        writes: 0,
    };
    load.until_threads_rest(&mut client);
    client.wait_for("resting_threads", "0");

    let (server, mut client) = Server::started("--threads 2");
    load.writers = crowd(&server, 8);
    for _ in 0..1000 {
        load.round();
        assert_eq!(client.info("resting_threads"), "0");
    }
}
