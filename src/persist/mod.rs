//! Snapshots, the append-only log, and recovery. `docs/persistence.md` describes the files.
//!
//! No file is ever changed in place, except that the log grows at its end and loses a torn tail.

mod check;
mod disk;
mod draft;
mod image;
mod job;
mod log;
mod log_file;
#[cfg(any(test, fuzzing))]
pub mod memory_disk;
mod recover;
mod redis_log;
mod rewrite;
mod save;
#[cfg(test)]
mod tests;

use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

pub use check::check;
pub use disk::{Disk, SystemDisk};
pub use image::{Image, ImageError, ImageOptions, read_image, write_image};
pub use job::JobStatus;
pub use log::{Log, LogFailure};
#[cfg(fuzzing)]
pub use {disk::File, log_file::read_records};

use crate::config::Config;
use crate::keyspace::{Keyspace, LockedKeys};
use crate::system::unix_time;
use job::Job;
use recover::LoadProgress;

#[derive(Clone, Copy)]
pub struct LastSave {
    /// In seconds since the Unix epoch.
    pub time: u64,
    /// The keyspace's count of changes at that point.
    pub changes: u64,
}

pub struct Persistence {
    keyspace: Arc<Keyspace>,
    disk: Arc<dyn Disk>,
    locks: Mutex<HashMap<PathBuf, disk::Lock>>,
    /// The files that this process loaded or wrote, and so may replace without keeping them.
    own_snapshot: Mutex<Option<PathBuf>>,
    owns_log: AtomicBool,
    /// Whether the snapshot file was passed over at the start, and may have data that is nowhere else.
    must_keep_snapshot: AtomicBool,
    last_save: Mutex<LastSave>,
    pub log: Log,
    pub saving: Job,
    pub rewriting: Job,
    pub loading: LoadProgress,
}

/// A save or rewrite that has its point in time, and needs no lock from here on.
#[must_use]
pub struct Task(Box<dyn FnOnce() -> io::Result<()> + Send>);

impl Task {
    fn new(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> Self {
        Self(Box::new(work))
    }

    pub fn run(self) -> io::Result<()> {
        self.0()
    }

    /// Runs it on a thread of its own. It logs its outcome itself.
    pub fn spawn(self) {
        let (sender, receiver) = std::sync::mpsc::channel::<Self>();
        _ = std::thread::Builder::new()
            .name("persist".into())
            .spawn(move || receiver.recv().map(Self::run));
        // If no thread could start, the job still has to end.
        _ = sender.send(self).map_err(|unsent| unsent.0.run());
    }
}

impl Persistence {
    pub fn new(keyspace: Arc<Keyspace>, disk: Arc<dyn Disk>) -> Arc<Self> {
        Arc::new(Self {
            log: Log::new(keyspace.clone()),
            keyspace,
            disk,
            locks: Mutex::default(),
            own_snapshot: Mutex::default(),
            owns_log: AtomicBool::default(),
            must_keep_snapshot: AtomicBool::default(),
            last_save: Mutex::new(LastSave {
                time: unix_time().as_secs(),
                changes: 0,
            }),
            saving: Job::default(),
            rewriting: Job::default(),
            loading: LoadProgress::default(),
        })
    }

    pub fn last_save(&self) -> LastSave {
        *self.last_save.lock()
    }

    /// Whether a `save` rule or a request calls for a snapshot now.
    pub fn is_save_due(&self, config: &Config) -> bool {
        let status = self.saving.status();
        let last = self.last_save();
        let age = unix_time().as_secs().saturating_sub(last.time);
        let fewest = config
            .save
            .0
            .iter()
            .filter(|[seconds, _]| age >= *seconds)
            .map(|[_, changes]| *changes)
            .min();
        let has_changes = |fewest: u64| self.keyspace.changes() - last.changes >= fewest.max(1);
        let is_retry = status.failures > 0 && !config.save.0.is_empty();
        status.may_start() && (status.is_scheduled || is_retry || fewest.is_some_and(has_changes))
    }

    /// Whether the log has grown enough, is missing or unsound, or a rewrite was requested.
    pub fn is_rewrite_due(&self, config: &Config) -> bool {
        let status = self.rewriting.status();
        let needs_one = || {
            let log = self.log.status();
            let percentage = u64::from(config.auto_aof_rewrite_percentage);
            let is_large = percentage > 0 && log.len > config.auto_aof_rewrite_min_size.0 as u64;
            let has_grown = (log.len - log.base_len) * 100 / log.base_len.max(1) >= percentage;
            !self.log.is_attached() || log.is_tainted || (is_large && has_grown)
        };
        status.may_start() && (status.is_scheduled || (config.appendonly && needs_one()))
    }

    /// Replaces all data with a primary's. The log starts afresh, since it describes the old data.
    pub fn replace_data(
        self: &Arc<Self>,
        keys: &mut LockedKeys,
        image: Image,
        config: &Arc<Config>,
    ) -> Option<Task> {
        self.stop_log();
        keys.install(image.dataset);
        if !config.save.0.is_empty() {
            self.saving.schedule();
        }
        config
            .appendonly
            .then(|| self.begin_rewrite(keys, config))?
    }

    fn claim_snapshot(&self, config: &Config) -> io::Result<()> {
        self.claim(config.snapshot_path())
    }

    /// The lock lies outside the log's directory, which then holds nothing but the log.
    fn claim_log(&self, config: &Config) -> io::Result<()> {
        self.claim(
            config
                .log_dir()
                .with_added_extension(&config.appendfilename.0),
        )
    }

    fn claim(&self, name: PathBuf) -> io::Result<()> {
        if let Entry::Vacant(slot) = self.locks.lock().entry(name.with_added_extension("lock")) {
            let lock = self
                .disk
                .lock(slot.key())
                .map_err(|error| match error.kind() {
                    ErrorKind::WouldBlock => io::Error::new(
                        error.kind(),
                        format!(
                            "another server is using it, and holds the lock {}",
                            slot.key().display()
                        ),
                    ),
                    _ => error,
                })?;
            slot.insert(lock);
        }
        Ok(())
    }
}
