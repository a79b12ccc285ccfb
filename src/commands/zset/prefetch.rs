//! Fetching what a command will read inside a sorted set.

use arrayvec::ArrayVec;

use crate::commands::prelude::*;
use crate::resp::BATCH;
use crate::text::parse_integer;
use crate::types::zset::{
    Descent, End, EndProbe, Member, MemberProbe, RangeProbe, SortedSet, SortedSetRef,
};

/// Finds the member that `position` says where to read. `then` fetches what else the command needs.
#[inline(always)]
fn member(
    step: u8,
    approaches: &mut [Approach],
    position: impl Fn(Args) -> usize,
    then: impl Fn(MemberProbe, SortedSetRef),
) -> bool {
    one_by_one(
        step,
        approaches,
        #[inline(always)]
        |step, approach| {
            let Some(set) = approach.get::<SortedSet>() else {
                return false;
            };
            let request = approach.request;
            let mut probe = match step {
                0 => MemberProbe::new(Member::new(
                    request.get(position(request)).unwrap_or_default(),
                )),
                _ => MemberProbe(approach.state),
            };
            let goes_on = probe.step(step, set, &mut approach.wanted);
            approach.state = probe.0;
            if !goes_on {
                then(probe, set);
            }
            goes_on
        },
    )
}

pub fn first_member(step: u8, approaches: &mut [Approach]) -> bool {
    member(step, approaches, |_| 2, |_, _| {})
}

pub fn first_rank(step: u8, approaches: &mut [Approach]) -> bool {
    member(step, approaches, |_| 2, MemberProbe::prefetch_rank)
}

pub fn first_path(step: u8, approaches: &mut [Approach]) -> bool {
    member(step, approaches, |_| 2, MemberProbe::prefetch_spans)
}

#[inline(never)]
pub fn last_path(step: u8, approaches: &mut [Approach]) -> bool {
    member(
        step,
        approaches,
        |request| request.len() - 1,
        MemberProbe::prefetch_spans,
    )
}

/// The same for `ZADD`. If its first few members are new, so are most others, and a search for their
/// nodes would only be repeated by the handler.
pub fn added_member(step: u8, approaches: &mut [Approach]) -> bool {
    const SAMPLE: usize = 4;
    match approaches.split_at_mut_checked(SAMPLE) {
        Some((sample, others)) if step == MemberProbe::FINDS_NODE => {
            let has_found = last_path(step, sample);
            if has_found {
                last_path(step, others);
            }
            has_found
        }
        _ => last_path(step, approaches),
    }
}

#[inline(never)]
fn member_at(step: u8, approaches: &mut [Approach], end: End) -> bool {
    one_by_one(step, approaches, |step, approach| {
        let mut probe = EndProbe(approach.state);
        let goes_on = approach
            .get::<SortedSet>()
            .is_some_and(|set| probe.step(step, set, end, &mut approach.wanted));
        approach.state = probe.0;
        goes_on
    })
}

/// Also for removing a range, which mostly trims the oldest.
pub fn lowest_member(step: u8, approaches: &mut [Approach]) -> bool {
    member_at(step, approaches, End::Min)
}

pub fn highest_member(step: u8, approaches: &mut [Approach]) -> bool {
    member_at(step, approaches, End::Max)
}

/// Finds the first nodes of ranges of ranks.
#[inline(never)]
fn find_ranges(approaches: &mut [Approach], from: End) -> bool {
    let mut descents = ArrayVec::<_, BATCH>::new();
    for approach in &mut *approaches {
        let start = || {
            let set = approach.get::<SortedSet>()?;
            let number =
                |position| usize::try_from(parse_integer(approach.request.get(position)?)?).ok();
            RangeProbe::start(set, number(2)?..number(3)? + 1, from)
        };
        let started = start();
        approach.goes_on = started.is_some();
        if let Some((probe, descent)) = started {
            approach.state = probe.0;
            descents.push(descent);
        }
    }
    Descent::finish_all(&mut descents);
    let started = approaches.iter_mut().filter(|approach| approach.goes_on);
    for (approach, descent) in started.zip(&descents) {
        approach.state = RangeProbe(approach.state).arrived(descent).0;
    }
    !descents.is_empty()
}

fn ranks(step: u8, approaches: &mut [Approach], from: End) -> bool {
    if step == 0 {
        return find_ranges(approaches, from);
    }
    one_by_one(step, approaches, |step, approach| {
        approach
            .get::<SortedSet>()
            .is_some_and(|set| RangeProbe(approach.state).step(step, set))
    })
}

pub fn rising_ranks(step: u8, approaches: &mut [Approach]) -> bool {
    ranks(step, approaches, End::Min)
}

pub fn falling_ranks(step: u8, approaches: &mut [Approach]) -> bool {
    ranks(step, approaches, End::Max)
}
