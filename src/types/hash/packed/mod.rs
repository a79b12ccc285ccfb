//! A small hash: a count, flags, and each field's name and value. Once any field has had a deadline,
//! the flags are followed by the soonest, and each value by its own, in eight bytes. A name is an
//! element, or the code of a shared one. A long hash ends with its landmarks, and then its tags if it has
//! deadlines.

mod edit;
mod landmarks;
mod tags;

use std::ops::Range;

pub use self::edit::{
    Builder, note_long_value, push, remove, remove_due, replace, set_deadline, with_deadlines,
};
use self::landmarks::Landmark;
use self::tags::Tag;
use super::names;
use crate::config::{LARGEST_LISTPACK, Packing};
use crate::table::{Key, Vacancy};
use crate::types::element::{Element, array, encoded_len, starts_with, starts_with_short_text};
use crate::types::starts::Starts;

const HEADER: usize = 3;
const FLAGS: usize = 2;
const HAS_DEADLINES: u8 = 1;
const HAD_LONG_VALUE: u8 = 2;
const DEADLINE: usize = size_of::<i64>();
const NO_DEADLINE: i64 = -1;
/// The count has 16 bits.
const MOST_FIELDS: usize = u16::MAX as usize;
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

/// Whether a hash of so many bytes and fields can take one more field, or another value for one that it has.
#[inline(always)]
pub fn has_room(bytes: usize, fields: usize, is_new: bool, packing: Packing) -> bool {
    bytes <= LARGEST_LISTPACK && (!is_new || fields < packing.hash_entries.min(MOST_FIELDS))
}

/// Where a field lies in the whole hash.
#[derive(Clone, Copy)]
pub struct Extent {
    start: usize,
    value_start: usize,
    end: usize,
}

impl Extent {
    #[inline(always)]
    pub(super) fn start(&self) -> usize {
        self.start
    }

    /// Its value and its deadline.
    #[inline(always)]
    pub(super) fn rest(self) -> Range<usize> {
        self.value_start..self.end
    }
}

