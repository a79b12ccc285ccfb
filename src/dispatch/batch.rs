//! Running the requests that have arrived together, one after another.

use tokio::task::block_in_place;

use super::admission::admit;
use super::call::Handler;
use super::client_state::{ClientState, Replies};
use super::error::{Failure, Outcome};
use super::execute::{invoke, note_unknown, write_error};
use super::interruption::{Delay, Interruption};
use super::locking::add_to_scope;
use super::lookahead::keep_ahead;
use super::scripts::flags_of;
use super::spec::{Command, Flags, MANY_WORDS, Resolved};
use crate::keyspace::{LockedKeys, Obstacle, Scope, Turn};
use crate::metrics::Count;
use crate::resp::{Args, Reply};
use crate::system::unix_millis;

/// Commands that took this many clock ticks, a fraction of a millisecond, have outdated the time.
const OUTDATING_TICKS: u64 = 200_000;

pub struct Batch<'a> {
    pub client: &'a mut ClientState,
    pub handlers: &'static [Handler],
    pub keys: LockedKeys<'a>,
    /// What the client has gained by waiting for the first request.
    pub turn: &'a mut Option<Box<Turn<'static>>>,
    /// It stops once the reply is longer than this.
    pub output_limit: usize,
    /// The clock's reading when the time was last read.
    pub time_read_at: u64,
    /// Until one of them has left a request to its handler.
    pub tries_streaks: bool,
    /// Until memory or the log has been found short of room.
    pub has_room: bool,
}

