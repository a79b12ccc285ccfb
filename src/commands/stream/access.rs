//! Finding a stream and its group, and journalling changes to the group.

use crate::commands::prelude::*;
use crate::keyspace::LockedKeys;
use crate::types::stream::{Entries, Group, Log, Stream, StreamId, StreamRef};

pub const NO_SUCH_KEY: &str = "no such key";

pub fn find_log<'k>(keys: &'k mut LockedKeys, key: Key) -> Outcome<Option<&'k Log>> {
    Ok(keys.get::<Stream>(key)?.map(StreamRef::log))
}

/// Changes a stream, or a new one. `edit` returns how many changes it made.
pub fn edit_log(
    keys: &mut LockedKeys,
    key: Key,
    event: Event,
    edit: impl FnOnce(&mut Log) -> Outcome<usize>,
) -> Outcome<usize> {
    let packing = keys.settings.packing;
    keys.edit(key, event, |stream: &mut Stream| {
        edit(stream.log_mut(packing))
    })
}

/// The same for a change that leaves its entries alone.
pub fn edit_bookkeeping(
    keys: &mut LockedKeys,
    key: Key,
    event: Event,
    edit: impl FnOnce(&mut Log) -> Outcome<usize>,
) -> Outcome<usize> {
    let packing = keys.settings.packing;
    keys.edit_unwatched(key, event, |stream: &mut Stream| {
        edit(stream.log_mut(packing))
    })
}

#[derive(Clone, Copy)]
pub struct GroupName<'a> {
    pub key: Key<'a>,
    pub name: &'a [u8],
}

impl<'a> GroupName<'a> {
    pub fn parse(call: &mut Call<'a, '_>) -> Outcome<Self> {
        Ok(Self {
            key: call.key()?,
            name: call.word()?,
        })
    }

    pub fn find<'k>(self, keys: &'k mut LockedKeys) -> Outcome<Option<&'k Group>> {
        Ok(find_log(keys, self.key)?.and_then(|log| log.groups.get(self.name)))
    }

    pub fn require<'k>(self, keys: &'k mut LockedKeys) -> Outcome<&'k Group> {
        self.find(keys)?.ok_or_else(|| self.missing(""))
    }

    pub fn missing(self, context: &str) -> Failure {
        let [key, name] = [self.key.name, self.name].map(String::from_utf8_lossy);
        CommandError::CodedWorded(format!(
            "NOGROUP No such key '{key}' or consumer group '{name}'{context}"
        ))
        .into()
    }

    /// The error where the key is known to exist.
    pub fn missing_in_key(self) -> Failure {
        let [key, name] = [self.key.name, self.name].map(String::from_utf8_lossy);
        CommandError::CodedWorded(format!(
            "NOGROUP No such consumer group '{name}' for key name '{key}'"
        ))
        .into()
    }

    /// `edit` returns how many changes it made.
    pub fn edit(
        self,
        keys: &mut LockedKeys,
        event: Event,
        edit: impl FnOnce(&Entries, &mut Group) -> usize,
    ) -> Outcome<usize> {
        edit_bookkeeping(keys, self.key, event, |log| {
            let group = log
                .groups
                .get_mut(self.name)
                .ok_or_else(|| self.missing_in_key())?;
            Ok(edit(&log.entries, group))
        })
    }

    /// Notes that a consumer has been seen. Creates it if it is new, and says so.
    pub fn see(self, keys: &mut LockedKeys, consumer: &[u8]) -> Outcome<bool> {
        let now = keys.now();
        let is_new = self.edit(keys, Event::stream("xgroup-createconsumer"), |_, group| {
            group.see(consumer, now).into()
        })? > 0;
        if is_new {
            keys.journal([
                b"XGROUP",
                &b"CREATECONSUMER"[..],
                self.key.name,
                self.name,
                consumer,
            ]);
        }
        Ok(is_new)
    }

    /// Journals entries as they are pending now, each as `(id, deliveries)`.
    pub fn journal_claims(
        self,
        keys: &mut LockedKeys,
        consumer: &[u8],
        time: i64,
        claims: &[(StreamId, u64)],
    ) {
        if keys.effects().is_none() {
            return;
        }
        for same in claims.chunk_by(|a, b| a.1 == b.1) {
            let ids: Vec<_> = same.iter().map(|(id, _)| id.text()).collect();
            let time = time.to_string();
            let deliveries = same[0].1.to_string();
            let mut words = vec![b"XCLAIM", self.key.name, self.name, consumer, b"0"];
            words.extend(ids.iter().map(|id| &id[..]));
            words.extend(
                ["TIME", &time, "RETRYCOUNT", &deliveries, "FORCE", "JUSTID"].map(str::as_bytes),
            );
            keys.journal(words);
        }
    }

    pub fn journal_acknowledged(self, keys: &mut LockedKeys, ids: &[StreamId]) {
        if !ids.is_empty() {
            let ids: Vec<_> = ids.iter().map(|id| id.text()).collect();
            let mut words = vec![b"XACK", self.key.name, self.name];
            words.extend(ids.iter().map(|id| &id[..]));
            keys.journal(words);
        }
    }

    /// Journals how far the group has read. Redis 6.2 takes only the first of the two commands.
    pub fn journal_position(self, keys: &mut LockedKeys) -> Outcome {
        if keys.effects().is_some() {
            let group = self.require(keys)?;
            let id = group.last_id.text();
            let read = group.entries_read.map(|read| read.to_string());
            let words = [b"XGROUP", &b"SETID"[..], self.key.name, self.name, &id];
            keys.journal(words);
            if let Some(read) = read {
                keys.journal([&words[..], &[b"ENTRIESREAD", read.as_bytes()]].concat());
            }
        }
        Ok(())
    }
}
