//! Scores as Redis reads and prints them.

use std::ops::Deref;

use rustc_apfloat::{Float, ieee::Double};

use super::decimal::Decimal;
use super::integer::parse_integer;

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

/// The text of a double, on the stack.
pub struct DoubleText {
    bytes: [u8; Decimal::ROOM],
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
        match Self::as_integer(value) {
            Some(integer) => text.push(itoa::Buffer::new().format(integer).as_bytes()),
            None => text.spell(value),
        }
        text
    }

    #[inline(never)]
    fn spell(&mut self, value: f64) {
        match value {
            _ if let Some(decimal) = Decimal::new(value) => self.set(&decimal),
            _ if value.is_nan() => self.push(b"nan"),
            f64::INFINITY => self.push(b"inf"),
            f64::NEG_INFINITY => self.push(b"-inf"),
            // The other zero is an integer.
            0.0 => self.push(b"-0"),
            _ => self.spell_huge(value),
        }
    }

    /// A whole number that is past the integers is plain if it ends in a few zeros at most.
    #[cold]
    fn spell_huge(&mut self, value: f64) {
        const ZEROS: &[u8] = b"0000000";
        let (digits, unit) = super::grisu::digits(value.abs());
        let Some(zeros) = ZEROS.get(..unit as usize) else {
            return self.set(&Decimal::scientific(value < 0.0, digits, unit));
        };
        let digits = digits.cast_signed() * value.signum() as i64;
        self.push(itoa::Buffer::new().format(digits).as_bytes());
        self.push(zeros);
    }

    #[inline(always)]
    fn set(&mut self, decimal: &Decimal) {
        decimal.write(&mut self.bytes);
        self.len = decimal.len();
    }

    #[inline(always)]
    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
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
            0.123 0.1234 0.12345 7.00000001 1700000000.123456 844.4218515250482 -0.05 -12.5 \
            0.001 0.0012345678901234567 9.999999999999998e-4 9999.999999999998 1.0000000000000002e+4 \
            -1.2345678901234568e+300 -123456789012345680000 4503599627370495.5 1e+100";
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
