//! The case files in `tests/cases`. A case starts at `## name`, on a new connection to an empty
//! server. The interop tests check that Redis gives the same replies, but for cases named `own:`.

use crate::harness::Server;

#[test]
fn every_case_gets_its_replies() {
    let (server, mut janitor) = Server::started("");
    let mut count = 0;
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap() {
        for case in std::fs::read_to_string(file.unwrap().path())
            .unwrap()
            .split("\n## ")
            .skip(1)
        {
            let (name, script) = case.split_once('\n').unwrap();
            println!("{name}");
            janitor.expect("FLUSHALL\nFUNCTION FLUSH");
            server.client().expect(script);
            count += 1;
        }
    }
    assert!(count > 20);
}

#[test]
fn the_command_reference_is_current() {
    let is_current =
        include_str!("../../docs/commands.md") == tallybit::unstable::command_reference();
    assert!(
        is_current,
        "run `cargo run --example reference > docs/commands.md`"
    );
}

#[test]
fn no_arguments_make_a_command_panic() {
    const WORDS: &str = "s z h set hash list none 0 1 2 -1 3 64 1.5 -inf (1 [a + - '' 9223372036854775807 -9223372036854775808 4294967295 \
        NX GET SET u8 i64 #9 COUNT LIMIT MIN BIT AND NOT WITHSCORES BYLEX EX PXAT DB MATCH * WEIGHTS REPLACE ID TYPE get \
        FIELDS LEFT BEFORE RANK BY STORE ALPHA x x g g 1-1 > $ STREAMS IDS MAXLEN ~ FULL km k1 UNION MAP";
    const ENDS_THE_TEST: &str = "shutdown quit sync psync monitor replconf replicaof slaveof multi wait waitaof bzpopmin bzpopmax \
        bzmpop blpop brpop blmove blmpop brpoplpush subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe client|pause client|reply client|kill hello \
        migrate failover acl|setuser client|tracking";
    let (_server, mut client) = Server::started("--proto-max-bulk-len 1mb");
    let words = WORDS.split_whitespace().collect::<Vec<_>>();
    let mut rng = fastrand::Rng::with_seed(1);
    for name in client.words("COMMAND LIST").iter().filter(|name| {
        !ENDS_THE_TEST
            .split_whitespace()
            .any(|ending| ending == *name)
    }) {
        client.expect("SELECT 0\nFLUSHALL\nSET s 12\nZADD z 1 a 2 7\nPFADD h a\nSADD set 1 a\nHSET hash 1 2\nRPUSH list 1 2 1\nXADD x 1-1 a b\nXGROUP CREATE x g 0");
        let mut arguments = || {
            (0..rng.usize(..7))
                .map(|at| {
                    words[rng.usize(
                        ..if at < 3 && rng.clone().bool() {
                            11
                        } else {
                            words.len()
                        },
                    )]
                })
                .collect::<Vec<_>>()
        };
        let lines: Vec<_> = (0..400)
            .map(|_| format!("{} {}\r\n", name.replace('|', " "), arguments().join(" ")))
            .collect();
        client.write(lines.concat()).unwrap();
        lines
            .iter()
            .for_each(|line| assert!(client.try_read().is_ok(), "{line}"));
        client.expect("PING => +PONG");
    }
}
