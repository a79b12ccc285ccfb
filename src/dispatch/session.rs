//! A client as its connection sees it.

use std::sync::Arc;

use arrayvec::ArrayVec;

use super::approach::PIECE;
use super::batch::Batch;
use super::call::Handler;
use super::client_state::{ClientState, Origin};
use super::execute::count_unblocked;
use super::interruption::{Blocking, Interruption};
use super::lookahead::{Window, prefetch};
use super::resolution::resolve_batch;
use super::spec::{Command, Resolved};
use super::table::CommandTable;
use super::trials;
use crate::clients::{ClientHandle, ClientInfo};
use crate::config::Config;
use crate::journal::Mark;
use crate::keyspace::{KeyContext, LockedKeys, Obstacle, Scope, Turn, Waiter};
use crate::memory::WORTH_OVERLAPPING;
use crate::node::Node;
use crate::resp::{Args, BatchWords, Limits, ProtocolError, Repeats, Reply, Requests};
use crate::system::unix_millis;

pub struct Session {
    client: ClientState,
    handlers: &'static [Handler],
    context: KeyContext,
    window: Window,
    /// What it has gained by waiting for its next request.
    pub turn: Option<Box<Turn<'static>>>,
    last_command: Option<&'static Command>,
    commands: u64,
}

impl Session {
    pub fn new(
        node: &'static Node,
        table: &'static CommandTable,
        handle: Arc<ClientHandle>,
    ) -> Self {
        let mut context = KeyContext::default();
        context.settings.client_id = handle.id;
        Self {
            client: ClientState::new(node, &table.catalog, handle, Origin::Client),
            handlers: &table.handlers,
            context,
            window: Window::default(),
            turn: None,
            last_command: None,
            commands: 0,
        }
    }

    pub fn config(&mut self) -> &Config {
        self.client.refresh(&mut self.context.settings);
        &self.client.config
    }

    pub fn limits(&mut self) -> Limits {
        Limits {
            max_bulk: self.config().proto_max_bulk_len.0,
            authenticated: !self.client.needs_password(),
        }
    }

    /// A point in the journal that is not before the end of its latest write.
    #[inline]
    pub fn mark(&mut self) -> Mark {
        self.context
            .pending
            .mark(&self.client.node.keyspace.journal)
    }

    pub fn commands(&self) -> u64 {
        self.commands
    }

    pub fn queued_bytes(&self) -> usize {
        self.client
            .transaction
            .as_ref()
            .map_or(0, |transaction| transaction.memory())
    }

    /// Whether the command that blocked should be answered.
    pub fn wants_answer(&mut self) -> bool {
        !std::mem::take(&mut self.client.is_muted)
    }

    /// Call once every reply has been sent.
    #[inline]
    pub fn note_flushed(&mut self) {
        self.context.pending.scratch = Default::default();
    }

    /// Runs a batch of requests, until it is interrupted or the reply is longer than `output_limit`.
    /// Returns whether any request had arrived whole.
    #[inline(never)]
    pub fn run(
        &mut self,
        requests: &mut Requests,
        reply: &mut Reply,
        output_limit: usize,
    ) -> Result<bool, ProtocolError> {
        if requests.take_short(|batch| self.run_batch(batch, reply, output_limit)) {
            return Ok(true);
        } else if !requests.parse(self.limits())? {
            return Ok(false);
        }
        let mut words = BatchWords::default();
        let mut latest = Args::default();
        let batch = requests.ready(&mut words).map(|request| {
            let earlier = std::mem::replace(&mut latest, request);
            (request, Repeats::between(earlier, request))
        });
        let done = self.run_batch(batch, reply, output_limit);
        drop(words);
        requests.take(done);
        Ok(true)
    }

    /// What has stopped the latest batch.
    #[inline]
    pub fn take_interruption(&mut self) -> Option<Box<Interruption>> {
        self.client.interruption.take()
    }

    /// Returns how many requests are done.
    #[inline(never)]
    fn run_batch<'a>(
        &mut self,
        requests: impl Iterator<Item = (Args<'a>, Repeats)>,
        reply: &mut Reply,
        output_limit: usize,
    ) -> usize {
        let mut known = ArrayVec::new();
        let unknown = resolve_batch(self.client.catalog, requests, &mut known);
        if known.is_empty() && unknown.is_none() {
            return 0;
        }
        self.run_resolved(&mut known, unknown, reply, output_limit)
    }

