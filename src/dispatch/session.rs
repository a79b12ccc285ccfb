//! Running a client's requests.

use std::sync::Arc;

use arrayvec::ArrayVec;
use tokio::task::block_in_place;

use super::admission::admit;
use super::call::Handler;
use super::client_state::{ClientState, Origin, Replies};
use super::error::CommandError;
use super::execute::{invoke, note_unknown, write_error};
use super::interruption::{Delay, Interruption};
use super::locking::add_to_scope;
use super::lookahead::prefetch;
use super::scripts::flags_of;
use super::spec::{Command, Flags};
use super::table::CommandTable;
use crate::clients::{ClientHandle, ClientInfo};
use crate::config::Config;
use crate::journal::Mark;
use crate::keyspace::{KeyContext, LockedKeys, Obstacle, Scope, Turn, Waiter};
use crate::metrics::Count;
use crate::node::Node;
use crate::resp::{Args, BATCH, Limits, Reply, Requests};
use crate::system::unix_millis;

/// A command that took this many clock ticks, a fraction of a millisecond, has outdated the time.
const OUTDATING_TICKS: u64 = 200_000;
/// A request with this many arguments takes about a millisecond.
const MANY_WORDS: usize = 10_000;

pub struct Session {
    client: ClientState,
    handlers: &'static [Handler],
    context: KeyContext,
    /// What it has gained by waiting for its next request.
    pub turn: Option<Box<Turn<'static>>>,
    /// Whether the latest command's answer is unwanted, should it come later.
    is_muted: bool,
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
            turn: None,
            is_muted: false,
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

    /// The end of its latest write in the journal.
    pub fn mark(&self) -> Mark {
        self.context.pending.mark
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
        !std::mem::take(&mut self.is_muted)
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
        let mut batch = ArrayVec::<_, BATCH>::new();
        for request in requests.ready() {
            batch.push((self.client.catalog.resolve(request), request));
        }
        prefetch(&node.keyspace, self.context.settings.db_index, &batch);
        self.client.stats = node.stats.own();
        self.client.tick = node.clock.raw();
        self.context.settings.now = unix_millis();
        let mut time_read_at = self.client.tick;
        let mut done = 0;
        for &(command, request) in &batch {
            self.client.handle.collect_mail(reply);
            let outcome = match self.client.replies {
                Replies::On => self.run_one(command, request, reply),
                _ => self.run_muted(command, request, reply),
            };
            if let Err(delay) = outcome {
                self.client.interrupt(Interruption::Delay(delay));
                break;
            }
            if self.turn.is_some() {
                self.turn = None;
                self.context.pending.permit = None;
            }
            done += 1;
            self.last_command = command;
            if self.client.interruption.is_some() || reply.len() > output_limit {
                break;
            }
            if self.client.tick.wrapping_sub(time_read_at) > OUTDATING_TICKS {
                time_read_at = self.client.tick;
                self.context.settings.now = unix_millis();
            }
        }
        drop(batch);
        requests.take(done);
        self.commands += done as u64;
        self.client.interruption.take()
    }

    #[cold]
    fn run_muted(
        &mut self,
        command: Option<&'static Command>,
        request: Args,
        reply: &mut Reply,
    ) -> Result<(), Delay> {
        let mode = self.client.replies;
        if mode == Replies::SkipNext {
            self.client.replies = Replies::On;
        }
        self.client.force_reply = false;
        let mut muted = Reply::new(reply.protocol);
        if let Err(delay) = self.run_one(command, request, &mut muted) {
            self.client.replies = mode;
            return Err(delay);
        }
        self.is_muted = self.client.interruption.is_some();
        reply.protocol = muted.protocol;
        if self.client.force_reply {
            reply.raw(muted.flatten());
        }
        Ok(())
    }

