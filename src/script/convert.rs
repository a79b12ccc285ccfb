//! Redis's conversions between replies and Lua values.

use mlua::{IntoLua, Lua, LuaString, Result, Table, Value};

use super::budget::{Budget, MAX_DEPTH};
use crate::resp::{Protocol, Reply};
use crate::text::{parse_double, parse_integer};

pub fn tagged(lua: &Lua, tag: &str, value: impl IntoLua) -> Result<Value> {
    lua.create_table_from([(tag, value)]).map(Value::Table)
}

/// Consumes one reply, which this server wrote.
pub fn reply_to_lua(lua: &Lua, bytes: &mut &[u8]) -> Result<Value> {
    let end = memchr::memchr(b'\r', bytes).expect("a reply's line has an end");
    let (kind, line) = (bytes[0], &bytes[1..end]);
    let number = parse_integer(line).unwrap_or(0);
    *bytes = &bytes[end + 2..];
    Ok(match kind {
        b':' => Value::Number(number as f64),
        b'+' => tagged(lua, "ok", lua.create_string(line)?)?,
        b'-' => tagged(lua, "err", lua.create_string(line)?)?,
        b'_' => Value::Nil,
        b'#' => Value::Boolean(line == b"t"),
        b',' => tagged(lua, "double", parse_double(line).unwrap_or(f64::NAN))?,
        b'(' => tagged(lua, "big_number", lua.create_string(line)?)?,
        _ if number < 0 => Value::Boolean(false),
        b'$' | b'=' => {
            let text = &bytes[..number as usize];
            *bytes = &bytes[text.len() + 2..];
            if kind == b'$' {
                return lua.create_string(text).map(Value::String);
            }
            let fields = [
                ("format", lua.create_string(&text[..3])?),
                ("string", lua.create_string(&text[4..])?),
            ];
            tagged(lua, "verbatim_string", lua.create_table_from(fields)?)?
        }
        b'%' | b'~' => {
            let table = lua.create_table()?;
            for _ in 0..number {
                let key = reply_to_lua(lua, bytes)?;
                table.raw_set(
                    key,
                    if kind == b'%' {
                        reply_to_lua(lua, bytes)?
                    } else {
                        Value::Boolean(true)
                    },
                )?;
            }
            tagged(lua, if kind == b'%' { "map" } else { "set" }, table)?
        }
        _ => {
            let table = lua.create_table_with_capacity(number as usize, 0)?;
            (1..=number).try_for_each(|index| table.raw_set(index, reply_to_lua(lua, bytes)?))?;
            Value::Table(table)
        }
    })
}

pub fn text_field(table: &Table, name: &str) -> Result<Option<LuaString>> {
    Ok(if let Value::String(text) = table.raw_get(name)? {
        Some(text)
    } else {
        None
    })
}

pub struct ReplyWriter {
    pub reply: Reply,
    /// What the script chose with `redis.setresp`, which decides what a boolean means.
    pub script_protocol: Protocol,
    pub budget: Budget,
}

impl ReplyWriter {
    pub fn write(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.budget.spend(self.reply.len())?;
        match *value {
            Value::String(ref text) => self.reply.bulk(text.as_bytes()),
            Value::Integer(number) => self.reply.integer(number),
            // C's conversion on x86-64 gives the lowest integer for whatever does not fit.
            Value::Number(number) => self.reply.integer(if number < 2f64.powi(63) {
                number as i64
            } else {
                i64::MIN
            }),
            Value::Boolean(truth) if self.script_protocol == Protocol::Resp3 => {
                self.reply.boolean(truth)
            }
            Value::Boolean(true) => self.reply.integer(1),
            Value::Table(_) if depth == MAX_DEPTH => {
                return Err(mlua::Error::runtime("reached lua stack limit"));
            }
            Value::Table(ref table) if !self.write_scalar(table)? => {
                self.write_aggregate(table, depth + 1)?
            }
            Value::Table(_) => {}
            _ => self.reply.null(),
        }
        Ok(())
    }

    /// Writes a table that stands for a single value, if it is one.
    fn write_scalar(&mut self, table: &Table) -> Result<bool> {
        if let Some(text) = text_field(table, "err")? {
            self.reply.error(text.to_string_lossy());
        } else if let Some(text) = text_field(table, "ok")? {
            self.reply.status(text.to_string_lossy());
        } else if let Some(number) = number_of(&table.raw_get("double")?) {
            self.reply.double(number);
        } else if let Some(digits) = text_field(table, "big_number")? {
            self.reply.big_number(&digits.to_string_lossy());
        } else if let Value::Table(fields) = table.raw_get("verbatim_string")?
            && let (Some(format), Some(text)) = (
                text_field(&fields, "format")?,
                text_field(&fields, "string")?,
            )
        {
            let format = format.as_bytes();
            self.reply.verbatim(
                std::array::from_fn(|at| format.get(at).copied().unwrap_or(b' ')),
                &text.as_bytes(),
            );
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn write_aggregate(&mut self, table: &Table, depth: usize) -> Result<()> {
        if let Value::Table(map) = table.raw_get("map")? {
            self.reply.map(map.pairs::<Value, Value>().count());
            map.pairs().try_for_each(|pair| {
                pair.and_then(|(key, value)| {
                    [key, value]
                        .iter()
                        .try_for_each(|part| self.write(part, depth))
                })
            })
        } else if let Value::Table(set) = table.raw_get("set")? {
            self.reply.set(set.pairs::<Value, Value>().count());
            set.pairs::<Value, Value>()
                .try_for_each(|pair| self.write(&pair?.0, depth))
        } else {
            let len = table
                .sequence_values::<Value>()
                .take_while(|item| !matches!(item, Ok(Value::Nil)))
                .count();
            self.reply.array(len);
            (1..=len).try_for_each(|index| self.write(&table.raw_get(index)?, depth))
        }
    }
}

pub fn number_of(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(number) => Some(number as f64),
        Value::Number(number) => Some(number),
        _ => None,
    }
}

/// Lua's own name for a value's type.
pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Integer(_) => "number",
        Value::LightUserData(_) | Value::Error(_) => "userdata",
        other => other.type_name(),
    }
}

/// The line that the script has reached.
pub fn script_line(lua: &Lua) -> Option<usize> {
    let line_at = |level| {
        lua.inspect_stack(level, |frame| {
            frame
                .current_line()
                .filter(|_| frame.source().source.as_deref() == Some("@user_script"))
        })
    };
    (0..).map_while(line_at).flatten().next()
}

/// An error from a library function, which names the caller's line as Lua's own do.
pub fn library_error(lua: &Lua, text: impl std::fmt::Display) -> mlua::Error {
    mlua::Error::runtime(script_line(lua).map_or_else(
        || text.to_string(),
        |line| format!("user_script:{line}: {text}"),
    ))
}
