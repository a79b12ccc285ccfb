//! The digits of a double, by Florian Loitsch's Grisu2 ("Printing Floating-Point Numbers Quickly
//! and Accurately with Integers", 2010).
//!
//! They always read back as the same double, but are now and then not the shortest or nearest that
//! do. Redis prints them, so a better algorithm would give other replies.

use std::sync::{LazyLock, OnceLock};

use rustc_apfloat::{Float, ieee::X87DoubleExtended};

use super::integer::POWERS_OF_TEN;

/// The powers of ten that scale a number: 10^-348, 10^-340, and so on up to 10^340.
const FIRST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;
const POWERS: usize = 87;
/// A scaled number has a binary exponent in this range, so its whole part fits 32 bits.
const SCALED_EXPONENTS: std::ops::RangeInclusive<i32> = -60..=-32;

/// `mantissa × 2^exponent`
#[derive(Clone, Copy)]
struct Binary {
    mantissa: u64,
    exponent: i32,
}

impl Binary {
    /// The mantissa of the product, rounded to its upper 64 bits.
    fn times(self, mantissa: u64) -> u64 {
        ((u128::from(self.mantissa) * u128::from(mantissa) + (1 << 63)) >> 64) as u64
    }
}

/// An 80-bit float has the 64-bit mantissa that is needed, correctly rounded.
fn power_of_ten(index: usize) -> Binary {
    static CACHE: [OnceLock<Binary>; POWERS] = [const { OnceLock::new() }; POWERS];
    *CACHE[index].get_or_init(|| {
        let text = format!("1e{}", FIRST_POWER + POWER_STEP * index as i32);
        let bits = text
            .parse::<X87DoubleExtended>()
            .expect("it is a number")
            .to_bits();
        Binary {
            mantissa: bits as u64,
            exponent: (bits >> 64) as i32 - 16383 - 63,
        }
    })
}

/// So many bits times the logarithm of two, rounded towards zero.
fn decimal_digits_in(bits: i32) -> i32 {
    bits * 78_913 / (1 << 18)
}

/// The power that brings a binary exponent into range, and its decimal exponent.
#[inline]
fn scale_for(exponent: i32) -> (Binary, i32) {
    /// That of a number near 10^-6. From there up to 2^64, a table spares the search.
    const LEAST_USUAL: i32 = -83;
    static USUAL: LazyLock<[(Binary, i32); -LEAST_USUAL as usize + 1]> =
        LazyLock::new(|| std::array::from_fn(|index| search_scale(LEAST_USUAL + index as i32)));
    match USUAL.get((exponent - LEAST_USUAL) as usize) {
        Some(&scale) => scale,
        None => search_scale(exponent),
    }
}

#[inline(never)]
fn search_scale(exponent: i32) -> (Binary, i32) {
    let estimate = decimal_digits_in(-exponent - POWERS as i32);
    let mut index = (estimate - FIRST_POWER) / POWER_STEP;
    loop {
        let power = power_of_ten(index as usize);
        let scaled = exponent + power.exponent + 64;
        if SCALED_EXPONENTS.contains(&scaled) {
            return (power, FIRST_POWER + POWER_STEP * index);
        }
        index += if scaled < *SCALED_EXPONENTS.start() {
            1
        } else {
            -1
        };
    }
}

