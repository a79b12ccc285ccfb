//! Scores as Redis reads and prints them.

use std::ops::Deref;

use rustc_apfloat::{Float, ieee::Double};

use super::integer::{padded_digits, parse_integer};

/// Redis prints whole numbers up to this size as integers.
const LARGEST_PLAIN_INTEGER: f64 = (i64::MAX / 2) as f64;

/// Reads a score. NaN, spaces, and numbers too large or too small for a double are refused.
#[inline]
pub fn parse_double(text: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_integer(text) {
        return Some(integer as f64);
    }
    let value = parse_literal(text)?;
    let exponent_marks: &[u8] = if is_hex(text) { b"pP" } else { b"eE" };
    let mut mantissa = text
        .iter()
        .take_while(|byte| !exponent_marks.contains(byte));
    let out_of_range =
        (value.is_infinite() || value == 0.0) && mantissa.any(|byte| (b'1'..=b'9').contains(byte));
    (!out_of_range).then_some(value)
}

/// Reads the bound of a score range, where Redis is as lenient as C's `strtod`.
pub fn parse_range_double(text: &[u8]) -> Option<f64> {
    if text.is_empty() {
        return Some(0.0);
    }
    parse_literal(text.trim_ascii_start())
}

/// The number that a text starts with and its length, as C's `strtod` finds them.
#[inline]
pub fn parse_leading_double(text: &[u8]) -> Option<(f64, usize)> {
    if is_hex(text) {
        let len = hex_len(text);
        if let Some(number) = parse_literal(&text[..len]) {
            return Some((number, len));
        }
    }
    fast_float2::parse_partial(text).ok()
}

/// Where the hexadecimal literal that a text starts with ends.
fn hex_len(text: &[u8]) -> usize {
    let past = |at: usize, accepts: fn(&u8) -> bool| {
        at + text[at..].iter().take_while(|byte| accepts(byte)).count()
    };
    let past_sign = |at: usize| at + usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let mut end = past(past_sign(0) + "0x".len(), u8::is_ascii_hexdigit);
    if text.get(end) == Some(&b'.') {
        end = past(end + 1, u8::is_ascii_hexdigit);
    }
    if let Some(b'p' | b'P') = text.get(end)
        && let Some(b'0'..=b'9') = text.get(past_sign(end + 1))
    {
        end = past(past_sign(end + 1), u8::is_ascii_digit);
    }
    end
}

fn is_hex(text: &[u8]) -> bool {
    matches!(
        text,
        [b'0', b'x' | b'X', ..] | [b'+' | b'-', b'0', b'x' | b'X', ..]
    )
}

/// Reads a C hexadecimal literal, whose binary exponent is optional. `None` for other text.
pub(super) fn parse_hex<F: Float>(text: &str) -> Option<F> {
    if !is_hex(text.as_bytes()) {
        return None;
    }
    let exponent = if text.contains(['p', 'P']) { "" } else { "p0" };
    format!("{text}{exponent}").parse().ok()
}

#[inline]
fn parse_literal(text: &[u8]) -> Option<f64> {
    let hex = || {
        let value = parse_hex::<Double>(str::from_utf8(text).ok()?)?;
        Some(f64::from_bits(value.to_bits() as u64))
    };
    let value = fast_float2::parse(text).ok().or_else(hex);
    value.filter(|value| !value.is_nan())
}

/// No text of a double has more digits in a row. Copying this many takes no call.
const PIECE: usize = 24;

/// The text of a double, on the stack.
pub struct DoubleText {
    bytes: [u8; 2 * PIECE],
    len: usize,
}

impl DoubleText {
    /// The integer that Redis would print for `value`, if it prints one.
    #[inline]
    pub fn as_integer(value: f64) -> Option<i64> {
        let integer = value as i64;
        let exact = (integer as f64).to_bits() == value.to_bits();
        (exact && value.abs() <= LARGEST_PLAIN_INTEGER).then_some(integer)
    }

    #[inline]
    pub fn new(value: f64) -> Self {
        let mut text = Self {
            bytes: [0; _],
            len: 0,
        };
        if let Some(integer) = Self::as_integer(value) {
            text.push(itoa::Buffer::new().format(integer).as_bytes());
            return text;
        }
        if value.is_nan() {
            text.push(b"nan");
            return text;
        }
        if value.is_sign_negative() {
            text.push(b"-");
        }
        match value.abs() {
            0.0 => text.push(b"0"),
            f64::INFINITY => text.push(b"inf"),
            magnitude => text.push_magnitude(magnitude),
        }
        text
    }

    /// Lays the digits out by Redis's choice of plain or scientific form.
    #[inline(never)]
    fn push_magnitude(&mut self, value: f64) {
        let (digits, unit) = super::grisu::digits(value);
        // The value is 0.digits × 10^point, and its last digit is worth 10^unit.
        let count = digits.ilog10() as i32 + 1;
        let point = unit + count;
        let scientific_exponent = point - 1;
        let mut padded = [b'0'; 2 * PIECE];
        padded[..PIECE].copy_from_slice(&padded_digits(digits));
        // The piece that starts with so many of the last digits.
        let last = |count: i32| &padded[PIECE - count as usize..][..PIECE];
        if unit >= 0 && scientific_exponent < count + 7 {
            self.push_start(last(count), point);
        } else if unit < 0 && (unit > -7 || scientific_exponent.abs() < 4) {
            let whole = point.max(1);
            self.push_start(last(whole - unit), whole);
            self.push(b".");
            self.push_start(last(-unit), -unit);
        } else {
            self.push_start(last(count), 1);
            if count > 1 {
                self.push(b".");
                self.push_start(last(count - 1), count - 1);
            }
            self.push(if scientific_exponent < 0 { b"e" } else { b"e+" });
            self.push(itoa::Buffer::new().format(scientific_exponent).as_bytes());
        }
    }

    #[inline(always)]
    fn push(&mut self, bytes: &[u8]) {
        self.push_start(bytes, bytes.len() as i32);
    }

    /// Copies all the bytes, and keeps the first `len`.
    #[inline(always)]
    fn push_start(&mut self, bytes: &[u8], len: i32) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += len as usize;
    }
}

impl Deref for DoubleText {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_are_spelled_as_redis_spells_them() {
        let spellings = "0 -0 1.5 -inf 5e+18 9.3e+18 123456789012345680000 1e+21 0.00001 0.000001 \
            1e-7 1.234567e-5 1.23456789012345e-4 1234567.125 0.30000000000000004 5e-324 \
            0.123 0.1234 0.12345 7.00000001 1700000000.123456 844.4218515250482";
        for text in spellings.split_whitespace() {
            let value = parse_double(text.as_bytes()).unwrap();
            assert_eq!(&*DoubleText::new(value), text.as_bytes());
        }
    }

    #[test]
    fn every_double_reads_back_as_itself() {
        let mut rng = fastrand::Rng::with_seed(1);
        for value in (0..50_000)
            .map(|_| f64::from_bits(rng.u64(..)))
            .filter(|v| !v.is_nan())
        {
            assert_eq!(parse_double(&DoubleText::new(value)), Some(value));
        }
    }

    #[test]
    fn scores_are_stricter_than_range_bounds() {
        for text in ["1e400", "1e-400", " 1", ""] {
            assert_eq!(parse_double(text.as_bytes()), None, "{text:?}");
            assert!(parse_range_double(text.as_bytes()).is_some(), "{text:?}");
        }
        assert_eq!(parse_double(b"0x10"), Some(16.0));
        assert_eq!(parse_range_double(b"nan"), None);
    }
}
