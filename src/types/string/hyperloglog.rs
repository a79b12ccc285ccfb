//! HyperLogLog counters in Redis's string formats, with its hash and estimator.
//!
//! After a 16-byte header come 16,384 registers: dense, at six bits each, or sparse, as runs.

use std::borrow::Cow;

use arrayvec::ArrayVec;

use super::registers::{self, REGISTERS};
use super::sparse_runs::{self, Corrupt, Run, visit_runs};
use super::{Str, StrRef};
use crate::memory::{LOOKUPS, SharedBytes, prefetch};

const INDEX_BITS: u32 = REGISTERS.ilog2();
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

impl From<Corrupt> for HllError {
    fn from(_: Corrupt) -> Self {
        Self::Corrupt
    }
}

type Header = [u8; HEADER];

pub fn empty() -> Str {
    let mut header = [0; HEADER];
    header[..MAGIC.len()].copy_from_slice(MAGIC);
    header[HEADER - 1] = STALE;
    header[ENCODING_AT] = SPARSE;
    let mut bytes = header.to_vec();
    Run {
        rank: 0,
        len: REGISTERS,
    }
    .write(&mut bytes);
    Str::from(&bytes[..])
}

fn header(counter: StrRef) -> Result<Header, HllError> {
    let header: Header = counter.read_array(0);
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
    let mut observations = elements.map(observe).peekable();
    let mut changed = false;
    if header[ENCODING_AT] == SPARSE {
        let mut bytes = counter
            .view()
            .bytes(LONGEST_SPARSE)
            .ok_or(HllError::Corrupt)?;
        while let Some((index, rank)) = observations.next_if(|&(_, rank)| {
            rank <= LARGEST_SPARSE_RANK && (!changed || bytes.len() <= sparse_limit)
        }) {
            changed |= sparse_runs::raise(&mut bytes, HEADER, index, rank)?;
        }
        if observations.peek().is_some() || (changed && bytes.len() > sparse_limit) {
            let union = Union::of(std::iter::once(StrRef::Packed(&bytes)))?;
            *counter = union.to_dense(header);
        } else if changed {
            bytes.to_mut()[HEADER - 1] |= STALE;
            *counter = Str::from(&bytes[..]);
        }
    }
    if raise_dense(counter, observations) {
        counter.write(HEADER - 1, &[header[HEADER - 1] | STALE]);
        changed = true;
    }
    Ok(changed)
}

/// Says whether any register was lower. They are fetched in batches, so that their cache misses overlap.
fn raise_dense(counter: &mut Str, mut observations: impl Iterator<Item = (usize, u8)>) -> bool {
    let place = |index: usize| (HEADER + index * 6 / 8, index * 6 % 8);
    let mut changed = false;
    loop {
        let batch: ArrayVec<_, LOOKUPS> = observations.by_ref().take(LOOKUPS).collect();
        if batch.is_empty() {
            return changed;
        }
        for &(index, _) in &batch {
            let (at, _) = place(index);
            prefetch(counter.view().stored_from(at).as_ptr());
        }
        for (index, rank) in batch {
            let (at, shift) = place(index);
            let word = u16::from_le_bytes(counter.view().read_array(at));
            if (word >> shift & 63) < u16::from(rank) {
                let word = word & !(63 << shift) | u16::from(rank) << shift;
                counter.write(at, &word.to_le_bytes()[..2.min(DENSE_LEN - at)]);
                changed = true;
            }
        }
    }
}

/// The union of any number of counters.
pub struct Union {
    ranks: Vec<u8>,
    any_dense: bool,
}

