//! Listing the set bits of a bitmap of 65,536, whose bytes start at their high bit.
//!
//! Both kernels first gather the bytes that are in use, and then the bits of those. Neither step
//! branches on a bit.

use fearless_simd::{mask8x64, prelude::*, u8x64, u16x8, u16x32};

use super::vector::{MOST_LANES, bit_positions, lane_selector};
use crate::memory::each_of;

pub type Bitmap = [u8; 1 << 13];

const LINE: usize = 64;
/// In bytes: how much is searched at a time.
const STRIDE: usize = u32::BITS as usize * LINE;
/// About so many bytes in use are listed together.
const GATHERED: usize = 256;
/// With this few, a third of the lines are blank, which repays a look at each.
const FEW_BITS: usize = 140;

/// For each byte, where its set bits are: counted from the low bit, and from the high bit.
static FROM_LOW_BIT: [[u16; 8]; 256] = bit_positions(false);
static FROM_HIGH_BIT: [[u16; 8]; 256] = bit_positions(true);

/// Writes the offsets of the bits that differ from those of `blank`, and counts them. There are at
/// most `most`, and `out` has room for a vector after those.
#[inline(always)]
pub fn extract<S: Simd>(
    simd: S,
    bitmap: &Bitmap,
    blank: u8,
    most: usize,
    out: &mut [u16],
) -> usize {
    // Only the widest vectors have an instruction to compress their lanes.
    if S::u16s::LEN == MOST_LANES {
        by_compressing(simd, bitmap, blank, most <= FEW_BITS, out)
    } else {
        by_tables(simd, bitmap, blank, out)
    }
}

#[inline(always)]
fn by_compressing<S: Simd>(
    simd: S,
    bitmap: &Bitmap,
    blank: u8,
    skips_blank_lines: bool,
    out: &mut [u16],
) -> usize {
    let mut gatherer = Gatherer::new(out);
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

/// Lists the set bits of some lines of a bitmap, which come in rising order.
struct Gatherer<'a> {
    /// The bytes in use that have not been listed yet, and the place of each.
    bytes: [u8; GATHERED + 2 * LINE],
    places: [u16; GATHERED + 2 * LINE],
    found: usize,
    out: &'a mut [u16],
    len: usize,
}

impl<'a> Gatherer<'a> {
    /// `out` has room for a vector after the last offset.
    #[inline(always)]
    fn new(out: &'a mut [u16]) -> Self {
        Self {
            bytes: [0; _],
            places: [0; _],
            found: 0,
            out,
            len: 0,
        }
    }

    /// Takes the line that starts at byte `at`.
    #[inline(always)]
    fn push<S: Simd>(&mut self, line: u8x64<S>, at: usize) {
        if self.found > GATHERED {
            self.list(line.simd);
        }
        let used = line.simd_ne(0);
        let count = used.to_bitmask().count_ones() as usize;
        line.compress(used)
            .store_slice(&mut self.bytes[self.found..][..LINE]);
        let lanes = u8x64::from_fn(line.simd, |lane| lane as u8);
        let (low, high) = lanes.compress(used).widen();
        let places = &mut self.places[self.found..][..LINE];
        (low + at as u16).store_slice(&mut places[..MOST_LANES]);
        if count > MOST_LANES {
            (high + at as u16).store_slice(&mut places[MOST_LANES..]);
        }
        self.found += count;
    }

    #[inline(always)]
    fn list<S: Simd>(&mut self, simd: S) {
        let found = std::mem::take(&mut self.found);
        self.bytes[found..][..8].fill(0);
        for line in &mut self.bytes.as_chunks_mut::<LINE>().0[..found.div_ceil(LINE)] {
            *line = line.map(u8::reverse_bits);
        }
        let words = self.bytes.as_chunks().0[..found.div_ceil(8)].iter();
        let words = words.map(|&word| u64::from_le_bytes(word));
        self.len += list_bits(simd, words, &self.places, &mut self.out[self.len..]);
    }

