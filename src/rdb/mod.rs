//! The framing of Redis's RDB files and `DUMP` payloads, and of the compact snapshot that extends
//! them. Each type reads and writes its own values. `docs/persistence.md` describes the formats.

mod read;
mod skip;
mod write;

pub use read::{Reader, Record, parse_dump, parse_libraries};
pub use write::{Needs, Writer, dump, dump_libraries};

/// What eviction knows of a key.
#[derive(Clone, Copy)]
pub enum Usage {
    /// In seconds.
    Idle(u64),
    Frequency(u8),
}

pub const COMPACT_MAGIC: &[u8] = b"TALLYBIT";
/// The newest. Version 1 has only strings and sorted sets.
pub const COMPACT_VERSION: u32 = 2;
/// Redis 8.8's.
const NEWEST_REDIS_VERSION: u32 = 14;
/// Redis 7.0's, the first with functions.
const FUNCTIONS_VERSION: u32 = 10;
/// Redis 7.2's, the last that Valkey shares.
const LAST_SHARED_VERSION: u32 = 11;
/// Valkey 9's.
const VALKEY_VERSION: u32 = 80;

/// The byte that starts each item.
mod opcode {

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
