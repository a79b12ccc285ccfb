//! `BITFIELD`: integers packed in a string.

use crate::commands::prelude::*;
use smallvec::SmallVec;

use super::bits::{SETBIT, checked_offset};
use crate::commands::string::prefetch::first_field;
use crate::types::string::{Field, Overflow, Str};

pub const ROWS: &[Row] = rows! {
    "bitfield" -2 [WRITE DENYOOM] [variable(EXCHANGE.rights, rights_of_bitfield)] bitfield, prefetch first_field,
        "key [GET encoding offset | [OVERFLOW <WRAP | SAT | FAIL>] <SET encoding offset value | INCRBY encoding offset increment> ...]"
        "Reads, sets and increments integers of any width at any bit offset.";
    "bitfield_ro" -2 [READONLY FAST] [READ] bitfield, prefetch first_field,
        "key [GET encoding offset ...]" "Reads integers of any width at any bit offset.";
};

fn rights_of_bitfield(request: Args) -> Rights {
    let mut rest = request.after(2);
    while let Some(keyword) = rest.next() {
        rest = match (&*Keyword::new(keyword), rest.len()) {
            (b"GET", 2..) => rest.after(2),
            (b"OVERFLOW", 1..) => rest.after(1),
            _ => return EXCHANGE.rights,
        };
    }
    READ.rights
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Add(i64, Overflow),
}

#[inline(always)]
fn parse_field(call: &mut Call) -> Outcome<Field> {
    let Some((signed, width)) = Field::parse_type(call.word()?) else {
        return Err("Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.".into());
    };
    let word = call.word()?;
    // The row's prefetch may have read the first offset already.
    let offset = match std::mem::take(&mut call.hint) {
        0 => Field::parse_offset(word, width),
        offset => Some(offset),
    };
    Ok(Field {
        offset: checked_offset(call, offset)?,
        width,
        signed,
    })
}

/// Returns the length of a string that holds every field that is written, which is zero if none is.
#[inline(always)]
fn parse_operations(
    call: &mut Call,
    operations: &mut SmallVec<[(Field, Action); 2]>,
) -> Outcome<usize> {
    let mut overflow = Overflow::Wrap;
    let mut len = 0;
    while let Some(keyword) = call.args.next() {
        let left = call.args.len();
        let is = |name: &[u8], arguments| left >= arguments && keyword.eq_ignore_ascii_case(name);
        let is_set = is(b"SET", 3);
        if is_set || is(b"INCRBY", 3) {
            let (field, number) = (parse_field(call)?, call.integer()?);
            let action = if is_set { Action::Set } else { Action::Add };
            operations.push((field, action(number, overflow)));
            len = len.max(field.end_byte());
        } else if is(b"GET", 2) {
            operations.push((parse_field(call)?, Action::Get));
        } else if is(b"OVERFLOW", 1) {
            overflow = match call.keyword().as_deref() {
                Some(b"WRAP") => Overflow::Wrap,
                Some(b"SAT") => Overflow::Saturate,
                Some(b"FAIL") => Overflow::Fail,
                _ => return Err("Invalid OVERFLOW type specified".into()),
            };
        } else {
            return Err(CommandError::Syntax.into());
        }
    }
    Ok(len)
}

fn bitfield(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let mut operations = SmallVec::new();
    let len = parse_operations(call, &mut operations)?;
    let operations = &operations[..];
    let offsets = || operations.iter().map(|(field, _)| field.offset);
    if len == 0 {
        let string = call.keys.get::<Str>(key)?.unwrap_or_default();
        string.prefetch_bits(offsets(), false);
        call.reply.array(operations.len());
        for (field, _) in operations {
            call.reply.integer(field.read(string));
        }
        return Ok(());
    }
    ensure(
        call.command.is(Flags::WRITE),
        "BITFIELD_RO only supports the GET subcommand",
    )?;
    call.keys
        .edit(key, SETBIT, |string: &mut Str| -> Outcome<usize> {
            let grew = string.grow(len);
            string.view().prefetch_bits(offsets(), true);
            let mut changes = 0;
            call.reply.array(operations.len());
            for &(field, action) in operations {
                let old = field.read(string.view());
                let new = match action {
                    Action::Get => Some(old),
                    // Redis reads a negative value for an unsigned field as a very large one.
                    Action::Set(value, overflow) if !field.signed => {
                        field.fit(value.cast_unsigned().into(), overflow)
                    }
                    Action::Set(value, overflow) => field.fit(value.into(), overflow),
                    Action::Add(increment, overflow) => {
                        field.fit(i128::from(old) + i128::from(increment), overflow)
                    }
                };
                let Some(new) = new else {
                    call.reply.null();
                    continue;
                };
                if new != old {
                    field.change(string, old, new);
                    changes += 1;
                }
                call.reply.integer(if matches!(action, Action::Set(..)) {
                    old
                } else {
                    new
                });
            }
            Ok(changes.max(grew.into()))
        })?;
    Ok(())
}