    #[inline(always)]
    fn run_one(
        &mut self,
        command: Option<&'static Command>,
        request: Args,
        reply: &mut Reply,
    ) -> Result<(), Delay> {
        let Some(command) = command else {
            self.refuse_unknown(request, reply);
            return Ok(());
        };
        let client = &mut self.client;
        let node = client.node;
        loop {
            client.refresh(&mut self.context.settings);
            match admit(client, &mut self.context, command, request, reply.protocol) {
                Ok(None) => {}
                Ok(Some(delay)) => return Err(delay),
                Err(error) => {
                    self.refuse(command, error, reply);
                    return Ok(());
                }
            }
            if client.transaction.is_some() && !command.is(Flags::UNQUEUED) {
                let flags = flags_of(client, command, request);
                client
                    .transaction
                    .get_or_insert_default()
                    .push(command, flags, request);
                reply.raw(b"+QUEUED\r\n");
                return Ok(());
            }
            let mut scope = Scope::default();
            scope.may_unlock = true;
            add_to_scope(&mut scope, client, command, request);
            let is_patient = self.turn.as_ref().is_some_and(|turn| turn.is_patient);
            let mut keys = LockedKeys::new(&node.keyspace, &mut scope, &mut self.context);
            keys.take_locks(is_patient).map_err(Delay::Keys)?;
            // Pauses and changes of role take every lock, so with these locks this check is final.
            if node.conditions.get() != client.conditions {
                continue;
            }
            if keys.has_waited() {
                client.tick = node.clock.raw();
            }
            if let Some(turn) = &mut self.turn {
                keys.pending.permit = turn.permit.take();
                if !command.is(Flags::VISITS_SHARDS) {
                    **turn = Turn::default();
                }
            }
            let handlers = self.handlers;
            let outcome = if request.len() < MANY_WORDS {
                invoke(handlers, command, request, &mut keys, reply, client)
            } else {
                block_in_place(|| invoke(handlers, command, request, &mut keys, reply, client))
            };
            node.commit_and_notify(&mut keys, &client.config);
            if client.must_save {
                save_now(client, &mut keys);
            }
            return match outcome {
                Err(CommandError::Postponed(obstacle)) => Err(Delay::Keys(obstacle)),
                _ => Ok(()),
            };
        }
    }

    #[cold]
    fn refuse_unknown(&mut self, request: Args, reply: &mut Reply) {
        let client = &mut self.client;
        let name = request.get(0).unwrap_or_default();
        if name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:") {
            tracing::warn!(
                "Closed {}, which sent an HTTP request. A web page may be attacking this server",
                client.handle.socket.address
            );
            return client.interrupt(Interruption::Close);
        }
        note_unknown(client, request);
        if let Some(transaction) = &mut client.transaction {
            transaction.has_failed = true;
        }
        write_error(reply, client, client.catalog.unknown(request));
    }

    #[cold]
    fn refuse(&mut self, command: &Command, error: CommandError, reply: &mut Reply) {
        self.client.stats.count(command.id, Count::Rejected, 1);
        if command.is(Flags::EXECUTES) {
            self.client.transaction = None;
            if self.unwatch().is_err()
                && let Some(watched) = &mut self.client.watched
            {
                watched.abandon();
            }
            let reason = error.to_string();
            let text = format!(
                "EXECABORT Transaction discarded because of: {}",
                reason.trim_start_matches("ERR ")
            );
            return write_error(reply, &self.client, text);
        }
        if let Some(transaction) = &mut self.client.transaction {
            transaction.has_failed = true;
        }
        write_error(reply, &self.client, error);
    }

    fn with_keys<R>(
        &mut self,
        mut scope: Scope,
        work: impl FnOnce(&mut ClientState, &mut LockedKeys) -> R,
    ) -> Result<R, Obstacle> {
        let is_patient = self.turn.as_ref().is_some_and(|turn| turn.is_patient);
        let mut keys = self
            .client
            .node
            .keyspace
            .lock(&mut scope, &mut self.context, is_patient)?;
        self.turn = None;
        Ok(work(&mut self.client, &mut keys))
    }

    fn unwatch(&mut self) -> Result<(), Obstacle> {
        let mut scope = Scope::default();
        if let Some(watched) = &self.client.watched {
            watched.add_to_scope(&mut scope);
        }
        self.with_keys(scope, |client, keys| _ = client.unwatch(keys))
    }

    /// Ends a blocked command, and returns its reply if it has been served.
    pub fn stop_blocking(&mut self, waiter: &Waiter) -> Result<Option<Reply>, Obstacle> {
        let reply = self.with_keys(waiter.scope(), |_, keys| keys.remove_waiter(waiter))?;
        if reply.is_some() {
            // The writer that served it has journalled its effects by now.
            self.context.pending.mark = self.client.node.keyspace.journal.mark();
        }
        Ok(reply)
    }

    pub fn describe(&self, info: &mut ClientInfo) {
        self.client.describe(&self.context.settings, info);
        info.last_command = self.last_command.map(|command| command.name);
        info.traffic.commands = self.commands;
    }

    /// Lets go of watches and subscriptions.
    pub fn release(&mut self) -> Result<(), Obstacle> {
        self.client.stop_listening();
        self.unwatch()
    }
}

/// Replaces the snapshot before the reply, and any that is being written. `keys` has every shard.
#[cold]
fn save_now(client: &mut ClientState, keys: &mut LockedKeys) {
    client.must_save = false;
    let persistence = &client.node.persistence;
    block_in_place(|| {
        persistence.saving.cancel();
        let task = persistence.begin_save(keys, &client.config);
        keys.unlock();
        // A failure is logged, and stops further writes as that of any save does.
        _ = task.map(|task| task.run());
    });
    client.node.recompute_conditions();
}
