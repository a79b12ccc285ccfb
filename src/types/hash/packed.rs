//! A small hash: a count, flags, and each field's name and value. Once any field has had a deadline,
//! the flags are followed by the soonest, and each value by its own, in eight bytes. A name is an
//! element, or the code of a shared one. A long hash ends with its landmarks.

use std::ops::Range;

use super::landmarks::{self, Landmark};
use super::names;
use crate::config::{LARGEST_LISTPACK, Packing};
use crate::memory::SharedBytes;
use crate::table::Key;
use crate::types::element::{
    Element, Encoded, array, encoded_len, starts_with, starts_with_short_text,
};

const HEADER: usize = 3;
const FLAGS: usize = 2;
const HAS_DEADLINES: u8 = 1;
const HAD_LONG_VALUE: u8 = 2;
const DEADLINE: usize = size_of::<i64>();
const NO_DEADLINE: i64 = -1;
/// The count has 16 bits.
pub const MOST_FIELDS: usize = u16::MAX as usize;
/// A name or value past `hash-max-listpack-value` leaves a hash packed while that is no longer than this.
/// A table would add some hundred bytes to every post with a body.
const LONGEST_WITH_LONG_VALUE: usize = 2048;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: Element<'a>,
    pub value: Element<'a>,
    /// In milliseconds since the Unix epoch.
    pub deadline: Option<i64>,
}

impl Field<'_> {
    #[inline(always)]
    pub(super) fn is_short(self, packing: Packing) -> bool {
        self.name.is_within(packing.hash_value) && self.value.is_within(packing.hash_value)
    }

    /// Whether one that is not short can be packed beside so many other bytes.
    pub(super) fn fits_beside(self, others: usize) -> bool {
        others + self.name.text_len() + self.value.text_len() <= LONGEST_WITH_LONG_VALUE
    }
}

/// Where a field lies in the whole hash.
#[derive(Clone, Copy)]
pub struct Extent {
    start: usize,
    value_start: usize,
    end: usize,
}

impl Extent {
    /// Its value and its deadline.
    #[inline(always)]
    pub(super) fn rest(self) -> Range<usize> {
        self.value_start..self.end
    }
}

