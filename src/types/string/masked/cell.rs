//! One cell of a masked page, to and from its 64 marks.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::{CELL, Masked, ones_before};
use crate::system::{deposit_bits, extract_bits};

const LOW_BITS: u64 = u64::from_ne_bytes([0x01; CELL]);
const HIGH_BITS: u64 = u64::from_ne_bytes([0x80; CELL]);

pub struct Cell {
    /// The first is the high bit.
    pub marks: u64,
    /// The places of its bytes.
    pub bytes: Range<usize>,
}

impl Cell {
    /// `rank` cells in use come before it.
    #[inline(always)]
    pub fn find<S: Simd>(simd: S, page: Masked, cell: usize, rank: usize) -> Self {
        let mask = page.masks()[rank] * u8::from(page.has_cell(cell));
        let start = ones_before(page.masks(), rank * CELL);
        Self {
            marks: unpack(simd, mask, &page.bytes()[start..]),
            bytes: start..start + mask.count_ones() as usize,
        }
    }
}

/// The reverse of [`pack`]. The bytes go on for a whole cell.
#[inline(always)]
pub fn unpack<S: Simd>(simd: S, mask: u8, bytes: &[u8]) -> u64 {
    let packed = u64::from_le_bytes(*bytes.first_chunk().expect("the summary follows"));
    let used = deposit_bits(simd, mask.into(), LOW_BITS) * 0xff;
    deposit_bits(simd, packed, used).swap_bytes()
}

/// A cell's mask, and its bytes with those in use first.
#[inline(always)]
pub fn pack<S: Simd>(simd: S, marks: u64) -> (u8, [u8; CELL]) {
    let bytes = marks.swap_bytes();
    // Adding 127 to a byte's seven low bits carries into the high one, unless they are all clear.
    let used = ((((bytes & !HIGH_BITS) + !HIGH_BITS) | bytes) & HIGH_BITS) >> 7;
    (
        extract_bits(simd, used, LOW_BITS) as u8,
        extract_bits(simd, bytes, used * 0xff).to_le_bytes(),
    )
}
