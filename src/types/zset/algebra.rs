//! Union, intersection and difference. Each collects its result, and sorts it once.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::entry::{AsEntry, Entry, Member};
use super::gathered::{Gathered, Kept, Scored};
use super::id_totals::IdTotals;
use super::places::Places;
use super::range::End;
use super::source::{PROBES, Source, count_one_by_one};
use super::top::Top;
use super::totals::Totals;
use crate::memory::SOON_CACHED;

/// Looking a member up in a large set costs about as much as passing this many of its entries.
const LOOKUP_COST: usize = 6;
/// The same where a plain set takes part, or text that the cache holds.
const QUICK_LOOKUP_COST: usize = 2;
/// Fewer lookups cost less than making a table.
const WORTH_A_TABLE: usize = 64;
/// So few common members are found before a whole batch of lookups would be done.
const FEW_WANTED: usize = 16;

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
    pub set: &'a Source,
    pub weight: f64,
}

impl Weighted<'_> {
    /// What a member with this score adds to its total.
    #[inline(always)]
    fn term(self, aggregate: Aggregate, score: f64) -> f64 {
        if aggregate == Aggregate::Count {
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
fn by_size<'a>(inputs: &[Weighted<'a>]) -> SmallVec<[Weighted<'a>; 8]> {
    let mut inputs = SmallVec::<[_; 8]>::from_slice(inputs);
    inputs.sort_by_key(|input| input.set.len());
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
        input
            .set
            .in_batches(|batch| add_to(&mut totals, batch, *input, aggregate));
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
        let take = |Entry { score, member }: Entry<'a>| {
            let Member::Id(id) = member else {
                let batch = [Scored::new(Entry { score, member })];
                return add_to(&mut others, &batch, input, aggregate);
            };
            terms.push((id, input.term_or_zero(aggregate, score)));
            if terms.is_full() {
                ids.add_all(&terms, add);
                terms.clear();
            }
        };
        match input.set.as_sorted() {
            Some(set) => set.iter().for_each(take),
            None => input.set.gather().iter().for_each(take),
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
        .for_each(|scored| top.offer(scored.entry()));
}

