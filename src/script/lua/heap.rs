//! An interpreter's memory. It is counted, it has a limit, and small blocks are kept for reuse,
//! since every run makes a few strings and tables.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

/// Small blocks come in multiples of this.
const STEP: usize = 16;
const LARGEST_KEPT: usize = 8 * STEP;
/// The collector frees blocks in bursts, each about as large as what it leaves.
const MOST_KEPT_BYTES: usize = 256 * 1024;

pub struct Heap {
    pub used: Cell<usize>,
    pub limit: Cell<usize>,
    /// Meanwhile nothing is refused.
    pub is_in_rust: Cell<bool>,
    /// For each size, a chain of free blocks, each of which starts with the address of the next.
    chains: [Cell<*mut u8>; LARGEST_KEPT / STEP],
    kept_bytes: Cell<usize>,
}

#[inline(always)]
fn layout(size: usize) -> Layout {
    Layout::from_size_align(size.next_multiple_of(STEP), STEP).expect("the size is below the limit")
}

impl Heap {
    pub fn new() -> Self {
        Self {
            used: Cell::new(0),
            limit: Cell::new(usize::MAX),
            is_in_rust: Cell::new(true),
            chains: Default::default(),
            kept_bytes: Cell::new(0),
        }
    }

    /// A block for a size that is not zero.
    #[inline(always)]
    fn take(&self, size: usize) -> *mut u8 {
        if let Some(chain) = self.chains.get((size - 1) / STEP)
            && !chain.get().is_null()
        {
            self.kept_bytes
                .set(self.kept_bytes.get() - size.next_multiple_of(STEP));
            // SAFETY: a block in a chain is live and aligned, and starts with an address.
            return chain.replace(unsafe { chain.get().cast::<*mut u8>().read() });
        }
        fresh(size)
    }

    /// # Safety
    /// The block has to come from [`Self::take`] with this size, and nothing may use it any more.
    #[inline(always)]
    unsafe fn give_back(&self, block: *mut u8, size: usize) {
        // SAFETY: the block has that layout, and so room for an address.
        unsafe {
            match self.chains.get((size - 1) / STEP) {
                Some(chain) if self.kept_bytes.get() < MOST_KEPT_BYTES => {
                    self.kept_bytes
                        .set(self.kept_bytes.get() + size.next_multiple_of(STEP));
                    block.cast::<*mut u8>().write(chain.replace(block));
                }
                _ => free(block, size),
            }
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        for (size, chain) in (STEP..).step_by(STEP).zip(&self.chains) {
            while !chain.get().is_null() {
                // SAFETY: the block has just been taken with that size.
                unsafe { free(self.take(size), size) };
            }
        }
    }
}

#[inline(always)]
fn checked(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        alloc::handle_alloc_error(layout(size));
    }
    block
}

#[inline(never)]
fn fresh(size: usize) -> *mut u8 {
    // SAFETY: no caller asks for nothing.
    checked(unsafe { alloc::alloc(layout(size)) }, size)
}

/// # Safety
/// As for [`Heap::give_back`].
#[inline(never)]
unsafe fn free(block: *mut u8, size: usize) {
    // SAFETY: the caller vouches for the block.
    unsafe { alloc::dealloc(block, layout(size)) }
}

/// # Safety
/// As for [`Heap::give_back`], and `new` may not be zero.
#[inline(never)]
unsafe fn resize(block: *mut u8, old: usize, new: usize) -> *mut u8 {
    // SAFETY: the caller vouches for the block.
    checked(
        unsafe { alloc::realloc(block, layout(old), layout(new).size()) },
        new,
    )
}

/// # Safety
/// `heap` has to point to a live [`Heap`], and `block` has to be null or come from it with size `old`.
pub unsafe extern "C" fn allocate(
    heap: *mut c_void,
    block: *mut c_void,
    old: usize,
    new: usize,
) -> *mut c_void {
    // SAFETY: Lua passes back only blocks that it got here, with their sizes, and a null block has
    // size zero.
    unsafe {
        let heap = &*heap.cast::<Heap>();
        let used = (heap.used.get() - old).saturating_add(new);
        if new > old && used > heap.limit.get() && !heap.is_in_rust.get() {
            return ptr::null_mut();
        }
        heap.used.set(used);
        match (old, new) {
            (0, 0) => ptr::null_mut(),
            (0, _) => heap.take(new).cast(),
            (_, 0) => {
                heap.give_back(block.cast(), old);
                ptr::null_mut()
            }
            _ => resize(block.cast(), old, new).cast(),
        }
    }
}
