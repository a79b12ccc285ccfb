//! Sixteen bytes or words at once, with the vector instructions that every x86-64 processor has.
#![allow(unsafe_code)]

pub const LANES: usize = 16;
pub type Lanes = [u8; LANES];
/// A `u32`, low byte first.
pub type Word = [u8; 4];

/// The first cell that `matches`. `find_in` finds the same among sixteen at once.
#[inline(always)]
fn find_by_strides<T>(
    cells: &[T],
    matches: impl Fn(&T) -> bool,
    find_in: impl Fn(&[T; LANES]) -> Option<usize>,
) -> Option<usize> {
    let Some(last) = cells.last_chunk() else {
        return cells.iter().position(matches);
    };
    for (index, stride) in cells.as_chunks().0.iter().enumerate() {
        if let Some(at) = find_in(stride) {
            return Some(index * LANES + at);
        }
    }
    Some(cells.len() - LANES + find_in(last)?)
}

/// The first word whose bits under `mask` are `wanted`.
#[inline(always)]
pub fn find_word(words: &[Word], mask: u32, wanted: u32) -> Option<usize> {
    find_by_strides(
        words,
        |&word| u32::from_le_bytes(word) & mask == wanted,
        #[inline(always)]
        |stride| {
            let matches = matching_words(stride, mask, wanted);
            (matches != 0).then(|| matches.trailing_zeros() as usize)
        },
    )
}

/// The first cell of three bytes that starts with `wanted`.
#[inline(always)]
pub fn find_triple(cells: &[[u8; 3]], wanted: u8) -> Option<usize> {
    const FIRST_BYTES: u64 = 0x2492_4924_9249;
    find_by_strides(
        cells,
        |cell| cell[0] == wanted,
        #[inline(always)]
        |stride| {
            let vectors = stride.as_flattened().as_chunks().0.iter().rev();
            let matches = vectors.fold(0, |later, lanes| {
                later << LANES | u64::from(matching_lanes(lanes, u8::MAX, wanted))
            }) & FIRST_BYTES;
            (matches != 0).then(|| matches.trailing_zeros() as usize / 3)
        },
    )
}

/// The sum of the first `count` lanes' bits under `mask`.
#[inline(always)]
pub fn sum_lanes(lanes: &Lanes, mask: u8, count: usize) -> u32 {
    sum_two_lanes([lanes, &[0; LANES]], mask, count)
}

#[cfg(not(target_arch = "x86_64"))]
pub use scalar::{matching_lanes, matching_words, sum_two_lanes};
#[cfg(target_arch = "x86_64")]
pub use vector::{matching_lanes, matching_words, sum_two_lanes};

#[cfg(any(test, not(target_arch = "x86_64")))]
mod scalar {
    use super::{LANES, Lanes, Word};

    #[inline(always)]
    pub fn matching_words(words: &[Word; LANES], mask: u32, wanted: u32) -> u32 {
        let matches = words
            .iter()
            .map(|&word| u32::from(u32::from_le_bytes(word) & mask == wanted));
        matches.rev().fold(0, |bits, bit| bits << 1 | bit)
    }

    #[inline(always)]
    pub fn matching_lanes(lanes: &Lanes, mask: u8, wanted: u8) -> u32 {
        let matches = lanes.iter().map(|lane| u32::from(lane & mask == wanted));
        matches.rev().fold(0, |bits, bit| bits << 1 | bit)
    }

    #[inline(always)]
    pub fn sum_two_lanes([low, high]: [&Lanes; 2], mask: u8, count: usize) -> u32 {
        let counted = low.iter().chain(high).take(count);
        counted.map(|lane| u32::from(lane & mask)).sum()
    }
}

#[cfg(target_arch = "x86_64")]
mod vector {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{LANES, Lanes, Word};

    static ONES_THEN_ZEROS: [[u8; 2 * LANES]; 2] = [[0xff; _], [0; _]];

