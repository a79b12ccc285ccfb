//! Snapshots, and `RESTORE` payloads under a correct checksum.
#![no_main]

use crc_fast::{CrcAlgorithm, checksum};
use tallybit::unstable::fuzzing;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzzing::file(bytes);
    for magic in [
        &b"REDIS0014"[..],
        b"REDIS0003",
        b"VALKEY080",
        b"TALLYBIT0002",
    ] {
        fuzzing::file(&[magic, bytes].concat());
    }
    let mut payload = [bytes, &[9, 0]].concat();
    payload.extend(checksum(CrcAlgorithm::Crc64Redis, &payload).to_le_bytes());
    fuzzing::payload(&payload);
});
