//! The one ordered stream of writes, which feeds the append-only log and the replicas.
//!
//! Commands append to it while they hold their shards, so its order is the order of effect. It
//! holds effects, as commands that Redis and Valkey both know, and a transaction enters whole.
//! While nothing reads it, it costs a write one relaxed load.

mod backlog;
mod effects;
mod history;
pub mod record;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::Notify;

pub use effects::Effects;
pub use history::{History, random_id};

use backlog::Backlog;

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
    logged: AtomicU64,
    inner: Mutex<Inner>,
    /// Notified once for each batch of additions to the replication stream.
    pub stream_grew: Notify,
}

#[derive(Default)]
struct Inner {
    /// The records that wait to be logged, while there is a log.
    log: Option<Vec<u8>>,
    history: History,
    backlog: Option<Backlog>,
    /// The database that the stream last selected.
    stream_db: Option<usize>,
    /// On a replica the stream is the primary's, byte for byte, and local effects stay out of it.
    relays: bool,
}

/// A replica's place in the stream. The backlog keeps what it has yet to read, up to a limit.
pub struct Cursor(Arc<AtomicU64>);

impl Cursor {
    pub fn offset(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A replica fell further behind than its buffer limit, or the stream started afresh.
#[derive(Debug, thiserror::Error)]
#[error("it is no longer within the replication backlog")]
pub struct OutOfBacklog;

impl Journal {
    #[inline]
    pub fn is_active(&self) -> bool {
        self.active.load(Relaxed)
    }

    fn change<R>(&self, change: impl FnOnce(&mut Inner) -> R) -> R {
        let mut inner = self.inner.lock();
        let result = change(&mut inner);
        self.active.store(
            inner.log.is_some() || (inner.backlog.is_some() && !inner.relays),
            Relaxed,
        );
        result
    }

    /// Appends one transaction, and empties `effects`.
    pub fn commit(&self, effects: &mut Effects) -> Mark {
        let inner = &mut *self.inner.lock();
        if let Some(log) = inner.log.as_mut().filter(|_| effects.changes_data()) {
            let before = log.len();
            effects.record(log);
            self.logged
                .store(self.logged() + (log.len() - before) as u64, Relaxed);
        }
        if let Some(backlog) = inner.backlog.as_mut().filter(|_| !inner.relays) {
            effects.emit(&mut inner.stream_db, |bytes| backlog.append(bytes));
            inner.history.offset = backlog.end();
        }
        effects.clear();
        Mark {
            log: self.logged(),
            stream: inner.history.offset,
        }
    }

    pub fn mark(&self) -> Mark {
        let inner = self.inner.lock();
        Mark {
            log: self.logged(),
            stream: inner.history.offset,
        }
    }

    /// The bytes that it holds for the log, and for replicas.
    pub fn memory(&self) -> (usize, usize) {
        let inner = self.inner.lock();
        (
            inner.log.as_ref().map_or(0, Vec::capacity),
            inner.backlog.as_ref().map_or(0, Backlog::memory),
        )
    }

    /// [`Mark::log`] as of now.
    #[inline]
    pub fn logged(&self) -> u64 {
        self.logged.load(Relaxed)
    }

    pub fn set_logging(&self, on: bool) {
        self.change(|inner| inner.log = on.then(Vec::new));
    }

    /// Swaps the empty `spare` for the records that wait to be logged, and returns the
    /// [`Mark::log`] at their end.
    pub fn take_log(&self, spare: &mut Vec<u8>) -> u64 {
        let mut inner = self.inner.lock();
        if let Some(log) = &mut inner.log {
            std::mem::swap(log, spare);
        }
        self.logged()
    }

    pub fn history(&self) -> History {
        self.inner.lock().history.clone()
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
        if let Some(backlog) = &mut self.inner.lock().backlog {
            backlog.limit(size, replica_limit);
        }
    }

    /// Starts a replica at the present, for a full sync. Call it under all shard locks. Also
    /// returns the database that the stream goes on in.
    pub fn follow_from_now(&self) -> (Cursor, History, usize) {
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
                Cursor(cursor),
                inner.history.clone(),
                inner.stream_db.unwrap_or(0),
            )
        })
    }

    /// Resumes a replica that has `offset` bytes of history `id`, if the backlog reaches there.
    pub fn follow_from(&self, id: &[u8], offset: u64) -> Option<(Cursor, History)> {
        let inner = &mut *self.inner.lock();
        let backlog = inner
            .backlog
            .as_mut()
            .filter(|backlog| (backlog.start()..=backlog.end()).contains(&offset))?;
        inner
            .history
            .includes(id, offset)
            .then(|| (Cursor(backlog.add_reader(offset)), inner.history.clone()))
    }

    /// Appends some of what the cursor has not read to `out`.
    pub fn read(&self, cursor: &Cursor, out: &mut Vec<u8>) -> Result<(), OutOfBacklog> {
        let inner = self.inner.lock();
        let bytes = inner
            .backlog
            .as_ref()
            .and_then(|backlog| backlog.read(&cursor.0))
            .ok_or(OutOfBacklog)?;
        out.extend_from_slice(bytes);
        cursor.0.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }

    /// Sends the replicas a command that changes no data. A replica sends none of its own.
    pub fn signal_replicas(&self, command: &[&str]) {
        let mut bytes = Vec::new();
        crate::resp::encode_command(&mut bytes, command);
        self.extend_stream(&bytes, |inner| !inner.relays);
        self.stream_grew.notify_waiters();
    }

    /// Passes on bytes from the primary, after which its stream is in database `db`.
    pub fn relay(&self, bytes: &[u8], db: usize) {
        self.extend_stream(bytes, |inner| {
            if inner.relays {
                inner.stream_db = Some(db);
            }
            inner.relays
        });
    }

    fn extend_stream(&self, bytes: &[u8], wanted: impl FnOnce(&mut Inner) -> bool) {
        let inner = &mut *self.inner.lock();
        if wanted(inner)
            && let Some(backlog) = &mut inner.backlog
        {
            backlog.append(bytes);
            inner.history.offset = backlog.end();
        }
    }

    /// Becomes a replica. Its own history may let it resume from the new primary.
    pub fn start_relaying(&self) {
        self.change(|inner| inner.relays = true);
    }

    /// Where to ask the primary to resume, and the stream's database there.
    pub fn resume_point(&self) -> Option<(History, usize)> {
        let inner = self.inner.lock();
        inner
            .backlog
            .is_some()
            .then(|| (inner.history.clone(), inner.stream_db.unwrap_or(0)))
    }

    /// Takes on the primary's history after a full sync.
    pub fn restart(&self, id: String, offset: u64, db: usize) {
        self.change(|inner| {
            (inner.history, inner.stream_db) = (
                History {
                    id,
                    offset,
                    previous: None,
                },
                Some(db),
            );
            inner.backlog = Some(Backlog::new(offset));
        });
    }

    /// Goes on under a new id, remembering the old one for replicas that still use it.
    pub fn rename_history(&self, id: String) {
        self.inner.lock().history.rename(id);
    }

    /// Becomes a primary. Call it under all shard locks.
    pub fn stop_relaying(&self) {
        self.change(|inner| {
            inner.history.rename(random_id());
            (inner.relays, inner.stream_db) = (false, None);
        });
    }
}
