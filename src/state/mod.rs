//! What all connections share.

mod channels;
mod clients;
mod conditions;
mod eviction;
mod links;
mod shutdown;
mod slowness;
mod stats;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

pub use channels::Topic;
pub use clients::{Client, Listing, Profile, Reach, Role, Signal, Socket, Traffic};
pub use conditions::Condition;
pub use eviction::Room;
pub use links::{COMPACT_CAPABILITY, Introduction, LinkPhase, Replica, ReplicaProgress};
pub use shutdown::ShutdownFailed;
pub use slowness::{SlowCommand, Slowlog};
pub use stats::{Count, MAX_COMMANDS, Tally, Total};

use crate::config::{Config, Endpoint};
use crate::keyspace::{Access, Expired, Keyspace, Ledger, Tracking};
use crate::persist::{Disk, Persistence};
use crate::script::Scripts;
use crate::system::unix_millis;
use channels::Channels;
use clients::Clients;
use conditions::Conditions;
use links::{Links, Uplink};
use slowness::Latency;
use stats::Stats;

/// How often the background work runs.
pub const TICKS_PER_SECOND: u32 = 10;

/// When `CLIENT PAUSE` ends for writes, and for all commands.
#[derive(Default)]
struct Pause {
    writes: i64,
    all: i64,
}

pub struct State {
    pub keyspace: Arc<Keyspace>,
    pub persistence: Arc<Persistence>,
    pub conditions: Arc<Conditions>,
    pub clients: Clients,
    pub channels: Channels,
    pub links: Links,
    pub scripts: Scripts,
    pub stats: Stats,
    pub slowlog: Mutex<Slowlog>,
    pub latency: Mutex<Latency>,
    pub clock: quanta::Clock,
    pub started: Instant,
    pub startup_memory: usize,
    pub run_id: String,
    /// How many threads serve clients.
    pub threads: usize,
    pub ready_to_exit: Notify,
    config: RwLock<Arc<Config>>,
    pause: Mutex<Pause>,
    shutdown_aborted: AtomicBool,
}

