//! Combining pages of any shape in a frame.

use smallvec::SmallVec;

use super::bits;
use super::compact::BOUNDS;
use super::kernels::{self, Fold, SOURCES_PER_PASS, Source};
use super::marking::{self, Marks};
use super::masked::{self, Masked, Start};
use super::page::{PageRef, Shape};
use super::painting;
use crate::memory::{Frame, FrameBytes};
use crate::types::offsets::OffsetBuffer;

/// After so many pages have been painted, it looks whether later ones can still change anything.
const PAINTED_BETWEEN_COUNTS: usize = 6;

/// Scratch space that lasts from page to page. It also holds the latest result.
#[derive(Default)]
pub struct Folder {
    frame: Option<Frame>,
    marks: Option<Marks>,
    packed: OffsetBuffer,
    /// Whether the latest result of dense pages had too few bits to stay dense.
    was_sparse: bool,
    pub fate: Fate,
}

/// What becomes of the results.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fate {
    /// They are counted, or combined again.
    #[default]
    Read,
    Stored,
    /// They are stored, and will have left the cache before they are read.
    StoredPastCache,
}

#[inline]
pub fn as_source<'a>(page: &PageRef<'a>) -> Option<Source<'a>> {
    match page.shape {
        Shape::Dense { frame, .. } => Some((&frame.0, page.inverted)),
        Shape::Bytes(bytes) => Some((bytes.first_chunk()?, page.inverted)),
        _ => None,
    }
}

#[inline]
pub fn as_masked<'a>(page: &PageRef<'a>) -> Option<(Masked<'a>, bool)> {
    match page.shape {
        Shape::Masked(masked) => Some((masked, page.inverted)),
        _ => None,
    }
}

/// Pages by the way in which they are folded.
#[derive(Default)]
struct Kinds<'p> {
    dense: SmallVec<[Source<'p>; 32]>,
    /// The plain ones, and then the inverted ones.
    masked: [SmallVec<[Masked<'p>; 32]>; 2],
    painted: SmallVec<[PageRef<'p>; 32]>,
}

impl<'p> Kinds<'p> {
    #[inline(always)]
    fn push(&mut self, page: &PageRef<'p>) {
        if let Some(source) = as_source(page) {
            self.dense.push(source);
        } else if let Some((masked, inverted)) = as_masked(page) {
            self.masked[usize::from(inverted)].push(masked);
        } else {
            self.painted.push(*page);
        }
    }

    /// The one masked page beside some dense ones, and whether it is inverted.
    #[inline]
    fn lone_masked(&self) -> Option<(Masked<'p>, bool)> {
        match self.masked.each_ref().map(|pages| &pages[..]) {
            _ if self.dense.is_empty() || !self.painted.is_empty() => None,
            [&[only], []] => Some((only, false)),
            [[], &[only]] => Some((only, true)),
            _ => None,
        }
    }
}

impl Folder {
    /// The page that `write` leaves in a frame, all of which it overwrites.
    pub fn fill(&mut self, write: impl FnOnce(&mut FrameBytes)) -> PageRef<'_> {
        let frame = Frame::reuse(&mut self.frame);
        write(frame.make_mut());
        counted(frame)
    }

    pub fn fold(&mut self, operator: Fold, pages: &[PageRef]) -> PageRef<'_> {
        let mut kinds = Kinds::default();
        pages.iter().for_each(|page| kinds.push(page));
        let dense = &kinds.dense[..];
        if let (Fold::And, &[a, b]) = (operator, dense)
            && self.is_worth_packing(pages)
        {
            let masked = Masked::pack_common([a, b], &mut self.packed);
            self.was_sparse = BOUNDS.is_sparse(masked.marked());
            return Shape::Masked(masked).into();
        }
        let lone_masked = kinds.lone_masked();
        if let (Fold::And, Some((masked, false))) = (operator, lone_masked) {
            return self.keep_within(masked, dense);
        }
        // If the latest result stayed dense and was kept, this one is likely to be.
        let streams = self.fate == Fate::StoredPastCache
            && pages.len() <= SOURCES_PER_PASS
            && self.frame.as_ref().is_some_and(|frame| !frame.is_unique());
        let frame = Frame::reuse(&mut self.frame);
        let bytes = frame.make_mut();
        if dense.len() == pages.len() {
            let fold = if streams {
                kernels::fold_past_cache
            } else {
                kernels::fold
            };
            let marked = fold(operator, dense, bytes) as u32;
            self.was_sparse = BOUNDS.is_sparse(marked as usize);
            return Shape::Dense { frame, marked }.into();
        }
        let marked = match (lone_masked, dense) {
            (Some((masked, inverted)), &[only]) => {
                masked.fold_with(inverted, operator, only, bytes)
            }
            _ => fold_mixed(operator, &mut kinds, &mut self.marks, bytes),
        } as u32;
        Shape::Dense { frame, marked }.into()
    }

    /// The marks that all of one or more dense pages have.
    fn keep_within(&mut self, masked: Masked, dense: &[Source]) -> PageRef<'_> {
        let common = if let &[only] = dense {
            only
        } else {
            let frame = Frame::reuse(&mut self.frame);
            kernels::fold(Fold::And, dense, frame.make_mut());
            (&frame.0, false)
        };
        Shape::Masked(masked.within(common, &mut self.packed)).into()
    }

    /// Whether the intersection of these is likely to be packed anyway, and cannot be full.
    fn is_worth_packing(&self, pages: &[PageRef]) -> bool {
        let has_gaps = |page: &PageRef| match page.shape {
            Shape::Dense { .. } => !page.is_full(),
            _ => page.word(0, u64::MAX) != u64::MAX,
        };
        self.was_sparse && self.fate != Fate::Read && pages.len() == 2 && pages.iter().any(has_gaps)
    }
}

