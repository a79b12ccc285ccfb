//! A page without its blank bytes. A *cell* is eight bytes, and its *mask* has a bit for each that is
//! in use. The *summary* has a bit for each cell in use, and only their masks are stored.
//!
//! That takes about as much room as a list of offsets. But it expands and packs a vector at a time,
//! where a list has to be painted bit by bit.
//!
//! Its words are the bytes in use, the masks, a zero if those need one to fill a word, the summary, and
//! three counts. With the fixed parts last, a vector can be loaded from any of the bytes or masks.

mod cell;
mod editing;
mod folding;
mod intersection;
mod lines;
mod pairs;
#[cfg(test)]
mod tests;
mod with_dense;

use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{dispatch, prelude::*};

use self::cell::Cell;
pub use self::editing::{MOST_WRITTEN, toggle, write};
pub use self::folding::fold;
pub use self::lines::Start;
use self::lines::{LINE, LINES, LineMasks, STRIPE};
pub use self::pairs::Pairing;
use super::bits;
use super::kernels::{self, Fold, Source};
use crate::memory::{FRAME_BYTES, FrameBytes, Wanted, each_of, prefetch, prefetch_all};
use crate::system::SIMD;
use crate::types::offsets::{MOST_LANES, OffsetBuffer};

const CELL: usize = 8;
const CELLS: usize = FRAME_BYTES / CELL;
const SUMMARY_BYTES: usize = CELLS / 8;
const FIXED_WORDS: usize = SUMMARY_BYTES / 2 + 3;

/// A bit for each byte of a line, from the low bit of the first byte on.
type LineMask = [u8; 8];
type Summary = [LineMask; SUMMARY_BYTES / 8];

#[derive(Clone, Copy)]
struct Counts {
    bytes: usize,
    masks: usize,
    marked: usize,
}

impl Counts {
    /// The length of a page with these.
    #[inline(always)]
    fn words(self) -> usize {
        (self.bytes + self.masks).div_ceil(2) + FIXED_WORDS
    }

    /// The most words that a page with so many marks takes.
    fn most_words(marked: usize) -> usize {
        (marked + marked.min(CELLS)).div_ceil(2) + FIXED_WORDS
    }

    /// Completes a page whose bytes and masks are in place, and returns its length.
    #[inline(always)]
    fn finish(self, summary: &Summary, words: &mut [u16]) -> usize {
        let (body, counts) = words[..self.words()].split_at_mut(self.words() - 3);
        let rest = &mut cast_slice_mut(body)[self.bytes + self.masks..];
        rest[0] = 0;
        *rest.last_chunk_mut().expect("the summary has room") =
            bytemuck::cast::<_, [u8; SUMMARY_BYTES]>(*summary);
        counts.copy_from_slice(&[self.bytes, self.masks, self.marked].map(|count| count as u16));
        self.words()
    }
}

/// The set bits before this one, where a byte starts at its low bit. They go on for a word after it.
#[inline(always)]
fn ones_before(bytes: &[u8], bit: usize) -> usize {
    let (whole, last) = bytes.as_chunks::<8>().0.split_at(bit / 64);
    let ones = |word: &[u8; 8]| u64::from_le_bytes(*word).count_ones();
    let rest = u64::from_le_bytes(last[0]) & !(u64::MAX << (bit % 64));
    (whole.iter().map(ones).sum::<u32>() + rest.count_ones()) as usize
}

/// The cells in use before this one.
#[inline(always)]
fn cells_before(summary: &Summary, cell: usize) -> usize {
    let before = |(line, &mask): (usize, &LineMask)| {
        let cells = cell.saturating_sub(line * LINE);
        let earlier = u64::from_le_bytes(mask) & !u64::MAX.unbounded_shl(cells as u32);
        u64::from(earlier.count_ones())
    };
    summary.iter().enumerate().map(before).sum::<u64>() as usize
}

#[derive(Clone, Copy)]
pub struct Masked<'a>(pub &'a [u16]);

impl<'a> Masked<'a> {
    /// Marks the set bits of a page, or its clear ones. There are `marked` of those.
    pub fn pack(
        page: &[u8; FRAME_BYTES],
        inverted: bool,
        marked: usize,
        out: &'a mut OffsetBuffer,
    ) -> Self {
        let blank = if inverted { u8::MAX } else { 0 };
        out.fill(
            Counts::most_words(marked),
            |words| dispatch!(*SIMD, simd => lines::pack(simd, page, blank, words)),
        );
        Self(out)
    }

