//! All data apart from the live keyspace: a point in time on its way out, or a load on its way in.

use std::sync::Arc;

use super::db::NewValue;
use super::scope::{SHARDS, shard_of};
use super::shard::Shard;
use super::{Item, Key, Keyspace, LockedKeys};
use crate::journal::History;
use crate::table::Dict;
use crate::types::Value;

/// The sources of the function libraries, which are saved and replicated with the keys.
pub type Libraries = Vec<Arc<[u8]>>;

/// One database at a point in time.
#[derive(Default)]
pub struct DbSnapshot {
    pub number: usize,
    pub keys: usize,
    pub deadlines: usize,
    parts: Vec<Dict<Value>>,
}

impl DbSnapshot {
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.parts.iter().flat_map(Dict::iter).map(Item)
    }

    /// Lets go of the keys as they are read, so that writers need not copy them any more.
    pub fn try_drain<E>(self, mut visit: impl FnMut(Item) -> Result<(), E>) -> Result<(), E> {
        self.parts
            .into_iter()
            .try_for_each(|part| part.try_drain(|stored| visit(Item(stored))))
    }
}

/// The databases that have keys, at one point in time.
pub struct Snapshot {
    pub dbs: Vec<DbSnapshot>,
    /// The count of changes up to that point.
    pub changes: u64,
    pub libraries: Libraries,
    /// That point in the replication stream, if there is one, and the stream's database there.
    pub position: Option<(History, usize)>,
    _in_use: Arc<()>,
}

impl Keyspace {
    /// Whether some snapshot may still hold what has since been deleted.
    pub fn has_snapshots(&self) -> bool {
        Arc::strong_count(&self.snapshots) > 1
    }
}

impl LockedKeys<'_> {
    /// Needs every shard. Its cost does not depend on the number of keys.
    pub fn snapshot_db(&self, number: usize) -> DbSnapshot {
        let mut snapshot = DbSnapshot {
            number,
            ..DbSnapshot::default()
        };
        for part in self.all_shards().filter_map(|shard| shard.dbs.get(number)) {
            snapshot.keys += part.len();
            snapshot.deadlines += part.dict.deadlines();
            snapshot.parts.push(part.dict.clone());
        }
        snapshot
    }

    pub fn snapshot(&self) -> Snapshot {
        let dbs = self.dbs_in_use().map(|number| self.snapshot_db(number));
        Snapshot {
            dbs: dbs.filter(|db| db.keys > 0).collect(),
            changes: self.changes(),
            libraries: self.libraries(),
            position: self.keyspace.journal.resume_point(),
            _in_use: self.keyspace.snapshots.clone(),
        }
    }

    pub fn libraries(&self) -> Libraries {
        self.keyspace.libraries.lock().clone()
    }

    /// Needs every shard.
    pub fn set_libraries(&mut self, libraries: Libraries) {
        *self.keyspace.libraries.lock() = libraries;
        self.locks.guards[0].changes += 1;
        self.pending.writes += 1;
    }

    /// The count of changes since the start. Needs every shard.
    pub fn changes(&self) -> u64 {
        self.all_shards().map(|shard| shard.changes).sum()
    }
}

/// Data being loaded. Nobody sees it until it is installed, so a failed load costs nothing.
pub struct Dataset {
    pub(super) shards: Vec<Shard>,
    pub libraries: Libraries,
}

impl Default for Dataset {
    fn default() -> Self {
        Self {
            shards: std::iter::repeat_with(Shard::default)
                .take(SHARDS)
                .collect(),
            libraries: Libraries::new(),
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
        let is_new = part.dict.find(key).is_none();
        if is_new {
            part.insert(key, NewValue::Whole(value), deadline, usage);
        }
        is_new
    }
}
