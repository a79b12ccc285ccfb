//! A long string as groups of pages. Every bit past its length is zero.

use std::ops::Range;

use super::compact::Compactor;
use super::group::{GROUP_PAGES, Group, GroupBuilder, PageReader};
use super::page::{PAGE_BITS, PAGE_BYTES, PAGE_WORDS, PageRef, Shape};

const GROUP_BITS: u64 = (GROUP_PAGES * PAGE_BITS) as u64;

#[derive(Clone, Default)]
pub struct Paged {
    len: usize,
    groups: Vec<Group>,
    /// The sum of the groups' heap bytes.
    group_bytes: usize,
}

impl Paged {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut builder = PagedBuilder::new(bytes.len());
        for (index, bytes) in bytes.chunks(PAGE_BYTES).enumerate() {
            builder.push(index, Shape::Bytes(bytes).into());
        }
        builder.finish(bytes.len())
    }

    /// The shortest string with these runs of set bits, which are rising and do not overlap.
    pub fn from_runs(runs: impl Iterator<Item = Range<u64>>) -> Self {
        let mut builder = PagedBuilder::default();
        let mut current = 0;
        let mut edges = Vec::new();
        let mut end = 0;
        for mut run in runs {
            end = run.end;
            while !run.is_empty() {
                let (index, start) = locate(run.start);
                if index != current {
                    builder.push(current, Shape::Edges(&edges).into());
                    edges.clear();
                    current = index;
                }
                if edges.pop_if(|last| usize::from(*last) == start).is_none() {
                    edges.push(start as u16);
                }
                let len = (run.end - run.start).min((PAGE_BITS - start) as u64);
                edges.extend(u16::try_from(start + len as usize));
                run.start += len;
            }
        }
        builder.push(current, Shape::Edges(&edges).into());
        builder.finish(end.div_ceil(8) as usize)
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
        self.groups.capacity() * size_of::<Group>() + self.group_bytes
    }

    pub fn allocations(&self) -> usize {
        self.groups.iter().map(Group::allocations).sum()
    }

    /// A bit for each page of a group that has a set bit.
    #[inline]
    pub fn present(&self, group: usize) -> u64 {
        self.groups.get(group).map_or(0, Group::present)
    }

    #[inline]
    pub fn ones_in(&self, group: usize) -> usize {
        self.groups.get(group).map_or(0, Group::ones)
    }

    #[inline(always)]
    pub fn page(&self, index: usize) -> PageRef<'_> {
        match self.groups.get(index / GROUP_PAGES) {
            Some(group) => group.page(index % GROUP_PAGES),
            None => PageRef::EMPTY,
        }
    }

    #[inline]
    pub fn reader(&self, group: usize) -> PageReader<'_> {
        let group = self.groups.get(group);
        group.map_or(PageReader::of_bytes(&[]), PageReader::of_group)
    }

    /// The pages from `first` on that have a set bit, with their numbers.
    pub fn pages(&self, first: usize) -> impl Iterator<Item = (usize, PageRef<'_>)> {
        (first / GROUP_PAGES..self.groups.len())
            .flat_map(|group| pages_of(group, self.present(group)))
            .filter(move |&index| index >= first)
            .map(|index| (index, self.page(index)))
    }

    /// Fetches the directory entry of the page that holds this bit.
    #[inline]
    pub fn prefetch_entry(&self, offset: u64) {
        let (index, _) = locate(offset);
        if let Some(group) = self.groups.get(index / GROUP_PAGES) {
            group.prefetch_entry(index % GROUP_PAGES);
        }
    }

    #[inline]
    pub fn prefetch_group(&self, group: usize) {
        if let Some(group) = self.groups.get(group) {
            group.prefetch_lists();
        }
    }

    /// Changes the group of a page, and keeps the total true.
    #[inline]
    fn edit(&mut self, index: usize, edit: impl FnOnce(&mut Group, usize)) {
        if index / GROUP_PAGES >= self.groups.len() {
            self.groups
                .reserve_exact(index / GROUP_PAGES + 1 - self.groups.len());
            self.groups
                .resize(index / GROUP_PAGES + 1, Group::default());
        }
        let group = &mut self.groups[index / GROUP_PAGES];
        self.group_bytes -= group.heap_bytes();
        edit(group, index % GROUP_PAGES);
        self.group_bytes += group.heap_bytes();
    }

    /// Inverts the bits of `mask` in one word.
    #[inline(always)]
    pub fn flip(&mut self, word: usize, mask: u64) {
        let index = word / PAGE_WORDS;
        if let Some(group) = self.groups.get_mut(index / GROUP_PAGES)
            && group.try_flip_in_frame(index % GROUP_PAGES, word % PAGE_WORDS, mask)
        {
            return;
        }
        self.flip_in_any_page(word, mask);
    }

    fn flip_in_any_page(&mut self, word: usize, mask: u64) {
        self.edit(word / PAGE_WORDS, |group, index| {
            group.flip(index, word % PAGE_WORDS, mask)
        });
    }

    #[inline]
    pub fn read(&self, start: usize, mut out: &mut [u8]) {
        for (index, within) in by_page(start..start + out.len()) {
            let part;
            (part, out) = out.split_at_mut(within.len());
            self.page(index).read(within.start, part);
        }
    }

    pub fn append(&self, range: Range<usize>, out: &mut Vec<u8>) {
        for (index, within) in by_page(range) {
            self.page(index).append(within, out);
        }
    }

    pub fn write(&mut self, start: usize, mut bytes: &[u8]) {
        self.grow(start + bytes.len());
        for (index, within) in by_page(start..start + bytes.len()) {
            let part;
            (part, bytes) = bytes.split_at(within.len());
            self.edit(index, |group, index| {
                group.edit(index, |page| page.write(within.start, part))
            });
        }
    }

    pub fn count(&self, range: Range<u64>) -> u64 {
        let mut at = range.start;
        let mut ones = 0;
        while at < range.end {
            if at.is_multiple_of(GROUP_BITS)
                && range.end >= (at + GROUP_BITS).min(self.len as u64 * 8)
            {
                ones += self.ones_in((at / GROUP_BITS) as usize);
                at += GROUP_BITS;
            } else {
                let (index, within) = locate(at);
                let len = (range.end - at).min((PAGE_BITS - within) as u64);
                ones += self.page(index).count(within..within + len as usize);
                at += len;
            }
        }
        ones as u64
    }

    /// The offsets of the set bits from `from` on.
    pub fn offsets(&self, from: u64) -> impl Iterator<Item = u64> {
        let (first, within) = locate(from);
        self.pages(first).flat_map(move |(index, page)| {
            let offsets = page.offsets(if index == first { within } else { 0 });
            offsets.map(move |offset| (index * PAGE_BITS + offset) as u64)
        })
    }

    /// The first set bit from `from` on.
    pub fn first_one(&self, from: u64) -> Option<u64> {
        let (first, within) = locate(from);
        self.pages(first).find_map(|(index, page)| {
            let offset = page.position(true, if index == first { within } else { 0 })?;
            Some((index * PAGE_BITS + offset) as u64)
        })
    }

    /// The first clear bit from `from` on, which may lie past the end.
    pub fn first_zero(&self, from: u64) -> u64 {
        let (mut index, mut within) = locate(from);
        loop {
            if let Some(offset) = self.page(index).position(false, within) {
                return (index * PAGE_BITS + offset) as u64;
            }
            index += 1;
            within = 0;
        }
    }
}

