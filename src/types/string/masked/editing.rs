//! Changing a masked page where it lies, which may be among others.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use fearless_simd::dispatch;

use super::cell::{self, Cell};
use super::{CELL, Counts, Masked, Summary, cells_before};
use crate::system::SIMD;
use crate::types::string::Words;

/// The most bytes that [`write`] takes. For more, expanding the page is as quick.
pub const LONGEST_WRITE: usize = 256;
const MOST_CELLS: usize = LONGEST_WRITE / CELL + 1;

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

/// Overwrites the marks from byte `start` on, and returns the page's new length.
pub fn write(words: &mut Words, range: Range<usize>, start: usize, marks: &[u8]) -> usize {
    let page = Masked(&words[range.clone()]);
    let (mut summary, mut counts) = (*page.summary(), page.counts());
    let first_mask = page.cell_rank(start / CELL);
    let first_byte = page.byte_rank(first_mask, 0);
    let (old_masks, old_bytes) = (&page.masks()[first_mask..], &page.bytes()[first_byte..]);
    let (mut new_masks, mut new_bytes) = ([0; MOST_CELLS], [0; MOST_CELLS * CELL]);
    let [
        mut masks_read,
        mut bytes_read,
        mut masks_kept,
        mut bytes_kept,
    ] = [0; 4];
    for cell in start / CELL..(start + marks.len()).div_ceil(CELL) {
        let had_cell = page.has_cell(cell);
        let old_mask = old_masks[masks_read] * u8::from(had_cell);
        masks_read += usize::from(had_cell);
        let mut mask = 0;
        for within in 0..CELL {
            let had_byte = old_mask >> within & 1;
            let old = old_bytes[bytes_read] * had_byte;
            bytes_read += usize::from(had_byte);
            let new = marks.get((cell * CELL + within).wrapping_sub(start));
            let new = new.copied().unwrap_or(old);
            new_bytes[bytes_kept] = new;
            bytes_kept += usize::from(new != 0);
            mask |= u8::from(new != 0) << within;
        }
        new_masks[masks_kept] = mask;
        masks_kept += usize::from(mask != 0);
        summary.as_flattened_mut()[cell / 8] ^= u8::from((mask != 0) != had_cell) << (cell % 8);
    }
    let ones =
        |bytes: &[u8]| -> usize { bytes.iter().map(|byte| byte.count_ones() as usize).sum() };
    counts.marked = counts.marked + ones(&new_bytes[..bytes_kept]) - ones(&old_bytes[..bytes_read]);
    let bytes = Splice {
        old: first_byte..first_byte + bytes_read,
        new: &new_bytes[..bytes_kept],
    };
    let masks = Splice {
        old: first_mask..first_mask + masks_read,
        new: &new_masks[..masks_kept],
    };
    splice(words, range, counts, [bytes, masks], &summary)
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
        let room = &[0; LONGEST_WRITE][..len - range.len()];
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
