//! Unions, intersections and differences of sets.

use smallvec::SmallVec;

use crate::commands::elements::{GLANCE, NANOSECONDS_PER_ELEMENT, repeats_first, write_element};
use crate::commands::prelude::*;
use crate::config::Packing;
use crate::types::set::{
    Combined, Set, SetRef, count_intersection, difference, intersection, soon_shares, union,
};

const SOURCES: Keys = keys_from(1, READ.rights);
const LATER_SOURCES: Keys = keys_from(2, READ.rights);

pub const ROWS: &[Row] = rows! {
    "sunion" -2 [READONLY] [SOURCES] |call| list(call, Operator::Union),
        "key [key ...]" "Lists the union of sets.";
    "sinter" -2 [READONLY] [SOURCES] |call| list(call, Operator::Intersection),
        "key [key ...]" "Lists the intersection of sets.";
    "sdiff" -2 [READONLY] [SOURCES] |call| list(call, Operator::Difference),
        "key [key ...]" "Lists the members that only the first set has.";
    "sunionstore" -3 [WRITE DENYOOM] [REPLACE, LATER_SOURCES] |call| store(call, Operator::Union),
        "destination key [key ...]" "Stores the union of sets.";
    "sinterstore" -3 [WRITE DENYOOM] [REPLACE, LATER_SOURCES] |call| store(call, Operator::Intersection),
        "destination key [key ...]" "Stores the intersection of sets.";
    "sdiffstore" -3 [WRITE DENYOOM] [REPLACE, LATER_SOURCES] |call| store(call, Operator::Difference),
        "destination key [key ...]" "Stores the members that only the first set has.";
    "sintercard" -3 [READONLY] [counted(1, READ.rights)] sintercard,
        "numkeys key [key ...] [LIMIT limit]" "Counts the members of an intersection.";
};

const NANOSECONDS_PER_ID: usize = 4;
const NANOSECONDS_PER_LOOKUP: usize = 60;

#[derive(Clone, Copy)]
enum Operator {
    Union,
    Intersection,
    Difference,
}

impl Operator {
    fn apply(self, sets: &[Set], packing: Packing) -> Combined<'_> {
        let sets: SmallVec<[_; 8]> = sets.iter().map(Set::view).collect();
        match self {
            Self::Union => union(&sets, packing),
            Self::Intersection => intersection(&sets, packing),
            Self::Difference => difference(&sets, packing),
        }
    }

    /// The most members that the result can have.
    fn most_members(self, sets: &[Set]) -> usize {
        let lens = sets.iter().map(|set| set.view().len());
        match self {
            Self::Union => lens.sum(),
            Self::Intersection => lens.min().unwrap_or(0),
            Self::Difference => sets[0].view().len(),
        }
    }

    fn nanoseconds(self, sets: &[Set]) -> usize {
        let lookups = self.most_members(sets) * NANOSECONDS_PER_LOOKUP;
        let pass =
            |set: SetRef| set.len() * NANOSECONDS_PER_ID + set.slow_len() * NANOSECONDS_PER_LOOKUP;
        sets.iter().map(|set| pass(set.view()).min(lookups)).sum()
    }
}

fn fetch(call: &mut Call, operator: Operator, names: Args) -> Outcome<SmallVec<[Set; 8]>> {
    let mut sets = SmallVec::with_capacity(names.len());
    for name in names {
        sets.push(call.keys.get_cloned(Key::new(name))?.unwrap_or_default());
    }
    if matches!(operator, Operator::Difference) && repeats_first(names) {
        sets[0] = Set::default();
    }
    Ok(sets)
}

fn list(call: &mut Call, operator: Operator) -> Outcome {
    let sets = fetch(call, operator, call.args)?;
    let packing = call.keys.settings.packing;
    let nanoseconds =
        operator.nanoseconds(&sets) + operator.most_members(&sets) * NANOSECONDS_PER_ELEMENT;
    Ok(call.keys.compute(nanoseconds, || {
        let result = operator.apply(&sets, packing);
        call.reply.set(result.len());
        result.for_each(|member| write_element(call.reply, member));
    })?)
}

fn store(call: &mut Call, operator: Operator) -> Outcome {
    let destination = call.key()?;
    let sets = fetch(call, operator, call.args)?;
    let packing = call.keys.settings.packing;
    let result = call.keys.compute(operator.nanoseconds(&sets), || {
        operator.apply(&sets, packing).into_set(packing)
    })?;
    call.reply.integer(result.view().len());
    call.keys
        .store(destination, result.into(), Event::set(call.command.name));
    Ok(())
}

fn sintercard(call: &mut Call) -> Outcome {
    let names = call.counted_names()?;
    let mut limit = 0;
    while call.accept("LIMIT") {
        limit = call.at_least(0, "LIMIT can't be negative")?;
    }
    call.end()?;
    let limit = if limit == 0 { usize::MAX } else { limit };
    let sets = fetch(call, Operator::Intersection, names)?;
    let views: SmallVec<[_; 8]> = sets.iter().map(Set::view).collect();
    let count = call.keys.compute_search(
        Operator::Intersection.nanoseconds(&sets),
        || soon_shares(&views, limit, GLANCE).then_some(limit),
        || count_intersection(&views, limit),
    )?;
    call.reply.integer(count);
    Ok(())
}
