//! Pipelines as client libraries send them. Their keys are looked for before their turn.

use fastrand::Rng;
use tallybit::unstable::encode_command;

use crate::harness::{Server, assert_has, crowd, likes, wait_until};

pub fn encoded(lines: &[String]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines {
        encode_command(&mut bytes, line.split(' ').collect::<Vec<_>>());
    }
    bytes
}

/// Enough keys to fill each shard's buckets, so that a write moves its neighbours.
const KEYS: usize = 1500;

fn draw_line(rng: &mut Rng, key: usize) -> String {
    let number = rng.usize(..5000);
    let text = "x".repeat(rng.usize(1..300) >> rng.u8(..6) | 1);
    match rng.u8(..100) {
        0..20 => format!("GET k{key}"),
        20..35 => format!("SET k{key} {text}"),
        35..45 => format!("append k{key} {text}"),
        45..52 => format!("GETDEL k{key}"),
        52..56 => format!("EXPIRE k{key} 1000"),
        56..59 => format!("MOVE k{key} {}", number % 2),
        59..62 => format!("SELECT {}", number % 2),
        62..68 => format!("ZINCRBY board {} {number}", rng.u16(..)),
        68..72 => format!("ZSCORE board {number}"),
        72..76 => format!("ZREVRANGE board {number} {} WITHSCORES", number + 4),
        76..80 => format!("ZREM board {number}"),
        80..85 => format!("SETBIT day {} 1", number * 999),
        85..90 => format!("GETBIT day {}", number * 999),
        90 => format!("DEL k{key} k{number} a b c d e f g h"),
        91 => format!("OBJECT FREQ k{key}"),
        92 => format!("OBJECT REFCOUNT k{key} {number}"),
        93 => format!("NOSUCH k{key}"),
        94 => format!("ECHO k{key}"),
        95 => format!("ZSCORE k{key} {number}"),
        96 => "GET".into(),
        97 => "MULTI".into(),
        _ => "EXEC".into(),
    }
}

#[test]
fn a_pipeline_does_what_its_commands_do_one_at_a_time() {
    let servers = [(); 2].map(|()| Server::started("").0);
    let mut clients = servers.each_ref().map(Server::client);
    for client in &mut clients {
        client.load((0..KEYS).map(|key| format!("SET k{key} {key}")));
        client.load(likes("board", 0..5000));
    }
    let [piped, stepwise] = &mut clients;
    let mut rng = Rng::with_seed(1);
    let mut key = 0;
    for _ in 0..300 {
        let mut lines = Vec::new();
        for _ in 0..rng.u8(1..100) {
            if rng.bool() {
                key = rng.usize(..KEYS);
            }
            lines.push(draw_line(&mut rng, key));
        }
        piped.write(encoded(&lines)).unwrap();
        for line in &lines {
            assert_eq!(piped.read(), stepwise.call(line), "{line} of {lines:?}");
        }
    }
    let [piped, stepwise] = clients.map(|mut client| {
        client.call("DISCARD");
        client.expect("SELECT 0");
        (
            client.words("ZRANGE board 0 -1 WITHSCORES"),
            client.info("keyspace_hits"),
        )
    });
    assert_eq!(piped, stepwise);
}

#[test]
fn a_transaction_finds_the_keys_that_its_earlier_commands_have_moved() {
    let servers = [(); 2].map(|()| Server::started("").0);
    let [mut whole, mut stepwise] = servers.each_ref().map(Server::client);
    let mut rng = Rng::with_seed(1);
    for _ in 0..400 {
        let mut lines = vec!["MULTI".to_string()];
        lines.extend((0..rng.u8(1..14)).map(|_| {
            let key = rng.usize(..KEYS / 5);
            match rng.u8(..6) {
                0 => format!("GETDEL k{key}"),
                1 | 2 => format!("GET k{key}"),
                3 => format!("SET k{key} {}", "x".repeat(rng.usize(1..200))),
                _ => format!("APPEND k{key} {key}"),
            }
        }));
        lines.push("EXEC".into());
        whole.write(encoded(&lines)).unwrap();
        for line in &lines {
            assert_eq!(whole.read(), stepwise.call(line), "{line} of {lines:?}");
        }
    }
}

#[test]
fn a_pipeline_finds_its_keys_while_another_thread_moves_them() {
    let (server, mut reader) = Server::started("--threads 2");
    let mut writer = server.client();
    for key in 0..KEYS {
        writer.expect(&format!("SET other{key} 1\nSET k{key} {key}"));
    }
    let mut rng = Rng::with_seed(1);
    let reads: Vec<_> = (0..KEYS).map(|key| format!("GET k{key}")).collect();
    for _ in 0..40 {
        let resize = |key| format!("SET other{key} {}", "x".repeat(rng.usize(1..50)));
        let writes: Vec<_> = (0..KEYS).map(resize).collect();
        let [writes, reads] = [&writes, &reads].map(|lines| encoded(lines));
        writer.write(writes).unwrap();
        reader.write(reads).unwrap();
        for key in 0..KEYS {
            assert_eq!(reader.read(), format!("${} {key}", key.to_string().len()));
            assert_eq!(writer.read(), "+OK");
        }
    }
}

#[test]
fn one_thread_serves_its_clients_in_the_order_of_their_requests() {
    let (server, mut observer) = Server::started("--threads 1");
    let mut clients = crowd(&server, 5);
    clients.iter_mut().for_each(|client| client.expect("PING"));
    server.freeze();
    let names = ["3", "0", "4", "1", "2"];
    for name in names {
        clients[name.parse::<usize>().unwrap()].send(&format!("RPUSH arrivals {name}"));
    }
    server.signal("CONT");
    for client in &mut clients {
        client.read();
    }
    assert_eq!(observer.words("LRANGE arrivals 0 -1"), names);
}

#[test]
fn long_replies_go_out_before_the_rest_of_their_pipeline_runs() {
    let (server, mut other) = Server::started("--busy-reply-threshold 10");
    let long = "x".repeat(1 << 20);
    other.call_words(&[b"SET", b"long", long.as_bytes()]);
    let mut client = server.client();
    client.send("PING\r\nGET long\r\nEVAL \"while true do end\" 0");
    assert_eq!(client.read(), "+PONG");
    wait_until(|| other.call("SCRIPT KILL") == "+OK");
    assert!(client.read().contains(&long));
    assert_has(client.read(), "Script killed by user");
}

#[test]
fn megabytes_of_replies_keep_their_order_among_logged_writes() {
    let (mut server, mut client) = Server::started("--appendonly yes --appendfsync always");
    let page = "p".repeat(3000);
    client.load((0..500).map(|_| format!("RPUSH pages {page}")));
    client.call_words(&[b"SET", b"post", page.repeat(100).as_bytes()]);
    let rng = &mut Rng::with_seed(1);
    let reads = ["LINDEX pages 7", "GET post", "LRANGE pages 0 -1"];
    let answers = reads.map(|read| client.call(read));
    let drawn: Vec<_> = (0..100).map(|_| rng.usize(..=reads.len())).collect();
    let line = |&at: &usize| reads.get(at).unwrap_or(&"INCR views").to_string();
    let lines: Vec<_> = drawn.iter().map(line).collect();
    client.write(encoded(&lines)).unwrap();
    let mut views = 0;
    for at in drawn {
        let expected = answers.get(at).cloned().unwrap_or_else(|| {
            views += 1;
            format!(":{views}")
        });
        assert!(client.read() == expected, "after {views} views");
    }
    server.kill();
    assert_eq!(server.start().number("INCRBY views 0"), views);
}
