//! Vector kernels that drop the blank bytes of a cache line, and put them back.

use bytemuck::cast_slice_mut;
use fearless_simd::{mask8x64, prelude::*, u8x32, u8x64, u64x8};

use super::{Counts, LineMask, Masked, SUMMARY_BYTES, Summary};
use crate::memory::{FRAME_BYTES, prefetch};
use crate::types::offsets::{MOST_LANES, list_bits};
use crate::types::string::kernels::{LANES, READ_AHEAD_WORDS, Source, stream_source};

pub const LINE: usize = 64;
pub const LINES: usize = FRAME_BYTES / LINE;
/// The masks of so many lines fill a vector.
pub const STRIPE: usize = 8;

/// The places of a summary's bytes, with room for a vector more.
pub static RISING: [u16; SUMMARY_BYTES + MOST_LANES] = {
    let mut places = [0; _];
    let mut place = 0;
    while place < places.len() {
        places[place] = place as u16;
        place += 1;
    }
    places
};

/// A bit for each byte that is not zero.
#[inline(always)]
pub fn used_in<S: Simd>(line: u8x64<S>) -> u64 {
    line.simd_ne(0).to_bitmask()
}

/// The masks of all the cells, blank ones too.
#[repr(align(64))]
pub struct LineMasks([LineMask; LINES]);

impl LineMasks {
    pub const BLANK: Self = Self([[0; 8]; LINES]);

    #[inline(always)]
    pub fn get(&self, line: usize) -> u64 {
        u64::from_le_bytes(self.0[line])
    }

    /// The mask of the 64 bytes from any byte on. Those past the end are blank.
    #[inline(always)]
    fn starting_at(&self, byte: usize) -> u64 {
        let (line, within) = (byte / LINE, (byte % LINE) as u32);
        let next = self.0.get(line + 1).copied().map_or(0, u64::from_le_bytes);
        self.get(line) >> within | next.unbounded_shl(u64::BITS - within)
    }

    #[inline(always)]
    pub fn stripe<S: Simd>(&self, simd: S, stripe: usize) -> u64x8<S> {
        u8x64::from_slice(simd, self.0[stripe * STRIPE..][..STRIPE].as_flattened()).bitcast()
    }

    #[inline(always)]
    pub fn expand<S: Simd>(&mut self, simd: S, page: Masked) {
        let mut masks = Unpacker::new(simd, page.masks());
        let stripes = self.0.as_flattened_mut().as_chunks_mut::<LINE>().0;
        for (stripe, &used) in stripes.iter_mut().zip(page.summary()) {
            masks.next(u64::from_le_bytes(used)).store_slice(stripe);
        }
    }
}

/// Spreads the bytes or the masks of a page over lines.
pub struct Unpacker<'a, S: Simd> {
    /// They go on for at least a line after the last that is taken.
    bytes: &'a [u8],
    /// Hidden from the compiler, which would otherwise have the instruction clear its result itself.
    /// AMD's processors then wait for whatever was in that register before.
    zeros: u8x64<S>,
}

impl<'a, S: Simd> Unpacker<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, bytes: &'a [u8]) -> Self {
        let zeros = std::hint::black_box(u8x64::splat(simd, 0));
        Self { bytes, zeros }
    }

    /// The next bytes, at the places that have a bit in `mask`.
    #[inline(always)]
    pub fn next(&mut self, mask: u64) -> u8x64<S> {
        self.spread(
            u8x64::from_slice(self.zeros.simd, &self.bytes[..LINE]),
            mask,
        )
    }

    /// The same where they seldom fill half a line, and so a load less often straddles two.
    #[inline(always)]
    pub fn next_few(&mut self, mask: u64) -> u8x64<S> {
        if mask.count_ones() as usize > LINE / 2 {
            std::hint::cold_path();
            return self.next(mask);
        }
        let simd = self.zeros.simd;
        let half = u8x32::from_slice(simd, &self.bytes[..LINE / 2]);
        self.spread(half.combine(u8x32::splat(simd, 0)), mask)
    }

    #[inline(always)]
    fn spread(&mut self, packed: u8x64<S>, mask: u64) -> u8x64<S> {
        self.bytes = &self.bytes[mask.count_ones() as usize..];
        packed.expand_merge(mask8x64::from_bitmask(packed.simd, mask), self.zeros)
    }
}

