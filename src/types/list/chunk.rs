//! Some neighbouring elements of a list, in one buffer.
//!
//! The header has the count, the elements' width, and the size of a gap before the first element,
//! which lets the front change without moving the rest. While all elements are equally wide, as ids
//! mostly are, or can be padded to that, they are an array. Otherwise the width is zero, and each element
//! is followed by its length, so that they can be read from the back too.

use std::ops::Range;

use super::widths::common_width;
use crate::memory::SharedBytes;
use crate::types::element::{Element, Encoded, array, encoded_len, ids_in, starts_with};

const HEADER: usize = 5;
/// As a length after an element, it says that two bytes of length come before it.
const LONG: u8 = u8::MAX;
/// And as those, it says that eight do.
const VERY_LONG: u16 = u16::MAX;
/// A shorter chunk moves too quickly to need a gap.
const WORTH_A_GAP: usize = 256;
/// The count has 16 bits.
pub const MOST_ELEMENTS: usize = 60_000;

#[derive(Clone, Copy, Default)]
pub struct Chunk<'a> {
    len: usize,
    width: usize,
    body: &'a [u8],
}

#[inline(always)]
fn with_trailer(len: usize) -> usize {
    if len < LONG.into() {
        len + 1
    } else if len < VERY_LONG.into() {
        len + 3
    } else {
        len + 11
    }
}

#[inline(always)]
fn push_trailer(out: &mut impl Extend<u8>, len: usize) {
    if len >= LONG.into() {
        if len >= VERY_LONG.into() {
            out.extend((len as u64).to_le_bytes());
        }
        out.extend((len.min(VERY_LONG.into()) as u16).to_le_bytes());
    }
    out.extend([len.min(LONG.into()) as u8]);
}

/// The elements of an array at a greater width, or with their lengths if that is zero.
fn with_width(body: &[u8], old: usize, new: usize) -> Vec<u8> {
    let mut out = Vec::with_capacity(2 * body.len());
    for mut cell in body.chunks(old) {
        push_cell(&mut out, Element::take(&mut cell), new);
    }
    out
}

#[inline]
fn push_cell(out: &mut Vec<u8>, element: Element, width: usize) {
    if let Some(padded) = element.padded(width) {
        out.extend(padded);
        return out.truncate(out.len() - padded.len() + width);
    }
    let start = out.len();
    element.append_to(out);
    let len = out.len() - start;
    if width == 0 {
        push_trailer(out, len);
    }
}

/// Makes chunks from the front to the back.
pub struct ChunkBuilder {
    len: usize,
    width: usize,
    body: Vec<u8>,
}

impl ChunkBuilder {
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            len: 0,
            width: 0,
            body: Vec::with_capacity(bytes),
        }
    }

    #[inline(always)]
    pub fn chunk(&self) -> Chunk<'_> {
        Chunk {
            len: self.len,
            width: self.width,
            body: &self.body,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, element: Element) {
        let start = self.body.len();
        // It is a toss-up which of some small integers need padding.
        if self.width == 2
            && let Some([high, low, ..]) = element.padded(2)
        {
            self.body.extend([high, low]);
        } else {
            element.append_to(&mut self.body);
        }
        if self.body.len() - start != self.width {
            self.end_unlike_element(start, element);
        }
        self.len += 1;
    }

    /// The element has been appended at `start`.
    #[inline]
    fn end_unlike_element(&mut self, start: usize, element: Element) {
        let own = self.body.len() - start;
        if self.len == 0 && own < LONG.into() {
            self.width = own;
        } else if self.width == 0 {
            push_trailer(&mut self.body, own);
        } else {
            self.fit_to_array(start, element);
        }
    }

    fn fit_to_array(&mut self, start: usize, element: Element) {
        let (earlier, encoded) = self.body.split_at(start);
        let width = common_width(earlier, self.width, self.len, encoded).unwrap_or(0);
        self.body.truncate(start);
        if width != self.width {
            self.body = with_width(&self.body, self.width, width);
            self.width = width;
        }
        push_cell(&mut self.body, element, width);
    }

    /// Takes out a chunk of all elements but the last.
    pub fn take_all_but_last(&mut self) -> SharedBytes {
        let mut chunk = self.chunk();
        let last = chunk.next_back().expect("it has an element");
        let mut next = Self::with_capacity(self.body.len());
        next.push(last);
        let bytes = chunk.to_bytes();
        *self = next;
        bytes
    }
}

