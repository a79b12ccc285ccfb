//! The `cjson` library. Its dialect is not a JSON crate's: strings are bytes in any encoding,
//! numbers have 14 digits, and scripts match on its error messages.

use super::arguments::{ONE_VALUE, check};
use super::context::{Lua, Natives};
use super::json_settings::{Choices, JsonSettings, Setting};
use super::lua::{Kind, LuaError, LuaResult, Returns};
use super::{json_decode, json_encode};

const FUNCTIONS: Natives = &[
    ("encode", |lua| {
        check(lua.top() == 1, 1, "expected 1 argument")?;
        let settings = settings(lua);
        json_encode::encode(lua, settings)
    }),
    ("decode", |lua| {
        check(lua.top() == 1, 1, "expected 1 argument")?;
        let settings = settings(lua);
        json_decode::decode(lua, settings)
    }),
    ("encode_sparse_array", |lua| {
        configure(
            lua,
            &[
                Setting::ConvertsSparse,
                Setting::SparseRatio,
                Setting::SparseSafe,
            ],
        )
    }),
    ("encode_max_depth", |lua| {
        configure(lua, &[Setting::EncodeDepth])
    }),
    ("decode_max_depth", |lua| {
        configure(lua, &[Setting::DecodeDepth])
    }),
    ("encode_number_precision", |lua| {
        configure(lua, &[Setting::Precision])
    }),
    ("encode_keep_buffer", |lua| {
        configure(lua, &[Setting::KeepsBuffer])
    }),
    ("encode_invalid_numbers", |lua| {
        configure(lua, &[Setting::EncodesInvalid])
    }),
    ("decode_invalid_numbers", |lua| {
        configure(lua, &[Setting::DecodesInvalid])
    }),
    ("decode_array_with_array_mt", |lua| {
        configure(lua, &[Setting::MarksArrays])
    }),
    ("new", new),
];

pub fn push_library(lua: &mut Lua) {
    lua.push_table(0);
    lua.set_functions(FUNCTIONS);
    add_constants(lua);
}

fn add_constants(lua: &mut Lua) {
    lua.push_null();
    lua.set_field(-2, "null");
    for (name, text) in [("_NAME", "cjson"), ("_VERSION", "2.1.0")] {
        lua.push_text(text);
        lua.set_field(-2, name);
    }
}

/// A copy of the library whose functions have their settings in a table, as their upvalue.
fn new(lua: &mut Lua) -> LuaResult {
    lua.push_table(0);
    write_settings(lua, JsonSettings::default());
    lua.push_table(0);
    for &(name, native) in FUNCTIONS {
        lua.push_copy(-2);
        lua.push_closure(native);
        lua.set_field(-2, name);
    }
    add_constants(lua);
    ONE_VALUE
}

fn write_settings(lua: &mut Lua, settings: JsonSettings) {
    for (index, value) in (1..).zip(settings.0) {
        lua.push_number(value.into());
        lua.set_index(-2, index);
    }
}

fn settings(lua: &mut Lua) -> JsonSettings {
    let context = lua.host();
    lua.push_upvalue();
    let settings = if lua.kind(-1) == Kind::Table {
        JsonSettings(std::array::from_fn(|at| {
            lua.get_index(-1, at as i32 + 1);
            let value = lua.number(-1).unwrap_or_default();
            lua.pop(1);
            value as i32
        }))
    } else {
        let settings = context
            .run
            .json
            .get()
            .unwrap_or_else(|| *context.lasting.json.lock());
        context.run.json.set(Some(settings));
        settings
    };
    lua.pop(1);
    settings
}

fn store_settings(lua: &mut Lua, settings: JsonSettings) {
    lua.push_upvalue();
    if lua.kind(-1) == Kind::Table {
        write_settings(lua, settings);
    } else {
        lua.host().run.json.set(Some(settings));
        lua.host().run.has_changed_json.set(true);
    }
    lua.pop(1);
}

fn read_choice(lua: &mut Lua, position: i32, choices: Choices) -> LuaResult<i32> {
    match choices {
        Choices::Integers(range) => {
            let value = lua.int_argument(position)?;
            check(
                range.contains(&value),
                1,
                &format!(
                    "expected integer between {} and {}",
                    range.start(),
                    range.end()
                ),
            )?;
            Ok(value)
        }
        Choices::Words(_) if lua.kind(position) == Kind::Boolean => {
            Ok(lua.is_true(position).into())
        }
        Choices::Words(words) => {
            let word = lua.text_argument(position)?;
            let found = words.iter().position(|known| known.as_bytes() == &word[..]);
            found.map(|index| index as i32).ok_or_else(|| {
                LuaError::Argument(
                    position,
                    format!("invalid option '{}'", String::from_utf8_lossy(&word)),
                )
            })
        }
    }
}

/// Changes each setting that has an argument, and returns them all.
fn configure(lua: &mut Lua, chosen: &[Setting]) -> LuaResult {
    let count = chosen.len() as i32;
    check(lua.top() <= count, count + 1, "found too many arguments")?;
    let mut settings = settings(lua);
    for (position, &setting) in (1..).zip(chosen) {
        if !lua.kind(position).is_missing() {
            settings.0[setting as usize] = read_choice(lua, position, setting.choices())?;
            store_settings(lua, settings);
        }
    }
    for &setting in chosen {
        match (setting.choices(), settings.get(setting)) {
            (Choices::Integers(_), value) => lua.push_number(value as f64),
            (Choices::Words(_), value @ (0 | 1)) => lua.push_boolean(value == 1),
            (Choices::Words(words), value) => lua.push_text(words[value]),
        }
    }
    Ok(Returns::Values(count))
}
