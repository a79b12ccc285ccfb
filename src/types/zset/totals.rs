//! Members with a score each, in the order in which they came, and a table that finds them. Members
//! come a batch at a time, so that the table's cache misses overlap.

use std::cmp::Ordering;

use arrayvec::ArrayVec;

use super::entry::{Entry, Member};
use super::set::SortedSetRef;
use crate::memory::prefetch;

const BATCH: usize = 32;

/// A member as the table keeps it. A bare id takes a third of the room of a [`Member`].
pub trait Kept<'a>: Copy + Eq {
    fn new(member: Member<'a>) -> Self;

    fn member(self) -> Member<'a>;
}

impl<'a> Kept<'a> for Member<'a> {
    #[inline(always)]
    fn new(member: Self) -> Self {
        member
    }

    #[inline(always)]
    fn member(self) -> Self {
        self
    }
}

impl<'a> Kept<'a> for u64 {
    #[inline(always)]
    fn new(member: Member) -> Self {
        match member {
            Member::Id(id) => id,
            _ => unreachable!("the inputs have only ids"),
        }
    }

    #[inline(always)]
    fn member(self) -> Member<'a> {
        Member::Id(self)
    }
}

#[derive(Clone, Copy)]
pub struct Scored<K> {
    pub score: f64,
    pub kept: K,
}

impl<'a, K: Kept<'a>> Scored<K> {
    #[inline(always)]
    pub fn entry(self) -> Entry<'a> {
        Entry {
            score: self.score,
            member: self.kept.member(),
        }
    }

    #[inline(always)]
    pub fn order(&self, other: &Self) -> Ordering {
        self.entry().order(&other.entry())
    }
}

/// Shows `visit` the entries of a set, some at a time.
#[inline(always)]
pub fn in_batches<'a, K: Kept<'a>>(set: SortedSetRef<'a>, mut visit: impl FnMut(&[Scored<K>])) {
    let mut batch = ArrayVec::<_, BATCH>::new();
    set.iter().for_each(
        #[inline(always)]
        |Entry { score, member }| {
            batch.push(Scored {
                score,
                kept: K::new(member),
            });
            if batch.is_full() {
                visit(&batch);
                batch.clear();
            }
        },
    );
    visit(&batch);
}

pub struct Totals<K> {
    pub entries: Vec<Scored<K>>,
    /// A power of two of them, probed in turn. A slot is zero, or an entry's number counted from one,
    /// under as many bits of its hash as there is room for.
    slots: Vec<u32>,
}

impl<'a, K: Kept<'a>> Totals<K> {
    pub fn with_capacity(len: usize) -> Self {
        Self {
            entries: Vec::with_capacity(len),
            slots: Self::slots_for(len),
        }
    }

    fn slots_for(len: usize) -> Vec<u32> {
        vec![0; (2 * (len + BATCH)).next_power_of_two()]
    }

    #[inline(always)]
    fn mask(&self) -> usize {
        self.slots.len() - 1
    }

    /// The members' hashes, whose slots are now on their way.
    #[inline(always)]
    fn fetch(&self, batch: &[Scored<K>]) -> [u64; BATCH] {
        let mut hashes = [0; BATCH];
        for (hash, scored) in hashes.iter_mut().zip(batch) {
            *hash = scored.kept.member().hash().0;
            prefetch(
                self.slots
                    .as_ptr()
                    .wrapping_add(*hash as usize & self.mask()),
            );
        }
        hashes
    }

    #[inline(always)]
    fn tag(&self, hash: u64) -> u32 {
        (hash >> 32) as u32 & !(self.mask() as u32)
    }

    /// The member's index among the entries, or the vacant slot where it belongs.
    #[inline(always)]
    fn search(&self, hash: u64, kept: K) -> Result<usize, usize> {
        let mut at = hash as usize & self.mask();
        while let slot @ 1.. = self.slots[at] {
            let index = ((slot ^ self.tag(hash)) as usize).wrapping_sub(1);
            if self
                .entries
                .get(index)
                .is_some_and(|entry| entry.kept == kept)
            {
                return Ok(index);
            }
            at = (at + 1) & self.mask();
        }
        Err(at)
    }

    /// A new member starts with the `term` of its score, and `add` combines a known one's total with that.
    #[inline(never)]
    pub fn add_all(
        &mut self,
        batch: &[Scored<K>],
        term: impl Fn(f64) -> f64,
        add: impl Fn(f64, f64) -> f64,
    ) {
        if 2 * (self.entries.len() + BATCH) > self.slots.len() {
            self.grow();
        }
        for (hash, &Scored { score, kept }) in self.fetch(batch).into_iter().zip(batch) {
            match self.search(hash, kept) {
                Ok(index) => {
                    self.entries[index].score = add(self.entries[index].score, term(score))
                }
                Err(at) => {
                    self.entries.push(Scored {
                        score: term(score),
                        kept,
                    });
                    self.slots[at] = self.tag(hash) | self.entries.len() as u32;
                }
            }
        }
    }

    /// Shows `visit` those of a batch that it has, each after its total.
    #[inline(never)]
    pub fn find_all(&self, batch: &[Scored<K>], mut visit: impl FnMut(f64, Scored<K>)) {
        for (hash, &scored) in self.fetch(batch).into_iter().zip(batch) {
            if let Ok(index) = self.search(hash, scored.kept) {
                visit(self.entries[index].score, scored);
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = Self::slots_for(self.entries.len());
        for (number, entry) in (1..).zip(&self.entries) {
            let hash = entry.kept.member().hash().0;
            let at = self
                .search(hash, entry.kept)
                .expect_err("members are distinct");
            self.slots[at] = self.tag(hash) | number;
        }
    }
}
