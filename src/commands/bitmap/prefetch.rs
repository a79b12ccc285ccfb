//! Fetching the bit that a command will read or change.

use crate::commands::prelude::*;
use crate::text::parse_digits;
use crate::types::string::Str;

#[inline(always)]
fn at_offset(
    offset: impl FnOnce(Args) -> Option<u64>,
    edits: bool,
    step: u8,
    approach: &mut Approach,
) -> bool {
    let Ok(string) = Str::of(approach.value) else {
        return false;
    };
    if step > 0 {
        let wanted = string.want_bit(*approach.state, edits, step == 1);
        *approach.wanted = wanted.unwrap_or_default();
        return wanted.is_none();
    }
    let Some(offset) = offset(approach.request) else {
        return false;
    };
    string.prefetch_directory(offset);
    *approach.state = offset;
    true
}

#[inline(always)]
pub fn bit(step: u8, approach: &mut Approach) -> bool {
    at_offset(
        |request| parse_digits(request.get(2)?),
        false,
        step,
        approach,
    )
}

#[inline(always)]
pub fn bit_to_change(step: u8, approach: &mut Approach) -> bool {
    at_offset(
        |request| parse_digits(request.get(2)?),
        true,
        step,
        approach,
    )
}

#[inline(always)]
pub fn first_field(step: u8, approach: &mut Approach) -> bool {
    let offset = |request: Args| match request.get(4)? {
        [b'#', index @ ..] => {
            parse_digits(index)?.checked_mul(parse_digits(request.get(3)?.get(1..)?)?)
        }
        offset => parse_digits(offset),
    };
    let edits = approach
        .request
        .get(2)
        .is_some_and(|action| !action.eq_ignore_ascii_case(b"GET"));
    at_offset(offset, edits, step, approach)
}
