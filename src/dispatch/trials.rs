//! Whether looking ahead pays.
//!
//! It nearly halves the time of commands that miss the cache, and adds up to a quarter to that of the others.
//! Which those are depends on the data, the traffic and the processor, so each thread times both ways.

use std::cell::RefCell;

/// The commands that are timed together.
const STINT: u64 = 512;
/// Beside slower commands, either way makes too little difference to be seen.
const SLOW_NANOSECONDS: u64 = 3000;
/// The stints from one trial to the next, for each percent between the two ways. So trials cost about
/// half a percent of the time, and a close result is soon checked.
const STINTS_PER_PERCENT: u64 = 2;
const FEWEST_STINTS: u64 = 4;
const MOST_STINTS: u64 = 256;
/// Should the cache cool, not looking ahead is the dearer mistake. So that is checked sooner, and has
/// to win by this fraction.
const MOST_STINTS_WITHOUT: u64 = 32;
const HANDICAP: u64 = 16;
/// After so long without a pipeline, the cache may have cooled.
const PAUSE_NANOSECONDS: u64 = 2_000_000;

thread_local! {
    static TRIALS: RefCell<Trials> = const { RefCell::new(Trials::new()) };
}

/// For a batch that starts at this time, in nanoseconds.
#[inline]
pub fn looks_ahead(now: u64) -> bool {
    TRIALS.with_borrow_mut(|trials| trials.looks_ahead_at(now))
}

/// Notes the time that a batch took, with any lookahead.
#[inline]
pub fn note_batch(commands: usize, nanoseconds: u64) {
    TRIALS.with_borrow_mut(|trials| trials.note_batch(commands as u64, nanoseconds));
}

struct Trials {
    looks_ahead: bool,
    batch_started: u64,
    /// Before the next trial. With none left, the present stint is that trial.
    stints_left: u64,
    /// The nanoseconds of the stint before.
    latest: u64,
    /// Of the present stint.
    commands: u64,
    nanoseconds: u64,
}

impl Trials {
    const fn new() -> Self {
        Self {
            looks_ahead: true,
            batch_started: 0,
            stints_left: MOST_STINTS_WITHOUT,
            latest: STINT * SLOW_NANOSECONDS,
            commands: 0,
            nanoseconds: 0,
        }
    }

    #[inline]
    fn looks_ahead_at(&mut self, now: u64) -> bool {
        if now.saturating_sub(self.batch_started) > PAUSE_NANOSECONDS {
            self.stints_left = match self.looks_ahead {
                true => self.stints_left.max(FEWEST_STINTS),
                false => FEWEST_STINTS,
            };
            self.looks_ahead = true;
        }
        self.batch_started = now;
        self.looks_ahead
    }

    #[inline]
    fn note_batch(&mut self, commands: u64, nanoseconds: u64) {
        if nanoseconds >= commands * SLOW_NANOSECONDS {
            return;
        }
        self.commands += commands;
        // A far slower batch has mostly been interrupted.
        self.nanoseconds += nanoseconds.min(commands * (2 * self.latest / STINT + 1));
        if self.commands >= STINT {
            self.end_stint();
        }
    }

    #[cold]
    fn end_stint(&mut self) {
        let commands = std::mem::take(&mut self.commands);
        let mut time = std::mem::take(&mut self.nanoseconds) * STINT / commands;
        if !self.looks_ahead {
            time += time / HANDICAP;
        }
        let before = std::mem::replace(&mut self.latest, time);
        if self.stints_left > 0 {
            self.stints_left -= 1;
            self.looks_ahead ^= self.stints_left == 0;
            return;
        }
        self.looks_ahead ^= time > before;
        let percent = 100 * time.abs_diff(before) / time.min(before).max(1);
        let most = match self.looks_ahead {
            true => MOST_STINTS,
            false => MOST_STINTS_WITHOUT,
        };
        self.stints_left = (percent * STINTS_PER_PERCENT).clamp(FEWEST_STINTS, most);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BATCH: u64 = 32;

    /// The mean time of a command that takes about so long with the lookahead, and so long without.
    fn run(trials: &mut Trials, rng: &mut fastrand::Rng, [with, without]: [u64; 2]) -> f64 {
        const BATCHES: usize = 100_000;
        let mut total = 0;
        for _ in 0..BATCHES {
            let each = if trials.looks_ahead { with } else { without };
            total += each;
            let is_interrupted = rng.u32(..500) == 0;
            let noise = if is_interrupted { 50_000 } else { 0 };
            trials.note_batch(BATCH, each * BATCH * rng.u64(70..=130) / 100 + noise);
        }
        total as f64 / BATCHES as f64
    }

    #[test]
    fn a_thread_follows_the_quicker_way_through_noise_and_changes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut trials = Trials::new();
        for times in [[100, 200], [125, 100], [100, 115], [115, 100], [100, 300]] {
            let mean = run(&mut trials, &mut rng, times);
            assert!(mean < 104.0, "{times:?} took {mean}");
        }
    }

    #[test]
    fn short_bursts_always_look_ahead() {
        let mut trials = Trials::new();
        run(&mut trials, &mut fastrand::Rng::with_seed(1), [150, 100]);
        for burst in 1..100 {
            for batch in 0..2 * STINT / BATCH {
                assert!(trials.looks_ahead_at(2 * PAUSE_NANOSECONDS * burst + batch));
                trials.note_batch(BATCH, 150 * BATCH);
            }
        }
    }

    #[test]
    fn slow_commands_change_nothing() {
        let mut trials = Trials::new();
        let mean = run(&mut trials, &mut fastrand::Rng::with_seed(1), [9000, 5000]);
        assert_eq!(mean, 9000.0);
    }
}
