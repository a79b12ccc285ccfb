//! The `cmsgpack` library.

use rmp::Marker;
use rmp::encode::{self, ByteBuf};

use super::arguments::{check, located, truncate};
use super::budget::{Budget, MAX_DEPTH};
use super::context::{Lua, Natives};
use super::convert::measure_sequence;
use super::lua::{Kind, LuaError, LuaResult, Returns};

/// Deeper tables are packed as nil, as in Redis.
const PACKED_DEPTH: usize = 16;
/// Well below what fits on Lua's stack.
const MAX_RESULTS: i32 = 4000;

pub const FUNCTIONS: Natives = &[
    ("pack", pack),
    ("unpack", |lua| unpack(lua, 0, 0)),
    ("unpack_one", |lua| {
        unpack(lua, 1, lua.int_argument_or(2, 0)?)
    }),
    ("unpack_limit", |lua| {
        unpack(lua, lua.int_argument(2)?, lua.int_argument_or(3, 0)?)
    }),
];

fn pack(lua: &mut Lua) -> LuaResult {
    check(lua.top() > 0, 0, "MessagePack pack needs input.")?;
    let mut out = ByteBuf::new();
    let mut budget = Budget::new(lua);
    for position in 1..=lua.top() {
        write(lua, position, &mut out, 0, &mut budget)?;
    }
    lua.return_text(out.as_slice())
}

// Writing to a `ByteBuf` cannot fail.
fn write(
    lua: &mut Lua,
    index: i32,
    out: &mut ByteBuf,
    depth: usize,
    budget: &mut Budget,
) -> LuaResult<()> {
    budget.spend(out.as_slice().len())?;
    match lua.kind(index) {
        Kind::Boolean => _ = encode::write_bool(out, lua.is_true(index)),
        Kind::Number => match lua.number_argument(index)? {
            number if truncate(number) as f64 == number => {
                _ = encode::write_sint(out, truncate(number))
            }
            number if f64::from(number as f32) == number => {
                _ = encode::write_f32(out, number as f32)
            }
            number => _ = encode::write_f64(out, number),
        },
        Kind::String => {
            let text = lua.text(index).unwrap_or_default();
            _ = encode::write_str_len(out, text.len() as u32);
            out.as_mut_vec().extend_from_slice(text);
        }
        Kind::Table if depth < PACKED_DEPTH => {
            lua.descend()?;
            if let Some((count, highest)) = measure_sequence(lua, index)?
                && count == highest
            {
                _ = encode::write_array_len(out, count as u32);
                for position in 1..=count as i32 {
                    lua.get_index(index, position);
                    write(lua, lua.top(), out, depth + 1, budget)?;
                    lua.pop(1);
                }
                return Ok(());
            }
            write_map(lua, index, out, depth, budget)?;
        }
        _ => _ = encode::write_nil(out),
    }
    Ok(())
}

/// The count comes first, but is known last. Most take the one byte that is left for it.
fn write_map(
    lua: &mut Lua,
    index: i32,
    out: &mut ByteBuf,
    depth: usize,
    budget: &mut Budget,
) -> LuaResult<()> {
    let start = out.as_slice().len();
    out.as_mut_vec().push(0);
    let mut count = 0;
    lua.for_each_pair(index, |lua| {
        count += 1;
        write(lua, lua.top() - 1, out, depth + 1, budget)?;
        write(lua, lua.top(), out, depth + 1, budget)
    })?;
    if count < 16 {
        out.as_mut_vec()[start] = Marker::FixMap(count as u8).to_u8();
    } else {
        let mut header = ByteBuf::new();
        _ = encode::write_map_len(&mut header, count);
        out.as_mut_vec().splice(start..=start, header.into_vec());
    }
    Ok(())
}

/// Unless both numbers are zero, the values follow the next offset, which is -1 at the end.
fn unpack(lua: &mut Lua, limit: i32, offset: i32) -> LuaResult {
    lua.with_text_argument(1, |lua, input| unpack_from(lua, input, limit, offset))
}

