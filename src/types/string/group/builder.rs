//! Making groups in one go.

use arrayvec::ArrayVec;

use super::pool::{Entry, entry_width};
use super::{GROUP_PAGES, Group, Store};
use crate::types::string::Words;
use crate::types::string::owned_page::{ListKind, Page};
use crate::types::string::page::{PAGE_BYTES, PageRef};

/// Makes groups from pages in their best shapes, which come in rising order.
#[derive(Default)]
pub struct GroupBuilder {
    present: u64,
    ones: usize,
    /// The lists so far, until a dense page comes.
    entries: Vec<Entry>,
    /// Room for so many words of entries, and then the lists. That becomes the pool without a copy.
    head: usize,
    pool: Words,
    /// Every page so far, from then on.
    pages: Vec<Page>,
}

impl GroupBuilder {
    /// At most `left` bytes of the string are still to come, this page's included.
    #[inline]
    pub fn push(&mut self, index: usize, page: PageRef, left: usize) {
        self.present |= 1 << index;
        self.ones += page.ones();
        if self.pages.is_empty()
            && let Some((kind, list)) = ListKind::of(page)
        {
            if self.pool.len() + list.len() > self.pool.capacity() {
                self.make_room(list.len(), left.min((GROUP_PAGES - index) * PAGE_BYTES));
            }
            self.pool.extend_from_slice(list);
            let end = self.pool.len() - self.head;
            return self.entries.push(Entry::new(end, kind));
        }
        if self.pages.is_empty() {
            let later = left.div_ceil(PAGE_BYTES).min(GROUP_PAGES - index);
            self.pages.reserve(self.entries.len() + later);
        }
        let mut start = 0;
        for entry in self.entries.drain(..) {
            let list = &self.pool[self.head..][start..entry.end()];
            self.pages.push(entry.kind().view(list).into());
            start = entry.end();
        }
        self.pages.push(page.into());
    }

    /// The pages of the bytes that are `left` are likely to be alike, and growing step by step would
    /// copy them again.
    fn make_room(&mut self, list_len: usize, left: usize) {
        let likely = list_len * left.max(PAGE_BYTES) / PAGE_BYTES;
        let words = likely + likely / 16;
        if self.entries.is_empty() {
            let pages = left.div_ceil(PAGE_BYTES);
            self.entries.reserve(pages);
            self.head = pages * entry_width(likely);
            self.pool.reserve(self.head + words);
            self.pool.resize(self.head, 0);
        } else {
            self.pool.reserve(words.max(self.pool.len() / 2));
        }
    }

    /// Also starts the next group.
    pub fn finish(&mut self) -> Group {
        let page_bytes = self.pages.iter().map(Page::heap_bytes).sum::<usize>() as u32;
        let mut pool = std::mem::take(&mut self.pool);
        let head = std::mem::take(&mut self.head);
        let store = if !self.pages.is_empty() {
            Store::Separate(self.pages.drain(..).collect())
        } else if self.entries.is_empty() {
            Store::Pooled(pool)
        } else {
            let width = entry_width(pool.len() - head);
            let entries = self.entries.drain(..);
            let words = entries.flat_map(|entry| entry.words().into_iter().take(width));
            pool.splice(
                0..head,
                &words.collect::<ArrayVec<_, { 2 * GROUP_PAGES }>>(),
            );
            pool.shrink_to_fit();
            match width {
                1 => Store::Pooled(pool),
                _ => Store::LongPooled(pool),
            }
        };
        Group {
            present: std::mem::take(&mut self.present),
            ones: std::mem::take(&mut self.ones) as u32,
            page_bytes,
            store,
        }
    }
}
