//! The server's own log.

use std::ffi::CString;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use tracing::{Level, Metadata};
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use crate::config::{Config, Facility, LogLevel};
use crate::system;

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

/// With the priority of the line that it takes.
struct Syslog(libc::c_int);

impl Write for Syslog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        system::syslog(self.0, &CString::new(line.trim_ascii_end())?);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl MakeWriter<'_> for Syslog {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        Self(self.0)
    }

    fn make_writer_for(&self, event: &Metadata) -> Self {
        Self(match *event.level() {
            Level::ERROR => libc::LOG_ERR,
            Level::WARN => libc::LOG_WARNING,
            Level::INFO => libc::LOG_NOTICE,
            Level::DEBUG => libc::LOG_INFO,
            Level::TRACE => libc::LOG_DEBUG,
        })
    }
}

fn open_syslog(config: &Config) -> Result<Syslog, String> {
    const FACILITY_STEP: libc::c_int = libc::LOG_LOCAL1 - libc::LOG_LOCAL0;
    let facility = match config.syslog_facility {
        Facility::User => libc::LOG_USER,
        local => {
            libc::LOG_LOCAL0
                + (local as libc::c_int - Facility::Local0 as libc::c_int) * FACILITY_STEP
        }
    };
    let identity =
        CString::new(&*config.syslog_ident).map_err(|error| format!("syslog-ident: {error}"))?;
    system::open_syslog(identity, facility);
    Ok(Syslog(libc::LOG_NOTICE))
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
    let syslog = config
        .syslog_enabled
        .then(|| open_syslog(config))
        .transpose()?;
    let syslog = syslog.map(|writer| {
        tracing_subscriber::fmt::layer()
            .with_target(false)
            .without_time()
            .with_level(false)
            .with_writer(writer)
    });
    tracing_subscriber::registry()
        .with(lines.and_then(syslog).with_filter(filter))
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
