//! Measuring a busy server in stints, and setting its threads to rest or to work.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::choice::Choice;
use super::race::Race;
use super::resting::Rest;

/// A stint lasts as many steps as it takes for its commands to give a steady rate.
const STEP: Duration = Duration::from_millis(10);
const FEWEST_COMMANDS: u64 = 200;
/// A server that has not run so many by then is quiet, and its threads seldom wake each other.
const LONGEST_STINT: Duration = Duration::from_millis(40);
/// A server that takes more cores than this does not try to do with one.
const MOST_CORES: f64 = 1.75;

/// The server's totals so far.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub commands: u64,
    pub cpu_time: Duration,
}

pub struct Steering {
    pub(super) rest: Rest,
    pub(super) race: Race,
    progress: Box<dyn Fn() -> Progress + Send + Sync>,
    started: Instant,
    /// In milliseconds since then.
    step_end: AtomicU64,
    stints: Mutex<Stints>,
}

impl Steering {
    /// It lasts as long as the process.
    pub fn new(progress: impl Fn() -> Progress + Send + Sync + 'static) -> &'static Self {
        let now = Instant::now();
        Box::leak(Box::new(Self {
            rest: Rest::default(),
            race: Race::default(),
            progress: Box::new(progress),
            started: now,
            step_end: AtomicU64::new(0),
            stints: Mutex::new(Stints::new(now)),
        }))
    }

    /// Takes the next step, if that is due.
    pub(super) fn update(&self) {
        let now = Instant::now();
        let millis = |time: Instant| (time - self.started).as_millis() as u64;
        let is_due = || millis(now) >= self.step_end.load(Relaxed);
        if is_due()
            && let Some(mut stints) = self.stints.try_lock()
            && is_due()
        {
            self.step_end.store(millis(now + STEP), Relaxed);
            stints.step(now, (self.progress)(), self.rest.is_on());
            if stints.is_alone {
                self.rest.allow_until(now + 2 * STEP);
            } else {
                self.rest.end();
            }
        }
    }
}

struct Stints {
    choice: Choice,
    /// Whether the present one started with one thread.
    is_alone: bool,
    /// When that was, and the commands up to then.
    start: (Instant, u64),
    /// When a trial was last due or the server was quiet, and the processor time up to then.
    usage: (Instant, Duration),
}

impl Stints {
    fn new(now: Instant) -> Self {
        Self {
            choice: Choice::default(),
            is_alone: false,
            start: (now, 0),
            usage: (now, Duration::ZERO),
        }
    }

    fn step(&mut self, now: Instant, progress: Progress, is_still_alone: bool) {
        let time = now - self.start.0;
        let commands = progress.commands.saturating_sub(self.start.1);
        let is_cut_short = self.is_alone && !is_still_alone;
        if commands < FEWEST_COMMANDS && time < LONGEST_STINT && !is_cut_short {
            return;
        }
        self.start = (now, progress.commands);
        let rate = commands as f64 / time.as_secs_f64();
        let is_busy = rate >= FEWEST_COMMANDS as f64 / LONGEST_STINT.as_secs_f64();
        if !is_busy {
            self.choice.note_lull();
            self.usage = (now, progress.cpu_time);
        } else if is_cut_short {
            self.choice.call_for_all();
        } else {
            self.choice.end_stint(rate);
        }
        if self.choice.is_trial() {
            let (then, earlier) = std::mem::replace(&mut self.usage, (now, progress.cpu_time));
            if progress.cpu_time.saturating_sub(earlier) > (now - then).mul_f64(MOST_CORES) {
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
        has_backlog: bool,
    }

    const fn load(rates: [u64; 2], cores: [f64; 2]) -> Load {
        Load {
            rates,
            cores,
            has_backlog: false,
        }
    }

    const QUIET: Load = load([3_000, 3_000], [0.1, 0.1]);
    const ONE_WRITER: Load = load([6_600, 6_100], [0.4, 0.5]);
    const LIGHT: Load = load([60_000, 60_000], [0.4, 0.5]);
    const HOT_KEY: Load = load([1_100_000, 600_000], [1.0, 1.6]);
    const A_LITTLE_TOO_MUCH: Load = load([150_000, 220_000], [1.0, 1.6]);
    const HEAVY: Load = load([150_000, 900_000], [1.0, 8.0]);
    const BURSTS: Load = Load {
        has_backlog: true,
        ..LIGHT
    };

    /// The share of so many steps that one thread serves, for each load in turn. Rates vary by a tenth.
    fn shares_alone<const N: usize>(loads: [(Load, u32); N]) -> [f64; N] {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut now = Instant::now();
        let mut stints = Stints::new(now);
        let mut progress = Progress::default();
        loads.map(|(load, count)| {
            let mut alone = 0;
            for _ in 0..count {
                alone += u32::from(stints.is_alone);
                let way = usize::from(!stints.is_alone);
                let rate = load.rates[way] * rng.u64(95..=105) / 100;
                now += STEP;
                progress.commands += rate * STEP.as_millis() as u64 / 1000;
                progress.cpu_time += STEP.mul_f64(load.cores[way]);
                stints.step(now, progress, stints.is_alone && !load.has_backlog);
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
    fn the_threads_follow_a_change_of_load() {
        let [.., grown] = shares_alone([(LIGHT, 1000), (HEAVY, 33), (HEAVY, 100)]);
        let [.., bursting] = shares_alone([(LIGHT, 1000), (BURSTS, 2), (BURSTS, 3)]);
        assert_eq!((grown, bursting), (0.0, 0.0));
        let [.., shrunk] = shares_alone([(HEAVY, 5000), (LIGHT, 2100), (LIGHT, 1000)]);
        let [.., after_lull] = shares_alone([(HEAVY, 5000), (QUIET, 5), (LIGHT, 1000)]);
        assert!(shrunk > 0.85 && after_lull > 0.85, "{shrunk} {after_lull}");
    }
}
