//! Vector kernels for HyperLogLog's registers: packed at six bits each, or as *ranks* of a byte each.

use fearless_simd::{
    dispatch, prelude::*, u8x16, u8x32, u8x64, u16x16, u16x32, u32x8, u32x16, u64x4,
};

use crate::system::SIMD;

pub const REGISTERS: usize = 1 << 14;
pub const SOURCES_PER_PASS: usize = 8;
/// Registers in a vector, and the bytes that they are packed in.
const LANES: usize = 32;
const PACKED_LANES: usize = LANES * 6 / 8;
/// A vector has room for a third more than its registers. That part comes first in a load or a store, so
/// that the last stays inside the string.
const LEAD: usize = 16;
const BLOCK_LEAD: usize = 4;

/// All registers, behind a few bytes that are neither read nor kept.
pub type Packed = [u8; LEAD + REGISTERS * 6 / 8];

/// Makes each three of the last 48 bytes two overlapping pairs, in which two registers each lie whole.
#[inline(always)]
fn load_pairs<S: Simd>(simd: S, bytes: &[u8]) -> u16x32<S> {
    let place = |lane: usize| (lane / 4 * 3 + (lane % 4).div_ceil(2)) as u8;
    // Only the widest vectors move bytes between their blocks in one step.
    if S::u8s::LEN == 64 {
        let places = u8x64::from_fn(simd, |lane| LEAD as u8 + place(lane));
        return u8x64::from_slice(simd, bytes).swizzle_dyn(places).bitcast();
    }
    let [a, b, c, d] = [0, 12, 24, 36].map(
        #[inline(always)]
        |at| u8x16::from_slice(simd, &bytes[LEAD - BLOCK_LEAD + at..][..16]),
    );
    let places = u8x64::from_fn(simd, |lane| BLOCK_LEAD as u8 + place(lane % 16));
    let blocks = a.combine(b).combine(c.combine(d));
    blocks.swizzle_dyn_within_blocks(places).bitcast()
}

/// Raises each rank to the highest that any source has.
pub fn merge(ranks: &mut [u8], sources: &[&Packed]) {
    dispatch!(*SIMD, simd => merge_with(simd, ranks, sources));
}

#[inline(always)]
fn merge_with<S: Simd>(simd: S, ranks: &mut [u8], sources: &[&Packed]) {
    const EVEN: u32 = 0x03f0_003f;
    const ODD: u32 = 0xfc00_0fc0;
    let even_mask: u16x32<S> = u32x16::splat(simd, EVEN).bitcast();
    let odd_mask: u16x32<S> = u32x16::splat(simd, ODD).bitcast();
    let lines = ranks[..REGISTERS].as_chunks_mut::<64>().0;
    for (number, own) in lines.iter_mut().enumerate() {
        let mut even = u16x32::splat(simd, 0);
        let mut odd = even;
        for source in sources {
            let words = load_pairs(simd, &source[48 * number..][..64]);
            even = even.max(words & even_mask);
            odd = odd.max(words & odd_mask);
        }
        let even: u32x16<S> = even.bitcast();
        let odd: u32x16<S> = odd.bitcast();
        let spread =
            even & 0x3f | odd << 2 & 0x3f00 | even >> 4 & 0x3f_0000 | odd >> 2 & 0x3f00_0000;
        let highest = u8x64::from_slice(simd, own).max(spread.bitcast::<u8x64<S>>());
        highest.store_slice(own);
    }
}

pub fn pack(ranks: &[u8], out: &mut Packed) {
    const TRIPLES: [u8; 16] = [0, 0, 0, 0, 0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14];
    dispatch!(*SIMD, simd => {
        let triples = u8x32::from_slice(simd, [TRIPLES; 2].as_flattened());
        // From the end, so that each store covers the lead of the one before.
        for (number, own) in ranks[..REGISTERS].as_chunks::<LANES>().0.iter().enumerate().rev() {
            let words: u32x8<_> = u8x32::from_slice(simd, own).bitcast();
            let joined = words & 0x3f | words >> 2 & 0xfc0 | words >> 4 & 0x3_f000 | words >> 6 & 0xfc_0000;
            let (low, high) = joined.bitcast::<u8x32<_>>().swizzle_dyn_within_blocks(triples).split();
            let bytes = &mut out[LEAD - BLOCK_LEAD + PACKED_LANES * number..][..BLOCK_LEAD + PACKED_LANES];
            high.store_slice(&mut bytes[12..]);
            low.store_slice(&mut bytes[..16]);
        }
    });
}

/// How many registers have each rank. Only a dozen or so ranks occur in a block, so one vector pass
/// for each is quicker than a counter for every register.
pub fn count_ranks(ranks: &[u8]) -> [u32; 64] {
    const BLOCK_VECTORS: usize = 32;
    let mut counts = [0; 64];
    dispatch!(*SIMD, simd => {
        for block in ranks.as_chunks::<LANES>().0.as_chunks::<BLOCK_VECTORS>().0 {
            let mut least = u8x32::splat(simd, u8::MAX);
            let mut most = u8x32::splat(simd, 0);
            for vector in block {
                least = least.min(u8x32::from_slice(simd, vector));
                most = most.max(u8x32::from_slice(simd, vector));
            }
            for wanted in least.reduce_min()..most.reduce_max() + 1 {
                let mut hits = u8x32::splat(simd, 0);
                for vector in block {
                    // A match is minus one.
                    hits -= u8x32::from_slice(simd, vector).simd_eq(wanted).to_vector().cast_unsigned();
                }
                counts[usize::from(wanted)] += sum_bytes(hits);
            }
        }
    });
    counts
}

#[inline(always)]
fn sum_bytes<S: Simd>(bytes: u8x32<S>) -> u32 {
    let pairs: u16x16<S> = bytes.bitcast();
    let fours = ((pairs & 0xff) + (pairs >> 8))
        .bitcast::<u64x4<S>>()
        .reduce_sum();
    (fours.wrapping_mul(0x0001_0001_0001_0001) >> 48) as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::simd_levels;

    fn packed_bit_by_bit(ranks: &[u8]) -> Packed {
        let mut packed = [0; _];
        for bit in 0..REGISTERS * 6 {
            packed[LEAD + bit / 8] |= (ranks[bit / 6] >> (bit % 6) & 1) << (bit % 8);
        }
        packed
    }

    #[test]
    fn the_kernels_agree_with_their_scalar_twins() {
        let mut rng = fastrand::Rng::with_seed(1);
        for highest in [0, 1, 12, 63] {
            let mut random = || Vec::from_iter((0..REGISTERS).map(|_| rng.u8(..=highest)));
            let [before, a, b] = [random(), random(), random()];
            let expected =
                Vec::from_iter((0..REGISTERS).map(|at| before[at].max(a[at]).max(b[at])));
            let sources = [&packed_bit_by_bit(&a), &packed_bit_by_bit(&b)];
            for level in simd_levels() {
                let mut ranks = before.clone();
                dispatch!(level, simd => merge_with(simd, &mut ranks, &sources));
                assert!(ranks == expected);
            }

            let mut packed = [0; _];
            pack(&a, &mut packed);
            assert!(packed[LEAD..] == packed_bit_by_bit(&a)[LEAD..]);

            let mut counts = [0; 64];
            a.iter().for_each(|&rank| counts[usize::from(rank)] += 1);
            assert_eq!(count_ranks(&a), counts);
        }
    }
}
