//! A page without its blank bytes: a mask says which bytes are in use, and only those are stored.
//!
//! From about one marked bit in 64 on, that is smaller than a list of offsets. It also expands and
//! packs a vector at a time, where a list has to be painted bit by bit.
//!
//! Its words are a header, the mask, and the bytes in use, padded with a zero to a whole word. The
//! header has the count of marked bits, and then the bytes in use up to the end of each stretch.

mod lines;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::dispatch;

use self::lines::LINE;
use super::bits;
use super::kernels::Fold;
use crate::memory::{FRAME_BYTES, FrameBytes, Pages, SharedVec, Wanted, each_of};
use crate::system::SIMD;
use crate::types::offsets::OffsetBuffer;

/// So many bytes of the page have one cache line of the mask.
const STRETCH: usize = 8 * LINE;
const HEADER_WORDS: usize = 1 + FRAME_BYTES / STRETCH;
const MASK_BYTES: usize = FRAME_BYTES / 8;
const FIXED_WORDS: usize = HEADER_WORDS + MASK_BYTES / 2;

/// A bit for each byte of a line, from the low bit of the first byte on.
type LineMask = [u8; 8];
type Words = SharedVec<u16, Pages>;

/// Only the widest vectors have instructions to pack and expand. Without those, lists are quicker.
pub fn is_quick() -> bool {
    dispatch!(*SIMD, simd => lines::fits_one_vector(simd))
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
        out.fill(FIXED_WORDS + marked.div_ceil(2), |words| {
            let (header, rest) = words.split_at_mut(HEADER_WORDS);
            let (mask, bytes) = cast_slice_mut(rest).split_at_mut(MASK_BYTES);
            let (count, ends) = header.split_at_mut(1);
            count[0] = marked as u16;
            let used = dispatch!(*SIMD, simd => lines::pack(simd, page, blank, ends, mask, bytes));
            bytes[used] = 0;
            FIXED_WORDS + used.div_ceil(2)
        });
        Self(out)
    }

    #[inline(always)]
    pub fn marked(self) -> usize {
        self.0[0].into()
    }

    #[inline(always)]
    fn used_before_stretch(self, stretch: usize) -> usize {
        if stretch == 0 {
            0
        } else {
            self.0[stretch].into()
        }
    }

    #[inline(always)]
    fn mask(self) -> &'a [LineMask] {
        cast_slice(&self.0[HEADER_WORDS..FIXED_WORDS])
    }

    #[inline(always)]
    fn bytes(self) -> &'a [u8] {
        &cast_slice(&self.0[FIXED_WORDS..])[..self.0[HEADER_WORDS - 1].into()]
    }

    #[inline(always)]
    fn is_used(self, at: usize) -> bool {
        u64::from_le_bytes(self.mask()[at / LINE]) >> (at % LINE) & 1 == 1
    }

    /// How many bytes before this one are in use.
    fn rank(self, at: usize) -> usize {
        let stretch = at / STRETCH;
        let masks = &self.mask().as_chunks::<{ STRETCH / LINE }>().0[stretch];
        let used: u32 = dispatch!(*SIMD, _simd => {
            let before = |(line, &mask): (usize, &LineMask)| {
                let bytes = (at % STRETCH).saturating_sub(line * LINE);
                (u64::from_le_bytes(mask) & !u64::MAX.unbounded_shl(bytes as u32)).count_ones()
            };
            masks.iter().enumerate().map(before).sum()
        });
        self.used_before_stretch(stretch) + used as usize
    }

    /// A byte that is not full has an edge inside it, and a full one accounts for eight marks.
    pub fn least_edges(self) -> usize {
        let used = self.bytes().len();
        used - (self.marked() - used) / 7
    }

    /// Where [`Self::get`] will look first.
    #[inline(always)]
    pub fn want(self, offset: usize) -> Wanted {
        Wanted::new(&self.mask()[offset / 8 / LINE], 1)
    }

    #[inline]
    pub fn get(self, offset: usize) -> bool {
        self.is_used(offset / 8) && self.bytes()[self.rank(offset / 8)] & bits::mask(offset) != 0
    }

    /// The marked bits in a range.
    pub fn count(self, range: Range<usize>) -> usize {
        let place = |offset: usize| match offset / 8 {
            FRAME_BYTES => self.bytes().len() * 8,
            at if self.is_used(at) => self.rank(at) * 8 + offset % 8,
            at => self.rank(at) * 8,
        };
        bits::count(self.bytes(), place(range.start)..place(range.end)) as usize
    }

    /// The offsets of the marked bits from `from` on.
    pub fn offsets(self, from: usize) -> impl Iterator<Item = usize> + use<'a> {
        let first = (from / 8).min(FRAME_BYTES - 1);
        let places = (first / LINE..FRAME_BYTES / LINE).flat_map(move |line| {
            let passed = first.saturating_sub(line * LINE);
            let used = u64::from_le_bytes(self.mask()[line]) & u64::MAX << passed;
            each_of(used).map(move |byte| line * LINE + byte)
        });
        places
            .zip(&self.bytes()[self.rank(first)..])
            .flat_map(|(at, byte)| each_of(byte.reverse_bits().into()).map(move |bit| at * 8 + bit))
            .skip_while(move |&offset| offset < from)
    }

    /// Copies out the marks from byte `start` on.
    #[inline]
    pub fn read(self, start: usize, out: &mut [u8]) {
        if out.len() < LINE {
            self.read_each(start, out);
        } else {
            self.read_lines(start, out);
        }
    }

    fn read_lines(self, start: usize, out: &mut [u8]) {
        let (head, rest) = out.split_at_mut(out.len().min(start.next_multiple_of(LINE) - start));
        self.read_each(start, head);
        let start = start + head.len();
        let (lines, tail) = rest.as_chunks_mut::<LINE>();
        self.read_each(start + lines.len() * LINE, tail);
        if !lines.is_empty() {
            let mask = &self.mask()[start / LINE..];
            let bytes = &self.bytes()[self.rank(start)..];
            dispatch!(*SIMD, simd => lines::expand(simd, mask, bytes, lines, |_, line| line));
        }
    }

    #[inline]
    fn read_each(self, start: usize, out: &mut [u8]) {
        let mut rank = None;
        for (at, byte) in (start..).zip(out) {
            *byte = 0;
            if self.is_used(at) {
                let rank = rank.get_or_insert_with(|| self.rank(at));
                *byte = self.bytes()[*rank];
                *rank += 1;
            }
        }
    }

    /// Folds the marks into a frame, or the other bits if `inverted`.
    pub fn fold(self, operator: Fold, inverted: bool, frame: &mut FrameBytes) {
        let flip = if inverted { u8::MAX } else { 0 };
        let (mask, bytes) = (self.mask(), self.bytes());
        let out = frame.0.as_chunks_mut().0;
        dispatch!(*SIMD, simd => match operator {
            Fold::And => lines::expand(simd, mask, bytes, out, |old, line| old & (line ^ flip)),
            Fold::Or => lines::expand(simd, mask, bytes, out, |old, line| old | (line ^ flip)),
            Fold::Xor => lines::expand(simd, mask, bytes, out, |old, line| old ^ (line ^ flip)),
        });
    }
}

