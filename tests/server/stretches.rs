//! Stretches of short commands in a pipeline, which run together and without their handlers.

use fastrand::Rng;
use rlimit::Resource;

use crate::harness::{Client, Server, assert_has, likes, wait_until};
use crate::pipelines::encoded;
use crate::replication::{assert_catches_up, replica_of};

const COMMANDS: [&str; 16] = [
    "GETBIT day {offset}",
    "SETBIT day {offset} {bit}",
    "BITFIELD day {operation} {field} {offset} {number}",
    "GET text",
    "ZSCORE board {member}",
    "ZCARD board",
    "ZRANK board {member} WITHSCORE",
    "zrevrank board {member}",
    "ZRANGE board {range}",
    "ZREVRANGE board {range} WithScores",
    "ZADD board {flag}{score} {member}",
    "ZINCRBY board {score} {member}",
    "SCARD fans",
    "SADD fans {member}",
    "SISMEMBER fans {member}",
    "HGET post {member}",
];
const KINDS: [&str; 5] = ["day", "text", "board", "fans", "post"];
const KEYS_OF_A_KIND: usize = 24;

/// The first keys of each kind are large, the next ones small, and the rest missing.
fn fill(client: &mut Client) {
    for key in 0..KEYS_OF_A_KIND - 4 {
        let len = if key < 4 { 3000 } else { key };
        client.load(likes(&format!("board{key}"), 0..len));
        client.load((0..len).step_by(2).flat_map(|id| {
            [
                format!("SETBIT day{key} {} 1", id * 333),
                format!("SADD fans{key} {id}"),
                format!(
                    "HSET post{key} {id} {}",
                    "v".repeat(if id == 4 { 5000 } else { id % 90 + 1 })
                ),
                format!("APPEND text{key} {id}"),
            ]
        }));
    }
}

fn draw_word(rng: &mut Rng, name: &str) -> String {
    let number = rng.usize(..3100) >> rng.u8(..9);
    let mut pick = |words: &[&str]| words[rng.usize(..words.len())].to_string();
    match name {
        "offset" => (number * 333).to_string(),
        "bit" => pick(&["0", "1"]),
        "operation" => pick(&["SET", "set", "INCRBY", "OVERFLOW FAIL INCRBY"]),
        "field" => pick(&["u4", "i8", "i64"]),
        "flag" => pick(&["", "", "", "NX ", "XX CH ", "GT "]),
        "score" if number == 7 => pick(&["inf", "-inf", "1.5", "-0"]),
        "range" if number == 1 => pick(&["0 -1", "-3 -1", "5 2"]),
        "range" => format!("{number} {}", number + rng.usize(..300)),
        "member" if number == 9 => "m".repeat(rng.usize(1..8000)),
        _ => number.to_string(),
    }
}

/// Now and then, one that is wrong or unusual.
fn draw_line(rng: &mut Rng, command: &str, key: usize) -> String {
    let mut parts = command.split(['{', '}']);
    let mut line = String::new();
    while let Some(text) = parts.next() {
        line += text;
        line.extend(parts.next().map(|name| draw_word(rng, name)));
    }
    let mut words: Vec<_> = line.split(' ').map(String::from).collect();
    match rng.u8(..200) {
        0 => words[1] = KINDS[rng.usize(..KINDS.len())].into(),
        1 => words.push("WITHSCORE".into()),
        2 => words.extend(["1".into(), "2".into()]),
        3..6 if words.len() > 2 => {
            let odd = ["x", "-1", "4294967296", "9999999999999999999", "INCR"];
            let at = rng.usize(2..words.len());
            words[at] = odd[rng.usize(..odd.len())].into();
        }
        6 if words.len() > 2 => _ = words.pop(),
        _ => {}
    }
    words[1] += &key.to_string();
    words.join(" ")
}

fn draw_pipeline(rng: &mut Rng) -> Vec<String> {
    let mut lines = Vec::new();
    for _ in 0..rng.u8(1..4) {
        let kinds = rng.choice([1, 1, 2, 3]).unwrap();
        let commands = rng.choose_multiple(COMMANDS, kinds);
        let keys = if rng.bool() { 1 } else { KEYS_OF_A_KIND };
        let first = rng.usize(..KEYS_OF_A_KIND) >> rng.u8(..3);
        for _ in 0..rng.u8(1..80) {
            let key = (first + rng.usize(..keys)) % KEYS_OF_A_KIND;
            let command = commands[rng.usize(..kinds)];
            lines.push(draw_line(rng, command, key));
        }
    }
    let kind = KINDS[rng.usize(..KINDS.len())];
    lines.push(format!("DEL {kind}{}", rng.usize(4..KEYS_OF_A_KIND)));
    lines
}

