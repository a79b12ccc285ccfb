use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::process::{Command, Stdio};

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
    let (first, _) = Server::started("");
    let mut second = Server::new("");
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
    let pid = std::fs::read_to_string(server.path("pid"));
    let mut socket = UnixStream::connect(server.path("socket")).unwrap();
    let own_pid = server.client().info("process_id");
    let mut replies = String::new();
    let permissions = |name| server.path(name).metadata().unwrap().permissions();
    assert_eq!(permissions("pid"), permissions("redis.conf"));
    socket.write_all(b"PING\r\nSHUTDOWN\r\n").unwrap();
    socket.read_to_string(&mut replies).unwrap();
    assert_eq!((pid.unwrap().trim(), &*replies), (&*own_pid, "+PONG\r\n"));
    wait_until(|| !server.path("pid").exists() && !server.path("socket").exists());
}

#[test]
fn systemd_hears_when_the_server_is_ready() {
    let server = Server::new("");
    let name = format!("tallybit-test-{}", server.port);
    let path = server.path("notify");
    for (variable, address) in [
        (path.display().to_string(), SocketAddr::from_pathname(&path)),
        (format!("@{name}"), SocketAddr::from_abstract_name(&name)),
    ] {
        let systemd = UnixDatagram::bind_addr(&address.unwrap()).unwrap();
        systemd
            .set_read_timeout(Some(std::time::Duration::from_secs(30)))
            .unwrap();
        let mut process = Command::new(PROGRAM)
            .args([
                "--supervised",
                "systemd",
                "--port",
                &server.port.to_string(),
            ])
            .current_dir(server.path(""))
            .env("NOTIFY_SOCKET", variable)
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut news = [0; 64];
        let heard = systemd.recv(&mut news);
        process.kill().and(process.wait()).unwrap();
        assert_eq!(&news[..heard.unwrap()], b"READY=1\n");
    }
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

/// How many seconds the kernel will let a new, silent client be before it probes that, if it will.
fn seconds_until_probe(server: &Server) -> Option<u64> {
    const KEEPALIVE_TIMER: &str = "02:";
    let mut client = server.client();
    // A reply would start another timer, which the kernel would show until the acknowledgement.
    client.send("CLIENT REPLY OFF\r\nCLIENT SETNAME silent");
    wait_until(|| server.client().call("CLIENT LIST").contains("name=silent"));
    let own_port = client.0.get_ref().local_addr().unwrap().port();
    let ends = format!(":{:04X} 0100007F:{own_port:04X} ", server.port);
    let mut timer = String::new();
    // The list can skip a socket while others come and go.
    wait_until(|| {
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let lines = sockets.lines().filter(|line| line.contains(&ends));
        timer.extend(
            lines
                .filter_map(|line| line.split_whitespace().nth(5))
                .take(1),
        );
        !timer.is_empty()
    });
    drop(client);
    wait_until(|| !server.client().call("CLIENT LIST").contains("name=silent"));
    Some(u64::from_str_radix(timer.strip_prefix(KEEPALIVE_TIMER)?, 16).unwrap() / 100)
}

#[test]
fn new_clients_are_probed_as_tcp_keepalive_says() {
    let (server, mut client) = Server::started("--tcp-keepalive 1000");
    assert!(matches!(seconds_until_probe(&server), Some(900..=1000)));
    client.expect("CONFIG SET tcp-keepalive 5000");
    assert!(matches!(seconds_until_probe(&server), Some(4900..=5000)));
    client.expect("CONFIG SET tcp-keepalive 0");
    assert_eq!(seconds_until_probe(&server), None);
}

#[test]
fn a_user_line_wins_over_requirepass_and_a_rewrite_keeps_it_current() {
    const HASH_OF_NEW: &str = "11507a0e2f5e69d5dfa40a62a1bd7b6ee57e6bcd85c67c9b8431b36fff21c437";
    let mut server = with_file(
        &format!("requirepass old\nuser default on #{HASH_OF_NEW} ~* &* +@all\n"),
        "",
    );
    let mut client = server.start();
    assert_has(client.call("AUTH old"), "WRONGPASS");
    client.expect("AUTH new\nCONFIG SET requirepass newer\nCONFIG REWRITE");
    let mut client = server.start();
    assert_has(client.call("AUTH new"), "WRONGPASS");
    client.expect("AUTH newer");
}

#[test]
fn includes_are_found_from_dir_and_match_as_in_a_shell() {
    let mut server = with_file("", "");
    for (name, text) in [
        ("data/secret.conf", "requirepass p"),
        ("data/conf.d/.hidden.conf", "nonsense"),
        ("data/conf.d/a/x.conf", "timeout 77"),
    ] {
        std::fs::create_dir_all(server.path(name).parent().unwrap()).unwrap();
        std::fs::write(server.path(name), text).unwrap();
    }
    let text = format!(
        "dir {}\ninclude sec*.conf\ninclude conf.d/*.conf\ninclude conf.d/*/x.conf\n",
        server.path("data").display()
    );
    std::fs::write(server.path("redis.conf"), text).unwrap();
    server.start().expect("PING => -NOAUTH Authentication required.\nAUTH p\nCONFIG GET timeout => *2 $7 timeout $2 77");
}

#[test]
fn a_dash_reads_directives_from_standard_input() {
    let mut process = Command::new(PROGRAM)
        .arg("-")
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    process
        .stdin
        .take()
        .unwrap()
        .write_all(b"timeout 5\nmaxmemory lots\n")
        .unwrap();
    let output = process.wait_with_output().unwrap();
    assert_has(
        String::from_utf8_lossy(&output.stderr),
        "line 2: \"maxmemory\"",
    );
}

#[test]
fn user_signals_are_ignored() {
    let (server, mut client) = Server::started("");
    server.signal("USR1");
    server.signal("USR2");
    client.expect("PING => +PONG");
}

#[test]
fn the_oom_score_follows_the_role() {
    let (server, mut client) =
        Server::started("--oom-score-adj absolute --oom-score-adj-values 997 998 999");
    let score =
        || std::fs::read_to_string(format!("/proc/{}/oom_score_adj", server.pid())).unwrap();
    assert_eq!(score(), "997\n");
    client.expect(&format!("REPLICAOF 127.0.0.1 {}", Server::new("").port));
    assert_eq!(score(), "998\n");
}
