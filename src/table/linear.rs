//! The arithmetic of linear hashing, for a table of one or more buckets.
//!
//! The table grows by splitting one bucket, the next in turn, by one more low bit of the hash. So a
//! bucket is an interval of *positions*, which are hashes with their bits reversed, and a position
//! is a scan cursor that survives any growth and shrinking.

#[inline(always)]
pub fn bucket_of(hash: u32, buckets: usize) -> usize {
    let mask = usize::MAX >> buckets.leading_zeros();
    let bucket = hash as usize & mask;
    if bucket < buckets {
        bucket
    } else {
        bucket & (mask >> 1)
    }
}

/// How many low bits the hashes in a bucket share.
#[inline(always)]
pub fn depth_of(bucket: usize, buckets: usize) -> u32 {
    let depth = buckets.ilog2();
    let has_split = (bucket | 1 << depth) < buckets;
    depth + u32::from(has_split)
}

/// The bucket that this one is split from, and the bit that tells them apart.
pub fn parent_of(bucket: usize) -> (usize, u32) {
    let bit = bucket.ilog2();
    (bucket - (1 << bit), bit)
}

/// The bucket that holds a position, and the first position after it, if any.
pub fn scan_step(position: u32, buckets: usize) -> (usize, Option<u32>) {
    let bucket = bucket_of(position.reverse_bits(), buckets);
    let last = position | u32::MAX >> depth_of(bucket, buckets);
    (bucket, last.checked_add(1))
}
