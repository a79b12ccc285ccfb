//! What one client has set up.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::catalog::Catalog;
use super::interruption::Interruption;
use super::transaction::{Transaction, Watched};
use crate::acl::User;
use crate::clients::{ClientHandle, ClientInfo, PeerKind, bytes_of_interest};
use crate::config::{Allowed, Config};
use crate::keyspace::{ClientSettings, LockedKeys};
use crate::metrics::{QUICK, ThreadStats, Total};
use crate::node::{Condition, Node};
use crate::peers::ReplicaCapabilities;
use crate::pubsub::Topic;
use crate::script::Script;
use crate::tracking::{Mode, Tracker};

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

pub struct ClientState {
    pub node: &'static Node,
    pub catalog: &'static Catalog,
    pub handle: Arc<ClientHandle>,
    pub origin: Origin,
    /// The configuration as of `conditions`.
    pub config: Arc<Config>,
    pub conditions: Condition,
    pub stats: &'static ThreadStats,
    /// The clock's reading at the end of the latest command.
    pub tick: u64,
    /// A command that takes less is only counted.
    pub notable_nanoseconds: u64,
    /// For how many more batches its reads go straight to their handlers.
    pub(super) glance_pause: u8,
    pub nesting: Nesting,
    /// The `EXEC` or the script that runs the current command, if that is nested.
    pub outer_command: &'static str,
    /// As of `conditions`, like the next two.
    pub user: Arc<User>,
    /// Whether there is anything that the user may not do.
    pub is_confined: bool,
    /// Whether the server lets clients in without a password.
    is_open: bool,
    pub is_authenticated: bool,
    pub tracker: Option<Arc<Tracker>>,
    /// Whether it has just sent `CLIENT CACHING`.
    pub has_opted: bool,
    /// Whether it has sent `READONLY`.
    pub reads_from_replica: bool,
    /// Whether memory was full when the current command was admitted.
    pub is_out_of_memory: bool,
    pub transaction: Option<Box<Transaction>>,
    /// The buffers of the latest one.
    pub spare_transaction: Option<Box<Transaction>>,
    pub watched: Option<Box<Watched>>,
    pub subscriptions: [BTreeSet<Vec<u8>>; 3],
    subscription_bytes: usize,
    pub replies: Replies,
    /// Whether the current reply goes out even if replies are off.
    pub force_reply: bool,
    /// Whether the latest command's answer is unwanted, should it come later.
    pub is_muted: bool,
    /// The script that it last named, which it will likely name again.
    pub script: Option<Arc<Script>>,
    /// Whether it has asked for a debugger, and so expects its scripts to change nothing.
    pub debugs_scripts: bool,
    /// Whether a snapshot has to be on the disk before the current reply.
    pub must_save: bool,
    /// Whether it has run a command that only Tallybit is sure to know.
    pub has_run_native: bool,
    pub capabilities: Option<Box<ReplicaCapabilities>>,
    pub interruption: Option<Box<Interruption>>,
}

impl ClientState {
    pub fn new(
        node: &'static Node,
        catalog: &'static Catalog,
        handle: Arc<ClientHandle>,
        origin: Origin,
    ) -> Self {
        // A certificate may have named its user already.
        let certified = handle
            .info
            .lock()
            .user
            .as_ref()
            .and_then(|name| node.users.find(name));
        let is_open = node.users.is_open();
        Self {
            node,
            catalog,
            handle,
            origin,
            is_authenticated: is_open || certified.is_some(),
            user: certified.unwrap_or_else(|| node.users.default_user()),
            is_confined: false,
            is_open,
            outer_command: "",
            tracker: None,
            has_opted: false,
            reads_from_replica: false,
            config: node.config(),
            // No real word has every bit set, so the first command reads the real one.
            conditions: Condition::from_bits_retain(u64::MAX),
            stats: node.stats.own(),
            tick: 0,
            notable_nanoseconds: 0,
            glance_pause: 0,
            nesting: Nesting::None,
            is_out_of_memory: false,
            transaction: None,
            spare_transaction: None,
            watched: None,
            subscriptions: Default::default(),
            subscription_bytes: 0,
            replies: Replies::On,
            force_reply: false,
            is_muted: false,
            script: None,
            debugs_scripts: false,
            must_save: false,
            has_run_native: false,
            capabilities: None,
            interruption: None,
        }
    }

    /// Reads the conditions, and takes on the configuration that goes with them.
    #[inline]
    pub fn refresh(&mut self, settings: &mut ClientSettings) {
        let conditions = self.node.conditions.get();
        if conditions != self.conditions {
            self.take_on(conditions, settings);
        }
    }

    #[cold]
    fn take_on(&mut self, conditions: Condition, settings: &mut ClientSettings) {
        self.conditions = conditions;
        self.config = self.node.config();
        let slow = self.config.slowlog_log_slower_than.cast_unsigned();
        self.notable_nanoseconds = slow.saturating_mul(1000).min(QUICK);
        self.is_open = self.node.users.is_open();
        self.set_user(self.node.users.current(&self.user));
        Node::apply_config(settings, &self.config, conditions);
    }

    fn set_user(&mut self, user: Arc<User>) {
        self.is_confined = self.origin == Origin::Client && user.is_confined();
        self.user = user;
    }

