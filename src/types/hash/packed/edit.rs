//! Making and changing a small hash.

use std::ops::Range;

use smallvec::SmallVec;

use super::landmarks::{self, Landmark};
use super::tags::{self, Tag};
use super::{
    DEADLINE, Extent, FLAGS, Field, Fields, HAD_LONG_VALUE, HAS_DEADLINES, HEADER, NO_DEADLINE,
    body_start, deadline_at, has_room, measure, read_deadline, soonest,
};
use crate::config::Packing;
use crate::memory::SharedBytes;
use crate::table::Key;
use crate::types::element::{Element, Encoded};
use crate::types::hash::names;

fn encode_deadline(deadline: Option<i64>) -> [u8; DEADLINE] {
    deadline.unwrap_or(NO_DEADLINE).to_le_bytes()
}

/// Adds the next landmark to a hash whose landmarks lie there.
#[cold]
fn add_landmark(bytes: &mut SharedBytes, earlier: Range<usize>, has_deadlines: bool) {
    let fields = &bytes[body_start(has_deadlines)..earlier.start];
    let mut offset = landmarks::end_of(bytes[earlier.clone()].as_chunks().0);
    for _ in 0..landmarks::SPACING {
        offset += measure(&fields[offset..], has_deadlines).1;
    }
    bytes.splice(earlier.end..earlier.end, &landmarks::at(offset));
}

#[cold]
fn tags_of(fields: Fields) -> Vec<Tag> {
    fields.map(|field| tags::of(field.name)).collect()
}

/// How many fields of a hash with landmarks come before this one.
fn index_of(fields: Fields, extent: Extent) -> usize {
    let sections = fields.sections();
    let offset = fields.offset_for(extent);
    let passed = landmarks::passed(sections.landmarks, offset);
    let mut start = landmarks::end_of(&sections.landmarks[..passed]);
    let mut index = passed * landmarks::SPACING;
    while start < offset {
        start += measure(&sections.fields[start..], fields.has_deadlines).1;
        index += 1;
    }
    index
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
    let end = bytes.len() - tags::bytes_for(len, has_deadlines);
    let body = &mut bytes.make_mut()[body_start(has_deadlines)..end];
    let (fields, marks) = body.split_at_mut(body.len() - landmarks::bytes_for(len));
    for landmark in marks.as_chunks_mut().0 {
        let offset = landmarks::offset_of(*landmark);
        if body_start(has_deadlines) + offset > edited.start {
            *landmark = landmarks::at(moved(fields, offset));
        }
    }
}

/// The soonest deadline, where none is before `least`. Fields mostly get theirs together, so that one is often
/// found early.
fn soonest_from(fields: Fields, least: i64) -> Option<i64> {
    let mut soonest = None;
    for field in fields.encoded() {
        match read_deadline(&field[field.len() - DEADLINE..]) {
            Some(deadline) if deadline == least => return Some(least),
            Some(deadline) => soonest = Some(deadline.min(soonest.unwrap_or(i64::MAX))),
            None => {}
        }
    }
    soonest
}

