//! The loops over dense pages, compiled for each instruction set and chosen at run time.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{dispatch, prelude::*, u8x64, u64x8};

use crate::memory::{FRAME_BYTES, FrameBytes, prefetch, stream_lines};
use crate::system::SIMD;

/// Words in a vector, which is also one cache line.
pub(super) const LANES: usize = 8;
pub(super) const FRAME_WORDS: usize = FRAME_BYTES / 8;
/// Sources read in one pass. Fewer leave the memory bus idle; more outrun the CPU's prefetcher.
pub const SOURCES_PER_PASS: usize = 8;
/// Lines read from one source before the next, which spreads the cost of going from one to another.
const LINES_PER_STEP: usize = 4;
/// The CPU's own prefetcher stops at each 4 KiB boundary. A bitmap's frames usually follow one
/// another, so reading ahead past the end of one warms the next.
pub(super) const READ_AHEAD_WORDS: usize = 128;

#[derive(Clone, Copy, Debug)]
pub enum Fold {
    And,
    Or,
    Xor,
}

impl Fold {
    /// The one that leaves any other as it is.
    #[inline(always)]
    pub fn neutral_byte(self) -> u8 {
        match self {
            Self::And => u8::MAX,
            Self::Or | Self::Xor => 0,
        }
    }

    /// Whether a result with so many set bits stays as it is.
    #[inline(always)]
    pub fn is_settled(self, ones: usize) -> bool {
        match self {
            Self::And => ones == 0,
            Self::Or => ones == 8 * FRAME_BYTES,
            Self::Xor => false,
        }
    }
}

/// A page's bytes, and whether to invert them as they are read.
pub type Source<'a> = (&'a [u8; FRAME_BYTES], bool);

pub fn count(bytes: &[u8]) -> u64 {
    let (head, lines, tail) = bytemuck::pod_align_to::<u8, [u64; LANES]>(bytes);
    let edges: u32 = head.iter().chain(tail).map(|byte| byte.count_ones()).sum();
    if lines.is_empty() {
        return edges.into();
    }
    u64::from(edges) + dispatch!(*SIMD, simd => count_lines(simd, lines))
}

/// Counting costs nothing while the copy waits for memory.
pub fn copy_and_count(bytes: &[u8; FRAME_BYTES], out: &mut FrameBytes) -> usize {
    dispatch!(*SIMD, simd => {
        let mut ones = u64x8::splat(simd, 0);
        for (line, out) in bytes.as_chunks::<64>().0.iter().zip(out.0.as_chunks_mut::<64>().0) {
            prefetch(out.as_ptr().wrapping_add(READ_AHEAD_WORDS * 8));
            let line = u8x64::from_slice(simd, line);
            line.store_slice(out);
            ones += line.bitcast::<u64x8<_>>().count_ones();
        }
        ones.reduce_sum() as usize
    })
}

/// The bits of a byte that differ from the bit before them.
#[inline(always)]
fn edges_in_byte(before: u8, byte: u8) -> u8 {
    byte ^ (byte >> 1 | before << 7)
}

/// The bits that differ from the bit before them. Counting may stop once it has passed `limit`.
pub fn count_edges(bytes: &[u8], limit: usize) -> usize {
    /// Lines between looks at the limit.
    const STRIDE: usize = 16;
    let (lines, rest) = bytes.as_chunks::<64>();
    let mut before = lines.last().map_or(0, |line| line[63]);
    let mut edges = 0;
    for &byte in rest {
        edges += edges_in_byte(before, byte).count_ones() as usize;
        before = byte;
    }
    let Some((first, later)) = lines.split_first() else {
        return edges;
    };
    let mut before_first = [0; 64];
    before_first[1..].copy_from_slice(&first[..63]);
    let before_later = bytes[63..].as_chunks().0;
    dispatch!(*SIMD, simd => {
        let mut counts = count_line_edges(simd, &before_first, first);
        for (befores, lines) in before_later.chunks(STRIDE).zip(later.chunks(STRIDE)) {
            for (before, line) in befores.iter().zip(lines) {
                counts += count_line_edges(simd, before, line);
            }
            if edges + counts.reduce_sum() as usize > limit {
                break;
            }
        }
        edges + counts.reduce_sum() as usize
    })
}