    /// Marks some rising offsets.
    pub fn of_offsets(offsets: &[u16], out: &'a mut OffsetBuffer) -> Self {
        out.fill(Counts::most_words(offsets.len()), |words| {
            // Both lists are counted from one here, so that they can be written without a branch.
            let (bytes, mut masks) = (cast_slice_mut::<_, u8>(words), [0; CELLS + 1]);
            let mut summary = Summary::default();
            let [mut last_byte, mut last_mask, mut byte, mut mask] = [0; 4];
            let mut latest = usize::MAX;
            for offset in offsets.iter().map(|&offset| usize::from(offset)) {
                let at = offset / 8;
                let (is_new_byte, is_new_cell) = (at != latest, at / CELL != latest / CELL);
                byte = select_unpredictable(is_new_byte, 0, byte) | usize::from(bits::mask(offset));
                mask = select_unpredictable(is_new_cell, 0, mask) | 1 << (at % CELL);
                last_byte += usize::from(is_new_byte);
                last_mask += usize::from(is_new_cell);
                bytes[last_byte - 1] = byte as u8;
                masks[last_mask] = mask as u8;
                summary.as_flattened_mut()[at / LINE] |= 1 << (at / CELL % 8);
                latest = at;
            }
            bytes[last_byte..][..last_mask].copy_from_slice(&masks[1..=last_mask]);
            let counts = Counts {
                bytes: last_byte,
                masks: last_mask,
                marked: offsets.len(),
            };
            counts.finish(&summary, words)
        });
        Self(out)
    }

    /// Marks the bits that two dense pages have in common, of which there are not 65,536.
    pub fn pack_common(sources: [Source; 2], out: &'a mut OffsetBuffer) -> Self {
        out.fill(
            Counts::most_words(FRAME_BYTES),
            |words| dispatch!(*SIMD, simd => lines::pack_common(simd, sources, words)),
        );
        Self(out)
    }

