//! `math.random` as Redis has it: POSIX's `lrand48`, so that a seed gives the same numbers.

use std::sync::atomic::Ordering::Relaxed;

use super::arguments::{NO_VALUES, check, located};
use super::context::{Context, Lua, Natives};
use super::lua::LuaResult;

pub const FUNCTIONS: Natives = &[("random", random), ("randomseed", randomseed)];

fn step(state: u64) -> u64 {
    state.wrapping_mul(0x5_deec_e66d).wrapping_add(11) & ((1 << 48) - 1)
}

/// From 0 up to 1.
fn fraction(context: &Context) -> f64 {
    let state = match context.run.random.get() {
        Some(own) => {
            context.run.random.set(Some(step(own)));
            own
        }
        None => context.lasting.random.update(Relaxed, Relaxed, step),
    };
    f64::from((step(state) >> 17) as i32 % i32::MAX) / f64::from(i32::MAX)
}

fn random(lua: &mut Lua) -> LuaResult {
    let fraction = fraction(lua.host());
    let (low, high) = match lua.top() {
        0 => return lua.return_number(fraction),
        1 => (1, lua.int_argument(1)?),
        2 => (lua.int_argument(1)?, lua.int_argument(2)?),
        _ => return Err(located("wrong number of arguments")),
    };
    check(low <= high, lua.top(), "interval is empty")?;
    lua.return_number(
        (fraction * (f64::from(high) - f64::from(low) + 1.0)).floor() + f64::from(low),
    )
}

fn randomseed(lua: &mut Lua) -> LuaResult {
    let seed = lua.int_argument(1)?.cast_unsigned();
    lua.host()
        .run
        .random
        .set(Some(u64::from(seed) << 16 | 0x330e));
    NO_VALUES
}
