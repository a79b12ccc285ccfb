//! Becoming a primary or a replica.

use super::Node;
use crate::clients::Signal;
use crate::config::Endpoint;
use crate::peers::Uplink;

impl Node {
    /// Follows another primary, or none. The caller has every shard.
    pub fn follow(&self, primary: Option<Endpoint>) {
        let journal = &self.keyspace.journal;
        if primary.is_some() {
            journal.start_relaying();
            for client in self.clients.list() {
                client.signal(Signal::UNBLOCK_FOR_NEW_ROLE);
            }
        } else {
            journal.stop_relaying();
            self.peers.disconnect_replicas();
        }
        let old = self.config();
        let new = self.reconfigure(|config| config.replicaof = primary);
        if let Err(reason) = self.set_up_process(&new, Some(&old)) {
            tracing::warn!("{reason}");
        }
        let mut uplink = self.peers.uplink.lock();
        *uplink = Uplink::default();
        self.peers.epoch.send_modify(|epoch| *epoch += 1);
        drop(uplink);
        self.recompute_conditions();
    }
}
