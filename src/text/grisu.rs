//! The digits of a double, by Florian Loitsch's Grisu2 ("Printing Floating-Point Numbers Quickly
//! and Accurately with Integers", 2010).
//!
//! They always read back as the same double, but are now and then not the shortest or nearest that
//! do. Redis prints them, so a better algorithm would give other replies.

use std::sync::OnceLock;

use arrayvec::ArrayVec;
use rustc_apfloat::{Float, ieee::X87DoubleExtended};

/// The powers of ten that scale a number: 10^-348, 10^-340, and so on up to 10^340.
const FIRST_POWER: i32 = -348;
const POWER_STEP: i32 = 8;
const POWERS: usize = 87;
/// A scaled number has a binary exponent in this range, so its whole part fits 32 bits.
const SCALED_EXPONENTS: std::ops::RangeInclusive<i32> = -60..=-32;

type Digits = ArrayVec<u8, 18>;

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

/// The power that brings a binary exponent into range, and its decimal exponent.
fn scale_for(exponent: i32) -> (Binary, i32) {
    let estimate = (f64::from(-exponent - POWERS as i32) * std::f64::consts::LOG10_2) as i32;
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

/// The ASCII digits of a finite, positive number, and the power of ten that the last one is worth.
pub fn digits(value: f64) -> (Digits, i32) {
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
    let point = -(exponent + power.exponent + 64);
    let (digits, unit) = shortest_prefix(
        upper,
        upper - lower,
        upper - power.times(middle),
        point as u32,
    );
    (digits, unit - decimal_exponent)
}

/// The fewest digits of `upper` that stay within `width` of it, moved towards the number that lies
/// `distance` below it. All three have `point` bits after the binary point.
fn shortest_prefix(upper: u64, width: u64, distance: u64, point: u32) -> (Digits, i32) {
    let mut prefix = Prefix {
        digits: Digits::new(),
        unit: 0,
        rest: upper,
        width,
        distance,
    };
    let step = if upper % (1 << point) <= width {
        prefix.end_in_whole_part(point)
    } else {
        prefix.end_in_fraction(point)
    };
    let Prefix {
        mut digits,
        unit,
        mut rest,
        width,
        distance,
    } = prefix;
    let last = digits.len() - 1;
    while rest < distance
        && width - rest >= step
        && (rest + step).abs_diff(distance) < distance - rest
    {
        digits[last] -= 1;
        rest += step;
    }
    (digits, unit)
}

struct Prefix {
    digits: Digits,
    /// The power of ten that the last digit is worth.
    unit: i32,
    /// What the digits leave out. Each digit of the fraction scales it, and the other two, by ten.
    rest: u64,
    width: u64,
    distance: u64,
}

/// Both ways to end return what the last digit is worth, in the scale of the rest.
impl Prefix {
    fn end_in_whole_part(&mut self, point: u32) -> u64 {
        self.unit = (self.rest >> point).ilog10() as i32;
        let mut step = 10u64.pow(self.unit as u32) << point;
        loop {
            self.digits.push(b'0' + (self.rest / step) as u8);
            self.rest %= step;
            if self.rest <= self.width {
                return step;
            }
            self.unit -= 1;
            step /= 10;
        }
    }

    #[inline]
    fn end_in_fraction(&mut self, point: u32) -> u64 {
        let one = 1 << point;
        let whole = (self.rest >> point) as u32;
        self.digits
            .extend(itoa::Buffer::new().format(whole).bytes());
        self.rest %= one;
        // Once there are enough digits, more are enough too. So if four more are not, all are needed.
        while self.rest.wrapping_mul(10_000) % one >= self.width.saturating_mul(10_000) {
            let four = self.take_digits(4, point);
            let digits = [four / 1000, four / 100 % 10, four / 10 % 10, four % 10];
            self.digits.extend(digits.map(|digit| b'0' + digit as u8));
        }
        while self.rest >= self.width {
            let digit = self.take_digits(1, point);
            self.digits.push(b'0' + digit as u8);
        }
        one
    }

    #[inline(always)]
    fn take_digits(&mut self, count: u32, point: u32) -> u32 {
        let scale = 10u64.pow(count);
        let scaled = u128::from(self.rest) * u128::from(scale);
        self.rest = scaled as u64 % (1 << point);
        self.width *= scale;
        self.distance *= scale;
        self.unit -= count as i32;
        (scaled >> point) as u32
    }
}
