//! Fetching the first bit that a command will read or change.

use crate::commands::prelude::*;
use crate::text::{is_keyword, parse_digits};
use crate::types::string::{Field, Str};

/// `offset` reads a request's offset, which is left as the hint. `edits` says whether it changes the bits there.
#[inline(always)]
fn at_offset(
    step: u8,
    approaches: &mut [Approach],
    offset: impl Fn(Args) -> Option<u64>,
    edits: impl Fn(Args) -> bool,
) -> bool {
    one_by_one(
        step,
        approaches,
        #[inline(always)]
        |step, approach| {
            let Some(string) = approach.get::<Str>() else {
                return false;
            };
            if step > 0 {
                let wanted = string.want_bit(approach.state, edits(approach.request), step == 1);
                approach.wanted = wanted.unwrap_or_default();
                return wanted.is_none();
            }
            let Some(offset) = offset(approach.request) else {
                return false;
            };
            string.prefetch_directory(offset);
            approach.state = offset;
            true
        },
    )
}

#[inline(always)]
fn bit_offset(request: Args) -> Option<u64> {
    parse_digits(request.get(2)?)
}

pub fn bit(step: u8, approaches: &mut [Approach]) -> bool {
    at_offset(step, approaches, bit_offset, |_| false)
}

pub fn bit_to_change(step: u8, approaches: &mut [Approach]) -> bool {
    at_offset(step, approaches, bit_offset, |_| true)
}

#[inline(always)]
fn byte_offset(request: Args) -> Option<u64> {
    bit_offset(request)?.checked_mul(8)
}

pub fn byte(step: u8, approaches: &mut [Approach]) -> bool {
    at_offset(step, approaches, byte_offset, |_| false)
}

pub fn byte_to_change(step: u8, approaches: &mut [Approach]) -> bool {
    at_offset(step, approaches, byte_offset, |_| true)
}

/// Where `BITPOS` starts, unless that is counted from the end. It takes the start for a byte's.
pub fn search_start(step: u8, approaches: &mut [Approach]) -> bool {
    let offset = |request: Args| request.get(3).map_or(Some(0), parse_digits)?.checked_mul(8);
    at_offset(step, approaches, offset, |_| false)
}

pub fn first_field(step: u8, approaches: &mut [Approach]) -> bool {
    let offset = |request: Args| {
        let (_, width) = Field::parse_type(request.get(3)?)?;
        Field::parse_offset(request.get(4)?, width)
    };
    let edits = |request: Args| {
        request
            .get(2)
            .is_some_and(|action| !is_keyword(action, b"GET"))
    };
    at_offset(step, approaches, offset, edits)
}
