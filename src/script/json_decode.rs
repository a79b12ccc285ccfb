//! `cjson.decode`.

use std::borrow::Cow;

use super::arguments::{ONE_VALUE, located};
use super::context::Lua;
use super::json_encode::{ARRAY_MARK, ESCAPES};
use super::json_settings::{JsonSettings, Setting};
use super::lua::{LuaError, LuaResult};
use crate::text::parse_leading_double;

pub fn decode(lua: &mut Lua, settings: JsonSettings) -> LuaResult {
    lua.with_text_argument(1, |lua, text| decode_text(lua, text, settings))
}

fn decode_text(lua: &mut Lua, text: &[u8], settings: JsonSettings) -> LuaResult {
    if text.len() >= 2 && text[..2].contains(&0) {
        return Err(located("JSON parser does not support UTF-16 or UTF-32"));
    }
    let mut decoder = Decoder {
        settings,
        text,
        at: 0,
        token_start: 0,
    };
    let first = decoder.token();
    decoder.push_value(lua, first, 0)?;
    match decoder.token() {
        Token::End => ONE_VALUE,
        other => Err(decoder.expected("the end", &other)),
    }
}

enum Token<'a> {
    Mark(u8),
    String(Cow<'a, [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    Invalid(&'static str),
    End,
}

struct Decoder<'a> {
    settings: JsonSettings,
    text: &'a [u8],
    at: usize,
    token_start: usize,
}

/// Whether a text starts as a number that C has and JSON lacks.
fn starts_as_invalid_number(text: &[u8]) -> bool {
    let is_special =
        |word: &[u8]| word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"nan");
    match text.strip_prefix(b"-").unwrap_or(text) {
        [b'0', b'x' | b'X' | b'0'..=b'9', ..] => true,
        unsigned => text.starts_with(b"+") || unsigned.get(..3).is_some_and(is_special),
    }
}

impl<'a> Decoder<'a> {
    fn expected(&self, wanted: &str, token: &Token) -> LuaError {
        let found = match token {
            Token::Mark(b'{') => "T_OBJ_BEGIN",
            Token::Mark(b'}') => "T_OBJ_END",
            Token::Mark(b'[') => "T_ARR_BEGIN",
            Token::Mark(b']') => "T_ARR_END",
            Token::Mark(b':') => "T_COLON",
            Token::Mark(_) => "T_COMMA",
            Token::String(_) => "T_STRING",
            Token::Boolean(_) => "T_BOOLEAN",
            Token::Number(_) => "T_NUMBER",
            Token::Null => "T_NULL",
            Token::Invalid(reason) => reason,
            Token::End => "T_END",
        };
        located(format!(
            "Expected {wanted} but found {found} at character {}",
            self.token_start + 1
        ))
    }

