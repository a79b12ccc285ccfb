//! Vector kernels for strictly rising lists of 16-bit offsets, which bitmaps and sets of ids share.

use std::hint::select_unpredictable;

use fearless_simd::{dispatch, mask16x8, prelude::*, u16x8, u16x16, u32x8};

use crate::system::SIMD;

/// Two lists are compared in blocks of this many, each offset with each.
const BLOCK: usize = 16;
/// Lists are merged and compacted this many at a time.
const LANES: usize = 8;
/// Against a list this many times longer, searching beats passing over it.
const LOPSIDED: usize = 48;

/// A list that is being worked on. It has spare room, so that kernels can store whole vectors.
#[derive(Default)]
pub struct OffsetBuffer {
    room: Vec<u16>,
    len: usize,
}

impl OffsetBuffer {
    /// Replaces the list with at most `most` offsets, which `write` stores and counts.
    #[inline(always)]
    pub fn fill(&mut self, most: usize, write: impl FnOnce(&mut [u16]) -> usize) {
        if self.room.len() < most + 2 * BLOCK {
            self.room.resize(most + 2 * BLOCK, 0);
        }
        self.len = write(&mut self.room);
    }

    /// Keeps those of `offsets` that `keep` accepts, without a branch for each.
    #[inline(always)]
    pub fn filter(&mut self, offsets: &[u16], keep: impl Fn(u16) -> bool) {
        self.fill(offsets.len(), |out| {
            let mut kept = 0;
            for &offset in offsets {
                out[kept] = offset;
                kept += usize::from(keep(offset));
            }
            kept
        });
    }

    /// Keeps those of `offsets` that `others` has, or those that it lacks.
    pub fn sift(&mut self, offsets: &[u16], others: &[u16], keep_common: bool) {
        if offsets.len().min(others.len()) < BLOCK || offsets.len() * LOPSIDED < others.len() {
            return self.filter(offsets, |offset| {
                others.binary_search(&offset).is_ok() == keep_common
            });
        }
        self.fill(offsets.len(), |out| {
            dispatch!(*SIMD, simd => {
                mark_common(simd, offsets, others, out);
                keep_marked(simd, offsets, keep_common, out)
            })
        });
    }

    /// Takes the offsets of either list. Those of both are kept once, or dropped.
    pub fn merge(&mut self, a: &[u16], b: &[u16], keep_common: bool) {
        let len = a.len() + b.len();
        self.fill(len, |out| {
            dispatch!(*SIMD, simd => {
                merge_all(simd, a, b, out);
                drop_repeats(simd, out, len, keep_common)
            })
        });
    }
}

impl std::ops::Deref for OffsetBuffer {
    type Target = [u16];

    #[inline(always)]
    fn deref(&self) -> &[u16] {
        &self.room[..self.len]
    }
}

/// Sets the mark of each offset that `others` has too, and clears the rest. Both lists have at least
/// a block. The last block of each overlaps the one before it.
#[inline(always)]
fn mark_common<S: Simd>(simd: S, offsets: &[u16], others: &[u16], marks: &mut [u16]) {
    marks[..offsets.len()].fill(0);
    let mut next = 0;
    let mut next_other = 0;
    while next < offsets.len() && next_other < others.len() {
        let at = next.min(offsets.len() - BLOCK);
        let block = &offsets[at..][..BLOCK];
        let other = &others[next_other.min(others.len() - BLOCK)..][..BLOCK];
        // A pair of offsets is broadcast at once, so the block is compared in both of its orders.
        let straight = u16x16::from_slice(simd, block);
        let swapped = swap_neighbours(straight);
        let mut straight_hits = u16x16::from_slice(simd, &marks[at..][..BLOCK]);
        let mut swapped_hits = u16x16::splat(simd, 0);
        for &pair in other.as_chunks::<2>().0 {
            let pair: u16x16<S> = u32x8::splat(simd, bytemuck::cast::<_, u32>(pair)).bitcast();
            straight_hits |= straight.simd_eq(pair).to_vector().cast_unsigned();
            swapped_hits |= swapped.simd_eq(pair).to_vector().cast_unsigned();
        }
        (straight_hits | swap_neighbours(swapped_hits)).store_slice(&mut marks[at..][..BLOCK]);
        next += BLOCK * usize::from(block[BLOCK - 1] <= other[BLOCK - 1]);
        next_other += BLOCK * usize::from(other[BLOCK - 1] <= block[BLOCK - 1]);
    }
}

#[inline(always)]
fn swap_neighbours<S: Simd>(vector: u16x16<S>) -> u16x16<S> {
    let pairs: u32x8<S> = vector.bitcast();
    (pairs << 16 | pairs >> 16).bitcast()
}

/// Overwrites the marks with the offsets whose mark is as wanted, and counts those.
#[inline(always)]
fn keep_marked<S: Simd>(simd: S, offsets: &[u16], wanted: bool, marks: &mut [u16]) -> usize {
    let mark = if wanted { u16::MAX } else { 0 };
    let mut kept = 0;
    for (index, vector) in offsets.as_chunks::<LANES>().0.iter().enumerate() {
        let keep = u16x8::from_slice(simd, &marks[index * LANES..][..LANES]).simd_eq(mark);
        kept += store_kept(u16x8::from_slice(simd, vector), keep, &mut marks[kept..]);
    }
    for at in offsets.len() / LANES * LANES..offsets.len() {
        let keep = marks[at] == mark;
        marks[kept] = offsets[at];
        kept += usize::from(keep);
    }
    kept
}

