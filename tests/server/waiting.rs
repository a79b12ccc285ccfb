//! Clients that have to wait for others: for a lock, for a heavy write, or for a script.

use std::io::Read;

use crate::harness::{Client, Server, crowd, likes, wait_until};

/// Returns once a client holds every key, which it does for this many seconds.
fn hold_everything(server: &Server, seconds: f64) -> Client {
    let mut monitor = server.client();
    monitor.expect("MONITOR");
    let mut holder = server.client();
    holder.send(&format!(
        "MULTI\r\nECHO holding\r\nDEBUG SLEEP {seconds}\r\nEXEC"
    ));
    while !monitor.read().contains("holding") {}
    holder
}

#[test]
fn a_thousand_writers_behind_heavy_writes_take_no_threads() {
    let (server, mut client) = Server::started("--threads 2");
    client.load(likes("hot", 0..100_000));
    let mut writers = crowd(&server, 1000);
    for _ in 0..5 {
        client.send("ZUNIONSTORE hot 1 hot");
        writers
            .iter_mut()
            .for_each(|writer| writer.send("ZINCRBY hot 1 0"));
        writers.iter_mut().for_each(|writer| _ = writer.read());
        assert_eq!(client.read(), ":100000");
    }
    client.expect("ZSCORE hot 0 => $4 5000");
    assert!(server.status("Threads") < 30);
}

#[test]
fn the_clock_is_read_after_the_wait() {
    let (server, mut client) =
        Server::started("--threads 2 --enable-debug-command yes --slowlog-log-slower-than 700000");
    let mut reader = server.client();
    client.expect("SET brief v PX 900");
    let _holder = hold_everything(&server, 1.5);
    reader.send("GET brief");
    client.expect("SET lock me NX PX 1000 => +OK\nGET lock => $2 me");
    assert_eq!(reader.read(), "$-1");
    assert!(!client.call("SLOWLOG GET").contains("lock"));
}

#[test]
fn what_a_client_sent_before_closing_is_run() {
    let (server, mut client) = Server::started("--threads 2 --busy-reply-threshold 60000");
    let mut monitor = server.client();
    monitor.expect("MONITOR");
    let spin = "local function now() local t = redis.call('time') return t[1] + t[2] / 1e6 end \
        redis.call('set', 'started', 1) redis.call('get', 'k') local stop = now() + 0.3 \
        repeat for i = 1, 1e5 do end until now() > stop";
    client.send(&format!("EVAL \"{spin}\" 0"));
    while !monitor.read().contains("lua] \"time\"") {}
    let mut leaver = server.client();
    leaver.send("SET k v");
    leaver
        .0
        .get_ref()
        .shutdown(std::net::Shutdown::Write)
        .unwrap();
    _ = leaver.0.read_to_end(&mut Vec::new());
    assert_eq!(client.read(), "$-1");
    wait_until(|| client.call("GET k") == "$1 v");
}

#[test]
fn monitoring_that_needs_no_keys_answers_while_every_key_is_held() {
    let (server, mut client) = Server::started("--threads 2 --enable-debug-command yes");
    let _holder = hold_everything(&server, 600.0);
    client.expect("SCRIPT EXISTS none => *1 :0\nPING => +PONG");
}
