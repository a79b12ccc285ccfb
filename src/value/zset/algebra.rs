//! Union, intersection and difference. Each collects its result, and sorts it once.

use hashbrown::hash_table::{self, HashTable};

use super::{Entry, Probe, SortedSet};

/// Lookups in flight at a time. Their blocks still fit the nearest cache.
const PROBES: usize = 32;
/// How far an insertion sort may fall behind two swaps for each entry.
const SPARE_SWAPS: usize = 256;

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
/// Scores that rise together, as times do, only shuffle neighbours, so an insertion sort goes
/// first for as long as it has little to move.
fn sorted(mut entries: Vec<Entry>) -> Vec<Entry> {
    let mut allowance = SPARE_SWAPS;
    'insertion: for end in 1..entries.len() {
        allowance = (allowance + 2).min(SPARE_SWAPS);
        for at in (0..end).rev() {
            if entries[at].order(&entries[at + 1]).is_le() {
                break;
            } else if allowance == 0 {
                break 'insertion;
            }
            entries.swap(at, at + 1);
            allowance -= 1;
        }
    }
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
    let weighted = smallest.set.iter().map(|Entry { score, member }| Entry {
        score: or_zero(aggregate.term(score, smallest.weight)),
        member,
    });
    sorted(sift(weighted, others, limit, |total, score, weight| {
        Some(aggregate.add(total, aggregate.term(score?, weight)))
    }))
}

/// The entries of the first input that no other has.
pub fn difference<'a>(inputs: &[Weighted<'a>]) -> Vec<Entry<'a>> {
    let Some((first, others)) = inputs.split_first() else {
        return Vec::new();
    };
    sift(first.set.iter(), others, usize::MAX, |own, score, _| {
        score.is_none().then_some(own)
    })
}

/// Looks entries up in each of `others`, and keeps the first `limit` that remain. From an entry's
/// score, its score there and that set's weight, `merge` makes its new score or drops it.
fn sift<'a>(
    mut entries: impl ExactSizeIterator<Item = Entry<'a>>,
    others: &[Weighted<'a>],
    limit: usize,
    merge: impl Fn(f64, Option<f64>, f64) -> Option<f64>,
) -> Vec<Entry<'a>> {
    let (mut kept, mut probes) = (Vec::new(), Vec::new());
    while entries.len() > 0 && kept.len() < limit {
        let start = kept.len();
        kept.extend(entries.by_ref().take(PROBES));
        for other in others {
            probes.clear();
            probes.extend(
                kept[start..]
                    .iter()
                    .map(|entry| Probe::new(other.set, entry.member)),
            );
            Probe::fetch_all(&mut probes);
            let mut end = start;
            for (at, probe) in (start..).zip(&probes) {
                if let Some(score) = merge(kept[at].score, probe.score(), other.weight) {
                    kept[end] = Entry { score, ..kept[at] };
                    end += 1;
                }
            }
            kept.truncate(end);
        }
    }
    kept.truncate(limit);
    kept
}
