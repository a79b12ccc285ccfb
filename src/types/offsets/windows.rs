//! Going through two lists together, with a window of one vector on each.
//!
//! A step settles every offset up to the lower of the windows' last ones, and both windows then move
//! past those. No step waits for the result of another, so several overlap.

use fearless_simd::prelude::*;

use super::sorting::sort_bitonic;
use super::vector::{MOST_LANES, lane_selector, lanes_between, store_kept, swap_lanes};

/// A list that fills at least a vector, and how far it has been settled.
struct Cursor<'a> {
    list: &'a [u16],
    next: usize,
}

/// One vector of a list. At the list's end it reaches back over offsets that are settled.
struct Window<S: Simd> {
    offsets: S::u16s,
    last: u16,
    start: usize,
    /// How many lanes earlier steps have settled.
    settled: usize,
}

impl<'a> Cursor<'a> {
    /// A short list is copied to the end of `padding`, whose other lanes count as settled.
    #[inline(always)]
    fn new(list: &'a [u16], padding: &'a mut [u16]) -> Self {
        let Some(next) = padding.len().checked_sub(list.len()) else {
            return Self { list, next: 0 };
        };
        padding[next..].copy_from_slice(list);
        Self {
            list: padding,
            next,
        }
    }

    #[inline(always)]
    fn is_done(&self) -> bool {
        self.next >= self.list.len()
    }

    #[inline(always)]
    fn rest(&self) -> &'a [u16] {
        &self.list[self.next..]
    }

    #[inline(always)]
    fn window<S: Simd>(&self, simd: S) -> Window<S> {
        let start = self.next.min(self.list.len() - S::u16s::LEN);
        let offsets = &self.list[start..][..S::u16s::LEN];
        Window {
            offsets: S::u16s::from_slice(simd, offsets),
            last: offsets[S::u16s::LEN - 1],
            start,
            settled: self.next - start,
        }
    }

    /// Moves past a window's offsets up to `last`, and returns how many lanes that is.
    #[inline(always)]
    fn pass<S: Simd>(&mut self, window: &Window<S>, last: u16) -> usize {
        let lanes = window.offsets.simd_le(last).to_bitmask().count_ones() as usize;
        self.next = window.start + lanes;
        lanes
    }
}

/// For each offset, the selector of the last of the sorted `others` that is not above it, or else of the
/// first. Each lane does a binary search.
#[inline(always)]
fn locate_all<S: Simd>(simd: S, offsets: S::u16s, others: S::u16s) -> S::u16s {
    let mut found = S::u16s::splat(simd, lane_selector(0));
    for level in (0..S::u16s::LEN.ilog2()).rev() {
        let middle = found + (lane_selector(1 << level) - lane_selector(0));
        let is_reached = others.swizzle_dyn(middle.to_bytes()).simd_le(offsets);
        found = is_reached.select(middle, found);
    }
    found
}

/// A bit for each offset that is among the sorted `others`.
#[inline(always)]
fn search_all<S: Simd>(simd: S, offsets: S::u16s, others: S::u16s) -> u64 {
    others
        .swizzle_dyn(locate_all(simd, offsets, others).to_bytes())
        .simd_eq(offsets)
        .to_bitmask()
}

/// The same by comparing each with each, which is quicker in a narrow vector.
#[inline(always)]
fn compare_all<S: Simd>(simd: S, offsets: S::u16s, others: S::u16s) -> u64 {
    // Four orders of the others and four of the offsets bring every two lanes together.
    let others = [
        others,
        swap_lanes::<S, 2>(simd, others),
        swap_lanes::<S, 4>(simd, others),
        swap_lanes::<S, 6>(simd, others),
    ];
    let mut least = least_difference::<S, 0>(simd, offsets, others);
    least = least.min(least_difference::<S, 1>(simd, offsets, others));
    if S::u16s::LEN > 8 {
        least = least.min(least_difference::<S, 8>(simd, offsets, others));
        least = least.min(least_difference::<S, 9>(simd, offsets, others));
    }
    least.simd_eq(0).to_bitmask()
}

/// Zero for each offset that one of `others` has in the lane whose number differs by `FLIP`.
/// With masks in place of differences, the compiler would narrow and widen each of them.
#[inline(always)]
fn least_difference<S: Simd, const FLIP: usize>(
    simd: S,
    offsets: S::u16s,
    [a, b, c, d]: [S::u16s; 4],
) -> S::u16s {
    let moved = swap_lanes::<S, FLIP>(simd, offsets);
    let least = (moved ^ a).min(moved ^ b).min((moved ^ c).min(moved ^ d));
    swap_lanes::<S, FLIP>(simd, least)
}

