//! Listing with vectors that have no instruction to compress their lanes. A *cell* is four bytes. Tables
//! gather those in use, and their bits are then found eight cells at a time.

use bytemuck::cast_slice_mut;
use fearless_simd::{f32x8, i32x8, prelude::*, u8x32, u16x8, u16x16, u32x8};

use super::super::vector::bit_positions;
use super::{LINE, Lines};

type Cell = [u8; 4];

const CELL_BITS: usize = 8 * size_of::<Cell>();
const LINE_CELLS: usize = LINE / size_of::<Cell>();
/// Cells in a vector.
const BATCH: usize = 8;
const BATCH_BITS: usize = BATCH * CELL_BITS;
/// A batch is listed all at once if no cell has more bits than these.
const USUAL_BITS: usize = 4;

/// For each byte, where its set bits are: counted from the low bit, and from the high bit.
static FROM_LOW_BIT: [[u16; 8]; 256] = bit_positions(false);
static FROM_HIGH_BIT: [[u16; 8]; 256] = bit_positions(true);

/// The most cells in use, and room for those of a line more.
#[inline(always)]
fn room_for_cells(lines: Lines) -> usize {
    lines.most.min(lines.bytes.len() * LINE_CELLS) + LINE_CELLS
}

/// The words that it needs. The cells and their first offsets wait behind the list.
#[inline(always)]
pub fn room_for(lines: Lines) -> usize {
    lines.most + BATCH_BITS + room_for_cells(lines) * (1 + size_of::<Cell>() / 2)
}

#[inline(always)]
pub fn extract<S: Simd>(simd: S, lines: Lines, out: &mut [u16]) -> usize {
    let (out, scratch) = out.split_at_mut(lines.most + BATCH_BITS);
    let (starts, cells) = scratch.split_at_mut(room_for_cells(lines));
    let cells: &mut [Cell] = &mut cast_slice_mut::<_, u8>(cells).as_chunks_mut().0[..starts.len()];
    let used = gather_cells(simd, lines, cells, starts);
    cells[used..][..BATCH].fill([0; _]);
    let batches = cells
        .as_chunks()
        .0
        .iter()
        .zip(starts.as_chunks::<BATCH>().0);
    let mut len = 0;
    for (cells, starts) in batches.take(used.div_ceil(BATCH)) {
        let starts = u16x8::from_slice(simd, starts);
        let out = &mut out[len..][..BATCH_BITS];
        len += match list_usual_cells(cells, starts, out) {
            Some(len) => len,
            None => list_any_cells(cells, starts, out),
        };
    }
    len
}

/// Writes the cells that are not blank and the first offset of each, and counts them.
#[inline(always)]
fn gather_cells<S: Simd>(simd: S, lines: Lines, cells: &mut [Cell], starts: &mut [u16]) -> usize {
    let mut len = 0;
    lines.visit(
        simd,
        #[inline(always)]
        |line, at| {
            let mut first = u16x8::splat(simd, 8 * at as u16);
            let cells = &mut cells[len..len + LINE_CELLS];
            let starts = &mut starts[len..len + LINE_CELLS];
            let mut count = 0;
            let (low, high) = line.split();
            for batch in [low, high] {
                let batch: u32x8<S> = batch.bitcast();
                let is_used = batch.simd_ne(0);
                let used = is_used.to_bitmask() as u8;
                batch
                    .compress(is_used)
                    .to_bytes()
                    .store_slice(cells[count..][..BATCH].as_flattened_mut());
                let lanes = u16x8::from_slice(simd, &FROM_LOW_BIT[usize::from(used)]);
                (first + lanes * CELL_BITS as u16).store_slice(&mut starts[count..][..BATCH]);
                first += BATCH_BITS as u16;
                count += used.count_ones() as usize;
            }
            len += count;
        },
    );
    len
}

/// The places of two bits, one from each lane of `a` and one of `b`. As a float, a bit has its place in
/// its exponent.
#[inline(always)]
fn places_of<S: Simd>(a: u32x8<S>, b: u32x8<S>) -> u16x16<S> {
    const EXPONENT_SHIFT: u32 = f32::MANTISSA_DIGITS - 1;
    const BIAS: u16 = f32::MAX_EXP as u16 - 1;
    let a: u32x8<S> = a.bitcast::<i32x8<S>>().to_float::<f32x8<S>>().bitcast();
    let b: u32x8<S> = b.bitcast::<i32x8<S>>().to_float::<f32x8<S>>().bitcast();
    let exponents: u16x16<S> = (a >> EXPONENT_SHIFT | b >> (EXPONENT_SHIFT - 16)).bitcast();
    (exponents & 0xff) - BIAS
}

/// Writes the cells' offsets and counts them, unless one has more than the usual bits.
#[inline(always)]
fn list_usual_cells<S: Simd>(
    cells: &[Cell; BATCH],
    starts: u16x8<S>,
    out: &mut [u16],
) -> Option<usize> {
    let bytes: u8x32<S> = u8x32::from_slice(starts.simd, cells.as_flattened());
    let mut left: u32x8<S> = bytes.reverse_bits().bitcast();
    // Each cell's first bit, each one's second, and so on.
    let mut bits = [left; USUAL_BITS];
    for bit in &mut bits {
        let later = left & (left - 1);
        *bit = left ^ later;
        left = later;
    }
    if left.simd_ne(0).any_true() {
        return None;
    }
    let (low, high) = starts.interleave(starts);
    let starts = low.combine(high);
    let earlier: u32x8<S> = (starts + places_of(bits[0], bits[1])).bitcast();
    let later: u32x8<S> = (starts + places_of(bits[2], bits[3])).bitcast();
    let (low, high) = earlier.interleave(later);
    let offsets: [[u16; USUAL_BITS]; BATCH] = bytemuck::cast([low, high].map(<[u32; 8]>::from));
    let mut len = 0;
    for (cell, offsets) in cells.iter().zip(offsets) {
        out[len..][..USUAL_BITS].copy_from_slice(&offsets);
        len += u32::from_ne_bytes(*cell).count_ones() as usize;
    }
    Some(len)
}

/// The same for any cells, a byte at a time.
#[inline(always)]
fn list_any_cells<S: Simd>(cells: &[Cell; BATCH], starts: u16x8<S>, out: &mut [u16]) -> usize {
    let mut len = 0;
    for (cell, &start) in cells.iter().zip(starts.as_slice()) {
        let mut first = u16x8::splat(starts.simd, start);
        for &byte in cell {
            let places = u16x8::from_slice(starts.simd, &FROM_HIGH_BIT[usize::from(byte)]);
            (first + places).store_slice(&mut out[len..][..8]);
            first += 8;
            len += byte.count_ones() as usize;
        }
    }
    len
}
