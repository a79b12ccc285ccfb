//! Fetching what a command will read inside a sorted set.

use crate::commands::prelude::*;
use crate::text::parse_digits;
use crate::types::zset::{End, Member, MemberProbe, RangeProbe, SortedSet};

#[inline(always)]
fn member_at(position: usize, step: u8, approach: &mut Approach) -> bool {
    let Ok(set) = SortedSet::of(approach.value) else {
        return false;
    };
    let mut probe = match step {
        0 => MemberProbe::new(Member::new(
            approach.request.get(position).unwrap_or_default(),
        )),
        _ => MemberProbe(*approach.state),
    };
    let goes_on = probe.step(step, set, approach.wanted);
    *approach.state = probe.0;
    goes_on
}

#[inline(always)]
pub fn first_member(step: u8, approach: &mut Approach) -> bool {
    member_at(2, step, approach)
}

/// The same for a command that also needs the way to the member's node.
#[inline(always)]
fn path_at(position: usize, step: u8, approach: &mut Approach) -> bool {
    let goes_on = member_at(position, step, approach);
    if !goes_on && let Ok(set) = SortedSet::of(approach.value) {
        MemberProbe(*approach.state).prefetch_path(set);
    }
    goes_on
}

#[inline(always)]
pub fn first_path(step: u8, approach: &mut Approach) -> bool {
    path_at(2, step, approach)
}

#[inline(always)]
pub fn last_path(step: u8, approach: &mut Approach) -> bool {
    path_at(approach.request.len() - 1, step, approach)
}

#[inline(always)]
fn ranks(from: End, step: u8, approach: &mut Approach) -> bool {
    let Ok(set) = SortedSet::of(approach.value) else {
        return false;
    };
    if step > 0 {
        return RangeProbe(*approach.state).step(step, set);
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

#[inline(always)]
pub fn rising_ranks(step: u8, approach: &mut Approach) -> bool {
    ranks(End::Min, step, approach)
}

#[inline(always)]
pub fn falling_ranks(step: u8, approach: &mut Approach) -> bool {
    ranks(End::Max, step, approach)
}
