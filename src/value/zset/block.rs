//! Dozens of sorted entries in one shared buffer. A small set is one block; a large set is a
//! skiplist of them.
//!
//! The buffer holds three columns end to end:
//!
//! - slots of 4 or 8 bytes: the members themselves if all are ids, and otherwise where each
//!   member's text ends, above one byte of its hash;
//! - scores: 2- or 4-byte distances from a base if all are whole and close, and otherwise doubles;
//! - the members' text, if any.
//!
//! An entry that does not fit the layout makes the block choose a new one.

use std::ops::Range;

use triomphe::Arc;

use super::entry::{Cut, Entry, Member};
use crate::memory::{good_size, prefetch_all};

const ARC_HEADER: usize = size_of::<usize>();
/// Whole numbers up to here are exact as doubles, and so are the distances between them.
const LARGEST_WHOLE: f64 = (1u64 << 52) as f64;

#[derive(Clone, Default)]
pub struct Block {
    buffer: Option<Arc<[u8]>>,
    base: f64,
    len: u16,
    slot_width: u8,
    score_width: u8,
    has_text: bool,
}

#[inline]
fn is_whole(score: f64) -> bool {
    score as i64 as f64 == score && score.abs() <= LARGEST_WHOLE
}

#[inline(always)]
fn read(bytes: &[u8], at: usize, width: u8) -> u64 {
    let bytes = &bytes[at..];
    match width {
        2 => bytes
            .first_chunk()
            .map(|&cell| u16::from_le_bytes(cell).into()),
        4 => bytes
            .first_chunk()
            .map(|&cell| u32::from_le_bytes(cell).into()),
        _ => bytes.first_chunk().map(|&cell| u64::from_le_bytes(cell)),
    }
    .expect("cells lie inside the buffer")
}

#[inline]
fn write(bytes: &mut [u8], at: usize, width: u8, value: u64) {
    match width {
        2 => bytes[at..at + 2].copy_from_slice(&(value as u16).to_le_bytes()),
        4 => bytes[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes()),
        _ => bytes[at..at + 8].copy_from_slice(&value.to_le_bytes()),
    }
}

#[inline]
fn text_slot(end: usize, member: Member) -> u64 {
    (end as u64) << 8 | member.hash().0 & 0xff
}

/// The first cell that `matches`. Whole strides are tested without branches, which vectorises.
#[inline]
fn search<const WIDTH: usize>(
    column: &[u8],
    matches: impl Fn([u8; WIDTH]) -> bool,
) -> Option<usize> {
    const STRIDE: usize = 16;
    let cells = column.as_chunks::<WIDTH>().0;
    let lacks = |stride: &&[[u8; WIDTH]; STRIDE]| {
        !stride.iter().fold(false, |any, &cell| any | matches(cell))
    };
    let skipped = STRIDE * cells.as_chunks().0.iter().take_while(lacks).count();
    cells[skipped..]
        .iter()
        .position(|&cell| matches(cell))
        .map(|at| skipped + at)
}

