//! A skiplist whose nodes are blocks, with spans so that ranks are as cheap as searches.
//!
//! Towers lie in one arena: a node's number is the index of its lowest link, and its higher links
//! follow. A node keeps its number for life, so the member index can refer to it. Node 0 is the
//! head, has no entries, and also stands for "no next node". Every other node has an entry.

mod descent;
mod edit;
mod routes;
mod search;
#[cfg(test)]
mod tests;

use std::ops::{Index, IndexMut, Range};

pub use self::descent::Descent;
pub use self::routes::Route;
use super::block::Block;
use super::entry::Member;
use crate::memory::{SharedBytes, SharedVec, Wanted};
use crate::table::Directory;

/// One node in four reaches each next level, so this serves 16 million blocks.
const MAX_HEIGHT: usize = 12;
pub const HEAD: u32 = 0;

#[derive(Clone, Copy)]
struct Link {
    /// The first score of the next node, so that a search seldom reads a node that it does not enter.
    /// Without one it is infinite, and so below no score.
    next_score: f64,
    next: u32,
    /// The entries from the start of this node to the start of the next, or to the end.
    span: u32,
}

impl Default for Link {
    fn default() -> Self {
        Self {
            next_score: f64::INFINITY,
            next: HEAD,
            span: 0,
        }
    }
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

#[derive(Clone)]
pub struct Skiplist {
    links: SharedVec<Link>,
    /// For each link, the one on the next level that passes over it. Those are the spans that an entry counts in.
    parents: SharedVec<u32>,
    /// By their nodes' numbers, and apart from the links so that they stay in the cache.
    towers: SharedVec<Tower>,
    /// The prefix of each node's first member, so that a search among equal scores seldom opens a block. A short
    /// list has none.
    prefixes: SharedVec<u64>,
    nodes: Nodes,
    /// For each height, the first of a chain of unused towers. Most lists never have one.
    unused: Option<Box<[u32; MAX_HEIGHT]>>,
    levels: usize,
    len: usize,
    /// Counts nodes added at the end, from a secret start. Taking their heights from it spaces the
    /// towers evenly, which shortens a search by a third.
    appended: u32,
    /// The node of the latest insertion, or the head. Likes arrive roughly in order of time, so the next
    /// one mostly belongs there too.
    finger: u32,
}

impl Default for Skiplist {
    fn default() -> Self {
        Self {
            links: [Link::default(); MAX_HEIGHT][..].into(),
            parents: (1..=MAX_HEIGHT as u32).collect(),
            towers: [Tower::default(); MAX_HEIGHT][..].into(),
            prefixes: SharedVec::new(),
            nodes: Nodes([Node::default()].into_iter().collect()),
            unused: None,
            levels: 1,
            len: 0,
            appended: fastrand::u32(..),
            finger: HEAD,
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
            + self.parents.heap_bytes()
            + self.towers.heap_bytes()
            + self.prefixes.heap_bytes()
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

    /// Any text is fetched with the header, which says where it is.
    #[inline]
    fn first_member(&self, node: u32) -> Member<'_> {
        let Node { block, columns, .. } = &self.nodes[node];
        block.prefetch_item((*columns).into());
        Block::new(block).member(0)
    }

    /// Fetches where every search starts.
    #[inline(always)]
    pub fn prefetch_first_links(&self) {
        self.links.prefetch(self.levels);
    }

    /// Fetches a node's link, and those just before it.
    #[inline(always)]
    fn prefetch_nearest_links(&self, node: u32) {
        self.links.prefetch_item(node as usize);
        self.links.prefetch_item((node as usize).wrapping_sub(4));
    }

    /// Fetches the first steps of [`Self::rank_of`].
    #[inline(always)]
    pub fn prefetch_path(&self, node: u32) {
        self.towers.prefetch_item(node as usize);
        self.prefetch_nearest_links(node);
    }

    /// Fetches the first steps of counting an entry more or less in a node.
    #[inline(always)]
    pub fn prefetch_spans(&self, node: u32) {
        self.parents.prefetch_item(node as usize);
        self.prefetch_nearest_links(node);
    }

    /// Fetches the next steps of that.
    #[inline(always)]
    pub fn prefetch_upper_spans(&self, node: u32) {
        let parent = self.parents[node as usize] as usize;
        let grandparent = self.parents[parent] as usize;
        self.links.prefetch_item(parent);
        self.links.prefetch_item(grandparent);
        self.parents.prefetch_item(grandparent);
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

    /// The same for any number.
    #[inline(always)]
    pub fn prefetch_block_if_any(&self, node: u32) {
        if (1..self.arena_len()).contains(&(node as usize)) {
            self.prefetch_block(node);
        }
    }

    /// Fetches the rest of what an insertion will read, after the node and its spans.
    #[inline(always)]
    pub fn prefetch_destination(&self, node: u32) {
        self.prefetch_block(node);
        self.prefetch_upper_spans(node);
    }

    #[inline]
    pub fn next(&self, node: u32) -> Option<u32> {
        Some(self.links[node as usize].next).filter(|&next| next != HEAD)
    }

    #[inline]
    pub fn previous(&self, node: u32) -> Option<u32> {
        Some(self.nodes[node].previous).filter(|&previous| previous != HEAD)
    }

    /// The length of a node's block, without opening it.
    #[inline]
    pub fn span(&self, node: u32) -> usize {
        self.links[node as usize].span as usize
    }
}
