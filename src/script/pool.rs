//! The engines, of which each thread mostly has its own, and what they share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::cache::{Cache, Script, Sha};
use super::context::{Lasting, Purpose};
use super::engine::{Engine, ScriptLimits};
use super::error::ScriptError;
use super::functions::Functions;
use super::watchdog::Watchdog;
use crate::memory::{STRIPES, own_stripe};

#[derive(Default)]
#[repr(align(128))]
struct Slot(Mutex<Option<Engine>>);

pub struct Scripts {
    slots: [Slot; STRIPES],
    lasting: Arc<Lasting>,
    pub cache: Cache,
    pub functions: Functions,
    pub watchdog: Arc<Watchdog>,
}

impl Scripts {
    /// `on_busy` hears whether some script is past `busy-reply-threshold`.
    pub fn new(on_busy: impl Fn(bool) + Send + Sync + 'static) -> Self {
        let lasting = Lasting {
            random: AtomicU64::new(fastrand::u64(..1 << 48)),
            ..Lasting::default()
        };
        let watchdog = Arc::new(Watchdog::new(on_busy));
        Self {
            functions: Functions::new(watchdog.clone()),
            slots: Default::default(),
            lasting: Arc::new(lasting),
            cache: Cache::default(),
            watchdog,
        }
    }

    /// Lends an engine that nobody is using. Engines start on first use.
    #[inline]
    pub fn with_engine<R>(&self, work: impl FnOnce(&mut Engine) -> R) -> R {
        let start = || {
            Engine::new(
                self.watchdog.clone(),
                self.lasting.clone(),
                Purpose::Scripts,
            )
        };
        let own = own_stripe();
        match (own..own + STRIPES).find_map(|number| self.slots[number % STRIPES].0.try_lock()) {
            Some(mut slot) => work(slot.get_or_insert_with(start)),
            None => work(&mut start()),
        }
    }

    /// Caches a script. One that is not `kept` may later make way for others.
    pub fn load(
        &self,
        source: &[u8],
        kept: bool,
        limits: ScriptLimits,
    ) -> Result<Arc<Script>, ScriptError> {
        let sha = Sha::of(source);
        let known = self.cache.get(sha);
        let is_new = known.is_none();
        let script = match known {
            Some(script) => script,
            None => {
                self.with_engine(|engine| engine.load(sha, source, limits, &self.cache, !kept))?
            }
        };
        if kept {
            self.cache.keep(&script);
        }
        if is_new {
            self.cache.trim();
        }
        Ok(script)
    }

    pub fn flush(&self) {
        self.cache.clear();
        *self.lasting.json.lock() = Default::default();
        self.lasting.random.store(fastrand::u64(..1 << 48), Relaxed);
        for mut slot in self.slots.iter().filter_map(|slot| slot.0.try_lock()) {
            *slot = None;
        }
    }

    /// The command that manages whatever is running.
    pub fn busy_with(&self) -> &'static str {
        if self.functions.running().is_some() {
            "FUNCTION"
        } else {
            "SCRIPT"
        }
    }

    /// The bytes that the idle engines use.
    pub fn used_memory(&self) -> usize {
        self.slots
            .iter()
            .filter_map(|slot| Some(slot.0.try_lock()?.as_mut()?.used_memory()))
            .sum()
    }
}
