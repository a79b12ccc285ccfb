//! Being a replica: keeping a link to the primary, and applying its stream.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::time::{MissedTickBehavior, interval, sleep};

use super::handshake::synchronise;
use super::link::{Link, LinkError};
use crate::codec::RdbError;
use crate::config::{Endpoint, Fsync};
use crate::dispatch::catalog::Catalog;
use crate::dispatch::replay::{Applied, ReplayError, Replayer};
use crate::dispatch::table::CommandTable;
use crate::journal::{Mark, random_id};
use crate::node::{Condition, Node};
use crate::peers::LinkPhase;
use crate::persist::ImageError;
use crate::resp::{Limits, OwnedArgs, Words};

const FIRST_RETRY: Duration = Duration::from_millis(50);
/// Redis tries once a second, and Sentinel expects no less.
const LAST_RETRY: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(1);

/// Follows whichever primary the configuration names, for as long as the server runs.
pub async fn follow_primaries(node: &'static Node, table: &'static CommandTable) {
    let mut epochs = node.peers.epoch.subscribe();
    loop {
        let epoch = *epochs.borrow_and_update();
        let primary = node.config().replicaof.clone();
        tokio::select! {
            biased;
            _ = epochs.changed() => {}
            () = keep_link(node, table, primary.as_ref(), epoch) => {}
        }
    }
}

async fn keep_link(
    node: &'static Node,
    table: &'static CommandTable,
    primary: Option<&Endpoint>,
    epoch: u64,
) {
    let Some(primary) = primary else {
        return std::future::pending().await;
    };
    let mut delay = FIRST_RETRY;
    let mut last_error = String::new();
    loop {
        let started = Instant::now();
        let was_skipping = node.config().skip_unsupported_types;
        let Err(error) = run_link(node, table, primary, epoch).await;
        let is_halted = matches!(
            error,
            LinkError::Replay(ReplayError::Unsupported(_) | ReplayError::Failed(..))
                | LinkError::Image(
                    ImageError::Database(_)
                        | ImageError::Rdb(RdbError::Unsupported { .. } | RdbError::Version(_))
                )
        );
        let mut was_up = false;
        node.peers.update_uplink(epoch, |uplink| {
            was_up = std::mem::take(&mut uplink.phase) == LinkPhase::Connected;
            uplink.down_since = was_up.then(Instant::now).or(uplink.down_since);
            uplink.last_error = Some(error.to_string());
            uplink.is_halted = is_halted;
        });
        node.recompute_conditions();
        let Endpoint { host, port } = primary;
        if is_halted {
            tracing::warn!(
                "Replication from {host}:{port} has stopped: {error}. Mend that and send REPLICAOF again, \
                 or set `skip-unsupported-types yes` to leave out what Tallybit does not store"
            );
            while was_skipping || !node.config().skip_unsupported_types {
                sleep(FIRST_RETRY).await;
            }
        } else if std::mem::replace(&mut last_error, error.to_string()) != last_error || was_up {
            tracing::warn!("The link to {host}:{port} is down, and will be tried again: {error}");
        }
        delay = if was_up && started.elapsed() > LAST_RETRY {
            FIRST_RETRY
        } else {
            LAST_RETRY.min(delay * 2)
        };
        sleep(delay).await;
    }
}

async fn run_link(
    node: &'static Node,
    table: &'static CommandTable,
    primary: &Endpoint,
    epoch: u64,
) -> Result<Infallible, LinkError> {
    node.peers.update_uplink(epoch, |uplink| {
        (uplink.phase, uplink.is_halted) = (LinkPhase::Connecting, false)
    });
    let mut link = Link::connect(node, primary, epoch).await?;
    let db = synchronise(&mut link).await?;
    node.peers
        .update_uplink(epoch, |uplink| uplink.phase = LinkPhase::Connected);
    node.recompute_conditions();
    let replayer = Replayer::new(node, table, link.client.clone(), db);
    let mut follower = Follower {
        link,
        replayer,
        catalog: &table.catalog,
        transaction: None,
        syncing: Mark::default(),
        synced: 0,
    };
    let mut reports = interval(REPORT_EVERY);
    reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let conditions = node.conditions.get();
        let is_paused = conditions.intersects(Condition::WRITES_PAUSED | Condition::ALL_PAUSED);
        let applied = if is_paused {
            Ok(false)
        } else {
            follower.apply_input()
        };
        node.keyspace.journal.stream_grew.notify_waiters();
        node.persistence.log.flush();
        let is_asked = applied?;
        if !is_asked {
            tokio::task::yield_now().await;
            tokio::select! {
                biased;
                _ = reports.tick() => {}
                () = node.persistence.log.progress.notified() => {}
                () = node.conditions.change_from(conditions), if is_paused => continue,
                received = follower.link.receive() => {
                    received?;
                    continue;
                }
            }
        } else if node.config().appendfsync == Fsync::Always {
            node.persistence.log.request_sync();
        }
        follower.report().await?;
    }
}

