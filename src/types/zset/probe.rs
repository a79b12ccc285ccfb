//! Lookups in steps. Each step asks the CPU for what the next will read, so taking one step for
//! many lookups before the next lets their cache misses overlap.

use std::ops::Range;

use super::entry::Member;
use super::range::{End, Entries};
use super::set::SortedSetRef;
use super::skiplist::Descent;
use crate::memory::{WORTH_OVERLAPPING, Wanted, fetch_in_batches, prefetch_all};
use crate::table::Hash;
use crate::types::View;

/// A longer range spends little of its time on the way to its first block.
pub const SHORT_RANGE: usize = 256;
/// What is fetched of a packed set. The processor follows a longer search by itself.
const PACKED_BYTES: usize = 512;

/// The way to one member: its hash, and from the third step on, its node.
#[derive(Clone, Copy, Default)]
pub struct MemberProbe(pub u64);

impl MemberProbe {
    const STEPS: u8 = 4;
    pub const FINDS_NODE: u8 = 2;
    /// Stands for the node of a member that is missing.
    const MISSING: u64 = u64::MAX;

    #[inline(always)]
    pub fn new(member: Member) -> Self {
        Self(member.hash().0)
    }

    /// Returns whether there is a further step. The last leaves the member's block in `wanted`.
    #[inline(always)]
    pub fn step(&mut self, step: u8, set: SortedSetRef, wanted: &mut Wanted) -> bool {
        let set = match set {
            View::Large(set) => set,
            View::Packed(bytes) => {
                prefetch_all(&bytes[..bytes.len().min(PACKED_BYTES)]);
                return false;
            }
        };
        match step {
            0 => set.index().prefetch_directory(Hash(self.0)),
            1 => set.index().prefetch_bucket(Hash(self.0)),
            Self::FINDS_NODE => {
                let Some(node) = set.index().find(Hash(self.0), Some) else {
                    self.0 = Self::MISSING;
                    return false;
                };
                set.list().prefetch_node(node);
                self.0 = node.into();
            }
            _ if self.0 == Self::MISSING => {}
            _ => *wanted = set.list().want_block(self.0 as u32),
        }
        step + 1 < Self::STEPS
    }

    /// Takes each step for all of them before the next, and fetches their blocks.
    #[inline(always)]
    pub fn fetch_all(probes: &mut [Self], set: SortedSetRef) {
        for step in 0..Self::STEPS {
            for probe in &mut *probes {
                let mut block = Wanted::default();
                probe.step(step, set, &mut block);
                block.prefetch();
            }
        }
    }

    /// After all the steps, also fetches what finding the member's rank will read.
    #[inline(always)]
    pub fn prefetch_rank(self, set: SortedSetRef) {
        if let View::Large(set) = set
            && self.0 != Self::MISSING
        {
            set.list().prefetch_path(self.0 as u32);
        }
    }

    /// The same for moving or removing it.
    #[inline(always)]
    pub fn prefetch_spans(self, set: SortedSetRef) {
        if let View::Large(set) = set
            && self.0 != Self::MISSING
        {
            set.list().prefetch_spans(self.0 as u32);
        }
    }

    /// The member's score, after all the steps in a set that has not changed since.
    #[inline]
    pub fn score(self, set: SortedSetRef, member: Member) -> Option<f64> {
        match set {
            View::Large(_) if self.0 == Self::MISSING => None,
            _ => set.score(member.with_hint(self.0)),
        }
    }
}

impl SortedSetRef<'_> {
    /// Fetches the places of a command's members, if it has several.
    #[inline(always)]
    pub fn prefetch_all<'m>(self, members: impl ExactSizeIterator<Item = &'m [u8]>) {
        if let (View::Large(_), WORTH_OVERLAPPING..) = (self, members.len()) {
            let probes = members.map(|member| MemberProbe::new(Member::new(member)));
            fetch_in_batches(probes, |probes| MemberProbe::fetch_all(probes, self));
        }
    }
}

/// The way to the member at one end, which is about to be removed: its node, and then its hash.
#[derive(Clone, Copy)]
pub struct EndProbe(pub u64);

impl EndProbe {
    /// Returns whether there is a further step. It leaves the member's block in `wanted`.
    #[inline(always)]
    pub fn step(&mut self, step: u8, set: SortedSetRef, end: End, wanted: &mut Wanted) -> bool {
        let View::Large(set) = set else { return false };
        let list = set.list();
        match step {
            0 => list.prefetch_first_links(),
            1 => {
                let (node, _) = list.node_at(end.ranks(0..1, 0..list.len()).start);
                list.prefetch_node(node);
                list.prefetch_spans(node);
                self.0 = node.into();
            }
            2 => list.prefetch_block(self.0 as u32),
            3 => {
                let block = list.block(self.0 as u32);
                let hash = block.member(end.ranks(0..1, 0..block.len()).start).hash();
                set.index().prefetch_directory(hash);
                *wanted = block.want_text();
                self.0 = hash.0;
            }
            _ => set.index().prefetch_bucket(Hash(self.0)),
        }
        step < 4
    }
}

/// The way to a short range of ranks: its first node, and which of the entries from there on it has.
#[derive(Clone, Copy, Default)]
pub struct RangeProbe(pub u64);

impl RangeProbe {
    /// Begins the first step, which is a search. `None` if there is nothing worth fetching.
    #[inline]
    pub fn start(
        set: SortedSetRef<'_>,
        positions: Range<usize>,
        from: End,
    ) -> Option<(Self, Descent<'_>)> {
        let View::Large(set) = set else { return None };
        let list = set.list();
        let ranks = from.ranks(positions, 0..list.len());
        (1..=SHORT_RANGE).contains(&ranks.len()).then(|| {
            let descent = Descent::new(list, ranks.start);
            (Self((ranks.len() as u64) << 48), descent)
        })
    }

    /// Ends it, once the search has.
    #[inline]
    pub fn arrived(self, descent: &Descent) -> Self {
        let start = u64::from(descent.offset);
        Self(u64::from(descent.node) | start << 32 | (self.0 + (start << 48)))
    }

    /// The first node, and the range counted from the start of that.
    #[inline(always)]
    fn parts(self) -> (u32, Range<usize>) {
        let [start, end] = [32, 48].map(|shift| usize::from((self.0 >> shift) as u16));
        (self.0 as u32, start..end)
    }

    /// The range, if it has arrived, in a set that has not changed since.
    #[inline]
    pub fn entries(self, set: SortedSetRef<'_>, from: End) -> Option<Entries<'_>> {
        let (node, range) = self.parts();
        match set {
            View::Large(set) if !range.is_empty() => {
                Some(Entries::near(set.list(), node, range, from))
            }
            _ => None,
        }
    }

    /// Fetches the heads of the first two blocks, and then their entries. Returns whether there is
    /// a further step.
    #[inline]
    pub fn step(self, step: u8, set: SortedSetRef) -> bool {
        let View::Large(set) = set else { return false };
        let list = set.list();
        let fetch = |node: u32, entries: Range<usize>| match step {
            1 => list.prefetch_head(node),
            _ => list.block(node).prefetch_range(entries),
        };
        let (node, Range { start, end }) = self.parts();
        let len = list.span(node);
        fetch(node, start..end.min(len));
        if end > len
            && let Some(next) = list.next(node)
        {
            fetch(next, 0..(end - len).min(list.span(next)));
        }
        step == 1
    }
}
