//! The `bit` library: operations on signed 32-bit integers.

use mlua::{Lua, Result, Table, Variadic};

/// Adding 2^52 + 2^51 leaves a number's integer part in the low bits of the sum.
fn bits(number: f64) -> i32 {
    (number + 6_755_399_441_055_744.0).to_bits() as i32
}

type Binary = fn(i32, i32) -> i32;

pub fn library(lua: &Lua) -> Result<Table> {
    let table = lua.create_table()?;
    for (name, apply) in [
        ("tobit", (|x| x) as fn(i32) -> i32),
        ("bnot", |x| !x),
        ("bswap", i32::swap_bytes),
    ] {
        table.raw_set(
            name,
            lua.create_function(move |_, x: f64| Ok(apply(bits(x))))?,
        )?;
    }
    for (name, apply) in [
        ("band", (|x, y| x & y) as Binary),
        ("bor", |x, y| x | y),
        ("bxor", |x, y| x ^ y),
    ] {
        let fold = move |_: &Lua, (first, rest): (f64, Variadic<f64>)| {
            Ok(rest.into_iter().map(bits).fold(bits(first), apply))
        };
        table.raw_set(name, lua.create_function(fold)?)?;
    }
    for (name, apply) in [
        ("lshift", (|x, by| x << by) as Binary),
        ("rshift", |x, by| (x.cast_unsigned() >> by).cast_signed()),
        ("arshift", |x, by| x >> by),
        ("rol", |x, by| x.rotate_left(by.cast_unsigned())),
        ("ror", |x, by| x.rotate_right(by.cast_unsigned())),
    ] {
        table.raw_set(
            name,
            lua.create_function(move |_, (x, by): (f64, f64)| Ok(apply(bits(x), bits(by) & 31)))?,
        )?;
    }
    table.raw_set("tohex", lua.create_function(tohex)?)?;
    Ok(table)
}

/// A negative count of digits asks for capitals.
fn tohex(_: &Lua, (x, digits): (f64, Option<f64>)) -> Result<String> {
    let digits = digits.map_or(8, bits);
    let text = if digits < 0 {
        format!("{:08X}", bits(x))
    } else {
        format!("{:08x}", bits(x))
    };
    Ok(text[8 - digits.unsigned_abs().min(8) as usize..].into())
}
