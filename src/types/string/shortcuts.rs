//! Which pages can be combined as they are stored, and are sooner combined so than in a frame.

use super::compact::{BOUNDS, MOST_EDGES};
use super::owned_page::{Layout, ListKind};
use super::page::{PAGE_BITS, PageRef, Shape};
use super::painting;

/// Up to this many lists, merging one after another costs less than sorting them all.
pub const FEW_LISTS: usize = 4;
/// Up to this many offsets, masking a list costs less than expanding and packing the page that it meets.
const WORTH_MASKING: usize = 128;

/// Whether every page is a list of the given kind, with at most so many words in all.
#[inline]
pub fn are_lists(pages: &[PageRef], most: usize, accepts: impl Fn(ListKind) -> bool) -> bool {
    let words = |&page| match ListKind::of(page) {
        Some((kind, list)) if accepts(kind) => Some(list.len()),
        _ => None,
    };
    let total: Option<usize> = pages.iter().map(words).sum();
    total.is_some_and(|total| total <= most)
}

/// Whether they are frames with set bits and clear ones, for which there is no way around folding.
#[inline]
pub fn are_dense(pages: &[PageRef]) -> bool {
    let is_dense = |page: &PageRef| match page.shape {
        Shape::Dense { marked, .. } => (1..PAGE_BITS as u32).contains(&marked),
        _ => false,
    };
    pages.len() > 1 && pages.iter().all(is_dense)
}

pub fn is_offsets(kind: ListKind) -> bool {
    kind.layout == Layout::Offsets
}

/// With more offsets, the result is unlikely to stay a list of them.
#[inline]
pub fn is_worth_merging(pages: &[PageRef]) -> bool {
    are_lists(pages, BOUNDS.most_computed_offsets * 17 / 16, is_offsets)
}

/// The edges of one of two pages and the offsets of the other, if the result is likely to stay a list.
#[inline]
pub fn as_runs_and_bits<'a>(pages: &[PageRef<'a>]) -> Option<(&'a [u16], &'a [u16])> {
    let [a, b] = pages else { return None };
    match (a.shape, b.shape) {
        (Shape::Edges(edges), Shape::Offsets(offsets))
        | (Shape::Offsets(offsets), Shape::Edges(edges)) => {
            (edges.len() + 2 * offsets.len() <= MOST_EDGES).then_some((edges, offsets))
        }
        _ => None,
    }
}

/// Whether they are a few masked pages or short lists of offsets, whose result is unlikely to be dense.
/// With `narrows`, that has no more marks than the first.
#[inline]
pub fn is_worth_pairing(pages: &[PageRef], narrows: bool) -> bool {
    let marked = |page: &PageRef| match page.shape {
        Shape::Masked(masked) => Some(masked.marked()),
        Shape::Offsets(offsets) if offsets.len() <= WORTH_MASKING => Some(offsets.len()),
        _ => None,
    };
    let total: Option<usize> = pages.iter().take(FEW_LISTS).map(marked).sum();
    pages.len() <= FEW_LISTS && total.is_some_and(|total| narrows || total < BOUNDS.least_dense)
}

/// Whether some have edges, the others have few offsets, and the union of their gaps is likely to have few
/// runs at every step. The more that the gaps cover, the more of them join. But many short ones are sooner
/// painted.
pub fn is_worth_uniting(pages: &[PageRef]) -> bool {
    let most = MOST_EDGES / 2;
    let runs = |page: &PageRef| match page.shape {
        Shape::Edges(edges) => Some(edges.len() / 2),
        Shape::Offsets(offsets) if offsets.len() <= most => Some(offsets.len()),
        _ => None,
    };
    let has_edges = |page: &PageRef| matches!(page.shape, Shape::Edges(_));
    let has_short_gaps = |page: &PageRef| match page.shape {
        Shape::Edges(edges) => painting::has_short_runs(edges, !page.inverted),
        _ => true,
    };
    let covered = || pages.iter().map(|&page| (!page).ones()).sum::<usize>();
    let total: Option<usize> = pages.iter().map(runs).sum();
    match total.filter(|_| pages.iter().any(has_edges)) {
        None => false,
        Some(runs) if runs <= most => true,
        Some(runs) if runs > most * 3 / 2 && pages.iter().all(has_short_gaps) => false,
        Some(runs) => runs <= most + 3 * most * covered() / PAGE_BITS,
    }
}