    /// A request that has no row is answered only if it comes first.
    #[inline(never)]
    fn run_resolved(
        &mut self,
        known: &mut [Resolved],
        unknown: Option<Args>,
        reply: &mut Reply,
        output_limit: usize,
    ) -> usize {
        let node = self.client.node;
        let is_pipeline = known.len() >= WORTH_OVERLAPPING;
        let started = node.clock.ticks();
        self.client.tick = started;
        let looks_ahead = is_pipeline && trials::looks_ahead(node.clock.nanoseconds(0, started));
        self.client.stats = node.stats.own();
        self.context.settings.now = unix_millis();
        let mut window = self.window;
        let done = self.with_batch(|batch| match unknown {
            Some(request) if known.is_empty() => {
                batch.run_unknown(request, reply);
                1
            }
            _ => {
                batch.output_limit = output_limit;
                let done = run_known(batch, known, window, looks_ahead, reply);
                batch.client.count_lookups(&mut batch.keys);
                window.adapt(batch.keys.has_met_busy_lock());
                done
            }
        });
        self.window = window;
        if is_pipeline && done == known.len() {
            trials::note_batch(done, node.clock.nanoseconds(started, self.client.tick));
        }
        if done > 0 {
            self.last_command = known.get(done - 1).map(|resolved| resolved.command);
        }
        self.commands += done as u64;
        done
    }

    /// Whatever locks `work` takes are given up after it.
    #[inline(always)]
    fn with_batch<R>(&mut self, work: impl FnOnce(&mut Batch) -> R) -> R {
        let mut scope = Scope::default();
        work(&mut Batch {
            keys: LockedKeys::new(&self.client.node.keyspace, &mut scope, &mut self.context),
            output_limit: usize::MAX,
            time_read_at: self.client.tick,
            tries_streaks: true,
            has_room: true,
            client: &mut self.client,
            handlers: self.handlers,
            turn: &mut self.turn,
        })
    }

    /// Ends a blocked command, and returns its reply if it has been served.
    pub fn stop_blocking(&mut self, waiter: &Waiter) -> Result<Option<Reply>, Obstacle> {
        self.with_batch(|batch| {
            batch.relock(waiter.scope())?;
            Ok(batch.keys.remove_waiter(waiter))
        })
    }

    pub fn count_unblocked(&mut self, blocking: &Blocking, answer: &[u8]) {
        // The task may have moved to another thread while it waited.
        self.client.stats = self.client.node.stats.own();
        count_unblocked(&self.client, blocking, answer);
    }

    pub fn describe(&self, info: &mut ClientInfo) {
        self.client.describe(&self.context.settings, info);
        info.last_command = self.last_command.map(|command| command.name);
        info.traffic.commands = self.commands;
    }

    /// Lets go of watches and subscriptions.
    pub fn release(&mut self) -> Result<(), Obstacle> {
        self.client.stop_listening();
        self.with_batch(|batch| batch.unwatch())
    }
}

/// Answers what a glance can, and then fetches for a piece of the rest and runs that. It goes on so while that is
/// quick. Returns how many are done.
#[inline(always)]
fn run_known(
    batch: &mut Batch,
    known: &mut [Resolved],
    window: Window,
    looks_ahead: bool,
    reply: &mut Reply,
) -> usize {
    let started = batch.time_read_at;
    let mut done = 0;
    loop {
        let answered = batch.run_glances(&known[done..], window, looks_ahead, reply);
        done += answered;
        let end = known.len().min(done + PIECE);
        let piece = &mut known[done..end];
        if answered > 0 && !batch.goes_on(piece, reply) {
            return done;
        }
        if looks_ahead && piece.len() >= WORTH_OVERLAPPING {
            let node = batch.client.node;
            prefetch(&node.keyspace, batch.keys.settings.db_index, window, piece);
            batch.client.tick = node.clock.ticks();
        }
        done += batch.run(piece, reply);
        if done < end
            || end == known.len()
            || !batch.goes_on(&[], reply)
            || batch.time_read_at != started
        {
            return done;
        }
    }
}
