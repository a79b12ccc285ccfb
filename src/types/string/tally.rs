//! Counting, for every bit of a page at once, how many sources have it.

use fearless_simd::{dispatch, prelude::*, u64x8};

use super::kernels::{FRAME_WORDS, LANES, load, store, stream};
use crate::memory::FrameBytes;
use crate::system::SIMD;

/// Which bits to keep, by how many sources have them.
#[derive(Clone, Copy, Debug)]
pub enum Quorum {
    Exactly(usize),
    AtLeast(usize),
}

/// A counter for each bit of a page: a frame for each binary digit, lowest first.
#[derive(Default)]
pub struct Tally(Vec<FrameBytes>);

impl Tally {
    /// Sources that are added in one pass.
    pub const BATCH: usize = 8;

    /// Zeroes the counters, and makes room for counts up to `most`.
    pub fn reset(&mut self, most: usize) {
        self.0.clear();
        self.0
            .resize((most.max(4).ilog2() + 1) as usize, FrameBytes::ZEROS);
    }

    pub fn add(&mut self, batch: &[&FrameBytes]) {
        dispatch!(*SIMD, simd => add_eight(simd, batch, &mut self.0));
    }

    pub fn digits(&self) -> &[FrameBytes] {
        &self.0
    }

    /// Sets the bits of `result` that reach a quorum, which is at most what there is room for.
    pub fn select(&self, quorum: Quorum, result: &mut FrameBytes) {
        dispatch!(*SIMD, simd => compare(simd, quorum, &self.0, result));
    }
}

/// Finds the bits that one source has and those that several have, which takes no counters. If it
/// `continues`, the frames hold those of earlier sources. Returns whether later ones can change them.
pub fn select_lone(
    sources: &[&FrameBytes],
    continues: bool,
    lone: &mut FrameBytes,
    repeated: &mut FrameBytes,
) -> bool {
    dispatch!(*SIMD, simd => {
        let mut always_repeated = u64x8::splat(simd, u64::MAX);
        for at in (0..FRAME_WORDS).step_by(LANES) {
            let [mut any, mut several] = match continues {
                true => [load(simd, lone, at), load(simd, repeated, at)],
                false => [u64x8::splat(simd, 0); 2],
            };
            for source in sources {
                let line = stream(simd, &source.0, at);
                several |= any & line;
                any |= line;
            }
            store(any & !several, lone, at);
            store(several, repeated, at);
            always_repeated &= several;
        }
        always_repeated.to_array() != [u64::MAX; LANES]
    })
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
                stream(simd, &four[0].0, at),
                stream(simd, &four[1].0, at),
            );
            let b = full_add(
                &mut ones,
                stream(simd, &four[2].0, at),
                stream(simd, &four[3].0, at),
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
fn compare<S: Simd>(simd: S, quorum: Quorum, digits: &[FrameBytes], result: &mut FrameBytes) {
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
}

#[cfg(test)]
mod tests {
    use super::super::bits;
    use super::super::kernels::tests::frames;
    use super::*;
    use crate::memory::FRAME_BYTES;

    #[test]
    fn tallying_agrees_with_its_scalar_twin() {
        for (sources, wanted) in [(2, 1), (7, 3), (8, 2), (16, 5), (35, 9), (90, 20)] {
            let frames = frames(sources);
            let mut tally = Tally::default();
            tally.reset(sources);
            let [mut exactly, mut at_least, mut lone, mut repeated] = [FrameBytes::ONES; 4];
            for (done, batch) in Vec::from_iter(&frames).chunks(Tally::BATCH).enumerate() {
                tally.add(batch);
                let is_open = select_lone(batch, done > 0, &mut lone, &mut repeated);
                assert_eq!(is_open, repeated != FrameBytes::ONES);
            }
            tally.select(Quorum::Exactly(wanted), &mut exactly);
            tally.select(Quorum::AtLeast(wanted), &mut at_least);
            for offset in 0..FRAME_BYTES * 8 {
                let votes = frames
                    .iter()
                    .filter(|frame| bits::get(&frame.0, offset))
                    .count();
                assert_eq!(bits::get(&lone.0, offset), votes == 1);
                assert_eq!(bits::get(&repeated.0, offset), votes > 1);
                assert_eq!(bits::get(&exactly.0, offset), votes == wanted);
                assert_eq!(bits::get(&at_least.0, offset), votes >= wanted);
            }
        }
    }
}
