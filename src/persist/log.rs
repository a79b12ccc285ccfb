//! Appending the journal's records to the log file, and knowing how far they have safely come.
//!
//! Progress is counted in [`Mark::log`](crate::journal::Mark). Room on the disk is set aside before
//! a command runs, so a full disk refuses a write instead of stranding it in memory.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::task::{block_in_place, yield_now};

use super::disk::File;
use crate::journal::record;
use crate::keyspace::Keyspace;
use crate::threads::{self, let_ready_tasks_run};

/// How much more than is needed to set aside at a time, while the disk has that much.
const RESERVE_STEPS: [u64; 3] = [8 << 20, 256 << 10, 0];
const KEPT_BUFFER: usize = 1 << 20;
/// A longer write, or a longer wait for the writer, first frees the thread's other connections.
const LONG_WRITE: u64 = 1 << 20;
const SHORT_WAIT: Duration = Duration::from_micros(500);
/// The sync of more bytes than this is not expected to be quick.
const SHORT_SYNC: u64 = 64 * 1024;

#[derive(Clone, Debug, thiserror::Error)]
#[error("MISCONF Errors writing to the AOF file: {0}")]
pub struct LogFailure(String);

#[derive(Default)]
pub(super) struct Writer {
    /// `None` while the log is off, or its first file is being made.
    pub file: Option<Arc<dyn File>>,
    pub len: u64,
    /// The length just after the latest rewrite.
    pub base_len: u64,
    /// Sealed records that follow the file's last.
    pub unwritten: Vec<u8>,
    spare: Vec<u8>,
    /// After a failed sync nobody knows what the file holds. Only a rewrite mends that.
    pub is_tainted: bool,
}

#[derive(Clone, Copy)]
pub struct LogStatus {
    pub len: u64,
    pub base_len: u64,
    pub is_tainted: bool,
    pub is_healthy: bool,
}

pub struct Log {
    keyspace: Arc<Keyspace>,
    writer: Mutex<Writer>,
    is_attached: AtomicBool,
    written: AtomicU64,
    synced: AtomicU64,
    /// What to add to a mark, wrapping, to get its offset in the file.
    origin: AtomicU64,
    reserved: AtomicU64,
    /// The process's limit on file size, and the millisecond in which it was read.
    size_limit: (AtomicU64, AtomicI64),
    is_full: AtomicBool,
    is_failing: AtomicBool,
    failure: Mutex<Option<LogFailure>>,
    sync_wanted: (Mutex<bool>, Condvar),
    /// Held during a sync, since the kernel reports a lost write to only one of two that overlap. It has
    /// the longest time that one has taken, which fades with each quicker one.
    syncing: Mutex<Duration>,
    /// Whether the next sync to end has a writer who asks for it, so that others need not.
    has_leader: AtomicBool,
    /// Notified after each sync, and each failure.
    pub progress: Notify,
}

impl Log {
    pub(super) fn new(keyspace: Arc<Keyspace>) -> Self {
        Self {
            keyspace,
            writer: Mutex::default(),
            is_attached: AtomicBool::default(),
            written: AtomicU64::default(),
            synced: AtomicU64::default(),
            origin: AtomicU64::default(),
            reserved: AtomicU64::default(),
            size_limit: Default::default(),
            is_full: AtomicBool::default(),
            is_failing: AtomicBool::default(),
            failure: Mutex::default(),
            sync_wanted: Default::default(),
            syncing: Mutex::new(SHORT_WAIT),
            has_leader: AtomicBool::default(),
            progress: Notify::new(),
        }
    }

    #[inline]
    pub fn is_attached(&self) -> bool {
        self.is_attached.load(Relaxed)
    }

    #[inline]
    pub fn written(&self) -> u64 {
        self.written.load(Relaxed)
    }

    #[inline]
    pub fn synced(&self) -> u64 {
        self.synced.load(Relaxed)
    }

    pub fn status(&self) -> LogStatus {
        let writer = self.writer();
        let is_healthy = self.health().is_ok() && !self.is_full.load(Relaxed);
        LogStatus {
            len: writer.len,
            base_len: writer.base_len,
            is_tainted: writer.is_tainted,
            is_healthy,
        }
    }

    #[inline]
    pub fn health(&self) -> Result<(), LogFailure> {
        if self.is_failing.load(Relaxed) {
            self.failure.lock().clone().map_or(Ok(()), Err)
        } else {
            Ok(())
        }
    }

