//! Dozens of sorted entries in one buffer. A small set is one block; a large set is a skiplist of
//! them. `block_search` finds their entries, and `block_edit` changes them.
//!
//! After a header, the buffer holds three columns end to end:
//!
//! - slots: the members themselves if all are ids (4 or 8 bytes) or all are UUIDs (16 bytes), and
//!   otherwise where each member's text ends, above one byte of its hash (3 or 8 bytes);
//! - scores: 1-, 2- or 4-byte distances from a base if all are close, and are whole or have up to two
//!   decimals, and otherwise doubles;
//! - the members' text, if any.

use std::hint::cold_path;
use std::ops::Range;

use super::entry::{Entry, Member};
use crate::memory::{SharedBytes, Wanted, prefetch_all};
use crate::text::Uuid;

pub(super) const HEADER: usize = 12;
pub(super) const UUID_WIDTH: u8 = 16;
/// That of a slot for text that ends within 64 KB.
pub(super) const SHORT_TEXT_WIDTH: u8 = 3;
/// Set beside the width of the slots.
const HAS_TEXT: u8 = 0x80;
/// Set there too, in a packed set that Redis would have made a skiplist for a long member.
pub(super) const OUTGROWN: u8 = 0x40;
/// Set beside the width of the scores.
const IN_HUNDREDTHS: u8 = 0x80;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub base: f64,
    pub len: u16,
    pub slot_width: u8,
    pub score_width: u8,
    pub has_text: bool,
    /// Whether the base and the distances count hundredths, as suits prices and ratings.
    pub is_in_hundredths: bool,
}

/// The nearest number of hundredths.
#[inline]
pub(super) fn hundredths(score: f64) -> f64 {
    (score * 100.0).round_ties_even()
}

impl Layout {
    #[inline(always)]
    pub fn header(self) -> [u8; HEADER] {
        let mut header = [0; HEADER];
        header[..2].copy_from_slice(&self.len.to_le_bytes());
        header[2] = self.slot_width | if self.has_text { HAS_TEXT } else { 0 };
        header[3] = self.score_width
            | if self.is_in_hundredths {
                IN_HUNDREDTHS
            } else {
                0
            };
        header[4..].copy_from_slice(&self.base.to_le_bytes());
        header
    }

    /// A score as the base counts it.
    #[inline(always)]
    pub fn units(self, score: f64) -> f64 {
        if self.is_in_hundredths {
            cold_path();
            return hundredths(score);
        }
        score
    }

    #[inline(always)]
    pub fn slot_at(self, index: usize) -> usize {
        HEADER + index * usize::from(self.slot_width)
    }

    #[inline(always)]
    pub fn score_at(self, index: usize) -> usize {
        self.slot_at(self.len.into()) + index * usize::from(self.score_width)
    }

    #[inline(always)]
    pub fn text_at(self) -> usize {
        self.score_at(self.len.into())
    }
}

#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) layout: Layout,
}

#[inline(always)]
fn read(bytes: &[u8], at: usize, width: u8) -> u64 {
    let bytes = &bytes[at..];
    match width {
        4 => bytes
            .first_chunk()
            .map(|&cell| u32::from_le_bytes(cell).into()),
        2 => bytes
            .first_chunk()
            .map(|&cell| u16::from_le_bytes(cell).into()),
        1 => bytes.first().map(|&cell| cell.into()),
        _ => bytes.first_chunk().map(|&cell| u64::from_le_bytes(cell)),
    }
    .expect("cells lie inside the buffer")
}

#[inline(always)]
fn walk<T>(
    mut items: impl DoubleEndedIterator<Item = T>,
    is_rising: bool,
    mut visit: impl FnMut(T),
) {
    while let Some(item) = if is_rising {
        items.next()
    } else {
        items.next_back()
    } {
        visit(item);
    }
}

