//! The server's own log.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use tracing::Level;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;

use crate::config::{Config, LogLevel};

/// The most detailed level that is shown, by [`LogLevel`].
const THRESHOLDS: [Level; 5] = [
    Level::TRACE,
    Level::DEBUG,
    Level::INFO,
    Level::WARN,
    Level::ERROR,
];

static LEVEL: AtomicUsize = AtomicUsize::new(LogLevel::Notice as usize);
static HAS_FILE: AtomicBool = AtomicBool::new(false);

pub fn set_level(level: LogLevel) {
    LEVEL.store(level as usize, Relaxed);
}

pub fn start(config: &Config) -> Result<(), String> {
    let path = config.logfile.clone();
    let has_file = !path.as_os_str().is_empty();
    // Opening the file for each line lets logrotate move it without telling the server.
    let open = move || -> io::Result<Box<dyn Write>> {
        Ok(if has_file {
            Box::new(OpenOptions::new().append(true).create(true).open(&path)?)
        } else {
            Box::new(io::stdout())
        })
    };
    open().map_err(|error| format!("logfile {}: {error}", config.logfile.display()))?;
    HAS_FILE.store(has_file, Relaxed);
    set_level(config.loglevel);
    let writer = move || open().unwrap_or_else(|_| Box::new(io::stderr()));
    let filter = dynamic_filter_fn(|event, _| *event.level() <= THRESHOLDS[LEVEL.load(Relaxed)]);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(writer);
    tracing_subscriber::registry()
        .with(lines.with_filter(filter))
        .init();
    Ok(())
}

/// Whoever started the server sees this, and so does whoever reads its log file.
pub fn report_fatal(error: &dyn std::fmt::Display) {
    _ = writeln!(io::stderr(), "tallybit: {error}");
    if HAS_FILE.load(Relaxed) {
        tracing::error!("{error}");
    }
}
