//! Vector kernels that drop the blank bytes of a cache line, and put them back.

use fearless_simd::{mask8x64, prelude::*, u8x64};

use super::{LineMask, STRETCH};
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

/// Replaces each line of `out` with what `apply` makes of it and of the next expanded line.
#[inline(always)]
pub fn expand<S: Simd>(
    simd: S,
    mask: &[LineMask],
    bytes: &[u8],
    out: &mut [[u8; LINE]],
    apply: impl Fn(u8x64<S>, u8x64<S>) -> u8x64<S>,
) {
    let (done, rest) = expand_while_whole(simd, mask, bytes, out, &apply);
    if done < out.len() {
        let mut padded = [0; 2 * LINE];
        padded[..rest.len()].copy_from_slice(rest);
        expand_while_whole(simd, &mask[done..], &padded, &mut out[done..], &apply);
    }
}

/// Goes on for as long as a whole line of bytes is left to load. Returns the number of lines done,
/// and the bytes left.
#[inline(always)]
fn expand_while_whole<'a, S: Simd>(
    simd: S,
    mask: &[LineMask],
    mut bytes: &'a [u8],
    out: &mut [[u8; LINE]],
    apply: &impl Fn(u8x64<S>, u8x64<S>) -> u8x64<S>,
) -> (usize, &'a [u8]) {
    // Pages that were made together follow one another, and none is over half as long as `out`.
    let next_page = bytes.as_ptr_range().end;
    let mut done = 0;
    for (&mask, out) in mask.iter().zip(out) {
        let Some(packed) = bytes.get(..LINE) else {
            break;
        };
        prefetch(next_page.wrapping_add(done * LINE / 2));
        let mask = u64::from_le_bytes(mask);
        let line = u8x64::from_slice(simd, packed).expand(mask8x64::from_bitmask(simd, mask));
        apply(u8x64::from_slice(simd, out), line).store_slice(out);
        bytes = &bytes[mask.count_ones() as usize..];
        done += 1;
    }
    (done, bytes)
}
