//! Changing a masked page where it lies, which may be among others.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use fearless_simd::{dispatch, mask8x64, prelude::*, u8x64};

use super::cell::{self, Cell};
use super::lines::{LINE, Unpacker, used_in};
use super::{CELL, CELLS, Counts, Masked, Summary, cells_before, ones_before};
use crate::system::SIMD;
use crate::types::string::{Words, kernels};

/// The most marks that [`write`] takes. With more, the page becomes dense anyway.
pub const MOST_WRITTEN: usize = 3000;
/// The most bytes in use that a write leaves in its lines, with room for a line more.
const ROOM: usize = MOST_WRITTEN + 3 * LINE;

/// Inverts the marks of `mask` in one cell of the page that is `range` of `words`, and returns the
/// page's new length.
pub fn toggle(words: &mut Words, range: Range<usize>, cell: usize, mask: u64) -> usize {
    dispatch!(*SIMD, simd => {
        let page = Masked(&words[range.clone()]);
        let (mut summary, mut counts) = (*page.summary(), page.counts());
        let rank = cells_before(&summary, cell);
        let old = Cell::find(simd, page, cell, rank);
        let marks = old.marks ^ mask;
        let (cell_mask, packed) = cell::pack(simd, marks);
        let (had_cell, has_cell) = (old.marks != 0, marks != 0);
        summary.as_flattened_mut()[cell / 8] ^= u8::from(has_cell != had_cell) << (cell % 8);
        counts.marked = counts.marked + marks.count_ones() as usize - old.marks.count_ones() as usize;
        let bytes = Splice {
            old: old.bytes,
            new: &packed[..cell_mask.count_ones() as usize],
        };
        let masks = Splice {
            old: rank..rank + usize::from(had_cell),
            new: &[cell_mask][..has_cell.into()],
        };
        splice(words, range, counts, [bytes, masks], &summary)
    })
}

/// Where the masks and the bytes of a line start.
#[derive(Clone, Copy)]
struct LineStart {
    mask: usize,
    byte: usize,
}

impl LineStart {
    #[inline(always)]
    fn of(page: Masked, line: usize) -> Self {
        let mask = cells_before(page.summary(), line * LINE / CELL);
        let byte = ones_before(page.masks(), mask * CELL);
        Self { mask, byte }
    }
}

/// The marks of a line, after some bytes that start at `start` in the page have replaced their share.
#[inline(always)]
fn overwritten<S: Simd>(
    simd: S,
    page: Masked,
    line: usize,
    start: usize,
    bytes: &[u8],
    blank: u8,
) -> u8x64<S> {
    let first = line * LINE;
    let own = &bytes[first.saturating_sub(start)..bytes.len().min(first + LINE - start)];
    if own.len() == LINE {
        return u8x64::from_slice(simd, own) ^ blank;
    }
    let at = LineStart::of(page, line);
    // A line's masks are packed as a cell's bytes are.
    let cells = page.summary().as_flattened()[line];
    let used = cell::unpack(simd, cells, &page.masks()[at.mask..]).swap_bytes();
    let mut whole = [0; LINE];
    (Unpacker::new(simd, &page.bytes()[at.byte..]).next(used) ^ blank).store_slice(&mut whole);
    whole[start.saturating_sub(first)..][..own.len()].copy_from_slice(own);
    u8x64::from_slice(simd, &whole) ^ blank
}

/// Overwrites the page from byte `start` on, and returns its new length. The new marks are the bits that
/// differ from those of `blank`.
pub fn write(
    words: &mut Words,
    range: Range<usize>,
    start: usize,
    bytes: &[u8],
    blank: u8,
) -> usize {
    dispatch!(*SIMD, simd => {
        let page = Masked(&words[range.clone()]);
        let (mut summary, mut counts) = (*page.summary(), page.counts());
        let lines = start / LINE..(start + bytes.len()).div_ceil(LINE);
        let (first, end) = (LineStart::of(page, lines.start), LineStart::of(page, lines.end));
        let (mut new_bytes, mut new_masks) = ([0; ROOM], [0; CELLS + CELL]);
        let (mut bytes_kept, mut masks_kept) = (0, 0);
        for line in lines {
            let marks = overwritten(simd, page, line, start, bytes, blank);
            let used = used_in(marks);
            let packed = marks.compress(mask8x64::from_bitmask(simd, used));
            packed.store_slice(&mut new_bytes[bytes_kept..][..LINE]);
            bytes_kept += used.count_ones() as usize;
            let (cells, masks) = cell::pack(simd, used.swap_bytes());
            new_masks[masks_kept..][..CELL].copy_from_slice(&masks);
            masks_kept += cells.count_ones() as usize;
            summary.as_flattened_mut()[line] = cells;
        }
        let bytes = Splice {
            old: first.byte..end.byte,
            new: &new_bytes[..bytes_kept],
        };
        let masks = Splice {
            old: first.mask..end.mask,
            new: &new_masks[..masks_kept],
        };
        counts.marked += kernels::count(bytes.new) as usize;
        counts.marked -= kernels::count(&page.bytes()[bytes.old.clone()]) as usize;
        splice(words, range, counts, [bytes, masks], &summary)
    })
}

/// Some of a page's bytes or masks, and what takes their place.
struct Splice<'a> {
    old: Range<usize>,
    new: &'a [u8],
}

/// Returns the page's new length. `before` has the old counts of bytes and masks, and the new one of marks.
#[inline(always)]
fn splice(
    words: &mut Words,
    range: Range<usize>,
    before: Counts,
    [bytes, masks]: [Splice; 2],
    summary: &Summary,
) -> usize {
    let after = Counts {
        bytes: before.bytes - bytes.old.len() + bytes.new.len(),
        masks: before.masks - masks.old.len() + masks.new.len(),
        marked: before.marked,
    };
    let len = after.words();
    if len > range.len() {
        let room = &[0; (ROOM + CELLS) / 2][..len - range.len()];
        words.splice(range.end..range.end, room);
    }
    let own = &mut words.make_mut()[range.start..][..len.max(range.len())];
    let body = cast_slice_mut::<_, u8>(own);
    let first_mask = after.bytes + masks.old.start;
    // What lies between the two splices, and what follows the second, with the place that each goes to.
    let between = bytes.old.end..before.bytes + masks.old.start;
    let following = before.bytes + masks.old.end..before.bytes + before.masks;
    let mut moves = [
        (between, bytes.old.start + bytes.new.len()),
        (following, first_mask + masks.new.len()),
    ];
    if after.bytes > before.bytes {
        moves.reverse();
    }
    for (from, to) in moves {
        if from.start != to {
            body.copy_within(from, to);
        }
    }
    body[bytes.old.start..][..bytes.new.len()].copy_from_slice(bytes.new);
    body[first_mask..][..masks.new.len()].copy_from_slice(masks.new);
    after.finish(summary, own);
    if len < range.len() {
        words.splice(range.start + len..range.end, &[]);
        words.trim();
    }
    len
}
