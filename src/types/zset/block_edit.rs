//! Building and changing blocks. An entry that does not fit a block's layout makes it choose a new one.

use std::ops::Range;

use super::block::{Block, HEADER, Layout, OUTGROWN, SHORT_TEXT_WIDTH, UUID_WIDTH, hundredths};
use super::entry::{AsEntry, Entry, Member, MemberText};
use crate::memory::SharedBytes;
use crate::table::Hash;

/// Whole numbers up to here are exact as doubles, and so are the distances between them.
const LARGEST_WHOLE: f64 = (1u64 << 52) as f64;

/// Negative zero is not, since a distance could not keep its sign.
#[inline]
fn is_whole(score: f64) -> bool {
    // A sum this large has no room for a fraction.
    let size = score.abs();
    (size <= LARGEST_WHOLE)
        & (size + LARGEST_WHOLE - LARGEST_WHOLE == size)
        & (score.to_bits() != (-0f64).to_bits())
}

/// Whether a score comes back exactly from its number of hundredths. A much larger one could be as
/// near to two such numbers.
#[inline]
fn has_two_decimals(score: f64) -> bool {
    const LARGEST: f64 = 1e12;
    let hundredths = hundredths(score);
    score.abs() <= LARGEST && is_whole(hundredths) && hundredths / 100.0 == score
}

#[inline(always)]
fn write(bytes: &mut [u8], at: usize, width: u8, value: u64) {
    match width {
        4 => bytes[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes()),
        2 => bytes[at..at + 2].copy_from_slice(&(value as u16).to_le_bytes()),
        1 => bytes[at] = value as u8,
        3 => bytes[at..at + 3].copy_from_slice(&value.to_le_bytes()[..3]),
        _ => bytes[at..at + 8].copy_from_slice(&value.to_le_bytes()),
    }
}

#[inline(always)]
fn write_column<const WIDTH: usize>(column: &mut [u8], values: impl Iterator<Item = u64>) {
    for (cell, value) in column.as_chunks_mut::<WIDTH>().0.iter_mut().zip(values) {
        cell.copy_from_slice(&value.to_le_bytes()[..WIDTH]);
    }
}

