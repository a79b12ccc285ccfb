//! What the shards add up to.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::locks::Locks;
use super::scope::SHARDS;
use super::shard::{Counters, Shard};
use super::sums::Sums;
use super::{LockedKeys, Obstacle};
use crate::memory::Access;

/// A shard's note while the latest totals still hold for it. It is no note of a length.
const TOTALLED: NonZeroU64 = NonZeroU64::MIN;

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

/// The latest totals, and how much they have.
pub(super) type KeptTotals = Option<(Detail, Arc<Totals>)>;

impl LockedKeys<'_> {
    pub fn totals(&self, detail: Detail) -> Result<Arc<Totals>, Obstacle> {
        let mut totals = Totals::default();
        if detail == Detail::None {
            return Ok(totals.into());
        }
        if self.locks.held.readable() == 0
            && let Some(mut kept) = self.keyspace.totals.try_lock()
        {
            return self.refresh_totals(&mut kept, detail);
        }
        for number in 0..SHARDS {
            self.visit(number, |shard| totals.add(shard, detail))?;
        }
        Ok(totals.into())
    }

    /// Adds the shards up anew, unless no writer has come to any since.
    fn refresh_totals(
        &self,
        kept: &mut KeptTotals,
        detail: Detail,
    ) -> Result<Arc<Totals>, Obstacle> {
        let is_totalled = |number| self.keyspace.shards.note(number) == Some(TOTALLED);
        if let Some((kept_detail, totals)) = kept
            && *kept_detail >= detail
            && (0..SHARDS).all(is_totalled)
        {
            return Ok(totals.clone());
        }
        *kept = None;
        let mut totals = Totals::default();
        for number in 0..SHARDS {
            let mut locks = Locks::new(self.keyspace);
            locks.take_one(number, Access::Shared, false)?;
            totals.add(locks.held.get(number), detail);
            locks.held.leave_note(number, TOTALLED);
        }
        Ok(kept.insert((detail, totals.into())).1.clone())
    }
}
