//! What a row gives the lookahead, so that it can fetch from inside a value.

use crate::memory::Wanted;
use crate::resp::Args;
use crate::types::ValueRef;

/// Takes one step, counted from 0, towards what some requests will read inside their keys' values.
/// Returns whether any of them has a further one.
pub type Prefetch = fn(u8, &mut [Approach]) -> bool;

/// A request on its way into a value.
pub struct Approach<'a> {
    pub request: Args<'a>,
    pub value: ValueRef<'a>,
    /// The prefetch's own from step to step. The handler gets it as a hint.
    pub state: &'a mut u64,
    /// What the last step leaves to be fetched shortly before the handler runs.
    pub wanted: &'a mut Wanted,
    pub goes_on: bool,
}

/// A [`Prefetch`] made of one for a single request. Each of the first steps gets a loop of its own.
#[inline(always)]
pub fn one_by_one(
    step: u8,
    approaches: &mut [Approach],
    take_step: impl Fn(u8, &mut Approach) -> bool,
) -> bool {
    match step {
        0 => each_that_goes_on(0, approaches, take_step),
        1 => each_that_goes_on(1, approaches, take_step),
        2 => each_that_goes_on(2, approaches, take_step),
        _ => each_that_goes_on(step, approaches, take_step),
    }
}

#[inline(always)]
fn each_that_goes_on(
    step: u8,
    approaches: &mut [Approach],
    take_step: impl Fn(u8, &mut Approach) -> bool,
) -> bool {
    let mut any_goes_on = false;
    for approach in approaches {
        if step == 0 || approach.goes_on {
            approach.goes_on = take_step(step, approach);
            any_goes_on |= approach.goes_on;
        }
    }
    any_goes_on
}
