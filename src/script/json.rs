//! The `cjson` library. Its dialect is not a JSON crate's: strings are bytes in any encoding,
//! numbers have 14 digits, and scripts match on its error messages.

use mlua::{Lua, LuaString, Result, Table, Value};

use super::budget::{Budget, MAX_DEPTH};
use super::convert::{library_error, number_of, type_name};

/// An array may have holes if it is this short, or at least half full.
const ALWAYS_ARRAY: i64 = 10;
const ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (8, b'b'),
    (12, b'f'),
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
];

pub fn library(lua: &Lua) -> Result<Table> {
    let table = lua.create_table_from([
        ("encode", lua.create_function(encode)?),
        ("decode", lua.create_function(decode)?),
    ])?;
    table.raw_set("null", Value::NULL)?;
    Ok(table)
}

fn encode(lua: &Lua, value: Value) -> Result<LuaString> {
    let mut encoder = Encoder {
        lua,
        out: Vec::new(),
        budget: Budget::new(lua),
    };
    encoder.value(&value, 0)?;
    lua.create_string(encoder.out)
}

struct Encoder<'a> {
    lua: &'a Lua,
    out: Vec<u8>,
    budget: Budget,
}

impl Encoder<'_> {
    fn refuse(&self, value: &Value, reason: &str) -> mlua::Error {
        library_error(
            self.lua,
            format!("Cannot serialise {}: {reason}", type_name(value)),
        )
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.budget.spend(self.out.len())?;
        match value {
            Value::Boolean(truth) => self.out.extend(truth.to_string().bytes()),
            Value::String(text) => self.string(&text.as_bytes()),
            Value::Integer(_) | Value::Number(_) => self.number(value)?,
            Value::Table(_) if depth == MAX_DEPTH => {
                return Err(library_error(
                    self.lua,
                    format!("Cannot serialise, excessive nesting ({})", depth + 1),
                ));
            }
            Value::Table(table) => self.table(table, depth + 1)?,
            _ if value.is_nil() || value.is_null() => self.out.extend(b"null"),
            _ => return Err(self.refuse(value, "type not supported")),
        }
        Ok(())
    }

    fn number(&mut self, value: &Value) -> Result<()> {
        let text = self
            .lua
            .coerce_string(value.clone())?
            .filter(|_| number_of(value).is_some_and(f64::is_finite));
        self.out.extend(
            text.ok_or_else(|| self.refuse(value, "must not be NaN or Inf"))?
                .as_bytes()
                .iter(),
        );
        Ok(())
    }

    fn string(&mut self, text: &[u8]) {
        self.out.push(b'"');
        for &byte in text {
            match ESCAPES.iter().find(|escape| escape.0 == byte) {
                Some(&(_, letter)) => self.out.extend([b'\\', letter]),
                None if byte.is_ascii_control() => {
                    self.out.extend(format!("\\u{byte:04x}").bytes())
                }
                None => self.out.push(byte),
            }
        }
        self.out.push(b'"');
    }

    /// The table's highest key, if all its keys are positive integers.
    fn array_len(&self, table: &Table) -> Result<Option<i64>> {
        let (mut highest, mut count) = (0, 0);
        for pair in table.pairs::<Value, Value>() {
            let Value::Integer(key @ 1..) = pair?.0 else {
                return Ok(None);
            };
            (highest, count) = (highest.max(key), count + 1);
        }
        if highest > ALWAYS_ARRAY.max(2 * count) {
            return Err(self.refuse(&Value::Table(table.clone()), "excessively sparse array"));
        }
        Ok((count > 0).then_some(highest))
    }

    fn table(&mut self, table: &Table, depth: usize) -> Result<()> {
        if let Some(len) = self.array_len(table)? {
            for index in 1..=len {
                self.out.push(if index == 1 { b'[' } else { b',' });
                self.value(&table.raw_get(index)?, depth)?;
            }
            self.out.push(b']');
            return Ok(());
        }
        self.out.push(b'{');
        for (index, pair) in table.pairs::<Value, Value>().enumerate() {
            let (key, value) = pair?;
            self.out.extend((index > 0).then_some(b','));
            let name = self
                .lua
                .coerce_string(key.clone())?
                .ok_or_else(|| self.refuse(&key, "table key must be a number or string"))?;
            self.string(&name.as_bytes());
            self.out.push(b':');
            self.value(&value, depth)?;
        }
        self.out.push(b'}');
        Ok(())
    }
}

fn decode(lua: &Lua, text: LuaString) -> Result<Value> {
    let mut decoder = Decoder {
        lua,
        text: &text.as_bytes(),
        at: 0,
        token_start: 0,
    };
    let first = decoder.token()?;
    let value = decoder.value(first, 0)?;
    match decoder.token()? {
        Token::End => Ok(value),
        other => Err(decoder.expected("the end", &other)),
    }
}

