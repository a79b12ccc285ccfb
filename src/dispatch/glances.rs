//! A pipeline of one short read, such as `GETBIT` or `ZSCORE`, is answered as soon as its keys are found, while
//! it still has their locks. Anything unusual is left to the handler.

use arrayvec::ArrayVec;

use super::admission::admit;
use super::approach::{Approach, Glance, take_all_steps};
use super::batch::Batch;
use super::client_state::Replies;
use super::execute::count_stretch;
use super::lookahead::Window;
use super::spec::{Flags, Resolved};
use crate::keyspace::Event;
use crate::memory::WORTH_OVERLAPPING;
use crate::node::Condition;
use crate::resp::{BATCH, Reply};

/// A client whose request has been left to its handler is likely to send more such, and their keys would be
/// looked for twice. So it goes without a glance for this many batches.
const PAUSE: u8 = 8;

impl Batch<'_> {
    /// Answers the first requests, if several have one row and that has a [`Glance`]. Returns how many are done.
    #[inline(always)]
    pub(super) fn run_glances(
        &mut self,
        requests: &[Resolved],
        window: Window,
        looks_ahead: bool,
        reply: &mut Reply,
    ) -> usize {
        let [first, later @ ..] = requests else {
            return 0;
        };
        let Some(glance) = first.command.glance.filter(|_| first.is_simple()) else {
            return 0;
        };
        if self.client.glance_pause > 0 {
            self.client.glance_pause -= 1;
            return 0;
        }
        // A slower read would keep the writers of the other keys waiting.
        let is_fast = first.command.is(Flags::FAST);
        let is_alike = |next: &&Resolved| next.is_like(first) && (is_fast || next.repeats_key);
        let alike = &requests[..=later.iter().take_while(is_alike).count()];
        if alike.len() < WORTH_OVERLAPPING || !self.may_glance(first, reply) {
            return 0;
        }
        let mut done = 0;
        let mut goes_on = true;
        while goes_on && done < alike.len() && reply.len() <= self.output_limit {
            let answered;
            (answered, goes_on) =
                self.glance_at(glance, &alike[done..], window, looks_ahead, reply);
            done += answered;
        }
        count_stretch(self.client, &alike[..done]);
        done
    }

    /// Whether the client may run such requests, and nobody wants to hear of each.
    fn may_glance(&mut self, first: &Resolved, reply: &Reply) -> bool {
        let client = &mut *self.client;
        client.refresh(self.keys.settings);
        let is_plain = client.transaction.is_none()
            && client.replies == Replies::On
            && !client.is_confined
            && !client.conditions.intersects(Condition::OBSERVED)
            && !self.keys.settings.event_classes.has(Event::MISS.0)
            && self.turn.is_none();
        let Resolved {
            command, request, ..
        } = *first;
        is_plain
            && matches!(
                admit(client, &mut self.keys, command, request, reply.protocol),
                Ok(None)
            )
    }

    /// Answers the requests of one window of keys. Returns how many are done, and whether that was all of those.
    #[inline(never)]
    fn glance_at(
        &mut self,
        glance: Glance,
        requests: &[Resolved],
        window: Window,
        looks_ahead: bool,
        reply: &mut Reply,
    ) -> (usize, bool) {
        let client = &mut *self.client;
        client.handle.collect_mail(reply);
        let mut offered = 0;
        let keys = requests.iter().map_while(Resolved::only_key);
        let done = self.keys.glance(keys, window.keys(), |found| {
            // Pauses and changes of role take every lock, so with these locks this check is final.
            if client.node.conditions.get() != client.conditions {
                return 0;
            }
            let mut approaches = ArrayVec::<_, BATCH>::new();
            for (resolved, value) in requests.iter().zip(found.values()) {
                approaches.push(Approach::new(resolved.request, value));
            }
            offered = approaches.len();
            if let Some(prefetch) = requests[0].command.prefetch
                && looks_ahead
                && found.has_large_values()
            {
                take_all_steps(prefetch, &mut approaches);
            }
            glance(&approaches, &client.config, reply)
        });
        if done < offered {
            client.glance_pause = PAUSE;
        }
        (done, done >= WORTH_OVERLAPPING && done == offered)
    }
}
