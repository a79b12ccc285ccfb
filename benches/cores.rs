//! How much more work two threads do than one, on disjoint keys of one server, without sockets.

use std::hint::black_box;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tallybit::unstable::{Engine, encode_command};

const GOAL: f64 = 1.7;
const ROUNDS: usize = 31;
const ROUND: Duration = Duration::from_millis(100);
const DEPTH: usize = 64;

/// Pipelines of likes, lookups and visits on keys that belong to one thread.
fn pipelines(thread: u64) -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(thread);
    let mut pipeline = |_| {
        let mut bytes = Vec::new();
        for _ in 0..DEPTH {
            let key = rng.u32(..1000);
            let user = rng.u32(..100_000);
            let time = rng.u32(..);
            let line = match rng.u8(..4) {
                0 => format!("ZADD post:{thread}:{key} {time} {user}"),
                1 => format!("ZSCORE post:{thread}:{key} {user}"),
                2 => format!("SETBIT day:{thread}:{key} {user} 1"),
                _ => format!("GETBIT day:{thread}:{key} {user}"),
            };
            encode_command(&mut bytes, line.split(' ').collect::<Vec<_>>());
        }
        bytes
    };
    (0..2000).map(&mut pipeline).collect()
}

/// Commands a second, with a thread for each of `engines` and its share of the work.
fn rate(engines: &[Engine], shares: &[Vec<Vec<u8>>]) -> f64 {
    let work = |engine: &Engine, share: &Vec<Vec<u8>>| {
        let mut client = engine.connect();
        let start = Instant::now();
        let in_time = share.iter().cycle().take_while(|_| start.elapsed() < ROUND);
        in_time.map(|bytes| black_box(client(bytes))).count() * DEPTH
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = engines
            .iter()
            .zip(shares)
            .map(|(engine, share)| scope.spawn(|| work(engine, share)))
            .collect();
        let done: usize = threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum();
        done as f64 / ROUND.as_secs_f64()
    })
}

/// Nanoseconds for a cache line to pass from one core to another, as a shard's lock has to.
fn handover() -> f64 {
    const PASSES: u32 = 100_000;
    let turn = &AtomicU32::new(0);
    let start = Instant::now();
    let play = |first: u32| {
        for own in (first..PASSES).step_by(2) {
            while turn.load(Relaxed) != own {}
            turn.store(own + 1, Relaxed);
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| play(1));
        play(0);
    });
    start.elapsed().as_secs_f64() * 1e9 / f64::from(PASSES)
}

fn main() -> ExitCode {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    assert!(cores >= 2, "this needs two cores");
    let engine = Engine::default();
    let shares = [pipelines(0), pipelines(1)];
    // Two servers share nothing, so they show the most that this machine gives a second thread.
    let setups: [&[Engine]; 3] = [&[engine], &[engine, engine], &[engine, Engine::default()]];
    let round = |()| {
        let [one, two, apart] = setups.map(|engines| rate(engines, &shares));
        [one / 1e6, two / one, apart / one, handover()]
    };
    let _warm_up = [(); 5].map(round);
    let rounds = [(); ROUNDS].map(round);
    let [one, gain, apart, handover] = std::array::from_fn(|column| {
        let mut figures = rounds.map(|round| round[column]);
        figures.sort_by(f64::total_cmp);
        figures[ROUNDS / 2]
    });
    println!("| One thread | Two threads | Goal | Two servers | Handover |\n|--:|--:|--:|--:|--:|");
    println!("| {one:.1}M commands/s | {gain:.2}× | {GOAL}× | {apart:.2}× | {handover:.0} ns |");
    if gain >= GOAL {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
