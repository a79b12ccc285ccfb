//! Choosing keys to make room, by sampling as Redis does.

use std::sync::atomic::Ordering::Relaxed;

use super::scope::SHARDS;
use super::{Event, Item, Key, LockedKeys, Obstacle, Scope};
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

#[derive(Default)]
struct Sample {
    seen: usize,
    best: Option<Candidate>,
    /// Whether a key was passed over because a heavy write has it.
    met_claim: bool,
}

impl LockedKeys<'_> {
    /// Evicts one key and frees it at once, or returns `false` if the policy allows none. It fails
    /// if the only candidates are in use. Either way, it is left without locks.
    pub fn evict_one(
        &mut self,
        policy: Policy,
        samples: usize,
        commit: impl FnOnce(&mut Self),
    ) -> Result<bool, Obstacle> {
        let keyspace = self.keyspace;
        let wanted = match policy {
            Policy::NoEviction => return Ok(false),
            Policy::AllKeysRandom | Policy::VolatileRandom => 1,
            _ => samples * SAMPLE_FACTOR,
        };
        let mut sample = Sample::default();
        let mut obstacle = None;
        let first = keyspace.next_shard.load(Relaxed);
        for shard in first..first + SHARDS {
            match self.relock(Scope::of_shard(shard % SHARDS), false) {
                Ok(()) => self.sample(shard % SHARDS, policy, &mut sample),
                Err(met) => obstacle = Some(met),
            }
            self.unlock();
            keyspace.next_shard.store(shard + 1, Relaxed);
            if sample.seen >= wanted {
                break;
            }
        }
        let Some(Candidate { db, name, .. }) = sample.best else {
            if sample.met_claim {
                keyspace.claims.check(&Scope::everything(true))?;
            }
            return obstacle.map_or(Ok(sample.met_claim), Err);
        };
        let key = Key::new(&name);
        let mut scope = Scope {
            writes: true,
            ..Scope::default()
        };
        scope.add(key);
        if let Err(obstacle) = self.relock(scope, false) {
            self.unlock();
            return Err(obstacle);
        }
        let value = self.in_db(db, |keys| {
            let place = keys.find(key)?;
            keys.shard_mut(key).counters.evicted += 1;
            keys.drop_key(key, place, Event::EVICTED)
        });
        commit(self);
        self.unlock();
        drop(value);
        Ok(true)
    }

    fn eviction_score(&self, policy: Policy, item: Item) -> i64 {
        let usage_policy = self.settings.usage_policy;
        match (policy, usage_policy.frequency(item.usage(), self.now())) {
            (Policy::VolatileTtl, _) => item.deadline().map_or(0, i64::saturating_neg),
            (_, Some(frequency)) => -i64::from(frequency),
            (_, None) => usage_policy
                .idle_seconds(item.usage(), self.now())
                .unwrap_or(0)
                .into(),
        }
    }

    /// Samples each database in the one locked shard.
    fn sample(&self, shard: usize, policy: Policy, sample: &mut Sample) {
        let is_volatile = matches!(
            policy,
            Policy::VolatileTtl
                | Policy::VolatileLru
                | Policy::VolatileLrm
                | Policy::VolatileLfu
                | Policy::VolatileRandom
        );
        for (db, part) in self.locks.held.get(shard).dbs.iter() {
            let stored = if is_volatile {
                part.dict.random_with_deadline()
            } else {
                part.dict.random()
            };
            let Some(item) = stored.map(Item) else {
                continue;
            };
            if self.keyspace.claims.is_held(Key::new(item.key()).hash) {
                sample.met_claim = true;
                continue;
            }
            sample.seen += 1;
            let score = self.eviction_score(policy, item);
            if sample.best.as_ref().is_none_or(|best| score > best.score) {
                sample.best = Some(Candidate {
                    score,
                    db,
                    name: item.key().to_vec(),
                });
            }
        }
    }
}