/// The intersection of two sets, by a table of the first that is sorted and a pass over the other.
fn join<'a, K: Kept<'a>>(
    [first, second]: [Weighted<'a>; 2],
    aggregate: Aggregate,
) -> Vec<Scored<K>> {
    let (tabled, passed, is_swapped) = match (first.set.as_sorted(), second.set.as_sorted()) {
        (Some(set), _) => (set, second.set, false),
        (None, set) => (set.expect("one is sorted"), first.set, true),
    };
    let places = Places::of_set::<K>(tabled);
    let mut common = Vec::with_capacity(first.set.len());
    passed.in_batches(|batch| {
        places.find_all(batch, |found, Scored { score, kept }| {
            let (first_score, second_score) = if is_swapped {
                (score, found)
            } else {
                (found, score)
            };
            let total = first.term_or_zero(aggregate, first_score);
            let score = aggregate.add(total, second.term(aggregate, second_score));
            common.push(Scored { score, kept });
        })
    });
    common
}

/// Whether a join costs less than looking the members of the smaller set up in the larger.
fn is_worth_joining([smaller, larger]: [Weighted; 2]) -> bool {
    let (smaller, larger) = (smaller.set, larger.set);
    let (tabled, most_times_larger) = match (smaller, larger) {
        (Source::Plain(..), Source::Plain(..)) => return false,
        (Source::Plain(..), _) => (larger, QUICK_LOOKUP_COST),
        // A plain set of text is a table already.
        (_, Source::Plain(..)) if !larger.has_only_ids() => return false,
        (_, Source::Plain(..)) => (smaller, QUICK_LOOKUP_COST),
        _ if larger.len() < SOON_CACHED && !larger.has_only_ids() => (smaller, QUICK_LOOKUP_COST),
        _ => (smaller, LOOKUP_COST),
    };
    (WORTH_A_TABLE..=Places::MOST_MEMBERS).contains(&tabled.len())
        && larger.len() <= smaller.len() * most_times_larger
}

/// In no order.
fn common_entries<'a>(inputs: &[Weighted<'a>], aggregate: Aggregate) -> Gathered<'a> {
    let merge = |total, score: Option<f64>, input: Weighted| {
        Some(aggregate.add(total, input.term(aggregate, score?)))
    };
    match by_size(inputs)[..] {
        [] => Gathered::Ids(Vec::new()),
        [first, second, ref others @ ..] if is_worth_joining([first, second]) => {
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
            let weigh = |Entry { score, member }| Entry {
                score: smallest.term_or_zero(aggregate, score),
                member,
            };
            match smallest.set.as_sorted() {
                Some(set) => sift(set.iter().map(weigh), others, merge)
                    .flatten()
                    .collect(),
                None => sift(smallest.set.gather().iter().map(weigh), others, merge)
                    .flatten()
                    .collect(),
            }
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
    let one_by_one = || {
        let sources: SmallVec<[_; 8]> = inputs.iter().map(|input| input.set).collect();
        count_one_by_one(&sources, limit, usize::MAX).expect("no set has that many")
    };
    if limit <= FEW_WANTED {
        return one_by_one();
    }
    match by_size(inputs)[..] {
        [first, second, ..]
            if limit >= first.set.len() / 2 && is_worth_joining([first, second]) =>
        {
            let common = common_entries(inputs, Aggregate::Sum);
            common.len().min(limit)
        }
        [smallest, ref others @ ..] if let Some(set) = smallest.set.as_sorted() => {
            let falling = set.range(0..set.len(), End::Max);
            let common = sift(falling, others, |_, score, _| score).flatten();
            common.take(limit).count()
        }
        _ => one_by_one(),
    }
}

/// The entries of the first input that no other has.
pub fn difference<'a>(inputs: &[Weighted<'a>]) -> Gathered<'a> {
    let first = inputs[0].set;
    let mut left = first.gather();
    // The largest go first, since they are the likeliest to leave few entries.
    let mut others = by_size(&inputs[1..]);
    others.reverse();
    let mut others = &others[..];
    while !others.is_empty() {
        let searched = others
            .iter()
            .take_while(|other| is_worth_searching(other.set, left.len()));
        if let count @ 1.. = searched.count() {
            left = look_up_missing(&left, &others[..count]);
            others = &others[count..];
            continue;
        }
        let mut total = 0;
        let listed = others.iter().take_while(|other| {
            total += other.set.len();
            total <= 2 * left.len()
        });
        let count = listed.count();
        left = subtract(left, &others[..count]);
        others = &others[count..];
    }
    match first {
        Source::Sorted(_) => left,
        Source::Plain(..) => left.sorted(),
    }
}

/// Whether looking up so many entries in a set costs less than listing it. So it does in any that is over
/// twice as large.
fn is_worth_searching(set: &Source, entries: usize) -> bool {
    let is_quick = set.as_plain().is_some_and(|set| !set.is_listed());
    entries < WORTH_A_TABLE || set.len() > if is_quick { entries / 2 } else { 2 * entries }
}

/// The entries that none of `others` has.
fn look_up_missing<'a>(entries: &Gathered<'a>, others: &[Weighted<'a>]) -> Gathered<'a> {
    let missing = sift(entries.iter(), others, |own, score, _| {
        score.is_none().then_some(own)
    });
    missing.flatten().collect()
}

/// The same by a table of those.
fn subtract<'a>(entries: Gathered<'a>, others: &[Weighted<'a>]) -> Gathered<'a> {
    match entries {
        Gathered::Ids(mut ids) if have_only_ids(others) => {
            totals_of_union(others, Aggregate::Sum).drop_known(&mut ids);
            Gathered::Ids(ids)
        }
        entries => {
            let mut members = entries.into_members();
            totals_of_union(others, Aggregate::Sum).drop_known(&mut members);
            Gathered::Members(members)
        }
    }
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
        for &other in others {
            other
                .set
                .sift(&mut batch, |own, score| merge(own, score, other));
            if batch.is_empty() {
                break;
            }
        }
        Some(batch)
    })
}
