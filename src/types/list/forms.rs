//! A list in either of its forms.

use std::ops::Range;

use triomphe::Arc;

use super::chunk::{self, Chunk, ChunkBuilder, MOST_ELEMENTS};
use super::chunked::{Chunked, SHORT_CHUNK, chunk_bytes};
use crate::config::Packing;
use crate::types::{Element, Form, View};

pub type List = Form<Chunked>;
pub type ListRef<'a> = View<'a, Chunked>;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Left,
    Right,
}

impl Side {
    /// The indexes of up to `count` elements on this side of a list of `len`.
    #[inline]
    pub fn indexes(self, count: usize, len: usize) -> Range<usize> {
        match self {
            Self::Left => 0..count.min(len),
            Self::Right => len.saturating_sub(count)..len,
        }
    }
}

/// The most elements, and the most bytes, that Redis would keep in one listpack.
#[inline]
fn packed_limits(packing: Packing) -> (usize, usize) {
    match packing.list_size {
        most @ 0.. => ((most as usize).clamp(1, MOST_ELEMENTS), 8192),
        level => (MOST_ELEMENTS, 2048 << level.unsigned_abs().min(5)),
    }
}

#[inline]
fn packs(len: usize, bytes: usize, packing: Packing) -> bool {
    let (most_elements, most_bytes) = packed_limits(packing);
    len <= most_elements && bytes <= most_bytes
}

/// Makes a list from the front to the back.
pub struct ListBuilder {
    /// Once it is too long to be packed, all but its last chunk.
    earlier: Option<Chunked>,
    last: ChunkBuilder,
    /// The most elements and bytes of the last chunk.
    limits: (usize, usize),
}

impl ListBuilder {
    pub fn new(packing: Packing) -> Self {
        Self {
            earlier: None,
            last: ChunkBuilder::with_capacity(2 * SHORT_CHUNK),
            limits: packed_limits(packing),
        }
    }

    #[inline(always)]
    pub fn push(&mut self, element: Element) {
        self.last.push(element);
        let chunk = self.last.chunk();
        let (most_elements, most_bytes) = self.limits;
        let bytes = match self.earlier {
            None => chunk.listpack_bytes(),
            Some(_) => chunk.bytes(),
        };
        if chunk.len() > most_elements || bytes > most_bytes {
            self.start_chunk();
        }
    }

    #[cold]
    fn start_chunk(&mut self) {
        let chunk = self.last.chunk();
        self.limits = (
            MOST_ELEMENTS,
            chunk_bytes(chunk.listpack_bytes() / chunk.len()),
        );
        let full = self.last.take_all_but_last();
        match &mut self.earlier {
            Some(list) => list.push_chunk(full),
            None => self.earlier = Some(Chunked::of_packed(Chunk::new(&full))),
        }
    }

    pub fn finish(self) -> List {
        let last = self.last.chunk().to_bytes();
        let Some(mut list) = self.earlier else {
            return List::Packed(last);
        };
        list.push_chunk(last);
        List::large(list)
    }
}

impl List {
    #[inline]
    pub fn insert(&mut self, index: usize, element: Element, packing: Packing) {
        if let Element::Text(text) = element
            && text.len() > chunk_bytes(text.len())
            && !packs(1, text.len(), packing)
        {
            return self.edit_chunks(|list| list.insert_chunk(index, chunk::lone(element)));
        }
        let encoded = element.encode();
        if let Self::Packed(bytes) = self {
            let chunk = Chunk::new(bytes);
            if packs(
                chunk.len() + 1,
                chunk.listpack_bytes() + encoded.len(),
                packing,
            ) {
                return chunk::insert(bytes, index, encoded);
            }
        }
        self.edit_chunks(|list| list.insert(index, encoded));
    }

    /// Takes the large form, and changes that.
    #[inline(always)]
    fn edit_chunks(&mut self, edit: impl FnOnce(&mut Chunked)) {
        if let Self::Packed(bytes) = self {
            *self = Self::large(Chunked::of_packed(Chunk::new(bytes)));
        }
        if let Self::Large(list) = self {
            edit(Arc::make_mut(list));
        }
    }

    #[inline]
    pub fn push(&mut self, side: Side, element: Element, packing: Packing) {
        self.insert(
            if side == Side::Left {
                0
            } else {
                self.view().len()
            },
            element,
            packing,
        );
    }

