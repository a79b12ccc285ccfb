//! Snapshot files.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::disk::Section;
use super::draft::Draft;
use super::image::{ImageOptions, OWN_FIELD, write_image};
use super::{LastSave, Persistence, Task};
use crate::config::Config;
use crate::keyspace::{Access, Snapshot};
use crate::rdb::{Reader, Record};
use crate::system::unix_time;

impl Persistence {
    /// Starts a save, unless one is running. `access` has every shard.
    pub fn begin_save(self: &Arc<Self>, access: &Access, config: &Arc<Config>) -> Option<Task> {
        if !self.saving.begin() {
            return None;
        }
        let (snapshot, this, config) = (access.snapshot(), self.clone(), config.clone());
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
        *self.own_snapshot.lock() = Some(path.clone());
        draft.place()?;
        draft.sync_name()
    }

    /// Whether the file at `path` is another server's, or is damaged.
    fn must_keep(&self, path: &Path) -> io::Result<bool> {
        if self.own_snapshot.lock().as_deref() == Some(path) {
            return Ok(false);
        }
        let Some(file) = self.disk.open(path, false)? else {
            return Ok(false);
        };
        let section = Section {
            file: &*file,
            range: 0..file.len()?,
            progress: &|_| {},
        };
        let Ok(mut reader) = Reader::open(section) else {
            return Ok(true);
        };
        if !matches!(reader.next(), Ok(Some(Record::Aux { name, .. })) if name == OWN_FIELD.as_bytes())
        {
            return Ok(true);
        }
        loop {
            match reader.next() {
                Ok(Some(_)) => {}
                end => return Ok(end.is_err()),
            }
        }
    }
}
