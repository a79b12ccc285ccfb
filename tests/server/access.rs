use crate::harness::{Server, assert_has};

#[test]
fn a_password_is_needed_and_never_shown() {
    let (server, mut client) =
        Server::started("--requirepass hunter2 --slowlog-log-slower-than 0 --loglevel debug");
    client.expect("GET k => -NOAUTH Authentication required.");
    assert_has(client.call("AUTH hunter3"), "WRONGPASS");
    assert_has(client.call("HELLO 3 AUTH admin hunter2"), "WRONGPASS");
    let mut monitor = server.client();
    monitor.expect("AUTH hunter2 => +OK\nMONITOR");
    client.expect("HELLO 2 AUTH default hunter2\nCONFIG SET timeout 0 masterauth hunter2\nAUTH default hunter2\nGET k");
    let seen = [monitor.read(), monitor.read(), monitor.read()].concat();
    assert_has(&seen, "\"GET\" \"k\"");
    assert!(
        ![seen, client.call("SLOWLOG GET 100"), server.log()]
            .concat()
            .contains("hunter")
    );
    client.expect("RESET\nPING => -NOAUTH Authentication required.");
}

#[test]
fn requests_are_small_before_authentication() {
    let (server, _) = Server::started("--requirepass p");
    for (request, error) in [
        ("*11\r\n", "unauthenticated multibulk length"),
        ("*1\r\n$20000\r\n", "unauthenticated bulk length"),
    ] {
        let mut client = server.client();
        client.write(request).unwrap();
        assert_has(client.read(), error);
        assert!(client.is_closed());
    }
}

#[test]
fn commands_can_be_renamed_or_disabled_and_the_log_still_loads() {
    let mut server =
        Server::new("--appendonly yes --rename-command INCR bump --rename-command FLUSHALL");
    server.flags.push(String::new());
    let mut client = server.start();
    client.expect("BUMP n => :1\nFLUSHALL => -ERR unknown command 'FLUSHALL'");
    assert_has(client.call("INCR n"), "unknown command");
    server.flags.truncate(2);
    server.start().expect("GET n => $1 1");
}

#[test]
fn a_client_cannot_move_the_data_files_or_use_debug() {
    let (_server, mut client) = Server::started("");
    assert_has(
        client.call("CONFIG SET dir /"),
        "can't set protected config",
    );
    assert_has(
        client.call("CONFIG SET dbfilename x"),
        "can't set protected config",
    );
    assert_has(client.call("DEBUG PANIC"), "DEBUG command not allowed");
}
