//! How recently or how often a key is used, in 24 bits, by Redis's rules.

use crate::config::{Config, Policy};
use crate::rdb::Usage;

pub const USAGE_BITS: u32 = 24;
const MASK: u32 = (1 << USAGE_BITS) - 1;
/// A new key's frequency, which keeps it from being evicted before it can be used.
const FIRST_FREQUENCY: u32 = 5;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum UsagePolicy {
    /// The second of the last use.
    #[default]
    Used,
    /// The second of the last change.
    Changed,
    /// The minute of the last use, above an eight-bit logarithmic count that decays.
    Frequency { log_factor: u32, decay_minutes: u32 },
}

impl UsagePolicy {
    pub fn of(config: &Config) -> Self {
        match config.maxmemory_policy {
            Policy::AllKeysLfu | Policy::VolatileLfu => Self::Frequency {
                log_factor: config.lfu_log_factor,
                decay_minutes: config.lfu_decay_time,
            },
            Policy::AllKeysLrm | Policy::VolatileLrm => Self::Changed,
            _ => Self::Used,
        }
    }

    #[inline]
    pub fn at_time(now: i64) -> u32 {
        (now / 1000) as u32 & MASK
    }

    pub fn at_frequency(frequency: u32, now: i64) -> u32 {
        (((now / 60_000) as u32) << 8 | frequency) & MASK
    }

    pub fn first(self, now: i64) -> u32 {
        match self {
            Self::Frequency { .. } => Self::at_frequency(FIRST_FREQUENCY, now),
            _ => Self::at_time(now),
        }
    }

    /// The usage that a file or `RESTORE` describes, if this policy tracks that.
    pub fn restored(self, usage: Usage, now: i64) -> Option<u32> {
        match (self, usage) {
            (Self::Frequency { .. }, Usage::Frequency(count)) => {
                Some(Self::at_frequency(count.into(), now))
            }
            (Self::Used | Self::Changed, Usage::Idle(seconds)) => {
                // The clock wraps round, and a longer time could pass for a short one.
                Some(Self::at_time(
                    now - seconds.min((MASK / 2).into()).cast_signed() * 1000,
                ))
            }
            _ => None,
        }
    }

    /// The reverse.
    pub fn described(self, usage: u32, now: i64) -> Usage {
        match self.frequency(usage, now) {
            Some(count) => Usage::Frequency(count as u8),
            None => Usage::Idle(self.idle_seconds(usage, now).unwrap_or(0).into()),
        }
    }

    #[inline(always)]
    pub fn after_use(self, usage: u32, now: i64, changed: bool) -> u32 {
        match self {
            Self::Changed if !changed => usage,
            Self::Used | Self::Changed => Self::at_time(now),
            Self::Frequency { log_factor, .. } => self.counted(usage, now, log_factor),
        }
    }

    #[inline(never)]
    fn counted(self, usage: u32, now: i64, log_factor: u32) -> u32 {
        let frequency = self.frequency(usage, now).unwrap_or(0);
        let odds = u64::from(frequency.saturating_sub(FIRST_FREQUENCY)) * u64::from(log_factor);
        let counts = fastrand::u64(..=odds) == 0;
        Self::at_frequency((frequency + u32::from(counts)).min(255), now)
    }

    pub fn frequency(self, usage: u32, now: i64) -> Option<u32> {
        let Self::Frequency { decay_minutes, .. } = self else {
            return None;
        };
        let minutes = (Self::at_frequency(0, now) >> 8).wrapping_sub(usage >> 8) & 0xffff;
        Some((usage & 0xff).saturating_sub(minutes.checked_div(decay_minutes).unwrap_or(0)))
    }

    pub fn idle_seconds(self, usage: u32, now: i64) -> Option<u32> {
        // Another thread's clock may be a moment ahead of this one's.
        let seconds = Self::at_time(now + 1000).wrapping_sub(usage) & MASK;
        (!matches!(self, Self::Frequency { .. })).then(|| seconds.saturating_sub(1))
    }
}
