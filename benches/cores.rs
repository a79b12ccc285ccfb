//! How much more work two threads do than one, in one server and without sockets.

use std::hint::black_box;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tallybit::unstable::{Engine, encode_command};

const ROUNDS: usize = 21;
const ROUND: Duration = Duration::from_millis(100);
const DEPTH: usize = 64;
const PIPELINES_PER_PASS: usize = 1000;

struct Work {
    name: &'static str,
    goal: f64,
    prepare: fn(Engine),
    /// The words of a command, for the numbers of a thread and of a pass.
    command: fn(&mut fastrand::Rng, u64, u32) -> Vec<String>,
}

const WORKS: [Work; 4] = [
    Work {
        name: "Likes and visits on a thread's own keys",
        goal: 1.8,
        prepare: |_| {},
        command: like_or_visit,
    },
    Work {
        name: "The same, journalled",
        goal: 1.8,
        prepare: Engine::keep_backlog,
        command: like_or_visit,
    },
    Work {
        name: "ZSCORE on one hot post",
        goal: 1.8,
        prepare: add_hot_post,
        command: look_up_like,
    },
    Work {
        name: "A like by script",
        goal: 1.5,
        prepare: |_| {},
        command: like_by_script,
    },
];

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

fn like_or_visit(rng: &mut fastrand::Rng, thread: u64, pass: u32) -> Vec<String> {
    let key = rng.u32(..1000);
    let user = rng.u32(..100_000);
    words(&match rng.u8(..4) {
        0 => format!("ZADD post:{thread}:{key} {} {user}", rng.u32(..) ^ pass),
        1 => format!("ZSCORE post:{thread}:{key} {user}"),
        2 => format!("SETBIT day:{thread}:{key} {user} {}", rng.u32(..2) ^ pass),
        _ => format!("GETBIT day:{thread}:{key} {user}"),
    })
}

fn add_hot_post(engine: Engine) {
    let mut client = engine.connect();
    for user in 0..100_000 {
        client(format!("ZADD hot {user} {user}\r\n").as_bytes());
    }
}

fn look_up_like(rng: &mut fastrand::Rng, _: u64, _: u32) -> Vec<String> {
    words(&format!("ZSCORE hot {}", rng.u32(..100_000)))
}

fn like_by_script(rng: &mut fastrand::Rng, thread: u64, pass: u32) -> Vec<String> {
    const LIKE: &str =
        "redis.call('ZADD', KEYS[1], ARGV[1], ARGV[2]) return redis.call('INCR', KEYS[2])";
    let key = rng.u32(..1000);
    let rest = format!(
        "2 post:{thread}:{key} count:{thread}:{key} {} {}",
        rng.u32(..) ^ pass,
        rng.u32(..100_000)
    );
    [vec!["EVAL".into(), LIKE.into()], words(&rest)].concat()
}

/// Two passes over the same keys and users. Each undoes the other, so that a write always has
/// something to change and to journal, however often they are repeated.
fn pipelines(work: &Work, thread: u64) -> Vec<Vec<u8>> {
    let mut pipelines = Vec::new();
    for pass in 0..2 {
        let mut rng = fastrand::Rng::with_seed(thread);
        for _ in 0..PIPELINES_PER_PASS {
            let mut bytes = Vec::new();
            for _ in 0..DEPTH {
                encode_command(&mut bytes, (work.command)(&mut rng, thread, pass));
            }
            pipelines.push(bytes);
        }
    }
    pipelines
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

/// Prints a row, and says whether it reached its goal.
fn measure(work: &Work) -> bool {
    let [engine, other] = [Engine::default(), Engine::default()];
    (work.prepare)(engine);
    (work.prepare)(other);
    let shares = [pipelines(work, 0), pipelines(work, 1)];
    // Two servers share nothing, so they show the most that this machine gives a second thread.
    let setups: [&[Engine]; 3] = [&[engine], &[engine, engine], &[engine, other]];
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
    let Work { name, goal, .. } = *work;
    println!("| {name} | {one:.2}M/s | {gain:.2}× | {goal}× | {apart:.2}× | {handover:.0} ns |");
    gain >= goal
}

fn main() -> ExitCode {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    assert!(cores >= 2, "this needs two cores");
    println!("| Work | One thread | Two threads | Goal | Two servers | Handover |");
    println!("|---|--:|--:|--:|--:|--:|");
    if WORKS.iter().filter(|work| !measure(work)).count() == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
