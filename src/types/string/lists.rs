//! Scalar loops over lists of offsets and edges. None of them branches on the data.

use crate::types::offsets::OffsetBuffer;

/// Below this many, comparison sorting beats clearing the counters of a radix sort.
const WORTH_RADIX: usize = 48;

/// The edges of the bits that are set in both pages. `is_set` says how each page starts.
pub fn intersect_edges([a, b]: [&[u16]; 2], mut is_set: [bool; 2], out: &mut OffsetBuffer) {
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

/// Keeps the offsets that lie in a page's runs of set bits.
pub fn keep_within(offsets: &[u16], edges: &[u16], starts_set: bool, out: &mut OffsetBuffer) {
    out.fill(offsets.len(), |out| {
        let [mut next, mut passed, mut kept] = [0; 3];
        while let Some(&offset) = offsets.get(next) {
            let is_behind = edges.get(passed).is_some_and(|&edge| edge <= offset);
            out[kept] = offset;
            kept += usize::from(!is_behind & ((passed % 2 == 1) != starts_set));
            next += usize::from(!is_behind);
            passed += usize::from(is_behind);
        }
        kept
    });
}

/// Keeps the words that `keep` accepts, by how many lists have them.
#[inline]
pub fn sort_and_keep<'a>(
    lists: impl Iterator<Item = &'a [u16]> + Clone,
    keep: impl Fn(usize) -> bool,
    spare: &mut OffsetBuffer,
    out: &mut OffsetBuffer,
) {
    let total = lists.clone().map(<[u16]>::len).sum();
    out.fill(total, |out| {
        let words = &mut out[..total];
        let mut filled = 0;
        for list in lists {
            words[filled..][..list.len()].copy_from_slice(list);
            filled += list.len();
        }
        spare.fill(total, |spare| {
            sort(words, &mut spare[..total]);
            0
        });
        let mut kept = 0;
        let mut votes = 0;
        for at in 0..total {
            let word = words[at];
            let is_last = words.get(at + 1) != Some(&word);
            words[kept] = word;
            kept += usize::from(is_last & keep(votes + 1));
            votes = if is_last { 0 } else { votes + 1 };
        }
        kept
    });
}

/// A radix sort, by low byte and then by high byte.
fn sort(words: &mut [u16], spare: &mut [u16]) {
    if words.len() < WORTH_RADIX {
        return words.sort_unstable();
    }
    // The counters of both bytes share a word, so that one running sum serves both.
    let mut starts = [0u32; 256];
    for [low, high] in words.iter().map(|word| word.to_le_bytes()) {
        starts[usize::from(low)] += 1;
        starts[usize::from(high)] += 1 << 16;
    }
    starts
        .iter_mut()
        .fold(0, |sum, start| sum + std::mem::replace(start, sum));
    let mut scatter = |from: &[u16], to: &mut [u16], byte: usize| {
        for &word in from {
            let start = &mut starts[usize::from(word.to_le_bytes()[byte])];
            to[usize::from((*start >> (16 * byte)) as u16)] = word;
            *start += 1 << (16 * byte);
        }
    };
    scatter(words, spare, 0);
    scatter(spare, words, 1);
}
