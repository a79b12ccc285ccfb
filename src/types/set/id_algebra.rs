//! Union, intersection and difference of integers, a page at a time.

use std::cmp::Ordering;
use std::iter::Peekable;

use super::chunk::{
    Chunk, MOST_LOOSE, MOST_OFFSETS, PAGE_BITS, PAGE_WORDS, Values, mark, page_of, set_bits,
};
use super::ids::{Ids, WORTH_A_CHUNK};
use crate::types::offsets::OffsetBuffer;

/// Looking one value up costs about as much as passing this many in a page.
const LOOKUP_COST: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Union,
    Intersection,
    Difference,
}

/// Makes a set from values or pages that come in rising order.
#[derive(Default)]
pub struct Builder {
    chunks: Vec<Chunk>,
    /// The values of the latest pages, which have no chunk yet.
    loose: Vec<u64>,
    /// Where the last of those pages starts.
    page_start: usize,
}

impl Builder {
    #[inline]
    pub fn push(&mut self, value: u64) {
        if self
            .loose
            .last()
            .is_some_and(|&last| page_of(last) != page_of(value))
        {
            self.end_page();
        }
        self.loose.push(value);
    }

    fn end_page(&mut self) {
        if self.loose.len() - self.page_start >= WORTH_A_CHUNK {
            let page = self.loose.split_off(self.page_start);
            self.push_chunk(Chunk::new(&page));
        } else if self.loose.len() > MOST_LOOSE - WORTH_A_CHUNK {
            self.flush();
        }
        self.page_start = self.loose.len();
    }

    fn flush(&mut self) {
        if !self.loose.is_empty() {
            self.chunks.push(Chunk::new(&self.loose));
            self.loose.clear();
        }
        self.page_start = 0;
    }

    fn push_chunk(&mut self, chunk: Chunk) {
        self.flush();
        self.chunks.push(chunk);
    }

    #[inline]
    fn push_offsets(&mut self, page: u64, offsets: &[u16]) {
        if offsets.len() >= WORTH_A_CHUNK {
            return self.push_chunk(Chunk::of_offsets(page, offsets));
        }
        for &offset in offsets {
            self.push(page << PAGE_BITS | u64::from(offset));
        }
    }

    fn push_bits(&mut self, page: u64, words: &[u64]) {
        match words.iter().map(|word| word.count_ones() as usize).sum() {
            ..=MOST_OFFSETS => self.push_offsets(page, &set_bits(words).collect::<Vec<_>>()),
            len => self.push_chunk(Chunk {
                page,
                last_page: page,
                len,
                values: Values::Bits(words.into()),
            }),
        }
    }

    pub fn finish(mut self) -> Ids {
        self.end_page();
        self.flush();
        Ids::from_chunks(self.chunks)
    }
}

#[derive(Clone, Copy)]
enum Page<'a> {
    Offsets(&'a [u16]),
    Bits(&'a [u64]),
}

/// Goes through the pages of a set.
struct Pages<'a, I: Iterator> {
    later: Peekable<I>,
    chunk: Option<&'a Chunk>,
    /// In a chunk of several pages: the current one's offsets, and the rank that follows them.
    offsets: Vec<u16>,
    next_rank: usize,
    /// Past every page at the end.
    number: u64,
}

impl<'a, I: Iterator<Item = &'a Chunk>> Pages<'a, I> {
    fn new(chunks: I) -> Self {
        let mut pages = Self {
            later: chunks.peekable(),
            chunk: None,
            offsets: Vec::new(),
            next_rank: 0,
            number: 0,
        };
        pages.advance();
        pages
    }

    #[inline]
    fn advance(&mut self) {
        if self
            .chunk
            .is_none_or(|chunk| chunk.is_one_page() || self.next_rank == chunk.len)
        {
            self.chunk = self.later.next();
            if let Some(next) = self.later.peek() {
                next.prefetch_all();
            }
            self.next_rank = 0;
        }
        self.number = match self.chunk {
            None => u64::MAX,
            Some(chunk) if chunk.is_one_page() => chunk.page,
            Some(chunk) => {
                let page = page_of(chunk.at(self.next_rank));
                let values = (self.next_rank..chunk.len).map(|rank| chunk.at(rank));
                self.offsets.clear();
                self.offsets.extend(
                    values
                        .take_while(|&value| page_of(value) == page)
                        .map(|value| value as u16),
                );
                self.next_rank += self.offsets.len();
                page
            }
        };
    }

    #[inline]
    fn page(&self) -> Page<'_> {
        match self.chunk.map(|chunk| &chunk.values) {
            Some(Values::Offsets(offsets)) => Page::Offsets(offsets),
            Some(Values::Bits(words)) => Page::Bits(words),
            _ => Page::Offsets(&self.offsets),
        }
    }

    /// Moves past the page, which goes into the result as it is if it is `kept`.
    #[inline]
    fn pass(&mut self, kept: bool, result: &mut Builder) {
        match self.chunk {
            _ if !kept => {}
            Some(chunk) if chunk.is_one_page() => result.push_chunk(chunk.clone()),
            _ => result.push_offsets(self.number, &self.offsets),
        }
        self.advance();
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
            values.extend(chunk.values_from(0));
            b.sift(&mut values, operator == Operator::Intersection);
            values.drain(..).for_each(|value| result.push(value));
        }
        return result.finish();
    }
    let mut kernel = Kernel::default();
    let mut a = Pages::new(a.chunks());
    let mut b = Pages::new(b.chunks());
    loop {
        match a.number.cmp(&b.number) {
            Ordering::Less => a.pass(operator != Operator::Intersection, &mut result),
            Ordering::Greater => b.pass(operator == Operator::Union, &mut result),
            Ordering::Equal if a.chunk.is_none() => return result.finish(),
            Ordering::Equal => {
                kernel.combine(operator, a.number, a.page(), b.page(), &mut result);
                a.advance();
                b.advance();
            }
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
