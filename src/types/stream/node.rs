//! About a hundred neighbouring entries in one buffer.
//!
//! The buffer starts with the length and the bytes of its first entry's field names. Then each entry
//! is a tag, its id as a distance from the node's, and a body. The tag is the body's length above two
//! flags. A body is only values if the names are the node's, and otherwise names and values in turn.

use super::StreamId;
use crate::codec::packed::Listpack;
use crate::memory::SharedBytes;
use crate::text::{push_varint, take_varint};
use crate::types::element::{Element, Encoded, elements, encoded_len};

const DELETED: u64 = 1;
const SAME_NAMES: u64 = 2;
const FLAG_BITS: u32 = 2;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub id: StreamId,
    /// Empty if the body has its own.
    pub(super) names: &'a [u8],
    pub(super) body: &'a [u8],
    /// Where its tag lies in the node.
    pub(super) position: usize,
}

impl<'a> Entry<'a> {
    /// The number of its fields.
    #[inline]
    pub fn len(&self) -> usize {
        let mut rest = self.body;
        let mut count = 0;
        while !rest.is_empty() {
            rest = &rest[encoded_len(rest)..];
            count += 1;
        }
        if self.names.is_empty() {
            count / 2
        } else {
            count
        }
    }

    /// Each name, with its value.
    #[inline]
    pub fn fields(self) -> impl Iterator<Item = [Element<'a>; 2]> {
        let Self {
            mut names,
            mut body,
            ..
        } = self;
        std::iter::from_fn(move || {
            if body.is_empty() {
                return None;
            }
            let name = Element::take(if names.is_empty() {
                &mut body
            } else {
                &mut names
            });
            Some([name, Element::take(&mut body)])
        })
    }
}

#[derive(Clone)]
pub struct Node {
    bytes: SharedBytes,
    /// The id of the entry that was added last, even if that is deleted.
    pub last: StreamId,
    /// Where that one's tag lies.
    last_position: usize,
    pub live: u32,
    pub deleted: u32,
    /// What Redis's listpack would take. Nodes end where Redis's do, since trimming with `~` shows that.
    pub listpack_bytes: usize,
}

#[inline(always)]
fn number(bytes: &mut &[u8]) -> u64 {
    take_varint(bytes).expect("a node is whole")
}

#[inline(always)]
fn tag(body_len: u64, has_same_names: bool) -> u64 {
    body_len << FLAG_BITS | if has_same_names { SAME_NAMES } else { 0 }
}

#[inline(always)]
fn push_head(out: &mut impl Extend<u8>, base: StreamId, id: StreamId, tag: u64) {
    push_varint(out, tag);
    push_varint(out, id.millis - base.millis);
    push_varint(out, id.sequence);
}

/// Makes nodes of the elements in listpacks. Its buffer lasts from node to node.
#[derive(Default)]
pub struct NodeBuilder {
    bytes: Vec<u8>,
    /// The first and the last.
    ids: Option<(StreamId, StreamId)>,
    last_position: usize,
    live: u32,
}

impl NodeBuilder {
    /// Returns the length of what it appended.
    #[inline(always)]
    fn append(&mut self, count: usize, elements: &mut Listpack) -> Option<u64> {
        let start = self.bytes.len();
        for _ in 0..count {
            Element::from(elements.take()?).append_to(&mut self.bytes);
        }
        Some((self.bytes.len() - start) as u64)
    }

    /// Puts a number where one byte has been left for it.
    #[inline(always)]
    fn fill_in(&mut self, at: usize, number: u64) {
        if number < 0x80 {
            self.bytes[at] = number as u8;
        } else {
            let mut varint = arrayvec::ArrayVec::<u8, 10>::new();
            push_varint(&mut varint, number);
            let end = self.bytes.len();
            self.bytes.extend_from_slice(&varint[1..]);
            self.bytes.copy_within(at + 1..end, at + varint.len());
            self.bytes[at..][..varint.len()].copy_from_slice(&varint);
        }
    }

    /// Starts a node with the next `count` elements as its names.
    pub fn start(&mut self, count: usize, elements: &mut Listpack) -> Option<()> {
        self.bytes.clear();
        self.bytes.push(0);
        let len = self.append(count, elements)?;
        self.fill_in(0, len);
        self.ids = None;
        self.live = 0;
        Some(())
    }

    /// Adds an entry with a later id, whose body is the next `count` elements.
    #[inline(always)]
    pub fn push(
        &mut self,
        id: StreamId,
        has_same_names: bool,
        count: usize,
        elements: &mut Listpack,
    ) -> Option<()> {
        let base = self.ids.map_or(id, |(first, _)| first);
        let position = self.bytes.len();
        push_head(&mut self.bytes, base, id, 0);
        let len = self.append(count, elements)?;
        self.fill_in(position, tag(len, has_same_names));
        self.ids = Some((base, id));
        self.last_position = position;
        self.live += 1;
        Some(())
    }

    /// The node and its id, unless it has no entries.
    pub fn finish(&self, listpack_bytes: usize) -> Option<(StreamId, Node)> {
        let (base, last) = self.ids?;
        let node = Node {
            bytes: self.bytes[..].into(),
            last,
            last_position: self.last_position,
            live: self.live,
            deleted: 0,
            listpack_bytes,
        };
        Some((base, node))
    }
}

