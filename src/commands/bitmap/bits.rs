//! The bits of one string.

use std::ops::Range;

use crate::commands::prelude::*;
use crate::commands::string::clamp_range;
use crate::commands::string::prefetch::{bit, bit_to_change, search_start};
use crate::text::parse_digits;
use crate::types::string::{Str, StrRef};

pub const ROWS: &[Row] = rows! {
    "setbit" 4 [WRITE DENYOOM] [EXCHANGE] setbit, prefetch bit_to_change,
        "key offset value" "Sets or clears a bit, and returns the old one.";
    "getbit" 3 [READONLY FAST] [READ] getbit, prefetch bit,
        "key offset" "Returns a bit.";
    "bitcount" -2 [READONLY] [READ] bitcount, "key [start end [BYTE | BIT]]" "Counts the set bits.";
    "bitpos" -3 [READONLY] [READ] bitpos, prefetch search_start,
        "key bit [start [end [BYTE | BIT]]]" "Finds the first set or clear bit.";
};

pub const SETBIT: Event = Event::string("setbit");
pub const BAD_OFFSET: &str = "bit offset is not an integer or out of range";

#[inline]
pub fn checked_offset(call: &Call, offset: Option<u64>) -> Outcome<u64> {
    match offset {
        Some(offset) if offset / 8 < call.longest_string() as u64 => Ok(offset),
        _ => Err(BAD_OFFSET.into()),
    }
}

/// The next argument, which the row's prefetch may have read already.
#[inline(always)]
fn hinted_offset(call: &mut Call) -> Outcome<u64> {
    let word = call.word()?;
    let offset = match call.hint {
        0 => parse_digits(word),
        offset => Some(offset),
    };
    checked_offset(call, offset)
}

fn setbit(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let offset = hinted_offset(call)?;
    let bit = match call.word()? {
        b"0" => false,
        b"1" => true,
        _ => return Err("bit is not an integer or out of range".into()),
    };
    call.keys
        .edit(key, SETBIT, |string: &mut Str| -> Outcome<usize> {
            let grew = string.grow(offset as usize / 8 + 1);
            let old = string.view().bit(offset);
            if old != bit {
                string.flip(offset);
            }
            call.reply.integer(old);
            Ok((grew || old != bit).into())
        })?;
    Ok(())
}

fn getbit(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let offset = hinted_offset(call)?;
    call.reply.integer(
        call.keys
            .get::<Str>(key)?
            .is_some_and(|string| string.bit(offset)),
    );
    Ok(())
}

struct BitRange {
    start: i64,
    end: i64,
    /// The bits in each of the units that `start` and `end` count.
    unit: u64,
}

impl BitRange {
    const ALL: Self = Self {
        start: 0,
        end: -1,
        unit: 8,
    };

    fn unit(call: &mut Call) -> Outcome<u64> {
        match call.keyword().as_deref() {
            None | Some(b"BYTE") => Ok(8),
            Some(b"BIT") => Ok(1),
            Some(_) => Err(CommandError::Syntax.into()),
        }
    }

    fn within(&self, string: StrRef) -> Range<u64> {
        let range = clamp_range(self.start, self.end, string.len() as u64 * 8 / self.unit);
        range.start * self.unit..range.end * self.unit
    }
}

fn bitcount(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let range = match call.args.len() {
        0 => BitRange::ALL,
        2 | 3 => BitRange {
            start: call.integer()?,
            end: call.integer()?,
            unit: BitRange::unit(call)?,
        },
        _ => return Err(CommandError::Syntax.into()),
    };
    let string = call.keys.get::<Str>(key)?.unwrap_or_default();
    let is_reversed = range.end < range.start && range.start < 0;
    call.reply.integer(if is_reversed {
        0
    } else {
        string.count(range.within(string))
    });
    Ok(())
}

fn bitpos(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let bit = call.integer()?;
    ensure(matches!(bit, 0 | 1), "The bit argument must be 1 or 0.")?;
    ensure(call.args.len() <= 3, CommandError::Syntax)?;
    let start = call.args.next().map_or(Ok(0), integer)?;
    let end = call.args.next();
    let range = BitRange {
        start,
        unit: BitRange::unit(call)?,
        end: end.map_or(Ok(-1), integer)?,
    };
    let found = call
        .keys
        .get::<Str>(key)?
        .map_or((bit == 0).then_some(0), |string| {
            let range = range.within(string);
            // With no end given, a string counts as followed by zeros.
            let beyond = (bit == 0 && end.is_none() && !range.is_empty()).then_some(range.end);
            string.position(bit == 1, range).or(beyond)
        });
    call.reply.integer(found.map_or(-1, u64::cast_signed));
    Ok(())
}
