//! The one ordered stream of writes, which feeds the append-only log and the replicas.
//!
//! Commands take their place in it while they hold their shards, so its order is the order of effect. It
//! holds effects, as commands, and a transaction enters whole. The replication stream keeps to
//! what Redis and Valkey know only while one of them follows it.
//! While nothing reads it, it costs a write one relaxed load.

mod backlog;
mod effects;
mod history;
pub mod record;
mod renames;
mod staging;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub use effects::Effects;
pub use history::{History, random_id};

use crate::memory::STRIPES;
use backlog::Backlog;
use effects::Transaction;
use renames::Renames;
use staging::{Buffer, MOST_STAGED, Staging};

/// A point in the journal, as each of its readers counts.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Mark {
    /// Bytes handed to the log since the server started.
    pub log: u64,
    /// The replication offset.
    pub stream: u64,
}

#[derive(Default)]
pub struct Journal {
    /// Turned on only under all shard locks, so no command is journalled in part.
    active: AtomicBool,
    has_log: AtomicBool,
    staging: Staging,
    inner: Mutex<Inner>,
    /// Every cursor of a replica that is not Tallybit has a clone.
    foreign: Arc<()>,
    /// Notified once for each batch of additions to the replication stream.
    pub stream_grew: Notify,
}

/// Apart from the flags that every writer reads.
#[derive(Default)]
#[repr(align(128))]
struct Inner {
    /// For [`Staging::gather`].
    spares: Option<Box<[Buffer; STRIPES]>>,
    /// [`Mark::log`] at the end of what has been gathered.
    logged: u64,
    /// The records that wait to be logged, while there is a log.
    log: Option<Vec<u8>>,
    history: History,
    backlog: Option<Backlog>,
    /// The database that the stream last selected.
    stream_db: Option<usize>,
    /// On a replica the stream is the primary's, byte for byte, and local effects stay out of it.
    relays: bool,
    /// Before this offset the stream may have commands that only Tallybit can follow.
    portable_from: u64,
    renames: Renames,
}

impl Inner {
    #[inline]
    fn add(&mut self, transaction: &Transaction, has_foreign_replicas: bool) {
        self.logged += transaction.record_len().unwrap_or(0);
        if let Some(log) = &mut self.log
            && let Some(commands) = transaction.for_log
        {
            commands.record(log);
        }
        if self.backlog.is_none() || self.relays {
            return;
        }
        let mut selected = self.stream_db;
        transaction.for_replicas.emit(&mut selected, |bytes| {
            self.append(bytes, has_foreign_replicas)
        });
        self.stream_db = selected;
        if !transaction.is_portable {
            self.portable_from = self.history.offset;
        }
    }

    /// Adds whole commands of this server's own to the stream.
    #[inline]
    fn append(&mut self, commands: &[u8], has_foreign_replicas: bool) {
        let Some(backlog) = &mut self.backlog else {
            return;
        };
        match self.renames.apply(commands) {
            None => backlog.append(commands),
            Some(renamed) if has_foreign_replicas => backlog.append(&renamed),
            Some(_) => {
                backlog.append(commands);
                self.portable_from = backlog.end();
            }
        }
        self.history.offset = backlog.end();
    }
}

/// A replica's place in the stream. The backlog keeps what it has yet to read, up to a limit.
pub struct Cursor {
    offset: Arc<AtomicU64>,
    foreign: Option<Arc<()>>,
}

