//! Reading hashes.

use super::access::{cloned, first_field, read};
use crate::commands::elements::{
    Draw, MANY_ELEMENTS, NANOSECONDS_PER_ELEMENT, write_element, write_optional,
};
use crate::commands::prelude::*;
use crate::commands::scanning::scan_value;
use crate::types::Element;
use crate::types::hash::{Field, Hash, HashRef};

pub const ROWS: &[Row] = rows! {
    "hget" 3 [READONLY FAST] [READ] hget, prefetch first_field, glance glance_at_field,
        "key field" "Returns a field's value.";
    "hmget" -3 [READONLY FAST] [READ] hmget, prefetch first_field,
        "key field [field ...]" "Returns several fields' values.";
    "hexists" 3 [READONLY FAST] [PEEK] |call| measure(call, |_| 1), prefetch first_field,
        "key field" "Says whether a field exists.";
    "hstrlen" 3 [READONLY FAST] [PEEK] |call| measure(call, |field| field.value.text_len()), prefetch first_field,
        "key field" "Returns the length of a field's value.";
    "hlen" 2 [READONLY FAST] [PEEK] hlen,
        "key" "Counts the fields.";
    "hgetall" 2 [READONLY] [READ] |call| list(call, Parts::Both),
        "key" "Lists the fields and their values.";
    "hkeys" 2 [READONLY] [READ] |call| list(call, Parts::Names),
        "key" "Lists the fields.";
    "hvals" 2 [READONLY] [READ] |call| list(call, Parts::Values),
        "key" "Lists the values.";
    "hrandfield" -2 [READONLY] [READ] hrandfield,
        "key [count [WITHVALUES]]" "Returns random fields.";
    "hscan" -3 [READONLY] [READ] hscan,
        "key cursor [MATCH pattern] [COUNT count] [NOVALUES]" "Lists fields and values, a few at a time.";
};

#[derive(Clone, Copy, PartialEq)]
enum Parts {
    Names,
    Values,
    Both,
}

fn hget(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let name = call.word()?;
    Ok(read(call.keys, key, |hash| {
        write_optional(call.reply, hash.get(name).map(|field| field.value))
    })?)
}

#[inline(always)]
fn glance_at_field(approach: &Approach, _: &Config, reply: &mut Reply) -> Option<()> {
    let field = approach
        .get_or_empty::<Hash>()?
        .get(approach.request.get(2)?);
    match field.map(|field| field.value) {
        Some(Element::Text(text)) if text.len() > QUICK_TO_COPY => return None,
        value => write_optional(reply, value),
    }
    Some(())
}

fn hmget(call: &mut Call) -> Outcome {
    let key = call.key()?;
    read(call.keys, key, |hash| {
        call.reply.array(call.args.len());
        hash.get_all(call.args, |field| {
            write_optional(call.reply, field.map(|field| field.value))
        });
    })?;
    Ok(())
}

fn measure(call: &mut Call, of_field: fn(Field) -> usize) -> Outcome {
    let key = call.key()?;
    let name = call.word()?;
    call.reply.integer(read(call.keys, key, |hash| {
        hash.get(name).map_or(0, of_field)
    })?);
    Ok(())
}

fn hlen(call: &mut Call) -> Outcome {
    let key = call.key()?;
    call.reply.integer(read(call.keys, key, |hash| hash.len())?);
    Ok(())
}

#[inline]
fn write_all(reply: &mut Reply, hash: HashRef, parts: Parts) {
    if parts == Parts::Both {
        reply.map(hash.len());
    } else {
        reply.array(hash.len());
    }
    // In a loop of their own, names need not wait for the lengths of values that lie elsewhere.
    if parts == Parts::Names {
        return hash.for_each(
            #[inline(always)]
            |field| write_element(reply, field.name),
        );
    }
    hash.for_each(
        #[inline(always)]
        |field| {
            if parts == Parts::Both {
                write_element(reply, field.name);
            }
            write_element(reply, field.value);
        },
    );
}

fn list(call: &mut Call, parts: Parts) -> Outcome {
    let key = call.key()?;
    let is_written = read(call.keys, key, |hash| {
        let is_short = hash.len() < MANY_ELEMENTS;
        if is_short {
            write_all(call.reply, hash, parts);
        }
        is_short
    })?;
    if !is_written {
        let hash = cloned(call.keys, key)?;
        call.keys
            .compute(2 * hash.view().len() * NANOSECONDS_PER_ELEMENT, || {
                write_all(call.reply, hash.view(), parts)
            })?;
    }
    Ok(())
}

fn hrandfield(call: &mut Call) -> Outcome {
    let key = call.key()?;
    if call.args.is_empty() {
        return Ok(read(call.keys, key, |hash| {
            write_optional(call.reply, hash.random().map(|field| field.name))
        })?);
    }
    let count = call.negatable_integer()?;
    let with_values = call.accept("WITHVALUES");
    call.end()?;
    ensure(
        !with_values || count.abs() <= i64::MAX / 2,
        "value is out of range",
    )?;
    let hash = cloned(call.keys, key)?;
    let hash = hash.view();
    let draw = Draw::new(call, if hash.len() == 0 { 0 } else { count }, hash.len())?;
    call.keys.compute(draw.nanoseconds(), || {
        let fields = draw.take(
            hash.len(),
            hash.walks(),
            hash.iter(),
            || hash.random(),
            |field| {
                (
                    field.name,
                    field.name.text_len()
                        + if with_values {
                            field.value.text_len()
                        } else {
                            0
                        },
                )
            },
        )?;
        let in_pairs = with_values && call.reply.is_resp3();
        call.reply.array(if with_values && !in_pairs {
            2 * fields.len()
        } else {
            fields.len()
        });
        for field in fields {
            if in_pairs {
                call.reply.array(2);
            }
            write_element(call.reply, field.name);
            if with_values {
                write_element(call.reply, field.value);
            }
        }
        Ok(())
    })?
}

fn hscan(call: &mut Call) -> Outcome {
    let is_current = call
        .keys
        .expire_parts(Key::new(call.args.get(0).unwrap_or_default()));
    let now = call.keys.now();
    scan_value::<Hash>(call, |hash, cursor, options, page| {
        let next = hash.scan(cursor as u32, options.count, |field| {
            if is_current || field.deadline.is_none_or(|deadline| deadline >= now) {
                field.name.with_text(|name| {
                    if options.omits_values {
                        page.push(name);
                    } else {
                        page.push_pair(name, |words| write_element(words, field.value));
                    }
                });
            }
        });
        next.unwrap_or(0).into()
    })
}
