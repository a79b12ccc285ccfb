//! Setting and removing fields.

use super::access::{edit, first_field};
use crate::commands::prelude::*;
use crate::text::{LongDouble, parse_integer};
use crate::types::Element;
use crate::types::hash::Field;

pub const ROWS: &[Row] = rows! {
    "hset" -4 [WRITE DENYOOM FAST] [CHANGE] hset, prefetch first_field,
        "key field value [field value ...]" "Sets fields, and counts the new ones.";
    "hmset" -4 [WRITE DENYOOM FAST] [CHANGE] hmset, prefetch first_field,
        "key field value [field value ...]" "Sets fields.";
    "hsetnx" 4 [WRITE DENYOOM FAST] [INSERT] hsetnx, prefetch first_field,
        "key field value" "Sets a field if it is missing.";
    "hdel" -3 [WRITE FAST] [REMOVE] hdel, prefetch first_field,
        "key field [field ...]" "Removes fields.";
    "hincrby" 4 [WRITE DENYOOM FAST] [EXCHANGE] hincrby, prefetch first_field,
        "key field increment" "Adds to a field's integer.";
    "hincrbyfloat" 4 [WRITE DENYOOM FAST] [EXCHANGE] hincrbyfloat, prefetch first_field,
        "key field increment" "Adds to a field's floating-point number.";
};

pub const HSET: Event = Event::hash("hset");
pub const HDEL: Event = Event::hash("hdel");

#[inline]
pub fn field<'a>(name: &'a [u8], value: &'a [u8], deadline: Option<i64>) -> Field<'a> {
    Field {
        name: Element::new(name),
        value: Element::new(value),
        deadline,
    }
}

/// Returns how many are new.
fn set_pairs(call: &mut Call) -> Outcome<usize> {
    let key = call.key()?;
    ensure(call.args.len().is_multiple_of(2), call.arity_error())?;
    let packing = call.keys.settings.packing;
    let mut added = 0;
    edit(call.keys, key, HSET, |hash| {
        hash.view()
            .prefetch_all(call.args.pairs().map(|(name, _)| name));
        let fields = call
            .args
            .pairs()
            .map(|(name, value)| field(name, value, None));
        added = hash.set_all(fields, packing);
        Ok(call.args.len() / 2)
    })?;
    Ok(added)
}

fn hset(call: &mut Call) -> Outcome {
    let added = set_pairs(call)?;
    call.reply.integer(added);
    Ok(())
}

fn hmset(call: &mut Call) -> Outcome {
    set_pairs(call)?;
    call.reply.ok();
    Ok(())
}

fn hsetnx(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let name = call.word()?;
    let value = call.word()?;
    let packing = call.keys.settings.packing;
    let added = edit(call.keys, key, HSET, |hash| {
        let is_missing = hash.view().get(name).is_none();
        if is_missing {
            hash.set(field(name, value, None), packing);
        }
        Ok(is_missing.into())
    })?;
    call.reply.integer(added);
    Ok(())
}

fn hdel(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let removed = edit(call.keys, key, HDEL, |hash| {
        hash.view().prefetch_all(call.args);
        Ok(hash.remove_all(call.args, |_, _| true))
    })?;
    call.reply.integer(removed);
    Ok(())
}

fn hincrby(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let name = call.word()?;
    let increment = call.integer()?;
    let packing = call.keys.settings.packing;
    edit(call.keys, key, Event::hash("hincrby"), |hash| {
        let mut sum = 0;
        hash.update(name, packing, |old| -> Outcome<Element> {
            let number = match old {
                None => 0,
                Some(Element::Integer(number)) => number,
                Some(value) => value
                    .with_text(parse_integer)
                    .ok_or("hash value is not an integer")?,
            };
            sum = number
                .checked_add(increment)
                .ok_or("increment or decrement would overflow")?;
            Ok(Element::Integer(sum))
        })?;
        call.reply.integer(sum);
        Ok(1)
    })?;
    Ok(())
}

fn hincrbyfloat(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let name = call.word()?;
    let increment = LongDouble::parse(call.word()?).ok_or(CommandError::NotFloat)?;
    ensure(increment.is_finite(), "value is NaN or Infinity")?;
    let packing = call.keys.settings.packing;
    let mut text = String::new();
    let mut deadline = None;
    edit(call.keys, key, Event::hash("hincrbyfloat"), |hash| {
        let mut sum = increment;
        if let Some(old) = hash.view().get(name) {
            sum = sum
                + old
                    .value
                    .with_text(LongDouble::parse)
                    .ok_or("hash value is not a float")?;
            deadline = old.deadline;
        }
        ensure(sum.is_finite(), "increment would produce NaN or Infinity")?;
        text = sum.to_string();
        hash.set(field(name, text.as_bytes(), deadline), packing);
        Ok(1)
    })?;
    // Another machine's floating point could round differently.
    call.journal([b"HSET", key.name, name, text.as_bytes()]);
    if let Some(deadline) = deadline {
        call.journal([
            b"HPEXPIREAT",
            key.name,
            deadline.to_string().as_bytes(),
            b"FIELDS",
            b"1",
            name,
        ]);
    }
    call.reply.bulk(text);
    Ok(())
}
