//! Bitwise operators on the pages that several bitmaps have at one position.
//!
//! Empty and full pages decide a result or drop out, a lone page is shared, sparse pages are
//! combined as offsets, and only what remains goes through the dense kernels.

use super::bits;
use super::kernels::{self, Fold, Quorum};
use super::page::{DENSE_ABOVE, PAGE_BITS, Page, PageView};
use super::votes::{self, Votes};
use crate::memory::{Frame, FrameBytes};

/// Past this many offsets, setting them in a frame costs less than sorting them.
const WORTH_SORTING: usize = 2 * DENSE_ABOVE;
/// Below this many, comparison sorting beats clearing the counters of a radix sort.
const WORTH_RADIX: usize = 48;

/// With more sparse pages than this, giving each a frame would take too much memory.
const WORTH_EXPANDING: usize = 256;

/// About as many cache misses as a core can have in flight.
pub const WORTH_FETCHING: usize = 24;

/// Scratch space that lasts from page to page.
#[derive(Default)]
pub struct Combiner<'a> {
    sparse: Vec<&'a [u16]>,
    dense: Vec<&'a FrameBytes>,
    offsets: Vec<u16>,
    spare: Vec<u16>,
    digits: Vec<FrameBytes>,
}

fn is_full(page: &Page) -> bool {
    page.ones() == PAGE_BITS
}

fn fold(operator: Fold, sources: &[&FrameBytes]) -> Page {
    let mut frame = Frame::recycled();
    let ones = kernels::fold(operator, sources, frame.make_mut());
    Page::from_frame(frame, ones)
}