fn statistics(client: &mut Client) -> Vec<String> {
    let names = COMMANDS.map(|command| command.split(' ').next().unwrap().to_lowercase());
    let calls = names.map(|name| {
        let counts = client.info(&format!("cmdstat_{name}"));
        let untimed = counts.split(',').filter(|count| count.contains("calls="));
        untimed.collect::<String>()
    });
    let totals = [
        "keyspace_hits",
        "keyspace_misses",
        "rdb_changes_since_last_save",
    ];
    [&calls[..], &totals.map(|field| client.info(field))].concat()
}

#[test]
fn stretches_do_what_their_commands_do_one_at_a_time() {
    let limited = "--appendonly yes --maxmemory 1gb";
    for (protocol, other_keys, flags) in [(2, 0, ""), (3, 5000, ""), (2, 0, limited)] {
        let mut servers = [flags, ""].map(|flags| Server::started(flags).0);
        let mut clients = servers.each_ref().map(Server::client);
        for client in &mut clients {
            client.load((0..other_keys).map(|key| format!("SET other{key} 1")));
            fill(client);
            client.expect(&format!("HELLO {protocol}"));
        }
        let (_server, mut replica) = replica_of(&servers[0], "");
        let [_, stepwise] = &mut clients;
        let mut rng = Rng::with_seed(protocol);
        for _ in 0..180 {
            // One that has sent an odd request would go without glances for a while.
            let mut piped = servers[0].client();
            piped.expect(&format!("HELLO {protocol}"));
            let lines = draw_pipeline(&mut rng);
            piped.write(encoded(&lines)).unwrap();
            for line in &lines {
                assert_eq!(piped.read(), stepwise.call(line), "{line}");
            }
        }
        let [mut piped, mut stepwise] = servers.each_ref().map(Server::client);
        assert_eq!(statistics(&mut piped), statistics(&mut stepwise));
        assert!(piped.contents() == stepwise.contents());
        assert_catches_up(&mut piped, &mut replica);
        if flags == limited {
            assert!(servers[0].start().contents() == stepwise.contents());
        }
    }
}

#[test]
fn streaks_that_move_members_of_a_long_board_do_the_same() {
    let servers = [(); 2].map(|()| Server::started("").0);
    let [mut piped, mut stepwise] = servers.each_ref().map(Server::client);
    for client in [&mut piped, &mut stepwise] {
        client.load(likes("board0", 0..70_000));
    }
    let (_server, mut replica) = replica_of(&servers[0], "");
    let mut rng = Rng::with_seed(1);
    for command in COMMANDS
        .iter()
        .filter(|command| command.contains("{score}"))
    {
        for _ in 0..60 {
            let lines = Vec::from_iter((0..40).map(|_| draw_line(&mut rng, command, 0)));
            piped.write(encoded(&lines)).unwrap();
            for line in &lines {
                assert_eq!(piped.read(), stepwise.call(line), "{line}");
            }
        }
    }
    assert!(piped.contents() == stepwise.contents());
    assert_catches_up(&mut piped, &mut replica);
}

/// Sends a command eight times in one piece, with each number in place of `{}`.
fn send_stretch(client: &mut Client, command: &str) {
    let line = |number: usize| command.replace("{}", &number.to_string());
    client
        .write(encoded(&Vec::from_iter((0..8).map(line))))
        .unwrap();
}

fn read_eight(client: &mut Client) -> String {
    [(); 8].map(|()| client.read()).join(" ")
}

fn stretch(client: &mut Client, command: &str) -> String {
    send_stretch(client, command);
    read_eight(client)
}

#[test]
fn a_waiter_is_served_after_the_first_write_and_a_watcher_notices() {
    let (server, mut client) = Server::started("");
    let mut waiter = server.blocked("BZPOPMAX jobs 0");
    stretch(&mut client, "ZADD jobs {} job{}");
    assert_eq!(waiter.read(), "*3 $4 jobs $4 job0 $1 0");

    waiter.expect("WATCH jobs\nMULTI\nPING");
    stretch(&mut client, "ZADD jobs 9 job{}");
    waiter.expect("EXEC => *-1");
}