    /// Returns the count of offsets.
    #[inline(always)]
    fn finish<S: Simd>(&mut self, simd: S) -> usize {
        self.list(simd);
        self.len
    }
}

/// Writes the offsets of the set bits of some bytes, which come eight at a time, start at their low
/// bit, and lie at `places`. Counts them. Both lists have room for a vector more.
#[inline(always)]
pub fn list_bits<S: Simd>(
    simd: S,
    words: impl Iterator<Item = u64>,
    places: &[u16],
    out: &mut [u16],
) -> usize {
    let lanes = u8x64::from_fn(simd, |lane| lane as u8);
    let mut len = 0;
    for (number, bits) in words.enumerate() {
        let count = bits.count_ones() as usize;
        let places = u16x32::from_slice(simd, &places[8 * number..][..MOST_LANES]);
        let (low, high) = lanes.compress(mask8x64::from_bitmask(simd, bits)).widen();
        offsets_of(low, places).store_slice(&mut out[len..][..MOST_LANES]);
        if count > MOST_LANES {
            offsets_of(high, places).store_slice(&mut out[len + MOST_LANES..][..MOST_LANES]);
        }
        len += count;
    }
    len
}

/// Turns the numbers of bits in eight gathered bytes into offsets.
#[inline(always)]
fn offsets_of<S: Simd>(bits: u16x32<S>, places: u16x32<S>) -> u16x32<S> {
    let selectors = (bits >> 3) * (lane_selector(1) - lane_selector(0)) + lane_selector(0);
    (places.swizzle_dyn(selectors.to_bytes()) << 3) + (bits & 7)
}

#[inline(always)]
fn by_tables<S: Simd>(simd: S, bitmap: &Bitmap, blank: u8, out: &mut [u16]) -> usize {
    // Of the lines in use: where each starts, and a bit for each of its bytes in use.
    let mut lines = [(0, 0); STRIDE / LINE];
    let mut positions = [0; STRIDE + LINE];
    let mut len = 0;
    for stride in (0..bitmap.len()).step_by(STRIDE) {
        let mut used_lines = 0;
        for at in (stride..stride + STRIDE).step_by(LINE) {
            let line = u8x64::from_slice(simd, &bitmap[at..][..LINE]);
            let used = line.simd_ne(blank).to_bitmask();
            lines[used_lines] = (at as u16, used);
            used_lines += usize::from(used != 0);
        }
        let mut found = 0;
        for &(at, used) in &lines[..used_lines] {
            let room = &mut positions[found..][..LINE];
            let mut first = u16x8::splat(simd, at);
            let mut count = 0;
            for used in used.to_le_bytes() {
                let here = u16x8::from_slice(simd, &FROM_LOW_BIT[usize::from(used)]);
                (first + here).store_slice(&mut room[count..][..8]);
                first += 8;
                count += used.count_ones() as usize;
            }
            found += count;
        }
        // Four bytes have at most a vector of offsets, so they share one look at the room left.
        let (fours, rest) = positions[..found].as_chunks::<4>();
        for four in fours {
            len += list_bytes(simd, bitmap, blank, four, &mut out[len..][..MOST_LANES]);
        }
        len += list_bytes(simd, bitmap, blank, rest, &mut out[len..]);
    }
    len
}

/// The same as [`extract`], for the bytes at these positions.
#[inline(always)]
fn list_bytes<S: Simd>(
    simd: S,
    bitmap: &Bitmap,
    blank: u8,
    positions: &[u16],
    out: &mut [u16],
) -> usize {
    let mut len = 0;
    for &position in positions {
        let byte = bitmap[usize::from(position) % bitmap.len()] ^ blank;
        let here = u16x8::from_slice(simd, &FROM_HIGH_BIT[usize::from(byte)]);
        (here + position * 8).store_slice(&mut out[len..][..8]);
        len += byte.count_ones() as usize;
    }
    len
}