    pub fn log_in(&mut self, user: Arc<User>) {
        self.handle.info.lock().user = Some(user.name.clone());
        self.is_authenticated = true;
        self.set_user(user);
        if let Some(tracker) = &self.tracker {
            self.set_tracker(Some(Tracker {
                user: self.user.clone(),
                ..(**tracker).clone()
            }));
        }
    }

    pub fn log_out(&mut self) {
        self.log_in(self.node.users.default_user());
        self.is_authenticated = self.is_open;
    }

    /// Where `ACL LOG` says that a refused command came from.
    pub fn denial_context(&self) -> &'static str {
        match self.nesting {
            Nesting::Script => "lua",
            Nesting::None if self.transaction.is_none() => "toplevel",
            _ => "multi",
        }
    }

    pub fn set_tracker(&mut self, tracker: Option<Tracker>) {
        let mut info = self.handle.info.lock();
        info.tracks_to = tracker
            .as_ref()
            .map(|tracker| tracker.redirect.as_ref().map_or(0, |target| target.id));
        info.tracks_prefixes = tracker
            .as_ref()
            .is_some_and(|tracker| tracker.mode == Mode::Broadcast);
        let prefixes = tracker.iter().flat_map(|tracker| &tracker.prefixes);
        info.prefix_bytes = prefixes.map(|prefix| bytes_of_interest(prefix)).sum();
        drop(info);
        self.has_opted = false;
        self.tracker = tracker.map(Arc::new);
        self.node.set_tracker(self.handle.id, self.tracker.clone());
        // The rest of a transaction runs without reading the conditions again.
        self.conditions |= self.node.conditions.get() & Condition::TRACKING;
    }

    /// A log or a primary may have data in any database, even so.
    pub fn is_in_cluster(&self) -> bool {
        self.config.cluster_enabled && self.origin == Origin::Client
    }

    pub fn interrupt(&mut self, interruption: Interruption) {
        self.interruption = Some(Box::new(interruption));
    }

    /// Adds its latest hits and misses to the statistics.
    #[inline]
    pub fn count_lookups(&self, keys: &mut LockedKeys) {
        let lookups = std::mem::take(&mut keys.pending.lookups);
        self.stats.add(Total::Hits, lookups.hits);
        self.stats.add(Total::Misses, lookups.misses);
    }

    /// A replica's data changes only as its primary says.
    pub fn takes_writes(&self) -> bool {
        self.origin == Origin::Stream || !self.conditions.contains(Condition::REPLICA)
    }

    pub fn is_allowed(&self, allowed: Allowed) -> bool {
        allowed == Allowed::Yes
            || (allowed == Allowed::Local && self.handle.socket.peer_kind != PeerKind::Remote)
    }

    pub fn may_block(&self) -> bool {
        self.origin == Origin::Client && self.nesting == Nesting::None
    }

    #[inline]
    pub fn needs_password(&self) -> bool {
        !self.is_authenticated && !self.is_open
    }

    /// Whether nothing about it or the server keeps any command from running.
    #[inline(always)]
    pub fn is_unhindered(&self) -> bool {
        self.is_unhindered_but_for(Condition::empty())
    }

    #[inline(always)]
    pub fn is_unhindered_but_for(&self, allowed: Condition) -> bool {
        self.is_authenticated
            && !self.is_confined
            && !self.is_subscriber()
            && self.conditions.is_clear_but_for(allowed)
    }

    #[inline]
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions.iter().any(|names| !names.is_empty())
    }

    /// Stops watching, and says whether every watched key is as it was.
    pub fn unwatch(&mut self, keys: &mut LockedKeys) -> bool {
        self.watched.take().is_none_or(|watched| watched.end(keys))
    }

    pub fn describe(&self, settings: &ClientSettings, info: &mut ClientInfo) {
        info.db = settings.db_index;
        info.no_touch = settings.no_touch;
        info.last_active = info.last_active.max(settings.now);
        info.subscriptions = self.subscriptions.each_ref().map(BTreeSet::len);
        info.queued = self
            .transaction
            .as_ref()
            .map(|transaction| (transaction.len(), transaction.memory()));
        info.watched = self.watched.as_ref().map_or(0, |watched| watched.len());
        info.interest_bytes =
            self.subscription_bytes + self.watched.as_ref().map_or(0, |watched| watched.bytes);
    }

    pub fn subscribe(&mut self, topic: Topic, name: &[u8]) {
        if self.subscriptions[topic as usize].insert(name.into()) {
            self.subscription_bytes += bytes_of_interest(name);
        }
        self.node.channels.subscribe(topic, name, &self.handle);
    }

    pub fn unsubscribe(&mut self, topic: Topic, name: &[u8]) {
        if self.subscriptions[topic as usize].remove(name) {
            self.subscription_bytes -= bytes_of_interest(name);
        }
        self.node.channels.unsubscribe(topic, name, &self.handle);
    }

    /// Leaves every channel, key tracking and `MONITOR`, without a word to the client.
    pub fn stop_listening(&mut self) {
        if self.tracker.is_some() {
            self.set_tracker(None);
        }
        self.subscription_bytes = 0;
        for (topic, names) in Topic::ALL
            .into_iter()
            .zip(std::mem::take(&mut self.subscriptions))
        {
            for name in names {
                self.node.channels.unsubscribe(topic, &name, &self.handle);
            }
        }
        if self.node.conditions.get().contains(Condition::MONITORED) {
            self.node.set_monitor(&self.handle, false);
        }
    }
}
