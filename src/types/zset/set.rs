//! A sorted set in either of its forms.

use std::cell::LazyCell;
use std::ops::Range;

use foldhash::{HashSet, HashSetExt};
use triomphe::Arc;

use super::block::Block;
use super::block_edit;
use super::entry::{AsEntry, Cut, Entry, Member, Sought};
use super::indexed::{BLOCK_TEXT, Indexed};
use super::range::{End, Entries};
use super::sorting::sort_entries;
use crate::config::Packing;
use crate::memory::SharedBytes;
use crate::types::{Form, View};

/// A block counts its entries in 16 bits, and a much longer one would be slow to search.
const LONGEST_PACKED: usize = 16_384;

pub type SortedSet = Form<Indexed>;
pub type SortedSetRef<'a> = View<'a, Indexed>;

#[inline]
fn packs(len: usize, member: Member, packing: Packing) -> bool {
    /// No id or UUID is longer.
    const SHORT: usize = crate::text::UUID_TEXT;
    let is_short = packing.zset_value >= SHORT && !matches!(member, Member::Text(_));
    len <= packing.zset_entries.min(LONGEST_PACKED)
        && (is_short || member.text_len() <= packing.zset_value)
}

fn is_negative_zero(entry: Entry) -> bool {
    entry.score == 0.0 && entry.score.is_sign_negative()
}

/// Redis's packed form stores `-0` as `0`.
fn without_negative_zero(entry: Entry) -> Entry {
    Entry {
        score: entry.score + 0.0,
        ..entry
    }
}

/// A set that Redis would not pack stays one block while it can, since a skiplist takes nearly a kilobyte.
fn fits_one_block(len: usize, text_len: impl FnOnce() -> usize, packing: Packing) -> bool {
    len <= packing.zset_entries.min(LONGEST_PACKED) && text_len() <= BLOCK_TEXT
}

fn remove_packed(bytes: &mut SharedBytes, ranks: Range<usize>) {
    block_edit::remove(bytes, ranks);
    bytes.trim_if_long();
}

