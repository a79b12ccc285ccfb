//! A transaction that has arrived whole, as client libraries send them, runs from where it lies.
//!
//! That takes commands with one key each, a client that watches nothing, and nothing in the way.
//! Any other transaction is queued.

use super::batch::Batch;
use super::execute::{count_call, invoke_queue};
use super::locking::add_to_scope;
use super::spec::{Flags, Resolved};
use crate::resp::Reply;

/// `MULTI`, the commands to queue, and `EXEC`, if the requests start so and none would be refused.
#[inline(always)]
fn split<'a, 'r>(
    requests: &'a [Resolved<'r>],
) -> Option<(&'a Resolved<'r>, &'a [Resolved<'r>], &'a Resolved<'r>)> {
    let has_arity = |resolved: &Resolved| resolved.command.takes(resolved.request.len());
    let (multi, rest) = requests.split_first()?;
    let len = rest.iter().position(|resolved| !resolved.is_simple())?;
    let exec = &rest[len];
    let is_whole = has_arity(multi) && exec.command.is(Flags::EXECUTES) && has_arity(exec);
    is_whole.then_some((multi, &rest[..len], exec))
}

impl Batch<'_> {
    /// Returns how many requests it has run. With `None` it has done nothing.
    #[inline(never)]
    pub(super) fn run_whole_transaction(
        &mut self,
        requests: &[Resolved],
        reply: &mut Reply,
    ) -> Option<usize> {
        let (multi, queue, exec) = split(requests)?;
        if !self.is_way_clear() || self.client.watched.is_some() || !self.has_room_for(queue) {
            return None;
        }
        let client = &mut *self.client;
        let locked = self.keys.lock_command(false, |scope| {
            scope.may_unlock = false;
            for resolved in queue {
                add_to_scope(scope, client, resolved);
            }
        });
        if locked.is_err() || client.node.conditions.get() != client.conditions {
            self.keys.unlock();
            return None;
        }
        let clock = &client.node.clock;
        if self.keys.has_waited() {
            client.tick = clock.ticks();
        }
        let started = client.tick;
        reply.ok();
        count_call(client, multi, 0);
        queue.iter().for_each(|_| reply.queued());
        invoke_queue(self.handlers, queue, &mut self.keys, reply, client);
        count_call(client, exec, clock.nanoseconds(started, client.tick));
        client
            .node
            .commit_and_notify(&mut self.keys, &client.config);
        Some(queue.len() + 2)
    }
}
