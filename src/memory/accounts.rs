//! A running count of the bytes in use.
//!
//! jemalloc's own totals take a lock and tens of microseconds to refresh, too slow to consult
//! before every write under `maxmemory`. The count here is exact and costs one uncontended add.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

#[derive(Clone, Copy)]
enum Count {
    /// Everything but scratch.
    Lasting,
    /// What heavy commands have taken while they compute.
    Scratch,
    /// The part of both that is pages of bits.
    Pages,
}

/// Each may wrap; its sum over the stripes does not.
type Counts = [AtomicUsize; 3];

/// Threads count on separate cache lines.
#[repr(align(128))]
struct Stripe {
    /// Only one thread adds to these, so that needs no atomic operation.
    claimed: Counts,
    shared: Counts,
    is_claimed: AtomicBool,
}

impl Stripe {
    const fn new() -> Self {
        Self {
            claimed: [const { AtomicUsize::new(0) }; _],
            shared: [const { AtomicUsize::new(0) }; _],
            is_claimed: AtomicBool::new(false),
        }
    }

    fn get(&self, count: Count) -> usize {
        let [claimed, shared] =
            [&self.claimed, &self.shared].map(|counts| counts[count as usize].load(Relaxed));
        claimed.wrapping_add(shared)
    }
}

pub const STRIPES: usize = 16;
static COUNTS: [Stripe; STRIPES] = [const { Stripe::new() }; STRIPES];
static HAS_COMPUTED: AtomicBool = AtomicBool::new(false);
static THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static OWN_STRIPE: Cell<usize> = const { Cell::new(usize::MAX) };
    static CLAIMED: Cell<Option<&'static Stripe>> = const { Cell::new(None) };
    /// Inside [`Scratch::measure`], the bytes that this thread has taken so far, wrapping.
    static SCRATCH_TAKEN: Cell<Option<usize>> = const { Cell::new(None) };
}

/// A number below [`STRIPES`] that few other threads have.
#[inline]
pub fn own_stripe() -> usize {
    if OWN_STRIPE.get() == usize::MAX {
        OWN_STRIPE.set(THREADS_SEEN.fetch_add(1, Relaxed));
    }
    OWN_STRIPE.get() % STRIPES
}

/// Makes this thread's counting cheaper, unless another thread has claimed its stripe.
pub fn claim_stripe() {
    let stripe = &COUNTS[own_stripe()];
    if !stripe.is_claimed.swap(true, Acquire) {
        CLAIMED.set(Some(stripe));
    }
}

/// Call before such a thread ends.
pub fn give_up_stripe() {
    if let Some(stripe) = CLAIMED.take() {
        stripe.is_claimed.store(false, Release);
    }
}

#[inline]
fn add(count: Count, change: usize) {
    match CLAIMED.get() {
        Some(stripe) => {
            let count = &stripe.claimed[count as usize];
            count.store(count.load(Relaxed).wrapping_add(change), Relaxed);
        }
        None => add_shared(count, change),
    }
}

#[inline(never)]
fn add_shared(count: Count, change: usize) {
    COUNTS[own_stripe()].shared[count as usize].fetch_add(change, Relaxed);
}

/// Records that this thread took `taken` bytes and gave back `returned`.
#[inline]
pub(super) fn account(taken: usize, returned: usize) {
    let change = taken.wrapping_sub(returned);
    if let Some(before) = SCRATCH_TAKEN.get() {
        SCRATCH_TAKEN.set(Some(before.wrapping_add(change)));
        add(Count::Scratch, change);
    } else {
        add(Count::Lasting, change);
    }
}

fn total(count: impl Fn(&Stripe) -> usize) -> usize {
    let sum = COUNTS.iter().map(count).fold(0, usize::wrapping_add);
    sum.cast_signed().max(0) as usize
}

/// The bytes in use by the whole process.
pub fn used() -> usize {
    total(|stripe| {
        stripe
            .get(Count::Lasting)
            .wrapping_add(stripe.get(Count::Scratch))
    })
}

/// The same, without scratch.
pub fn lasting() -> usize {
    total(|stripe| stripe.get(Count::Lasting))
}

/// The bytes of pages of bits, each counted once however many values share it.
pub fn in_pages() -> usize {
    total(|stripe| stripe.get(Count::Pages))
}

/// Whether any work has taken [`Scratch`] since the last call.
pub fn take_has_computed() -> bool {
    HAS_COMPUTED.swap(false, Relaxed)
}

/// Memory that a command took for its work and its reply. It counts as lasting from when this is
/// dropped, if it has not been freed.
#[derive(Default)]
pub struct Scratch(usize);

impl Scratch {
    /// Adds what this thread allocates during `work`.
    pub fn measure<R>(&mut self, work: impl FnOnce() -> R) -> R {
        let outer = SCRATCH_TAKEN.replace(Some(0));
        let result = work();
        self.0 = self
            .0
            .wrapping_add(SCRATCH_TAKEN.replace(outer).unwrap_or(0));
        HAS_COMPUTED.store(true, Relaxed);
        result
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.0 != 0 {
            add(Count::Scratch, self.0.wrapping_neg());
            add(Count::Lasting, self.0);
        }
    }
}

/// A purpose for which memory is counted a second time.
pub trait Account {
    fn record(taken: usize, returned: usize);
}

pub struct General;

impl Account for General {
    #[inline(always)]
    fn record(_: usize, _: usize) {}
}

pub struct Pages;

impl Account for Pages {
    #[inline]
    fn record(taken: usize, returned: usize) {
        add(Count::Pages, taken.wrapping_sub(returned));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Other tests change the totals meanwhile, but by far less.
    #[test]
    fn threads_with_and_without_a_claim_lose_no_count() {
        const HUGE: usize = 1 << 36;
        let threads = 3 * STRIPES;
        let change_by = |taken: usize, returned: usize| {
            std::thread::scope(|scope| {
                for _ in 0..threads {
                    scope.spawn(|| {
                        for _ in 0..100 {
                            claim_stripe();
                            (0..100).for_each(|_| Pages::record(taken, returned));
                            give_up_stripe();
                        }
                    });
                }
            });
            (in_pages() + HUGE / 2) / HUGE
        };
        assert_eq!(change_by(HUGE, 0), threads * 100 * 100);
        assert_eq!(change_by(0, HUGE), 0);
    }
}
