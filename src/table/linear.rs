//! The arithmetic of linear hashing, for a table of one or more buckets.
//!
//! The table grows by splitting one bucket, the next in turn, by one more low bit of the hash. So a
//! bucket is an interval of *positions*, which are hashes with their bits reversed, and a position
//! is a scan cursor that survives any growth and shrinking.

use std::hint::select_unpredictable;

/// A number of buckets, with the mask that every lookup would otherwise have to work out.
#[derive(Clone, Copy, Default)]
pub struct Width {
    buckets: u32,
    mask: u32,
}

impl Width {
    #[inline]
    pub fn new(buckets: usize) -> Self {
        let buckets = u32::try_from(buckets).expect("hashes have 32 bits");
        Self {
            buckets,
            mask: u32::MAX.unbounded_shr(buckets.leading_zeros()),
        }
    }

    #[inline(always)]
    pub fn buckets(self) -> usize {
        self.buckets as usize
    }

    #[inline(always)]
    pub fn bucket_of(self, hash: u32) -> usize {
        let bucket = hash & self.mask;
        select_unpredictable(bucket < self.buckets, bucket, bucket & self.mask >> 1) as usize
    }

    /// The low bits that the hashes in a bucket share.
    #[inline(always)]
    pub fn mask_of(self, bucket: usize) -> u32 {
        let unsplit = self.mask >> 1;
        let has_split = (bucket as u32 | (unsplit + 1)) < self.buckets;
        select_unpredictable(has_split, self.mask, unsplit)
    }

    /// The bucket that holds a position, and the first position after it, if any.
    pub fn scan_step(self, position: u32) -> (usize, Option<u32>) {
        let bucket = self.bucket_of(position.reverse_bits());
        let last = position | !self.mask_of(bucket).reverse_bits();
        (bucket, last.checked_add(1))
    }
}

/// The bucket that this one is split from, and the bit that tells them apart.
pub fn parent_of(bucket: usize) -> (usize, u32) {
    let bit = bucket.ilog2();
    (bucket - (1 << bit), bit)
}
