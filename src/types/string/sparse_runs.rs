//! The sparse form of a HyperLogLog counter: runs of registers, in codes of one or two bytes.

use std::borrow::Cow;

use arrayvec::ArrayVec;
use fearless_simd::{dispatch, mask8x32, prelude::*, u8x32};

use super::registers::REGISTERS;
use crate::memory::{LANES, matching_lanes};
use crate::system::SIMD;

/// The codes are cut short, or do not cover the registers.
#[derive(Debug)]
pub struct Corrupt;

/// Neighbouring registers with one rank.
#[derive(Clone, Copy)]
pub struct Run {
    pub rank: u8,
    pub len: usize,
}

impl Run {
    /// One code can stand for this many registers that are not zero.
    const LONGEST: usize = 4;

    /// The run that these registers start with.
    #[inline(always)]
    pub fn first_of(ranks: &[u8]) -> Option<Self> {
        let rank = *ranks.first()?;
        let (vectors, rest) = ranks.as_chunks();
        let mut len = 0;
        for lanes in vectors {
            let same = matching_lanes(lanes, u8::MAX, rank).trailing_ones() as usize;
            len += same;
            if same < LANES {
                return Some(Self { rank, len });
            }
        }
        len += rest.iter().take_while(|&&other| other == rank).count();
        Some(Self { rank, len })
    }

    /// The first run, and the bytes of its code.
    #[inline(always)]
    fn read(codes: &[u8]) -> Result<(Self, usize), Corrupt> {
        match *codes {
            [code @ 0x80..=0xff, ..] => Ok((
                Self {
                    rank: (code >> 2 & 31) + 1,
                    len: usize::from(code & 3) + 1,
                },
                1,
            )),
            [code @ ..0x40, ..] => Ok((
                Self {
                    rank: 0,
                    len: usize::from(code) + 1,
                },
                1,
            )),
            [high, low, ..] => Ok((
                Self {
                    rank: 0,
                    len: usize::from(u16::from_be_bytes([high & 63, low])) + 1,
                },
                2,
            )),
            _ => Err(Corrupt),
        }
    }

    pub fn write(self, codes: &mut impl Extend<u8>) {
        match self {
            Self { len: 0, .. } => {}
            Self {
                rank: 0,
                len: ..=64,
            } => codes.extend([self.len as u8 - 1]),
            Self { rank: 0, len } => codes.extend((0x4000 | (len as u16 - 1)).to_be_bytes()),
            Self { rank, len } => {
                let lens = (0..len)
                    .step_by(Self::LONGEST)
                    .map(|done| (len - done).min(Self::LONGEST));
                codes.extend(lens.map(|len| 0x80 | (rank - 1) << 2 | (len - 1) as u8));
            }
        }
    }
}

/// Shows `visit` each run of a sparse counter with its first register. They have to cover them all.
#[inline]
pub fn visit_runs(mut codes: &[u8], mut visit: impl FnMut(usize, Run)) -> Result<(), Corrupt> {
    let mut first = 0;
    while !codes.is_empty() {
        let (run, width) = Run::read(codes)?;
        let end = first + run.len;
        if end > REGISTERS {
            return Err(Corrupt);
        }
        visit(first, run);
        first = end;
        codes = &codes[width..];
    }
    if first == REGISTERS {
        Ok(())
    } else {
        Err(Corrupt)
    }
}

