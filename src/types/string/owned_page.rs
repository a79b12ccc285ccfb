//! A page with storage of its own, and the changes that can be made to one.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::compact::{BOUNDS, Compactor, MOST_EDGES, count_edges};
use super::listed::{self, indices};
use super::masked::{self, Masked};
use super::page::{PAGE_BITS, PAGE_BYTES, PageRef, Shape};
use super::{Words, bits, edges, kernels};
use crate::memory::{Frame, prefetch_all};
use crate::types::offsets::OffsetBuffer;

/// A list is looked at again whenever it has grown by this much.
const REVIEW_STEP: usize = 16;
/// A masked page is looked at halfway between these steps, so one that shrinks does not flap.
const MASKED_REVIEW_STEP: usize = 128;
/// A dense page stays so for at least this many changed bits, which keeps it from flapping.
const LEAST_SLACK: u16 = 128;
/// The bits of so many bytes are listed one by one, which takes no allocation.
const SHORT_WRITE: usize = 64;

/// What a list of 16-bit words is.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Offsets,
    Edges,
    Masked,
}

#[derive(Clone, Copy)]
pub struct ListKind {
    pub layout: Layout,
    pub inverted: bool,
}

impl ListKind {
    /// A page's list, if it is one.
    #[inline(always)]
    pub fn of(page: PageRef<'_>) -> Option<(Self, &[u16])> {
        let (layout, list) = match page.shape {
            Shape::Offsets(list) => (Layout::Offsets, list),
            Shape::Edges(list) => (Layout::Edges, list),
            Shape::Masked(Masked(list)) => (Layout::Masked, list),
            Shape::Dense { .. } | Shape::Bytes(_) => return None,
        };
        let inverted = page.inverted;
        Some((Self { layout, inverted }, list))
    }

