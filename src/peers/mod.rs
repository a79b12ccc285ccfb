//! What is known of the primary and the replicas. `replication` runs the links themselves.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::clients::{ClientHandle, Signal};
use crate::config::Endpoint;

/// With a version after it, what a replica announces to get its full sync as a compact snapshot.
pub const COMPACT_CAPABILITY: &str = "tallybit-snapshot-";

/// With its id after it, what a replica announces so that `CLUSTER NODES` agrees on both.
pub const NODE_CAPABILITY: &str = "tallybit-node-";

/// Such an id is safe to show to clients.
pub fn checked_id(id: &[u8]) -> Option<String> {
    (id.len() == 40 && id.iter().all(u8::is_ascii_alphanumeric))
        .then(|| String::from_utf8_lossy(id).into())
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Failover {
    #[default]
    None,
    /// Since when, which tells one attempt from the next.
    WaitingForSync(Instant),
    /// The server is a replica already, and is asking its successor to take over.
    InProgress,
}

/// `ROLE` shows these names.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum LinkPhase {
    #[default]
    Connect,
    Connecting,
    Sync,
    Connected,
}

#[derive(Clone, Default)]
pub struct Uplink {
    pub phase: LinkPhase,
    pub node_id: Option<String>,
    pub last_heard: Option<Instant>,
    pub down_since: Option<Instant>,
    pub last_error: Option<String>,
    /// The primary sent what this server cannot apply, so trying again would not help.
    pub is_halted: bool,
}

/// What a replica says of itself before it asks for the stream.
#[derive(Clone, Default)]
pub struct ReplicaCapabilities {
    pub node_id: Option<String>,
    pub ip: Option<String>,
    pub port: u16,
    pub takes_eof_mark: bool,
    pub takes_new_id: bool,
    /// Zero for a server that is not Tallybit.
    pub newest_compact: u32,
    /// Whether it is Valkey 9 or later, which has its own form for the deadlines of fields.
    pub takes_valkey: bool,
    pub wants_only_snapshot: bool,
    /// What it wants left out of that.
    pub skips_keys: bool,
    pub skips_functions: bool,
}

impl ReplicaCapabilities {
    pub fn is_foreign(&self) -> bool {
        self.newest_compact == 0
    }
}

#[derive(Clone, Copy)]
pub struct ReplicaProgress {
    pub is_online: bool,
    /// Offsets in the stream: what it has been sent, has applied, and has synced to its own log.
    pub sent: u64,
    pub applied: u64,
    pub synced: Option<u64>,
    pub last_heard: Instant,
}

pub struct Replica {
    pub client: Arc<ClientHandle>,
    pub node_id: Option<String>,
    pub ip: String,
    pub port: u16,
    /// One that came by `SYNC` never reports its progress.
    pub reports: bool,
    pub progress: Mutex<ReplicaProgress>,
}

impl Replica {
    pub fn endpoint(&self) -> Endpoint {
        Endpoint {
            host: self.ip.clone(),
            port: self.port,
        }
    }
}

#[derive(Default)]
pub struct Peers {
    /// Counts `REPLICAOF`s. It changes under all shard locks, so a link that finds its own number
    /// while it holds a shard is still the one to follow.
    pub epoch: watch::Sender<u64>,
    pub uplink: Mutex<Uplink>,
    /// It changes under all shard locks.
    pub failover: Mutex<Failover>,
    pub replicas: Mutex<Vec<Arc<Replica>>>,
    /// Notified when a replica reports progress.
    pub acknowledged: Notify,
}

impl Peers {
    pub fn is_current(&self, epoch: u64) -> bool {
        *self.epoch.borrow() == epoch
    }

    /// A link that has been replaced changes nothing.
    pub fn update_uplink(&self, epoch: u64, change: impl FnOnce(&mut Uplink)) {
        let mut uplink = self.uplink.lock();
        if self.is_current(epoch) {
            change(&mut uplink);
        }
    }

    pub fn count_replicas(&self, qualifies: impl Fn(ReplicaProgress) -> bool) -> usize {
        let progress = |replica: &Arc<Replica>| *replica.progress.lock();
        self.replicas
            .lock()
            .iter()
            .map(progress)
            .filter(|&progress| progress.is_online && qualifies(progress))
            .count()
    }

    /// The replicas heard from within `max_lag` seconds.
    pub fn good_replicas(&self, max_lag: u32) -> usize {
        self.count_replicas(|replica| {
            replica.last_heard.elapsed() < Duration::from_secs(u64::from(max_lag) + 1)
        })
    }

    /// Makes them ask again, which is how they learn of a new history.
    pub fn disconnect_replicas(&self) {
        self.replicas
            .lock()
            .drain(..)
            .for_each(|replica| replica.client.signal(Signal::KILL));
    }
}
