//! The inputs of a union, an intersection or a difference, where a set counts as a sorted set whose
//! scores are all 1.

use crate::config::Packing;
use crate::types::set::Set;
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

    fn for_each_member(&self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Sorted(set) => set
                .view()
                .iter()
                .for_each(|entry| visit(entry.member.text(&mut MemberText::default()))),
            Self::Plain(set) => set
                .view()
                .iter()
                .for_each(|member| member.with_text(&mut visit)),
        }
    }

    /// If only the members of `relevant` can matter and those are fewer, a set gives just those.
    pub fn to_sorted(&self, relevant: Option<&Self>, packing: Packing) -> SortedSet {
        let set = match self {
            Self::Sorted(set) => return set.clone(),
            Self::Plain(set) => set.view(),
        };
        let mut text = Vec::new();
        let mut ends = vec![0];
        let fewer = relevant.filter(|relevant| relevant.len() < set.len());
        fewer.unwrap_or(self).for_each_member(|member| {
            if fewer.is_none() || set.contains(Element::new(member)) {
                text.extend_from_slice(member);
                ends.push(text.len());
            }
        });
        let mut entries: Vec<_> = ends
            .windows(2)
            .map(|pair| Entry {
                score: 1.0,
                member: Member::new(&text[pair[0]..pair[1]]),
            })
            .collect();
        entries.sort_unstable_by(Entry::order);
        SortedSet::from_sorted(&entries, packing)
    }
}