/// Keeps the soonest deadline true, after a field's has changed.
#[inline(always)]
fn note_deadline(bytes: &mut SharedBytes, old: Option<i64>, new: Option<i64>) {
    if old == new {
        return;
    }
    let before = soonest(bytes);
    let mut soonest = before.into_iter().chain(new).min();
    if soonest == old {
        soonest = old.and_then(|old| soonest_from(Fields::new(bytes), old));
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
    if encoded.len() != extent.rest().len() {
        move_landmarks(bytes, extent, |_, offset| {
            offset + encoded.len() - extent.rest().len()
        });
    }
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

/// Makes a hash of distinct fields that are all at hand.
pub struct Builder {
    bytes: Vec<u8>,
    landmarks: SmallVec<[Landmark; 8]>,
    len: usize,
}

impl Builder {
    pub fn new() -> Self {
        let mut bytes = Vec::with_capacity(512);
        bytes.resize(HEADER, 0);
        Self {
            bytes,
            landmarks: SmallVec::new(),
            len: 0,
        }
    }

    /// One whose fields will be copied from another hash. None has a deadline so far.
    fn with_deadlines(had_long_value: bool, capacity: usize) -> Self {
        let flags = HAS_DEADLINES | if had_long_value { HAD_LONG_VALUE } else { 0 };
        let mut bytes = Vec::with_capacity(capacity);
        bytes.extend_from_slice(&[0, 0, flags]);
        bytes.extend_from_slice(&encode_deadline(None));
        Self {
            bytes,
            landmarks: SmallVec::new(),
            len: 0,
        }
    }

    /// Returns whether a hash without deadlines can have the field.
    #[inline(always)]
    pub fn try_push(&mut self, field: Field, packing: Packing) -> bool {
        if !has_room(self.bytes.len(), self.len, true, packing) || field.deadline.is_some() {
            return false;
        } else if !field.is_short(packing) {
            if !field.fits_beside(self.bytes.len()) {
                return false;
            }
            self.bytes[FLAGS] |= HAD_LONG_VALUE;
        }
        self.begin_field(false);
        match share(field.name) {
            Some(code) => self.bytes.extend_from_slice(&code),
            None => field.name.append_to(&mut self.bytes),
        }
        field.value.append_to(&mut self.bytes);
        true
    }

    #[inline(always)]
    fn begin_field(&mut self, has_deadlines: bool) {
        if self.len > 0 && self.len.is_multiple_of(landmarks::SPACING) {
            let offset = self.bytes.len() - body_start(has_deadlines);
            self.landmarks.push(landmarks::at(offset));
        }
        self.len += 1;
    }

    pub fn finish(self) -> SharedBytes {
        self.finish_with(&[])
    }

    fn finish_with(mut self, tags: &[Tag]) -> SharedBytes {
        let landmarks = &self.landmarks.as_flattened()[..landmarks::bytes_for(self.len)];
        self.bytes.extend_from_slice(landmarks);
        self.bytes.extend_from_slice(tags.as_flattened());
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
    let (marked, tagged) = (
        landmarks::bytes_for(len),
        tags::bytes_for(len, has_deadlines),
    );
    let end = bytes.len() - tagged - marked;
    bytes.splice(end..end, &encoded);
    let end = end + encoded.len();
    for marked in (marked..landmarks::bytes_for(len + 1)).step_by(size_of::<Landmark>()) {
        add_landmark(bytes, end..end + marked, has_deadlines);
    }
    set_len(bytes, len + 1);
    if tagged > 0 {
        bytes.extend_from_slice(&tags::of(field.name));
    } else if tags::are_kept(len + 1, has_deadlines) {
        let tags = tags_of(Fields::new(bytes));
        bytes.extend_from_slice(tags.as_flattened());
    }
    note_deadline(bytes, None, field.deadline);
}

pub fn remove(bytes: &mut SharedBytes, extent: Extent) {
    let Fields {
        len, has_deadlines, ..
    } = Fields::new(bytes);
    let old = deadline_at(bytes, extent.end);
    let tags_start = bytes.len() - tags::bytes_for(len, has_deadlines);
    let spare_landmarks = landmarks::bytes_for(len) - landmarks::bytes_for(len - 1);
    if tags::are_kept(len - 1, has_deadlines) {
        let tag = tags_start + index_of(Fields::new(bytes), extent) * size_of::<Tag>();
        bytes.splice(tag..tag + size_of::<Tag>(), &[]);
        bytes.splice(tags_start - spare_landmarks..tags_start, &[]);
    } else {
        bytes.truncate(tags_start - spare_landmarks);
    }
    bytes.splice(extent.start..extent.end, &[]);
    set_len(bytes, len - 1);
    // A later field has moved, and the one after it has taken its index.
    move_landmarks(bytes, extent, |fields, offset| {
        let moved = offset - (extent.end - extent.start);
        moved + measure(&fields[moved..], has_deadlines).1
    });
    note_deadline(bytes, old, None);
    bytes.trim_if_long();
}

/// Removes in one pass the fields whose deadline is before `now`, and returns their names.
pub fn remove_due(bytes: &mut SharedBytes, now: i64) -> Vec<Vec<u8>> {
    let fields = Fields::new(bytes);
    let mut names = Vec::new();
    if !fields.has_deadlines {
        return names;
    }
    let mut kept = Builder::with_deadlines(fields.had_long_value, bytes.len());
    let mut soonest = i64::MAX;
    let tags = fields.sections().tags;
    let mut kept_tags = Vec::with_capacity(tags.len());
    for (index, field) in fields.encoded().enumerate() {
        match read_deadline(&field[field.len() - DEADLINE..]) {
            Some(deadline) if deadline < now => {
                let only = Fields {
                    body: field,
                    len: 1,
                    ..fields
                };
                names.extend(only.map(|field| field.name.to_vec()));
            }
            deadline => {
                soonest = soonest.min(deadline.unwrap_or(i64::MAX));
                kept.begin_field(true);
                kept.bytes.extend_from_slice(field);
                if let Some(&tag) = tags.get(index) {
                    kept_tags.push(tag);
                }
            }
        }
    }
    let soonest = encode_deadline((soonest < i64::MAX).then_some(soonest));
    kept.bytes[HEADER..][..DEADLINE].copy_from_slice(&soonest);
    if !tags::are_kept(kept.len, true) {
        kept_tags.clear();
    }
    *bytes = kept.finish_with(&kept_tags);
    names
}

/// A hash that has no room for deadlines, with such room.
#[cold]
pub fn with_deadlines(fields: Fields) -> SharedBytes {
    let len = body_start(true) + fields.body.len() + fields.len * (DEADLINE + size_of::<Tag>());
    let mut builder = Builder::with_deadlines(fields.had_long_value, len);
    for field in fields.encoded() {
        builder.begin_field(true);
        builder.bytes.extend_from_slice(field);
        builder.bytes.extend_from_slice(&encode_deadline(None));
    }
    if tags::are_kept(fields.len, true) {
        builder.finish_with(&tags_of(fields))
    } else {
        builder.finish()
    }
}