impl Layout {
    /// The narrowest layout for some entries, at least one, and the length of their text in it.
    fn choose<'a>(entries: &[impl AsEntry<'a>]) -> (Self, usize) {
        let members = || entries.iter().map(|entry| entry.entry().member);
        let score = |index: usize| entries[index].entry().score;
        let largest_id = members().try_fold(0, |largest: u64, member| match member {
            Member::Id(id) => Some(largest.max(id)),
            _ => None,
        });
        let are_uuids = members().all(|member| matches!(member, Member::Uuid(_)));
        let has_text = largest_id.is_none() && !are_uuids;
        let text_len = if has_text {
            members().map(Member::text_len).sum()
        } else {
            0
        };
        let slot_width = match largest_id {
            Some(0..=0xffff_ffff) => 4,
            None if are_uuids => UUID_WIDTH,
            None if text_len <= u16::MAX.into() => SHORT_TEXT_WIDTH,
            _ => 8,
        };
        let are_whole = (0..entries.len()).fold(true, |all, index| all & is_whole(score(index)));
        let have_decimals = !are_whole && (0..entries.len()).map(score).all(has_two_decimals);
        let units = |score| {
            if have_decimals {
                hundredths(score)
            } else {
                score
            }
        };
        let lowest = units(score(0));
        let spread = units(score(entries.len() - 1)) - lowest;
        let (score_width, room) = match are_whole || have_decimals {
            true if spread <= u8::MAX.into() => (1, f64::from(u8::MAX) - spread),
            true if spread <= u16::MAX.into() => (2, f64::from(u16::MAX) - spread),
            true if spread <= u32::MAX.into() => (4, f64::from(u32::MAX) - spread),
            _ => (8, 0.0),
        };
        // Scores mostly rise, so most of the room goes above them.
        let base = lowest - (room / 8.0).floor();
        (
            Self {
                base,
                len: entries.len() as u16,
                slot_width,
                score_width,
                has_text,
                is_in_hundredths: have_decimals && score_width < 8,
            },
            text_len,
        )
    }

    /// The same layout, which has these widths. With those known, an edit takes half the steps.
    #[inline(always)]
    fn of_likes(self, score_width: u8) -> Self {
        Self {
            slot_width: 4,
            score_width,
            has_text: false,
            ..self
        }
    }

    /// The distance from the base of a score that has one.
    #[inline(always)]
    fn distance(self, score: f64) -> u64 {
        // In such a sum, a whole number is the low bits.
        (self.units(score) - self.base + LARGEST_WHOLE)
            .to_bits()
            .wrapping_sub(LARGEST_WHOLE.to_bits())
    }

    #[inline]
    fn encode_score(self, score: f64) -> Option<u64> {
        if self.score_width == 8 {
            return Some(score.to_bits());
        }
        let distance = self.distance(score);
        let is_exact = if self.is_in_hundredths {
            has_two_decimals(score)
        } else {
            is_whole(score)
        };
        (is_exact && distance >> (8 * self.score_width) == 0).then_some(distance)
    }

    /// Whether a member has a slot here, when the block's text would then be this long.
    #[inline]
    fn takes(self, member: Member, text_len: usize) -> bool {
        match (member, self.slot_width) {
            (_, width) if self.has_text => width == 8 || text_len <= u16::MAX.into(),
            (Member::Id(id), 4) => id <= u32::MAX.into(),
            (Member::Id(_), 8) | (Member::Uuid(_), UUID_WIDTH) => true,
            _ => false,
        }
    }

    /// `text_end` is where the member's text ends, if the block has text.
    #[inline(always)]
    fn write_slot(
        self,
        bytes: &mut [u8],
        index: usize,
        member: Member,
        hash: Option<Hash>,
        text_end: usize,
    ) {
        let at = self.slot_at(index);
        match member {
            Member::Id(id) if !self.has_text => write(bytes, at, self.slot_width, id),
            Member::Uuid(uuid) if !self.has_text => {
                bytes[at..][..uuid.0.len()].copy_from_slice(&uuid.0)
            }
            _ => write(
                bytes,
                at,
                self.slot_width,
                (text_end as u64) << 8 | u64::from(member.tag(hash)),
            ),
        }
    }
}

pub fn build<'a>(entries: &[impl AsEntry<'a>]) -> SharedBytes {
    let mut block = SharedBytes::new();
    if entries.is_empty() {
        return block;
    }
    let (layout, text_len) = Layout::choose(entries);
    block.resize(layout.text_at() + text_len, 0);
    let bytes = block.make_mut();
    bytes[..HEADER].copy_from_slice(&layout.header());
    let buffer = &mut MemberText::default();
    let mut text_end = 0;
    for (index, entry) in entries.iter().enumerate() {
        let member = entry.entry().member;
        if layout.has_text {
            let text = member.text(buffer);
            bytes[layout.text_at() + text_end..][..text.len()].copy_from_slice(text);
            text_end += text.len();
        }
        layout.write_slot(bytes, index, member, None, text_end);
    }
    let column = &mut bytes[layout.score_at(0)..];
    let scores = entries.iter().map(|entry| entry.entry().score);
    let distances = scores.clone().map(|score| layout.distance(score));
    match layout.score_width {
        1 => write_column::<1>(column, distances),
        2 => write_column::<2>(column, distances),
        4 => write_column::<4>(column, distances),
        _ => write_column::<8>(column, scores.map(f64::to_bits)),
    }
    block
}

/// An insertion or a new score may lose the mark.
pub fn mark_outgrown(block: &mut SharedBytes) {
    block.make_mut()[2] |= OUTGROWN;
}

