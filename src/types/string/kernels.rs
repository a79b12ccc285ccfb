//! The loops over dense pages, compiled for each instruction set and chosen at run time.

use std::sync::LazyLock;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, dispatch, prelude::*, u64x8};

use crate::memory::{FRAME_BYTES, FrameBytes, prefetch};

static LEVEL: LazyLock<Level> = LazyLock::new(Level::new);

/// Words in a vector, which is also one cache line.
const LANES: usize = 8;
const FRAME_WORDS: usize = FRAME_BYTES / 8;
/// Sources read in one pass. Fewer leave the memory bus idle; more outrun the CPU's prefetcher.
const SOURCES_PER_PASS: usize = 8;
/// The CPU's own prefetcher stops at each 4 KiB boundary. A bitmap's frames usually follow one
/// another, so reading ahead past the end of one warms the next.
const READ_AHEAD_WORDS: usize = 128;

#[derive(Clone, Copy, Debug)]
pub enum Fold {
    And,
    Or,
    Xor,
    /// The bits of the first source that no other has.
    AndNot,
}

/// Which bits to keep, by how many sources have them.
#[derive(Clone, Copy, Debug)]
pub enum Quorum {
    Exactly(usize),
    AtLeast(usize),
}

pub fn count(bytes: &[u8]) -> u64 {
    let (head, lines, tail) = bytemuck::pod_align_to::<u8, [u64; LANES]>(bytes);
    let edges: u32 = head.iter().chain(tail).map(|byte| byte.count_ones()).sum();
    if lines.is_empty() {
        return edges.into();
    }
    u64::from(edges) + dispatch!(*LEVEL, simd => count_lines(simd, lines))
}

/// The set bits that do not follow another.
pub fn count_runs(frame: &FrameBytes) -> usize {
    dispatch!(*LEVEL, _simd => {
        let words: &[u64] = cast_slice(&frame.0);
        let starts = |before: u64, word: u64| (word & !(word >> 1 | before << 63)).count_ones() as usize;
        let later = words.iter().zip(&words[1..]).map(|(before, word)| starts(before.to_be(), word.to_be()));
        starts(0, words[0].to_be()) + later.sum::<usize>()
    })
}

/// Folds one or more sources into `result`, and returns its count of set bits.
pub fn fold(operator: Fold, sources: &[&FrameBytes], result: &mut FrameBytes) -> u32 {
    dispatch!(*LEVEL, simd => match operator {
        Fold::And => fold_with(simd, sources, result, |a, b| a & b),
        Fold::Or => fold_with(simd, sources, result, |a, b| a | b),
        Fold::Xor => fold_with(simd, sources, result, |a, b| a ^ b),
        Fold::AndNot => fold_with(simd, sources, result, |a, b| a & !b),
    })
}

/// Sets the bits of `result` that reach the quorum, and returns their count. The quorum is at
/// most the number of sources, and `digits` is scratch space.
pub fn tally(
    quorum: Quorum,
    sources: &[&FrameBytes],
    digits: &mut Vec<FrameBytes>,
    result: &mut FrameBytes,
) -> u32 {
    digits.clear();
    digits.resize(
        (sources.len().ilog2() as usize + 1).max(3),
        FrameBytes::ZEROS,
    );
    dispatch!(*LEVEL, simd => {
        for sources in sources.chunks(8) {
            add_eight(simd, sources, digits);
        }
        compare(simd, quorum, digits, result)
    })
}

#[inline(always)]
fn load<S: Simd>(simd: S, frame: &FrameBytes, at: usize) -> u64x8<S> {
    u64x8::from_slice(simd, &cast_slice(&frame.0)[at..at + LANES])
}

#[inline(always)]
fn stream<S: Simd>(simd: S, frame: &FrameBytes, at: usize) -> u64x8<S> {
    prefetch(frame.0.as_ptr().wrapping_add((at + READ_AHEAD_WORDS) * 8));
    load(simd, frame, at)
}

