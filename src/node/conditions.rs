//! Everything that may keep a command from running, in one word that is read before each.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use tokio::sync::Notify;

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq, Default)]
    pub struct Condition: u64 {
        const LOADING = 1;
        /// A script is past `busy-reply-threshold`.
        const SCRIPT_BUSY = 1 << 1;
        const WRITES_PAUSED = 1 << 2;
        const ALL_PAUSED = 1 << 3;
        const STOPPING = 1 << 4;
        const REPLICA = 1 << 5;
        const READ_ONLY = 1 << 6;
        /// The link to the primary is down, and `replica-serve-stale-data` is off.
        const STALE = 1 << 7;
        const MEMORY_LIMITED = 1 << 8;
        const SAVE_FAILED = 1 << 9;
        const LOGGING = 1 << 10;
        const TOO_FEW_REPLICAS = 1 << 11;
        const MONITORED = 1 << 12;
        /// Some client caches keys.
        const TRACKING = 1 << 13;
        /// `HOTKEYS` is counting.
        const PROFILED = 1 << 14;
    }
}

impl Condition {
    pub const OBSERVED: Self = Self::MONITORED.union(Self::TRACKING).union(Self::PROFILED);
    /// While any of these holds, the server itself deletes no key.
    pub const FROZEN: Self = Self::LOADING
        .union(Self::WRITES_PAUSED)
        .union(Self::ALL_PAUSED)
        .union(Self::STOPPING)
        .union(Self::REPLICA);

    /// These hold a command back only if there is no room for what it writes.
    pub const LIMITS: Self = Self::MEMORY_LIMITED.union(Self::LOGGING);

    #[inline]
    pub fn is_clear(self) -> bool {
        self.is_clear_but_for(Self::empty())
    }

    #[inline]
    pub fn is_clear_but_for(self, allowed: Self) -> bool {
        !self.intersects(Self::all().difference(allowed))
    }
}

/// The bits above the flags count changes of configuration, so one comparison notices both.
const NEW_CONFIG: u64 = 1 << 32;

#[derive(Default)]
#[repr(align(128))]
pub struct Conditions {
    word: AtomicU64,
    changed: Notify,
}

impl Conditions {
    #[inline]
    pub fn get(&self) -> Condition {
        Condition::from_bits_retain(self.word.load(SeqCst))
    }

    /// Returns whether that was a change.
    pub fn set(&self, condition: Condition, holds: bool) -> bool {
        if self.get().contains(condition) == holds {
            return false;
        }
        let before = if holds {
            self.word.fetch_or(condition.bits(), SeqCst)
        } else {
            self.word.fetch_and(!condition.bits(), SeqCst)
        };
        self.changed.notify_waiters();
        (before & condition.bits() != 0) != holds
    }

    pub async fn change_from(&self, known: Condition) {
        let changed = self.changed.notified();
        if self.get() == known {
            changed.await;
        }
    }

    pub(super) fn note_new_config(&self) {
        self.word.fetch_add(NEW_CONFIG, SeqCst);
        self.changed.notify_waiters();
    }
}