/// Writes the offsets that `choose` gives a bit for, from a window on each list, and counts them. Those
/// past the last of `others` are kept if `keeps_rest`.
#[inline(always)]
fn keep_chosen<S: Simd>(
    simd: S,
    offsets: &[u16],
    mut others: Cursor,
    keeps_rest: bool,
    out: &mut [u16],
    choose: impl Fn(&Window<S>, &Window<S>) -> u64,
) -> usize {
    let mut padding = [0; MOST_LANES];
    let mut offsets = Cursor::new(offsets, &mut padding[..S::u16s::LEN]);
    let mut len = 0;
    while !offsets.is_done() && !others.is_done() {
        let own = offsets.window(simd);
        let other = others.window(simd);
        let end = offsets.pass(&own, other.last);
        others.pass(&other, own.last);
        let keep = choose(&own, &other) & lanes_between(own.settled, end);
        len += store_kept(simd, own.offsets, keep, &mut out[len..]);
    }
    if keeps_rest {
        out[len..][..offsets.rest().len()].copy_from_slice(offsets.rest());
        len += offsets.rest().len();
    }
    len
}

/// Writes the offsets that `others` has, or those that it lacks, and counts them. It is not empty.
#[inline(always)]
pub fn sift<S: Simd>(
    simd: S,
    offsets: &[u16],
    others: &[u16],
    keep_common: bool,
    out: &mut [u16],
) -> usize {
    let mut padding = [others[0]; MOST_LANES];
    let others = Cursor::new(others, &mut padding[..S::u16s::LEN]);
    let flip = if keep_common { 0 } else { u64::MAX };
    keep_chosen(
        simd,
        offsets,
        others,
        !keep_common,
        out,
        #[inline(always)]
        |own, other| match S::u16s::LEN {
            MOST_LANES => search_all(simd, own.offsets, other.offsets) ^ flip,
            _ => compare_all(simd, own.offsets, other.offsets) ^ flip,
        },
    )
}

/// Writes the offsets that come after an odd number of edges, or after an even one if `is_outside`, and
/// counts them.
#[inline(always)]
pub fn keep_within<S: Simd>(
    simd: S,
    offsets: &[u16],
    edges: &[u16],
    is_outside: bool,
    out: &mut [u16],
) -> usize {
    const ODD_LANE: u16 = lane_selector(0) ^ lane_selector(1);
    let keeps_rest = (edges.len() % 2 == 1) != is_outside;
    let mut padding = [0; MOST_LANES];
    let edges = Cursor::new(edges, &mut padding[..S::u16s::LEN]);
    // Every offset comes after the zeros that pad a short list of edges.
    let always_before = edges.next + usize::from(is_outside);
    let padded = edges.list;
    keep_chosen(
        simd,
        offsets,
        edges,
        keeps_rest,
        out,
        #[inline(always)]
        |own, other| {
            let found = locate_all(simd, own.offsets, other.offsets) ^ lane_selector(0);
            let is_odd_lane = (found & ODD_LANE).simd_eq(ODD_LANE).to_bitmask();
            let is_reached = own.offsets.simd_ge(padded[other.start]).to_bitmask();
            let is_odd_before = ((always_before + other.start) as u64 & 1).wrapping_neg();
            is_odd_before ^ is_odd_lane ^ is_reached
        },
    )
}

/// Writes the offsets of either list and counts them. Of those in both, it keeps up to two `copies`.
#[inline(always)]
pub fn merge<S: Simd>(simd: S, a: &[u16], b: &[u16], copies: u8, out: &mut [u16]) -> usize {
    let lanes = S::u16s::LEN;
    let [padding_a, padding_b] = &mut [[0; MOST_LANES]; 2];
    let mut a = Cursor::new(a, &mut padding_a[..lanes]);
    let mut b = Cursor::new(b, &mut padding_b[..lanes]);
    let mut len = 0;
    while !a.is_done() && !b.is_done() {
        let from_a = a.window(simd);
        let from_b = b.window(simd);
        // What is settled already sorts first.
        let start = from_a.settled + from_b.settled;
        let end = a.pass(&from_a, from_b.last) + b.pass(&from_b, from_a.last);
        let falling = from_b.offsets.reverse();
        let low = sort_bitonic(simd, from_a.offsets.min(falling));
        let high = sort_bitonic(simd, from_a.offsets.max(falling));
        let equals_next = low.simd_eq(low.slide::<1>(high)).to_bitmask()
            | high.simd_eq(high.slide::<1>(high)).to_bitmask() << lanes;
        let repeated = equals_next & lanes_between(start, end - 1);
        let dropped = match copies {
            0 => repeated | repeated << 1,
            1 => repeated,
            _ => 0,
        };
        let keep = lanes_between(start, end) & !dropped;
        len += store_kept(simd, low, keep, &mut out[len..]);
        len += store_kept(simd, high, keep >> lanes, &mut out[len..]);
    }
    for rest in [a.rest(), b.rest()] {
        out[len..][..rest.len()].copy_from_slice(rest);
        len += rest.len();
    }
    len
}