/// Makes a string from pages of any shape, which come in rising order.
pub struct PagedBuilder {
    /// The group that is being built comes after these.
    groups: Vec<Group>,
    current: GroupBuilder,
    compactor: Compactor,
    longest: usize,
}

impl Default for PagedBuilder {
    fn default() -> Self {
        Self::new(usize::MAX)
    }
}

impl PagedBuilder {
    /// The string will have at most `longest` bytes.
    pub fn new(longest: usize) -> Self {
        Self {
            groups: Vec::new(),
            current: GroupBuilder::default(),
            compactor: Compactor::default(),
            longest,
        }
    }

    /// The same for pages that an operator makes.
    pub fn for_results(longest: usize) -> Self {
        let mut builder = Self::new(longest);
        builder.compactor.are_computed = true;
        builder
    }

    #[inline]
    pub fn push(&mut self, index: usize, page: PageRef) {
        let page = self.compactor.compact(page);
        if page.is_empty() {
            return;
        }
        if self.groups.len() < index / GROUP_PAGES {
            self.groups.push(self.current.finish());
            self.groups.resize(index / GROUP_PAGES, Group::default());
        }
        let left = self.longest - index * PAGE_BYTES;
        self.current.push(index % GROUP_PAGES, page, left);
    }

    /// Goes on where another has got to, whose pages are all in later groups.
    pub fn followed_by(mut self, mut later: Self) -> Self {
        if later.groups.is_empty() {
            return self;
        }
        self.groups.push(self.current.finish());
        later.groups.splice(..self.groups.len(), self.groups);
        later
    }

    pub fn finish(mut self, len: usize) -> Paged {
        self.groups.push(self.current.finish());
        self.groups.shrink_to_fit();
        Paged {
            len,
            group_bytes: self.groups.iter().map(Group::heap_bytes).sum(),
            groups: self.groups,
        }
    }
}

/// The pages that a range of bytes lies in, each with its share of them.
#[inline]
fn by_page(mut range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    std::iter::from_fn(move || {
        let (index, start) = (range.start / PAGE_BYTES, range.start % PAGE_BYTES);
        let len = range.len().min(PAGE_BYTES - start);
        range.start += len;
        (len > 0).then_some((index, start..start + len))
    })
}

/// The numbers of some pages of a group, which has a bit for each.
#[inline]
pub fn pages_of(group: usize, mut present: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = present.trailing_zeros() as usize;
        present &= present.wrapping_sub(1);
        (index < GROUP_PAGES).then_some(group * GROUP_PAGES + index)
    })
}

/// The page that holds a bit, and the bit's offset there.
#[inline]
pub fn locate(offset: u64) -> (usize, usize) {
    (
        (offset / PAGE_BITS as u64) as usize,
        (offset % PAGE_BITS as u64) as usize,
    )
}
