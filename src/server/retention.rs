//! Keeping free memory while heavy commands follow one another. Each would otherwise get much of its scratch from
//! the system anew, which takes up to half as long again.

use crate::memory;
use crate::node::TICKS_PER_SECOND;

/// In ticks: how long after a heavy command it is kept, and the longest that it is kept at a time.
const AFTER_LATEST: u32 = TICKS_PER_SECOND;
const LONGEST: u32 = 10 * AFTER_LATEST;

#[derive(Default)]
pub struct Retention {
    /// The ticks until it is given back, unless another heavy command runs.
    left: u32,
    kept_for: u32,
}

impl Retention {
    /// Call at each tick.
    pub fn step(&mut self) {
        let was_keeping = self.is_keeping();
        self.count_tick(memory::take_has_computed());
        if self.is_keeping() != was_keeping {
            memory::keep_free_pages(self.is_keeping());
        }
    }

    pub fn is_keeping(&self) -> bool {
        self.left > 0
    }

    fn count_tick(&mut self, has_computed: bool) {
        self.left = match has_computed {
            _ if self.kept_for == LONGEST => 0,
            true => AFTER_LATEST,
            false => self.left.saturating_sub(1),
        };
        self.kept_for = if self.is_keeping() {
            self.kept_for + 1
        } else {
            0
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ticks in which it keeps nothing.
    fn gaps(ticks: u32, has_computed: impl Fn(u32) -> bool) -> Vec<u32> {
        let mut retention = Retention::default();
        let is_gap = |&tick: &u32| {
            retention.count_tick(has_computed(tick));
            !retention.is_keeping()
        };
        (0..ticks).filter(is_gap).collect()
    }

    #[test]
    fn memory_goes_back_soon_after_the_latest_command_and_now_and_then_before() {
        let end = AFTER_LATEST + 1;
        assert_eq!(gaps(end + 2, |tick| tick == 1), [0, end, end + 1]);
        assert_eq!(gaps(3 * LONGEST, |_| true), [LONGEST, 2 * LONGEST + 1]);
    }
}
