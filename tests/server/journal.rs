//! What enters the log and the stream to replicas.

use tallybit::unstable::encode_command;

use crate::durability::LOG;
use crate::harness::Server;
use crate::replication::{assert_catches_up, replica_of};

#[test]
fn a_change_of_role_inside_a_transaction_is_not_logged() {
    let (mut server, mut client) = Server::started("--appendonly yes");
    let nowhere = Server::new("");
    let _waiter = server.blocked("BZPOPMIN z 0");
    client.expect(&format!(
        "MULTI\nZADD z 1 a 2 b\nREPLICAOF 127.0.0.1 {}\nEXEC",
        nowhere.port
    ));
    let log = std::fs::read(server.path(LOG)).unwrap();
    assert!(
        !String::from_utf8_lossy(&log)
            .to_lowercase()
            .contains("replicaof")
    );
    server.start().expect("ZSCORE z b => $1 2");
}

#[test]
fn a_log_that_holds_a_change_of_role_opens() {
    let (mut server, _) = Server::started("--appendonly yes");
    server.kill();
    let mut commands = Vec::new();
    encode_command(&mut commands, ["zadd", "z", "1", "a"]);
    encode_command(&mut commands, ["replicaof", "127.0.0.1", "1"]);
    let mut log = std::fs::read(server.path(LOG)).unwrap();
    let start = log.len();
    log.extend((commands.len() as u64).to_le_bytes());
    log.extend(crc_fast::crc32_iscsi(&commands).to_le_bytes());
    log.extend(crc_fast::crc32_iscsi(&log[start..]).to_le_bytes());
    log.extend(commands);
    std::fs::write(server.path(LOG), log).unwrap();
    let mut client = server.start();
    client.expect("ZCARD z => :1");
    assert_eq!(client.info("role"), "master");
}

#[test]
fn a_write_with_a_large_result_costs_about_its_own_size() {
    let (mut server, mut primary) = Server::started("--appendonly yes");
    let (_second, mut replica) = replica_of(&server, "");
    let mut rng = fastrand::Rng::with_seed(1);
    for key in ["a", "b", "c"] {
        let mut noise = vec![0; 300_000];
        rng.fill(&mut noise);
        primary.call_words(&[b"SET", key.as_bytes(), &noise]);
    }
    let sizes = |primary: &mut crate::harness::Client| {
        ["aof_current_size", "master_repl_offset"].map(|field| primary.info_number(field))
    };
    let before = sizes(&mut primary);
    for operator in ["DIFF", "DIFF1", "ANDOR", "ONE"] {
        primary.expect(&format!("BITOP {operator} {operator} a b c"));
    }
    primary.expect("BITATLEAST most 2 a b c");
    for (after, before) in sizes(&mut primary).into_iter().zip(before) {
        assert!(after - before < 1000);
    }
    assert_catches_up(&mut primary, &mut replica);
    let expected = primary.contents();
    assert!(server.start().contents() == expected);
}

#[test]
fn a_flush_survives_a_kill_when_there_are_save_points() {
    let (mut server, mut client) = Server::started("--save 3600 1");
    client.expect("SET k 1\nSAVE\nFLUSHALL");
    server.start().expect("DBSIZE => :0");
}

#[test]
fn writes_that_depend_on_chance_or_time_travel_as_their_effects() {
    let (mut server, mut primary) = Server::started("--appendonly yes");
    let (_second, mut replica) = replica_of(&server, "");
    primary.load((0..2000).map(|id| format!("SADD fans {id} user:{id}")));
    let mut waiter = server.blocked("BLMPOP 0 1 jobs RIGHT COUNT 2");
    primary.expect(
        "SPOP fans\nSPOP fans 7\nSPOP fans 3000\nRPUSH jobs a b c
        HSET post a 1 b 2 c 3 d 4\nHEXPIRE post 1000 FIELDS 1 a\nHPEXPIRE post 1 FIELDS 1 b
        HGETEX post EX 2000 FIELDS 1 c\nHSETEX post EX 3000 FIELDS 1 e 5\nHINCRBYFLOAT post a 0.1",
    );
    waiter.read();
    primary.wait_for("expired_subkeys", "1");
    assert_catches_up(&mut primary, &mut replica);
    let expected = primary.contents();
    assert!(server.start().contents() == expected);
}
