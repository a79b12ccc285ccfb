//! The union of runs of offsets.
//!
//! Their first offsets are sorted apart from their last ones. The union then has a gap wherever a last
//! offset falls short of the next first one, which a vector finds for many runs at once.

use fearless_simd::{Level, dispatch, prelude::*};

use super::vector::{lanes_between, load, store_kept};
use super::{OffsetBuffer, sorting, windows};
use crate::system::SIMD;

/// Sorting up to this many runs costs less than merging their lists.
const WORTH_SORTING: usize = 256;

#[derive(Default)]
struct Runs {
    firsts: OffsetBuffer,
    lasts: OffsetBuffer,
}

impl Runs {
    #[inline(always)]
    fn len(&self) -> usize {
        self.firsts.len()
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.firsts.clear();
        self.lasts.clear();
    }

    #[inline(always)]
    fn add(&mut self, mut edges: &[u16], is_outside: bool) {
        if is_outside {
            let end = edges.split_off_first().copied();
            if end != Some(0) {
                self.firsts.push(0);
                self.lasts.push(end.unwrap_or(0).wrapping_sub(1));
            }
        }
        let (pairs, open) = edges.as_chunks::<2>();
        self.firsts.extend(pairs.iter().map(|&[first, _]| first));
        self.lasts.extend(pairs.iter().map(|[_, end]| end - 1));
        if let &[first] = open {
            self.firsts.push(first);
            self.lasts.push(u16::MAX);
        }
    }

    #[inline(always)]
    fn sort<S: Simd>(&mut self, simd: S) {
        for list in [&mut self.firsts, &mut self.lasts] {
            sorting::sort(simd, &mut list.room, list.len);
        }
    }

    /// Takes the runs of two unions.
    #[inline(always)]
    fn merge<S: Simd>(&mut self, simd: S, a: &Self, b: &Self) {
        for (list, a, b) in [
            (&mut self.firsts, &a.firsts, &b.firsts),
            (&mut self.lasts, &a.lasts, &b.lasts),
        ] {
            list.fill(
                a.len() + b.len(),
                #[inline(always)]
                |out| windows::merge(simd, a, b, 2, out),
            );
        }
    }

    /// Joins the runs that touch, once both lists are sorted. There is at least one.
    #[inline(always)]
    fn join<S: Simd>(&mut self, simd: S) {
        let between = self.len() - 1;
        let (nexts, lasts) = (&mut self.firsts.room[1..], &mut self.lasts.room);
        let end = lasts[between];
        let mut gaps = 0;
        for at in (0..between).step_by(S::u16s::LEN) {
            let (next, last) = (load(simd, nexts, at), load(simd, lasts, at));
            let is_gap = (next.max(last) - last).simd_gt(1);
            let keep = is_gap.to_bitmask() & lanes_between(0, between - at);
            store_kept(simd, next, keep, &mut nexts[gaps..]);
            gaps += store_kept(simd, last, keep, &mut lasts[gaps..]);
        }
        lasts[gaps] = end;
        (self.firsts.len, self.lasts.len) = (gaps + 1, gaps + 1);
    }
}

/// A union that is being worked on. *Edges* are the offsets at which runs start and end, in turn.
pub struct RunUnion {
    level: Level,
    united: Runs,
    /// Those that are not yet united, and how many lists they came from.
    waiting: Runs,
    lists: usize,
    spare: Runs,
}

impl Default for RunUnion {
    fn default() -> Self {
        Self::new(*SIMD)
    }
}

impl RunUnion {
    pub(super) fn new(level: Level) -> Self {
        Self {
            level,
            united: Runs::default(),
            waiting: Runs::default(),
            lists: 0,
            spare: Runs::default(),
        }
    }

    pub fn clear(&mut self) {
        self.united.clear();
        self.waiting.clear();
        self.lists = 0;
    }

    /// Whether it is plain to see that it has every offset.
    pub fn is_full(&self) -> bool {
        matches!(
            (&*self.united.firsts, &*self.united.lasts),
            ([0], [u16::MAX])
        )
    }

    /// Adds the runs between some edges, or those outside them.
    pub fn add(&mut self, edges: &[u16], is_outside: bool) {
        dispatch!(self.level, _simd => self.waiting.add(edges, is_outside));
        self.lists += 1;
        if self.waiting.len() >= WORTH_SORTING.max(self.united.len() / 2) {
            self.unite_waiting();
        }
    }

    fn unite_waiting(&mut self) {
        let is_sorted = std::mem::take(&mut self.lists) == 1;
        if self.waiting.len() == 0 {
            return;
        }
        dispatch!(self.level, simd => {
            if !is_sorted {
                self.waiting.sort(simd);
                self.waiting.join(simd);
            }
            if self.united.len() == 0 {
                return std::mem::swap(&mut self.united, &mut self.waiting);
            }
            self.spare.merge(simd, &self.united, &self.waiting);
            self.spare.join(simd);
            std::mem::swap(&mut self.united, &mut self.spare);
        });
        self.waiting.clear();
    }

    pub fn list_edges(&mut self, out: &mut OffsetBuffer) {
        self.unite_waiting();
        let Runs { firsts, lasts } = &self.united;
        out.fill(2 * firsts.len(), |out| {
            dispatch!(self.level, _simd => {
                let runs = firsts.iter().zip(lasts.iter());
                for (edges, (&first, &last)) in out.as_chunks_mut().0.iter_mut().zip(runs) {
                    *edges = [first, last.wrapping_add(1)];
                }
            });
            2 * firsts.len() - usize::from(lasts.last() == Some(&u16::MAX))
        });
    }
}
