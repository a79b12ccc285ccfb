//! Bitmaps in the portable 32-bit Roaring format.

use roaring::RoaringBitmap;

use super::group::GROUP_PAGES;
use super::page::{PAGE_BITS, PAGE_BYTES, Shape};
use super::paged::pages_of;
use super::{Str, StrRef};

#[derive(Debug, thiserror::Error)]
pub enum RoaringError {
    #[error("ERR a bit past offset 4294967295 is set, which 32-bit Roaring cannot hold")]
    TooFar,
    #[error("ERR the payload is not a portable 32-bit Roaring bitmap: {0}")]
    Malformed(#[from] std::io::Error),
    #[error("ERR the payload is not a portable 32-bit Roaring bitmap: it has bytes after its end")]
    TrailingBytes,
}

impl StrRef<'_> {
    pub fn to_roaring(self) -> Result<Vec<u8>, RoaringError> {
        let groups = self.len().div_ceil(GROUP_PAGES * PAGE_BYTES);
        let mut bitmap = RoaringBitmap::new();
        for index in (0..groups).flat_map(|group| pages_of(group, self.present(group))) {
            let page = self.page(index);
            let base = u32::try_from(index * PAGE_BITS).map_err(|_| RoaringError::TooFar)?;
            let mut part = RoaringBitmap::new();
            if let Some(offsets) = page.as_offsets() {
                part.extend(offsets.iter().map(|&offset| base + u32::from(offset)));
            } else if let Shape::Offsets(_) | Shape::Edges(_) = page.shape {
                for run in page.runs(0) {
                    part.insert_range(base + run.start as u32..=base + (run.end - 1) as u32);
                }
            } else {
                let mut bytes = [0; PAGE_BYTES];
                page.read(0, &mut bytes);
                part = RoaringBitmap::from_lsb0_bytes(base, &bytes.map(u8::reverse_bits));
            }
            part.optimize();
            bitmap |= &part;
        }
        let mut payload = Vec::with_capacity(bitmap.serialized_size());
        bitmap.serialize_into(&mut payload)?;
        Ok(payload)
    }
}

impl Str {
    /// The shortest string with the payload's bits.
    pub fn from_roaring(mut payload: &[u8]) -> Result<Self, RoaringError> {
        let bitmap = RoaringBitmap::deserialize_from(&mut payload)?;
        if !payload.is_empty() {
            return Err(RoaringError::TrailingBytes);
        }
        let mut values = bitmap.iter();
        let runs = std::iter::from_fn(|| values.next_range());
        Ok(Self::from_runs(runs.map(|run| {
            u64::from(*run.start())..u64::from(*run.end()) + 1
        })))
    }
}
