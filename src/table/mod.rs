//! The hash table behind keys and members. It maps a hash to the number of the place where its
//! owner stores the item, at eight bytes a slot, and never sees the item itself.
//!
//! The table is cut into segments by hash prefix and splits or merges one at a time, so no
//! insertion moves more than a few thousand slots. Slots lie in hash order, which makes a position
//! in that order a scan cursor that survives any growth.

mod segment;

use std::hash::{BuildHasher, Hasher};
use std::sync::LazyLock;

use foldhash::quality::RandomState;

use segment::{Segment, Slot};

/// Segments hold about this many slots, and twice as many just before their split.
const SEGMENT_TARGET: usize = 2048;

static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A hash under this process's secret seed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Default)]
pub struct Hash(pub u64);

impl Hash {
    #[inline(always)]
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let mut hasher = SEED.build_hasher();
        hasher.write(bytes);
        Self(hasher.finish())
    }

    #[inline(always)]
    pub fn of_integer(integer: u64) -> Self {
        Self(SEED.hash_one(integer))
    }
}

/// Cloning shares the segments; a writer copies the one that it changes.
#[derive(Clone)]
pub struct Table {
    /// `2 << depth` entries, in pairs. The first `split` pairs use both; each later pair keeps
    /// everything in its first. Empty until the first insertion.
    segments: Vec<Segment>,
    depth: u32,
    split: usize,
    len: usize,
    /// Gives each table its own order. Otherwise copying one in scan order would crowd every
    /// insertion into one corner of the other.
    salt: u64,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            segments: Vec::new(),
            depth: 0,
            split: 0,
            len: 0,
            salt: fastrand::u64(..) | 1,
        }
    }
}