/// A block of some of the entries.
pub fn part(block: Block, range: Range<usize>) -> SharedBytes {
    let layout = block.layout;
    let spread = block.score(range.end - 1) - block.score(range.start);
    let is_narrowest =
        layout.score_width == 1 || (layout.score_width == 2 && spread > u8::MAX.into());
    if layout.slot_width != 4 || !is_narrowest {
        return build(&block.entries(range).collect::<Vec<_>>());
    }
    let new = Layout {
        len: range.len() as u16,
        ..layout
    };
    let mut bytes = SharedBytes::with_capacity(new.text_at());
    bytes.extend_from_slice(&new.header());
    bytes.extend_from_slice(&block.bytes[layout.slot_at(range.start)..layout.slot_at(range.end)]);
    bytes.extend_from_slice(&block.bytes[layout.score_at(range.start)..layout.score_at(range.end)]);
    bytes
}

/// `hash` is the member's, if the caller has it.
#[inline]
pub fn insert(buffer: &mut SharedBytes, index: usize, entry: Entry, hash: Option<Hash>) {
    let layout = Block::new(buffer).layout;
    let of_likes = |score_width| layout.of_likes(score_width);
    match (layout.slot_width, layout.score_width) {
        (4, 1) => insert_as(buffer, of_likes(1), index, entry, None),
        (4, 2) => insert_as(buffer, of_likes(2), index, entry, None),
        (4, 4) => insert_as(buffer, of_likes(4), index, entry, None),
        _ => insert_in_any(buffer, index, entry, hash),
    }
}

#[inline(never)]
fn insert_in_any(buffer: &mut SharedBytes, index: usize, entry: Entry, hash: Option<Hash>) {
    insert_as(buffer, Block::new(buffer).layout, index, entry, hash);
}

/// `old` is the block's layout.
#[inline(always)]
fn insert_as(
    buffer: &mut SharedBytes,
    old: Layout,
    index: usize,
    entry: Entry,
    hash: Option<Hash>,
) {
    let block = Block::new(buffer);
    let digits = &mut MemberText::default();
    let text = if old.has_text {
        entry.member.text(digits)
    } else {
        &[]
    };
    let fits = old.takes(entry.member, block.text_len() + text.len());
    let (true, Some(score)) = (fits, old.encode_score(entry.score)) else {
        return insert_with_new_layout(buffer, index, entry);
    };
    let new = Layout {
        len: old.len + 1,
        ..old
    };
    let text_start = if old.has_text {
        block.text_before(index)
    } else {
        0
    };
    let text_at = old.text_at() + text_start;
    let used = buffer.len();
    let slot_width = usize::from(old.slot_width);
    let cells = slot_width + usize::from(old.score_width);
    buffer.resize(used + cells + text.len(), 0);
    let bytes = buffer.make_mut();
    if old.has_text {
        bytes.copy_within(text_at..used, text_at + cells + text.len());
        bytes[text_at + cells..][..text.len()].copy_from_slice(text);
        shift_ends(bytes, old, index..old.len.into(), text.len() as u64);
    }
    if old.score_at(index) < text_at {
        bytes.copy_within(old.score_at(index)..text_at, old.score_at(index) + cells);
    }
    bytes.copy_within(
        old.slot_at(index)..old.score_at(index),
        old.slot_at(index) + slot_width,
    );
    bytes[..2].copy_from_slice(&new.len.to_le_bytes());
    new.write_slot(bytes, index, entry.member, hash, text_start + text.len());
    write(bytes, new.score_at(index), new.score_width, score);
}

#[cold]
fn insert_with_new_layout(buffer: &mut SharedBytes, index: usize, entry: Entry) {
    let block = Block::new(buffer);
    let entries = block
        .entries(0..index)
        .chain([entry])
        .chain(block.entries(index..block.len()));
    *buffer = build(&entries.collect::<Vec<_>>());
}

