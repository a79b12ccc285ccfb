//! Freeing large values on a thread of their own, so that `DEL` never waits for it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};

/// With the number of values in it.
type Garbage = (u64, Box<dyn Send>);

static PENDING: AtomicU64 = AtomicU64::new(0);
static FREED: AtomicU64 = AtomicU64::new(0);

static RECLAIMER: LazyLock<Sender<Garbage>> = LazyLock::new(|| {
    let (sender, receiver) = channel();
    let reclaim = move || {
        for (values, garbage) in receiver {
            drop(garbage);
            // This thread allocates nothing, so what its cache keeps would only pin slabs.
            if PENDING.load(Relaxed) == values {
                super::empty_thread_cache();
            }
            FREED.fetch_add(values, Relaxed);
            PENDING.fetch_sub(values, Relaxed);
        }
    };
    if let Err(error) = std::thread::Builder::new()
        .name("reclaim".into())
        .spawn(reclaim)
    {
        tracing::warn!("Large values will be freed by the commands that delete them: {error}");
    }
    sender
});

/// `values` is how many it counts as, at least one.
pub fn drop_in_background(values: usize, garbage: impl Send + 'static) {
    PENDING.fetch_add(values as u64, Relaxed);
    if RECLAIMER.send((values as u64, Box::new(garbage))).is_err() {
        PENDING.fetch_sub(values as u64, Relaxed);
    }
}

/// How many values wait to be freed, and how many have been.
pub fn reclaim_counts() -> (u64, u64) {
    (PENDING.load(Relaxed), FREED.load(Relaxed))
}

pub fn reset_reclaimed() {
    FREED.store(0, Relaxed);
}
