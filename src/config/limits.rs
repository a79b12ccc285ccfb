//! The types of the directives that set limits and levels.

use super::setting::{Invalid, Setting, Size, check_range, parsed, words};
use crate::text::{parse_double, parse_integer};

/// `maxmemory-clients`.
#[derive(Clone, Copy)]
pub enum ClientMemory {
    Bytes(usize),
    PercentOfMaxmemory(usize),
}

impl Default for ClientMemory {
    fn default() -> Self {
        Self::Bytes(0)
    }
}

impl ClientMemory {
    /// Less than this would close the connection that comes to raise it.
    const LEAST: usize = 128 * 1024;

    #[inline]
    pub fn limit(self, maxmemory: Size) -> Option<usize> {
        let bytes = match self {
            Self::Bytes(bytes) => bytes,
            Self::PercentOfMaxmemory(percent) => {
                (maxmemory.0 as u128 * percent as u128 / 100) as usize
            }
        };
        (bytes > 0).then(|| bytes.max(Self::LEAST))
    }
}

impl Setting for ClientMemory {
    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        const EXPECTED: &str = "argument must be a memory or percent value";
        *self = match value.strip_suffix(b"%").map(parse_integer) {
            None => Self::Bytes(parsed::<Size>(value).map_err(|_| EXPECTED)?.0),
            Some(Some(percent @ 0..=100)) => Self::PercentOfMaxmemory(percent as usize),
            Some(Some(101..)) => {
                return Err("percentage argument must be less or equal to 100".into());
            }
            Some(_) => return Err(EXPECTED.into()),
        };
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes.to_string().into(),
            Self::PercentOfMaxmemory(percent) => format!("{percent}%").into(),
        }
    }
}

/// For a primary, a replica, and the child process that Tallybit does not have.
#[derive(Clone, Copy, Default)]
pub struct OomScores(pub [i64; 3]);

impl Setting for OomScores {
    const TAKES_LIST: bool = true;

    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        let words: [_; 3] = words(value)
            .try_into()
            .map_err(|_| "wrong number of arguments")?;
        for (score, word) in self.0.iter_mut().zip(words) {
            score.set(word)?;
            check_range(*score, -2000..=2000)?;
        }
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.0.map(|score| score.to_string()).join(" ").into()
    }
}

#[derive(Clone, Default)]
pub struct Percentiles(pub Vec<f64>);

impl Setting for Percentiles {
    const TAKES_LIST: bool = true;

    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        let percentiles = words(value)
            .into_iter()
            .map(parse_double)
            .collect::<Option<_>>();
        self.0 = percentiles.ok_or("Invalid latency-tracking-info-percentiles parameters")?;
        if !self.0.iter().all(|percent| (0.0..=100.0).contains(percent)) {
            return Err(
                "latency-tracking-info-percentiles parameters should sit between [0.0,100.0]"
                    .into(),
            );
        }
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        self.0
            .iter()
            .map(f64::to_string)
            .collect::<Vec<_>>()
            .join(" ")
            .into()
    }
}

/// Zero means no limit.
#[derive(Clone, Copy, Default)]
pub struct OutputLimit {
    pub hard: usize,
    pub soft: usize,
    pub soft_seconds: u32,
}

#[derive(Clone, Default)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

impl Setting for OutputLimits {
    const TAKES_LIST: bool = true;

    fn set(&mut self, value: &[u8]) -> Result<(), Invalid> {
        for group in words(value).chunks(4) {
            let &[class, hard, soft, seconds] = group else {
                return Err("Wrong number of arguments in buffer limit configuration.".into());
            };
            let limit = match &class.to_ascii_lowercase()[..] {
                b"normal" => &mut self.normal,
                b"replica" | b"slave" => &mut self.replica,
                b"pubsub" => &mut self.pubsub,
                _ => {
                    return Err(
                        "Invalid client class specified in buffer limit configuration.".into(),
                    );
                }
            };
            let seconds = parse_integer(seconds).and_then(|seconds| seconds.try_into().ok());
            let (Ok(Size(hard)), Ok(Size(soft)), Some(soft_seconds)) =
                (parsed(hard), parsed(soft), seconds)
            else {
                return Err(
                    "Error in hard, soft or soft_seconds setting in buffer limit configuration."
                        .into(),
                );
            };
            *limit = OutputLimit {
                hard,
                soft,
                soft_seconds,
            };
        }
        Ok(())
    }

    fn get(&self) -> Vec<u8> {
        [
            ("normal", self.normal),
            ("slave", self.replica),
            ("pubsub", self.pubsub),
        ]
        .map(|(class, limit)| {
            format!(
                "{class} {} {} {}",
                limit.hard, limit.soft, limit.soft_seconds
            )
        })
        .join(" ")
        .into()
    }
}
