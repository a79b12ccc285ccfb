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
        "rawset(getmetatable(''), 'x', 1)",
        "rawset(getmetatable('').__index, 'x', 1)",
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

#[test]
fn what_crashes_stock_lua_gives_an_error() {
    let (_server, mut client) = Server::started("--script-memory-limit 64mb");
    for script in [
        "return unpack({}, 0, 2147483647)",
        "return unpack({}, -2147483648, 2147483647)",
        "return string.rep('ab', 2147483647)",
        "return table.concat({}, '', -2147483648, 0)",
        "table.insert({}, -2147483647, 1)",
        "return struct.pack('>I2147483648', '10')",
        "return struct.unpack('c2147483647', 'a', -5)",
        "return struct.unpack('i', 'abcd', 2147483647)",
        "return assert(loadstring(string.rep('(', 1e5)))",
        "return assert(loadstring('return ' .. string.rep('{', 1e5)))",
        "return assert(load(function() error('no source') end))",
        "getmetatable('').__index = nil",
        "return cjson.encode({[2147483647] = 1})",
    ] {
        assert_has(client.call(&format!("EVAL \"{script}\" 0")), "-ERR");
    }
    client.expect(
        "EVAL \"return bit.tohex(65535, -2147483648)\" 0 => $8 0000FFFF
        EVAL \"return load(function() collectgarbage() return nil end) and 1\" 0 => :1",
    );
}

#[test]
fn a_debugging_session_never_writes() {
    let (_server, mut client) = Server::started("");
    assert_has(client.call("SCRIPT DEBUG YES"), "-ERR");
    assert_has(
        client.call("EVAL \"redis.call('set', 'k', 'v')\" 0"),
        "-ERR",
    );
    client.expect("EXISTS k => :0\nSCRIPT DEBUG NO\nEVAL \"return 1\" 0 => :1");
}

#[test]
fn a_script_that_keeps_to_its_keys_holds_up_no_other() {
    let (server, mut other) = Server::started("--threads 2 --busy-reply-threshold 600000");
    let mut monitor = server.client();
    monitor.expect("MONITOR");
    let mut slow = server.client();
    slow.send("EVAL \"redis.call('ping') while true do end\" 0");
    while !monitor.read().contains("ping") {}
    other.expect("EVAL \"return redis.call('incr', KEYS[1])\" 1 n => :1\nDBSIZE => :1");
    // A script can be killed only once it has run for a few milliseconds.
    wait_until(|| other.call("SCRIPT KILL") == "+OK");
    assert_has(slow.read(), "Script killed");
}

#[test]
fn a_script_gets_only_its_own_keys_and_arguments_whatever_ran_before() {
    let (_server, mut client) = Server::started("--threads 1");
    client.expect(
        "EVAL \"table.remove(ARGV) ARGV.x = 1 return {#KEYS, #ARGV, KEYS[2]}\" 2 a b c d => *3 :2 :1 $1 b
         EVAL \"return {KEYS[2], #ARGV, ARGV.x}\" 2 e f g h => *2 $1 f :2
         EVAL \"KEYS[2] = 'z' KEYS.x = 1 return KEYS\" 2 a b => *2 $1 a $1 z
         EVAL \"return {KEYS[2], KEYS.x}\" 2 i j => *1 $1 j
         EVAL \"local own, first = ARGV, 0 first = own[1] own.x = first\" 0 l m => $-1
         EVAL \"return {ARGV[1], ARGV[2], ARGV.x}\" 0 n o => *2 $1 n $1 o
         EVAL \"return {ARGV[1], ARGV[2], ARGV[3]}\" 0 p q => *2 $1 p $1 q
         EVAL \"return {ARGV[1], ARGV[2]}\" 0 r => *1 $1 r
         EVAL \"local function spoil() ARGV.x = 1 KEYS.x = 1 end spoil()\" 1 s t => $-1
         EVAL \"return {ARGV.x or 0, KEYS.x or 0}\" 1 u v => *2 :0 :0
         EVAL \"return KEYS\" 1 k => *1 $1 k
         EVAL \"return redis\" 0 => *0",
    );
    assert_has(
        client.call("EVAL \"return missing\" 0"),
        "nonexistent global variable 'missing'",
    );
    assert_has(client.call("EVAL \"redis.call = nil\" 0"), "readonly table");
}

#[test]
fn no_way_of_getting_hold_of_a_library_lets_a_script_change_it() {
    let (_server, mut client) = Server::started("--threads 1");
    let tables = "local names = {} for name, value in pairs(_G) do \
        if type(value) == 'table' and name ~= 'KEYS' and name ~= 'ARGV' then names[#names + 1] = name end end return names";
    let names = client.words(&format!("EVAL \"{tables}\" 0"));
    assert!(names.len() > 10);
    for name in names {
        for attack in [
            "TABLE.x = 1",
            "TABLE[math.pi] = 1",
            "local own = TABLE own.x = own.math",
            "(nil or TABLE).x = 1",
            "rawset(TABLE, 'x', 1)",
            "local list = {TABLE} list[1].x = 1",
            "local function get() return function() return TABLE end end get()().x = 1",
            "local function first() local unused = 1 end local function second() TABLE = 1 end second()",
            "coroutine.wrap(function() TABLE.x = 1 end)()",
        ] {
            let attack = attack.replace("TABLE", &name);
            assert_has(
                client.call(&format!("EVAL \"{attack}\" 0")),
                "readonly table",
            );
        }
    }
}
