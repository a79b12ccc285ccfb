//! Making groups in one go.

use super::pool::{Entry, LONGEST_SHORT_POOL};
use super::{GROUP_PAGES, Group, Store};
use crate::types::string::owned_page::{ListKind, Page, Words};
use crate::types::string::page::PageRef;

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
    /// At most `left` pages are still to come, this one included.
    #[inline]
    pub fn push(&mut self, index: usize, page: PageRef, left: usize) {
        self.present |= 1 << index;
        self.ones += page.ones();
        if self.pages.is_empty()
            && let Some((kind, list)) = ListKind::of(page)
        {
            if self.entries.is_empty() {
                // The rest are likely to be alike, and growing step by step would copy them again.
                let left = left.min(GROUP_PAGES - index);
                self.entries.reserve(left);
                self.lists.reserve(list.len() * left * 9 / 8);
            }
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
            let is_short = self.lists.len() <= LONGEST_SHORT_POOL;
            let width = if is_short { 1 } else { 2 };
            let mut pool = Words::with_capacity(self.entries.len() * width + self.lists.len());
            pool.extend(
                self.entries
                    .drain(..)
                    .flat_map(|entry| entry.words().into_iter().take(width)),
            );
            if !self.lists.is_empty() {
                pool.extend_from_slice(&self.lists);
            }
            if is_short {
                Store::Pooled(pool)
            } else {
                Store::LongPooled(pool)
            }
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
