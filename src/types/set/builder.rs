//! Making a set of integers in one go.

use super::chunk::{Chunk, MOST_LOOSE, MOST_OFFSETS, PAGE_BITS, Values, page_of, set_bits};
use super::ids::{Ids, WORTH_A_CHUNK};

/// A chunk of thin pages ends with the one that brings it to this many values.
const ENOUGH_LOOSE: usize = MOST_LOOSE - WORTH_A_CHUNK + 1;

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

    /// Takes all the values of some pages.
    pub fn push_pages(&mut self, mut values: &[u64]) {
        // A page that is worth a chunk has at least one whole such stretch.
        let stretches = values.as_chunks::<{ WORTH_A_CHUNK / 2 }>().0;
        if stretches
            .iter()
            .any(|[first, .., last]| page_of(*first) == page_of(*last))
        {
            return values.iter().for_each(|&value| self.push(value));
        }
        self.end_page();
        while let Some(&last) = values.get(ENOUGH_LOOSE.saturating_sub(self.loose.len())) {
            let (some, later) =
                values.split_at(values.partition_point(|&value| page_of(value) <= page_of(last)));
            self.loose.extend_from_slice(some);
            self.flush();
            values = later;
        }
        self.loose.extend_from_slice(values);
        self.page_start = self.loose.len();
    }

    fn end_page(&mut self) {
        if self.loose.len() - self.page_start >= WORTH_A_CHUNK {
            let page = self.loose.split_off(self.page_start);
            self.push_chunk(Chunk::new(&page));
        } else if self.loose.len() >= ENOUGH_LOOSE {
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

    pub fn push_chunk(&mut self, chunk: Chunk) {
        self.flush();
        self.chunks.push(chunk);
    }

    #[inline]
    pub fn push_offsets(&mut self, page: u64, offsets: &[u16]) {
        if offsets.len() >= WORTH_A_CHUNK {
            return self.push_chunk(Chunk::of_offsets(page, offsets));
        }
        for &offset in offsets {
            self.push(page << PAGE_BITS | u64::from(offset));
        }
    }

    pub fn push_bits(&mut self, page: u64, words: &[u64]) {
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
