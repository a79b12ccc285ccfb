//! The process's place in the system.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;

use crate::config::{Config, Supervised};
use crate::text::for_log;

/// A panic may have left a value half changed. Ending the process at once means that it is never
/// served, saved or replicated; the log and the replicas have every acknowledged write.
pub fn abort_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let backtrace = std::backtrace::Backtrace::force_capture();
        let message = for_log(panic.payload_as_str().unwrap_or_default().into());
        let place = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        tracing::error!(
            "Tallybit has hit a bug, and stops without saving so as to protect the data. It panicked at {place}: {message}\n{backtrace}"
        );
        std::process::abort();
    }));
}

/// Files that say that the server is running. They are removed when this is dropped.
pub struct RuntimeFiles(Vec<PathBuf>);

impl Drop for RuntimeFiles {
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
pub fn daemonize(config: &Config) -> io::Result<RuntimeFiles> {
    if config.daemonize && !is_supervised(config) {
        crate::system::leave_terminal()?;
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
    Ok(RuntimeFiles(vec![
        config.pidfile.clone(),
        config.unixsocket.clone(),
    ]))
}

fn notify_systemd(news: &str) -> io::Result<usize> {
    let name = std::env::var_os("NOTIFY_SOCKET").unwrap_or_default();
    let address = match name.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(name)?,
    };
    UnixDatagram::unbound()?.send_to_addr(format!("{news}\n").as_bytes(), &address)
}

pub fn tell_supervisor(config: &Config, news: &str) {
    if is_supervised(config)
        && let Err(error) = notify_systemd(news)
    {
        tracing::warn!("Could not notify systemd: {error}");
    }
}
