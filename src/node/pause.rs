//! `CLIENT PAUSE`.

use std::time::Duration;

use super::Node;
use crate::system::unix_millis;

/// In milliseconds since the Unix epoch.
#[derive(Default)]
pub(super) struct Pause {
    pub writes_until: i64,
    pub all_until: i64,
}

impl Node {
    /// Pauses writes, or all commands, until at least `end`.
    pub fn pause(&'static self, end: i64, all: bool) {
        let mut pause = self.pause.lock();
        let until = if all {
            &mut pause.all_until
        } else {
            &mut pause.writes_until
        };
        *until = end.max(*until);
        drop(pause);
        self.recompute_conditions();
        // Housekeeping would end it too, but only at its next tick.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                tokio::time::sleep(Duration::from_millis(
                    (end - unix_millis()).max(0).cast_unsigned(),
                ))
                .await;
                self.recompute_conditions();
            });
        }
    }

    pub fn unpause(&self) {
        *self.pause.lock() = Pause::default();
        self.recompute_conditions();
    }
}
