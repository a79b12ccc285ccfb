//! The `struct` library: numbers and strings as C lays them out on a 64-bit machine.

use super::arguments::{Text, check, located, truncate};
use super::context::{Lua, Natives};
use super::lua::{LuaError, LuaResult, Returns};
use crate::text::c_string;

pub const FUNCTIONS: Natives = &[("pack", pack), ("unpack", unpack), ("size", size)];

const WIDEST_INTEGER: usize = 32;
const WIDEST_ALIGNMENT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Signed,
    Unsigned,
    Float,
    Double,
    Padding,
    /// Of size zero, it is as long as its string, or as the number before it says.
    Characters,
    ZeroTerminated,
}

struct Format<'a> {
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
    /// Whether letters and digits that mean nothing are passed over, as `size` does.
    is_lenient: bool,
}

impl<'a> Format<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self {
            rest: c_string(text),
            is_big_endian: false,
            alignment: 1,
            is_lenient: false,
        }
    }

    fn number_or(&mut self, default: usize) -> LuaResult<usize> {
        let (digits, rest) = self.rest.split_at(
            self.rest
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count(),
        );
        self.rest = rest;
        if digits.is_empty() {
            return Ok(default);
        }
        let append =
            |number: i32, digit: &u8| number.checked_mul(10)?.checked_add((digit - b'0').into());
        let number = digits.iter().try_fold(0, append);
        Ok(number.ok_or_else(|| located("integral size overflow"))? as usize)
    }

    fn next(&mut self) -> LuaResult<Option<(Field, usize)>> {
        while let Some(&letter) = self.rest.split_off_first() {
            let integer = if letter.is_ascii_lowercase() {
                Field::Signed
            } else {
                Field::Unsigned
            };
            match letter {
                b'b' | b'B' => return Ok(Some((integer, 1))),
                b'h' | b'H' => return Ok(Some((integer, 2))),
                b'l' | b'L' | b'T' => return Ok(Some((integer, 8))),
                b'i' | b'I' => {
                    let size = self.number_or(4)?;
                    if size > WIDEST_INTEGER {
                        return Err(located(format!(
                            "integral size {size} is larger than limit of {WIDEST_INTEGER}"
                        )));
                    }
                    return Ok(Some((integer, size)));
                }
                b'f' => return Ok(Some((Field::Float, 4))),
                b'd' => return Ok(Some((Field::Double, 8))),
                b'x' => return Ok(Some((Field::Padding, 1))),
                b'c' => return Ok(Some((Field::Characters, self.number_or(1)?))),
                b's' => return Ok(Some((Field::ZeroTerminated, 0))),
                b'>' | b'<' => self.is_big_endian = letter == b'>',
                b'!' => {
                    self.alignment = self.number_or(WIDEST_ALIGNMENT)?;
                    if !self.alignment.is_power_of_two() {
                        return Err(located(format!(
                            "alignment {} is not a power of 2",
                            self.alignment
                        )));
                    }
                }
                b' ' => {}
                _ if self.is_lenient && letter.is_ascii_alphanumeric() => {}
                _ => {
                    return Err(LuaError::Argument(
                        1,
                        format!("invalid format option '{}'", char::from(letter)),
                    ));
                }
            }
        }
        Ok(None)
    }

    /// Where a field starts, if the one before it ends at `offset`.
    fn align(&self, offset: usize, field: Field, size: usize) -> usize {
        if size == 0 || field == Field::Characters {
            return offset;
        }
        let unit = size.min(self.alignment);
        offset + ((unit - (offset & (unit - 1))) & (unit - 1))
    }

    /// Turns little-endian bytes into the format's order, or back.
    fn order(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.reverse();
        }
    }
}

