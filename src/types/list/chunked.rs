//! A long list: a queue of chunks, each of which knows where it starts.

use std::collections::VecDeque;
use std::ops::Range;

use super::chunk::{self, Chunk};
use crate::memory::{SharedBytes, estimate_bytes};
use crate::types::element::Encoded;

/// With their headers, chunks of this many bytes fill one of the allocator's sizes.
pub const SHORT_CHUNK: usize = 4096 - 24;
const LONG_CHUNK: usize = 8192 - 24;
/// Elements of this many bytes leave more of a chunk unused, and are few to step over.
const LONG_ELEMENT: usize = 64;

/// A chunk takes no element of this length past so many bytes.
#[inline(always)]
pub fn chunk_bytes(element_len: usize) -> usize {
    if element_len < LONG_ELEMENT {
        SHORT_CHUNK
    } else {
        LONG_CHUNK
    }
}

#[derive(Clone)]
struct Link {
    /// The position of its first element. Positions do not change when the list's front does.
    start: isize,
    bytes: SharedBytes,
}

#[derive(Clone, Default)]
pub struct Chunked {
    links: VecDeque<Link>,
    len: usize,
}

fn has_room(bytes: &[u8], element: &Encoded) -> bool {
    Chunk::new(bytes).bytes() + element.len() <= chunk_bytes(element.len())
}

impl Chunked {
    /// A full packed list is a few bytes too long for one of the allocator's sizes, so its end is cut off.
    pub fn of_packed(list: Chunk) -> Self {
        let mut start = list;
        while start.len() > 1 && start.bytes() > LONG_CHUNK {
            start.next_back();
        }
        let mut chunked = Self::default();
        chunked.push_chunk(start.to_bytes());
        chunked.push_chunk(list.slice(start.len()..list.len()).to_bytes());
        chunked
    }

    /// Adds a chunk at the back, unless it is empty.
    pub fn push_chunk(&mut self, bytes: SharedBytes) {
        let len = Chunk::new(&bytes).len();
        if len > 0 {
            let start = self.links.front().map_or(0, |first| first.start) + self.len as isize;
            self.links.push_back(Link { start, bytes });
            self.len += len;
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn chunks(&self) -> usize {
        self.links.len()
    }

    /// From evenly spaced chunks, if there are many.
    pub fn heap_bytes(&self) -> usize {
        let bytes = |link: usize| self.links[link].bytes.heap_bytes();
        self.links.capacity() * size_of::<Link>() + estimate_bytes(self.chunks(), 64, bytes)
    }

    /// Moves some chunks out of half-empty slabs. Returns whether there are later ones.
    pub fn defragment(&mut self, links: Range<usize>) -> bool {
        for link in self.links.iter_mut().skip(links.start).take(links.len()) {
            link.bytes.defragment();
        }
        links.end < self.links.len()
    }

    /// The index in the list of a chunk's first element.
    #[inline]
    fn start_of(&self, link: usize) -> usize {
        (self.links[link].start - self.links[0].start) as usize
    }

    /// The chunk that has an element, or the last one.
    #[inline]
    fn link_at(&self, index: usize) -> usize {
        let position = self.links[0].start + index as isize;
        let last = self.links.len() - 1;
        if self.links[last].start <= position {
            last
        } else if position < self.links[1].start {
            0
        } else {
            self.links.partition_point(|link| link.start <= position) - 1
        }
    }

    /// The parts of the chunks that hold a range which is not empty.
    #[inline]
    pub fn slices(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = Chunk<'_>> {
        (self.link_at(range.start)..=self.link_at(range.end - 1)).map(move |link| {
            let chunk = Chunk::new(&self.links[link].bytes);
            let start = self.start_of(link);
            chunk.slice(range.start.saturating_sub(start)..chunk.len().min(range.end - start))
        })
    }

    /// Records that the list has grown in a chunk, by moving the fewer of the chunks on either side.
    #[inline]
    fn note_growth(&mut self, link: usize, growth: isize) {
        self.len = self.len.strict_add_signed(growth);
        if link < self.links.len() / 2 {
            self.links
                .range_mut(..=link)
                .for_each(|link| link.start -= growth);
        } else {
            self.links
                .range_mut(link + 1..)
                .for_each(|link| link.start += growth);
        }
    }

    pub fn insert(&mut self, index: usize, element: Encoded) {
        if self.links.is_empty() {
            self.links.push_back(Link {
                start: 0,
                bytes: SharedBytes::new(),
            });
        }
        let mut link = self.link_at(index);
        let mut within = index - self.start_of(link);
        let own = &self.links[link].bytes;
        if !own.is_empty() && !has_room(own, &element) {
            link = self.split(link, within);
            within = 0;
            if link > 0 && has_room(&self.links[link - 1].bytes, &element) {
                link -= 1;
                within = Chunk::new(&self.links[link].bytes).len();
            } else {
                let start = self.links[0].start + index as isize;
                self.links.insert(
                    link,
                    Link {
                        start,
                        bytes: SharedBytes::new(),
                    },
                );
            }
        }
        chunk::insert(&mut self.links[link].bytes, within, element);
        self.note_growth(link, 1);
    }

    /// Puts a chunk of one element at an index.
    pub fn insert_chunk(&mut self, index: usize, bytes: SharedBytes) {
        if index == self.len {
            return self.push_chunk(bytes);
        }
        let link = self.link_at(index);
        let link = self.split(link, index - self.start_of(link));
        let start = self.links[link].start;
        self.links.insert(link, Link { start, bytes });
        self.note_growth(link, 1);
    }

    /// Makes a boundary between chunks at an element, and returns the number of the chunk after it.
    fn split(&mut self, link: usize, within: usize) -> usize {
        let own = &mut self.links[link];
        let chunk = Chunk::new(&own.bytes);
        if within == 0 {
            return link;
        }
        if within < chunk.len() {
            let tail = Link {
                start: own.start + within as isize,
                bytes: chunk.slice(within..chunk.len()).to_bytes(),
            };
            own.bytes = chunk.slice(0..within).to_bytes();
            self.links.insert(link + 1, tail);
        }
        link + 1
    }

    pub fn remove(&mut self, mut range: Range<usize>) {
        while !range.is_empty() {
            // From the end of the range that is nearer to an end of the list.
            let link = self.link_at(if range.start == 0 { 0 } else { range.end - 1 });
            let start = self.start_of(link);
            let bytes = &mut self.links[link].bytes;
            let len = Chunk::new(bytes).len();
            let part = range.start.saturating_sub(start)..len.min(range.end - start);
            if part.len() < len {
                chunk::remove(bytes, part.clone());
            }
            self.note_growth(link, -(part.len() as isize));
            if part.len() == len {
                self.links.remove(link);
            }
            range.end -= part.len();
        }
        if self.links.capacity() > 16 + 4 * self.links.len() {
            self.links.shrink_to(2 * self.links.len());
        }
    }

    /// A lone chunk is also a packed list.
    pub fn only_chunk(&self) -> Option<SharedBytes> {
        (self.chunks() == 1).then(|| self.links[0].bytes.clone())
    }

    /// Its bytes, as a Redis listpack would have them, if it has only a few chunks.
    pub fn short_bytes(&self) -> Option<usize> {
        (self.chunks() <= 10).then(|| {
            self.links
                .iter()
                .map(|link| Chunk::new(&link.bytes).listpack_bytes())
                .sum()
        })
    }
}