impl Cursor {
    pub fn offset(&self) -> u64 {
        self.offset.load(Relaxed)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StreamError {
    /// A replica fell further behind than its buffer limit, or the stream started afresh.
    #[error("it is no longer within the replication backlog")]
    OutOfBacklog,
    #[error("the stream has a command that only Tallybit knows, so it needs a full sync")]
    NotPortable,
}

impl Journal {
    #[inline]
    pub fn is_active(&self) -> bool {
        self.active.load(Relaxed)
    }

    /// Starts to bring to this core what a commit takes from the other writers.
    #[inline(always)]
    pub fn prefetch(&self) {
        if self.is_active() {
            self.staging.prefetch_counters();
        }
    }

    /// The journal with every transaction so far in it.
    fn lock(&self) -> MutexGuard<'_, Inner> {
        let mut inner = self.inner.lock();
        let has_foreign_replicas = self.has_foreign_replicas();
        let mut spares = inner.spares.take().unwrap_or_default();
        self.staging.gather(&mut spares, |transaction| {
            inner.add(transaction, has_foreign_replicas)
        });
        inner.spares = Some(spares);
        inner
    }

    fn change<R>(&self, change: impl FnOnce(&mut Inner) -> R) -> R {
        let mut inner = self.lock();
        let result = change(&mut inner);
        self.has_log.store(inner.log.is_some(), Relaxed);
        self.active.store(
            inner.log.is_some() || (inner.backlog.is_some() && !inner.relays),
            Relaxed,
        );
        result
    }

    /// Whether a Redis or Valkey follows the stream.
    #[inline]
    pub fn has_foreign_replicas(&self) -> bool {
        Arc::strong_count(&self.foreign) > 1
    }

    /// While the result lives, the stream is written as if one did.
    pub fn expect_foreign_replica(&self) -> Arc<()> {
        self.foreign.clone()
    }

    pub fn set_renames(&self, renames: Vec<(String, String)>) {
        self.lock().renames = Renames(renames);
    }

    fn cursor(&self, offset: Arc<AtomicU64>, is_foreign: bool) -> Cursor {
        Cursor {
            offset,
            foreign: is_foreign.then(|| self.foreign.clone()),
        }
    }

    /// Appends one transaction, and empties `effects`. A long one is copied only once.
    pub fn commit(&self, effects: &mut Effects) {
        let transaction = effects.transaction(self.has_log.load(Relaxed));
        if !effects.has_one_form() || transaction.for_replicas.bytes.len() >= MOST_STAGED {
            self.staging.count_logged(&transaction);
            self.lock().add(&transaction, self.has_foreign_replicas());
        } else if self.staging.add(&transaction) {
            drop(self.lock());
        }
        effects.clear();
    }

    pub fn mark(&self) -> Mark {
        let inner = self.lock();
        Mark {
            log: inner.logged,
            stream: inner.history.offset,
        }
    }

    /// The bytes that it holds for the log, and for replicas.
    pub fn memory(&self) -> (usize, usize) {
        let inner = self.lock();
        (
            inner.log.as_ref().map_or(0, Vec::capacity),
            inner.backlog.as_ref().map_or(0, Backlog::memory),
        )
    }

    /// [`Mark::log`] as of now.
    #[inline]
    pub fn logged(&self) -> u64 {
        self.staging.logged()
    }

    pub fn set_logging(&self, on: bool) {
        self.change(|inner| inner.log = on.then(Vec::new));
    }

    /// Swaps the empty `spare` for the records that wait to be logged, and returns the
    /// [`Mark::log`] at their end.
    pub fn take_log(&self, spare: &mut Vec<u8>) -> u64 {
        let mut inner = self.lock();
        if let Some(log) = &mut inner.log {
            std::mem::swap(log, spare);
        }
        inner.logged
    }

    pub fn history(&self) -> History {
        self.lock().history.clone()
    }

    /// The offsets that the backlog holds, if there is one.
    pub fn backlog_range(&self) -> Option<std::ops::Range<u64>> {
        self.inner
            .lock()
            .backlog
            .as_ref()
            .map(|backlog| backlog.start()..backlog.end())
    }

    /// Sets how much the backlog always keeps, and how much for a slow replica.
    pub fn limit_backlog(&self, size: usize, replica_limit: usize) {
        if let Some(backlog) = &mut self.lock().backlog {
            backlog.limit(size, replica_limit);
        }
    }

    /// Starts a replica at the present, for a full sync. Call it under all shard locks. Also
    /// returns the database that the stream goes on in.
    pub fn follow_from_now(&self, is_foreign: bool) -> (Cursor, History, usize) {
        self.change(|inner| {
            let offset = inner.history.offset;
            let cursor = inner
                .backlog
                .get_or_insert_with(|| Backlog::new(offset))
                .add_reader(offset);
            if !inner.relays {
                inner.stream_db = None;
            }
            (
                self.cursor(cursor, is_foreign),
                inner.history.clone(),
                inner.stream_db.unwrap_or(0),
            )
        })
    }

    /// Resumes a replica that has `offset` bytes of history `id`, if the backlog reaches there.
    pub fn follow_from(
        &self,
        id: &[u8],
        offset: u64,
        is_foreign: bool,
    ) -> Option<(Cursor, History)> {
        let inner = &mut *self.lock();
        let backlog = inner.backlog.as_mut()?;
        let can_follow = (backlog.start()..=backlog.end()).contains(&offset)
            && inner.history.includes(id, offset)
            && !(is_foreign && offset < inner.portable_from);
        can_follow.then(|| {
            (
                self.cursor(backlog.add_reader(offset), is_foreign),
                inner.history.clone(),
            )
        })
    }

    /// Appends some of what the cursor has not read to `out`.
    pub fn read(&self, cursor: &Cursor, out: &mut Vec<u8>) -> Result<(), StreamError> {
        let inner = self.lock();
        let bytes = inner
            .backlog
            .as_ref()
            .and_then(|backlog| backlog.read(&cursor.offset))
            .ok_or(StreamError::OutOfBacklog)?;
        if cursor.foreign.is_some() && cursor.offset() < inner.portable_from {
            return Err(StreamError::NotPortable);
        }
        out.extend_from_slice(bytes);
        cursor.offset.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }

    /// Sends the replicas a command that changes no data. A replica sends none of its own.
    pub fn signal_replicas(&self, command: &[&str]) {
        let mut bytes = Vec::new();
        crate::resp::encode_command(&mut bytes, command);
        let mut inner = self.lock();
        if !inner.relays {
            inner.append(&bytes, self.has_foreign_replicas());
        }
        drop(inner);
        self.stream_grew.notify_waiters();
    }

    /// Passes on bytes from the primary, after which its stream is in database `db`.
    pub fn relay(&self, bytes: &[u8], db: usize, is_portable: bool) {
        let inner = &mut *self.lock();
        if inner.relays
            && let Some(backlog) = &mut inner.backlog
        {
            backlog.append(bytes);
            inner.stream_db = Some(db);
            inner.history.offset = backlog.end();
            if !is_portable {
                inner.portable_from = backlog.end();
            }
        }
    }

    /// Becomes a replica. Its own history may let it resume from the new primary.
    pub fn start_relaying(&self) {
        self.change(|inner| inner.relays = true);
    }

    /// Where to ask the primary to resume, and the stream's database there.
    pub fn resume_point(&self) -> Option<(History, usize)> {
        let inner = self.lock();
        inner
            .backlog
            .is_some()
            .then(|| (inner.history.clone(), inner.stream_db.unwrap_or(0)))
    }

    /// Takes on the primary's history after a full sync.
    pub fn restart(&self, id: String, offset: u64, db: usize) {
        self.change(|inner| {
            inner.history = History {
                id,
                offset,
                previous: None,
            };
            inner.stream_db = Some(db);
            inner.portable_from = 0;
            inner.backlog = Some(Backlog::new(offset));
        });
    }

    /// Goes on under a new id, remembering the old one for replicas that still use it.
    pub fn rename_history(&self, id: String) {
        self.lock().history.rename(id);
    }

    /// Becomes a primary. Call it under all shard locks.
    pub fn stop_relaying(&self) {
        self.change(|inner| {
            inner.history.rename(random_id());
            inner.relays = false;
            inner.stream_db = None;
        });
    }
}
