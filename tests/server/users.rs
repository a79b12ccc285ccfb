//! Access control, where it meets the other features.

use std::collections::HashSet;

use crate::harness::{Client, Server, assert_has};

fn logged_in(server: &Server, admin: &mut Client, rules: &str) -> Client {
    admin.expect(&format!("ACL SETUSER ann reset on >secret {rules}"));
    let mut client = server.client();
    client.expect("AUTH ann secret");
    client
}

/// Requests for a command in which `key` stands at every position in turn.
fn requests_with(name: &str, key: &str, rng: &mut fastrand::Rng) -> Vec<String> {
    const WORDS: &str = "own:0 own:1 own:2 own:3 own:4 own:5 0 1 1 2 2 k1 OR LEFT MIN COUNT UNION BY GET STORE STOREDIST MAP FILTER STREAMS m";
    let words: Vec<_> = WORDS.split(' ').collect();
    let request = |_| {
        let mut arguments: Vec<_> = (0..rng.usize(1..7))
            .map(|_| words[rng.usize(..words.len())])
            .collect();
        let position = rng.usize(..arguments.len());
        arguments[position] = key;
        format!("{} {}", name.replace('|', " "), arguments.join(" "))
    };
    (0..150).map(request).collect()
}

#[test]
fn no_command_lets_a_confined_user_reach_another_key() {
    const FILL: [&str; 6] = [
        "SET # 1",
        "ZADD # 1 1",
        "SADD # 1",
        "HSET # 1 1",
        "RPUSH # 1",
        "XADD # 1 a b",
    ];
    const WITH_OPTIONS: &str = "SORT own:4 BY other:*|SORT own:4 GET other:*|SORT own:4 STORE other:0|SORT_RO own:4 GET other:*->1|\
        BITQUERY k1 1 own:0 BY 1 other:0|BITHIST COUNT 1 own:0 FILTER other:0|BITFROM own:0 own:2 MAP other:1|BITSCAN own:0 0 MAP other:1|\
        BITFUNNEL 1 1 1 other:0|ZTOP UNION 1 2 own:1 other:1|XREAD STREAMS own:5 other:5 0 0|XREADGROUP GROUP g c STREAMS other:5 >|\
        GEORADIUS own:1 0 0 1 km STORE other:1|GEORADIUSBYMEMBER own:1 1 1 km STORE own:0 STOREDIST other:1|MSETEX 2 own:0 1 other:0 1|\
        MIGRATE 127.0.0.1 0 other:0 0 1|MIGRATE 127.0.0.1 0 '' 0 1 KEYS other:0|BLMOVE own:4 other:4 LEFT LEFT 1|BLPOP other:4 1|\
        BLMPOP 1 1 other:4 LEFT|BZMPOP 1 1 other:1 MIN|BRPOPLPUSH own:4 other:4 1|BRPOP other:4 1|BZPOPMIN other:1 1|BZPOPMAX other:1 1|\
        EVAL \"return redis.call('GET', 'other:0')\" 0|FCALL peek 0";
    let (server, mut admin) = Server::started("--notify-keyspace-events Km");
    let mut ann = logged_in(
        &server,
        &mut admin,
        "~own:* +@all -@admin -flushall -flushdb -swapdb",
    );
    admin.expect("FUNCTION LOAD \"#!lua name=l\\nredis.register_function('peek', function() return redis.call('GET', 'other:0') end)\"");
    let fill = |admin: &mut Client, prefix: &str| {
        for (number, command) in FILL.iter().enumerate() {
            admin.expect(&format!(
                "DEL {prefix}{number}\n{}",
                command.replace('#', &format!("{prefix}{number}"))
            ));
        }
    };
    fill(&mut admin, "own:");
    for request in WITH_OPTIONS.split('|') {
        let reply = ann.call(request);
        assert!(
            reply.starts_with("-NOPERM") || reply.contains("ACL"),
            "{request}: {reply}"
        );
    }

    // A write spoils the watch on `other:N`, and a read of the missing `absent` is an event.
    fill(&mut admin, "other:");
    let mut watcher = server.client();
    watcher.expect("WATCH absent other:0 other:1 other:2 other:3 other:4 other:5");
    let mut listener = server.client();
    listener.expect("SUBSCRIBE __keyspace@0__:absent");
    let mut skipped: HashSet<_> = admin
        .words("ACL CAT connection")
        .into_iter()
        .chain(admin.words("ACL CAT pubsub"))
        .collect();
    skipped.extend(admin.words("ACL CAT blocking"));
    skipped.extend(["multi", "move"].map(String::from));
    let mut rng = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for name in admin
        .words("COMMAND LIST")
        .iter()
        .filter(|name| !skipped.contains(*name))
    {
        fill(&mut admin, "own:");
        for key in ["absent", &format!("other:{}", rng.usize(..6))] {
            let requests = requests_with(name, key, &mut rng);
            ann.send(&requests.join("\r\n"));
            refused += requests
                .iter()
                .filter(|_request| ann.read().contains("to access a key"))
                .count();
        }
    }
    assert!(refused > 3000, "{refused}");
    watcher.expect("MULTI\nEXEC => *0");
    listener.expect("PING => *2 $4 pong $0");
    assert_has(ann.call("MOVE other:0 1"), "-NOPERM");
}

