//! All data apart from the live keyspace: a point in time on its way out, or a load on its way in.

use super::db::Chunks;
use super::shard::Shard;
use super::{Access, Item, Key, SHARDS, shard_of};
use crate::value::Value;

/// One database at a point in time.
#[derive(Default)]
pub struct DbSnapshot {
    pub number: usize,
    pub keys: usize,
    pub deadlines: usize,
    parts: Vec<Chunks>,
}

impl DbSnapshot {
    /// Lets go of each chunk once it is read, so that writers need not copy it any more.
    pub fn try_for_each<E>(self, mut visit: impl FnMut(Item) -> Result<(), E>) -> Result<(), E> {
        let chunks = self
            .parts
            .into_iter()
            .flat_map(triomphe::Arc::unwrap_or_clone);
        chunks
            .into_iter()
            .try_for_each(|chunk| chunk.items().try_for_each(&mut visit))
    }
}

/// The databases that have keys, at one point in time.
pub struct Snapshot {
    pub dbs: Vec<DbSnapshot>,
    /// The count of changes up to that point.
    pub changes: u64,
}

impl Access<'_> {
    /// Needs every shard. Its cost does not depend on the number of keys.
    pub fn snapshot_db(&self, number: usize) -> DbSnapshot {
        let mut snapshot = DbSnapshot {
            number,
            ..DbSnapshot::default()
        };
        for part in self
            .guards
            .iter()
            .filter_map(|shard| shard.dbs.get(number))
            .filter(|part| part.len() > 0)
        {
            snapshot.keys += part.len();
            snapshot.deadlines += part.timers();
            snapshot.parts.push(part.chunks.clone());
        }
        snapshot
    }

    pub fn snapshot(&self) -> Snapshot {
        assert!(self.scope.everything, "a snapshot needs every shard");
        let count = self
            .guards
            .iter()
            .map(|shard| shard.dbs.len())
            .max()
            .unwrap_or(0);
        let dbs = (0..count)
            .map(|number| self.snapshot_db(number))
            .filter(|db| db.keys > 0)
            .collect();
        Snapshot {
            dbs,
            changes: self.guards.iter().map(|shard| shard.changes).sum(),
        }
    }
}

/// Data being loaded. Nobody sees it until it is installed, so a failed load costs nothing.
pub struct Dataset {
    pub(super) shards: Vec<Shard>,
}

impl Default for Dataset {
    fn default() -> Self {
        Self {
            shards: std::iter::repeat_with(Shard::default)
                .take(SHARDS)
                .collect(),
        }
    }
}

impl Dataset {
    /// Adds a key, or returns `false` if it is already there.
    pub fn insert(
        &mut self,
        db: usize,
        key: Key,
        value: Value,
        deadline: Option<i64>,
        usage: u32,
    ) -> bool {
        let part = self.shards[shard_of(key.hash)].db_mut(db);
        let is_new = part.find(key).is_none();
        if is_new {
            part.insert(key, value, deadline, usage);
        }
        is_new
    }
}
