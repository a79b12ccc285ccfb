//! Which thread is the busiest. That one goes on when the others rest, since it is the least likely
//! to share its core with another process, and the kernel takes tens of milliseconds to part two that do.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The first thread to run so many tasks wins, and all start anew. That is several of the kernel's slices.
const LAP_TASKS: u64 = 1024;

thread_local! {
    static LAP: Cell<u64> = const { Cell::new(0) };
    static TASKS: Cell<u64> = const { Cell::new(0) };
    static HAS_WON: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub fn count_task() {
    TASKS.set(TASKS.get() + 1);
}

#[derive(Default)]
pub struct Race {
    laps: AtomicU64,
}

impl Race {
    /// Whether this thread has won the latest lap.
    pub fn is_led_here(&self) -> bool {
        let lap = self.laps.load(Relaxed);
        if LAP.replace(lap) != lap {
            TASKS.set(0);
            HAS_WON.set(false);
        } else if TASKS.get() >= LAP_TASKS {
            TASKS.set(0);
            HAS_WON.set(true);
            LAP.set(self.laps.fetch_add(1, Relaxed) + 1);
        }
        HAS_WON.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_leads_until_another_finishes_a_lap_first() {
        let race = Race::default();
        let run = |tasks: u64| {
            race.is_led_here();
            (0..tasks).for_each(|_| count_task());
            race.is_led_here()
        };
        let run_elsewhere =
            |tasks| std::thread::scope(|scope| scope.spawn(|| run(tasks)).join().unwrap());
        assert_eq!([run(LAP_TASKS - 1), run(1)], [false, true]);
        assert_eq!([run_elsewhere(10), run(LAP_TASKS - 1)], [false, true]);
        assert_eq!([run_elsewhere(LAP_TASKS), run(1)], [true, false]);
    }
}
