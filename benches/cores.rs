//! How much more work two threads do than one, on disjoint keys of one server, without sockets.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use tallybit::unstable::{Engine, encode_command};

const GOAL: f64 = 1.7;
const ROUNDS: usize = 9;
const ROUND: Duration = Duration::from_millis(400);
const DEPTH: usize = 64;

/// Pipelines of likes, lookups and visits on keys that belong to one thread.
fn pipelines(thread: u64) -> Vec<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(thread);
    let mut pipeline = |_| {
        let mut bytes = Vec::new();
        for _ in 0..DEPTH {
            let (key, user, time) = (rng.u32(..1000), rng.u32(..100_000), rng.u32(..));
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

/// Commands a second, with a thread for each share of the work.
fn rate(engine: Engine, shares: &[Vec<Vec<u8>>]) -> f64 {
    let work = |share: &Vec<Vec<u8>>| {
        let (mut client, start) = (engine.connect(), Instant::now());
        let in_time = share.iter().cycle().take_while(|_| start.elapsed() < ROUND);
        in_time.map(|bytes| black_box(client(bytes))).count() * DEPTH
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = shares
            .iter()
            .map(|share| scope.spawn(|| work(share)))
            .collect();
        let done: usize = threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum();
        done as f64 / ROUND.as_secs_f64()
    })
}

fn main() -> ExitCode {
    let (engine, shares) = (Engine::default(), [pipelines(0), pipelines(1)]);
    rate(engine, &shares);
    let mut rounds = [(); ROUNDS].map(|()| (rate(engine, &shares[..1]), rate(engine, &shares)));
    rounds.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    let (one, two) = rounds[ROUNDS / 2];
    println!(
        "Millions of commands a second: {:.1} on one thread, {:.1} on two. That is {:.2} times; the goal is {GOAL}.",
        one / 1e6,
        two / 1e6,
        two / one
    );
    if two / one >= GOAL {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
