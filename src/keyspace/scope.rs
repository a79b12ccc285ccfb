//! What a command or transaction is going to touch.

use smallvec::SmallVec;

use crate::table::{Hash, Key};

/// A set of shards is then one word.
pub const SHARDS: usize = crate::memory::LOCKS;

#[inline(always)]
pub fn shard_of(hash: Hash) -> usize {
    (hash.0 >> (u64::BITS - SHARDS.ilog2())) as usize
}

#[derive(Default)]
pub struct Scope {
    pub(super) shards: u64,
    pub(super) keys: SmallVec<[Hash; 2]>,
    /// Whether it may use keys that are not listed, and lock their shards as it goes.
    pub roams: bool,
    pub writes: bool,
    /// Whether it is one command, which can give up its locks to compute, or be tried again.
    pub may_unlock: bool,
}

impl Scope {
    pub fn everything(writes: bool) -> Self {
        let mut scope = Self {
            writes,
            ..Self::default()
        };
        scope.add_everything();
        scope
    }

    pub fn add_everything(&mut self) {
        self.shards = u64::MAX;
        self.roams = true;
    }

    /// That of one command, as yet without its keys.
    #[inline(always)]
    pub(super) fn of_command() -> Self {
        Self {
            may_unlock: true,
            ..Self::default()
        }
    }

    /// Becomes the scope of one command with one key.
    #[inline(always)]
    pub(super) fn set_one(&mut self, hash: Hash, writes: bool) {
        *self = Self {
            shards: 1 << shard_of(hash),
            keys: SmallVec::from_buf_and_len([hash; _], 1),
            roams: false,
            writes,
            may_unlock: true,
        };
    }

    #[inline(always)]
    pub fn add(&mut self, key: Key) {
        self.add_hash(key.hash);
    }

    #[inline(always)]
    pub fn add_hash(&mut self, hash: Hash) {
        self.shards |= 1 << shard_of(hash);
        self.keys.push(hash);
    }

    pub(super) fn of_shard(shard: usize) -> Self {
        Self {
            shards: 1 << shard,
            ..Self::default()
        }
    }
}