/// What follows the header.
struct Sections<'a> {
    fields: &'a [u8],
    landmarks: &'a [Landmark],
    tags: &'a [Tag],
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
    fn sections(self) -> Sections<'a> {
        let tag_bytes = tags::bytes_for(self.len, self.has_deadlines);
        let (rest, tags) = self.body.split_at(self.body.len() - tag_bytes);
        let (fields, landmarks) = rest.split_at(rest.len() - landmarks::bytes_for(self.len));
        Sections {
            fields,
            landmarks: landmarks.as_chunks().0,
            tags: tags.as_chunks().0,
        }
    }

    #[inline(always)]
    pub fn find(self, name: Element) -> Option<(Field<'a>, Extent)> {
        if tags::are_kept(self.len, self.has_deadlines) {
            return self.find_tagged(name);
        }
        let code = match name {
            Element::Text(text) => names::code_of(Key::new(text)),
            _ => None,
        };
        // A hash from before the name was shared has its text.
        if self.has_landmarks() {
            return self.search(name, code);
        } else if let (Element::Text(text), Some(code)) = (name, code) {
            return self.find_by(0..self.body.len(), |field| {
                field.first_chunk() == Some(&code) || starts_with_short_text(field, text)
            });
        }
        self.find_unshared(name)
    }

    #[inline(never)]
    fn find_tagged(self, name: Element) -> Option<(Field<'a>, Extent)> {
        let (tags, tag) = (self.sections().tags, tags::of(name));
        let mut index = 0;
        loop {
            index += tags::position(&tags[index..], tag)?;
            let found = self.field_at(self.offset_of(index))?;
            if found.0.name.is(name) {
                return Some(found);
            }
            index += 1;
        }
    }

    #[inline(never)]
    fn find_unshared(self, name: Element) -> Option<(Field<'a>, Extent)> {
        let name = name.encode();
        let name = &name[..];
        self.find_by(0..self.body.len(), |field| starts_with(field, name))
    }

    /// The same in a hash with landmarks but no tags.
    #[inline(never)]
    fn search(self, name: Element, code: Option<names::Code>) -> Option<(Field<'a>, Extent)> {
        code.and_then(|code| self.search_for(&code))
            .or_else(|| self.search_for(&name.encode()))
    }

    fn search_for(self, name: &[u8]) -> Option<(Field<'a>, Extent)> {
        let Sections {
            fields, landmarks, ..
        } = self.sections();
        let mut from = 0;
        loop {
            let seen = from + landmarks::find_bytes(&fields[from..], name)?;
            let stretch = landmarks::stretch_around(landmarks, seen, fields.len());
            from = stretch.end;
            if let Some(found) = self.find_by(stretch, |field| starts_with(field, name)) {
                return Some(found);
            }
        }
    }

    /// The bytes of each field.
    #[inline(always)]
    fn encoded(self) -> impl Iterator<Item = &'a [u8]> {
        let mut rest = self.body;
        (0..self.len).map_while(move |_| rest.split_off(..measure(rest, self.has_deadlines).1))
    }

    /// Goes through the fields in a stretch of the body.
    #[inline(always)]
    fn find_by(
        self,
        stretch: Range<usize>,
        is_it: impl Fn(&[u8]) -> bool,
    ) -> Option<(Field<'a>, Extent)> {
        let end = stretch.end;
        let mut rest = &self.body[stretch];
        while !rest.is_empty() {
            if is_it(rest) {
                return self.field_at(end - rest.len());
            }
            rest = &rest[measure(rest, self.has_deadlines).1..];
        }
        None
    }

    /// Those of the fields, if so many lookups would take longer without them. Each may add a field.
    #[inline]
    pub fn starts_for(self, lookups: usize) -> Option<Starts> {
        /// A search with landmarks costs about as much as indexing so many fields.
        const SEARCH_COST: usize = 8;
        let is_tagged = tags::are_kept(self.len, self.has_deadlines);
        if !Starts::pays(self.len, lookups) || is_tagged || lookups * SEARCH_COST < self.len {
            return None;
        }
        let mut rest = self;
        let names = std::iter::from_fn(|| {
            let offset = self.body.len() - rest.body.len();
            Some((rest.next()?.name.hash(), offset))
        });
        Some(Starts::new(self.len + lookups, names))
    }

    /// As [`Self::find`].
    #[inline(always)]
    pub fn find_through(
        self,
        starts: &Starts,
        name: Element,
    ) -> Result<(Field<'a>, Extent), Vacancy> {
        starts.search(name.hash(), |offset| {
            self.field_at(offset)
                .filter(|(field, _)| field.name.is(name))
        })
    }

    /// How far into the body the next field will start.
    #[inline(always)]
    pub fn end(self) -> usize {
        self.sections().fields.len()
    }

    /// How far into the body one starts.
    #[inline(always)]
    pub fn offset_for(self, extent: Extent) -> usize {
        extent.start - body_start(self.has_deadlines)
    }

    /// Whether any field is reached in a few steps.
    #[inline(always)]
    pub fn has_landmarks(self) -> bool {
        landmarks::bytes_for(self.len) > 0
    }

    /// The field with this index, which is below the length.
    pub fn at(self, index: usize) -> Option<Field<'a>> {
        Some(self.field_at(self.offset_of(index))?.0)
    }

    #[inline(always)]
    fn offset_of(self, index: usize) -> usize {
        let marks = self.sections().landmarks;
        let passed = marks.len().min(index / landmarks::SPACING);
        let mut offset = landmarks::end_of(&marks[..passed]);
        for _ in passed * landmarks::SPACING..index {
            offset += measure(&self.body[offset..], self.has_deadlines).1;
        }
        offset
    }

    /// The field that starts so far into the body.
    #[inline(always)]
    fn field_at(self, offset: usize) -> Option<(Field<'a>, Extent)> {
        let body = &self.body[offset..];
        let (name_len, len) = measure(body, self.has_deadlines);
        let start = body_start(self.has_deadlines) + offset;
        let extent = Extent {
            start,
            value_start: start + name_len,
            end: start + len,
        };
        Some((Self { body, ..self }.next()?, extent))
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

#[inline(always)]
fn read_deadline(bytes: &[u8]) -> Option<i64> {
    Some(i64::from_le_bytes(array(bytes))).filter(|&time| time != NO_DEADLINE)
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
