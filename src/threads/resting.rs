//! Keeping all threads but one from their work.
//!
//! tokio has a fixed number of threads, and leaves alone those that are running a task. So a thread
//! rests in a task that blocks. Others steal from its queue meanwhile, but not the task that it has
//! woken last, nor those that have yielded. It therefore has to have neither.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

thread_local! {
    /// Whether the thread has run a task since it last had none.
    pub static HAS_WORKED: Cell<bool> = const { Cell::new(true) };
}

#[derive(Default)]
pub struct Rest {
    is_on: AtomicBool,
    state: Mutex<State>,
    has_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// Those that rest, or have been asked to.
    threads: usize,
    until: Option<Instant>,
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

    #[cfg(test)]
    pub fn resting(&self) -> usize {
        self.state.lock().threads
    }

    /// Asks a thread to rest, unless so many do, or none may. It declines if it has just had work.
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
        while let Some(until) = state.until.filter(|_| !HAS_WORKED.get()) {
            if Instant::now() < until {
                self.has_ended.wait_until(&mut state, until);
            } else {
                self.end_with(&mut state);
            }
        }
        state.threads -= 1;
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
            HAS_WORKED.set(false);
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
                .on_thread_unpark(|| HAS_WORKED.set(false))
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
