//! Most of a pipeline is requests with one key each. Those leave their client as it was, so a client
//! with nothing in its way is admitted once for all of them.

use super::batch::Batch;
use super::client_state::Replies;
use super::execute::invoke;
use super::interruption::Delay;
use super::lookahead::keep_ahead;
use super::spec::Resolved;
use crate::resp::Reply;

impl Resolved<'_> {
    /// Whether it has one key, and only its client's state could keep it from running.
    #[inline(always)]
    pub(super) fn is_simple(&self) -> bool {
        let (start, end) = self.command.simple_words;
        (start..end).contains(&self.request.len())
    }

    /// Whether it is simple, and has the same row as another.
    #[inline(always)]
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.has_row_of(other) && self.is_simple()
    }
}

impl Batch<'_> {
    /// Whether a simple request would run at once, and be answered.
    #[inline(always)]
    pub(super) fn is_way_clear(&self) -> bool {
        self.client.is_unhindered() && self.answers_at_once()
    }

    /// Whether a request that is admitted would be neither queued nor muted, and has not waited for a turn.
    #[inline(always)]
    pub(super) fn answers_at_once(&self) -> bool {
        self.client.transaction.is_none()
            && self.client.replies == Replies::On
            && self.turn.is_none()
    }

    /// Runs the simple requests that come first, for as long as the way stays clear or until a streak has ended,
    /// and returns how many are done. Any lock that it leaves is for the latest one's key.
    #[inline(never)]
    pub(super) fn run_simple(&mut self, requests: &[Resolved], reply: &mut Reply) -> usize {
        let node = self.client.node;
        let keyspace = &*node.keyspace;
        let mut rest = requests;
        while let [resolved, later @ ..] = rest {
            keep_ahead(keyspace, rest);
            self.client.handle.collect_mail(reply);
            if let Err(obstacle) = self.lock(resolved, false) {
                self.delay(Delay::Keys(obstacle));
                break;
            }
            // Pauses and changes of role take every lock, so with this lock this check is final.
            if node.conditions.get() != self.client.conditions {
                self.keys.unlock();
                break;
            }
            if self.keys.has_waited() {
                self.client.tick = node.clock.ticks();
            }
            if let Some(streak) = resolved.command.streak
                && self.tries_streaks
                && later.first().is_some_and(|next| next.is_like(resolved))
                && let done @ 1.. = self.run_streaks(streak, rest, reply)
            {
                self.keys.unlock();
                return requests.len() - rest.len() + done;
            }
            let outcome = invoke(self.handlers, resolved, &mut self.keys, reply, self.client);
            if let Err(delay) = self.conclude(outcome) {
                self.delay(delay);
                break;
            }
            rest = later;
            if !later.first().is_some_and(Resolved::is_simple) || !self.goes_on(later, reply) {
                break;
            }
        }
        requests.len() - rest.len()
    }
}
