//! Setting the threads to rest or to work, as the stints decide.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::race::Race;
use super::resting::Rest;
use super::stints::{EarlyEnd, Reading, STEP, Stints};

/// The server's totals so far.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub commands: u64,
    pub cpu_time: Duration,
}

impl Progress {
    fn at(self, time: Instant, lock_waits: Duration) -> Reading {
        Reading {
            time,
            commands: self.commands,
            cpu_time: self.cpu_time,
            lock_waits,
        }
    }
}

pub struct Steering {
    pub(super) rest: Rest,
    pub(super) race: Race,
    progress: Box<dyn Fn() -> Progress + Send + Sync>,
    started: Instant,
    /// In milliseconds since then.
    step_end: AtomicU64,
    stints: Mutex<Stints>,
    /// Of all threads so far, in microseconds.
    lock_waits: AtomicU64,
    is_contended: AtomicBool,
    had_long_queue: AtomicBool,
}

impl Steering {
    /// It lasts as long as the process.
    pub fn new(progress: impl Fn() -> Progress + Send + Sync + 'static) -> &'static Self {
        let now = Instant::now();
        Box::leak(Box::new(Self {
            rest: Rest::default(),
            race: Race::default(),
            stints: Mutex::new(Stints::new(progress().at(now, Duration::ZERO))),
            progress: Box::new(progress),
            started: now,
            step_end: AtomicU64::new(0),
            lock_waits: AtomicU64::new(0),
            is_contended: AtomicBool::new(false),
            had_long_queue: AtomicBool::new(false),
        }))
    }

    pub(super) fn add_lock_waits(&self, time: Duration) {
        self.lock_waits.fetch_add(time.as_micros() as u64, Relaxed);
    }

    /// Threads that are in each other's way would not shorten it.
    pub(super) fn note_long_queue(&self) {
        if !self.is_contended.load(Relaxed) {
            self.had_long_queue.store(true, Relaxed);
            self.rest.end();
        }
    }

    /// Takes the next step, if that is due.
    pub(super) fn update(&self) {
        let now = Instant::now();
        let millis = |time: Instant| (time - self.started).as_millis() as u64;
        let is_due = || millis(now) >= self.step_end.load(Relaxed);
        if is_due()
            && let Some(mut stints) = self.stints.try_lock()
            && is_due()
        {
            self.step_end.store(millis(now + STEP), Relaxed);
            let lock_waits = Duration::from_micros(self.lock_waits.load(Relaxed));
            let early_end = if self.had_long_queue.swap(false, Relaxed) {
                Some(EarlyEnd::LongQueue)
            } else {
                (stints.is_alone && !self.rest.is_on()).then_some(EarlyEnd::Silence)
            };
            stints.step((self.progress)().at(now, lock_waits), early_end);
            self.is_contended.store(stints.is_contended, Relaxed);
            if stints.is_alone {
                self.rest.allow_until(now + 2 * STEP);
            } else {
                self.rest.end();
            }
        }
    }
}
