//! Gathering by tables, for vectors that have no instruction to compress their lanes. A *cell* is two
//! bytes, so that there are half as many steps as bytes would take.

use fearless_simd::{prelude::*, u8x32, u8x64, u16x8, u16x16, u16x32, u32x8};

use super::super::vector::{bit_positions, compress_eight};
use super::{Gatherer, LINE};

/// About so many cells in use are listed together.
const GATHERED: usize = 512;
/// Cells in a vector.
const BATCH: usize = 16;
/// A batch is listed all at once if no cell has more bits than these.
const USUAL_BITS: usize = 4;
/// Counts are taken modulo 8 there, which shows the compiler that this much is enough.
pub const ROOM_FOR_BATCH: usize = 8 * BATCH;

/// For each byte, where its set bits are: counted from the low bit, and from the high bit.
static FROM_LOW_BIT: [[u16; 8]; 256] = bit_positions(false);
static FROM_HIGH_BIT: [[u16; 8]; 256] = bit_positions(true);

pub struct UsedCells<'a> {
    /// Those in use that have not been listed yet, and the number of each.
    cells: [u16; GATHERED + LINE],
    numbers: [u16; GATHERED + LINE],
    found: usize,
    out: &'a mut [u16],
    len: usize,
}

impl<'a> UsedCells<'a> {
    #[inline(always)]
    pub fn new(out: &'a mut [u16]) -> Self {
        Self {
            cells: [0; _],
            numbers: [0; _],
            found: 0,
            out,
            len: 0,
        }
    }

    #[inline(always)]
    fn list<S: Simd>(&mut self, simd: S) {
        let found = std::mem::take(&mut self.found);
        self.cells[found..][..BATCH].fill(0);
        let batches = self.cells.as_chunks().0.iter();
        let batches = batches.zip(self.numbers.as_chunks().0);
        for (cells, numbers) in batches.take(found.div_ceil(BATCH)) {
            let out = &mut self.out[self.len..];
            self.len += match list_usual_cells(simd, cells, numbers, out) {
                Some(len) => len,
                None => list_any_cells(simd, cells, numbers, out),
            };
        }
    }
}

impl Gatherer for UsedCells<'_> {
    #[inline(always)]
    fn push<S: Simd>(&mut self, line: u8x64<S>, at: usize) {
        if self.found > GATHERED {
            self.list(line.simd);
        }
        let line: u16x32<S> = line.bitcast();
        let mut first = u16x8::splat(line.simd, (at / 2) as u16);
        let cells = &mut self.cells[self.found..][..LINE / 2];
        let numbers = &mut self.numbers[self.found..][..LINE / 2];
        let mut count = 0;
        for eight in line.as_slice().chunks_exact(8) {
            let eight = u16x8::from_slice(line.simd, eight);
            let used = eight.simd_ne(0).to_bitmask() as u8;
            compress_eight(eight, used).store_slice(&mut cells[count..][..8]);
            let lanes = u16x8::from_slice(line.simd, &FROM_LOW_BIT[usize::from(used)]);
            (first + lanes).store_slice(&mut numbers[count..][..8]);
            first += 8;
            count += used.count_ones() as usize;
        }
        self.found += count;
    }

    #[inline(always)]
    fn finish<S: Simd>(&mut self, simd: S) -> usize {
        self.list(simd);
        self.len
    }
}

/// Every index is below 16.
#[inline(always)]
fn look_up<S: Simd>(table: [u8; 16], indices: u8x32<S>) -> u16x16<S> {
    let table = u8x32::from_fn(indices.simd, |lane| table[lane % 16]);
    table.swizzle_dyn_within_blocks(indices).bitcast()
}

/// The cells with each bit at its offset from the low end.
#[inline(always)]
fn in_order<S: Simd>(cells: u16x16<S>) -> u16x16<S> {
    const REVERSED: [u8; 16] = [0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15];
    let bytes = cells.to_bytes();
    look_up(REVERSED, bytes & 15) << 4 | look_up(REVERSED, bytes >> 4)
}

/// The place of each lane's only set bit.
#[inline(always)]
fn place_of<S: Simd>(bit: u16x16<S>) -> u16x16<S> {
    /// A de Bruijn sequence: each shift of it starts with another four bits.
    const SEQUENCE: u16 = 0x09af;
    let places = const {
        let mut places = [0; 16];
        let mut place = 0;
        while place < 16 {
            places[(SEQUENCE << place >> 12) as usize] = place;
            place += 1;
        }
        places
    };
    look_up(places, ((bit * SEQUENCE) >> 12).to_bytes())
}

/// Writes the cells' offsets and counts them, unless one has more than the usual bits.
#[inline(always)]
fn list_usual_cells<S: Simd>(
    simd: S,
    cells: &[u16; BATCH],
    numbers: &[u16; BATCH],
    out: &mut [u16],
) -> Option<usize> {
    let mut left = in_order(u16x16::from_slice(simd, &cells.map(u16::from_le)));
    // Each cell's first offset, each one's second, and so on.
    let mut offsets = [u16x16::from_slice(simd, numbers) << 4; USUAL_BITS];
    for offset in &mut offsets {
        let later = left & (left - 1);
        *offset += place_of(left ^ later);
        left = later;
    }
    if left.simd_ne(0).any_true() {
        return None;
    }
    let out = &mut out[..ROOM_FOR_BATCH];
    let mut len = 0;
    for (cell, offsets) in cells.iter().zip(transpose(offsets)) {
        out[len..][..USUAL_BITS].copy_from_slice(&offsets);
        len += cell.count_ones() as usize % 8;
    }
    Some(len)
}

#[inline(always)]
fn transpose<S: Simd>([a, b, c, d]: [u16x16<S>; 4]) -> [[u16; 4]; BATCH] {
    let (low_ab, high_ab) = a.interleave(b);
    let (low_cd, high_cd) = c.interleave(d);
    let [low_ab, high_ab, low_cd, high_cd]: [u32x8<S>; 4] =
        [low_ab, high_ab, low_cd, high_cd].map(|pairs| pairs.bitcast());
    let (first, second) = low_ab.interleave(low_cd);
    let (third, fourth) = high_ab.interleave(high_cd);
    bytemuck::cast([first, second, third, fourth].map(<[u32; 8]>::from))
}

/// The same for any cells, a byte at a time.
#[inline(always)]
fn list_any_cells<S: Simd>(
    simd: S,
    cells: &[u16; BATCH],
    numbers: &[u16; BATCH],
    out: &mut [u16],
) -> usize {
    let mut len = 0;
    for (cell, number) in cells.iter().zip(numbers) {
        let mut first = u16x8::splat(simd, *number) << 4;
        for byte in cell.to_ne_bytes() {
            let places = u16x8::from_slice(simd, &FROM_HIGH_BIT[usize::from(byte)]);
            (first + places).store_slice(&mut out[len..][..8]);
            first += 8;
            len += byte.count_ones() as usize;
        }
    }
    len
}
