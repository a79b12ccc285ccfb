//! Choosing keys to make room, by sampling as Redis does.

use std::sync::atomic::Ordering::Relaxed;

use super::{Access, Event, Item, Key, Keyspace, Ledger, Occupied, SHARDS, Scope};
use crate::config::Policy;

/// Redis keeps its best candidates from one eviction to the next. Sampling more each time does
/// as well, and shares nothing between threads.
const SAMPLE_FACTOR: usize = 4;

struct Candidate {
    /// The highest goes first.
    score: i64,
    db: usize,
    name: Vec<u8>,
}

impl Keyspace {
    /// Evicts one key and frees it at once, or returns `false` if the policy allows none.
    pub fn evict_one(
        &self,
        policy: Policy,
        samples: usize,
        ledger: &mut Ledger,
        settle: impl FnOnce(&mut Access),
    ) -> Result<bool, Occupied> {
        let wanted = match policy {
            Policy::NoEviction => return Ok(false),
            Policy::AllKeysRandom | Policy::VolatileRandom => 1,
            _ => samples * SAMPLE_FACTOR,
        };
        let (first, mut best, mut seen) = (self.hand.load(Relaxed), None, 0);
        for shard in first..first + SHARDS {
            seen += self
                .lock(&Scope::of_shard(shard % SHARDS), ledger)?
                .sample(policy, &mut best);
            self.hand.store(shard + 1, Relaxed);
            if seen >= wanted {
                break;
            }
        }
        let Some(Candidate { db, name, .. }) = best else {
            return Ok(false);
        };
        let (key, mut scope) = (
            Key::new(&name),
            Scope {
                writes: true,
                ..Scope::default()
            },
        );
        scope.add(key);
        let mut access = self.lock(&scope, ledger)?;
        let value = access.in_db(db, |access| {
            let place = access.find(key)?;
            access.shard_mut(key).counters.evicted += 1;
            Some(access.drop_key(key, place, Event::EVICTED))
        });
        settle(&mut access);
        drop((access, value));
        Ok(true)
    }
}

impl Access<'_> {
    /// Samples each database in the one locked shard, and returns how many had a candidate.
    fn sample(&mut self, policy: Policy, best: &mut Option<Candidate>) -> usize {
        let (now, tracking, mut seen) = (self.now(), self.ledger.tracking, 0);
        let score = |item: &Item| match (policy, tracking.frequency(item.usage(), now)) {
            (Policy::VolatileTtl, _) => item.deadline.map_or(0, i64::saturating_neg),
            (_, Some(frequency)) => -i64::from(frequency),
            (_, None) => tracking.idle_seconds(item.usage(), now).unwrap_or(0).into(),
        };
        for (db, part) in self.guards[0].dbs.iter_mut().enumerate() {
            let item = match policy {
                Policy::VolatileTtl => part.expiring_by(i64::MAX).next(),
                Policy::VolatileLru
                | Policy::VolatileLrm
                | Policy::VolatileLfu
                | Policy::VolatileRandom => part.sample_volatile(),
                _ => part.sample(),
            };
            let Some(item) = item else { continue };
            seen += 1;
            if best.as_ref().is_none_or(|best| score(&item) > best.score) {
                *best = Some(Candidate {
                    score: score(&item),
                    db,
                    name: item.key.to_vec(),
                });
            }
        }
        seen
    }
}
