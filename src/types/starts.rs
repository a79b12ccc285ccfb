//! Where the items of a packed value start, by their hashes. It serves one command, which would
//! otherwise go through the items again for each lookup.

use std::cmp::Reverse;

use crate::table::{Hash, ScratchBuilder, ScratchIndex, Vacancy};

pub struct Starts {
    index: ScratchIndex,
    offsets: Vec<usize>,
}

impl Starts {
    /// Whether it saves time. Making it costs about three walks, and a lookup about a walk among eight items.
    #[inline(always)]
    pub fn pays(items: usize, lookups: usize) -> bool {
        lookups.saturating_sub(3) * items.saturating_sub(8) >= 64
    }

    /// Of distinct items, in their order. `room` counts these, and any that will be added.
    #[inline(always)]
    pub fn new(room: usize, items: impl Iterator<Item = (Hash, usize)>) -> Self {
        let mut builder = ScratchBuilder::new(ScratchIndex::with_capacity(room));
        let mut offsets = Vec::with_capacity(room);
        for (hash, offset) in items {
            builder.push(offsets.len(), hash);
            offsets.push(offset);
        }
        Self {
            index: builder.finish(),
            offsets,
        }
    }

    /// What `accept` makes of the first offset that it takes, of those that may have this hash.
    #[inline(always)]
    pub fn search<R>(&self, hash: Hash, accept: impl Fn(usize) -> Option<R>) -> Result<R, Vacancy> {
        self.index
            .search(hash, |number| accept(self.offsets[number]))
    }

    #[inline(always)]
    pub fn add(&mut self, vacancy: Vacancy, hash: Hash, offset: usize) {
        self.index.fill(vacancy, hash, self.offsets.len());
        self.offsets.push(offset);
    }

    /// The item that starts at `edited` has grown or shrunk by so many bytes.
    #[inline(always)]
    pub fn shift(&mut self, edited: usize, growth: isize) {
        if growth != 0 {
            let later = self.offsets.partition_point(|&offset| offset <= edited);
            for offset in &mut self.offsets[later..] {
                *offset = offset.wrapping_add_signed(growth);
            }
        }
    }
}

/// Each extent once, in an order in which removing one moves none of those still to come.
pub fn last_first<T>(extents: impl Iterator<Item = T>, start: impl Fn(&T) -> usize) -> Vec<T> {
    let mut extents: Vec<_> = extents.collect();
    extents.sort_unstable_by_key(|extent| Reverse(start(extent)));
    extents.dedup_by_key(|extent| start(extent));
    extents
}
