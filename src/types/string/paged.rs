//! A long string as a two-level directory of pages. Every bit past its length is zero.

use std::ops::Range;

use super::page::{PAGE_BITS, PAGE_BYTES, Page};
use crate::memory::{PageSlice, prefetch};

/// Half a megabyte of string. The directory of the longest string is then 24 KiB, and a writer
/// who shares a group copies 1.5 KiB.
pub const GROUP_PAGES: usize = 64;
const GROUP_BITS: u64 = (GROUP_PAGES * PAGE_BITS) as u64;

static ABSENT: Page = Page::EMPTY;

/// Up to [`GROUP_PAGES`] pages. Those past the end of the slice are empty.
#[derive(Clone, Default)]
pub struct Group {
    pages: Option<PageSlice<Page>>,
    ones: usize,
}

impl Group {
    pub fn new(mut pages: Vec<Page>) -> Self {
        pages.truncate(
            pages
                .iter()
                .rposition(|page| page.ones() > 0)
                .map_or(0, |last| last + 1),
        );
        let ones = pages.iter().map(Page::ones).sum();
        Self {
            pages: (ones > 0).then(|| PageSlice::new(pages.into_iter())),
            ones,
        }
    }

    #[inline]
    pub fn pages(&self) -> &[Page] {
        self.pages.as_deref().unwrap_or_default()
    }

    #[inline]
    pub fn page(&self, index: usize) -> &Page {
        self.pages().get(index).unwrap_or(&ABSENT)
    }

    fn heap_bytes(&self) -> usize {
        size_of_val(self.pages()) + self.pages().iter().map(Page::heap_bytes).sum::<usize>()
    }

    #[inline(always)]
    fn page_mut(&mut self, index: usize) -> &mut Page {
        if !self
            .pages
            .as_ref()
            .is_some_and(|pages| index < pages.len() && pages.is_unique())
        {
            self.copy_to_hold(index);
        }
        &mut self
            .pages
            .as_mut()
            .and_then(PageSlice::get_mut)
            .expect("just made unique")[index]
    }

    #[cold]
    fn copy_to_hold(&mut self, index: usize) {
        let len = self.pages().len().max((index + 1).next_power_of_two());
        self.pages = Some(PageSlice::new(
            (0..len).map(|index| self.page(index).clone()),
        ));
    }
}

#[derive(Clone, Default)]
pub struct Paged {
    len: usize,
    groups: Vec<Group>,
    /// The sum of the groups' heap bytes.
    group_bytes: usize,
}

impl Paged {
    pub fn from_groups(len: usize, groups: Vec<Group>) -> Self {
        Self {
            len,
            group_bytes: groups.iter().map(Group::heap_bytes).sum(),
            groups,
        }
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let group =
            |bytes: &[u8]| Group::new(bytes.chunks(PAGE_BYTES).map(Page::from_bytes).collect());
        Self::from_groups(
            bytes.len(),
            bytes.chunks(GROUP_PAGES * PAGE_BYTES).map(group).collect(),
        )
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn grow(&mut self, len: usize) {
        self.len = self.len.max(len);
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + self.groups.capacity() * size_of::<Group>() + self.group_bytes
    }

    pub fn group(&self, index: usize) -> Option<&Group> {
        self.groups.get(index).filter(|group| group.ones > 0)
    }

    #[inline]
    pub fn page(&self, index: usize) -> &Page {
        self.groups
            .get(index / GROUP_PAGES)
            .map_or(&ABSENT, |group| group.page(index % GROUP_PAGES))
    }

    /// The pages from `first` on that have a set bit, with their numbers.
    pub fn pages(&self, first: usize) -> impl Iterator<Item = (usize, &Page)> {
        let groups = self.groups.iter().enumerate().skip(first / GROUP_PAGES);
        groups
            .flat_map(|(number, group)| (number * GROUP_PAGES..).zip(group.pages()))
            .filter(move |&(index, page)| index >= first && page.ones() > 0)
    }

    /// Fetches the directory entry of the page that holds this bit.
    #[inline]
    pub fn prefetch_entry(&self, offset: u64) {
        prefetch(self.page(locate(offset).0));
    }

    /// Changes one page, and keeps the totals true.
    #[inline]
    pub fn edit(&mut self, index: usize, edit: impl FnOnce(&mut Page)) {
        if index / GROUP_PAGES >= self.groups.len() {
            self.groups
                .resize(index / GROUP_PAGES + 1, Group::default());
        }
        let group = &mut self.groups[index / GROUP_PAGES];
        let directory_before = size_of_val(group.pages());
        let page = group.page_mut(index % GROUP_PAGES);
        let (ones_before, bytes_before) = (page.ones(), page.heap_bytes());
        edit(page);
        let (ones, bytes) = (page.ones(), page.heap_bytes());
        group.ones = group.ones + ones - ones_before;
        if group.ones == 0 {
            group.pages = None;
        }
        self.group_bytes += bytes + size_of_val(group.pages());
        self.group_bytes -= bytes_before + directory_before;
    }

    #[inline]
    pub fn read(&self, mut start: usize, mut out: &mut [u8]) {
        while !out.is_empty() {
            let within = start % PAGE_BYTES;
            let (part, rest) = out.split_at_mut(out.len().min(PAGE_BYTES - within));
            self.page(start / PAGE_BYTES).read(within, part);
            (start, out) = (start + part.len(), rest);
        }
    }

    pub fn write(&mut self, mut start: usize, mut bytes: &[u8]) {
        self.grow(start + bytes.len());
        while !bytes.is_empty() {
            let within = start % PAGE_BYTES;
            let (part, rest) = bytes.split_at(bytes.len().min(PAGE_BYTES - within));
            self.edit(start / PAGE_BYTES, |page| page.write(within, part));
            (start, bytes) = (start + part.len(), rest);
        }
    }

    pub fn count(&self, range: Range<u64>) -> u64 {
        let (mut at, mut ones) = (range.start, 0);
        while at < range.end {
            if at.is_multiple_of(GROUP_BITS) && range.end - at >= GROUP_BITS {
                ones += self
                    .group((at / GROUP_BITS) as usize)
                    .map_or(0, |group| group.ones as u64);
                at += GROUP_BITS;
            } else {
                let (index, within) = locate(at);
                let len = (range.end - at).min((PAGE_BITS - within) as u64);
                ones += self.page(index).count(within..within + len as usize);
                at += len;
            }
        }
        ones
    }

    /// The offsets of the set bits from `from` on.
    pub fn offsets(&self, from: u64) -> impl Iterator<Item = u64> {
        let (first, within) = locate(from);
        self.pages(first).flat_map(move |(index, page)| {
            let offsets = page.offsets(if index == first { within } else { 0 });
            offsets.map(move |offset| (index * PAGE_BITS + offset) as u64)
        })
    }

    /// The first clear bit from `from` on, which may lie past the end.
    pub fn first_zero(&self, from: u64) -> u64 {
        let (mut index, mut within) = locate(from);
        loop {
            if let Some(offset) = self.page(index).first_zero(within) {
                return (index * PAGE_BITS + offset) as u64;
            }
            (index, within) = (index + 1, 0);
        }
    }
}

/// The page that holds a bit, and the bit's offset there.
#[inline]
pub fn locate(offset: u64) -> (usize, usize) {
    (
        (offset / PAGE_BITS as u64) as usize,
        (offset % PAGE_BITS as u64) as usize,
    )
}
