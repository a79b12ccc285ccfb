//! Integers in their one canonical spelling: no plus sign, padding or spaces.

/// Every number of this many digits fits a `u64`.
const MAX_DIGITS: usize = 19;
const EACH_BYTE: u64 = u64::MAX / 0xff;
const ZEROS: u64 = b'0' as u64 * EACH_BYTE;

/// Reads a canonical unsigned number of at most 19 digits.
#[inline]
pub fn parse_digits(text: &[u8]) -> Option<u64> {
    if text.is_empty() || text.len() > MAX_DIGITS || (text[0] == b'0' && text.len() > 1) {
        return None;
    }
    let (start, rest) = match text.split_first_chunk() {
        Some((first, rest)) => (parse_eight(*first)?, rest),
        None => (0, text),
    };
    rest.iter().try_fold(start, |value: u64, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| value * 10 + u64::from(digit))
    })
}

/// Eight digits at once: neighbours are joined into pairs, the pairs into fours, and those again.
#[inline]
fn parse_eight(text: [u8; 8]) -> Option<u64> {
    let digits = u64::from_le_bytes(text) ^ ZEROS;
    if (digits | digits.wrapping_add(6 * EACH_BYTE)) & (0xf0 * EACH_BYTE) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours * 10_000 + (fours >> 32)) & 0xffff_ffff)
}

/// The reverse of [`parse_eight`], one digit in each byte.
#[inline]
fn split_eight(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8
}

/// The text of a number below 10^16, and its length. A page of likes is mostly such numbers, and
/// an array of fixed size is copied without a call or a branch.
#[inline]
pub fn short_decimal(number: u64) -> Option<([u8; 16], usize)> {
    const HALF: u64 = 100_000_000;
    if number >= HALF * HALF {
        return None;
    }
    let digits =
        u128::from(split_eight(number / HALF)) | u128::from(split_eight(number % HALF)) << 64;
    let padding = (digits | 1 << 120).trailing_zeros() as usize / 8;
    let text = (digits | u128::from_le_bytes([b'0'; 16])) >> (8 * padding);
    Some((text.to_le_bytes(), 16 - padding))
}

/// Reads a canonical `i64`.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    match text {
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
                short_decimal(number).map(|(bytes, len)| bytes[..len].to_vec()),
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
