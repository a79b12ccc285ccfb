//! A large set: the skiplist, and a hash table that says which node holds each member.
//!
//! The table stores no members and no scores, so each is stored once. In return, whatever moves
//! entries between nodes must tell the table.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::block::Block;
use super::block_edit;
use super::entry::{AsEntry, Cut, Entry, Member, Sought};
use super::skiplist::{HEAD, Skiplist};
use crate::table::{Hash, Listed, NodeIndex};

/// A fuller block splits.
pub const BLOCK_ENTRIES: usize = 92;
/// So does a block with more text, to bound the bytes that one insertion moves.
pub const BLOCK_TEXT: usize = 4096;
/// A block that was filled in order is left with so many entries, and as many more as its allocation has room for.
const FILLED: usize = 80;
/// Entries that arrive in order land among this many at one end, ties being in any order.
const FRONTIER: usize = 8;
/// A list with fewer entries is soon in the cache.
pub const LONG_LIST: usize = 64 * BLOCK_ENTRIES;

#[derive(Clone)]
pub struct Indexed {
    list: Skiplist,
    index: NodeIndex,
    /// The most entries that it has had before a removal.
    peak: usize,
}

/// Where an entry lies.
#[derive(Clone, Copy)]
struct Place<'a> {
    node: u32,
    block: Block<'a>,
    index: usize,
}

impl<'a> Place<'a> {
    #[inline(always)]
    fn within(node: u32, block: Block<'a>, member: Member, hash: Option<Hash>) -> Option<Self> {
        let index = block.find(member, hash)?;
        Some(Self { node, block, index })
    }

    #[inline(always)]
    fn score(self) -> f64 {
        self.block.score(self.index)
    }
}

/// Takes some of a node's members out of the table.
fn unlist(index: &mut NodeIndex, node: u32, block: Block, part: Range<usize>) {
    let hashes = || part.clone().map(|at| block.member(at).hash());
    hashes().for_each(|hash| index.prefetch_bucket(hash));
    hashes().for_each(|hash| index.remove(hash, node));
}

impl Indexed {
    pub fn from_sorted<'a, E: AsEntry<'a>>(entries: impl ExactSizeIterator<Item = E>) -> Self {
        let mut list = Skiplist::default();
        let mut members = Vec::with_capacity(entries.len());
        let mut node = HEAD;
        let mut add_block = |batch: &[E]| {
            node = list.insert_after(node, block_edit::build(batch));
            members.extend(
                batch
                    .iter()
                    .map(|entry| Listed::new(entry.entry().member.hash(), node)),
            );
        };
        let mut batch = ArrayVec::<_, FILLED>::new();
        let mut text = 0;
        for entry in entries {
            batch.push(entry);
            let member = entry.entry().member;
            if !matches!(member, Member::Id(_)) {
                text += member.text_len();
            }
            if batch.is_full() || text >= BLOCK_TEXT {
                add_block(&batch);
                batch.clear();
                text = 0;
            }
        }
        if !batch.is_empty() {
            add_block(&batch);
        }
        Self {
            index: NodeIndex::build(&members, list.arena_len()),
            list,
            peak: 0,
        }
    }

    #[inline]
    pub fn list(&self) -> &Skiplist {
        &self.list
    }

    #[inline]
    pub fn index(&self) -> &NodeIndex {
        &self.index
    }

    pub fn heap_bytes(&self) -> usize {
        self.list.heap_bytes() + self.index.heap_bytes()
    }

    pub fn defragment(&mut self, allocations: Range<usize>) -> bool {
        self.list.defragment(allocations.clone()) | self.index.defragment(allocations)
    }