    #[inline(always)]
    pub fn view(self, list: &[u16]) -> PageRef<'_> {
        let shape = match self.layout {
            Layout::Offsets => Shape::Offsets(list),
            Layout::Edges => Shape::Edges(list),
            Layout::Masked => Shape::Masked(Masked(list)),
        };
        PageRef {
            shape,
            inverted: self.inverted,
        }
    }

    /// Inverts the bits of `mask` in one word of the page that is `range` of `words`.
    #[inline]
    pub fn flip(self, words: &mut Words, range: Range<usize>, word: usize, mask: u64) -> Edited {
        let (len, marks) = match self.layout {
            Layout::Offsets => listed::toggle_offsets(words, range.clone(), word, mask),
            Layout::Edges => listed::toggle_edges(words, range.clone(), word, mask),
            Layout::Masked => {
                return self.edit_masked(words, range, |words, range| {
                    masked::toggle(words, range, word, mask)
                });
            }
        };
        let change = change_by_flip(marks, mask);
        Edited {
            len,
            change: if self.inverted { -change } else { change },
            needs_review: self.needs_review(range.len(), len),
        }
    }

    /// Overwrites some bytes of a page, unless that would take longer than rebuilding it.
    fn try_splice(self, words: &mut Words, start: usize, bytes: &[u8]) -> Option<Edited> {
        match self.layout {
            Layout::Offsets => self.try_splice_offsets(words, start, bytes),
            Layout::Edges => self.try_splice_edges(words, start, bytes),
            Layout::Masked => self.try_splice_masked(words, start, bytes),
        }
    }

    fn count_marks(self, bytes: &[u8]) -> usize {
        let ones = kernels::count(bytes) as usize;
        if self.inverted {
            8 * bytes.len() - ones
        } else {
            ones
        }
    }

    fn try_splice_masked(self, words: &mut Words, start: usize, bytes: &[u8]) -> Option<Edited> {
        if self.count_marks(bytes) > masked::MOST_WRITTEN {
            return None;
        }
        let blank = if self.inverted { u8::MAX } else { 0 };
        let mut edited = self.edit_masked(words, 0..words.len(), |words, range| {
            masked::write(words, range, start, bytes, blank)
        });
        // A long write may have brought runs, whatever has become of the count.
        edited.needs_review |= bytes.len() >= MASKED_REVIEW_STEP;
        Some(edited)
    }

    fn try_splice_offsets(self, words: &mut Words, start: usize, bytes: &[u8]) -> Option<Edited> {
        let mut few = ArrayVec::<u16, { 8 * SHORT_WRITE }>::new();
        let mut many = OffsetBuffer::default();
        let offsets: &[u16] = if bytes.len() <= SHORT_WRITE {
            let places = bits::offsets(bytes, !self.inverted, 0);
            few.extend(places.map(|place| (start * 8 + place) as u16));
            &few
        } else {
            let marks = self.count_marks(bytes);
            if marks > BOUNDS.most_offsets {
                return None;
            }
            many.extract_part(start, bytes, self.inverted, marks);
            &many
        };
        let before = words.len();
        let old = indices(words, start * 8..(start + bytes.len()) * 8);
        let is_much = old.len().max(offsets.len()) >= REVIEW_STEP;
        words.splice(old, offsets);
        words.trim();
        let change = words.len() as i32 - before as i32;
        Some(Edited {
            len: words.len(),
            change: if self.inverted { -change } else { change },
            needs_review: is_much || self.needs_review(before, words.len()),
        })
    }

    fn try_splice_edges(self, words: &mut Words, start: usize, bytes: &[u8]) -> Option<Edited> {
        let range = start * 8..(start + bytes.len()) * 8;
        // Those from here on will be counted or moved.
        let first = listed::likely_places(words, range.start).start;
        prefetch_all(bytemuck::cast_slice(&words[first..]));
        let old = indices(words, range.start..range.end + 1);
        let is_set_after = |edges: usize| (edges % 2 == 1) != self.inverted;
        let neighbours = [old.start, old.end].map(is_set_after);
        let edges = edges::try_list_part(start, bytes, neighbours, old.len())?;
        let change = kernels::count(bytes) as i32 - self.view(words).count(range) as i32;
        let before = words.len();
        let is_much = old.len().max(edges.len()) >= REVIEW_STEP;
        words.splice(old, &edges);
        words.trim();
        Some(Edited {
            len: words.len(),
            change,
            needs_review: is_much || self.needs_review(before, words.len()),
        })
    }

    /// Whether another shape may have become better for a list of offsets or edges, by its lengths.
    #[inline]
    fn needs_review(self, before: usize, len: usize) -> bool {
        let is_edges = self.layout == Layout::Edges;
        let most = if is_edges {
            MOST_EDGES
        } else {
            BOUNDS.most_offsets
        };
        len / REVIEW_STEP > before / REVIEW_STEP || len > most || len <= usize::from(is_edges)
    }

    /// `edit` returns the page's new length.
    #[inline]
    fn edit_masked(
        self,
        words: &mut Words,
        range: Range<usize>,
        edit: impl FnOnce(&mut Words, Range<usize>) -> usize,
    ) -> Edited {
        let before = Masked(&words[range.clone()]).marked();
        let len = edit(words, range.clone());
        let marked = Masked(&words[range.start..][..len]).marked();
        let change = marked as i32 - before as i32;
        let step = |marked: usize| (marked + MASKED_REVIEW_STEP / 2) / MASKED_REVIEW_STEP;
        Edited {
            len,
            change: if self.inverted { -change } else { change },
            needs_review: marked >= BOUNDS.least_dense || step(marked) != step(before),
        }
    }
}

pub struct Edited {
    /// Of the list.
    pub len: usize,
    /// In the count of set bits.
    pub change: i32,
    /// Whether another shape may have become better.
    pub needs_review: bool,
}

/// In the count of a word's marks, once those of `mask` are inverted.
#[inline(always)]
fn change_by_flip(marks: u64, mask: u64) -> i32 {
    mask.count_ones() as i32 - 2 * (marks & mask).count_ones() as i32
}

#[derive(Clone)]
pub enum Page {
    List {
        kind: ListKind,
        words: Words,
    },
    Dense {
        inverted: bool,
        /// No other shape can be better before this many bits have changed.
        slack: u16,
        marked: u32,
        frame: Frame,
    },
}

impl From<PageRef<'_>> for Page {
    /// Keeps the shape, and shares a frame.
    #[inline]
    fn from(page: PageRef) -> Self {
        match (ListKind::of(page), page.shape) {
            (Some((kind, list)), _) => Self::List {
                kind,
                words: list.into(),
            },
            (_, Shape::Dense { frame, marked }) => Self::Dense {
                inverted: page.inverted,
                slack: LEAST_SLACK,
                marked,
                frame: frame.clone(),
            },
            _ => Self::compacted(page),
        }
    }
}

impl Page {
    fn compacted(page: PageRef) -> Self {
        Compactor::default().compact(page).into()
    }

