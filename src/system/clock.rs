//! A clock that is cheap enough to read after every command.
//!
//! Libraries for this spend up to a fifth of a second on finding the processor's rate, which every
//! start would wait for. Timing commands needs far less precision than that buys.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Long enough to find the rate within a part in a thousand.
const CALIBRATION: Duration = Duration::from_micros(300);
const FRACTION_BITS: u32 = 32;

static CLOCK: LazyLock<Clock> = LazyLock::new(Clock::calibrate);

#[derive(Clone, Copy)]
pub struct Clock {
    /// Where the processor has no steady counter, a tick is a nanosecond since this.
    epoch: Option<Instant>,
    /// A fraction.
    nanoseconds_per_tick: u64,
}

#[cfg(target_arch = "x86_64")]
mod counter {
    use std::arch::x86_64::{__cpuid, _rdtsc};

    pub fn is_steady() -> bool {
        const POWER_LEAF: u32 = 0x8000_0007;
        __cpuid(0x8000_0000).eax >= POWER_LEAF && __cpuid(POWER_LEAF).edx >> 8 & 1 == 1
    }

    #[inline(always)]
    pub fn read() -> u64 {
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        unsafe { _rdtsc() }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod counter {
    pub fn is_steady() -> bool {
        false
    }

    pub fn read() -> u64 {
        0
    }
}

/// The time and the counter together: of several tries, the one that was interrupted least.
fn read_both() -> (Instant, u64) {
    let read = |_| {
        let before = counter::read();
        let time = Instant::now();
        (counter::read().wrapping_sub(before), time, before)
    };
    let (_, time, ticks) = (0..8).map(read).min().expect("there are tries");
    (time, ticks)
}

impl Clock {
    pub fn new() -> Self {
        *CLOCK
    }

    fn calibrate() -> Self {
        if !counter::is_steady() {
            return Self {
                epoch: Some(Instant::now()),
                nanoseconds_per_tick: 1 << FRACTION_BITS,
            };
        }
        let (start, first) = read_both();
        std::thread::sleep(CALIBRATION);
        let (end, last) = read_both();
        let ticks = u128::from(last.wrapping_sub(first).max(1));
        Self {
            epoch: None,
            nanoseconds_per_tick: (((end - start).as_nanos() << FRACTION_BITS) / ticks) as u64,
        }
    }

    #[inline(always)]
    pub fn ticks(&self) -> u64 {
        match self.epoch {
            None => counter::read(),
            Some(epoch) => epoch.elapsed().as_nanos() as u64,
        }
    }

    /// From one reading to another, which on another core may be a little behind.
    #[inline(always)]
    pub fn nanoseconds(&self, start: u64, end: u64) -> u64 {
        let ticks = u128::from(end.saturating_sub(start));
        ((ticks * u128::from(self.nanoseconds_per_tick)) >> FRACTION_BITS) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_as_long_as_the_system_says() {
        let clock = Clock::new();
        let outer = Instant::now();
        let start = clock.ticks();
        let inner = Instant::now();
        std::thread::sleep(Duration::from_millis(20));
        let least = inner.elapsed();
        let measured = Duration::from_nanos(clock.nanoseconds(start, clock.ticks()));
        assert!((least.mul_f64(0.98)..outer.elapsed().mul_f64(1.02)).contains(&measured));
    }
}
