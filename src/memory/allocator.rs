//! jemalloc, with a running count of the bytes in use.
//!
//! jemalloc's own totals take a lock and tens of microseconds to refresh, too slow to consult
//! before every write under `maxmemory`. The count here is exact and costs one uncontended add.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tikv_jemalloc_ctl::{background_thread, epoch, stats};
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Freed memory returns to the system within a second. Few arenas keep fragmentation low, since
/// any thread may free what another allocated.
// SAFETY: jemalloc reads this symbol as a pointer to a C string, and nothing else defines it.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 = &b"dirty_decay_ms:1000,muzzy_decay_ms:0,narenas:4\0"[0];

/// Threads count on separate cache lines. Each stripe may wrap; their sum does not.
#[repr(align(128))]
struct Stripe(AtomicUsize);

static STRIPES: [Stripe; 16] = [const { Stripe(AtomicUsize::new(0)) }; 16];
static THREADS_SEEN: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static OWN_STRIPE: Cell<Option<&'static Stripe>> = const { Cell::new(None) };
}

/// Records that this thread took `taken` bytes and gave back `returned`.
#[inline]
pub(super) fn account(taken: usize, returned: usize) {
    let stripe = OWN_STRIPE.get().unwrap_or_else(|| {
        let stripe = &STRIPES[THREADS_SEEN.fetch_add(1, Relaxed) % STRIPES.len()];
        OWN_STRIPE.set(Some(stripe));
        stripe
    });
    stripe.0.fetch_add(taken.wrapping_sub(returned), Relaxed);
}

/// The bytes in use by the whole process.
pub fn used() -> usize {
    let sum = STRIPES.iter().fold(0usize, |sum, stripe| {
        sum.wrapping_add(stripe.0.load(Relaxed))
    });
    sum.cast_signed().max(0) as usize
}

/// What an allocation of `size` bytes takes: four sizes for each doubling, then whole pages.
#[inline]
pub fn good_size(size: usize) -> usize {
    let step = match size {
        0..=8 => 8,
        9..=128 => 16,
        129..=32768 => 1 << ((size - 1).ilog2() - 2),
        _ => 4096,
    };
    (size + step - 1) & !(step - 1)
}

/// Starts jemalloc's thread that returns idle memory. Threads do not survive `daemonize`, so
/// this is not among the start-up options.
pub fn start_background_purge() {
    if let Err(error) = background_thread::write(true) {
        tracing::warn!("Idle memory will return to the system late: {error}");
    }
}

pub struct AllocatorStats {
    pub allocated: usize,
    pub active: usize,
    pub resident: usize,
}

impl AllocatorStats {
    pub fn read() -> Option<Self> {
        epoch::advance().ok()?;
        Some(Self {
            allocated: stats::allocated::read().ok()?,
            active: stats::active::read().ok()?,
            resident: stats::resident::read().ok()?,
        })
    }
}

struct Counting;

// SAFETY: every method hands its arguments unchanged to jemalloc, and counting never allocates.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        account(good_size(layout.size()), 0);
        // SAFETY: the caller upholds the contract of `alloc`.
        unsafe { Jemalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        account(good_size(layout.size()), 0);
        // SAFETY: the caller upholds the contract of `alloc_zeroed`.
        unsafe { Jemalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        account(0, good_size(layout.size()));
        // SAFETY: the caller upholds the contract of `dealloc`.
        unsafe { Jemalloc.dealloc(pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        account(good_size(size), good_size(layout.size()));
        // SAFETY: the caller upholds the contract of `realloc`.
        unsafe { Jemalloc.realloc(pointer, layout, size) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn good_size_agrees_with_jemalloc() {
        for size in (1..200_000).step_by(7) {
            let block = Vec::<u8>::with_capacity(size);
            // SAFETY: the pointer is a live allocation from jemalloc.
            let usable = unsafe { tikv_jemallocator::usable_size(block.as_ptr()) };
            assert_eq!(good_size(size), usable, "{size}");
        }
    }
}
