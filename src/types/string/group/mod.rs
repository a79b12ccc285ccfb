//! Half a megabyte of a string: up to 64 pages, of which only those with a set bit are stored.

mod builder;
mod pool;
mod reader;

pub use self::builder::GroupBuilder;
pub use self::reader::{PageReader, pages_within};

use self::pool::{Entry, locate, locate_by, shift_ends};
use super::Words;
use super::owned_page::Page;
use super::page::PageRef;
use crate::memory::{Pages, SharedVec};

pub const GROUP_PAGES: usize = u64::BITS as usize;
/// In words. Changing a longer pool would move too much, so its pages are separated first.
const LONGEST_EDITED_POOL: usize = 2040;

#[derive(Clone)]
enum Store {
    /// Pages that are all lists, in one allocation: a word for each, and then the lists. That
    /// spares them a header each, and the allocator's rounding.
    Pooled(Words),
    /// The same for long lists, with two words for each. It is never changed.
    LongPooled(Words),
    Separate(SharedVec<Page, Pages>),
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
            Store::Pooled(pool) | Store::LongPooled(pool) => pool.heap_bytes(),
            Store::Separate(pages) => pages.heap_bytes() + self.page_bytes as usize,
        }
    }

    pub fn allocations(&self) -> usize {
        match &self.store {
            Store::Pooled(pool) | Store::LongPooled(pool) => usize::from(!pool.is_empty()),
            Store::Separate(pages) => 1 + pages.len(),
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
        if self.has(index) {
            self.stored(self.rank(index))
        } else {
            PageRef::EMPTY
        }
    }

    #[inline(always)]
    fn stored(&self, rank: usize) -> PageRef<'_> {
        let (pool, (kind, range)) = match &self.store {
            Store::Separate(pages) => return pages[rank].view(),
            Store::Pooled(pool) => (pool, locate(pool, self.count(), rank)),
            Store::LongPooled(pool) => (pool, locate_by::<2>(pool, self.count(), rank)),
        };
        kind.view(&pool[range])
    }

    /// Fetches what [`Self::page`] will read.
    #[inline(always)]
    pub fn prefetch_entry(&self, index: usize) {
        match &self.store {
            Store::Pooled(pool) => {
                pool.prefetch(0);
                pool.prefetch_item(self.rank(index));
            }
            Store::LongPooled(pool) => {
                pool.prefetch(0);
                pool.prefetch_item(2 * self.rank(index));
            }
            Store::Separate(pages) => {
                pages.prefetch(0);
                pages.prefetch_item(self.rank(index));
            }
        }
    }

    /// Fetches the list of pages, or a short pool. The processor follows a longer one by itself.
    #[inline]
    pub fn prefetch_lists(&self) {
        const MOST_WORDS: usize = 512;
        match &self.store {
            Store::Pooled(pool) => pool.prefetch((GROUP_PAGES + self.ones()).min(MOST_WORDS)),
            Store::Separate(pages) => pages.prefetch(self.count()),
            Store::LongPooled(_) => {}
        }
    }

    /// Inverts the bits of `mask` in one word of a page, if that changes nothing but a frame.
    #[inline(always)]
    pub fn try_flip_in_frame(&mut self, index: usize, word: usize, mask: u64) -> bool {
        let rank = self.rank(index);
        if self.has(index)
            && let Store::Separate(pages) = &mut self.store
            && let Some(change) = pages.make_mut()[rank].try_flip_in_frame(word, mask)
        {
            self.ones = self.ones.wrapping_add_signed(change);
            return true;
        }
        false
    }

    /// The same in any page.
    pub fn flip(&mut self, index: usize, word: usize, mask: u64) {
        let rank = self.rank(index);
        let count = self.count();
        if self.has(index)
            && let Store::Pooled(pool) = &mut self.store
            && pool.len() <= LONGEST_EDITED_POOL
        {
            let (kind, range) = locate(pool, count, rank);
            let edited = kind.flip(pool, range.clone(), word, mask);
            shift_ends(
                pool,
                rank..count,
                edited.len as isize - range.len() as isize,
            );
            self.ones = self.ones.wrapping_add_signed(edited.change);
            if edited.needs_review
                && let Some(page) = Page::reshaped(self.page(index))
            {
                self.set(index, page);
            }
        } else {
            self.edit(index, |page| page.flip(word, mask));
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
                .map_or(count, |before| locate(pool, count, before).1.end);
            pool.reserve(words.len() + 1);
            pool.splice(start..start, words);
            pool.insert(rank, Entry::new(start - count, *kind).words()[0]);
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
        if matches!(self.store, Store::LongPooled(_)) {
            self.separate();
        }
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
                pool.remove(rank);
                pool.trim();
            }
            Store::LongPooled(_) => unreachable!("the pages have just been separated"),
            Store::Separate(pages) => {
                self.page_bytes -= pages.remove(rank).heap_bytes() as u32;
                pages.trim();
            }
        }
    }

    fn separate(&mut self) -> &mut SharedVec<Page, Pages> {
        if !matches!(self.store, Store::Separate(_)) {
            let pages: SharedVec<Page, Pages> = (0..self.count())
                .map(|rank| self.stored(rank).into())
                .collect();
            self.page_bytes += pages.iter().map(Page::heap_bytes).sum::<usize>() as u32;
            self.store = Store::Separate(pages);
        }
        match &mut self.store {
            Store::Separate(pages) => pages,
            _ => unreachable!("the pages have just been separated"),
        }
    }
}
