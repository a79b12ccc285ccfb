//! Gathering with the widest vectors, which have an instruction to compress their lanes.
//!
//! The lanes that are left over keep their values. To clear them, AMD's processors would wait for whatever
//! was in the result's register before.

use fearless_simd::{mask8x64, prelude::*, u8x64, u16x32};

use super::super::vector::{MOST_LANES, lane_selector};
use super::{LINE, Lines};

/// About so many bytes in use are listed together.
const GATHERED: usize = 256;

/// The words that it needs.
#[inline(always)]
pub fn room_for(lines: Lines) -> usize {
    lines.most + 2 * MOST_LANES
}

#[inline(always)]
pub fn extract<S: Simd>(simd: S, lines: Lines, out: &mut [u16]) -> usize {
    let mut used = UsedBytes::new(out);
    lines.visit(
        simd,
        #[inline(always)]
        |line, at| used.push(line, at),
    );
    used.list(simd);
    used.len
}

struct UsedBytes<'a> {
    /// Those in use that have not been listed yet, and the place of each.
    bytes: [u8; GATHERED + 2 * LINE],
    places: [u16; GATHERED + 2 * LINE],
    found: usize,
    out: &'a mut [u16],
    len: usize,
}

impl<'a> UsedBytes<'a> {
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

    /// Takes the line that starts at byte `at`. They come in rising order.
    #[inline(always)]
    fn push<S: Simd>(&mut self, line: u8x64<S>, at: usize) {
        if self.found > GATHERED {
            self.list(line.simd);
        }
        let used = line.simd_ne(0);
        let count = used.to_bitmask().count_ones() as usize;
        line.compress_merge(used, line)
            .store_slice(&mut self.bytes[self.found..][..LINE]);
        let lanes = u8x64::from_fn(line.simd, |lane| lane as u8);
        let (low, high) = lanes.compress_merge(used, lanes).widen();
        let places = &mut self.places[self.found..][..LINE];
        (low + at as u16).store_slice(&mut places[..MOST_LANES]);
        if count > MOST_LANES {
            (high + at as u16).store_slice(&mut places[MOST_LANES..]);
        }
        self.found += count;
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
        let bits = mask8x64::from_bitmask(simd, bits);
        let (low, high) = lanes.compress_merge(bits, lanes).widen();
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
