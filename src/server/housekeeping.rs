//! The work that no client asks for. It has a thread of its own, so no command can hold it up.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::logging;
use super::tidying::Tidier;
use crate::clients::{Role, Signal};
use crate::config::{Config, Fsync};
use crate::keyspace::{KeyContext, LockedKeys, Scope};
use crate::metrics::Total;
use crate::node::{Condition, EvictionResult, Node, TICKS_PER_SECOND};
use crate::replication::drop_stale_replicas;
use crate::system::unix_millis;

const TICK: Duration = Duration::from_millis(1000 / TICKS_PER_SECOND as u64);
/// Expiry and eviction may each take this much of a tick.
const DELETING_TIME: Duration = Duration::from_millis(35);

pub fn start(node: &'static Node) -> io::Result<()> {
    let mut tidier = Tidier::new(tokio::runtime::Handle::current());
    std::thread::Builder::new()
        .name("sync".into())
        .spawn(|| node.persistence.log.sync_on_request())?;
    std::thread::Builder::new()
        .name("housekeeping".into())
        .spawn(move || {
            for number in 1.. {
                let started = Instant::now();
                tick(node, number);
                tidier.step(node);
                std::thread::sleep(TICK.saturating_sub(started.elapsed()));
            }
        })?;
    Ok(())
}

fn tick(node: &'static Node, number: u64) {
    let config = node.config();
    let now = unix_millis();
    let every =
        |seconds: u32| number.is_multiple_of(u64::from(seconds) * u64::from(TICKS_PER_SECOND));
    logging::set_level(config.loglevel);
    if let Some(hotkeys) = &mut *node.hotkeys.lock() {
        hotkeys.stop_if_due();
    }
    if let Some(limit) = config.maxmemory_clients.limit(config.maxmemory) {
        node.evict_clients(limit);
    }
    node.recompute_conditions();
    node.stats.sample();
    if every(1) {
        close_idle_clients(node, &config, now);
        crate::memory::trim_frames();
    }
    drop_stale_replicas(node, &config, now);
    let conditions = node.conditions.get();
    if !conditions.intersects(Condition::FROZEN) {
        if every(config.repl_ping_replica_period) && !node.peers.replicas.lock().is_empty() {
            node.keyspace.journal.signal_replicas(&["PING"]);
        }
        change_due_keys(node, &config, conditions, now);
    }
    let log = &node.persistence.log;
    log.flush();
    if config.appendfsync == Fsync::Always || (config.appendfsync == Fsync::EverySecond && every(1))
    {
        log.request_sync();
    }
    if !conditions.intersects(Condition::LOADING | Condition::STOPPING) {
        start_due_jobs(node, &config);
    }
}

fn change_due_keys(node: &Node, config: &Config, conditions: Condition, now: i64) {
    let mut context = KeyContext::default();
    context.settings.now = now;
    Node::apply_config(&mut context.settings, config, conditions);
    if node.expires_actively.load(Relaxed) {
        node.keyspace
            .expire_due(&mut context, Instant::now() + DELETING_TIME, |keys| {
                node.commit_and_notify(keys, config)
            });
    }
    node.keyspace
        .serve_timed_waiters(&mut context, |keys| node.commit_and_notify(keys, config));
    let stop = Instant::now() + DELETING_TIME;
    while Instant::now() < stop
        && matches!(
            node.evict(
                config,
                &mut LockedKeys::new(&node.keyspace, &mut Scope::default(), &mut context)
            ),
            EvictionResult::InProgress
        )
    {}
    if context.pending.mark(&node.keyspace.journal).stream > 0 {
        node.keyspace.journal.stream_grew.notify_waiters();
    }
}

fn start_due_jobs(node: &Node, config: &Config) {
    let persistence = &node.persistence;
    let is_save_due = persistence.is_save_due(config);
    if !is_save_due && !persistence.is_rewrite_due(config) {
        return;
    }
    let mut scope = Scope::everything(false);
    let mut context = KeyContext::default();
    let Ok(keys) = node.keyspace.lock(&mut scope, &mut context, true) else {
        return;
    };
    // The configuration and a shutdown's progress change only under these locks.
    if node.conditions.get().contains(Condition::STOPPING) {
        return;
    }
    let config = node.config();
    let mut tasks = Vec::new();
    if is_save_due {
        tasks.extend(persistence.begin_save(&keys, &config));
    }
    if persistence.is_rewrite_due(&config) {
        tasks.extend(persistence.begin_rewrite(&keys, &config));
    }
    drop(keys);
    for task in tasks {
        task.spawn();
    }
}

fn close_idle_clients(node: &Node, config: &Config, now: i64) {
    for client in node.clients.list() {
        let mut info = client.info.lock();
        let limit = info.output_limit(&config.client_output_buffer_limit);
        let role = info.role;
        let is_waiting =
            role != Role::Normal || info.is_subscriber() || info.is_blocked || info.is_postponed;
        if matches!(role, Role::Normal | Role::Monitor) && info.breaks(limit, now) {
            tracing::warn!(
                "Closing client {}: it is past client-output-buffer-limit",
                client.socket.address
            );
            node.stats.own().add(Total::OutputLimitDisconnections, 1);
            client.signal(Signal::KILL);
        } else if config.timeout > 0
            && !is_waiting
            && now - info.last_active > i64::from(config.timeout) * 1000
        {
            client.signal(Signal::KILL);
        }
    }
}
