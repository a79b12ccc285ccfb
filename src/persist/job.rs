//! A kind of work that runs one at a time: saving a snapshot, or rewriting the log.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// Writes are refused after a failure, so trying again soon matters. Trying at once would only
/// fill the log with the same complaint.
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
pub struct JobStatus {
    pub running_since: Option<Instant>,
    pub is_scheduled: bool,
    pub last_duration: Option<Duration>,
    pub runs: u64,
    /// How many runs in a row have failed.
    pub failures: u32,
    ended: Option<Instant>,
}

impl JobStatus {
    pub(super) fn may_start(&self) -> bool {
        let pause = RETRY_AFTER * self.failures.min(5);
        self.running_since.is_none() && self.ended.is_none_or(|ended| ended.elapsed() >= pause)
    }
}

#[derive(Default)]
pub struct Job {
    status: Mutex<JobStatus>,
    ended: Condvar,
    pub(super) cancelled: AtomicBool,
}

impl Job {
    pub fn status(&self) -> JobStatus {
        *self.status.lock()
    }

    pub fn schedule(&self) {
        self.status.lock().is_scheduled = true;
    }

    /// Returns `false` if it is already running.
    pub(super) fn begin(&self) -> bool {
        let mut status = self.status.lock();
        let is_free = status.running_since.is_none();
        if is_free {
            status.running_since = Some(Instant::now());
            status.is_scheduled = false;
            status.runs += 1;
            self.cancelled.store(false, Relaxed);
        }
        is_free
    }

    pub(super) fn end(&self, succeeded: bool) {
        let mut status = self.status.lock();
        status.last_duration = status.running_since.take().map(|start| start.elapsed());
        status.ended = Some(Instant::now());
        if succeeded {
            status.failures = 0;
        } else if !self.cancelled.load(Relaxed) {
            status.failures += 1;
        }
        self.ended.notify_all();
    }

    /// Stops the current run, if any, and waits until it has ended.
    pub fn cancel(&self) {
        let mut status = self.status.lock();
        while status.running_since.is_some() {
            self.cancelled.store(true, Relaxed);
            self.ended.wait(&mut status);
        }
    }
}
