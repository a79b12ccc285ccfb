//! Reading a string's bytes and bits.

use std::borrow::Cow;
use std::ops::Range;

use super::group::{GROUP_PAGES, PageReader, pages_within};
use super::page::{PAGE_BITS, PAGE_BYTES, PAGE_WORDS, PageRef, Shape};
use super::{StrRef, bits, paged};
use crate::memory::{WORTH_OVERLAPPING, Wanted, fetch_in_batches};

impl<'a> StrRef<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => bytes.len(),
            Self::Large(paged) => paged.len(),
        }
    }

    /// About how many bytes an operation on all of it reads.
    pub fn stored_bytes(self) -> usize {
        match self {
            Self::Packed(bytes) => bytes.len(),
            Self::Large(paged) => paged.heap_bytes(),
        }
    }

    /// A bit for each page of a group that may have a set bit.
    #[inline]
    pub(super) fn present(self, group: usize) -> u64 {
        match self {
            Self::Packed(bytes) => pages_within(bytes.len(), group),
            Self::Large(paged) => paged.present(group),
        }
    }

    /// The most bits that may be set in a group.
    #[inline]
    pub(super) fn ones_in(self, group: usize) -> usize {
        match self {
            Self::Packed(_) => self.present(group).count_ones() as usize * PAGE_BITS,
            Self::Large(paged) => paged.ones_in(group),
        }
    }

    /// Fetches what finding the pages of a group will read.
    #[inline]
    pub(super) fn prefetch_group(self, group: usize) {
        if let Self::Large(paged) = self {
            paged.prefetch_group(group);
        }
    }

    #[inline]
    pub(super) fn reader(self, group: usize) -> PageReader<'a> {
        match self {
            Self::Packed(bytes) => {
                let rest = bytes.get(group * GROUP_PAGES * PAGE_BYTES..);
                PageReader::of_bytes(rest.unwrap_or_default())
            }
            Self::Large(paged) => paged.reader(group),
        }
    }

    #[inline(always)]
    pub(super) fn page(self, index: usize) -> PageRef<'a> {
        match self {
            Self::Packed(bytes) => {
                Shape::Bytes(bytes.chunks(PAGE_BYTES).nth(index).unwrap_or_default()).into()
            }
            Self::Large(paged) => paged.page(index),
        }
    }

    pub fn count_all(self) -> u64 {
        self.count(0..self.len() as u64 * 8)
    }

    /// All the bytes in one piece, unless there are more than `limit`.
    #[inline]
    pub fn bytes(self, limit: usize) -> Option<Cow<'a, [u8]>> {
        (self.len() <= limit).then(|| match self {
            Self::Packed(bytes) => Cow::Borrowed(bytes),
            Self::Large(paged) => {
                let mut bytes = vec![0; paged.len()];
                paged.read(0, &mut bytes);
                Cow::Owned(bytes)
            }
        })
    }

    /// Shows `visit` all the bytes, a piece at a time.
    pub fn for_each_piece(self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Packed(bytes) => visit(bytes),
            Self::Large(paged) => {
                let mut buffer = [0; PAGE_BYTES];
                for start in (0..paged.len()).step_by(PAGE_BYTES) {
                    let len = PAGE_BYTES.min(paged.len() - start);
                    if let Some(frame) = paged.page(start / PAGE_BYTES).as_frame() {
                        visit(&frame.0[..len]);
                    } else {
                        paged.read(start, &mut buffer[..len]);
                        visit(&buffer[..len]);
                    }
                }
            }
        }
    }

    /// Some of the bytes from `start` on, if they are stored as they are.
    #[inline]
    pub fn stored_from(self, start: usize) -> &'a [u8] {
        match self {
            Self::Packed(bytes) => bytes.get(start..).unwrap_or_default(),
            Self::Large(paged) => match paged.page(start / PAGE_BYTES).as_frame() {
                Some(bytes) => &bytes.0[start % PAGE_BYTES..],
                None => &[],
            },
        }
    }

    /// Copies out the bytes from `start` on. Those past the end read as zero.
    #[inline]
    pub fn read(self, start: usize, out: &mut [u8]) {
        match self {
            Self::Large(paged) => paged.read(start, out),
            Self::Packed(bytes) => bits::read_padded(bytes, start, out),
        }
    }

    /// The same for a few bytes, which a flat string gives without a call.
    #[inline(always)]
    pub fn read_array<const N: usize>(self, start: usize) -> [u8; N] {
        if let Self::Packed(bytes) = self
            && let Some(&array) = bytes.get(start..).and_then(<[u8]>::first_chunk)
        {
            return array;
        }
        let mut array = [0; N];
        self.read(start, &mut array);
        array
    }

    /// Appends a range inside the string. Unlike reading into new room, that writes most bytes once.
    pub fn append(self, range: Range<usize>, out: &mut Vec<u8>) {
        match self {
            Self::Large(paged) => paged.append(range, out),
            Self::Packed(bytes) => out.extend_from_slice(&bytes[range]),
        }
    }

    #[inline(always)]
    pub fn bit(self, offset: u64) -> bool {
        match self {
            Self::Packed(bytes) => bits::get(bytes, offset as usize),
            Self::Large(paged) => {
                let (index, within) = paged::locate(offset);
                paged.page(index).get(within as u16)
            }
        }
    }

    /// Those bits of `mask` that are set in one word, which may lie past the end.
    #[inline(always)]
    pub(super) fn word(self, word: usize, mask: u64) -> u64 {
        match self {
            Self::Packed(bytes) => bits::word(bytes, word) & mask,
            Self::Large(paged) => paged.page(word / PAGE_WORDS).word(word % PAGE_WORDS, mask),
        }
    }

    /// Fetches what [`Self::want_bit`] will read.
    #[inline]
    pub fn prefetch_directory(self, offset: u64) {
        if let Self::Large(paged) = self {
            paged.prefetch_entry(offset);
        }
    }

    /// Where a bit will be looked for, or changed. `None` asks for another call, once an index has been fetched.
    #[inline(always)]
    pub fn want_bit(self, offset: u64, edits: bool, is_first_call: bool) -> Option<Wanted> {
        let Self::Large(paged) = self else {
            return Some(Wanted::default());
        };
        let (index, within) = paged::locate(offset);
        let page = paged.page(index);
        match page.shape {
            Shape::Masked(masked) if is_first_call => {
                masked.prefetch_summary();
                None
            }
            Shape::Masked(masked) if edits => Some(masked.want_for_edit(within)),
            _ => Some(page.want(within)),
        }
    }

    /// Fetches the places of a command's bits, if it has several.
    #[inline(always)]
    pub fn prefetch_bits(self, offsets: impl ExactSizeIterator<Item = u64>, edits: bool) {
        if offsets.len() < WORTH_OVERLAPPING || matches!(self, Self::Packed(_)) {
            return;
        }
        fetch_in_batches(offsets, |offsets| {
            offsets
                .iter()
                .for_each(|&offset| self.prefetch_directory(offset));
            for is_first_call in [true, false] {
                offsets.retain(|&mut offset| {
                    let wanted = self.want_bit(offset, edits, is_first_call);
                    wanted.unwrap_or_default().prefetch();
                    wanted.is_none()
                });
            }
        });
    }

    /// The set bits in a range inside the string.
    pub fn count(self, range: Range<u64>) -> u64 {
        match self {
            _ if range.is_empty() => 0,
            Self::Packed(bytes) => bits::count(bytes, range.start as usize..range.end as usize),
            Self::Large(paged) => paged.count(range),
        }
    }

    /// The first offset in a range inside the string whose bit equals `bit`.
    pub fn position(self, bit: bool, range: Range<u64>) -> Option<u64> {
        let found = match self {
            Self::Packed(bytes) => bits::offsets(bytes, bit, range.start as usize).next()? as u64,
            Self::Large(paged) if bit => paged.first_one(range.start)?,
            Self::Large(paged) => paged.first_zero(range.start),
        };
        range.contains(&found).then_some(found)
    }

    /// The offsets of the first `limit` set bits from `from` on.
    pub fn offsets(self, from: u64, limit: usize) -> Vec<u64> {
        match self {
            Self::Packed(bytes) => bits::offsets(bytes, true, from as usize)
                .take(limit)
                .map(|offset| offset as u64)
                .collect(),
            Self::Large(paged) => paged.offsets(from).take(limit).collect(),
        }
    }
}
