//! Bitwise operators on the pages that several bitmaps have at one position.
//!
//! Empty and full pages decide a result or drop out, a lone page is passed on, lists are combined
//! as lists, and only what remains goes through a frame. A result may not have its best shape.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::compact::{MOST_EDGES, edges_of};
use super::edges;
use super::folding::{Fate, Folder, as_masked, as_source};
use super::kernels::{self, Fold};
use super::lookups::{LOOKUPS_OF_A_FOLD, Survival, WORTH_LISTING, keep_common};
use super::masked::{Masked, Pairing};
use super::owned_page::{Layout, ListKind};
use super::page::{PageRef, Shape};
use super::shortcuts::{
    FEW_LISTS, are_dense, are_lists, as_runs_and_bits, is_offsets, is_worth_merging,
    is_worth_pairing, is_worth_uniting,
};
use super::tally::{Quorum, Tally, select_lone};
use crate::memory::{FrameBytes, MISSES_IN_FLIGHT};
use crate::types::offsets::{OffsetBuffer, RunUnion};

/// Up to this many offsets, copying a list costs less than looking for a way around that.
const SHORT_LIST: usize = 32;
/// Past this many offsets, counting votes in frames costs less than sorting.
const WORTH_SORTING: usize = 4000;
/// Sorting this many costs as much as one more frame of votes does. Their count takes about six.
const SORTED_FOR_A_PAGE: usize = 120;
/// Up to this many edges of two pages, going through them costs less than filling vectors.
const FEW_EDGES: usize = 64;

/// The operands of one operator, which it may change and reorder.
pub type Operands<'a> = SmallVec<[PageRef<'a>; 4]>;

/// Scratch space that lasts from page to page. It also holds the latest result.
#[derive(Default)]
pub struct Combiner {
    list: OffsetBuffer,
    previous: OffsetBuffer,
    converted: OffsetBuffer,
    folder: Folder,
    runs: RunUnion,
    tally: Tally,
    expanded: Vec<FrameBytes>,
    repeated: Option<Box<FrameBytes>>,
}

/// The marks of a page that is worth pairing. Those of a list are masked in `spare`.
#[inline]
fn marks_of<'a>(shape: Shape<'a>, spare: &'a mut OffsetBuffer) -> Masked<'a> {
    match shape {
        Shape::Masked(masked) => masked,
        Shape::Offsets(offsets) => Masked::of_offsets(offsets, spare),
        _ => unreachable!("no other shape is paired"),
    }
}

/// A batch of pages as frames. Those that are not stored so are expanded in `spares`.
fn expand<'a>(
    batch: &[PageRef<'a>],
    spares: &'a mut Vec<FrameBytes>,
) -> ArrayVec<&'a FrameBytes, { Tally::BATCH }> {
    spares.resize(spares.len().max(batch.len()), FrameBytes::ZEROS);
    let frames = batch.iter().zip(spares).map(|(page, spare)| {
        page.as_frame().unwrap_or_else(|| {
            page.read(0, &mut spare.0);
            spare
        })
    });
    frames.collect()
}

impl Combiner {
    #[inline]
    pub fn set_fate(&mut self, fate: Fate) {
        self.folder.fate = fate;
    }

    #[inline]
    pub fn and<'r, 'p: 'r>(&'r mut self, pages: &mut Operands<'p>) -> PageRef<'r> {
        if are_dense(pages) {
            return self.folder.fold(Fold::And, pages);
        }
        self.intersect(pages, false)
    }

    #[inline]
    pub fn or<'r, 'p: 'r>(&'r mut self, pages: &mut Operands<'p>) -> PageRef<'r> {
        if are_dense(pages) {
            return self.folder.fold(Fold::Or, pages);
        }
        let short = |page: &PageRef<'p>| page.as_offsets().filter(|list| list.len() <= SHORT_LIST);
        if pages.len() > 2 && self.list.try_gather(pages.iter().map(short), WORTH_SORTING) {
            self.list.sort();
            self.list.drop_repeats(true);
            return Shape::Offsets(&self.list).into();
        }
        pages.iter_mut().for_each(|page| *page = !*page);
        self.intersect(pages, true)
    }