impl Batch<'_> {
    /// Runs requests until the client is interrupted or the reply is too long, and returns how many
    /// are done.
    #[inline(always)]
    pub fn run(&mut self, requests: &[Resolved], reply: &mut Reply) -> usize {
        let mut rest = requests;
        while let Some(first) = rest.first() {
            self.client.refresh(self.keys.settings);
            let done = if first.is_simple() && self.is_way_clear() && self.has_room_for_one(first) {
                self.run_simple(rest, reply)
            } else {
                self.run_first(rest, reply)
            };
            rest = &rest[done..];
            if !self.goes_on(rest, reply) {
                break;
            }
        }
        requests.len() - rest.len()
    }

    /// Prepares for the next of these, unless it has to stop. Neighbours on one key run under one lock.
    #[inline(always)]
    pub(super) fn goes_on(&mut self, rest: &[Resolved], reply: &Reply) -> bool {
        if self.client.interruption.is_some() || reply.len() > self.output_limit {
            return false;
        }
        if !rest.first().is_some_and(|next| next.repeats_key) {
            self.keys.unlock();
        }
        if self.client.tick.wrapping_sub(self.time_read_at) > OUTDATING_TICKS {
            self.read_time();
        }
        true
    }

    #[cold]
    fn read_time(&mut self) {
        self.keys.unlock();
        self.time_read_at = self.client.tick;
        self.keys.settings.now = unix_millis();
    }

    #[cold]
    pub(super) fn delay(&mut self, delay: Delay) {
        self.client.interrupt(Interruption::Delay(delay));
    }

    /// Runs the first request, or the transaction that it starts, and returns how many are done.
    #[inline(always)]
    fn run_first(&mut self, requests: &[Resolved], reply: &mut Reply) -> usize {
        let resolved = &requests[0];
        keep_ahead(&self.client.node.keyspace, requests);
        self.client.handle.collect_mail(reply);
        if resolved.command.is(Flags::STARTS_QUEUE)
            && let Some(done) = self.run_whole_transaction(requests, reply)
        {
            return done;
        }
        let outcome = match self.client.replies {
            Replies::On => self.run_one(resolved, reply),
            _ => self.muted(reply, |batch, reply| batch.run_one(resolved, reply)),
        };
        if let Err(delay) = outcome {
            self.delay(delay);
            return 0;
        }
        if self.turn.is_some() {
            *self.turn = None;
            self.keys.pending.permit = None;
        }
        1
    }

    /// Answers a request that has no row.
    #[cold]
    pub fn run_unknown(&mut self, request: Args, reply: &mut Reply) {
        self.client.handle.collect_mail(reply);
        if self.client.replies == Replies::On {
            return self.refuse_unknown(request, reply);
        }
        _ = self.muted(reply, |batch, reply| {
            batch.refuse_unknown(request, reply);
            Ok(())
        });
    }

    /// Runs a request for a client that has turned replies off.
    #[cold]
    fn muted(
        &mut self,
        reply: &mut Reply,
        run: impl FnOnce(&mut Self, &mut Reply) -> Result<(), Delay>,
    ) -> Result<(), Delay> {
        let mode = self.client.replies;
        if mode == Replies::SkipNext {
            self.client.replies = Replies::On;
        }
        self.client.force_reply = false;
        let mut muted = Reply::new(reply.protocol);
        if let Err(delay) = run(self, &mut muted) {
            self.client.replies = mode;
            return Err(delay);
        }
        self.client.is_muted = self.client.interruption.is_some();
        reply.protocol = muted.protocol;
        if self.client.force_reply {
            reply.raw(muted.flatten());
        }
        Ok(())
    }

    #[inline(always)]
    fn run_one(&mut self, resolved: &Resolved, reply: &mut Reply) -> Result<(), Delay> {
        let command = resolved.command;
        loop {
            let client = &mut *self.client;
            match admit(
                client,
                &mut self.keys,
                command,
                resolved.request,
                reply.protocol,
            ) {
                Ok(None) => {}
                Ok(Some(delay)) => return Err(delay),
                Err(error) => {
                    self.refuse(command, error, reply);
                    return Ok(());
                }
            }
            if client.transaction.is_some() && !command.is(Flags::UNQUEUED) {
                let flags = flags_of(client, command, resolved.request);
                client
                    .transaction
                    .get_or_insert_default()
                    .push(resolved, flags);
                reply.queued();
                return Ok(());
            }
            self.lock(resolved, self.is_patient())
                .map_err(Delay::Keys)?;
            // Pauses and changes of role take every lock, so with these locks this check is final.
            if self.client.node.conditions.get() == self.client.conditions {
                break;
            }
            self.keys.unlock();
            self.client.refresh(self.keys.settings);
        }
        if self.keys.has_waited() {
            self.client.tick = self.client.node.clock.ticks();
        }
        if self.turn.is_some() {
            self.use_turn(command);
        }
        let outcome = if resolved.request.len() < MANY_WORDS {
            invoke(self.handlers, resolved, &mut self.keys, reply, self.client)
        } else {
            self.invoke_long(resolved, reply)
        };
        self.conclude(outcome)
    }

    /// Ends the transaction of a command that has been invoked.
    #[inline(always)]
    pub(super) fn conclude(&mut self, outcome: Outcome) -> Result<(), Delay> {
        self.client
            .node
            .commit_and_notify(&mut self.keys, &self.client.config);
        if self.client.must_save {
            self.save_now();
        }
        match outcome {
            Ok(()) => Ok(()),
            Err(error) => delay_for(error),
        }
    }

    #[inline(always)]
    fn is_patient(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| turn.is_patient)
    }

    #[inline(always)]
    pub(super) fn lock(&mut self, resolved: &Resolved, is_patient: bool) -> Result<(), Obstacle> {
        match resolved.only_key() {
            Some(key) if resolved.command.is(Flags::LOCKS_TO_WRITE) => {
                self.keys.lock_to_write(key, &resolved.sighting, is_patient)
            }
            Some(key) if resolved.command.is(Flags::READONLY) => {
                self.keys.lock_to_read(key, &resolved.sighting, is_patient)
            }
            _ => self.keys.lock_command(is_patient, |scope| {
                add_to_scope(scope, self.client, resolved)
            }),
        }
    }

    #[cold]
    fn use_turn(&mut self, command: &Command) {
        if let Some(turn) = self.turn {
            self.keys.pending.permit = turn.permit.take();
            if !command.is(Flags::VISITS_SHARDS) {
                **turn = Turn::default();
            }
        }
    }

    #[cold]
    fn invoke_long(&mut self, resolved: &Resolved, reply: &mut Reply) -> Outcome {
        block_in_place(|| invoke(self.handlers, resolved, &mut self.keys, reply, self.client))
    }

    fn refuse_unknown(&mut self, request: Args, reply: &mut Reply) {
        let client = &mut *self.client;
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
    fn refuse(&mut self, command: &Command, error: Failure, reply: &mut Reply) {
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
            return write_error(reply, self.client, text);
        }
        if let Some(transaction) = &mut self.client.transaction {
            transaction.has_failed = true;
        }
        write_error(reply, self.client, error);
    }

    /// Takes locks for something other than a request.
    pub fn relock(&mut self, scope: Scope) -> Result<(), Obstacle> {
        self.keys.relock(scope, self.is_patient())?;
        *self.turn = None;
        Ok(())
    }

    pub fn unwatch(&mut self) -> Result<(), Obstacle> {
        let mut scope = Scope::default();
        if let Some(watched) = &self.client.watched {
            watched.add_to_scope(&mut scope);
        }
        self.relock(scope)?;
        self.client.unwatch(&mut self.keys);
        Ok(())
    }

    /// Replaces the snapshot before the reply, and any that is being written. It has every shard.
    #[cold]
    fn save_now(&mut self) {
        self.client.must_save = false;
        let persistence = &self.client.node.persistence;
        block_in_place(|| {
            persistence.saving.cancel();
            let task = persistence.begin_save(&self.keys, &self.client.config);
            self.keys.unlock();
            // A failure is logged, and stops further writes as that of any save does.
            _ = task.map(|task| task.run());
        });
        self.client.node.recompute_conditions();
    }
}

/// Any other error has been written as the reply.
#[cold]
fn delay_for(error: Failure) -> Result<(), Delay> {
    error
        .into_obstacle()
        .map_or(Ok(()), |obstacle| Err(Delay::Keys(obstacle)))
}
