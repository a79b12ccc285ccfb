//! Fetching what a command will read inside a sorted set.

use crate::commands::prelude::*;
use crate::text::parse_digits;
use crate::types::zset::{End, Member, MemberProbe, RangeProbe, SortedSet};

#[inline(always)]
fn member_at(position: usize, step: u8, state: &mut u64, request: Args, value: ValueRef) -> bool {
    let Ok(set) = SortedSet::of(value) else {
        return false;
    };
    let mut probe = match step {
        0 => MemberProbe::new(Member::new(request.get(position).unwrap_or_default())),
        _ => MemberProbe(*state),
    };
    let goes_on = probe.step(step, set);
    *state = probe.0;
    goes_on
}

pub fn first_member(step: u8, state: &mut u64, request: Args, value: ValueRef) -> bool {
    member_at(2, step, state, request, value)
}

/// The same for a command that also needs the way to the member's node.
#[inline(always)]
fn path_at(position: usize, step: u8, state: &mut u64, request: Args, value: ValueRef) -> bool {
    let goes_on = member_at(position, step, state, request, value);
    if !goes_on && let Ok(set) = SortedSet::of(value) {
        MemberProbe(*state).prefetch_path(set);
    }
    goes_on
}

pub fn first_path(step: u8, state: &mut u64, request: Args, value: ValueRef) -> bool {
    path_at(2, step, state, request, value)
}

pub fn last_path(step: u8, state: &mut u64, request: Args, value: ValueRef) -> bool {
    path_at(request.len() - 1, step, state, request, value)
}

#[inline(always)]
fn ranks(from: End, step: u8, state: &mut u64, request: Args, value: ValueRef) -> bool {
    let Ok(set) = SortedSet::of(value) else {
        return false;
    };
    if step > 0 {
        return RangeProbe(*state).step(step, set);
    }
    let number = |position| request.get(position).and_then(parse_digits);
    if let Some(first) = number(2)
        && let Some(last) = number(3)
        && let Some(probe) = RangeProbe::new(set, first as usize..last as usize + 1, from)
    {
        *state = probe.0;
        return true;
    }
    false
}

pub fn rising_ranks(step: u8, state: &mut u64, request: Args, value: ValueRef) -> bool {
    ranks(End::Min, step, state, request, value)
}

pub fn falling_ranks(step: u8, state: &mut u64, request: Args, value: ValueRef) -> bool {
    ranks(End::Max, step, state, request, value)
}