/// Writes a page. Its room goes on for a line after the last byte or mask.
pub struct Packer<'a> {
    words: &'a mut [u16],
    /// In bytes. As wide as a pointer, it would have to be checked for overflow.
    len: u32,
}

impl<'a> Packer<'a> {
    #[inline(always)]
    pub fn new(words: &'a mut [u16]) -> Self {
        Self { words, len: 0 }
    }

    #[inline(always)]
    fn room(&mut self, start: u32) -> &mut [u8] {
        &mut cast_slice_mut(self.words)[start as usize..start as usize + LINE]
    }

    /// Appends the bytes that have a bit in `used`.
    #[inline(always)]
    pub fn push<S: Simd>(&mut self, line: u8x64<S>, used: u64) {
        let packed = line.compress(mask8x64::from_bitmask(line.simd, used));
        self.push_first(packed, used.count_ones());
    }

    /// The same where they seldom fill half a line, and so a store less often straddles two.
    #[inline(always)]
    fn push_few<S: Simd>(&mut self, line: u8x64<S>, used: u64) {
        let packed = line.compress(mask8x64::from_bitmask(line.simd, used));
        let count = used.count_ones();
        if count as usize > LINE / 2 {
            std::hint::cold_path();
            return self.push_first(packed, count);
        }
        let (low, _) = packed.split();
        low.store_slice(&mut self.room(self.len)[..LINE / 2]);
        self.len += count;
    }

    #[inline(always)]
    pub fn push_first<S: Simd>(&mut self, line: u8x64<S>, count: u32) {
        line.store_slice(self.room(self.len));
        self.len += count;
    }

    /// Counts the bytes and their marks. The masks come next.
    #[inline(always)]
    pub fn end_bytes<S: Simd>(&mut self, simd: S) -> Counts {
        self.room(self.len).fill(0);
        let mut marked = u64x8::splat(simd, 0);
        for start in (0..self.len).step_by(LINE) {
            let line: u64x8<S> = u8x64::from_slice(simd, self.room(start)).bitcast();
            marked += line.count_ones();
        }
        Counts {
            bytes: self.len as usize,
            masks: 0,
            marked: marked.reduce_sum() as usize,
        }
    }

    /// Completes the page, and returns its length.
    #[inline(always)]
    pub fn end_masks(self, mut counts: Counts, summary: &Summary) -> usize {
        counts.masks = self.len as usize - counts.bytes;
        counts.finish(summary, self.words)
    }
}

/// Writes a page whose marks are the bits that differ from those of `blank`, and returns its length.
#[inline(always)]
pub fn pack<S: Simd>(simd: S, page: &[u8; FRAME_BYTES], blank: u8, words: &mut [u16]) -> usize {
    let lines = page.as_chunks::<LINE>().0;
    pack_lines(
        simd,
        words,
        #[inline(always)]
        |number| u8x64::from_slice(simd, &lines[number]) ^ blank,
    )
}

/// The same for the bits that two pages have in common. Packing goes on while it waits for memory.
#[inline(always)]
pub fn pack_common<S: Simd>(simd: S, [a, b]: [Source; 2], words: &mut [u16]) -> usize {
    pack_lines(
        simd,
        words,
        #[inline(always)]
        |number| {
            let at = number * LANES;
            (stream_source(simd, a, at) & stream_source(simd, b, at)).bitcast()
        },
    )
}

/// The same for any lines, which are asked for in order.
#[inline(always)]
pub fn pack_lines<S: Simd>(
    simd: S,
    words: &mut [u16],
    mut line_at: impl FnMut(usize) -> u8x64<S>,
) -> usize {
    let mut packer = Packer::new(words);
    let mut masks = LineMasks::BLANK;
    for number in 0..LINES {
        let line = line_at(number);
        let used = used_in(line);
        packer.push_few(line, used);
        masks.0[number] = used.to_le_bytes();
    }
    let counts = packer.end_bytes(simd);
    let mut summary = Summary::default();
    for (stripe, slot) in summary.iter_mut().enumerate() {
        let masks = masks.stripe(simd, stripe).bitcast();
        let used = used_in(masks);
        packer.push(masks, used);
        *slot = used.to_le_bytes();
    }
    packer.end_masks(counts, &summary)
}

