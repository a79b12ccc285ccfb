//! Making a new log: an image of one point in time, then the records since.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::disk::{File, Section};
use super::draft::Draft;
use super::image::{ImageOptions, write_image};
use super::log_file::LOG_MAGIC;
use super::redis_log::RedisLog;
use super::{Persistence, Task};
use crate::config::{Config, SnapshotFormat};
use crate::keyspace::{LockedKeys, Snapshot};

/// Writers wait while the last of the old file is copied and synced, so that has to be little.
const LAST_COPY: u64 = 256 * 1024;
const CATCH_UP_ROUNDS: usize = 8;
const COPY_BUFFER: usize = 1 << 20;

impl Persistence {
    /// Starts a rewrite, unless one is running. With `appendonly` on, this is also how the log
    /// starts. `keys` has every shard, and no write that it has yet to commit.
    pub fn begin_rewrite(
        self: &Arc<Self>,
        keys: &LockedKeys,
        config: &Arc<Config>,
    ) -> Option<Task> {
        if !self.rewriting.begin() {
            return None;
        }
        let journal = &self.keyspace.journal;
        if config.appendonly && !self.log.is_attached() {
            let mut writer = self.log.writer();
            journal.set_logging(true);
            self.log.switch(&mut writer, None, 0, journal.logged());
        }
        let snapshot = keys.snapshot();
        let from = config.appendonly.then(|| journal.logged());
        let this = self.clone();
        let config = config.clone();
        Some(Task::new(move || {
            let outcome = this.rewrite(snapshot, from, &config);
            match &outcome {
                Ok(()) => tracing::info!("Background AOF rewrite finished successfully"),
                Err(error) => {
                    tracing::warn!("Could not write {}: {error}", config.log_path().display());
                    if from.is_some() && !this.log.is_attached() {
                        this.detach_log();
                        this.log.set_failure(Some(error));
                    }
                }
            }
            this.rewriting.end(outcome.is_ok());
            outcome
        }))
    }

    /// Syncs the log and leaves it. Its file then describes the data as it is now.
    pub fn stop_log(&self) {
        self.rewriting.cancel();
        self.log.sync();
        self.detach_log();
        self.log.set_failure(None);
    }

    fn detach_log(&self) {
        let mut writer = self.log.writer();
        let journal = &self.keyspace.journal;
        journal.set_logging(false);
        let len = writer.len;
        if let Some(file) = self.log.switch(&mut writer, None, 0, journal.logged()) {
            // This only gives back the room that was set aside.
            _ = file.truncate(len);
        }
    }

    /// `from` is the snapshot's mark, if the new file is to go on as the log.
    fn rewrite(&self, snapshot: Snapshot, from: Option<u64>, config: &Config) -> io::Result<()> {
        let path = config.log_path();

        self.claim_log(config)?;
        self.disk.create_dir(&config.log_dir())?;
        self.disk.sync_dir(&config.dir)?;
        if let Some(older) = RedisLog::find(&*self.disk, config)? {
            older.note_superseded(&*self.disk, config)?;
        }
        let mut draft = Draft::create(&*self.disk, &path, &self.rewriting.cancelled)?;
        draft.write_all(LOG_MAGIC)?;
        write_image(
            &mut draft,
            snapshot,
            &ImageOptions::new(SnapshotFormat::Compact, config),
        )?;
        if !self.owns_log.load(Relaxed) && self.disk.open(&path, false)?.is_some() {
            draft.keep_original()?;
        }
        self.owns_log.store(true, Relaxed);
        match from {
            Some(from) => self.take_over(draft, from),
            None => draft.place().and_then(|()| draft.sync_name()),
        }
    }

    /// Appends the records from mark `copied` on, and makes the draft the log.
    fn take_over(&self, mut draft: Draft, mut copied: u64) -> io::Result<()> {
        // The part of the current file that the draft lacks.
        let mut missing = |writer: &super::log::Writer| {
            let behind = self.log.written().saturating_sub(copied);
            copied += behind;
            (writer.file.clone(), writer.len - behind..writer.len)
        };
        for _ in 0..CATCH_UP_ROUNDS {
            draft.file.sync()?;
            let (file, range) = missing(&self.log.writer());
            let is_close = range.end - range.start < LAST_COPY;
            copy(file, range, &mut draft)?;
            if is_close {
                break;
            }
        }
        let mut writer = self.log.writer();
        let (file, range) = missing(&writer);
        copy(file, range, &mut draft)?;
        let mark = self.log.collect(&mut writer);
        draft.write_all(&writer.unwritten[(copied - self.log.written()) as usize..])?;
        draft.place()?;
        let previous = self
            .log
            .switch(&mut writer, Some(draft.file.clone()), draft.len, mark);
        let outcome = draft.sync_name();
        match &outcome {
            Ok(()) => self.log.confirm(),
            Err(error) => self.log.taint(&mut writer, error),
        }
        drop(writer);
        // Until there was a file, writes were acknowledged without waiting for one. Those made
        // since the collection above have nobody to flush them.
        if previous.is_none() {
            self.log.sync();
        }
        outcome
    }
}

fn copy(file: Option<Arc<dyn File>>, range: Range<u64>, draft: &mut Draft) -> io::Result<()> {
    let Some(file) = file else { return Ok(()) };
    let section = Section {
        file: &*file,
        range,
        progress: &|_| {},
    };
    io::copy(
        &mut io::BufReader::with_capacity(COPY_BUFFER, section),
        draft,
    )
    .map(drop)
}
