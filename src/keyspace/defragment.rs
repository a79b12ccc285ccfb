//! Moving keys out of the allocator's half-empty slabs, which growing buckets leave behind.

use super::scope::SHARDS;
use super::{KeyContext, Keyspace, Scope};

/// A shard is locked for this many buckets at a time.
const STEP: usize = 4;

/// How far a pass over all keys has got.
#[derive(Default)]
pub struct DefragmentCursor {
    shard: usize,
    db: usize,
    bucket: usize,
    round: usize,
}

impl Keyspace {
    /// Goes on with a pass until it `should_stop`, or would be in the way. Returns whether it has ended.
    pub fn defragment(
        &self,
        cursor: &mut DefragmentCursor,
        should_stop: impl Fn() -> bool,
    ) -> bool {
        let mut context = KeyContext::default();
        while cursor.shard < SHARDS {
            if should_stop() {
                return false;
            }
            let mut scope = Scope::of_shard(cursor.shard);
            let Ok(mut keys) = self.lock(&mut scope, &mut context, false) else {
                return false;
            };
            // What a snapshot shares would be copied, not moved.
            if self.has_snapshots() {
                return false;
            }
            let parts = &mut keys.locks.held.get_mut(cursor.shard).dbs;
            if cursor.db >= parts.end() {
                cursor.shard += 1;
                cursor.db = 0;
                continue;
            }
            let buckets = cursor.bucket..cursor.bucket + STEP;
            let (goes_on, has_later) = parts
                .get_mut(cursor.db)
                .map(|part| part.dict.defragment(buckets, cursor.round))
                .unwrap_or_default();
            if goes_on {
                cursor.round += 1;
                continue;
            }
            cursor.round = 0;
            if has_later {
                cursor.bucket += STEP;
            } else {
                cursor.db += 1;
                cursor.bucket = 0;
            }
        }
        true
    }
}