impl<'a> Combiner<'a> {
    /// Sorts the pages that `wanted` accepts into `sparse` and `dense`, and returns the result
    /// right away if there are fewer than two.
    fn gather(
        &mut self,
        pages: &[&'a Page],
        wanted: impl Fn(&Page) -> bool,
        none: Page,
    ) -> Option<Page> {
        self.sparse.clear();
        self.dense.clear();
        let mut last = &none;
        for page in pages.iter().filter(|page| wanted(page)) {
            match page.view() {
                PageView::Sparse(offsets) => self.sparse.push(offsets),
                PageView::Dense(bytes) => self.dense.push(bytes),
            }
            last = page;
        }
        (self.sparse.len() + self.dense.len() < 2).then(|| last.clone())
    }

    pub fn and(&mut self, pages: &[&'a Page]) -> Page {
        if pages.iter().any(|page| page.ones() == 0) {
            return Page::EMPTY;
        }
        if let Some(page) = self.gather(pages, |page| !is_full(page), Page::FULL) {
            return page;
        }
        match self.sparse.iter().min_by_key(|offsets| offsets.len()) {
            Some(sparsest) => self.filter(sparsest, pages, true),
            None => fold(Fold::And, &self.dense),
        }
    }

    /// The bits of `page` that none of `others` has.
    pub fn subtract(&mut self, page: &Page, others: &[&'a Page]) -> Page {
        match page.view() {
            PageView::Sparse(offsets) => self.filter(offsets, others, false),
            PageView::Dense(_) => {
                let union = self.or(others);
                self.and_not(page, &union)
            }
        }
    }

    pub fn and_not(&mut self, page: &Page, other: &Page) -> Page {
        match page.view() {
            _ if other.ones() == 0 => page.clone(),
            _ if is_full(other) => Page::EMPTY,
            PageView::Sparse(offsets) => self.filter(offsets, &[other], false),
            PageView::Dense(bytes) => fold(Fold::AndNot, &[bytes, &other.to_frame()]),
        }
    }

    /// The bits of `page` that one of `others` has.
    pub fn and_or(&mut self, page: &Page, others: &[&'a Page]) -> Page {
        let lacking = self.subtract(page, others);
        self.and_not(page, &lacking)
    }

    pub fn or(&mut self, pages: &[&'a Page]) -> Page {
        if pages.iter().any(|page| is_full(page)) {
            return Page::FULL;
        }
        self.gather(pages, |page| page.ones() > 0, Page::EMPTY)
            .or_else(|| self.count_offsets(pages, |_| true))
            .unwrap_or_else(|| self.fold_mixed(Fold::Or, |byte, mask| byte | mask))
    }

    pub fn xor(&mut self, pages: &[&'a Page]) -> Page {
        self.gather(pages, |page| page.ones() > 0, Page::EMPTY)
            .or_else(|| self.count_offsets(pages, |votes| votes % 2 == 1))
            .unwrap_or_else(|| self.fold_mixed(Fold::Xor, |byte, mask| byte ^ mask))
    }

    pub fn exactly_one(&mut self, pages: &[&'a Page]) -> Page {
        self.gather(pages, |page| page.ones() > 0, Page::EMPTY)
            .or_else(|| self.count_offsets(pages, |votes| votes == 1))
            .unwrap_or_else(|| self.tally(Quorum::Exactly(1), pages))
    }

    pub fn at_least(&mut self, wanted: usize, pages: &[&'a Page]) -> Page {
        if pages.iter().filter(|page| page.ones() > 0).count() < wanted {
            return Page::EMPTY;
        }
        if pages.iter().filter(|page| is_full(page)).count() >= wanted {
            return Page::FULL;
        }
        self.gather(pages, |page| page.ones() > 0, Page::EMPTY)
            .or_else(|| self.count_offsets(pages, |votes| votes >= wanted))
            .unwrap_or_else(|| self.tally(Quorum::AtLeast(wanted), pages))
    }

    /// Keeps the offsets whose bit equals `bit` in every page. One page is probed at a time and
    /// without branches, so that its cache misses overlap.
    fn filter(&mut self, offsets: &[u16], pages: &[&Page], bit: bool) -> Page {
        self.offsets.clear();
        self.offsets.extend_from_slice(offsets);
        let mut len = offsets.len();
        let mut has_fetched = false;
        for (done, page) in pages.iter().enumerate() {
            // Few survivors leave little to overlap within a page, so they overlap across pages.
            if !has_fetched && len * (pages.len() - done) <= WORTH_FETCHING {
                has_fetched = true;
                for page in &pages[done..] {
                    page.prefetch_all(&self.offsets[..len]);
                }
            }
            let mut kept = 0;
            for index in 0..len {
                let offset = self.offsets[index];
                self.offsets[kept] = offset;
                kept += usize::from(page.get(offset) == bit);
            }
            len = kept;
        }
        Page::from_offsets(&self.offsets[..len])
    }

    /// If the gathered pages are a modest number of offsets, keeps those that `keep` accepts by
    /// how many pages have them.
    fn count_offsets(&mut self, pages: &[&Page], keep: impl Fn(usize) -> bool) -> Option<Page> {
        let total: usize = self.sparse.iter().map(|offsets| offsets.len()).sum();
        if !self.dense.is_empty() || total > WORTH_SORTING {
            return None;
        }
        self.offsets.clear();
        pages
            .iter()
            .for_each(|page| page.append_offsets(&mut self.offsets));
        sort(&mut self.offsets, &mut self.spare);
        let (offsets, mut kept, mut votes) = (&mut self.offsets[..], 0, 0);
        for at in 0..offsets.len() {
            let (offset, is_last) = (offsets[at], offsets.get(at + 1) != Some(&offsets[at]));
            offsets[kept] = offset;
            kept += usize::from(is_last & keep(votes + 1));
            votes = if is_last { 0 } else { votes + 1 };
        }
        Some(Page::from_offsets(&offsets[..kept]))
    }

    /// Folds the gathered dense pages, then applies the sparse ones bit by bit.
    fn fold_mixed(&self, operator: Fold, apply: impl Fn(u8, u8) -> u8) -> Page {
        if self.sparse.is_empty() {
            return fold(operator, &self.dense);
        }
        let mut frame = Frame::recycled();
        let bytes = frame.make_mut();
        if self.dense.is_empty() {
            bytes.0.fill(0);
        } else {
            kernels::fold(operator, &self.dense, bytes);
        }
        for &offset in self.sparse.iter().copied().flatten() {
            let byte = &mut bytes.0[usize::from(offset / 8)];
            *byte = apply(*byte, bits::mask(offset.into()));
        }
        let ones = kernels::count(&bytes.0) as u32;
        Page::from_frame(frame, ones)
    }

    fn tally(&mut self, quorum: Quorum, pages: &[&Page]) -> Page {
        if self.sparse.len() > WORTH_EXPANDING {
            let mut votes = Votes::default();
            pages.iter().for_each(|page| votes.add_page(page));
            return votes::to_page(votes.meeting(quorum));
        }
        let is_sparse = |page: &&&Page| matches!(page.view(), PageView::Sparse([_, ..]));
        let expanded: Vec<Frame> = pages
            .iter()
            .filter(is_sparse)
            .map(|page| page.to_frame())
            .collect();
        let sources: Vec<&FrameBytes> = self
            .dense
            .iter()
            .copied()
            .chain(expanded.iter().map(|frame| &**frame))
            .collect();
        let mut frame = Frame::recycled();
        let ones = kernels::tally(quorum, &sources, &mut self.digits, frame.make_mut());
        Page::from_frame(frame, ones)
    }
}

/// A radix sort, by low byte and then by high byte.
fn sort(offsets: &mut [u16], spare: &mut Vec<u16>) {
    if offsets.len() < WORTH_RADIX {
        return offsets.sort_unstable();
    }
    spare.resize(offsets.len(), 0);
    // The counters of both bytes share a word, so that one running sum serves both.
    let mut starts = [0u32; 256];
    for [low, high] in offsets.iter().map(|offset| offset.to_le_bytes()) {
        starts[usize::from(low)] += 1;
        starts[usize::from(high)] += 1 << 16;
    }
    starts
        .iter_mut()
        .fold(0, |sum, start| sum + std::mem::replace(start, sum));
    let mut scatter = |from: &[u16], to: &mut [u16], byte: usize| {
        for &offset in from {
            let start = &mut starts[usize::from(offset.to_le_bytes()[byte])];
            to[usize::from((*start >> (16 * byte)) as u16)] = offset;
            *start += 1 << (16 * byte);
        }
    };
    scatter(offsets, spare, 0);
    scatter(spare, offsets, 1);
}
