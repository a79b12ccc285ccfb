//! Who listens to what: channels, patterns, and `MONITOR`.

mod audience;
mod prefixes;

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::RwLock;

use self::audience::Audience;
use self::prefixes::Prefixes;
use crate::clients::ClientHandle;
use crate::resp::encode_command;

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::ShardChannel];
}

#[derive(Default)]
struct Subscriptions {
    topics: [HashMap<Box<[u8]>, Audience>; 3],
    patterns: Prefixes,
}

#[derive(Default)]
pub struct Channels {
    subscriptions: RwLock<Subscriptions>,
    pub monitors: RwLock<Audience>,
}

impl Channels {
    pub fn subscribe(&self, topic: Topic, name: &[u8], client: &Arc<ClientHandle>) {
        let Subscriptions { topics, patterns } = &mut *self.subscriptions.write();
        if topic == Topic::Pattern {
            patterns.add(name);
        }
        topics[topic as usize]
            .entry(name.into())
            .or_default()
            .add(client);
    }

    pub fn unsubscribe(&self, topic: Topic, name: &[u8], client: &ClientHandle) {
        let Subscriptions { topics, patterns } = &mut *self.subscriptions.write();
        let names = &mut topics[topic as usize];
        if let Some(audience) = names.get_mut(name) {
            audience.remove(client);
            if audience.clients().is_empty() {
                names.remove(name);
                if topic == Topic::Pattern {
                    patterns.remove(name);
                }
            }
        }
    }

    pub fn for_each_subscription(&self, mut visit: impl FnMut(Topic, &[u8], &Arc<ClientHandle>)) {
        for (topic, names) in Topic::ALL
            .into_iter()
            .zip(&self.subscriptions.read().topics)
        {
            for (name, audience) in names {
                for client in audience.clients() {
                    visit(topic, name, client);
                }
            }
        }
    }

    pub fn names(&self, topic: Topic) -> Vec<Vec<u8>> {
        self.subscriptions.read().topics[topic as usize]
            .keys()
            .map(|name| name.to_vec())
            .collect()
    }

    pub fn count(&self, topic: Topic) -> usize {
        self.subscriptions.read().topics[topic as usize].len()
    }

    pub fn subscribers(&self, topic: Topic, name: &[u8]) -> usize {
        self.subscriptions.read().topics[topic as usize]
            .get(name)
            .map_or(0, |audience| audience.clients().len())
    }

    /// Returns the number of deliveries. `limit` is the hard limit on a subscriber's output.
    pub fn publish(&self, topic: Topic, channel: &[u8], message: &[u8], limit: usize) -> usize {
        let Subscriptions { topics, patterns } = &*self.subscriptions.read();
        let mut deliveries = 0;
        let mut send = |audience: &Audience, words: &[&[u8]]| {
            let mut bytes = Vec::with_capacity(words.iter().map(|word| word.len() + 20).sum());
            encode_command(&mut bytes, words);
            audience.deliver(&bytes.into(), limit);
            deliveries += audience.clients().len();
        };
        if let Some(audience) = topics[topic as usize].get(channel) {
            send(
                audience,
                &[
                    if topic == Topic::Channel {
                        b"message"
                    } else {
                        b"smessage"
                    },
                    channel,
                    message,
                ],
            );
        }
        if topic == Topic::ShardChannel {
            return deliveries;
        }
        for pattern in patterns.matching(channel) {
            let audience = &topics[Topic::Pattern as usize][pattern];
            send(audience, &[b"pmessage", pattern, channel, message]);
        }
        deliveries
    }

    pub fn tell_monitors(&self, line: &[u8], limit: usize) {
        let line = Bytes::copy_from_slice(line);
        self.monitors.read().deliver(&line, limit);
    }
}
