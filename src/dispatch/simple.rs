//! Most of a pipeline is requests with one key each. Those leave their client as it was, so a client
//! with nothing in its way is admitted once for all of them.

use super::admission::has_room_for;
use super::batch::Batch;
use super::client_state::Replies;
use super::execute::invoke;
use super::interruption::Delay;
use super::lookahead::keep_ahead;
use super::spec::{Flags, Resolved};
use crate::node::Condition;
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
    /// Whether a simple request would run at once and be answered, if there is room for what it writes.
    #[inline(always)]
    pub(super) fn is_way_clear(&self) -> bool {
        self.client.is_unhindered_but_for(Condition::LIMITS) && self.answers_at_once()
    }

    /// Whether there is plenty. If not, each request goes through the whole gate.
    #[inline(always)]
    pub(super) fn has_room_for(&mut self, requests: &[Resolved]) -> bool {
        if !self.client.conditions.intersects(Condition::LIMITS) {
            return true;
        }
        self.has_room = self.has_room && has_room_for(self.client, requests, self.keys.now());
        self.has_room
    }

    /// The same for one request, which needs none if it only reads.
    #[inline(always)]
    pub(super) fn has_room_for_one(&mut self, resolved: &Resolved) -> bool {
        !resolved.command.is(Flags::WRITE | Flags::DENYOOM)
            || self.has_room_for(std::slice::from_ref(resolved))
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
            let may_run = |next: &Resolved| next.is_simple() && self.has_room_for_one(next);
            if !later.first().is_some_and(may_run) || !self.goes_on(later, reply) {
                break;
            }
        }
        requests.len() - rest.len()
    }
}
