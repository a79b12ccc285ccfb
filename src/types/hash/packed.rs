//! A small hash: a count, a flag, and each field's name and value. Once any field has had a deadline
//! the flag is set, and each value is followed by eight bytes for one.

use std::ops::Range;

use crate::memory::SharedBytes;
use crate::types::element::{Element, Encoded, array, encoded_len, starts_with};

const HEADER: usize = 3;
const DEADLINE: usize = size_of::<i64>();
const NO_DEADLINE: i64 = -1;
/// The count has 16 bits.
pub const MOST_FIELDS: usize = u16::MAX as usize;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: Element<'a>,
    pub value: Element<'a>,
    /// In milliseconds since the Unix epoch.
    pub deadline: Option<i64>,
}

#[derive(Clone, Copy, Default)]
pub struct Fields<'a> {
    len: usize,
    pub has_deadlines: bool,
    body: &'a [u8],
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        match bytes {
            [low, high, flag, body @ ..] => Self {
                len: u16::from_le_bytes([*low, *high]).into(),
                has_deadlines: *flag != 0,
                body,
            },
            _ => Self::default(),
        }
    }

    /// A field, and where it lies in the whole hash.
    #[inline]
    pub fn find(self, name: Element) -> Option<(Field<'a>, Range<usize>)> {
        let name = name.encode();
        let mut rest = self.body;
        while !rest.is_empty() {
            let name_len = encoded_len(rest);
            let len = name_len
                + encoded_len(&rest[name_len..])
                + if self.has_deadlines { DEADLINE } else { 0 };
            if starts_with(rest, &name) {
                let start = HEADER + self.body.len() - rest.len();
                return Some((Self { body: rest, ..self }.next()?, start..start + len));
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
        let name = Element::take(&mut self.body);
        let value = Element::take(&mut self.body);
        let mut deadline = None;
        if self.has_deadlines {
            deadline =
                Some(i64::from_le_bytes(array(self.body))).filter(|&time| time != NO_DEADLINE);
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

#[inline]
pub fn encode(field: Field, has_deadlines: bool) -> Encoded {
    let mut out = field.name.encode();
    field.value.encode_into(&mut out);
    if has_deadlines {
        out.extend_from_slice(&field.deadline.unwrap_or(NO_DEADLINE).to_le_bytes());
    }
    out
}

fn set_len(bytes: &mut SharedBytes, len: usize) {
    bytes.make_mut()[..2].copy_from_slice(&(len as u16).to_le_bytes());
}

pub fn push(bytes: &mut SharedBytes, field: &[u8]) {
    let len = Fields::new(bytes).len;
    if bytes.is_empty() {
        // Most hashes get several fields at once.
        bytes.reserve(128);
        bytes.resize(HEADER, 0);
    }
    bytes.extend_from_slice(field);
    set_len(bytes, len + 1);
}

pub fn remove(bytes: &mut SharedBytes, extent: Range<usize>) {
    let len = Fields::new(bytes).len;
    bytes.splice(extent, &[]);
    set_len(bytes, len - 1);
    if bytes.capacity() > 256 {
        bytes.trim();
    }
}

/// The same hash, with room for deadlines.
#[cold]
pub fn with_deadlines(fields: Fields) -> SharedBytes {
    let mut bytes = SharedBytes::from(&[0, 0, 1][..]);
    for field in fields {
        push(&mut bytes, &encode(field, true));
    }
    bytes
}