#[test]
fn each_command_has_its_event_its_monitor_line_and_its_slowlog_entry() {
    let (server, mut client) = Server::started("--slowlog-log-slower-than 0");
    for command in ["SETBIT day {} 1", "GETBIT day {}"] {
        client.expect("SLOWLOG RESET");
        stretch(&mut client, command);
        client.expect("SLOWLOG LEN => :9");
    }

    let mut listener = server.client();
    listener.expect("CONFIG SET notify-keyspace-events Ksm\nPSUBSCRIBE *");
    for (command, event) in [("SADD fans {}", "sadd"), ("ZSCORE none {}", "keymiss")] {
        stretch(&mut client, command);
        assert_eq!(read_eight(&mut listener).matches(event).count(), 8);
    }

    let mut monitor = server.client();
    monitor.expect("CONFIG SET notify-keyspace-events ''\nMONITOR");
    for (command, name) in [("SETBIT day {} 0", "SETBIT"), ("GETBIT day {}", "GETBIT")] {
        stretch(&mut client, command);
        assert_eq!(read_eight(&mut monitor).matches(name).count(), 8);
    }
}

#[test]
fn a_cache_hears_of_a_key_that_it_has_read_in_a_stretch() {
    let (server, mut writer) = Server::started("");
    let mut cache = server.client();
    cache.expect("HELLO 3\nCLIENT TRACKING ON");
    stretch(&mut cache, "GETBIT day {}");
    stretch(&mut writer, "SETBIT day {} 1");
    assert_eq!(cache.read(), ">2 $10 invalidate *1 $3 day");
}

#[test]
fn each_command_counts_as_a_use_of_its_key() {
    let (_server, mut client) =
        Server::started("--maxmemory-policy allkeys-lfu --lfu-log-factor 0 --lfu-decay-time 0");
    client.expect("SETBIT day 0 1\nOBJECT FREQ day => :5");
    stretch(&mut client, "GETBIT day {}");
    stretch(&mut client, "SETBIT day {} 1");
    client.expect("OBJECT FREQ day => :21\nCLIENT NO-TOUCH ON");
    stretch(&mut client, "GETBIT day {}");
    client.expect("OBJECT FREQ day => :21\nCLIENT NO-TOUCH OFF");

    client.expect("CONFIG SET maxmemory-policy allkeys-lru\nMSET k3 a k5 b unread c");
    wait_until(|| client.number("OBJECT IDLETIME unread") >= 2);
    stretch(&mut client, "GET k{}");
    let mut idle = |key: &str| client.number(&format!("OBJECT IDLETIME {key}"));
    assert!(idle("k3").max(idle("k5")) < idle("unread"));
}

#[test]
fn keys_and_fields_that_are_due_are_not_seen() {
    let (server, mut client) = Server::started("--enable-debug-command yes");
    let (_server, mut replica) = replica_of(&server, "");
    client.expect(
        "DEBUG SET-ACTIVE-EXPIRE 0
        MSET k0 a k6 b
        SET k5 gone PX 20
        HSET post 1 a 5 gone
        HPEXPIRE post 20 FIELDS 1 5
        ZADD board 1 1
        PEXPIRE board 20
        DEBUG SLEEP 0.03
        WAIT 1 0",
    );
    for reader in [&mut replica, &mut client] {
        assert_eq!(
            stretch(reader, "GET k{}"),
            "$1 a $-1 $-1 $-1 $-1 $-1 $1 b $-1"
        );
        assert_eq!(
            stretch(reader, "HGET post {}"),
            "$-1 $1 a $-1 $-1 $-1 $-1 $-1 $-1"
        );
    }
    assert_eq!(
        stretch(&mut client, "ZADD board XX CH 2 {}"),
        [":0"; 8].join(" ")
    );
    replica.wait_for("db0", "keys=3,expires=0,avg_ttl=0,subexpiry=0");
}