struct Follower {
    link: Link,
    replayer: Replayer,
    catalog: &'static Catalog,
    /// The commands since `MULTI`, and the bytes that they came as.
    transaction: Option<(Vec<OwnedArgs>, Vec<u8>)>,
    /// A point that the local log has yet to sync, and the stream offset that it has synced.
    syncing: Mark,
    synced: u64,
}

impl Follower {
    /// Applies every whole command, and says whether the primary asked for a report.
    fn apply_input(&mut self) -> Result<bool, LinkError> {
        let node = self.link.node;
        let epoch = self.link.epoch;
        let input = &mut self.link.input;
        let journal = &node.keyspace.journal;
        let may_skip = node.config().skip_unsupported_types;
        let mut is_asked = false;
        let is_wanted = || node.peers.is_current(epoch);
        let relay =
            |bytes: &[u8], applied: Applied| journal.relay(bytes, applied.db, applied.is_portable);
        let catalog = self.catalog;
        self.replayer.begin_batch();
        while input.parse(Limits::TRUSTED)? {
            let words = input.next_words();
            let request = words.args();
            let raw = input.next_raw();
            let is = |name: &str| {
                request.get(0).is_some_and(|word| {
                    word.eq_ignore_ascii_case(name.as_bytes())
                        || catalog
                            .find(word)
                            .is_some_and(|command| command.name.eq_ignore_ascii_case(name))
                })
            };
            let outcome = match &mut self.transaction {
                Some((commands, bytes)) => {
                    bytes.extend_from_slice(raw);
                    if !is("EXEC") {
                        commands.push(request.into());
                        Ok(())
                    } else {
                        let queued: Vec<_> = commands.iter().map(OwnedArgs::words).collect();
                        let outcome = self.replayer.apply(
                            queued.iter().map(Words::args),
                            may_skip,
                            is_wanted,
                            |applied| relay(bytes, applied),
                        );
                        drop(queued);
                        self.transaction = None;
                        outcome
                    }
                }
                None if is("MULTI") => {
                    self.transaction = Some((Vec::new(), raw.into()));
                    Ok(())
                }
                None if is("REPLCONF") => {
                    is_asked = true;
                    self.replayer
                        .apply(std::iter::empty(), false, is_wanted, |applied| {
                            relay(raw, applied)
                        })
                }
                None => {
                    self.replayer
                        .apply(std::iter::once(request), may_skip, is_wanted, |applied| {
                            relay(raw, applied)
                        })
                }
            };
            if matches!(outcome, Err(ReplayError::Failed(..))) {
                // Part of a transaction may have been applied, so no history describes the data now.
                journal.restart(random_id(), journal.mark().stream, 0);
                node.peers.disconnect_replicas();
            }
            outcome?;
            drop(words);
            input.take(1);
        }
        Ok(is_asked)
    }

    async fn report(&mut self) -> Result<(), LinkError> {
        let node = self.link.node;
        let log = &self.link.node.persistence.log;
        let now = node.keyspace.journal.mark();
        if log.synced() >= self.syncing.log {
            self.synced = if log.synced() >= now.log {
                now.stream
            } else {
                self.syncing.stream
            };
            self.syncing = now;
        }
        let applied = now.stream.to_string();
        let synced = self.synced.to_string();
        let words = [
            b"REPLCONF",
            &b"ACK"[..],
            applied.as_bytes(),
            b"FACK",
            synced.as_bytes(),
        ];
        Ok(self
            .link
            .send(&words[..if log.is_attached() { 5 } else { 3 }])
            .await?)
    }
}
