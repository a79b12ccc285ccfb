//! Handing the primary's role to a replica. Writes wait from the start to the end, so none is lost.

use std::time::{Duration, Instant};

use super::Node;
use crate::config::Endpoint;
use crate::peers::Failover;

const POLL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct FailoverPlan {
    /// Without one, the first replica that catches up takes over.
    pub target: Option<Endpoint>,
    pub deadline: Option<Instant>,
    /// Whether the target takes over at the deadline, even if it is behind.
    pub is_forced: bool,
}

impl Node {
    /// The caller has every shard.
    pub fn start_failover(&'static self, plan: FailoverPlan) {
        let waiting = Failover::WaitingForSync(Instant::now());
        self.set_failover(waiting);
        let journal = &self.keyspace.journal;
        let offset = journal.mark().stream;
        journal.signal_replicas(&["REPLCONF", "GETACK", "*"]);
        std::thread::spawn(move || {
            let is_current = || *self.peers.failover.lock() == waiting;
            let successor = loop {
                if let Some(replica) = self.replica_at(offset, plan.target.as_ref()) {
                    break Some(replica);
                }
                if !is_current()
                    || plan
                        .deadline
                        .is_some_and(|deadline| Instant::now() >= deadline)
                {
                    break if plan.is_forced { plan.target } else { None };
                }
                std::thread::sleep(POLL);
            };
            self.keyspace.with_all_locks(true, |_| match successor {
                _ if !is_current() => {}
                Some(successor) => {
                    tracing::info!("Failing over to {}:{}", successor.host, successor.port);
                    self.set_failover(Failover::InProgress);
                    self.follow(Some(successor));
                }
                None => self.abort_failover("no replica caught up in time"),
            });
        });
    }

    fn replica_at(&self, offset: u64, target: Option<&Endpoint>) -> Option<Endpoint> {
        let replicas = self.peers.replicas.lock();
        let caught_up = replicas.iter().filter(|replica| {
            let progress = replica.progress.lock();
            progress.is_online && replica.reports && progress.applied >= offset
        });
        caught_up
            .map(|replica| replica.endpoint())
            .find(|endpoint| target.is_none_or(|target| target == endpoint))
    }

    /// Stays the primary, or becomes it again. The caller has every shard.
    pub fn abort_failover(&self, reason: &str) {
        tracing::warn!("The failover has been given up: {reason}");
        if *self.peers.failover.lock() == Failover::InProgress {
            self.follow(None);
        }
        self.set_failover(Failover::None);
    }

    pub fn set_failover(&self, failover: Failover) {
        *self.peers.failover.lock() = failover;
        self.recompute_conditions();
    }
}
