//! The digits of a double that is not whole, in Redis's choice of plain or scientific form.
//!
//! Its length is known before it is written, so that it can go straight into a reply.

use super::grisu;
use super::integer::{POWERS_OF_TEN, ShortDecimal, eight_digits};

/// No double has more places in either form.
const MOST_PLACES: usize = 19;

pub struct Decimal {
    is_negative: bool,
    whole: ShortDecimal,
    /// The digits after the point.
    fraction: u64,
    places: usize,
    /// Zero in the plain form.
    exponent: i32,
}

/// The digits of a price or a rating, and the power of ten that the last is worth. Grisu2 would find
/// the same: such a number is a fiftieth of a double's step or more from reading as another, and it errs by less.
#[inline(always)]
fn digits_of_price(size: f64) -> Option<(u64, i32)> {
    const LARGEST: f64 = 1e12;
    let hundredths = (size * 100.0 + 0.5) as i64;
    if size > LARGEST || hundredths as f64 / 100.0 != size {
        return None;
    }
    Some(match hundredths.cast_unsigned() {
        hundredths if hundredths.is_multiple_of(10) => (hundredths / 10, -1),
        hundredths => (hundredths, -2),
    })
}

impl Decimal {
    /// What writing one may overwrite.
    pub const ROOM: usize = 48;

    /// `None` for a whole number, and for one that is not finite.
    #[inline(always)]
    pub fn new(value: f64) -> Option<Self> {
        /// A double this large has no bits left for a fraction.
        const LEAST_WHOLE: f64 = (1u64 << 52) as f64;
        let size = value.abs();
        let whole = size as i64;
        if !(0.0..LEAST_WHOLE).contains(&size) || whole as f64 == size {
            return None;
        }
        let (digits, unit) = digits_of_price(size).unwrap_or_else(|| grisu::digits(size));
        let places = unit.unsigned_abs() as usize;
        if places >= 7 && !(0.001..10_000.0).contains(&size) {
            return Some(Self::scientific(value < 0.0, digits, unit));
        }
        // Digits that reached a whole number would read as that, so they have the same whole part.
        Some(Self::with_point(
            value < 0.0,
            digits,
            whole.cast_unsigned(),
            places,
        ))
    }

    /// The last of the digits is worth 10^`unit`. The first is not worth one.
    #[inline]
    pub(super) fn scientific(is_negative: bool, digits: u64, unit: i32) -> Self {
        let places = digits.ilog10() as usize;
        Self {
            exponent: unit + places as i32,
            ..Self::with_point(is_negative, digits, digits / POWERS_OF_TEN[places], places)
        }
    }

    #[inline(always)]
    fn with_point(is_negative: bool, digits: u64, whole: u64, places: usize) -> Self {
        Self {
            is_negative,
            whole: ShortDecimal::new(whole).expect("it is below 2^52"),
            fraction: digits - whole * POWERS_OF_TEN[places],
            places,
            exponent: 0,
        }
    }

    #[inline(always)]
    fn point_at(&self) -> usize {
        usize::from(self.is_negative) + self.whole.len()
    }

    #[inline(always)]
    fn exponent_at(&self) -> usize {
        self.point_at() + usize::from(self.places > 0) + self.places
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        let exponent_digits = self.exponent.unsigned_abs().checked_ilog10();
        self.exponent_at() + exponent_digits.map_or(0, |log| "e+1".len() + log as usize)
    }

    /// Bytes past the text's length may change too.
    #[inline(always)]
    pub fn write(&self, out: &mut [u8; Self::ROOM]) {
        const EIGHT: u64 = 100_000_000;
        out[0] = b'-';
        let whole = out[usize::from(self.is_negative)..].first_chunk_mut();
        self.whole.write(whole.expect("there is room"));
        out[self.point_at()] = b'.';
        let places = &mut out[self.point_at() + 1..][..24];
        let padded = self.fraction * POWERS_OF_TEN[MOST_PLACES - self.places];
        let (sixteen, three) = (padded / 1000, padded % 1000);
        places[..8].copy_from_slice(&eight_digits(sixteen / EIGHT));
        if self.places > 8 {
            places[8..16].copy_from_slice(&eight_digits(sixteen % EIGHT));
        }
        if self.places > 16 {
            places[16..].copy_from_slice(&eight_digits(three * (EIGHT / 1000)));
        }
        if self.exponent != 0 {
            let exponent = &mut out[self.exponent_at()..];
            exponent[..2].copy_from_slice(if self.exponent < 0 { b"e-" } else { b"e+" });
            let digits = ShortDecimal::of_eight(self.exponent.unsigned_abs().into());
            digits.write(exponent[2..].first_chunk_mut().expect("there is room"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prices_have_the_digits_that_any_double_would_get() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random = std::iter::repeat_with(|| rng.u64(..100_000_000_000_000) >> rng.u32(..40));
        for hundredths in (1..100_000).chain(random.take(100_000)) {
            let price = hundredths as f64 / 100.0;
            if !hundredths.is_multiple_of(100) {
                assert_eq!(digits_of_price(price), Some(grisu::digits(price)));
                assert_eq!(digits_of_price(price.next_up()), None);
            }
        }
    }
}