/// The same for each word of a line. `before` starts a byte earlier.
#[inline(always)]
fn count_line_edges<S: Simd>(simd: S, before: &[u8; 64], line: &[u8; 64]) -> u64x8<S> {
    const FIRST_BITS: u64 = u64::from_ne_bytes([0x80; 8]);
    let before: u64x8<S> = u8x64::from_slice(simd, before).bitcast();
    let line: u64x8<S> = u8x64::from_slice(simd, line).bitcast();
    (line ^ (line >> 1 & !FIRST_BITS | before << 7 & FIRST_BITS)).count_ones()
}

/// A frame with a set bit for each bit that differs from the one before it.
pub fn edges(bytes: &[u8; FRAME_BYTES]) -> FrameBytes {
    let mut result = FrameBytes::ZEROS;
    mark_edges(bytes, false, &mut result.0);
    result
}

/// The same for any bytes, in as many others.
pub fn mark_edges(bytes: &[u8], follows_set_bit: bool, marks: &mut [u8]) {
    let ([first, later @ ..], [first_mark, later_marks @ ..]) = (bytes, marks) else {
        return;
    };
    *first_mark = edges_in_byte(follows_set_bit.into(), *first);
    dispatch!(*SIMD, _simd => {
        for (mark, (&before, &byte)) in later_marks.iter_mut().zip(bytes.iter().zip(later)) {
            *mark = edges_in_byte(before, byte);
        }
    });
}

/// The bits that are set in both.
pub fn count_common([a, b]: [Source; 2]) -> usize {
    dispatch!(*SIMD, simd => {
        let mut ones = u64x8::splat(simd, 0);
        for at in (0..FRAME_WORDS).step_by(LANES) {
            ones += (stream_source(simd, a, at) & stream_source(simd, b, at)).count_ones();
        }
        ones.reduce_sum() as usize
    })
}

/// Folds one or more sources into `result`, and counts its set bits while it waits for memory. Later
/// sources are not read once they can change nothing.
pub fn fold(operator: Fold, sources: &[Source], result: &mut FrameBytes) -> usize {
    dispatch!(*SIMD, simd => match operator {
        Fold::And => fold_with(simd, sources, result,  operator, |a, b| a & b),
        Fold::Or => fold_with(simd, sources, result,  operator, |a, b| a | b),
        Fold::Xor => fold_with(simd, sources, result,  operator, |a, b| a ^ b),
    })
}

/// As [`fold`] in one pass, for a result that goes straight to memory. That saves reading its frame.
pub fn fold_past_cache(operator: Fold, sources: &[Source], result: &mut FrameBytes) -> usize {
    dispatch!(*SIMD, simd => match operator {
        Fold::And => fold_past_cache_with(simd, sources, result, |a, b| a & b),
        Fold::Or => fold_past_cache_with(simd, sources, result, |a, b| a | b),
        Fold::Xor => fold_past_cache_with(simd, sources, result, |a, b| a ^ b),
    })
}

#[inline(always)]
fn fold_past_cache_with<S: Simd>(
    simd: S,
    sources: &[Source],
    result: &mut FrameBytes,
    apply: impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
) -> usize {
    /// Seeing that a page has no runs seldom takes more than these.
    const CACHED_LINES: usize = 17;
    let mut ones = u64x8::splat(simd, 0);
    for line in result.0.as_chunks::<64>().0.iter().take(CACHED_LINES) {
        prefetch(line.as_ptr().wrapping_add(FRAME_BYTES));
    }
    stream_lines(
        result,
        CACHED_LINES,
        #[inline(always)]
        |number| {
            let mut line = stream_source(simd, sources[0], number * LANES);
            for &source in &sources[1..] {
                line = apply(line, stream_source(simd, source, number * LANES));
            }
            ones += line.count_ones();
            line.into()
        },
    );
    ones.reduce_sum() as usize
}

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, frame: &FrameBytes, at: usize) -> u64x8<S> {
    u64x8::from_slice(simd, &cast_slice(&frame.0)[at..at + LANES])
}

