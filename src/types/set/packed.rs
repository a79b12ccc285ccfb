//! A small set. Its first byte is the width of its integers, which follow in rising order. If it
//! has had other members that byte is 0 or 1, and a count and the elements follow, oldest first.

use std::ops::Range;

use crate::memory::SharedBytes;
use crate::table::Vacancy;
use crate::types::Insertion;
use crate::types::element::{Element, array, encoded_len, starts_with};
use crate::types::starts::Starts;

/// The first byte of a listed set that Redis would have made a hash table.
const OUTGROWN: u8 = 1;
const LISTED_HEADER: usize = 3;
/// The count has 16 bits.
pub const MOST_LISTED: usize = u16::MAX as usize;

#[derive(Clone, Copy)]
pub struct Packed<'a> {
    len: usize,
    width: usize,
    body: &'a [u8],
}

fn width_of(integer: i64) -> usize {
    if i16::try_from(integer).is_ok() {
        2
    } else if i32::try_from(integer).is_ok() {
        4
    } else {
        8
    }
}

impl<'a> Packed<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        match bytes {
            [] => Self {
                len: 0,
                width: 2,
                body: bytes,
            },
            [0 | OUTGROWN, low, high, body @ ..] => Self {
                len: u16::from_le_bytes([*low, *high]).into(),
                width: 0,
                body,
            },
            [width, body @ ..] => Self {
                len: body.len() >> width.trailing_zeros(),
                width: (*width).into(),
                body,
            },
        }
    }

    #[inline]
    pub fn is_integers(self) -> bool {
        self.width > 0
    }

    #[inline]
    fn integer(self, index: usize) -> i64 {
        let bytes = &self.body[index * self.width..];
        match self.width {
            2 => i16::from_le_bytes(array(bytes)).into(),
            4 => i32::from_le_bytes(array(bytes)).into(),
            _ => i64::from_le_bytes(array(bytes)),
        }
    }

    /// The width of a set of integers, and their bytes.
    pub fn cells(self) -> (usize, &'a [u8]) {
        (self.width, self.body)
    }

    /// Whether integers that came from a file are in the order that they have to be in.
    pub fn is_rising(self) -> bool {
        fn rise<const WIDTH: usize, T: Ord>(body: &[u8], read: impl Fn([u8; WIDTH]) -> T) -> bool {
            let cells = body.as_chunks().0;
            cells.is_sorted_by(|&low, &high| read(low) < read(high))
        }
        match self.width {
            2 => rise(self.body, i16::from_le_bytes),
            4 => rise(self.body, i32::from_le_bytes),
            _ => rise(self.body, i64::from_le_bytes),
        }
    }

    /// The members as numbers, if they are integers of four bytes and none is negative.
    #[inline]
    pub fn as_short_ids(self) -> Option<impl ExactSizeIterator<Item = u32>> {
        let are_ids = self.width == 4 && self.len > 0 && self.integer(0) >= 0;
        let cells = self.body.as_chunks().0;
        are_ids.then(|| cells.iter().map(|&cell| u32::from_le_bytes(cell)))
    }

    /// The members of a set of integers, as a large set would keep them.
    pub fn ids(self) -> Vec<u64> {
        (0..self.len)
            .map(|index| self.integer(index).cast_unsigned())
            .collect()
    }

    #[inline(always)]
    fn search(self, wanted: i64) -> Result<usize, usize> {
        match self.width {
            2 => self
                .body
                .as_chunks()
                .0
                .binary_search_by_key(&wanted, |&bytes| i16::from_le_bytes(bytes).into()),
            4 => self
                .body
                .as_chunks()
                .0
                .binary_search_by_key(&wanted, |&bytes| i32::from_le_bytes(bytes).into()),
            _ => self
                .body
                .as_chunks()
                .0
                .binary_search_by_key(&wanted, |&bytes| i64::from_le_bytes(bytes)),
        }
    }

    /// Where a member lies in the whole set.
    #[inline]
    pub fn find(self, member: Element) -> Option<Range<usize>> {
        if self.is_integers() {
            let Element::Integer(integer) = member else {
                return None;
            };
            let start = 1 + self.search(integer).ok()? * self.width;
            return Some(start..start + self.width);
        }
        let encoded = member.encode();
        let mut rest = self.body;
        while !rest.is_empty() {
            if starts_with(rest, &encoded) {
                let start = LISTED_HEADER + self.body.len() - rest.len();
                return Some(start..start + encoded.len());
            }
            rest = &rest[encoded_len(rest)..];
        }
        None
    }

    /// Those of a listed set, with room for `more` members.
    pub fn starts(self, more: usize) -> Starts {
        let mut rest = self.body;
        let members = (0..self.len).map(|_| {
            let offset = self.body.len() - rest.len();
            (Element::take(&mut rest).hash(), offset)
        });
        Starts::new(self.len + more, members)
    }

    /// As [`Self::find`].
    #[inline(always)]
    pub fn find_through(self, starts: &Starts, member: Element) -> Result<Range<usize>, Vacancy> {
        starts.search(member.hash(), |offset| {
            let mut rest = &self.body[offset..];
            let is_it = Element::take(&mut rest).is(member);
            is_it.then(|| LISTED_HEADER + offset..LISTED_HEADER + self.end() - rest.len())
        })
    }

    /// Where a listed set's next member will start.
    #[inline(always)]
    pub fn end(self) -> usize {
        self.body.len()
    }

    /// A bit for each of up to 64 members that it has.
    pub fn find_all(self, members: &[Element]) -> u64 {
        bit_for_each(members, |member| match member {
            Element::Integer(integer) if self.is_integers() => self.search(integer).is_ok(),
            _ => self.find(member).is_some(),
        })
    }

    /// As [`Self::find_all`].
    #[inline]
    pub fn find_all_through(self, starts: &Starts, members: &[Element]) -> u64 {
        bit_for_each(members, |member| self.find_through(starts, member).is_ok())
    }

    /// Keeps those of another such set's [`Self::ids`] that it has too, or those that it lacks.
    pub fn sift(self, ids: &mut Vec<u64>, is_in: bool) {
        /// A search costs about as much as passing this many integers.
        const SEARCH_COST: usize = 6;
        if !self.is_integers() || ids.len() * SEARCH_COST < self.len {
            return ids
                .retain(|id| self.find(Element::Integer(id.cast_signed())).is_some() == is_in);
        }
        let own = self.ids();
        let [mut next, mut passed, mut kept] = [0; 3];
        while let (Some(&id), Some(&other)) = (ids.get(next), own.get(passed)) {
            ids[kept] = id;
            let is_done = id.cast_signed() <= other.cast_signed();
            kept += usize::from(is_done & ((id == other) == is_in));
            next += usize::from(is_done);
            passed += usize::from(id.cast_signed() >= other.cast_signed());
        }
        ids.drain(kept..if is_in { ids.len() } else { next });
    }

    pub fn at(mut self, index: usize) -> Option<Element<'a>> {
        if self.is_integers() {
            Some(Element::Integer(self.integer(index)))
        } else {
            self.nth(index)
        }
    }
}

