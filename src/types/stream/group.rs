//! A consumer group: how far it has read, and which entries it has yet to acknowledge.

use super::{Entries, Name, StreamId};
use crate::table::SortedMap;

#[derive(Clone)]
pub struct Pending {
    /// `None` once its consumer has given it back. Its time is then zero.
    pub owner: Option<Name>,
    pub delivered_at: i64,
    pub deliveries: u64,
    /// Orders those that were delivered in one millisecond.
    turn: u64,
}

#[derive(Clone)]
pub struct Consumer {
    /// When it last asked for entries, and when it last got one, if ever.
    pub seen_at: i64,
    pub active_at: Option<i64>,
    pending: SortedMap<StreamId, ()>,
}

impl Consumer {
    pub fn pending(&self) -> &SortedMap<StreamId, ()> {
        &self.pending
    }
}

#[derive(Clone, Default)]
pub struct Group {
    pub last_id: StreamId,
    /// How many entries there have ever been up to `last_id`, if that is known.
    pub entries_read: Option<u64>,
    pending: SortedMap<StreamId, Pending>,
    by_time: SortedMap<(i64, u64), StreamId>,
    consumers: SortedMap<Name, Consumer>,
    turns: u64,
}

impl Group {
    pub fn new(last_id: StreamId, entries_read: Option<u64>) -> Self {
        Self {
            last_id,
            entries_read,
            ..Self::default()
        }
    }

    pub fn pending(&self) -> &SortedMap<StreamId, Pending> {
        &self.pending
    }

    pub fn consumers(&self) -> &SortedMap<Name, Consumer> {
        &self.consumers
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.pending.heap_bytes()
            + self.by_time.heap_bytes() * 3 / 2
            + self.consumers.heap_bytes() * 2
    }

    /// Notes that a consumer has been seen, and says whether it is new.
    pub fn see(&mut self, name: &[u8], now: i64) -> bool {
        if let Some(consumer) = self.consumers.get_mut(name) {
            consumer.seen_at = now;
            return false;
        }
        let consumer = Consumer {
            seen_at: now,
            active_at: None,
            pending: SortedMap::new(),
        };
        self.consumers.insert(name.into(), consumer);
        true
    }

    pub fn set_active(&mut self, name: &[u8], time: Option<i64>) {
        if let Some(consumer) = self.consumers.get_mut(name) {
            consumer.active_at = time;
        }
    }

    /// Returns how many entries it had pending, which are pending no more.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let consumer = self.consumers.remove(name)?;
        for &(id, ()) in consumer.pending.iter() {
            self.acknowledge(id);
        }
        Some(consumer.pending.len())
    }

    /// Makes an entry pending, for a consumer that has been seen, or for none.
    pub fn assign(
        &mut self,
        id: StreamId,
        owner: Option<&[u8]>,
        delivered_at: i64,
        deliveries: u64,
    ) {
        self.turns += 1;
        let turn = self.turns;
        self.by_time.insert((delivered_at, turn), id);
        if let Some(pending) = self.pending.get_mut(&id)
            && pending.owner.as_deref() == owner
        {
            self.by_time.remove(&(pending.delivered_at, pending.turn));
            pending.delivered_at = delivered_at;
            pending.deliveries = deliveries;
            pending.turn = turn;
            return;
        }
        self.acknowledge(id);
        let owner = owner.and_then(|name| {
            self.consumers.get_mut(name)?.pending.insert(id, ());
            Some(self.consumers.get_key_value(name)?.0.clone())
        });
        self.pending.insert(
            id,
            Pending {
                owner,
                delivered_at,
                deliveries,
                turn,
            },
        );
    }

    /// Returns whether the entry was pending.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        let Some(pending) = self.pending.remove(&id) else {
            return false;
        };
        self.by_time.remove(&(pending.delivered_at, pending.turn));
        if let Some(consumer) = pending
            .owner
            .and_then(|name| self.consumers.get_mut(&*name))
        {
            consumer.pending.remove(&id);
        }
        true
    }

    /// The pending entries that were delivered up to `time`, the longest idle first.
    pub fn idle_since(&self, time: i64) -> impl Iterator<Item = StreamId> {
        let idle = self
            .by_time
            .iter()
            .take_while(move |((delivered_at, _), _)| *delivered_at <= time.max(0));
        idle.map(|&(_, id)| id)
    }

    /// Those that have been given back, in that order.
    pub fn released(&self) -> impl Iterator<Item = StreamId> {
        self.idle_since(0).filter(|id| {
            self.pending
                .get(id)
                .is_some_and(|pending| pending.owner.is_none())
        })
    }

    /// Moves on to the entry after `last_id`.
    pub fn advance(&mut self, entries: &Entries, id: StreamId) {
        let is_in_step = self.last_id >= entries.first_id() && !entries.has_gaps_from(self.last_id);
        match self.entries_read {
            Some(read) if is_in_step => self.entries_read = Some(read.wrapping_add(1)),
            _ if entries.added > 0 => self.entries_read = entries.added_up_to(id),
            _ => {}
        }
        self.last_id = id;
    }

    /// How many entries it has yet to read, where that can be told without counting.
    pub fn lag(&self, entries: &Entries) -> Option<i64> {
        let first = entries.first_id();
        if entries.added == 0
            || entries.len() == 0
            || (self.last_id < first && entries.max_deleted_id < first)
        {
            return Some(entries.len() as i64);
        }
        let read = match self.entries_read {
            Some(read) if !entries.has_gaps_from(self.last_id) => read,
            _ => entries.added_up_to(self.last_id)?,
        };
        Some(entries.added.wrapping_sub(read).cast_signed())
    }
}
