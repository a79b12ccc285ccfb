//! Freeing large values on a thread of their own, so that `DEL` never waits for it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};

type Garbage = Box<dyn Send>;

static SENT: AtomicU64 = AtomicU64::new(0);
static FREED: AtomicU64 = AtomicU64::new(0);

static RECLAIMER: LazyLock<Sender<Garbage>> = LazyLock::new(|| {
    let (sender, receiver) = channel();
    let reclaim = move || {
        for garbage in receiver {
            drop(garbage);
            FREED.fetch_add(1, Relaxed);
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

pub fn drop_in_background(garbage: impl Send + 'static) {
    if RECLAIMER.send(Box::new(garbage)).is_ok() {
        SENT.fetch_add(1, Relaxed);
    }
}

/// How many values wait to be freed, and how many have been.
pub fn reclaim_counts() -> (u64, u64) {
    let freed = FREED.load(Relaxed);
    (SENT.load(Relaxed).saturating_sub(freed), freed)
}