/// The first member's is the lowest.
#[inline(always)]
fn bit_for_each(members: &[Element], is_found: impl Fn(Element) -> bool) -> u64 {
    members
        .iter()
        .rfold(0, |bits, &member| bits << 1 | u64::from(is_found(member)))
}

impl<'a> Iterator for Packed<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        self.len = self.len.checked_sub(1)?;
        if !self.is_integers() {
            return Some(Element::take(&mut self.body));
        }
        let integer = self.integer(0);
        self.body = &self.body[self.width..];
        Some(Element::Integer(integer))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl ExactSizeIterator for Packed<'_> {}

/// Adds to a set of integers, and says whether the integer is new.
#[inline]
pub fn add_integer(bytes: &mut SharedBytes, integer: i64) -> bool {
    let set = Packed::new(bytes);
    let Err(index) = set.search(integer) else {
        return false;
    };
    let width = width_of(integer).max(set.width);
    if width > set.width || bytes.is_empty() {
        let mut wider = SharedBytes::with_capacity(1 + (set.len + 1) * width);
        wider.push(width as u8);
        for index in 0..set.len {
            wider.extend_from_slice(&set.integer(index).to_le_bytes()[..width]);
        }
        *bytes = wider;
    }
    let start = 1 + index * width;
    // A copy of a known length needs no call.
    match width {
        2 => bytes.splice(start..start, &(integer as i16).to_le_bytes()),
        4 => bytes.splice(start..start, &(integer as i32).to_le_bytes()),
        _ => bytes.splice(start..start, &integer.to_le_bytes()),
    }
    true
}

