//! A pipeline of one short write, such as a day's visits or many posts' likes, runs in a loop of its own, and
//! neighbours with one key share one edit of its value. Anything unusual is left to the handler.

use super::batch::Batch;
use super::call::canonical;
use super::execute::count_stretch;
use super::lookahead::keep_ahead;
use super::spec::{Resolved, Streak};
use crate::memory::{WORTH_OVERLAPPING, each_of};
use crate::resp::Reply;

impl Batch<'_> {
    /// Runs the first requests, if several have one row, and returns how many are done. The way is clear, and the
    /// first one's key is locked. If it has done any, it may be left with another key's lock.
    #[inline(never)]
    pub(super) fn run_streaks(
        &mut self,
        streak: Streak,
        requests: &[Resolved],
        reply: &mut Reply,
    ) -> usize {
        let is_alike = |next: &&Resolved| next.is_like(&requests[0]);
        let alike = &requests[..requests.iter().take_while(is_alike).count()];
        if alike.len() < WORTH_OVERLAPPING || !self.has_room_for(alike) {
            return 0;
        }
        let mut done = 0;
        for group in alike.chunk_by(|_, next| next.repeats_key) {
            if done > 0 && !self.lock_next(&requests[done..]) {
                break;
            }
            let count = self.run_streak(streak, group, reply);
            done += count;
            if count < group.len() {
                // Later ones are likely to be as unusual.
                self.tries_streaks = false;
                break;
            }
        }
        count_stretch(self.client, &alike[..done]);
        done
    }

    /// Moves on to the key of the first of these, and says whether the way is still clear.
    #[inline(always)]
    fn lock_next(&mut self, rest: &[Resolved]) -> bool {
        self.keys.unlock();
        keep_ahead(&self.client.node.keyspace, rest);
        // Pauses and changes of role take every lock, so with this lock this check is final.
        self.lock(&rest[0], false).is_ok()
            && self.client.node.conditions.get() == self.client.conditions
    }

    /// Runs requests that have the locked key, and returns how many are done.
    #[inline(always)]
    fn run_streak(&mut self, streak: Streak, group: &[Resolved], reply: &mut Reply) -> usize {
        let key = group[0].only_key().expect("a simple request has one");
        if self.keys.needs_each_write(key) {
            return 0;
        }
        let (done, changed) = streak(&mut self.keys, group, &self.client.config, reply);
        if self.keys.effects().is_some() {
            for index in each_of(changed) {
                let Resolved {
                    command, request, ..
                } = group[index];
                self.keys.journal(canonical(command, request));
                self.keys.commit_effects();
            }
        }
        // The key may have expired, which is an effect too.
        self.keys.commit_effects();
        done
    }
}
