//! Reading a group's pages in order, which spares finding each.

use super::pool::Entry;
use super::{GROUP_PAGES, Group, Store};
use crate::types::string::owned_page::Page;
use crate::types::string::page::{PAGE_BYTES, PageRef, Shape};

/// A list that has an allocation of its own keeps its length there, which is fetched this far ahead.
const LISTS_AHEAD: usize = 4;

pub struct PageReader<'a> {
    present: u64,
    rest: Rest<'a>,
}

/// The pages that have not been read.
enum Rest<'a> {
    Pooled(Lists<'a, 1>),
    LongPooled(Lists<'a, 2>),
    Separate(&'a [Page]),
    Flat(&'a [u8]),
}

struct Lists<'a, const WIDTH: usize> {
    entries: &'a [[u16; WIDTH]],
    words: &'a [u16],
    start: usize,
}

impl<'a, const WIDTH: usize> Lists<'a, WIDTH> {
    fn new(pool: &'a [u16], count: usize) -> Self {
        let (entries, words) = pool.split_at(count * WIDTH);
        Self {
            entries: entries.as_chunks().0,
            words,
            start: 0,
        }
    }

    #[inline(always)]
    fn next(&mut self) -> Option<PageRef<'a>> {
        let entry = Entry::from_words(*self.entries.split_off_first()?);
        let start = std::mem::replace(&mut self.start, entry.end());
        Some(entry.kind().view(&self.words[start..entry.end()]))
    }
}

impl<'a> PageReader<'a> {
    pub fn of_group(group: &'a Group) -> Self {
        let rest = match &group.store {
            Store::Pooled(pool) => Rest::Pooled(Lists::new(pool, group.count())),
            Store::LongPooled(pool) => Rest::LongPooled(Lists::new(pool, group.count())),
            Store::Separate(pages) => Rest::Separate(pages),
        };
        Self {
            present: group.present,
            rest,
        }
    }

    /// Reads the first group's worth of these bytes.
    pub fn of_bytes(bytes: &'a [u8]) -> Self {
        Self {
            present: pages_within(bytes.len(), 0),
            rest: Rest::Flat(bytes),
        }
    }

    /// The pages that are present have to be read in rising order, and none left out.
    #[inline(always)]
    pub fn read(&mut self, index: usize) -> PageRef<'a> {
        let page = match &mut self.rest {
            _ if self.present >> index & 1 == 0 => None,
            Rest::Pooled(lists) => lists.next(),
            Rest::LongPooled(lists) => lists.next(),
            Rest::Separate(pages) => {
                if let Some(Page::List { words, .. }) = pages.get(LISTS_AHEAD) {
                    words.prefetch(0);
                }
                pages.split_off_first().map(Page::view)
            }
            Rest::Flat(bytes) => {
                let page = bytes.chunks(PAGE_BYTES).nth(index);
                page.map(|bytes| Shape::Bytes(bytes).into())
            }
        };
        page.unwrap_or(PageRef::EMPTY)
    }
}

/// A bit for each page of a group that a string of `len` bytes reaches.
pub fn pages_within(len: usize, group: usize) -> u64 {
    let count = len.div_ceil(PAGE_BYTES).saturating_sub(group * GROUP_PAGES);
    !u64::MAX.unbounded_shl(count.min(GROUP_PAGES) as u32)
}
