//! Running a client's requests.

use std::sync::Arc;

use arrayvec::ArrayVec;

use super::admission::{Admission, admit, refresh};
use super::call::{invoke, write_error};
use super::caller::{BlockedPop, Caller, Interruption, Origin, Replies};
use super::catalog::{Catalog, left_out};
use super::error::CommandError;
use super::lookahead::prefetch;
use super::row::{Command, Flags};
use crate::config::Config;
use crate::journal::Mark;
use crate::keyspace::{Key, Ledger, Scope};
use crate::resp::{Args, BATCH, Limits, OwnedArgs, Reply, Requests};
use crate::state::{Client, Count, Profile, State};
use crate::system::unix_millis;

/// A command that took this many clock ticks, a fraction of a millisecond, has outdated the time.
const OUTDATING_TICKS: u64 = 200_000;
/// A request with this many arguments takes about a millisecond.
const MANY_WORDS: usize = 10_000;

pub struct Session {
    caller: Caller,
    ledger: Ledger,
    last_command: Option<&'static Command>,
    commands: u64,
}

impl Session {
    pub fn new(state: &'static State, catalog: &'static Catalog, client: Arc<Client>) -> Self {
        Self {
            caller: Caller::new(state, catalog, client, Origin::Client),
            ledger: Ledger::default(),
            last_command: None,
            commands: 0,
        }
    }

    pub fn config(&mut self) -> &Config {
        refresh(&mut self.caller, &mut self.ledger);
        &self.caller.config
    }

    pub fn limits(&mut self) -> Limits {
        Limits {
            max_bulk: self.config().proto_max_bulk_len.0,
            authenticated: !self.caller.needs_password(),
        }
    }

    /// The end of its latest write in the journal.
    pub fn mark(&self) -> Mark {
        self.ledger.mark
    }

    pub fn commands(&self) -> u64 {
        self.commands
    }

    pub fn queued_bytes(&self) -> usize {
        self.caller
            .transaction
            .as_ref()
            .map_or(0, |transaction| transaction.memory)
    }

    pub fn wants_replies(&self) -> bool {
        self.caller.replies != Replies::Off
    }

    /// Runs the requests that are ready, until the reply is longer than `output_limit`.
    #[inline(never)]
    pub fn run(
        &mut self,
        requests: &mut Requests,
        reply: &mut Reply,
        output_limit: usize,
    ) -> Option<Box<Interruption>> {
        let (state, catalog) = (self.caller.state, self.caller.catalog);
        let mut batch = ArrayVec::<_, BATCH>::new();
        for request in requests.ready() {
            batch.push((catalog.resolve(request), request));
        }
        if self.caller.transaction.is_none() {
            prefetch(&state.keyspace, self.ledger.db, &batch);
        }
        (self.caller.tally, self.caller.tick, self.ledger.now) =
            (state.stats.own(), state.clock.raw(), unix_millis());
        let (mut done, mut time_read_at) = (0, self.caller.tick);
        for &(command, request) in &batch {
            self.caller.client.collect_mail(reply);
            let has_run = match self.caller.replies {
                Replies::On => self.run_one(command, request, reply),
                _ => self.run_muted(command, request, reply),
            };
            if !has_run {
                self.caller.interrupt(Interruption::Retry);
                break;
            }
            (done, self.last_command) = (done + 1, command);
            if self.caller.interruption.is_some() || reply.len() > output_limit {
                break;
            }
            if self.caller.tick.wrapping_sub(time_read_at) > OUTDATING_TICKS {
                (time_read_at, self.ledger.now) = (self.caller.tick, unix_millis());
            }
        }
        drop(batch);
        requests.take(done);
        self.commands += done as u64;
        self.caller.interruption.take()
    }

    #[cold]
    fn run_muted(
        &mut self,
        command: Option<&'static Command>,
        request: Args,
        reply: &mut Reply,
    ) -> bool {
        let (mode, mut muted) = (self.caller.replies, Reply::new(reply.protocol));
        if mode == Replies::SkipNext {
            self.caller.replies = Replies::On;
        }
        self.caller.insists = false;
        let has_run = self.run_one(command, request, &mut muted);
        if !has_run {
            self.caller.replies = mode;
        }
        reply.protocol = muted.protocol;
        if self.caller.insists {
            reply.raw(&muted.into_bytes());
        }
        has_run
    }