    /// A bit for each lane whose bits under `mask` are `wanted`.
    #[inline(always)]
    pub fn matching_lanes(lanes: &Lanes, mask: u8, wanted: u8) -> u32 {
        // SAFETY: x86-64 always has SSE2, and no pointer is involved.
        unsafe {
            let masked = _mm_and_si128(cast(*lanes), cast([mask; LANES]));
            _mm_movemask_epi8(_mm_cmpeq_epi8(masked, cast([wanted; LANES]))).cast_unsigned()
        }
    }

    /// The same for sixteen words.
    #[inline(always)]
    pub fn matching_words(words: &[Word; LANES], mask: u32, wanted: u32) -> u32 {
        let [a, b, c, d]: [__m128i; 4] = cast(*words);
        // SAFETY: as above.
        unsafe {
            let test =
                |four| _mm_cmpeq_epi32(_mm_and_si128(four, cast([mask; 4])), cast([wanted; 4]));
            let halves = [
                _mm_packs_epi32(test(a), test(b)),
                _mm_packs_epi32(test(c), test(d)),
            ];
            _mm_movemask_epi8(_mm_packs_epi16(halves[0], halves[1])).cast_unsigned()
        }
    }

    /// The sum of the bits under `mask` in the first `count` lanes of two vectors.
    #[inline(always)]
    pub fn sum_two_lanes([low, high]: [&Lanes; 2], mask: u8, count: usize) -> u32 {
        let counted: &[u8; 2 * LANES] = ONES_THEN_ZEROS.as_flattened()[2 * LANES - count..]
            .first_chunk()
            .expect("there are so many lanes");
        let [low_counted, high_counted]: [__m128i; 2] = cast(*counted);
        // SAFETY: as above.
        unsafe {
            let sum_halves = |lanes: &Lanes, counted| {
                let masked = _mm_and_si128(cast(*lanes), cast([mask; LANES]));
                _mm_sad_epu8(_mm_and_si128(masked, counted), _mm_setzero_si128())
            };
            let halves =
                _mm_add_epi32(sum_halves(low, low_counted), sum_halves(high, high_counted));
            _mm_cvtsi128_si32(_mm_add_epi32(halves, _mm_unpackhi_epi64(halves, halves)))
                .cast_unsigned()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finding_a_word_agrees_with_its_scalar_twins() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let mask = rng.u32(..) & rng.u32(..) & rng.u32(..);
            let wanted = rng.u32(..) & mask;
            let words: Vec<Word> = (0..rng.usize(..70))
                .map(|_| rng.u32(..).to_le_bytes())
                .collect();
            let expected = words
                .iter()
                .position(|&word| u32::from_le_bytes(word) & mask == wanted);
            assert_eq!(find_word(&words, mask, wanted), expected);

            let cells = Vec::from_iter(words.iter().map(|_| [(); 3].map(|()| rng.u8(..40))));
            let expected = cells.iter().position(|cell| cell[0] == 7);
            assert_eq!(find_triple(&cells, 7), expected);
            if let Some(words) = words.first_chunk() {
                assert_eq!(
                    matching_words(words, mask, wanted),
                    scalar::matching_words(words, mask, wanted)
                );
            }
        }
    }

    #[test]
    fn matching_and_summing_bytes_agree_with_their_scalar_twins() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let lanes: Lanes = std::array::from_fn(|_| rng.u8(..));
            let mask = rng.u8(..);
            let wanted = lanes[rng.usize(..LANES)] & mask;
            let others: Lanes = rng.u128(..).to_le_bytes();
            let count = rng.usize(..=2 * LANES);
            assert_eq!(
                matching_lanes(&lanes, mask, wanted),
                scalar::matching_lanes(&lanes, mask, wanted)
            );
            assert_eq!(
                sum_two_lanes([&lanes, &others], mask, count),
                scalar::sum_two_lanes([&lanes, &others], mask, count)
            );
        }
    }
}