impl State {
    /// The state lasts as long as the process, so sharing it costs no reference count.
    pub fn new(config: Config, disk: Arc<dyn Disk>) -> &'static Self {
        let (keyspace, conditions) = (
            Arc::new(Keyspace::default()),
            Arc::new(Conditions::default()),
        );
        let (slow_keyspace, slow_conditions) = (keyspace.clone(), conditions.clone());
        let scripts = Scripts::new(move |is_slow| {
            slow_conditions.set(Condition::SLOW_SCRIPT, is_slow);
            slow_keyspace.set_occupied(is_slow);
        });
        if config.replicaof.is_some() {
            keyspace.journal.start_relaying();
        }
        let state = Box::leak(Box::new(Self {
            persistence: Persistence::new(keyspace.clone(), disk),
            keyspace,
            conditions,
            clients: Clients::default(),
            channels: Channels::default(),
            links: Links::default(),
            scripts,
            stats: Stats::default(),
            slowlog: Mutex::default(),
            latency: Mutex::default(),
            clock: quanta::Clock::new(),
            started: Instant::now(),
            startup_memory: crate::memory::used(),
            run_id: crate::journal::random_id(),
            threads: match config.threads {
                0 => std::thread::available_parallelism().map_or(1, usize::from),
                threads => threads as usize,
            },
            ready_to_exit: Notify::new(),
            config: RwLock::new(Arc::new(config)),
            pause: Mutex::default(),
            shutdown_aborted: AtomicBool::default(),
        }));
        state.review_conditions();
        state
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.read().clone()
    }

    pub fn reconfigure(&self, change: impl FnOnce(&mut Config)) -> Arc<Config> {
        change(Arc::make_mut(&mut self.config.write()));
        self.review_conditions();
        self.conditions.note_new_config();
        self.config()
    }

    /// Brings up to date the conditions that follow from other state.
    pub fn review_conditions(&self) {
        // Holding this lock keeps two reviews from overtaking each other.
        let pause = self.pause.lock();
        let (config, now) = (self.config(), unix_millis());
        let is_replica = config.replicaof.is_some();
        let is_stale = is_replica
            && !config.replica_serve_stale_data
            && self.links.uplink.lock().phase != LinkPhase::Connected;
        let stops_on_error = config.stop_writes_on_bgsave_error && !config.save.0.is_empty();
        let wanted_replicas = if is_replica || config.min_replicas_max_lag == 0 {
            0
        } else {
            config.min_replicas_to_write as usize
        };
        for (condition, holds) in [
            (Condition::WRITES_PAUSED, now < pause.writes),
            (Condition::ALL_PAUSED, now < pause.all),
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
                self.links.good_replicas(config.min_replicas_max_lag) < wanted_replicas,
            ),
            (
                Condition::MONITORED,
                !self.channels.monitors.read().is_empty(),
            ),
        ] {
            self.conditions.set(condition, holds);
        }
    }

    /// Pauses writes, or all commands, until at least `end`.
    pub fn pause(&self, end: i64, all: bool) {
        let mut pause = self.pause.lock();
        let until = if all {
            &mut pause.all
        } else {
            &mut pause.writes
        };
        *until = end.max(*until);
        drop(pause);
        self.review_conditions();
    }

    pub fn unpause(&self) {
        *self.pause.lock() = Pause::default();
        self.review_conditions();
    }

    pub fn set_monitor(&self, client: &Arc<Client>, is_monitor: bool) {
        match is_monitor {
            true => self
                .channels
                .monitors
                .write()
                .insert(client.id, client.clone()),
            false => self.channels.monitors.write().remove(&client.id),
        };
        self.review_conditions();
    }

    /// Follows another primary, or none. The caller has every shard.
    pub fn follow(&self, primary: Option<Endpoint>) {
        let journal = &self.keyspace.journal;
        if primary.is_some() {
            journal.start_relaying();
            self.clients
                .list()
                .iter()
                .for_each(|client| client.signal(Signal::UNBLOCK_FOR_NEW_ROLE));
        } else {
            journal.stop_relaying();
            self.links.disconnect_replicas();
        }

        self.reconfigure(|config| config.replicaof = primary);
        let mut uplink = self.links.uplink.lock();
        *uplink = Uplink::default();
        self.links.epoch.send_modify(|epoch| *epoch += 1);
        drop(uplink);
        self.review_conditions();
    }

    /// Sets the terms that a ledger takes from the server.
    pub fn set_terms(ledger: &mut Ledger, config: &Config, conditions: Condition) {
        ledger.expired = if conditions.intersects(Condition::FROZEN) {
            Expired::Hidden
        } else {
            Expired::Deleted
        };
        ledger.tracking = Tracking::of(config);
        ledger.event_classes = config.notify_keyspace_events;
    }

    /// Ends a transaction while it still has its locks, so that its effects and its events are
    /// in the order in which they happened.
    #[inline]
    pub fn settle(&self, access: &mut Access, config: &Config) {
        access.commit();
        if !access.ledger.notices.is_empty() {
            self.publish_notices(access.ledger, config);
        }
    }

    pub fn publish_notices(&self, ledger: &mut Ledger, config: &Config) {
        let limit = config.client_output_buffer_limit.pubsub.hard;
        for notice in std::mem::take(&mut ledger.notices) {
            let (key, event) = (&notice.key[..], notice.name.as_bytes());
            for (class, kind, subject, message) in [
                (b'K', "keyspace", key, event),
                (b'E', "keyevent", event, key),
            ] {
                if ledger.event_classes.has(class) {
                    let channel =
                        [format!("__{kind}@{}__:", notice.db).as_bytes(), subject].concat();
                    self.channels
                        .publish(Topic::Channel, &channel, message, limit);
                }
            }
        }
    }
}
