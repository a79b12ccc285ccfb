//! Union, intersection and difference. Integers go page by page, and other members one by one.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::finder::Finder;
use super::forms::{Set, SetRef, gather};
use super::id_algebra::{Operator, combine, union_of};
use super::ids::Ids;
use super::members::{Members, id_of};
use super::packed::Packed;
use crate::config::Packing;
use crate::memory::{LOOKUPS, each_of};
use crate::types::Element;

/// Up to this many members that are not integers, a union is sooner listed than added to a set.
const WORTH_LISTING: usize = 16 * 1024;

/// An operator's result. Members that are not integers get a table only if they are stored.
pub enum Combined<'a> {
    Whole(Set),
    Parts(Ids, Vec<Element<'a>>),
}

impl<'a> Combined<'a> {
    fn new(ids: Ids, others: Vec<Element<'a>>, packing: Packing) -> Self {
        if others.is_empty() {
            return Self::Whole(Set::from_members(Members::from_parts(ids, &[]), packing));
        }
        Self::Parts(ids, others)
    }

    fn of_distinct(members: &[Element], packing: Packing) -> Self {
        Self::Whole(Set::from_distinct(members, packing))
    }

    fn of_ids(ids: Vec<u64>, packing: Packing) -> Self {
        Self::of_distinct(&Vec::from_iter(ids.into_iter().map(id_of)), packing)
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Whole(set) => set.view().len(),
            Self::Parts(ids, others) => ids.len() + others.len(),
        }
    }

    pub fn for_each(&self, visit: impl FnMut(Element)) {
        match self {
            Self::Whole(set) => set.view().iter().for_each(visit),
            Self::Parts(ids, others) => {
                let ids = ids.values_from(0).map(id_of);
                ids.chain(others.iter().copied()).for_each(visit)
            }
        }
    }

    pub fn into_set(self, packing: Packing) -> Set {
        match self {
            Self::Whole(set) => set,
            Self::Parts(ids, others) if ids.len() == 0 && others.len() <= packing.set_entries => {
                Set::from_distinct(&others, packing)
            }
            Self::Parts(ids, others) => {
                Set::from_members(Members::from_parts(ids, &others), packing)
            }
        }
    }
}

fn ids_of(set: SetRef) -> Ids {
    match set {
        SetRef::Large(members) => members.ids.clone(),
        SetRef::Packed(_) => {
            gather(
                set.iter()
                    .filter(|member| matches!(member, Element::Integer(_))),
            )
            .ids
        }
    }
}

/// The members that are not integers.
fn others_of(set: SetRef<'_>) -> impl Iterator<Item = Element<'_>> {
    let (packed, large) = match set {
        SetRef::Packed(_) => (set, None),
        SetRef::Large(members) => (SetRef::default(), Some(members)),
    };
    packed
        .iter()
        .filter(|member| !matches!(member, Element::Integer(_)))
        .chain(large.into_iter().flat_map(Members::others))
}

/// Shows `take` the members that each of the sets has, or that none has. They are looked up a batch at
/// a time, of at most `wanted`, and `take` says how many it wants next. Zero ends the search.
#[inline]
fn sift_batches<'a>(
    mut members: impl Iterator<Item = Element<'a>>,
    sets: &[SetRef],
    is_in: bool,
    mut wanted: usize,
    mut take: impl FnMut(&[Element<'a>]) -> usize,
) {
    let mut sets: SmallVec<[Finder; 2]> = sets.iter().copied().map(Finder::new).collect();
    let mut flush = |batch: &mut ArrayVec<Element<'a>, LOOKUPS>| {
        for set in &mut sets {
            if batch.is_empty() {
                break;
            }
            let found = set.find_all(batch);
            let lacking = !found & ((1 << batch.len()) - 1);
            let mut kept = 0;
            for index in each_of(if is_in { found } else { lacking }) {
                batch[kept] = batch[index];
                kept += 1;
            }
            batch.truncate(kept);
        }
        let wanted = take(batch);
        batch.clear();
        wanted
    };
    let mut batch = ArrayVec::new();
    // Nested iterators are quicker when they run the loop.
    members.all(|member| {
        batch.push(member);
        if batch.len() >= wanted.min(LOOKUPS) {
            wanted = flush(&mut batch);
        }
        wanted > 0
    });
    flush(&mut batch);
}

fn sift<'a>(
    members: impl Iterator<Item = Element<'a>>,
    sets: &[SetRef],
    is_in: bool,
) -> Vec<Element<'a>> {
    let mut kept = Vec::new();
    sift_batches(members, sets, is_in, LOOKUPS, |batch| {
        kept.extend_from_slice(batch);
        LOOKUPS
    });
    kept
}

