//! The runs of a page that lists its edges: counting them, intersecting them, and turning them into bytes.

use std::ops::Range;

use fearless_simd::dispatch;

use super::bits;
use crate::memory::{FRAME_BYTES, FrameBytes};
use crate::system::SIMD;
use crate::types::offsets::OffsetBuffer;

const PAGE_BITS: usize = 8 * FRAME_BYTES;
/// From this many edges on, a pass over the whole page costs less than painting long runs.
const WORTH_A_PASS: usize = 96;
/// Wherever it starts in a byte, a run of this many bits lies in the eight bytes from there on.
const SHORT_RUN: usize = 57;

type Bytes = [u8; FRAME_BYTES];

#[inline]
pub fn marked_runs(edges: &[u16]) -> impl Iterator<Item = Range<usize>> {
    let (pairs, last) = edges.as_chunks();
    let pairs = pairs.iter().map(|&[start, end]| start.into()..end.into());
    pairs.chain(last.iter().map(|&start| start.into()..PAGE_BITS))
}

/// Closed runs have under 65,536 bits together, so narrow lanes can add them up.
#[inline]
pub fn count_marked(edges: &[u16]) -> usize {
    let (pairs, last) = edges.as_chunks();
    let closed: u16 = pairs.iter().map(|[start, end]| end - start).sum();
    usize::from(closed)
        + last
            .first()
            .map_or(0, |&start| PAGE_BITS - usize::from(start))
}

pub fn marked_runs_within(
    edges: &[u16],
    range: Range<usize>,
) -> impl Iterator<Item = Range<usize>> {
    let passed = edges.partition_point(|&edge| usize::from(edge) <= range.start);
    marked_runs(&edges[passed & !1..])
        .take_while(move |run| run.start < range.end)
        .map(move |run| run.start.max(range.start)..run.end.min(range.end))
}

/// The edges of the bits that are set in both pages, found one at a time. `is_set` says how each page starts.
pub fn intersect([a, b]: [&[u16]; 2], mut is_set: [bool; 2], out: &mut OffsetBuffer) {
    out.fill(a.len() + b.len(), |out| {
        let [mut next_a, mut next_b, mut len] = [0; 3];
        while next_a < a.len() && next_b < b.len() {
            let was_set = is_set[0] & is_set[1];
            let edge = a[next_a].min(b[next_b]);
            let turns = [a[next_a] == edge, b[next_b] == edge];
            is_set = [is_set[0] ^ turns[0], is_set[1] ^ turns[1]];
            next_a += usize::from(turns[0]);
            next_b += usize::from(turns[1]);
            out[len] = edge;
            len += usize::from(was_set != is_set[0] & is_set[1]);
        }
        for (rest, counts) in [(&a[next_a..], is_set[1]), (&b[next_b..], is_set[0])] {
            if counts {
                out[len..][..rest.len()].copy_from_slice(rest);
                len += rest.len();
            }
        }
        len
    });
}

/// Overwrites a page with the runs between some edges, or with those outside them.
pub fn expand(edges: &[u16], inverted: bool, page: &mut Bytes) {
    page.fill(0);
    if is_worth_a_pass(edges, inverted) {
        toggle([edges], inverted, page)
    } else {
        paint_runs(edges, inverted, page, |word, mask| word | mask)
    }
}

/// Gives `apply` the words of a page, with masks of such runs. It may leave out masks that are zero.
#[inline(always)]
pub fn paint(edges: &[u16], inverted: bool, page: &mut Bytes, apply: impl Fn(u64, u64) -> u64) {
    if is_worth_a_pass(edges, inverted) {
        paint_odd([edges], inverted, page, apply)
    } else {
        paint_runs(edges, inverted, page, apply)
    }
}

/// The same for the bits that an odd number of lists mark, or for all others.
#[inline(always)]
pub fn paint_odd<'a>(
    lists: impl IntoIterator<Item = &'a [u16]>,
    inverted: bool,
    page: &mut Bytes,
    apply: impl Fn(u64, u64) -> u64,
) {
    let mut marks = FrameBytes::ZEROS;
    toggle(lists, inverted, &mut marks.0);
    dispatch!(*SIMD, _simd => {
        for (word, &mask) in page.as_chunks_mut().0.iter_mut().zip(marks.0.as_chunks().0) {
            *word = apply(u64::from_ne_bytes(*word), u64::from_ne_bytes(mask)).to_ne_bytes();
        }
    });
}

