//! Walking through a range of ranks, from either end.

use std::ops::Range;

use super::block::Block;
use super::entry::Entry;
use super::skiplist::Skiplist;

/// An end of a set.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum End {
    Min,
    Max,
}

impl End {
    /// Turns positions counted from this end into ranks.
    pub fn ranks(self, positions: Range<usize>, within: Range<usize>) -> Range<usize> {
        let start = positions.start.min(within.len());
        let end = positions.end.min(within.len());
        match self {
            Self::Min => within.start + start..within.start + end,
            Self::Max => within.end - end..within.end - start,
        }
    }

    fn first(self, ranks: &Range<usize>) -> usize {
        match self {
            Self::Min => ranks.start,
            Self::Max => ranks.end.saturating_sub(1),
        }
    }
}

#[derive(Clone)]
pub struct Entries<'a> {
    block: Block<'a>,
    /// The next entry, or just outside the block at either end.
    index: usize,
    node: Option<(&'a Skiplist, u32)>,
    left: usize,
    from: End,
}

impl<'a> Entries<'a> {
    #[inline]
    pub(super) fn of_block(block: Block<'a>, ranks: Range<usize>, from: End) -> Self {
        Self {
            block,
            index: from.first(&ranks),
            node: None,
            left: ranks.len(),
            from,
        }
    }

    #[inline]
    pub(super) fn of_list(list: &'a Skiplist, ranks: Range<usize>, from: End, hint: u32) -> Self {
        let first = from.first(&ranks);
        let (node, rank) = list.node_near(first, hint);
        let block = list.block(node);
        let here =
            ranks.start.saturating_sub(rank)..block.len().min(ranks.end.saturating_sub(rank));
        // With a hint, they have been fetched.
        if hint == 0 && !here.is_empty() {
            block.prefetch_range(here);
        }
        Self {
            block,
            index: first - rank,
            node: Some((list, node)),
            left: ranks.len(),
            from,
        }
    }

    /// A short range, which is counted from the start of this node.
    #[inline]
    pub(super) fn near(list: &'a Skiplist, node: u32, range: Range<usize>, from: End) -> Self {
        let (node, index) = list.walk(node, from.first(&range));
        Self {
            block: list.block(node),
            index,
            node: Some((list, node)),
            left: range.len(),
            from,
        }
    }

    /// Shows `visit` each block, and those of its entries that are meant.
    #[inline(always)]
    pub(super) fn for_each_block(mut self, mut visit: impl FnMut(&Block<'a>, Range<usize>)) {
        while let Some(range) = self.next_in_block() {
            self.leave_block(range.len());
            visit(&self.block, range);
        }
    }

    /// Takes those of the next block, if that has them as [`Block::whole_likes`].
    #[inline(always)]
    pub fn next_likes(&mut self) -> Option<impl ExactSizeIterator<Item = (u32, u64)> + use<'a>> {
        let range = self.next_in_block()?;
        let likes = self.block.whole_likes(range, self.from == End::Min)?;
        self.leave_block(likes.len());
        Some(likes)
    }

    /// Enters the block of the next entry, and says which of its entries are still meant.
    #[inline(always)]
    fn next_in_block(&mut self) -> Option<Range<usize>> {
        if self.left == 0 {
            return None;
        } else if self.index >= self.block.len() {
            self.enter_next_block()?;
        }
        Some(match self.from {
            End::Min => self.index..self.block.len().min(self.index + self.left),
            End::Max => (self.index + 1).saturating_sub(self.left)..self.index + 1,
        })
    }

    #[inline(always)]
    fn leave_block(&mut self, taken: usize) {
        self.left -= taken;
        self.index = usize::MAX;
    }

    #[inline(never)]
    fn enter_next_block(&mut self) -> Option<()> {
        let is_rising = self.from == End::Min;
        let (list, node) = self.node.as_mut()?;
        let after = |node| {
            if is_rising {
                list.next(node)
            } else {
                list.previous(node)
            }
        };
        *node = after(*node)?;
        self.block = list.block(*node);
        if self.left > self.block.len()
            && let Some(next) = after(*node)
        {
            list.prefetch_block(next);
        }
        self.index = if is_rising { 0 } else { self.block.len() - 1 };
        Some(())
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Entry<'a>> {
        self.left = self.left.checked_sub(1)?;
        if self.index >= self.block.len() {
            self.enter_next_block()?;
        }
        let entry = self.block.entry(self.index);
        self.index = self
            .index
            .wrapping_add_signed(if self.from == End::Min { 1 } else { -1 });
        Some(entry)
    }

    #[inline(always)]
    #[expect(
        clippy::redundant_closure,
        reason = "a call through `&mut F` is not inlined"
    )]
    fn for_each<F: FnMut(Entry<'a>)>(self, mut visit: F) {
        let is_rising = self.from == End::Min;
        self.for_each_block(
            #[inline(always)]
            |block, range| {
                block.for_each_in(
                    range,
                    is_rising,
                    #[inline(always)]
                    |entry| visit(entry),
                )
            },
        );
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Entries<'_> {}
