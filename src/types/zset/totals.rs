//! Members with a score each, in the order in which they came, and a table that finds them. Members
//! come a batch at a time, so that the table's cache misses overlap.

use std::cmp::Ordering;

use super::entry::{AsEntry, Entry, Member};
use super::set::{SortedSet, SortedSetRef};
use crate::config::Packing;
use crate::memory::{LANES, Word, matching_words, prefetch};

/// Half of a full block.
const BATCH: usize = 44;
/// Members in a line of the table, on average and at most.
const LOAD: usize = 10;
const MOST_LOAD: usize = 13;

/// A slot is zero, or an entry's number counted from one, under as many bits of its hash as there
/// is room for. One comparison searches a whole line, so there is no branch to guess.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Line([Word; LANES]);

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

impl<'a, K: Kept<'a>> AsEntry<'a> for Scored<K> {
    #[inline(always)]
    fn entry(self) -> Entry<'a> {
        Entry {
            score: self.score,
            member: self.kept.member(),
        }
    }
}

impl<'a, K: Kept<'a>> Scored<K> {
    #[inline(always)]
    pub fn order(&self, other: &Self) -> Ordering {
        self.entry().order(&other.entry())
    }
}

/// Shows `visit` the entries of a set, some at a time.
#[inline(always)]
pub fn in_batches<'a, K: Kept<'a>>(set: SortedSetRef<'a>, mut visit: impl FnMut(&[Scored<K>])) {
    let mut entries = Vec::new();
    set.iter().for_each_block(|block, range| {
        entries.clear();
        block.append_to(&mut entries, range, |Entry { score, member }| Scored {
            score,
            kept: K::new(member),
        });
        entries.chunks(BATCH).for_each(&mut visit);
    });
}

pub struct Totals<K> {
    pub entries: Vec<Scored<K>>,
    /// A member lies in the first that has room, from its own on.
    lines: Vec<Line>,
    /// The bits of a slot that are the hash's.
    tag_mask: u32,
}

impl<'a, K: Kept<'a>> Totals<K> {
    pub fn with_capacity(len: usize) -> Self {
        let mut totals = Self {
            entries: Vec::with_capacity(len),
            lines: Vec::new(),
            tag_mask: 0,
        };
        totals.make_lines(len);
        totals
    }

    /// A table for `capacity` members that has those of one set, each with the `term` of its score.
    /// They are distinct, so none has to be searched for.
    pub fn of_set(set: SortedSetRef<'a>, capacity: usize, term: impl Fn(f64) -> f64) -> Self {
        let mut totals = Self::with_capacity(capacity.max(set.len()));
        let mut used = vec![0u8; totals.lines.len()];
        in_batches(set, |batch: &[Scored<K>]| {
            let first = totals.entries.len();
            let hashes = totals.fetch(batch);
            totals.entries.extend(batch.iter().map(|scored| Scored {
                score: term(scored.score),
                kept: scored.kept,
            }));
            for (index, &hash) in (first..).zip(&hashes[..batch.len()]) {
                let mut line = totals.home(hash);
                while usize::from(used[line]) == LANES {
                    line = (line + 1) % used.len();
                }
                let lane = usize::from(used[line]);
                used[line] += 1;
                totals.fill((line, lane), hash, index);
            }
        });
        totals
    }

    fn make_lines(&mut self, len: usize) {
        self.lines = vec![Line::default(); (len + BATCH).div_ceil(LOAD)];
        self.tag_mask = !((self.lines.len() * LANES).next_power_of_two() - 1) as u32;
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (((hash >> 32) * self.lines.len() as u64) >> 32) as usize
    }

    /// The members' hashes, whose lines are now on their way.
    #[inline(always)]
    fn fetch(&self, batch: &[Scored<K>]) -> [u64; BATCH] {
        let mut hashes = [0; BATCH];
        for (hash, scored) in hashes.iter_mut().zip(batch) {
            *hash = scored.kept.member().hash().0;
            prefetch(self.lines.as_ptr().wrapping_add(self.home(*hash)));
        }
        hashes
    }

