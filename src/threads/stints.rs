//! Measuring a busy server in stints, and deciding for each whether one thread serves it.

use std::time::{Duration, Instant};

use super::choice::Choice;

/// A stint lasts as many steps as it takes for its commands to give a steady rate.
pub const STEP: Duration = Duration::from_millis(10);
const FEWEST_COMMANDS: u64 = 200;
/// A server that has not run so many by then is quiet, and its threads seldom wake each other.
const LONGEST_STINT: Duration = Duration::from_millis(40);
/// A server that takes more cores than this, beside its waits for locks, does not try to do with one.
const MOST_CORES: f64 = 1.75;
/// Threads are in each other's way once their waits for locks add up to this share of a stint.
const CONTENDED: f64 = 0.25;

/// The server's totals at one time.
#[derive(Clone, Copy)]
pub struct Reading {
    pub time: Instant,
    pub commands: u64,
    pub cpu_time: Duration,
    pub lock_waits: Duration,
}

impl Reading {
    fn useful_cores_since(self, earlier: Self) -> f64 {
        let used = self.cpu_time.saturating_sub(earlier.cpu_time);
        let useful = used.saturating_sub(self.lock_waits - earlier.lock_waits);
        useful.div_duration_f64(self.time - earlier.time)
    }
}

/// Why the threads have returned before the end of a stint.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum EarlyEnd {
    LongQueue,
    /// No step was taken in time, mostly since the requests had stopped.
    Silence,
}

pub struct Stints {
    choice: Choice,
    /// Whether the present one started with one thread.
    pub is_alone: bool,
    /// Whether the threads were in each other's way, the last time that all served.
    pub is_contended: bool,
    start: Reading,
    /// When a trial was last due, or the server was quiet. Processor time is too coarse for one stint.
    period_start: Reading,
}

impl Stints {
    pub fn new(now: Reading) -> Self {
        Self {
            choice: Choice::default(),
            is_alone: false,
            is_contended: false,
            start: now,
            period_start: now,
        }
    }

    pub fn step(&mut self, now: Reading, early_end: Option<EarlyEnd>) {
        let time = now.time - self.start.time;
        let commands = now.commands.saturating_sub(self.start.commands);
        if commands < FEWEST_COMMANDS && time < LONGEST_STINT && early_end.is_none() {
            return;
        }
        if !self.is_alone {
            self.is_contended = now.lock_waits - self.start.lock_waits > time.mul_f64(CONTENDED);
        }
        self.start = now;
        let rate = commands as f64 / time.as_secs_f64();
        let is_busy = rate >= FEWEST_COMMANDS as f64 / LONGEST_STINT.as_secs_f64()
            && early_end != Some(EarlyEnd::Silence);
        if !is_busy {
            self.choice.note_lull();
            self.period_start = now;
        } else if early_end == Some(EarlyEnd::LongQueue) {
            self.choice.call_for_all();
        } else {
            self.choice.end_stint(rate);
        }
        if self.choice.is_trial() {
            let earlier = std::mem::replace(&mut self.period_start, now);
            if now.useful_cores_since(earlier) > MOST_CORES {
                self.choice.call_for_all();
            }
        }
        self.is_alone = is_busy && self.choice.serves_alone();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a load does with one thread, and with all.
    #[derive(Clone, Copy, Debug)]
    struct Load {
        rates: [u64; 2],
        cores: [f64; 2],
        early_end: Option<EarlyEnd>,
        /// The threads that wait for a lock at a time, if all serve.
        waiting: f64,
    }

    const fn load(rates: [u64; 2], cores: [f64; 2]) -> Load {
        Load {
            rates,
            cores,
            early_end: None,
            waiting: 0.0,
        }
    }

    const LONG_QUEUE: Option<EarlyEnd> = Some(EarlyEnd::LongQueue);
    const QUIET: Load = load([3_000, 3_000], [0.1, 0.1]);
    const ONE_WRITER: Load = load([6_600, 6_100], [0.4, 0.5]);
    const LIGHT: Load = load([60_000, 60_000], [0.4, 0.5]);
    const HOT_KEY: Load = Load {
        early_end: LONG_QUEUE,
        waiting: 6.8,
        ..load([1_100_000, 600_000], [1.0, 8.0])
    };
    const A_LITTLE_TOO_MUCH: Load = load([150_000, 220_000], [1.0, 1.6]);
    const HEAVY: Load = load([150_000, 900_000], [1.0, 8.0]);
    const BURSTS: Load = Load {
        early_end: LONG_QUEUE,
        ..LIGHT
    };

    const GAP: Load = Load {
        early_end: Some(EarlyEnd::Silence),
        ..LIGHT
    };

    /// The share of so many steps that one thread serves, for each load in turn. Rates vary by a tenth.
    fn shares_alone<const N: usize>(loads: [(Load, u32); N]) -> [f64; N] {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut now = Reading {
            time: Instant::now(),
            commands: 0,
            cpu_time: Duration::ZERO,
            lock_waits: Duration::ZERO,
        };
        let mut stints = Stints::new(now);
        loads.map(|(load, count)| {
            let mut alone = 0;
            for _ in 0..count {
                alone += u32::from(stints.is_alone);
                let way = usize::from(!stints.is_alone);
                let rate = load.rates[way] * rng.u64(95..=105) / 100;
                now.time += STEP;
                now.commands += rate * STEP.as_millis() as u64 / 1000;
                now.cpu_time += STEP.mul_f64(load.cores[way]);
                now.lock_waits += STEP.mul_f64(load.waiting * way as f64);
                let is_cut_short =
                    stints.is_alone && (load.early_end != LONG_QUEUE || !stints.is_contended);
                stints.step(now, load.early_end.filter(|_| is_cut_short));
            }
            f64::from(alone) / f64::from(count)
        })
    }

    #[test]
    fn one_thread_serves_whatever_it_does_as_well() {
        for load in [ONE_WRITER, LIGHT, HOT_KEY] {
            let [share] = shares_alone([(load, 10_000)]);
            assert!((0.9..0.98).contains(&share), "{load:?} {share}");
        }
    }

    #[test]
    fn a_load_that_needs_more_is_seldom_tried_with_one() {
        for load in [A_LITTLE_TOO_MUCH, BURSTS] {
            let [share] = shares_alone([(load, 10_000)]);
            assert!(0.0 < share && share < 0.002, "{load:?} {share}");
        }
    }

    #[test]
    fn quiet_and_heavy_loads_are_never_tried_with_one() {
        let loads = [(HEAVY, 10_000), (QUIET, 1000), (HEAVY, 10_000)];
        assert_eq!(shares_alone(loads), [0.0; 3]);
    }

    #[test]
    fn a_gap_in_the_requests_costs_one_stint() {
        let [.., resumed] = shares_alone([(LIGHT, 40), (GAP, 1), (LIGHT, 4)]);
        assert_eq!(resumed, 0.75);
    }

    #[test]
    fn the_threads_follow_a_change_of_load() {
        let [.., grown] = shares_alone([(LIGHT, 1000), (HEAVY, 33), (HEAVY, 100)]);
        let [.., bursting] = shares_alone([(LIGHT, 1000), (BURSTS, 2), (BURSTS, 3)]);
        assert_eq!((grown, bursting), (0.0, 0.0));
        let [.., shrunk] = shares_alone([(HEAVY, 5000), (LIGHT, 2100), (LIGHT, 1000)]);
        let [.., after_lull] = shares_alone([(HEAVY, 5000), (QUIET, 5), (LIGHT, 1000)]);
        assert!(shrunk > 0.85 && after_lull > 0.85, "{shrunk} {after_lull}");
    }
}
