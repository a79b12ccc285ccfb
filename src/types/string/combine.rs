//! Bitwise operators on the pages that several bitmaps have at one position.
//!
//! Empty and full pages decide a result or drop out, a lone page is passed on, lists are combined
//! as lists, and only what remains goes through a frame. A result may not have its best shape.

use arrayvec::ArrayVec;
use smallvec::SmallVec;

use super::bits;
use super::compact::{BOUNDS, MOST_EDGES, edges_of, with_bytes};
use super::kernels::{self, Fold, Marks, Source};
use super::lists::{self, Runs};
use super::owned_page::{Layout, ListKind};
use super::page::{PageRef, Shape, marked_runs};
use super::tally::{Quorum, Tally};
use crate::memory::{Frame, FrameBytes};
use crate::types::offsets::OffsetBuffer;

/// Up to this many bits that two masked pages share are listed, and looked up in any further pages.
const WORTH_LISTING: usize = 400;
/// Up to this many offsets, looking each up in a masked page costs less than expanding that.
const FEW_LOOKUPS: usize = 48;
/// Up to this many offsets, copying a list costs less than looking for a way around that.
const SHORT_LIST: usize = 32;
/// Past this many offsets, counting votes in frames costs less than sorting.
const WORTH_SORTING: usize = 4000;
/// Past this many edges, painting them in a frame costs less than going through them.
const WORTH_WALKING: usize = 4000;
/// From this many offsets on, marking bytes and packing them costs less than painting bits.
const WORTH_MARKING: usize = 3000;
/// About as many cache misses as a core can have in flight.
pub const WORTH_FETCHING: usize = 24;

/// The operands of one operator, which it may change and reorder.
pub type Operands<'a> = SmallVec<[PageRef<'a>; 4]>;

/// Scratch space that lasts from page to page. It also holds the latest result.
#[derive(Default)]
pub struct Combiner {
    list: OffsetBuffer,
    previous: OffsetBuffer,
    converted: OffsetBuffer,
    frame: Option<Frame>,
    marks: Option<Marks>,
    runs: Runs,
    tally: Tally,
    expanded: Vec<FrameBytes>,
}

/// Whether every page is a list of the given kind, with at most so many words in all.
#[inline]
fn are_lists(pages: &[PageRef], most: usize, accepts: impl Fn(ListKind) -> bool) -> bool {
    let words = |&page| match ListKind::of(page) {
        Some((kind, list)) if accepts(kind) => Some(list.len()),
        _ => None,
    };
    let total: Option<usize> = pages.iter().map(words).sum();
    total.is_some_and(|total| total <= most)
}

fn is_offsets(kind: ListKind) -> bool {
    kind.layout == Layout::Offsets
}

/// With more offsets, the result is unlikely to stay a list of them.
#[inline]
fn is_worth_merging(pages: &[PageRef]) -> bool {
    are_lists(pages, BOUNDS.most_offsets * 17 / 16, is_offsets)
}

fn is_worth_walking(pages: &[PageRef]) -> bool {
    let has_edges = pages
        .iter()
        .any(|page| matches!(page.shape, Shape::Edges(_)));
    has_edges && are_lists(pages, WORTH_WALKING, |kind| kind.layout != Layout::Masked)
}

