//! The runs of a page that lists its edges: counting them, intersecting them, and finding them in bytes.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::bits;
use super::kernels;
use super::listed::indices;
use crate::memory::FRAME_BYTES;
use crate::types::offsets::OffsetBuffer;

const PAGE_BITS: usize = 8 * FRAME_BYTES;
/// From this many edges on, vectors go through the bytes sooner than a loop finds each.
const WORTH_EXTRACTING: usize = 56;

/// No page keeps a list of more.
type PartEdges = ArrayVec<u16, 1024>;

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

/// The marked bits in a range.
pub fn count_within(edges: &[u16], range: Range<usize>) -> usize {
    let inside = indices(edges, range.clone());
    let marked_before = |passed: usize, at: usize| {
        // An open run is counted up to the end of the page.
        count_marked(&edges[inside.start & !1..passed]) - passed % 2 * (PAGE_BITS - at)
    };
    marked_before(inside.end, range.end) - marked_before(inside.start, range.start)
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

/// The edges that a page has in and around some bytes at `start`, unless those are very many.
/// `neighbours` says whether the bits on either side are set, and `likely` is a guess at the count.
pub fn try_list_part(
    start: usize,
    bytes: &[u8],
    neighbours: [bool; 2],
    likely: usize,
) -> Option<PartEdges> {
    let [follows_set_bit, precedes_set_bit] = neighbours;
    let (first, end) = (8 * start, 8 * (start + bytes.len()));
    let mut edges = PartEdges::new();
    if likely < WORTH_EXTRACTING {
        bits::try_each_edge(bytes, follows_set_bit, |edge| {
            edges.try_push((first + edge) as u16).ok()
        })?;
    } else {
        let mut marks = vec![0; bytes.len()];
        kernels::mark_edges(bytes, follows_set_bit, &mut marks);
        let count = kernels::count(&marks) as usize;
        if count > edges.capacity() {
            return None;
        }
        let mut list = OffsetBuffer::default();
        list.extract_part(start, &marks, false, count);
        edges.try_extend_from_slice(&list).ok()?;
    }
    let ends_set = follows_set_bit != (edges.len() % 2 == 1);
    if end < PAGE_BITS && ends_set != precedes_set_bit {
        edges.try_push(end as u16).ok()?;
    }
    Some(edges)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn random_edges(rng: &mut fastrand::Rng) -> Vec<u16> {
        let longest = [0; 2].map(|_| 1 << rng.u8(..17));
        let mut lengths = longest.into_iter().cycle().map(|most| rng.usize(1..=most));
        let first = lengths.next().map(|length| length - 1);
        let places = std::iter::successors(first, |at| Some(at + lengths.next()?));
        places.map_while(|at| at.try_into().ok()).collect()
    }

    pub fn scalar_expand(edges: &[u16], inverted: bool) -> [u8; FRAME_BYTES] {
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
    fn counting_and_listing_agree_with_their_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let edges = random_edges(&mut rng);
            let marks = scalar_expand(&edges, false);
            let marked: u32 = marks.iter().map(|byte| byte.count_ones()).sum();
            assert_eq!(count_marked(&edges), marked as usize);
            let mut bounds =
                [0, PAGE_BITS, rng.usize(..PAGE_BITS), rng.usize(..PAGE_BITS)].to_vec();
            bounds.extend(rng.choice(&edges).map(|&edge| usize::from(edge)));
            bounds.sort_unstable();
            for &[start, end] in bounds.array_windows() {
                let expected = bits::count(&marks, start..end) as usize;
                assert_eq!(count_within(&edges, start..end), expected);
            }

            let start = rng.usize(..FRAME_BYTES);
            let bytes = &marks[start..][..rng.usize(..=FRAME_BYTES - start) >> rng.u8(..10)];
            let (first, end) = (8 * start, 8 * (start + bytes.len()));
            let neighbours = [first.wrapping_sub(1), end].map(|at| bits::get(&marks, at));
            let is_inside = |edge: &u16| (first..=end).contains(&usize::from(*edge));
            let inside: Vec<u16> = edges.iter().copied().filter(is_inside).collect();
            for likely in [0, WORTH_EXTRACTING] {
                let listed = try_list_part(start, bytes, neighbours, likely);
                assert_eq!(listed, PartEdges::try_from(&inside[..]).ok());
            }
        }
    }
}
