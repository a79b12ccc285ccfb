//! The `cmsgpack` library.

use rmp::encode::{self, ByteBuf};
use rmpv::ValueRef;

use super::arguments::{check, located, truncate};
use super::budget::{Budget, MAX_DEPTH};
use super::context::{Lua, Natives};
use super::convert::{count_pairs, measure_sequence};
use super::lua::{Kind, LuaResult, Returns};

/// Deeper tables are packed as nil, as in Redis.
const PACKED_DEPTH: usize = 16;
/// Well below what fits on Lua's stack.
const MAX_RESULTS: i32 = 4000;
/// What each byte of input may become while it is decoded.
const GROWTH: usize = size_of::<ValueRef>();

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
            _ = encode::write_map_len(out, count_pairs(lua, index)? as u32);
            lua.for_each_pair(index, |lua| {
                write(lua, lua.top() - 1, out, depth + 1, budget)?;
                write(lua, lua.top(), out, depth + 1, budget)
            })?;
        }
        _ => _ = encode::write_nil(out),
    }
    Ok(())
}

/// Unless both numbers are zero, the values follow the next offset, which is -1 at the end.
fn unpack(lua: &mut Lua, limit: i32, offset: i32) -> LuaResult {
    let input = lua.text_argument(1)?;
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
        lua.check_memory(rest.len() * GROWTH / 8)?;
        let value =
            rmpv::decode::read_value_ref_with_max_depth(&mut rest, MAX_DEPTH).map_err(|error| {
                match error {
                    rmpv::decode::Error::DepthLimitExceeded => {
                        located("Input is nested too deeply.")
                    }
                    _ => located("Missing bytes in input."),
                }
            })?;
        push(lua, value)?;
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

fn push(lua: &mut Lua, value: ValueRef) -> LuaResult<()> {
    lua.descend()?;
    match value {
        ValueRef::Nil => lua.push_nil(),
        ValueRef::Boolean(truth) => lua.push_boolean(truth),
        ValueRef::Integer(number) => lua.push_number(number.as_f64().unwrap_or_default()),
        ValueRef::F32(number) => lua.push_number(number.into()),
        ValueRef::F64(number) => lua.push_number(number),
        ValueRef::String(text) => lua.push_text(text.as_bytes()),
        ValueRef::Array(items) => {
            lua.push_table(items.len());
            for (index, item) in (1..).zip(items) {
                push(lua, item)?;
                lua.set_index(-2, index);
            }
        }
        ValueRef::Map(pairs) => {
            lua.push_table(0);
            for (key, value) in pairs {
                push(lua, key)?;
                push(lua, value)?;
                lua.set(-3)?;
            }
        }
        ValueRef::Binary(_) | ValueRef::Ext(..) => {
            return Err(located("Bad data format in input."));
        }
    }
    Ok(())
}
