//! Finding entries in a block: by member, by hash, or by where they sort.

use std::ops::Range;

use super::block::{Block, UUID_WIDTH};
use super::entry::{Cut, Entry, Member, MemberText};
use crate::memory::{find_triple, find_word};
use crate::table::{Hash, HashTest};
use crate::text::Uuid;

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

impl<'a> Block<'a> {
    /// `hash` is the member's, if the caller has it.
    #[inline(always)]
    pub fn find(&self, member: Member, hash: Option<Hash>) -> Option<usize> {
        match (member, self.layout.slot_width) {
            (Member::Id(id), 4) => {
                find_word(self.slots().as_chunks().0, u32::MAX, id.try_into().ok()?)
            }
            _ => Block::new(self.bytes).find_wide(member, hash),
        }
    }

    #[inline(never)]
    fn find_wide(self, member: Member, hash: Option<Hash>) -> Option<usize> {
        match (member, self.layout.slot_width) {
            _ if self.layout.has_text => self.find_text(member, member.tag(hash)),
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
        let (slots, is_short) = (self.slots(), self.has_short_text());
        let find_from = move |at: usize| {
            let passed = if is_short {
                find_triple(&slots.as_chunks().0[at..], tag)
            } else {
                let wide = &slots.as_chunks::<8>().0[at..];
                wide.iter().position(|slot| slot[0] == tag)
            };
            Some(at + passed?)
        };
        let mut next = 0;
        std::iter::from_fn(move || find_from(next).inspect(|at| next = at + 1))
    }

    fn find_text(&self, member: Member, tag: u8) -> Option<usize> {
        let buffer = &mut MemberText::default();
        let text = member.text(buffer);
        self.tagged(tag).find(|&index| self.text(index) == text)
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
