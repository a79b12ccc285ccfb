//! Which node of a skiplist holds each member, in about five bytes a member.
//!
//! It stores no members. A slot is 30 bits of the member's hash, with the node's number written over
//! the low bits that choose the bucket. A table with twice the buckets so has one more bit for node
//! numbers, and a split needs no second look at the members.

use smallvec::SmallVec;

use super::directory::Directory;
use super::hash::Hash;
use super::linear::{self, Width};
use crate::memory::{SharedVec, find_word};

/// Slots in a bucket, on average: about three cache lines.
const LOAD: usize = 40;
/// The bits that a node's number has beyond those that choose the bucket.
const SPARE_BITS: u32 = 2;

type Bucket = SharedVec<u32>;

#[derive(Clone)]
pub struct NodeIndex {
    buckets: Directory<Bucket>,
    len: usize,
    /// Every node's number is below this.
    nodes: usize,
}

/// A member's node, and the half of its hash that the index uses.
#[derive(Clone, Copy)]
pub struct Listed {
    hash: u32,
    node: u32,
}

impl Listed {
    #[inline(always)]
    pub fn new(hash: Hash, node: u32) -> Self {
        Self {
            hash: hash.0 as u32,
            node,
        }
    }
}

/// Where a hash belongs.
#[derive(Clone, Copy)]
struct Home {
    bucket: usize,
    /// The slot of such a member in node 0.
    rest: u32,
    node_mask: u32,
}

impl Home {
    #[inline(always)]
    fn of(hash: Hash, width: Width) -> Self {
        let bucket = width.bucket_of(hash.0 as u32);
        let node_mask = node_mask(bucket, width);
        Self {
            bucket,
            rest: (hash.0 as u32) << SPARE_BITS & !node_mask,
            node_mask,
        }
    }
}

#[inline(always)]
fn node_mask(bucket: usize, width: Width) -> u32 {
    !(!width.mask_of(bucket) << SPARE_BITS)
}

/// At least half of all buckets have the full depth, so this many leave every node its bits.
fn buckets_for_nodes(nodes: usize) -> usize {
    nodes.div_ceil(1 << (SPARE_BITS - 1)).max(1)
}

/// The first slot that has `wanted` under `mask`.
#[inline(always)]
fn position(slots: &[u32], mask: u32, wanted: u32) -> Option<usize> {
    find_word(bytemuck::cast_slice(slots), mask.to_le(), wanted.to_le())
}

/// Copies the slots whose node is kept to the start of `out`, without a branch, and counts them.
#[inline(never)]
fn keep_slots(slots: &[u32], node_mask: u32, is_kept: &[bool], out: &mut [u32]) -> usize {
    let mut count = 0;
    for &slot in slots {
        out[count] = slot;
        count += usize::from(is_kept[(slot & node_mask) as usize]);
    }
    count
}

