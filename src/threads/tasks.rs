//! Starting tasks, and watching how each thread gets through them.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::runtime::Builder;

use super::race::count_task;
use super::resting::MAY_REST;
use super::steering::Steering;

/// In tasks. A thread polls the sockets anyway once it has served those that are ready.
const BETWEEN_POLLS: u32 = 255;
/// A thread that serves alone, and has not run out of tasks for so long, times its queue.
const LONG_ROUND: Duration = Duration::from_millis(1);
/// If a task waits for longer than this, the other threads return.
const LONG_WAIT: Duration = Duration::from_millis(2);

thread_local! {
    static STEERING: Cell<Option<&'static Steering>> = const { Cell::new(None) };
    static ROUND: Cell<Round> = const { Cell::new(Round::Starting) };
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
    static LOCK_WAITS: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// Whether the next task goes to the end of the queue, since tokio starts with the socket that became
    /// ready last. Several threads have no one order to keep.
    static STEPS_BACK: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy)]
enum Round {
    Starting,
    Since(Instant),
    /// A task joined the end of the queue at this time, and has not run yet.
    Timed(Instant),
}

/// With `steering`, all threads but one rest whenever that does as well.
pub fn set_up(runtime: &mut Builder, threads: usize, steering: Option<&'static Steering>) {
    runtime
        .worker_threads(threads)
        .event_interval(BETWEEN_POLLS)
        .on_thread_unpark(move || {
            STEERING.set(steering);
            MAY_REST.set(steering.is_some_and(|steering| !steering.race.is_led_here()));
            ROUND.set(Round::Starting);
            IS_ALONE.set(threads == 1 || resting() > 0);
            STEPS_BACK.set(serves_alone());
        });
    if let Some(steering) = steering {
        runtime.on_thread_park(move || {
            steering.update();
            if !steering.race.is_led_here() {
                steering.rest.invite(threads - 1);
            }
        });
    }
}

/// Whether the thread had the work to itself when it woke. A task that steps back then wakes no other.
#[inline]
pub fn serves_alone() -> bool {
    IS_ALONE.get()
}

/// The threads that rest, and will return should this one get stuck.
pub fn resting() -> usize {
    match STEERING.get() {
        Some(steering) if steering.rest.is_on() => steering.rest.resting(),
        _ => 0,
    }
}

/// Runs a wait that keeps the thread, and counts its time.
#[inline]
pub fn wait_for_lock<R>(wait: impl FnOnce() -> R) -> R {
    /// The threads' total is shared, so it gets no less at a time.
    const WORTH_ADDING: Duration = Duration::from_micros(200);
    let timing = STEERING.get().map(|steering| (steering, Instant::now()));
    let outcome = wait();
    if let Some((steering, started)) = timing {
        match LOCK_WAITS.take() + started.elapsed() {
            waits if waits < WORTH_ADDING => LOCK_WAITS.set(waits),
            waits => steering.add_lock_waits(waits),
        }
    }
    outcome
}

/// Every task of the server starts here, so that its thread knows of it.
pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(Watched { task });
}

pin_project_lite::pin_project! {
    struct Watched<F> {
        #[pin]
        task: F,
    }
}

impl<F: Future> Future for Watched<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        MAY_REST.set(false);
        if STEPS_BACK.replace(false) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        if let Some(steering) = STEERING.get() {
            count_task();
            if steering.rest.is_on() {
                watch_round(steering, Instant::now());
            }
        }
        self.project().task.poll(context)
    }
}

fn watch_round(steering: &'static Steering, now: Instant) {
    match ROUND.get() {
        Round::Starting => ROUND.set(Round::Since(now)),
        Round::Since(start) if now - start > LONG_ROUND => {
            ROUND.set(Round::Timed(now));
            tokio::spawn(async {
                let_ready_tasks_run().await;
                ROUND.set(Round::Starting);
                steering.update();
            });
        }
        Round::Timed(start) if now - start > LONG_WAIT => {
            ROUND.set(Round::Starting);
            steering.note_long_queue();
        }
        _ => {}
    }
}

/// Unlike `yield_now`, this keeps the tasks in their order, and does not poll the sockets.
pub async fn let_ready_tasks_run() {
    let mut has_waited = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::sync::{Arc, Barrier, mpsc};

    use tokio::runtime::Runtime;

    use super::super::resting::Rest;
    use super::super::steering::Progress;
    use super::*;

    const THREADS: usize = 4;
    const PATIENCE: Duration = Duration::from_secs(30);

    /// Runs short tasks until all threads but one rest.
    fn settle_down(runtime: &Runtime, rest: &Rest) {
        let start = Instant::now();
        while !rest.is_on() || rest.resting() < THREADS - 1 {
            assert!(start.elapsed() < PATIENCE, "the threads do not rest");
            run_all(runtime, THREADS, || std::future::ready(()));
        }
    }

    fn run_all<F>(runtime: &Runtime, count: usize, task: impl Fn() -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let _context = runtime.enter();
        let (done, results) = mpsc::channel();
        for _ in 0..count {
            let (task, done) = (task(), done.clone());
            spawn(async move {
                task.await;
                done.send(()).unwrap();
            });
        }
        (0..count).for_each(|_| results.recv_timeout(PATIENCE).unwrap());
    }

    #[test]
    fn a_long_queue_ends_the_rest() {
        let steering = Steering::new(Progress::default);
        let runtime = Builder::new_current_thread().build().unwrap();
        let _context = runtime.enter();
        let start = Instant::now();
        steering.rest.allow_until(start + PATIENCE);
        let rests = [0, 1500, 3000, 4000].map(|micros| {
            watch_round(steering, start + Duration::from_micros(micros));
            steering.rest.is_on()
        });
        assert_eq!(rests, [true, true, true, false]);
    }

    #[test]
    fn threads_rest_and_return() {
        static IS_BUSY: AtomicBool = AtomicBool::new(true);
        let start = Instant::now();
        let steering = Steering::new(move || Progress {
            commands: start.elapsed().as_micros() as u64 * u64::from(IS_BUSY.load(Relaxed)),
            cpu_time: Duration::ZERO,
        });
        let mut builder = Builder::new_multi_thread();
        set_up(&mut builder, THREADS, Some(steering));
        let runtime = builder.build().unwrap();
        let rest = &steering.rest;

        // A thread that is stuck gets help, here from every other.
        settle_down(&runtime, rest);
        let all = Arc::new(Barrier::new(THREADS));
        run_all(&runtime, THREADS, || {
            let all = all.clone();
            async move { _ = all.wait() }
        });

        settle_down(&runtime, rest);
        IS_BUSY.store(false, Relaxed);
        while rest.resting() > 0 {
            assert!(start.elapsed() < PATIENCE, "a quiet server's threads rest");
            run_all(&runtime, 1, || std::future::ready(()));
        }
    }
}