impl Block {
    pub fn from_sorted(entries: &[Entry]) -> Self {
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else {
            return Self::default();
        };
        let largest_id = entries
            .iter()
            .try_fold(0, |largest: u64, entry| match entry.member {
                Member::Id(id) => Some(largest.max(id)),
                Member::Text(_) => None,
            });
        let text_len = largest_id.map_or_else(
            || entries.iter().map(|entry| entry.member.text_len()).sum(),
            |_| 0,
        );
        let largest_slot = largest_id.unwrap_or((text_len as u64) << 8);
        let spread = last.score - first.score;
        let (score_width, room) = match entries.iter().all(|entry| is_whole(entry.score)) {
            true if spread <= u16::MAX.into() => (2, f64::from(u16::MAX) - spread),
            true if spread <= u32::MAX.into() => (4, f64::from(u32::MAX) - spread),
            _ => (8, 0.0),
        };
        let mut block = Self {
            buffer: None,
            // Scores mostly rise, so most of the room goes above them.
            base: first.score - (room / 8.0).floor(),
            len: entries.len() as u16,
            slot_width: if largest_slot <= u32::MAX.into() {
                4
            } else {
                8
            },
            score_width,
            has_text: largest_id.is_none(),
        };
        let mut buffer = allocate(block.text_at() + text_len, &[]);
        let (bytes, mut end) = (Arc::get_mut(&mut buffer).expect("new"), 0);
        for (index, entry) in entries.iter().enumerate() {
            let slot = match entry.member {
                Member::Id(id) if !block.has_text => id,
                member => {
                    let digits = &mut itoa::Buffer::new();
                    let text = member.text(digits);
                    bytes[block.text_at() + end..][..text.len()].copy_from_slice(text);
                    end += text.len();
                    text_slot(end, member)
                }
            };
            let score = block
                .encode_score(entry.score)
                .expect("the layout fits every score");
            write(bytes, block.slot_at(index), block.slot_width, slot);
            write(bytes, block.score_at(index), score_width, score);
        }
        block.buffer = Some(buffer);
        block
    }

    /// A block of some of the entries.
    pub fn part(&self, range: Range<usize>) -> Self {
        let is_narrowest = !self.has_text && (self.slot_width, self.score_width) == (4, 2);
        if !is_narrowest {
            return Self::from_sorted(&self.entries(range).collect::<Vec<_>>());
        }
        let slots = &self.bytes()[self.slot_at(range.start)..self.slot_at(range.end)];
        let scores = &self.bytes()[self.score_at(range.start)..self.score_at(range.end)];
        let mut buffer = allocate(slots.len() + scores.len(), slots);
        Arc::get_mut(&mut buffer).expect("new")[slots.len()..][..scores.len()]
            .copy_from_slice(scores);
        Self {
            buffer: Some(buffer),
            len: range.len() as u16,
            ..*self
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn heap_bytes(&self) -> usize {
        self.buffer
            .as_ref()
            .map_or(0, |buffer| ARC_HEADER + buffer.len())
    }

    #[inline]
    pub fn text_len(&self) -> usize {
        self.text_before(self.len())
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        self.buffer.as_deref().unwrap_or_default()
    }

    #[inline]
    fn slot_at(&self, index: usize) -> usize {
        index * usize::from(self.slot_width)
    }

    #[inline]
    fn score_at(&self, index: usize) -> usize {
        self.slot_at(self.len()) + index * usize::from(self.score_width)
    }

    #[inline]
    fn text_at(&self) -> usize {
        self.score_at(self.len())
    }

    #[inline]
    fn slot(&self, index: usize) -> u64 {
        read(self.bytes(), self.slot_at(index), self.slot_width)
    }

    /// The length of the text of the first `count` members.
    #[inline]
    fn text_before(&self, count: usize) -> usize {
        if self.has_text && count > 0 {
            (self.slot(count - 1) >> 8) as usize
        } else {
            0
        }
    }

    #[inline]
    fn encode_score(&self, score: f64) -> Option<u64> {
        if self.score_width == 8 {
            // Adding zero turns -0 into 0.
            return Some((score + 0.0).to_bits());
        }
        let distance = (score - self.base) as i64 as u64;
        (is_whole(score) && distance >> (8 * self.score_width) == 0).then_some(distance)
    }

    #[inline(always)]
    pub fn score(&self, index: usize) -> f64 {
        match read(self.bytes(), self.score_at(index), self.score_width) {
            bits if self.score_width == 8 => f64::from_bits(bits),
            distance => self.base + f64::from(distance as u32),
        }
    }

    #[inline(always)]
    pub fn member(&self, index: usize) -> Member<'_> {
        if !self.has_text {
            return Member::Id(self.slot(index));
        }
        Member::new(self.text(index))
    }

    fn text(&self, index: usize) -> &[u8] {
        &self.bytes()[self.text_at()..][self.text_before(index)..self.text_before(index + 1)]
    }

    #[inline(always)]
    pub fn entry(&self, index: usize) -> Entry<'_> {
        Entry {
            score: self.score(index),
            member: self.member(index),
        }
    }

