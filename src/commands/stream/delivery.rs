//! Handing entries to a member of a group.

use smallvec::SmallVec;

use super::access::GroupName;
use super::ids::{write_entry_in, write_id};
use crate::commands::prelude::*;
use crate::keyspace::LockedKeys;
use crate::types::stream::{self, Entries, Entry, StreamId};

/// Redis counts deliveries in a signed number.
pub const MOST_DELIVERIES: u64 = i64::MAX.cast_unsigned();

/// Kept for as long as the client may wait.
pub type Word = SmallVec<[u8; 32]>;

pub struct Member {
    pub group: Word,
    pub consumer: Word,
    pub acknowledges: bool,
    /// It also takes over entries that have been pending for this long.
    pub least_idle: Option<i64>,
}

impl Member {
    pub fn group<'a>(&'a self, key: Key<'a>) -> GroupName<'a> {
        GroupName {
            key,
            name: &self.group,
        }
    }

    /// The pending entries that it may take over.
    pub fn claimable<'a>(
        &self,
        entries: &'a Entries,
        group: &'a stream::Group,
        now: i64,
    ) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let idle = self
            .least_idle
            .into_iter()
            .flat_map(move |least| group.idle_since(now - least));
        idle.filter_map(|id| entries.get(id))
    }

    /// Writes the entries that it takes, unless there are none.
    pub fn take_new(
        &self,
        keys: &mut LockedKeys,
        key: Key,
        count: usize,
        reply: &mut Reply,
    ) -> Outcome<bool> {
        let now = keys.now();
        let name = self.group(key);
        let mut claims = Vec::new();
        let mut has_advanced = false;
        let taken = name.edit(keys, Event::SILENT, |entries, group| {
            let old: Vec<_> = self.claimable(entries, group, now).take(count).collect();
            let new: Vec<_> = entries
                .after(group.last_id)
                .take(count - old.len())
                .collect();
            let total = old.len() + new.len();
            if total == 0 {
                return 0;
            }
            start_stream(reply, key);
            reply.array(total);
            for entry in old {
                let pending = group.pending().get(&entry.id).expect("it is idle");
                write_entry_in(reply, 4, entry);
                reply.integer((now - pending.delivered_at).max(0));
                reply.integer(pending.deliveries);
                claims.push((
                    entry.id,
                    MOST_DELIVERIES.min(pending.deliveries.saturating_add(1)),
                ));
            }
            for entry in new {
                write_entry_in(reply, if self.least_idle.is_some() { 4 } else { 2 }, entry);
                if self.least_idle.is_some() {
                    reply.integer(0);
                    reply.integer(0);
                }
                group.advance(entries, entry.id);
                has_advanced = true;
                if self.acknowledges {
                    claims.push((entry.id, 1));
                }
            }
            for &(id, deliveries) in &claims {
                group.assign(id, Some(&self.consumer), now, deliveries);
            }
            if !claims.is_empty() {
                group.set_active(&self.consumer, Some(now));
            }
            1
        })?;
        name.journal_claims(keys, &self.consumer, now, &claims);
        if has_advanced {
            name.journal_position(keys)?;
        }
        Ok(taken > 0)
    }

    /// Writes the consumer's own pending entries after an id, which counts as delivering them again.
    pub fn list_pending(
        &self,
        keys: &mut LockedKeys,
        key: Key,
        after: StreamId,
        count: usize,
        reply: &mut Reply,
    ) -> Outcome {
        let now = keys.now();
        let mut claims = Vec::new();
        self.group(key)
            .edit(keys, Event::SILENT, |entries, group| {
                let own = group
                    .consumers()
                    .get(&self.consumer[..])
                    .expect("it has been seen")
                    .pending();
                let ids: Vec<_> = own
                    .from(&after)
                    .map(|&(id, ())| id)
                    .filter(|&id| id > after)
                    .take(count)
                    .collect();
                start_stream(reply, key);
                reply.array(ids.len());
                for id in ids {
                    let Some(entry) = entries.get(id) else {
                        reply.array(2);
                        write_id(reply, id);
                        reply.null_array();
                        continue;
                    };
                    write_entry_in(reply, 2, entry);
                    let before = group
                        .pending()
                        .get(&id)
                        .map_or(0, |pending| pending.deliveries);
                    let deliveries = MOST_DELIVERIES.min(before.saturating_add(1));
                    group.assign(id, Some(&self.consumer), now, deliveries);
                    claims.push((id, deliveries));
                }
                claims.len()
            })?;
        keys.uncount_changes(key, claims.len());
        self.group(key)
            .journal_claims(keys, &self.consumer, now, &claims);
        Ok(())
    }
}

/// Writes what comes before the entries of one stream.
pub fn start_stream(reply: &mut Reply, key: Key) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key.name);
}