    /// As in Redis, a list that has shrunk to half of what packs is packed again.
    #[inline]
    pub fn remove(&mut self, range: Range<usize>, packing: Packing) {
        match self {
            _ if range.is_empty() => {}
            Self::Packed(bytes) => chunk::remove(bytes, range),
            Self::Large(list) => {
                Arc::make_mut(list).remove(range);
                if packs(2 * list.len(), 0, packing)
                    && list
                        .short_bytes()
                        .is_some_and(|bytes| packs(2 * list.len(), 2 * bytes, packing))
                {
                    *self = match list.only_chunk() {
                        Some(bytes) => Self::Packed(bytes),
                        None => Self::from_elements(self.view().iter(), packing),
                    };
                }
            }
        }
    }

    pub fn from_elements<'a>(
        elements: impl Iterator<Item = Element<'a>>,
        packing: Packing,
    ) -> Self {
        let mut builder = ListBuilder::new(packing);
        elements.for_each(|element| builder.push(element));
        builder.finish()
    }

    /// Removes up to `limit` elements that equal one, starting from a side, and says how many.
    pub fn remove_equal(
        &mut self,
        element: Element,
        from: Side,
        limit: usize,
        packing: Packing,
    ) -> usize {
        /// Closing a hole costs as much as copying this many elements to a new list.
        const ELEMENTS_PER_HOLE: usize = 256;
        let mut found: Vec<_> = self
            .view()
            .positions(element, from, usize::MAX)
            .take(limit)
            .collect();
        found.sort_unstable();
        let holes = || found.chunk_by(|index, next| index + 1 == *next);
        // Each also renumbers the chunks on one side, which a very long list has many of.
        let most_holes = (self.view().len() / ELEMENTS_PER_HOLE).clamp(16, 2048);
        if holes().count() <= most_holes {
            for hole in holes().rev() {
                self.remove(hole[0]..hole[0] + hole.len(), packing);
            }
        } else {
            let removed = found[0]..=found[found.len() - 1];
            let kept = self
                .view()
                .iter()
                .enumerate()
                .filter(|(index, other)| *other != element || !removed.contains(index));
            *self = Self::from_elements(kept.map(|(_, other)| other), packing);
        }
        found.len()
    }
}

impl<'a> ListRef<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => Chunk::new(bytes).len(),
            Self::Large(list) => list.len(),
        }
    }

    /// A part of a packed list, or the parts of a large one's chunks.
    #[inline(always)]
    fn chunks(
        self,
        range: Range<usize>,
    ) -> (
        Chunk<'a>,
        Option<impl DoubleEndedIterator<Item = Chunk<'a>>>,
    ) {
        match self {
            _ if range.is_empty() => (Chunk::default(), None),
            Self::Packed(bytes) => (Chunk::new(bytes).slice(range), None),
            Self::Large(list) => (Chunk::default(), Some(list.slices(range))),
        }
    }

    /// The elements at these indexes, which must exist.
    #[inline]
    pub fn range(self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Element<'a>> {
        let (packed, chunks) = self.chunks(range);
        packed.chain(chunks.into_iter().flatten().flatten())
    }

    /// The same a chunk at a time, which makes for tighter loops.
    #[inline(always)]
    pub fn parts(self, range: Range<usize>) -> impl Iterator<Item = Chunk<'a>> {
        let (packed, chunks) = self.chunks(range);
        std::iter::once(packed).chain(chunks.into_iter().flatten())
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = Element<'a>> {
        self.range(0..self.len())
    }

    /// Up to `count` elements, from one side inwards.
    #[inline]
    pub fn starting_from(self, side: Side, count: usize) -> impl Iterator<Item = Element<'a>> {
        let mut elements = self.range(side.indexes(count, self.len()));
        std::iter::from_fn(move || {
            if side == Side::Left {
                elements.next()
            } else {
                elements.next_back()
            }
        })
    }

    /// The indexes at which an element stands, among the first `count` from one side.
    pub fn positions(
        self,
        element: Element,
        from: Side,
        count: usize,
    ) -> impl Iterator<Item = usize> {
        let len = self.len();
        let is_backwards = from == Side::Right;
        let range = from.indexes(count, len);
        let (mut chunk, mut chunks) = self.chunks(range);
        let encoded = element.encode();
        let mut passed = 0;
        std::iter::from_fn(move || {
            loop {
                let before = chunk.len();
                let is_found = chunk.skip_past(&encoded, is_backwards);
                passed += before - chunk.len();
                if is_found {
                    return Some(if is_backwards {
                        len - passed
                    } else {
                        passed - 1
                    });
                }
                let chunks = chunks.as_mut()?;
                chunk = if is_backwards {
                    chunks.next_back()
                } else {
                    chunks.next()
                }?;
            }
        })
    }
}
