//! The inputs of a union, an intersection or a difference, where a set counts as a sorted set whose
//! scores are all 1.

use std::ops::ControlFlow;

use smallvec::SmallVec;

use crate::config::Packing;
use crate::types::set::{Set, SetRef};
use crate::types::zset::{Cut, End, Entry, Member, MemberText, ScoreCut, SortedSet, sort_entries};
use crate::types::{Element, Type, Value, WrongType};

pub enum Source {
    Sorted(SortedSet),
    Plain(Set),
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
            Self::Plain(set) => set
                .view()
                .iter()
                .try_for_each(|element| with_member(element, &mut visit)),
        }
    }

    /// `negatives` gets the text of a set's negative integers.
    fn members<'a>(&'a self, negatives: &'a mut Vec<Vec<u8>>) -> Vec<Member<'a>> {
        let mut members = Vec::with_capacity(self.len());
        match self {
            Self::Sorted(set) => members.extend(set.view().iter().map(|entry| entry.member)),
            Self::Plain(set) => set
                .view()
                .iter()
                .for_each(|element| match as_member(element) {
                    Some(member) => members.push(member),
                    None => negatives.push(element.to_vec()),
                }),
        }
        members.extend(negatives.iter().map(|text| Member::Text(text)));
        members
    }

    #[inline]
    fn contains(&self, member: Member) -> bool {
        match self {
            Self::Sorted(set) => set.view().score(member).is_some(),
            Self::Plain(set) => {
                let text = &mut MemberText::default();
                set.view().contains(match member {
                    Member::Id(id) if let Ok(id) = id.try_into() => Element::Integer(id),
                    Member::Uuid(uuid) => Element::Uuid(uuid),
                    _ => Element::new(member.text(text)),
                })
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
        let negatives = &mut Vec::new();
        let fewer = relevant.filter(|relevant| relevant.len() < self.len());
        let mut members = fewer.unwrap_or(self).members(negatives);
        if fewer.is_some() {
            members.retain(|&member| self.contains(member));
        }
        let entry = |(number, member)| Entry {
            score: if needs_scores { 1.0 } else { number as f64 },
            member,
        };
        let mut entries: Vec<_> = members.into_iter().enumerate().map(entry).collect();
        if needs_scores {
            sort_entries(&mut entries);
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
