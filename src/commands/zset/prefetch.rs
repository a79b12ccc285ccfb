//! Fetching what a command will read inside a sorted set.

use crate::commands::prelude::*;
use crate::text::parse_digits;
use crate::types::zset::{End, Member, MemberProbe, RangeProbe, SortedSet};

#[inline(always)]
fn member_at(position: usize, approach: &mut Approach) -> bool {
    let Ok(set) = SortedSet::of(approach.value) else {
        return false;
    };
    let mut probe = match approach.step {
        0 => MemberProbe::new(Member::new(
            approach.request.get(position).unwrap_or_default(),
        )),
        _ => MemberProbe(*approach.state),
    };
    let goes_on = probe.step(approach.step, set, approach.wanted);
    *approach.state = probe.0;
    goes_on
}

pub fn first_member(approach: &mut Approach) -> bool {
    member_at(2, approach)
}

/// The same for a command that also needs the way to the member's node.
#[inline(always)]
fn path_at(position: usize, approach: &mut Approach) -> bool {
    let goes_on = member_at(position, approach);
    if !goes_on && let Ok(set) = SortedSet::of(approach.value) {
        MemberProbe(*approach.state).prefetch_path(set);
    }
    goes_on
}

pub fn first_path(approach: &mut Approach) -> bool {
    path_at(2, approach)
}

pub fn last_path(approach: &mut Approach) -> bool {
    path_at(approach.request.len() - 1, approach)
}

#[inline(always)]
fn ranks(from: End, approach: &mut Approach) -> bool {
    let Ok(set) = SortedSet::of(approach.value) else {
        return false;
    };
    if approach.step > 0 {
        return RangeProbe(*approach.state).step(approach.step, set);
    }
    let number = |position| approach.request.get(position).and_then(parse_digits);
    if let Some(first) = number(2)
        && let Some(last) = number(3)
        && let Some(probe) = RangeProbe::new(set, first as usize..last as usize + 1, from)
    {
        *approach.state = probe.0;
        return true;
    }
    false
}

pub fn rising_ranks(approach: &mut Approach) -> bool {
    ranks(End::Min, approach)
}

pub fn falling_ranks(approach: &mut Approach) -> bool {
    ranks(End::Max, approach)
}
