//! What RDB files are made of: lengths, strings, LZF, and Redis's packed containers.
//!
//! No reader trusts a length: memory is taken only as the data arrives.

mod containers;
mod input;
mod lzf;
mod output;
pub mod packed;
mod sparse;

pub use containers::Container;
pub use input::{Input, ShortString, string_length};
pub use output::{Output, payload};
pub use sparse::compress_sparse;

/// The oldest RDB version that is written. Every Redis from 5.0 on and every Valkey loads it.
pub const BASE_VERSION: u32 = 9;

/// Whose variant of RDB a file is.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Dialect {
    Compact,
    Redis,
    Valkey,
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
    #[error("key {key} holds {kind}, which Tallybit does not store")]
    Unsupported { key: String, kind: &'static str },
}

pub type Result<T> = std::result::Result<T, RdbError>;

pub fn crc64() -> crc_fast::Digest {
    crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc64Redis)
}
