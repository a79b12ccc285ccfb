//! Vector kernels for strictly rising lists of 16-bit offsets, which bitmaps and sets of ids share.

mod extraction;
mod runs;
mod sorting;
#[cfg(test)]
mod tests;
mod vector;
mod windows;

use fearless_simd::dispatch;

pub use self::extraction::list_bits;
pub use self::runs::RunUnion;
pub use self::vector::MOST_LANES;
use crate::system::SIMD;

/// Against a list this many times longer, searching beats passing over it.
const LOPSIDED: usize = 48;
/// And so it does for this many offsets.
const FEW: usize = 4;

/// A list that is being worked on. It has spare room, so that kernels can store whole vectors.
#[derive(Default)]
pub struct OffsetBuffer {
    room: Vec<u16>,
    len: usize,
}

impl OffsetBuffer {
    /// Replaces the list with at most `most` offsets, which `write` stores and counts.
    #[inline(always)]
    pub fn fill(&mut self, most: usize, write: impl FnOnce(&mut [u16]) -> usize) {
        if self.room.len() < most + MOST_LANES {
            self.room.resize(most + MOST_LANES, 0);
        }
        self.len = write(&mut self.room);
    }

    /// Takes the offsets of a bitmap's set bits, or of its clear ones. There are at most `most`.
    #[inline]
    pub fn extract(&mut self, bitmap: &[u8; 1 << 13], inverted: bool, most: usize) {
        self.extract_part(0, bitmap, inverted, most);
    }

    /// The same for some of its bytes, from byte `start` on.
    pub fn extract_part(&mut self, start: usize, bytes: &[u8], inverted: bool, most: usize) {
        let blank = if inverted { u8::MAX } else { 0 };
        dispatch!(*SIMD, simd => extraction::extract(simd, start, bytes, blank, most, self));
    }

    /// Keeps those of `offsets` that `keep` accepts, without a branch for each.
    #[inline(always)]
    pub fn filter(&mut self, offsets: &[u16], keep: impl Fn(u16) -> bool) {
        self.fill(offsets.len(), |out| {
            let mut kept = 0;
            for &offset in offsets {
                out[kept] = offset;
                kept += usize::from(keep(offset));
            }
            kept
        });
    }

    /// Keeps those of `offsets` that `others` has, or those that it lacks.
    pub fn sift(&mut self, offsets: &[u16], others: &[u16], keep_common: bool) {
        if offsets.len() <= FEW || others.is_empty() || offsets.len() * LOPSIDED < others.len() {
            return self.filter(offsets, |offset| {
                others.binary_search(&offset).is_ok() == keep_common
            });
        }
        self.fill(
            offsets.len(),
            |out| dispatch!(*SIMD, simd => windows::sift(simd, offsets, others, keep_common, out)),
        );
    }

    /// Keeps those of `offsets` that lie in the runs between some edges, or those outside them.
    pub fn keep_within(&mut self, offsets: &[u16], edges: &[u16], is_outside: bool) {
        self.fill(
            offsets.len(),
            |out| dispatch!(*SIMD, simd => windows::keep_within(simd, offsets, edges, is_outside, out)),
        );
    }

    /// Takes the offsets of either list. Those of both are kept once, or dropped.
    pub fn merge(&mut self, a: &[u16], b: &[u16], keep_common: bool) {
        self.fill(
            a.len() + b.len(),
            |out| dispatch!(*SIMD, simd => windows::merge(simd, a, b, keep_common.into(), out)),
        );
    }

    /// Takes the words of all the lists, as they come. They have at most `most` together.
    #[inline]
    pub fn gather<'a>(&mut self, lists: impl Iterator<Item = &'a [u16]>, most: usize) {
        self.fill(most, |out| {
            let mut len = 0;
            for list in lists {
                copy_list(list, &mut out[len..]);
                len += list.len();
            }
            len
        });
    }

    /// The same for lists that may be missing or too long. Returns whether it has taken them all.
    #[inline]
    pub fn try_gather<'a>(
        &mut self,
        lists: impl Iterator<Item = Option<&'a [u16]>>,
        most: usize,
    ) -> bool {
        let mut has_all = true;
        self.fill(most, |out| {
            let mut len = 0;
            for list in lists {
                let Some(list) = list.filter(|list| len + list.len() <= most) else {
                    has_all = false;
                    break;
                };
                copy_list(list, &mut out[len..]);
                len += list.len();
            }
            len
        });
        has_all
    }

    #[inline(always)]
    pub fn extend(&mut self, words: impl ExactSizeIterator<Item = u16>) {
        let start = self.len;
        let end = start + words.len();
        self.fill(end, |out| {
            for (slot, word) in out[start..].iter_mut().zip(words) {
                *slot = word;
            }
            end
        });
    }

    #[inline(always)]
    pub fn push(&mut self, word: u16) {
        self.extend(std::iter::once(word));
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn sort(&mut self) {
        let len = self.len;
        self.fill(len, |words| {
            dispatch!(*SIMD, simd => sorting::sort(simd, words, len));
            len
        });
    }

    /// Keeps one of each word that repeats in a sorted list, or none.
    pub fn drop_repeats(&mut self, keep_one: bool) {
        let len = self.len;
        self.fill(
            len,
            |words| dispatch!(*SIMD, simd => sorting::drop_repeats(simd, words, len, keep_one)),
        );
    }

    /// Keeps one of each word that occurs an odd number of times in a sorted list.
    pub fn keep_odd(&mut self) {
        let two_apart = self.iter().zip(self.get(2..).unwrap_or_default());
        if two_apart.fold(false, |any, (word, later)| any | (word == later)) {
            self.keep_by_count(|count| count % 2 == 1);
        } else {
            self.drop_repeats(false);
        }
    }

    /// Keeps one of each word in a sorted list that `keep` accepts, by how often it occurs.
    #[inline]
    pub fn keep_by_count(&mut self, keep: impl Fn(usize) -> bool) {
        let words = &mut self.room[..self.len];
        let mut kept = 0;
        let mut count = 0;
        for at in 0..words.len() {
            let word = words[at];
            let is_last = words.get(at + 1) != Some(&word);
            words[kept] = word;
            kept += usize::from(is_last & keep(count + 1));
            count = if is_last { 0 } else { count + 1 };
        }
        self.len = kept;
    }
}

/// A short list is copied in three parts that may overlap, which spares a guess at its length.
#[inline(always)]
fn copy_list(list: &[u16], out: &mut [u16]) {
    #[inline(always)]
    fn copy_parts<const PART: usize>(list: &[u16], out: &mut [u16]) {
        for part in 0..3 {
            let at = (part * PART).min(list.len() - PART);
            out[at..][..PART].copy_from_slice(&list[at..][..PART]);
        }
    }
    let out = &mut out[..list.len()];
    match list.len() {
        1..4 => copy_parts::<1>(list, out),
        4..=12 => copy_parts::<4>(list, out),
        _ => out.copy_from_slice(list),
    }
}

impl std::ops::Deref for OffsetBuffer {
    type Target = [u16];

    #[inline(always)]
    fn deref(&self) -> &[u16] {
        &self.room[..self.len]
    }
}
