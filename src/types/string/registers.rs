//! Vector kernels for HyperLogLog's registers: packed at six bits each, or as *ranks* of a byte each.

use fearless_simd::{dispatch, prelude::*, u8x16, u8x32, u16x16, u32x8, u64x4};

use crate::system::SIMD;

pub const REGISTERS: usize = 1 << 14;
pub const SOURCES_PER_PASS: usize = 8;
/// Registers in a vector, and the bytes that they are packed in.
const LANES: usize = 32;
const PACKED_LANES: usize = LANES * 6 / 8;
/// A load or a store of twelve bytes starts this early, so that the last stays inside the string.
const LEAD: usize = 4;

/// All registers, behind a few bytes that are neither read nor kept.
pub type Packed = [u8; LEAD + REGISTERS * 6 / 8];

/// Raises each rank to the highest that any source has.
pub fn merge(ranks: &mut [u8], sources: &[&Packed]) {
    // Three bytes become two overlapping pairs, in each of which two registers lie whole.
    const PAIRS: [u8; 16] = [4, 5, 5, 6, 7, 8, 8, 9, 10, 11, 11, 12, 13, 14, 14, 15];
    const EVEN: u32 = 0x03f0_003f;
    const ODD: u32 = 0xfc00_0fc0;
    dispatch!(*SIMD, simd => {
        let pairs = u8x32::from_slice(simd, [PAIRS; 2].as_flattened());
        let masks = [EVEN, ODD].map(|mask| u32x8::splat(simd, mask).bitcast::<u16x16<_>>());
        for (number, own) in ranks[..REGISTERS].as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let mut even = u16x16::splat(simd, 0);
            let mut odd = even;
            for source in sources {
                let bytes = &source[PACKED_LANES * number..][..LEAD + PACKED_LANES];
                let loaded = u8x16::from_slice(simd, &bytes[..16]).combine(u8x16::from_slice(simd, &bytes[12..]));
                let words: u16x16<_> = loaded.swizzle_dyn_within_blocks(pairs).bitcast();
                even = even.max(words & masks[0]);
                odd = odd.max(words & masks[1]);
            }
            let even: u32x8<_> = even.bitcast();
            let odd: u32x8<_> = odd.bitcast();
            let spread = even & 0x3f | odd << 2 & 0x3f00 | even >> 4 & 0x3f_0000 | odd >> 2 & 0x3f00_0000;
            u8x32::from_slice(simd, own).max(spread.bitcast::<u8x32<_>>()).store_slice(own);
        }
    });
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
            let bytes = &mut out[PACKED_LANES * number..][..LEAD + PACKED_LANES];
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
            let [mut ranks, a, b] = [random(), random(), random()];
            let expected = Vec::from_iter((0..REGISTERS).map(|at| ranks[at].max(a[at]).max(b[at])));
            merge(
                &mut ranks,
                &[&packed_bit_by_bit(&a), &packed_bit_by_bit(&b)],
            );
            assert!(ranks == expected);

            let mut packed = [0; _];
            pack(&a, &mut packed);
            assert!(packed[LEAD..] == packed_bit_by_bit(&a)[LEAD..]);

            let mut counts = [0; 64];
            a.iter().for_each(|&rank| counts[usize::from(rank)] += 1);
            assert_eq!(count_ranks(&a), counts);
        }
    }
}