impl Node {
    pub fn new<'a>(names: impl Iterator<Item = Element<'a>>) -> Self {
        /// A listpack's header and end, and the four numbers around the names.
        const EMPTY_LISTPACK: usize = 7 + 4 * 2;
        let mut encoded = Encoded::new();
        let mut listpack_bytes = EMPTY_LISTPACK;
        for name in names {
            name.encode_into(&mut encoded);
            listpack_bytes += name.listpack_len();
        }
        let mut bytes = SharedBytes::new();
        push_varint(&mut bytes, encoded.len() as u64);
        bytes.extend_from_slice(&encoded);
        Self {
            last_position: bytes.len(),
            bytes,
            last: StreamId::MIN,
            live: 0,
            deleted: 0,
            listpack_bytes,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.heap_bytes()
    }

    /// The encoded names, and the entries after them.
    #[inline]
    pub fn split(&self) -> (&[u8], &[u8]) {
        let mut bytes = &self.bytes[..];
        let len = number(&mut bytes) as usize;
        bytes.split_at(len)
    }

    /// `base` is the node's own id.
    #[inline]
    pub fn push(&mut self, base: StreamId, id: StreamId, fields: &[[Element; 2]]) {
        let mut own = elements(self.split().0);
        let has_same_names =
            fields.iter().all(|[name, _]| own.next() == Some(*name)) && own.next().is_none();
        drop(own);
        let stored = || {
            fields
                .iter()
                .flat_map(|field| &field[usize::from(has_same_names)..])
        };
        let mut body_len = 0;
        let mut listpack_bytes = if has_same_names { 2 * 2 } else { 3 * 2 };
        stored().for_each(|element| {
            element.encode_with(|piece| body_len += piece.len());
            listpack_bytes += element.listpack_len();
        });
        for difference in [
            id.millis - base.millis,
            id.sequence.wrapping_sub(base.sequence),
        ] {
            listpack_bytes += Element::Integer(difference.cast_signed()).listpack_len();
        }
        let mut head = arrayvec::ArrayVec::<u8, 30>::new();
        push_head(&mut head, base, id, tag(body_len as u64, has_same_names));
        self.last_position = self.bytes.len();
        self.bytes.reserve(head.len() + body_len);
        self.bytes.extend_from_slice(&head);
        stored().for_each(|element| {
            element.encode_with(
                #[inline(always)]
                |piece| self.bytes.extend_from_slice(piece),
            );
        });
        self.last = id;
        self.live += 1;
        self.listpack_bytes += listpack_bytes;
    }

    /// Those that are not deleted.
    #[inline(always)]
    pub fn entries(&self, base: StreamId) -> impl Iterator<Item = Entry<'_>> {
        self.entries_in(base, self.split().1)
    }

    /// The same from the last that is not after `end`. Any but the very last are found from the start.
    pub fn entries_down_from(
        &self,
        base: StreamId,
        end: StreamId,
    ) -> impl Iterator<Item = Entry<'_>> {
        let list_earlier = move || {
            let is_wanted = |entry: &Entry| entry.id <= end && entry.id < self.last;
            let mut earlier = Vec::with_capacity(self.live as usize);
            earlier.extend(self.entries(base).take_while(is_wanted));
            earlier.into_iter().rev()
        };
        self.entries_in(base, &self.bytes[self.last_position..])
            .filter(move |entry| entry.id <= end)
            .chain(std::iter::once_with(list_earlier).flatten())
    }

    pub fn get(&self, base: StreamId, id: StreamId) -> Option<Entry<'_>> {
        let rest = if id < self.last {
            self.prefetch();
            self.split().1
        } else {
            &self.bytes[self.last_position..]
        };
        let mut entries = self.entries_in(base, rest);
        entries
            .find(|entry| entry.id >= id)
            .filter(|entry| entry.id == id)
    }

    /// Those in an end of the buffer.
    #[inline(always)]
    fn entries_in<'a>(
        &'a self,
        base: StreamId,
        mut rest: &'a [u8],
    ) -> impl Iterator<Item = Entry<'a>> {
        let (names, _) = self.split();
        std::iter::from_fn(
            #[inline(always)]
            move || {
                while !rest.is_empty() {
                    let position = self.bytes.len() - rest.len();
                    let tag = number(&mut rest);
                    let id = StreamId {
                        millis: base.millis + number(&mut rest),
                        sequence: number(&mut rest),
                    };
                    let body = rest.split_off(..(tag >> FLAG_BITS) as usize)?;
                    if tag & DELETED == 0 {
                        let names = if tag & SAME_NAMES == 0 { &[] } else { names };
                        return Some(Entry {
                            id,
                            names,
                            body,
                            position,
                        });
                    }
                }
                None
            },
        )
    }

    pub fn prefetch(&self) {
        self.bytes.prefetch(1024);
    }

    pub fn mark_deleted(&mut self, position: usize) {
        self.bytes.make_mut()[position] |= DELETED as u8;
        self.live -= 1;
        self.deleted += 1;
    }
}
