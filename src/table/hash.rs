//! Hashes under this process's secret seed.

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use foldhash::quality::RandomState;

use crate::text::are_same;

static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// The low 32 bits choose a bucket, the next 8 are a tag inside it, and the top 24 choose a shard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Default)]
pub struct Hash(pub u64);

impl Hash {
    #[inline(always)]
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let mut hasher = SEED.build_hasher();
        hasher.write(bytes);
        Self(hasher.finish())
    }

    #[inline(always)]
    pub fn of_integer(integer: u64) -> Self {
        Self(SEED.hash_one(integer))
    }
}

/// The name of a key, a member or a field, with its hash.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub name: &'a [u8],
    pub hash: Hash,
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub fn new(name: &'a [u8]) -> Self {
        Self {
            name,
            hash: Hash::of_bytes(name),
        }
    }

    #[inline(always)]
    pub fn is(self, name: &[u8]) -> bool {
        are_same(self.name, name)
    }
}