#[derive(Clone, Copy, Default)]
pub struct Fields<'a> {
    len: usize,
    pub has_deadlines: bool,
    /// Redis would have made it a table.
    pub had_long_value: bool,
    body: &'a [u8],
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        match bytes {
            [low, high, flags, body @ ..] => Self {
                len: u16::from_le_bytes([*low, *high]).into(),
                has_deadlines: flags & HAS_DEADLINES != 0,
                had_long_value: flags & HAD_LONG_VALUE != 0,
                body: &body[deadline_len(flags & HAS_DEADLINES != 0)..],
            },
            _ => Self::default(),
        }
    }

    #[inline(always)]
    pub fn find(self, name: Element) -> Option<(Field<'a>, Extent)> {
        if landmarks::bytes_for(self.len) > 0 {
            return self.search(name);
        } else if let Element::Text(text) = name
            && let Some(code) = names::code_of(Key::new(text))
        {
            // A hash from before the name was shared has its text.
            return self.find_by(0..self.body.len(), |field| {
                field.first_chunk() == Some(&code) || starts_with_short_text(field, text)
            });
        }
        self.find_unshared(name)
    }

    #[inline(never)]
    fn find_unshared(self, name: Element) -> Option<(Field<'a>, Extent)> {
        let name = name.encode();
        let name = &name[..];
        self.find_by(0..self.body.len(), |field| starts_with(field, name))
    }

    /// The same in a hash with landmarks.
    #[inline(never)]
    fn search(self, name: Element) -> Option<(Field<'a>, Extent)> {
        let code = match name {
            Element::Text(text) => names::code_of(Key::new(text)),
            _ => None,
        };
        code.and_then(|code| self.search_for(&code))
            .or_else(|| self.search_for(&name.encode()))
    }

    fn search_for(self, name: &[u8]) -> Option<(Field<'a>, Extent)> {
        let end = self.body.len() - landmarks::bytes_for(self.len);
        let (fields, marks) = self.body.split_at(end);
        let mut from = 0;
        loop {
            let seen = from + landmarks::find_bytes(&fields[from..], name)?;
            let stretch = landmarks::stretch_around(marks.as_chunks().0, seen, end);
            from = stretch.end;
            if let Some(found) = self.find_by(stretch, |field| starts_with(field, name)) {
                return Some(found);
            }
        }
    }

    /// Goes through the fields in a stretch of the body.
    #[inline(always)]
    fn find_by(
        self,
        stretch: Range<usize>,
        is_it: impl Fn(&[u8]) -> bool,
    ) -> Option<(Field<'a>, Extent)> {
        let end = body_start(self.has_deadlines) + stretch.end;
        let mut rest = &self.body[stretch];
        while !rest.is_empty() {
            let (name_len, len) = measure(rest, self.has_deadlines);
            if is_it(rest) {
                let start = end - rest.len();
                let extent = Extent {
                    start,
                    value_start: start + name_len,
                    end: start + len,
                };
                return Some((Self { body: rest, ..self }.next()?, extent));
            }
            rest = &rest[len..];
        }
        None
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        self.len = self.len.checked_sub(1)?;
        let name = match self.body.split_first_chunk() {
            Some((&code @ [first, _], rest)) if names::is_code(first) => {
                self.body = rest;
                Element::Text(names::text_of(code))
            }
            _ => Element::take(&mut self.body),
        };
        let value = Element::take(&mut self.body);
        let mut deadline = None;
        if self.has_deadlines {
            deadline = read_deadline(self.body);
            self.body = &self.body[DEADLINE..];
        }
        Some(Field {
            name,
            value,
            deadline,
        })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl ExactSizeIterator for Fields<'_> {}

#[inline(always)]
fn deadline_len(has_deadlines: bool) -> usize {
    DEADLINE * usize::from(has_deadlines)
}

#[inline(always)]
fn body_start(has_deadlines: bool) -> usize {
    HEADER + deadline_len(has_deadlines)
}

/// The lengths of the name and of the whole of the field that `bytes` start with.
#[inline(always)]
fn measure(bytes: &[u8], has_deadlines: bool) -> (usize, usize) {
    let name_len = if names::is_code(bytes[0]) {
        size_of::<names::Code>()
    } else {
        encoded_len(bytes)
    };
    let value_len = encoded_len(&bytes[name_len..]);
    (name_len, name_len + value_len + deadline_len(has_deadlines))
}

/// Moves the landmarks that lay past the start of an edited field. `moved` is shown all the fields as they
/// are now, and a landmark's old offset.
#[inline(always)]
fn move_landmarks(bytes: &mut SharedBytes, edited: Extent, moved: impl Fn(&[u8], usize) -> usize) {
    let Fields {
        len, has_deadlines, ..
    } = Fields::new(bytes);
    if landmarks::bytes_for(len) == 0 {
        return;
    }
    let body = &mut bytes.make_mut()[body_start(has_deadlines)..];
    let (fields, marks) = body.split_at_mut(body.len() - landmarks::bytes_for(len));
    for landmark in marks.as_chunks_mut().0 {
        let offset = landmarks::offset_of(*landmark);
        if body_start(has_deadlines) + offset > edited.start {
            *landmark = landmarks::at(moved(fields, offset));
        }
    }
}

#[inline(always)]
fn read_deadline(bytes: &[u8]) -> Option<i64> {
    Some(i64::from_le_bytes(array(bytes))).filter(|&time| time != NO_DEADLINE)
}

fn encode_deadline(deadline: Option<i64>) -> [u8; DEADLINE] {
    deadline.unwrap_or(NO_DEADLINE).to_le_bytes()
}

/// The soonest of the fields' deadlines.
#[inline(always)]
pub fn soonest(bytes: &[u8]) -> Option<i64> {
    deadline_at(bytes, HEADER + DEADLINE)
}

/// The deadline that ends there, if the hash has room for any.
#[inline(always)]
fn deadline_at(bytes: &[u8], end: usize) -> Option<i64> {
    let has_deadlines = Fields::new(bytes).has_deadlines;
    has_deadlines.then(|| read_deadline(&bytes[end - DEADLINE..]))?
}

/// Keeps the soonest deadline true, after a field's has changed.
#[inline(always)]
fn note_deadline(bytes: &mut SharedBytes, old: Option<i64>, new: Option<i64>) {
    if old == new {
        return;
    }
    let before = soonest(bytes);
    let mut soonest = before.into_iter().chain(new).min();
    // Fields mostly get their deadlines together, so another with the old one is soon found.
    if soonest == old && !Fields::new(bytes).any(|field| field.deadline == old) {
        soonest = Fields::new(bytes).filter_map(|field| field.deadline).min();
    }
    bytes.make_mut()[HEADER..][..DEADLINE].copy_from_slice(&encode_deadline(soonest));
}

/// Appends all of a field but its name.
#[inline(always)]
fn encode_rest(field: Field, has_deadlines: bool, out: &mut Encoded) {
    field.value.encode_into(out);
    if has_deadlines {
        out.extend_from_slice(&encode_deadline(field.deadline));
    }
}

/// Gives the field that lies there another value and deadline.
#[inline]
pub fn replace(bytes: &mut SharedBytes, extent: Extent, field: Field) {
    let mut encoded = Encoded::new();
    encode_rest(field, Fields::new(bytes).has_deadlines, &mut encoded);
    let old = deadline_at(bytes, extent.end);
    bytes.splice(extent.rest(), &encoded);
    move_landmarks(bytes, extent, |_, offset| {
        offset + encoded.len() - extent.rest().len()
    });
    note_deadline(bytes, old, field.deadline);
    if extent.rest().len() > encoded.len() + 256 {
        bytes.trim();
    }
}

/// For a hash that has room for deadlines.
pub fn set_deadline(bytes: &mut SharedBytes, extent: Extent, deadline: Option<i64>) {
    let old = deadline_at(bytes, extent.end);
    bytes.make_mut()[extent.end - DEADLINE..extent.end].copy_from_slice(&encode_deadline(deadline));
    note_deadline(bytes, old, deadline);
}

pub fn note_long_value(bytes: &mut SharedBytes) {
    bytes.make_mut()[FLAGS] |= HAD_LONG_VALUE;
    bytes.shrink_to_fit();
}

fn set_len(bytes: &mut SharedBytes, len: usize) {
    bytes.make_mut()[..2].copy_from_slice(&(len as u16).to_le_bytes());
}

#[inline(always)]
fn share(name: Element) -> Option<names::Code> {
    match name {
        Element::Text(text) => names::share(Key::new(text)),
        _ => None,
    }
}

/// Makes a hash without deadlines, of distinct fields that are all at hand.
pub struct Builder {
    bytes: Vec<u8>,
    landmarks: Vec<Landmark>,
    len: usize,
}

impl Builder {
    pub fn new() -> Self {
        let mut bytes = Vec::with_capacity(512);
        bytes.resize(HEADER, 0);
        Self {
            bytes,
            landmarks: Vec::new(),
            len: 0,
        }
    }

    /// Returns whether such a hash can have the field.
    #[inline(always)]
    pub fn try_push(&mut self, field: Field, packing: Packing) -> bool {
        let has_room = self.len < packing.hash_entries.min(MOST_FIELDS);
        if !has_room || self.bytes.len() > LARGEST_LISTPACK || field.deadline.is_some() {
            return false;
        } else if !field.is_short(packing) {
            if !field.fits_beside(self.bytes.len()) {
                return false;
            }
            self.bytes[FLAGS] |= HAD_LONG_VALUE;
        }
        if landmarks::is_marked(self.len) {
            let offset = self.bytes.len() - HEADER;
            self.landmarks.push(landmarks::at(offset));
        }
        match share(field.name) {
            Some(code) => self.bytes.extend_from_slice(&code),
            None => field.name.append_to(&mut self.bytes),
        }
        field.value.append_to(&mut self.bytes);
        self.len += 1;
        true
    }

    pub fn finish(mut self) -> SharedBytes {
        self.bytes.extend_from_slice(self.landmarks.as_flattened());
        let mut bytes = SharedBytes::from(&self.bytes[..]);
        set_len(&mut bytes, self.len);
        bytes
    }
}

#[inline]
pub fn push(bytes: &mut SharedBytes, field: Field) {
    let Fields {
        len, has_deadlines, ..
    } = Fields::new(bytes);
    if bytes.is_empty() {
        // Most hashes get several fields at once.
        bytes.reserve(112);
        bytes.resize(HEADER, 0);
    }
    let mut encoded = Encoded::new();
    if let Some(code) = share(field.name) {
        encoded.extend_from_slice(&code);
    } else {
        field.name.encode_into(&mut encoded);
    }
    encode_rest(field, has_deadlines, &mut encoded);
    let end = bytes.len() - landmarks::bytes_for(len);
    bytes.splice(end..end, &encoded);
    if landmarks::is_marked(len) {
        bytes.extend_from_slice(&landmarks::at(end - body_start(has_deadlines)));
    }
    set_len(bytes, len + 1);
    note_deadline(bytes, None, field.deadline);
}

pub fn remove(bytes: &mut SharedBytes, extent: Extent) {
    let Fields {
        len, has_deadlines, ..
    } = Fields::new(bytes);
    let old = deadline_at(bytes, extent.end);
    bytes.splice(extent.start..extent.end, &[]);
    if landmarks::is_marked(len - 1) {
        bytes.truncate(bytes.len() - size_of::<Landmark>());
    }
    set_len(bytes, len - 1);
    // A later field has moved, and the one after it has taken its index.
    move_landmarks(bytes, extent, |fields, offset| {
        let moved = offset - (extent.end - extent.start);
        moved + measure(&fields[moved..], has_deadlines).1
    });
    note_deadline(bytes, old, None);
    bytes.trim_if_long();
}

/// The same hash, with room for deadlines.
#[cold]
pub fn with_deadlines(fields: Fields) -> SharedBytes {
    let mut bytes = SharedBytes::from(&[0, 0, HAS_DEADLINES][..]);
    bytes.extend_from_slice(&encode_deadline(None));
    for field in fields {
        push(&mut bytes, field);
    }
    if fields.had_long_value {
        note_long_value(&mut bytes);
    }
    bytes
}