    #[inline(always)]
    fn find(&self, hash: Hash, member: Member) -> Option<Place<'_>> {
        self.index.find(
            hash,
            #[inline(always)]
            |node| Place::within(node, self.list.block(node), member, Some(hash)),
        )
    }

    /// Looks in the node of the hint first, which takes no table, and for an id no hash.
    #[inline(always)]
    fn find_sought(&self, sought: Sought, hash: Option<Hash>) -> Option<Place<'_>> {
        let member = sought.member;
        if let Ok(node @ 1..) = u32::try_from(sought.hint)
            && let Some(place) = Place::within(node, self.list.block_if_any(node), member, hash)
        {
            return Some(place);
        }
        self.find(hash.unwrap_or_else(|| member.hash()), member)
    }

    /// The place where a member has last been seen, if it is still there.
    #[inline(always)]
    fn find_again(&self, sought: Sought) -> Option<Place<'_>> {
        let (node, index) = (sought.hint as u32, usize::from(sought.index?));
        let block = self.list.block_if_any(node);
        (index < block.len() && block.member(index) == sought.member).then_some(Place {
            node,
            block,
            index,
        })
    }

    #[inline(always)]
    pub fn score(&self, sought: Sought) -> Option<f64> {
        self.find_sought(sought, None).map(Place::score)
    }

    #[inline]
    pub fn rank(&self, sought: Sought) -> Option<(usize, f64)> {
        let place = self.find_sought(sought, None)?;
        Some((self.list.rank_of(place.node) + place.index, place.score()))
    }

    pub fn count_before(&self, cut: &impl Cut) -> usize {
        let (node, rank) = self.list.seek(cut);
        rank + self.count_within(node, cut)
    }

    /// The ranks between two cuts, of which there are none if those cross. A short range takes only one search.
    pub fn ranks_between<C: Cut>(&self, [low, high]: &[C; 2]) -> Range<usize> {
        let (node, rank) = self.list.seek(low);
        let start = rank + self.count_within(node, low);
        if self.list.is_next_before(node, high) {
            return start..self.count_before(high);
        }
        start..rank + self.list.block(node).count_before(high)
    }

    /// How many of a node's entries lie before the cut.
    #[inline]
    fn count_within(&self, node: u32, cut: &impl Cut) -> usize {
        let block = self.list.block(node);
        // A search among the members would wait for one line of their text after another.
        if cut.score().is_none() && self.list.len() >= LONG_LIST && block.text_len() <= BLOCK_TEXT {
            block.want_text().prefetch();
        }
        block.count_before(cut)
    }

    /// The score that `decide` would give a member, if its new place takes a search. Notes its present place.
    #[inline(always)]
    pub fn distant_score(
        &self,
        sought: &mut Sought,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let found = self.find_sought(*sought, None);
        sought.index = found.map(|place| place.index as u8);
        let score = decide(found.map(Place::score))?;
        let is_near = match found {
            Some(place) => self.list.encloses(place.node, score),
            None => self.list.at_finger(score).is_some(),
        };
        (!is_near).then_some(score)
    }

    #[inline(always)]
    pub fn point_at(&mut self, node: u32) {
        self.list.point_at(node);
    }

    #[inline]
    pub fn upsert(&mut self, sought: Sought, decide: impl FnOnce(Option<f64>) -> Option<f64>) {
        let member = sought.member;
        let hash = member.hash();
        let found = match self.find_again(sought) {
            None => self.find_sought(sought, Some(hash)),
            found => found,
        };
        let Some(score) = decide(found.map(Place::score)) else {
            return;
        };
        let entry = Entry { score, member };
        match found {
            None => {
                let node = self.list.at_finger(score);
                let node = node.unwrap_or_else(|| self.list.move_finger(&entry));
                self.insert(hash, entry, node, None);
            }
            Some(Place { node, index, .. }) if self.list.encloses(node, score) => {
                self.list.edit(node, |block| {
                    block_edit::rescore(block, index, entry);
                    index == 0
                });
            }
            Some(Place { node, index, .. }) => self.move_member(hash, entry, node, index),
        }
    }

    /// Takes a member from its place in a node to that of its new entry. Fetching the one overlaps with leaving
    /// the other.
    #[inline]
    fn move_member(&mut self, hash: Hash, entry: Entry, node: u32, index: usize) {
        self.list.prefetch_upper_spans(node);
        let listed_at = if let Some(destination) = self.list.at_finger(entry.score) {
            self.index.relocate(hash, node, destination);
            destination
        } else {
            let destination = self.list.move_finger(&entry);
            self.list.prefetch_node(destination);
            self.list.prefetch_spans(destination);
            self.index.relocate(hash, node, destination);
            self.list.prefetch_destination(destination);
            destination
        };
        let destination = match self.cut_out(node, index..index + 1) {
            true => self.list.move_finger(&entry),
            false => listed_at,
        };
        self.insert(hash, entry, destination, Some(listed_at));
    }

    /// Adds an entry that belongs in a node. The table already lists it under `indexed_at`, if given.
    fn insert(&mut self, hash: Hash, entry: Entry, mut node: u32, indexed_at: Option<u32>) {
        let mut index = 0;
        let mut is_overfull = false;
        if self.list.len() == 0 || self.needs_own_node(node, entry) {
            node = self.add_node(node, entry);
        } else {
            self.list.edit(node, |block| {
                index = Block::new(block).count_before(&entry);
                block_edit::insert(block, index, entry, Some(hash));
                let block = Block::new(block);
                is_overfull = block.len() > BLOCK_ENTRIES || block.text_len() > BLOCK_TEXT;
                index == 0
            });
        }
        match indexed_at {
            None => self.index.insert(hash, node),
            Some(old) if old != node => self.index.relocate(hash, old, node),
            Some(_) => {}
        }
        if is_overfull {
            self.split(node, index);
        }
    }

    /// Whether a long member comes after all of a node's, and would only be split from them again.
    #[inline(always)]
    fn needs_own_node(&self, node: u32, entry: Entry) -> bool {
        match entry.member {
            Member::Text(text) if text.len() > BLOCK_TEXT / 2 => {
                let block = self.list.block(node);
                block.text_len() + text.len() > BLOCK_TEXT
                    && block.count_before(&entry) == block.len()
            }
            _ => false,
        }
    }

    #[cold]
    fn add_node(&mut self, after: u32, entry: Entry) -> u32 {
        let node = self.list.insert_after(after, block_edit::build(&[entry]));
        self.index.allow_nodes(self.list.arena_len());
        node
    }

    /// Splits a block after an insertion at `inserted`. At either end of the set the split is
    /// uneven, so that entries arriving in order leave full blocks behind.
    #[cold]
    fn split(&mut self, node: u32, inserted: usize) {
        let block = self.list.block(node);
        let len = block.len();
        let edge = FRONTIER.min(len / 2);
        let at = match (self.list.previous(node), self.list.next(node)) {
            (_, None) if inserted >= len - edge => (len - edge).min(block.room_with(FILLED)),
            (None, _) if inserted < edge => edge,
            _ => len / 2,
        };
        // Fetching the table's slots overlaps with building the halves.
        let moved: Vec<Hash> = (at..len).map(|index| block.member(index).hash()).collect();
        moved
            .iter()
            .for_each(|&hash| self.index.prefetch_directory(hash));
        let low = block_edit::part(block, 0..at);
        moved
            .iter()
            .for_each(|&hash| self.index.prefetch_bucket(hash));
        let mut high = block_edit::part(block, at..len);
        // In a long list, room for the next entries wastes little and spares a copy for every few.
        if at > len / 2 && self.list.len() >= LONG_LIST {
            high.reserve(low.len());
        }
        self.list.edit(node, |block| {
            *block = low;
            false
        });
        let new = self.list.insert_after(node, high);
        self.index.allow_nodes(self.list.arena_len());
        moved
            .iter()
            .for_each(|&hash| self.index.relocate(hash, node, new));
    }

    /// Whether a new set of what is left after so many removals is quicker to make, or far smaller.
    /// Nodes keep their numbers, so the towers and the table keep room for all that there have been.
    #[inline]
    pub fn is_worth_rebuilding(&self, removals: usize) -> bool {
        /// Building this many takes about a millisecond.
        const QUICK_TO_BUILD: usize = 32 * 1024;
        let left = self.list.len() - removals;
        left <= removals / 8 || left < QUICK_TO_BUILD.min(self.peak / 16)
    }

    pub fn remove(&mut self, member: Member) -> bool {
        self.peak = self.peak.max(self.list.len());
        let hash = member.hash();
        let Some(Place { node, index, .. }) = self.find(hash, member) else {
            return false;
        };
        self.index.remove(hash, node);
        self.cut_out(node, index..index + 1);
        true
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        self.peak = self.peak.max(self.list.len());
        // One pass over the table costs about as much as looking up an eighth of it.
        let sweep = ranks.len() > self.list.len() / 8;
        let mut is_kept = vec![true; if sweep { self.list.arena_len() } else { 0 }];
        let mut left = ranks.len();
        while left > 0 {
            let (node, rank) = self.list.node_at(ranks.start);
            let block = self.list.block(node);
            let first = ranks.start - rank;
            let part = first..block.len().min(first + left);
            if part.len() < block.len() {
                left -= part.len();
                unlist(&mut self.index, node, block, part.clone());
                self.cut_out(node, part);
                continue;
            }
            // Whole blocks follow one another, and so need no further search.
            let before = self.list.previous(node).unwrap_or(HEAD);
            while let Some(node) = self.list.next(before)
                && self.list.span(node) <= left
            {
                if let Some(next) = self.list.next(node) {
                    self.list.prefetch_head(next);
                }
                let removed = self.list.remove(node);
                let block = Block::new(&removed);
                left -= block.len();
                if sweep {
                    is_kept[node as usize] = false;
                } else {
                    unlist(&mut self.index, node, block, 0..block.len());
                }
            }
        }
        if sweep {
            self.index.retain(&is_kept);
        }
    }

    /// Takes entries out of the list, and merges what little may remain with a neighbour.
    /// Returns whether a node has gone.
    #[inline]
    fn cut_out(&mut self, node: u32, range: Range<usize>) -> bool {
        let left = self.list.span(node) - range.len();
        if left == 0 {
            self.list.remove(node);
            return true;
        }
        let is_first = range.start == 0;
        self.list.edit(node, |block| {
            block_edit::remove(block, range);
            block.trim();
            is_first
        });
        left < BLOCK_ENTRIES / 3 && self.join_neighbour(node)
    }

    /// Returns whether one had room.
    #[inline(never)]
    fn join_neighbour(&mut self, node: u32) -> bool {
        let block = self.list.block(node);
        let has_room = |&other: &u32| {
            let other = self.list.block(other);
            block.len() + other.len() <= BLOCK_ENTRIES * 3 / 4
                && block.text_len() + other.text_len() <= BLOCK_TEXT * 3 / 4
        };
        if let Some(previous) = self.list.previous(node).filter(has_room) {
            self.absorb(previous, node);
        } else if let Some(next) = self.list.next(node).filter(has_room) {
            self.absorb(node, next);
        } else {
            return false;
        }
        true
    }

    #[cold]
    fn absorb(&mut self, node: u32, next: u32) {
        let high = self.list.remove(next);
        let high = Block::new(&high);
        let hashes = || (0..high.len()).map(|index| high.member(index).hash());
        hashes().for_each(|hash| self.index.prefetch_bucket(hash));
        hashes().for_each(|hash| self.index.relocate(hash, next, node));
        self.list.edit(node, |buffer| {
            let low = Block::new(buffer);
            let entries: Vec<Entry> = low
                .entries(0..low.len())
                .chain(high.entries(0..high.len()))
                .collect();
            *buffer = block_edit::build(&entries);
            false
        });
    }

    pub fn scan<'a>(
        &'a self,
        cursor: u32,
        count: usize,
        mut visit: impl FnMut(Entry<'a>),
    ) -> Option<u32> {
        /// Blocks lie anywhere, so each is fetched this many turns early.
        const AHEAD: usize = 3;
        let mut found = Vec::new();
        let next = self.index.scan(cursor, count, |node, test, members| {
            self.list.prefetch_node(node);
            found.push((node, test, members));
        });
        for (turn, &(node, test, members)) in found.iter().enumerate() {
            if let Some(&(later, ..)) = found.get(turn + AHEAD) {
                self.list.prefetch_block(later);
            }
            self.list
                .block(node)
                .visit_matching(test, members, &mut visit);
        }
        next
    }
}
