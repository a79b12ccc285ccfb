//! How long commands take, in ranges that grow by about a fifth from one to the next.

/// In nanoseconds. Most commands are quicker than this, and are counted only as calls.
pub const QUICK: u64 = 1 << 10;
const STEP_BITS: u32 = 2;
const DOUBLINGS: usize = 22;
pub const RANGES: usize = DOUBLINGS << STEP_BITS;

/// The range of a duration that is not quick.
pub fn range_of(nanoseconds: u64) -> usize {
    let doublings = nanoseconds.ilog2() - QUICK.ilog2();
    let step = nanoseconds >> (nanoseconds.ilog2() - STEP_BITS) & ((1 << STEP_BITS) - 1);
    ((doublings << STEP_BITS) as usize + step as usize).min(RANGES - 1)
}

fn end_of(range: usize) -> u64 {
    let start = QUICK << (range >> STEP_BITS);
    start + (start >> STEP_BITS) * (range as u64 % (1 << STEP_BITS) + 1)
}

/// For each range, its end and how many calls were quicker than that.
pub struct Durations(Vec<(u64, u64)>);

impl Durations {
    pub fn new(calls: u64, counts: [u64; RANGES]) -> Self {
        let mut total = calls.saturating_sub(counts.iter().sum());
        let mut ranges = Vec::with_capacity(1 + RANGES);
        ranges.push((QUICK, total));
        for (range, count) in counts.into_iter().enumerate() {
            total += count;
            ranges.push((end_of(range), total));
        }
        Self(ranges)
    }

    pub fn calls(&self) -> u64 {
        self.0[RANGES].1
    }

    pub fn percentile(&self, percent: f64) -> u64 {
        let rank = ((self.calls() as f64 * percent / 100.0).ceil() as u64).max(1);
        self.0[self
            .0
            .partition_point(|&(_, calls)| calls < rank)
            .min(RANGES)]
        .0
    }

    /// The ranges that end at a power of two, without those that add no call.
    pub fn by_doubling(&self) -> Vec<(u64, u64)> {
        let mut ranges: Vec<_> = self
            .0
            .iter()
            .copied()
            .filter(|&(end, calls)| end.is_power_of_two() && calls > 0)
            .collect();
        ranges.dedup_by_key(|(_, calls)| *calls);
        ranges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_at_most_a_quarter_too_high() {
        for nanoseconds in [1024, 1279, 1280, 5000, 65_535, 65_536, 999_999_999] {
            let mut counts = [0; RANGES];
            counts[range_of(nanoseconds)] = 1;
            let durations = Durations::new(100, counts);
            assert_eq!(durations.percentile(99.0), QUICK);
            assert!((nanoseconds + 1..=nanoseconds * 5 / 4).contains(&durations.percentile(99.9)));
        }
    }
}
