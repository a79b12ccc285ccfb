//! Vector kernels that drop the blank bytes of a cache line, and put them back.

use fearless_simd::{mask8x64, prelude::*, u8x64, u64x8};

use super::{LineMask, Masked, STRETCH};
use crate::memory::{FRAME_BYTES, prefetch};

pub const LINE: usize = 64;

pub fn fits_one_vector<S: Simd>(_: S) -> bool {
    S::u8s::LEN == LINE
}

/// Writes the bytes that differ from `blank`, as that difference, with their mask and their running
/// count after each stretch. Returns the whole count. `bytes` has room for a line after them.
#[inline(always)]
pub fn pack<S: Simd>(
    simd: S,
    page: &[u8; FRAME_BYTES],
    blank: u8,
    ends: &mut [u16],
    mask: &mut [u8],
    bytes: &mut [u8],
) -> usize {
    let stretches = page.as_chunks::<STRETCH>().0;
    let masks = mask.as_chunks_mut::<{ STRETCH / 8 }>().0;
    let mut used = 0;
    for ((stretch, masks), end) in stretches.iter().zip(masks).zip(ends) {
        let lines = stretch.as_chunks::<LINE>().0;
        for (line, mask) in lines.iter().zip(masks.as_chunks_mut().0) {
            let line = u8x64::from_slice(simd, line) ^ blank;
            let is_used = line.simd_ne(0);
            line.compress(is_used)
                .store_slice(&mut bytes[used..][..LINE]);
            *mask = is_used.to_bitmask().to_le_bytes();
            used += u64::from_le_bytes(*mask).count_ones() as usize;
        }
        *end = used as u16;
    }
    used
}

/// The lines of a page, one after another.
struct Lines<'a> {
    bytes: &'a [u8],
    /// Where it goes on once less than a whole line of bytes is left to load.
    tail: &'a [u8; 2 * LINE],
    /// Pages that were made together follow one another, and none is over half a frame long.
    next_page: *const u8,
}

impl<'a> Lines<'a> {
    #[inline(always)]
    fn new(bytes: &'a [u8], tail: &'a mut [u8; 2 * LINE]) -> Self {
        let last = &bytes[bytes.len().saturating_sub(LINE)..];
        tail[LINE - last.len()..LINE].copy_from_slice(last);
        Self {
            bytes,
            tail,
            next_page: bytes.as_ptr_range().end,
        }
    }

    #[inline(always)]
    fn next<S: Simd>(&mut self, simd: S, number: usize, mask: LineMask) -> u8x64<S> {
        if self.bytes.len() < LINE {
            std::hint::cold_path();
            self.bytes = &self.tail[LINE - self.bytes.len()..];
        }
        prefetch(self.next_page.wrapping_add(number * LINE / 2));
        let mask = u64::from_le_bytes(mask);
        let packed = u8x64::from_slice(simd, &self.bytes[..LINE]);
        self.bytes = &self.bytes[mask.count_ones() as usize..];
        packed.expand(mask8x64::from_bitmask(simd, mask))
    }
}

/// Replaces each line of `out` with what `apply` makes of it and of the next expanded line.
#[inline(always)]
pub fn expand<S: Simd>(
    simd: S,
    mask: &[LineMask],
    bytes: &[u8],
    out: &mut [[u8; LINE]],
    apply: impl Fn(u8x64<S>, u8x64<S>) -> u8x64<S>,
) {
    let mut tail = [0; 2 * LINE];
    let mut lines = Lines::new(bytes, &mut tail);
    for (number, (&mask, out)) in mask.iter().zip(out).enumerate() {
        apply(u8x64::from_slice(simd, out), lines.next(simd, number, mask)).store_slice(out);
    }
}

/// Writes what `apply` makes of the lines of two pages, and counts its set bits.
#[inline(always)]
pub fn expand_pair<S: Simd>(
    simd: S,
    [a, b]: [Masked; 2],
    out: &mut [u8; FRAME_BYTES],
    apply: impl Fn(u8x64<S>, u8x64<S>) -> u8x64<S>,
) -> usize {
    let (mask_a, mask_b) = (a.mask(), b.mask());
    let [tail_a, tail_b] = &mut [[0; 2 * LINE]; 2];
    let mut a = Lines::new(a.bytes(), tail_a);
    let mut b = Lines::new(b.bytes(), tail_b);
    let mut ones = u64x8::splat(simd, 0);
    for (number, out) in out.as_chunks_mut::<LINE>().0.iter_mut().enumerate() {
        let line = apply(
            a.next(simd, number, mask_a[number]),
            b.next(simd, number, mask_b[number]),
        );
        line.store_slice(out);
        ones += line.bitcast::<u64x8<_>>().count_ones();
    }
    ones.reduce_sum() as usize
}
