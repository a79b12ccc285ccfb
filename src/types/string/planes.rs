//! Numbers for many users at once, as *planes*: one bit of each user's number, side by side.
//!
//! Everything here is inlined into callers that are compiled for each instruction set.

use super::page::{PAGE_BITS, PageRef, Shape};
use crate::memory::FrameBytes;

/// The words of a plane. The planes of one calculation then stay in the first-level cache.
const STRIP_WORDS: usize = 256;
/// A calculation with very many planes gets narrower ones, to stay within this many words.
const MOST_WORDS: usize = 1 << 20;
/// With this few set bits in all, renumbering the users costs less than passing over the rest.
const WORTH_RENUMBERING: usize = 6000;

/// The same stretch of users in each of some pages.
pub struct Strip<'a, 'p> {
    pages: &'a [PageRef<'p>],
    start: usize,
    pub words: usize,
    spare: &'a mut FrameBytes,
}

impl Strip<'_, '_> {
    #[inline(always)]
    pub fn is_empty(&self, page: usize) -> bool {
        self.pages[page].is_empty()
    }

    #[inline(always)]
    pub fn plane(&mut self, page: usize) -> &[u64] {
        let page = self.pages[page];
        let len = self.words * 8;
        bytemuck::cast_slice(match page.as_frame() {
            Some(frame) => &frame.0[self.start * 8..][..len],
            None => {
                page.read(self.start * 8, &mut self.spare.0[..len]);
                &self.spare.0[..len]
            }
        })
    }
}

/// Cuts pages into strips.
#[derive(Default)]
pub struct Cutter {
    /// For each offset, zero between pages.
    numbers: Vec<u16>,
    renumbered: Vec<u16>,
    spare: Vec<FrameBytes>,
}

impl Cutter {
    /// Shows `visit` every user who is in some page. `planes` is how many it needs at once.
    #[inline(always)]
    pub fn cut(&mut self, pages: &[PageRef], planes: usize, mut visit: impl FnMut(Strip)) {
        let lens = pages.iter().map(|page| page.as_offsets().map(<[u16]>::len));
        let sparse: Vec<PageRef>;
        let (pages, users) = if lens
            .sum::<Option<usize>>()
            .is_some_and(|total| total <= WORTH_RENUMBERING)
        {
            let users = self.renumber(pages);
            let mut rest = &self.renumbered[..];
            let mut next = |len| Shape::Offsets(rest.split_off(..len).unwrap_or_default()).into();
            sparse = pages.iter().map(|page| next(page.ones())).collect();
            (&sparse[..], users)
        } else {
            (pages, PAGE_BITS)
        };
        self.spare.resize(1, FrameBytes::ZEROS);
        let width = (MOST_WORDS / planes).clamp(1, STRIP_WORDS);
        let total = users.div_ceil(64);
        for start in (0..total).step_by(width) {
            visit(Strip {
                pages,
                start,
                words: width.min(total - start),
                spare: &mut self.spare[0],
            });
        }
    }

    /// Numbers the users of sparse pages from 0, in order, and counts them.
    fn renumber(&mut self, pages: &[PageRef]) -> usize {
        let offsets = pages
            .iter()
            .flat_map(|page| page.as_offsets().unwrap_or_default());
        self.renumbered.clear();
        self.renumbered.extend(offsets);
        // A word for each 16 offsets says which are in use, and another how many come before.
        self.numbers.clear();
        self.numbers.resize(2 * PAGE_BITS / 16, 0);
        let (used, before) = self.numbers.split_at_mut(PAGE_BITS / 16);
        for &offset in &self.renumbered {
            used[usize::from(offset / 16)] |= 1 << (offset % 16);
        }
        let mut users = 0;
        for (used, before) in used.iter().zip(&mut *before) {
            *before = users;
            users += used.count_ones() as u16;
        }
        for offset in &mut self.renumbered {
            let word = usize::from(*offset / 16);
            *offset = before[word] + (used[word] & ((1 << (*offset % 16)) - 1)).count_ones() as u16;
        }
        users.into()
    }
}

/// How many planes the numbers up to `most` take.
pub fn digits_for(most: usize) -> usize {
    (usize::BITS - most.leading_zeros()) as usize
}

#[inline(always)]
pub fn count(plane: &[u64]) -> u64 {
    plane.iter().map(|word| u64::from(word.count_ones())).sum()
}

/// Adds one to the numbers of the users in `carry`, which is used up.
#[inline(always)]
pub fn increment(digits: &mut [u64], carry: &mut [u64]) {
    for digit in digits.chunks_exact_mut(carry.len()) {
        for (digit, carry) in digit.iter_mut().zip(&mut *carry) {
            *digit ^= *carry;
            *carry &= !*digit;
        }
    }
}

/// Sets `result` to the users whose number is at least `least`, which the digits can hold.
#[inline(always)]
pub fn at_least(digits: &[u64], least: usize, result: &mut [u64]) {
    result.fill(u64::MAX);
    for (place, digit) in digits.chunks_exact(result.len()).enumerate() {
        let pairs = result.iter_mut().zip(digit);
        if least >> place & 1 == 1 {
            pairs.for_each(|(result, digit)| *result &= digit);
        } else {
            pairs.for_each(|(result, digit)| *result |= digit);
        }
    }
}

/// Counts users by their numbers. `stack` starts with the plane of those who count, and has room for
/// one more for each digit.
#[inline(always)]
pub fn add_to_histogram(digits: &[u64], stack: &mut [u64], words: usize, histogram: &mut [u64]) {
    let places = digits.len() / words;
    let mut number = 0;
    // Plane `depth` of the stack has the users whose top `depth` digits are those of `number`.
    let mut depth = 0;
    while number < histogram.len().min(1 << places) {
        let place = places - 1 - depth;
        let flip = if number >> place & 1 == 1 {
            0
        } else {
            u64::MAX
        };
        let (parent, child) = stack[depth * words..].split_at_mut(words);
        let mut any = 0;
        for ((child, parent), digit) in child.iter_mut().zip(&*parent).zip(&digits[place * words..])
        {
            *child = parent & (digit ^ flip);
            any |= *child;
        }
        if any != 0 && place > 0 {
            depth += 1;
            continue;
        } else if any != 0 {
            histogram[number] += count(&child[..words]);
        }
        number += 1 << place;
        depth = (places - 1).saturating_sub(number.trailing_zeros() as usize);
    }
}
