//! Client-side caching: who may have cached which key, and telling them when it changes.
//!
//! A read is recorded, and a write is announced, under the key's own lock. So whichever of the two
//! comes second sees the first, and the news is never ahead of the reply that it outdates.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::acl::{User, Users};
use crate::clients::{ClientHandle, Signal};
use crate::keyspace::ChangedKey;
use crate::resp::{Protocol, Reply};

const CHANNEL: &str = "__redis__:invalidate";

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Mode {
    /// Every key that it reads.
    #[default]
    Reads,
    /// Those read after `CLIENT CACHING YES`.
    OptIn,
    /// All but those read after `CLIENT CACHING NO`.
    OptOut,
    /// Every key with one of its prefixes, read or not.
    Broadcast,
}

#[derive(Clone)]
pub struct Tracker {
    pub client: Arc<ClientHandle>,
    pub user: Arc<User>,
    /// The connection that gets its news.
    pub redirect: Option<Arc<ClientHandle>>,
    pub mode: Mode,
    pub prefixes: BTreeSet<Vec<u8>>,
    /// Whether it is not told of its own writes.
    pub skips_own: bool,
}

impl Tracker {
    pub fn is_redirect_broken(&self) -> bool {
        self.redirect
            .as_ref()
            .is_some_and(|target| target.has(Signal::KILL))
    }

    /// No keys at all means every key. `limit` is the hard limit on unbidden output.
    fn tell(&self, keys: Option<&[&[u8]]>, limit: usize) {
        let target = self.redirect.as_ref().unwrap_or(&self.client);
        if self.is_redirect_broken() {
            if self.client.info.lock().protocol == Protocol::Resp3 {
                let mut message = Reply::new(Protocol::Resp3);
                message.push(2);
                message.integer_field("tracking-redir-broken", target.id);
                self.client.deliver(&message.into_bytes().into(), limit);
            }
            return;
        }
        let info = target.info.lock();
        let mut message = Reply::new(info.protocol);
        if message.is_resp3() {
            message.push(2);
            message.bulk("invalidate");
        } else if self.redirect.is_some() && info.is_subscriber() {
            message.array(3);
            message.text_field("message", CHANNEL);
        } else {
            return;
        }
        drop(info);
        match keys {
            Some(keys) => message.bulks(keys),
            None => message.null(),
        }
        target.deliver(&message.into_bytes().into(), limit);
    }

    fn wants(&self, change: &ChangedKey) -> bool {
        !self.skips_own || change.writer != Some(self.client.id)
    }
}

#[derive(Default)]
struct Table {
    trackers: HashMap<u64, Arc<Tracker>>,
    /// The ids of the trackers that have each prefix.
    broadcasts: BTreeMap<Vec<u8>, BTreeSet<u64>>,
    /// The sorted ids of each key's readers. As in Redis, a name stands for all databases.
    readers: BTreeMap<Vec<u8>, SmallVec<[u64; 2]>>,
    /// How many ids those are.
    items: usize,
}

impl Table {
    fn remove_tracker(&mut self, id: u64) {
        let Some(tracker) = self.trackers.remove(&id) else {
            return;
        };
        for prefix in &tracker.prefixes {
            if let Some(ids) = self.broadcasts.get_mut(prefix) {
                ids.remove(&id);
                if ids.is_empty() {
                    self.broadcasts.remove(prefix);
                }
            }
        }
    }

    fn tell_readers(&mut self, change: &ChangedKey, limit: usize) {
        for id in self.readers.remove(&change.name).unwrap_or_default() {
            self.items -= 1;
            if let Some(tracker) = self.trackers.get(&id)
                && tracker.mode != Mode::Broadcast
                && tracker.wants(change)
            {
                tracker.tell(Some(&[&change.name]), limit);
            }
        }
    }

    fn forget_readers(&mut self) {
        if std::mem::take(&mut self.items) > 0 {
            crate::memory::drop_in_background(1, std::mem::take(&mut self.readers));
        }
    }

    /// Forgets the keys that follow `newest` in order, which is as good as at random.
    fn trim(&mut self, newest: &[u8], max_keys: usize, limit: usize) {
        while max_keys > 0 && self.readers.len() > max_keys {
            let following = self
                .readers
                .range::<[u8], _>((Bound::Excluded(newest), Bound::Unbounded));
            let Some((name, _)) = following.chain(&self.readers).next() else {
                return;
            };
            self.tell_readers(
                &ChangedKey {
                    name: name.clone(),
                    writer: None,
                },
                limit,
            );
        }
    }
}

#[derive(Default)]
pub struct Tracking(Mutex<Table>);

pub struct TrackingCounts {
    pub keys: usize,
    pub items: usize,
    pub prefixes: usize,
}

impl Tracking {
    /// Starts, changes or ends a client's tracking. `on_change` hears whether anybody tracks now.
    pub fn set(&self, id: u64, tracker: Option<Arc<Tracker>>, on_change: impl FnOnce(bool)) {
        let mut table = self.0.lock();
        table.remove_tracker(id);
        if let Some(tracker) = tracker {
            for prefix in &tracker.prefixes {
                table
                    .broadcasts
                    .entry(prefix.clone())
                    .or_default()
                    .insert(id);
            }
            table.trackers.insert(id, tracker);
        }
        if table.trackers.is_empty() {
            table.forget_readers();
        }
        on_change(!table.trackers.is_empty());
    }

    pub fn remember(&self, name: &[u8], id: u64, max_keys: usize, limit: usize) {
        let mut table = self.0.lock();
        let readers = table.readers.entry(name.into()).or_default();
        if let Err(position) = readers.binary_search(&id) {
            readers.insert(position, id);
            table.items += 1;
        }
        table.trim(name, max_keys, limit);
    }

    pub fn trim(&self, max_keys: usize, limit: usize) {
        self.0.lock().trim(b"", max_keys, limit);
    }

    pub fn invalidate(&self, changes: &[ChangedKey], users: &Users, limit: usize) {
        let mut table = self.0.lock();
        for change in changes {
            table.tell_readers(change, limit);
        }
        for (prefix, ids) in &table.broadcasts {
            let mut matching: Vec<_> = changes
                .iter()
                .filter(|change| change.name.starts_with(prefix))
                .collect();
            if matching.is_empty() {
                continue;
            }
            matching.sort_unstable_by_key(|change| &change.name);
            for tracker in ids.iter().map(|id| &table.trackers[id]) {
                let user = users.current(&tracker.user);
                let mut names: Vec<&[u8]> = matching
                    .iter()
                    .filter(|change| tracker.wants(change) && user.may_read(&change.name))
                    .map(|change| &change.name[..])
                    .collect();
                names.dedup();
                if !names.is_empty() {
                    tracker.tell(Some(&names), limit);
                }
            }
        }
    }

    pub fn invalidate_everything(&self, limit: usize) {
        let mut table = self.0.lock();
        for tracker in table.trackers.values() {
            tracker.tell(None, limit);
        }
        table.forget_readers();
    }

    pub fn counts(&self) -> TrackingCounts {
        let table = self.0.lock();
        TrackingCounts {
            keys: table.readers.len(),
            items: table.items,
            prefixes: table.broadcasts.len(),
        }
    }
}
