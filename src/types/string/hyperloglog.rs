//! HyperLogLog counters in Redis's string formats, with its hash and estimator.
//!
//! After a 16-byte header come 16,384 registers: dense, at six bits each, or sparse, as runs.

use super::{Str, StrRef};

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
/// The hash bits left for counting zeros.
const RANK_BITS: usize = 64 - INDEX_BITS as usize;

const HEADER: usize = 16;
const MAGIC: &[u8] = b"HYLL";
const ENCODING_AT: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const CACHE_AT: usize = 8;
/// Set in the header's last byte while the cached count is out of date.
const STALE: u8 = 0x80;
const DENSE_LEN: usize = HEADER + REGISTERS * 6 / 8;
/// Every register as a run of its own, in the two-byte form.
const LONGEST_SPARSE: usize = HEADER + 2 * REGISTERS;
const LARGEST_SPARSE_RANK: u8 = 32;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HllError {
    #[error("WRONGTYPE Key is not a valid HyperLogLog string value.")]
    NotACounter,
    #[error("INVALIDOBJ Corrupted HLL object detected")]
    Corrupt,
}

type Header = [u8; HEADER];

pub fn empty() -> Str {
    let mut header = [0; HEADER];
    header[..MAGIC.len()].copy_from_slice(MAGIC);
    encode(
        header,
        &[Run {
            rank: 0,
            len: REGISTERS,
        }],
        usize::MAX,
    )
}

fn header(counter: StrRef) -> Result<Header, HllError> {
    let mut header = [0; HEADER];
    counter.read(0, &mut header);
    let fits = match header[ENCODING_AT] {
        DENSE => counter.len() == DENSE_LEN,
        SPARSE => counter.len() >= HEADER,
        _ => false,
    };
    (fits && header.starts_with(MAGIC))
        .then_some(header)
        .ok_or(HllError::NotACounter)
}

/// The count stored in the header, if it is up to date.
pub fn cached_count(counter: StrRef) -> Result<Option<u64>, HllError> {
    let header = header(counter)?;
    let count = u64::from_le_bytes(*header.last_chunk().expect("the header is longer"));
    Ok((header[HEADER - 1] & STALE == 0).then_some(count))
}

pub fn cache_count(counter: &mut Str, count: u64) {
    counter.write(CACHE_AT, &count.to_le_bytes());
}

/// Counts the elements in, and says whether the counter changed.
pub fn add<'a>(
    counter: &mut Str,
    elements: impl Iterator<Item = &'a [u8]>,
    sparse_limit: usize,
) -> Result<bool, HllError> {
    let header = header(counter.view())?;
    let mut changed = false;
    if header[ENCODING_AT] == SPARSE {
        let mut runs = decode_runs(counter.view())?;
        elements
            .map(observe)
            .for_each(|(index, rank)| changed |= raise_run(&mut runs, index, rank));
        if changed {
            *counter = encode(header, &runs, sparse_limit);
        }
        return Ok(changed);
    }
    for (index, rank) in elements.map(observe) {
        let (at, shift) = (HEADER + index * 6 / 8, index * 6 % 8);
        let mut pair = [0; 2];
        counter.view().read(at, &mut pair);
        let word = u16::from_le_bytes(pair);
        if (word >> shift & 63) < u16::from(rank) {
            let word = word & !(63 << shift) | u16::from(rank) << shift;
            counter.write(at, &word.to_le_bytes()[..2.min(DENSE_LEN - at)]);
            counter.write(HEADER - 1, &[header[HEADER - 1] | STALE]);
            changed = true;
        }
    }
    Ok(changed)
}

/// The union of any number of counters.
pub struct Union {
    ranks: Vec<u8>,
    any_dense: bool,
}

impl Default for Union {
    fn default() -> Self {
        Self {
            ranks: vec![0; REGISTERS],
            any_dense: false,
        }
    }
}

impl Union {
    pub fn merge(&mut self, counter: StrRef) -> Result<(), HllError> {
        if header(counter)?[ENCODING_AT] == SPARSE {
            let ranks = decode_runs(counter)?.into_iter().flat_map(Run::ranks);
            self.ranks
                .iter_mut()
                .zip(ranks)
                .for_each(|(own, rank)| *own = rank.max(*own));
            return Ok(());
        }
        self.any_dense = true;
        let bytes = counter.bytes(DENSE_LEN).ok_or(HllError::NotACounter)?;
        for (four, &[a, b, c]) in self.ranks.chunks_mut(4).zip(bytes[HEADER..].as_chunks().0) {
            let word = u32::from_le_bytes([a, b, c, 0]);
            for (slot, own) in four.iter_mut().enumerate() {
                *own = (*own).max((word >> (6 * slot) & 63) as u8);
            }
        }
        Ok(())
    }

    /// The union as a counter that replaces `previous`.
    pub fn to_counter(&self, previous: StrRef, sparse_limit: usize) -> Result<Str, HllError> {
        let run = |ranks: &[u8]| Run {
            rank: ranks[0],
            len: ranks.len(),
        };
        let runs: Vec<Run> = self.ranks.chunk_by(|a, b| a == b).map(run).collect();
        Ok(encode(
            header(previous)?,
            &runs,
            if self.any_dense { 0 } else { sparse_limit },
        ))
    }