    /// For each of `others`, adds to its count how many of a page's bits it has.
    pub fn count_common<'p>(
        &mut self,
        page: PageRef,
        others: impl Iterator<Item = PageRef<'p>> + Clone,
        counts: &mut [u64],
    ) {
        let few = page
            .as_offsets()
            .filter(|offsets| offsets.len() <= LOOKUPS_OF_A_FOLD);
        if let Some(offsets) = few {
            others.clone().for_each(|other| other.prefetch_all(offsets));
        }
        let mut is_expanded = false;
        for (count, other) in counts.iter_mut().zip(others) {
            *count += match (as_source(&page), as_source(&other)) {
                (Some(page), Some(other)) => kernels::count_common([page, other]),
                (None, Some(other)) if few.is_none() => {
                    if !std::mem::replace(&mut is_expanded, true) {
                        expand(&[page], &mut self.expanded);
                    }
                    kernels::count_common([(&self.expanded[0].0, false), other])
                }
                _ => self.and(&mut Operands::from_slice(&[page, other])).ones(),
            } as u64;
        }
    }

    /// The bits that every page has, or all others if `negate`.
    fn intersect<'r, 'p: 'r>(&'r mut self, pages: &mut Operands<'p>, negate: bool) -> PageRef<'r> {
        if pages.iter().any(|page| page.is_empty()) {
            return PageRef::EMPTY.inverted_if(negate);
        }
        pages.retain(|page| !page.is_full());
        let lens = pages
            .iter()
            .enumerate()
            .filter_map(|(at, page)| Some((page.as_offsets()?.len(), at)));
        let result = if pages.len() < 2 {
            pages.pop().unwrap_or(PageRef::FULL)
        } else if let Some((_, sparsest)) = lens.min() {
            let offsets = pages.remove(sparsest).as_offsets().unwrap_or_default();
            self.filter(offsets, pages)
        } else if is_worth_merging(pages) {
            // Every page lists its clear bits.
            !self.merge(pages, true)
        } else if is_worth_uniting(pages) {
            self.intersect_runs(pages)
        } else if self.list_few_common(pages) {
            self.filter_list(pages)
        } else if is_worth_pairing(pages, pages.iter().any(|page| !page.inverted)) {
            self.intersect_masked(pages)
        } else if negate {
            pages.iter_mut().for_each(|page| *page = !*page);
            return self.folder.fold(Fold::Or, pages);
        } else {
            self.folder.fold(Fold::And, pages)
        };
        result.inverted_if(negate)
    }

    pub fn xor<'r, 'p: 'r>(&'r mut self, pages: &mut Operands<'p>) -> PageRef<'r> {
        let mut negate = false;
        pages.retain(|page| {
            negate ^= std::mem::take(&mut page.inverted);
            !page.is_empty()
        });
        // The edges of two pages that are alike cancel out.
        let most_edges = MOST_EDGES * if pages.len() == 2 { 2 } else { 1 };
        let result = if pages.len() < 2 {
            pages.pop().unwrap_or(PageRef::EMPTY)
        } else if is_worth_merging(pages) {
            self.merge(pages, false)
        } else if are_lists(pages, most_edges, |kind| kind.layout == Layout::Edges) {
            // An edge of the result is an edge of an odd number of pages.
            self.merge(pages, false);
            Shape::Edges(&self.list).into()
        } else if let Some((edges, offsets)) = as_runs_and_bits(pages) {
            let others = edges_of(Shape::Offsets(offsets), &mut self.converted);
            self.list.merge(edges, others, false);
            Shape::Edges(&self.list).into()
        } else if is_worth_pairing(pages, false) {
            self.pair_up(pages, |_| Pairing::OnlyOne)
        } else {
            self.folder.fold(Fold::Xor, pages)
        };
        result.inverted_if(negate)
    }

    /// The bits that reach a quorum of at least one.
    pub fn vote<'r, 'p: 'r>(&'r mut self, quorum: Quorum, pages: &mut Operands<'p>) -> PageRef<'r> {
        pages.retain(|page| !page.is_empty());
        let (Quorum::Exactly(wanted) | Quorum::AtLeast(wanted)) = quorum;
        if pages.len() < wanted {
            return PageRef::EMPTY;
        } else if pages.len() == wanted {
            return self.and(pages);
        } else if matches!(quorum, Quorum::AtLeast(1)) {
            return self.or(pages);
        }
        let is_alone = matches!(quorum, Quorum::Exactly(1));
        if is_alone && pages.len() == 2 {
            return self.xor(pages);
        }
        let most_sorted = WORTH_SORTING.min(SORTED_FOR_A_PAGE * (pages.len() + 6));
        if are_lists(pages, most_sorted, |kind| {
            is_offsets(kind) && !kind.inverted
        }) {
            self.sort_words(pages);
            match quorum {
                _ if is_alone => self.list.drop_repeats(false),
                Quorum::Exactly(_) => self.list.keep_by_count(|votes| votes == wanted),
                Quorum::AtLeast(_) => self.list.keep_by_count(|votes| votes >= wanted),
            }
            return Shape::Offsets(&self.list).into();
        }
        if is_alone {
            return self.lone(pages);
        }
        self.tally(pages);
        self.folder.fill(|frame| self.tally.select(quorum, frame))
    }

    /// The bits that exactly one page has. It stops once all have several.
    fn lone(&mut self, pages: &[PageRef]) -> PageRef<'_> {
        let repeated = self
            .repeated
            .get_or_insert_with(|| Box::new(FrameBytes::ZEROS));
        self.folder.fill(|lone| {
            for (done, batch) in pages.chunks(Tally::BATCH).enumerate() {
                let sources = expand(batch, &mut self.expanded);
                if !select_lone(&sources, done > 0, lone, repeated) {
                    break;
                }
            }
        })
    }

    /// Counts, for each bit, the pages that have it.
    pub fn tally(&mut self, pages: &[PageRef]) -> &Tally {
        self.tally.reset(pages.len());
        for batch in pages.chunks(Tally::BATCH) {
            self.tally.add(&expand(batch, &mut self.expanded));
        }
        &self.tally
    }

    /// Takes out two masked pages and lists the bits that they have in common, if those are few.
    fn list_few_common(&mut self, pages: &mut Operands) -> bool {
        let mut plain = pages.iter().enumerate().filter_map(|(at, page)| {
            let (masked, inverted) = as_masked(page)?;
            (!inverted).then_some((at, masked))
        });
        let (Some((first_at, first)), Some((second_at, second))) = (plain.next(), plain.next())
        else {
            return false;
        };
        if !Masked::try_list_common([first, second], &mut self.list) {
            if pages.len() == 2 {
                return false;
            }
            let common = Masked::pair(Pairing::Both, [first, second], &mut self.converted);
            if common.marked() > WORTH_LISTING {
                return false;
            }
            common.list(&mut self.list);
        }
        pages.remove(second_at);
        pages.remove(first_at);
        true
    }

    /// Keeps those of the listed offsets that every page has.
    fn filter_list(&mut self, pages: &[PageRef]) -> PageRef<'_> {
        if pages.is_empty() {
            return Shape::Offsets(&self.list).into();
        }
        let offsets = self.list.to_vec();
        self.filter(&offsets, pages)
    }

    /// The bits that all of two or more pages have, if those are worth pairing.
    fn intersect_masked(&mut self, pages: &mut [PageRef]) -> PageRef<'_> {
        let Some(plain) = pages.iter().position(|page| !page.inverted) else {
            return !self.pair_up(pages, |_| Pairing::Either);
        };
        pages.swap(0, plain);
        self.pair_up(pages, |inverted| match inverted {
            true => Pairing::OnlyFirst,
            false => Pairing::Both,
        })
    }

    /// Combines the marks of two or more pages that are worth pairing, one after another. `pairing` is told
    /// whether the next is inverted.
    fn pair_up(&mut self, pages: &[PageRef], pairing: impl Fn(bool) -> Pairing) -> PageRef<'_> {
        for (done, page) in pages[1..].iter().enumerate() {
            std::mem::swap(&mut self.list, &mut self.previous);
            let so_far = match done {
                0 => marks_of(pages[0].shape, &mut self.previous),
                _ => Masked(&self.previous),
            };
            let next = marks_of(page.shape, &mut self.converted);
            Masked::pair(pairing(page.inverted), [so_far, next], &mut self.list);
        }
        Shape::Masked(Masked(&self.list)).into()
    }

    /// Keeps the offsets that every page has. One page is probed at a time and without branches,
    /// so that its cache misses overlap.
    fn filter(&mut self, offsets: &[u16], pages: &[PageRef]) -> PageRef<'_> {
        let mut has_fetched = false;
        let mut survival = Survival::default();
        for (done, &page) in pages.iter().enumerate() {
            std::mem::swap(&mut self.list, &mut self.previous);
            let left = if done == 0 {
                offsets
            } else {
                &self.previous[..]
            };
            if left.is_empty() {
                return PageRef::EMPTY;
            }
            let rest = &pages[done..];
            let has_list = || rest.iter().any(|page| page.as_offsets().is_some());
            if survival.is_worth_folding(left.len(), page, rest.len()) && !has_list() {
                keep_common(left, self.folder.fold(Fold::And, rest), &mut self.list);
                break;
            }
            if !has_fetched {
                // Few survivors leave little to overlap within a page, so they overlap across pages.
                has_fetched = left.len() * rest.len() <= MISSES_IN_FLIGHT;
                let fetched = if has_fetched { rest } else { &rest[..1] };
                fetched.iter().for_each(|page| page.prefetch_all(left));
            }
            keep_common(left, page, &mut self.list);
            survival.note(left.len(), self.list.len());
        }
        Shape::Offsets(&self.list).into()
    }

    /// The words of two or more lists: those in any, or those in an odd number.
    fn merge(&mut self, pages: &[PageRef], keep_common: bool) -> PageRef<'_> {
        if pages.len() <= FEW_LISTS {
            let words = |at: usize| ListKind::of(pages[at]).map_or(&[][..], |(_, list)| list);
            self.list.merge(words(0), words(1), keep_common);
            for later in 2..pages.len() {
                std::mem::swap(&mut self.list, &mut self.previous);
                self.list.merge(&self.previous, words(later), keep_common);
            }
        } else if keep_common {
            self.sort_words(pages);
            self.list.drop_repeats(true);
        } else {
            self.sort_words(pages);
            self.list.keep_odd();
        }
        Shape::Offsets(&self.list).into()
    }

    /// Takes the words of lists that are worth sorting, with their repeats.
    fn sort_words(&mut self, pages: &[PageRef]) {
        let lists = pages.iter().filter_map(|&page| Some(ListKind::of(page)?.1));
        self.list.gather(lists, WORTH_SORTING);
        self.list.sort();
    }

    fn intersect_runs(&mut self, pages: &[PageRef]) -> PageRef<'_> {
        if let [a, b] = *pages
            && let (Shape::Edges(first), Shape::Edges(second)) = (a.shape, b.shape)
            && first.len() + second.len() <= FEW_EDGES
        {
            edges::intersect([first, second], [a.inverted, b.inverted], &mut self.list);
            return PageRef::from(Shape::Edges(&self.list)).inverted_if(a.inverted && b.inverted);
        }
        // A bit is clear if it is in a clear run of any page.
        self.runs.clear();
        for page in pages {
            let edges = edges_of(page.shape, &mut self.converted);
            self.runs.add(edges, !page.inverted);
            if self.runs.is_full() {
                break;
            }
        }
        self.runs.list_edges(&mut self.list);
        match &*self.list {
            [0, later @ ..] => Shape::Edges(later).into(),
            gaps => !PageRef::from(Shape::Edges(gaps)),
        }
    }
}
