//! Union, intersection and difference. Each collects its result, and sorts it once.

use hashbrown::hash_table::{self, HashTable};

use super::{Entry, SortedSet};

/// The entries between two steps of prefetching.
const LEAD: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights of the sets that have the member.
    Count,
}

#[derive(Clone, Copy)]
pub struct Weighted<'a> {
    pub set: &'a SortedSet,
    pub weight: f64,
}

/// Redis takes infinity minus infinity, and zero times infinity, as zero.
fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

impl Aggregate {
    fn term(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count {
            weight
        } else {
            score * weight
        }
    }

    fn add(self, total: f64, term: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => or_zero(total + term),
            Self::Min => total.min(term),
            Self::Max => total.max(term),
        }
    }
}

/// Smallest first, which is also the order in which Redis adds scores, and so rounds them.
fn by_size<'a>(inputs: &[Weighted<'a>]) -> Vec<Weighted<'a>> {
    let mut inputs = inputs.to_vec();
    inputs.sort_by_key(|input| input.set.len());
    inputs
}

/// Entries are collected in the order of their inputs, which leaves long runs for a stable sort.
fn sorted(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_by(Entry::order);
    entries
}

pub fn union<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate) -> Vec<Entry<'a>> {
    let largest = inputs
        .iter()
        .map(|input| input.set.len())
        .max()
        .unwrap_or(0);
    let expected = inputs
        .iter()
        .map(|input| input.set.len())
        .sum::<usize>()
        .min(2 * largest);
    let mut entries: Vec<Entry> = Vec::with_capacity(expected);
    let mut places: HashTable<u32> = HashTable::with_capacity(expected);
    for input in by_size(inputs) {
        for Entry { score, member } in input.set.iter() {
            let term = or_zero(aggregate.term(score, input.weight));
            let at = |&place: &u32| entries[place as usize].member;
            match places.entry(
                member.hash().0,
                |place| at(place) == member,
                |place| at(place).hash().0,
            ) {
                hash_table::Entry::Occupied(place) => {
                    let total = &mut entries[*place.get() as usize].score;
                    *total = aggregate.add(*total, term);
                }
                hash_table::Entry::Vacant(place) => {
                    place.insert(entries.len() as u32);
                    entries.push(Entry {
                        score: term,
                        member,
                    });
                }
            }
        }
    }
    sorted(entries)
}

/// The intersection, or the first `limit` members found in it.
pub fn intersection<'a>(
    inputs: &[Weighted<'a>],
    aggregate: Aggregate,
    limit: usize,
) -> Vec<Entry<'a>> {
    let inputs = by_size(inputs);
    let Some((smallest, others)) = inputs.split_first() else {
        return Vec::new();
    };
    let in_all = |Entry { score, member }: Entry<'a>| {
        let first = or_zero(aggregate.term(score, smallest.weight));
        let score = others.iter().try_fold(first, |total, other| {
            Some(aggregate.add(
                total,
                aggregate.term(other.set.score(member)?, other.weight),
            ))
        })?;
        Some(Entry { score, member })
    };
    // Lookups miss the cache, so each step of their prefetching runs some entries ahead.
    let mut scouts: [_; 3] =
        std::array::from_fn(|step| smallest.set.iter().skip(LEAD * (3 - step)));
    let scout = |_: &Entry| {
        for (step, scout) in scouts.iter_mut().enumerate() {
            scout
                .next()
                .zip(others.first())
                .inspect(|(entry, other)| other.set.prefetch(entry.member, step));
        }
    };
    sorted(
        smallest
            .set
            .iter()
            .inspect(scout)
            .filter_map(in_all)
            .take(limit)
            .collect(),
    )
}

/// The entries of the first input that no other has.
pub fn difference<'a>(inputs: &[Weighted<'a>]) -> Vec<Entry<'a>> {
    let Some((first, others)) = inputs.split_first() else {
        return Vec::new();
    };
    first
        .set
        .iter()
        .filter(|entry| {
            others
                .iter()
                .all(|other| other.set.score(entry.member).is_none())
        })
        .collect()
}
