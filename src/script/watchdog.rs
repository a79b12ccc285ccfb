//! Noticing that a script is slow, and killing it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::ScriptError;

/// From here on other clients wait without holding a thread each.
const SLOW: Duration = Duration::from_millis(2);
const HAND_OVER_EVERY: Duration = Duration::from_millis(50);
const HAND_OVER_TIME: Duration = Duration::from_micros(500);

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

struct Run {
    started: Instant,
    has_written: bool,
    is_killed: bool,
    handed_over: Option<Instant>,
}

pub struct Watchdog {
    run: Mutex<Option<Run>>,
    on_slow: Box<dyn Fn(bool) + Send + Sync>,
}

impl Watchdog {
    pub(super) fn new(on_slow: impl Fn(bool) + Send + Sync + 'static) -> Self {
        Self {
            run: Mutex::default(),
            on_slow: Box::new(on_slow),
        }
    }

    pub(super) fn watch<R>(&self, script: impl FnOnce() -> R) -> R {
        *self.run.lock() = Some(Run {
            started: Instant::now(),
            has_written: false,
            is_killed: false,
            handed_over: None,
        });
        let result = script();
        if self
            .run
            .lock()
            .take()
            .is_some_and(|run| run.handed_over.is_some())
        {
            (self.on_slow)(false);
        }
        result
    }

    pub fn running_for(&self) -> Duration {
        self.run
            .lock()
            .as_ref()
            .map_or(Duration::ZERO, |run| run.started.elapsed())
    }

    /// Call before each write. From then on the script has to run to its end.
    pub fn permit_write(&self) -> Result<(), ScriptError> {
        self.run.lock().as_mut().map_or(Ok(()), |run| {
            run.has_written = !run.is_killed;
            run.verdict()
        })
    }

    pub fn kill(&self) -> Result<(), KillError> {
        let mut run = self.run.lock();
        let run = run.as_mut().ok_or(KillError::NotBusy)?;
        run.is_killed = !run.has_written;
        run.is_killed.then_some(()).ok_or(KillError::Unkillable)
    }

    /// Called now and then from inside the script. Fails if the script has been killed.
    pub(super) fn check(&self) -> Result<(), ScriptError> {
        let mut guard = self.run.lock();
        let Some(run) = guard.as_mut() else {
            return Ok(());
        };
        let verdict = run.verdict();
        if run.handed_over.map_or_else(
            || run.started.elapsed() > SLOW,
            |last| last.elapsed() > HAND_OVER_EVERY,
        ) {
            run.handed_over = Some(Instant::now());
            drop(guard);
            (self.on_slow)(true);
            // Most scripts take microseconds, too few to pay for leaving the runtime's thread up
            // front. During this nap another thread takes over its connections, and keeps them.
            tokio::task::block_in_place(|| std::thread::sleep(HAND_OVER_TIME));
        }
        verdict
    }
}

impl Run {
    fn verdict(&self) -> Result<(), ScriptError> {
        if self.is_killed {
            Err(ScriptError(
                "ERR Script killed by user with SCRIPT KILL...".into(),
            ))
        } else {
            Ok(())
        }
    }
}
