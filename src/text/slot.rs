//! The slot that a cluster keeps a key in.

use crc_fast::{CrcAlgorithm, checksum};

pub const SLOTS: u16 = 16_384;

/// If a key has something between its first `{` and the next `}`, only that counts.
pub fn slot_of(key: &[u8]) -> u16 {
    let tag = memchr::memchr(b'{', key).and_then(|open| {
        let rest = &key[open + 1..];
        Some(&rest[..memchr::memchr(b'}', rest)?])
    });
    let hashed = tag.filter(|tag| !tag.is_empty()).unwrap_or(key);
    checksum(CrcAlgorithm::Crc16Xmodem, hashed) as u16 % SLOTS
}