/// How many of the members each of the sets has, or `limit` if that is less.
fn count_common<'a>(
    members: impl Iterator<Item = Element<'a>>,
    sets: &[SetRef],
    limit: usize,
) -> usize {
    let mut left = limit;
    let mut batches = 0;
    sift_batches(members, sets, true, limit, |batch| {
        left = left.saturating_sub(batch.len());
        batches += 1;
        // The longer the search, the fewer of its lookups succeed.
        left.saturating_mul(batches + 1)
    });
    limit - left
}

/// The integers of a small set that each of the others has, or that none has.
fn sift_integers(integers: Packed, sets: &[SetRef], is_in: bool) -> Vec<u64> {
    let mut ids = integers.ids();
    for set in sets {
        match set {
            _ if ids.is_empty() => break,
            SetRef::Large(members) => members.ids.sift(&mut ids, is_in),
            SetRef::Packed(bytes) => Packed::new(bytes).sift(&mut ids, is_in),
        }
    }
    ids
}

/// Clones of one set count once.
fn by_size<'a>(sets: &[SetRef<'a>]) -> SmallVec<[SetRef<'a>; 8]> {
    let mut sets = SmallVec::<[SetRef; 8]>::from_slice(sets);
    sets.sort_by_key(|set| set.len());
    sets.dedup_by(|a, b| a.is(*b));
    sets
}

fn common_ids(smallest: &Members, others: &[SetRef]) -> Ids {
    let mut ids = smallest.ids.clone();
    for &other in others {
        if ids.len() > 0 {
            ids = combine(Operator::Intersection, &ids, &ids_of(other));
        }
    }
    ids
}

/// Each of these takes at least one set.
pub fn intersection<'a>(sets: &[SetRef<'a>], packing: Packing) -> Combined<'a> {
    let sets = by_size(sets);
    match sets[0] {
        SetRef::Packed(bytes) if Packed::new(bytes).is_integers() => {
            Combined::of_ids(sift_integers(Packed::new(bytes), &sets[1..], true), packing)
        }
        SetRef::Packed(_) => {
            Combined::of_distinct(&sift(sets[0].iter(), &sets[1..], true), packing)
        }
        SetRef::Large(smallest) => Combined::new(
            common_ids(smallest, &sets[1..]),
            sift(smallest.others(), &sets[1..], true),
            packing,
        ),
    }
}

/// Whether looking up `lookups` members shows that the intersection has at least `least`.
pub fn soon_shares(sets: &[SetRef], least: usize, lookups: usize) -> bool {
    sample_shares(&by_size(sets), least, lookups)
}

/// The same for sets that are in order of size.
fn sample_shares(sets: &[SetRef], least: usize, lookups: usize) -> bool {
    least <= lookups && count_common(sets[0].scattered().take(lookups), &sets[1..], least) == least
}

/// The size of the intersection, or `limit` if that is less.
pub fn count_intersection(sets: &[SetRef], limit: usize) -> usize {
    /// Looking up one id in so many costs about as much as intersecting them all.
    const SAMPLED: usize = 8;
    let sets = by_size(sets);
    match sets[0] {
        SetRef::Large(smallest) if sample_shares(&sets, limit, smallest.ids.len() / SAMPLED) => {
            limit
        }
        SetRef::Large(smallest) => {
            let ids = common_ids(smallest, &sets[1..]).len().min(limit);
            ids + count_common(smallest.others(), &sets[1..], limit - ids)
        }
        SetRef::Packed(bytes) if Packed::new(bytes).is_integers() => {
            if sample_shares(&sets, limit, sets[0].len() / SAMPLED) {
                return limit;
            }
            sift_integers(Packed::new(bytes), &sets[1..], true)
                .len()
                .min(limit)
        }
        smallest => count_common(smallest.iter(), &sets[1..], limit),
    }
}

