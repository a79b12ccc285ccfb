//! Listing the marks that two sparse pages share, without expanding either.
//!
//! Few cells have a byte that both pages use, and hardly any has two. That byte is looked up for 64
//! cells at a time, and only the cells that may then have a mark in common are read one by one.

use fearless_simd::{prelude::*, u8x64, u64x8};

use super::cell::unpack;
use super::lines::{LINE, LINES, LineMasks, RISING, STRIPE, used_in};
use super::{CELL, CELLS, Masked};
use crate::types::offsets::{MOST_LANES, list_bits};

/// With more to read one by one, combining the whole pages is quicker.
pub const MOST_CANDIDATES: usize = 96;
/// One instruction picks from so many bytes.
const WINDOW: usize = 2 * LINE;
/// Multiplying by this adds each byte of a word to all later ones.
const ONE_IN_EACH_BYTE: u64 = u64::MAX / 0xff;

/// Writes the offsets and counts them, unless too many cells may have some. `out` has room for one
/// after the marks of the sparser page.
#[inline(always)]
pub fn list_common<S: Simd>(simd: S, [a, b]: [Masked; 2], out: &mut [u16]) -> Option<usize> {
    let (mut masks_a, mut masks_b) = (LineMasks::BLANK, LineMasks::BLANK);
    masks_a.expand(simd, a);
    masks_b.expand(simd, b);

    // Where each line's bytes start. Here and below, the second page's figure is in the high half.
    let mut starts = [0; LINES + 1];
    let mut passed = u64x8::splat(simd, 0);
    for (number, starts) in starts
        .as_chunks_mut::<STRIPE>()
        .0
        .iter_mut()
        .take(LINES / STRIPE)
        .enumerate()
    {
        a.prefetch_next(number);
        b.prefetch_next(number);
        let (in_a, in_b) = (masks_a.stripe(simd, number), masks_b.stripe(simd, number));
        let counts = in_a.count_ones() | in_b.count_ones() << 32;
        let sums = running_sums(counts);
        (passed + sums - counts).store_slice(starts);
        passed += sums[STRIPE - 1];
    }
    starts[LINES] = passed[0];

    let mut candidates = [0; CELLS / LINE];
    for (number, candidates) in candidates.iter_mut().enumerate() {
        let (in_a, in_b) = (masks_a.stripe(simd, number), masks_b.stripe(simd, number));
        let starts = &starts[number * STRIPE..][..=STRIPE];
        let shared: u8x64<S> = (in_a & in_b).bitcast();
        *candidates = used_in(shared);
        if halves(starts[STRIPE] - starts[0])
            .iter()
            .all(|&len| len <= WINDOW)
        {
            let [start_a, start_b] = halves(starts[0]);
            let starts = u64x8::from_slice(simd, &starts[..STRIPE]) - starts[0];
            let earlier = (shared - 1) & !shared;
            let byte_a = pick(&a.bytes()[start_a..], in_a, starts & 0xff, earlier);
            let byte_b = pick(&b.bytes()[start_b..], in_b, starts >> 32, earlier);
            let later = shared & (shared - 1);
            *candidates &= used_in(byte_a & byte_b | later);
        }
    }
    let count: u32 = candidates.iter().map(|cells| cells.count_ones()).sum();
    if count as usize > MOST_CANDIDATES {
        return None;
    }
    let mut cells = [0; MOST_CANDIDATES + MOST_LANES];
    let count = list_bits(simd, candidates.into_iter(), &RISING, &mut cells);

    let mut len = 0;
    for cell in cells[..count].iter().map(|&cell| usize::from(cell) % CELLS) {
        let [start_a, start_b] = halves(starts[cell / CELL]);
        let mut bits = read_cell(simd, a, start_a, &masks_a, cell)
            & read_cell(simd, b, start_b, &masks_b, cell);
        // It is a toss-up whether there is a first one, so that is stored without a branch.
        loop {
            let first = bits.leading_zeros();
            out[len] = (cell * 8 * CELL + first as usize) as u16;
            len += usize::from(bits != 0);
            bits &= (u64::MAX >> 1).unbounded_shr(first);
            if bits == 0 {
                break;
            }
        }
    }
    Some(len)
}

#[inline(always)]
fn halves(both: u64) -> [usize; 2] {
    [both as u32 as usize, (both >> 32) as usize]
}

/// Each lane added to all before it.
#[inline(always)]
fn running_sums<S: Simd>(mut lanes: u64x8<S>) -> u64x8<S> {
    let zeros = u64x8::splat(lanes.simd, 0);
    lanes += zeros.slide::<7>(lanes);
    lanes += zeros.slide::<6>(lanes);
    lanes + zeros.slide::<4>(lanes)
}

/// For each cell of a stripe, the first of its bytes in use that `skipped` has no bit for. `starts`
/// says where in `bytes` each line begins.
#[inline(always)]
fn pick<S: Simd>(bytes: &[u8], masks: u64x8<S>, starts: u64x8<S>, skipped: u8x64<S>) -> u8x64<S> {
    let masks: u8x64<S> = masks.bitcast();
    let counts: u64x8<S> = masks.count_ones().bitcast();
    let cell_starts: u8x64<S> = ((counts << 8 | starts) * ONE_IN_EACH_BYTE).bitcast();
    let (low, high) = bytes[..WINDOW].split_at(LINE);
    let high = u8x64::from_slice(masks.simd, high);
    u8x64::from_slice(masks.simd, low)
        .concat_swizzle_dyn(high, cell_starts + (masks & skipped).count_ones())
}

/// A cell's bits, from the high one on. The bytes of its line begin at `start`.
#[inline(always)]
fn read_cell<S: Simd>(simd: S, page: Masked, start: usize, masks: &LineMasks, cell: usize) -> u64 {
    let line_mask = masks.get(cell / CELL);
    let first_byte = cell % CELL * CELL;
    let start = start + (line_mask & !(u64::MAX << first_byte)).count_ones() as usize;
    unpack(
        simd,
        (line_mask >> first_byte) as u8,
        &page.bytes()[start..],
    )
}
