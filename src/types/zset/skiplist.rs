//! A skiplist whose nodes are blocks, with spans so that ranks are as cheap as searches.
//!
//! Towers lie in one arena: a node's number is the index of its lowest link, and its higher links
//! follow. A node keeps its number for life, so the member index can refer to it. Node 0 is the
//! head, has no entries, and also stands for "no next node". Every other node has an entry.

use std::ops::{Index, IndexMut, Range};

use super::block::Block;
use super::entry::{Cut, Entry};
use crate::memory::{SharedBytes, SharedVec, Wanted};
use crate::table::Directory;

/// One node in four reaches each next level, so this serves 16 million blocks.
const MAX_HEIGHT: usize = 12;
const HEAD: u32 = 0;

#[derive(Clone, Copy, Default)]
struct Link {
    /// The first score of the next node, so that a search seldom reads a node that it does not enter.
    next_score: f64,
    next: u32,
    /// The entries from the start of this node to the start of the next, or to the end.
    span: u32,
}

/// A tower's height, and the nearest tower before it that is at least as high. Following those leads
/// from a node to the head along the path of a search for it, with nothing to compare.
#[derive(Clone, Copy, Default)]
struct Tower(u32);

impl Tower {
    const HEIGHT_BITS: u32 = 4;

    fn new(back: u32, height: usize) -> Self {
        Self(back << Self::HEIGHT_BITS | height as u32)
    }

    #[inline(always)]
    fn back(self) -> u32 {
        self.0 >> Self::HEIGHT_BITS
    }

    #[inline(always)]
    fn height(self) -> usize {
        self.0 as usize % (1 << Self::HEIGHT_BITS)
    }
}

#[derive(Clone, Default)]
struct Node {
    block: SharedBytes,
    previous: u32,
    /// The length of the block without its text, so that it can be fetched before it is opened.
    columns: u16,
}

impl Node {
    #[inline]
    fn note_columns(&mut self) {
        self.columns = Block::new(&self.block).layout.text_at() as u16;
    }
}

/// The nodes by their numbers. Only a tower's lowest place is used, so the head takes just one.
#[derive(Clone)]
struct Nodes(Directory<Node>);

impl Nodes {
    #[inline(always)]
    fn place(node: u32) -> usize {
        (node as usize).saturating_sub(MAX_HEIGHT - 1)
    }
}

impl Index<u32> for Nodes {
    type Output = Node;

    #[inline(always)]
    fn index(&self, node: u32) -> &Node {
        &self.0[Self::place(node)]
    }
}

impl IndexMut<u32> for Nodes {
    #[inline(always)]
    fn index_mut(&mut self, node: u32) -> &mut Node {
        &mut self.0[Self::place(node)]
    }
}

/// The way to a node: at each level, the last node not after it, and that node's first rank.
#[derive(Clone, Default)]
pub struct Path {
    nodes: [u32; MAX_HEIGHT],
    ranks: [u32; MAX_HEIGHT],
}

impl Path {
    pub fn node(&self) -> u32 {
        self.nodes[0]
    }

    /// The rank of the node's first entry.
    pub fn rank(&self) -> usize {
        self.ranks[0] as usize
    }
}

#[derive(Clone)]
pub struct Skiplist {
    links: SharedVec<Link>,
    /// By their nodes' numbers, and apart from the links so that they stay in the cache.
    towers: SharedVec<Tower>,
    nodes: Nodes,
    /// For each height, the first of a chain of unused towers.
    unused: [u32; MAX_HEIGHT],
    levels: usize,
    len: usize,
    /// Counts nodes added at the end, from a secret start. Taking their heights from it spaces the
    /// towers evenly, which shortens a search by a third.
    appended: u32,
    /// The way to the latest insertion, until a node comes or goes. Likes arrive roughly in order
    /// of time, so the next one mostly belongs there too.
    finger: [u32; MAX_HEIGHT],
}

impl Default for Skiplist {
    fn default() -> Self {
        Self {
            links: [Link::default(); MAX_HEIGHT][..].into(),
            towers: [Tower::default(); MAX_HEIGHT][..].into(),
            nodes: Nodes([Node::default()].into_iter().collect()),
            unused: [HEAD; MAX_HEIGHT],
            levels: 1,
            len: 0,
            appended: fastrand::u32(..),
            finger: [HEAD; MAX_HEIGHT],
        }
    }
}

