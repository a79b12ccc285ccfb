//! Union, intersection and difference of integers, a page at a time, or many that are thin.

use std::cmp::Ordering;
use std::iter::Peekable;

use super::builder::Builder;
use super::chunk::{Chunk, PAGE_WORDS, Values, mark, page_of};
use super::ids::Ids;
use super::thin;
use crate::types::offsets::OffsetBuffer;

/// Looking one value up costs about as much as passing this many in a page.
const LOOKUP_COST: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy)]
enum Page<'a> {
    Offsets(&'a [u16]),
    Bits(&'a [u64]),
}

/// Goes through the pages of a set. Those that share a chunk are *thin*.
struct Pages<'a, I: Iterator> {
    later: Peekable<I>,
    chunk: Option<&'a Chunk>,
    /// In its chunk, that of the current page's first value.
    rank: usize,
    /// Past every page at the end.
    number: u64,
    values: Vec<u64>,
    offsets: Vec<u16>,
}

impl<'a, I: Iterator<Item = &'a Chunk>> Pages<'a, I> {
    fn new(chunks: I) -> Self {
        let mut pages = Self {
            later: chunks.peekable(),
            chunk: None,
            rank: 0,
            number: 0,
            values: Vec::new(),
            offsets: Vec::new(),
        };
        pages.next_chunk();
        pages
    }

    #[inline]
    fn next_chunk(&mut self) {
        self.chunk = self.later.next();
        if let Some(next) = self.later.peek() {
            next.prefetch_all();
        }
        self.rank = 0;
        self.number = match self.chunk {
            None => u64::MAX,
            Some(chunk) if chunk.is_one_page() => chunk.page,
            Some(chunk) => page_of(chunk.at(0)),
        };
    }

    /// The number that follows the thin pages from the current one to the end of its chunk.
    #[inline]
    fn thin_end(&self) -> u64 {
        match self.chunk {
            Some(chunk) if !chunk.is_one_page() => page_of(chunk.at(chunk.len - 1)) + 1,
            _ => self.number,
        }
    }

    /// Moves past the pages before `end`, which are thin, and returns their values.
    fn take_thin(&mut self, end: u64) -> &mut Vec<u64> {
        self.values.clear();
        if let Some(chunk) = self.chunk.filter(|_| self.number < end) {
            chunk.list_thin(self.rank, end, &mut self.values);
            self.rank += self.values.len();
            if self.rank == chunk.len {
                self.next_chunk();
            } else {
                self.number = page_of(chunk.at(self.rank));
            }
        }
        &mut self.values
    }

    /// Moves past the current page, and returns it.
    #[inline]
    fn take(&mut self) -> Page<'_> {
        let page = match self.chunk.map(|chunk| &chunk.values) {
            Some(Values::Offsets(offsets)) => Page::Offsets(offsets),
            Some(Values::Bits(words)) => Page::Bits(words),
            _ => {
                self.take_thin(self.number + 1);
                self.offsets.clear();
                self.offsets
                    .extend(self.values.iter().map(|&value| value as u16));
                return Page::Offsets(&self.offsets);
            }
        };
        self.next_chunk();
        page
    }

    /// Moves past a page that has a chunk to itself, which the result shares if it is `kept`.
    #[inline]
    fn pass(&mut self, kept: bool, result: &mut Builder) {
        if let Some(chunk) = self.chunk.filter(|_| kept) {
            result.push_chunk(chunk.clone());
        }
        self.next_chunk();
    }
}

/// Scratch space that lasts from page to page.
#[derive(Default)]
struct Kernel {
    /// All zero between pages, and empty until one needs it.
    words: Vec<u64>,
    offsets: OffsetBuffer,
}

impl Kernel {
    fn combine(&mut self, operator: Operator, number: u64, a: Page, b: Page, result: &mut Builder) {
        let is_common = operator == Operator::Intersection;
        match (operator, a, b) {
            (Operator::Union, Page::Offsets(a), Page::Offsets(b)) => {
                self.offsets.merge(a, b, true);
                result.push_offsets(number, &self.offsets);
            }
            (_, Page::Offsets(a), Page::Offsets(b)) => {
                self.offsets.sift(a, b, is_common);
                result.push_offsets(number, &self.offsets);
            }
            (
                Operator::Intersection | Operator::Difference,
                Page::Offsets(offsets),
                Page::Bits(words),
            )
            | (Operator::Intersection, Page::Bits(words), Page::Offsets(offsets)) => {
                let has = |offset: u16| words[usize::from(offset / 64)] >> (offset % 64) & 1 == 1;
                self.offsets
                    .filter(offsets, |offset| has(offset) == is_common);
                result.push_offsets(number, &self.offsets);
            }
            (_, Page::Bits(words), other) | (_, other, Page::Bits(words)) => {
                self.words.resize(PAGE_WORDS, 0);
                match other {
                    Page::Offsets(offsets) => mark(&mut self.words[..], offsets),
                    Page::Bits(other) => self.words.copy_from_slice(other),
                }
                let pairs = self.words.iter_mut().zip(words);
                match operator {
                    Operator::Union => pairs.for_each(|(other, word)| *other |= word),
                    Operator::Intersection => pairs.for_each(|(other, word)| *other &= word),
                    Operator::Difference => pairs.for_each(|(other, word)| *other = word & !*other),
                }
                result.push_bits(number, &self.words[..]);
                self.words.fill(0);
            }
        }
    }
}

pub fn combine(operator: Operator, a: &Ids, b: &Ids) -> Ids {
    let mut result = Builder::default();
    if operator != Operator::Union && a.len() * LOOKUP_COST < b.len() {
        let mut values = Vec::new();
        for chunk in a.chunks() {
            values.clear();
            chunk.list(&mut values);
            b.sift(&mut values, operator == Operator::Intersection);
            result.push_pages(&values);
        }
        return result.finish();
    }
    let mut kernel = Kernel::default();
    let mut a = Pages::new(a.chunks());
    let mut b = Pages::new(b.chunks());
    let mut united = Vec::new();
    loop {
        let end = a.thin_end().min(b.thin_end());
        if a.number.min(b.number) < end {
            let (a, b) = (a.take_thin(end), b.take_thin(end));
            result.push_pages(match operator {
                Operator::Union => thin::unite(a, b, &mut united),
                _ => thin::sift(a, b, operator == Operator::Intersection),
            });
            continue;
        }
        match a.number.cmp(&b.number) {
            Ordering::Less => a.pass(operator != Operator::Intersection, &mut result),
            Ordering::Greater => b.pass(operator == Operator::Union, &mut result),
            Ordering::Equal if a.chunk.is_none() => return result.finish(),
            Ordering::Equal => kernel.combine(operator, a.number, a.take(), b.take(), &mut result),
        }
    }
}

/// Halving the list keeps the work at the total size times its logarithm.
pub fn union_of(sets: &[Ids]) -> Ids {
    match sets {
        [] => Ids::default(),
        [only] => only.clone(),
        _ => {
            let (first, second) = sets.split_at(sets.len() / 2);
            combine(Operator::Union, &union_of(first), &union_of(second))
        }
    }
}
