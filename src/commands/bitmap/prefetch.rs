//! Fetching the bit that a command will read.

use crate::commands::prelude::*;
use crate::text::parse_digits;
use crate::types::string::Str;

#[inline(always)]
fn at_offset(
    offset: impl FnOnce() -> Option<u64>,
    step: u8,
    state: &mut u64,
    value: ValueRef,
) -> bool {
    let Ok(string) = Str::of(value) else {
        return false;
    };
    if step > 0 {
        string.prefetch_bit(*state);
        return false;
    }
    let Some(offset) = offset() else { return false };
    string.prefetch_directory(offset);
    *state = offset;
    true
}

pub fn bit(step: u8, state: &mut u64, request: Args, value: ValueRef) -> bool {
    at_offset(|| parse_digits(request.get(2)?), step, state, value)
}

pub fn first_field(step: u8, state: &mut u64, request: Args, value: ValueRef) -> bool {
    let offset = || match request.get(4)? {
        [b'#', index @ ..] => {
            parse_digits(index)?.checked_mul(parse_digits(request.get(3)?.get(1..)?)?)
        }
        offset => parse_digits(offset),
    };
    at_offset(offset, step, state, value)
}