impl<'a> Chunk<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        let Some((&[len_low, len_high, width, gap_low, gap_high], rest)) =
            bytes.split_first_chunk()
        else {
            return Self::default();
        };
        Self {
            len: u16::from_le_bytes([len_low, len_high]).into(),
            width: width.into(),
            body: &rest[u16::from_le_bytes([gap_low, gap_high]).into()..],
        }
    }

    /// Those of its elements.
    #[inline]
    pub fn bytes(self) -> usize {
        self.body.len()
    }

    /// About the bytes of a Redis listpack with these elements.
    #[inline]
    pub fn listpack_bytes(self) -> usize {
        7 + self.bytes() + if self.width > 0 { self.len } else { 0 }
    }

    #[inline(always)]
    fn first_width(self) -> usize {
        if self.width > 0 {
            self.width
        } else {
            with_trailer(encoded_len(self.body))
        }
    }

    #[inline(always)]
    fn last_width(self) -> usize {
        match self.body {
            _ if self.width > 0 => self.width,
            [rest @ .., low, high, LONG] => with_trailer(match u16::from_le_bytes([*low, *high]) {
                VERY_LONG => u64::from_le_bytes(array(&rest[rest.len() - 8..])) as usize,
                len => len.into(),
            }),
            body => usize::from(body[body.len() - 1]) + 1,
        }
    }

    /// Where the element at `index` starts, or where the last one ends.
    #[inline]
    fn offset(mut self, index: usize) -> usize {
        if self.width > 0 {
            return index * self.width;
        }
        let whole = self.body.len();
        if index <= self.len / 2 {
            for _ in 0..index {
                self.body = &self.body[self.first_width()..];
            }
            return whole - self.body.len();
        }
        for _ in index..self.len {
            self.body = &self.body[..self.body.len() - self.last_width()];
        }
        self.body.len()
    }

    #[inline]
    fn extent(self, range: Range<usize>) -> Range<usize> {
        let start = self.offset(range.start);
        let rest = Self {
            len: self.len - range.start,
            body: &self.body[start..],
            ..self
        };
        start..start + rest.offset(range.len())
    }

    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self {
            len: range.len(),
            body: &self.body[self.extent(range)],
            ..self
        }
    }

    /// The elements as numbers, if they are an array of ids.
    #[inline]
    pub fn as_ids(self) -> Option<impl ExactSizeIterator<Item = u32>> {
        ids_in((self.width == 4).then_some(self.body.as_chunks().0)?)
    }

    /// Passes the elements up to and with the next that equals an encoded one. Returns whether there was one.
    #[inline]
    pub fn skip_past(&mut self, encoded: &[u8], is_backwards: bool) -> bool {
        let padded = Element::take(&mut &*encoded).padded(self.width);
        let encoded = padded
            .as_ref()
            .map_or(encoded, |padded| &padded[..self.width]);
        let width = if self.width > 0 {
            encoded.len()
        } else {
            with_trailer(encoded.len())
        };
        let mut rest = *self;
        let mut is_found = false;
        while rest.len > 0 && !is_found {
            let own = if is_backwards {
                rest.body.split_off(rest.body.len() - rest.last_width()..)
            } else {
                rest.body.split_off(..rest.first_width())
            };
            rest.len -= 1;
            // One of another length is told apart without reading more of it.
            is_found = own.is_some_and(|own| own.len() == width && starts_with(own, encoded));
        }
        *self = rest;
        is_found
    }

    pub fn to_bytes(self) -> SharedBytes {
        if self.len == 0 {
            return SharedBytes::new();
        }
        let mut bytes = SharedBytes::with_capacity(HEADER + self.body.len());
        bytes.resize(HEADER, 0);
        bytes.extend_from_slice(self.body);
        write_header(&mut bytes, self.len, self.width, 0);
        bytes
    }
}

impl<'a> Iterator for Chunk<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        self.len = self.len.checked_sub(1)?;
        let (mut own, rest) = self.body.split_at(self.first_width());
        self.body = rest;
        Some(Element::take(&mut own))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl DoubleEndedIterator for Chunk<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.len = self.len.checked_sub(1)?;
        let (rest, mut own) = self.body.split_at(self.body.len() - self.last_width());
        self.body = rest;
        Some(Element::take(&mut own))
    }
}

impl ExactSizeIterator for Chunk<'_> {}

