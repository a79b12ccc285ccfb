//! What follows from a change of users, and from a refusal.

use super::Node;
use crate::acl::{Denial, Reason};
use crate::clients::{ClientHandle, Signal};
use crate::metrics::Total;
use crate::pubsub::Topic;
use crate::system::unix_millis;

impl Node {
    /// Makes clients take on their users' new rights, and closes those that have lost their user or
    /// a channel. Returns whether `caller` is among them, which has to close itself.
    pub fn enforce_users(&self, caller: &ClientHandle) -> bool {
        self.conditions.note_new_config();
        let user_of = |client: &ClientHandle| self.users.find(client.info.lock().user_name());
        let mut losers = self.clients.list();
        losers.retain(|client| user_of(client).is_none());
        self.channels.for_each_subscription(|topic, name, client| {
            if user_of(client)
                .is_some_and(|user| !user.may_listen_to(name, topic == Topic::Pattern))
            {
                losers.push(client.clone());
            }
        });
        for client in losers.iter().filter(|client| client.id != caller.id) {
            client.signal(Signal::KILL);
        }
        losers.iter().any(|client| client.id == caller.id)
    }

    /// Counts a refusal, and adds it to `ACL LOG`.
    #[cold]
    pub fn deny(&self, denial: Denial, client: &ClientHandle) {
        let total = match denial.reason {
            Reason::Auth => Total::FailedAuthentications,
            Reason::Certificate => Total::DeniedCertificates,
            Reason::Command => Total::DeniedCommands,
            Reason::Key => Total::DeniedKeys,
            Reason::Channel => Total::DeniedChannels,
        };
        self.stats.own().add(total, 1);
        let now = unix_millis();
        let line = client.describe(now);
        self.denials
            .lock()
            .add(denial, line, now, self.config().acllog_max_len as usize);
    }
}
