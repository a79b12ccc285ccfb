//! Locking for a command with one key, which most are.
//!
//! A read shares its shard if looking at the key would change nothing: neither the key nor a part
//! of it is due, and its usage is current. That holds for a hot key.
//!
//! A caller may keep the lock for a next command on the same key at the same time. That one then
//! neither locks nor searches.

use std::hint::cold_path;

use super::scope::shard_of;
use super::{Item, Key, LockedKeys, Obstacle, Sighting, UsagePolicy};
use crate::memory::Access;
use crate::table::{Hash, Place};

/// A client whose read has had to change something is likely to meet more such keys.
const EXCLUSIVE_READS: u8 = 32;

/// What is known of a command's one key, for as long as its shard stays locked.
#[derive(Clone, Copy)]
pub(super) enum OnlyKey {
    /// The scope is of another kind.
    None,
    Unknown,
    /// A key lies here, which is probably this one.
    Sighted(Place),
    /// It is here, or missing, and a read has nothing to change. The shard may be shared.
    Settled(Option<Place>),
    /// A write has marked it as used, and has left it here.
    Edited(Place),
}

impl LockedKeys<'_> {
    /// Makes a key the whole scope, and locks it. Any lock that it still has must be for that key.
    #[inline(always)]
    pub fn lock_to_write(
        &mut self,
        key: Key,
        sighting: &Option<Sighting>,
        is_patient: bool,
    ) -> Result<(), Obstacle> {
        self.locks.has_waited = false;
        if matches!(self.locks.only_key, OnlyKey::Edited(_)) {
            return Ok(());
        }
        self.scope.set_one(key.hash, true);
        self.hold(key, sighting, Access::Exclusive, is_patient)?;
        if self.shard(key).has_destinations() {
            return self.take_locks(is_patient);
        }
        self.keyspace.claims.check(self.scope)
    }

    /// The same for a command that changes nothing by itself.
    #[inline(always)]
    pub fn lock_to_read(
        &mut self,
        key: Key,
        sighting: &Option<Sighting>,
        is_patient: bool,
    ) -> Result<(), Obstacle> {
        self.locks.has_waited = false;
        if matches!(self.locks.only_key, OnlyKey::Settled(_)) {
            return Ok(());
        }
        self.scope.set_one(key.hash, false);
        if self.pending.exclusive_reads == 0 {
            self.hold(key, sighting, Access::Shared, is_patient)?;
            if self.settle(key) {
                return Ok(());
            }
            self.pending.exclusive_reads = EXCLUSIVE_READS;
        }
        self.pending.exclusive_reads -= 1;
        self.hold(key, sighting, Access::Exclusive, is_patient)
    }

    #[inline(always)]
    fn hold(
        &mut self,
        key: Key,
        sighting: &Option<Sighting>,
        access: Access,
        is_patient: bool,
    ) -> Result<(), Obstacle> {
        let shard = shard_of(key.hash);
        let held = match access {
            Access::Shared => self.locks.held.readable(),
            Access::Exclusive => self.locks.held.writable(),
        };
        if held == 1 << shard {
            self.locks.only_key = OnlyKey::Unknown;
            return Ok(());
        } else if self.locks.held.readable() != 0 {
            cold_path();
            self.locks.release();
        }
        self.locks.take_one(shard, access, is_patient)?;
        self.note_wait();
        self.locks.only_key = self
            .place_of(sighting, shard)
            .map_or(OnlyKey::Unknown, OnlyKey::Sighted);
        Ok(())
    }

    /// The place of a sighting that still holds, in a shard that has not changed since it was locked.
    #[inline(always)]
    fn place_of(&self, sighting: &Option<Sighting>, shard: usize) -> Option<Place> {
        let sighting = sighting.as_ref()?;
        let holds = sighting.writers == self.locks.held.earlier_writers(shard)
            && sighting.db == self.settings.db_index;
        holds.then_some(sighting.place)
    }

    /// Call before each command of a transaction, with its only key if it has just one. `used` has a bit
    /// for each shard that the earlier commands may have changed.
    #[inline(always)]
    pub fn turn_to(&mut self, key: Option<Hash>, sighting: &Option<Sighting>, used: &mut u64) {
        let shard = key.map(shard_of);
        let unused = shard.filter(|shard| *used >> shard & 1 == 0);
        let place = unused.and_then(|shard| self.place_of(sighting, shard));
        self.locks.only_key = place.map_or(OnlyKey::None, OnlyKey::Sighted);
        *used |= shard.map_or(u64::MAX, |shard| 1 << shard);
    }

    /// Call after the last of them, since waiters have other keys.
    #[inline(always)]
    pub fn forget_only_key(&mut self) {
        self.locks.only_key = OnlyKey::None;
    }

    /// Finds the key for the command to come, unless that look would change something.
    #[inline(never)]
    fn settle(&mut self, key: Key) -> bool {
        let found = match self.part(key) {
            Some(part) => self.locate(part, key).zip(Some(part)),
            None => None,
        };
        let Some(((place, item), part)) = found else {
            self.locks.only_key = OnlyKey::Settled(None);
            return true;
        };
        if part.is_due(item, self.now()) || self.would_mark(item) {
            return false;
        }
        self.locks.only_key = OnlyKey::Settled(Some(place));
        true
    }

    /// Whether a read would change the key's usage.
    #[inline(always)]
    pub(super) fn would_mark(&self, item: Item) -> bool {
        let is_current = match self.settings.usage_policy {
            UsagePolicy::Used => item.usage() == UsagePolicy::at_time(self.now()),
            UsagePolicy::Changed => true,
            UsagePolicy::Frequency { .. } => false,
        };
        !is_current && !self.settings.no_touch
    }

    /// Notes reads that have shared the key's shard, while it has no locks. They go unnoted if the shard stays
    /// busy for more than a moment.
    #[inline(never)]
    pub(super) fn mark_used(&mut self, key: Key, sighting: Sighting, reads: usize) {
        let (policy, now) = (self.settings.usage_policy, self.now());
        if self
            .hold(key, &Some(sighting), Access::Exclusive, false)
            .is_ok()
            && let Some((place, item)) = self.part(key).and_then(|part| self.locate(part, key))
        {
            let usage =
                (0..reads).fold(item.usage(), |usage, _| policy.after_use(usage, now, false));
            self.db_mut(key).dict.try_set_usage(place, usage);
        }
        self.unlock();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keyspace::{Event, KeyContext, Keyspace, Scope, Ttl};
    use crate::types::Type;

    /// Runs `work` as a new client at this time, with the key locked for reading if that can be done.
    fn reading<R>(
        keyspace: &Keyspace,
        now: i64,
        work: impl FnOnce(&mut LockedKeys) -> R,
    ) -> Option<R> {
        let mut scope = Scope::default();
        let mut context = KeyContext::default();
        context.settings.now = now;
        let mut keys = LockedKeys::new(keyspace, &mut scope, &mut context);
        keys.lock_to_read(Key::new(b"hot"), &None, false).ok()?;
        Some(work(&mut keys))
    }

    #[test]
    fn readers_share_a_key_unless_their_look_would_change_it() {
        let keyspace = Keyspace::new(1);
        let key = Key::new(b"hot");
        keyspace.with_all_locks(true, |keys| {
            keys.settings.now = 5000;
            keys.put_packed(key, Type::String, b"1", Ttl::Until(6500), Event::SILENT);
        });
        let exists = |keys: &mut LockedKeys| keys.lookup(key).is_some();
        let beside_a_reader = |now| {
            reading(&keyspace, now, |keys| {
                (reading(&keyspace, now, exists), exists(keys))
            })
        };
        assert_eq!(beside_a_reader(5000), Some((Some(true), true)));
        // The first read in a new second notes the use, and the first past the deadline deletes the key.
        assert_eq!(beside_a_reader(6000), Some((None, true)));
        assert_eq!(beside_a_reader(6000), Some((Some(true), true)));
        assert_eq!(beside_a_reader(6600), Some((None, false)));
        assert_eq!(beside_a_reader(6600), Some((Some(false), false)));
    }
}