/// Shows `visit` the lines that some pages have at each place, after their number. `masks` is scratch
/// space.
#[inline(always)]
pub fn expand<S: Simd, const N: usize>(
    simd: S,
    pages: [Masked; N],
    masks: &mut [LineMasks; N],
    mut visit: impl FnMut(usize, [u8x64<S>; N]),
) {
    for page in 0..N {
        masks[page].expand(simd, pages[page]);
    }
    let mut bytes = pages.map(|page| Unpacker::new(simd, page.bytes()));
    let mut lines = [u8x64::splat(simd, 0); N];
    for stripe in 0..LINES / STRIPE {
        for page in pages {
            page.prefetch_next(stripe);
        }
        for number in stripe * STRIPE..(stripe + 1) * STRIPE {
            for page in 0..N {
                lines[page] = bytes[page].next_few(masks[page].get(number));
            }
            visit(number, lines);
        }
    }
}

/// Copies out a page's marks from byte `start` on. `passed` of its bytes in use come before that.
#[inline(always)]
pub fn read<S: Simd>(simd: S, page: Masked, start: usize, passed: usize, out: &mut [u8]) {
    let mut masks = LineMasks::BLANK;
    masks.expand(simd, page);
    let mut bytes = Unpacker::new(simd, &page.bytes()[passed..]);
    let (lines, rest) = out.as_chunks_mut::<LINE>();
    let mut at = start;
    for line in lines {
        bytes.next_few(masks.starting_at(at)).store_slice(line);
        at += LINE;
    }
    if !rest.is_empty() {
        let last = bytes.next_few(masks.starting_at(at));
        rest.copy_from_slice(&last.as_slice()[..rest.len()]);
    }
}

/// What a fold goes on from.
#[derive(Clone, Copy, Default)]
pub enum Start {
    /// The bits that its frame has.
    #[default]
    Frame,
    /// A page of this byte, which spares filling the frame first.
    Bytes(u8),
}

/// Folds the lines that some pages have at each place into `out`, and counts its set bits.
#[inline(always)]
pub fn fold<S: Simd, const N: usize>(
    simd: S,
    pages: [Masked; N],
    masks: &mut [LineMasks; N],
    start: Start,
    out: &mut [u8; FRAME_BYTES],
    apply: impl Fn(u8x64<S>, u8x64<S>) -> u8x64<S>,
) -> usize {
    let out = out.as_chunks_mut::<LINE>().0;
    let [kept, added] = match start {
        Start::Frame => [u8::MAX, 0],
        Start::Bytes(byte) => [0, byte],
    }
    .map(|byte| u8x64::splat(simd, byte));
    let mut ones = u64x8::splat(simd, 0);
    expand(
        simd,
        pages,
        masks,
        #[inline(always)]
        |number, lines| {
            prefetch(out.as_ptr().wrapping_add(number + READ_AHEAD_WORDS / LANES));
            let mut result = u8x64::from_slice(simd, &out[number]) & kept | added;
            for line in lines {
                result = apply(result, line);
            }
            result.store_slice(&mut out[number]);
            ones += result.bitcast::<u64x8<S>>().count_ones();
        },
    );
    ones.reduce_sum() as usize
}

/// The first `len` bytes as words, the last of which is filled with zeros. More bytes follow them.
#[inline(always)]
fn words_of(bytes: &[u8], len: usize) -> impl Iterator<Item = u64> {
    let words = bytes.as_chunks::<8>().0[..len.div_ceil(8)].iter();
    words.enumerate().map(move |(number, &word)| {
        let left = len - 8 * number;
        u64::from_le_bytes(word) & !u64::MAX.unbounded_shl(8 * left as u32)
    })
}

/// Writes the offsets of a page's marks, and counts them. Both lists have room for a vector more.
#[inline(always)]
pub fn list<S: Simd>(simd: S, page: Masked, places: &mut [u16], offsets: &mut [u16]) -> usize {
    let summary = page.summary().iter().map(|&mask| u64::from_le_bytes(mask));
    let masks = list_bits(simd, summary, &RISING, offsets);
    let bytes = list_bits(simd, words_of(page.masks(), masks), offsets, places);
    // These start at their high bit.
    let bytes = words_of(page.bytes(), bytes).map(|word| word.reverse_bits().swap_bytes());
    list_bits(simd, bytes, places, offsets)
}
