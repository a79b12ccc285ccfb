//! Expressions for `BITQUERY`, and payloads for `BITIMPORT`.
#![no_main]

use std::sync::LazyLock;

use tallybit::unstable::{Engine, encode_command};

static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::default);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut client = ENGINE.connect();
    let mut call = |words: &[&[u8]]| {
        let mut request = Vec::new();
        encode_command(&mut request, words);
        client(&request)
    };
    call(&[b"MSET", b"a", b"one", b"b", b"another"]);
    let counted = call(&[b"BITQUERY", bytes, b"3", b"a", b"b", b"none"]);
    assert_eq!(
        counted,
        call(&[b"BITQUERYSTORE", b"out", bytes, b"3", b"a", b"b", b"none"])
    );

    let imported = call(&[b"BITIMPORT", b"out", bytes]);
    if imported[0] == b':' && imported != b":0\r\n" {
        assert_eq!(imported, call(&[b"BITCOUNT", b"out"]));
        let exported = call(&[b"BITEXPORT", b"out"]);
        let start = exported.iter().position(|&byte| byte == b'\n').unwrap() + 1;
        assert_eq!(
            imported,
            call(&[
                b"BITIMPORT",
                b"out",
                &exported[start..exported.len() - 2],
                b"OR"
            ])
        );
    }
});