impl NodeIndex {
    /// An index of these members, whose nodes' numbers are below `nodes`.
    pub fn build(members: &[Listed], nodes: usize) -> Self {
        let count = members.len().div_ceil(LOAD).max(buckets_for_nodes(nodes));
        let width = Width::new(count);
        let mut ends = vec![0u32; count];
        for member in members {
            ends[width.bucket_of(member.hash)] += 1;
        }
        ends.iter_mut()
            .fold(0, |start, end| start + std::mem::replace(end, start));
        let mut slots = vec![0; members.len()];
        for &Listed { hash, node } in members {
            let home = Home::of(Hash(hash.into()), width);
            slots[ends[home.bucket] as usize] = home.rest | node;
            ends[home.bucket] += 1;
        }
        let mut start = 0;
        let bucket = |&end: &u32| {
            Bucket::from(&slots[std::mem::replace(&mut start, end as usize)..end as usize])
        };
        Self {
            buckets: ends.iter().map(bucket).collect(),
            len: members.len(),
            nodes,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.buckets.heap_bytes() + self.buckets.estimate(Bucket::heap_bytes)
    }

    /// Moves some buckets out of half-empty slabs. Returns whether there are later ones.
    pub fn defragment(&mut self, buckets: std::ops::Range<usize>) -> bool {
        self.buckets.defragment(buckets, Bucket::defragment)
    }

    #[inline(always)]
    fn home(&self, hash: Hash) -> Home {
        Home::of(hash, self.buckets.width())
    }

    /// What `accept` makes of the first node that it takes, of those that may hold the member with this hash.
    #[inline(always)]
    pub fn find<R>(&self, hash: Hash, accept: impl Fn(u32) -> Option<R>) -> Option<R> {
        let home = self.home(hash);
        let mut slots = &self.buckets[home.bucket][..];
        loop {
            let at = position(slots, !home.node_mask, home.rest)?;
            if let Some(found) = accept(slots[at] & home.node_mask) {
                return Some(found);
            }
            slots = &slots[at + 1..];
        }
    }

    #[inline(always)]
    pub fn prefetch_directory(&self, hash: Hash) {
        self.buckets.prefetch(self.home(hash).bucket);
    }

    #[inline(always)]
    pub fn prefetch_bucket(&self, hash: Hash) {
        self.buckets[self.home(hash).bucket].prefetch(LOAD * 5 / 4);
    }

    /// Call before using a node whose number is `nodes - 1`.
    #[inline]
    pub fn allow_nodes(&mut self, nodes: usize) {
        self.nodes = nodes;
        while self.buckets.len() < buckets_for_nodes(nodes) {
            self.split();
        }
    }

    #[inline]
    pub fn insert(&mut self, hash: Hash, node: u32) {
        let home = self.home(hash);
        self.buckets[home.bucket].push(home.rest | node);
        self.len += 1;
        if self.len > LOAD * self.buckets.len() {
            self.split();
        }
    }

    #[inline(always)]
    fn slot_of(bucket: &Bucket, slot: u32) -> usize {
        position(bucket, u32::MAX, slot).expect("the owner names only what it inserted")
    }

    pub fn remove(&mut self, hash: Hash, node: u32) {
        let home = self.home(hash);
        let bucket = &mut self.buckets[home.bucket];
        let at = Self::slot_of(bucket, home.rest | node);
        let last = bucket.len() - 1;
        bucket.make_mut().swap(at, last);
        bucket.pop();
        bucket.trim();
        self.len -= 1;
        if self.is_too_wide() {
            self.merge();
        }
    }

    /// Records that a member has moved.
    #[inline]
    pub fn relocate(&mut self, hash: Hash, from: u32, to: u32) {
        let home = self.home(hash);
        let bucket = &mut self.buckets[home.bucket];
        let at = Self::slot_of(bucket, home.rest | from);
        bucket.make_mut()[at] = home.rest | to;
    }

    /// Forgets every member of the nodes that are not kept, in one pass over the table.
    pub fn retain(&mut self, is_kept: &[bool]) {
        /// Buckets lie anywhere, so each is fetched this many turns early.
        const AHEAD: usize = 6;
        let count = self.buckets.len();
        let mut kept = Vec::new();
        let mut len = 0;
        let filter = |(index, bucket): (usize, &Bucket)| {
            self.buckets[(index + AHEAD).min(count - 1)].prefetch(LOAD * 5 / 4);
            let mask = node_mask(index, self.buckets.width());
            kept.resize(kept.len().max(bucket.len()), 0);
            let count = keep_slots(bucket, mask, is_kept, &mut kept);
            len += count;
            Bucket::from(&kept[..count])
        };
        self.buckets = self.buckets.iter().enumerate().map(filter).collect();
        self.len = len;
        while self.is_too_wide() {
            self.merge();
        }
    }

    /// Visits whole buckets from `cursor` on until it has seen `count` slots, and returns the next
    /// cursor if any remain. `visit` gets a node, a test for the hashes of the members in it that
    /// are meant, and how many those are.
    pub fn scan(
        &self,
        mut cursor: u32,
        count: usize,
        mut visit: impl FnMut(u32, HashTest, usize),
    ) -> Option<u32> {
        let mut seen = 0;
        while seen < count {
            let (index, next) = self.buckets.width().scan_step(cursor);
            let mask = node_mask(index, self.buckets.width());
            let slots = &self.buckets[index];
            for (at, &slot) in slots.iter().enumerate() {
                let hash = (slot & !mask) >> SPARE_BITS | index as u32;
                // Counting through the whole bucket leaves no branch to guess.
                let members: u32 = slots.iter().map(|&other| u32::from(other == slot)).sum();
                if hash.reverse_bits() >= cursor && (members == 1 || !slots[..at].contains(&slot)) {
                    visit(slot & mask, HashTest(hash), members as usize);
                    seen += members as usize;
                }
            }
            cursor = next?;
        }
        Some(cursor)
    }

    fn is_too_wide(&self) -> bool {
        self.buckets.len() > buckets_for_nodes(self.nodes)
            && self.len < LOAD / 4 * self.buckets.len()
    }

    #[cold]
    fn split(&mut self) {
        let (parent, bit) = linear::parent_of(self.buckets.len());
        let bit = 1 << (bit + SPARE_BITS);
        let slots = &self.buckets[parent];
        let moving = slots.iter().filter(|&slot| slot & bit != 0).count();
        let mut parted = SmallVec::<[u32; 4 * LOAD]>::from_elem(0, slots.len());
        let mut ends = [0, slots.len() - moving];
        for &slot in slots.iter() {
            let end = &mut ends[usize::from(slot & bit != 0)];
            parted[*end] = slot & !bit;
            *end += 1;
        }
        let (low, high) = parted.split_at(slots.len() - moving);
        let [low, high] = [low, high].map(Bucket::from);
        self.buckets[parent] = low;
        self.buckets.push(high);
    }

    #[cold]
    fn merge(&mut self) {
        let Some(last) = self.buckets.pop() else {
            return;
        };
        let (parent, bit) = linear::parent_of(self.buckets.len());
        let bucket = &mut self.buckets[parent];
        bucket.reserve(last.len());
        bucket.extend(last.iter().map(|slot| slot | 1 << (bit + SPARE_BITS)));
    }
}

/// The bits of a hash that the index knows.
#[derive(Clone, Copy)]
pub struct HashTest(u32);

impl HashTest {
    #[inline(always)]
    pub fn passes(self, hash: Hash) -> bool {
        hash.0 as u32 & u32::MAX >> SPARE_BITS == self.0
    }

    pub fn low_byte(self) -> u8 {
        self.0 as u8
    }
}
