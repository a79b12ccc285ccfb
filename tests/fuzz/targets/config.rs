//! Config files.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    // An include would read whichever of this machine's files the fuzzer happens to name.
    if !text
        .windows(7)
        .any(|word| word.eq_ignore_ascii_case(b"include"))
    {
        tallybit::unstable::fuzzing::config(text);
    }
});
