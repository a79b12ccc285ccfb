//! The bits of one string.

use std::ops::Range;

use crate::commands::prelude::*;
use crate::commands::string::clamp_range;
use crate::commands::string::prefetch::{bit, bit_to_change, search_start};
use crate::text::parse_digits;
use crate::types::string::{Str, StrRef};

pub const ROWS: &[Row] = rows! {
    "setbit" 4 [WRITE DENYOOM] [EXCHANGE] setbit, prefetch bit_to_change,
        streak |keys, requests, config, reply| edit_each(keys, requests, config, reply, setbit_in_streak),
        "key offset value" "Sets or clears a bit, and returns the old one.";
    "getbit" 3 [READONLY FAST] [READ] getbit, prefetch bit, glance glance_at_bit,
        "key offset" "Returns a bit.";
    "bitcount" -2 [READONLY] [READ] bitcount, "key [start end [BYTE | BIT]]" "Counts the set bits.";
    "bitpos" -3 [READONLY] [READ] bitpos, prefetch search_start,
        "key bit [start [end [BYTE | BIT]]]" "Finds the first set or clear bit.";
};

pub const SETBIT: Event = Event::string("setbit");
pub const BAD_OFFSET: &str = "bit offset is not an integer or out of range";

/// An offset that lies in a string of the `longest` length.
#[inline(always)]
pub fn checked_offset(offset: Option<u64>, longest: usize) -> Outcome<u64> {
    match offset {
        Some(offset) if offset / 8 < longest as u64 => Ok(offset),
        _ => Err(BAD_OFFSET.into()),
    }
}

/// The same for an argument that the row's prefetch may have read already.
#[inline(always)]
fn hinted_offset(word: &[u8], hint: u64, longest: usize) -> Outcome<u64> {
    let offset = match hint {
        0 => parse_digits(word),
        offset => Some(offset),
    };
    checked_offset(offset, longest)
}

#[inline(always)]
fn parse_bit(word: &[u8]) -> Outcome<bool> {
    match *word {
        [digit @ (b'0' | b'1')] => Ok(digit == b'1'),
        _ => Err("bit is not an integer or out of range".into()),
    }
}

/// Replies with the old bit, and returns the number of changes.
#[inline(always)]
fn replace_bit(string: &mut Str, offset: u64, bit: bool, reply: &mut Reply) -> usize {
    let grew = string.grow(offset as usize / 8 + 1);
    let old = string.view().bit(offset);
    if old != bit {
        string.flip(offset);
    }
    reply.integer(old);
    (grew || old != bit).into()
}

fn setbit(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let offset = hinted_offset(call.word()?, call.hint, call.longest_string())?;
    let bit = parse_bit(call.word()?)?;
    call.keys
        .edit(key, SETBIT, |string: &mut Str| -> Outcome<usize> {
            Ok(replace_bit(string, offset, bit, call.reply))
        })?;
    Ok(())
}

#[inline(always)]
fn setbit_in_streak(string: &mut Str, edit: Edit) -> Option<usize> {
    let longest = edit.config.proto_max_bulk_len.0;
    let offset = hinted_offset(edit.args.get(0)?, edit.hint, longest).ok()?;
    let bit = parse_bit(edit.args.get(1)?).ok()?;
    Some(replace_bit(string, offset, bit, edit.reply))
}

fn getbit(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let offset = hinted_offset(call.word()?, call.hint, call.longest_string())?;
    call.reply.integer(
        call.keys
            .get::<Str>(key)?
            .is_some_and(|string| string.bit(offset)),
    );
    Ok(())
}

#[inline(always)]
fn glance_at_bit(approach: &Approach, config: &Config, reply: &mut Reply) -> Option<()> {
    let longest = config.proto_max_bulk_len.0;
    let offset = hinted_offset(approach.request.get(2)?, approach.state, longest).ok()?;
    reply.integer(approach.get_or_empty::<Str>()?.bit(offset));
    Some(())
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
