//! Searches by rank that take their steps in turn. No step branches on what it reads, so their cache
//! misses overlap, where one search alone waits for each and guesses wrong at every level.

use std::hint::select_unpredictable;

use super::{HEAD, Link, Skiplist};

pub struct Descent<'a> {
    list: &'a Skiplist,
    links: &'a [Link],
    level: usize,
    pub node: u32,
    /// The entries from the start of that node to the one that it looks for.
    pub offset: u32,
}

impl<'a> Descent<'a> {
    /// Some entry has this rank. So the last link of each level reaches past it.
    #[inline(always)]
    pub fn new(list: &'a Skiplist, rank: usize) -> Self {
        Self {
            list,
            links: &list.links,
            level: list.levels - 1,
            node: HEAD,
            offset: rank as u32,
        }
    }

    /// Takes a few steps, and returns whether it may have more to take. One that has arrived stays.
    #[inline(always)]
    fn advance(&mut self) -> bool {
        const STEPS: usize = 4;
        let (mut node, mut level, mut offset) = (self.node, self.level, self.offset);
        let mut goes_on = true;
        for _ in 0..STEPS {
            let link = self.links[node as usize + level];
            let passes = link.span <= offset;
            goes_on = passes | (level > 0);
            node = select_unpredictable(passes, link.next, node);
            offset -= select_unpredictable(passes, link.span, 0);
            level = select_unpredictable(passes, level, level.saturating_sub(1));
        }
        (self.node, self.level, self.offset) = (node, level, offset);
        goes_on
    }

    /// Takes all of them to their ends, and fetches the nodes there.
    #[inline(never)]
    pub fn finish_all(descents: &mut [Self]) {
        let mut unfinished = descents.len();
        while unfinished > 0 {
            let each = descents.iter_mut();
            unfinished = each.map(|descent| usize::from(descent.advance())).sum();
        }
        for descent in descents {
            descent.list.prefetch_node(descent.node);
            descent.list.prefetch_path(descent.node);
        }
    }
}
