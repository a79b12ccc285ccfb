//! Asking the CPU for a cache line before it is needed.
#![allow(unsafe_code)]

use arrayvec::ArrayVec;

const CACHE_LINE: usize = 64;
/// Lookups in flight at a time.
pub const LOOKUPS: usize = 16;
/// About as many prefetches as keep a core's path to memory busy. Loads alone overlap far fewer misses.
pub const MISSES_IN_FLIGHT: usize = 96;
/// Fewer lookups have too little to overlap.
pub const WORTH_OVERLAPPING: usize = 4;
/// A few lookups bring all of a value with fewer elements into the cache.
pub const SOON_CACHED: usize = 2048;

/// Shows `fetch` up to [`LOOKUPS`] items at a time, so that it can overlap their cache misses.
#[inline(never)]
pub fn fetch_in_batches<T>(
    mut items: impl Iterator<Item = T>,
    mut fetch: impl FnMut(&mut ArrayVec<T, LOOKUPS>),
) {
    loop {
        let mut batch: ArrayVec<T, LOOKUPS> = items.by_ref().take(LOOKUPS).collect();
        if batch.len() < WORTH_OVERLAPPING {
            return;
        }
        fetch(&mut batch);
    }
}

/// Any address will do: a prefetch never faults.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch has no effect that a program can observe, and x86-64 always has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Also takes the line from any other core that has it.
#[inline(always)]
pub fn prefetch_to_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above. Processors that lack this instruction run it as one that does nothing.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[inline]
pub fn prefetch_all(bytes: &[u8]) {
    prefetch_lines(bytes.as_ptr(), bytes.len());
}

/// Fetches the first few hundred bytes. It has no branch, which a length would have to be guessed for.
#[inline(always)]
pub fn prefetch_first_lines(bytes: &[u8]) {
    const STEPS: usize = 4;
    let len = bytes.len().min(STEPS * CACHE_LINE);
    for step in 0..=STEPS {
        prefetch(bytes.as_ptr().wrapping_add(step * len / STEPS));
    }
}

/// Fetches every line that `len` bytes from `start` on touch.
#[inline(always)]
fn prefetch_lines(start: *const u8, len: usize) {
    let mut offset = 0;
    while offset < len {
        prefetch(start.wrapping_add(offset));
        offset += CACHE_LINE;
    }
    prefetch(start.wrapping_add(len.saturating_sub(1)));
}

/// Bytes to fetch later. They may have been freed by then.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    address: usize,
    len: usize,
}

impl Wanted {
    #[inline(always)]
    pub fn new<T>(start: *const T, len: usize) -> Self {
        Self {
            address: start.addr(),
            len,
        }
    }

    /// Fetches the first line now, and then wants only the rest.
    #[inline(always)]
    pub fn prefetch_first_line(&mut self) {
        if self.len > 0 {
            prefetch(std::ptr::without_provenance::<u8>(self.address));
            let fetched = self.len.min(CACHE_LINE - self.address % CACHE_LINE);
            self.address += fetched;
            self.len -= fetched;
        }
    }

    #[inline(always)]
    pub fn prefetch(self) {
        if self.len > 0 {
            prefetch_lines(std::ptr::without_provenance(self.address), self.len);
        }
    }
}
