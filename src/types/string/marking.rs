//! Turning lists of offsets into bytes.

use bytemuck::cast_slice_mut;
use fearless_simd::{dispatch, prelude::*, u8x64};

use crate::memory::{FRAME_BYTES, FrameBytes, prefetch};
use crate::system::{SIMD, has_wide_vectors};

/// Gives `apply` the byte of each offset, with a mask of that bit.
#[inline(always)]
pub fn paint_offsets(page: &mut [u8; FRAME_BYTES], offsets: &[u16], apply: impl Fn(u8, u8) -> u8) {
    /// A shift wraps by itself, and with this pattern it may as well do so at 32 as at 8.
    const HIGH_BITS: u32 = 0x8080_8080;
    // The compiler does not unroll this loop by itself.
    let (eights, rest) = offsets.as_chunks::<8>();
    dispatch!(*SIMD, _simd => {
        let mut paint = |&offset: &u16| {
            let byte = &mut page[usize::from(offset / 8)];
            *byte = apply(*byte, HIGH_BITS.wrapping_shr(offset.into()) as u8);
        };
        eights.iter().for_each(|eight| eight.iter().for_each(&mut paint));
        rest.iter().for_each(paint);
    });
}

/// A byte for each bit of a page, all zero between uses.
pub struct Marks(Box<[u8; 8 * FRAME_BYTES]>);

impl Default for Marks {
    fn default() -> Self {
        Self(
            vec![0; 8 * FRAME_BYTES]
                .try_into()
                .expect("the length is right"),
        )
    }
}

impl Marks {
    /// From this many offsets on, marking bytes and packing them costs less than painting bits. Packing
    /// takes far longer with narrow vectors.
    pub fn least_offsets() -> usize {
        if has_wide_vectors() { 3000 } else { 16_000 }
    }

    /// Gives `apply` each word of the frame, with the bits that any list has. Marking a byte needs no
    /// load, so for long lists this is quicker than painting. It uses the lists up.
    pub fn unite(
        &mut self,
        lists: &mut [&[u16]],
        frame: &mut FrameBytes,
        apply: impl Fn(u64, u64) -> u64,
    ) {
        /// So many marks stay in the first cache.
        const STRETCH: usize = 16 * 1024;
        const AHEAD: usize = 512;
        let marks = &mut *self.0;
        let words: &mut [u64] = cast_slice_mut(&mut frame.0);
        dispatch!(*SIMD, simd => {
            for start in (0..marks.len()).step_by(STRETCH) {
                for list in lists.iter_mut() {
                    let mut rest = *list;
                    while let Some((some, later)) = rest.split_first_chunk::<16>() && usize::from(some[0]) < start + STRETCH {
                        prefetch(some.as_ptr().wrapping_add(AHEAD));
                        for four in bytemuck::cast::<_, [u64; 4]>(*some) {
                            for shift in [0, 16, 32, 48] {
                                marks[usize::from((four >> shift) as u16)] = u8::MAX;
                            }
                        }
                        rest = later;
                    }
                    if rest.len() < 16 {
                        for &offset in std::mem::take(&mut rest) {
                            marks[usize::from(offset)] = u8::MAX;
                        }
                    }
                    *list = rest;
                }
                let lines = marks[start..start + STRETCH].as_chunks_mut::<64>().0;
                let words = &mut words[start / 64..][..STRETCH / 64];
                let mut united = [0; STRETCH / 64];
                for (united, line) in united.iter_mut().zip(lines) {
                    *united = u8x64::from_slice(simd, line).simd_ne(0).to_bitmask();
                    *line = [0; 64];
                }
                for (word, united) in words.iter_mut().zip(united) {
                    *word = apply(*word, united.reverse_bits().to_be());
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::super::bits;
    use super::*;

    #[test]
    fn painting_and_marking_agree_with_their_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        for one_in in [1, 2, 30, 2000, 100_000] {
            let offsets: Vec<u16> = (0..=u16::MAX).filter(|_| rng.u32(..one_in) == 0).collect();
            let mut painted = FrameBytes::ZEROS;
            paint_offsets(&mut painted.0, &offsets, |word, mask| word | mask);
            let (odd, even): (Vec<u16>, Vec<u16>) =
                offsets.iter().partition(|&&offset| offset % 2 == 1);
            let mut united = FrameBytes::ZEROS;
            Marks::default().unite(&mut [&odd, &even], &mut united, |word, bits| word | bits);
            assert_eq!(united, painted);
            let is_set = |&offset: &u16| bits::get(&painted.0, offset.into());
            assert!((0..=u16::MAX).filter(is_set).eq(offsets));
        }
    }
}
