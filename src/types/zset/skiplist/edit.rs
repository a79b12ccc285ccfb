//! Changing, adding and removing nodes, with their links and towers kept true.

use std::ops::Range;

use super::{HEAD, Link, MAX_HEIGHT, Node, Path, Skiplist, Tower};
use crate::memory::SharedBytes;
use crate::types::zset::block::Block;

impl Skiplist {
    /// Changes a node's block, which must keep its place in the order and at least one entry.
    #[inline]
    pub fn edit(&mut self, path: &Path, edit: impl FnOnce(&mut SharedBytes)) {
        let growth = self.edit_node(path.node(), edit);
        self.add_to_spans(path, 0..self.levels, growth);
    }

    /// The same for an edit that keeps the block's length, and so needs no path.
    #[inline]
    pub fn reorder(&mut self, node: u32, edit: impl FnOnce(&mut SharedBytes)) {
        let growth = self.edit_node(node, edit);
        debug_assert_eq!(growth, 0);
    }

    /// Returns how many more entries the node has, which wraps for fewer.
    #[inline(always)]
    fn edit_node(&mut self, number: u32, edit: impl FnOnce(&mut SharedBytes)) -> usize {
        let node = &mut self.nodes[number];
        let block = Block::new(&node.block);
        let (len_before, score_before) = (block.len(), block.score(0));
        edit(&mut node.block);
        node.note_columns();
        let block = Block::new(&node.block);
        let score = block.score(0);
        let growth = block.len().wrapping_sub(len_before);
        if score != score_before {
            self.announce_score(number, score);
        }
        growth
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