enum Token {
    Mark(u8),
    Scalar(Value),
    Invalid(&'static str),
    End,
}

struct Decoder<'a> {
    lua: &'a Lua,
    text: &'a [u8],
    at: usize,
    token_start: usize,
}

impl Decoder<'_> {
    fn expected(&self, wanted: &str, token: &Token) -> mlua::Error {
        let found = match token {
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::Scalar(Value::String(_)) => "T_STRING",
            Token::Scalar(Value::Boolean(_)) => "T_BOOLEAN",
            Token::Scalar(Value::Number(_)) => "T_NUMBER",
            Token::Scalar(_) => "T_NULL",
            Token::Invalid(reason) => reason,
            Token::End => "T_END",
        };
        library_error(
            self.lua,
            format!(
                "Expected {wanted} but found {found} at character {}",
                self.token_start + 1
            ),
        )
    }

    fn token(&mut self) -> Result<Token> {
        let rest = self.text[self.at..].trim_ascii_start();
        self.token_start = self.text.len() - rest.len();
        let word = &rest[..rest
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
            .count()];
        self.at = self.token_start + word.len().max(1).min(rest.len());
        Ok(match (rest.first(), word) {
            (None, _) => Token::End,
            (Some(&mark @ (b'{' | b'}' | b'[' | b']' | b':' | b',')), _) => Token::Mark(mark),
            (Some(b'"'), _) => match self.string() {
                Ok(bytes) => Token::Scalar(Value::String(self.lua.create_string(bytes)?)),
                Err(reason) => {
                    self.token_start = self.at;
                    Token::Invalid(reason)
                }
            },
            (_, b"true" | b"false") => Token::Scalar(Value::Boolean(word == b"true")),
            (_, b"null") => Token::Scalar(Value::NULL),
            _ => match String::from_utf8_lossy(word).parse() {
                Ok(number) => Token::Scalar(Value::Number(number)),
                Err(_) => Token::Invalid("invalid token"),
            },
        })
    }

    fn string(&mut self) -> std::result::Result<Vec<u8>, &'static str> {
        let mut bytes = Vec::new();
        loop {
            self.at += match self.text[self.at..] {
                [] | [0, ..] => return Err("unexpected end of string"),
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(bytes);
                }
                [b'\\', b'u', ..] => {
                    let units = self.text[self.at..].chunks(6).map_while(|escape| {
                        let digits = escape
                            .strip_prefix(b"\\u")
                            .filter(|digits| digits.len() == 4 && digits[0] != b'+')?;
                        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
                    });
                    let symbol = char::decode_utf16(units)
                        .next()
                        .and_then(std::result::Result::ok)
                        .ok_or("invalid unicode escape code")?;
                    bytes.extend(symbol.encode_utf8(&mut [0; 4]).bytes());
                    6 * symbol.len_utf16()
                }
                [b'\\', ref rest @ ..] => {
                    bytes.push(
                        ESCAPES
                            .iter()
                            .find(|escape| Some(&escape.1) == rest.first())
                            .ok_or("invalid escape code")?
                            .0,
                    );
                    2
                }
                [byte, ..] => {
                    bytes.push(byte);
                    1
                }
            };
        }
    }

    fn value(&mut self, token: Token, depth: usize) -> Result<Value> {
        let (close, after_item) = match token {
            Token::Scalar(value) => return Ok(value),
            Token::Mark(b'[') => (b']', "comma or array end"),
            Token::Mark(b'{') => (b'}', "comma or object end"),
            other => return Err(self.expected("value", &other)),
        };
        if depth == MAX_DEPTH {
            return Err(library_error(
                self.lua,
                format!(
                    "Found too many nested data structures ({}) at character {}",
                    depth + 1,
                    self.at
                ),
            ));
        }
        let table = self.lua.create_table()?;
        for index in 1.. {
            let (key, first) = match self.token()? {
                Token::Mark(mark) if mark == close && index == 1 => break,
                first if close == b']' => (Value::Integer(index), first),
                Token::Scalar(key @ Value::String(_)) => match self.token()? {
                    Token::Mark(b':') => (key, self.token()?),
                    other => return Err(self.expected("colon", &other)),
                },
                other => return Err(self.expected("object key string", &other)),
            };
            table.raw_set(key, self.value(first, depth + 1)?)?;
            match self.token()? {
                Token::Mark(b',') => {}
                Token::Mark(mark) if mark == close => break,
                other => return Err(self.expected(after_item, &other)),
            }
        }
        Ok(Value::Table(table))
    }
}