impl SortedSet {
    /// A set of entries that are in order and have distinct members. As in Redis, a score of -0
    /// becomes 0 on its way into a listpack.
    pub fn from_sorted<'a>(entries: &[impl AsEntry<'a>], packing: Packing) -> Self {
        let each = || entries.iter().map(|entry| entry.entry());
        match Self::from_sorted_exactly(entries, packing) {
            set if set.view().is_listpack() && each().any(is_negative_zero) => {
                let unsigned = each().map(without_negative_zero);
                Self::Packed(block_edit::build(&unsigned.collect::<Vec<_>>()))
            }
            set => set,
        }
    }

    /// The same, without first listing the entries of a large set.
    pub fn from_sorted_iter<'a>(
        entries: impl ExactSizeIterator<Item = Entry<'a>>,
        packing: Packing,
    ) -> Self {
        if entries.len() > packing.zset_entries {
            Self::large(Indexed::from_sorted(entries))
        } else {
            Self::from_sorted(&entries.collect::<Vec<_>>(), packing)
        }
    }

    /// A copy of a range, as if its entries were added one by one from that end. A `-0` then loses its
    /// sign if it comes before the copy outgrows the packed form.
    pub fn from_range_in_turn(
        source: SortedSetRef,
        ranks: Range<usize>,
        from: End,
        packing: Packing,
    ) -> Self {
        let packed_ranks = LazyCell::new(|| {
            let lengths = source.range(ranks.clone(), from).zip(1..);
            let packed = lengths.take_while(|&(entry, len)| packs(len, entry.member, packing));
            from.ranks(0..packed.count(), ranks.clone())
        });
        let ranked = source.range(ranks.clone(), End::Min).zip(ranks.clone());
        let entries = ranked.map(|(entry, rank)| {
            if is_negative_zero(entry) && packed_ranks.contains(&rank) {
                without_negative_zero(entry)
            } else {
                entry
            }
        });
        Self::from_sorted_iter(entries, packing)
    }

    pub(super) fn from_sorted_exactly<'a>(entries: &[impl AsEntry<'a>], packing: Packing) -> Self {
        let members = || entries.iter().map(|entry| entry.entry().member);
        let text_len = || members().map(Member::text_len).sum();
        if members().all(|member| packs(entries.len(), member, packing)) {
            Self::Packed(block_edit::build(entries))
        } else if fits_one_block(entries.len(), text_len, packing) {
            let mut block = block_edit::build(entries);
            block_edit::mark_outgrown(&mut block);
            Self::Packed(block)
        } else {
            Self::large(Indexed::from_sorted(entries.iter().copied()))
        }
    }

    /// A large set of entries in any order. Those whose member may have come before are returned
    /// with it, to be added in turn.
    pub fn from_unsorted<'a>(
        entries: impl ExactSizeIterator<Item = Entry<'a>>,
    ) -> (Self, Vec<Entry<'a>>) {
        let mut seen = HashSet::with_capacity(entries.len());
        let (mut firsts, repeats): (Vec<_>, _) =
            entries.partition(|entry| seen.insert(entry.member.hash()));
        sort_entries(&mut firsts);
        (
            Self::large(Indexed::from_sorted(firsts.into_iter())),
            repeats,
        )
    }

    /// Takes the large form ahead of so many additions, if they could lead there.
    #[inline]
    pub fn expect(&mut self, additions: usize, packing: Packing) {
        if additions > packing.zset_entries && matches!(self, Self::Packed(_)) {
            self.rebuild_large();
        }
    }

    #[cold]
    fn rebuild_large(&mut self) {
        *self = Self::large(Indexed::from_sorted(self.view().iter()));
    }

    /// Shows `decide` the member's score, and stores the one that it returns, if any.
    #[inline(always)]
    pub fn upsert<'m>(
        &mut self,
        member: impl Into<Sought<'m>>,
        packing: Packing,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) {
        let bytes = match self {
            Self::Large(set) => return Arc::make_mut(set).upsert(member.into(), decide),
            Self::Packed(bytes) => bytes,
        };
        let member = member.into().member;
        let block = Block::new(bytes);
        let found = block.find(member, None);
        let Some(score) = decide(found.map(|index| block.score(index))) else {
            return;
        };
        let mut is_outgrown = block.is_outgrown();
        let len = block.len() + 1;
        match found {
            Some(_) => {}
            None if !is_outgrown && packs(len, member, packing) => {}
            None if fits_one_block(len, || block.text_len() + member.text_len(), packing) => {
                is_outgrown = true
            }
            None => return self.unpack_and_add(Entry { score, member }),
        }
        let mut entry = Entry { score, member };
        if !is_outgrown {
            entry = without_negative_zero(entry);
        }
        match found {
            Some(index) => block_edit::rescore(bytes, index, entry),
            None => {
                let index = block.count_before(&entry);
                block_edit::insert(bytes, index, entry, None);
            }
        }
        if is_outgrown {
            block_edit::mark_outgrown(bytes);
        }
    }

    #[cold]
    fn unpack_and_add(&mut self, entry: Entry) {
        let mut entries: Vec<_> = self.view().iter().collect();
        entries.insert(
            entries.partition_point(|other| other.order(&entry).is_lt()),
            entry,
        );
        *self = Self::large(Indexed::from_sorted(entries.into_iter()));
    }

    pub fn remove(&mut self, member: Member) -> bool {
        match self {
            Self::Large(set) => {
                let is_removed = Arc::make_mut(set).remove(member);
                if is_removed && set.is_worth_rebuilding(0) {
                    self.rebuild_large();
                }
                is_removed
            }
            Self::Packed(bytes) => {
                let Some(index) = Block::new(bytes).find(member, None) else {
                    return false;
                };
                remove_packed(bytes, index..index + 1);
                true
            }
        }
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        match self {
            _ if ranks.is_empty() => {}
            Self::Packed(bytes) => remove_packed(bytes, ranks),
            Self::Large(set) if set.is_worth_rebuilding(ranks.len()) => self.rebuild_without(ranks),
            Self::Large(set) => Arc::make_mut(set).remove_ranks(ranks),
        }
    }

    #[cold]
    fn rebuild_without(&mut self, ranks: Range<usize>) {
        let set = self.view();
        let kept = [0..ranks.start, ranks.end..set.len()];
        let kept: Vec<_> = kept
            .into_iter()
            .flat_map(|ranks| set.range(ranks, End::Min))
            .collect();
        *self = Self::large(Indexed::from_sorted(kept.into_iter()));
    }
}