impl Union {
    pub fn of<'a>(counters: impl Iterator<Item = StrRef<'a>>) -> Result<Self, HllError> {
        let mut union = Self {
            ranks: vec![0; REGISTERS],
            any_dense: false,
        };
        let mut dense = Vec::new();
        for counter in counters {
            let is_sparse = header(counter)?[ENCODING_AT] == SPARSE;
            let bytes = counter.bytes(LONGEST_SPARSE).ok_or(HllError::Corrupt)?;
            if is_sparse {
                union.merge_sparse(&bytes[HEADER..])?;
                continue;
            }
            union.any_dense = true;
            if dense.len() == registers::SOURCES_PER_PASS {
                union.merge_dense(&std::mem::take(&mut dense));
            }
            dense.push(bytes);
        }
        if !dense.is_empty() {
            union.merge_dense(&dense);
        }
        Ok(union)
    }

    fn merge_dense(&mut self, counters: &[Cow<[u8]>]) {
        let sources = counters
            .iter()
            .map(|bytes| bytes.last_chunk().expect("it is dense"));
        let sources: ArrayVec<_, { registers::SOURCES_PER_PASS }> = sources.collect();
        registers::merge(&mut self.ranks, &sources);
    }

    fn merge_sparse(&mut self, codes: &[u8]) -> Result<(), Corrupt> {
        visit_runs(codes, |first, run| {
            if run.rank > 0 {
                for own in &mut self.ranks[first..][..run.len] {
                    *own = run.rank.max(*own);
                }
            }
        })
    }

    /// The union as a counter that replaces `previous`: sparse if all were, and that fits `sparse_limit`.
    pub fn to_counter(&self, previous: StrRef, sparse_limit: usize) -> Result<Str, HllError> {
        let mut header = header(previous)?;
        if self.any_dense || self.ranks.iter().copied().fold(0, u8::max) > LARGEST_SPARSE_RANK {
            return Ok(self.to_dense(header));
        }
        header[HEADER - 1] |= STALE;
        let mut bytes = header.to_vec();
        let mut rest = &self.ranks[..];
        while let Some(run) = Run::first_of(rest) {
            run.write(&mut bytes);
            rest = &rest[run.len..];
        }
        Ok(if bytes.len() > sparse_limit {
            self.to_dense(header)
        } else {
            Str::from(&bytes[..])
        })
    }

    fn to_dense(&self, mut header: Header) -> Str {
        header[HEADER - 1] |= STALE;
        header[ENCODING_AT] = DENSE;
        let mut counter = SharedBytes::new();
        counter.resize(DENSE_LEN, 0);
        let bytes = counter.make_mut();
        registers::pack(&self.ranks, bytes.last_chunk_mut().expect("it is dense"));
        bytes[..HEADER].copy_from_slice(&header);
        Str::from(counter)
    }

    pub fn estimate(&self) -> u64 {
        estimate(registers::count_ranks(&self.ranks))
    }
}

/// The estimate of one counter. The runs of a sparse one are counted as they are.
pub fn count(counter: StrRef) -> Result<u64, HllError> {
    if header(counter)?[ENCODING_AT] == DENSE {
        return Ok(Union::of(std::iter::once(counter))?.estimate());
    }
    let bytes = counter.bytes(LONGEST_SPARSE).ok_or(HllError::Corrupt)?;
    let mut histogram = [0; 64];
    visit_runs(&bytes[HEADER..], |_, run| {
        histogram[usize::from(run.rank)] += run.len as u32;
    })?;
    Ok(estimate(histogram))
}

/// Otmar Ertl's improved estimator (arXiv:1702.01284), which needs no bias tables. It takes the
/// number of registers with each rank.
fn estimate(histogram: [u32; 64]) -> u64 {
    let histogram = histogram.map(f64::from);
    let registers = REGISTERS as f64;
    let mut sum = registers * tau((registers - histogram[RANK_BITS + 1]) / registers);
    for count in histogram[1..=RANK_BITS].iter().rev() {
        sum = (sum + count) * 0.5;
    }
    sum += registers * sigma(histogram[0] / registers);
    (0.5 / std::f64::consts::LN_2 * registers * registers / sum).round() as u64
}

fn sigma(mut x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let mut weight = 1.0;
    let mut sum = x;
    loop {
        x *= x;
        let next = sum + x * weight;
        if next == sum {
            return sum;
        }
        weight *= 2.0;
        sum = next;
    }
}

fn tau(mut x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let mut weight = 0.5;
    let mut sum = 1.0 - x;
    loop {
        x = x.sqrt();
        let next = sum - (1.0 - x).powi(2) * weight;
        if next == sum {
            return sum / 3.0;
        }
        weight *= 0.5;
        sum = next;
    }
}

/// The register that an element falls in, and its rank there.
fn observe(element: &[u8]) -> (usize, u8) {
    const SEED: u64 = 0xadc8_3b19;
    let hash = murmur2::murmur64a(element, SEED);
    let rank = (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() + 1;
    (hash as usize % REGISTERS, rank as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_agrees_with_plain_registers() {
        for (count, sparse_limit) in [(0, 3000), (700, 3000), (5000, 3000), (40_000, usize::MAX)] {
            let elements: Vec<_> = (0..count).map(|number: u32| number.to_le_bytes()).collect();
            let mut expected = vec![0; REGISTERS];
            let mut counter = empty();
            for some in elements.chunks(50) {
                add(
                    &mut counter,
                    some.iter().map(|element| &element[..]),
                    sparse_limit,
                )
                .unwrap();
            }
            for (index, rank) in elements.iter().map(|element| observe(element)) {
                expected[index] = rank.max(expected[index]);
            }
            assert_eq!(counter.view().len() == DENSE_LEN, count == 5000);
            for limit in [usize::MAX, 0, 0] {
                let union = Union::of(std::iter::once(counter.view())).unwrap();
                assert!(union.ranks == expected);
                assert_eq!(super::count(counter.view()), Ok(union.estimate()));
                counter = union.to_counter(counter.view(), limit).unwrap();
            }
        }
    }
}
