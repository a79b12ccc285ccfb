//! The 80-bit arithmetic of `INCRBYFLOAT`, which is why 0.1 plus 0.2 reads `0.3` in Redis.

use std::fmt;

use rustc_apfloat::{Float, Round, Status, ieee::X87DoubleExtended};

use super::double::parse_hex;

/// Redis refuses longer text.
const MAX_TEXT: usize = 5 * 1024 - 1;
/// Redis prints 17 decimals.
const DECIMALS: usize = 17;
const EXPONENT_BIAS: i32 = 16383 + 63;

/// C's `long double` on x86-64.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const MAX_TEXT: usize = MAX_TEXT;

    pub fn largest() -> Self {
        Self(X87DoubleExtended::largest())
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text)
            .ok()
            .filter(|text| text.len() <= MAX_TEXT)?;
        if let Some(value) = parse_plain(text).or_else(|| parse_hex(text)) {
            return Some(Self(value));
        }
        // The standard parser checks the grammar and knows every spelling of infinity.
        let rough: f64 = text.parse().ok().filter(|value: &f64| !value.is_nan())?;
        if !text.bytes().any(|byte| byte.is_ascii_digit()) {
            let infinity = X87DoubleExtended::INFINITY;
            return Some(Self(if rough < 0.0 { -infinity } else { infinity }));
        }
        let parsed = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
        let vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
        (parsed.value.is_finite() && !vanished).then_some(Self(parsed.value))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }
}

impl std::ops::Add for LongDouble {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }
}

impl std::ops::Neg for LongDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// Prints a finite value as `%.17Lf` does, without trailing zeros or the sign of a zero.
impl fmt::Display for LongDouble {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.0.to_bits();
        let mantissa = bits as u64;
        let exponent = ((bits >> 64) as i32 & 0x7fff) - EXPONENT_BIAS;
        let sign = if self.0.is_negative() { "-" } else { "" };
        if exponent >= 0 {
            return write!(
                out,
                "{sign}{}",
                times_power_of_two(mantissa, exponent as u32)
            );
        }
        let scale = 10u128.pow(DECIMALS as u32);
        let scaled = shift_rounding_to_even(u128::from(mantissa) * scale, -exponent as u32);
        if scaled == 0 {
            return out.write_str("0");
        }
        let text = format!("{sign}{}.{:0DECIMALS$}", scaled / scale, scaled % scale);
        out.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// Digits with a point, by long division in words, which is many times quicker than the general way.
fn parse_plain(text: &str) -> Option<X87DoubleExtended> {
    /// With more, two words of quotient would be too few to round by.
    const MOST_DECIMALS: usize = 18;
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, decimals) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    if decimals.len() > MOST_DECIMALS
        || !whole
            .bytes()
            .chain(decimals.bytes())
            .all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let divisor = 10u128.pow(decimals.len() as u32);
    let mut remainder = u128::from(decimals.parse::<u64>().ok()?);
    let mut next_word = || {
        let quotient = (remainder << 64) / divisor;
        remainder = (remainder << 64) - quotient * divisor;
        quotient
    };
    let mut bits = u128::from(whole.parse::<u64>().ok()?) << 64 | next_word();
    let shift = bits.leading_zeros().min(64);
    let last = next_word() << shift;
    bits = bits << shift | last >> 64 | u128::from(last as u64 != 0 || remainder != 0);
    let value = X87DoubleExtended::from_u128(bits)
        .value
        .scalbn(-64 - shift.cast_signed());
    Some(if unsigned.len() < text.len() {
        -value
    } else {
        value
    })
}

fn shift_rounding_to_even(value: u128, shift: u32) -> u128 {
    if shift >= u128::BITS {
        return 0;
    }
    (value + (1 << (shift - 1)) - 1 + (value >> shift & 1)) >> shift
}

/// Every decimal digit of `mantissa × 2^exponent`.
fn times_power_of_two(mantissa: u64, mut exponent: u32) -> String {
    let mut digits: Vec<u8> = mantissa
        .to_string()
        .bytes()
        .rev()
        .map(|b| b - b'0')
        .collect();
    while exponent > 0 {
        let step = exponent.min(56);
        let mut carry = 0u64;
        for digit in &mut digits {
            carry += u64::from(*digit) << step;
            *digit = (carry % 10) as u8;
            carry /= 10;
        }
        while carry > 0 {
            digits.push((carry % 10) as u8);
            carry /= 10;
        }
        exponent -= step;
    }
    digits
        .iter()
        .rev()
        .map(|digit| char::from(b'0' + digit))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_numbers_round_as_the_general_parser_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let width = rng.usize(1..=18);
            let whole = rng.u64(..).unbounded_shr(rng.u32(..80));
            let decimals = rng.u64(..10u64.pow(width as u32)) >> rng.u32(..40);
            let text = format!("-{whole}.{decimals:0width$}");
            let expected = X87DoubleExtended::from_str_r(&text, Round::NearestTiesToEven)
                .unwrap()
                .value;
            assert_eq!(
                parse_plain(&text).unwrap().to_bits(),
                expected.to_bits(),
                "{text}"
            );
        }
    }

    #[test]
    fn sums_print_as_in_redis() {
        for (a, b, sum) in [
            ("0.1", "0.2", "0.3"),
            ("1e30", "0", "1000000000000000000024696061952"),
            ("-1e-30", "0", "0"),
            ("0x10", "-17.5", "-1.5"),
            ("5.0e3", "2.0e2", "5200"),
        ] {
            let [a, b] = [a, b].map(|text| LongDouble::parse(text.as_bytes()).unwrap());
            assert_eq!((a + b).to_string(), sum);
        }
    }
}
