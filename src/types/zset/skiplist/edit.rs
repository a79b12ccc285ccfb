//! Changing, adding and removing nodes, with their links and towers kept true.

use super::{HEAD, Link, MAX_HEIGHT, Node, Skiplist, Tower};
use crate::memory::SharedBytes;
use crate::types::zset::block::Block;

/// A list with fewer links is soon in the cache, blocks and all, and so keeps no prefixes.
const WORTH_PREFIXES: usize = 64;

impl Skiplist {
    /// Changes a node's block, which must keep its place in the order and at least one entry. `edit` returns
    /// whether the first of those may be another now, or have another score.
    #[inline(always)]
    pub fn edit(&mut self, number: u32, edit: impl FnOnce(&mut SharedBytes) -> bool) {
        let node = &mut self.nodes[number];
        let len_before = Block::new(&node.block).len();
        let has_new_start = edit(&mut node.block);
        node.note_columns();
        let growth = Block::new(&node.block).len().wrapping_sub(len_before);
        if growth != 0 {
            self.add_to_spans(number, 0, growth);
        }
        if has_new_start {
            self.announce_start(number);
        }
    }

    /// Gives a node's first score to the links that lead to it, and notes its first member's prefix.
    #[inline(never)]
    fn announce_start(&mut self, node: u32) {
        let score = self.block(node).score(0);
        let links = self.links.make_mut();
        let tower = self.towers[node as usize];
        let mut before = tower.back() as usize;
        for level in (0..tower.height()).rev() {
            while links[before + level].next != node {
                before = links[before + level].next as usize;
            }
            links[before + level].next_score = score;
        }
        self.note_prefix(node);
    }

    /// A search enters the first node whatever its prefix, which spares pops and trims the work.
    #[inline(always)]
    fn note_prefix(&mut self, node: u32) {
        if !self.prefixes.is_empty() && self.previous(node).is_some() {
            let prefix = self.block(node).member(0).prefix();
            self.prefixes.make_mut()[node as usize] = prefix;
        }
    }

    /// Accounts for `growth` more entries, which wraps for fewer, in one link and those above it.
    #[inline(always)]
    fn add_to_spans(&mut self, node: u32, level: usize, growth: usize) {
        let links = self.links.make_mut();
        let parents = &self.parents[..links.len()];
        let mut link = node as usize + level;
        for _ in level..self.levels {
            links[link].span = links[link].span.wrapping_add(growth as u32);
            link = parents[link] as usize;
        }
        self.len = self.len.wrapping_add(growth);
    }

    /// The last node, not after this one, that reaches above one of its levels.
    fn higher(&self, node: u32, level: usize) -> u32 {
        self.parents[node as usize + level] - (level as u32 + 1)
    }

    /// The entries from the start of one node to that of a later one. Both reach this level.
    fn distance(&self, mut from: u32, to: u32, level: usize) -> u32 {
        let mut distance = 0;
        while from != to {
            let link = self.links[from as usize + level];
            distance += link.span;
            from = link.next;
        }
        distance
    }

    /// Makes one of a node's upper links the parent of those that it passes over.
    fn adopt(&mut self, node: u32, level: usize) {
        let parent = node as usize + level;
        let parents = self.parents.make_mut();
        let mut child = node;
        loop {
            let link = child as usize + level - 1;
            parents[link] = parent as u32;
            child = self.links[link].next;
            if child == self.links[parent].next {
                return;
            }
        }
    }

    /// Adds a node after another, or after the head, and returns its number.
    pub fn insert_after(&mut self, previous: u32, block: SharedBytes) -> u32 {
        let height = self.draw_height(previous);
        for level in self.levels..height {
            self.links.make_mut()[level].span = self.len as u32;
        }
        self.levels = self.levels.max(height);

        let node = self.take_tower(height);
        let len = Block::new(&block).len();
        let score = Block::new(&block).score(0);
        let mut before = previous;
        let mut reach = self.span(previous) as u32;
        for level in 0..height {
            if let Some(below) = level.checked_sub(1) {
                before = self.higher(before, below);
                reach = self.distance(before, node, below);
            }
            let links = self.links.make_mut();
            let old = links[before as usize + level];
            links[before as usize + level] = Link {
                next_score: score,
                next: node,
                span: reach,
            };
            links[node as usize + level] = Link {
                span: old.span - reach + len as u32,
                ..old
            };
            self.link_back(node, level);
        }
        self.towers.make_mut()[node as usize] = Tower::new(before, height);
        (1..height).for_each(|level| self.adopt(node, level));
        let above = self.higher(before, height - 1);
        self.parents.make_mut()[node as usize + height - 1] = above + height as u32;
        self.add_to_spans(above, height, len);

        let mut new = Node {
            block,
            previous,
            columns: 0,
        };
        new.note_columns();
        self.nodes[node] = new;
        self.nodes[self.links[node as usize].next].previous = node;
        self.note_prefix(node);
        if self.prefixes.is_empty() && self.links.len() >= WORTH_PREFIXES {
            self.start_prefixes();
        }
        node
    }

    fn draw_height(&mut self, previous: u32) -> usize {
        let draw = if self.next(previous).is_none() {
            self.appended = self.appended.wrapping_add(1);
            self.appended
        } else {
            fastrand::u32(..)
        };
        (draw.trailing_zeros() as usize / 2 + 1).min(MAX_HEIGHT)
    }

    #[cold]
    fn start_prefixes(&mut self) {
        self.prefixes.resize(self.links.len(), 0);
        let mut node = HEAD;
        while let Some(next) = self.next(node) {
            node = next;
            self.note_prefix(node);
        }
    }

    /// Takes a node out, and returns its block.
    pub fn remove(&mut self, node: u32) -> SharedBytes {
        self.finger = HEAD;
        let Node {
            block, previous, ..
        } = std::mem::take(&mut self.nodes[node]);
        let height = self.towers[node as usize].height();
        let len = Block::new(&block).len();
        let mut before = previous;
        for level in 0..height {
            let links = self.links.make_mut();
            let link = links[node as usize + level];
            let old = &mut links[before as usize + level];
            *old = Link {
                span: old.span + link.span - len as u32,
                ..link
            };
            self.link_back(before, level);
            if level > 0 {
                self.adopt(before, level);
            }
            before = self.higher(before, level);
        }
        self.add_to_spans(before, height, len.wrapping_neg());
        let link = &mut self.links.make_mut()[node as usize];
        self.nodes[link.next].previous = previous;
        let unused = self.unused.get_or_insert_with(|| Box::new([HEAD; _]));
        link.next = std::mem::replace(&mut unused[height - 1], node);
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
        if let Some(unused) = &mut self.unused
            && let node = unused[height - 1]
            && node != HEAD
        {
            unused[height - 1] = self.links[node as usize].next;
            return node;
        }
        let node = self.links.len();
        assert!(
            node >> (u32::BITS - Tower::HEIGHT_BITS) == 0,
            "ranks run out first"
        );
        self.links.resize(node + height, Link::default());
        self.parents.resize(node + height, 0);
        self.towers.resize(node + height, Tower::default());
        if !self.prefixes.is_empty() {
            self.prefixes.resize(node + height, 0);
        }
        (0..height).for_each(|_| self.nodes.0.push(Node::default()));
        node as u32
    }
}
