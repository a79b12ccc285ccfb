//! Deleting expired keys that nobody asks for.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::{Access, Key, Keyspace, Ledger, SHARDS, Scope};

/// Keys deleted under one lock: some tens of microseconds of work.
const BATCH: usize = 32;

impl Keyspace {
    /// Deletes keys that are due, shard by shard, until none is left or it is time to `stop`.
    /// Calls `settle` before each unlock, and returns whether more may be due.
    pub fn expire_due(
        &self,
        ledger: &mut Ledger,
        stop: Instant,
        mut settle: impl FnMut(&mut Access),
    ) -> bool {
        let mut calm_shards = 0;
        while calm_shards < SHARDS && Instant::now() < stop {
            let scope = Scope::of_shard(self.hand.fetch_add(1, Relaxed) % SHARDS);
            let Ok(mut access) = self.lock(&scope, ledger) else {
                return false;
            };
            calm_shards = if access.expire_batch() == BATCH {
                0
            } else {
                calm_shards + 1
            };
            settle(&mut access);
        }
        calm_shards < SHARDS
    }
}

impl Access<'_> {
    fn expire_batch(&mut self) -> usize {
        let (time, claims) = (self.now() - 1, &self.keyspace.claims);
        let parts = self.guards[0].dbs.iter().enumerate();
        let due = parts.flat_map(|(db, part)| {
            part.expiring_by(time)
                .map(move |item| (db, item.key.to_vec()))
        });
        let due: Vec<_> = due
            .filter(|(_, name)| !claims.is_held(Key::new(name).hash))
            .take(BATCH)
            .collect();
        for (db, name) in &due {
            self.in_db(*db, |access| access.find(Key::new(name)));
            self.commit();
        }
        due.len()
    }
}