impl Table {
    /// A table that takes `len` insertions with little or no growth.
    pub fn with_capacity(len: usize) -> Self {
        let depth = (len / SEGMENT_TARGET).max(1).next_power_of_two().ilog2();
        let pair = |_| {
            [
                Segment::with_capacity(depth, len >> depth),
                Segment::default(),
            ]
        };
        Self {
            segments: (0..1 << depth).flat_map(pair).collect(),
            depth,
            ..Self::default()
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_bytes(&self) -> usize {
        self.segments.iter().map(Segment::heap_bytes).sum::<usize>()
            + self.segments.capacity() * size_of::<Segment>()
    }

    /// Where `hash` comes in this table's scan order.
    #[inline]
    pub fn position(&self, hash: Hash) -> u32 {
        (hash.0.wrapping_mul(self.salt) >> 32) as u32
    }

    #[inline]
    fn segment_of(&self, position: u32) -> usize {
        let index = (position >> (31 - self.depth)) as usize;
        if index < 2 * self.split {
            index
        } else {
            index & !1
        }
    }

    /// The places that may hold the item with this hash.
    #[inline(always)]
    pub fn find(&self, hash: Hash) -> impl Iterator<Item = u32> {
        let position = self.position(hash);
        let mut slots = match self.segments.get(self.segment_of(position)) {
            Some(segment) => segment.from(position).iter(),
            None => [].iter(),
        };
        std::iter::from_fn(move || Some(slots.next().filter(|slot| slot.is_at(position))?.place()))
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: Hash) {
        let position = self.position(hash);
        if let Some(segment) = self.segments.get(self.segment_of(position)) {
            segment.prefetch(position, 0);
        }
    }

    /// Fetches what an insertion needs beyond [`Self::prefetch`].
    #[inline(always)]
    pub fn prefetch_to_insert(&self, hash: Hash) {
        let position = self.position(hash);
        if let Some(segment) = self.segments.get(self.segment_of(position)) {
            segment.prefetch_to_insert(position);
        }
    }

    pub fn insert(&mut self, hash: Hash, place: u32) {
        if self.segments.is_empty() {
            self.segments.resize(2, Segment::default());
        }
        let position = self.position(hash);
        let index = self.segment_of(position);
        self.segments[index].insert(Slot::new(position, place));
        self.len += 1;
        if self.len > SEGMENT_TARGET * ((1 << self.depth) + self.split + 1) {
            self.split_next();
        }
    }

    /// Forgets an item that was inserted with this hash and place.
    pub fn remove(&mut self, hash: Hash, place: u32) {
        let position = self.position(hash);
        let index = self.segment_of(position);
        self.segments[index].remove(Slot::new(position, place));
        self.len -= 1;
        if self.len == 0 {
            *self = Self::default();
        } else if self.len < SEGMENT_TARGET / 4 * ((1 << self.depth) + self.split) {
            self.merge_last();
        }
    }

    /// Records that an item has moved.
    pub fn relocate(&mut self, hash: Hash, from: u32, to: u32) {
        let position = self.position(hash);
        let index = self.segment_of(position);
        self.segments[index].replace(Slot::new(position, from), Slot::new(position, to));
    }

    /// Forgets every item in the places that `keep` rejects, in one pass over the table.
    pub fn retain(&mut self, keep: impl Fn(u32) -> bool) {
        self.segments
            .iter_mut()
            .for_each(|segment| segment.retain(&keep));
        self.len = self.segments.iter().map(Segment::len).sum();
    }

    /// Visits `count` or slightly more `(position, place)` pairs from `cursor` on, and returns the
    /// next cursor if any remain.
    pub fn scan(&self, cursor: u32, count: usize, mut visit: impl FnMut(u32, u32)) -> Option<u32> {
        let segments = self
            .segments
            .get(self.segment_of(cursor)..)?
            .split_first()?;
        let slots = segments
            .0
            .from(cursor)
            .iter()
            .chain(segments.1.iter().flat_map(Segment::slots));
        let mut last = None;
        for (visited, slot) in slots.filter(|slot| !slot.is_free()).enumerate() {
            if visited >= count && last != Some(slot.position()) {
                return Some(slot.position());
            }
            last = Some(slot.position());
            visit(slot.position(), slot.place());
        }
        None
    }

    fn split_next(&mut self) {
        if self.split == 1 << self.depth {
            let with_spare = |segment| [segment, Segment::default()];
            self.segments = self.segments.drain(..).flat_map(with_spare).collect();
            (self.depth, self.split) = (self.depth + 1, 0);
        }
        let index = 2 * self.split;
        let halves = self.segments[index].split();
        self.segments[index..index + 2].clone_from_slice(&halves);
        self.split += 1;
    }

    fn merge_last(&mut self) {
        if self.split == 0 {
            if self.depth == 0 {
                return;
            }
            self.segments = self.segments.drain(..).step_by(2).collect();
            self.depth -= 1;
            self.split = 1 << self.depth;
        }
        let index = 2 * (self.split - 1);
        let [low, high] = [&self.segments[index], &self.segments[index + 1]];
        // Deleting in scan order empties the low segments and leaves the high ones full.
        if low.len() + high.len() <= SEGMENT_TARGET {
            self.segments[index] = Segment::merge(low, high);
            self.segments[index + 1] = Segment::default();
            self.split -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn hash(item: u32) -> Hash {
        // Neighbours collide, so that equal hashes are always at work.
        Hash::of_integer(u64::from(item / 2))
    }

    #[test]
    fn items_are_found_through_growth_and_shrinking() {
        let mut table = Table::default();
        let mut items: Vec<u32> = (0..60_000).collect();
        items
            .iter()
            .for_each(|&item| table.insert(hash(item), item));
        let full = table.heap_bytes();
        fastrand::Rng::with_seed(1).shuffle(&mut items);
        let (kept, removed) = items.split_at(1000);
        removed
            .iter()
            .for_each(|&item| table.remove(hash(item), item));
        let holds = |&item: &u32| table.find(hash(item)).any(|place| place == item);
        assert!(kept.iter().all(holds));
        assert!(!removed.iter().any(holds));
        assert!(table.heap_bytes() < full / 10);
    }

    #[test]
    fn a_scan_sees_each_lasting_item_once_while_the_table_grows() {
        let mut table = Table::with_capacity(5000);
        (0..5000).for_each(|item| table.insert(hash(item), item));
        let (mut seen, mut cursor, mut fresh) = (HashSet::new(), Some(0), 5000..);
        while let Some(from) = cursor {
            cursor = table.scan(from, 100, |_, place| assert!(seen.insert(place)));
            fresh
                .by_ref()
                .take(150)
                .for_each(|item| table.insert(hash(item), item));
        }
        assert!((0..5000).all(|item| seen.contains(&item)));
    }

    #[test]
    fn deleting_in_scan_order_empties_the_table() {
        let mut table = Table::default();
        (0..30_000).for_each(|item| table.insert(hash(item), item));
        let mut cursor = Some(0);
        while let Some(from) = cursor {
            let mut found = Vec::new();
            cursor = table.scan(from, 100, |_, place| found.push(place));
            found
                .into_iter()
                .for_each(|item| table.remove(hash(item), item));
        }
        assert_eq!(table.len(), 0);
    }
}
