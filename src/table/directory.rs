//! A long array in two levels, so that a writer who shares it copies one short page.

use super::linear::Width;
use crate::memory::{SharedVec, estimate_bytes};

/// Items in a page. Copying one takes some microseconds.
pub const PAGE: usize = 128;

#[derive(Clone)]
pub struct Directory<T> {
    pages: SharedVec<SharedVec<T>>,
    width: Width,
}

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Self {
            pages: SharedVec::new(),
            width: Width::default(),
        }
    }
}

impl<T: Clone> Directory<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.width.buckets()
    }

    /// Its length, for a table whose items are buckets.
    #[inline(always)]
    pub(super) fn width(&self) -> Width {
        self.width
    }

    /// An item, unless a clone shares it.
    #[inline(always)]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        Some(&mut self.pages.get_mut()?[index / PAGE].get_mut()?[index % PAGE])
    }

    /// Moves the pages that start in a range out of half-empty slabs, and visits the items there that
    /// no clone shares. Returns whether there are later ones.
    pub fn defragment(
        &mut self,
        range: std::ops::Range<usize>,
        mut visit: impl FnMut(&mut T),
    ) -> bool {
        for index in range.start..range.end.min(self.len()) {
            if index.is_multiple_of(PAGE)
                && let Some(pages) = self.pages.get_mut()
            {
                pages[index / PAGE].defragment();
            }
            if let Some(item) = self.get_mut(index) {
                visit(item);
            }
        }
        range.end < self.len()
    }

    /// Without what the items own.
    pub fn heap_bytes(&self) -> usize {
        self.pages.heap_bytes() + self.pages.iter().map(SharedVec::heap_bytes).sum::<usize>()
    }

    /// The sum of `bytes` over all items, estimated from evenly spaced ones if there are many.
    pub fn estimate(&self, bytes: impl Fn(&T) -> usize) -> usize {
        estimate_bytes(self.len(), 64, |index| bytes(&self[index]))
    }

    /// Fetches an item without waiting for its page.
    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        let page = &self.pages[index / PAGE];
        page.prefetch(0);
        page.prefetch_item(index % PAGE);
    }

    pub fn push(&mut self, item: T) {
        let index = self.len();
        if index.is_multiple_of(PAGE) {
            self.pages.push(SharedVec::new());
        }
        self.pages.make_mut()[index / PAGE].push(item);
        self.width = Width::new(index + 1);
    }

    pub fn pop(&mut self) -> Option<T> {
        let index = self.len().checked_sub(1)?;
        self.width = Width::new(index);
        let item = self.pages.make_mut()[index / PAGE].pop();
        if index.is_multiple_of(PAGE) {
            self.pages.pop();
            self.pages.trim();
        }
        item
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.pages.iter().flat_map(|page| page.iter())
    }

    /// Lets go of each page when the next is asked for, so that writers need not copy it any more.
    pub fn into_pages(mut self) -> impl Iterator<Item = SharedVec<T>> {
        (0..self.pages.len()).map(move |page| std::mem::take(&mut self.pages.make_mut()[page]))
    }
}

impl<T> std::ops::Index<usize> for Directory<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        &self.pages[index / PAGE][index % PAGE]
    }
}

impl<T: Clone> std::ops::IndexMut<usize> for Directory<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.pages.make_mut()[index / PAGE].make_mut()[index % PAGE]
    }
}

impl<T: Clone> FromIterator<T> for Directory<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut items = items.into_iter().peekable();
        let mut directory = Self::default();
        while items.peek().is_some() {
            let page: SharedVec<T> = items.by_ref().take(PAGE).collect();
            directory.width = Width::new(directory.len() + page.len());
            directory.pages.push(page);
        }
        directory
    }
}
