//! Dozens of sorted entries in one buffer. A small set is one block; a large set is a skiplist of
//! them. `block_edit` changes them.
//!
//! After a header, the buffer holds three columns end to end:
//!
//! - slots: the members themselves if all are ids (4 or 8 bytes) or all are UUIDs (16 bytes), and
//!   otherwise where each member's text ends, above one byte of its hash (4 or 8 bytes);
//! - scores: 1-, 2- or 4-byte distances from a base if all are close, and are whole or have up to two
//!   decimals, and otherwise doubles;
//! - the members' text, if any.

use std::hint::cold_path;
use std::ops::Range;

use super::entry::{Cut, Entry, Member, MemberText};
use crate::memory::{find_word, prefetch_all};
use crate::table::HashTest;
use crate::text::Uuid;

pub(super) const HEADER: usize = 12;
pub(super) const UUID_WIDTH: u8 = 16;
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
        (self.layout.slot_width == 4 && !self.layout.has_text && !self.layout.is_in_hundredths)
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

    /// Whether its text ends soon enough for slots of four bytes.
    #[inline(always)]
    fn has_short_text(&self) -> bool {
        self.layout.slot_width == 4 && self.layout.has_text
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
        let slots = self.bytes[HEADER..].as_chunks().0;
        let end_of = |index: usize| u32::from_le_bytes(slots[index]) as usize >> 8;
        &self.bytes[self.layout.text_at()..][index.checked_sub(1).map_or(0, end_of)..end_of(index)]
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
    #[inline]
    pub(super) fn text_before(&self, count: usize) -> usize {
        if self.layout.has_text && count > 0 {
            (self.slot(count - 1) >> 8) as usize
        } else {
            0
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
    fn text(&self, index: usize) -> &'a [u8] {
        if self.layout.slot_width == 4 {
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

    #[inline(always)]
    fn slots(&self) -> &'a [u8] {
        &self.bytes[HEADER..self.layout.slot_at(self.len())]
    }

    #[inline(always)]
    pub fn find(&self, member: Member) -> Option<usize> {
        match (member, self.layout.slot_width) {
            (Member::Id(id), 4) if !self.layout.has_text => {
                find_word(self.slots().as_chunks().0, u32::MAX, id.try_into().ok()?)
            }
            _ => Block::new(self.bytes).find_wide(member),
        }
    }

    #[inline(never)]
    fn find_wide(self, member: Member) -> Option<usize> {
        match (member, self.layout.slot_width) {
            _ if self.layout.has_text => self.find_text(member),
            (Member::Id(id), 8) => search(self.slots(), |cell| u64::from_le_bytes(cell) == id),
            (Member::Uuid(uuid), UUID_WIDTH) => self
                .slots()
                .as_chunks()
                .0
                .iter()
                .position(|&cell| cell == uuid.0),
            _ => None,
        }
    }

    /// The text members whose hash has this low byte.
    #[inline]
    fn tagged(&self, tag: u8) -> impl Iterator<Item = usize> {
        let words = self.slots().as_chunks().0;
        let is_wide = usize::from(self.layout.slot_width == 8);
        let find_from = move |at: usize| Some(at + find_word(&words[at..], 0xff, tag.into())?);
        let mut next = 0;
        std::iter::from_fn(move || find_from(next).inspect(|at| next = at + 1))
            .filter(move |at| at & is_wide == 0)
            .map(move |at| at >> is_wide)
    }

    fn find_text(&self, member: Member) -> Option<usize> {
        let buffer = &mut MemberText::default();
        let text = member.text(buffer);
        self.tagged(member.hash().0 as u8)
            .find(|&index| self.text(index) == text)
    }

    /// Visits the first `count` entries whose member's hash passes the test.
    pub fn visit_matching(&self, test: HashTest, count: usize, visit: impl FnMut(Entry<'a>)) {
        let entry = |index| self.entry(index);
        match self.layout.slot_width {
            _ if self.layout.has_text => self
                .tagged(test.low_byte())
                .filter(|&index| test.passes(self.member(index).hash()))
                .take(count)
                .map(entry)
                .for_each(visit),
            4 => self.visit_slots(test, count, visit, |id| {
                Member::Id(u32::from_le_bytes(id).into())
            }),
            8 => self.visit_slots(test, count, visit, |id| Member::Id(u64::from_le_bytes(id))),
            _ => self.visit_slots(test, count, visit, |uuid| Member::Uuid(Uuid(uuid))),
        }
    }

    /// The same where the slots are the members.
    #[inline(always)]
    fn visit_slots<const WIDTH: usize>(
        &self,
        test: HashTest,
        mut count: usize,
        mut visit: impl FnMut(Entry<'a>),
        member: impl Fn([u8; WIDTH]) -> Member<'a>,
    ) {
        for (index, &slot) in self.slots().as_chunks().0.iter().enumerate() {
            if test.passes(member(slot).hash()) {
                visit(self.entry(index));
                count -= 1;
                if count == 0 {
                    return;
                }
            }
        }
    }

    /// How many entries lie before the cut.
    #[inline]
    pub fn count_before(&self, cut: &impl Cut) -> usize {
        let follows = |index| cut.follows(self.score(index), || self.member(index));
        // Most new entries are the latest.
        if self.len() == 0 || follows(self.len() - 1) {
            return self.len();
        }
        let near = match (
            cut.score()
                .map(|score| self.layout.units(score) - self.layout.base),
            self.layout.score_width,
        ) {
            (Some(distance), 1) => self.ties(distance as u8, u8::from_le_bytes),
            (Some(distance), 2) => self.ties(distance as u16, u16::from_le_bytes),
            (Some(distance), 4) => self.ties(distance as u32, u32::from_le_bytes),
            _ => 0..self.len() - 1,
        };
        if let Some(id) = cut.id()
            && self.has_only_ids()
            && self.layout.slot_width == 4
            && self.layout.score_width < 8
            && !near.is_empty()
            && cut.score() == Some(self.score(near.start))
        {
            let ties = &self.slots().as_chunks().0[near.clone()];
            let follows =
                |&cell: &[u8; 4]| Member::Id(u32::from_le_bytes(cell).into()) <= Member::Id(id);
            return near.start + ties.partition_point(follows);
        }
        let mut low = near.start;
        let mut size = near.len() + 1;
        while size > 1 {
            let half = size / 2;
            low = std::hint::select_unpredictable(follows(low + half - 1), low + half, low);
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
        let cells = self.bytes[self.layout.score_at(0)..self.layout.text_at()]
            .as_chunks()
            .0;
        if let [first, .., last] = *cells
            && first == last
            && read(first) == distance
        {
            return 0..cells.len();
        }
        let start = cells.partition_point(|&cell| read(cell) < distance);
        let ties = &cells[start..];
        match ties.first() {
            Some(&cell) if read(cell) == distance => {
                start..start + ties.partition_point(|&cell| read(cell) == distance)
            }
            _ => start..start,
        }
    }
}
