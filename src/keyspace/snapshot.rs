//! All data apart from the live keyspace: a point in time on its way out, or a load on its way in.

use std::ops::Range;
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::db::NewValue;
use super::scope::{SHARDS, shard_of};
use super::shard::Shard;
use super::{Item, Key, Keyspace, LockedKeys};
use crate::journal::History;
use crate::table::{Dict, Directory, Hash, Probe};
use crate::types::Value;

/// Loaded keys are added this many at a time.
const BATCH: usize = 24;

/// The sources of the function libraries, which are saved and replicated with the keys.
pub type Libraries = Directory<Arc<[u8]>>;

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
            changes: self.keyspace.changes(),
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
        self.locks.held.count_changes(0, 1);
        self.pending.writes += 1;
    }
}

/// Data being loaded. Nobody sees it until it is installed, so a failed load costs nothing.
pub struct Dataset {
    pub(super) shards: Vec<Shard>,
    pub libraries: Libraries,
    /// Keys that wait until there are enough for their cache misses to overlap, and their names.
    waiting: Vec<Arrival>,
    names: Vec<u8>,
    /// How many keys it has made room for.
    expected: u64,
}

struct Arrival {
    db: usize,
    name: Range<usize>,
    hash: Hash,
    value: Value,
    deadline: Option<i64>,
    usage: u32,
}

impl Default for Dataset {
    fn default() -> Self {
        Self {
            shards: std::iter::repeat_with(Shard::default)
                .take(SHARDS)
                .collect(),
            libraries: Libraries::default(),
            waiting: Vec::new(),
            names: Vec::new(),
            expected: 0,
        }
    }
}

impl Dataset {
    /// Makes room for a database's keys. A damaged file may name any number, so the room is bounded.
    pub fn expect(&mut self, db: usize, keys: u64) {
        const MOST_EXPECTED: u64 = 16 << 20;
        let keys = keys.min(MOST_EXPECTED - self.expected);
        self.expected += keys;
        if keys < SHARDS as u64 {
            return;
        }
        for shard in &mut self.shards {
            let part = shard.dbs.get_or_add(db);
            if part.len() == 0 {
                part.dict = Dict::with_capacity(keys as usize / SHARDS);
            }
        }
    }

    /// Adds the last keys, and gives back the room that none came for. Returns `false` if one has come twice.
    pub fn finish(&mut self) -> bool {
        let are_new = self.flush();
        for part in self
            .shards
            .iter_mut()
            .flat_map(|shard| shard.dbs.iter_mut())
        {
            part.dict.trim();
        }
        are_new
    }

    /// Adds a key, by [`Self::finish`] at the latest. Returns `false` if it finds that some key has come twice.
    pub fn insert(
        &mut self,
        db: usize,
        key: Key,
        value: Value,
        deadline: Option<i64>,
        usage: u32,
    ) -> bool {
        let start = self.names.len();
        self.names.extend_from_slice(key.name);

        self.waiting.push(Arrival {
            db,
            name: start..self.names.len(),
            hash: key.hash,
            value,
            deadline,
            usage,
        });
        self.waiting.len() < BATCH || self.flush()
    }

    /// Adds the keys that wait. Returns `false` if one is already there.
    fn flush(&mut self) -> bool {
        let probes = self.waiting.iter().filter_map(|arrival| {
            let part = self.shards[shard_of(arrival.hash)].dbs.get(arrival.db)?;
            part.dict.probe(arrival.hash)
        });
        let probes: ArrayVec<_, BATCH> = probes.collect();
        probes.iter().for_each(Probe::prefetch_place);
        probes.iter().for_each(Probe::prefetch_bucket);
        probes
            .into_iter()
            .for_each(|probe| probe.prefetch_for_insert());
        for arrival in self.waiting.drain(..) {
            let key = Key {
                name: &self.names[arrival.name],
                hash: arrival.hash,
            };
            let part = self.shards[shard_of(key.hash)].dbs.get_or_add(arrival.db);
            if part.dict.find(key).is_some() {
                return false;
            }
            part.insert(
                key,
                NewValue::Whole(arrival.value),
                arrival.deadline,
                arrival.usage,
            );
        }
        self.names.clear();
        true
    }
}
