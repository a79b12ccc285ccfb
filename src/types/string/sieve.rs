//! Intersections with a sparse source, a group of pages at a time.
//!
//! Looking up its bits mostly waits for memory, and one page has too few of them to overlap. So the bits
//! of a whole group go through one source after another, and each is fetched well before its turn.

use std::ops::Range;

use smallvec::SmallVec;

use super::StrRef;
use super::group::GROUP_PAGES;
use super::lookups::{Survival, WORTH_LISTING, keep_common};
use super::page::{PAGE_BITS, PageRef, Shape};
use super::paged::pages_of;
use crate::memory::MISSES_IN_FLIGHT;
use crate::types::offsets::OffsetBuffer;

/// The set bits of a string, or its clear ones.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub string: StrRef<'a>,
    pub inverted: bool,
}

impl<'a> Term<'a> {
    fn page(&self, index: usize) -> PageRef<'a> {
        self.string.page(index).inverted_if(self.inverted)
    }

    fn bits_in(&self, group: usize) -> usize {
        let ones = self.string.ones_in(group);
        if self.inverted {
            GROUP_PAGES * PAGE_BITS - ones
        } else {
            ones
        }
    }
}

/// The bits that are left of one group.
#[derive(Default)]
pub struct Sieve {
    /// The number of each page that has any, and where its offsets lie.
    pages: Vec<(usize, Range<usize>)>,
    offsets: Vec<u16>,
    scratch: OffsetBuffer,
    /// Whether it has found that folding is quicker. Later groups are likely to be alike.
    has_given_up: bool,
}

impl Sieve {
    /// Finds the bits that two or more terms have in common, if one of them has few.
    pub fn try_intersect<'a>(
        &mut self,
        terms: impl Iterator<Item = Term<'a>>,
        group: usize,
    ) -> bool {
        if self.has_given_up {
            return false;
        }
        let mut terms: SmallVec<[_; 8]> = terms.collect();
        terms.sort_unstable_by_key(|term| term.bits_in(group));
        let [leader, others @ ..] = &terms[..] else {
            return false;
        };
        let (false, Some(next)) = (leader.inverted, others.first()) else {
            return false;
        };
        let lists_masked = match next.page(group * GROUP_PAGES).shape {
            // Masked pages have their own ways with these.
            Shape::Offsets(_) | Shape::Masked(_) => false,
            Shape::Edges(_) => true,
            Shape::Dense { .. } | Shape::Bytes(_) => others.len() > 2,
        };
        if !self.try_fill(leader.string, group, lists_masked) {
            return false;
        }
        let mut survival = Survival::default();
        let mut left = self.offsets.len();
        for (done, term) in others.iter().enumerate() {
            let Some(&(index, _)) = self.pages.first() else {
                break;
            };
            if survival.is_worth_folding(
                left / self.pages.len(),
                term.page(index),
                others.len() - done,
            ) {
                self.has_given_up = true;
                return false;
            }
            let kept = self.keep(|index| term.page(index));
            survival.note(left, kept);
            left = kept;
        }
        true
    }

    /// Turns to the other bits of the string that it has started with.
    pub fn complement_within(&mut self, string: StrRef, group: usize) {
        let mut left = [PageRef::EMPTY; GROUP_PAGES];
        let earlier = std::mem::take(self);
        for (index, page) in earlier.pages() {
            left[index % GROUP_PAGES] = page;
        }
        let is_filled = self.try_fill(string, group, true);
        assert!(is_filled, "it has had these bits before");
        self.keep(|index| !left[index % GROUP_PAGES]);
    }

    /// Starts with a string's bits, unless it has a page there with too many.
    fn try_fill(&mut self, string: StrRef, group: usize, lists_masked: bool) -> bool {
        self.pages.clear();
        self.offsets.clear();
        let mut reader = string.reader(group);
        for index in pages_of(group, string.present(group)) {
            let page = reader.read(index % GROUP_PAGES);
            let offsets = match page.shape {
                _ if page.inverted => return false,
                Shape::Offsets(offsets) => offsets,
                Shape::Masked(masked) if lists_masked && masked.marked() <= WORTH_LISTING => {
                    masked.list(&mut self.scratch);
                    &self.scratch
                }
                _ => return false,
            };
            let start = self.offsets.len();
            self.offsets.extend_from_slice(offsets);
            self.pages.push((index, start..self.offsets.len()));
        }
        true
    }

    /// Keeps the bits that the page with each number has, and counts them.
    fn keep<'a>(&mut self, page_at: impl Fn(usize) -> PageRef<'a>) -> usize {
        let mut fetched = 0;
        let mut in_flight = 0;
        for turn in 0..self.pages.len() {
            let (index, places) = self.pages[turn].clone();
            while in_flight < places.len() + MISSES_IN_FLIGHT
                && let Some((index, places)) = self.pages.get(fetched)
            {
                page_at(*index).prefetch_all(&self.offsets[places.clone()]);
                in_flight += places.len();
                fetched += 1;
            }
            in_flight -= places.len();
            keep_common(
                &self.offsets[places.clone()],
                page_at(index),
                &mut self.scratch,
            );
            let left = places.start..places.start + self.scratch.len();
            self.offsets[left.clone()].copy_from_slice(&self.scratch);
            self.pages[turn].1 = left;
        }
        self.pages.retain(|(_, places)| !places.is_empty());
        self.pages.iter().map(|(_, places)| places.len()).sum()
    }

    /// The pages that have a bit left, with their numbers.
    pub fn pages(&self) -> impl Iterator<Item = (usize, PageRef<'_>)> {
        let page = |places: &Range<usize>| Shape::Offsets(&self.offsets[places.clone()]).into();
        let pages = self.pages.iter();
        pages.map(move |(index, places)| (*index, page(places)))
    }
}
