//! `cjson.encode`.

use std::fmt::Write;

use arrayvec::ArrayString;

use super::arguments::located;
use super::budget::Budget;
use super::context::Lua;
use super::convert::measure_sequence;
use super::json_settings::{JsonSettings, Setting};
use super::lua::{Kind, LuaError, LuaResult};
use crate::text::DoubleText;

/// The field of a metatable that makes a table an array, even when it is empty.
pub const ARRAY_MARK: &str = "__is_cjson_array";
/// Bytes, and the letters that stand for them after a backslash.
pub const ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (8, b'b'),
    (12, b'f'),
    (b'\n', b'n'),
    (b'\r', b'r'),
    (b'\t', b't'),
];

pub fn encode(lua: &mut Lua, settings: JsonSettings) -> LuaResult {
    let mut encoder = Encoder {
        settings,
        out: Vec::with_capacity(512),
        budget: Budget::new(lua),
    };
    encoder.value(lua, 0)?;
    lua.return_text(encoder.out)
}

fn refuse(kind: Kind, reason: &str) -> LuaError {
    located(format!("Cannot serialise {}: {reason}", kind.name()))
}

/// C's `%.*g`.
fn write_general(out: &mut Vec<u8>, number: f64, precision: usize) {
    let mut scientific = ArrayString::<32>::new();
    write!(scientific, "{:.*e}", precision - 1, number.abs()).expect("it has room");
    out.extend((number.is_sign_negative() && !number.is_nan()).then_some(b'-'));
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return out.extend(scientific.to_lowercase().bytes());
    };
    let exponent: i32 = exponent.parse().expect("an exponent is an integer");
    let is_plain = (-4..precision as i32).contains(&exponent);
    // The digits before the point, and the zeros after it that come before any digit.
    let (whole, zeros) = match exponent {
        _ if !is_plain => (1, 0),
        0.. => (1 + exponent as usize, 0),
        ..0 => (0, exponent.unsigned_abs() as usize - 1),
    };
    let mut digits = mantissa.bytes().filter(u8::is_ascii_digit);
    out.extend((whole == 0).then_some(b'0'));
    out.extend(digits.by_ref().take(whole));
    out.push(b'.');
    out.extend(std::iter::repeat_n(b'0', zeros).chain(digits));
    while out.pop_if(|digit| *digit == b'0').is_some() {}
    out.pop_if(|point| *point == b'.');
    if !is_plain {
        out.extend(format!("e{exponent:+03}").bytes());
    }
}

struct Encoder {
    settings: JsonSettings,
    out: Vec<u8>,
    budget: Budget,
}

impl Encoder {
    /// Writes the value on top.
    fn value(&mut self, lua: &mut Lua, depth: usize) -> LuaResult<()> {
        self.budget.spend(self.out.len())?;
        match lua.kind(-1) {
            Kind::Boolean => self.out.extend(lua.is_true(-1).to_string().bytes()),
            Kind::String => self.string(lua.text(-1).unwrap_or_default()),
            Kind::Number => self.number(lua.number_argument(-1)?)?,
            Kind::Table if depth >= self.settings.get(Setting::EncodeDepth) || !lua.reserve(8) => {
                return Err(located(format!(
                    "Cannot serialise, excessive nesting ({})",
                    depth + 1
                )));
            }
            Kind::Table => match self.array_len(lua)? {
                Some(len) => self.array(lua, len, depth + 1)?,
                None => self.object(lua, depth + 1)?,
            },
            Kind::Nil | Kind::Null => self.out.extend(b"null"),
            kind => return Err(refuse(kind, "type not supported")),
        }
        Ok(())
    }

    fn number(&mut self, number: f64) -> LuaResult<()> {
        let digits = self.settings.get(Setting::Precision);
        match self.settings.get(Setting::EncodesInvalid) {
            0 if !number.is_finite() => return Err(refuse(Kind::Number, "must not be NaN or Inf")),
            2 if !number.is_finite() => self.out.extend(b"null"),
            _ if let Some(whole) = DoubleText::as_integer(number)
                && whole.unsigned_abs() < 10u64.pow(digits as u32) =>
            {
                self.out
                    .extend(itoa::Buffer::new().format(whole).as_bytes())
            }
            _ => write_general(&mut self.out, number, digits),
        }
        Ok(())
    }

    fn string(&mut self, mut text: &[u8]) {
        let needs_escape = |byte: &u8| matches!(byte, b'"' | b'\\' | b'/' | ..0x20 | 0x7f);
        self.out.push(b'"');
        while let Some(at) = text.iter().position(needs_escape) {
            self.out.extend_from_slice(&text[..at]);
            match ESCAPES.iter().find(|escape| escape.0 == text[at]) {
                Some(&(_, letter)) => self.out.extend([b'\\', letter]),
                None => {
                    let mut escape = *b"\\u0000";
                    hex::encode_to_slice([text[at]], &mut escape[4..]).expect("two digits fit");
                    self.out.extend_from_slice(&escape);
                }
            }
            text = &text[at + 1..];
        }
        self.out.extend_from_slice(text);
        self.out.push(b'"');
    }

    /// The length of the table on top, if it counts as an array.
    fn array_len(&self, lua: &mut Lua) -> LuaResult<Option<usize>> {
        if lua.push_metatable(-1) {
            lua.get_field(-1, ARRAY_MARK);
            let is_marked = lua.is_true(-1);
            lua.pop(2);
            if is_marked {
                return Ok(Some(lua.len(-1)));
            }
        }
        let Some((count @ 1.., highest)) = measure_sequence(lua, -1)? else {
            return Ok(None);
        };
        let ratio = self.settings.get(Setting::SparseRatio);
        if ratio == 0 || highest <= self.settings.get(Setting::SparseSafe).max(ratio * count) {
            Ok(Some(highest))
        } else if self.settings.get(Setting::ConvertsSparse) == 1 {
            Ok(None)
        } else {
            Err(refuse(Kind::Table, "excessively sparse array"))
        }
    }

    fn array(&mut self, lua: &mut Lua, len: usize, depth: usize) -> LuaResult<()> {
        self.out.push(b'[');
        for index in 1..=i32::try_from(len).unwrap_or(i32::MAX) {
            self.out.extend((index > 1).then_some(b','));
            lua.get_index(-1, index);
            self.value(lua, depth)?;
            lua.pop(1);
        }
        self.out.push(b']');
        Ok(())
    }

    fn object(&mut self, lua: &mut Lua, depth: usize) -> LuaResult<()> {
        self.out.push(b'{');
        let mut separator = None;
        lua.for_each_pair(-1, |lua| {
            self.out.extend(separator.replace(b','));
            match lua.kind(-2) {
                Kind::String => self.string(lua.text(-2).unwrap_or_default()),
                Kind::Number => {
                    self.out.push(b'"');
                    self.number(lua.number_argument(-2)?)?;
                    self.out.push(b'"');
                }
                kind => return Err(refuse(kind, "table key must be a number or string")),
            }
            self.out.push(b':');
            self.value(lua, depth)
        })?;
        self.out.push(b'}');
        Ok(())
    }
}
