//! Looking up a list of offsets in pages of any shape, and when that pays.

use super::compact::with_bytes;
use super::page::{PAGE_BITS, PageRef, Shape};
use super::{bits, listed};
use crate::system::has_wide_vectors;
use crate::types::offsets::OffsetBuffer;

/// So many lookups cost as much as folding a page does, unless that is masked.
pub const LOOKUPS_OF_A_FOLD: usize = 56;
const MASKED_LOOKUPS_OF_A_FOLD: usize = 6;
/// Up to this many offsets, looking each up in a masked page costs less than expanding that.
const FEW_LOOKUPS: usize = 48;
/// Narrow vectors pass this many words of a list in the time of one search.
const NARROW_WORDS_OF_A_LOOKUP: usize = 8;
/// And this many in the time that it takes to prepare a frame and count its bits.
const NARROW_WORDS_OF_A_FRAME: usize = 800;
/// Up to this many bits of a masked page are listed, to be looked up in others.
pub const WORTH_LISTING: usize = 900;

/// Whether so many offsets are sooner looked up one by one, where the page lies.
#[inline]
fn is_searched(shape: Shape, offsets: usize) -> bool {
    match shape {
        Shape::Offsets(list) | Shape::Edges(list) if !has_wide_vectors() => {
            offsets * NARROW_WORDS_OF_A_LOOKUP < list.len()
        }
        Shape::Offsets(list) | Shape::Edges(list) => listed::is_searched(list, offsets),
        Shape::Masked(_) => offsets <= FEW_LOOKUPS,
        Shape::Bytes(_) => true,
        Shape::Dense { .. } => false,
    }
}

/// Leaves in `kept` those of the offsets that a page has.
#[inline]
pub fn keep_common(offsets: &[u16], page: PageRef, kept: &mut OffsetBuffer) {
    match page.shape {
        shape if is_searched(shape, offsets.len()) => {
            kept.filter(offsets, |offset| page.get(offset))
        }
        Shape::Offsets(others) => kept.sift(offsets, others, !page.inverted),
        Shape::Edges(edges) => kept.keep_within(offsets, edges, page.inverted),
        _ => with_bytes(page.shape, |bytes| {
            let has = |offset: u16| bits::get(bytes, offset.into()) != page.inverted;
            kept.filter(offsets, has);
        }),
    }
}

/// How a list has fared so far, on its way through some pages.
#[derive(Default)]
pub struct Survival {
    /// The share of it that the latest page had.
    share: f32,
}

impl Survival {
    #[inline]
    pub fn note(&mut self, before: usize, after: usize) {
        self.share = after as f32 / before as f32;
    }

    /// Whether it is quicker to fold the `pages` that are left, and look up `offsets` once in the result. So
    /// it is if many offsets are likely to get halfway through them. The density of the `next` page does not
    /// tell that alone, since regular users are in every day.
    #[inline]
    pub fn is_worth_folding(&self, offsets: usize, next: PageRef, pages: usize) -> bool {
        let many = match next.shape {
            // Few are lost to each such page, and all of them would be passed over again for the next.
            Shape::Offsets(gaps) if next.inverted && !has_wide_vectors() => {
                let passed = (offsets + gaps.len()) * pages;
                // Painting or looking up an offset takes a third longer than passing it.
                return passed > (offsets + gaps.len() * pages) * 4 / 3 + NARROW_WORDS_OF_A_FRAME;
            }
            Shape::Offsets(_) | Shape::Edges(_) => return false,
            Shape::Masked(_) => MASKED_LOOKUPS_OF_A_FOLD,
            _ => LOOKUPS_OF_A_FOLD,
        };
        pages > 2 && offsets > many && {
            let share = self.share.max(next.ones() as f32 / PAGE_BITS as f32);
            offsets as f32 * share.powi(pages as i32 / 2) > many as f32
        }
    }
}
