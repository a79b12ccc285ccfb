//! What a row gives the lookahead, so that it can fetch from inside a value, or even answer from it.

use std::ops::Range;
use std::ptr::fn_addr_eq;

use arrayvec::ArrayVec;

use crate::config::Config;
use crate::memory::Wanted;
use crate::resp::{Args, BATCH, Reply};
use crate::text::is_keyword;
use crate::types::{Typed, ValueRef, View};

/// The requests that are fetched for, and then run, at a time. Handlers read so much that what had been fetched
/// for more would leave the nearest cache.
pub const PIECE: usize = 32;
/// In commands: how far ahead of its turn a block of several lines is fetched.
pub(super) const LEAD: usize = 4;
/// A request that reads or writes a longer value is left to its handler, and so is timed by itself.
pub const QUICK_TO_COPY: usize = 4096;

/// Takes one step, counted from 0, towards what some requests will read inside their keys' values.
/// Returns whether any of them has a further one.
pub type Prefetch = fn(u8, &mut [Approach]) -> bool;

/// Answers so many of the first requests from their keys' values, up to one that it leaves to the handler.
/// Returns how many are done.
pub type Glance = fn(&[Approach], usize, &Config, &mut Reply) -> usize;

/// A request on its way into a value.
pub struct Approach<'a> {
    pub request: Args<'a>,
    /// `None` if the key is missing.
    pub value: Option<ValueRef<'a>>,
    /// The prefetch's own from step to step. The handler gets it as a hint.
    pub state: u64,
    /// What the last step leaves to be fetched shortly before the handler runs.
    pub wanted: Wanted,
    pub goes_on: bool,
}

impl<'a> Approach<'a> {
    #[inline(always)]
    pub(super) fn new(request: Args<'a>, value: Option<ValueRef<'a>>) -> Self {
        Self {
            request,
            value,
            state: 0,
            wanted: Wanted::default(),
            goes_on: true,
        }
    }

    /// Whether this option follows the request's first `words`. `None` if anything else does.
    #[inline(always)]
    pub fn ends_with_option<const N: usize>(&self, words: usize, option: &[u8; N]) -> Option<bool> {
        match self.request.get(words) {
            None => Some(false),
            Some(last) => {
                (self.request.len() == words + 1 && is_keyword(last, option)).then_some(true)
            }
        }
    }

    /// The value, if there is one of this type.
    #[inline(always)]
    pub fn get<T: Typed>(&self) -> Option<View<'a, T::Large>> {
        T::of(self.value?).ok()
    }

    /// The same, where a missing key counts as an empty value.
    #[inline(always)]
    pub fn get_or_empty<T: Typed>(&self) -> Option<View<'a, T::Large>> {
        self.value
            .map_or(Some(View::default()), |value| T::of(value).ok())
    }
}

/// Which approaches have which prefetch. Neighbours with one take each step in one call.
#[derive(Default)]
pub(super) struct Prefetches(ArrayVec<(Prefetch, Range<usize>), BATCH>);

impl Prefetches {
    #[inline(always)]
    pub fn add(&mut self, prefetch: Prefetch, approaches: Range<usize>) {
        match self.0.last_mut() {
            Some((last, earlier))
                if fn_addr_eq(*last, prefetch) && earlier.end == approaches.start =>
            {
                earlier.end = approaches.end
            }
            _ => self.0.push((prefetch, approaches)),
        }
    }

    /// Takes each step for all of them before the next.
    #[inline(always)]
    pub fn take_steps(&mut self, approaches: &mut [Approach]) {
        let mut step = 0;
        while !self.0.is_empty() {
            self.0
                .retain(|(prefetch, range)| prefetch(step, &mut approaches[range.clone()]));
            step += 1;
        }
    }
}

/// A [`Glance`] made of one for a single request, which returns `None` if it has written nothing.
#[inline(always)]
pub fn answer_each(
    approaches: &[Approach],
    count: usize,
    config: &Config,
    reply: &mut Reply,
    answer: impl Fn(&Approach, &Config, &mut Reply) -> Option<()>,
) -> usize {
    /// The locks are given up once the replies have taken this many bytes.
    const MOST_BYTES: usize = 16 * QUICK_TO_COPY;
    let start = reply.buffered();
    for (index, approach) in approaches[..count].iter().enumerate() {
        if let Some(later) = approaches.get(index + LEAD) {
            later.wanted.prefetch();
        }
        if reply.buffered() - start > MOST_BYTES || answer(approach, config, reply).is_none() {
            return index;
        }
    }
    count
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
