//! Combining a masked page with a dense one in one pass.

use fearless_simd::{prelude::*, u8x64, u64x8};

use super::Masked;
use super::lines::{LINE, LineMasks, STRIPE, Unpacker, expand, pack_lines};
use crate::memory::{FrameBytes, prefetch};
use crate::types::string::kernels::{LANES, READ_AHEAD_WORDS, Source, store, stream_source};

/// Writes a page of the marks that `dense` has too, and returns its length.
#[inline(always)]
pub fn keep<S: Simd>(simd: S, page: Masked, dense: Source, words: &mut [u16]) -> usize {
    let mut masks = LineMasks::BLANK;
    masks.expand(simd, page);
    let mut bytes = Unpacker::new(simd, page.bytes());
    pack_lines(
        simd,
        words,
        #[inline(always)]
        |number| {
            if number % STRIPE == 0 {
                page.prefetch_next(number / STRIPE);
            }
            let kept: u8x64<S> = stream_source(simd, dense, number * LANES).bitcast();
            bytes.next_few(masks.get(number)) & kept
        },
    )
}

/// Fills a frame with what `apply` makes of the dense lines and the marks, and counts its set bits.
#[inline(always)]
pub fn fill<S: Simd>(
    simd: S,
    page: Masked,
    dense: Source,
    out: &mut FrameBytes,
    apply: impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
) -> usize {
    let mut ones = u64x8::splat(simd, 0);
    expand(
        simd,
        [page],
        &mut [LineMasks::BLANK],
        #[inline(always)]
        |number, [marks]| {
            prefetch(
                out.0
                    .as_ptr()
                    .wrapping_add(number * LINE + 8 * READ_AHEAD_WORDS),
            );
            let line = apply(stream_source(simd, dense, number * LANES), marks.bitcast());
            ones += line.count_ones();
            store(line, out, number * LANES);
        },
    );
    ones.reduce_sum() as usize
}