impl<'a> Block<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        static EMPTY: [u8; HEADER] = [0; HEADER];
        let bytes = if bytes.len() < HEADER { &EMPTY } else { bytes };
        let [low, high, slots, scores, base @ ..]: [u8; HEADER] =
            *bytes.first_chunk().expect("just checked");
        let layout = Layout {
            base: f64::from_le_bytes(base),
            len: u16::from_le_bytes([low, high]),
            slot_width: slots & !(HAS_TEXT | OUTGROWN),
            score_width: scores & !IN_HUNDREDTHS,
            has_text: slots & HAS_TEXT != 0,
            is_in_hundredths: scores & IN_HUNDREDTHS != 0,
        };
        Self { bytes, layout }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.layout.len.into()
    }

    #[inline(always)]
    pub fn is_outgrown(&self) -> bool {
        self.bytes[2] & OUTGROWN != 0
    }

    #[inline(always)]
    pub fn has_only_ids(&self) -> bool {
        !self.layout.has_text && self.layout.slot_width != UUID_WIDTH
    }

    /// Visits some entries, from the first or from the last. Likes have a loop of their own for each
    /// width of score, and text has one.
    #[inline(always)]
    pub fn for_each_in(&self, range: Range<usize>, is_rising: bool, visit: impl FnMut(Entry<'a>)) {
        match self.width_of_likes() {
            Some(1) => walk(self.likes::<1>(range), is_rising, visit),
            Some(2) => walk(self.likes::<2>(range), is_rising, visit),
            _ if self.has_short_text() => walk(self.texts(range), is_rising, visit),
            _ => walk(self.entries(range), is_rising, visit),
        }
    }

    /// The same from the first, for a list of what `convert` makes of them.
    #[inline(always)]
    pub fn append_to<T>(
        &self,
        list: &mut Vec<T>,
        range: Range<usize>,
        convert: impl Fn(Entry<'a>) -> T,
    ) {
        match self.width_of_likes() {
            Some(1) => list.extend(self.likes::<1>(range).map(convert)),
            Some(2) => list.extend(self.likes::<2>(range).map(convert)),
            _ if self.has_short_text() => list.extend(self.texts(range).map(convert)),
            _ => list.extend(self.entries(range).map(convert)),
        }
    }

    /// The width of the scores, if the members are ids of four bytes and the scores are not in hundredths.
    #[inline(always)]
    fn width_of_likes(&self) -> Option<u8> {
        (self.layout.slot_width == 4 && !self.layout.is_in_hundredths)
            .then_some(self.layout.score_width)
    }

    /// Entries with such ids, whose scores are distances of `WIDTH` bytes.
    #[inline(always)]
    fn likes<const WIDTH: usize>(
        &self,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Entry<'a>> {
        let ids = &self.slots().as_chunks().0[range.clone()];
        let scores = &self.bytes[self.layout.score_at(0)..].as_chunks::<WIDTH>().0[range];
        let base = self.layout.base;
        ids.iter().zip(scores).map(move |(&id, score)| Entry {
            score: base + f64::from(read(score, 0, WIDTH as u8) as u32),
            member: Member::Id(u32::from_le_bytes(id).into()),
        })
    }

    /// Some entries as numbers, from the first or from the last, if they have such ids and whole scores
    /// from 0 up. None of those is over 2^52.
    #[inline(always)]
    pub fn whole_likes(
        &self,
        range: Range<usize>,
        is_rising: bool,
    ) -> Option<impl ExactSizeIterator<Item = (u32, u64)> + use<'a>> {
        let width = self.width_of_likes().filter(|&width| width < 8)?;
        if self.score(range.start) < 0.0 {
            return None;
        }
        let ids = &self.slots().as_chunks().0[range.clone()];
        // A distance is the high bytes of the word that ends with it. The slots lie before the first.
        let words = &self.bytes[self.layout.score_at(range.start + 1) - 4..];
        let base = self.layout.base as i64;
        Some((0..ids.len()).map(move |turn| {
            let index = if is_rising {
                turn
            } else {
                ids.len() - 1 - turn
            };
            let distance = read(words, index * usize::from(width), 4) >> (32 - 8 * width);
            (
                u32::from_le_bytes(ids[index]),
                distance.wrapping_add_signed(base),
            )
        }))
    }

    /// Whether its text ends soon enough for narrow slots.
    #[inline(always)]
    pub(super) fn has_short_text(&self) -> bool {
        self.layout.slot_width == SHORT_TEXT_WIDTH
    }

    /// Entries with such text.
    #[inline(always)]
    fn texts(self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Entry<'a>> {
        range.map(
            #[inline(always)]
            move |index| Entry {
                score: self.score(index),
                member: Member::new(self.short_text(index)),
            },
        )
    }

    #[inline(always)]
    fn short_text(&self, index: usize) -> &'a [u8] {
        let end_of = |index| self.short_text_end(index);
        &self.bytes[self.layout.text_at()..][index.checked_sub(1).map_or(0, end_of)..end_of(index)]
    }

    #[inline(always)]
    fn short_text_end(&self, index: usize) -> usize {
        let [_, low, high] = self.bytes[HEADER..].as_chunks().0[index];
        u16::from_le_bytes([low, high]).into()
    }

    /// How many entries like its own fit the allocation that `len` of them would get.
    pub fn room_with(&self, len: usize) -> usize {
        if self.layout.has_text {
            return len;
        }
        let width = usize::from(self.layout.slot_width + self.layout.score_width);
        (SharedBytes::room_with(HEADER + len * width) - HEADER) / width
    }

    #[inline]
    pub fn text_len(&self) -> usize {
        self.bytes.len() - self.layout.text_at()
    }

    #[inline(always)]
    fn slot(&self, index: usize) -> u64 {
        read(
            self.bytes,
            self.layout.slot_at(index),
            self.layout.slot_width,
        )
    }

    /// The length of the text of the first `count` members.
    #[inline(always)]
    pub(super) fn text_before(&self, count: usize) -> usize {
        match count.checked_sub(1) {
            Some(last) if self.has_short_text() => self.short_text_end(last),
            Some(last) if self.layout.has_text => (self.slot(last) >> 8) as usize,
            _ => 0,
        }
    }

    #[inline(always)]
    pub fn score(&self, index: usize) -> f64 {
        match read(
            self.bytes,
            self.layout.score_at(index),
            self.layout.score_width,
        ) {
            bits if self.layout.score_width == 8 => f64::from_bits(bits),
            distance if self.layout.is_in_hundredths => {
                cold_path();
                (self.layout.base + f64::from(distance as u32)) / 100.0
            }
            distance => self.layout.base + f64::from(distance as u32),
        }
    }

    #[inline(always)]
    pub fn member(&self, index: usize) -> Member<'a> {
        if self.layout.has_text {
            Member::new(self.text(index))
        } else if self.layout.slot_width == UUID_WIDTH {
            Member::Uuid(Uuid(
                *self.bytes[self.layout.slot_at(index)..]
                    .first_chunk()
                    .expect("it is a slot"),
            ))
        } else {
            Member::Id(self.slot(index))
        }
    }

    #[inline]
    pub(super) fn text(&self, index: usize) -> &'a [u8] {
        if self.has_short_text() {
            return self.short_text(index);
        }
        &self.bytes[self.layout.text_at()..][self.text_before(index)..self.text_before(index + 1)]
    }

    #[inline(always)]
    pub fn entry(&self, index: usize) -> Entry<'a> {
        Entry {
            score: self.score(index),
            member: self.member(index),
        }
    }

    /// The score of an entry, if it has this member.
    #[inline(always)]
    pub fn score_if_at(&self, index: usize, member: Member) -> Option<f64> {
        let like = match self.width_of_likes() {
            Some(1) => self.likes::<1>(index..index + 1).next()?,
            Some(2) => self.likes::<2>(index..index + 1).next()?,
            _ => return (self.member(index) == member).then(|| self.score(index)),
        };
        (like.member == member).then_some(like.score)
    }

    pub fn entries(self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Entry<'a>> {
        range.map(move |index| self.entry(index))
    }

    /// Fetches the slots and scores of some entries.
    #[inline]
    pub fn prefetch_range(&self, range: Range<usize>) {
        prefetch_all(&self.bytes[self.layout.slot_at(range.start)..self.layout.slot_at(range.end)]);
        prefetch_all(
            &self.bytes[self.layout.score_at(range.start)..self.layout.score_at(range.end)],
        );
    }

    /// What follows its slots and scores.
    #[inline(always)]
    pub fn want_text(&self) -> Wanted {
        let text = &self.bytes[self.layout.text_at()..];
        Wanted::new(text.as_ptr(), text.len())
    }

    #[inline(always)]
    pub(super) fn slots(&self) -> &'a [u8] {
        &self.bytes[HEADER..self.layout.slot_at(self.len())]
    }
}
