//! Where every sixteenth field of a long packed hash starts.
//!
//! Vectors find a name's bytes far sooner than going from field to field does, but those may be part of a
//! value. Going through the few fields between two landmarks tells.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*, u8x64};

use crate::memory::each_of;
use crate::system::SIMD;

/// A hash of up to so many fields has none, since a search would save it nothing.
const MOST_UNMARKED: usize = 48;
pub const SPACING: usize = 16;
const LINE: usize = 64;

/// Counted from the start of the first field, low byte first.
pub type Landmark = [u8; 4];

#[inline(always)]
pub fn at(offset: usize) -> Landmark {
    let offset = u32::try_from(offset).expect("a longer hash is a table");
    offset.to_le_bytes()
}

#[inline(always)]
pub fn offset_of(landmark: Landmark) -> usize {
    u32::from_le_bytes(landmark) as usize
}

/// The room that those of so many fields take.
#[inline(always)]
pub fn bytes_for(fields: usize) -> usize {
    match fields {
        ..=MOST_UNMARKED => 0,
        _ => (fields - 1) / SPACING * size_of::<Landmark>(),
    }
}

/// The offset of the last of these, or that of the first field.
#[inline(always)]
pub fn end_of(landmarks: &[Landmark]) -> usize {
    landmarks.last().copied().map_or(0, offset_of)
}

/// How many are not past `offset`.
#[inline(always)]
pub fn passed(landmarks: &[Landmark], offset: usize) -> usize {
    landmarks.partition_point(|&landmark| offset_of(landmark) <= offset)
}

/// The fields between two landmarks that have the byte at `offset`. The last field ends at `end`.
#[inline]
pub fn stretch_around(landmarks: &[Landmark], offset: usize, end: usize) -> Range<usize> {
    let (before, after) = landmarks.split_at(passed(landmarks, offset));
    end_of(before)..after.first().copied().map_or(end, offset_of)
}

/// Where `name`, which is not empty, first occurs. Names mostly differ in their lengths or their ends, so
/// this tests those bytes, where a general search would pick rare ones that they all have.
pub fn find_bytes(bytes: &[u8], name: &[u8]) -> Option<usize> {
    let starts = bytes.len().checked_sub(name.len())? + 1;
    let is_at = |&start: &usize| bytes[start..].starts_with(name);
    let Some(last_line) = starts.checked_sub(LINE) else {
        return (0..starts).find(is_at);
    };
    let last = name.len() - 1;
    let tested = [0, name.len() / 2, last.saturating_sub(1), last];
    dispatch!(*SIMD, simd => {
        for line in (0..starts).step_by(LINE) {
            let line = line.min(last_line);
            // Without AVX-512, the compiler would join masks one lane at a time.
            let mut differences = u8x64::splat(simd, 0);
            for at in tested {
                differences |= u8x64::from_slice(simd, &bytes[line + at..][..LINE]) ^ name[at];
            }
            let likely = differences.simd_eq(0).to_bitmask();
            if let Some(start) = each_of(likely).map(|lane| line + lane).find(is_at) {
                return Some(start);
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finding_bytes_agrees_with_its_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let letters = rng.u8(2..8);
            let [bytes, name] = [rng.usize(..400), rng.usize(1..9)]
                .map(|len| (0..len).map(|_| rng.u8(..letters)).collect::<Vec<_>>());
            let expected = bytes.windows(name.len()).position(|some| some == name);
            assert_eq!(find_bytes(&bytes, &name), expected);
        }
    }
}
