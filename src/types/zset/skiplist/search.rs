//! Finding a node by score or by rank, and its rank by its number.

use super::{HEAD, Skiplist};
use crate::types::zset::entry::{Cut, Entry};

impl Skiplist {
    /// Descends to the last node that `enter` accepts by its number, first score and first rank. Returns that
    /// number and rank.
    #[inline(always)]
    fn descend(&self, mut enter: impl FnMut(u32, f64, usize) -> bool) -> (u32, usize) {
        let links = &self.links[..];
        let mut node = HEAD;
        let mut rank = 0;
        for level in (0..self.levels).rev() {
            while let link = links[node as usize + level]
                && link.next != HEAD
                && enter(link.next, link.next_score, (rank + link.span) as usize)
            {
                node = link.next;
                rank += link.span;
            }
        }
        (node, rank as usize)
    }

    /// Whether a node with this first score starts before the cut. `prefix` keeps that of the cut's member.
    #[inline(always)]
    fn starts_before(
        &self,
        node: u32,
        score: f64,
        cut: &impl Cut,
        prefix: &mut Option<u64>,
    ) -> bool {
        if let Some(member) = cut.member_among(score)
            && let Some(&first) = self.prefixes.get(node as usize)
            && let prefix = *prefix.get_or_insert_with(|| member.prefix())
            && first != prefix
        {
            return first < prefix;
        }
        cut.follows(score, || self.first_member(node))
    }

    /// The last node that starts before the cut, or else the first node, and its first rank.
    #[inline]
    pub fn seek(&self, cut: &impl Cut) -> (u32, usize) {
        let mut prefix = None;
        self.descend(|node, score, rank| {
            self.starts_before(node, score, cut, &mut prefix) || rank == 0
        })
    }

    /// Whether the node after this one starts before the cut.
    #[inline]
    pub fn is_next_before(&self, node: u32, cut: &impl Cut) -> bool {
        let link = self.links[node as usize];
        link.next != HEAD && self.starts_before(link.next, link.next_score, cut, &mut None)
    }

    /// Whether an entry with this score belongs in a node, whatever its member.
    #[inline(always)]
    pub fn encloses(&self, node: u32, score: f64) -> bool {
        let link = self.links[node as usize];
        node != HEAD
            && (link.next == HEAD || score < link.next_score)
            && self.block(node).score(0) < score
    }

    /// The node at the finger, if an entry with this score belongs there.
    #[inline(always)]
    pub fn at_finger(&self, score: f64) -> Option<u32> {
        self.encloses(self.finger, score).then_some(self.finger)
    }

    /// Whether all the scores at the finger are equal. Members decide the places among such.
    pub fn is_among_ties(&self) -> bool {
        self.finger != HEAD
            && self.block(self.finger).score(0) == self.links[self.finger as usize].next_score
    }

    /// Puts the finger on a node. Any number is safe.
    #[inline(always)]
    pub fn point_at(&mut self, node: u32) {
        if self.block_if_any(node).len() > 0 {
            self.finger = node;
        }
    }

    /// Puts the finger on the node that [`Self::seek`] would find, and returns that.
    #[inline(never)]
    pub fn move_finger(&mut self, entry: &Entry) -> u32 {
        (self.finger, _) = self.seek(entry);
        self.finger
    }

    /// The rank of a node's first entry.
    #[inline]
    pub fn rank_of(&self, mut node: u32) -> usize {
        let links = &self.links[..];
        let towers = &self.towers[..];
        let mut rank = 0;
        while node != HEAD {
            let tower = towers[node as usize];
            node = tower.back();
            rank += links[node as usize + tower.height() - 1].span;
        }
        rank as usize
    }

    /// The node that holds this rank, or else the last node, and its first rank.
    #[inline]
    pub fn node_at(&self, rank: usize) -> (u32, usize) {
        let links = &self.links[..];
        let target = rank.min(self.len.saturating_sub(1)) as u32;
        let mut node = HEAD;
        let mut left = target;
        for level in (0..self.levels).rev() {
            while let link = links[node as usize + level]
                && link.span <= left
                && link.next != HEAD
            {
                node = link.next;
                left -= link.span;
            }
        }
        (node, (target - left) as usize)
    }

    /// The same, without a descent if `hint` is a node shortly before. Any number is a safe hint.
    #[inline]
    pub fn node_near(&self, rank: usize, hint: u32) -> (u32, usize) {
        /// In entries.
        const SHORT_WALK: usize = 256;
        if hint == HEAD || self.block_if_any(hint).len() == 0 {
            return self.node_at(rank);
        }
        let first = self.rank_of(hint);
        if !(first..first + SHORT_WALK).contains(&rank) {
            return self.node_at(rank);
        }
        let (node, index) = self.walk(hint, rank - first);
        (node, rank - index)
    }

    /// The node and the index of the entry that lies so many after a node's first, by way of each node between.
    #[inline(always)]
    pub fn walk(&self, mut node: u32, mut index: usize) -> (u32, usize) {
        while let Some(rest) = index.checked_sub(self.span(node))
            && let Some(next) = self.next(node)
        {
            (node, index) = (next, rest);
        }
        (node, index)
    }
}
