//! Sorted sets. They speak in ranks: every kind of range first becomes a range of ranks.

mod algebra;
mod block;
mod entry;
mod indexed;
mod probe;
mod skiplist;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use algebra::{Aggregate, Weighted, difference, intersection, union};
pub use entry::{Cut, Entry, LexCut, Member, ScoreCut};
pub use indexed::BLOCK_ENTRIES;
pub use probe::{Probe, RangeProbe};

use block::Block;
use indexed::Indexed;
use skiplist::Skiplist;

/// Redis's limits for its own packed form, so that `OBJECT ENCODING` and `ZSCAN` agree with it.
const PACKED_ENTRIES: usize = 128;
const PACKED_MEMBER: usize = 64;

#[derive(Clone, Default)]
pub struct SortedSet(Form);

#[derive(Clone)]
enum Form {
    Packed(Block),
    Indexed(Box<Indexed>),
}

impl Default for Form {
    fn default() -> Self {
        Self::Packed(Block::default())
    }
}

/// An end of a set.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum End {
    Min,
    Max,
}

impl End {
    /// Turns positions counted from this end into ranks.
    pub fn ranks(self, positions: Range<usize>, within: Range<usize>) -> Range<usize> {
        let (start, end) = (
            positions.start.min(within.len()),
            positions.end.min(within.len()),
        );
        match self {
            Self::Min => within.start + start..within.start + end,
            Self::Max => within.end - end..within.end - start,
        }
    }
}

fn packs(member: Member) -> bool {
    !matches!(member, Member::Text(text) if text.len() > PACKED_MEMBER)
}

impl SortedSet {
    /// A set of entries that are in order and have distinct members.
    pub fn from_sorted(entries: &[Entry]) -> Self {
        if entries.len() <= PACKED_ENTRIES && entries.iter().all(|entry| packs(entry.member)) {
            Self(Form::Packed(Block::from_sorted(entries)))
        } else {
            Self(Form::Indexed(Box::new(Indexed::from_sorted(entries))))
        }
    }

