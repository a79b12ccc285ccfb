//! A pipeline of short reads, such as `GETBIT` or `ZSCORE`, is answered as soon as its keys are found, while it
//! still has their locks. Anything unusual is left to the handlers.

use arrayvec::ArrayVec;

use super::admission::admit;
use super::approach::{Approach, Prefetches};
use super::batch::Batch;
use super::execute::count_stretch;
use super::lookahead::{Window, start_fetching};
use super::spec::{Flags, Resolved};
use crate::config::Config;
use crate::keyspace::Event;
use crate::memory::WORTH_OVERLAPPING;
use crate::node::Condition;
use crate::resp::{BATCH, Reply};

/// A client whose request has been left to its handler is likely to send more such, and their keys would be
/// looked for twice. So it goes without a glance for this many batches.
const PAUSE: u8 = 8;

impl Resolved<'_> {
    #[inline(always)]
    fn has_glance(&self) -> bool {
        self.command.glance.is_some() && self.is_simple()
    }
}

impl Batch<'_> {
    /// Answers the first requests, if several have rows with a glance. Returns how many are done.
    #[inline(always)]
    pub(super) fn run_glances(
        &mut self,
        requests: &[Resolved],
        window: Window,
        looks_ahead: bool,
        reply: &mut Reply,
    ) -> usize {
        if requests.len() < WORTH_OVERLAPPING || !requests[0].has_glance() {
            return 0;
        }
        if self.client.glance_pause > 0 {
            self.client.glance_pause -= 1;
            return 0;
        }
        let (first, later) = (&requests[0], &requests[1..]);
        // A slower read would keep the writers of the other keys waiting.
        let is_fast = first.command.is(Flags::FAST);
        let joins = |next: &&Resolved| match is_fast {
            true => next.has_glance() && next.command.is(Flags::FAST),
            false => next.is_like(first) && next.repeats_key,
        };
        let stretch = &requests[..=later.iter().take_while(joins).count()];
        if stretch.len() < WORTH_OVERLAPPING || !self.may_glance(first, reply) {
            return 0;
        }
        let mut done = 0;
        let mut goes_on = true;
        while goes_on && done < stretch.len() && reply.len() <= self.output_limit {
            let answered;
            (answered, goes_on) = self.glance_at(&stretch[done..], window, looks_ahead, reply);
            done += answered;
        }
        count_stretch(self.client, &stretch[..done]);
        done
    }

    /// Whether the client may run such requests, and nobody wants to hear of each.
    fn may_glance(&mut self, first: &Resolved, reply: &Reply) -> bool {
        self.client.refresh(self.keys.settings);
        let is_plain = self.answers_at_once()
            && !self.client.is_confined
            && !self.client.conditions.intersects(Condition::OBSERVED)
            && !self.keys.settings.event_classes.has(Event::MISS.0);
        let Resolved {
            command, request, ..
        } = *first;
        is_plain
            && matches!(
                admit(
                    self.client,
                    &mut self.keys,
                    command,
                    request,
                    reply.protocol
                ),
                Ok(None)
            )
    }

    /// Answers the requests of one window of keys. Returns how many are done, and whether another window is worth
    /// a try.
    #[inline(never)]
    fn glance_at(
        &mut self,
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
            let looks_ahead = looks_ahead && found.has_large_values();
            answer(
                &requests[..offered],
                &mut approaches,
                looks_ahead,
                &client.config,
                reply,
            )
        });
        if done < offered {
            client.glance_pause = PAUSE;
        }
        (done, done >= WORTH_OVERLAPPING && done == offered)
    }
}

/// Answers requests whose values have been found, and returns how many are done.
#[inline(always)]
fn answer(
    requests: &[Resolved],
    approaches: &mut [Approach],
    looks_ahead: bool,
    config: &Config,
    reply: &mut Reply,
) -> usize {
    let mut glances = ArrayVec::<_, BATCH>::new();
    let mut prefetches = Prefetches::default();
    let mut start = 0;
    for alike in requests.chunk_by(Resolved::has_row_of) {
        let command = alike[0].command;
        glances.push((
            command.glance.expect("the stretch has only such rows"),
            alike.len(),
        ));
        if let Some(prefetch) = command.prefetch {
            prefetches.add(prefetch, start..start + alike.len());
        }
        start += alike.len();
    }
    if looks_ahead {
        prefetches.take_steps(approaches);
        start_fetching(approaches, |approach| &mut approach.wanted);
    }
    let mut done = 0;
    for &(glance, count) in &glances {
        let answered = glance(&approaches[done..], count, config, reply);
        done += answered;
        if answered < count {
            break;
        }
    }
    done
}
