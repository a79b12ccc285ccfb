//! Combining two masked pages as they are stored.
//!
//! Both are spread only over the places that either of them uses: first their masks, by the summaries,
//! and then their bytes, by those masks. So a vector holds what several lines of the pages would.

use fearless_simd::{prelude::*, u8x64};

use super::lines::{LINE, Packer, Unpacker, used_in};
use super::{CELLS, LineMask, Masked, Summary};
use crate::system::{deposit_bits, extract_bits};

/// Which marks the result has.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Pairing {
    Both,
    Either,
    OnlyFirst,
    OnlyOne,
}

/// A page's masks for the cells that either page uses, and then zeros.
#[repr(align(64))]
struct Masks([LineMask; (CELLS + LINE) / 8]);

impl Masks {
    const BLANK: Self = Self([[0; 8]; _]);

    /// Returns how many cells `either` has.
    #[inline(always)]
    fn spread<S: Simd>(&mut self, simd: S, page: Masked, either: &Summary) -> usize {
        let mut masks = Unpacker::new(simd, page.masks());
        let mut len = 0;
        for (stripe, (&own, &either)) in page.summary().iter().zip(either).enumerate() {
            page.prefetch_next(stripe);
            let [own, either] = [own, either].map(u64::from_le_bytes);
            let line = masks.next(extract_bits(simd, own, either));
            line.store_slice(&mut self.0.as_flattened_mut()[len..len + LINE]);
            len += either.count_ones() as usize;
        }
        len
    }
}

/// Writes the result, and returns its length.
#[inline(always)]
pub fn combine<S: Simd>(simd: S, pairing: Pairing, pages: [Masked; 2], words: &mut [u16]) -> usize {
    match pairing {
        Pairing::Both => combine_with::<S, true>(simd, pages, words, |a, b| a & b),
        Pairing::Either => combine_with::<S, false>(simd, pages, words, |a, b| a | b),
        Pairing::OnlyFirst => combine_with::<S, true>(simd, pages, words, |a, b| a & !b),
        Pairing::OnlyOne => combine_with::<S, true>(simd, pages, words, |a, b| a ^ b),
    }
}

/// `CLEARS` says whether `apply` can make zero of a byte that is in use.
#[inline(always)]
fn combine_with<S: Simd, const CLEARS: bool>(
    simd: S,
    [a, b]: [Masked; 2],
    words: &mut [u16],
    apply: impl Fn(u8x64<S>, u8x64<S>) -> u8x64<S>,
) -> usize {
    let mut summary = *a.summary();
    for (either, other) in (summary.as_flattened_mut().iter_mut()).zip(b.summary().as_flattened()) {
        *either |= other;
    }
    let [mut masks, mut other_masks] = [Masks::BLANK; 2];
    let cells = masks.spread(simd, a, &summary);
    other_masks.spread(simd, b, &summary);

    let mut merger = Merger::<S, _, CLEARS> {
        simd,
        sources: [
            Unpacker::new(simd, a.bytes()),
            Unpacker::new(simd, b.bytes()),
        ],
        apply,
        result: Packer::new(words),
    };
    let steps = masks.0.as_chunks_mut::<2>().0[..cells.div_ceil(16)].iter_mut();
    for (own, other) in steps.zip(other_masks.0.as_chunks::<2>().0) {
        let masks = [*own, *other].map(|masks| masks.map(u64::from_le_bytes));
        *own = merger.combine_sixteen(masks).map(u64::to_le_bytes);
    }
    let mut result = merger.result;
    let counts = result.end_bytes(simd);

    let mut masks = masks.0.as_flattened();
    for mask in &mut summary {
        let either = u64::from_le_bytes(*mask);
        let line = u8x64::from_slice(simd, &masks[..LINE]);
        let count = either.count_ones();
        masks = &masks[count as usize..];
        if CLEARS {
            let kept = used_in(line) & !u64::MAX.unbounded_shl(count);
            result.push(line, kept);
            *mask = deposit_bits(simd, kept, either).to_le_bytes();
        } else {
            result.push_first(line, count);
        }
    }
    result.end_masks(counts, &summary)
}

/// The bytes of both pages, on their way to the result.
struct Merger<'a, S: Simd, F, const CLEARS: bool> {
    simd: S,
    sources: [Unpacker<'a, S>; 2],
    apply: F,
    result: Packer<'a>,
}

impl<S: Simd, F: Fn(u8x64<S>, u8x64<S>) -> u8x64<S>, const CLEARS: bool> Merger<'_, S, F, CLEARS> {
    /// Takes both pages' masks of the next sixteen cells, and returns those of the result. The bytes
    /// in use mostly fit one vector.
    #[inline(always)]
    fn combine_sixteen(&mut self, [a, b]: [[u64; 2]; 2]) -> [u64; 2] {
        let simd = self.simd;
        let either = [a[0] | b[0], a[1] | b[1]];
        let counts = [either[0].count_ones(), either[1].count_ones()];
        let first = [a[0], b[0]].map(|own| extract_bits(simd, own, either[0]));
        let second = [a[1], b[1]].map(|own| extract_bits(simd, own, either[1]));
        let kept = if counts[0] + counts[1] < LINE as u32 {
            let places = [0, 1].map(|page| first[page] | second[page] << counts[0]);
            let kept = self.combine_line(places, counts[0] + counts[1]);
            [kept, kept >> counts[0]]
        } else {
            [
                self.combine_line(first, counts[0]),
                self.combine_line(second, counts[1]),
            ]
        };
        if CLEARS {
            [0, 1].map(|half| deposit_bits(simd, kept[half], either[half]))
        } else {
            either
        }
    }

    /// Combines the next `count` bytes that either page uses. `places` says which of them each one
    /// has, and the answer says the same of the result.
    #[inline(always)]
    fn combine_line(&mut self, places: [u64; 2], count: u32) -> u64 {
        let [a, b] = &mut self.sources;
        let line = (self.apply)(a.next(places[0]), b.next(places[1]));
        if CLEARS {
            let used = used_in(line);
            self.result.push(line, used);
            return used;
        }
        self.result.push_first(line, count);
        places[0] | places[1]
    }
}
