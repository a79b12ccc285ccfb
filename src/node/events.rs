//! Ending a transaction, and publishing its keyspace events.

use super::Node;
use crate::config::Config;
use crate::keyspace::LockedKeys;
use crate::pubsub::Topic;

impl Node {
    /// Ends a transaction while it still has its locks, so that its effects and its events are
    /// in the order in which they happened.
    #[inline]
    pub fn commit_and_notify(&self, keys: &mut LockedKeys, config: &Config) {
        keys.commit();
        if !keys.pending.notices.is_empty() {
            self.publish_notices(keys, config);
        }
    }

    pub fn publish_notices(&self, keys: &mut LockedKeys, config: &Config) {
        let limit = config.client_output_buffer_limit.pubsub.hard;
        for notice in std::mem::take(&mut keys.pending.notices) {
            let key = &notice.key[..];
            let event = notice.name.as_bytes();
            for (class, kind, subject, message) in [
                (b'K', "keyspace", key, event),
                (b'E', "keyevent", event, key),
            ] {
                if keys.settings.event_classes.has(class) {
                    let channel =
                        [format!("__{kind}@{}__:", notice.db).as_bytes(), subject].concat();
                    self.channels
                        .publish(Topic::Channel, &channel, message, limit);
                }
            }
        }
    }
}