#[inline]
fn write_header(bytes: &mut SharedBytes, len: usize, width: usize, gap: usize) {
    let [len_low, len_high] = (len as u16).to_le_bytes();
    let [gap_low, gap_high] = (gap as u16).to_le_bytes();
    bytes.make_mut()[..HEADER].copy_from_slice(&[
        len_low,
        len_high,
        width as u8,
        gap_low,
        gap_high,
    ]);
}

/// Makes an array ready for an element of another width at `index`, or that element for the array.
#[inline(never)]
fn fit_together(bytes: &mut SharedBytes, index: usize, element: &mut Encoded) {
    let chunk = Chunk::new(bytes);
    let width = common_width(chunk.body, chunk.width, index, element).unwrap_or(0);
    if let Some(padded) = Element::take(&mut &element[..]).padded(width) {
        *element = padded[..width].into();
    }
    if width != chunk.width {
        let body = &with_width(chunk.body, chunk.width, width);
        *bytes = Chunk {
            width,
            body,
            ..chunk
        }
        .to_bytes();
    }
}

/// A chunk of one long element, which is copied only once.
pub fn lone(element: Element) -> SharedBytes {
    /// No element's own length takes more.
    const LONGEST_PREFIX: usize = 9;
    let mut bytes =
        SharedBytes::with_capacity(HEADER + with_trailer(LONGEST_PREFIX + element.text_len()));
    bytes.resize(HEADER, 0);
    element.encode_with(|piece| bytes.extend_from_slice(piece));
    let len = bytes.len() - HEADER;
    push_trailer(&mut bytes, len);
    write_header(&mut bytes, 1, 0, 0);
    bytes
}

/// Moves the elements to the end of a new buffer, behind a gap of at least `least` bytes. Returns the
/// gap's size, and leaves the header to be written.
#[inline(never)]
fn widen_gap(bytes: &mut SharedBytes, least: usize) -> usize {
    let body = Chunk::new(bytes).body;
    let mut wider = SharedBytes::with_capacity(HEADER + body.len() + least.max(body.len() / 64));
    let gap = (wider.capacity() - HEADER - body.len()).min(least + usize::from(u16::MAX));
    wider.resize(HEADER + gap, 0);
    wider.extend_from_slice(body);
    *bytes = wider;
    gap
}

/// Puts an encoded element at `index`.
#[inline]
pub fn insert(bytes: &mut SharedBytes, index: usize, mut element: Encoded) {
    if bytes.is_empty() {
        bytes.reserve(HEADER + with_trailer(element.len()));
        bytes.resize(HEADER, 0);
        write_header(
            bytes,
            0,
            if element.len() < LONG.into() {
                element.len()
            } else {
                0
            },
            0,
        );
    }
    if ![0, element.len()].contains(&Chunk::new(bytes).width) {
        fit_together(bytes, index, &mut element);
    }
    let chunk = Chunk::new(bytes);
    let Chunk { len, width, .. } = chunk;
    if width == 0 {
        let len = element.len();
        push_trailer(&mut element, len);
    }
    let body = chunk.body.len();
    let offset = chunk.offset(index);
    let mut gap = bytes.len() - HEADER - body;
    if index == 0 && gap < element.len() && body >= WORTH_A_GAP {
        gap = widen_gap(bytes, element.len());
    }
    if index == 0 && gap >= element.len() {
        gap -= element.len();
        bytes.make_mut()[HEADER + gap..][..element.len()].copy_from_slice(&element);
    } else {
        if gap > 0 && bytes.len() + element.len() > bytes.capacity() {
            bytes.splice(HEADER..HEADER + gap, &[]);
            gap = 0;
        }
        bytes.splice(HEADER + gap + offset..HEADER + gap + offset, &element);
    }
    write_header(bytes, len + 1, width, gap);
}

#[inline]
pub fn remove(bytes: &mut SharedBytes, range: Range<usize>) {
    let chunk = Chunk::new(bytes);
    let len = chunk.len - range.len();
    if len == 0 {
        return bytes.truncate(0);
    }
    let width = chunk.width;
    let mut gap = bytes.len() - HEADER - chunk.body.len();
    let extent = chunk.extent(range);
    let left = chunk.body.len() - extent.len();
    if extent.start > 0 {
        bytes.splice(HEADER + gap + extent.start..HEADER + gap + extent.end, &[]);
    } else if left >= WORTH_A_GAP && gap + extent.end <= (left / 2).min(u16::MAX.into()) {
        gap += extent.end;
    } else {
        bytes.splice(HEADER..HEADER + gap + extent.end, &[]);
        gap = 0;
    }
    write_header(bytes, len, width, gap);
    bytes.trim_if_long();
}
