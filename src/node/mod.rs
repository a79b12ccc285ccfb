//! The running server: what all connections share, and the conditions that hold for all of them.

mod access;
mod conditions;
mod events;
mod eviction;
mod failover;
mod memory_use;
mod pause;
mod role;
mod setup;
mod shutdown;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

pub use conditions::Condition;
pub use eviction::EvictionResult;
pub use failover::FailoverPlan;
pub use memory_use::MemoryUse;
pub use shutdown::ShutdownFailed;

use crate::acl::{Denials, Users, Vocabulary};
use crate::clients::{ClientHandle, Clients};
use crate::config::{Config, Packing};
use crate::keyspace::{ClientSettings, Expired, Keyspace, LockedKeys, UsagePolicy};
use crate::metrics::{Hotkeys, Latency, Slowlog, Stats};
use crate::peers::{Failover, LinkPhase, Peers};
use crate::persist::{Disk, Persistence};
use crate::pubsub::Channels;
use crate::script::{Existing, ScriptError, ScriptLimits, Scripts};
use crate::system::Clock;
use crate::system::unix_millis;
use crate::tracking::Tracking;
use crate::transport::Acceptor;
use conditions::Conditions;
use pause::Pause;

/// How often the background work runs.
pub const TICKS_PER_SECOND: u32 = 10;

pub struct Node {
    pub keyspace: Arc<Keyspace>,
    pub persistence: Arc<Persistence>,
    pub conditions: Arc<Conditions>,
    pub clients: Clients,
    pub users: Users,
    pub denials: Mutex<Denials>,
    pub channels: Channels,
    pub tracking: Tracking,
    pub tls: RwLock<Option<Acceptor>>,
    pub hotkeys: Mutex<Option<Hotkeys>>,
    pub peers: Peers,
    pub scripts: Scripts,
    pub stats: Stats,
    pub slowlog: Mutex<Slowlog>,
    pub latency: Mutex<Latency>,
    pub clock: Clock,
    pub started: Instant,
    pub startup_memory: usize,
    pub run_id: String,
    /// How many threads serve clients.
    pub threads: usize,
    pub ready_to_exit: Notify,
    /// Whether keys that are due get deleted before any command meets them.
    pub expires_actively: AtomicBool,
    /// The lines of those that wait for memory, and for a script to end.
    pub memory_line: tokio::sync::Mutex<()>,
    pub script_line: tokio::sync::Mutex<()>,
    config: RwLock<Arc<Config>>,
    pause: Mutex<Pause>,
    shutdown_aborted: AtomicBool,
}

