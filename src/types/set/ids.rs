//! Any number of 64-bit integers: chunks in order, in groups, so that a change copies or moves few.

use std::ops::Range;

use super::chunk::{Chunk, MOST_LOOSE, page_of};
use super::lookups::Lookups;
use crate::memory::{LOOKUPS, SharedVec, estimate_bytes};

pub const GROUP_CHUNKS: usize = 128;
/// A page with this many values keeps a chunk to itself.
pub const WORTH_A_CHUNK: usize = 128;
/// Neighbours with so few values between them become one chunk, which spares a header.
const WORTH_MERGING: usize = 32;

#[derive(Clone)]
struct Group {
    /// That of its first chunk.
    page: u64,
    len: usize,
    chunks: SharedVec<Chunk>,
}

impl Group {
    fn new(chunks: SharedVec<Chunk>) -> Self {
        Self {
            page: chunks[0].page,
            len: chunks.iter().map(|chunk| chunk.len).sum(),
            chunks,
        }
    }

    /// Where every page has a chunk, as with ids that are counted up, finding one takes no search.
    #[inline(always)]
    fn guess(&self, page: u64) -> Option<usize> {
        let index = page.wrapping_sub(self.page) as usize;
        (self.chunks.get(index)?.page == page).then_some(index)
    }

    /// Merges a chunk into the one before it, if both exist and have few values.
    fn merge_thin(&mut self, index: usize) {
        let Some([.., before, chunk]) = self.chunks.get(..=index) else {
            return;
        };
        if before.len + chunk.len > WORTH_MERGING {
            return;
        }
        let values: Vec<_> = before.values_from(0).chain(chunk.values_from(0)).collect();
        self.chunks.make_mut()[index - 1] = Chunk::new(&values);
        self.chunks.remove(index);
        self.chunks.trim();
        self.page = self.chunks[0].page;
    }
}

#[derive(Clone, Default)]
pub struct Ids {
    groups: SharedVec<Group>,
    len: usize,
}

/// Chunks for rising values: one, or two that part at the page boundary nearest to the middle.
fn chunks_of(values: &[u64]) -> (Chunk, Option<Chunk>) {
    let middle = page_of(values[values.len() / 2]);
    let before = values.partition_point(|&value| page_of(value) < middle);
    let after = values.partition_point(|&value| page_of(value) <= middle);
    let cut = if before >= values.len() - after {
        before
    } else {
        after
    };
    if values.len() <= MOST_LOOSE || cut == 0 {
        return (Chunk::new(values), None);
    }
    (Chunk::new(&values[..cut]), Some(Chunk::new(&values[cut..])))
}

