//! What `MULTI` has queued, and what `WATCH` watches.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::spec::{Command, Flags, Resolved};
use crate::keyspace::{Key, LockedKeys, Scope, Watch};
use crate::resp::OwnedArgs;
use crate::table::Hash;

/// A longer queue is freed after use instead of kept for the next transaction.
const KEPT_COMMANDS: usize = 64;

#[derive(Default)]
pub struct Transaction {
    /// Each command, with its number of words and the hash of its only key.
    commands: Vec<(&'static Command, usize, Option<Hash>)>,
    words: OwnedArgs,
    pub flags: Flags,
    /// Whether some command in it needs current data.
    pub needs_data: bool,
    pub has_failed: bool,
}

impl Transaction {
    #[inline]
    pub fn push(&mut self, resolved: &Resolved, flags: Flags) {
        self.commands
            .push((resolved.command, resolved.request.len(), resolved.hash));
        self.words.append(resolved.request);
        self.flags |= flags;
        self.needs_data |= !flags.contains(Flags::LOADING | Flags::STALE);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.commands.len()
    }

    /// Shows `visit` the queued commands.
    #[inline]
    pub fn with_queue<R>(&self, visit: impl FnOnce(&[Resolved]) -> R) -> R {
        let words = self.words.words();
        let mut rest = words.args();
        let resolve = |&(command, len, hash)| {
            let request = rest.first(len);
            rest = rest.after(len);
            Resolved::with_hash(command, request, hash)
        };
        let mut queue = SmallVec::<[_; 8]>::new();
        queue.extend(self.commands.iter().map(resolve));
        visit(&queue)
    }

    pub fn memory(&self) -> usize {
        if self.commands.is_empty() {
            0
        } else {
            self.words.used_memory() + size_of_val(&self.commands[..])
        }
    }

    pub fn clear(&mut self) {
        self.commands.clear();
        self.commands.shrink_to(KEPT_COMMANDS);
        self.words.clear();
        self.flags = Flags::empty();
        self.needs_data = false;
        self.has_failed = false;
    }
}

#[derive(Default)]
pub struct Watched {
    watch: Watch,
    keys: BTreeSet<(usize, Vec<u8>)>,
    pub bytes: usize,
    /// When the first of the keys expires.
    deadline: Option<i64>,
    /// Watches that no longer count, and whose shards were in use when they should have ended.
    abandoned: Vec<Self>,
}

impl Watched {
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn add(&mut self, keys: &mut LockedKeys, key: Key) {
        if self.keys.insert((keys.settings.db_index, key.name.into())) {
            self.bytes += crate::clients::bytes_of_interest(key.name);
            let deadline = keys.watch(key, &self.watch);
            self.deadline = self.deadline.into_iter().chain(deadline).min();
        }
    }

    pub fn abandon(&mut self) {
        let mut old = std::mem::take(self);
        self.abandoned = std::mem::take(&mut old.abandoned);
        if old.len() > 0 {
            self.abandoned.push(old);
        }
    }

    pub fn add_to_scope(&self, scope: &mut Scope) {
        for abandoned in &self.abandoned {
            abandoned.add_to_scope(scope);
        }
        for (_, name) in &self.keys {
            scope.add(Key::new(name));
        }
    }

    /// Stops watching, and says whether every key is as it was.
    pub fn end(self, keys: &mut LockedKeys) -> bool {
        for abandoned in self.abandoned {
            abandoned.end(keys);
        }
        for (_, name) in &self.keys {
            keys.unwatch(Key::new(name), &self.watch);
        }
        !self.watch.is_spoiled() && self.deadline.is_none_or(|deadline| keys.now() <= deadline)
    }
}
