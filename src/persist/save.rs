//! Snapshot files.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::disk::File;
use super::draft::Draft;
use super::image::{ImageOptions, write_image};
use super::log_file::{is_own, with_snapshot};
use super::{LastSave, Persistence, Task};
use crate::config::Config;
use crate::keyspace::{LockedKeys, Snapshot};
use crate::rdb::Reader;
use crate::system::unix_time;

/// A file's last eight bytes, which in a snapshot are its checksum.
fn fingerprint(file: &dyn File) -> io::Result<[u8; 8]> {
    let mut bytes = [0; 8];
    file.read(
        file.len()?
            .checked_sub(8)
            .ok_or(io::ErrorKind::UnexpectedEof)?,
        &mut bytes,
    )?;
    Ok(bytes)
}

/// The file that has the checksum of the latest snapshot.
fn note_path(config: &Config) -> PathBuf {
    config.snapshot_path().with_added_extension("checksum")
}

impl Persistence {
    /// Starts a save, unless one is running. `keys` has every shard.
    pub fn begin_save(self: &Arc<Self>, keys: &LockedKeys, config: &Arc<Config>) -> Option<Task> {
        if !self.saving.begin() {
            return None;
        }
        let snapshot = keys.snapshot();
        let this = self.clone();
        let config = config.clone();
        Some(Task::new(move || {
            let changes = snapshot.changes;
            let outcome = this.save(snapshot, &config);
            match &outcome {
                Ok(()) => {
                    *this.last_save.lock() = LastSave {
                        time: unix_time().as_secs(),
                        changes,
                    };
                    tracing::info!("DB saved on disk");
                }
                Err(error) => tracing::warn!(
                    "Could not save {}: {error}",
                    config.snapshot_path().display()
                ),
            }
            this.saving.end(outcome.is_ok());
            outcome
        }))
    }

    fn save(&self, snapshot: Snapshot, config: &Config) -> io::Result<()> {
        let path = config.snapshot_path();
        self.claim_snapshot(config)?;
        let mut draft = Draft::create(&*self.disk, &path, &self.saving.cancelled)?;
        write_image(
            &mut draft,
            snapshot,
            &ImageOptions::new(config.snapshot_format, config),
        )?;
        if self.must_keep(&path)? {
            draft.keep_original()?;
        }
        self.must_keep_snapshot.store(false, Relaxed);
        *self.own_snapshot.lock() = Some(path.clone());
        draft.place()?;
        draft.sync_name()?;
        if config.appendonly {
            // Without this note the snapshot is only kept once too often.
            _ = fingerprint(&*draft.file)
                .and_then(|bytes| self.disk.create(&note_path(config))?.write(0, &bytes));
        }
        Ok(())
    }

    /// Whether a snapshot is the one that this server saved last beside its log.
    pub(super) fn is_latest_saved(&self, snapshot: &dyn File, config: &Config) -> bool {
        let noted = self
            .disk
            .open(&note_path(config), false)
            .ok()
            .flatten()
            .and_then(|note| fingerprint(&*note).ok());
        noted.is_some() && noted == fingerprint(snapshot).ok()
    }

    /// Whether the file at `path` is another server's, or is damaged.
    fn must_keep(&self, path: &Path) -> io::Result<bool> {
        if self.own_snapshot.lock().as_deref() == Some(path) {
            return Ok(false);
        }
        let Some(file) = self.disk.open(path, false)? else {
            return Ok(false);
        };
        if self.must_keep_snapshot.load(Relaxed) {
            return Ok(true);
        }
        let read_to_end = |reader: &mut Reader| {
            while reader.next()?.is_some() {}
            Ok(())
        };
        Ok(!is_own(&*file) || with_snapshot(&*file, &|_| {}, read_to_end).is_err())
    }
}