impl Skiplist {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Every node's number is below this.
    pub fn arena_len(&self) -> usize {
        self.links.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.links.heap_bytes()
            + self.towers.heap_bytes()
            + self.nodes.0.heap_bytes()
            + self.nodes.0.estimate(|node| node.block.heap_bytes())
    }

    /// In the arena's order, in which the cache misses overlap.
    pub fn has_only_ids(&self) -> bool {
        self.nodes
            .0
            .iter()
            .all(|node| Block::new(&node.block).has_only_ids())
    }

    /// Moves some blocks out of half-empty slabs. Returns whether there are later ones.
    pub fn defragment(&mut self, places: Range<usize>) -> bool {
        self.nodes
            .0
            .defragment(places, |node| node.block.defragment())
    }

    #[inline(always)]
    pub fn block(&self, node: u32) -> Block<'_> {
        Block::new(&self.nodes[node].block)
    }

    /// The same for any number. One that is not a node's has no entries.
    #[inline(always)]
    pub fn block_if_any(&self, node: u32) -> Block<'_> {
        self.block(if (node as usize) < self.arena_len() {
            node
        } else {
            HEAD
        })
    }

    /// Fetches the first steps of [`Self::seek_node`].
    #[inline(always)]
    pub fn prefetch_path(&self, node: u32) {
        self.towers.prefetch_item(node as usize);
        self.links.prefetch_item(node as usize);
        self.links.prefetch_item((node as usize).wrapping_sub(4));
    }

    /// Fetches what [`Self::prefetch_block`] will read.
    #[inline(always)]
    pub fn prefetch_node(&self, node: u32) {
        self.nodes.0.prefetch(Nodes::place(node));
    }

    /// Fetches what opening a block will read.
    #[inline(always)]
    pub fn prefetch_head(&self, node: u32) {
        self.nodes[node].block.prefetch(0);
    }

    /// A block's slots and scores.
    #[inline(always)]
    pub fn want_block(&self, node: u32) -> Wanted {
        let node = &self.nodes[node];
        node.block.want(node.columns.into())
    }

    #[inline(always)]
    pub fn prefetch_block(&self, node: u32) {
        self.want_block(node).prefetch();
    }

    #[inline]
    pub fn next(&self, node: u32) -> Option<u32> {
        Some(self.links[node as usize].next).filter(|&next| next != HEAD)
    }

    #[inline]
    pub fn previous(&self, node: u32) -> Option<u32> {
        Some(self.nodes[node].previous).filter(|&previous| previous != HEAD)
    }

    /// Descends to the last node that `enter` accepts by its number, first score and first rank.
    #[inline]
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
            cut.follows(score, || self.block(node).member(0)) || rank == 0
        })
    }

    /// As [`Self::seek`], but the path has no ranks.
    #[inline]
    pub fn seek_to_insert(&mut self, entry: &Entry) -> Path {
        let link = self.links[self.finger[0] as usize];
        let is_inside = self.finger[0] != HEAD
            && (link.next == HEAD || entry.score < link.next_score)
            && self.block(self.finger[0]).score(0) < entry.score;
        if !is_inside {
            self.finger = self.seek(entry).nodes;
        }
        Path {
            nodes: self.finger,
            ranks: [0; MAX_HEIGHT],
        }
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
        let mut node = hint;
        let mut first = self.rank_of(hint);
        if !(first..first + SHORT_WALK).contains(&rank) {
            return self.node_at(rank);
        }
        while first + self.span(node) <= rank
            && let Some(next) = self.next(node)
        {
            first += self.span(node);
            node = next;
        }
        (node, first)
    }

    /// The length of a node's block, without opening it.
    #[inline]
    pub fn span(&self, node: u32) -> usize {
        self.links[node as usize].span as usize
    }

    /// The node before the one that starts at this rank, which may be the head.
    pub fn seek_before(&self, rank: usize) -> Path {
        self.descend(|_, _, first| first < rank)
    }

    /// Changes a node's block, which must keep its place in the order and at least one entry.
    #[inline]
    pub fn edit(&mut self, path: &Path, edit: impl FnOnce(&mut SharedBytes)) {
        let node = &mut self.nodes[path.node()];
        let block = Block::new(&node.block);
        let (len_before, score_before) = (block.len(), block.score(0));
        edit(&mut node.block);
        node.note_columns();
        let block = Block::new(&node.block);
        let score = block.score(0);
        let growth = block.len().wrapping_sub(len_before);
        if score != score_before {
            self.announce_score(path.node(), score);
        }
        self.add_to_spans(path, 0..self.levels, growth);
    }

    /// Gives a node's new first score to the links that lead to it.
    #[inline(never)]
    fn announce_score(&mut self, node: u32, score: f64) {
        let links = self.links.make_mut();
        let tower = self.towers[node as usize];
        let mut before = tower.back() as usize;
        for level in (0..tower.height()).rev() {
            while links[before + level].next != node {
                before = links[before + level].next as usize;
            }
            links[before + level].next_score = score;
        }
    }

    /// Accounts for `growth` more entries, which wraps for fewer, under these levels of the path.
    #[inline]
    fn add_to_spans(&mut self, path: &Path, levels: Range<usize>, growth: usize) {
        let links = self.links.make_mut();
        for level in levels {
            let span = &mut links[path.nodes[level] as usize + level].span;
            *span = span.wrapping_add(growth as u32);
        }
        self.len = self.len.wrapping_add(growth);
    }

    /// Adds a node right after the path's, and returns its number.
    pub fn insert_after(&mut self, path: &Path, block: SharedBytes) -> u32 {
        self.finger[0] = HEAD;
        let draw = if self.next(path.node()).is_none() {
            self.appended = self.appended.wrapping_add(1);
            self.appended
        } else {
            fastrand::u32(..)
        };
        let height = (draw.trailing_zeros() as usize / 2 + 1).min(MAX_HEIGHT);
        for level in self.levels..height {
            self.links.make_mut()[level].span = self.len as u32;
        }
        self.levels = self.levels.max(height);

        let node = self.take_tower(height);
        let rank = path.ranks[0] + self.block(path.node()).len() as u32;
        let len = Block::new(&block).len();
        let score = Block::new(&block).score(0);
        let links = self.links.make_mut();
        for level in 0..height {
            let before = &mut links[path.nodes[level] as usize + level];
            let reach = rank - path.ranks[level];
            let link = Link {
                span: before.span - reach + len as u32,
                ..*before
            };
            *before = Link {
                next_score: score,
                next: node,
                span: reach,
            };
            links[node as usize + level] = link;
        }
        self.towers.make_mut()[node as usize] = Tower::new(path.nodes[height - 1], height);
        (0..height).for_each(|level| self.link_back(node, level));
        self.add_to_spans(path, height..self.levels, len);
        let mut new = Node {
            block,
            previous: path.node(),
            columns: 0,
        };
        new.note_columns();
        self.nodes[node] = new;
        self.nodes[self.links[node as usize].next].previous = node;
        node
    }

    /// Takes out the node right after the path's.
    pub fn remove_after(&mut self, path: &Path) -> SharedBytes {
        self.finger[0] = HEAD;
        let node = self.links[path.node() as usize].next;
        let block = std::mem::take(&mut self.nodes[node]).block;
        let height = self.towers[node as usize].height();
        let len = Block::new(&block).len();
        let links = self.links.make_mut();
        for level in 0..height {
            let link = links[node as usize + level];
            let before = &mut links[path.nodes[level] as usize + level];
            *before = Link {
                span: before.span + link.span - len as u32,
                ..link
            };
        }
        self.nodes[links[node as usize].next].previous = path.node();
        links[node as usize].next = std::mem::replace(&mut self.unused[height - 1], node);
        (0..height).for_each(|level| self.link_back(path.nodes[level], level));
        self.add_to_spans(path, height..self.levels, len.wrapping_neg());
        block
    }

    /// Tells the tower after a node about it, if this level is that tower's top.
    fn link_back(&mut self, node: u32, level: usize) {
        let next = self.links[node as usize + level].next;
        let tower = &mut self.towers.make_mut()[next as usize];
        if tower.height() == level + 1 {
            *tower = Tower::new(node, level + 1);
        }
    }

    fn take_tower(&mut self, height: usize) -> u32 {
        let node = self.unused[height - 1];
        if node != HEAD {
            self.unused[height - 1] = self.links[node as usize].next;
            return node;
        }
        let node = self.links.len();
        assert!(
            node >> (u32::BITS - Tower::HEIGHT_BITS) == 0,
            "ranks run out first"
        );
        self.links.resize(node + height, Link::default());
        self.towers.resize(node + height, Tower::default());
        (0..height).for_each(|_| self.nodes.0.push(Node::default()));
        node as u32
    }
}
