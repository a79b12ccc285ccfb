//! Making and changing a string, which is flat while it is short or dense, and otherwise paged.

use triomphe::Arc;

use super::page::PAGE_BYTES;
use super::{Paged, Str, bits, kernels};

/// Pages cannot store a string this short in much less.
const ALWAYS_FLAT: usize = 512;
/// Up to here a dense string stays flat, since rounding it up to whole pages would waste much.
const LONGEST_FLAT: usize = 64 * 1024;

/// Whether pages would be the better store for `len` bytes with so many set bits.
fn wants_pages(len: usize, ones: impl FnOnce() -> u64) -> bool {
    len > LONGEST_FLAT || (len > ALWAYS_FLAT && ones() < len as u64 / 8)
}

impl From<&[u8]> for Str {
    #[inline]
    fn from(text: &[u8]) -> Self {
        if wants_pages(text.len(), || kernels::count(text)) {
            Self::large(Paged::from_bytes(text))
        } else {
            Self::Packed(text.into())
        }
    }
}

impl From<Paged> for Str {
    fn from(paged: Paged) -> Self {
        if wants_pages(paged.len(), || paged.count(0..paged.len() as u64 * 8)) {
            return Self::large(paged);
        }
        let mut bytes = vec![0; paged.len()];
        paged.read(0, &mut bytes);
        Self::Packed(bytes[..].into())
    }
}

impl Str {
    /// Whether these bytes are their own packed form, whatever they are.
    #[inline]
    pub fn packs(text: &[u8]) -> bool {
        text.len() <= ALWAYS_FLAT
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
            Self::Large(paged) => return Arc::make_mut(paged).write(start, text),
            Self::Packed(bytes) => bytes,
        };
        let end = start + text.len();
        if end > bytes.capacity()
            && wants_pages(end, || kernels::count(bytes) + kernels::count(text))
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
        self.flip_in_byte(offset as usize / 8, bits::mask(offset as usize));
    }

    /// Inverts the bits of `mask` in a byte that lies inside the string.
    pub(super) fn flip_in_byte(&mut self, at: usize, mask: u8) {
        match self {
            Self::Packed(bytes) => bytes.make_mut()[at] ^= mask,
            Self::Large(paged) => {
                Arc::make_mut(paged).edit(at / PAGE_BYTES, |page| page.flip(at % PAGE_BYTES, mask))
            }
        }
    }
}
