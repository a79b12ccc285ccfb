//! What a command can ask of its connection.

use std::sync::Arc;
use std::time::Duration;

use super::spec::Command;
use crate::journal::Mark;
use crate::keyspace::{Obstacle, Waiter};
use crate::node::{Condition, Node};
use crate::peers::ReplicaCapabilities;
use crate::resp::{OwnedArgs, Reply};

/// A reason for the connection to stop running requests.
pub enum Interruption {
    /// Send the replies so far, and close.
    Close,
    /// The same, but the socket closes only with the process, so that a client may take that as its end.
    Exit,
    /// The next request cannot run yet.
    Delay(Delay),
    Block(Blocking),
    Wait(Waiting),
    /// The client is a replica from here on.
    Sync(SyncRequest),
}

/// What a request waits for.
pub enum Delay {
    Keys(Obstacle),
    /// These conditions have to change.
    Pause(Condition),
    Memory,
    /// There are as many slow scripts as threads.
    Scripts,
}

pub struct Blocking {
    pub waiter: Arc<Waiter>,
    /// As in Redis, the call is counted when it ends, with the time that it took to begin.
    pub command: &'static Command,
    pub request: Arc<OwnedArgs>,
    pub nanoseconds: u64,
    pub timeout: Option<Duration>,
}

/// `WAIT`, or with `local` set, `WAITAOF`.
pub struct Waiting {
    pub mark: Mark,
    pub local: Option<bool>,
    pub replicas: i64,
    pub timeout: Option<Duration>,
}

impl Waiting {
    fn is_synced(&self, node: &Node) -> bool {
        let log = &node.persistence.log;
        log.is_attached() && log.synced() >= self.mark.log
    }

    fn replicas_done(&self, node: &Node) -> usize {
        node.peers.count_replicas(|replica| {
            let offset = if self.local.is_some() {
                replica.synced
            } else {
                Some(replica.applied)
            };
            offset.is_some_and(|offset| offset >= self.mark.stream)
        })
    }

    pub fn is_over(&self, node: &Node) -> bool {
        (self.local != Some(true) || self.is_synced(node))
            && self.replicas_done(node) as i64 >= self.replicas
    }

    pub fn answer(&self, node: &Node, reply: &mut Reply) {
        if self.local.is_some() {
            reply.array(2);
            reply.integer(self.is_synced(node));
        }
        reply.integer(self.replicas_done(node));
    }
}

pub struct SyncRequest {
    pub capabilities: ReplicaCapabilities,
    /// From `PSYNC`: a history's id, and the offset of the first byte wanted.
    pub resume: Option<(Vec<u8>, i64)>,
}
