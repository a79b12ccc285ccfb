//! A total for each id, in a table whose cache misses can overlap.

use arrayvec::ArrayVec;

use crate::memory::prefetch;
use crate::table::Hash;

/// No id has twenty digits.
const VACANT: u64 = u64::MAX;

pub struct IdTotals {
    /// A power of two of them, probed in turn.
    slots: Vec<(u64, f64)>,
    len: usize,
}

impl IdTotals {
    pub fn with_capacity(len: usize) -> Self {
        Self {
            slots: vec![(VACANT, 0.0); (len + len / 4 + 1).next_power_of_two()],
            len: 0,
        }
    }

    #[inline(always)]
    fn home(&self, id: u64) -> usize {
        Hash::of_integer(id).0 as usize & (self.slots.len() - 1)
    }

    #[inline(always)]
    fn slot_from(&mut self, mut index: usize, id: u64) -> &mut (u64, f64) {
        while ![id, VACANT].contains(&self.slots[index].0) {
            index = (index + 1) & (self.slots.len() - 1);
        }
        &mut self.slots[index]
    }

    /// A new id starts with its term, and `add` combines a known one's total with it.
    #[inline]
    pub fn add_all<const N: usize>(
        &mut self,
        terms: &ArrayVec<(u64, f64), N>,
        add: impl Fn(f64, f64) -> f64,
    ) {
        if self.len + N > self.slots.len() / 5 * 4 {
            self.grow(2 * self.len + N);
        }
        let mut homes = [0; N];
        for (home, &(id, _)) in homes.iter_mut().zip(terms) {
            *home = self.home(id);
            prefetch(&raw const self.slots[*home]);
        }
        for (home, &(id, term)) in homes.into_iter().zip(terms) {
            let slot = self.slot_from(home, id);
            let is_new = slot.0 == VACANT;
            *slot = (id, if is_new { term } else { add(slot.1, term) });
            self.len += usize::from(is_new);
        }
    }

    #[cold]
    fn grow(&mut self, len: usize) {
        let mut larger = Self::with_capacity(len);
        larger.len = self.len;
        for (id, total) in self.iter() {
            *larger.slot_from(larger.home(id), id) = (id, total);
        }
        *self = larger;
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, f64)> {
        self.slots.iter().copied().filter(|&(id, _)| id != VACANT)
    }
}
