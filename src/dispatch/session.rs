//! A client as its connection sees it.

use std::sync::Arc;

use arrayvec::ArrayVec;

use super::batch::Batch;
use super::call::Handler;
use super::client_state::{ClientState, Origin};
use super::execute::count_unblocked;
use super::interruption::{Blocking, Interruption};
use super::lookahead::{Window, prefetch};
use super::spec::{Command, Resolved};
use super::table::CommandTable;
use crate::clients::{ClientHandle, ClientInfo};
use crate::config::Config;
use crate::journal::Mark;
use crate::keyspace::{KeyContext, LockedKeys, Obstacle, Scope, Turn, Waiter};
use crate::node::Node;
use crate::resp::{BATCH, BatchWords, Limits, Reply, Requests};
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

    /// Runs the requests that are ready, until the reply is longer than `output_limit`.
    #[inline(never)]
    pub fn run(
        &mut self,
        requests: &mut Requests,
        reply: &mut Reply,
        output_limit: usize,
    ) -> Option<Box<Interruption>> {
        let node = self.client.node;
        let mut words = BatchWords::default();
        let mut known = ArrayVec::<_, BATCH>::new();
        let mut unknown = None;
        for request in requests.ready(&mut words) {
            let Some(command) = self.client.catalog.resolve(request) else {
                unknown = Some(request);
                break;
            };
            known.push(Resolved::new(command, request));
        }
        let db = self.context.settings.db_index;
        prefetch(&node.keyspace, db, self.window, &mut known);
        self.client.stats = node.stats.own();
        self.client.tick = node.clock.ticks();
        self.context.settings.now = unix_millis();
        let mut window = self.window;
        let done = self.with_batch(|batch| match unknown {
            Some(request) if known.is_empty() => {
                batch.run_unknown(request, reply);
                1
            }
            _ => {
                let done = batch.run(&known, reply, output_limit);
                batch.client.count_lookups(&mut batch.keys);
                window.adapt(batch.keys.has_met_busy_lock());
                done
            }
        });
        self.window = window;
        if done > 0 {
            self.last_command = known.get(done - 1).map(|resolved| resolved.command);
        }
        drop(known);
        drop(words);
        requests.take(done);
        self.commands += done as u64;
        self.client.interruption.take()
    }

    /// Whatever locks `work` takes are given up after it.
    #[inline(always)]
    fn with_batch<R>(&mut self, work: impl FnOnce(&mut Batch) -> R) -> R {
        let mut scope = Scope::default();
        work(&mut Batch {
            keys: LockedKeys::new(&self.client.node.keyspace, &mut scope, &mut self.context),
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
