//! Counting, for each bit of one page, the sources that have it. The memory that this takes hardly
//! depends on the number of sources.

use super::kernels::Quorum;
use super::page::{PAGE_BYTES, Page, PageView};

const WORDS: usize = PAGE_BYTES / 8;

/// One bit for each of a page's offsets, the first in the top bit of the first word.
pub type Plane = Vec<u64>;

/// The counts in binary: a plane for each digit, lowest first.
#[derive(Default)]
pub struct Votes {
    digits: Vec<Plane>,
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, rest) = bytes.as_chunks();
    let mut last = [0; 8];
    last[..rest.len()].copy_from_slice(rest);
    whole.iter().copied().chain([last]).map(u64::from_be_bytes)
}

pub fn to_page(plane: impl Iterator<Item = u64>) -> Page {
    Page::from_bytes(&plane.flat_map(u64::to_be_bytes).collect::<Vec<_>>())
}

impl Votes {
    #[inline]
    fn add_word(&mut self, index: usize, mut carry: u64) {
        let mut digit = 0;
        while carry != 0 {
            if digit == self.digits.len() {
                self.digits.push(vec![0; WORDS]);
            }
            let word = &mut self.digits[digit][index];
            let before = *word;
            *word ^= carry;
            carry &= before;
            digit += 1;
        }
    }

    /// Counts a source whose page starts with these bytes.
    pub fn add_bytes(&mut self, bytes: &[u8]) {
        for (index, word) in words(bytes).enumerate() {
            self.add_word(index, word);
        }
    }

    pub fn add_page(&mut self, page: &Page) {
        match page.view() {
            PageView::Dense(bytes) => self.add_bytes(&bytes.0),
            PageView::Sparse(offsets) => {
                for &offset in offsets {
                    self.add_word(usize::from(offset / 64), 1 << (63 - offset % 64));
                }
            }
        }
    }

    fn digit(&self, digit: usize, index: usize) -> u64 {
        self.digits.get(digit).map_or(0, |plane| plane[index])
    }

    pub fn odd(&self) -> impl Iterator<Item = u64> {
        (0..WORDS).map(|index| self.digit(0, index))
    }

    pub fn meeting(&self, quorum: Quorum) -> impl Iterator<Item = u64> {
        let (Quorum::Exactly(wanted) | Quorum::AtLeast(wanted)) = quorum;
        let digits = self
            .digits
            .len()
            .max((usize::BITS - wanted.leading_zeros()) as usize);
        (0..WORDS).map(move |index| {
            let mut equal = u64::MAX;
            let mut greater = 0;
            for digit in (0..digits).rev() {
                let word = self.digit(digit, index);
                if wanted >> digit & 1 == 1 {
                    equal &= word;
                } else {
                    greater |= equal & word;
                    equal &= !word;
                }
            }
            match quorum {
                Quorum::Exactly(_) => equal,
                Quorum::AtLeast(_) => equal | greater,
            }
        })
    }
}
