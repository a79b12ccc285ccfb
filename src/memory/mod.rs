//! Where memory comes from and how it goes back: the allocator, the pool of bitmap frames, and
//! the thread that frees large values.

mod allocator;

mod frames;
mod prefetch;
mod reclaim;
mod shared_vec;

pub use allocator::{
    AllocatorStats, Pages, STRIPES, Scratch, allocator_report, empty_thread_cache, in_pages,
    lasting, own_stripe, purge, purge_allocator, start_background_purge, used,
};
pub use frames::{FRAME_BYTES, Frame, FrameBytes, pooled_bytes, trim_frames};
pub use prefetch::{prefetch, prefetch_all, prefetch_to_write};
pub use reclaim::{drop_in_background, reclaim_counts};
pub use shared_vec::{SharedBytes, SharedVec};
