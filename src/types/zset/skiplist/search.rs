//! Finding a node by score, by rank or by its number, and the way to it.

use super::{HEAD, MAX_HEIGHT, Path, Skiplist, Tower};
use crate::types::zset::entry::{Cut, Entry};

impl Skiplist {
    /// Descends to the last node that `enter` accepts by its number, first score and first rank.
    #[inline(always)]
    fn descend(&self, enter: impl Fn(u32, f64, usize) -> bool) -> Path {
        let links = &self.links[..];
        let mut path = Path::default();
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
            path.nodes[level] = node;
            path.ranks[level] = rank;
        }
        path
    }

    /// The last node that starts before the cut, or else the first node.
    #[inline]
    pub fn seek(&self, cut: &impl Cut) -> Path {
        self.descend(|node, score, rank| {
            cut.follows(score, || self.first_member(node)) || rank == 0
        })
    }

    /// Whether the node after this one starts before the cut.
    #[inline]
    pub fn is_next_before(&self, node: u32, cut: &impl Cut) -> bool {
        let link = self.links[node as usize];
        link.next != HEAD && cut.follows(link.next_score, || self.first_member(link.next))
    }

    /// Whether an entry with this score belongs in a node, whatever its member.
    #[inline(always)]
    pub fn encloses(&self, node: u32, score: f64) -> bool {
        let link = self.links[node as usize];
        node != HEAD
            && (link.next == HEAD || score < link.next_score)
            && self.block(node).score(0) < score
    }

    /// As [`Self::seek`], but the path has no ranks.
    #[inline]
    pub fn seek_to_insert(&mut self, entry: &Entry) -> Path {
        if !self.encloses(self.finger[0], entry.score) {
            self.move_finger(entry);
        }
        Path {
            nodes: self.finger,
            ranks: [0; MAX_HEIGHT],
        }
    }

    #[inline(never)]
    fn move_finger(&mut self, entry: &Entry) {
        let path =
            self.descend(|node, score, _| entry.follows(score, || self.block(node).member(0)));
        self.finger = match path.node() {
            HEAD => self.way_to(self.links[HEAD as usize].next).nodes,
            _ => path.nodes,
        };
    }

    /// Goes back to the head, and returns the node's first rank. `visit` gets each node on the way, the
    /// level at which it is reached, and the entries from its start to that of the first.
    #[inline(always)]
    fn climb(&self, mut node: u32, mut visit: impl FnMut(u32, usize, u32)) -> u32 {
        let links = &self.links[..];
        let towers = &self.towers[..];
        let mut distance = 0;
        while node != HEAD {
            let tower = towers[node as usize];
            let level = tower.height() - 1;
            node = tower.back();
            distance += links[node as usize + level].span;
            visit(node, level, distance);
        }
        distance
    }

    /// The rank of a node's first entry.
    #[inline]
    pub fn rank_of(&self, node: u32) -> usize {
        self.climb(node, |_, _, _| {}) as usize
    }

    #[inline]
    pub fn seek_node(&self, target: u32) -> Path {
        // Each node is written for all the levels above, which spares a guess at its height.
        let mut nodes = [target; 2 * MAX_HEIGHT];
        let mut distances = [0; 2 * MAX_HEIGHT];
        let rank = self.climb(target, |node, level, distance| {
            nodes[level + 1..][..MAX_HEIGHT].fill(node);
            distances[level + 1..][..MAX_HEIGHT].fill(distance);
        });
        Path {
            nodes: std::array::from_fn(|level| nodes[level]),
            ranks: std::array::from_fn(|level| rank - distances[level]),
        }
    }

    /// The same without ranks, for which it reads no links.
    #[inline]
    pub fn way_to(&self, target: u32) -> Path {
        let towers = &self.towers[..];
        let mut nodes = [target; (1 << Tower::HEIGHT_BITS) + MAX_HEIGHT];
        let mut node = target;
        while node != HEAD {
            let tower = towers[node as usize];
            node = tower.back();
            nodes[tower.height()..][..MAX_HEIGHT].fill(node);
        }
        Path {
            nodes: std::array::from_fn(|level| nodes[level]),
            ranks: [0; MAX_HEIGHT],
        }
    }

    /// The same for the node before this one, which may be the head.
    pub fn way_before(&self, node: u32) -> Path {
        self.way_to(self.nodes[node].previous)
    }

    /// The node that holds this rank, or else the last node.
    #[inline]
    pub fn seek_rank(&self, rank: usize) -> Path {
        self.descend(|_, _, first| first <= rank)
    }

    /// The end of [`Self::seek_rank`]'s path and its first rank, found by the spans alone.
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

    /// The node before the one that starts at this rank, which may be the head.
    pub fn seek_before(&self, rank: usize) -> Path {
        self.descend(|_, _, first| first < rank)
    }
}
