//! jemalloc, with every allocation counted in `accounts`.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::CStr;
use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::LazyLock;

use tikv_jemalloc_ctl::{background_thread, epoch, raw, stats};
use tikv_jemalloc_sys as ffi;
use tikv_jemallocator::Jemalloc;

use super::accounts::account;
use super::frame_pool::return_spares;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Freed memory returns to the system within a second, unless it is kept. There is one arena, so that a heavy
/// command reuses the pages of the one before it, whichever thread ran that. Its small sizes have four locks each.
// SAFETY: jemalloc reads this symbol as a pointer to a C string, and nothing else defines it.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 = &b"dirty_decay_ms:1000,muzzy_decay_ms:0,narenas:1,bin_shards:1-14336:4\0"[0];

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

/// Stops free memory from returning to the system by itself, or returns it and lets it again.
pub fn keep_free_pages(keeps: bool) {
    const NEVER: isize = -1;
    // SAFETY: both controls have this type.
    let outcome = unsafe {
        raw::read::<isize>(b"opt.dirty_decay_ms\0").and_then(|usual| {
            raw::write(
                b"arena.0.dirty_decay_ms\0",
                if keeps { NEVER } else { usual },
            )
        })
    };
    outcome.expect("jemalloc has these controls");
    if !keeps {
        purge_allocator();
    }
}

/// Gives the system all free memory now, rather than over the next seconds.
pub fn purge() {
    return_spares();
    // A slab that was used lately is passed over the first time.
    super::trim_frames();
    super::trim_frames();
    purge_allocator();
}

/// The same without the pool of frames. To jemalloc, that number means every arena.
pub fn purge_allocator() {
    command(c"arena.4096.purge");
}

/// Gives back the free allocations and frames that this thread keeps for reuse.
pub fn empty_thread_cache() {
    return_spares();
    command(c"thread.tcache.flush");
}

fn command(name: &CStr) {
    // SAFETY: the name ends in a NUL, and no value is read or written.
    unsafe { ffi::mallctl(name.as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
}

/// Which of a value's allocations are moved in one round of defragmenting it, under its lock.
pub fn moved_in_round(round: usize) -> Range<usize> {
    const STEP: usize = 32;
    round * STEP..(round + 1) * STEP
}

/// The control that says how full a slab is. Finding it by name takes longer than asking it.
static UTILIZATION: LazyLock<[usize; 3]> = LazyLock::new(|| {
    let mut control = [0; _];
    raw::name_to_mib(b"experimental.utilization.batch_query\0", &mut control)
        .expect("jemalloc has this control");
    control
});

/// Moves an allocation, unless its slab is nearly full, and returns where it now is.
///
/// # Safety
/// It has to be an allocation of `size` bytes, aligned to at most 16, that nothing else points to.
pub(super) unsafe fn move_if_sparse(old: NonNull<u8>, size: usize) -> NonNull<u8> {
    const FREE_FRACTION: usize = 32;
    let mut query = old.as_ptr();
    let mut answer = [0usize; 3];
    let mut answer_size = size_of_val(&answer);
    let control = &*UTILIZATION;
    // SAFETY: for one pointer, the control writes three words. The new allocation has the old
    // one's size, and so its alignment. The caller vouches for the old one.
    unsafe {
        ffi::mallctlbymib(
            control.as_ptr(),
            control.len(),
            (&raw mut answer).cast(),
            &raw mut answer_size,
            (&raw mut query).cast(),
            size_of_val(&query),
        );
        let [free, regions, _] = answer;
        if free * FREE_FRACTION <= regions {
            return old;
        }
        // The thread's cache would hand out the very holes that this is to empty.
        let Some(new) = NonNull::new(ffi::mallocx(size, ffi::MALLOCX_TCACHE_NONE).cast::<u8>())
        else {
            return old;
        };
        new.copy_from_nonoverlapping(old, size);
        ffi::sdallocx(old.as_ptr().cast(), size, ffi::MALLOCX_TCACHE_NONE);
        new
    }
}

pub fn allocator_report() -> Vec<u8> {
    let mut report = Vec::new();
    _ = tikv_jemalloc_ctl::stats_print::stats_print(&mut report, Default::default());
    report
}

#[derive(Clone, Copy, Default)]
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

/// jemalloc has to move a block of up to this size to resize it, and does that more slowly.
const LARGEST_SMALL: usize = 14 * 1024;

struct Counting;

// SAFETY: every block comes from jemalloc with its own layout, and counting never allocates.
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
        if size.max(layout.size()) > LARGEST_SMALL {
            account(good_size(size), good_size(layout.size()));
            // SAFETY: the caller upholds the contract of `realloc`.
            return unsafe { Jemalloc.realloc(pointer, layout, size) };
        }
        // SAFETY: that contract makes the new layout valid, and the old block this one's to free.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(pointer, size.min(layout.size()));
                self.dealloc(pointer, layout);
            }
            moved
        }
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
