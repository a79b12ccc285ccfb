//! What one client has set up, and what a command can ask of its connection.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::catalog::Catalog;
use super::row::{Command, Extent, Flags};
use crate::config::{Allowed, Config};
use crate::journal::Mark;
use crate::keyspace::{Access, Key, Ledger, Popped, Scope, Waiter, Watch};
use crate::resp::{Args, OwnedArgs, Reply};
use crate::state::{Client, Condition, Introduction, Profile, Reach, State, Tally, Topic};

/// A reason for the connection to stop running requests.
pub enum Interruption {
    /// Send the replies so far, and close.
    Close,
    /// The next request cannot run yet.
    Retry,
    Pop(BlockedPop),
    Wait(Waiting),
    /// The client is a replica from here on.
    Sync(SyncRequest),
}

pub struct BlockedPop {
    pub waiter: Arc<Waiter>,
    pub timeout: Option<Duration>,
    pub(super) write: fn(&mut Reply, &Popped),
}

/// `WAIT`, or with `local` set, `WAITAOF`.
pub struct Waiting {
    pub mark: Mark,
    pub local: Option<bool>,
    pub replicas: i64,
    pub timeout: Option<Duration>,
}

impl Waiting {
    /// Whether the local log has the writes, and how many replicas do.
    fn progress(&self, state: &State) -> (bool, usize) {
        let log = &state.persistence.log;
        let reached = |offset: Option<u64>| offset.is_some_and(|offset| offset >= self.mark.stream);
        let replicas = state.links.count_replicas(|replica| {
            reached(if self.local.is_some() {
                replica.synced
            } else {
                Some(replica.applied)
            })
        });
        (log.is_attached() && log.synced() >= self.mark.log, replicas)
    }

    pub fn is_over(&self, state: &State) -> bool {
        let (is_synced, replicas) = self.progress(state);
        (is_synced || self.local != Some(true)) && replicas as i64 >= self.replicas
    }

    pub fn answer(&self, state: &State, reply: &mut Reply) {
        let (is_synced, replicas) = self.progress(state);
        if self.local.is_some() {
            reply.array(2);
            reply.integer(is_synced);
        }
        reply.integer(replicas);
    }
}

pub struct SyncRequest {
    pub introduction: Introduction,
    /// From `PSYNC`: a history's id, and the offset of the first byte wanted.
    pub resume: Option<(Vec<u8>, i64)>,
}

