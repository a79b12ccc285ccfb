//! Listing the marks that two sparse pages share. Few of their lines use any byte in both, and the rest
//! are skipped.

use fearless_simd::{prelude::*, u64x8};

use super::Masked;
use super::lines::{LINE, LINES, LineMasks, STRIPE, spread};
use crate::memory::each_of;
use crate::types::offsets::Gatherer;

/// With more to look at, combining the whole pages is quicker.
pub const MOST_SHARED_LINES: usize = 80;

/// Writes the offsets and counts them, unless too many lines are shared. `out` has room for a vector
/// after the marks of the sparser page.
#[inline(always)]
pub fn list_common<S: Simd>(simd: S, [a, b]: [Masked; 2], out: &mut [u16]) -> Option<usize> {
    let (mut masks_a, mut masks_b) = (LineMasks::BLANK, LineMasks::BLANK);
    masks_a.expand(simd, a);
    masks_b.expand(simd, b);

    // Where each line's bytes start, with the second page's place in the high half.
    let mut starts = [0; LINES];
    let mut shared = [0; LINES / STRIPE];
    let mut passed = u64x8::splat(simd, 0);
    for (stripe, starts) in starts.as_chunks_mut::<STRIPE>().0.iter_mut().enumerate() {
        a.prefetch_next(stripe);
        b.prefetch_next(stripe);
        let (in_a, in_b) = (masks_a.stripe(simd, stripe), masks_b.stripe(simd, stripe));
        shared[stripe] = (in_a & in_b).simd_ne(0).to_bitmask() as u8;
        let counts = in_a.count_ones() | in_b.count_ones() << 32;
        let sums = running_sums(counts);
        (passed + sums - counts).store_slice(starts);
        passed += sums[STRIPE - 1];
    }
    let shared = u128::from_le_bytes(shared);
    if shared.count_ones() as usize > MOST_SHARED_LINES {
        return None;
    }

    let mut gatherer = Gatherer::new(out);
    for first in [0, LINE] {
        for number in each_of((shared >> first) as u64).map(|line| first + line) {
            let bytes_a = &a.bytes()[starts[number] as u32 as usize..];
            let bytes_b = &b.bytes()[(starts[number] >> 32) as usize..];
            let line = spread(simd, bytes_a, masks_a.get(number))
                & spread(simd, bytes_b, masks_b.get(number));
            gatherer.push(line, number * LINE);
        }
    }
    Some(gatherer.finish(simd))
}

/// Each lane added to all before it.
#[inline(always)]
fn running_sums<S: Simd>(mut lanes: u64x8<S>) -> u64x8<S> {
    let zeros = u64x8::splat(lanes.simd, 0);
    lanes += zeros.slide::<7>(lanes);
    lanes += zeros.slide::<6>(lanes);
    lanes + zeros.slide::<4>(lanes)
}
