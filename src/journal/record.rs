//! One transaction as the log stores it: a header, then its commands.
//!
//! The header has a checksum of its own, so a damaged length is never taken for a torn tail.

use crc_fast::crc32_iscsi as crc32c;

pub const HEADER: usize = 16;
const LEN_BITS: u32 = 48;

pub struct Header {
    pub len: u64,
    /// The database that the commands start in.
    pub db: usize,
    checksum: [u8; 4],
}

impl Header {
    fn unchecked(bytes: &[u8; HEADER]) -> Self {
        let word = u64::from_le_bytes(*bytes.first_chunk().expect("eight bytes"));
        Self {
            len: word & ((1 << LEN_BITS) - 1),
            db: (word >> LEN_BITS) as usize,
            checksum: bytes.as_chunks().0[2],
        }
    }

    pub fn parse(bytes: &[u8; HEADER]) -> Option<Self> {
        (crc32c(&bytes[..12]).to_le_bytes() == bytes[12..]).then(|| Self::unchecked(bytes))
    }

    pub fn matches(&self, commands: &[u8]) -> bool {
        crc32c(commands).to_le_bytes() == self.checksum
    }
}

/// Appends a record without its checksums, which [`seal`] adds once no shard is locked.
#[inline]
pub fn append(out: &mut Vec<u8>, db: usize, commands: &[u8]) {
    out.extend_from_slice(&(commands.len() as u128 | (db as u128) << LEN_BITS).to_le_bytes());
    out.extend_from_slice(commands);
}

pub fn seal(mut records: &mut [u8]) {
    while let Some((header, rest)) = records.split_first_chunk_mut::<HEADER>() {
        let (commands, rest) = rest.split_at_mut(Header::unchecked(header).len as usize);
        header[8..12].copy_from_slice(&crc32c(commands).to_le_bytes());
        let checksum = crc32c(&header[..12]);
        header[12..].copy_from_slice(&checksum.to_le_bytes());
        records = rest;
    }
}
