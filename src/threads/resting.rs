//! Keeping all threads but one from their work.
//!
//! tokio has a fixed number of threads, and leaves alone those that are running a task. So a thread
//! rests in a task that blocks. Others steal from its queue meanwhile, but not the task that it has
//! woken last, nor those that have yielded. It therefore has to have neither.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

thread_local! {
    /// Only a thread that has just woken up may, until it runs a task.
    pub static MAY_REST: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub struct Rest {
    is_on: AtomicBool,
    resting: AtomicUsize,
    state: Mutex<State>,
    has_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// Those that rest, or have been asked to.
    threads: usize,
    until: Option<Instant>,
    /// Whether one of them wakes up at that time.
    has_timekeeper: bool,
}

impl Rest {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Unless the time is put off, the threads return by themselves, as they must if the last is stuck.
    pub fn allow_until(&self, until: Instant) {
        let mut state = self.state.lock();
        state.until = Some(until);
        self.is_on.store(true, Relaxed);
    }

    pub fn end(&self) {
        self.end_with(&mut self.state.lock());
    }

    fn end_with(&self, state: &mut State) {
        state.until = None;
        self.is_on.store(false, Relaxed);
        self.has_ended.notify_all();
    }

    #[inline]
    pub fn resting(&self) -> usize {
        self.resting.load(Relaxed)
    }

    /// Asks a thread to rest, unless so many do, or none may. The one that hears it may decline.
    pub fn invite(&'static self, most: usize) {
        if !self.is_on() {
            return;
        }
        let mut state = self.state.lock();
        if state.threads < most {
            state.threads += 1;
            drop(state);
            tokio::spawn(async { self.accept() });
        }
    }

    /// A new task runs next, and moves the one that was woken last to the queue.
    fn accept(&'static self) {
        tokio::spawn(async { self.take() });
    }

    fn take(&self) {
        let mut state = self.state.lock();
        if MAY_REST.get() {
            self.resting.fetch_add(1, Relaxed);
            self.wait_for_end(&mut state);
            self.resting.fetch_sub(1, Relaxed);
        }
        state.threads -= 1;
    }

    fn wait_for_end(&self, state: &mut MutexGuard<State>) {
        while let Some(until) = state.until {
            if Instant::now() >= until {
                self.end_with(state);
            } else if state.has_timekeeper {
                self.has_ended.wait(state);
            } else {
                state.has_timekeeper = true;
                self.has_ended.wait_until(state, until);
                state.has_timekeeper = false;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use tokio::runtime::Builder;
    use tokio::task::yield_now;

    use super::super::spawn;
    use super::*;

    /// The rests last longer than this, so a task that one had left behind would be too late.
    const PATIENCE: Duration = Duration::from_secs(30);

    #[test]
    fn the_task_that_was_woken_last_goes_to_another_thread() {
        let rest: &Rest = Box::leak(Box::default());
        rest.allow_until(Instant::now() + 2 * PATIENCE);
        rest.state.lock().threads = 1;
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).build().unwrap();
        let (done, result) = mpsc::channel();
        runtime.spawn(async move {
            spawn(async move { done.send(()).unwrap() });
            MAY_REST.set(true);
            rest.accept();
        });
        result.recv_timeout(PATIENCE).unwrap();
        rest.end();
    }

    #[test]
    fn a_resting_thread_leaves_no_task_behind() {
        for threads in [2, 3, 8] {
            let rest: &Rest = Box::leak(Box::default());
            let runtime = Builder::new_multi_thread()
                .worker_threads(threads)
                .global_queue_interval(2)
                .on_thread_park(move || rest.invite(threads - 1))
                .on_thread_unpark(|| MAY_REST.set(true))
                .enable_time()
                .build()
                .unwrap();
            let _context = runtime.enter();
            for round in 0..300 {
                rest.end();
                rest.allow_until(Instant::now() + 2 * PATIENCE);
                let (done, results) = mpsc::channel();
                for task in 0..6 {
                    let done = done.clone();
                    spawn(async move {
                        if (round + task) % 16 == 0 {
                            tokio::time::sleep(Duration::from_millis(1)).await;
                        }
                        yield_now().await;
                        spawn(async move { done.send(()).unwrap() });
                    });
                }
                (0..6).for_each(|_| results.recv_timeout(PATIENCE).unwrap());
            }
            rest.end();
        }
    }
}
