//! What the clients add up to.

use super::{Clients, Role, Signal};

#[derive(Clone, Copy, Default)]
pub struct Census {
    /// Replicas are not among them.
    pub connected: usize,
    pub blocked: usize,
    pub tracking: usize,
    pub subscribed: usize,
    pub watching: usize,
    pub most_input: usize,
    pub most_output: usize,
    pub memory: usize,
}

impl Clients {
    /// Leaves out those that have been killed.
    pub fn census(&self) -> Census {
        let mut census = Census::default();
        let all = self.all.lock();
        for client in all.values().filter(|client| !client.has(Signal::KILL)) {
            let info = client.info.lock();
            census.connected += usize::from(info.role != Role::Replica);
            census.blocked += usize::from(info.is_blocked || info.is_postponed);
            census.tracking += usize::from(info.tracks_to.is_some());
            census.subscribed += usize::from(info.is_subscriber());
            census.watching += usize::from(info.watched > 0);
            census.most_input = census.most_input.max(info.input);
            census.most_output = census.most_output.max(info.output);
            census.memory += info.memory();
        }
        census
    }
}
