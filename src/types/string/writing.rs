//! Making and changing a string, which is flat while it is short or dense, and otherwise paged.

use triomphe::Arc;

use super::compact::{count_edges, is_surely_dense, looks_dense};
use super::page::PAGE_BYTES;
use super::{Paged, Str, bits, kernels};
use crate::memory::SharedBytes;

/// Pages cannot store a string this short in much less.
const ALWAYS_FLAT: usize = 512;
/// Up to here a dense string stays flat, since rounding it up to whole pages would waste much.
pub(super) const LONGEST_FLAT: usize = 64 * 1024;
/// Up to here, a string that comes whole and has only dense pages is flat until its first edit. Such
/// a one is mostly a document, which is quicker to store and to send in one piece.
const LONGEST_UNEDITED: usize = 256 * 1024;

/// Whether pages would be the better store for `len` bytes, which would list so many words.
fn wants_pages(len: usize, words: impl FnOnce() -> usize) -> bool {
    len > LONGEST_FLAT || (len > ALWAYS_FLAT && words() < len / 8)
}

/// Whether a string that comes whole is kept as it is.
#[inline]
fn stays_flat(bytes: &[u8]) -> bool {
    match bytes.len() {
        len @ ..=LONGEST_FLAT => {
            // Bits are sooner counted than edges, and few of either will do.
            let has_few_bits = || wants_pages(len, || kernels::count(bytes) as usize);
            len <= ALWAYS_FLAT
                || ((looks_dense(bytes) || !has_few_bits())
                    && !wants_pages(len, || listed_words(bytes, len)))
        }
        ..=LONGEST_UNEDITED => bytes.chunks_exact(PAGE_BYTES).all(is_surely_dense),
        _ => false,
    }
}

/// About how many words pages would list for these bytes, or any large number if that is many.
fn listed_words(bytes: &[u8], len: usize) -> usize {
    match kernels::count_edges(bytes, len / 4) {
        edges if edges > len / 4 => edges,
        edges => edges.min(kernels::count(bytes) as usize),
    }
}

/// No fewer than [`listed_words`] would find, without expanding the pages.
fn most_listed_words(paged: &Paged) -> usize {
    let (mut ones, mut edges) = (0, 0);
    for (_, page) in paged.pages(0) {
        ones += page.ones();
        // One more may lie at either end of the page.
        edges += count_edges(page.shape, paged.len()) + 2;
    }
    ones.min(edges)
}

impl From<&[u8]> for Str {
    #[inline]
    fn from(text: &[u8]) -> Self {
        if stays_flat(text) {
            Self::Packed(text.into())
        } else {
            Self::large(Paged::from_bytes(text))
        }
    }
}

impl From<SharedBytes> for Str {
    fn from(bytes: SharedBytes) -> Self {
        if stays_flat(&bytes) {
            Self::Packed(bytes)
        } else {
            Self::large(Paged::from_bytes(&bytes))
        }
    }
}

impl From<Paged> for Str {
    fn from(paged: Paged) -> Self {
        if wants_pages(paged.len(), || most_listed_words(&paged)) {
            return Self::large(paged);
        }
        let mut bytes = SharedBytes::new();
        bytes.resize(paged.len(), 0);
        paged.read(0, bytes.make_mut());
        if stays_flat(&bytes) {
            Self::Packed(bytes)
        } else {
            Self::large(paged)
        }
    }
}

impl Str {
    /// Whether these bytes are their own packed form, whatever they are.
    #[inline]
    pub fn packs(text: &[u8]) -> bool {
        text.len() <= ALWAYS_FLAT
    }

    /// The shortest string with these runs of set bits, which are rising and do not overlap.
    pub fn from_runs(runs: impl Iterator<Item = std::ops::Range<u64>>) -> Self {
        Paged::from_runs(runs).into()
    }

    /// Replaces the bytes, in the same allocation if they are few.
    #[inline]
    pub fn set(&mut self, text: &[u8]) {
        match self {
            Self::Packed(bytes) if Self::packs(text) && Self::packs(bytes) => {
                bytes.splice(0..bytes.len(), text)
            }
            _ => *self = text.into(),
        }
    }

    /// Overwrites the bytes from `start` on, padding the string with zeros to reach them.
    #[inline]
    pub fn write(&mut self, start: usize, text: &[u8]) {
        let bytes = match self {
            Self::Packed(bytes) if bytes.len() <= LONGEST_FLAT => bytes,
            _ => return self.edit_pages(|paged| paged.write(start, text)),
        };
        let end = start + text.len();
        if end > bytes.capacity()
            && wants_pages(end, || listed_words(bytes, end) + listed_words(text, end))
        {
            let mut paged = Paged::from_bytes(bytes);
            paged.write(start, text);
            *self = Self::large(paged);
            return;
        }
        if end > bytes.len() {
            bytes.resize(end, 0);
        }
        bytes.make_mut()[start..end].copy_from_slice(text);
    }

    /// Pads the string with zeros to at least `len` bytes, and says whether it grew.
    #[inline]
    pub fn grow(&mut self, len: usize) -> bool {
        let grows = len > self.view().len();
        if grows {
            self.write(len, &[]);
        }
        grows
    }

    /// Inverts a bit that lies inside the string.
    #[inline]
    pub fn flip(&mut self, offset: u64) {
        self.flip_in_word((offset / 64) as usize, 1 << (63 - offset % 64));
    }

    /// Inverts the bits of `mask` in one word. They lie inside the string.
    #[inline(always)]
    pub(super) fn flip_in_word(&mut self, word: usize, mask: u64) {
        match self {
            Self::Packed(bytes) if bytes.len() <= LONGEST_FLAT => {
                bits::flip(bytes.make_mut(), word, mask)
            }
            Self::Large(paged) if paged.len() > LONGEST_FLAT => {
                Arc::make_mut(paged).flip(word, mask)
            }
            _ => self.edit_pages(|paged| paged.flip(word, mask)),
        }
    }

    /// Changes a string as pages. A short one becomes flat again once they list too many words.
    #[inline(never)]
    fn edit_pages(&mut self, edit: impl FnOnce(&mut Paged)) {
        if let Self::Packed(bytes) = self {
            *self = Self::large(Paged::from_bytes(bytes));
        }
        let Self::Large(paged) = self else { return };
        let paged = Arc::make_mut(paged);
        let before = paged.heap_bytes();
        edit(paged);
        if paged.len() <= LONGEST_FLAT && paged.heap_bytes() > before.max(paged.len() / 5) {
            *self = std::mem::take(paged).into();
        }
    }
}
