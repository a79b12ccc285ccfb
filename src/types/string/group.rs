//! Half a megabyte of a string: up to 64 pages, of which only those with a set bit are stored.

use std::ops::Range;

use super::owned_page::{ListKind, Page, Words};
use super::page::PageRef;
use crate::memory::{Pages, SharedVec};

pub const GROUP_PAGES: usize = u64::BITS as usize;
/// In words. Changing a longer pool would move too much, so its pages are separated first.
const LONGEST_EDITED_POOL: usize = 2040;
/// The words of a pool's entry.
const ENTRY: usize = 2;

#[derive(Clone)]
enum Store {
    /// Pages that are all lists, in one allocation: an entry for each, and then the lists. That
    /// spares them a header each, and the allocator's rounding.
    Pooled(Words),
    Separate(SharedVec<Page, Pages>),
}

/// Where a list ends, counted from the start of the first, above two bits for its kind.
#[derive(Clone, Copy)]
struct Entry(u32);

impl Entry {
    fn new(end: usize, kind: ListKind) -> Self {
        Self((end as u32) << 2 | u32::from(kind.is_edges) << 1 | u32::from(kind.inverted))
    }

    #[inline(always)]
    fn end(self) -> usize {
        (self.0 >> 2) as usize
    }

    #[inline(always)]
    fn kind(self) -> ListKind {
        ListKind {
            is_edges: self.0 & 2 != 0,
            inverted: self.0 & 1 != 0,
        }
    }

    fn words(self) -> [u16; ENTRY] {
        bytemuck::cast(self.0)
    }
}

/// The kind and the place of one list in a pool of `count`.
#[inline(always)]
fn locate(pool: &[u16], count: usize, rank: usize) -> (ListKind, Range<usize>) {
    let entry = |rank: usize| Entry(bytemuck::cast(pool.as_chunks::<ENTRY>().0[rank]));
    let start = rank.checked_sub(1).map_or(0, |before| entry(before).end());
    (
        entry(rank).kind(),
        count * ENTRY + start..count * ENTRY + entry(rank).end(),
    )
}

/// Moves the ends of some lists.
#[inline]
fn shift_ends(pool: &mut Words, ranks: Range<usize>, distance: isize) {
    for entry in &mut pool.make_mut().as_chunks_mut::<ENTRY>().0[ranks] {
        let moved = bytemuck::cast::<_, u32>(*entry).wrapping_add_signed(distance as i32 * 4);
        *entry = Entry(moved).words();
    }
}

#[derive(Clone)]
pub struct Group {
    /// A bit for each page that is stored.
    present: u64,
    ones: u32,
    /// What separate pages own.
    page_bytes: u32,
    store: Store,
}

impl Default for Group {
    fn default() -> Self {
        Self {
            present: 0,
            ones: 0,
            page_bytes: 0,
            store: Store::Pooled(Words::new()),
        }
    }
}

impl Group {
    #[inline(always)]
    pub fn present(&self) -> u64 {
        self.present
    }

    pub fn ones(&self) -> usize {
        self.ones as usize
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match &self.store {
            Store::Pooled(pool) => pool.heap_bytes(),
            Store::Separate(pages) => pages.heap_bytes() + self.page_bytes as usize,
        }
    }

    #[inline(always)]
    fn has(&self, index: usize) -> bool {
        self.present >> index & 1 == 1
    }

    #[inline(always)]
    fn count(&self) -> usize {
        self.rank(GROUP_PAGES - 1) + usize::from(self.has(GROUP_PAGES - 1))
    }

    /// How many earlier pages are stored.
    #[inline(always)]
    fn rank(&self, index: usize) -> usize {
        let earlier = (1 << index) - 1;
        // Most groups have no gaps, and not every processor counts bits in one step.
        if self.present & earlier == earlier {
            index
        } else {
            (self.present & earlier).count_ones() as usize
        }
    }

