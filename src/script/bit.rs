//! The `bit` library: operations on signed 32-bit integers.

use super::context::{Lua, Natives};
use super::lua::{Kind, LuaResult};

pub const FUNCTIONS: Natives = &[
    ("tobit", |lua| lua.return_number(bits(lua, 1)?)),
    ("bnot", |lua| lua.return_number(!bits(lua, 1)?)),
    ("bswap", |lua| lua.return_number(bits(lua, 1)?.swap_bytes())),
    ("band", |lua| fold(lua, |x, y| x & y)),
    ("bor", |lua| fold(lua, |x, y| x | y)),
    ("bxor", |lua| fold(lua, |x, y| x ^ y)),
    ("lshift", |lua| shift(lua, |x, by| x << by)),
    ("rshift", |lua| {
        shift(lua, |x, by| (x.cast_unsigned() >> by).cast_signed())
    }),
    ("arshift", |lua| shift(lua, |x, by| x >> by)),
    ("rol", |lua| shift(lua, i32::rotate_left)),
    ("ror", |lua| shift(lua, i32::rotate_right)),
    ("tohex", tohex),
];

/// Adding 2^52 + 2^51 leaves a number's integer part in the low bits of the sum.
#[inline]
fn bits(lua: &Lua, position: i32) -> LuaResult<i32> {
    Ok((lua.number_argument(position)? + 6_755_399_441_055_744.0).to_bits() as i32)
}

fn fold(lua: &mut Lua, apply: impl Fn(i32, i32) -> i32) -> LuaResult {
    let mut result = bits(lua, 1)?;
    for position in (2..=lua.top()).rev() {
        result = apply(result, bits(lua, position)?);
    }
    lua.return_number(result)
}

fn shift(lua: &mut Lua, apply: impl Fn(i32, u32) -> i32) -> LuaResult {
    lua.return_number(apply(bits(lua, 1)?, bits(lua, 2)?.cast_unsigned() & 31))
}

/// A negative count of digits asks for capitals.
fn tohex(lua: &mut Lua) -> LuaResult {
    let number = bits(lua, 1)?;
    let digits = if lua.kind(2) == Kind::Absent {
        8
    } else {
        bits(lua, 2)?
    };
    let mut text = [0; 8];
    hex::encode_to_slice(number.to_be_bytes(), &mut text).expect("eight digits fit");
    if digits < 0 {
        text.make_ascii_uppercase();
    }
    lua.return_text(&text[8 - digits.unsigned_abs().min(8) as usize..])
}
