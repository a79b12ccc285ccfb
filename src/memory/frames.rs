//! Reference-counted 8 KiB frames for dense bitmap pages, carved from 2 MiB slabs.
//!
//! With its count in front, a frame would fall into jemalloc's 10 KiB size and waste a fifth.
//! Here the counts of a slab share its first frame. Slabs are aligned, so a frame finds its count
//! from its own address, and the kernel can back each slab with one huge page.
#![allow(unsafe_code)]

use std::alloc::{Layout, handle_alloc_error};
use std::collections::BTreeMap;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering, fence};

use parking_lot::Mutex;

use super::accounts::{Account, Pages, account};

pub const FRAME_BYTES: usize = 8192;
const SLAB_BYTES: usize = 2 << 20;
/// The first frame of a slab holds the reference counts.
const USABLE_FRAMES: usize = SLAB_BYTES / FRAME_BYTES - 1;
/// A server with a few dense pages should not pay for a whole huge page.
const SMALL_PAGE_SLABS: usize = 1;
/// Giving back fewer frames than this is not worth breaking up a huge page.
const WORTH_TRIMMING: usize = USABLE_FRAMES / 4;

#[derive(Clone, PartialEq, Debug)]
#[repr(C, align(64))]
pub struct FrameBytes(pub [u8; FRAME_BYTES]);

impl FrameBytes {
    pub const ZEROS: Self = Self([0; FRAME_BYTES]);
    pub const ONES: Self = Self([0xff; FRAME_BYTES]);
}

/// A shared frame, copied when a writer is not its only owner.
pub struct Frame {
    bytes: NonNull<FrameBytes>,
}

// SAFETY: as with `Arc`, the count is atomic and the bytes change only through a sole owner.
unsafe impl Send for Frame {}
// SAFETY: a shared reference gives only read access.
unsafe impl Sync for Frame {}

impl Frame {
    /// A frame that holds whatever its last owner left. The caller overwrites all of it.
    pub fn recycled() -> Self {
        let address = POOL.lock().take();
        account(FRAME_BYTES, 0);
        Pages::record(FRAME_BYTES, 0);
        let pointer = NonNull::new(ptr::with_exposed_provenance_mut(address));
        let frame = Self {
            bytes: pointer.expect("slabs are not mapped at address zero"),
        };
        frame.owners().store(1, Ordering::Relaxed);
        frame
    }

    /// The same, but the one in `slot` will do if it has no other owner.
    #[inline]
    pub fn reuse(slot: &mut Option<Self>) -> &mut Self {
        slot.take_if(|frame| !frame.is_unique());
        slot.get_or_insert_with(Self::recycled)
    }

    #[inline]
    pub fn is_unique(&self) -> bool {
        self.owners().load(Ordering::Acquire) == 1
    }

    pub fn copy_of(bytes: &FrameBytes) -> Self {
        let mut frame = Self::recycled();
        frame.make_mut().0.copy_from_slice(&bytes.0);
        frame
    }

    #[inline]
    pub fn make_mut(&mut self) -> &mut FrameBytes {
        if !self.is_unique() {
            *self = Self::copy_of(self);
        }
        // SAFETY: this is the only owner, and it is borrowed mutably.
        unsafe { self.bytes.as_mut() }
    }

    #[inline]
    fn owners(&self) -> &AtomicU32 {
        let offset = self.bytes.addr().get() % SLAB_BYTES;
        // SAFETY: the slab stays mapped while it has a frame in use. Its first frame is never
        // handed out, and has room for one aligned count for each frame.
        unsafe {
            self.bytes
                .byte_sub(offset)
                .cast::<AtomicU32>()
                .add(offset / FRAME_BYTES)
                .as_ref()
        }
    }
}

impl std::ops::Deref for Frame {
    type Target = FrameBytes;

    #[inline]
    fn deref(&self) -> &FrameBytes {
        // SAFETY: the frame is mapped, and so initialised, while it has an owner.
        unsafe { self.bytes.as_ref() }
    }
}

impl Clone for Frame {
    fn clone(&self) -> Self {
        let owners = self.owners().fetch_add(1, Ordering::Relaxed);
        assert!(owners < u32::MAX / 2, "too many owners of one frame");
        Self { bytes: self.bytes }
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        if self.is_unique() || self.owners().fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            account(0, FRAME_BYTES);
            Pages::record(0, FRAME_BYTES);
            POOL.lock().give_back(self.bytes.addr().get());
        }
    }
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
    fn take(&mut self) -> usize {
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
        let index = slab
            .resident
            .pop_lowest()
            .or_else(|| slab.untouched.pop_lowest());
        slab.busy = true;
        if slab.resident.is_empty() && slab.untouched.is_empty() {
            entry.remove();
        }
        address + index.expect("an open slab has a free frame") * FRAME_BYTES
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_leaves_other_owners_their_bytes() {
        let original = Frame::copy_of(&FrameBytes::ONES);
        let mut copy = original.clone();
        copy.make_mut().0[7] = 0;
        assert_eq!((original.0[7], copy.0[7]), (0xff, 0));
    }

    #[test]
    fn trimming_spares_the_frames_in_use() {
        let numbered = |number: usize| {
            (
                number,
                Frame::copy_of(&FrameBytes([number as u8; FRAME_BYTES])),
            )
        };
        let mut frames: Vec<_> = (0..1000).map(numbered).collect();
        frames.retain(|(number, _)| number % 10 == 0 && *number < 500);
        trim_frames();
        trim_frames();
        frames.extend((1000..1600).map(numbered));
        for (number, frame) in frames {
            assert_eq!(*frame, FrameBytes([number as u8; FRAME_BYTES]));
        }
    }

    #[test]
    fn threads_that_share_take_and_trim_frames_never_see_each_others_bytes() {
        let shared = Frame::copy_of(&FrameBytes::ONES);
        std::thread::scope(|scope| {
            for mark in 1..=3 {
                let shared = &shared;
                scope.spawn(move || {
                    for _ in 0..20 {
                        let mut frames = vec![shared.clone(); 300];
                        frames
                            .iter_mut()
                            .for_each(|frame| frame.make_mut().0.fill(mark));
                        trim_frames();
                        assert!(frames.iter().all(|frame| frame.0 == [mark; FRAME_BYTES]));
                    }
                });
            }
        });
        assert_eq!(*shared, FrameBytes::ONES);
    }
}
