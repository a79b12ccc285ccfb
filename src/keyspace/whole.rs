//! Operations on whole databases. They need every shard.

use super::db::{BitmapBytes, Db};
use super::{Access, Counters, Dataset, Expired, Item, Key, SHARDS};
use crate::memory::drop_in_background;

/// Expired keys that `RANDOMKEY` may draw before it gives up on chance.
const RANDOM_TRIES: usize = 100;

#[derive(Clone, Copy, Default)]
pub struct DbTotals {
    pub keys: usize,
    pub deadlines: usize,
    pub deadline_sum: i128,
}

#[derive(Default)]
pub struct Totals {
    pub dbs: Vec<DbTotals>,
    pub counters: Counters,
    pub changes: u64,
    pub bitmaps: BitmapBytes,
    pub watched_keys: usize,
    pub awaited_keys: usize,
}

impl Access<'_> {
    /// The current database's part in each shard.
    fn parts(&self) -> impl Iterator<Item = (usize, &Db)> {
        assert!(
            self.scope.everything,
            "a command on a whole database must declare so in its table row"
        );
        self.guards
            .iter()
            .enumerate()
            .filter_map(|(number, shard)| Some((number, shard.dbs.get(self.ledger.db)?)))
    }

    pub fn len(&self) -> usize {
        self.parts().map(|(_, part)| part.len()).sum()
    }

    fn is_visible(&self, item: &Item) -> bool {
        self.ledger.expired == Expired::Kept || !item.has_expired(self.now())
    }

    /// Visits about `count` keys from `cursor` on, and returns the next cursor, or 0 at the end.
    /// A cursor is a shard's number above a position in its table.
    pub fn scan<'s>(
        &'s self,
        cursor: u64,
        mut count: usize,
        mut visit: impl FnMut(Item<'s>),
    ) -> u64 {
        let first = (cursor >> 32) as usize;
        for (number, part) in self.parts().filter(|&(number, _)| number >= first) {
            let next = part.scan(
                if number == first { cursor as u32 } else { 0 },
                count,
                |item| {
                    count = count.saturating_sub(1);
                    if self.is_visible(&item) {
                        visit(item);
                    }
                },
            );
            if let Some(position) = next {
                return (number as u64) << 32 | u64::from(position);
            }
        }
        0
    }

    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        for _ in 0..RANDOM_TRIES {
            let mut rank = fastrand::choice(0..self.len())?;
            let holds_rank = |(_, part): &(usize, &Db)| {
                rank.checked_sub(part.len())
                    .inspect(|&rest| rank = rest)
                    .is_none()
            };
            let name = self
                .parts()
                .find(holds_rank)?
                .1
                .item(rank as u32)
                .key
                .to_vec();
            if self.find(Key::new(&name)).is_some() {
                return Some(name);
            }
        }
        // Nearly all keys have expired, so look for a live one in order.
        let mut found = None;
        self.scan(0, usize::MAX, |item| found = found.or(Some(item.key)));
        found.map(<[u8]>::to_vec)
    }

    /// Spoils the watches, and marks the waiters, of the keys that exist in the chosen databases.
    fn disturb(&mut self, chosen: impl Fn(usize) -> bool) {
        for shard in &self.guards {
            for (name, interest) in &shard.interests {
                let exists = |db: usize| {
                    chosen(db)
                        && shard
                            .dbs
                            .get(db)
                            .is_some_and(|part| part.find(Key::new(name)).is_some())
                };
                interest
                    .watches
                    .iter()
                    .filter(|watch| exists(watch.0))
                    .for_each(|watch| watch.1.spoil());
                let served = interest.waiters.iter().filter(|waiter| exists(waiter.db));
                self.ledger
                    .signalled
                    .extend(served.map(|waiter| (waiter.db, name.clone())));
            }
        }
    }

    /// Empties one database, or all of them.
    pub fn flush(&mut self, only: Option<usize>) {
        let chosen = |db| only.is_none_or(|only| only == db);
        self.disturb(chosen);
        let mut old = Vec::with_capacity(SHARDS);
        for shard in self.guards.iter_mut().map(|guard| &mut **guard) {
            for (_, part) in shard
                .dbs
                .iter_mut()
                .enumerate()
                .filter(|(db, part)| chosen(*db) && part.len() > 0)
            {
                shard.changes += part.len() as u64;
                old.push(std::mem::take(part));
            }
        }
        drop_in_background(old);
        self.ledger.writes += 1;
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        let chosen = |db| a != b && (db == a || db == b);
        self.disturb(chosen);
        for shard in &mut self.guards {
            shard.db_mut(a.max(b));
            shard.dbs.swap(a, b);
        }
        self.disturb(chosen);
        self.guards[0].changes += 1;
        self.ledger.writes += 1;
    }

    /// Replaces all data. That is not journalled.
    pub fn install(&mut self, mut dataset: Dataset) {
        self.disturb(|_| true);
        for (shard, loaded) in self.guards.iter_mut().zip(&mut dataset.shards) {
            std::mem::swap(&mut shard.dbs, &mut loaded.dbs);
        }
        self.disturb(|_| true);
        self.guards[0].changes += 1;
        drop_in_background(dataset);
    }

    pub fn totals(&self) -> Totals {
        let mut all = Totals::default();
        for shard in &self.guards {
            all.dbs
                .resize(all.dbs.len().max(shard.dbs.len()), DbTotals::default());
            for (totals, part) in all.dbs.iter_mut().zip(&shard.dbs) {
                totals.keys += part.len();
                totals.deadlines += part.timers();
                totals.deadline_sum += part.deadline_sum;
                all.bitmaps.flat += part.bitmaps.flat;
                all.bitmaps.stored += part.bitmaps.stored;
            }
            all.changes += shard.changes;
            all.counters.hits += shard.counters.hits;
            all.counters.misses += shard.counters.misses;
            all.counters.expired += shard.counters.expired;
            all.counters.evicted += shard.counters.evicted;
            all.watched_keys += shard
                .interests
                .values()
                .filter(|interest| !interest.watches.is_empty())
                .count();
            all.awaited_keys += shard
                .interests
                .values()
                .filter(|interest| !interest.waiters.is_empty())
                .count();
        }
        all
    }

    pub fn reset_counters(&mut self) {
        self.guards
            .iter_mut()
            .for_each(|shard| shard.counters = Counters::default());
    }
}