    /// Returns `false` if the request has to be tried again later.
    #[inline(always)]
    fn run_one(
        &mut self,
        command: Option<&'static Command>,
        request: Args,
        reply: &mut Reply,
    ) -> bool {
        let Some(command) = command else {
            self.refuse_unknown(request, reply);
            return true;
        };
        let (state, caller, ledger) = (self.caller.state, &mut self.caller, &mut self.ledger);
        loop {
            refresh(caller, ledger);
            match admit(caller, ledger, command, request, reply.protocol) {
                Ok(Admission::Now) => {}
                Ok(Admission::Later) => return false,
                Err(error) => {
                    self.refuse(command, error, reply);
                    return true;
                }
            }
            if let Some(transaction) = caller
                .transaction
                .as_mut()
                .filter(|_| !command.is(Flags::UNQUEUED))
            {
                let owned = OwnedArgs::from_iter(request);
                transaction.flags |= command.flags;
                transaction.needs_data |= !command.flags.contains(Flags::LOADING | Flags::STALE);
                transaction.memory += owned.memory();
                transaction.queue.push((command, owned));
                reply.raw(b"+QUEUED\r\n");
                return true;
            }
            let mut scope = Scope::default();
            scope.may_unlock = true;
            caller.widen(&mut scope, command, request);
            let Ok(mut db) = state.keyspace.lock(&scope, ledger) else {
                return false;
            };
            // Pauses and changes of role take every lock, so with these locks this check is final.
            if state.conditions.get() == caller.conditions {
                if request.len() < MANY_WORDS {
                    _ = invoke(command, request, &mut db, reply, caller);
                } else {
                    _ = tokio::task::block_in_place(|| {
                        invoke(command, request, &mut db, reply, caller)
                    });
                }
                state.settle(&mut db, &caller.config);
                return true;
            }
        }
    }

    #[cold]
    fn refuse_unknown(&mut self, request: Args, reply: &mut Reply) {
        let (caller, name) = (&mut self.caller, request.get(0).unwrap_or_default());
        if name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:") {
            tracing::warn!(
                "Closed {}, which sent an HTTP request. A web page may be attacking this server",
                caller.client.socket.address
            );
            return caller.interrupt(Interruption::Close);
        }
        if let Some(name) = left_out(name) {
            caller.state.stats.note_unsupported(name);
        }
        if let Some(transaction) = &mut caller.transaction {
            transaction.has_failed = true;
        }
        write_error(reply, caller, caller.catalog.unknown(request));
    }

    #[cold]
    fn refuse(&mut self, command: &Command, error: CommandError, reply: &mut Reply) {
        self.caller.tally.count(command.id, Count::Rejected, 1);
        if command.is(Flags::EXECUTES) {
            self.caller.transaction = None;
            self.unwatch();
            let reason = error.to_string();
            let text = format!(
                "EXECABORT Transaction discarded because of: {}",
                reason.trim_start_matches("ERR ")
            );
            write_error(reply, &self.caller, text);
            return;
        }
        if let Some(transaction) = &mut self.caller.transaction {
            transaction.has_failed = true;
        }
        write_error(reply, &self.caller, error);
    }

    /// A slow script may have the shards. The watches then stay until the client next unwatches.
    fn unwatch(&mut self) -> bool {
        let mut scope = Scope::default();
        self.caller.add_watched(&mut scope);
        self.caller
            .state
            .keyspace
            .lock(&scope, &mut self.ledger)
            .map(|mut db| self.caller.unwatch(&mut db))
            .is_ok()
    }

    /// Ends a blocked pop. If it has been served, writes the reply and returns `true`.
    pub fn end_pop(&mut self, pop: &BlockedPop, reply: &mut Reply) -> bool {
        let (keyspace, mut scope) = (&self.caller.state.keyspace, Scope::default());
        pop.waiter
            .keys
            .iter()
            .for_each(|name| scope.add(Key::new(name)));
        let Some(popped) =
            keyspace.with_locks(&scope, &mut self.ledger, |db| db.remove_waiter(&pop.waiter))
        else {
            return false;
        };
        // The writer that served it has journalled the pop by now.
        self.ledger.mark = keyspace.journal.mark();
        (pop.write)(reply, &popped);
        true
    }

    pub fn describe(&self, profile: &mut Profile) {
        self.caller.describe(&self.ledger, profile);
        profile.last_command = self.last_command.map(|command| command.name);
        profile.traffic.commands = self.commands;
    }

    /// Lets go of watches and subscriptions. Returns `false` if that has to be tried again later.
    pub fn release(&mut self) -> bool {
        self.caller.stop_listening();
        self.unwatch()
    }
}
