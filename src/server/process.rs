//! The process's place in the system.

use std::path::PathBuf;

use crate::config::{Config, Supervised};

/// A panic may have left a value half changed. Ending the process at once means that it is never
/// served, saved or replicated; the log and the replicas have every acknowledged write.
pub fn abort_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = std::backtrace::Backtrace::force_capture();
        tracing::error!(
            "Tallybit has hit a bug, and stops without saving so as to protect the data. It {panic}\n{backtrace}"
        );
        std::process::abort();
    }));
}

/// Files that say that the server is running. They are removed when this is dropped.
pub struct Traces(Vec<PathBuf>);

impl Drop for Traces {
    fn drop(&mut self) {
        self.0
            .iter()
            .for_each(|path| _ = std::fs::remove_file(path));
    }
}

fn is_supervised(config: &Config) -> bool {
    matches!(config.supervised, Supervised::Systemd | Supervised::Auto)
        && std::env::var_os("NOTIFY_SOCKET").is_some()
}

/// Goes into the background if asked to. No thread may have started yet.
pub fn settle(config: &Config) -> Result<Traces, daemonize::Error> {
    if config.daemonize && !is_supervised(config) {
        daemonize::Daemonize::new()
            .working_directory(&config.dir)
            .start()?;
    }
    crate::memory::start_background_purge();
    match rlimit::increase_nofile_limit(u64::MAX) {
        Ok(limit) if limit > config.maxclients.into() => {}
        _ => tracing::warn!(
            "The limit on open files is below maxclients, so some clients may have to wait to be accepted"
        ),
    }
    let has_pidfile = !config.pidfile.as_os_str().is_empty();
    if has_pidfile
        && let Err(error) = std::fs::write(&config.pidfile, format!("{}\n", std::process::id()))
    {
        tracing::warn!("Could not write {}: {error}", config.pidfile.display());
    }
    Ok(Traces(vec![
        config.pidfile.clone(),
        config.unixsocket.clone(),
    ]))
}

pub fn tell_supervisor(config: &Config, news: sd_notify::NotifyState) {
    if is_supervised(config)
        && let Err(error) = sd_notify::notify(&[news])
    {
        tracing::warn!("Could not notify systemd: {error}");
    }
}