#[test]
fn a_stretch_meets_the_same_gates_as_one_command() {
    let (server, mut admin) = Server::started("--proto-max-bulk-len 1mb");
    let mut client = server.client();
    for command in ["GETBIT day 838860{}", "SETBIT day 838860{} 0"] {
        assert_eq!(stretch(&mut client, command), [":0"; 8].join(" "));
        let refusals = stretch(&mut client, &command.replace("860", "861"));
        assert_eq!(refusals.matches("out of range").count(), 8);
    }

    // Those refusals have paused the first client's glances.
    let mut client = server.client();
    client.expect("MULTI");
    assert_eq!(stretch(&mut client, "GET k{}"), ["+QUEUED"; 8].join(" "));
    client.expect("DISCARD");
    client.send("CLIENT REPLY OFF");
    send_stretch(&mut client, "GET k{}");
    client.expect("CLIENT REPLY ON => +OK");

    admin.expect("ACL SETUSER reader on nopass +get ~k0");
    client.expect("AUTH reader any");
    assert_eq!(stretch(&mut client, "GET k{}").matches("NOPERM").count(), 7);

    admin.expect("CONFIG SET maxmemory 1");
    assert_eq!(
        stretch(&mut admin, "SADD fans {}").matches("-OOM").count(),
        8
    );
    assert_eq!(
        stretch(&mut admin, "SISMEMBER fans {}"),
        [":0"; 8].join(" ")
    );

    admin.expect("CONFIG SET maxmemory 0 requirepass secret");
    assert_eq!(
        stretch(&mut server.client(), "GET k{}")
            .matches("NOAUTH")
            .count(),
        8
    );
}

/// Adds long members thirty at a time, with these lines around them, until one is refused. Returns how many
/// were taken, and that refusal.
fn add_until_refused(client: &mut Client, around: [&str; 2]) -> (i64, String) {
    let mut added = 0;
    for batch in 0.. {
        let add = |turn| format!("SADD fans {batch}:{turn}:{}", "m".repeat(4000));
        let [before, after] = around.map(|line| line.lines().map(String::from));
        let lines = Vec::from_iter(before.chain((0..30).map(add)).chain(after));
        client.write(encoded(&lines)).unwrap();
        let replies = Vec::from_iter(lines.iter().map(|_| client.read()));
        added += replies.concat().matches(":1").count() as i64;
        if let Some(refusal) = replies.into_iter().find(|reply| reply.starts_with('-')) {
            return (added, refusal);
        }
    }
    unreachable!()
}

#[test]
fn writes_that_are_admitted_together_stop_at_maxmemory_and_at_the_end_of_the_disk() {
    const LIMIT: usize = 8 << 20;
    for around in [["", ""], ["MULTI", "EXEC"]] {
        let (_server, mut client) = Server::started(&format!("--maxmemory {LIMIT}"));
        let (added, refusal) = add_until_refused(&mut client, around);
        assert_has(refusal, "OOM command");
        assert_eq!(client.number("SCARD fans"), added);
        assert!(
            (LIMIT / 8000..LIMIT / 4000).contains(&(added as usize)),
            "{added}"
        );

        let (mut server, mut client) = Server::started("--appendonly yes");
        client.expect("SET first 1");
        server.limit(Resource::FSIZE, 1_000_000);
        let (added, refusal) = add_until_refused(&mut client, around);
        assert_has(refusal, "MISCONF");
        assert!(added > 150, "{added}");
        assert_eq!(client.number("SCARD fans"), added);
        assert_eq!(server.start().number("SCARD fans"), added);
    }
}

#[test]
fn a_stretch_of_reads_waits_out_a_pause_and_never_sees_half_a_transaction() {
    let (server, mut writer) = Server::started("--threads 2");
    let mut reader = server.client();
    let started = std::time::Instant::now();
    writer.expect("CLIENT PAUSE 100 ALL");
    stretch(&mut reader, "GET k{}");
    assert!(started.elapsed().as_millis() >= 99);

    writer.expect("SETBIT day 0 1");
    let flicker = ["MULTI", "SETBIT day 0 0", "SETBIT day 0 1", "EXEC"].map(String::from);
    let flickers = encoded(&flicker).repeat(100);
    let reads = encoded(&["GETBIT day 0".into()]).repeat(400);
    for _ in 0..50 {
        writer.write(&flickers).unwrap();
        reader.write(&reads).unwrap();
        for _ in 0..400 {
            assert_eq!(reader.read(), ":1");
            writer.read();
        }
    }
}
