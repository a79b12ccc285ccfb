use std::io::{Read, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::process::Command;

use crate::harness::{PROGRAM, Server, assert_has, wait_until};

fn with_file(text: &str, flags: &str) -> Server {
    let mut server = Server::new(flags);
    std::fs::write(server.path("redis.conf"), text).unwrap();
    server.config_file = Some(server.path("redis.conf"));
    server
}

#[test]
fn help_and_version_are_printed() {
    for (flag, text) in [
        ("--help", "tallybit check FILE"),
        ("--version", env!("CARGO_PKG_VERSION")),
        ("-v", "tallybit"),
    ] {
        let output = Command::new(PROGRAM).arg(flag).output().unwrap();
        assert!(output.status.success());
        assert_has(String::from_utf8_lossy(&output.stdout), text);
    }
}

#[test]
fn a_port_in_use_is_named() {
    let ((first, _), mut second) = (Server::started(""), Server::new(""));
    second.port = first.port;
    assert_has(
        second.refusal(),
        &format!("127.0.0.1:{}: Address already in use", first.port),
    );
}

#[test]
fn a_bad_line_stops_the_start() {
    assert_has(
        with_file("timeout 5\r\nmaxmemory lots\r\n", "").refusal(),
        "redis.conf, line 2: \"maxmemory\"",
    );
}

#[test]
fn debians_file_starts_a_daemon_that_cleans_up_after_itself() {
    let mut server = with_file(
        include_str!("../fixtures/debian-redis.conf"),
        "--pidfile pid --logfile log --unixsocket socket",
    );
    server.spawn();
    assert!(server.exit().success());
    wait_until(|| {
        std::fs::read_to_string(server.path("log"))
            .unwrap()
            .contains("Ready to accept")
    });
    let (pid, mut socket) = (
        std::fs::read_to_string(server.path("pid")),
        UnixStream::connect(server.path("socket")).unwrap(),
    );
    let (own_pid, mut replies) = (server.client().info("process_id"), String::new());
    socket.write_all(b"PING\r\nSHUTDOWN\r\n").unwrap();
    socket.read_to_string(&mut replies).unwrap();
    assert_eq!((pid.unwrap().trim(), &*replies), (&*own_pid, "+PONG\r\n"));
    wait_until(|| !server.path("pid").exists() && !server.path("socket").exists());
}

#[test]
fn systemd_hears_when_the_server_is_ready() {
    let server = Server::new("");
    let (systemd, mut news) = (UnixDatagram::bind(server.path("notify")).unwrap(), [0; 64]);
    systemd
        .set_read_timeout(Some(std::time::Duration::from_secs(60)))
        .unwrap();
    let mut command = Command::new(PROGRAM);
    command
        .args([
            "--supervised",
            "systemd",
            "--port",
            &server.port.to_string(),
        ])
        .current_dir(server.path(""));
    let mut process = command
        .env("NOTIFY_SOCKET", server.path("notify"))
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let heard = systemd.recv(&mut news);
    process.kill().and(process.wait()).unwrap();
    assert_eq!(&news[..heard.unwrap()], b"READY=1\n");
}

#[test]
fn config_set_changes_all_or_nothing_and_rewrite_keeps_it() {
    let mut server = with_file("\u{feff}# mine\r\nTimeout 500\r\n", "");
    let mut client = server.start();
    assert_has(
        client.call("CONFIG SET timeout 7 maxmemory lots"),
        "argument 'maxmemory'",
    );
    client.expect("CONFIG GET timeout => *2 $7 timeout $3 500\nCONFIG SET maxmemory 1gb zset-max-ziplist-entries 9\nCONFIG REWRITE");
    assert_has(
        std::fs::read_to_string(server.path("redis.conf")).unwrap(),
        "# mine",
    );
    let mut client = server.start();
    assert_eq!(
        client.words("CONFIG GET maxmemor? zset-max-l*ies"),
        ["maxmemory", "1073741824", "zset-max-listpack-entries", "9"]
    );
}

#[test]
fn an_idle_client_times_out_and_a_subscriber_does_not() {
    let (server, mut subscriber) = Server::started("--timeout 1");
    subscriber.expect("SUBSCRIBE c");
    assert!(server.client().is_closed());
    subscriber.expect("PING => *2 $4 pong $0");
}
