//! What `ACL LOG` shows.

use std::collections::VecDeque;

/// A denial is counted with a like one among this many of the latest, if that is this recent.
const RECENT_ENTRIES: usize = 10;
const RECENT_MILLISECONDS: i64 = 60_000;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Reason {
    Auth,
    Certificate,
    // Of several selectors that refuse, the one that refuses latest in this order is reported.
    Command,
    Key,
    Channel,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Auth => "auth",
            Self::Certificate => "tls-cert",
            Self::Command => "command",
            Self::Key => "key",
            Self::Channel => "channel",
        }
    }
}

#[derive(PartialEq)]
pub struct Denial {
    pub reason: Reason,
    /// `toplevel`, `multi` or `lua`.
    pub context: &'static str,
    /// The command, key or channel.
    pub object: Vec<u8>,
    pub user: Vec<u8>,
}

pub struct Entry {
    pub denial: Denial,
    pub id: u64,
    pub count: u64,
    pub created: i64,
    pub updated: i64,
    pub client: String,
}

/// Newest first.
#[derive(Default)]
pub struct Denials {
    pub entries: VecDeque<Entry>,
    next_id: u64,
}

impl Denials {
    pub fn add(&mut self, denial: Denial, client: String, now: i64, max_len: usize) {
        let mut recent = self.entries.iter().take(RECENT_ENTRIES);
        let like = recent
            .position(|entry| entry.denial == denial && now - entry.updated <= RECENT_MILLISECONDS);
        let entry = match like.and_then(|position| self.entries.remove(position)) {
            Some(entry) => Entry {
                count: entry.count + 1,
                updated: now,
                client,
                ..entry
            },
            None => {
                self.next_id += 1;
                Entry {
                    denial,
                    id: self.next_id - 1,
                    count: 1,
                    created: now,
                    updated: now,
                    client,
                }
            }
        };
        self.entries.push_front(entry);
        self.entries.truncate(max_len);
    }
}
