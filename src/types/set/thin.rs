//! Combining strictly rising 64-bit values, where too few share a page to be combined as its offsets.

use fearless_simd::{dispatch, prelude::*, u64x8};

use crate::system::SIMD;

const LANES: usize = 8;

/// Those of `values` that `others` has, or those that it lacks. It uses both up.
pub fn sift<'v>(values: &'v mut Vec<u64>, others: &mut Vec<u64>, is_in: bool) -> &'v [u64] {
    if others.is_empty() {
        return if is_in { &[] } else { values };
    }
    let len = values.len();
    let (blocks, others) = (padded(values), padded(others));
    let kept = dispatch!(*SIMD, simd => sift_blocks(simd, blocks, len, others, is_in));
    &values[..kept]
}

/// Repeats the last value until the list is whole vectors.
fn padded(values: &mut Vec<u64>) -> &mut [u64] {
    let last = values.last().copied().unwrap_or_default();
    values.resize(values.len().next_multiple_of(LANES), last);
    values
}

/// Compares each value of a block with each of the others' block, and then leaves the block that ends sooner.
/// What it keeps of the first `len` values moves to the front, and is counted.
#[inline(always)]
fn sift_blocks<S: Simd>(
    simd: S,
    values: &mut [u64],
    len: usize,
    others: &[u64],
    is_in: bool,
) -> usize {
    let others = others.as_chunks::<LANES>().0;
    let flip = if is_in { 0 } else { u64::MAX };
    let [mut at, mut other, mut kept] = [0; 3];
    while at < len {
        let block: [u64; LANES] = *values[at..].first_chunk().expect("it is padded");
        let vector = u64x8::from_slice(simd, &block);
        // Counts, since the compiler joins masks slowly without AVX-512.
        let mut found = u64x8::splat(simd, 0);
        loop {
            for &value in &others[other] {
                found = vector.simd_eq(value).select(found + 1, found);
            }
            if block[LANES - 1] <= others[other][LANES - 1] || other + 1 == others.len() {
                break;
            }
            other += 1;
        }
        let keeps = (found.simd_ne(0).to_bitmask() ^ flip) & !(u64::MAX << LANES.min(len - at));
        for (lane, value) in block.into_iter().enumerate() {
            values[kept] = value;
            kept += (keeps >> lane & 1) as usize;
        }
        at += LANES;
    }
    kept
}

/// The values of either list, in `room`. No step has a branch to guess.
pub fn unite<'r>(a: &[u64], b: &[u64], room: &'r mut Vec<u64>) -> &'r [u64] {
    let [mut next_a, mut next_b] = [0; 2];
    room.clear();
    while let (Some(&in_a), Some(&in_b)) = (a.get(next_a), b.get(next_b)) {
        room.push(in_a.min(in_b));
        next_a += usize::from(in_a <= in_b);
        next_b += usize::from(in_b <= in_a);
    }
    room.extend_from_slice(&a[next_a..]);
    room.extend_from_slice(&b[next_b..]);
    room
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::system::simd_levels;

    #[test]
    fn sifting_and_uniting_agree_with_their_scalar_twins() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for level in simd_levels().into_iter().cycle().take(3000) {
            let range = 1 << rng.u8(1..10);
            let [a, b]: [BTreeSet<u64>; 2] = [rng.usize(..70), rng.usize(1..70)]
                .map(|len| (0..len).map(|_| u64::MAX - rng.u64(..range)).collect());
            let lists = || [&a, &b].map(|set| Vec::from_iter(set.iter().copied()));
            for (is_in, expected) in [(true, &a & &b), (false, &a - &b)] {
                let [mut values, mut others] = lists();
                let (blocks, others) = (padded(&mut values), padded(&mut others));
                let kept =
                    dispatch!(level, simd => sift_blocks(simd, blocks, a.len(), others, is_in));
                assert!(values[..kept].iter().eq(&expected));
            }
            let [first, second] = lists();
            assert!(unite(&first, &second, &mut vec![7]).iter().eq(a.union(&b)));
        }
    }
}
