//! Integers in their one canonical spelling: no plus sign, padding or spaces.

/// Every number of this many digits fits a `u64`.
const MAX_DIGITS: usize = 19;
const EACH_BYTE: u64 = u64::MAX / 0xff;
const ZEROS: u64 = b'0' as u64 * EACH_BYTE;

pub const POWERS_OF_TEN: [u64; 20] = {
    let mut powers = [1; _];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Reads a canonical unsigned number of at most 19 digits.
#[inline]
pub fn parse_digits(text: &[u8]) -> Option<u64> {
    if !matches!(text, [b'1'..=b'9', ..] | [b'0']) || text.len() > MAX_DIGITS {
        return None;
    }
    // The shifts put enough zeros before the first digits to make eight.
    match text.len() {
        len @ 4..=8 => {
            let [first, last] = [text.first_chunk()?, text.last_chunk()?]
                .map(|&four| u32::from_le_bytes(four) ^ ZEROS as u32)
                .map(u64::from);
            join_eight(first << (8 * (8 - len)) | last << 32)
        }
        len @ 9..=16 => {
            let [first, last] = [text.first_chunk()?, text.last_chunk()?].map(digits_of);
            Some(join_eight(first << (8 * (16 - len)))? * 100_000_000 + join_eight(last)?)
        }
        17.. => parse_long(text),
        _ => parse_few(text),
    }
}

#[inline(always)]
fn parse_few(text: &[u8]) -> Option<u64> {
    text.iter().try_fold(0, |value: u64, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| value * 10 + u64::from(digit))
    })
}

/// Ids that hold a time are this long.
#[inline(never)]
fn parse_long(text: &[u8]) -> Option<u64> {
    let (first, eights) = text.as_rchunks();
    eights.iter().try_fold(parse_few(first)?, |value, eight| {
        Some(value * 100_000_000 + join_eight(digits_of(eight))?)
    })
}

/// A digit in each byte, or a larger number where the text has none.
#[inline(always)]
fn digits_of(text: &[u8; 8]) -> u64 {
    u64::from_le_bytes(*text) ^ ZEROS
}

/// Eight digits at once: neighbours are joined into pairs, the pairs into fours, and those again.
#[inline(always)]
fn join_eight(digits: u64) -> Option<u64> {
    if (digits | digits.wrapping_add(6 * EACH_BYTE)) & (0xf0 * EACH_BYTE) != 0 {
        return None;
    }
    let pairs = digits.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    Some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// The reverse of [`join_eight`].
#[inline(always)]
fn split_eight(number: u64) -> u64 {
    // Each step moves a lane's quotient into the lane's upper half, and leaves the remainder.
    let fours = number + u64::from(number as u32 / 10_000) * ((1 << 32) - 10_000);
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = fours + hundreds * ((1 << 16) - 100);
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    (pairs + tens * ((1 << 8) - 10)).swap_bytes()
}

/// A number below 10^8, with zeros in front.
#[inline(always)]
pub fn eight_digits(number: u64) -> [u8; 8] {
    (split_eight(number) | ZEROS).to_le_bytes()
}

/// The text of a number below 10^16, in two pieces of fixed size that are copied without a call.
/// A page of likes is mostly such numbers.
pub struct ShortDecimal {
    head: u64,
    head_len: usize,
    /// The last eight digits, if there are more than eight.
    tail: Option<[u8; 8]>,
}

impl ShortDecimal {
    #[inline(always)]
    pub fn new(number: u64) -> Option<Self> {
        const HALF: u64 = 100_000_000;
        let head = match number / HALF {
            0 => return Some(Self::of_eight(number)),
            // Unix times and most ids.
            high @ 1..100 => {
                let high = high as u8;
                u64::from(high / 10) << 48 | u64::from(high % 10) << 56
            }
            high @ 100..HALF => split_eight(high),
            _ => return None,
        };
        Some(Self {
            tail: Some(eight_digits(number % HALF)),
            ..Self::of_digits(head)
        })
    }

    /// The same for a number below 10^8.
    #[inline(always)]
    pub fn of_eight(number: u64) -> Self {
        Self::of_digits(split_eight(number))
    }

    #[inline(always)]
    fn of_digits(digits: u64) -> Self {
        let padding = (digits | 1 << 56).trailing_zeros() as usize / 8;
        Self {
            head: (digits | ZEROS) >> (8 * padding),
            head_len: 8 - padding,
            tail: None,
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.head_len + if self.tail.is_some() { 8 } else { 0 }
    }

    /// Bytes past the text's length may change too.
    #[inline(always)]
    pub fn write(&self, out: &mut [u8; 16]) {
        out[..8].copy_from_slice(&self.head.to_le_bytes());
        if let Some(tail) = self.tail {
            out[self.head_len..][..8].copy_from_slice(&tail);
        }
    }
}

/// Reads a canonical `i64`.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
        [digit @ b'0'..=b'9'] => Some((digit - b'0').into()),
        [b'-', digits @ ..] => 0i64.checked_sub_unsigned(parse_digits(digits).filter(|&n| n != 0)?),
        _ => parse_digits(text)?.try_into().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_digits_at_a_time_agree_with_the_standard_library() {
        let mut rng = fastrand::Rng::with_seed(1);
        for number in (0..20_000).chain((0..100_000).map(|_| rng.u64(..) >> rng.u32(1..64))) {
            let mut text = number.to_string().into_bytes();
            assert_eq!(parse_digits(&text), Some(number));
            assert_eq!(
                ShortDecimal::new(number).map(|decimal| {
                    let mut bytes = [0; 16];
                    decimal.write(&mut bytes);
                    bytes[..decimal.len()].to_vec()
                }),
                (text.len() <= 16).then(|| text.clone())
            );
            let at = number as usize % text.len();
            text[at] = (number >> 3) as u8;
            assert!(text[at].is_ascii_digit() || parse_digits(&text).is_none());
        }
    }

    #[test]
    fn only_the_canonical_spelling_is_an_integer() {
        for value in [0, 7, -7, i64::MAX, i64::MIN] {
            assert_eq!(parse_integer(value.to_string().as_bytes()), Some(value));
        }
        for text in [
            "",
            "-",
            "-0",
            "+1",
            "01",
            " 1",
            "1 ",
            "1.0",
            "9223372036854775808",
        ] {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text:?}");
        }
    }
}