    fn token(&mut self) -> Token<'a> {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.text.get(self.at) {
            self.at += 1;
        }
        self.token_start = self.at;
        let rest = &self.text[self.at..];
        let (token, len) = match *rest {
            [] | [0, ..] => (Token::End, 0),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Mark(mark), 1),
            [b'"', ..] => {
                self.at += 1;
                return self.string().map(Token::String).unwrap_or_else(|reason| {
                    self.token_start = self.at;
                    Token::Invalid(reason)
                });
            }
            _ if rest.starts_with(b"true") => (Token::Boolean(true), 4),
            _ if rest.starts_with(b"false") => (Token::Boolean(false), 5),
            _ if rest.starts_with(b"null") => (Token::Null, 4),
            _ => self.number(rest),
        };
        self.at += len;
        token
    }

    /// The number that a text should start with, and its length.
    fn number(&self, text: &[u8]) -> (Token<'a>, usize) {
        let starts_well = matches!(text[0], b'-' | b'0'..=b'9');
        let is_allowed = match starts_as_invalid_number(text) {
            true => self.settings.get(Setting::DecodesInvalid) == 1,
            false => starts_well,
        };
        match parse_leading_double(text) {
            Some((number, len)) if is_allowed => (Token::Number(number), len),
            _ if is_allowed || starts_well => (Token::Invalid("invalid number"), 0),
            _ => (Token::Invalid("invalid token"), 0),
        }
    }

    /// The character that the `\u` escapes here stand for.
    fn unicode_escape(&self) -> Option<char> {
        let units = self.text[self.at..].chunks(6).map_while(|escape| {
            let digits = escape
                .strip_prefix(b"\\u")
                .filter(|digits| digits.len() == 4 && digits[0] != b'+')?;
            u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
        });
        char::decode_utf16(units).next()?.ok()
    }

    fn string(&mut self) -> Result<Cow<'a, [u8]>, &'static str> {
        let mut bytes = Vec::new();
        loop {
            let rest = &self.text[self.at..];
            let plain = memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len());
            self.at += plain;
            if bytes.is_empty() && rest.get(plain) == Some(&b'"') {
                self.at += 1;
                return Ok(Cow::Borrowed(&rest[..plain]));
            }
            bytes.extend_from_slice(&rest[..plain]);
            match self.text[self.at..] {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(Cow::Owned(bytes));
                }
                [b'\\', b'u', ..] => {
                    let symbol = self.unicode_escape().ok_or("invalid unicode escape code")?;
                    bytes.extend(symbol.encode_utf8(&mut [0; 4]).bytes());
                    self.at += 6 * symbol.len_utf16();
                }
                [b'\\', ref rest @ ..] => {
                    let (byte, _) = ESCAPES
                        .iter()
                        .find(|escape| Some(&escape.1) == rest.first())
                        .ok_or("invalid escape code")?;
                    bytes.push(*byte);
                    self.at += 2;
                }
                _ => return Err("unexpected end of string"),
            }
        }
    }

    fn push_value(&mut self, lua: &mut Lua, token: Token, depth: usize) -> LuaResult<()> {
        match token {
            Token::String(text) => lua.push_text(text),
            Token::Number(number) => lua.push_number(number),
            Token::Boolean(truth) => lua.push_boolean(truth),
            Token::Null => lua.push_null(),
            Token::Mark(b'[' | b'{')
                if depth >= self.settings.get(Setting::DecodeDepth) || !lua.reserve(8) =>
            {
                return Err(located(format!(
                    "Found too many nested data structures ({}) at character {}",
                    depth + 1,
                    self.at
                )));
            }
            Token::Mark(b'[') => self.push_array(lua, depth + 1)?,
            Token::Mark(b'{') => self.push_object(lua, depth + 1)?,
            other => return Err(self.expected("value", &other)),
        }
        lua.check_memory(0)
    }

    /// Reads what follows an item, and says whether another item comes.
    fn goes_on(&mut self, close: u8, wanted: &str) -> LuaResult<bool> {
        match self.token() {
            Token::Mark(b',') => Ok(true),
            Token::Mark(mark) if mark == close => Ok(false),
            other => Err(self.expected(wanted, &other)),
        }
    }

    fn push_array(&mut self, lua: &mut Lua, depth: usize) -> LuaResult<()> {
        lua.push_table(0);
        if self.settings.get(Setting::MarksArrays) == 1 {
            lua.push_boolean(true);
            lua.wrap(ARRAY_MARK);
            lua.set_metatable(-2);
        }
        for index in 1.. {
            match self.token() {
                Token::Mark(b']') if index == 1 => break,
                token => self.push_value(lua, token, depth)?,
            }
            lua.set_index(-2, index);
            if !self.goes_on(b']', "comma or array end")? {
                break;
            }
        }
        Ok(())
    }

    fn push_object(&mut self, lua: &mut Lua, depth: usize) -> LuaResult<()> {
        lua.push_table(0);
        for count in 0usize.. {
            match self.token() {
                Token::Mark(b'}') if count == 0 => break,
                Token::String(key) => lua.push_text(key),
                other => return Err(self.expected("object key string", &other)),
            }
            let token = match self.token() {
                Token::Mark(b':') => self.token(),
                other => return Err(self.expected("colon", &other)),
            };
            self.push_value(lua, token, depth)?;
            lua.set(-3)?;
            if !self.goes_on(b'}', "comma or object end")? {
                break;
            }
        }
        Ok(())
    }
}
