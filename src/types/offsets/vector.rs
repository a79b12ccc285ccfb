//! Moving 16-bit lanes about in a vector of the processor's own width.

use fearless_simd::{prelude::*, u16x8};

/// The lanes of the widest vector.
pub const MOST_LANES: usize = 32;

/// For each set of eight lanes, the swizzle that brings them to the front.
static COMPRESSIONS: [[u16; 8]; 256] = {
    let mut table = bit_positions(false);
    let mut cell = 0;
    while cell < 256 * 8 {
        let lane = &mut table[cell / 8][cell % 8];
        *lane = lane_selector(*lane as usize);
        cell += 1;
    }
    table
};

/// For each byte, where its set bits are.
pub const fn bit_positions(from_high_bit: bool) -> [[u16; 8]; 256] {
    let mut table = [[0; 8]; 256];
    let mut cell = 0;
    while cell < 256 * 8 {
        let byte = (cell / 8) as u8;
        let bits = if from_high_bit {
            byte.reverse_bits()
        } else {
            byte
        };
        let position = cell % 8;
        if bits >> position & 1 == 1 {
            let earlier = (bits & ((1 << position) - 1)).count_ones();
            table[byte as usize][earlier as usize] = position as u16;
        }
        cell += 1;
    }
    table
}

/// A bit for each lane from `start` up to `end`.
#[inline(always)]
pub fn lanes_between(start: usize, end: usize) -> u64 {
    u64::MAX << start & !u64::MAX.unbounded_shl(end as u32)
}

/// What makes a swizzle of bytes take this lane.
#[inline(always)]
pub const fn lane_selector(lane: usize) -> u16 {
    u16::from_ne_bytes([2 * lane as u8, 2 * lane as u8 + 1])
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, words: &[u16], at: usize) -> S::u16s {
    S::u16s::from_slice(simd, &words[at..][..S::u16s::LEN])
}

#[inline(always)]
pub fn store<S: Simd>(vector: S::u16s, words: &mut [u16], at: usize) {
    vector.store_slice(&mut words[at..][..S::u16s::LEN]);
}

/// Swaps each lane with the one whose number differs by the bits of `FLIP`.
#[inline(always)]
pub fn swap_lanes<S: Simd, const FLIP: usize>(simd: S, vector: S::u16s) -> S::u16s {
    let selectors = &const {
        let mut selectors = [0; MOST_LANES];
        let mut lane = 0;
        while lane < MOST_LANES {
            selectors[lane] = lane_selector(lane ^ FLIP);
            lane += 1;
        }
        selectors
    };
    vector.swizzle_dyn(load(simd, selectors, 0).to_bytes())
}

/// Brings the lanes that have a bit in `keep` to the front.
#[inline(always)]
fn compress_eight<S: Simd>(vector: u16x8<S>, keep: u8) -> u16x8<S> {
    let selectors = u16x8::from_slice(vector.simd, &COMPRESSIONS[usize::from(keep)]);
    vector.swizzle_dyn(selectors.to_bytes())
}

/// Stores the lanes that have a bit in `keep`, and counts them.
#[inline(always)]
pub fn store_kept<S: Simd>(simd: S, vector: S::u16s, keep: u64, out: &mut [u16]) -> usize {
    if S::u16s::LEN == MOST_LANES {
        let kept = vector.compress(S::mask16s::from_bitmask(simd, keep));
        kept.store_slice(&mut out[..MOST_LANES]);
        return (keep as u32).count_ones() as usize;
    }
    // Only the widest vectors have an instruction for it.
    let mut len = 0;
    for (eight, keep) in vector.as_slice().chunks_exact(8).zip(keep.to_le_bytes()) {
        let kept = compress_eight(u16x8::from_slice(simd, eight), keep);
        kept.store_slice(&mut out[len..][..8]);
        len += keep.count_ones() as usize;
    }
    len
}