#[inline(always)]
fn store<S: Simd>(vector: u64x8<S>, frame: &mut FrameBytes, at: usize) {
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

#[inline(always)]
fn fold_with<S: Simd>(
    simd: S,
    sources: &[&FrameBytes],
    result: &mut FrameBytes,
    apply: impl Fn(u64x8<S>, u64x8<S>) -> u64x8<S>,
) -> u32 {
    let (first, rest) = sources.split_at(sources.len().min(SOURCES_PER_PASS));
    for at in (0..FRAME_WORDS).step_by(LANES) {
        let mut line = stream(simd, first[0], at);
        for source in &first[1..] {
            line = apply(line, stream(simd, source, at));
        }
        prefetch(result.0.as_ptr().wrapping_add((at + READ_AHEAD_WORDS) * 8));
        store(line, result, at);
    }
    for pass in rest.chunks(SOURCES_PER_PASS) {
        for at in (0..FRAME_WORDS).step_by(LANES) {
            let mut line = load(simd, result, at);
            for source in pass {
                line = apply(line, stream(simd, source, at));
            }
            store(line, result, at);
        }
    }
    count_lines(simd, cast_slice(&result.0)) as u32
}

/// Adds two bits to `digit` in every position at once, and returns the carries.
#[inline(always)]
fn full_add<S: Simd>(digit: &mut u64x8<S>, a: u64x8<S>, b: u64x8<S>) -> u64x8<S> {
    let half = *digit ^ a;
    let carry = (*digit & a) | (half & b);
    *digit = half ^ b;
    carry
}

/// `digits[d]` holds binary digit `d` of a counter for every bit position. Adds up to eight
/// sources to the counters, through a tree of carry-save adders.
#[inline(always)]
fn add_eight<S: Simd>(simd: S, sources: &[&FrameBytes], digits: &mut [FrameBytes]) {
    static ZEROS: FrameBytes = FrameBytes::ZEROS;
    let sources: [_; 8] =
        std::array::from_fn(|index| sources.get(index).copied().unwrap_or(&ZEROS));
    let [ones_frame, twos_frame, fours_frame, higher @ ..] = digits else {
        return;
    };
    for at in (0..FRAME_WORDS).step_by(LANES) {
        let mut ones = load(simd, ones_frame, at);
        let mut twos = load(simd, twos_frame, at);
        let mut fours = load(simd, fours_frame, at);
        let mut to_fours = [ones; 2];
        for (carry, four) in to_fours.iter_mut().zip(sources.chunks(4)) {
            let a = full_add(
                &mut ones,
                stream(simd, four[0], at),
                stream(simd, four[1], at),
            );
            let b = full_add(
                &mut ones,
                stream(simd, four[2], at),
                stream(simd, four[3], at),
            );
            *carry = full_add(&mut twos, a, b);
        }
        let mut carry = full_add(&mut fours, to_fours[0], to_fours[1]);
        store(ones, ones_frame, at);
        store(twos, twos_frame, at);
        store(fours, fours_frame, at);
        for frame in higher.iter_mut() {
            let digit = load(simd, frame, at);
            store(digit ^ carry, frame, at);
            carry &= digit;
        }
    }
}

#[inline(always)]
fn compare<S: Simd>(
    simd: S,
    quorum: Quorum,
    digits: &[FrameBytes],
    result: &mut FrameBytes,
) -> u32 {
    let (Quorum::Exactly(wanted) | Quorum::AtLeast(wanted)) = quorum;
    for at in (0..FRAME_WORDS).step_by(LANES) {
        // The verdict on the low digits, which each higher digit may overrule.
        let mut verdict = u64x8::splat(simd, u64::MAX);
        for (place, frame) in digits.iter().enumerate() {
            let digit = load(simd, frame, at);
            verdict = match quorum {
                _ if wanted >> place & 1 == 1 => verdict & digit,
                Quorum::Exactly(_) => verdict & !digit,
                Quorum::AtLeast(_) => verdict | digit,
            };
        }
        store(verdict, result, at);
    }
    count_lines(simd, cast_slice(&result.0)) as u32
}

#[cfg(test)]
mod tests {
    use super::super::bits;
    use super::*;

    fn frames(count: usize) -> Vec<FrameBytes> {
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
    fn folding_agrees_with_its_scalar_twin() {
        for operator in [Fold::And, Fold::Or, Fold::Xor, Fold::AndNot] {
            let scalar = |a: u8, b: u8| match operator {
                Fold::And => a & b,
                Fold::Or => a | b,
                Fold::Xor => a ^ b,
                Fold::AndNot => a & !b,
            };
            for frames in [1, 2, 8, 9, 19].map(frames) {
                let byte = |at: usize| {
                    frames
                        .iter()
                        .map(|frame| frame.0[at])
                        .reduce(scalar)
                        .unwrap()
                };
                let expected = FrameBytes(std::array::from_fn(byte));
                let mut result = FrameBytes::ONES;
                let ones = fold(operator, &Vec::from_iter(&frames), &mut result);
                assert_eq!((ones, result), (scalar_count(&expected.0), expected));
            }
        }
    }

    #[test]
    fn tallying_agrees_with_its_scalar_twin() {
        for (sources, wanted) in [(2, 1), (7, 3), (8, 2), (16, 5), (35, 9)] {
            let frames = frames(sources);
            let (mut exactly, mut at_least) = (FrameBytes::ZEROS, FrameBytes::ZEROS);
            let (frames, digits) = (Vec::from_iter(&frames), &mut Vec::new());
            tally(Quorum::Exactly(wanted), &frames, digits, &mut exactly);
            let ones = tally(Quorum::AtLeast(wanted), &frames, digits, &mut at_least);
            assert_eq!(ones, scalar_count(&at_least.0));
            for offset in 0..FRAME_BYTES * 8 {
                let votes = frames
                    .iter()
                    .filter(|frame| bits::get(&frame.0, offset))
                    .count();
                assert_eq!(bits::get(&exactly.0, offset), votes == wanted);
                assert_eq!(bits::get(&at_least.0, offset), votes >= wanted);
            }
        }
    }
}
