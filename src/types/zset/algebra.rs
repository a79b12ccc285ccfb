//! Union, intersection and difference. Each collects its result, and sorts it once.

use arrayvec::ArrayVec;

use super::entry::{AsEntry, Entry, Member};
use super::gathered::{Gathered, Kept, Scored, in_batches};
use super::id_totals::IdTotals;
use super::places::Places;
use super::probe::MemberProbe;
use super::range::End;
use super::set::SortedSetRef;
use super::top::Top;
use super::totals::Totals;

/// Lookups in flight at a time. Their blocks still fit the nearest cache.
const PROBES: usize = 32;
/// Looking a member up in a large set costs about as much as passing this many of its entries.
const LOOKUP_COST: usize = 6;
/// Fewer lookups cost less than making a table.
const WORTH_A_TABLE: usize = 64;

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
    /// The size of the plain set that it stands for, if any. Its members then count as having the score
    /// 1, and those that cannot matter may be missing.
    pub plain_len: Option<usize>,
}

impl Weighted<'_> {
    /// What a member with this score adds to its total.
    #[inline(always)]
    fn term(self, aggregate: Aggregate, score: f64) -> f64 {
        if self.plain_len.is_some() || aggregate == Aggregate::Count {
            self.weight
        } else {
            score * self.weight
        }
    }

    /// The same where it may start a total, and so has to be a number.
    #[inline(always)]
    fn term_or_zero(self, aggregate: Aggregate, score: f64) -> f64 {
        or_zero(self.term(aggregate, score))
    }
}

/// Redis takes infinity minus infinity, and zero times infinity, as zero.
fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

impl Aggregate {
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
    inputs.sort_by_key(|input| input.plain_len.unwrap_or(input.set.len()));
    inputs
}

/// A guess at the size of a union.
fn expected_members(inputs: &[Weighted]) -> usize {
    let lens = inputs.iter().map(|input| input.set.len());
    lens.clone().sum::<usize>().min(2 * lens.max().unwrap_or(0))
}

fn add_to<'a, K: Kept<'a>>(
    totals: &mut Totals<K>,
    batch: &[Scored<K>],
    input: Weighted,
    aggregate: Aggregate,
) {
    totals.add_all(
        batch,
        |score| input.term_or_zero(aggregate, score),
        |total, term| aggregate.add(total, term),
    );
}

fn have_only_ids(inputs: &[Weighted]) -> bool {
    inputs.iter().all(|input| input.set.has_only_ids())
}

pub fn union<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate) -> Gathered<'a> {
    let totals = if have_only_ids(inputs) {
        Gathered::Ids(totals_of_union(inputs, aggregate).entries)
    } else {
        Gathered::Members(totals_of_union(inputs, aggregate).entries)
    };
    totals.sorted()
}

fn totals_of_union<'a, K: Kept<'a>>(inputs: &[Weighted<'a>], aggregate: Aggregate) -> Totals<K> {
    let [first, ref others @ ..] = by_size(inputs)[..] else {
        return Totals::with_capacity(0);
    };
    let mut totals = Totals::of_set(first.set, expected_members(inputs), |score| {
        first.term_or_zero(aggregate, score)
    });
    for input in others {
        in_batches(input.set, |batch| {
            add_to(&mut totals, batch, *input, aggregate)
        });
    }
    totals
}

/// Order does not matter here, so an id lies beside its total, which takes one cache miss less.
pub fn top_of_union<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate, top: &mut Top<'a>) {
    let mut ids = IdTotals::with_capacity(expected_members(inputs));
    let mut terms = ArrayVec::<_, PROBES>::new();
    let add = |total, term| aggregate.add(total, term);
    let mut others = Totals::<Member>::with_capacity(0);
    for input in by_size(inputs) {
        input.set.iter().for_each(
            #[inline(always)]
            |Entry { score, member }| {
                let Member::Id(id) = member else {
                    return add_to(
                        &mut others,
                        &[Scored::new(Entry { score, member })],
                        input,
                        aggregate,
                    );
                };
                terms.push((id, input.term_or_zero(aggregate, score)));
                if terms.is_full() {
                    ids.add_all(&terms, add);
                    terms.clear();
                }
            },
        );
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
        .for_each(|scored| top.offer(scored.entry()));
}

/// The intersection of two sets, by a table of the first and a pass over the second.
fn join<'a, K: Kept<'a>>(
    [first, second]: [Weighted<'a>; 2],
    aggregate: Aggregate,
) -> Vec<Scored<K>> {
    let places = Places::of_set::<K>(first.set);
    let mut common = Vec::with_capacity(first.set.len());
    in_batches(second.set, |batch| {
        places.find_all(batch, |first_score, Scored { score, kept }| {
            let total = first.term_or_zero(aggregate, first_score);
            let score = aggregate.add(total, second.term(aggregate, score));
            common.push(Scored { score, kept });
        })
    });
    common
}

/// Whether going through one set costs less than looking the members of another up in it.
fn is_worth_passing(searched: Weighted, asking: Weighted) -> bool {
    (WORTH_A_TABLE..=Places::MOST_MEMBERS).contains(&asking.set.len())
        && searched.set.len() <= asking.set.len() * LOOKUP_COST
}

/// In no order.
fn common_entries<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate) -> Gathered<'a> {
    let merge = |total, score: Option<f64>, input: Weighted| {
        Some(aggregate.add(total, input.term(aggregate, score?)))
    };
    match by_size(inputs)[..] {
        [] => Gathered::Ids(Vec::new()),
        [first, second, ref others @ ..] if is_worth_passing(second, first) => {
            let common = if have_only_ids(&[first, second]) {
                Gathered::Ids(join([first, second], aggregate))
            } else {
                Gathered::Members(join([first, second], aggregate))
            };
            if others.is_empty() {
                return common;
            }
            sift(common.iter(), others, merge).flatten().collect()
        }
        [smallest, ref others @ ..] => {
            let weighted = smallest.set.iter().map(|Entry { score, member }| Entry {
                score: smallest.term_or_zero(aggregate, score),
                member,
            });
            sift(weighted, others, merge).flatten().collect()
        }
    }
}