impl<'a> SortedSetRef<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => Block::new(bytes).len(),
            Self::Large(set) => set.list().len(),
        }
    }

    /// Whether Redis too would have it packed.
    pub(super) fn is_listpack(self) -> bool {
        matches!(self, Self::Packed(bytes) if !Block::new(bytes).is_outgrown())
    }

    #[inline]
    pub fn score<'m>(self, member: impl Into<Sought<'m>>) -> Option<f64> {
        match self {
            Self::Packed(_) => self.rank(member).map(|(_, score)| score),
            Self::Large(set) => set.score(member.into()),
        }
    }

    /// The member's rank and score.
    #[inline]
    pub fn rank<'m>(self, member: impl Into<Sought<'m>>) -> Option<(usize, f64)> {
        match self {
            Self::Packed(bytes) => {
                let block = Block::new(bytes);
                let index = block.find(member.into().member, None)?;
                Some((index, block.score(index)))
            }
            Self::Large(set) => set.rank(member.into()),
        }
    }

    /// How many entries lie before the cut.
    pub fn count_before(self, cut: &impl Cut) -> usize {
        match self {
            Self::Packed(bytes) => Block::new(bytes).count_before(cut),
            Self::Large(set) => set.count_before(cut),
        }
    }

    pub(super) fn has_only_ids(self) -> bool {
        match self {
            Self::Packed(bytes) => Block::new(bytes).has_only_ids(),
            Self::Large(set) => set.list().has_only_ids(),
        }
    }

    /// The ranks between two cuts, which is empty if they cross.
    pub fn ranks_between<C: Cut>(self, cuts @ [low, high]: &[C; 2]) -> Range<usize> {
        let Range { start, end } = match self {
            Self::Packed(_) => self.count_before(low)..self.count_before(high),
            Self::Large(set) => set.ranks_between(cuts),
        };
        start..end.max(start)
    }

    pub fn iter(self) -> Entries<'a> {
        self.range(0..self.len(), End::Min)
    }

    pub fn at(self, rank: usize) -> Entry<'a> {
        self.range(rank..rank + 1, End::Min)
            .next()
            .expect("the range has one rank")
    }

    /// The entries with these ranks, which must exist, starting `from` one end.
    #[inline]
    pub fn range(self, ranks: Range<usize>, from: End) -> Entries<'a> {
        self.range_with_hint(ranks, from, 0)
    }

    /// The same, given what a `RangeProbe` has left. Any hint is safe.
    #[inline]
    pub fn range_with_hint(self, ranks: Range<usize>, from: End, hint: u64) -> Entries<'a> {
        match self {
            Self::Packed(bytes) => Entries::of_block(Block::new(bytes), ranks, from),
            Self::Large(set) => Entries::of_list(set.list(), ranks, from, hint as u32),
        }
    }

    /// Visits about `count` entries from `cursor` on, and returns the next cursor if any remain.
    pub fn scan(self, cursor: u32, count: usize, visit: impl FnMut(Entry<'a>)) -> Option<u32> {
        match self {
            Self::Large(set) => set.scan(cursor, count, visit),
            Self::Packed(_) => {
                self.iter().for_each(visit);
                None
            }
        }
    }
}