    /// A set of entries from outside, or `None` if a member repeats or a score is NaN.
    pub fn from_untrusted(entries: &mut [Entry]) -> Option<Self> {
        let mut hashes: Vec<_> = entries.iter().map(|entry| entry.member.hash()).collect();
        hashes.sort_unstable();
        if hashes.windows(2).any(|pair| pair[0] == pair[1]) {
            entries.sort_unstable_by_key(|entry| entry.member);
            if entries
                .windows(2)
                .any(|pair| pair[0].member == pair[1].member)
            {
                return None;
            }
        }
        entries.iter().all(|entry| !entry.score.is_nan()).then(|| {
            entries.sort_unstable_by(Entry::order);
            Self::from_sorted(entries)
        })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(block) => block.len(),
            Form::Indexed(set) => set.list().len(),
        }
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.0, Form::Packed(_))
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<(usize, Self)>()
            + match &self.0 {
                Form::Packed(block) => block.heap_bytes(),
                Form::Indexed(set) => set.heap_bytes(),
            }
    }

    #[inline]
    pub fn score(&self, member: Member) -> Option<f64> {
        match &self.0 {
            Form::Packed(block) => block.find(member).map(|index| block.score(index)),
            Form::Indexed(set) => set.score(member),
        }
    }

    /// The member's rank and score.
    pub fn rank(&self, member: Member) -> Option<(usize, f64)> {
        match &self.0 {
            Form::Packed(block) => block.find(member).map(|index| (index, block.score(index))),
            Form::Indexed(set) => set.rank(member),
        }
    }

    /// The ranks between two cuts, which is empty if they cross.
    pub fn ranks_between<C: Cut>(&self, [low, high]: &[C; 2]) -> Range<usize> {
        let count_before = |cut: &C| match &self.0 {
            Form::Packed(block) => block.count_before(cut),
            Form::Indexed(set) => set.count_before(cut),
        };
        let start = count_before(low);
        start..count_before(high).max(start)
    }

    /// Shows `decide` the member's score, and stores the one that it returns, if any.
    #[inline]
    pub fn upsert(&mut self, member: Member, decide: impl FnOnce(Option<f64>) -> Option<f64>) {
        let block = match &mut self.0 {
            Form::Indexed(set) => return set.upsert(member, decide),
            Form::Packed(block) => block,
        };
        let found = block.find(member);
        let Some(score) = decide(found.map(|index| block.score(index))) else {
            return;
        };
        if let Some(index) = found {
            block.remove(index..index + 1);
        }
        let entry = Entry { score, member };
        block.insert(block.count_before(&entry), entry);
        if block.len() > PACKED_ENTRIES || !packs(member) {
            *self = Self::from_sorted(&self.iter().collect::<Vec<_>>());
        }
    }

    pub fn remove(&mut self, member: Member) -> bool {
        match &mut self.0 {
            Form::Packed(block) => block
                .find(member)
                .map(|index| block.remove(index..index + 1))
                .is_some(),
            Form::Indexed(set) => set.remove(member),
        }
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        match &mut self.0 {
            _ if ranks.is_empty() => {}
            Form::Packed(block) => block.remove(ranks),
            Form::Indexed(set) => set.remove_ranks(ranks),
        }
    }

    /// Removes up to `count` entries from one end, and returns them outermost first.
    pub fn pop(&mut self, end: End, count: usize) -> Vec<(Vec<u8>, f64)> {
        let ranks = end.ranks(0..count, 0..self.len());
        let popped = self
            .range(ranks.clone(), end)
            .map(|entry| (entry.member.to_vec(), entry.score))
            .collect();
        self.remove_ranks(ranks);
        popped
    }

    pub fn iter(&self) -> Entries<'_> {
        self.range(0..self.len(), End::Min)
    }

    pub fn at(&self, rank: usize) -> Entry<'_> {
        self.range(rank..rank + 1, End::Min)
            .next()
            .expect("the range has one rank")
    }

    /// The entries with these ranks, which must exist, starting `from` one end.
    #[inline]
    pub fn range(&self, ranks: Range<usize>, from: End) -> Entries<'_> {
        let first = if from == End::Min {
            ranks.start
        } else {
            ranks.end.saturating_sub(1)
        };
        let left = ranks.len();
        match &self.0 {
            Form::Packed(block) => Entries {
                block,
                index: first,
                node: None,
                left,
                from,
            },
            Form::Indexed(set) => {
                let (list, (node, rank)) = (set.list(), set.list().node_at(first));
                let (block, node) = (list.block(node), Some((list, node)));
                let here = ranks.start.saturating_sub(rank)
                    ..block.len().min(ranks.end.saturating_sub(rank));
                if !here.is_empty() {
                    block.prefetch_range(here);
                }
                Entries {
                    block,
                    index: first - rank,
                    node,
                    left,
                    from,
                }
            }
        }
    }

    /// Visits about `count` entries from `cursor` on, and returns the next cursor if any remain.
    pub fn scan<'a>(
        &'a self,
        cursor: u32,
        count: usize,
        visit: impl FnMut(Entry<'a>),
    ) -> Option<u32> {
        match &self.0 {
            Form::Indexed(set) => set.scan(cursor, count, visit),
            Form::Packed(_) => {
                self.iter().for_each(visit);
                None
            }
        }
    }
}

#[derive(Clone)]
pub struct Entries<'a> {
    block: &'a Block,
    /// The next entry, or just outside the block at either end.
    index: usize,
    node: Option<(&'a Skiplist, u32)>,
    left: usize,
    from: End,
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        self.left = self.left.checked_sub(1)?;
        let rising = self.from == End::Min;
        if self.index >= self.block.len() {
            let (list, node) = self.node.as_mut()?;
            let after = |node| {
                if rising {
                    list.next(node)
                } else {
                    list.previous(node)
                }
            };
            *node = after(*node)?;
            self.block = list.block(*node);
            if self.left > self.block.len() {
                after(*node).inspect(|&next| list.block(next).prefetch());
            }
            self.index = if rising { 0 } else { self.block.len() - 1 };
        }
        let entry = self.block.entry(self.index);
        self.index = self.index.wrapping_add_signed(if rising { 1 } else { -1 });
        Some(entry)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Entries<'_> {}
