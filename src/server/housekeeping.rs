//! The work that no client asks for. It has a thread of its own, so no command can hold it up.

use std::io;
use std::time::{Duration, Instant};

use super::logging;
use crate::config::{Config, Fsync};
use crate::keyspace::{Ledger, Scope};
use crate::replication::review_replicas;
use crate::state::{Condition, Role, Room, Signal, State, TICKS_PER_SECOND, Total};
use crate::system::unix_millis;

const TICK: Duration = Duration::from_millis(1000 / TICKS_PER_SECOND as u64);
/// Expiry and eviction may each take this much of a tick.
const DELETING_TIME: Duration = Duration::from_millis(35);

pub fn start(state: &'static State) -> io::Result<()> {
    std::thread::Builder::new()
        .name("sync".into())
        .spawn(|| state.persistence.log.sync_on_request())?;
    std::thread::Builder::new()
        .name("housekeeping".into())
        .spawn(move || {
            for number in 1.. {
                let started = Instant::now();
                tick(state, number);
                std::thread::sleep(TICK.saturating_sub(started.elapsed()));
            }
        })?;
    Ok(())
}

fn tick(state: &'static State, number: u64) {
    let (config, now) = (state.config(), unix_millis());
    let every =
        |seconds: u32| number.is_multiple_of(u64::from(seconds) * u64::from(TICKS_PER_SECOND));
    logging::set_level(config.loglevel);
    state.review_conditions();
    state.stats.sample();
    if every(1) {
        review_clients(state, &config, now);
        crate::memory::trim_frames();
    }
    review_replicas(state, &config, now);
    let conditions = state.conditions.get();
    if !conditions.intersects(Condition::FROZEN) {
        if every(config.repl_ping_replica_period) && !state.links.replicas.lock().is_empty() {
            state.keyspace.journal.signal_replicas(&["PING"]);
        }
        delete_keys(state, &config, conditions, now);
    }
    let log = &state.persistence.log;
    log.flush();
    if config.appendfsync == Fsync::Always || (config.appendfsync == Fsync::EverySecond && every(1))
    {
        log.request_sync();
    }
    if !conditions.intersects(Condition::LOADING | Condition::STOPPING) {
        start_due_jobs(state, &config);
    }
}

fn delete_keys(state: &State, config: &Config, conditions: Condition, now: i64) {
    let mut ledger = Ledger::default();
    ledger.now = now;
    State::set_terms(&mut ledger, config, conditions);
    state
        .keyspace
        .expire_due(&mut ledger, Instant::now() + DELETING_TIME, |access| {
            state.settle(access, config)
        });
    let stop = Instant::now() + DELETING_TIME;
    while Instant::now() < stop && state.evict(config, &mut ledger) == Room::Making {}
    if ledger.mark.stream > 0 {
        state.keyspace.journal.stream_grew.notify_waiters();
    }
}

fn start_due_jobs(state: &State, config: &Config) {
    let persistence = &state.persistence;
    if !persistence.is_save_due(config) && !persistence.is_rewrite_due(config) {
        return;
    }
    let (saves, scope, mut ledger) = (
        persistence.is_save_due(config),
        Scope::everything(false),
        Ledger::default(),
    );
    let Ok(access) = state.keyspace.lock(&scope, &mut ledger) else {
        return;
    };
    // The configuration and a shutdown's progress change only under these locks.
    let (config, goes_on) = (
        state.config(),
        !state.conditions.get().contains(Condition::STOPPING),
    );
    let save = (goes_on && saves).then(|| persistence.begin_save(&access, &config));
    let rewrite = (goes_on && persistence.is_rewrite_due(&config))
        .then(|| persistence.begin_rewrite(&access, &config));
    drop(access);
    [save, rewrite]
        .into_iter()
        .flatten()
        .flatten()
        .for_each(|task| task.spawn());
}

fn review_clients(state: &State, config: &Config, now: i64) {
    for client in state.clients.list() {
        let mut profile = client.profile.lock();
        let (limit, role) = (
            profile.output_limit(&config.client_output_buffer_limit),
            profile.role,
        );
        let is_waiting = role != Role::Normal
            || profile.is_subscriber()
            || profile.is_blocked
            || profile.is_postponed;
        if matches!(role, Role::Normal | Role::Monitor) && profile.breaks(limit, now) {
            tracing::warn!(
                "Closing client {}: it is past client-output-buffer-limit",
                client.socket.address
            );
            state.stats.own().add(Total::OutputLimitDisconnections, 1);
            client.signal(Signal::KILL);
        } else if config.timeout > 0
            && !is_waiting
            && now - profile.last_active > i64::from(config.timeout) * 1000
        {
            client.signal(Signal::KILL);
        }
    }
}
