//! What the shards add up to.

use super::db::Sums;
use super::scope::SHARDS;
use super::shard::{Counters, Shard};
use super::{LockedKeys, Obstacle};

/// How much of the totals is wanted. Each takes longer than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    None,
    Counts,
    /// Also how many values are in each class of size.
    Sizes,
}

#[derive(Default)]
pub struct DbTotals {
    pub keys: usize,
    pub deadlines: usize,
    pub deadline_sum: i128,
    pub sums: Sums,
}

#[derive(Default)]
pub struct Totals {
    pub dbs: Vec<DbTotals>,
    pub counters: Counters,
    pub changes: u64,
    pub watched_keys: usize,
    pub awaited_keys: usize,
    /// Those of them whose deletion would end a wait.
    pub awaited_if_missing: usize,
}

impl Totals {
    fn add(&mut self, shard: &Shard, detail: Detail) {
        if self.dbs.len() < shard.dbs.end() {
            self.dbs.resize_with(shard.dbs.end(), DbTotals::default);
        }
        for (db, part) in shard.dbs.iter() {
            let totals = &mut self.dbs[db];
            totals.keys += part.len();
            totals.deadlines += part.dict.deadlines();
            totals.deadline_sum += part.dict.deadline_sum();
            totals.sums.add_counts(&part.sums);
            if detail == Detail::Sizes {
                totals.sums.add_sizes(&part.sums);
            }
        }
        self.changes += shard.changes;

        self.counters.expired += shard.counters.expired;
        self.counters.expired_parts += shard.counters.expired_parts;
        self.counters.expired_actively += shard.counters.expired_actively;
        self.counters.expired_parts_actively += shard.counters.expired_parts_actively;
        self.counters.evicted += shard.counters.evicted;
        for (name, interest) in &shard.interests {
            let mut waiters = interest.waiters.values();
            self.awaited_if_missing += usize::from(waiters.any(|waiter| waiter.ends_without(name)));
            self.watched_keys += usize::from(!interest.watches.is_empty());
            self.awaited_keys += usize::from(!interest.waiters.is_empty());
        }
    }
}

impl LockedKeys<'_> {
    pub fn totals(&self, detail: Detail) -> Result<Totals, Obstacle> {
        let mut totals = Totals::default();
        if detail > Detail::None {
            for number in 0..SHARDS {
                self.visit(number, |shard| totals.add(shard, detail))?;
            }
        }
        Ok(totals)
    }
}
