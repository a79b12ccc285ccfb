//! Moving long work out of other clients' way.

use tokio::task::block_in_place;

use super::{LockedKeys, Obstacle};
use crate::memory::Scratch;

/// In nanoseconds: work that leaves its thread, and work that goes in the lane for the long.
const HEAVY: usize = 500_000;
const LONG: usize = 50_000_000;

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
        if nanoseconds < HEAVY {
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

    /// Lets a lone reader that is done with the keyspace give up its locks early.
    pub fn release(&mut self) {
        if self.scope.may_unlock && !self.scope.writes {
            self.commit();
            self.locks.release();
        }
    }
}
