//! The 2 MiB slabs that frames are carved from, and the free frames in them. Slabs are aligned, so
//! that the kernel can back each with one huge page.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ptr;

use parking_lot::Mutex;

pub const FRAME_BYTES: usize = 8192;
pub(super) const SLAB_BYTES: usize = 2 << 20;
/// The first frame of a slab holds the reference counts.
const USABLE_FRAMES: usize = SLAB_BYTES / FRAME_BYTES - 1;
/// A server with a few dense pages should not pay for a whole huge page.
const SMALL_PAGE_SLABS: usize = 1;
/// Giving back fewer frames than this is not worth breaking up a huge page.
const WORTH_TRIMMING: usize = USABLE_FRAMES / 4;
/// A thread takes so many frames from the pool at a time, and keeps up to twice as many free ones.
const BATCH: usize = 16;

thread_local! {
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares(VecDeque::new())) };
}

/// The addresses of a thread's free frames. They leave in the order in which they came, so those of
/// a bitmap still follow one another.
struct Spares(VecDeque<usize>);

impl Spares {
    #[cold]
    fn refill(&mut self) {
        let mut pool = POOL.lock();
        pool.take_some(BATCH, |address| self.0.push_back(address));
    }

    #[cold]
    fn empty(&mut self) {
        let mut pool = POOL.lock();
        self.0.drain(..).for_each(|address| pool.give_back(address));
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        self.empty();
    }
}

/// The address of a free frame.
#[inline]
pub(super) fn take() -> usize {
    SPARES.with_borrow_mut(|spares| {
        if spares.0.is_empty() {
            spares.refill();
        }
        spares.0.pop_front().expect("an open slab has a free frame")
    })
}

#[inline]
pub(super) fn give_back(address: usize) {
    let kept = SPARES.try_with(|spares| {
        let spares = &mut *spares.borrow_mut();
        if spares.0.len() == 2 * BATCH {
            spares.empty();
        }
        spares.0.push_back(address);
    });
    // A thread that is ending may have dropped its spares already.
    if kept.is_err() {
        POOL.lock().give_back(address);
    }
}

/// Gives the pool the free frames that this thread keeps.
pub(super) fn return_spares() {
    SPARES.with_borrow_mut(Spares::empty);
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    open: BTreeMap::new(),
    slabs: 0,
});

struct Pool {
    /// The slabs that have a free frame, by address. The lowest fills first, so others can empty.
    open: BTreeMap<usize, Slab>,
    slabs: usize,
}

/// Some frames of one slab, by their numbers.
#[derive(Default)]
struct FrameSet([u64; SLAB_BYTES / FRAME_BYTES / 64]);

impl FrameSet {
    fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    fn is_empty(&self) -> bool {
        self.0 == [0; _]
    }

    fn insert(&mut self, index: usize) {
        self.0[index / 64] |= 1 << (index % 64);
    }

    /// In rising order, a new bitmap's frames follow one another, which reading ahead relies on.
    fn pop_lowest(&mut self) -> Option<usize> {
        let at = self.0.iter().position(|&word| word != 0)?;
        let bit = self.0[at].trailing_zeros() as usize;
        self.0[at] ^= 1 << bit;
        Some(at * 64 + bit)
    }
}

#[derive(Default)]
struct Slab {
    /// Free frames that still take memory.
    resident: FrameSet,
    /// Free frames that were never used, or were given back to the system.
    untouched: FrameSet,
    /// Whether a frame came or went since the last trim.
    busy: bool,
}

impl Pool {
    /// Gives `put` the addresses of one free frame or more, all of one slab.
    fn take_some(&mut self, most: usize, put: impl FnMut(usize)) {
        if self.open.is_empty() {
            let mut slab = Slab::default();
            (1..=USABLE_FRAMES).for_each(|index| slab.untouched.insert(index));
            let address = map_slab(self.slabs >= SMALL_PAGE_SLABS);
            self.open.insert(address, slab);
            self.slabs += 1;
        }
        let mut entry = self.open.first_entry().expect("a slab was just added");
        let address = *entry.key();
        let slab = entry.get_mut();
        let pop = || (slab.resident.pop_lowest()).or_else(|| slab.untouched.pop_lowest());
        let indices = std::iter::from_fn(pop).take(most);
        indices
            .map(|index| address + index * FRAME_BYTES)
            .for_each(put);
        slab.busy = true;
        if slab.resident.is_empty() && slab.untouched.is_empty() {
            entry.remove();
        }
    }

    fn give_back(&mut self, address: usize) {
        let offset = address % SLAB_BYTES;
        let slab = self.open.entry(address - offset).or_default();
        slab.resident.insert(offset / FRAME_BYTES);
        slab.busy = true;
    }
}

/// The bytes of free frames that still take memory.
pub fn pooled_bytes() -> usize {
    POOL.lock()
        .open
        .values()
        .map(|slab| slab.resident.len() * FRAME_BYTES)
        .sum()
}

/// Gives the system the free frames of slabs that nobody used since the previous call.
pub fn trim_frames() {
    let addresses: Vec<usize> = POOL.lock().open.keys().copied().collect();
    for address in addresses {
        let mut pool = POOL.lock();
        let Some(slab) = pool.open.get_mut(&address) else {
            continue;
        };
        if std::mem::take(&mut slab.busy) {
            continue;
        }
        if slab.resident.len() + slab.untouched.len() == USABLE_FRAMES {
            pool.open.remove(&address);
            pool.slabs -= 1;
            drop(pool);
            // SAFETY: no frame of the slab has an owner, and the pool has forgotten it.
            unsafe { unmap(address, SLAB_BYTES) };
        } else if slab.resident.len() >= WORTH_TRIMMING {
            use_huge_pages(address, false);
            while let Some(index) = slab.resident.pop_lowest() {
                let frame = ptr::with_exposed_provenance_mut(address + index * FRAME_BYTES);
                // SAFETY: the frame is free and the pool is locked, so nobody reads it.
                unsafe { libc::madvise(frame, FRAME_BYTES, libc::MADV_DONTNEED) };
                slab.untouched.insert(index);
            }
        }
    }
}

fn map_slab(huge: bool) -> usize {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: a fresh anonymous mapping overlaps nothing.
    let mapping = unsafe { libc::mmap(ptr::null_mut(), 2 * SLAB_BYTES, protection, flags, -1, 0) };
    if mapping == libc::MAP_FAILED {
        handle_alloc_error(Layout::new::<[u8; SLAB_BYTES]>());
    }
    let start = mapping.expose_provenance();
    let slab = start.next_multiple_of(SLAB_BYTES);
    // SAFETY: these are the unused ends of the new mapping, on either side of the aligned slab.
    unsafe {
        unmap(start, slab - start);
        unmap(slab + SLAB_BYTES, start + SLAB_BYTES - slab);
    }
    use_huge_pages(slab, huge);
    slab
}

/// # Safety
/// The range must come from `map_slab`'s mapping, and nothing may point into it.
unsafe fn unmap(address: usize, len: usize) {
    if len > 0 {
        // SAFETY: the caller vouches for the range.
        unsafe { libc::munmap(ptr::with_exposed_provenance_mut(address), len) };
    }
}

fn use_huge_pages(slab: usize, wanted: bool) {
    #[cfg(target_os = "linux")]
    {
        let advice = if wanted {
            libc::MADV_HUGEPAGE
        } else {
            libc::MADV_NOHUGEPAGE
        };
        // SAFETY: the slab is mapped, and this advice leaves its contents alone.
        unsafe { libc::madvise(ptr::with_exposed_provenance_mut(slab), SLAB_BYTES, advice) };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (slab, wanted);
}
