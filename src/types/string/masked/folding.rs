//! Folding any number of masked pages into a frame, a few in each pass.

use fearless_simd::dispatch;

use super::Masked;
use super::lines::{self, LineMasks, Start};
use crate::memory::FrameBytes;
use crate::system::SIMD;
use crate::types::string::kernels::Fold;

/// Folds pages into a frame, or their negations if `inverted`. If there are any, it counts the set bits,
/// and the frame is the `start` from then on.
pub fn fold(
    operator: Fold,
    pages: &[Masked],
    inverted: bool,
    start: &mut Start,
    frame: &mut FrameBytes,
) -> Option<usize> {
    /// The places in so many pages still fit the registers.
    const PER_PASS: usize = 3;
    let (passes, rest) = pages.as_chunks::<PER_PASS>();
    let (pair, rest) = rest.as_chunks::<2>();
    let counts = [
        fold_passes(operator, passes, inverted, start, frame),
        fold_passes(operator, pair, inverted, start, frame),
        fold_passes::<1>(operator, rest.as_chunks().0, inverted, start, frame),
    ];
    counts.into_iter().flatten().last()
}

fn fold_passes<const N: usize>(
    operator: Fold,
    passes: &[[Masked; N]],
    inverted: bool,
    start: &mut Start,
    frame: &mut FrameBytes,
) -> Option<usize> {
    if passes.is_empty() {
        return None;
    }
    let mut ones = 0;
    let masks = &mut [LineMasks::BLANK; N];
    let out = &mut frame.0;
    dispatch!(*SIMD, simd => for &pages in passes {
        let start = std::mem::take(start);
        ones = match (operator, inverted) {
            (Fold::And, false) => lines::fold(simd, pages, masks, start, out, |a, b| a & b),
            (Fold::And, true) => lines::fold(simd, pages, masks, start, out, |a, b| a & !b),
            (Fold::Or, false) => lines::fold(simd, pages, masks, start, out, |a, b| a | b),
            (Fold::Or, true) => lines::fold(simd, pages, masks, start, out, |a, b| a | !b),
            (Fold::Xor, false) => lines::fold(simd, pages, masks, start, out, |a, b| a ^ b),
            (Fold::Xor, true) => lines::fold(simd, pages, masks, start, out, |a, b| a ^ !b),
        };
    });
    Some(ones)
}
