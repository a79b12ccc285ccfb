//! Moving long work out of other clients' way.

use tokio::task::block_in_place;

use super::writes::discard;
use super::{Event, Key, LockedKeys, Obstacle};
use crate::memory::Scratch;
use crate::types::{Typed, WrongType};

/// In nanoseconds: work that leaves its thread, and work that goes in the lane for the long.
const HEAVY: usize = 500_000;
const LONG: usize = 50_000_000;

#[inline]
pub fn is_heavy(nanoseconds: usize) -> bool {
    nanoseconds >= HEAVY
}

impl LockedKeys<'_> {
    /// Does work of about `nanoseconds` on values that were cloned out. If that is long, other
    /// clients go on meanwhile: a reader is then done with the keyspace, and a writer holds just
    /// its keys. A transaction has to keep its locks, and only frees its thread.
    ///
    /// Only a few commands compute at once, which bounds their scratch memory. The others start
    /// again later, so this has to come before any change or reply.
    #[inline]
    pub fn compute<R>(
        &mut self,
        nanoseconds: usize,
        work: impl FnOnce() -> R,
    ) -> Result<R, Obstacle> {
        if !is_heavy(nanoseconds) {
            return Ok(work());
        }
        let mut permit = self.pending.permit.take();
        if self.scope.may_unlock && permit.is_none() && !self.settings.skips_lanes {
            let lane = usize::from(nanoseconds >= LONG);
            let place = self.keyspace.lines.lanes[lane].clone().try_acquire_owned();
            permit = Some(place.map_err(|_| Obstacle::Lane(lane))?);
        }
        let mut scratch = Scratch::default();
        let result = self.wait_on(|| scratch.measure(work));
        if !self.scope.writes {
            self.pending.scratch = scratch;
        }
        drop(permit);
        Ok(result)
    }

    /// The same for a search, which may end long before `nanoseconds`. If those are many, `glance`
    /// first looks at a few items, which costs less than leaving the thread.
    #[inline]
    pub fn compute_search<R>(
        &mut self,
        nanoseconds: usize,
        glance: impl FnOnce() -> Option<R>,
        work: impl FnOnce() -> R,
    ) -> Result<R, Obstacle> {
        if is_heavy(nanoseconds)
            && let Some(result) = glance()
        {
            return Ok(result);
        }
        self.compute(nanoseconds, work)
    }

    /// Does work of about `nanoseconds` that needs the keys. If that is long, it frees its thread.
    pub fn compute_with_keys<R>(
        &mut self,
        nanoseconds: usize,
        work: impl FnOnce(&mut Self) -> R,
    ) -> R {
        if is_heavy(nanoseconds) {
            block_in_place(|| work(self))
        } else {
            work(self)
        }
    }

    /// As [`Self::edit`], for an edit of about `nanoseconds`. A long one is made on a clone.
    #[inline]
    pub fn edit_heavy<T: Typed, E: From<WrongType> + From<Obstacle>>(
        &mut self,
        key: Key,
        event: Event,
        nanoseconds: usize,
        edit: impl FnOnce(&mut T) -> Result<usize, E>,
    ) -> Result<usize, E> {
        if !is_heavy(nanoseconds) {
            return self.edit(key, event, edit);
        }
        let mut changed = self.get_cloned::<T>(key)?.unwrap_or_default();
        let changes = self.compute(nanoseconds, || edit(&mut changed))??;
        self.edit(key, event, |value: &mut T| {
            if changes > 0 {
                discard(Some(std::mem::replace(value, changed).into()));
            }
            Ok(changes)
        })
    }

    /// Does work that may take any time, with as few locks as [`Self::compute`] keeps.
    pub fn wait_on<R>(&mut self, work: impl FnOnce() -> R) -> R {
        if !self.scope.may_unlock || !self.scope.writes {
            self.release();
            return block_in_place(work);
        }
        let keyspace = self.keyspace;
        let Some(claim) = keyspace.claims.claim(self.scope, &keyspace.token.0) else {
            return block_in_place(work);
        };
        self.commit();
        self.locks.release();
        let result = block_in_place(work);
        self.locks.take_in_the_end(self.scope.shards);
        drop(claim);
        result
    }

    /// Gives up the locks of a transaction that has been committed.
    #[inline(always)]
    pub fn unlock(&mut self) {
        self.locks.release();
    }

    /// Lets a lone reader that is done with the keyspace give up its locks early.
    pub fn release(&mut self) {
        if self.scope.may_unlock && !self.scope.writes {
            self.commit();
            self.locks.release();
        }
    }
}
