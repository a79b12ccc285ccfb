//! Neighbours that are one short write to one key, such as a day's visits or a post's likes, share one edit
//! of its value. Anything unusual is left to the handler.

use super::batch::Batch;
use super::call::canonical;
use super::execute::count_stretch;
use super::spec::{Resolved, Streak};
use crate::memory::{WORTH_OVERLAPPING, each_of};
use crate::resp::Reply;

impl Batch<'_> {
    /// Runs the first of these together, and returns how many are done. The way is clear, and their key is locked.
    #[inline(never)]
    pub(super) fn run_streak(
        &mut self,
        streak: Streak,
        requests: &[Resolved],
        reply: &mut Reply,
    ) -> usize {
        let first = &requests[0];
        let is_alike = |later: &&Resolved| later.repeats_key && later.is_like(first);
        let count = 1 + requests[1..].iter().take_while(is_alike).count();
        let key = first.only_key().expect("a simple request has one");
        if count < WORTH_OVERLAPPING || self.keys.needs_each_write(key) {
            return 0;
        }
        let (done, changed) = streak(
            &mut self.keys,
            &requests[..count],
            &self.client.config,
            reply,
        );
        if self.keys.effects().is_some() {
            for index in each_of(changed) {
                self.keys
                    .journal(canonical(first.command, requests[index].request));
                self.keys.commit_effects();
            }
        }
        // The key may have expired, which is an effect too.
        self.keys.commit_effects();
        count_stretch(self.client, &requests[..done]);
        done
    }
}
