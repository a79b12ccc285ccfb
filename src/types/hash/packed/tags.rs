//! Two bytes of each name's hash, in a long packed hash with deadlines.
//!
//! Deadlines double the bytes that a search for a name would read. With tags, it reads only those.

use fearless_simd::{dispatch, prelude::*, u8x64, u16x32};

use super::landmarks;
use crate::system::SIMD;
use crate::types::Element;

const LANES: usize = 32;

pub type Tag = [u8; 2];

#[inline(always)]
pub fn of(name: Element) -> Tag {
    ((name.hash().0 >> 48) as u16).to_ne_bytes()
}

/// Whether a hash of so many fields has them.
#[inline(always)]
pub fn are_kept(fields: usize, has_deadlines: bool) -> bool {
    has_deadlines && landmarks::bytes_for(fields) > 0
}

/// The room that those of so many fields take.
#[inline(always)]
pub fn bytes_for(fields: usize, has_deadlines: bool) -> usize {
    if are_kept(fields, has_deadlines) {
        fields * size_of::<Tag>()
    } else {
        0
    }
}

#[inline]
pub fn position(tags: &[Tag], tag: Tag) -> Option<usize> {
    let Some(last) = tags.len().checked_sub(LANES) else {
        return tags.iter().position(|&other| other == tag);
    };
    dispatch!(*SIMD, simd => {
        for start in (0..tags.len()).step_by(LANES) {
            let start = start.min(last);
            let line = u8x64::from_slice(simd, tags[start..][..LANES].as_flattened());
            let equal = line.bitcast::<u16x32<_>>().simd_eq(u16::from_ne_bytes(tag));
            if let lanes @ 1.. = equal.to_bitmask() {
                return Some(start + lanes.trailing_zeros() as usize);
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finding_a_tag_agrees_with_its_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (len, letters) = (rng.usize(..200), rng.u8(1..16));
            let mut draw = || [rng.u8(..letters), rng.u8(..letters)];
            let tags: Vec<_> = (0..len).map(|_| draw()).collect();
            let tag = draw();
            let expected = tags.iter().position(|&other| other == tag);
            assert_eq!(position(&tags, tag), expected);
        }
    }
}