/// The union of small sets of integers, if that is what they are.
fn unite_integers(sets: &[SetRef]) -> Option<Vec<Element<'static>>> {
    let mut ids = Vec::new();
    for set in sets {
        match set {
            SetRef::Packed(bytes) if Packed::new(bytes).is_integers() => {
                ids.append(&mut Packed::new(bytes).ids())
            }
            _ => return None,
        }
    }
    // A stable sort merges the runs that it finds.
    ids.sort_by_key(|id| id.cast_signed());
    ids.dedup();
    Some(ids.into_iter().map(id_of).collect())
}

pub fn union<'a>(sets: &[SetRef<'a>], packing: Packing) -> Combined<'a> {
    let total: usize = sets.iter().map(|set| set.len()).sum();
    if total <= 2 * packing.set_integers
        && let Some(members) = unite_integers(sets)
    {
        return Combined::of_distinct(&members, packing);
    } else if total <= packing.set_entries {
        let mut members: Vec<_> = sets.iter().flat_map(|set| set.iter()).collect();
        // As in Redis, the integers that come before any other member are sorted.
        let leading = members
            .iter()
            .take_while(|member| matches!(member, Element::Integer(_)))
            .count();
        members[..leading].sort_unstable_by_key(|member| {
            if let Element::Integer(id) = member {
                *id
            } else {
                0
            }
        });
        return Combined::of_distinct(&distinct(members.into_iter(), total), packing);
    }
    let ids = union_of(&Vec::from_iter(sets.iter().map(|&set| ids_of(set))));
    let mut sets = sets.to_vec();
    sets.sort_by_key(|set| set.slow_len());
    let others: usize = sets.iter().map(|set| set.slow_len()).sum();
    match sets.split_last() {
        // The set with the most text is shared rather than copied.
        Some((&most @ SetRef::Large(members), rest))
            if others > WORTH_LISTING || 3 * most.slow_len() >= 2 * others =>
        {
            let mut result = members.clone();
            result.ids = ids;
            for member in rest.iter().copied().flat_map(others_of) {
                result.add(member);
            }
            Combined::Whole(Set::from_members(result, packing))
        }
        _ => {
            let members = sets.into_iter().flat_map(others_of);
            Combined::new(ids, distinct(members, others.min(WORTH_LISTING)), packing)
        }
    }
}

/// The first of each member. About `likely` are expected.
fn distinct<'a>(members: impl Iterator<Item = Element<'a>>, likely: usize) -> Vec<Element<'a>> {
    let hasher = foldhash::fast::RandomState::default();
    let mut seen = hashbrown::HashSet::with_capacity_and_hasher(likely, hasher);
    let mut distinct = Vec::with_capacity(likely);
    members.for_each(|member| distinct.extend(seen.insert(member).then_some(member)));
    distinct
}

/// The members of the first set that no other has.
pub fn difference<'a>(sets: &[SetRef<'a>], packing: Packing) -> Combined<'a> {
    let first = sets[0];
    // Looking every member up in each of many small sets would cost more than uniting those.
    let (small, mut others): (Vec<SetRef>, Vec<_>) = sets[1..]
        .iter()
        .partition(|other| other.len() < first.len() / 2);
    let united;
    if small.len() > 1 {
        united = union(&small, packing).into_set(packing);
        others.push(united.view());
    } else {
        others.extend(small);
    }
    let members = match first {
        SetRef::Large(members) => members,
        SetRef::Packed(bytes) if Packed::new(bytes).is_integers() => {
            return Combined::of_ids(sift_integers(Packed::new(bytes), &others, false), packing);
        }
        SetRef::Packed(_) => {
            return Combined::of_distinct(&sift(first.iter(), &others, false), packing);
        }
    };
    let ids = others.iter().fold(members.ids.clone(), |ids, &other| {
        combine(Operator::Difference, &ids, &ids_of(other))
    });
    Combined::new(ids, sift(members.others(), &others, false), packing)
}
