//! Where memory comes from, how threads share it, and how it goes back.

mod accounts;
mod allocator;
mod frame_pool;
mod frames;
mod lanes;
mod loan;
mod lock_set;
mod prefetch;
mod reclaim;
mod sampling;
mod shared_vec;
mod streaming;

pub use accounts::{
    Pages, STRIPES, Scratch, claim_stripe, give_up_stripe, in_pages, lasting, own_stripe,
    take_has_computed, used,
};
pub use allocator::{
    AllocatorStats, allocator_report, empty_thread_cache, good_size, keep_free_pages,
    moved_in_round, purge, purge_allocator, start_background_purge,
};
pub use frame_pool::{FRAME_BYTES, pooled_bytes, trim_frames};
pub use frames::{Frame, FrameBytes};
pub use lanes::{
    LANES, Lanes, Word, find_triple, find_word, matching_lanes, matching_words, sum_lanes,
    sum_two_lanes,
};
pub use loan::lend;
pub use lock_set::{Access, Held, LOCKS, LockSet, each_of};
pub use prefetch::{
    LOOKUPS, MISSES_IN_FLIGHT, SOON_CACHED, WORTH_OVERLAPPING, Wanted, fetch_in_batches, prefetch,
    prefetch_all, prefetch_first_lines, prefetch_to_write,
};
pub use reclaim::{drop_in_background, reclaim_counts, reset_reclaimed};
pub use sampling::estimate_bytes;
pub use shared_vec::{SharedBytes, SharedVec};
pub use streaming::stream_lines;
