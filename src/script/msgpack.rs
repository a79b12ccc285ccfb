//! The `cmsgpack` library.

use mlua::{IntoLua, Lua, LuaString, MultiValue, Result, Table, Value};
use rmp::encode::{self, ByteBuf};
use rmpv::ValueRef;

use super::budget::{Budget, MAX_DEPTH};
use super::convert::library_error;

/// Deeper tables are packed as nil, as in Redis.
const PACKED_DEPTH: usize = 16;
/// Well below what fits on Lua's stack.
const MAX_RESULTS: usize = 4000;

pub fn library(lua: &Lua) -> Result<Table> {
    let unpack_limit = |lua: &Lua, (bytes, limit, offset): (LuaString, usize, Option<usize>)| {
        let bytes = bytes.as_bytes();
        let mut rest = bytes
            .get(offset.unwrap_or(0)..)
            .ok_or_else(|| library_error(lua, "Start offset is greater than input length."))?;
        let mut values = unpack(lua, &mut rest, limit)?;
        values.push_front(Value::Integer(if rest.is_empty() {
            -1
        } else {
            (bytes.len() - rest.len()) as i64
        }));
        Ok(values)
    };
    lua.create_table_from([
        ("pack", lua.create_function(pack)?),
        (
            "unpack",
            lua.create_function(|lua, bytes: LuaString| {
                unpack(lua, &mut &bytes.as_bytes()[..], usize::MAX)
            })?,
        ),
        (
            "unpack_one",
            lua.create_function(move |lua, (bytes, offset)| unpack_limit(lua, (bytes, 1, offset)))?,
        ),
        ("unpack_limit", lua.create_function(unpack_limit)?),
    ])
}

fn pack(lua: &Lua, values: MultiValue) -> Result<LuaString> {
    if values.is_empty() {
        return Err(library_error(
            lua,
            "bad argument #0 to 'pack' (MessagePack pack needs input.)",
        ));
    }
    let (mut out, mut budget) = (ByteBuf::new(), Budget::new(lua));
    values
        .into_iter()
        .try_for_each(|value| write(&mut out, &value, 0, &mut budget))?;
    lua.create_string(out.as_slice())
}

// Writing to a `ByteBuf` cannot fail.
fn write(out: &mut ByteBuf, value: &Value, depth: usize, budget: &mut Budget) -> Result<()> {
    budget.spend(out.as_slice().len())?;
    match *value {
        Value::Boolean(truth) => _ = encode::write_bool(out, truth),
        Value::Integer(number) => _ = encode::write_sint(out, number),
        Value::Number(number) if f64::from(number as f32) == number => {
            _ = encode::write_f32(out, number as f32)
        }
        Value::Number(number) => _ = encode::write_f64(out, number),
        Value::String(ref text) => {
            _ = encode::write_str_len(out, text.as_bytes().len() as u32);
            out.as_mut_vec().extend_from_slice(&text.as_bytes());
        }
        Value::Table(ref table) if depth < PACKED_DEPTH => {
            let count = table.pairs::<Value, Value>().count();
            if (1..=count).all(|index| !matches!(table.raw_get(index), Ok(Value::Nil))) {
                _ = encode::write_array_len(out, count as u32);
                return (1..=count)
                    .try_for_each(|index| write(out, &table.raw_get(index)?, depth + 1, budget));
            }
            _ = encode::write_map_len(out, count as u32);
            for pair in table.pairs() {
                <[Value; 2]>::from(pair?)
                    .iter()
                    .try_for_each(|part| write(out, part, depth + 1, budget))?;
            }
        }
        _ => _ = encode::write_nil(out),
    }
    Ok(())
}

fn unpack(lua: &Lua, bytes: &mut &[u8], limit: usize) -> Result<MultiValue> {
    let mut values = MultiValue::new();
    while !bytes.is_empty() && values.len() < limit {
        if values.len() == MAX_RESULTS {
            return Err(library_error(
                lua,
                "too many return values at once; use unpack_one or unpack_limit instead.",
            ));
        }
        let value =
            rmpv::decode::read_value_ref_with_max_depth(bytes, MAX_DEPTH).map_err(|error| {
                match error {
                    rmpv::decode::Error::DepthLimitExceeded => {
                        library_error(lua, "Input is nested too deeply.")
                    }
                    _ => library_error(lua, "Missing bytes in input."),
                }
            })?;
        values.push_back(to_lua(lua, value)?);
    }
    Ok(values)
}

fn to_lua(lua: &Lua, value: ValueRef) -> Result<Value> {
    match value {
        ValueRef::Nil => Ok(Value::Nil),
        ValueRef::Boolean(truth) => truth.into_lua(lua),
        ValueRef::Integer(number) => number.as_f64().into_lua(lua),
        ValueRef::F32(number) => number.into_lua(lua),
        ValueRef::F64(number) => number.into_lua(lua),
        ValueRef::String(text) => lua.create_string(text.as_bytes()).map(Value::String),
        ValueRef::Array(items) => {
            let table = lua.create_table()?;
            (1..)
                .zip(items)
                .try_for_each(|(index, item)| table.raw_set(index, to_lua(lua, item)?))?;
            Ok(Value::Table(table))
        }
        ValueRef::Map(pairs) => {
            let table = lua.create_table()?;
            pairs.into_iter().try_for_each(|(key, value)| {
                table.raw_set(to_lua(lua, key)?, to_lua(lua, value)?)
            })?;
            Ok(Value::Table(table))
        }
        ValueRef::Binary(_) | ValueRef::Ext(..) => {
            Err(library_error(lua, "Bad data format in input."))
        }
    }
}