#[test]
fn a_waiting_client_loses_its_turn_with_its_rights() {
    let (server, mut admin) = Server::started("");
    let mut ann = logged_in(&server, &mut admin, "~jobs +@all");
    ann.send("BLPOP jobs 0");
    admin.wait_for("blocked_clients", "1");
    admin.expect("ACL SETUSER ann resetkeys\nRPUSH jobs a\nLLEN jobs => :1");
    assert_eq!(ann.read(), "-NOPERM No permissions to access a key");
}

#[test]
fn losing_a_channel_or_the_user_closes_the_connection() {
    let (server, mut admin) = Server::started("");
    let mut subscriber = logged_in(&server, &mut admin, "&news &sport +@all");
    let mut other = server.client();
    other.expect("AUTH ann secret\nSUBSCRIBE sport");
    subscriber.expect("SUBSCRIBE news");
    admin.expect("ACL SETUSER ann resetchannels &sport");
    assert!(subscriber.is_closed());
    admin.expect("PUBLISH sport goal => :1\nACL DELUSER ann");
    assert!(other.is_closed());
}

#[test]
fn passwords_in_rules_are_never_shown() {
    let (server, mut admin) = Server::started("--slowlog-log-slower-than 0 --loglevel debug");
    let mut monitor = server.client();
    monitor.expect("MONITOR");
    admin.expect("ACL SETUSER ann on >hunter2\nMIGRATE 127.0.0.1 0 k 0 1 AUTH2 ann hunter2");
    assert_has(admin.call("AUTH ann hunter3"), "WRONGPASS");
    let shown = [
        monitor.read(),
        monitor.read(),
        admin.call("SLOWLOG GET"),
        admin.call("ACL LOG"),
        admin.call("ACL LIST"),
        server.log(),
    ];
    assert!(!shown.concat().contains("hunter"), "{shown:?}");
}

#[test]
fn a_file_of_users_loads_whole_or_not_at_all() {
    let mut server = Server::new("--aclfile users.acl");
    let path = server.path("users.acl");
    std::fs::write(
        &path,
        "\u{feff}# Staff\r\nuser ann on >secret ~a:*\t+get (+set ~b:*)\r\n",
    )
    .unwrap();
    let mut admin = server.start();
    admin.expect("ACL DRYRUN ann SET b:1 x => +OK\nACL SETUSER bob on nopass +ping\nACL SAVE");
    let users = admin.call("ACL LIST");
    let mut admin = server.start();
    assert_eq!(admin.call("ACL LIST"), users);
    std::fs::write(&path, "user eve on\nuser ann on hunter2\n").unwrap();
    assert_has(admin.call("ACL LOAD"), "users.acl:2: Syntax error");
    assert_eq!(admin.call("ACL LIST"), users);
    assert!(!server.refusal().contains("hunter2"));
}

#[test]
fn a_rewritten_configuration_has_the_same_users() {
    let mut server = Server::new("");
    let path = server.path("redis.conf");
    std::fs::write(&path, "requirepass old\nuser gone on\n").unwrap();
    server.config_file = Some(path);
    let mut admin = server.start();
    admin.expect("AUTH old\nACL DELUSER gone\nACL SETUSER default nopass\nACL SETUSER ann on >p '~say\"hi' '(%R~x +get)'\nCONFIG REWRITE");
    let users = admin.call("ACL LIST");
    assert_eq!(server.start().call("ACL LIST"), users);
}
