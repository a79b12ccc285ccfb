//! Noticing that a script is slow, and killing it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use crate::system::Clock;

/// From here on a script has its thread to itself.
const SLOW: Duration = Duration::from_millis(2);
const HAND_OVER_EVERY: Duration = Duration::from_millis(50);
const HAND_OVER_TIME: Duration = Duration::from_micros(500);

const CLEAN: u8 = 0;
const WRITTEN: u8 = 1;
const KILLED: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum KillError {
    #[error("NOTBUSY No scripts in execution right now.")]
    NotBusy,
    #[error(
        "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either \
        wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command."
    )]
    Unkillable,
}

#[derive(Debug, thiserror::Error)]
#[error("Script killed by user with SCRIPT KILL...")]
pub struct Killed;

/// How far one script has come, which decides whether it can be killed.
#[derive(Default)]
#[repr(align(128))]
pub struct Progress(AtomicU8);

impl Progress {
    /// Call before the first write. From then on the script has to run to its end.
    pub fn permit_write(&self) -> Result<(), Killed> {
        match self.0.compare_exchange(CLEAN, WRITTEN, Relaxed, Relaxed) {
            Err(KILLED) => Err(Killed),
            _ => Ok(()),
        }
    }
}

#[derive(Default)]
struct SlowScripts {
    all: Vec<Arc<Progress>>,
    /// How many are past `busy-reply-threshold`.
    busy: usize,
}

pub struct Watchdog {
    slow: Mutex<SlowScripts>,
    slow_count: AtomicUsize,
    on_busy: Box<dyn Fn(bool) + Send + Sync>,
    clock: Clock,
}

impl Watchdog {
    pub(super) fn new(on_busy: impl Fn(bool) + Send + Sync + 'static) -> Self {
        Self {
            slow: Mutex::default(),
            slow_count: AtomicUsize::new(0),
            on_busy: Box::new(on_busy),
            clock: Clock::new(),
        }
    }

    #[inline]
    pub fn slow_scripts(&self) -> usize {
        self.slow_count.load(Relaxed)
    }

    /// Kills every slow script that has not written, and fails if some other goes on.
    pub fn kill(&self) -> Result<(), KillError> {
        let slow = self.slow.lock();
        let mut outcome = if slow.all.is_empty() {
            Err(KillError::NotBusy)
        } else {
            Ok(())
        };
        for progress in &slow.all {
            if progress.0.compare_exchange(CLEAN, KILLED, Relaxed, Relaxed) == Err(WRITTEN) {
                outcome = Err(KillError::Unkillable);
            }
        }
        outcome
    }

    fn change(&self, change: impl FnOnce(&mut SlowScripts)) {
        let mut slow = self.slow.lock();
        change(&mut slow);
        self.slow_count.store(slow.all.len(), Relaxed);
        (self.on_busy)(slow.busy > 0);
    }
}

/// The watch over one engine.
pub struct Watch {
    watchdog: Arc<Watchdog>,
    pub progress: Arc<Progress>,
    started: Cell<u64>,
    checked: Cell<u64>,
    /// Zero stands for never.
    busy_after: Cell<Duration>,
    handed_over_at: Cell<Option<Duration>>,
    is_busy: Cell<bool>,
}

impl Watch {
    pub fn new(watchdog: Arc<Watchdog>) -> Self {
        Self {
            watchdog,
            progress: Arc::default(),
            started: Cell::new(0),
            checked: Cell::new(0),
            busy_after: Cell::default(),
            handed_over_at: Cell::new(None),
            is_busy: Cell::new(false),
        }
    }

    #[inline]
    pub fn start(&self, busy_after: Duration) {
        self.progress.0.store(CLEAN, Relaxed);
        self.started.set(self.watchdog.clock.ticks());
        self.busy_after.set(busy_after);
    }

    #[inline]
    pub fn stop(&self) {
        if self.handed_over_at.take().is_some() {
            self.watchdog.change(|slow| {
                slow.all.retain(|other| !Arc::ptr_eq(other, &self.progress));
                slow.busy -= usize::from(self.is_busy.take());
            });
        }
    }

    #[inline]
    pub fn is_killed(&self) -> bool {
        self.progress.0.load(Relaxed) == KILLED
    }

    /// The clock's reading at the latest check.
    #[inline]
    pub fn tick(&self) -> u64 {
        self.checked.get()
    }

    /// Called now and then from inside the script.
    #[inline]
    pub fn check(&self) -> Result<(), Killed> {
        let clock = &self.watchdog.clock;
        self.checked.set(clock.ticks());
        let nanoseconds = clock.nanoseconds(self.started.get(), self.tick());
        if nanoseconds > SLOW.as_nanos() as u64 {
            self.note_slowness(Duration::from_nanos(nanoseconds));
        }
        if self.is_killed() {
            Err(Killed)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn note_slowness(&self, elapsed: Duration) {
        if self.handed_over_at.get().is_none() {
            self.watchdog
                .change(|slow| slow.all.push(self.progress.clone()));
        }
        let busy_after = self.busy_after.get();
        if !busy_after.is_zero() && elapsed > busy_after && !self.is_busy.replace(true) {
            self.watchdog.change(|slow| slow.busy += 1);
        }
        if self
            .handed_over_at
            .get()
            .is_none_or(|last| elapsed > last + HAND_OVER_EVERY)
        {
            self.handed_over_at.set(Some(elapsed));
            // Most scripts take microseconds, too few to pay for leaving the runtime's thread up
            // front. During this nap another thread takes over its connections, and keeps them.
            tokio::task::block_in_place(|| std::thread::sleep(HAND_OVER_TIME));
        }
    }
}
