//! Loading the data at the start. A file that cannot be loaded whole is left as it is.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Persistence;
use super::disk::File;
use super::draft::draft_path;
use super::image::{Image, ImageError, read_image};
use super::log_file::{Cause, Fault, check_magic, is_own, read_records, with_image, with_snapshot};
use super::redis_log::{RedisLog, read_commands, starts_with_image};
use crate::codec::RdbError;
use crate::config::Config;
use crate::system::unix_millis;

const REPORT_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct LoadProgress {
    pub total_bytes: AtomicU64,
    pub loaded_bytes: AtomicU64,
    pub keys: AtomicU64,
    pub expired_keys: AtomicU64,
}

#[derive(Debug, thiserror::Error)]
pub enum RecoveryError {
    #[error("Cannot load {} {fault}. The file is unchanged. {}", .path.display(), advice(.path, .fault))]
    Unreadable { path: PathBuf, fault: Fault },
    #[error("Cannot use {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    #[error(
        "Cannot load Redis's append-only file {} {fault}. The file is unchanged. Run redis-check-aof on it, or set \
         `aof-load-truncated yes` for a torn tail, or `skip-unsupported-types yes` for what Tallybit does not store.",
        .path.display()
    )]
    UnreadableRedisLog { path: PathBuf, fault: Fault },
    #[error(
        "Cannot start: Redis has written to its append-only files since {} took their place, so either may have data \
         that the other lacks. Move that file away to take Redis's data, or Redis's files to keep Tallybit's.",
        .0.display()
    )]
    TwoLogs(PathBuf),
}

fn advice(path: &Path, fault: &Fault) -> String {
    let cut = format!("truncate -s {} {}", fault.offset, path.display());
    match &fault.cause {
        Cause::Io(_) | Cause::Image(ImageError::Rdb(RdbError::Io(_))) => "Check the disk and the file's permissions.".into(),
        Cause::Image(ImageError::Database(_)) => "Raise `databases`.".into(),
        Cause::Image(ImageError::Rdb(RdbError::Unsupported { .. })) => {
            "Delete that key in Redis and save again, or set `skip-unsupported-types yes` to leave such keys out.".into()
        }
        Cause::Image(_) | Cause::NotALog => "Restore it from a backup, or move it away to start without it.".into(),
        Cause::TornTail => format!("Set `aof-load-truncated yes`, or run `{cut}`."),
        Cause::Record | Cause::NotACommand | Cause::Replay(_) => {
            format!("Restore it from a backup. To keep only the writes before that offset, copy the file and run `{cut}`.")
        }
    }
}