#[inline(always)]
pub(super) fn stream<S: Simd>(simd: S, page: &[u8; FRAME_BYTES], at: usize) -> u64x8<S> {
    prefetch(page.as_ptr().wrapping_add((at + READ_AHEAD_WORDS) * 8));
    u8x64::from_slice(simd, &page[at * 8..][..LANES * 8]).bitcast()
}

#[inline(always)]
pub(super) fn stream_source<S: Simd>(simd: S, (frame, inverted): Source, at: usize) -> u64x8<S> {
    stream(simd, frame, at) ^ u64::from(inverted).wrapping_neg()
}

#[inline(always)]
pub(super) fn store<S: Simd>(vector: u64x8<S>, frame: &mut FrameBytes, at: usize) {
    vector.store_slice(&mut cast_slice_mut(&mut frame.0)[at..at + LANES]);
}

#[inline(always)]
fn count_lines<S: Simd>(simd: S, lines: &[[u64; LANES]]) -> u64 {
    let mut ones = u64x8::splat(simd, 0);
    for line in lines {
        ones += u64x8::from_slice(simd, line).count_ones();
    }
    ones.reduce_sum()
}

/// `apply` is what the operator does to a vector.
#[inline(always)]
fn fold_with<S: Simd>(
    simd: S,
    sources: &[Source],
    result: &mut FrameBytes,
    operator: Fold,
    apply: impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
) -> usize {
    if sources.iter().any(|&(_, inverted)| inverted) {
        fold_lines(
            simd,
            sources,
            result,
            operator,
            apply,
            #[inline(always)]
            |source, at| stream_source(simd, source, at),
        )
    } else if let &[a, b] = sources {
        // With a known count there is no loop over the sources.
        fold_lines(
            simd,
            &[a, b],
            result,
            operator,
            apply,
            #[inline(always)]
            |(frame, _), at| stream(simd, frame, at),
        )
    } else {
        fold_lines(
            simd,
            sources,
            result,
            operator,
            apply,
            #[inline(always)]
            |(frame, _), at| stream(simd, frame, at),
        )
    }
}

#[inline(always)]
fn fold_lines<S: Simd>(
    simd: S,
    sources: &[Source],
    result: &mut FrameBytes,
    operator: Fold,
    apply: impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
    read: impl Fn(Source, usize) -> u64x8<S>,
) -> usize {
    let mut count = 0;
    for (done, pass) in sources.chunks(SOURCES_PER_PASS).enumerate() {
        let mut ones = u64x8::splat(simd, 0);
        for start in (0..FRAME_WORDS).step_by(LINES_PER_STEP * LANES) {
            let places: [_; LINES_PER_STEP] = std::array::from_fn(|line| start + line * LANES);
            let mut lines = [u64x8::splat(simd, 0); LINES_PER_STEP];
            for (line, at) in lines.iter_mut().zip(places) {
                *line = read(pass[0], at);
            }
            for &source in &pass[1..] {
                for (line, at) in lines.iter_mut().zip(places) {
                    *line = apply(*line, read(source, at));
                }
            }
            for (mut line, at) in lines.into_iter().zip(places) {
                if done == 0 {
                    prefetch(result.0.as_ptr().wrapping_add((at + READ_AHEAD_WORDS) * 8));
                } else {
                    line = apply(line, load(simd, result, at));
                }
                ones += line.count_ones();
                store(line, result, at);
            }
        }
        count = ones.reduce_sum() as usize;
        if operator.is_settled(count) {
            break;
        }
    }
    count
}

#[cfg(test)]
pub(super) mod tests {
    use super::super::bits;
    use super::*;

    pub fn frames(count: usize) -> Vec<FrameBytes> {
        let mut rng = fastrand::Rng::with_seed(count as u64);
        (0..count)
            .map(|_| FrameBytes(std::array::from_fn(|_| rng.u8(..) & rng.u8(..))))
            .collect()
    }

