//! Lua scripts. This layer knows the language; the caller runs the commands that a script sends.

mod api;
mod bit;
mod budget;
mod convert;
mod engine;
mod header;
mod json;
mod msgpack;
mod watchdog;

use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

pub use engine::{Engine, Sha};
pub use header::ScriptFlags;
pub use watchdog::{KillError, Watchdog};

use crate::resp::{Args, Reply};

/// The whole text of an error reply, its code included.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct ScriptError(pub String);

impl From<mlua::Error> for ScriptError {
    fn from(error: mlua::Error) -> Self {
        match error {
            mlua::Error::CallbackError { cause, .. } => Self::from((*cause).clone()),
            mlua::Error::RuntimeError(text) | mlua::Error::MemoryError(text) => {
                Self(format!("ERR {text}"))
            }
            other => other
                .downcast_ref()
                .cloned()
                .unwrap_or_else(|| Self(format!("ERR {other}"))),
        }
    }
}

impl From<ScriptError> for mlua::Error {
    fn from(error: ScriptError) -> Self {
        Self::external(error)
    }
}

/// Runs one command for a script, and writes its reply or error.
pub type Dispatch<'a> = &'a mut dyn FnMut(Args, &mut Reply);

pub struct Scripts {
    engine: Mutex<Option<Engine>>,
    pub watchdog: Arc<Watchdog>,
}

impl Scripts {
    /// `on_slow` hears when a script has become slow, and when such a script has ended.
    pub fn new(on_slow: impl Fn(bool) + Send + Sync + 'static) -> Self {
        Self {
            engine: Mutex::default(),
            watchdog: Arc::new(Watchdog::new(on_slow)),
        }
    }

    /// The interpreter, which starts on first use.
    pub fn engine(&self, memory_limit: usize) -> Result<MappedMutexGuard<'_, Engine>, ScriptError> {
        let mut slot = self.engine.lock();
        if slot.is_none() {
            *slot = Some(Engine::new(self.watchdog.clone())?);
        }
        let mut engine =
            MutexGuard::map(slot, |slot| slot.as_mut().expect("it has just been filled"));
        engine.limit_memory(memory_limit)?;
        Ok(engine)
    }

    pub fn flush(&self) {
        self.engine.lock().take();
    }

    /// How many scripts are cached, and the bytes that the interpreter uses.
    pub fn usage(&self) -> (usize, usize) {
        // A script that asks for `INFO` has the lock itself.
        self.engine
            .try_lock()
            .and_then(|engine| engine.as_ref().map(Engine::usage))
            .unwrap_or_default()
    }
}
