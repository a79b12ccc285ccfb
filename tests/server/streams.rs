//! Streams and functions, where they meet waiting and crashes.

use crate::harness::{Server, assert_has, wait_until};

#[test]
fn an_entry_reaches_every_reader_and_one_consumer_of_a_group() {
    let (server, mut client) = Server::started("");
    client.expect("XGROUP CREATE jobs g $ MKSTREAM");
    let mut readers = [
        server.blocked("XREAD BLOCK 0 STREAMS jobs $"),
        server.blocked("XREAD BLOCK 0 STREAMS none jobs 0 $"),
    ];
    let mut first = server.blocked("XREADGROUP GROUP g ann BLOCK 0 STREAMS jobs >");
    let mut second = server.blocked("XREADGROUP GROUP g bob BLOCK 0 STREAMS jobs >");
    client.expect("XADD jobs 1 a b");
    for reader in readers.iter_mut().chain([&mut first]) {
        assert_eq!(reader.read(), "*1 *2 $4 jobs *1 *2 $3 1-0 *2 $1 a $1 b");
    }
    client.expect("XGROUP DESTROY jobs g");
    assert_has(second.read(), "-NOGROUP");
}

#[test]
fn a_groups_progress_survives_a_crash() {
    let (mut server, mut client) = Server::started("--appendonly yes");
    client.expect("XGROUP CREATE jobs g $ MKSTREAM");
    let mut consumer = server.blocked("XREADGROUP GROUP g ann COUNT 2 BLOCK 0 STREAMS jobs >");
    client.expect("MULTI\nXADD jobs 1 a b\nXADD jobs 2 a b\nXADD jobs * a b\nEXEC");
    consumer.read();
    client.expect("XACK jobs g 1 => :1\nXAUTOCLAIM jobs g bob 0 0");
    let expected = client.contents();
    assert_eq!(server.start().contents(), expected);
}

#[test]
fn a_function_that_only_reads_can_be_killed() {
    let (server, mut client) = Server::started("--busy-reply-threshold 10");
    client.expect("FUNCTION LOAD \"#!lua name=l\\nredis.register_function('spin', function() while true do end end)\"");
    let mut caller = server.client();
    caller.send("FCALL spin 0");
    wait_until(|| client.call("PING").contains("FUNCTION KILL"));
    client.expect("FUNCTION KILL => +OK");
    assert_has(caller.read(), "killed");
    client.expect("SET k v => +OK");
}