    fn scalar_count(bytes: &[u8]) -> u32 {
        bytes.iter().map(|byte| byte.count_ones()).sum()
    }

    #[test]
    fn counting_agrees_with_its_scalar_twin_at_every_alignment() {
        let bytes = &frames(1)[0].0;
        for (start, len) in
            (0..70).flat_map(|start| [0, 1, 63, 64, 200, 8000].map(|len| (start, len)))
        {
            let slice = &bytes[start..start + len];
            assert_eq!(count(slice), u64::from(scalar_count(slice)));
        }
    }

    #[test]
    fn counting_edges_agrees_with_its_scalar_twin_at_every_length() {
        let bytes = &frames(1)[0].0;
        for len in (0..200).chain([1087, 1088, 1089, 5000]) {
            let bit = |offset: usize| bits::get(bytes, offset);
            let is_edge = |&offset: &usize| bit(offset) != offset.checked_sub(1).is_some_and(bit);
            let edges = (0..8 * len).filter(is_edge).count();
            assert_eq!(count_edges(&bytes[..len], edges), edges);
            let passed = count_edges(&bytes[..len], edges / 3);
            assert!(((edges / 3 + 1).min(edges)..=edges).contains(&passed));
        }
    }

    #[test]
    fn copying_and_counting_agrees_with_its_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        let bytes = std::array::from_fn(|_| rng.u8(..));
        let mut copy = FrameBytes::ONES;
        let ones = copy_and_count(&bytes, &mut copy);
        assert_eq!(
            ones as u32,
            bytes.iter().map(|byte| byte.count_ones()).sum::<u32>()
        );
        assert_eq!(copy.0, bytes);
    }

    #[test]
    fn folding_agrees_with_its_scalar_twin() {
        for operator in [Fold::And, Fold::Or, Fold::Xor] {
            let scalar = |a: u8, b: u8| match operator {
                Fold::And => a & b,
                Fold::Or => a | b,
                Fold::Xor => a ^ b,
            };
            for (count, inverts) in [1, 2, 8, 9, 19]
                .into_iter()
                .flat_map(|count| [(count, false), (count, true)])
            {
                let frames = frames(count);
                let sources: Vec<Source> = frames
                    .iter()
                    .map(|frame| &frame.0)
                    .zip([inverts, false, inverts].into_iter().cycle())
                    .collect();
                let byte = |at: usize| {
                    let bytes = sources
                        .iter()
                        .map(|&(frame, inverted)| if inverted { !frame[at] } else { frame[at] });
                    bytes.reduce(scalar).unwrap()
                };
                let expected = FrameBytes(std::array::from_fn(byte));
                for fold in [fold, fold_past_cache] {
                    let mut result = FrameBytes::ONES;
                    let ones = fold(operator, &sources, &mut result);
                    assert_eq!(result, expected);
                    assert_eq!(ones, scalar_count(&expected.0) as usize);
                }
                if let (Fold::And, &[a, b]) = (operator, &sources[..]) {
                    assert_eq!(count_common([a, b]), scalar_count(&expected.0) as usize);
                }
            }
        }
    }

    #[test]
    fn finding_edges_agrees_with_its_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        for one_in in [1, 2, 30, 2000, 100_000] {
            let mut frame = FrameBytes::ZEROS;
            for offset in (0..8 * FRAME_BYTES).filter(|_| rng.u32(..one_in) == 0) {
                frame.0[offset / 8] |= bits::mask(offset);
            }
            let bit = |offset: u16| bits::get(&frame.0, offset.into());
            let is_edge = |&offset: &u16| bit(offset) != offset.checked_sub(1).is_some_and(bit);
            let expected: Vec<u16> = (0..=u16::MAX).filter(is_edge).collect();
            let edges = edges(&frame.0);
            let found = (0..=u16::MAX).filter(|&offset| bits::get(&edges.0, offset.into()));
            assert_eq!(count_edges(&frame.0, usize::MAX), expected.len());
            assert!(found.eq(expected));
        }
    }
}
