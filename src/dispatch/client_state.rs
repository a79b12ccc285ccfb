//! What one client has set up.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::catalog::Catalog;
use super::interruption::Interruption;
use super::transaction::{Transaction, Watched};
use crate::clients::{ClientHandle, ClientInfo, PeerKind};
use crate::config::{Allowed, Config};
use crate::keyspace::{ClientSettings, LockedKeys};
use crate::metrics::ThreadStats;
use crate::node::{Condition, Node};
use crate::peers::ReplicaCapabilities;
use crate::pubsub::Topic;
use crate::script::Script;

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
    pub nesting: Nesting,
    pub is_authenticated: bool,
    /// Whether memory was full when the current command was admitted.
    pub is_out_of_memory: bool,
    pub transaction: Option<Box<Transaction>>,
    /// The buffers of the latest one.
    pub spare_transaction: Option<Box<Transaction>>,
    pub watched: Option<Box<Watched>>,
    pub subscriptions: [BTreeSet<Vec<u8>>; 3],
    pub replies: Replies,
    /// Whether the current reply goes out even if replies are off.
    pub force_reply: bool,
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
        let config = node.config();
        Self {
            node,
            catalog,
            handle,
            origin,
            is_authenticated: !config.has_password(),
            config,
            // No real word has every bit set, so the first command reads the real one.
            conditions: Condition::from_bits_retain(u64::MAX),
            stats: node.stats.own(),
            tick: 0,
            nesting: Nesting::None,
            is_out_of_memory: false,
            transaction: None,
            spare_transaction: None,
            watched: None,
            subscriptions: Default::default(),
            replies: Replies::On,
            force_reply: false,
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
            self.conditions = conditions;
            self.config = self.node.config();
            Node::apply_config(settings, &self.config, conditions);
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
            || (allowed == Allowed::Local && self.handle.socket.peer_kind != PeerKind::Remote)
    }

    pub fn may_block(&self) -> bool {
        self.origin == Origin::Client && self.nesting == Nesting::None
    }

    #[inline]
    pub fn needs_password(&self) -> bool {
        !self.is_authenticated && self.config.has_password()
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
            .map(|transaction| (transaction.queue().len(), transaction.memory()));
        info.watched = self.watched.as_ref().map_or(0, |watched| watched.len());
    }

    /// Leaves every channel and `MONITOR`, without a word to the client.
    pub fn stop_listening(&mut self) {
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