#[inline(always)]
fn store_kept<S: Simd>(vector: u16x8<S>, keep: mask16x8<S>, out: &mut [u16]) -> usize {
    vector.compress(keep).store_slice(&mut out[..LANES]);
    keep.to_bitmask().count_ones() as usize
}

/// The offsets from `at` on, followed by the highest there is.
#[inline(always)]
fn load_padded<S: Simd>(simd: S, list: &[u16], at: usize) -> u16x8<S> {
    match list.get(at..at + LANES) {
        Some(whole) => u16x8::from_slice(simd, whole),
        None => u16x8::from_fn(simd, |lane| {
            list.get(at + lane).copied().unwrap_or(u16::MAX)
        }),
    }
}

/// Writes both lists out in order. Their padding sorts last, where nobody reads it.
#[inline(always)]
fn merge_all<S: Simd>(simd: S, a: &[u16], b: &[u16], out: &mut [u16]) {
    let head = |list: &[u16], at: usize| list.get(at).map_or(u32::MAX, |&offset| offset.into());
    let (a, b) = if head(a, 0) <= head(b, 0) {
        (a, b)
    } else {
        (b, a)
    };
    let mut next_a = LANES;
    let mut next_b = 0;
    let mut carried = load_padded(simd, a, 0);
    let mut steps = out[..(a.len() + b.len()).next_multiple_of(LANES)].chunks_exact_mut(LANES);
    // Until a list runs short. The choice does not wait for the sorting, so the two overlap.
    while let (Some(from_a), Some(from_b)) =
        (a.get(next_a..next_a + LANES), b.get(next_b..next_b + LANES))
        && let Some(out) = steps.next()
    {
        let is_from_a = from_a[0] <= from_b[0];
        next_a += LANES * usize::from(is_from_a);
        next_b += LANES * usize::from(!is_from_a);
        let next = u16x8::from_slice(simd, select_unpredictable(is_from_a, from_a, from_b));
        take_lowest(next, &mut carried).store_slice(out);
    }
    for out in steps {
        let is_from_a = head(a, next_a) <= head(b, next_b);
        let (list, at) = if is_from_a {
            (a, &mut next_a)
        } else {
            (b, &mut next_b)
        };
        take_lowest(load_padded(simd, list, *at), &mut carried).store_slice(out);
        *at += LANES;
    }
}

/// Of two sorted vectors, returns the lower half and leaves the upper one in `carried`.
#[inline(always)]
fn take_lowest<S: Simd>(next: u16x8<S>, carried: &mut u16x8<S>) -> u16x8<S> {
    let mut low = next.reverse();
    // Four rounds of comparing and shuffling sort sixteen that fall and then rise.
    for _ in 0..4 {
        (low, *carried) = low.min(*carried).interleave(low.max(*carried));
    }
    low
}

/// In a sorted list that has no offset more than twice, keeps one of each pair, or neither.
#[inline(always)]
fn drop_repeats<S: Simd>(simd: S, list: &mut [u16], len: usize, keep_one: bool) -> usize {
    let mut kept = 0;
    let mut before = !list[0];
    let mut at = 0;
    while at + LANES < len {
        let vector = u16x8::from_slice(simd, &list[at..][..LANES]);
        let mut keep = vector.simd_ne(u16x8::from_slice(simd, &list[at + 1..][..LANES]));
        if !keep_one {
            keep &= vector.simd_ne(vector.shift_elements_right::<1>(before));
        }
        before = list[at + LANES - 1];
        kept += store_kept(vector, keep, &mut list[kept..]);
        at += LANES;
    }
    for at in at..len {
        let offset = list[at];
        let is_last = at + 1 == len || list[at + 1] != offset;
        list[kept] = offset;
        kept += usize::from(is_last && (keep_one || offset != before));
        before = offset;
    }
    kept
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn sifting_and_merging_agree_with_their_scalar_twins() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut buffer = OffsetBuffer::default();
        for round in 0..3000 {
            let span = [20, 300, u16::MAX][round % 3];
            let first = if rng.bool() { 0 } else { u16::MAX - span };
            let sets: [BTreeSet<u16>; 2] = std::array::from_fn(|_| {
                let len = rng.usize(..600) >> rng.u8(..7);
                (0..len).map(|_| first + rng.u16(..=span)).collect()
            });
            let [a, b] = sets.each_ref().map(|set| Vec::from_iter(set.clone()));
            buffer.sift(&a, &b, true);
            assert!(buffer.iter().eq(sets[0].intersection(&sets[1])));
            buffer.sift(&a, &b, false);
            assert!(buffer.iter().eq(sets[0].difference(&sets[1])));
            buffer.merge(&a, &b, true);
            assert!(buffer.iter().eq(sets[0].union(&sets[1])));
            buffer.merge(&a, &b, false);
            assert!(buffer.iter().eq(sets[0].symmetric_difference(&sets[1])));
        }
    }
}