fn pack(lua: &mut Lua) -> LuaResult {
    let text = lua.text_argument(1)?;
    let mut format = Format::new(&text);
    let mut out = Text::new();
    let mut position = 1;
    lua.push_nil();
    while let Some((field, size)) = format.next()? {
        let start = format.align(out.len(), field, size);
        out.resize(start, 0);
        position += i32::from(field != Field::Padding);
        match field {
            Field::Padding => out.push(0),
            Field::Signed | Field::Unsigned => {
                let number = lua.number_argument(position)?;
                let bits = if number < 0.0 {
                    truncate(number).cast_unsigned()
                } else {
                    number as u64
                };
                out.extend_from_slice(&bits.to_le_bytes());
                out.resize(start + size, 0);
            }
            Field::Float => out.extend((lua.number_argument(position)? as f32).to_le_bytes()),
            Field::Double => out.extend_from_slice(&lua.number_argument(position)?.to_le_bytes()),
            Field::Characters | Field::ZeroTerminated => {
                let string = lua.text_argument(position)?;
                check(string.len() >= size, position + 1, "string too short")?;
                out.extend_from_slice(if size == 0 { &string } else { &string[..size] });
                out.extend((field == Field::ZeroTerminated).then_some(0));
                lua.check_memory(out.len())?;
                continue;
            }
        }
        format.order(&mut out[start..]);
    }
    lua.return_text(out)
}

fn read_number(format: &Format, field: Field, bytes: &[u8]) -> f64 {
    let mut word = [0; WIDEST_INTEGER];
    word[..bytes.len()].copy_from_slice(bytes);
    format.order(&mut word[..bytes.len()]);
    let bits = u64::from_le_bytes(word.as_chunks().0[0]);
    let spare = 64 - 8 * bytes.len().clamp(1, 8);
    match field {
        Field::Float => f32::from_bits(bits as u32).into(),
        Field::Double => f64::from_bits(bits),
        Field::Signed => ((bits << spare).cast_signed() >> spare) as f64,
        _ => bits as f64,
    }
}

fn unpack(lua: &mut Lua) -> LuaResult {
    let text = lua.text_argument(1)?;
    lua.with_text_argument(2, |lua, data| unpack_from(lua, data, Format::new(&text)))
}

fn unpack_from(lua: &mut Lua, data: &[u8], mut format: Format) -> LuaResult {
    let first = lua.int_argument_or(3, 1)?;
    check(first != 0, 3, "offset must be 1 or greater")?;
    let mut offset = first.cast_unsigned() as usize - 1;
    check(
        format.rest.is_empty() || offset <= data.len(),
        2,
        "data string too short",
    )?;
    lua.pop(lua.top());
    while let Some((field, mut size)) = format.next()? {
        offset = format.align(offset, field, size);
        let rest = data.get(offset..).unwrap_or_default();
        check(offset + size <= data.len(), 2, "data string too short")?;
        if !lua.reserve(2) {
            return Err(located("stack overflow (too many results)"));
        }
        match field {
            Field::Padding => {}
            Field::Characters => {
                if size == 0 {
                    let previous = if lua.top() > 0 { lua.number(-1) } else { None };
                    size = truncate(
                        previous.ok_or_else(|| located("format 'c0' needs a previous size"))?,
                    ) as usize;
                    lua.pop(1);
                    check(size <= rest.len(), 2, "data string too short")?;
                }
                lua.push_text(&rest[..size]);
            }
            Field::ZeroTerminated => {
                size = 1 + memchr::memchr(0, rest)
                    .ok_or_else(|| located("unfinished string in data"))?;
                lua.push_text(&rest[..size - 1]);
            }
            _ => lua.push_number(read_number(&format, field, &rest[..size])),
        }
        offset += size;
    }
    lua.push_number((offset + 1) as f64);
    Ok(Returns::Values(lua.top()))
}

fn size(lua: &mut Lua) -> LuaResult {
    let text = lua.text_argument(1)?;
    let mut format = Format {
        is_lenient: true,
        ..Format::new(&text)
    };
    let mut offset = 0;
    while let Some((field, size)) = format.next()? {
        check(
            field != Field::ZeroTerminated,
            1,
            "option 's' has no fixed size",
        )?;
        check(
            field != Field::Characters || size > 0,
            1,
            "option 'c0' has no fixed size",
        )?;
        offset = format.align(offset, field, size) + size;
    }
    lua.return_number(offset as f64)
}