    /// Keeps the marks that a dense page has too.
    pub fn within<'o>(self, dense: Source, out: &'o mut OffsetBuffer) -> Masked<'o> {
        out.fill(
            Counts::most_words(self.marked()),
            |words| dispatch!(*SIMD, simd => with_dense::keep(simd, self, dense, words)),
        );
        Masked(out)
    }

    /// Folds a dense page and the marks, or the other bits if `inverted`. It counts the set bits of the result.
    pub fn fold_with(
        self,
        inverted: bool,
        operator: Fold,
        dense: Source,
        out: &mut FrameBytes,
    ) -> usize {
        let flip = u64::from(inverted).wrapping_neg();
        dispatch!(*SIMD, simd => match operator {
            Fold::And => with_dense::fill(simd, self, dense, out, |a, b| a & (b ^ flip)),
            Fold::Or => with_dense::fill(simd, self, dense, out, |a, b| a | (b ^ flip)),
            Fold::Xor => with_dense::fill(simd, self, dense, out, |a, b| a ^ (b ^ flip)),
        })
    }

    /// Combines the marks of two pages, without expanding either. The result may have any number.
    pub fn pair(pairing: Pairing, pages: [Masked; 2], out: &'a mut OffsetBuffer) -> Self {
        out.fill(
            Counts::most_words(pages[0].marked() + pages[1].marked()),
            |words| dispatch!(*SIMD, simd => pairs::combine(simd, pairing, pages, words)),
        );
        Self(out)
    }

    /// Lists the marks that both pages have, if they are few enough for that to be quick.
    pub fn try_list_common(pages: [Masked; 2], out: &mut OffsetBuffer) -> bool {
        let [a, b] = pages.map(Masked::counts);
        // One in three or four of these makes its cell a candidate.
        let shared_by_chance = a.bytes * b.bytes / FRAME_BYTES;
        let mut len = None;
        if shared_by_chance <= 3 * intersection::MOST_CANDIDATES {
            out.fill(a.marked.min(b.marked), |out| {
                len = dispatch!(*SIMD, simd => intersection::list_common(simd, pages, out));
                len.unwrap_or(0)
            });
        }
        len.is_some()
    }

    #[inline(always)]
    fn counts(self) -> Counts {
        let counts = self.0.last_chunk().expect("a page ends in its counts");
        let [bytes, masks, marked] = counts.map(usize::from);
        Counts {
            bytes,
            masks,
            marked,
        }
    }

    #[inline(always)]
    pub fn marked(self) -> usize {
        self.counts().marked
    }

    /// The bytes in use, and whatever follows them.
    #[inline(always)]
    fn bytes(self) -> &'a [u8] {
        cast_slice(self.0)
    }

    /// The masks, and whatever follows them.
    #[inline(always)]
    fn masks(self) -> &'a [u8] {
        &self.bytes()[self.counts().bytes..]
    }

    #[inline(always)]
    fn summary(self) -> &'a Summary {
        let lines = cast_slice(&self.0[self.0.len() - FIXED_WORDS..][..SUMMARY_BYTES / 2]);
        lines.try_into().expect("the length is right")
    }

    #[inline(always)]
    fn has_cell(self, cell: usize) -> bool {
        self.summary().as_flattened()[cell / 8] >> (cell % 8) & 1 == 1
    }

    /// How many earlier cells are in use.
    #[inline(always)]
    fn cell_rank(self, cell: usize) -> usize {
        dispatch!(*SIMD, _simd => cells_before(self.summary(), cell))
    }

    /// How many bytes in use come before one of the cell with this rank.
    #[inline(always)]
    fn byte_rank(self, cell_rank: usize, within: usize) -> usize {
        let masks = self.masks();
        dispatch!(*SIMD, _simd => ones_before(masks, cell_rank * CELL + within))
    }

    /// How many bytes before this one are in use, and whether it is.
    fn locate(self, at: usize) -> (usize, bool) {
        if at == FRAME_BYTES {
            return (self.counts().bytes, false);
        }
        let cell_rank = self.cell_rank(at / CELL);
        if !self.has_cell(at / CELL) {
            return (self.byte_rank(cell_rank, 0), false);
        }
        let is_used = self.masks()[cell_rank] >> (at % CELL) & 1 == 1;
        (self.byte_rank(cell_rank, at % CELL), is_used)
    }

    #[inline]
    fn byte(self, at: usize) -> u8 {
        if !self.has_cell(at / CELL) {
            return 0;
        }
        let cell_rank = self.cell_rank(at / CELL);
        if self.masks()[cell_rank] >> (at % CELL) & 1 == 0 {
            return 0;
        }
        self.bytes()[self.byte_rank(cell_rank, at % CELL)]
    }

    /// A count of its edges that may be too low, but is likely to pass `limit` if the true one does.
    pub fn least_edges(self, limit: usize) -> usize {
        // A byte that is not full has an edge inside it, and a full one accounts for eight marks.
        let Counts { bytes, marked, .. } = self.counts();
        match bytes - (marked - bytes) / 7 {
            mixed if mixed > limit => mixed,
            // Leaving out the bytes that are zero adds no edge.
            _ => kernels::count_edges(&self.bytes()[..bytes], limit),
        }
    }

    /// Fetches what [`Self::get`] and [`Self::want`] will read first.
    #[inline(always)]
    pub fn prefetch_summary(self) {
        prefetch_all(cast_slice(&self.0[self.0.len() - FIXED_WORDS..]));
    }

    /// Fetches a stripe's share of the next page. Pages that were made together follow one another, and
    /// are alike in length.
    #[inline(always)]
    fn prefetch_next(self, stripe: usize) {
        let len = size_of_val(self.0);
        let share = (len + 2 * SUMMARY_BYTES) / (LINES / STRIPE);
        let start = self.bytes().as_ptr().wrapping_add(len + stripe * share);
        prefetch(start);
        prefetch(start.wrapping_add(share / 2));
    }

    /// Where [`Self::get`] will look after the summary.
    pub fn want(self, offset: usize) -> Wanted {
        Wanted::new(&self.masks()[self.cell_rank(offset / 8 / CELL)], 1)
    }

    /// About what changing a bit will count or move: the bytes from its own on, and all the masks.
    pub fn want_for_edit(self, offset: usize) -> Wanted {
        let Counts { bytes, masks, .. } = self.counts();
        let first = bytes * (offset / 8) / FRAME_BYTES;
        Wanted::new(&self.bytes()[first], bytes - first + masks)
    }

    #[inline]
    pub fn get(self, offset: usize) -> bool {
        self.byte(offset / 8) & bits::mask(offset) != 0
    }

    /// Those bits of `mask` that are marked in a word, which is one cell.
    #[inline]
    pub fn word(self, word: usize, mask: u64) -> u64 {
        if !self.has_cell(word) {
            return 0;
        }
        dispatch!(*SIMD, simd => {
            let rank = cells_before(self.summary(), word);
            // Finding the bytes takes longest, and a narrow field's are mostly blank.
            if self.masks()[rank] & cell::pack(simd, mask).0 == 0 {
                return 0;
            }
            Cell::find(simd, self, word, rank).marks & mask
        })
    }

    /// The marked bits in a range.
    pub fn count(self, range: Range<usize>) -> usize {
        let place = |offset: usize| {
            let (rank, is_used) = self.locate(offset / 8);
            rank * 8 + if is_used { offset % 8 } else { 0 }
        };
        bits::count(self.bytes(), place(range.start)..place(range.end)) as usize
    }

    /// The bytes in use from the start of a cell on, each after its place.
    fn used_from(self, first: usize) -> impl Iterator<Item = (usize, u8)> + use<'a> {
        let cells = (first / LINE..CELLS / LINE).flat_map(move |line| {
            let passed = first.saturating_sub(line * LINE);
            let used = u64::from_le_bytes(self.summary()[line]) & u64::MAX << passed;
            each_of(used).map(move |cell| line * LINE + cell)
        });
        let cell_rank = self.cell_rank(first);
        cells
            .zip(&self.masks()[cell_rank..])
            .flat_map(|(cell, &mask)| each_of(mask.into()).map(move |byte| cell * CELL + byte))
            .zip(self.bytes()[self.byte_rank(cell_rank, 0)..].iter().copied())
    }

    /// The offsets of the marked bits from `from` on.
    pub fn offsets(self, from: usize) -> impl Iterator<Item = usize> + use<'a> {
        self.used_from(from / 8 / CELL)
            .flat_map(|(at, byte)| each_of(byte.reverse_bits().into()).map(move |bit| at * 8 + bit))
            .skip_while(move |&offset| offset < from)
    }

    /// Lists the offsets of all the marked bits.
    pub fn list(self, out: &mut OffsetBuffer) {
        // The places of the cells in use, and then those of the bytes, are listed on the way.
        let room = self.marked() + MOST_LANES;
        out.fill(2 * room, |words| {
            let (offsets, places) = words.split_at_mut(room);
            dispatch!(*SIMD, simd => lines::list(simd, self, places, offsets))
        });
    }

    /// Copies out the marks from byte `start` on.
    #[inline]
    pub fn read(self, start: usize, out: &mut [u8]) {
        match out {
            [byte] => *byte = self.byte(start),
            _ if out.len() < 4 * LINE => self.read_each(start, out),
            _ => self.read_lines(start, out),
        }
    }

    fn read_lines(self, start: usize, out: &mut [u8]) {
        if let Some(whole) = out.as_mut_array() {
            let masks = &mut [LineMasks::BLANK];
            return dispatch!(*SIMD, simd => _ = lines::fold(simd, [self], masks, Start::Frame, whole, |_, line| line));
        }
        let Counts { bytes, masks, .. } = self.counts();
        let likely = |at: usize| bytes * at / FRAME_BYTES;
        prefetch_all(&self.masks()[..masks]);
        prefetch_all(&self.bytes()[likely(start)..likely(start + out.len())]);
        let (passed, _) = self.locate(start);
        dispatch!(*SIMD, simd => lines::read(simd, self, start, passed, out));
    }

    /// Appends all the marks, or the other bits if `inverted`.
    pub fn append(self, inverted: bool, out: &mut Vec<u8>) {
        /// In bytes. A long reply's buffer has left the nearest caches since its last use.
        const WRITE_AHEAD: usize = 2048;
        let flip = if inverted { u8::MAX } else { 0 };
        dispatch!(*SIMD, simd => lines::expand(
            simd,
            [self],
            &mut [LineMasks::BLANK],
            #[inline(always)]
            move |_, [line]| {
                prefetch(out.as_ptr_range().end.wrapping_add(WRITE_AHEAD));
                out.extend_from_slice((line ^ flip).as_slice());
            },
        ));
    }

    fn read_each(self, start: usize, out: &mut [u8]) {
        out.fill(0);
        let end = start + out.len();
        let used = self.used_from(start / CELL).take_while(|&(at, _)| at < end);
        for (at, byte) in used.filter(|&(at, _)| at >= start) {
            out[at - start] = byte;
        }
    }
}