pub fn intersection<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate) -> Gathered<'a> {
    common_entries(inputs, aggregate).sorted()
}

pub fn top_of_intersection<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate, top: &mut Top<'a>) {
    for entry in common_entries(inputs, aggregate).iter() {
        top.offer(entry);
    }
}

/// The size of the intersection, or `limit` if that is less.
pub fn count_intersection(inputs: &[Weighted], limit: usize) -> usize {
    match by_size(inputs)[..] {
        [first, second, ..] if limit >= first.set.len() / 2 && is_worth_passing(second, first) => {
            let common = common_entries(inputs, Aggregate::Sum);
            common.iter().len().min(limit)
        }
        [smallest, ref others @ ..] => {
            let falling = smallest.set.range(0..smallest.set.len(), End::Max);
            let common = sift(falling, others, |_, score, _| score).flatten();
            common.take(limit).count()
        }
        [] => 0,
    }
}

/// The entries of the first input that no other has, as they are stored.
pub fn difference<'a>(inputs: &[Weighted<'a>]) -> Gathered<'a> {
    let Some((&first, others)) = inputs.split_first() else {
        return Gathered::Ids(Vec::new());
    };
    // Looking every member up in a set that is not much larger costs more than listing that set.
    let (small, large): (Vec<_>, Vec<_>) = others
        .iter()
        .partition(|other| other.set.len() <= 2 * first.set.len());
    let remaining = if have_only_ids(&[first]) && have_only_ids(&small) {
        Gathered::Ids(subtract(first, &small))
    } else {
        Gathered::Members(subtract(first, &small))
    };
    if large.is_empty() {
        return remaining;
    }
    sift(remaining.iter(), &large, |own, score, _| {
        score.is_none().then_some(own)
    })
    .flatten()
    .collect()
}

/// The same by a table of the others and a pass over the first.
fn subtract<'a, K: Kept<'a>>(first: Weighted<'a>, others: &[Weighted<'a>]) -> Vec<Scored<K>> {
    let excluded = totals_of_union::<K>(others, Aggregate::Sum);
    let mut remaining = Vec::with_capacity(first.set.len());
    in_batches(first.set, |batch| {
        excluded.find_missing(batch, |scored| remaining.push(scored))
    });
    remaining
}

/// Looks entries up in each of `others`, a batch at a time. From an entry's score, its score there
/// and that input, `merge` makes its new score or drops it.
fn sift<'a>(
    mut entries: impl Iterator<Item = Entry<'a>>,
    others: &[Weighted<'a>],
    merge: impl Fn(f64, Option<f64>, Weighted) -> Option<f64>,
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
            MemberProbe::fetch_all(&mut probes, other.set);
            let mut kept = 0;
            for (at, probe) in probes.into_iter().enumerate() {
                let Entry { score, member } = batch[at];
                if let Some(score) = merge(score, probe.score(other.set, member), *other) {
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