    pub(super) fn set_failure(&self, error: Option<&io::Error>) {
        let mut failure = self.failure.lock();
        match (&*failure, error) {
            (None, Some(error)) => {
                tracing::warn!("Refusing writes, since the log cannot be written: {error}")
            }
            (Some(_), None) => tracing::warn!("Accepting writes again"),
            _ => {}
        }
        *failure = error.map(|error| LogFailure(error.to_string()));
        self.is_failing.store(error.is_some(), Relaxed);
        self.progress.notify_waiters();
    }

    pub(super) fn writer(&self) -> MutexGuard<'_, Writer> {
        self.writer
            .try_lock_for(SHORT_WAIT)
            .unwrap_or_else(|| block_in_place(|| self.writer.lock()))
    }

    /// Checks that the log can take `bytes` more. `now` is in milliseconds.
    #[inline]
    pub fn admit(&self, bytes: usize, now: i64) -> Result<(), LogFailure> {
        self.health()?;
        if self.has_reserved(bytes, now) {
            Ok(())
        } else {
            self.reserve(bytes)
        }
    }

    /// Whether that check would pass without asking the disk for more.
    #[inline]
    pub fn has_room(&self, bytes: usize, now: i64) -> bool {
        !self.is_failing.load(Relaxed) && self.has_reserved(bytes, now)
    }

    #[inline]
    fn has_reserved(&self, bytes: usize, now: i64) -> bool {
        if !self.is_attached() {
            return true;
        }
        let (limit, read_at) = &self.size_limit;
        if read_at.load(Relaxed) != now {
            limit.store(
                rlimit::Resource::FSIZE.get_soft().unwrap_or(u64::MAX),
                Relaxed,
            );
            read_at.store(now, Relaxed);
        }
        self.end_after(bytes) <= self.reserved.load(Relaxed).min(limit.load(Relaxed))
    }

    fn end_after(&self, bytes: usize) -> u64 {
        self.origin
            .load(Relaxed)
            .wrapping_add(self.keyspace.journal.logged() + bytes as u64)
    }

    #[cold]
    fn reserve(&self, bytes: usize) -> Result<(), LogFailure> {
        let writer = self.writer();
        let Some(file) = &writer.file else {
            return Ok(());
        };
        let end = self.end_after(bytes);
        let mut outcome = Err(io::ErrorKind::FileTooLarge.into());
        for step in RESERVE_STEPS
            .into_iter()
            .filter(|step| end + step <= self.size_limit.0.load(Relaxed))
        {
            outcome = file.reserve(writer.len, end + step - writer.len);
            if outcome.is_ok() {
                self.reserved.store(end + step, Relaxed);
                break;
            }
        }
        if !self.is_full.swap(outcome.is_err(), Relaxed)
            && let Err(error) = &outcome
        {
            tracing::warn!("Refusing writes until the log has room: {error}");
        }
        outcome.map_err(|error| LogFailure(error.to_string()))
    }

    /// Moves the journal's records to the writer, and returns the mark at their end.
    pub(super) fn collect(&self, writer: &mut Writer) -> u64 {
        let mark = self.keyspace.journal.take_log(&mut writer.spare);
        record::seal(&mut writer.spare);
        if writer.unwritten.is_empty() {
            std::mem::swap(&mut writer.unwritten, &mut writer.spare);
        } else {
            writer.unwritten.append(&mut writer.spare);
        }
        mark
    }

    /// Hands all records to the operating system, with one write for all clients. After a
    /// failure it writes the same bytes to the same place again.
    pub fn flush(&self) {
        let write = || self.flush_with(&mut self.writer());
        match self
            .keyspace
            .journal
            .logged()
            .saturating_sub(self.written())
        {
            0 => {}
            1..LONG_WRITE => write(),
            _ => block_in_place(write),
        }
    }

    fn flush_with(&self, writer: &mut Writer) {
        let mark = self.collect(writer);
        if writer.unwritten.is_empty() || writer.is_tainted {
            return;
        }
        let Some(file) = &writer.file else {
            return;
        };
        if let Err(error) = file.write(writer.len, &writer.unwritten) {
            return self.set_failure(Some(&error));
        }
        writer.len += writer.unwritten.len() as u64;
        writer.unwritten.clear();
        writer.unwritten.shrink_to(KEPT_BUFFER);
        self.written.store(mark, Relaxed);
        if self.is_failing.load(Relaxed) {
            self.set_failure(None);
        }
    }

    /// Flushes, and waits for the disk. Other threads can append meanwhile.
    pub fn sync(&self) {
        self.sync_in_turn(self.syncing.lock());
    }

    fn sync_in_turn(&self, mut turn: MutexGuard<Duration>) {
        let started = Instant::now();
        let has_tried = self.sync_file();
        if has_tried {
            *turn = started.elapsed().max(*turn - *turn / 16);
        }
        drop(turn);
        if self.has_leader.swap(false, SeqCst) || has_tried {
            self.progress.notify_waiters();
        }
    }

    /// Returns whether there was anything to sync.
    fn sync_file(&self) -> bool {
        let mut writer = self.writer();
        self.flush_with(&mut writer);
        let mark = self.written();
        if mark <= self.synced() || writer.is_tainted {
            return false;
        }
        let Some(file) = writer.file.clone() else {
            return false;
        };
        let outcome = MutexGuard::unlocked(&mut writer, || file.sync());
        let is_current = writer
            .file
            .as_ref()
            .is_some_and(|current| Arc::ptr_eq(current, &file));
        match outcome {
            Ok(()) if !writer.is_tainted => _ = self.synced.fetch_max(mark, Relaxed),
            Err(error) if is_current => self.taint(&mut writer, &error),
            _ => {}
        }
        true
    }

    pub(super) fn taint(&self, writer: &mut Writer, error: &io::Error) {
        writer.is_tainted = true;
        self.set_failure(Some(error));
    }

    pub fn request_sync(&self) {
        *self.sync_wanted.0.lock() = true;
        self.sync_wanted.1.notify_one();
    }

    /// Makes sure that a sync will end, and [`Self::progress`] be notified. One writer asks for it on
    /// behalf of all, once the clients that are ready have had their turn. Those that the last sync
    /// has released thus join the next, which makes the groups larger and the syncs fewer. `may_block` says
    /// whether the thread would have little else to do during a quick one.
    pub async fn request_shared_sync(&self, may_block: bool) {
        if self.has_leader.swap(true, SeqCst) {
            return;
        }
        yield_now().await;
        if may_block && threads::resting() > 0 {
            // The sockets have been polled, and those that had requests go first.
            let_ready_tasks_run().await;
            if self.sync_if_quick() {
                return;
            }
        }
        self.request_sync();
    }

    /// Syncs at once, if that is likely to take no longer than a slow command. Where one thread does
    /// as well as all, another would often have to wait for a core.
    fn sync_if_quick(&self) -> bool {
        let unsynced = self.keyspace.journal.logged().saturating_sub(self.synced());
        match self.syncing.try_lock() {
            Some(turn) if *turn < SHORT_WAIT && unsynced < SHORT_SYNC => self.sync_in_turn(turn),
            _ => return false,
        }
        true
    }

    /// The life of the thread that syncs. Requests made during one sync share the next.
    pub fn sync_on_request(&self) -> ! {
        let (wanted, changed) = &self.sync_wanted;
        loop {
            let mut wanted = wanted.lock();
            changed.wait_while(&mut wanted, |wanted| !std::mem::take(wanted));
            drop(wanted);
            self.sync();
        }
    }

    /// Goes on in a file of `len` bytes that holds everything up to `mark`, or in none. Returns the
    /// previous file, which may be slow to close.
    pub(super) fn switch(
        &self,
        writer: &mut Writer,
        file: Option<Arc<dyn File>>,
        len: u64,
        mark: u64,
    ) -> Option<Arc<dyn File>> {
        self.is_attached.store(file.is_some(), Relaxed);
        self.written.store(mark, Relaxed);
        self.origin.store(len.wrapping_sub(mark), Relaxed);
        self.reserved.store(0, Relaxed);
        self.is_full.store(false, Relaxed);
        std::mem::replace(
            writer,
            Writer {
                file,
                len,
                base_len: len,
                ..Writer::default()
            },
        )
        .file
    }

    /// Records that everything written is on the disk, under its name.
    pub(super) fn confirm(&self) {
        self.synced.fetch_max(self.written(), Relaxed);
        self.set_failure(None);
    }
}
