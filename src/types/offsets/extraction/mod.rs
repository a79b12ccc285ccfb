//! Listing the set bits of a bitmap of 65,536, whose bytes start at their high bit.
//!
//! Both kernels first gather the parts that are in use, and then the bits of those. Neither step
//! branches on a bit.

mod narrow;
mod wide;

use fearless_simd::{prelude::*, u8x64};

pub use self::wide::list_bits;
use super::vector::MOST_LANES;
use crate::memory::each_of;

pub type Bitmap = [u8; 1 << 13];

/// The room that a kernel needs after the last offset.
pub const SPARE_ROOM: usize = narrow::ROOM_FOR_BATCH;

const LINE: usize = 64;
/// In bytes: how much is searched at a time.
const STRIDE: usize = u32::BITS as usize * LINE;
/// With this few, a third of the lines are blank, which repays a look at each.
const FEW_BITS: usize = 140;

/// Lists the set bits of some lines of a bitmap, which come in rising order.
trait Gatherer {
    /// Takes the line that starts at byte `at`.
    fn push<S: Simd>(&mut self, line: u8x64<S>, at: usize);

    /// Returns the count of offsets.
    fn finish<S: Simd>(&mut self, simd: S) -> usize;
}

/// Writes the offsets of the bits that differ from those of `blank`, and counts them. There are at
/// most `most`, and `out` has [`SPARE_ROOM`] after those.
#[inline(always)]
pub fn extract<S: Simd>(
    simd: S,
    bitmap: &Bitmap,
    blank: u8,
    most: usize,
    out: &mut [u16],
) -> usize {
    let has_few = most <= FEW_BITS;
    if S::u16s::LEN == MOST_LANES {
        gather(simd, bitmap, blank, has_few, &mut wide::UsedBytes::new(out))
    } else {
        gather(
            simd,
            bitmap,
            blank,
            has_few,
            &mut narrow::UsedCells::new(out),
        )
    }
}

#[inline(always)]
fn gather<S: Simd>(
    simd: S,
    bitmap: &Bitmap,
    blank: u8,
    skips_blank_lines: bool,
    gatherer: &mut impl Gatherer,
) -> usize {
    for stride in (0..bitmap.len()).step_by(STRIDE) {
        let mut lines = u32::MAX;
        if skips_blank_lines {
            for (number, line) in bitmap[stride..][..STRIDE].chunks_exact(LINE).enumerate() {
                let is_blank = u8x64::from_slice(simd, line).simd_ne(blank).to_bitmask() == 0;
                lines ^= u32::from(is_blank) << number;
            }
        }
        for at in each_of(lines.into()).map(|number| stride + number * LINE) {
            gatherer.push(u8x64::from_slice(simd, &bitmap[at..][..LINE]) ^ blank, at);
        }
    }
    gatherer.finish(simd)
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::system::simd_levels;

    /// Either kernel is right with any vectors, so every processor tests both.
    #[test]
    fn both_kernels_agree_with_their_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        for level in simd_levels() {
            for (one_in, blank) in [1, 2, 10, 30, 500, 2000, 100_000]
                .into_iter()
                .flat_map(|one_in| [(one_in, 0), (one_in, u8::MAX)])
            {
                let offsets: Vec<u16> = (0..=u16::MAX).filter(|_| rng.u32(..one_in) == 0).collect();
                let mut bitmap: Bitmap = [blank; _];
                for &offset in &offsets {
                    bitmap[usize::from(offset / 8)] ^= 0x80 >> (offset % 8);
                }
                let has_few = offsets.len() <= FEW_BITS;
                let mut lists = [(); 3].map(|()| vec![0; offsets.len() + SPARE_ROOM]);
                let [chosen, by_bytes, by_cells] = &mut lists;
                let lens = dispatch!(level, simd => [
                    extract(simd, &bitmap, blank, offsets.len(), chosen),
                    gather(simd, &bitmap, blank, has_few, &mut wide::UsedBytes::new(by_bytes)),
                    gather(simd, &bitmap, blank, has_few, &mut narrow::UsedCells::new(by_cells)),
                ]);
                for (list, len) in lists.iter().zip(lens) {
                    assert_eq!(list[..len], offsets);
                }
            }
        }
    }
}
