//! Entries on their way into a new set.

use super::entry::{AsEntry, Entry, Member};
use super::set::{SortedSet, SortedSetRef};
use super::sorting::sort_entries;
use crate::config::Packing;
use crate::table::{BATCH, Hash, has_repeats};

/// A member as a list of entries keeps it. A bare id takes a third of the room of a [`Member`].
pub trait Kept<'a>: Copy + Eq {
    fn new(member: Member<'a>) -> Self;

    fn member(self) -> Member<'a>;
}

impl<'a> Kept<'a> for Member<'a> {
    #[inline(always)]
    fn new(member: Self) -> Self {
        member
    }

    #[inline(always)]
    fn member(self) -> Self {
        self
    }
}

impl<'a> Kept<'a> for u64 {
    #[inline(always)]
    fn new(member: Member) -> Self {
        match member {
            Member::Id(id) => id,
            _ => unreachable!("the inputs have only ids"),
        }
    }

    #[inline(always)]
    fn member(self) -> Member<'a> {
        Member::Id(self)
    }
}

#[derive(Clone, Copy)]
pub struct Scored<K> {
    pub score: f64,
    pub kept: K,
}

impl<'a, K: Kept<'a>> AsEntry<'a> for Scored<K> {
    #[inline(always)]
    fn entry(self) -> Entry<'a> {
        Entry {
            score: self.score,
            member: self.kept.member(),
        }
    }
}

impl<'a, K: Kept<'a>> Scored<K> {
    #[inline(always)]
    pub fn new(Entry { score, member }: Entry<'a>) -> Self {
        Self {
            score,
            kept: K::new(member),
        }
    }

    #[inline(always)]
    pub fn hash(&self) -> Hash {
        self.kept.member().hash()
    }
}

/// Shows `visit` the entries of a set, some at a time.
#[inline(always)]
pub fn in_batches<'a, K: Kept<'a>>(set: SortedSetRef<'a>, mut visit: impl FnMut(&[Scored<K>])) {
    let mut entries = Vec::new();
    set.iter().for_each_block(|block, range| {
        entries.clear();
        block.append_to(&mut entries, range, Scored::new);
        entries.chunks(BATCH).for_each(&mut visit);
    });
}

/// Bare ids, for as long as there is no other member.
pub enum Gathered<'a> {
    Ids(Vec<Scored<u64>>),
    Members(Vec<Scored<Member<'a>>>),
}

impl<'a> Gathered<'a> {
    pub(super) fn with_capacity(len: usize) -> Self {
        Self::Ids(Vec::with_capacity(len))
    }

    #[inline(always)]
    pub(super) fn push(&mut self, entry: Entry<'a>) {
        match (&mut *self, entry.member) {
            (Self::Ids(ids), Member::Id(_)) => ids.push(Scored::new(entry)),
            (Self::Members(members), _) => members.push(Scored::new(entry)),
            (Self::Ids(ids), _) => {
                let mut members = Vec::with_capacity(ids.capacity());
                members.extend(ids.iter().map(|id| Scored::new(id.entry())));
                members.push(Scored::new(entry));
                *self = Self::Members(members);
            }
        }
    }

    pub(super) fn sorted(mut self) -> Self {
        match &mut self {
            Self::Ids(ids) => sort_entries(ids),
            Self::Members(members) => sort_entries(members),
        }
        self
    }

    /// The set of entries that are in order.
    pub fn to_set(&self, packing: Packing) -> SortedSet {
        match self {
            Self::Ids(ids) => SortedSet::from_sorted(ids, packing),
            Self::Members(members) => SortedSet::from_sorted(members, packing),
        }
    }

    /// The set of entries from a file, unless a member repeats or a score is not a number.
    pub(super) fn into_checked_set(self, zero: Zero, packing: Packing) -> Option<SortedSet> {
        match self {
            Self::Ids(ids) => checked_set(ids, zero, packing),
            Self::Members(members) => checked_set(members, zero, packing),
        }
    }

    pub(super) fn into_members(self) -> Vec<Scored<Member<'a>>> {
        match self {
            Self::Ids(ids) => ids.iter().map(|id| Scored::new(id.entry())).collect(),
            Self::Members(members) => members,
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Ids(ids) => ids.len(),
            Self::Members(members) => members.len(),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Entry<'a>> {
        (0..self.len()).map(
            #[inline(always)]
            |index| match self {
                Self::Ids(ids) => ids[index].entry(),
                Self::Members(members) => members[index].entry(),
            },
        )
    }
}

impl<'a> Extend<Entry<'a>> for Gathered<'a> {
    #[inline]
    fn extend<I: IntoIterator<Item = Entry<'a>>>(&mut self, entries: I) {
        entries.into_iter().for_each(|entry| self.push(entry));
    }
}

impl<'a> FromIterator<Entry<'a>> for Gathered<'a> {
    fn from_iter<I: IntoIterator<Item = Entry<'a>>>(entries: I) -> Self {
        let mut gathered = Self::with_capacity(0);
        gathered.extend(entries);
        gathered
    }
}

/// What a packed set makes of a score of -0.
#[derive(Clone, Copy)]
pub(super) enum Zero {
    KeepsSign,
    LosesSign,
}

fn checked_set<'a, K: Kept<'a>>(
    mut entries: Vec<Scored<K>>,
    zero: Zero,
    packing: Packing,
) -> Option<SortedSet> {
    if entries.iter().any(|entry| entry.score.is_nan())
        || has_repeats(&entries, Scored::hash, |a, b| a.kept == b.kept)
    {
        return None;
    }
    // Redis writes a large set from the top down.
    if let [first, .., last] = entries[..]
        && last.entry().precedes(&first.entry())
    {
        entries.reverse();
    }
    sort_entries(&mut entries);
    Some(match zero {
        Zero::KeepsSign => SortedSet::from_sorted_exactly(&entries, packing),
        Zero::LosesSign => SortedSet::from_sorted(&entries, packing),
    })
}
