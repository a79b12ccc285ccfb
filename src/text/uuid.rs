//! UUIDs in their canonical spelling: lower-case hexadecimal, in groups of 8, 4, 4, 4 and 12.

pub const UUID_TEXT: usize = 36;
const DASHES: [usize; 4] = [8, 13, 18, 23];
/// Where the two digits of each byte are.
const PAIRS: [usize; 16] = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
const DIGITS: &[u8; 16] = b"0123456789abcdef";
const NOT_A_DIGIT: u8 = 0xff;
const VALUES: [u8; 256] = {
    let mut values = [NOT_A_DIGIT; 256];
    let mut value = 0;
    while value < DIGITS.len() {
        values[DIGITS[value] as usize] = value as u8;
        value += 1;
    }
    values
};

/// These order as their texts do.
///
/// Unaligned, it would have an enum that holds it copied in pieces that straddle the other variants'
/// fields, and a load that straddles recent stores has to wait for them.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[repr(align(8))]
pub struct Uuid(pub [u8; 16]);

impl Uuid {
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Option<Self> {
        Self::bits_of(text.try_into().ok()?).map(|bits| Self(bits.to_ne_bytes()))
    }

    /// Returning `Self` would keep the caller's enum in memory, whichever variant it has.
    fn bits_of(text: &[u8; UUID_TEXT]) -> Option<u128> {
        if DASHES.iter().any(|&at| text[at] != b'-') {
            return None;
        }
        let mut all_values = 0;
        let bytes = PAIRS.map(|at| {
            let high = VALUES[usize::from(text[at])];
            let low = VALUES[usize::from(text[at + 1])];
            all_values |= high | low;
            high << 4 | low
        });
        (all_values != NOT_A_DIGIT).then_some(u128::from_ne_bytes(bytes))
    }

    pub fn text(self) -> [u8; UUID_TEXT] {
        let mut text = [b'-'; UUID_TEXT];
        for (at, byte) in PAIRS.into_iter().zip(self.0) {
            text[at] = DIGITS[usize::from(byte >> 4)];
            text[at + 1] = DIGITS[usize::from(byte & 15)];
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_canonical_spelling_is_a_uuid() {
        let text = *b"0123abcd-4567-89ef-a0b1-c2d3e4f5a6b7";
        assert_eq!(Uuid::parse(&text).unwrap().text(), text);
        for at in 0..UUID_TEXT {
            for byte in *b"Ag/:` " {
                let mut other = text;
                other[at] = byte;
                assert_eq!(Uuid::parse(&other), None);
            }
        }
    }
}
