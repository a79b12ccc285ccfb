//! Reference-counted 8 KiB frames for dense bitmap pages.
//!
//! With its count in front, a frame would fall into jemalloc's 10 KiB size and waste a fifth.
//! Here the counts of a slab share its first frame. Slabs are aligned, so a frame finds its count
//! from its own address.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering, fence};

use super::accounts::{Account, Pages, account};
use super::frame_pool::{self, FRAME_BYTES, SLAB_BYTES};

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
        let address = frame_pool::take();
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

    #[cold]
    fn unshare(&mut self) {
        *self = Self::copy_of(self);
    }

    #[inline(always)]
    pub fn make_mut(&mut self) -> &mut FrameBytes {
        if !self.is_unique() {
            self.unshare();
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
            frame_pool::give_back(self.bytes.addr().get());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::trim_frames;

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