impl Node {
    /// It lasts as long as the process, so sharing it costs no reference count. It fails if the
    /// configuration's users are not valid.
    pub fn new(
        config: Config,
        disk: Arc<dyn Disk>,
        vocabulary: Vocabulary,
    ) -> Result<&'static Self, String> {
        let commands = vocabulary.commands.len();
        let users = Users::new(vocabulary, &config)?;
        let threads = match config.threads {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            threads => threads as usize,
        };
        let keyspace = Arc::new(Keyspace::new(threads));
        keyspace
            .journal
            .set_renames(config.renamed_commands.clone());
        if config.replicaof.is_some() {
            keyspace.journal.start_relaying();
        }
        let conditions = Arc::new(Conditions::default());
        let for_scripts = conditions.clone();
        let node = Box::leak(Box::new(Self {
            persistence: Persistence::new(keyspace.clone(), disk),
            keyspace,
            conditions,
            clients: Clients::default(),
            users,
            denials: Mutex::default(),
            channels: Channels::default(),
            tracking: Tracking::default(),
            tls: RwLock::default(),
            hotkeys: Mutex::default(),
            peers: Peers::default(),
            scripts: Scripts::new(move |is_busy| {
                _ = for_scripts.set(Condition::SCRIPT_BUSY, is_busy)
            }),
            stats: Stats::new(commands),
            slowlog: Mutex::default(),
            latency: Mutex::default(),
            clock: Clock::new(),
            started: Instant::now(),
            startup_memory: crate::memory::used(),
            run_id: crate::journal::random_id(),
            threads,
            ready_to_exit: Notify::new(),
            expires_actively: AtomicBool::new(true),
            memory_line: Default::default(),
            script_line: Default::default(),
            config: RwLock::new(Arc::new(config)),
            pause: Mutex::default(),
            shutdown_aborted: AtomicBool::default(),
        }));
        node.recompute_conditions();
        Ok(node)
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().clone()
    }

    pub fn reconfigure(&self, change: impl FnOnce(&mut Config)) -> Arc<Config> {
        change(Arc::make_mut(&mut self.config.write()));
        self.recompute_conditions();
        self.conditions.note_new_config();
        self.config()
    }

    /// Brings up to date the conditions that follow from other state.
    pub fn recompute_conditions(&self) {
        // Holding this lock keeps two calls from overtaking each other.
        let pause = self.pause.lock();
        let config = self.config();
        let now = unix_millis();
        let is_replica = config.replicaof.is_some();
        let is_stale = is_replica
            && !config.replica_serve_stale_data
            && self.peers.uplink.lock().phase != LinkPhase::Connected;
        let stops_on_error = config.stop_writes_on_bgsave_error && !config.save.0.is_empty();
        let wanted_replicas = if is_replica || config.min_replicas_max_lag == 0 {
            0
        } else {
            config.min_replicas_to_write as usize
        };
        for (condition, holds) in [
            (
                Condition::WRITES_PAUSED,
                now < pause.writes_until || *self.peers.failover.lock() != Failover::None,
            ),
            (
                Condition::PROFILED,
                self.hotkeys.lock().as_ref().is_some_and(Hotkeys::is_active),
            ),
            (Condition::ALL_PAUSED, now < pause.all_until),
            (Condition::READ_ONLY, is_replica && config.replica_read_only),
            (Condition::REPLICA, is_replica),
            (Condition::STALE, is_stale),
            (
                Condition::MEMORY_LIMITED,
                config.maxmemory.0 > 0 && !is_replica,
            ),
            (
                Condition::SAVE_FAILED,
                stops_on_error && self.persistence.saving.status().failures > 0,
            ),
            (Condition::LOGGING, config.appendonly),
            (
                Condition::TOO_FEW_REPLICAS,
                self.peers.good_replicas(config.min_replicas_max_lag) < wanted_replicas,
            ),
            (
                Condition::MONITORED,
                !self.channels.monitors.read().clients().is_empty(),
            ),
        ] {
            self.conditions.set(condition, holds);
        }
    }

    pub fn set_monitor(&self, client: &Arc<ClientHandle>, is_monitor: bool) {
        if is_monitor {
            self.channels.monitors.write().add(client);
        } else {
            self.channels.monitors.write().remove(client);
        }
        self.recompute_conditions();
    }

    /// Makes the functions those whose sources came with the data. `keys` has every shard.
    pub fn load_stored_functions(&self, keys: &LockedKeys) -> Result<(), ScriptError> {
        let functions = &self.scripts.functions;
        let sources = keys.libraries();
        if !sources.iter().eq(functions.sources().iter()) {
            functions.load(
                &Vec::from_iter(sources.iter().cloned()),
                Existing::Flushed,
                ScriptLimits::of(&self.config()),
                false,
            )?;
        }
        Ok(())
    }

    /// Sets what a client's settings take from the server.
    pub fn apply_config(settings: &mut ClientSettings, config: &Config, conditions: Condition) {
        if settings.expired != Expired::Kept {
            settings.expired = if conditions.intersects(Condition::FROZEN) {
                Expired::Hidden
            } else {
                Expired::Deleted
            };
        }
        settings.usage_policy = UsagePolicy::of(config);
        settings.event_classes = config.notify_keyspace_events;
        settings.packing = Packing::of(config);
    }
}