    pub fn entries(&self, range: Range<usize>) -> impl Iterator<Item = Entry<'_>> {
        range.map(|index| self.entry(index))
    }

    /// Fetches the slots and scores of some entries.
    #[inline]
    pub fn prefetch_range(&self, range: Range<usize>) {
        prefetch_all(&self.bytes()[self.slot_at(range.start)..self.slot_at(range.end)]);
        prefetch_all(&self.bytes()[self.score_at(range.start)..self.score_at(range.end)]);
    }

    /// Fetches the slots and scores.
    #[inline]
    pub fn prefetch(&self) {
        prefetch_all(&self.bytes()[..self.text_at()]);
    }

    #[inline]
    pub fn find(&self, member: Member) -> Option<usize> {
        let slots = &self.bytes()[..self.slot_at(self.len())];
        match member {
            _ if self.has_text => self.find_text(slots, member),
            Member::Text(_) => None,
            Member::Id(id) if self.slot_width == 8 => {
                search(slots, |cell| u64::from_le_bytes(cell) == id)
            }
            Member::Id(id) => {
                let id = u32::try_from(id).ok()?;
                search(slots, |cell| u32::from_le_bytes(cell) == id)
            }
        }
    }

    fn find_text(&self, slots: &[u8], member: Member) -> Option<usize> {
        let width = usize::from(self.slot_width);
        let tags = memchr::memchr_iter(text_slot(0, member) as u8, slots)
            .filter(|at| at & (width - 1) == 0);
        tags.map(|at| at >> width.trailing_zeros())
            .find(|&index| self.member(index) == member)
    }

    /// How many entries lie before the cut.
    #[inline]
    pub fn count_before(&self, cut: &impl Cut) -> usize {
        let follows = |index| cut.follows(self.score(index), || self.member(index));
        // Most new entries are the latest.
        if self.len() == 0 || follows(self.len() - 1) {
            return self.len();
        }
        let near = match (cut.score().map(|score| score - self.base), self.score_width) {
            (Some(distance), 2) => self.ties(distance as u16, u16::from_le_bytes),
            (Some(distance), 4) => self.ties(distance as u32, u32::from_le_bytes),
            _ => 0..self.len() - 1,
        };
        let (mut low, mut size) = (near.start, near.len() + 1);
        while size > 1 {
            let (half, middle) = (size / 2, low + size / 2 - 1);
            low = std::hint::select_unpredictable(follows(middle), low + half, low);
            size -= half;
        }
        low
    }

    /// The entries at this distance from the base. Integers compare faster than doubles.
    #[inline(always)]
    fn ties<T: Ord, const WIDTH: usize>(
        &self,
        distance: T,
        read: impl Fn([u8; WIDTH]) -> T,
    ) -> Range<usize> {
        let cells = self.bytes()[self.score_at(0)..self.text_at()].as_chunks().0;
        cells.partition_point(|&cell| read(cell) < distance)
            ..cells.partition_point(|&cell| read(cell) <= distance)
    }

    /// The buffer, unshared and with room for `needed` bytes but not for twice as many.
    #[inline]
    fn bytes_mut(&mut self, used: usize, needed: usize) -> &mut [u8] {
        let suits = |buffer: &Arc<[u8]>| {
            (needed..=2 * needed + 32).contains(&buffer.len()) && buffer.is_unique()
        };
        if !self.buffer.as_ref().is_some_and(suits) {
            self.buffer = Some(allocate(needed, &self.bytes()[..used]));
        }
        self.buffer
            .as_mut()
            .and_then(Arc::get_mut)
            .expect("just made unique")
    }

    pub fn insert(&mut self, index: usize, entry: Entry) {
        let (digits, text_len, text_start) = (
            &mut itoa::Buffer::new(),
            self.text_len(),
            self.text_before(index),
        );
        let (slot, text) = match entry.member {
            _ if self.len == 0 => return self.insert_with_new_layout(index, entry),
            member if self.has_text => {
                let text = member.text(digits);
                (text_slot(text_start + text.len(), member), text)
            }
            Member::Id(id) => (id, &[][..]),
            Member::Text(_) => return self.insert_with_new_layout(index, entry),
        };
        let largest_slot = slot.max(((text_len + text.len()) as u64) << 8);
        let slot_fits = self.slot_width == 8 || largest_slot <= u32::MAX.into();
        let Some(score) = self.encode_score(entry.score).filter(|_| slot_fits) else {
            return self.insert_with_new_layout(index, entry);
        };

        let (slot_width, score_width, len) = (self.slot_width, self.score_width, self.len());
        let (slot_at, score_at, text_at) = (
            self.slot_at(index),
            self.score_at(index),
            self.text_at() + text_start,
        );
        let (used, after_slot, after_score) = (
            self.text_at() + text_len,
            usize::from(slot_width),
            usize::from(slot_width + score_width),
        );
        let bytes = self.bytes_mut(used, used + after_score + text.len());
        if text_len + text.len() > 0 {
            bytes.copy_within(text_at..used, text_at + after_score + text.len());
            bytes[text_at + after_score..][..text.len()].copy_from_slice(text);
            shift_ends(bytes, index..len, slot_width, text.len() as u64);
        }
        bytes.copy_within(score_at..text_at, score_at + after_score);
        bytes.copy_within(slot_at..score_at, slot_at + after_slot);
        write(bytes, slot_at, slot_width, slot);
        write(bytes, score_at + after_slot, score_width, score);
        self.len += 1;
    }

    #[cold]
    fn insert_with_new_layout(&mut self, index: usize, entry: Entry) {
        let entries = self
            .entries(0..index)
            .chain([entry])
            .chain(self.entries(index..self.len()));
        *self = Self::from_sorted(&entries.collect::<Vec<_>>());
    }

    pub fn remove(&mut self, range: Range<usize>) {
        let (text_at, slot_width, len) = (self.text_at(), self.slot_width, self.len());
        let text = text_at + self.text_before(range.start)..text_at + self.text_before(range.end);
        let slots = self.slot_at(range.start)..self.slot_at(range.end);
        let scores = self.score_at(range.start)..self.score_at(range.end);
        let used = text_at + self.text_len();
        let bytes = self.bytes_mut(used, used);
        if !text.is_empty() {
            shift_ends(
                bytes,
                range.end..len,
                slot_width,
                (text.len() as u64).wrapping_neg(),
            );
        }
        let mut kept = slots.start;
        for part in [
            slots.end..scores.start,
            scores.end..text.start,
            text.end..used,
        ] {
            if !part.is_empty() {
                bytes.copy_within(part.clone(), kept);
                kept += part.len();
            }
        }
        self.len -= range.len() as u16;
        self.bytes_mut(kept, kept);
    }
}

/// Moves the text ends in these slots by `distance`, which wraps to move them back.
fn shift_ends(bytes: &mut [u8], slots: Range<usize>, width: u8, distance: u64) {
    for at in slots.map(|index| index * usize::from(width)) {
        write(
            bytes,
            at,
            width,
            read(bytes, at, width).wrapping_add(distance << 8),
        );
    }
}

/// A buffer of at least `len` bytes that starts with `contents`.
fn allocate(len: usize, contents: &[u8]) -> Arc<[u8]> {
    let mut buffer: Arc<[u8]> =
        std::iter::repeat_n(0, good_size(ARC_HEADER + len) - ARC_HEADER).collect();
    Arc::get_mut(&mut buffer).expect("new")[..contents.len()].copy_from_slice(contents);
    buffer
}
