//! The messages that each producer has lately added, so that a repeat adds nothing.

use twox_hash::XxHash3_128;

use super::{Name, StreamId};
use crate::config::Packing;
use crate::table::SortedMap;

/// Expired messages are looked for at most this often.
const SWEEP_MILLIS: i64 = 1000;

#[derive(Clone, Default)]
pub struct Producer {
    ids: SortedMap<Name, StreamId>,
    /// The messages, by their order of arrival.
    queue: SortedMap<u64, Name>,
}

impl Producer {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// The oldest first.
    pub fn messages(&self) -> impl Iterator<Item = (&Name, StreamId)> {
        self.queue
            .values()
            .filter_map(|name| Some((name, *self.ids.get(name)?)))
    }

    fn forget_oldest(&mut self) {
        if let Some((turn, name)) = self.queue.first().cloned() {
            self.queue.remove(&turn);
            self.ids.remove(&name);
        }
    }
}

#[derive(Clone, Default)]
pub struct Producers {
    /// For how long, and how many of one producer, messages are remembered.
    pub seconds: u64,
    pub most: u64,
    pub added: u64,
    pub duplicates: u64,
    all: SortedMap<Name, Producer>,
    swept_at: i64,
}

impl Producers {
    pub fn new(packing: Packing) -> Self {
        Self {
            seconds: packing.idempotence_seconds.into(),
            most: packing.idempotence_size.into(),
            ..Self::default()
        }
    }

    pub fn all(&self) -> &SortedMap<Name, Producer> {
        &self.all
    }

    /// Whether a file that leaves them out loses nothing.
    pub(super) fn is_unused(&self) -> bool {
        let defaults = Self::new(Packing::default());
        self.added == 0
            && self.all.len() == 0
            && self.seconds == defaults.seconds
            && self.most == defaults.most
    }

    pub fn messages(&self) -> usize {
        self.all.values().map(Producer::len).sum()
    }

    pub fn find(&self, producer: &[u8], message: &[u8]) -> Option<StreamId> {
        self.all.get(producer)?.ids.get(message).copied()
    }

    pub fn remember(&mut self, producer: &[u8], message: &[u8], id: StreamId) {
        if self.all.get(producer).is_none() {
            self.all.insert(producer.into(), Producer::default());
        }
        let producer = self.all.get_mut(producer).expect("it has just been added");
        let message = Name::from(message);
        if producer.ids.insert(message.clone(), id).is_none() {
            let turn = producer.queue.last().map_or(0, |(last, _)| last + 1);
            producer.queue.insert(turn, message);
        }
        if producer.len() as u64 > self.most {
            producer.forget_oldest();
        }
        self.added = self.added.wrapping_add(1);
    }

    pub fn forget_all(&mut self) {
        self.all = SortedMap::new();
    }

    pub fn forget_expired(&mut self, now: i64) {
        if now.abs_diff(self.swept_at) < SWEEP_MILLIS as u64 {
            return;
        }
        self.swept_at = now;
        let cutoff = now
            .cast_unsigned()
            .saturating_sub(self.seconds.saturating_mul(1000));
        for producer in self.all.values_mut() {
            while producer
                .messages()
                .next()
                .is_some_and(|(_, id)| id.millis <= cutoff)
            {
                producer.forget_oldest();
            }
        }
        let gone = self.all.iter().filter(|(_, producer)| producer.len() == 0);
        for name in gone.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.all.remove(&name);
        }
    }
}

/// The name that `IDMPAUTO` gives a message, whatever the order of its fields. It is Redis's, so it
/// still tells a repeat after a move between the two.
pub fn content_id<'a>(fields: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> [u8; 16] {
    let mut sums = [0u64; 2];
    let mut parities = [0u64; 2];
    for (name, value) in fields {
        let mut hasher = XxHash3_128::new();
        for part in [name, &(name.len() as u64).to_le_bytes(), value] {
            hasher.write(part);
        }
        let hash = hasher.finish_128();
        for (half, word) in [hash as u64, (hash >> 64) as u64].into_iter().enumerate() {
            sums[half] = sums[half].wrapping_add(word);
            parities[half] ^= word;
        }
    }
    let [low, high] = [0, 1].map(|half| u128::from(sums[half] ^ parities[1 - half].rotate_left(1)));
    (high << 64 | low).to_le_bytes()
}