fn unpack_from(lua: &mut Lua, input: &[u8], limit: i32, offset: i32) -> LuaResult {
    if offset < 0 || limit < 0 {
        return Err(located(format!(
            "Invalid request to unpack with offset of {offset} and limit of {}.",
            input.len()
        )));
    }
    let Some(mut rest) = input.get(offset as usize..) else {
        return Err(located(format!(
            "Start offset {offset} greater than input length {}.",
            input.len()
        )));
    };
    let wants_all = limit == 0 && offset == 0;
    lua.pop(lua.top());
    while !rest.is_empty() && (wants_all || lua.top() < limit) {
        if lua.top() == MAX_RESULTS {
            return Err(located(
                "too many return values at once; use unpack_one or unpack_limit instead.",
            ));
        }
        push_value(lua, &mut rest, 0)?;
    }
    if !wants_all {
        lua.push_number(if rest.is_empty() {
            -1.0
        } else {
            (input.len() - rest.len()) as f64
        });
        lua.insert(1);
    }
    Ok(Returns::Values(lua.top()))
}

fn missing_bytes() -> LuaError {
    located("Missing bytes in input.")
}

fn take<const N: usize>(input: &mut &[u8]) -> LuaResult<[u8; N]> {
    let (&bytes, rest) = input.split_first_chunk().ok_or_else(missing_bytes)?;
    *input = rest;
    Ok(bytes)
}

/// What a marker and the number after it stand for.
enum Head {
    Nil,
    Boolean(bool),
    Number(f64),
    Text(u32),
    Array(u32),
    Map(u32),
}

fn take_head(input: &mut &[u8]) -> LuaResult<Head> {
    let [marker] = take(input)?;
    Ok(match Marker::from_u8(marker) {
        Marker::Null => Head::Nil,
        Marker::False => Head::Boolean(false),
        Marker::True => Head::Boolean(true),
        Marker::FixPos(number) => Head::Number(number.into()),
        Marker::FixNeg(number) => Head::Number(number.into()),
        Marker::U8 => Head::Number(u8::from_be_bytes(take(input)?).into()),
        Marker::U16 => Head::Number(u16::from_be_bytes(take(input)?).into()),
        Marker::U32 => Head::Number(u32::from_be_bytes(take(input)?).into()),
        Marker::I8 => Head::Number(i8::from_be_bytes(take(input)?).into()),
        Marker::I16 => Head::Number(i16::from_be_bytes(take(input)?).into()),
        Marker::I32 => Head::Number(i32::from_be_bytes(take(input)?).into()),
        // Redis reads both as signed.
        Marker::I64 | Marker::U64 => Head::Number(i64::from_be_bytes(take(input)?) as f64),
        Marker::F32 => Head::Number(f32::from_be_bytes(take(input)?).into()),
        Marker::F64 => Head::Number(f64::from_be_bytes(take(input)?)),
        Marker::FixStr(len) => Head::Text(len.into()),
        Marker::Str8 => Head::Text(u8::from_be_bytes(take(input)?).into()),
        Marker::Str16 => Head::Text(u16::from_be_bytes(take(input)?).into()),
        Marker::Str32 => Head::Text(u32::from_be_bytes(take(input)?)),
        Marker::FixArray(len) => Head::Array(len.into()),
        Marker::Array16 => Head::Array(u16::from_be_bytes(take(input)?).into()),
        Marker::Array32 => Head::Array(u32::from_be_bytes(take(input)?)),
        Marker::FixMap(len) => Head::Map(len.into()),
        Marker::Map16 => Head::Map(u16::from_be_bytes(take(input)?).into()),
        Marker::Map32 => Head::Map(u32::from_be_bytes(take(input)?)),
        _ => return Err(located("Bad data format in input.")),
    })
}

/// Tables start empty and grow, as in Redis. Their layout decides the order of `pairs`, and the length
/// of an array that has a nil.
fn push_value(lua: &mut Lua, input: &mut &[u8], depth: usize) -> LuaResult<()> {
    match take_head(input)? {
        Head::Nil => lua.push_nil(),
        Head::Boolean(truth) => lua.push_boolean(truth),
        Head::Number(number) => lua.push_number(number),
        Head::Text(len) => {
            lua.push_text(input.split_off(..len as usize).ok_or_else(missing_bytes)?)
        }
        Head::Array(_) | Head::Map(_) if depth == MAX_DEPTH => {
            return Err(located("Input is nested too deeply."));
        }
        Head::Array(len) => {
            lua.descend()?;
            lua.push_table(0);
            for index in 1..=len as usize {
                push_value(lua, input, depth + 1)?;
                lua.set_index(-2, index);
            }
        }
        Head::Map(len) => {
            lua.descend()?;
            lua.push_table(0);
            for _ in 0..len {
                push_value(lua, input, depth + 1)?;
                push_value(lua, input, depth + 1)?;
                lua.set(-3)?;
            }
        }
    }
    lua.check_memory(0)
}
