//! Logs. Besides the bytes as they are, each piece between two 0x1e bytes becomes a record with
//! true checksums.
#![no_main]

use std::sync::LazyLock;

use tallybit::unstable::{Engine, fuzzing};

static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::default);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzzing::file(bytes);
    // A log holds a script's effects, never the script, which might run for ever.
    if !bytes
        .windows(4)
        .any(|word| word.eq_ignore_ascii_case(b"eval"))
    {
        fuzzing::log(*ENGINE, bytes.split(|&byte| byte == 0x1e));
    }
});
