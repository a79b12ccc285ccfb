use crate::harness::{Server, assert_has, wait_until};

#[test]
fn an_endless_script_makes_others_busy_and_can_be_killed() {
    let (server, mut other) = Server::started("--busy-reply-threshold 10 --threads 1");
    for endless in [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "while true do xpcall(function() while true do end end, function() while true do end end) end",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "while true do redis.pcall('ping') end",
    ] {
        let mut client = server.client();
        client.send(&format!("EVAL \"{endless}\" 0"));
        wait_until(|| other.call("GET k").starts_with("-BUSY"));
        other.expect("SCRIPT KILL => +OK");
        assert_has(client.read(), "Script killed by user");
        other.expect("GET k => $-1");
    }
}

#[test]
fn a_script_that_has_written_ends_only_with_the_server_and_leaves_nothing() {
    let (mut server, mut other) = Server::started("--busy-reply-threshold 10 --appendonly yes");
    let mut client = server.client();
    client.send("EVAL \"redis.call('set', 'k', 'v') while true do end\" 0");
    wait_until(|| other.call("PING").starts_with("-BUSY"));
    assert_has(other.call("SCRIPT KILL"), "-UNKILLABLE");
    other.send("SHUTDOWN NOSAVE");
    assert!(server.exit().success());
    server.start().expect("EXISTS k => :0");
}

#[test]
fn a_script_cannot_leave_or_change_its_sandbox() {
    let (_server, mut client) = Server::started("");
    for name in [
        "io", "require", "dofile", "loadfile", "debug", "package", "print", "getfenv", "setfenv",
        "newproxy",
    ] {
        assert_has(
            client.call(&format!("EVAL \"return {name}\" 0")),
            "nonexistent global variable",
        );
    }
    for attack in [
        "x = 1",
        "redis.call = nil",
        "rawset(_G, 'x', 1)",
        "setmetatable(_G, nil)",
        "table.insert(redis, 1)",
        "getmetatable('').__index.rep = nil",
        "getmetatable(_G).__index = nil",
        "loadstring('x = 1')()",
    ] {
        assert_has(
            client.call(&format!("EVAL \"{attack}\" 0")),
            "readonly table",
        );
    }
    client.expect("EVAL \"return {type(os.execute), type((loadstring(string.dump(function() end))))}\" 0 => *2 $3 nil $3 nil");
    assert_has(
        client.call_words(&[b"EVAL", b"\x1bLuaQ\0\x01\x04\x08\x04\x08\0", b"0"]),
        "Error compiling script",
    );
}

#[test]
fn scripts_from_eval_make_way_and_loaded_ones_stay() {
    let (_server, mut client) = Server::started("");
    let sha = client.words("SCRIPT LOAD \"return 'kept'\"").remove(0);
    client.load((0..600).map(|number| format!("EVAL \"return {number}\" 0")));
    client.expect(&format!("EVALSHA {sha} 0 => $4 kept"));
    assert_eq!(client.info("number_of_cached_scripts"), "501");
}
