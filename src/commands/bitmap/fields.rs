//! `BITFIELD`: integers packed in a string.

use crate::commands::prelude::*;
use smallvec::SmallVec;

use super::bits::{SETBIT, checked_offset};
use crate::commands::string::prefetch::first_field;
use crate::text::is_keyword;
use crate::types::string::{Field, Overflow, Str};

pub const ROWS: &[Row] = rows! {
    "bitfield" -2 [WRITE DENYOOM] [variable(EXCHANGE.rights, rights_of_bitfield)] bitfield, prefetch first_field,
        streak |keys, requests, config, reply| edit_each(keys, requests, config, reply, bitfield_in_streak),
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

/// Reads a request's operations in turn.
struct Operations<'a> {
    args: Args<'a>,
    /// The first offset, if the row's prefetch has read it already.
    hint: u64,
    longest_string: usize,
    overflow: Overflow,
}

impl<'a> Operations<'a> {
    #[inline(always)]
    fn new(args: Args<'a>, hint: u64, longest_string: usize) -> Self {
        Self {
            args,
            hint,
            longest_string,
            overflow: Overflow::Wrap,
        }
    }

    #[inline(always)]
    fn word(&mut self) -> &'a [u8] {
        self.args.next().expect("its keyword has counted them")
    }

    #[inline(always)]
    fn field(&mut self) -> Outcome<Field> {
        let Some((signed, width)) = Field::parse_type(self.word()) else {
            return Err("Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.".into());
        };
        let word = self.word();
        let offset = match std::mem::take(&mut self.hint) {
            0 => Field::parse_offset(word, width),
            offset => Some(offset),
        };
        Ok(Field {
            offset: checked_offset(offset, self.longest_string)?,
            width,
            signed,
        })
    }

    #[inline(always)]
    fn next(&mut self) -> Outcome<Option<(Field, Action)>> {
        while let Some(keyword) = self.args.next() {
            let left = self.args.len();
            let is_set = is_keyword(keyword, b"SET");
            if left >= 3 && (is_set || is_keyword(keyword, b"INCRBY")) {
                let (field, number) = (self.field()?, integer(self.word())?);
                let action = match is_set {
                    true => Action::Set(number, self.overflow),
                    false => Action::Add(number, self.overflow),
                };
                return Ok(Some((field, action)));
            } else if left >= 2 && is_keyword(keyword, b"GET") {
                return Ok(Some((self.field()?, Action::Get)));
            }
            ensure(
                left >= 1 && is_keyword(keyword, b"OVERFLOW"),
                CommandError::Syntax,
            )?;
            self.overflow = match &*Keyword::new(self.word()) {
                b"WRAP" => Overflow::Wrap,
                b"SAT" => Overflow::Saturate,
                b"FAIL" => Overflow::Fail,
                _ => return Err("Invalid OVERFLOW type specified".into()),
            };
        }
        Ok(None)
    }
}

/// Carries out an operation on a string that is long enough, replies, and says whether that was a change.
#[inline(always)]
fn apply(string: &mut Str, field: Field, action: Action, reply: &mut Reply) -> bool {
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
        reply.null();
        return false;
    };
    if new != old {
        field.change(string, old, new);
    }
    reply.integer(if matches!(action, Action::Set(..)) {
        old
    } else {
        new
    });
    new != old
}

fn bitfield(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let mut unread = Operations::new(call.args, call.hint, call.longest_string());
    let mut operations = SmallVec::<[_; 2]>::new();
    // That of a string that holds every field that is written.
    let mut len = 0;
    while let Some((field, action)) = unread.next()? {
        if !matches!(action, Action::Get) {
            len = len.max(field.end_byte());
        }
        operations.push((field, action));
    }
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
                changes += usize::from(apply(string, field, action, call.reply));
            }
            Ok(changes.max(grew.into()))
        })?;
    Ok(())
}

/// Takes a request that writes one field.
#[inline(always)]
fn bitfield_in_streak(string: &mut Str, edit: Edit) -> Option<usize> {
    let mut unread = Operations::new(edit.args, edit.hint, edit.config.proto_max_bulk_len.0);
    let (field, action) = unread.next().ok()??;
    if matches!(action, Action::Get) || !unread.args.is_empty() {
        return None;
    }
    let grew = string.grow(field.end_byte());
    edit.reply.array(1);
    Some((apply(string, field, action, edit.reply) | grew).into())
}
