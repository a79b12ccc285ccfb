//! Redis's conversions between replies and Lua values.

use super::arguments::truncate;
use super::budget::{Budget, MAX_DEPTH};
use super::context::Lua;
use super::lua::{Kind, LuaError, LuaResult, Word};
use crate::resp::{Protocol, Reply};
use crate::text::{parse_double, parse_integer};

/// Consumes one reply, which this server wrote, and pushes it.
pub fn push_reply(lua: &mut Lua, bytes: &mut &[u8]) -> LuaResult<()> {
    let end = bytes
        .iter()
        .position(|&byte| byte == b'\r')
        .expect("a reply's line has an end");
    let kind = bytes[0];
    let line = &bytes[1..end];
    let number = parse_integer(line).unwrap_or(0);
    *bytes = &bytes[end + 2..];
    let mut push_tagged = |tag| {
        lua.push_text(line);
        lua.wrap(tag);
    };
    match kind {
        b'+' => push_tagged("ok"),
        b'-' => push_tagged("err"),
        b'(' => push_tagged("big_number"),
        b':' => lua.push_number(number as f64),
        b'_' => lua.push_nil(),
        b'#' => lua.push_boolean(line == b"t"),
        b',' => {
            lua.push_number(parse_double(line).unwrap_or(f64::NAN));
            lua.wrap("double");
        }
        _ if number < 0 => lua.push_boolean(false),
        b'$' | b'=' => {
            let text = &bytes[..number as usize];
            *bytes = &bytes[text.len() + 2..];
            if kind == b'$' {
                lua.push_text(text);
            } else {
                lua.push_text(&text[..3]);
                lua.wrap("format");
                lua.push_text(&text[4..]);
                lua.set_field(-2, "string");
                lua.wrap("verbatim_string");
            }
        }
        b'%' | b'~' => {
            lua.descend()?;
            lua.push_table(0);
            for _ in 0..number {
                push_reply(lua, bytes)?;
                if kind == b'%' {
                    push_reply(lua, bytes)?;
                } else {
                    lua.push_boolean(true);
                }
                lua.set(-3)?;
            }
            lua.wrap(if kind == b'%' { "map" } else { "set" });
        }
        _ => {
            lua.descend()?;
            lua.push_table(number as usize);
            for index in 1..=number as usize {
                push_reply(lua, bytes)?;
                lua.set_index(-2, index);
            }
        }
    }
    lua.check_memory(0)
}

pub struct ReplyWriter<'a> {
    pub reply: &'a mut Reply,
    pub budget: Budget,
}

impl ReplyWriter<'_> {
    /// Pops a value, and writes it.
    pub fn write(&mut self, lua: &mut Lua, depth: usize) -> LuaResult<()> {
        if self.write_word(lua.word_at(-1))? {
            lua.pop(1);
            return Ok(());
        }
        self.budget.spend(self.reply.len())?;
        let top = lua.top();
        match lua.kind(top) {
            Kind::Boolean if lua.host().run.protocol.get() == Protocol::Resp3 => {
                self.reply.boolean(lua.is_true(top))
            }
            Kind::Boolean if lua.is_true(top) => self.reply.integer(1),
            Kind::Table if depth == MAX_DEPTH || !lua.reserve(8) => {
                return Err(LuaError::Plain("reached lua stack limit".into()));
            }
            Kind::Table if !self.write_scalar(lua, top) => {
                lua.pop(lua.top() - top);
                self.write_aggregate(lua, top, depth + 1)?;
            }
            Kind::Table => {}
            _ => self.reply.null(),
        }
        lua.pop(lua.top() - top + 1);
        Ok(())
    }

    /// Writes a table that stands for a single value, if it is one.
    fn write_scalar(&mut self, lua: &mut Lua, table: i32) -> bool {
        if let Some(text) = lua.text_field(table, "err") {
            let text = String::from_utf8_lossy(&text);
            self.reply.error(text.trim_end_matches(['\r', '\n']));
        } else if let Some(text) = lua.text_field(table, "ok") {
            self.reply.status(String::from_utf8_lossy(&text));
        } else if lua.get_field(table, "double") == Kind::Number {
            self.reply.optional_double(lua.number(-1));
        } else if let Some(digits) = lua.text_field(table, "big_number") {
            self.reply.big_number(&String::from_utf8_lossy(&digits));
        } else if lua.get_field(table, "verbatim_string") == Kind::Table
            && let Some(format) = lua.text_field(-1, "format")
            && let Some(text) = lua.text_field(-1, "string")
        {
            self.reply.verbatim(
                std::array::from_fn(|at| format.get(at).copied().unwrap_or(b' ')),
                &text,
            );
        } else {
            return false;
        }
        true
    }

    fn write_aggregate(&mut self, lua: &mut Lua, table: i32, depth: usize) -> LuaResult<()> {
        for name in ["map", "set"] {
            if lua.get_field(table, name) == Kind::Table {
                return self.write_pairs(lua, name == "map", depth);
            }
            lua.pop(1);
        }
        let len = lua.len_to_nil(table);
        self.reply.array(len as usize);
        let mut indexes = 1..=len;
        while let Some(index) = lua.take_words(table, &mut indexes, |word| self.write_word(word))? {
            lua.get_index(table, index);
            self.write(lua, depth)?;
        }
        Ok(())
    }

    /// Writes a string or a number, and returns whether it is one.
    #[inline]
    fn write_word(&mut self, word: Word) -> LuaResult<bool> {
        let written = self.reply.len();
        match word {
            Word::Text(text) => self.reply.bulk(text),
            Word::Number(number) => self.reply.integer(truncate(number)),
            Word::Other => return Ok(false),
        }
        self.budget.spend(written).map(|()| true)
    }

    fn write_pairs(&mut self, lua: &mut Lua, with_values: bool, depth: usize) -> LuaResult<()> {
        let count = count_pairs(lua, -1)?;
        if with_values {
            self.reply.map(count);
        } else {
            self.reply.set(count);
        }
        lua.for_each_pair(-1, |lua| {
            lua.push_copy(-2);
            self.write(lua, depth)?;
            if with_values {
                self.write(lua, depth)
            } else {
                Ok(())
            }
        })
    }
}

fn count_pairs(lua: &mut Lua, table: i32) -> LuaResult<usize> {
    let mut count = 0;
    lua.for_each_pair(table, |_| {
        count += 1;
        Ok(())
    })?;
    Ok(count)
}

/// How many pairs a table has, and its highest key, if all its keys are positive integers.
pub fn measure_sequence(lua: &mut Lua, table: i32) -> LuaResult<Option<(usize, usize)>> {
    let (mut count, mut highest) = (0, 0);
    let is_sequence = lua.all_pairs(table, |lua| {
        if lua.kind(-2) != Kind::Number {
            return Ok(false);
        }
        let key = lua.number_argument(-2)?;
        count += 1;
        highest = highest.max(key as usize);
        Ok(key >= 1.0 && key.fract() == 0.0)
    })?;
    Ok(is_sequence.then_some((count, highest)))
}