/// Passes over whole codes, a vector at a time, while they have fewer than `most` registers. Returns
/// their bytes and their registers.
#[inline(always)]
fn skip<S: Simd>(simd: S, codes: &[u8], most: usize) -> (usize, usize) {
    const VECTOR: usize = 32;
    const ODD_BYTES: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    let zeros = u8x32::splat(simd, 0);
    let mut at = 0;
    let mut registers = 0;
    while let Some(bytes) = codes[at..].first_chunk::<VECTOR>() {
        let bytes = u8x32::from_slice(simd, bytes);
        // A second byte may look like the first of a long code. In a row of such bytes every other
        // one is a first, and the borrow of this subtraction tells which.
        let alike = (bytes & 0xc0).simd_eq(0x40).to_bitmask();
        let firsts = (((alike << 1 | ODD_BYTES) - alike) ^ ODD_BYTES) & alike;
        let is_first = mask8x32::from_bitmask(simd, firsts);
        let is_second = mask8x32::from_bitmask(simd, firsts << 1);
        let short = bytes.simd_ge(0x80).select(bytes & 3, bytes) + 1;
        let low = is_first.select(u8x32::splat(simd, 1), is_second.select(bytes, short));
        let high = is_first.select(bytes & 63, zeros);
        let sum = |lanes: u8x32<S>| {
            let (first, second) = lanes.widen();
            usize::from((first + second).reduce_sum())
        };
        // A long code that starts in the last byte is left for the next vector.
        let is_cut = (firsts >> (VECTOR - 1)) as usize;
        let covered =
            sum(low) + (sum(high) << 8) - is_cut * (1 + (usize::from(high[VECTOR - 1]) << 8));
        if registers + covered >= most {
            break;
        }
        registers += covered;
        at += VECTOR - is_cut;
    }
    (at, registers)
}

/// Raises a register of a counter whose codes follow a `header` of so many bytes, and says whether it was lower.
pub fn raise(
    counter: &mut Cow<[u8]>,
    header: usize,
    mut index: usize,
    rank: u8,
) -> Result<bool, Corrupt> {
    // This stops short of the register before, whose run the raised one may join.
    let (bytes, registers) = dispatch!(*SIMD, simd => skip(simd, &counter[header..], index));
    index -= registers;
    let mut at = header + bytes;
    let mut previous = at;
    let (run, width) = loop {
        let (run, width) = Run::read(&counter[at..])?;
        if index < run.len {
            break (run, width);
        }
        index -= run.len;
        previous = at;
        at += width;
    };
    if run.rank >= rank {
        return Ok(false);
    }
    let mut start = at;
    let mut end = at + width;
    let mut raised = Run { rank, len: 1 };
    let before = Run { len: index, ..run };
    let after = Run {
        len: run.len - index - 1,
        ..run
    };
    // It joins neighbours of the same rank.
    if before.len == 0
        && let Ok((neighbour, _)) = Run::read(&counter[previous..at])
        && neighbour.rank == rank
    {
        start = previous;
        raised.len += neighbour.len;
    }
    if after.len == 0
        && let Ok((neighbour, width)) = Run::read(&counter[end..])
        && neighbour.rank == rank
    {
        end += width;
        raised.len += neighbour.len;
    }
    let mut codes = ArrayVec::<u8, 8>::new();
    for run in [before, raised, after] {
        run.write(&mut codes);
    }
    counter.to_mut().splice(start..end, codes);
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::simd_levels;

    #[test]
    fn finding_a_run_agrees_with_its_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let ranks: Vec<u8> = (0..rng.usize(..70))
                .map(|_| u8::from(rng.u8(..30) == 0))
                .collect();
            let expected = ranks.chunk_by(|a, b| a == b).next();
            assert_eq!(
                Run::first_of(&ranks).map(|run| (run.rank, run.len)),
                expected.map(|same| (same[0], same.len()))
            );
        }
    }

    #[test]
    fn skipping_agrees_with_its_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        for level in simd_levels().into_iter().cycle().take(5000) {
            let long_codes = rng.u8(..);
            let byte = |_| {
                if rng.u8(..) < long_codes {
                    rng.u8(0x40..0x80)
                } else {
                    rng.u8(..)
                }
            };
            let codes: Vec<u8> = (0..200).map(byte).collect();
            // Where each code ends, and the registers up to there.
            let mut ends = vec![(0, 0)];
            while let Some(&(at, registers)) = ends.last()
                && let Ok((run, width)) = Run::read(&codes[at..])
            {
                ends.push((at + width, registers + run.len));
            }
            let (end, most) = ends[rng.usize(1..ends.len())];
            let skipped = dispatch!(level, simd => skip(simd, &codes, most));
            assert!(ends.contains(&skipped));
            assert!(
                skipped.0 < end && end <= skipped.0 + 32,
                "{skipped:?} of {end}"
            );
        }
    }
}
