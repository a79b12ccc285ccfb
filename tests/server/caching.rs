//! Client-side caching.

use crate::harness::{Client, Server};
use crate::replication::replica_of;

fn tracking(server: &Server, options: &str) -> Client {
    let mut client = server.client();
    client.expect(&format!("HELLO 3\nCLIENT TRACKING ON {options}"));
    client
}

fn news(key: &str) -> String {
    format!(">2 $10 invalidate *1 ${} {key}", key.len())
}

const FLUSHED: &str = ">2 $10 invalidate _";

#[test]
fn every_way_that_a_value_goes_is_announced_once() {
    let (server, mut writer) = Server::started("--maxmemory-policy allkeys-random");
    let mut reader = tracking(&server, "");
    for (change, expected) in [
        ("HSET k f 2\nHSET k f 3", news("k")),
        ("PEXPIRE k 1", news("k")),
        ("RENAME k other", news("k")),
        ("EVAL \"return redis.call('DEL', 'k')\" 0", news("k")),
        ("CONFIG SET maxmemory 1", news("k")),
        ("FLUSHDB", FLUSHED.into()),
        ("SWAPDB 0 1", FLUSHED.into()),
    ] {
        writer.expect("CONFIG SET maxmemory 0\nDEL k\nHSET k f 1");
        reader.expect("HGET k f");
        writer.expect(change);
        assert_eq!(reader.read(), expected, "{change}");
        reader.expect("PING => +PONG");
    }
    // Nothing expires within a transaction, so both values are read however slow the machine is.
    reader.expect("MULTI\nHSETEX h PX 200 FIELDS 1 f 1\nSET s 1 PX 400\nHGET h f\nGET s\nEXEC");
    let mut expired = [reader.read(), reader.read()];
    expired.sort();
    assert_eq!(expired, [news("h"), news("s")]);
}

#[test]
fn a_cache_is_never_left_stale_by_another_thread() {
    let (server, mut writer) = Server::started("--threads 4");
    let mut reader = tracking(&server, "");
    std::thread::scope(|scope| {
        scope.spawn(|| (0..5000).for_each(|_| writer.expect("INCR n")));
        // Without news of a change, this would wait for ever.
        while reader.call("GET n") != "$4 5000" {
            assert_eq!(reader.read(), news("n"));
        }
    });
}

#[test]
fn the_modes_choose_the_keys() {
    let (server, mut writer) = Server::started("");
    let mut opting_in = tracking(&server, "OPTIN");
    opting_in.expect("CLIENT CACHING YES\nGET b\nGET a");
    let mut opting_out = tracking(&server, "OPTOUT");
    opting_out.expect("CLIENT CACHING NO\nGET a\nGET b");
    let mut broadcast = tracking(&server, "BCAST PREFIX a PREFIX b NOLOOP");
    broadcast.expect("SET a:own 1");
    writer.expect("MSET a 1 a:2 1 b 1 c 1");
    assert_eq!(
        [opting_in.read(), opting_out.read()],
        [news("b"), news("b")]
    );
    assert_eq!(
        [broadcast.read(), broadcast.read()],
        [">2 $10 invalidate *2 $1 a $3 a:2".into(), news("b")]
    );
}

#[test]
fn a_confined_user_hears_only_of_its_own_keys() {
    let (server, mut writer) = Server::started("--user ann on nopass ~own +@all");
    let mut ann = tracking(&server, "BCAST");
    ann.expect("AUTH ann any");
    writer.expect("MSET other 1 own 1");
    assert_eq!(ann.read(), news("own"));
}

#[test]
fn news_can_go_to_another_connection_and_its_end_is_told() {
    let (server, mut writer) = Server::started("--tracking-table-max-keys 1");
    let mut listener = server.client();
    let id = listener.number("CLIENT ID");
    listener.expect("SUBSCRIBE __redis__:invalidate");
    let mut reader = tracking(&server, &format!("REDIRECT {id}"));
    reader.expect("GET a\nGET b");
    assert_eq!(
        listener.read(),
        "*3 $7 message $20 __redis__:invalidate *1 $1 a"
    );
    writer.expect(&format!("CLIENT KILL ID {id}\nSET b 1"));
    assert_eq!(reader.read(), format!(">2 $21 tracking-redir-broken :{id}"));
}

#[test]
fn a_replica_announces_its_primarys_writes_and_a_full_sync() {
    let (first, mut primary) = Server::started("");
    let (second, mut replica) = replica_of(&first, "");
    let mut reader = tracking(&second, "");
    reader.expect("GET k");
    primary.expect("SET k 1");
    assert_eq!(reader.read(), news("k"));
    let (third, _) = Server::started("");
    replica.expect(&format!("REPLICAOF 127.0.0.1 {}", third.port));
    assert_eq!(reader.read(), FLUSHED);
}

#[test]
fn clients_that_share_a_prefix_come_and_go_on_their_own() {
    let (server, mut writer) = Server::started("");
    let mut first = tracking(&server, "BCAST PREFIX a: PREFIX b:");
    let mut second = tracking(&server, "BCAST PREFIX a: NOLOOP");
    assert_eq!(writer.info("tracking_total_prefixes"), "2");
    second.expect("MSET a:2 x a:1 x a:2 y c:1 x => +OK\nPING => +PONG");
    assert_eq!(first.read(), ">2 $10 invalidate *2 $3 a:1 $3 a:2");
    first.expect("CLIENT TRACKING OFF => +OK");
    assert_eq!(writer.info("tracking_total_prefixes"), "1");
    writer.expect("MSET b:1 x a:1 x");
    assert_eq!(second.read(), news("a:1"));
    first.expect("PING => +PONG");
    drop(second);
    writer.wait_for("tracking_total_prefixes", "0");
}