/// Folds pages of any shapes, and counts the set bits of the result.
fn fold_mixed(
    operator: Fold,
    kinds: &mut Kinds,
    marks: &mut Option<Marks>,
    frame: &mut FrameBytes,
) -> usize {
    let Kinds {
        dense,
        masked: [plain, inverted],
        painted,
    } = kinds;
    let has_runs = |page: &PageRef| matches!(page.shape, Shape::Edges(_));
    let mut start = Start::Frame;
    if !dense.is_empty() {
        kernels::fold(operator, dense, frame);
    } else if let Some(first) = painted.iter().position(has_runs) {
        // Expanding runs costs less than painting them on other bits.
        painted.swap_remove(first).read(0, &mut frame.0);
    } else if painted.is_empty() {
        start = Start::Bytes(operator.neutral_byte());
    } else {
        frame.0.fill(operator.neutral_byte());
    }
    if !painted.is_empty() {
        paint_all(operator, painted, marks, frame);
    }
    let ones = masked::fold(operator, plain, false, &mut start, frame);
    masked::fold(operator, inverted, true, &mut start, frame)
        .or(ones)
        .unwrap_or_else(|| kernels::count(&frame.0) as usize)
}

/// Folds in pages that are neither dense nor masked.
fn paint_all<'p>(
    operator: Fold,
    pages: &[PageRef<'p>],
    marks: &mut Option<Marks>,
    frame: &mut FrameBytes,
) {
    let is_and = matches!(operator, Fold::And);
    let listed = |page: &PageRef<'p>| page.inverted_if(is_and).as_offsets();
    let lists = pages.iter().filter_map(listed);
    let is_marked = !matches!(operator, Fold::Xor)
        && lists.clone().map(<[u16]>::len).sum::<usize>() >= Marks::least_offsets();
    if is_marked {
        let mut lists: SmallVec<[_; 32]> = lists.collect();
        let marks = marks.get_or_insert_default();
        if is_and {
            marks.unite(&mut lists, frame, |bits, mask| bits & !mask);
        } else {
            marks.unite(&mut lists, frame, |bits, mask| bits | mask);
        }
    }
    let runs = |page: &PageRef<'p>| match (operator, page.shape) {
        (Fold::Xor, Shape::Edges(edges)) if !page.inverted => Some(edges),
        _ => None,
    };
    let are_runs_joined = pages.iter().filter_map(runs).nth(1).is_some();
    if are_runs_joined {
        let lists = pages.iter().filter_map(runs);
        painting::paint_odd(lists, false, &mut frame.0, |bits, mask| bits ^ mask);
    }
    let is_done = |page: &PageRef<'p>| {
        (is_marked && listed(page).is_some()) || (are_runs_joined && runs(page).is_some())
    };
    for (done, &page) in pages.iter().filter(|page| !is_done(page)).enumerate() {
        if done > 0
            && done % PAINTED_BETWEEN_COUNTS == 0
            && operator.is_settled(kernels::count(&frame.0) as usize)
        {
            break;
        }
        match operator {
            Fold::And => paint(frame, !page, |bits, mask| bits & !mask),
            Fold::Or => paint(frame, page, |bits, mask| bits | mask),
            Fold::Xor => paint(frame, page, |bits, mask| bits ^ mask),
        }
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
fn paint(frame: &mut FrameBytes, page: PageRef, apply: impl Fn(u64, u64) -> u64) {
    let apply_to_byte = |byte: u8, mask: u8| apply(byte.into(), mask.into()) as u8;
    match page.shape {
        Shape::Offsets(offsets) if !page.inverted => {
            marking::paint_offsets(&mut frame.0, offsets, apply_to_byte)
        }
        Shape::Edges(edges) => painting::paint(edges, page.inverted, &mut frame.0, apply),
        Shape::Bytes(bytes) => {
            let flip = if page.inverted { u8::MAX } else { 0 };
            let (head, tail) = frame.0.split_at_mut(bytes.len());
            for (stored, byte) in head.iter_mut().zip(bytes) {
                *stored = apply_to_byte(*stored, byte ^ flip);
            }
            if page.inverted {
                tail.iter_mut()
                    .for_each(|stored| *stored = apply_to_byte(*stored, flip));
            }
        }
        _ => page
            .runs(0)
            .for_each(|run| bits::paint(&mut frame.0, run, apply_to_byte)),
    }
}
