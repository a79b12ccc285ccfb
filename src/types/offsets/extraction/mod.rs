//! Listing the set bits of a bitmap of 65,536, whose bytes start at their high bit.
//!
//! Both kernels first gather the parts that are in use, and then the bits of those. Neither step
//! branches on a bit.

mod narrow;
mod wide;

use fearless_simd::{prelude::*, u8x64};

pub use self::wide::list_bits;
use super::OffsetBuffer;
use super::vector::MOST_LANES;
use crate::memory::each_of;

const LINE: usize = 64;
/// In lines: how much is searched at a time.
const STRIDE: usize = u32::BITS as usize;
/// With this few bits for each stride, a third of the lines are blank, which repays a look at each.
const FEW_BITS: usize = 35;

/// Whole lines of a bitmap, from its byte `start` on.
#[derive(Clone, Copy)]
struct Lines<'a> {
    bytes: &'a [[u8; LINE]],
    start: usize,
    /// A byte in which no bit is listed.
    blank: u8,
    /// The most bits that are listed.
    most: usize,
}

impl Lines<'_> {
    /// Shows `visit` the bits to list in each line, and where that starts. It may leave out blank ones.
    #[inline(always)]
    fn visit<S: Simd>(self, simd: S, mut visit: impl FnMut(u8x64<S>, usize)) {
        let has_few = self.most * STRIDE <= FEW_BITS * self.bytes.len();
        let mut start = self.start;
        for stride in self.bytes.chunks(STRIDE) {
            let mut wanted = u32::MAX >> (STRIDE - stride.len());
            if has_few {
                for (number, line) in stride.iter().enumerate() {
                    let is_used = u8x64::from_slice(simd, line).simd_ne(self.blank);
                    wanted ^= u32::from(is_used.to_bitmask() == 0) << number;
                }
            }
            for number in each_of(wanted.into()) {
                let line = u8x64::from_slice(simd, &stride[number]) ^ self.blank;
                visit(line, start + number * LINE);
            }
            start += STRIDE * LINE;
        }
    }
}

/// Lists the bits that differ from those of `blank` in a bitmap's bytes from `start` on. There are at
/// most `most`.
#[inline(always)]
pub fn extract<S: Simd>(
    simd: S,
    start: usize,
    bytes: &[u8],
    blank: u8,
    most: usize,
    list: &mut OffsetBuffer,
) {
    let (whole, rest) = bytes.as_chunks();
    let lines = Lines {
        bytes: whole,
        start,
        blank,
        most,
    };
    if S::u16s::LEN == MOST_LANES {
        list.fill(
            wide::room_for(lines),
            #[inline(always)]
            |out| wide::extract(simd, lines, out),
        );
    } else {
        list.fill(
            narrow::room_for(lines),
            #[inline(always)]
            |out| narrow::extract(simd, lines, out),
        );
    }
    if !rest.is_empty() {
        push_part_of_line(start + whole.len() * LINE, rest, blank, list);
    }
}

/// Adds the bits of fewer bytes than a line has, eight at a time.
#[inline(always)]
fn push_part_of_line(start: usize, bytes: &[u8], blank: u8, list: &mut OffsetBuffer) {
    let mut padded = [blank; LINE];
    padded[..bytes.len()].copy_from_slice(bytes);
    let words = &padded.as_chunks().0[..bytes.len().div_ceil(8)];
    for (at, word) in (start..).step_by(8).zip(words) {
        let bits = u64::from_be_bytes(word.map(|byte| byte ^ blank)).reverse_bits();
        each_of(bits).for_each(|place| list.push((8 * at + place) as u16));
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::system::simd_levels;

    const BYTES: usize = 1 << 13;

    /// Either kernel is right with any vectors, so every processor tests both.
    #[test]
    fn both_kernels_agree_with_their_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        let densities = [1, 2, 10, 30, 500, 2000, 100_000].repeat(4);
        for level in simd_levels() {
            for (turn, &one_in) in densities.iter().enumerate() {
                let blank = if turn % 2 == 0 { 0 } else { u8::MAX };
                let mut bitmap = [blank; BYTES];
                let mut offsets: Vec<u16> =
                    (0..=u16::MAX).filter(|_| rng.u32(..one_in) == 0).collect();
                for &offset in &offsets {
                    bitmap[usize::from(offset / 8)] ^= 0x80 >> (offset % 8);
                }
                let is_whole = turn < densities.len() / 2;
                let start = if is_whole { 0 } else { rng.usize(..BYTES) };
                let end = if is_whole {
                    BYTES
                } else {
                    rng.usize(start..=BYTES)
                };
                offsets.retain(|offset| (start..end).contains(&usize::from(offset / 8)));

                let (bytes, most) = (&bitmap[start..end], offsets.len());
                let lines = Lines {
                    bytes: bytes.as_chunks().0,
                    start,
                    blank,
                    most,
                };
                let mut chosen = OffsetBuffer::default();
                let mut by_bytes = vec![0; wide::room_for(lines)];
                let mut by_cells = vec![0; narrow::room_for(lines)];
                let lens = dispatch!(level, simd => {
                    extract(simd, start, bytes, blank, most, &mut chosen);
                    [wide::extract(simd, lines, &mut by_bytes), narrow::extract(simd, lines, &mut by_cells)]
                });
                assert_eq!(*chosen, offsets);
                let lines_end = start + LINE * lines.bytes.len();
                offsets.retain(|offset| usize::from(offset / 8) < lines_end);
                assert_eq!(by_bytes[..lens[0]], offsets);
                assert_eq!(by_cells[..lens[1]], offsets);
            }
        }
    }
}
