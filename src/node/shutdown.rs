//! Getting ready to exit without losing a write.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Condition, Node};
use crate::config::{Config, ShutdownFlags};
use crate::persist::Task;

const POLL: Duration = Duration::from_millis(2);

#[derive(Debug, thiserror::Error)]
#[error("ERR Errors trying to SHUTDOWN. Check logs.")]
pub struct ShutdownFailed;

impl Node {
    /// Stops writes, secures the data, and tells the server to exit. If the data cannot be
    /// secured, the server goes on. This blocks, and the caller must hold no shard.
    pub fn shut_down(&self, flags: ShutdownFlags) -> Result<(), ShutdownFailed> {
        if !self.conditions.set(Condition::STOPPING, true) {
            tracing::warn!("A shutdown is already in progress");
            return Err(ShutdownFailed);
        }
        self.shutdown_aborted.store(false, Relaxed);
        tracing::warn!("Shutting down");
        match self.secure_data(flags) {
            Err(reason)
                if !flags.contains(ShutdownFlags::FORCE) || self.shutdown_aborted.load(Relaxed) =>
            {
                tracing::warn!("Not shutting down: {reason}");
                self.conditions.set(Condition::STOPPING, false);
                Err(ShutdownFailed)
            }
            _ => {
                self.ready_to_exit.notify_one();
                Ok(())
            }
        }
    }

    /// Returns whether a shutdown was in progress.
    pub fn abort_shutdown(&self) -> bool {
        self.shutdown_aborted.store(true, Relaxed);
        self.conditions.get().contains(Condition::STOPPING)
    }

    fn secure_data(&self, flags: ShutdownFlags) -> Result<(), String> {
        let config = self.config();
        let persistence = &self.persistence;
        let saves = flags.contains(ShutdownFlags::SAVE)
            || !(flags.contains(ShutdownFlags::NOSAVE) || config.save.0.is_empty());
        if self.conditions.get().contains(Condition::LOADING) {
            return Ok(());
        }
        if self.scripts.watchdog.slow_scripts() > 0 {
            if !saves {
                // Nothing of the script is in the journal before it ends.
                persistence.log.sync();
                return Ok(());
            }
            if let Err(crate::script::KillError::Unkillable) = self.scripts.watchdog.kill() {
                return Err(
                    "a script is halfway through its writes; SHUTDOWN NOSAVE discards them".into(),
                );
            }
        }

        // Writes that were admitted earlier end before this has the locks.
        self.keyspace.with_all_locks(true, |_| ());
        if !flags.contains(ShutdownFlags::NOW) {
            self.wait_for_replicas(&config)?;
        }
        self.keyspace.with_all_locks(true, |keys| {
            persistence.saving.cancel();
            persistence.rewriting.cancel();
            persistence.log.sync();
            let run = |task: Option<Task>| {
                task.map_or(Ok(()), Task::run)
                    .map_err(|error| error.to_string())
            };
            if config.appendonly
                && !(persistence.log.is_attached() && persistence.log.health().is_ok())
            {
                run(persistence.begin_rewrite(keys, &config))?;
            }
            if saves {
                run(persistence.begin_save(keys, &config))?;
            }
            persistence.stop_log();
            Ok(())
        })
    }

    fn wait_for_replicas(&self, config: &Config) -> Result<(), String> {
        let journal = &self.keyspace.journal;
        let stop = Instant::now() + Duration::from_secs(config.shutdown_timeout.into());
        let offset = journal.mark().stream;
        let lagging = || {
            self.peers
                .count_replicas(|replica| replica.applied < offset)
        };
        if lagging() > 0 {
            journal.signal_replicas(&["REPLCONF", "GETACK", "*"]);
        }
        while lagging() > 0 && Instant::now() < stop {
            if self.shutdown_aborted.load(Relaxed) {
                return Err("it was aborted".into());
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}