impl Persistence {
    /// Makes sure that the files are ours to use.
    pub fn prepare(&self, config: &Config) -> Result<(), RecoveryError> {
        // A directory that cannot be written may still be loaded from. Saving will say what is wrong.
        match self.claim_snapshot(config) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                return Err(RecoveryError::Io(config.snapshot_path(), error));
            }
            _ => _ = self.disk.remove(&draft_path(&config.snapshot_path())),
        }
        if config.appendonly {
            self.claim_log(config)
                .map_err(|error| RecoveryError::Io(config.log_path(), error))?;
            _ = self.disk.remove(&draft_path(&config.log_path()));
        }
        Ok(())
    }

    /// Loads the log or else the snapshot, and starts logging. `apply` runs a record's commands.
    pub fn recover(
        self: &Arc<Self>,
        config: &Arc<Config>,
        apply: impl FnMut(usize, &[u8]) -> Result<(), String>,
    ) -> Result<(), RecoveryError> {
        let started = Instant::now();
        let log_path = config.log_path();
        let snapshot_path = config.snapshot_path();
        let open = |path: &Path, writable| {
            self.disk
                .open(path, writable)
                .map_err(|error| RecoveryError::Io(path.into(), error))
        };
        let unreadable = |path: &Path, fault| RecoveryError::Unreadable {
            path: path.into(),
            fault,
        };
        let log = open(&log_path, config.appendonly)?;
        if log.is_some() && !config.appendonly {
            tracing::warn!(
                "Not loading {}, since appendonly is off",
                log_path.display()
            );
        }
        let redis_log = self.find_redis_log(config)?;
        if config.appendonly
            && let Some(file) = log
        {
            if redis_log.is_some_and(|theirs| !theirs.is_superseded(&*self.disk, config)) {
                return Err(RecoveryError::TwoLogs(log_path));
            }
            self.warn_of_foreign_snapshot(config);
            self.load_log(file, config, apply)
                .map_err(|fault| unreadable(&log_path, fault))?;
            tracing::info!(
                "DB loaded from append only file: {:.3} seconds",
                started.elapsed().as_secs_f64()
            );
        } else if let Some(redis_log) = redis_log.filter(|theirs| {
            !theirs.is_superseded(&*self.disk, config) || !self.has_own_snapshot(config)
        }) {
            self.load_redis_log(&redis_log, config, apply)?;
            tracing::info!(
                "DB loaded from Redis's append only files: {:.3} seconds",
                started.elapsed().as_secs_f64()
            );
        } else if let Some(file) = open(&snapshot_path, false)? {
            self.load_snapshot(&*file, config)
                .map_err(|fault| unreadable(&snapshot_path, fault))?;
            tracing::info!(
                "DB loaded from disk: {:.3} seconds",
                started.elapsed().as_secs_f64()
            );
        }
        let first_log = self.keyspace.with_all_locks(false, |keys| {
            self.last_save.lock().changes = self.keyspace.changes();
            (config.appendonly && !self.log.is_attached())
                .then(|| self.begin_rewrite(keys, config))?
        });
        first_log.map_or(Ok(()), |task| {
            task.run()
                .map_err(|error| RecoveryError::Io(log_path, error))
        })
    }

    fn reporter(&self, file: &dyn File) -> impl Fn(u64) + use<'_> {
        let total = file.len().unwrap_or(0);
        let reported = Cell::new(Instant::now());
        self.loading.total_bytes.store(total, Relaxed);
        move |loaded| {
            self.loading.loaded_bytes.store(loaded, Relaxed);
            if reported.get().elapsed() > REPORT_EVERY {
                reported.set(Instant::now());
                tracing::info!("Loading: {}% of {total} bytes", loaded * 100 / total.max(1));
            }
        }
    }

    /// Redis's files, if they are there and `appendonly` is on.
    fn find_redis_log(&self, config: &Config) -> Result<Option<RedisLog>, RecoveryError> {
        let found = RedisLog::find(&*self.disk, config);
        if config.appendonly {
            return found
                .map_err(|error| RecoveryError::Io(RedisLog::manifest_path(config), error));
        }
        if let Ok(Some(RedisLog { parts })) = found {
            tracing::warn!(
                "Not loading Redis's {}, since appendonly is off",
                parts[0].display()
            );
        }
        Ok(None)
    }

    /// Somebody who has moved the log away means to restore such a snapshot, not to go back to Redis's files.
    fn has_own_snapshot(&self, config: &Config) -> bool {
        let file = self.disk.open(&config.snapshot_path(), false);
        file.is_ok_and(|file| file.is_some_and(|file| is_own(&*file)))
    }

    fn load_redis_log(
        &self,
        log: &RedisLog,
        config: &Config,
        mut apply: impl FnMut(usize, &[u8]) -> Result<(), String>,
    ) -> Result<(), RecoveryError> {
        for (index, path) in log.parts.iter().enumerate() {
            let opened = self
                .disk
                .open(path, false)
                .and_then(|file| file.ok_or(ErrorKind::NotFound.into()));
            let file = opened.map_err(|error| RecoveryError::Io(path.clone(), error))?;
            let unreadable = |fault| RecoveryError::UnreadableRedisLog {
                path: path.clone(),
                fault,
            };
            let progress = self.reporter(&*file);
            let mut start = 0;
            if index == 0 && starts_with_image(&*file) {
                let (image, end) = with_image(&*file, 0, &progress, |reader| {
                    read_image(reader, config, None)
                })
                .map_err(unreadable)?;
                self.install(image);
                start = end;
            }
            match read_commands(&*file, start, &progress, &mut apply) {
                Err(Fault {
                    offset,
                    cause: Cause::TornTail,
                }) if config.aof_load_truncated && index + 1 == log.parts.len() => {
                    tracing::warn!(
                        "Warning: {} has a torn tail. Leaving out what follows offset {offset}",
                        path.display()
                    );
                }
                outcome => outcome.map_err(unreadable)?,
            }
        }
        Ok(())
    }

    /// The log wins over a snapshot, which may be a backup that somebody means to restore.
    fn warn_of_foreign_snapshot(&self, config: &Config) {
        let path = config.snapshot_path();
        if let Ok(Some(file)) = self.disk.open(&path, false)
            && !self.is_latest_saved(&*file, config)
        {
            self.must_keep_snapshot.store(true, Relaxed);
            tracing::warn!(
                "Not loading {}, since appendonly is on and {} exists. The snapshot is not the one that this server saved last, \
                so the next save will keep it under another name. To restore from it, stop the server, move {} away, and start again",
                path.display(),
                config.log_path().display(),
                config.log_dir().display()
            );
        }
    }

    fn install(&self, image: Image) {
        self.loading.keys.store(image.keys, Relaxed);
        self.loading.expired_keys.store(image.expired, Relaxed);
        self.keyspace
            .with_all_locks(true, |keys| keys.install(image.dataset));
    }

    fn load_snapshot(&self, file: &dyn File, config: &Config) -> Result<(), Fault> {
        let cutoff = config.replicaof.is_none().then(unix_millis);
        let image = with_snapshot(file, &self.reporter(file), |reader| {
            read_image(reader, config, cutoff)
        })?;
        *self.own_snapshot.lock() = image.is_own.then(|| config.snapshot_path());
        if config.replicaof.is_some()
            && let (Some(id), Some(offset)) = (&image.history, image.offset)
        {
            self.keyspace
                .journal
                .restart(id.clone(), offset, image.stream_db);
        }
        self.install(image);
        Ok(())
    }

    fn load_log(
        &self,
        file: Arc<dyn File>,
        config: &Config,
        apply: impl FnMut(usize, &[u8]) -> Result<(), String>,
    ) -> Result<(), Fault> {
        let progress = self.reporter(&*file);
        let (image, records) = with_image(&*file, check_magic(&*file)?, &progress, |reader| {
            read_image(reader, config, None)
        })?;
        self.install(image);
        match read_records(&*file, records, &progress, apply) {
            Err(Fault {
                offset,
                cause: Cause::TornTail,
            }) if config.aof_load_truncated => {
                let path = config.log_path();
                tracing::warn!(
                    "Warning: {} has a torn tail, an incomplete last record. Truncating it at offset {offset}",
                    path.display()
                );
                file.truncate(offset).map_err(Fault::at(offset))?;
            }
            outcome => outcome?,
        }
        // What the last process wrote is about to be served, so it has to be on the disk.
        let synced = file
            .sync()
            .and_then(|()| self.disk.sync_dir(&config.log_dir()));
        let len = synced
            .and_then(|()| file.len())
            .map_err(Fault::at(records))?;
        self.owns_log.store(true, Relaxed);
        self.keyspace.with_all_locks(false, |_| {
            let mut writer = self.log.writer();
            let journal = &self.keyspace.journal;
            journal.set_logging(true);
            self.log
                .switch(&mut writer, Some(file), len, journal.logged());
            writer.base_len = records;
        });
        Ok(())
    }
}
