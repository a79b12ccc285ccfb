//! UUIDs in their canonical spelling: lower-case hexadecimal, in groups of 8, 4, 4, 4 and 12.

use fearless_simd::{dispatch, prelude::*, u8x16};

use crate::system::SIMD;

pub const UUID_TEXT: usize = 36;
const DASHES: [usize; 4] = [8, 13, 18, 23];
/// Where the two digits of each byte are.
const PAIRS: [usize; 16] = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
const DIGITS: &[u8; 16] = b"0123456789abcdef";
/// Where the vectors that cover the text start. In this order, a copy reads each from one store.
const WINDOWS: [usize; 3] = [20, 16, 0];

/// For each window and each digit of a pair, the swizzles that take those digits from the text, and that
/// put them there.
const TAKE: [[[u8; 16]; 2]; 3] = swizzles(true);
const PUT: [[[u8; 16]; 2]; 3] = swizzles(false);

const fn swizzles(are_for_taking: bool) -> [[[u8; 16]; 2]; 3] {
    /// A swizzle gives zero for this.
    const NOWHERE: u8 = 0x80;
    let mut swizzles = [[[NOWHERE; 16]; 2]; 3];
    let mut cell = 0;
    while cell < 3 * 2 * 16 {
        let (window, digit, byte) = (cell / 32, cell / 16 % 2, cell % 16);
        match (PAIRS[byte] + digit).wrapping_sub(WINDOWS[window]) {
            16.. => {}
            lane if are_for_taking => swizzles[window][digit][byte] = lane as u8,
            lane => swizzles[window][digit][lane] = byte as u8,
        }
        cell += 1;
    }
    swizzles
}

#[inline(always)]
fn parse_pairs<S: Simd>(simd: S, text: &[u8; UUID_TEXT]) -> Option<[u8; 16]> {
    let mut bytes = u8x16::splat(simd, 0);
    let mut are_digits = true;
    for digit in 0..2 {
        let mut digits = u8x16::splat(simd, 0);
        for (start, take) in WINDOWS.into_iter().zip(TAKE) {
            let window = u8x16::from_slice(simd, &text[start..][..16]);
            digits |= window.swizzle_dyn_precise(take[digit]);
        }
        // A byte that is no digit gives a value whose digit differs from it.
        let values = (digits - b'0').min(digits - (b'a' - 10)) & 15;
        are_digits &= digits_of(simd, values).simd_eq(digits).all_true();
        bytes = bytes << 4 | values;
    }
    are_digits.then_some(bytes.to_array())
}

#[inline(always)]
fn digits_of<S: Simd>(simd: S, values: u8x16<S>) -> u8x16<S> {
    u8x16::from_slice(simd, DIGITS).swizzle_dyn(values)
}

#[inline(always)]
fn spell<S: Simd>(simd: S, bytes: [u8; 16]) -> [u8; UUID_TEXT] {
    let bytes = u8x16::from_slice(simd, &bytes);
    let (high, low) = (digits_of(simd, bytes >> 4), digits_of(simd, bytes & 15));
    let mut text = [0; UUID_TEXT];
    for (start, [put_high, put_low]) in WINDOWS.into_iter().zip(PUT) {
        let digits = high.swizzle_dyn_precise(put_high) | low.swizzle_dyn_precise(put_low);
        // A dash is above zero, and below every digit.
        digits.max(b'-').store_slice(&mut text[start..][..16]);
    }
    text
}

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
        dispatch!(*SIMD, simd => parse_pairs(simd, text).map(u128::from_ne_bytes))
    }

    pub fn text(self) -> [u8; UUID_TEXT] {
        dispatch!(*SIMD, simd => spell(simd, self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::simd_levels;

    #[test]
    fn the_kernels_agree_with_their_scalar_twins() {
        let mut rng = fastrand::Rng::with_seed(1);
        for level in simd_levels().into_iter().cycle().take(300) {
            let bits = rng.u128(..);
            let mut expected = format!("{bits:032x}").into_bytes();
            DASHES.into_iter().for_each(|at| expected.insert(at, b'-'));
            let mut text = dispatch!(level, simd => spell(simd, bits.to_be_bytes()));
            assert_eq!(text[..], expected);
            let parse = |text| dispatch!(level, simd => parse_pairs(simd, &text));
            assert_eq!(parse(text), Some(bits.to_be_bytes()));
            let at = PAIRS[rng.usize(..16)] + rng.usize(..2);
            for byte in 0..=u8::MAX {
                text[at] = byte;
                assert_eq!(parse(text).is_some(), DIGITS.contains(&byte));
            }
        }
    }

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
