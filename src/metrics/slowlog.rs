//! The records behind `SLOWLOG` and `LATENCY`.

use std::collections::{BTreeMap, VecDeque};

/// As in Redis.
const MAX_WORDS: usize = 32;
const MAX_WORD: usize = 128;
const LATENCY_SAMPLES: usize = 160;

pub struct SlowCommand {
    pub id: u64,
    pub time: i64,
    pub microseconds: u64,
    pub words: Vec<Vec<u8>>,
    pub address: String,
    pub client_name: String,
}

/// Newest first.
#[derive(Default)]
pub struct Slowlog {
    pub entries: VecDeque<SlowCommand>,
    pub next_id: u64,
}

impl Slowlog {
    pub fn add(&mut self, entry: SlowCommand, max_len: usize) {
        self.entries.push_front(entry);
        self.entries.truncate(max_len);
        self.next_id += u64::from(max_len > 0);
    }

    pub fn abridge<'a>(mut words: impl ExactSizeIterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
        let shorten = |word: &[u8]| match word.split_at_checked(MAX_WORD) {
            Some((start, rest @ [_, ..])) => {
                [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
            }
            _ => word.to_vec(),
        };
        let shown = if words.len() > MAX_WORDS {
            MAX_WORDS - 1
        } else {
            MAX_WORDS
        };
        let mut kept: Vec<_> = words.by_ref().take(shown).map(shorten).collect();
        kept.extend(
            (words.len() > 0).then(|| format!("... ({} more arguments)", words.len()).into()),
        );
        kept
    }
}

#[derive(Default)]
pub struct Spikes {
    /// The worst milliseconds in each second that had a spike, oldest first.
    pub samples: VecDeque<(i64, u64)>,
    pub worst: u64,
}

#[derive(Default)]
pub struct Latency(pub BTreeMap<&'static str, Spikes>);

impl Latency {
    pub fn add(&mut self, event: &'static str, second: i64, milliseconds: u64) {
        let spikes = self.0.entry(event).or_default();
        spikes.worst = spikes.worst.max(milliseconds);
        match spikes.samples.back_mut() {
            Some((last, worst)) if *last == second => *worst = milliseconds.max(*worst),
            _ => spikes.samples.push_back((second, milliseconds)),
        }
        if spikes.samples.len() > LATENCY_SAMPLES {
            spikes.samples.pop_front();
        }
    }
}
