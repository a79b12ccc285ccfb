//! Loops over lists of offsets and edges, which seldom branch on the data.

use fearless_simd::{dispatch, prelude::*, u8x64};

use super::page::PAGE_BITS;
use crate::system::SIMD;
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

/// A page of bits, and a byte for each of its words that has any. All are zero between uses.
pub struct Sieve {
    words: [u64; PAGE_BITS / 64],
    used: [u8; PAGE_BITS / 64],
}

impl Default for Sieve {
    fn default() -> Self {
        Self {
            words: [0; _],
            used: [0; _],
        }
    }
}

impl Sieve {
    /// The offsets in any of several short lists, which are not empty and have `total` together.
    pub fn unite<'a>(
        &mut self,
        lists: impl Iterator<Item = &'a [u16]>,
        total: usize,
        out: &mut OffsetBuffer,
    ) {
        /// Copying a multiple of this many spares a guess at a list's length.
        const STEP: usize = 12;
        out.fill(total + STEP, |all| {
            let mut len = 0;
            for list in lists {
                for part in list.chunks(STEP) {
                    for (position, slot) in all[len..][..STEP].iter_mut().enumerate() {
                        *slot = part[position.min(part.len() - 1)];
                    }
                    len += part.len();
                }
            }
            len
        });
        for offset in out.iter().map(|&offset| usize::from(offset)) {
            self.words[offset / 64] |= 1 << (offset % 64);
            self.used[offset / 64] = u8::MAX;
        }
        out.fill(total, |out| {
            dispatch!(*SIMD, simd => {
                let mut len = 0;
                for (number, line) in self.used.as_chunks_mut::<64>().0.iter_mut().enumerate() {
                    let mut used = u8x64::from_slice(simd, line).simd_ne(0).to_bitmask();
                    *line = [0; 64];
                    while used != 0 {
                        let index = number * 64 + used.trailing_zeros() as usize;
                        used &= used - 1;
                        let mut word = std::mem::take(&mut self.words[index]);
                        // Few words have more than two bits, so two are written whether or not they count.
                        while word != 0 {
                            for _ in 0..2 {
                                out[len] = (index * 64) as u16 | word.trailing_zeros() as u16;
                                len += usize::from(word != 0);
                                word &= word.wrapping_sub(1);
                            }
                        }
                    }
                }
                len
            })
        });
    }
}

/// The first and the last offsets of any number of runs.
#[derive(Default)]
pub struct Runs {
    firsts: Vec<u16>,
    lasts: Vec<u16>,
    spare: Vec<u16>,
}

impl Runs {
    /// Adds the runs between a page's edges, or those outside them.
    #[inline]
    pub fn add(&mut self, mut edges: &[u16], is_outside: bool) {
        if is_outside {
            let end = edges.split_off_first().copied();
            if end != Some(0) {
                self.firsts.push(0);
                self.lasts.push(end.unwrap_or(0).wrapping_sub(1));
            }
        }
        let (pairs, open) = edges.as_chunks::<2>();
        self.firsts.extend(pairs.iter().map(|[first, _]| first));
        self.lasts.extend(pairs.iter().map(|[_, end]| end - 1));
        if let &[first] = open {
            self.firsts.push(first);
            self.lasts.push(u16::MAX);
        }
    }

    /// The edges of their union. With both lists sorted, it has a gap wherever a last offset falls
    /// short of the next first one.
    pub fn unite(&mut self, out: &mut OffsetBuffer) {
        self.spare.resize(self.firsts.len(), 0);
        sort(&mut self.firsts, &mut self.spare);
        sort(&mut self.lasts, &mut self.spare);
        out.fill(2 * self.firsts.len(), |out| {
            let (Some(&first), Some(&last)) = (self.firsts.first(), self.lasts.last()) else {
                return 0;
            };
            out[0] = first;
            let mut len = 1;
            for (&last, &next) in self.lasts.iter().zip(&self.firsts[1..]) {
                out[len] = last.wrapping_add(1);
                out[len + 1] = next;
                len += 2 * usize::from(u32::from(last) + 1 < u32::from(next));
            }
            out[len] = last.wrapping_add(1);
            len + usize::from(last < u16::MAX)
        });
        self.firsts.clear();
        self.lasts.clear();
    }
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