impl Ids {
    /// Of chunks that are in order.
    pub fn from_chunks(chunks: Vec<Chunk>) -> Self {
        let len = chunks.iter().map(|chunk| chunk.len).sum();
        let mut chunks = chunks.into_iter().peekable();
        let groups = std::iter::from_fn(|| {
            chunks
                .peek()
                .is_some()
                .then(|| Group::new(chunks.by_ref().take(GROUP_CHUNKS).collect()))
        });
        Self {
            groups: groups.collect(),
            len,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.groups.iter().flat_map(|group| group.chunks.iter())
    }

    pub fn allocations(&self) -> usize {
        self.groups.iter().map(|group| group.chunks.len()).sum()
    }

    /// From evenly spaced groups, if there are many.
    pub fn heap_bytes(&self) -> usize {
        let bytes = |group: usize| {
            let chunks = &self.groups[group].chunks;
            chunks.heap_bytes() + chunks.iter().map(Chunk::heap_bytes).sum::<usize>()
        };
        self.groups.heap_bytes() + estimate_bytes(self.groups.len(), 16, bytes)
    }

    /// Moves some chunks out of half-empty slabs, numbered as if every group were full. Returns
    /// whether there are later ones.
    pub fn defragment(&mut self, numbers: Range<usize>) -> bool {
        let Some(groups) = self.groups.get_mut() else {
            return false;
        };
        let end = groups.len() * GROUP_CHUNKS;
        for number in numbers.start..numbers.end.min(end) {
            let chunks = &mut groups[number / GROUP_CHUNKS].chunks;
            let index = number % GROUP_CHUNKS;
            if index == 0 {
                chunks.defragment();
            }
            if let Some(chunk) = chunks.get_mut().and_then(|chunks| chunks.get_mut(index)) {
                chunk.defragment();
            }
        }
        numbers.end < end
    }

    #[inline(always)]
    fn group_for(&self, page: u64) -> usize {
        self.groups
            .partition_point(|group| group.page <= page)
            .saturating_sub(1)
    }

    /// The group and the chunk in which a value belongs, unless the set is empty.
    #[inline(always)]
    pub fn locate(&self, value: u64) -> Option<(usize, usize)> {
        let page = page_of(value);
        let number = self.group_for(page);
        let group = self.groups.get(number)?;
        if let Some(index) = group.guess(page) {
            return Some((number, index));
        }
        let after = group.chunks.partition_point(|chunk| chunk.page <= page);
        Some((number, after.saturating_sub(1)))
    }

    /// The chunks among which a value belongs, in a set that is not empty.
    #[inline(always)]
    fn candidates_for(&self, value: u64) -> &[Chunk] {
        let page = page_of(value);
        let group = &self.groups[self.group_for(page)];
        match group.guess(page) {
            Some(index) => &group.chunks[index..=index],
            None => &group.chunks,
        }
    }

    #[inline(always)]
    pub fn chunk_for(&self, value: u64) -> Option<&Chunk> {
        self.locate(value)
            .map(|(group, index)| &self.groups[group].chunks[index])
    }

    /// Keeps the values that it has, or those that it lacks.
    pub fn sift(&self, values: &mut Vec<u64>, is_in: bool) {
        if self.len == 0 {
            return values.retain(|_| !is_in);
        }
        let mut kept = 0;
        let mut lookups = Lookups::default();
        for start in (0..values.len()).step_by(Lookups::MOST) {
            let end = values.len().min(start + Lookups::MOST);
            let found = lookups.find(&values[start..end], |value| self.candidates_for(value));
            for at in start..end {
                values[kept] = values[at];
                kept += usize::from((found >> (at - start) & 1 == 1) == is_in);
            }
        }
        values.truncate(kept);
    }

    pub fn insert(&mut self, value: u64) -> bool {
        let Some((number, index)) = self.locate(value) else {
            *self = Self::from_chunks(vec![Chunk::new(&[value])]);
            return true;
        };
        if self.groups[number].chunks[index].contains(value) {
            return false;
        }
        self.len += 1;
        let group = &mut self.groups.make_mut()[number];
        group.len += 1;
        group.page = group.page.min(page_of(value));
        let chunk = &mut group.chunks.make_mut()[index];
        if chunk.can_hold(value) && (chunk.is_one_page() || chunk.len < MOST_LOOSE) {
            chunk.insert(value);
        } else if chunk.is_one_page() && chunk.len >= WORTH_A_CHUNK {
            let after = usize::from(page_of(value) > chunk.page);
            group.chunks.insert(index + after, Chunk::new(&[value]));
        } else {
            let mut values = Vec::with_capacity(chunk.len + 1);
            chunk.list(&mut values);
            values.insert(values.partition_point(|&other| other < value), value);
            let (first, second) = chunks_of(&values);
            *chunk = first;
            if let Some(second) = second {
                group.chunks.insert(index + 1, second);
            }
            group.page = group.chunks[0].page;
        }
        if group.chunks.len() > GROUP_CHUNKS {
            let upper = Group::new(group.chunks.split_off(GROUP_CHUNKS / 2));
            group.len -= upper.len;
            self.groups.insert(number + 1, upper);
        }
        true
    }

    pub fn remove(&mut self, value: u64) -> bool {
        let Some((number, index)) = self.locate(value) else {
            return false;
        };
        if !self.groups[number].chunks[index].contains(value) {
            return false;
        }
        self.len -= 1;
        let group = &mut self.groups.make_mut()[number];
        group.len -= 1;
        if group.len == 0 {
            self.groups.remove(number);
            self.groups.trim();
        } else if group.chunks[index].len == 1 {
            group.chunks.remove(index);
            group.chunks.trim();
            group.page = group.chunks[0].page;
        } else {
            group.chunks.make_mut()[index].remove(value);
            if group.chunks[index].len < WORTH_MERGING {
                group.merge_thin(index + 1);
                group.merge_thin(index);
            }
        }
        true
    }

    /// The value with this rank, which must exist.
    pub fn at(&self, mut rank: usize) -> u64 {
        let mut holds = |len: usize| match rank.checked_sub(len) {
            Some(later) => {
                rank = later;
                false
            }
            None => true,
        };
        let group = self
            .groups
            .iter()
            .find(|group| holds(group.len))
            .expect("the rank exists");
        let chunk = group
            .chunks
            .iter()
            .find(|chunk| holds(chunk.len))
            .expect("the group has it");
        chunk.at(rank)
    }

    /// All the values, a few neighbours at a time, from places that are ever closer together.
    pub fn scattered(&self) -> impl Iterator<Item = u64> {
        let places = self.len.div_ceil(LOOKUPS).next_power_of_two();
        let place = move |turn: usize| {
            turn.reverse_bits()
                .unbounded_shr(places.leading_zeros() + 1)
        };
        (0..places)
            .map(move |turn| place(turn) * LOOKUPS)
            .filter(|&rank| rank < self.len)
            .flat_map(|rank| self.values_from(self.at(rank)).take(LOOKUPS))
    }

    /// The values from `least` on, rising.
    pub fn values_from(&self, least: u64) -> impl Iterator<Item = u64> {
        let (group, index) = self.locate(least).unwrap_or_default();
        let chunks = self.groups[group..]
            .iter()
            .flat_map(|group| group.chunks.iter())
            .skip(index);
        chunks.flat_map(move |chunk| chunk.values_from(least))
    }
}