/// What [`add_integer`] would do, if that is no more than an insertion.
#[inline(always)]
pub fn insertion(set: Packed, integer: i64) -> Option<Insertion> {
    if width_of(integer) > set.width || set.len == 0 {
        return None;
    }
    Some(match set.search(integer) {
        Ok(_) => Insertion::default(),
        Err(index) => Insertion {
            at: 1 + index * set.width,
            bytes: integer.to_le_bytes(),
            len: set.width,
        },
    })
}

/// A set of little-endian integers of this width.
pub fn of_cells(width: u8, cells: &[u8]) -> SharedBytes {
    let mut bytes = SharedBytes::with_capacity(1 + cells.len());
    bytes.push(width);
    bytes.extend_from_slice(cells);
    bytes
}

/// A set of integers that rise.
pub fn of_integers(integers: &[i64]) -> SharedBytes {
    fn write<const WIDTH: usize>(integers: &[i64], out: &mut [u8]) {
        for (cell, integer) in out.as_chunks_mut::<WIDTH>().0.iter_mut().zip(integers) {
            *cell = array(&integer.to_le_bytes());
        }
    }
    let mut bytes = SharedBytes::new();
    let (Some(&least), Some(&most)) = (integers.first(), integers.last()) else {
        return bytes;
    };
    let width = width_of(least).max(width_of(most));
    bytes.resize(1 + integers.len() * width, width as u8);
    let out = &mut bytes.make_mut()[1..];
    match width {
        2 => write::<2>(integers, out),
        4 => write::<4>(integers, out),
        _ => write::<8>(integers, out),
    }
    bytes
}

/// A set that keeps these distinct members in this order.
pub fn listed<'a>(members: impl Iterator<Item = Element<'a>>) -> SharedBytes {
    let mut body = Vec::with_capacity(256);
    body.resize(LISTED_HEADER, 0);
    let mut len = 0;
    for member in members {
        member.append_to(&mut body);
        len += 1;
    }
    let mut bytes = SharedBytes::from(&body[..]);
    set_len(&mut bytes, len);
    bytes
}

#[inline]
pub fn is_outgrown(bytes: &[u8]) -> bool {
    bytes.first() == Some(&OUTGROWN)
}

pub fn mark_outgrown(listed: &mut SharedBytes) {
    listed.make_mut()[0] = OUTGROWN;
}

fn set_len(bytes: &mut SharedBytes, len: usize) {
    bytes.make_mut()[1..LISTED_HEADER].copy_from_slice(&(len as u16).to_le_bytes());
}

/// Adds a new member to a listed set.
pub fn push(bytes: &mut SharedBytes, member: Element) {
    let len = Packed::new(bytes).len;
    bytes.extend_from_slice(&member.encode());
    set_len(bytes, len + 1);
}

pub fn remove(bytes: &mut SharedBytes, extent: Range<usize>) {
    let Packed { len, width, .. } = Packed::new(bytes);
    bytes.splice(extent, &[]);
    if width == 0 {
        set_len(bytes, len - 1);
    }
    bytes.trim_if_long();
}
