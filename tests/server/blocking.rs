use crate::harness::{Client, Server, assert_has, crowd};

#[test]
fn waiters_are_served_in_order_and_each_member_once() {
    let (server, mut writer) = Server::started("");
    let mut waiters = [
        "BZPOPMIN other jobs 0",
        "BZPOPMAX jobs 0",
        "BZMPOP 0 1 jobs MIN COUNT 5",
    ]
    .map(|command| server.blocked(command));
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
        let mut waiter = server.blocked("BZPOPMIN jobs 0");
        writer.expect(&format!("SET jobs text\nDEL jobs\nZADD z 1 a\n{fill}"));
        assert_eq!(waiter.read(), "*3 $4 jobs $1 a $1 1");
    }
}

#[test]
fn a_waiter_sees_only_the_end_of_a_transaction() {
    let (server, mut writer) = Server::started("");
    let mut waiter = server.blocked("BZPOPMIN jobs 0");
    writer.expect("MULTI\nZADD jobs 1 a\nDEL jobs\nZADD jobs 2 b\nEXEC");
    assert_eq!(waiter.read(), "*3 $4 jobs $1 b $1 2");
}

#[test]
fn nothing_is_lost_to_a_waiter_that_has_left() {
    let (server, mut writer) = Server::started("");
    for _ in 0..20 {
        // A mere close could be delayed: a process that another test is starting shares the socket.
        let waiter = server.blocked("BZPOPMIN jobs 0");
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
    let mut waiter = server.blocked("CLIENT ID\r\nBZPOPMIN jobs 0\r\nPING");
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
fn each_wait_of_a_client_has_its_own_timeout() {
    let (server, mut client) = Server::started("");
    let mut worker = server.blocked("BLPOP jobs 600\r\nBLPOP jobs 0.01\r\nBLPOP later 600");
    client.expect("RPUSH jobs a");
    assert_eq!([worker.read(), worker.read()], ["*2 $4 jobs $1 a", "*-1"]);
    client.wait_for("blocked_clients", "1");
    client.expect("RPUSH later b");
    assert_eq!(worker.read(), "*2 $5 later $1 b");
}

#[test]
fn a_pause_holds_writes_back_and_lets_reads_through() {
    let (server, mut client) = Server::started("");
    client.expect("CLIENT PAUSE 600000 WRITE");
    let mut writer = server.blocked("SET k v");
    client.expect("GET k => $-1\nCLIENT UNPAUSE");
    assert_eq!(writer.read(), "+OK");
}

#[test]
fn a_thousand_list_waiters_are_served_in_order() {
    let (server, mut writer) = Server::started("--threads 2");
    let mut waiters = crowd(&server, 1000);
    for (number, waiter) in waiters.iter_mut().enumerate() {
        waiter.send("BLPOP jobs 0");
        writer.wait_for("blocked_clients", &(number + 1).to_string());
    }
    let jobs: String = (0..1000).map(|job| format!(" {job:03}")).collect();
    writer.expect(&format!("RPUSH jobs{jobs} => :1000\nEXISTS jobs => :0"));
    for (job, waiter) in waiters.iter_mut().enumerate() {
        assert_eq!(waiter.read(), format!("*2 $4 jobs $3 {job:03}"));
    }
}

#[test]
fn a_chain_of_moves_is_served_by_any_kind_of_write_and_is_logged() {
    let (mut server, mut writer) = Server::started("--appendonly yes");
    for push in [
        "RPUSH l0 x",
        "MULTI\nRPUSH l0 x\nEXEC",
        "EVAL \"redis.call('rpush', KEYS[1], 'x')\" 1 l0",
        "EVAL \"redis.call('rpush', 'l0', 'x')\" 0",
    ] {
        let mut movers: Vec<_> = (0..20)
            .map(|link| server.blocked(&format!("BLMOVE l{link} l{} LEFT RIGHT 0", link + 1)))
            .collect();
        writer.expect(push);
        for mover in &mut movers {
            assert_eq!(mover.read(), "$1 x");
        }
    }
    server.start().expect("KEYS * => *1 $3 l20\nLLEN l20 => :4");
}

#[test]
fn workers_with_lists_of_their_own_get_each_job_once_while_others_hold_shards() {
    const WORKERS: usize = 60;
    const JOBS_EACH: usize = 40;
    let (server, mut writer) = Server::started("--threads 4");
    let mut workers = crowd(&server, WORKERS);
    for (number, worker) in workers.iter_mut().enumerate() {
        let take = format!("BLMOVE jobs taken:{number} LEFT RIGHT 0\r\n");
        worker.write(take.repeat(JOBS_EACH)).unwrap();
    }
    let mut other = server.client();
    std::thread::scope(|scope| {
        scope.spawn(|| other.load((0..20_000).map(|key| format!("MSET a{key} 1 b{key} 2"))));
        for job in 0..WORKERS * JOBS_EACH {
            writer.expect(&format!("RPUSH jobs {job}"));
        }
    });
    let mut jobs = Vec::new();
    for (number, worker) in workers.iter_mut().enumerate() {
        (0..JOBS_EACH).for_each(|_| _ = worker.read());
        let taken = writer.words(&format!("LRANGE taken:{number} 0 -1"));
        jobs.extend(taken.iter().map(|job| job.parse::<usize>().unwrap()));
    }
    jobs.sort_unstable();
    assert!(jobs.into_iter().eq(0..WORKERS * JOBS_EACH));
}

#[test]
fn a_move_to_another_type_fails_and_leaves_the_element_to_the_next_waiter() {
    let (server, mut writer) = Server::started("");
    writer.expect("SET text v");
    let mut mover = server.blocked("BRPOPLPUSH jobs text 0");
    let mut popper = server.blocked("BLMPOP 0 1 jobs LEFT");
    writer.expect("RPUSH jobs a");
    assert_has(mover.read(), "-WRONGTYPE");
    assert_eq!(popper.read(), "*2 $4 jobs *1 $1 a");
}

#[test]
fn no_element_is_moved_for_a_waiter_that_has_left() {
    let (server, mut writer) = Server::started("");
    for command in ["BLPOP jobs 0", "BLMOVE jobs taken LEFT LEFT 0"] {
        let waiter = server.blocked(command);
        waiter
            .0
            .get_ref()
            .shutdown(std::net::Shutdown::Both)
            .unwrap();
        writer.expect("RPUSH jobs a\nDEL jobs => :1\nDBSIZE => :0");
        writer.wait_for("blocked_clients", "0");
    }
}

#[test]
fn a_skipped_reply_stays_skipped_when_its_command_blocks() {
    let (server, mut writer) = Server::started("");
    let mut waiter = server.blocked("CLIENT REPLY SKIP\r\nBZPOPMIN jobs 0\r\nPING");
    writer.expect("ZADD jobs 1 a");
    assert_eq!(waiter.read(), "+PONG");
}

#[test]
fn a_write_pause_is_one_gate_for_clients_transactions_and_scripts() {
    let (server, mut client) = Server::started("");
    client.expect("CLIENT PAUSE 600000 WRITE");
    for command in ["'publish', 'c', 'm'", "'pfcount', 'h'"] {
        let reply = client.call(&format!("EVAL_RO \"return redis.call({command})\" 0"));
        assert_has(reply, "not allowed from read-only scripts");
    }
    let reader = "EVAL \"#!lua flags=no-writes\\nreturn 7\" 0";
    client.expect(&format!("{reader} => :7\nMULTI\n{reader}\nEXEC => *1 :7"));
    let mut script = server.blocked("EVAL \"return 8\" 0");
    client.expect("CLIENT UNPAUSE");
    assert_eq!(script.read(), ":8");
}

#[test]
fn claiming_to_be_a_replica_does_not_escape_a_pause() {
    let (server, mut client) = Server::started("");
    let mut pretender = server.client();
    pretender.expect("REPLCONF listening-port 1");
    let time = |words: Vec<String>| {
        format!("{}.{:0>6}", words[0], words[1])
            .parse::<f64>()
            .unwrap()
    };
    let before = time(client.words("TIME"));
    client.expect("CLIENT PAUSE 300 ALL");
    assert!(time(pretender.words("TIME")) >= before + 0.29);
}
