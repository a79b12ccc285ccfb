//! Redis's RDB files and `DUMP` payloads, and the compact snapshot that extends them.
//! `docs/persistence.md` describes the formats.
//!
//! No reader trusts a length: memory is taken only as the data arrives.

mod compact;
mod input;
mod lzf;
mod output;
mod packed;
mod read;
mod write;

pub use read::{Reader, Record, parse_dump};
pub use write::{Writer, dump};

pub const COMPACT_MAGIC: &[u8] = b"TALLYBIT";
const COMPACT_VERSION: u32 = 1;
/// The version that we write, since every Redis from 5.0 on and every Valkey loads it.
const WRITTEN_VERSION: u32 = 9;
/// Redis 8.8's.
const NEWEST_REDIS_VERSION: u32 = 14;
const VALKEY_VERSION: u32 = 80;

/// The byte that starts each item.
mod opcode {
    pub const STRING: u8 = 0;
    pub const ZSET_TEXT_SCORES: u8 = 3;
    pub const ZSET: u8 = 5;
    pub const ZSET_ZIPLIST: u8 = 12;
    pub const ZSET_LISTPACK: u8 = 17;
    /// Only in compact snapshots.
    pub const PAGED_STRING: u8 = 0xc0;
    pub const COMPACT_ZSET: u8 = 0xc1;
    pub const SLOT_INFO: u8 = 0xf4;
    pub const FUNCTION: u8 = 0xf5;
    pub const MODULE_AUX: u8 = 0xf7;
    pub const IDLE: u8 = 0xf8;
    pub const FREQUENCY: u8 = 0xf9;
    pub const AUX: u8 = 0xfa;
    pub const RESIZE: u8 = 0xfb;
    pub const DEADLINE_MS: u8 = 0xfc;
    pub const DEADLINE_SECONDS: u8 = 0xfd;
    pub const SELECT: u8 = 0xfe;
    pub const END: u8 = 0xff;
}

#[derive(Debug, thiserror::Error)]
pub enum RdbError {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("it is not a snapshot of Tallybit, Redis or Valkey")]
    NotASnapshot,
    #[error("its format version, {0}, is not one that this release reads")]
    Version(u32),
    #[error("it ends early")]
    Truncated,
    #[error("its checksum does not match")]
    Checksum,
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
    #[error("key {key} holds a {kind}, which Tallybit does not store")]
    Unsupported { key: String, kind: &'static str },
}

type Result<T> = std::result::Result<T, RdbError>;

fn crc64() -> crc_fast::Digest {
    crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc64Redis)
}
