//! Strings, which are also bitmaps. However one is stored, it reads as Redis's bytes and length.

mod algebra;
mod bits;
mod combine;
mod field;
pub mod hyperloglog;
pub mod kernels;
mod lcs;
mod page;
mod paged;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

use triomphe::{Arc, ThinArc};

pub use algebra::{BitOp, Sources};
pub use field::{Field, Overflow};
pub use lcs::{Lcs, MAX_LCS_CELLS};
pub use page::{PAGE_BITS, PAGE_BYTES, Page, PageView};
pub use paged::Paged;

use crate::memory::good_size;

const INLINE: usize = 14;
/// Pages cannot store a string this short in much less.
const ALWAYS_FLAT: usize = 512;
/// Up to here a dense string stays flat, since rounding it up to whole pages would waste much.
const LONGEST_FLAT: usize = 64 * 1024;
const FLAT_HEADER: usize = 2 * size_of::<usize>();

#[derive(Clone)]
pub struct Str(Form);

/// The bytes between a string's length and its capacity are zero.
#[derive(Clone)]
enum Form {
    Inline { len: u8, bytes: [u8; INLINE] },
    Flat { len: u32, bytes: ThinArc<(), u8> },
    Paged(Arc<Paged>),
}

pub enum StrView<'a> {
    Flat(&'a [u8]),
    Paged(&'a Paged),
}

impl Default for Str {
    fn default() -> Self {
        Self(Form::Inline {
            len: 0,
            bytes: [0; INLINE],
        })
    }
}

/// Whether pages would be the better store for `len` bytes with so many set bits.
fn wants_pages(len: usize, ones: impl FnOnce() -> u64) -> bool {
    len > LONGEST_FLAT || (len > ALWAYS_FLAT && ones() < len as u64 / 8)
}

impl From<&[u8]> for Str {
    #[inline]
    fn from(text: &[u8]) -> Self {
        if text.len() <= INLINE {
            let mut bytes = [0; INLINE];
            bytes[..text.len()].copy_from_slice(text);
            Self(Form::Inline {
                len: text.len() as u8,
                bytes,
            })
        } else if wants_pages(text.len(), || kernels::count(text)) {
            Self(Form::Paged(Arc::new(Paged::from_bytes(text))))
        } else {
            Self(Form::Flat {
                len: text.len() as u32,
                bytes: ThinArc::from_header_and_slice((), text),
            })
        }
    }
}

impl From<Paged> for Str {
    fn from(paged: Paged) -> Self {
        if wants_pages(paged.len(), || paged.count(0..paged.len() as u64 * 8)) {
            return Self(Form::Paged(Arc::new(paged)));
        }
        let mut bytes = vec![0; paged.len()];
        paged.read(0, &mut bytes);
        Self::from(&bytes[..])
    }
}

impl Str {
    #[inline]
    pub fn view(&self) -> StrView<'_> {
        match &self.0 {
            Form::Inline { len, bytes } => StrView::Flat(&bytes[..usize::from(*len)]),
            Form::Flat { len, bytes } => StrView::Flat(&bytes.slice[..*len as usize]),
            Form::Paged(paged) => StrView::Paged(paged),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self.view() {
            StrView::Flat(bytes) => bytes.len(),
            StrView::Paged(paged) => paged.len(),
        }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Inline { .. } => 0,
            Form::Flat { bytes, .. } => FLAT_HEADER + bytes.slice.len(),
            Form::Paged(paged) => paged.heap_bytes(),
        }
    }

    /// All the bytes in one piece, unless there are more than `limit`.
    #[inline]
    pub fn bytes(&self, limit: usize) -> Option<Cow<'_, [u8]>> {
        (self.len() <= limit).then(|| match self.view() {
            StrView::Flat(bytes) => Cow::Borrowed(bytes),
            StrView::Paged(paged) => {
                let mut bytes = vec![0; paged.len()];
                paged.read(0, &mut bytes);
                Cow::Owned(bytes)
            }
        })
    }

    /// Shows `visit` all the bytes, a piece at a time.
    pub fn for_each_piece(&self, mut visit: impl FnMut(&[u8])) {
        match self.view() {
            StrView::Flat(bytes) => visit(bytes),
            StrView::Paged(paged) => {
                let mut buffer = [0; PAGE_BYTES];
                for start in (0..paged.len()).step_by(PAGE_BYTES) {
                    let piece = &mut buffer[..PAGE_BYTES.min(paged.len() - start)];
                    paged.read(start, piece);
                    visit(piece);
                }
            }
        }
    }

    pub fn to_paged(&self) -> Arc<Paged> {
        match (&self.0, self.view()) {
            (Form::Paged(paged), _) => paged.clone(),
            (_, StrView::Flat(bytes)) => Arc::new(Paged::from_bytes(bytes)),
            (_, StrView::Paged(_)) => unreachable!("only the paged form has a paged view"),
        }
    }

    /// Some of the bytes from `start` on, if they are stored as they are.
    #[inline]
    fn stored_from(&self, start: usize) -> &[u8] {
        match self.view() {
            StrView::Flat(bytes) => bytes.get(start..).unwrap_or_default(),
            StrView::Paged(paged) => match paged.page(start / PAGE_BYTES).view() {
                PageView::Dense(bytes) => &bytes.0[start % PAGE_BYTES..],
                PageView::Sparse(_) => &[],
            },
        }
    }

    /// Copies out the bytes from `start` on. Those past the end read as zero.
    #[inline]
    pub fn read(&self, start: usize, out: &mut [u8]) {
        match self.view() {
            StrView::Paged(paged) => paged.read(start, out),
            StrView::Flat(bytes) => {
                let present = bytes.get(start..).unwrap_or_default();
                let (head, tail) = out.split_at_mut(present.len().min(out.len()));
                head.copy_from_slice(&present[..head.len()]);
                tail.fill(0);
            }
        }
    }

    /// Overwrites the bytes from `start` on, padding the string with zeros to reach them.
    #[inline]
    pub fn write(&mut self, start: usize, text: &[u8]) {
        let end = start + text.len();
        match &mut self.0 {
            Form::Paged(paged) => Arc::make_mut(paged).write(start, text),
            Form::Inline { len, bytes } if end <= INLINE => {
                bytes[start..end].copy_from_slice(text);
                *len = (*len).max(end as u8);
            }
            Form::Flat { len, bytes }
                if end <= bytes.slice.len() && ThinArc::strong_count(bytes) == 1 =>
            {
                bytes.with_arc_mut(|bytes| {
                    let bytes = Arc::get_mut(bytes).expect("sole owner");
                    bytes.slice_mut()[start..end].copy_from_slice(text);
                });
                *len = (*len).max(end as u32);
            }
            _ => self.reallocate_and_write(start, text),
        }
    }

    #[cold]
    fn reallocate_and_write(&mut self, start: usize, text: &[u8]) {
        let len = self.len().max(start + text.len());
        if wants_pages(len, || {
            self.count(0..self.len() as u64 * 8) + kernels::count(text)
        }) {
            self.0 = Form::Paged(self.to_paged());
            return self.write(start, text);
        }
        let mut bytes = vec![0; good_size(FLAT_HEADER + len) - FLAT_HEADER];
        self.read(0, &mut bytes);
        bytes[start..][..text.len()].copy_from_slice(text);
        self.0 = Form::Flat {
            len: len as u32,
            bytes: ThinArc::from_header_and_slice((), &bytes),
        };
    }

    /// Pads the string with zeros to at least `len` bytes, and says whether it grew.
    #[inline]
    pub fn grow(&mut self, len: usize) -> bool {
        let grows = len > self.len();
        if grows {
            self.write(len, &[]);
        }
        grows
    }

    #[inline]
    pub fn bit(&self, offset: u64) -> bool {
        match self.view() {
            StrView::Flat(bytes) => bits::get(bytes, offset as usize),
            StrView::Paged(paged) => {
                let (index, within) = paged::locate(offset);
                paged.page(index).get(within as u16)
            }
        }
    }

    /// Inverts a bit that lies inside the string.
    #[inline]
    pub fn flip(&mut self, offset: u64) {
        self.flip_in_byte(offset as usize / 8, bits::mask(offset as usize));
    }

    /// Inverts the bits of `mask` in a byte that lies inside the string.
    fn flip_in_byte(&mut self, at: usize, mask: u8) {
        if let Form::Paged(paged) = &mut self.0 {
            Arc::make_mut(paged).edit(at / PAGE_BYTES, |page| page.flip(at % PAGE_BYTES, mask));
        } else {
            let mut byte = [0];
            self.read(at, &mut byte);
            self.write(at, &[byte[0] ^ mask]);
        }
    }

    /// Fetches what [`Self::prefetch_bit`] will read.
    #[inline]
    pub fn prefetch_directory(&self, offset: u64) {
        if let StrView::Paged(paged) = self.view() {
            paged.prefetch_entry(offset);
        }
    }

    #[inline]
    pub fn prefetch_bit(&self, offset: u64) {
        if let StrView::Paged(paged) = self.view() {
            let (index, within) = paged::locate(offset);
            paged.page(index).prefetch(within);
        }
    }

    /// The set bits in a range inside the string.
    pub fn count(&self, range: Range<u64>) -> u64 {
        match self.view() {
            _ if range.is_empty() => 0,
            StrView::Flat(bytes) => bits::count(bytes, range.start as usize..range.end as usize),
            StrView::Paged(paged) => paged.count(range),
        }
    }

    /// The first offset in a range inside the string whose bit equals `bit`.
    pub fn position(&self, bit: bool, range: Range<u64>) -> Option<u64> {
        let found = match self.view() {
            StrView::Flat(bytes) => bits::offsets(bytes, bit, range.start as usize).next()? as u64,
            StrView::Paged(paged) if bit => paged.offsets(range.start).next()?,
            StrView::Paged(paged) => paged.first_zero(range.start),
        };
        range.contains(&found).then_some(found)
    }

    /// The offsets of the first `limit` set bits from `from` on.
    pub fn offsets(&self, from: u64, limit: usize) -> Vec<u64> {
        match self.view() {
            StrView::Flat(bytes) => bits::offsets(bytes, true, from as usize)
                .take(limit)
                .map(|offset| offset as u64)
                .collect(),
            StrView::Paged(paged) => paged.offsets(from).take(limit).collect(),
        }
    }
}
