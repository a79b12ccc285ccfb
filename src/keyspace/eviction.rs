//! Choosing keys to make room, by sampling a bucket of them at a time.

use smallvec::SmallVec;

use super::scope::SHARDS;
use super::{Event, Item, Key, LockedKeys, Obstacle, Scope};
use crate::config::Policy;

/// Redis keeps its best candidates from one eviction to the next. Sampling more each time does
/// as well, and shares nothing between threads.
const SAMPLE_FACTOR: usize = 4;
/// Shards and buckets stay alike in age only if a key has to compete with those of another.
const LEAST_SHARDS: usize = 2;

struct Candidate {
    /// The highest goes first. Chance settles a tie, since a bucket starts with its longest-lived keys.
    score: (i64, u16),
    db: usize,
    name: SmallVec<[u8; 64]>,
}

#[derive(Default)]
struct Sample {
    seen: usize,
    /// How many shards those were in.
    shards: usize,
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
        let (wanted, least_shards) = match policy {
            Policy::NoEviction => return Ok(false),
            Policy::AllKeysRandom | Policy::VolatileRandom => (1, 1),
            _ => (samples * SAMPLE_FACTOR, LEAST_SHARDS),
        };
        let mut sample = Sample::default();
        let mut obstacle = None;
        let first = fastrand::usize(..SHARDS);
        for shard in first..first + SHARDS {
            match self.relock(Scope::of_shard(shard % SHARDS), false) {
                Ok(()) => self.sample(shard % SHARDS, policy, &mut sample),
                Err(met) => obstacle = Some(met),
            }
            self.unlock();
            if sample.seen >= wanted && sample.shards >= least_shards {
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
            (Policy::AllKeysRandom | Policy::VolatileRandom, _) => 0,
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
        let seen = sample.seen;
        for (db, part) in self.locks.held.get(shard).dbs.iter() {
            let offer = |stored| self.offer(db, Item(stored), policy, sample);
            if is_volatile {
                part.dict.sample_with_deadlines().for_each(offer);
            } else if policy == Policy::AllKeysRandom {
                part.dict.random().into_iter().for_each(offer);
            } else {
                part.dict.sample().for_each(offer);
            }
        }
        sample.shards += usize::from(sample.seen > seen);
    }

    #[inline]
    fn offer(&self, db: usize, item: Item, policy: Policy, sample: &mut Sample) {
        let score = (self.eviction_score(policy, item), fastrand::u16(..));
        if sample.best.as_ref().is_none_or(|best| score > best.score) {
            if self.keyspace.claims.is_held(Key::new(item.key()).hash) {
                sample.met_claim = true;
                return;
            }
            sample.best = Some(Candidate {
                score,
                db,
                name: SmallVec::from_slice(item.key()),
            });
        }
        sample.seen += 1;
    }
}
