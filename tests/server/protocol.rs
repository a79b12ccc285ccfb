use std::net::Shutdown;

use crate::harness::{Server, assert_has};

#[test]
fn a_request_may_arrive_byte_by_byte() {
    let (_server, mut client) = Server::started("");
    b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$4\r\na\r\nb\r\nget k\n"
        .iter()
        .for_each(|&byte| client.write([byte]).unwrap());
    assert_eq!([client.read(), client.read()], ["+OK", "$4 a b"]);
}

#[test]
fn a_malformed_frame_closes_only_its_own_connection() {
    let (server, mut other) = Server::started("");
    let mut client = server.client();
    client.write("SET k 1\r\n*1\r\n:5\r\nSET k 2\r\n").unwrap();
    assert_eq!(
        [client.read(), client.read()],
        ["+OK", "-ERR Protocol error: expected '$', got ':'"]
    );
    assert!(client.is_closed());
    other.expect("GET k => $1 1");
}

#[test]
fn a_client_that_stops_sending_still_gets_its_replies() {
    let (_server, mut client) = Server::started("");
    client.write("INCR n\r\n".repeat(50_000)).unwrap();
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    (1..=50_000).for_each(|count| assert_eq!(client.read(), format!(":{count}")));
    assert!(client.is_closed());
}

#[test]
fn an_http_request_is_cut_off_before_its_body() {
    let (server, mut other) = Server::started("");
    let mut client = server.client();
    client
        .write("POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET k 1\r\n")
        .unwrap();
    assert!(client.is_closed());
    other.expect("EXISTS k => :0");
}

#[test]
fn a_users_line_break_cannot_forge_a_reply() {
    let (_server, mut client) = Server::started("");
    assert_has(
        client.call_words(&[b"x\r\n+OK", b"a\r\n:1"]),
        "unknown command 'x  +OK'",
    );
    client.expect("PING => +PONG");
}

#[test]
fn replies_can_be_skipped_or_turned_off() {
    let (_server, mut client) = Server::started("");
    client.send("CLIENT REPLY SKIP\r\nINCR n\r\nINCR n\r\nCLIENT REPLY OFF\r\nINCR n\r\nnonsense\r\nCLIENT REPLY ON\r\nINCR n");
    assert_eq!(
        [client.read(), client.read(), client.read()],
        [":2", "+OK", ":4"]
    );
}

#[test]
fn messages_reach_channels_and_patterns_in_both_protocols() {
    let (server, mut publisher) = Server::started("");
    let mut old = server.client();
    let mut new = server.client();
    old.expect("SUBSCRIBE news => *3 $9 subscribe $4 news :1\nPING => *2 $4 pong $0");
    assert_has(old.call("GET k"), "only (P|S)SUBSCRIBE");
    new.expect("HELLO 3\nPSUBSCRIBE n* => >3 $10 psubscribe $2 n* :1\nSSUBSCRIBE news\nGET k => _");
    publisher.expect(
        "PUBLISH news hi => :2\nSPUBLISH news ho => :1\nPUBSUB NUMSUB news => *2 $4 news :1",
    );
    assert_eq!(old.read(), "*3 $7 message $4 news $2 hi");
    assert_eq!(
        [new.read(), new.read()],
        [
            ">4 $8 pmessage $2 n* $4 news $2 hi",
            ">3 $8 smessage $4 news $2 ho"
        ]
    );
    old.expect("UNSUBSCRIBE => *3 $11 unsubscribe $4 news :0\nGET k => $-1");
    drop(new);
    publisher.wait_for("pubsub_patterns", "0");
}

#[test]
fn long_messages_keep_their_place_among_short_ones() {
    let (server, mut publisher) = Server::started("");
    let [mut old, mut new] = [server.client(), server.client()];
    old.expect("SUBSCRIBE news");
    new.expect("HELLO 3\nSUBSCRIBE news");
    let lens = [3, 20_000, 60_000, 5, 16_350, 16_351, 1];
    let messages = Vec::from_iter(
        (1..)
            .zip(lens)
            .map(|(digit, len)| format!("{digit}").repeat(len)),
    );
    publisher.expect("MULTI");
    publisher.load(messages.iter().map(|text| format!("PUBLISH news {text}")));
    publisher.expect("EXEC");
    for text in &messages {
        let rest = format!("3 $7 message $4 news ${} {text}", text.len());
        assert!(old.read() == format!("*{rest}") && new.read() == format!(">{rest}"));
    }
}

#[test]
fn a_key_that_nobody_reads_expires_and_is_announced() {
    let (server, mut client) = Server::started("--notify-keyspace-events Kx");
    let mut listener = server.client();
    listener.expect("SUBSCRIBE __keyspace@0__:k");
    client.expect("SET k v PX 5");
    assert_eq!(
        listener.read(),
        "*3 $7 message $16 __keyspace@0__:k $7 expired"
    );
    client.expect("DBSIZE => :0");
}

#[test]
fn a_long_reply_is_the_value_as_it_was_whatever_follows_it() {
    let (_server, mut client) = Server::started("");
    for len in [20_000, 100_000, 3_000_000] {
        let text = "x".repeat(len);
        client.call_words(&[b"SET", b"long", text.as_bytes()]);
        client.send("GET long\r\nSETRANGE long 5 y\r\nGETRANGE long 3 -1\r\nDEL long");
        assert!(client.read() == format!("${len} {text}"));
        assert_eq!(client.read(), format!(":{len}"));
        assert!(client.read() == format!("${} xxy{}", len - 3, &text[6..]));
        assert_eq!(client.read(), ":1");
    }
}
