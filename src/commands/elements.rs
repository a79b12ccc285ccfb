//! What the commands of lists, sets and hashes have in common.

use foldhash::{HashSet, HashSetExt};

use super::prelude::*;
use crate::types::Element;

/// About how long it takes to write one element, and to draw one.
pub const NANOSECONDS_PER_ELEMENT: usize = 20;
pub const NANOSECONDS_PER_DRAW: usize = 200;
/// Fewer are written under the lock, which spares cloning the value.
pub const MANY_ELEMENTS: usize = 10_000;
/// How many lookups a search makes before it leaves its thread.
pub const GLANCE: usize = 1000;
/// A negative count allows repeats, so nothing else would bound the reply.
const MOST_REPEATING_DRAWS: usize = 10_000_000;

#[inline(always)]
pub fn write_element(reply: &mut Reply, element: Element) {
    match element {
        Element::Integer(integer @ 0..) => reply.bulk_number(integer.cast_unsigned()),
        Element::Text(text) => reply.bulk(text),
        _ => element.with_text(|text| reply.bulk(text)),
    }
}

#[inline]
pub fn write_optional(reply: &mut Reply, element: Option<Element>) {
    match element {
        Some(element) => write_element(reply, element),
        None => reply.null(),
    }
}

/// The count of `SRANDMEMBER` and its kin.
#[derive(Clone, Copy)]
pub struct Draw {
    pub count: usize,
    pub may_repeat: bool,
    /// The most bytes that repeats may come to.
    pub longest: usize,
}

impl Draw {
    /// From a value of `len` elements.
    pub fn new(call: &Call, count: i64, len: usize) -> Outcome<Self> {
        let may_repeat = count < 0;
        let count = count.unsigned_abs() as usize;
        ensure(
            !may_repeat || count <= MOST_REPEATING_DRAWS,
            "value is out of range, a negative count may not be below -10000000",
        )?;
        Ok(Self {
            count: if may_repeat { count } else { count.min(len) },
            may_repeat,
            longest: call.longest_string(),
        })
    }

    pub fn nanoseconds(self) -> usize {
        self.count * NANOSECONDS_PER_DRAW
    }

    /// Draws from `len` items. `walks` says whether `random` has to go through them to find one.
    /// `describe` gives what tells one from the others, and its bytes.
    pub fn take<'a, T: Copy>(
        self,
        len: usize,
        walks: bool,
        all: impl Iterator<Item = T>,
        random: impl Fn() -> Option<T>,
        describe: impl Fn(T) -> (Element<'a>, usize),
    ) -> Outcome<Vec<T>> {
        /// Listing the items costs about as much as this many walks to one.
        const FEW_WALKS: usize = 4;
        let is_much = self.count * 3 >= len || (walks && self.count > FEW_WALKS);
        if !self.may_repeat && !is_much {
            let mut seen = HashSet::with_capacity(self.count);
            return Ok(std::iter::from_fn(random)
                .filter(|&item| seen.insert(describe(item).0))
                .take(self.count)
                .collect());
        }
        let mut all: Vec<T> = if is_much { all.collect() } else { Vec::new() };
        if !self.may_repeat {
            if self.count < len {
                (0..self.count).for_each(|at| all.swap(at, fastrand::usize(at..len)));
                all.truncate(self.count);
            }
            return Ok(all);
        }
        let drawn: Vec<T> = std::iter::from_fn(|| fastrand::choice(&all).copied().or_else(&random))
            .take(self.count)
            .collect();
        let bytes: usize = drawn.iter().map(|&item| describe(item).1).sum();
        ensure(
            bytes <= self.longest,
            "value is out of range, the reply would exceed proto-max-bulk-len",
        )?;
        Ok(drawn)
    }
}

/// Whether a difference takes its first key from itself, which leaves nothing.
pub fn repeats_first(mut names: Args) -> bool {
    names
        .next()
        .is_some_and(|first| names.any(|name| name == first))
}
