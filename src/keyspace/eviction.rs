//! Choosing keys to make room, by sampling a bucket of them at a time.

use smallvec::SmallVec;

use super::scope::SHARDS;
use super::{Event, Item, Key, LockedKeys, Obstacle, Scope};
use crate::config::Policy;

/// The keys of one bucket cost little more to look at than one of them.
const SAMPLE_FACTOR: usize = 2;
const POOL_LEN: usize = 16;

/// The highest goes first. Chance settles a tie, since a bucket starts with its longest-lived keys.
type Rank = (i64, u16);

struct Candidate {
    rank: Rank,
    db: usize,
    name: SmallVec<[u8; 32]>,
}

/// The best candidates of recent samples, in rising order. They spare the keys of a bucket that
/// has only ones in use.
#[derive(Default)]
pub(super) struct EvictionPool(Vec<Candidate>);

impl EvictionPool {
    #[inline]
    fn has_room_for(&self, rank: Rank) -> bool {
        self.0.len() < POOL_LEN || rank > self.0[0].rank
    }

    fn add(&mut self, candidate: Candidate) {
        if self.0.len() == POOL_LEN {
            self.0.remove(0);
        }
        let at = self.0.partition_point(|other| other.rank < candidate.rank);
        self.0.insert(at, candidate);
    }
}

struct Sample<'a> {
    pool: &'a mut EvictionPool,
    seen: usize,
    /// Whether a key was passed over because a heavy write has it.
    met_claim: bool,
}

fn is_volatile(policy: Policy) -> bool {
    matches!(
        policy,
        Policy::VolatileTtl
            | Policy::VolatileLru
            | Policy::VolatileLrm
            | Policy::VolatileLfu
            | Policy::VolatileRandom
    )
}

impl LockedKeys<'_> {
    /// Evicts a key and frees it at once, or returns `false` if the policy allows none. The chosen
    /// key stays if it has been used since it was sampled. It fails if the only candidates are in
    /// use. Either way, it is left without locks.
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
        let mut pool = keyspace.eviction_pools.get_or_default().borrow_mut();
        let mut sample = Sample {
            pool: &mut pool,
            seen: 0,
            met_claim: false,
        };
        let mut obstacle = None;
        let first = fastrand::usize(..SHARDS);
        for shard in first..first + SHARDS {
            match self.relock(Scope::of_shard(shard % SHARDS), false) {
                Ok(()) => self.sample(shard % SHARDS, policy, &mut sample),
                Err(met) => obstacle = Some(met),
            }
            self.unlock();
            if sample.seen >= wanted {
                break;
            }
        }
        let met_claim = sample.met_claim;
        let Candidate { rank, db, name } = loop {
            let Some(candidate) = pool.0.pop() else {
                if met_claim {
                    keyspace.claims.check(&Scope::everything(true))?;
                }
                return obstacle.map_or(Ok(met_claim), Err);
            };
            match self.lock_to_evict(Key::new(&candidate.name)) {
                Ok(()) => break candidate,
                Err(met) => obstacle = Some(met),
            }
        };
        drop(pool);
        let key = Key::new(&name);
        let value = self.in_db(db, |keys| {
            let place = keys.find(key)?;
            let item = keys.item(key, place);
            let is_spared = is_volatile(policy) && item.deadline().is_none();
            if is_spared || keys.eviction_score(policy, item) < rank.0 {
                return None;
            }
            keys.shard_mut(key).counters.evicted += 1;
            keys.drop_key(key, place, Event::EVICTED)
        });
        commit(self);
        self.unlock();
        drop(value);
        Ok(true)
    }

    /// If that fails, it is left without locks.
    fn lock_to_evict(&mut self, key: Key) -> Result<(), Obstacle> {
        let mut scope = Scope {
            writes: true,
            ..Scope::default()
        };
        scope.add(key);
        self.relock(scope, false).inspect_err(|_| self.unlock())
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
        for (db, part) in self.locks.held.get(shard).dbs.iter() {
            let offer = |stored| self.offer(db, Item(stored), policy, sample);
            if is_volatile(policy) {
                part.dict.sample_with_deadlines().for_each(offer);
            } else if policy == Policy::AllKeysRandom {
                part.dict.random().into_iter().for_each(offer);
            } else {
                part.dict.sample().for_each(offer);
            }
        }
    }

    #[inline]
    fn offer(&self, db: usize, item: Item, policy: Policy, sample: &mut Sample) {
        let rank = (self.eviction_score(policy, item), fastrand::u16(..));
        if sample.pool.has_room_for(rank) {
            if self.keyspace.claims.is_held(Key::new(item.key()).hash) {
                sample.met_claim = true;
                return;
            }
            sample.pool.add(Candidate {
                rank,
                db,
                name: SmallVec::from_slice(item.key()),
            });
        }
        sample.seen += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::super::scope::shard_of;
    use super::super::{KeyContext, Keyspace, Ttl};
    use super::*;
    use crate::types::Type;

    fn evict(keyspace: &Keyspace) -> bool {
        let (scope, context) = (&mut Scope::default(), &mut KeyContext::default());
        let mut keys = LockedKeys::new(keyspace, scope, context);
        matches!(keys.evict_one(Policy::VolatileTtl, 5, |_| {}), Ok(true))
    }

    #[test]
    fn a_kept_candidate_whose_shard_is_busy_makes_way_for_the_next() {
        let keyspace = Keyspace::new(1);
        let names = [0, 1, 2, 3].map(|shard| {
            let mut names = (0..).map(|number: u32| number.to_string());
            let name = names.find(|name| shard_of(Key::new(name.as_bytes()).hash) == shard);
            name.unwrap()
        });
        let in_order = names.each_ref().map(|name| Key::new(name.as_bytes()));
        keyspace.with_all_locks(true, |keys| {
            for (key, deadline) in in_order.into_iter().zip(i64::MAX / 2..) {
                let ttl = Ttl::Until(deadline);
                keys.put_packed(key, Type::ALL[0], b"v", ttl, Event::generic("restore"));
            }
        });
        assert!(evict(&keyspace));
        let (scope, context) = (&mut Scope::of_shard(1), &mut KeyContext::default());
        keyspace.with_locks_as(scope, context, |_| assert!(evict(&keyspace)));
        let left =
            keyspace.with_all_locks(true, |keys| in_order.map(|key| keys.find(key).is_some()));
        assert_eq!(left, [false, true, false, true]);
    }
}
