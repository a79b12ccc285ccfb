use crate::harness::{Client, Server};

fn blocked(server: &Server, command: &str) -> Client {
    let (mut client, mut observer) = (server.client(), server.client());
    let count: usize = observer.info("blocked_clients").parse().unwrap();
    client.send(command);
    observer.wait_for("blocked_clients", &(count + 1).to_string());
    client
}

#[test]
fn waiters_are_served_in_order_and_each_member_once() {
    let (server, mut writer) = Server::started("");
    let mut waiters = [
        "BZPOPMIN other jobs 0",
        "BZPOPMAX jobs 0",
        "BZMPOP 0 1 jobs MIN COUNT 5",
    ]
    .map(|command| blocked(&server, command));
    writer.expect("ZADD jobs 1 a 2 b 3 c => :3\nEXISTS jobs => :0");
    assert_eq!(
        waiters.each_mut().map(Client::read),
        [
            "*3 $4 jobs $1 a $1 1",
            "*3 $4 jobs $1 c $1 3",
            "*2 $4 jobs *1 *2 $1 b $1 2"
        ]
    );
}

#[test]
fn any_write_that_fills_the_key_wakes_a_waiter() {
    let (server, mut writer) = Server::started("");
    for fill in [
        "RENAME z jobs",
        "COPY z jobs",
        "ZUNIONSTORE jobs 1 z",
        "MOVE z 1\nSELECT 1\nRENAME z jobs\nSWAPDB 0 1\nSELECT 0",
    ] {
        let mut waiter = blocked(&server, "BZPOPMIN jobs 0");
        writer.expect(&format!("SET jobs text\nDEL jobs\nZADD z 1 a\n{fill}"));
        assert_eq!(waiter.read(), "*3 $4 jobs $1 a $1 1");
    }
}

#[test]
fn a_waiter_sees_only_the_end_of_a_transaction() {
    let (server, mut writer) = Server::started("");
    let mut waiter = blocked(&server, "BZPOPMIN jobs 0");
    writer.expect("MULTI\nZADD jobs 1 a\nDEL jobs\nZADD jobs 2 b\nEXEC");
    assert_eq!(waiter.read(), "*3 $4 jobs $1 b $1 2");
}

#[test]
fn nothing_is_lost_to_a_waiter_that_has_left() {
    let (server, mut writer) = Server::started("");
    for _ in 0..20 {
        // A mere close could be delayed: a process that another test is starting shares the socket.
        let waiter = blocked(&server, "BZPOPMIN jobs 0");
        waiter
            .0
            .get_ref()
            .shutdown(std::net::Shutdown::Both)
            .unwrap();
        writer.expect("ZADD jobs 1 a\nDEL jobs => :1");
        writer.wait_for("blocked_clients", "0");
    }
}

#[test]
fn a_wait_ends_by_timeout_or_on_request_and_the_pipeline_goes_on() {
    let (server, mut client) = Server::started("");
    client.expect("BZPOPMIN jobs 0.01 => *-1");
    let mut waiter = blocked(&server, "CLIENT ID\r\nBZPOPMIN jobs 0\r\nPING");
    client.expect(&format!(
        "CLIENT UNBLOCK {} ERROR => :1",
        &waiter.read()[1..]
    ));
    assert_eq!(
        [waiter.read(), waiter.read()],
        ["-UNBLOCKED client unblocked via CLIENT UNBLOCK", "+PONG"]
    );
}

#[test]
fn a_pause_holds_writes_back_and_lets_reads_through() {
    let (server, mut client) = Server::started("");
    client.expect("CLIENT PAUSE 600000 WRITE");
    let mut writer = blocked(&server, "SET k v");
    client.expect("GET k => $-1\nCLIENT UNPAUSE");
    assert_eq!(writer.read(), "+OK");
}