pub fn remove(buffer: &mut SharedBytes, range: Range<usize>) {
    let layout = Block::new(buffer).layout;
    match (layout.slot_width, layout.score_width) {
        _ if range.len() == layout.len.into() => buffer.truncate(0),
        (4, 1) => remove_as(buffer, layout.of_likes(1), range),
        (4, 2) => remove_as(buffer, layout.of_likes(2), range),
        _ => remove_as(buffer, layout, range),
    }
}

/// `layout` is the block's, and some entries are left.
#[inline(always)]
fn remove_as(buffer: &mut SharedBytes, layout: Layout, range: Range<usize>) {
    let block = Block {
        bytes: buffer,
        layout,
    };
    let text = layout.text_at() + block.text_before(range.start)
        ..layout.text_at() + block.text_before(range.end);
    let slots = layout.slot_at(range.start)..layout.slot_at(range.end);
    let scores = layout.score_at(range.start)..layout.score_at(range.end);
    let bytes = buffer.make_mut();
    if !text.is_empty() {
        let later = range.end..layout.len.into();
        shift_ends(bytes, layout, later, (text.len() as u64).wrapping_neg());
    }
    bytes.copy_within(slots.end..scores.start, slots.start);
    let mut removed = slots.len();
    bytes.copy_within(scores.end..text.start, scores.start - removed);
    removed += scores.len();
    if layout.has_text {
        bytes.copy_within(text.end.., text.start - removed);
        removed += text.len();
    }
    let kept = bytes.len() - removed;
    bytes[..2].copy_from_slice(&(layout.len - range.len() as u16).to_le_bytes());
    buffer.truncate(kept);
}

/// Gives the member at `index` the score of its new `entry`. Only what lies between its two places moves.
pub fn rescore(buffer: &mut SharedBytes, index: usize, entry: Entry) {
    let block = Block::new(buffer);
    let layout = block.layout;
    let before = block.count_before(&entry);
    let place = before - usize::from(index < before);
    let Some(score) = layout.encode_score(entry.score) else {
        remove(buffer, index..index + 1);
        return insert_with_new_layout(buffer, place, entry);
    };
    if place > index {
        swap_neighbours(buffer, index..index + 1, place + 1);
    } else if place < index {
        swap_neighbours(buffer, place..index, index + 1);
    }
    write(
        buffer.make_mut(),
        layout.score_at(place),
        layout.score_width,
        score,
    );
}

/// Exchanges some entries with those that follow them up to `end`.
#[inline]
fn swap_neighbours(buffer: &mut SharedBytes, first: Range<usize>, end: usize) {
    let block = Block::new(buffer);
    let layout = block.layout;
    let bounds = [first.start, first.end, end];
    let text = bounds.map(|index| layout.text_at() + block.text_before(index));
    let bytes = buffer.make_mut();
    let swap = |bytes: &mut [u8], [start, middle, end]: [usize; 3]| {
        bytes[start..end].rotate_left(middle - start)
    };
    if layout.has_text {
        let [first_len, second_len] = [text[1] - text[0], text[2] - text[1]].map(|len| len as u64);
        shift_ends(bytes, layout, first.end..end, first_len.wrapping_neg());
        shift_ends(bytes, layout, first, second_len);
        swap(bytes, text);
    }
    swap(bytes, bounds.map(|index| layout.slot_at(index)));
    swap(bytes, bounds.map(|index| layout.score_at(index)));
}

/// Moves the text ends in some slots by `distance`, which wraps to move them back.
fn shift_ends(bytes: &mut [u8], layout: Layout, slots: Range<usize>, distance: u64) {
    let slots = &mut bytes[layout.slot_at(slots.start)..layout.slot_at(slots.end)];
    if layout.slot_width == SHORT_TEXT_WIDTH {
        for [_, end @ ..] in slots.as_chunks_mut::<3>().0 {
            *end = u16::from_le_bytes(*end)
                .wrapping_add(distance as u16)
                .to_le_bytes();
        }
    } else {
        for slot in slots.as_chunks_mut().0 {
            *slot = u64::from_le_bytes(*slot)
                .wrapping_add(distance << 8)
                .to_le_bytes();
        }
    }
}
