//! The inputs of a union, an intersection or a difference, where a set counts as a sorted set whose
//! scores are all 1.

use std::cell::OnceCell;
use std::ops::ControlFlow;

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::entry::{Cut, Entry, Member, ScoreCut};
use super::gathered::{Gathered, Kept, Scored, in_batches};
use super::probe::MemberProbe;
use super::range::End;
use super::set::{SortedSet, SortedSetRef};
use crate::memory::LOOKUPS;
use crate::table::BATCH;
use crate::types::set::{Set, SetRef};
use crate::types::{Element, Type, Value, WrongType};

/// Lookups in flight at a time. Their blocks still fit the nearest cache.
pub(super) const PROBES: usize = 32;
const PLAIN_SCORE: f64 = 1.0;

pub enum Source {
    Sorted(SortedSet),
    /// With the text of its negative integers, once that has been needed.
    Plain(Set, OnceCell<Vec<Vec<u8>>>),
}

/// `None` for a negative integer, which a sorted set keeps as text.
#[inline(always)]
fn as_member(element: Element<'_>) -> Option<Member<'_>> {
    match element {
        Element::Integer(integer) => integer.try_into().ok().map(Member::Id),
        Element::Uuid(uuid) => Some(Member::Uuid(uuid)),
        Element::Text(text) => Some(Member::new(text)),
    }
}

#[inline]
fn with_member<R>(element: Element, visit: impl FnOnce(Member) -> R) -> R {
    match as_member(element) {
        Some(member) => visit(member),
        None => element.with_text(|text| visit(Member::Text(text))),
    }
}

/// `None` for a number so large that a set keeps it as text.
#[inline(always)]
fn as_element(member: Member<'_>) -> Option<Element<'_>> {
    match member {
        Member::Id(id) => id.try_into().ok().map(Element::Integer),
        Member::Uuid(uuid) => Some(Element::Uuid(uuid)),
        Member::Text(text @ [b'-', ..]) => Some(Element::new(text)),
        Member::Text(text) => Some(Element::Text(text)),
    }
}

#[inline]
fn has_member(set: SetRef, member: Member) -> bool {
    match as_element(member) {
        Some(element) => set.contains(element),
        None => set.contains(Element::Text(&member.to_vec())),
    }
}

/// A bit for each of up to [`LOOKUPS`] entries whose member a set has.
#[inline]
fn find_members(set: SetRef, entries: &[Entry]) -> u64 {
    let members = entries.iter().map(|entry| entry.member);
    let elements: ArrayVec<_, LOOKUPS> = members.clone().map_while(as_element).collect();
    if elements.len() == entries.len() {
        return set.find_all(&elements);
    }
    members.rfold(0, |found, member| {
        found << 1 | u64::from(has_member(set, member))
    })
}

impl Source {
    pub fn new(value: Option<Value>) -> Result<Self, WrongType> {
        match value {
            None => Ok(Self::Sorted(SortedSet::default())),
            Some(value) if value.view().kind() == Type::Set => {
                Ok(Self::Plain(value.try_into()?, OnceCell::new()))
            }
            Some(value) => value.try_into().map(Self::Sorted),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Sorted(set) => set.view().len(),
            Self::Plain(set, _) => set.view().len(),
        }
    }

    /// Visits the members whose scores lie between two cuts.
    pub fn try_for_each_between<E>(
        &self,
        cuts: &[ScoreCut; 2],
        mut visit: impl FnMut(Member) -> Result<(), E>,
    ) -> Result<(), E> {
        let [is_below, is_within] = cuts.map(|cut| cut.follows(PLAIN_SCORE, || Member::Id(0)));
        match self {
            Self::Sorted(set) => {
                let ranks = set.view().ranks_between(cuts);
                set.view()
                    .range(ranks, End::Min)
                    .try_for_each(|entry| visit(entry.member))
            }
            Self::Plain(..) if is_below || !is_within => Ok(()),
            Self::Plain(set, _) => set
                .view()
                .iter()
                .try_for_each(|element| with_member(element, &mut visit)),
        }
    }

    /// A sorted set gives its highest first. With times as scores, those are the likeliest to be shared.
    fn try_for_each_member<B>(
        &self,
        mut visit: impl FnMut(Member) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match self {
            Self::Sorted(set) => set
                .view()
                .range(0..self.len(), End::Max)
                .try_for_each(|entry| visit(entry.member)),
            Self::Plain(set, _) => set
                .view()
                .scattered()
                .try_for_each(|element| with_member(element, &mut visit)),
        }
    }

    pub(super) fn has_only_ids(&self) -> bool {
        match self {
            Self::Sorted(set) => set.view().has_only_ids(),
            Self::Plain(set, _) => set.view().has_only_ids(),
        }
    }

    /// Shows `visit` its entries, some at a time. Only those of a sorted set are in order.
    #[inline(always)]
    pub(super) fn in_batches<'a, K: Kept<'a>>(&'a self, mut visit: impl FnMut(&[Scored<K>])) {
        let (set, texts) = match self {
            Self::Sorted(set) => return in_batches(set.view(), visit),
            Self::Plain(set, texts) => (set.view(), texts),
        };
        let mut batch = ArrayVec::<_, BATCH>::new();
        let mut push = |member| {
            if batch.is_full() {
                visit(&batch);
                batch.clear();
            }
            let score = PLAIN_SCORE;
            batch.push(Scored::new(Entry { score, member }));
        };
        let mut negatives = Vec::new();
        set.iter().for_each(|element| match as_member(element) {
            Some(member) => push(member),
            None => negatives.push(element.to_vec()),
        });
        for text in texts.get_or_init(|| negatives) {
            push(Member::Text(text));
        }
        visit(&batch);
    }

    /// Its entries in the same order.
    pub(super) fn gather(&self) -> Gathered<'_> {
        fn all<'a, K: Kept<'a>>(source: &'a Source) -> Vec<Scored<K>> {
            let mut entries = Vec::with_capacity(source.len());
            source.in_batches(|batch| entries.extend_from_slice(batch));
            entries
        }
        if self.has_only_ids() {
            Gathered::Ids(all(self))
        } else {
            Gathered::Members(all(self))
        }
    }

    /// Looks a batch up. From an entry's score and its score here, `merge` makes its new score or drops it.
    #[inline(always)]
    pub(super) fn sift(
        &self,
        batch: &mut ArrayVec<Entry, PROBES>,
        merge: impl Fn(f64, Option<f64>) -> Option<f64>,
    ) {
        let mut probes = ArrayVec::<_, PROBES>::new();
        let mut in_plain = 0;
        match self {
            Self::Sorted(set) => {
                probes.extend(batch.iter().map(|entry| MemberProbe::new(entry.member)));
                MemberProbe::fetch_all(&mut probes, set.view());
            }
            Self::Plain(set, _) => {
                for entries in batch.chunks(LOOKUPS).rev() {
                    in_plain = in_plain << LOOKUPS | find_members(set.view(), entries);
                }
            }
        }
        let mut kept = 0;
        for at in 0..batch.len() {
            let Entry { score, member } = batch[at];
            let found = match self {
                Self::Sorted(set) => probes[at].score(set.view(), member),
                Self::Plain(..) => (in_plain >> at & 1 == 1).then_some(PLAIN_SCORE),
            };
            // Writing every entry spares a branch that is often hard to guess.
            let merged = merge(score, found);
            let score = merged.unwrap_or(score);
            batch[kept] = Entry { score, member };
            kept += usize::from(merged.is_some());
        }
        batch.truncate(kept);
    }

    #[inline]
    fn contains(&self, member: Member) -> bool {
        match self {
            Self::Sorted(set) => set.view().score(member).is_some(),
            Self::Plain(set, _) => has_member(set.view(), member),
        }
    }

    fn is_clone_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Sorted(own), Self::Sorted(other)) => own.view().is(other.view()),
            (Self::Plain(own, _), Self::Plain(other, _)) => own.view().is(other.view()),
            _ => false,
        }
    }

    pub fn as_plain(&self) -> Option<SetRef<'_>> {
        match self {
            Self::Sorted(_) => None,
            Self::Plain(set, _) => Some(set.view()),
        }
    }

    pub fn as_sorted(&self) -> Option<SortedSetRef<'_>> {
        match self {
            Self::Sorted(set) => Some(set.view()),
            Self::Plain(..) => None,
        }
    }
}

/// The size of the intersection, or `limit` if that is less, by looking up one member at a time.
/// `None` if that takes more than `lookups`.
pub fn count_one_by_one(sources: &[&Source], limit: usize, mut lookups: usize) -> Option<usize> {
    let mut sources = SmallVec::<[_; 8]>::from_slice(sources);
    sources.sort_by_key(|source| source.len());
    sources.dedup_by(|a, b| a.is_clone_of(b));
    let mut count = 0;
    let outcome = sources[0].try_for_each_member(|member| {
        if lookups == 0 {
            return ControlFlow::Break(None);
        }
        lookups -= 1;
        count += usize::from(sources[1..].iter().all(|other| other.contains(member)));
        if count == limit {
            return ControlFlow::Break(Some(count));
        }
        ControlFlow::Continue(())
    });
    outcome.break_value().unwrap_or(Some(count))
}
