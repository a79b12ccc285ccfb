//! Union, intersection and difference. Each collects its result, and sorts it once.

use arrayvec::ArrayVec;
use hashbrown::hash_table::{self, HashTable};

use super::entry::{Entry, Member};
use super::id_totals::IdTotals;
use super::probe::MemberProbe;
use super::set::SortedSetRef;
use super::top::Top;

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
    pub set: SortedSetRef<'a>,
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

/// A guess at the size of a union.
fn expected_members(inputs: &[Weighted]) -> usize {
    let lens = inputs.iter().map(|input| input.set.len());
    lens.clone().sum::<usize>().min(2 * lens.max().unwrap_or(0))
}

/// Members with their totals so far, in the order of their first appearance.
#[derive(Default)]
struct Totals<'a> {
    entries: Vec<Entry<'a>>,
    places: HashTable<u32>,
}

impl<'a> Totals<'a> {
    #[inline(always)]
    fn add(&mut self, member: Member<'a>, term: f64, aggregate: Aggregate) {
        let at = |&place: &u32| self.entries[place as usize].member;
        match self.places.entry(
            member.hash().0,
            |place| at(place) == member,
            |place| at(place).hash().0,
        ) {
            hash_table::Entry::Occupied(place) => {
                let total = &mut self.entries[*place.get() as usize].score;
                *total = aggregate.add(*total, term);
            }
            hash_table::Entry::Vacant(place) => {
                place.insert(self.entries.len() as u32);
                self.entries.push(Entry {
                    score: term,
                    member,
                });
            }
        }
    }
}

pub fn union<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate) -> Vec<Entry<'a>> {
    let expected = expected_members(inputs);
    let mut totals = Totals {
        entries: Vec::with_capacity(expected),
        places: HashTable::with_capacity(expected),
    };
    for input in by_size(inputs) {
        for Entry { score, member } in input.set.iter() {
            totals.add(
                member,
                or_zero(aggregate.term(score, input.weight)),
                aggregate,
            );
        }
    }
    sorted(totals.entries)
}

/// Order does not matter here, so an id lies beside its total, which takes one cache miss less.
pub fn top_of_union<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate, top: &mut Top<'a>) {
    let mut ids = IdTotals::with_capacity(expected_members(inputs));
    let mut terms = ArrayVec::<_, PROBES>::new();
    let add = |total, term| aggregate.add(total, term);
    let mut others = Totals::default();
    for input in by_size(inputs) {
        for Entry { score, member } in input.set.iter() {
            let term = or_zero(aggregate.term(score, input.weight));
            let Member::Id(id) = member else {
                others.add(member, term, aggregate);
                continue;
            };
            terms.push((id, term));
            if terms.is_full() {
                ids.add_all(&terms, add);
                terms.clear();
            }
        }
    }
    ids.add_all(&terms, add);
    for (id, score) in ids.iter() {
        top.offer(Entry {
            score,
            member: Member::Id(id),
        });
    }
    others
        .entries
        .into_iter()
        .for_each(|entry| top.offer(entry));
}

fn for_each_common<'a>(
    inputs: &[Weighted<'a>],
    aggregate: Aggregate,
    visit: impl FnMut(Entry<'a>),
) {
    let inputs = by_size(inputs);
    let Some((smallest, others)) = inputs.split_first() else {
        return;
    };
    let weighted = smallest.set.iter().map(|Entry { score, member }| Entry {
        score: or_zero(aggregate.term(score, smallest.weight)),
        member,
    });
    let merge = |total, score: Option<f64>, weight| {
        Some(aggregate.add(total, aggregate.term(score?, weight)))
    };
    sift(weighted, others, merge).flatten().for_each(visit);
}

pub fn intersection<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for_each_common(inputs, aggregate, |entry| entries.push(entry));
    sorted(entries)
}

pub fn top_of_intersection<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate, top: &mut Top<'a>) {
    for_each_common(inputs, aggregate, |entry| top.offer(entry));
}

/// The size of the intersection, or `limit` if that is less.
pub fn count_intersection(inputs: &[Weighted], limit: usize) -> usize {
    let inputs = by_size(inputs);
    let Some((smallest, others)) = inputs.split_first() else {
        return 0;
    };
    sift(smallest.set.iter(), others, |_, score, _| score)
        .flatten()
        .take(limit)
        .count()
}

/// The entries of the first input that no other has.
pub fn difference<'a>(inputs: &[Weighted<'a>]) -> Vec<Entry<'a>> {
    let Some((first, others)) = inputs.split_first() else {
        return Vec::new();
    };
    // Looking every member up in a small set costs more than listing that set.
    let (small, large): (Vec<_>, Vec<_>) = others
        .iter()
        .partition(|other| other.set.len() < first.set.len() / 2);
    let mut excluded: HashTable<Member> = HashTable::new();
    for Entry { member, .. } in small.iter().flat_map(|other: &Weighted| other.set.iter()) {
        excluded
            .entry(
                member.hash().0,
                |other| *other == member,
                |other| other.hash().0,
            )
            .or_insert(member);
    }
    let remaining = first.set.iter().filter(|entry| {
        excluded
            .find(entry.member.hash().0, |other| *other == entry.member)
            .is_none()
    });
    sift(remaining, &large, |own, score, _| {
        score.is_none().then_some(own)
    })
    .flatten()
    .collect()
}

/// Looks entries up in each of `others`, a batch at a time. From an entry's score, its score there
/// and that set's weight, `merge` makes its new score or drops it.
fn sift<'a>(
    mut entries: impl Iterator<Item = Entry<'a>>,
    others: &[Weighted<'a>],
    merge: impl Fn(f64, Option<f64>, f64) -> Option<f64>,
) -> impl Iterator<Item = ArrayVec<Entry<'a>, PROBES>> {
    std::iter::from_fn(move || {
        let mut batch: ArrayVec<_, PROBES> = entries.by_ref().take(PROBES).collect();
        if batch.is_empty() {
            return None;
        }
        for other in others {
            let mut probes: ArrayVec<_, PROBES> = batch
                .iter()
                .map(|entry| MemberProbe::new(entry.member))
                .collect();
            for step in 0..MemberProbe::STEPS {
                probes
                    .iter_mut()
                    .for_each(|probe| _ = probe.step(step, other.set));
            }
            let mut kept = 0;
            for (at, probe) in probes.into_iter().enumerate() {
                let Entry { score, member } = batch[at];
                if let Some(score) = merge(score, probe.score(other.set, member), other.weight) {
                    batch[kept] = Entry { score, member };
                    kept += 1;
                }
            }
            batch.truncate(kept);
            if kept == 0 {
                break;
            }
        }
        Some(batch)
    })
}
