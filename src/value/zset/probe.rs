//! Lookups in steps. Each step asks the CPU for what the next will read, so taking one step for
//! many lookups before the next lets their cache misses overlap.

use std::ops::Range;

use super::block::Block;
use super::entry::Member;
use super::{End, Form, SortedSet};
use crate::memory::prefetch;
use crate::table::Hash;

/// A longer range spends little of its time on the way to its first block.
const SHORT_RANGE: usize = 256;

/// The way to one member.
pub struct Probe<'a> {
    set: &'a SortedSet,
    member: Member<'a>,
    hash: Hash,
    /// Once fetched, the first block that may hold the member.
    block: Option<&'a Block>,
}

impl<'a> Probe<'a> {
    #[inline(always)]
    pub fn new(set: &'a SortedSet, member: Member<'a>) -> Self {
        let hash = member.hash();
        if let Form::Indexed(set) = &set.0 {
            set.index().prefetch(hash);
        }
        Self {
            set,
            member,
            hash,
            block: None,
        }
    }

    pub fn fetch_all(probes: &mut [Self]) {
        for probe in probes.iter_mut() {
            probe.block = match &probe.set.0 {
                Form::Packed(block) => Some(block),
                Form::Indexed(set) => {
                    let node = set.index().find(probe.hash).next();
                    match node {
                        Some(node) => prefetch(set.list().block(node)),
                        None => set.index().prefetch_to_insert(probe.hash),
                    }
                    node.map(|node| set.list().block(node))
                }
            };
        }
        for block in probes.iter().filter_map(|probe| probe.block) {
            block.prefetch();
        }
    }

    /// The member's score. The probe must have been fetched.
    #[inline]
    pub(super) fn score(&self) -> Option<f64> {
        let block = self.block?;
        match block.find(self.member) {
            Some(index) => Some(block.score(index)),
            None if self.set.is_packed() => None,
            None => self.set.score(self.member),
        }
    }
}

/// The way to a short range of a large set.
pub struct RangeProbe<'a> {
    /// The block of the first entry, and the next one if the range goes on.
    blocks: [Option<&'a Block>; 2],
}

impl<'a> RangeProbe<'a> {
    #[inline]
    pub fn new(set: &'a SortedSet, positions: Range<usize>, from: End) -> Option<Self> {
        let (Form::Indexed(set), 1..=SHORT_RANGE) = (&set.0, positions.len()) else {
            return None;
        };
        let list = set.list();
        let ranks = from.ranks(positions, 0..list.len());
        let (node, first) = list.node_at(ranks.start);
        let next = list
            .next(node)
            .filter(|_| ranks.end > first + list.span(node));
        let blocks = [Some(node), next].map(|node| node.map(|node| list.block(node)));
        blocks.iter().flatten().for_each(|&block| prefetch(block));
        Some(Self { blocks })
    }

    #[inline]
    pub fn fetch(&self) {
        self.blocks
            .iter()
            .flatten()
            .for_each(|block| block.prefetch());
    }
}
