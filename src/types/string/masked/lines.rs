//! Vector kernels that drop the blank bytes of a cache line, and put them back.
//!
//! Only the widest vectors have instructions for that. The others look up a swizzle for eight bytes
//! at a time.

use fearless_simd::{mask8x64, prelude::*, u8x16, u8x64, u64x2};

use super::{LineMask, STRETCH};
use crate::memory::{FRAME_BYTES, prefetch};

pub const LINE: usize = 64;
/// Adding this moves a swizzle of eight bytes on by one.
const EACH_BYTE: u64 = u64::MAX / 0xff;

/// For each mask of eight bytes, the swizzle that brings those to the front, and the one that takes
/// them back.
static GATHER: [u64; 256] = swizzles(false);
static SCATTER: [u64; 256] = swizzles(true);

const fn swizzles(scatters: bool) -> [u64; 256] {
    /// Selects a zero, even after it has been moved on.
    const NO_BYTE: u8 = 0x80;
    let mut table = [0; 256];
    let mut mask = 0;
    while mask < 256 {
        let mut selectors = [NO_BYTE; 8];
        let (mut place, mut rank) = (0, 0);
        while place < 8 {
            if mask >> place & 1 == 1 {
                if scatters {
                    selectors[place] = rank as u8;
                } else {
                    selectors[rank] = place as u8;
                }
                rank += 1;
            }
            place += 1;
        }
        table[mask] = u64::from_ne_bytes(selectors);
        mask += 1;
    }
    table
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
            *mask = pack_line(simd, line, &mut bytes[used..][..LINE]);
            used += u64::from_le_bytes(*mask).count_ones() as usize;
        }
        *end = used as u16;
    }
    used
}

#[inline(always)]
fn pack_line<S: Simd>(simd: S, line: u8x64<S>, out: &mut [u8]) -> LineMask {
    let used = line.simd_ne(0);
    let mask = used.to_bitmask().to_le_bytes();
    if S::u8s::LEN == LINE {
        line.compress(used).store_slice(out);
        return mask;
    }
    let mut len = 0;
    for (part, &[low, high]) in line.as_slice().chunks_exact(16).zip(mask.as_chunks().0) {
        let swizzles = [
            GATHER[usize::from(low)],
            GATHER[usize::from(high)] + 8 * EACH_BYTE,
        ];
        let swizzle = u64x2::from_slice(simd, &swizzles).to_bytes();
        let packed: u64x2<S> = u8x16::from_slice(simd, part).swizzle_dyn(swizzle).bitcast();
        for (eight, mask) in packed.as_slice().iter().zip([low, high]) {
            out[len..][..8].copy_from_slice(&eight.to_ne_bytes());
            len += mask.count_ones() as usize;
        }
    }
    mask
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
        let line = expand_line(simd, mask, packed);
        apply(u8x64::from_slice(simd, out), line).store_slice(out);
        bytes = &bytes[u64::from_le_bytes(mask).count_ones() as usize..];
        done += 1;
    }
    (done, bytes)
}

#[inline(always)]
fn expand_line<S: Simd>(simd: S, mask: LineMask, packed: &[u8]) -> u8x64<S> {
    if S::u8s::LEN == LINE {
        let used = mask8x64::from_bitmask(simd, u64::from_le_bytes(mask));
        return u8x64::from_slice(simd, packed).expand(used);
    }
    let mut parts = [u8x16::splat(simd, 0); 4];
    let mut passed = 0;
    for (part, &[low, high]) in parts.iter_mut().zip(mask.as_chunks().0) {
        let swizzles = [
            SCATTER[usize::from(low)],
            SCATTER[usize::from(high)] + u64::from(low.count_ones()) * EACH_BYTE,
        ];
        let swizzle = u64x2::from_slice(simd, &swizzles).to_bytes();
        *part = u8x16::from_slice(simd, &packed[passed..][..16]).swizzle_dyn_precise(swizzle);
        passed += u16::from_le_bytes([low, high]).count_ones() as usize;
    }
    let [a, b, c, d] = parts;
    a.combine(b).combine(c.combine(d))
}
