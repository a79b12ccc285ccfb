//! The inputs of a union, an intersection or a difference, where a set counts as a sorted set whose
//! scores are all 1.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use crate::config::Packing;
use crate::types::set::{Set, SetRef};
use crate::types::zset::{Cut, End, Entry, Member, MemberText, ScoreCut, SortedSet};
use crate::types::{Element, Type, Value, WrongType};

pub enum Source {
    Sorted(SortedSet),
    Plain(Set),
}

impl Source {
    pub fn new(value: Option<Value>) -> Result<Self, WrongType> {
        match value {
            None => Ok(Self::Sorted(SortedSet::default())),
            Some(value) if value.view().kind() == Type::Set => value.try_into().map(Self::Plain),
            Some(value) => value.try_into().map(Self::Sorted),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Sorted(set) => set.view().len(),
            Self::Plain(set) => set.view().len(),
        }
    }

    /// Visits the members whose scores lie between two cuts.
    pub fn try_for_each_between<E>(
        &self,
        cuts: &[ScoreCut; 2],
        mut visit: impl FnMut(Member) -> Result<(), E>,
    ) -> Result<(), E> {
        let [is_below, is_within] = cuts.map(|cut| cut.follows(1.0, || Member::Id(0)));
        match self {
            Self::Sorted(set) => {
                let ranks = set.view().ranks_between(cuts);
                set.view()
                    .range(ranks, End::Min)
                    .try_for_each(|entry| visit(entry.member))
            }
            Self::Plain(_) if is_below || !is_within => Ok(()),
            Self::Plain(set) => set
                .view()
                .iter()
                .try_for_each(|member| member.with_text(|text| visit(Member::new(text)))),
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
            Self::Plain(set) => set
                .view()
                .iter()
                .try_for_each(|member| member.with_text(|text| visit(Member::new(text)))),
        }
    }

    #[inline]
    fn contains(&self, member: Member) -> bool {
        match self {
            Self::Sorted(set) => set.view().score(member).is_some(),
            Self::Plain(set) => {
                let text = &mut MemberText::default();
                set.view().contains(Element::new(member.text(text)))
            }
        }
    }

    fn is_clone_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Sorted(own), Self::Sorted(other)) => own.view().is(other.view()),
            (Self::Plain(own), Self::Plain(other)) => own.view().is(other.view()),
            _ => false,
        }
    }

    pub fn as_plain(&self) -> Option<SetRef<'_>> {
        match self {
            Self::Sorted(_) => None,
            Self::Plain(set) => Some(set.view()),
        }
    }

    /// If only the members of `relevant` can matter and those are fewer, a set gives just those.
    /// Unless `needs_scores`, it numbers them instead, which spares sorting them.
    pub fn to_sorted(
        &self,
        relevant: Option<&Self>,
        needs_scores: bool,
        packing: Packing,
    ) -> SortedSet {
        if let Self::Sorted(set) = self {
            return set.clone();
        }
        let mut text = Vec::new();
        let mut ends = vec![0];
        let fewer = relevant.filter(|relevant| relevant.len() < self.len());
        _ = fewer.unwrap_or(self).try_for_each_member::<()>(|member| {
            if fewer.is_none() || self.contains(member) {
                text.extend_from_slice(member.text(&mut MemberText::default()));
                ends.push(text.len());
            }
            ControlFlow::Continue(())
        });
        let mut entries: Vec<_> = ends
            .windows(2)
            .enumerate()
            .map(|(number, pair)| Entry {
                score: if needs_scores { 1.0 } else { number as f64 },
                member: Member::new(&text[pair[0]..pair[1]]),
            })
            .collect();
        if needs_scores {
            entries.sort_unstable_by(Entry::order);
        }
        SortedSet::from_sorted(&entries, packing)
    }
}

/// The size of the intersection, or `limit` if that is less, by looking up one member at a time.
/// `None` if that takes more than `lookups`.
pub fn count_one_by_one(sources: &[&Source], limit: usize, mut lookups: usize) -> Option<usize> {
    let mut sources = SmallVec::<[_; 4]>::from_slice(sources);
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