    /// What takes the place of an edited page, if that is empty or has not its best shape.
    pub fn reshaped(page: PageRef) -> Option<Self> {
        let mut compactor = Compactor::default();
        let best = compactor.compact(page);
        let differs = std::mem::discriminant(&best.shape) != std::mem::discriminant(&page.shape);
        (differs || best.is_empty()).then(|| best.into())
    }

    #[inline(always)]
    pub fn view(&self) -> PageRef<'_> {
        match *self {
            Self::List { kind, ref words } => kind.view(words),
            Self::Dense {
                inverted,
                marked,
                ref frame,
                ..
            } => PageRef {
                shape: Shape::Dense { frame, marked },
                inverted,
            },
        }
    }

    pub fn invert(&mut self) {
        let (Self::List {
            kind: ListKind { inverted, .. },
            ..
        }
        | Self::Dense { inverted, .. }) = self;
        *inverted = !*inverted;
    }

    #[inline(always)]
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::List { words, .. } => words.heap_bytes(),
            Self::Dense { .. } => PAGE_BYTES,
        }
    }

    /// Inverts the bits of `mask` in one word, if that is all there is to do. Returns the change
    /// in the count of set bits.
    #[inline(always)]
    pub fn try_flip_in_frame(&mut self, word: usize, mask: u64) -> Option<i32> {
        let Self::Dense {
            inverted,
            slack,
            marked,
            frame,
        } = self
        else {
            return None;
        };
        *slack = slack.checked_sub(mask.count_ones() as u16)?;
        let bytes = &mut frame.make_mut().0;
        let change = change_by_flip(bits::word(bytes, word), mask);
        bits::flip(bytes, word, mask);
        *marked = marked.wrapping_add_signed(change);
        Some(if *inverted { -change } else { change })
    }

    /// Inverts the bits of `mask` in one word, and returns the change in the count of set bits.
    pub fn flip(&mut self, word: usize, mask: u64) -> i32 {
        let Self::List { kind, words } = self else {
            let flipped = self.view().word(word, u64::MAX) ^ mask;
            return self.write(word * 8, &flipped.to_be_bytes());
        };
        let edited = kind.flip(words, 0..words.len(), word, mask);
        self.after_edit(edited)
    }

    #[inline]
    fn after_edit(&mut self, edited: Edited) -> i32 {
        if edited.needs_review {
            self.review();
        }
        edited.change
    }

    /// Overwrites the bytes from byte `start` on, and returns the change in the count of set bits.
    pub fn write(&mut self, start: usize, bytes: &[u8]) -> i32 {
        if let Self::List { kind, words } = self
            && bytes.len() < PAGE_BYTES
            && let Some(edited) = kind.try_splice(words, start, bytes)
        {
            return self.after_edit(edited);
        }
        let range = start * 8..(start + bytes.len()) * 8;
        let change = kernels::count(bytes) as i32 - self.view().count(range.clone()) as i32;
        match self {
            _ if bytes.len() == PAGE_BYTES => *self = Self::compacted(Shape::Bytes(bytes).into()),
            Self::Dense {
                inverted,
                slack,
                marked,
                frame,
            } => {
                let target = &mut frame.make_mut().0[start..][..bytes.len()];
                let flip = if *inverted { u8::MAX } else { 0 };
                for (stored, byte) in target.iter_mut().zip(bytes) {
                    *stored = byte ^ flip;
                }
                *marked = marked.wrapping_add_signed(if *inverted { -change } else { change });
                match slack.checked_sub(range.len() as u16) {
                    Some(left) => *slack = left,
                    None => self.review(),
                }
            }
            Self::List { .. } => {
                let mut whole = [0; PAGE_BYTES];
                self.view().read(0, &mut whole);
                whole[start..][..bytes.len()].copy_from_slice(bytes);
                *self = Self::compacted(Shape::Bytes(&whole).into());
            }
        }
        change
    }

    /// Takes the best shape.
    #[cold]
    fn review(&mut self) {
        if let Some(reshaped) = Self::reshaped(self.view()) {
            *self = reshaped;
        }
        if let Self::Dense {
            slack,
            marked,
            frame,
            ..
        } = self
        {
            let listed = (*marked as usize).min(PAGE_BITS - *marked as usize);
            let edges = count_edges(Shape::Bytes(&frame.0), 8 * MOST_EDGES);
            let distance = (listed - BOUNDS.least_dense).min((edges - MOST_EDGES) / 2);
            *slack = LEAST_SLACK.max(distance as u16);
        }
    }
}