/// The digits of a finite, positive number, and the power of ten that the last one is worth.
#[inline]
pub fn digits(value: f64) -> (u64, i32) {
    const HIDDEN_BIT: u64 = 1 << 52;
    let fraction = value.to_bits() % HIDDEN_BIT;
    let (mantissa, exponent) = match (value.to_bits() >> 52) as i32 {
        0 => (fraction, -1074),
        biased => (fraction + HIDDEN_BIT, biased - 1075),
    };
    // Everything between the midpoints to the neighbouring doubles reads back as this one.
    let shift = mantissa.leading_zeros();
    let middle = mantissa << shift;
    let half_gap = 1 << (shift - 1);
    let half_gap_below = if mantissa == HIDDEN_BIT {
        half_gap / 2
    } else {
        half_gap
    };
    let exponent = exponent - shift as i32;
    let (power, decimal_exponent) = scale_for(exponent);
    let upper = power.times(middle + half_gap) - 1;
    let lower = power.times(middle - half_gap_below) + 1;
    let interval = Interval {
        upper,
        width: upper - lower,
        distance: upper - power.times(middle),
        point: -(exponent + power.exponent + 64) as u32,
    };
    let (digits, unit) = if interval.width >> interval.point == 0 {
        interval.narrow_digits()
    } else {
        interval.wide_digits()
    };
    (digits, unit - decimal_exponent)
}

/// The numbers that read back as the one to be printed, which lies `distance` below `upper`. All
/// three have `point` bits after the binary point.
struct Interval {
    upper: u64,
    width: u64,
    distance: u64,
    point: u32,
}

/// Both ways take the fewest digits of `upper` that stay in the interval, and move the last of them
/// towards the number. They also return the power of ten that this digit is worth.
impl Interval {
    /// Only a subnormal number has an interval as wide as a whole unit.
    #[cold]
    fn wide_digits(self) -> (u64, i32) {
        let mut unit = (self.upper >> self.point).ilog10() as usize;
        while self.upper % (POWERS_OF_TEN[unit] << self.point) > self.width {
            unit -= 1;
        }
        let step = POWERS_OF_TEN[unit] << self.point;
        let rest = self.upper % step;
        let steps = room_to_move(rest, step, self.width, self.distance) / step;
        (self.upper / step - steps, unit as i32)
    }

    #[inline]
    fn narrow_digits(self) -> (u64, i32) {
        let one = 1 << self.point;
        let (whole, fraction) = self.take_places(0);
        if fraction <= self.width {
            return without_zeros(whole, 0);
        }
        // With so many places at most one number lies in the interval, and with one more some do.
        let spare_bits = self.point - 1 - self.width.ilog2();
        let mut places = decimal_digits_in(spare_bits as i32) as usize;
        places += usize::from(self.width * POWERS_OF_TEN[places + 1] < one);
        let (fewer, rest) = self.take_places(places);
        let are_enough = rest < self.width * POWERS_OF_TEN[places];
        let scale = POWERS_OF_TEN[places + 1];
        let (more, rest) = self.take_places(places + 1);
        let room = room_to_move(rest, one, self.width * scale, self.distance * scale);
        // Either is as likely, so both are worked out.
        let (digits, places) = std::hint::select_unpredictable(
            are_enough,
            (fewer, places),
            (more - (room >> self.point), places + 1),
        );
        if digits.is_multiple_of(10) && are_enough {
            return without_zeros(digits, -(places as i32));
        }
        (digits, -(places as i32))
    }

    /// The digits of `upper` up to so many places, and what they leave out in the scale of the last.
    #[inline]
    fn take_places(&self, places: usize) -> (u64, u64) {
        let scaled = u128::from(self.upper) * u128::from(POWERS_OF_TEN[places]);
        (
            (scaled >> (self.point % u64::BITS)) as u64,
            scaled as u64 % (1 << self.point),
        )
    }
}

/// Drops up to fifteen zeros from the end of some digits.
#[inline]
fn without_zeros(mut digits: u64, mut unit: i32) -> (u64, i32) {
    for zeros in [8, 4, 2, 1] {
        if digits.is_multiple_of(POWERS_OF_TEN[zeros]) {
            digits /= POWERS_OF_TEN[zeros];
            unit += zeros as i32;
        }
    }
    (digits, unit)
}

/// How far digits that lie `rest` below the interval's top may move down, if each whole `step` has
/// to bring them nearer to the number, and keep them in the interval.
#[inline]
fn room_to_move(rest: u64, step: u64, width: u64, distance: u64) -> u64 {
    (distance.saturating_sub(rest) + step / 2 - 1).min(width - rest)
}