/// Whether the runs are many, and not nearly all short.
#[inline]
fn is_worth_a_pass(edges: &[u16], inverted: bool) -> bool {
    let painted = || count_marked(edges).abs_diff(if inverted { PAGE_BITS } else { 0 });
    edges.len() >= WORTH_A_PASS && painted() > edges.len() / 2 * (SHORT_RUN / 2)
}

/// Fills a page of zeros. Each edge inverts the rest of its word, and each word that then ends in a set
/// bit inverts all later ones.
#[inline(always)]
fn toggle<'a>(lists: impl IntoIterator<Item = &'a [u16]>, inverted: bool, page: &mut Bytes) {
    let words = page.as_chunks_mut::<8>().0;
    dispatch!(*SIMD, _simd => {
        for edges in lists {
            for &edge in edges {
                let word = &mut words[usize::from(edge / 64)];
                let mask = (u64::MAX >> (edge % 64)).to_be();
                *word = (u64::from_ne_bytes(*word) ^ mask).to_ne_bytes();
            }
        }
        let mut flip = u64::from(inverted).wrapping_neg();
        for word in words {
            let ends_set = word[7] & 1;
            *word = (u64::from_ne_bytes(*word) ^ flip).to_ne_bytes();
            flip ^= u64::from(ends_set).wrapping_neg();
        }
    });
}

#[inline(always)]
fn paint_runs(edges: &[u16], inverted: bool, page: &mut Bytes, apply: impl Fn(u64, u64) -> u64) {
    let (before, edges) = match edges {
        _ if !inverted => (0, edges),
        [] => (PAGE_BITS, edges),
        [first, later @ ..] => ((*first).into(), later),
    };
    let apply_to_byte = |byte: u8, mask: u8| apply(byte.into(), mask.into()) as u8;
    if before > 0 {
        bits::paint(page, 0..before, apply_to_byte);
    }
    dispatch!(*SIMD, _simd => marked_runs(edges).for_each(
        #[inline(always)]
        |run| match page[run.start / 8..].first_chunk_mut() {
            Some(word) if run.end - run.start <= SHORT_RUN => {
                let mask = !(u64::MAX >> (run.end - run.start)) >> (run.start % 8);
                *word = apply(u64::from_ne_bytes(*word), mask.to_be()).to_ne_bytes();
            }
            _ => bits::paint(page, run, apply_to_byte),
        }
    ));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scalar_expand(edges: &[u16], inverted: bool) -> Bytes {
        let mut page = [0; FRAME_BYTES];
        for offset in 0..PAGE_BITS {
            let passed = edges.partition_point(|&edge| usize::from(edge) <= offset);
            if (passed % 2 == 1) != inverted {
                page[offset / 8] |= bits::mask(offset);
            }
        }
        page
    }

    #[test]
    fn expanding_and_painting_agree_with_their_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut before = (Vec::new(), [0; FRAME_BYTES]);
        for _ in 0..200 {
            let longest = [0; 2].map(|_| 1 << rng.u8(..17));
            let mut lengths = longest.into_iter().cycle().map(|most| rng.usize(1..=most));
            let first = lengths.next().map(|length| length - 1);
            let places = std::iter::successors(first, |at| Some(at + lengths.next()?));
            let edges: Vec<u16> = places.map_while(|at| at.try_into().ok()).collect();
            let inverted = rng.bool();
            let expected = scalar_expand(&edges, inverted);
            let combined = |apply: fn(u8, u8) -> u8| -> Bytes {
                std::array::from_fn(|at| apply(before.1[at], expected[at]))
            };

            let mut page = before.1;
            expand(&edges, inverted, &mut page);
            assert!(page == expected);
            page = before.1;
            paint(&edges, inverted, &mut page, |word, mask| word & !mask);
            assert!(page == combined(|byte, mask| byte & !mask));
            page.fill(0);
            let lists = [&edges[..], &before.0];
            paint_odd(lists, inverted, &mut page, |word, mask| word | mask);
            assert!(page == combined(|byte, mask| byte ^ mask));

            let marks = scalar_expand(&edges, false);
            let marked: u32 = marks.iter().map(|byte| byte.count_ones()).sum();
            assert_eq!(count_marked(&edges), marked as usize);
            before = (edges, marks);
        }
    }
}