#[derive(Default)]
pub struct Transaction {
    pub queue: Vec<(&'static Command, OwnedArgs)>,
    pub flags: Flags,
    /// Whether some command in it needs current data.
    pub needs_data: bool,
    pub memory: usize,
    pub has_failed: bool,
}

#[derive(Default)]
pub struct Watched {
    pub watch: Watch,
    pub keys: BTreeSet<(usize, Vec<u8>)>,
    /// When the first of the keys expires.
    pub deadline: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Replies {
    On,
    Off,
    SkipNext,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Client,
    /// A log or a primary, whose commands were checked when they first ran.
    Stream,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Nesting {
    None,
    Transaction,
    Script,
}

pub struct Caller {
    pub state: &'static State,
    pub catalog: &'static Catalog,
    pub client: Arc<Client>,
    pub origin: Origin,
    /// The configuration as of `conditions`.
    pub config: Arc<Config>,
    pub conditions: Condition,
    pub tally: &'static Tally,
    /// The clock's reading at the end of the latest command.
    pub tick: u64,
    pub nesting: Nesting,
    pub is_authenticated: bool,
    /// Whether memory was full when the current command was admitted.
    pub is_out_of_memory: bool,
    pub transaction: Option<Box<Transaction>>,
    pub watched: Option<Box<Watched>>,
    pub subscriptions: [BTreeSet<Vec<u8>>; 3],
    pub replies: Replies,
    /// Whether the current reply goes out even if replies are off.
    pub insists: bool,
    pub introduction: Option<Box<Introduction>>,
    pub interruption: Option<Box<Interruption>>,
}

impl Caller {
    pub fn new(
        state: &'static State,
        catalog: &'static Catalog,
        client: Arc<Client>,
        origin: Origin,
    ) -> Self {
        let config = state.config();
        Self {
            state,
            catalog,
            client,
            origin,
            is_authenticated: config.requirepass.is_empty(),
            config,
            // No real word has every bit set, so the first command reads the real one.
            conditions: Condition::from_bits_retain(u64::MAX),
            tally: state.stats.own(),
            tick: 0,
            nesting: Nesting::None,
            is_out_of_memory: false,
            transaction: None,
            watched: None,
            subscriptions: Default::default(),
            replies: Replies::On,
            insists: false,
            introduction: None,
            interruption: None,
        }
    }

    pub fn interrupt(&mut self, interruption: Interruption) {
        self.interruption = Some(Box::new(interruption));
    }

    /// A replica's data changes only as its primary says.
    pub fn takes_writes(&self) -> bool {
        self.origin == Origin::Stream || !self.conditions.contains(Condition::REPLICA)
    }

    pub fn is_allowed(&self, allowed: Allowed) -> bool {
        allowed == Allowed::Yes
            || (allowed == Allowed::Local && self.client.socket.reach != Reach::Remote)
    }

    pub fn may_block(&self) -> bool {
        self.origin == Origin::Client && self.nesting == Nesting::None
    }

    #[inline]
    pub fn needs_password(&self) -> bool {
        !self.is_authenticated && !self.config.requirepass.is_empty()
    }

    #[inline]
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions.iter().any(|names| !names.is_empty())
    }

    /// Adds what a request has to lock.
    #[inline(always)]
    pub fn widen(&self, scope: &mut Scope, command: &Command, request: Args) {
        scope.writes |= command.is(Flags::LOCKS_TO_WRITE);
        scope.may_unlock &= !command.is(Flags::NESTS);
        match command.keys {
            [keys]
                if keys.extent == Extent::Fixed(1)
                    && !command.is(Flags::WHOLE)
                    && let Some(name) = request.get(keys.start) =>
            {
                scope.add(Key::new(name))
            }
            _ => self.widen_to_many(scope, command, request),
        }
    }

    fn widen_to_many(&self, scope: &mut Scope, command: &Command, request: Args) {
        if command.is(Flags::WHOLE) {
            return scope.add_everything();
        }
        for keys in command.keys {
            keys.of(request).for_each(|name| scope.add(Key::new(name)));
        }
        if command.is(Flags::UNWATCHES) {
            self.add_watched(scope);
        }
        if let Some(transaction) = self
            .transaction
            .as_ref()
            .filter(|_| command.is(Flags::EXECUTES))
        {
            transaction
                .queue
                .iter()
                .for_each(|(command, request)| self.widen(scope, command, request.args()));
        }
    }

    pub fn add_watched(&self, scope: &mut Scope) {
        self.watched
            .iter()
            .flat_map(|watched| &watched.keys)
            .for_each(|(_, name)| scope.add(Key::new(name)));
    }

    /// Stops watching, and says whether every watched key is as it was.
    pub fn unwatch(&mut self, db: &mut Access) -> bool {
        self.watched.take().is_none_or(|watched| {
            watched
                .keys
                .iter()
                .for_each(|(_, name)| db.unwatch(Key::new(name), &watched.watch));
            !watched.watch.is_spoiled()
                && watched.deadline.is_none_or(|deadline| db.now() <= deadline)
        })
    }

    pub fn describe(&self, ledger: &Ledger, profile: &mut Profile) {
        (profile.db, profile.no_touch) = (ledger.db, ledger.no_touch);
        profile.last_active = profile.last_active.max(ledger.now);
        profile.subscriptions = self.subscriptions.each_ref().map(BTreeSet::len);
        profile.queued = self
            .transaction
            .as_ref()
            .map(|transaction| (transaction.queue.len(), transaction.memory));
        profile.watched = self
            .watched
            .as_ref()
            .map_or(0, |watched| watched.keys.len());
    }

    /// Leaves every channel and `MONITOR`, without a word to the client.
    pub fn stop_listening(&mut self) {
        for (topic, names) in Topic::ALL
            .into_iter()
            .zip(std::mem::take(&mut self.subscriptions))
        {
            names
                .iter()
                .for_each(|name| self.state.channels.unsubscribe(topic, name, &self.client));
        }
        if self.state.conditions.get().contains(Condition::MONITORED) {
            self.state.set_monitor(&self.client, false);
        }
    }
}