    /// The member's index among the entries, or the line and the lane where it belongs.
    #[inline(always)]
    fn search(&self, hash: u64, kept: K) -> Result<usize, (usize, usize)> {
        let mut at = self.home(hash);
        loop {
            let Line(slots) = &self.lines[at];
            let vacant = matching_words(slots, u32::MAX, 0);
            let mut matches =
                matching_words(slots, self.tag_mask, hash as u32 & self.tag_mask) & !vacant;
            while matches != 0 {
                let slot = u32::from_le_bytes(slots[matches.trailing_zeros() as usize % LANES]);
                let index = (slot & !self.tag_mask) as usize - 1;
                if self.entries[index].kept == kept {
                    return Ok(index);
                }
                matches &= matches - 1;
            }
            if vacant != 0 {
                return Err((at, vacant.trailing_zeros() as usize % LANES));
            }
            at = (at + 1) % self.lines.len();
        }
    }

    #[inline(always)]
    fn fill(&mut self, (line, lane): (usize, usize), hash: u64, index: usize) {
        self.lines[line].0[lane] = (hash as u32 & self.tag_mask | (index as u32 + 1)).to_le_bytes();
    }

    /// A new member starts with the `term` of its score, and `add` combines a known one's total with that.
    #[inline(never)]
    pub fn add_all(
        &mut self,
        batch: &[Scored<K>],
        term: impl Fn(f64) -> f64,
        add: impl Fn(f64, f64) -> f64,
    ) {
        if self.entries.len() + BATCH > MOST_LOAD * self.lines.len() {
            self.grow();
        }
        for (hash, &Scored { score, kept }) in self.fetch(batch).into_iter().zip(batch) {
            match self.search(hash, kept) {
                Ok(index) => {
                    self.entries[index].score = add(self.entries[index].score, term(score))
                }
                Err(at) => {
                    self.fill(at, hash, self.entries.len());
                    self.entries.push(Scored {
                        score: term(score),
                        kept,
                    });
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

    /// Shows `visit` those of a batch that it lacks.
    pub fn find_missing(&self, batch: &[Scored<K>], mut visit: impl FnMut(Scored<K>)) {
        for (hash, &scored) in self.fetch(batch).into_iter().zip(batch) {
            if self.search(hash, scored.kept).is_err() {
                visit(scored);
            }
        }
    }

    #[cold]
    fn grow(&mut self) {
        self.make_lines(2 * self.entries.len());
        for index in 0..self.entries.len() {
            let kept = self.entries[index].kept;
            let hash = kept.member().hash().0;
            let at = self.search(hash, kept).expect_err("members are distinct");
            self.fill(at, hash, index);
        }
    }
}

/// Entries of either kind.
pub enum Gathered<'a> {
    Ids(Vec<Scored<u64>>),
    Members(Vec<Scored<Member<'a>>>),
}

impl<'a> Gathered<'a> {
    /// The set of entries that are in order.
    pub fn to_set(&self, packing: Packing) -> SortedSet {
        match self {
            Self::Ids(ids) => SortedSet::from_sorted_iter(ids.iter().copied(), packing),
            Self::Members(members) => SortedSet::from_sorted_iter(members.iter().copied(), packing),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Entry<'a>> {
        let len = match self {
            Self::Ids(ids) => ids.len(),
            Self::Members(members) => members.len(),
        };
        (0..len).map(
            #[inline(always)]
            |index| match self {
                Self::Ids(ids) => ids[index].entry(),
                Self::Members(members) => members[index].entry(),
            },
        )
    }
}

impl<'a> FromIterator<Entry<'a>> for Gathered<'a> {
    fn from_iter<I: IntoIterator<Item = Entry<'a>>>(entries: I) -> Self {
        let scored = |Entry { score, member }| Scored {
            score,
            kept: member,
        };
        Self::Members(entries.into_iter().map(scored).collect())
    }
}
