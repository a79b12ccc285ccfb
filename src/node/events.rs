//! Ending a transaction, and telling subscribers and caches what it did.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Condition, Node};
use crate::config::Config;
use crate::keyspace::LockedKeys;
use crate::pubsub::Topic;
use crate::tracking::Tracker;

impl Node {
    /// Ends a transaction while it still has its locks, so that its effects and its events are
    /// in the order in which they happened.
    #[inline]
    pub fn commit_and_notify(&self, keys: &mut LockedKeys, config: &Config) {
        keys.commit();
        if !keys.pending.notices.is_empty() {
            self.publish_notices(keys, config);
        }
        if !keys.pending.changed_keys.is_empty() {
            self.announce_changes(keys, config);
        }
    }

    #[cold]
    pub fn announce_changes(&self, keys: &mut LockedKeys, config: &Config) {
        let changes = std::mem::take(&mut keys.pending.changed_keys);
        if !changes.is_empty() {
            self.tracking.invalidate(
                &changes,
                &self.users,
                config.client_output_buffer_limit.pubsub.hard,
            );
        }
    }

    /// Tells caches to forget everything. The caller has every shard.
    pub fn announce_flush(&self) {
        self.tracking
            .invalidate_everything(self.config().client_output_buffer_limit.pubsub.hard);
    }

    pub fn set_tracker(&self, id: u64, tracker: Option<Arc<Tracker>>) {
        self.tracking.set(id, tracker, |is_in_use| {
            self.keyspace.lists_changes.store(is_in_use, Relaxed);
            self.conditions.set(Condition::TRACKING, is_in_use);
        });
    }

    pub fn publish_notices(&self, keys: &mut LockedKeys, config: &Config) {
        let limit = config.client_output_buffer_limit.pubsub.hard;
        let mut channel = SmallVec::<[u8; 128]>::new();
        for notice in std::mem::take(&mut keys.pending.notices) {
            let key = &notice.key[..];
            let event = notice.name.as_bytes();
            let mut digits = itoa::Buffer::new();
            let db = digits.format(notice.db).as_bytes();
            for (class, kind, subject, message) in [
                (b'K', b"__keyspace@", key, event),
                (b'E', b"__keyevent@", event, key),
            ] {
                if keys.settings.event_classes.has(class) {
                    channel.clear();
                    for part in [kind, db, b"__:", subject] {
                        channel.extend_from_slice(part);
                    }
                    self.channels
                        .publish(Topic::Channel, &channel, message, limit);
                }
            }
        }
    }
}