    /// Otmar Ertl's improved estimator (arXiv:1702.01284), which needs no bias tables.
    pub fn estimate(&self) -> u64 {
        let mut histogram = [0.0; 64];
        self.ranks
            .iter()
            .for_each(|&rank| histogram[usize::from(rank)] += 1.0);
        let registers = REGISTERS as f64;
        let mut sum = registers * tau((registers - histogram[RANK_BITS + 1]) / registers);
        for count in histogram[1..=RANK_BITS].iter().rev() {
            sum = (sum + count) * 0.5;
        }
        sum += registers * sigma(histogram[0] / registers);
        (0.5 / std::f64::consts::LN_2 * registers * registers / sum).round() as u64
    }
}

fn sigma(mut x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut weight, mut sum) = (1.0, x);
    loop {
        x *= x;
        let next = sum + x * weight;
        if next == sum {
            return sum;
        }
        (weight, sum) = (weight * 2.0, next);
    }
}

fn tau(mut x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let (mut weight, mut sum) = (0.5, 1.0 - x);
    loop {
        x = x.sqrt();
        let next = sum - (1.0 - x).powi(2) * weight;
        if next == sum {
            return sum / 3.0;
        }
        (weight, sum) = (weight * 0.5, next);
    }
}

/// The register that an element falls in, and its rank there.
fn observe(element: &[u8]) -> (usize, u8) {
    const SEED: u64 = 0xadc8_3b19;
    let hash = murmur2::murmur64a(element, SEED);
    let rank = (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() + 1;
    (hash as usize % REGISTERS, rank as u8)
}

/// Neighbouring registers with one rank.
#[derive(Clone, Copy)]
struct Run {
    rank: u8,
    len: usize,
}

impl Run {
    fn ranks(self) -> impl Iterator<Item = u8> {
        std::iter::repeat_n(self.rank, self.len)
    }
}

fn decode_runs(counter: StrRef) -> Result<Vec<Run>, HllError> {
    let bytes = counter.bytes(LONGEST_SPARSE).ok_or(HllError::Corrupt)?;
    let mut runs = Vec::with_capacity(bytes.len());
    let mut codes = bytes[HEADER..].iter().map(|&code| usize::from(code));
    while let Some(code) = codes.next() {
        runs.push(match code >> 6 {
            0 => Run {
                rank: 0,
                len: code + 1,
            },
            1 => Run {
                rank: 0,
                len: ((code & 63) << 8 | codes.next().ok_or(HllError::Corrupt)?) + 1,
            },
            _ => Run {
                rank: (code >> 2 & 31) as u8 + 1,
                len: (code & 3) + 1,
            },
        });
    }
    let covered: usize = runs.iter().map(|run| run.len).sum();
    (covered == REGISTERS)
        .then_some(runs)
        .ok_or(HllError::Corrupt)
}

fn raise_run(runs: &mut Vec<Run>, mut index: usize, rank: u8) -> bool {
    let mut at = 0;
    while index >= runs[at].len {
        index -= runs[at].len;
        at += 1;
    }
    let run = runs[at];
    if run.rank < rank {
        let parts = [
            Run { len: index, ..run },
            Run { rank, len: 1 },
            Run {
                len: run.len - index - 1,
                ..run
            },
        ];
        runs.splice(at..=at, parts.into_iter().filter(|part| part.len > 0));
    }
    run.rank < rank
}

/// A counter with a stale cache: sparse if that fits `sparse_limit` bytes, and otherwise dense.
fn encode(mut header: Header, runs: &[Run], sparse_limit: usize) -> Str {
    header[HEADER - 1] |= STALE;
    header[ENCODING_AT] = SPARSE;
    let mut bytes = header.to_vec();
    for same in runs.chunk_by(|a, b| a.rank == b.rank) {
        let len: usize = same.iter().map(|run| run.len).sum();
        match same[0].rank {
            0 if len <= 64 => bytes.push(len as u8 - 1),
            0 => bytes.extend((0x4000 | (len as u16 - 1)).to_be_bytes()),
            rank => bytes.extend(
                (0..len)
                    .step_by(4)
                    .map(|done| 0x80 | (rank - 1) << 2 | ((len - done).min(4) - 1) as u8),
            ),
        }
    }
    if bytes.len() > sparse_limit || runs.iter().any(|run| run.rank > LARGEST_SPARSE_RANK) {
        bytes.truncate(HEADER);
        bytes[ENCODING_AT] = DENSE;
        let ranks: Vec<u8> = runs.iter().copied().flat_map(Run::ranks).collect();
        for four in ranks.chunks(4) {
            let word = four
                .iter()
                .rev()
                .fold(0u32, |word, &rank| word << 6 | u32::from(rank));
            bytes.extend(&word.to_le_bytes()[..3]);
        }
    }
    Str::from(&bytes[..])
}