#[inline]
fn as_source(page: PageRef<'_>) -> Option<Source<'_>> {
    match page.shape {
        Shape::Dense { frame, .. } => Some((&frame.0, page.inverted)),
        Shape::Bytes(bytes) => Some((bytes.first_chunk()?, page.inverted)),
        _ => None,
    }
}

impl Combiner {
    #[inline]
    pub fn and<'r, 'p: 'r>(&'r mut self, pages: &mut Operands<'p>) -> PageRef<'r> {
        self.intersect(pages, false)
    }

    #[inline]
    pub fn or<'r, 'p: 'r>(&'r mut self, pages: &mut Operands<'p>) -> PageRef<'r> {
        let short = |page: &PageRef<'p>| page.as_offsets().filter(|list| list.len() <= SHORT_LIST);
        if pages.len() > 2 && self.list.try_gather(pages.iter().map(short), WORTH_SORTING) {
            self.list.sort();
            self.list.drop_repeats();
            return Shape::Offsets(&self.list).into();
        }
        pages.iter_mut().for_each(|page| *page = !*page);
        self.intersect(pages, true)
    }

    pub fn count_common(&mut self, a: PageRef, b: PageRef) -> usize {
        match (as_source(a), as_source(b)) {
            (Some(a), Some(b)) => kernels::count_common([a, b]),
            _ => self.and(&mut Operands::from_slice(&[a, b])).ones(),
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
        } else if is_worth_walking(pages) {
            self.intersect_edges(pages)
        } else if let Some(common) = self.few_common(pages) {
            self.filter(&common, pages)
        } else if negate {
            pages.iter_mut().for_each(|page| *page = !*page);
            return self.fold(Fold::Or, pages);
        } else {
            self.fold(Fold::And, pages)
        };
        result.inverted_if(negate)
    }

    pub fn xor<'r, 'p: 'r>(&'r mut self, pages: &mut Operands<'p>) -> PageRef<'r> {
        let mut negate = false;
        pages.retain(|page| {
            negate ^= std::mem::take(&mut page.inverted);
            !page.is_empty()
        });
        let result = if pages.len() < 2 {
            pages.pop().unwrap_or(PageRef::EMPTY)
        } else if is_worth_merging(pages) {
            self.merge(pages, false)
        } else if are_lists(pages, 2 * MOST_EDGES, |kind| kind.layout == Layout::Edges) {
            // An edge of the result is an edge of an odd number of pages.
            self.merge(pages, false);
            Shape::Edges(&self.list).into()
        } else {
            self.fold(Fold::Xor, pages)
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
        if are_lists(pages, WORTH_SORTING, |kind| {
            is_offsets(kind) && !kind.inverted
        }) {
            self.sort_words(pages);
            self.list.keep_by_count(|votes| match quorum {
                Quorum::Exactly(_) => votes == wanted,
                Quorum::AtLeast(_) => votes >= wanted,
            });
            return Shape::Offsets(&self.list).into();
        }
        self.tally(pages);
        let frame = Frame::reuse(&mut self.frame);
        self.tally.select(quorum, frame.make_mut());
        counted(frame)
    }

    /// Counts, for each bit, the pages that have it.
    pub fn tally(&mut self, pages: &[PageRef]) -> &Tally {
        self.tally.reset(pages.len());
        self.expanded.resize(Tally::BATCH, FrameBytes::ZEROS);
        for batch in pages.chunks(Tally::BATCH) {
            let frames = batch.iter().zip(&mut self.expanded).map(|(page, spare)| {
                page.as_frame().unwrap_or_else(|| {
                    page.read(0, &mut spare.0);
                    spare
                })
            });
            self.tally
                .add(&frames.collect::<ArrayVec<_, { Tally::BATCH }>>());
        }
        &self.tally
    }

    /// Of more than two pages, takes out two masked ones if they share few bits, and lists those.
    fn few_common(&mut self, pages: &mut Operands) -> Option<Vec<u16>> {
        let is_masked = |page: &PageRef| matches!(page.shape, Shape::Masked(_)) && !page.inverted;
        let first = pages.iter().position(is_masked)?;
        let last = pages.iter().rposition(is_masked)?;
        if first == last || pages.len() == 2 {
            return None;
        }
        let ones = self.fold(Fold::And, &[pages[first], pages[last]]).ones();
        if ones > WORTH_LISTING {
            return None;
        }
        self.list.extract(&self.frame.as_ref()?.0, false, ones);
        pages.remove(last);
        pages.remove(first);
        Some(self.list.to_vec())
    }

    /// Keeps the offsets that every page has. One page is probed at a time and without branches,
    /// so that its cache misses overlap.
    fn filter(&mut self, offsets: &[u16], pages: &[PageRef]) -> PageRef<'_> {
        let mut has_fetched = false;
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
            // Few survivors leave little to overlap within a page, so they overlap across pages.
            if !has_fetched && left.len() * (pages.len() - done) <= WORTH_FETCHING {
                has_fetched = true;
                pages[done..]
                    .iter()
                    .for_each(|page| page.prefetch_all(left));
            }
            match page.shape {
                Shape::Offsets(others) => self.list.sift(left, others, !page.inverted),
                Shape::Masked(_) if left.len() <= FEW_LOOKUPS => {
                    self.list.filter(left, |offset| page.get(offset))
                }
                Shape::Masked(_) | Shape::Dense { .. } => with_bytes(page.shape, |bytes| {
                    let keep = |offset: u16| bits::get(bytes, offset.into()) != page.inverted;
                    self.list.filter(left, keep);
                }),
                Shape::Edges(edges) if left.len() * 8 > edges.len() => {
                    lists::keep_within(left, edges, page.inverted, &mut self.list)
                }
                _ => self.list.filter(left, |offset| page.get(offset)),
            }
        }
        Shape::Offsets(&self.list).into()
    }

    /// The words of two or more lists: those in any, or those in an odd number.
    fn merge(&mut self, pages: &[PageRef], keep_common: bool) -> PageRef<'_> {
        match (pages.len(), ListKind::of(pages[0]), ListKind::of(pages[1])) {
            (2, Some((_, a)), Some((_, b))) => self.list.merge(a, b, keep_common),
            _ if keep_common => {
                self.sort_words(pages);
                self.list.drop_repeats();
            }
            _ => {
                self.sort_words(pages);
                self.list.keep_by_count(|votes| votes % 2 == 1);
            }
        }
        Shape::Offsets(&self.list).into()
    }

    /// Takes the words of lists that are worth sorting, with their repeats.
    fn sort_words(&mut self, pages: &[PageRef]) {
        let lists = pages.iter().filter_map(|&page| Some(ListKind::of(page)?.1));
        self.list.gather(lists, WORTH_SORTING);
        self.list.sort();
    }

    fn intersect_edges(&mut self, pages: &[PageRef]) -> PageRef<'_> {
        if let [a, b] = *pages {
            lists::intersect_edges(
                [
                    edges_of(a.shape, &mut self.previous),
                    edges_of(b.shape, &mut self.converted),
                ],
                [a.inverted, b.inverted],
                &mut self.list,
            );
            return PageRef::from(Shape::Edges(&self.list)).inverted_if(a.inverted && b.inverted);
        }
        // A bit is clear if it is in a clear run of any page.
        for page in pages {
            let edges = edges_of(page.shape, &mut self.converted);
            self.runs.add(edges, !page.inverted);
        }
        self.runs.unite(&mut self.list);
        !PageRef::from(Shape::Edges(&self.list))
    }

    /// Folds the dense pages, and paints the others on top.
    fn fold<'p>(&mut self, operator: Fold, mut pages: &[PageRef<'p>]) -> PageRef<'_> {
        let frame = Frame::reuse(&mut self.frame);
        let bytes = frame.make_mut();
        let dense: SmallVec<[_; 32]> = pages.iter().copied().filter_map(as_source).collect();
        if dense.len() == pages.len() {
            let marked = kernels::fold(operator, &dense, bytes) as u32;
            return Shape::Dense { frame, marked }.into();
        }
        match operator {
            _ if !dense.is_empty() => _ = kernels::fold(operator, &dense, bytes),
            _ if matches!(pages[0].shape, Shape::Masked(_)) => {
                pages[0].read(0, &mut bytes.0);
                pages = &pages[1..];
            }
            Fold::And => bytes.0.fill(u8::MAX),
            Fold::Or | Fold::Xor => bytes.0.fill(0),
        }
        let is_and = matches!(operator, Fold::And);
        let listed = |page: &PageRef<'p>| page.inverted_if(is_and).as_offsets();
        let mut lists: SmallVec<[_; 32]> = pages.iter().filter_map(listed).collect();
        let is_marked = !matches!(operator, Fold::Xor)
            && lists.iter().map(|list| list.len()).sum::<usize>() >= WORTH_MARKING;
        if is_marked && is_and {
            self.marks
                .get_or_insert_default()
                .unite(&mut lists, bytes, |bits, mask| bits & !mask);
        } else if is_marked {
            self.marks
                .get_or_insert_default()
                .unite(&mut lists, bytes, |bits, mask| bits | mask);
        }
        let is_done = |page: &PageRef<'p>| {
            as_source(*page).is_some() || (is_marked && listed(page).is_some())
        };
        for &page in pages.iter().filter(|page| !is_done(page)) {
            match operator {
                _ if let Shape::Masked(masked) = page.shape => {
                    masked.fold(operator, page.inverted, bytes)
                }
                Fold::And => paint(bytes, !page, |bits, mask| bits & !mask),
                Fold::Or => paint(bytes, page, |bits, mask| bits | mask),
                Fold::Xor => paint(bytes, page, |bits, mask| bits ^ mask),
            }
        }
        counted(frame)
    }
}

