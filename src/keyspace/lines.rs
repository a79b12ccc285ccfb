//! Waiting without a thread. A command that cannot have its locks gives up all that it has, and
//! its connection stands in the line for whatever was in the way.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst, fence};
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard, Notify, OwnedSemaphorePermit, Semaphore};

use super::Keyspace;
use super::claims::Barrier;
use super::scope::SHARDS;
use crate::memory::each_of;

/// The token's number among the locks.
pub(super) const TOKEN: usize = SHARDS;
/// The head of a line looks up this often, in case its command should now be refused.
const LOOK_UP_EVERY: Duration = Duration::from_millis(20);
/// Heavy commands that may compute at once in each lane, beyond one for each thread.
const SPARE_PLACES: usize = 1;

#[derive(Debug, thiserror::Error)]
#[error("the keys are in use")]
pub enum Obstacle {
    /// A shard, or the token.
    Lock(usize),
    /// A heavy write has one of the keys. It closes the semaphore when it ends.
    Claim {
        ended: Arc<Semaphore>,
        needs_all_keys: bool,
    },
    /// As many heavy commands are computing as may.
    Lane(usize),
}

/// What a client has gained by waiting. It keeps that until its command has the locks.
#[derive(Default)]
pub struct Turn<'a> {
    head_of: Option<(usize, MutexGuard<'a, ()>)>,
    barrier: Option<Barrier<'a>>,
    pub permit: Option<OwnedSemaphorePermit>,
    /// Whether it has just seen the lock free, so that waiting a little longer should pay.
    pub is_patient: bool,
}

#[derive(Default)]
struct Line {
    queue: Mutex<()>,
    is_parked: AtomicBool,
    unlocked: Notify,
}

#[repr(align(128))]
pub(super) struct Lines {
    /// How many lines have a parked head.
    parked: AtomicUsize,
    lines: Vec<Line>,
    /// For brief and for long computations, so that the long cannot hold up the brief.
    pub lanes: [Arc<Semaphore>; 2],
}

impl Lines {
    pub fn new(threads: usize) -> Self {
        Self {
            parked: AtomicUsize::new(0),
            lines: (0..=TOKEN).map(|_| Line::default()).collect(),
            lanes: std::array::from_fn(|_| Arc::new(Semaphore::new(threads + SPARE_PLACES))),
        }
    }

    pub fn is_parked(&self, lock: usize) -> bool {
        self.lines[lock].is_parked.load(Relaxed)
    }

    /// Call after unlocking.
    #[inline(always)]
    pub fn wake(&self, shards: u64, token: bool) {
        if self.parked.load(SeqCst) > 0 {
            self.wake_heads(shards, token);
        }
    }

    #[cold]
    fn wake_heads(&self, shards: u64, token: bool) {
        for lock in each_of(shards).chain(token.then_some(TOKEN)) {
            if self.is_parked(lock) {
                self.lines[lock].unlocked.notify_waiters();
            }
        }
    }
}

/// Marks a line's head as parked for as long as it lives.
struct Parked<'a>(&'a Lines, usize);

impl<'a> Parked<'a> {
    fn new(lines: &'a Lines, lock: usize) -> Self {
        lines.lines[lock].is_parked.store(true, Relaxed);
        lines.parked.fetch_add(1, SeqCst);
        fence(SeqCst);
        Self(lines, lock)
    }
}

impl Drop for Parked<'_> {
    fn drop(&mut self) {
        self.0.lines[self.1].is_parked.store(false, Relaxed);
        self.0.parked.fetch_sub(1, SeqCst);
    }
}

impl Keyspace {
    /// Waits, in order of arrival, until it is worth trying again.
    pub async fn wait_for<'a>(&'a self, obstacle: Obstacle, mut turn: Turn<'a>) -> Turn<'a> {
        turn.is_patient = false;
        turn.permit = None;
        if !matches!((&obstacle, &turn.head_of), (Obstacle::Lock(lock), Some((own, _))) if lock == own)
        {
            turn.head_of = None;
        }
        match obstacle {
            Obstacle::Lock(lock) => self.wait_in_line(lock, &mut turn).await,
            Obstacle::Claim {
                ended,
                needs_all_keys,
            } => {
                if needs_all_keys {
                    turn.barrier = Some(self.claims.barrier());
                }
                _ = ended.acquire().await;
            }
            Obstacle::Lane(lane) => {
                turn.permit = self.lines.lanes[lane].clone().acquire_owned().await.ok()
            }
        }
        turn
    }

    async fn wait_in_line<'a>(&'a self, lock: usize, turn: &mut Turn<'a>) {
        let line = &self.lines.lines[lock];
        if turn.head_of.is_none() {
            let Ok(head) = line.queue.try_lock() else {
                // Whatever let the one before go may let this one go too.
                turn.head_of = Some((lock, line.queue.lock().await));
                return;
            };
            turn.head_of = Some((lock, head));
        }
        let unlocked = line.unlocked.notified();
        let _parked = Parked::new(&self.lines, lock);
        let is_locked = match lock {
            TOKEN => self.token.0.is_locked(),
            shard => self.shards.is_locked(shard),
        };
        turn.is_patient = !is_locked || tokio::time::timeout(LOOK_UP_EVERY, unlocked).await.is_ok();
    }
}
