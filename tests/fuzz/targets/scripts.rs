//! Lua scripts: any text, and calls of library functions with awkward arguments.
#![no_main]

use std::sync::LazyLock;

use tallybit::unstable::{Engine, fuzzing};

const FUNCTIONS: &str = "unpack select tonumber tostring next rawget rawset rawequal setmetatable getmetatable \
    loadstring load pcall xpcall error collectgarbage pairs ipairs string.rep string.sub string.byte string.char \
    string.format string.find string.match string.gsub string.gmatch string.dump string.reverse table.insert \
    table.remove table.concat table.sort table.maxn table.foreach table.setn math.random math.randomseed \
    math.ldexp coroutine.create coroutine.resume coroutine.wrap coroutine.yield bit.tohex bit.lshift bit.band \
    struct.pack struct.unpack struct.size cjson.encode cjson.decode cjson.encode_max_depth cjson.new \
    cjson.encode_sparse_array cmsgpack.pack cmsgpack.unpack cmsgpack.unpack_limit redis.sha1hex \
    redis.error_reply redis.setresp redis.pcall";
const VALUES: &str = "nil true 0 1 -1 2 8000 2147483647 -2147483648 4294967296 2^53 1e308 0/0 '' 'a' '#' 'get' \
    '%s%99d%q' '(.-)%1' '%b()' '>I9c0s' 'c2147483647' '!16i' '[[[1' '\\220\\255\\255' {} {1,2,3} {{},{err='e'}} a b c \
    _G string cjson.null ARGV[1] function(...)return...end function()error(a)end";

static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::default);

fn pick(words: &'static str, byte: u8) -> &'static str {
    let words: Vec<_> = words.split_whitespace().collect();
    words[usize::from(byte) % words.len()]
}

fn calls(bytes: &[u8]) -> String {
    let mut script = String::from("local a, b, c, _ = {}, {}, ''\n");
    for &[function, count, ref arguments @ ..] in bytes.as_chunks::<6>().0.iter().take(20) {
        let arguments =
            arguments.map(|byte| pick(VALUES, byte))[..usize::from(count) % 5].join(", ");
        let function = pick(FUNCTIONS, function);
        let result = pick("a b c", count / 5);
        script += &format!("_, {result} = pcall(function() return {function}({arguments}) end)\n");
    }
    script + "return {a, b, c}"
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzzing::script(*ENGINE, bytes, bytes);
    fuzzing::script(*ENGINE, calls(bytes).as_bytes(), bytes);
});