/// Writes the fold of two pages, each of which may be inverted, in one pass. Returns its set bits.
pub fn fold_pair(operator: Fold, pages: [(Masked, bool); 2], frame: &mut FrameBytes) -> usize {
    let pair = pages.map(|(page, _)| page);
    let [flip_a, flip_b] = pages.map(|(_, inverted)| if inverted { u8::MAX } else { 0 });
    let out = &mut frame.0;
    dispatch!(*SIMD, simd => match operator {
        Fold::And => lines::expand_pair(simd, pair, out, |a, b| (a ^ flip_a) & (b ^ flip_b)),
        Fold::Or => lines::expand_pair(simd, pair, out, |a, b| (a ^ flip_a) | (b ^ flip_b)),
        Fold::Xor => lines::expand_pair(simd, pair, out, |a, b| a ^ b ^ (flip_a ^ flip_b)),
    })
}

/// The most bytes that [`write`] takes. For more, expanding the page is as quick.
pub const LONGEST_WRITE: usize = 256;

/// Inverts the marks of `mask` in one byte of the page that is `range` of `words`, and returns the
/// page's new length.
pub fn toggle(words: &mut Words, range: Range<usize>, at: usize, mask: u8) -> usize {
    let mut old = [0];
    Masked(&words[range.clone()]).read_each(at, &mut old);
    write(words, range, at, &[old[0] ^ mask])
}

/// Overwrites the marks from byte `start` on, and returns the page's new length.
#[inline(always)]
pub fn write(words: &mut Words, range: Range<usize>, start: usize, marks: &[u8]) -> usize {
    let page = Masked(&words[range.clone()]);
    let places = start..start + marks.len();
    let first = page.rank(start);
    let old = first..first + places.clone().filter(|&at| page.is_used(at)).count();
    let new = first..first + marks.iter().filter(|&&byte| byte != 0).count();
    let ones = |bytes: &[u8]| -> u16 { bytes.iter().map(|byte| byte.count_ones() as u16).sum() };
    let marked = page.marked() as u16 - ones(&page.bytes()[old.clone()]) + ones(marks);
    let used_before = page.bytes().len();
    let used = used_before - old.len() + new.len();
    let len = FIXED_WORDS + used.div_ceil(2);
    if len > range.len() {
        words.splice(
            range.end..range.end,
            &[0; LONGEST_WRITE / 2][..len - range.len()],
        );
    }

    let own = &mut words.make_mut()[range.start..][..len.max(range.len())];
    let (header, rest) = own.split_at_mut(HEADER_WORDS);
    let (mask, bytes) = cast_slice_mut::<_, u8>(rest).split_at_mut(MASK_BYTES);
    header[0] = marked;
    if new.end != old.end {
        bytes.copy_within(old.end..used_before, new.end);
        bytes[used..used.next_multiple_of(2)].fill(0);
    }
    let mut next = first;
    for (at, &byte) in places.zip(marks) {
        if byte != 0 {
            bytes[next] = byte;
            next += 1;
        }
        let growth = i16::from(byte != 0) - i16::from(mask[at / 8] >> (at % 8) & 1);
        if growth != 0 {
            mask[at / 8] ^= 1 << (at % 8);
            // Going over all the ends takes two vectors, and no guess at how many there are.
            for (stretch, end) in (0..).zip(&mut header[1..HEADER_WORDS]) {
                let is_later = stretch >= (at / STRETCH) as i16;
                *end = end.wrapping_add_signed(if is_later { growth } else { 0 });
            }
        }
    }
    if len < range.len() {
        words.splice(range.start + len..range.end, &[]);
        words.trim();
    }
    len
}