    #[inline(always)]
    pub fn page(&self, index: usize) -> PageRef<'_> {
        match &self.store {
            _ if !self.has(index) => PageRef::EMPTY,
            Store::Separate(pages) => pages[self.rank(index)].view(),
            Store::Pooled(pool) => {
                let (kind, range) = locate(pool, self.count(), self.rank(index));
                kind.view(&pool[range])
            }
        }
    }

    /// Fetches what [`Self::page`] will read.
    #[inline(always)]
    pub fn prefetch_entry(&self, index: usize) {
        match &self.store {
            Store::Pooled(pool) => {
                pool.prefetch(0);
                pool.prefetch_item(self.rank(index) * ENTRY);
            }
            Store::Separate(pages) => {
                pages.prefetch(0);
                pages.prefetch_item(self.rank(index));
            }
        }
    }

    /// Inverts the bits of `mask` in one byte of a page, if that changes nothing but a frame.
    #[inline(always)]
    pub fn try_flip_in_frame(&mut self, index: usize, at: usize, mask: u8) -> bool {
        let rank = self.rank(index);
        if self.has(index)
            && let Store::Separate(pages) = &mut self.store
            && let Some(change) = pages.make_mut()[rank].try_flip_in_frame(at, mask)
        {
            self.ones = self.ones.wrapping_add_signed(change);
            return true;
        }
        false
    }

    pub fn flip(&mut self, index: usize, offset: u16) {
        let rank = self.rank(index);
        let count = self.count();
        if self.has(index)
            && let Store::Pooled(pool) = &mut self.store
            && pool.len() <= LONGEST_EDITED_POOL
        {
            let (kind, range) = locate(pool, count, rank);
            let flipped = kind.flip(pool, range.clone(), offset);
            shift_ends(
                pool,
                rank..count,
                flipped.len as isize - range.len() as isize,
            );
            self.ones = if flipped.is_set {
                self.ones + 1
            } else {
                self.ones - 1
            };
            if flipped.needs_review {
                self.set(index, Page::compacted(self.page(index)));
            }
        } else {
            self.edit(index, |page| page.flip(offset));
        }
    }

    /// `edit` returns the change in the count of set bits.
    pub fn edit(&mut self, index: usize, edit: impl FnOnce(&mut Page) -> i32) {
        let rank = self.rank(index);
        if self.has(index)
            && let Store::Separate(pages) = &mut self.store
        {
            let page = &mut pages.make_mut()[rank];
            self.page_bytes -= page.heap_bytes() as u32;
            self.ones = self.ones.wrapping_add_signed(edit(page));
            self.page_bytes += page.heap_bytes() as u32;
            if page.view().is_empty() {
                self.remove(index);
            }
        } else {
            let mut page = self.page(index).into();
            self.ones = self.ones.wrapping_add_signed(edit(&mut page));
            self.set(index, page);
        }
    }

    /// Replaces a page, and leaves the count of set bits alone.
    fn set(&mut self, index: usize, page: Page) {
        if self.has(index) {
            self.remove(index);
        }
        if page.view().is_empty() {
            return;
        }
        let rank = self.rank(index);
        let count = self.count();
        if let Store::Pooled(pool) = &mut self.store
            && let Page::List { kind, words } = &page
            && pool.len() + words.len() <= LONGEST_EDITED_POOL
        {
            let start = rank
                .checked_sub(1)
                .map_or(count * ENTRY, |before| locate(pool, count, before).1.end);
            pool.reserve(words.len() + ENTRY);
            pool.splice(start..start, words);
            pool.splice(
                rank * ENTRY..rank * ENTRY,
                &Entry::new(start - count * ENTRY, *kind).words(),
            );
            shift_ends(pool, rank..count + 1, words.len() as isize);
        } else {
            self.page_bytes += page.heap_bytes() as u32;
            self.separate().insert(rank, page);
        }
        self.present |= 1 << index;
    }

    fn remove(&mut self, index: usize) {
        let rank = self.rank(index);
        let count = self.count();
        self.present &= !(1 << index);
        match &mut self.store {
            _ if count == 1 => {
                *self = Self {
                    ones: self.ones,
                    ..Self::default()
                }
            }
            Store::Pooled(pool) => {
                let (_, range) = locate(pool, count, rank);
                shift_ends(pool, rank..count, -(range.len() as isize));
                pool.splice(range, &[]);
                pool.splice(rank * ENTRY..(rank + 1) * ENTRY, &[]);
                pool.trim();
            }
            Store::Separate(pages) => {
                self.page_bytes -= pages.remove(rank).heap_bytes() as u32;
                pages.trim();
            }
        }
    }

    fn separate(&mut self) -> &mut SharedVec<Page, Pages> {
        if let Store::Pooled(pool) = &self.store {
            let pages: SharedVec<Page, Pages> = (0..self.count())
                .map(|rank| locate(pool, self.count(), rank))
                .map(|(kind, range)| kind.view(&pool[range]).into())
                .collect();
            self.page_bytes += pages.iter().map(Page::heap_bytes).sum::<usize>() as u32;
            self.store = Store::Separate(pages);
        }
        match &mut self.store {
            Store::Separate(pages) => pages,
            Store::Pooled(_) => unreachable!("the pages have just been separated"),
        }
    }
}

/// Makes groups from pages in their best shapes, which come in rising order.
#[derive(Default)]
pub struct GroupBuilder {
    present: u64,
    ones: usize,
    /// The lists so far, until a dense page comes.
    entries: Vec<Entry>,
    lists: Vec<u16>,
    /// Every page so far, from then on.
    pages: Vec<Page>,
}

impl GroupBuilder {
    #[inline]
    pub fn push(&mut self, index: usize, page: PageRef) {
        self.present |= 1 << index;
        self.ones += page.ones();
        if self.pages.is_empty()
            && let Some((kind, list)) = ListKind::of(page)
        {
            self.lists.extend_from_slice(list);
            return self.entries.push(Entry::new(self.lists.len(), kind));
        }
        let mut start = 0;
        for entry in self.entries.drain(..) {
            self.pages
                .push(entry.kind().view(&self.lists[start..entry.end()]).into());
            start = entry.end();
        }
        self.pages.push(page.into());
    }

    /// Also starts the next group.
    pub fn finish(&mut self) -> Group {
        let page_bytes = self.pages.iter().map(Page::heap_bytes).sum::<usize>() as u32;
        let store = if self.pages.is_empty() {
            let mut pool = Words::with_capacity(self.entries.len() * ENTRY + self.lists.len());
            pool.extend(self.entries.drain(..).flat_map(Entry::words));
            if !self.lists.is_empty() {
                pool.extend_from_slice(&self.lists);
            }
            Store::Pooled(pool)
        } else {
            Store::Separate(self.pages.drain(..).collect())
        };
        self.lists.clear();
        Group {
            present: std::mem::take(&mut self.present),
            ones: std::mem::take(&mut self.ones) as u32,
            page_bytes,
            store,
        }
    }
}