fn counted(frame: &Frame) -> PageRef<'_> {
    Shape::Dense {
        frame,
        marked: kernels::count(&frame.0) as u32,
    }
    .into()
}

/// Applies the set bits of a page that is neither dense nor masked to a frame.
#[inline(always)]
fn paint(frame: &mut FrameBytes, page: PageRef, apply: impl Fn(u32, u32) -> u32 + Copy) {
    let apply_byte = move |byte: u8, mask: u8| apply(byte.into(), mask.into()) as u8;
    match page.shape {
        Shape::Offsets(offsets) if !page.inverted => {
            kernels::paint_offsets(&mut frame.0, offsets, apply)
        }
        Shape::Edges(edges) if !page.inverted => {
            marked_runs(edges).for_each(|run| bits::paint(&mut frame.0, run, apply_byte))
        }
        Shape::Edges([first, later @ ..]) => {
            let before = (*first > 0).then_some(0..usize::from(*first));
            for run in before.into_iter().chain(marked_runs(later)) {
                bits::paint(&mut frame.0, run, apply_byte);
            }
        }
        Shape::Bytes(bytes) => {
            let flip = if page.inverted { u8::MAX } else { 0 };
            let (head, tail) = frame.0.split_at_mut(bytes.len());
            for (stored, byte) in head.iter_mut().zip(bytes) {
                *stored = apply_byte(*stored, byte ^ flip);
            }
            if page.inverted {
                tail.iter_mut()
                    .for_each(|stored| *stored = apply_byte(*stored, flip));
            }
        }
        _ => page
            .runs(0)
            .for_each(|run| bits::paint(&mut frame.0, run, apply_byte)),
    }
}
