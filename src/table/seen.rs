//! Telling that names are distinct, mostly by their hashes alone.

use smallvec::SmallVec;

use super::hash::Hash;
use super::scratch_index::{BATCH, ScratchIndex};

/// Among so many hashes, two share 31 bits once in 256 times. Among 100,000, they mostly do.
const SELDOM_ALIKE: usize = 4096;

/// 31 bits of each hash that it has been shown, in a table that is at most half full.
pub struct Seen {
    slots: SmallVec<[u32; 128]>,
    len: usize,
}

/// Returns whether the mark is new.
#[inline(always)]
fn put(slots: &mut [u32], mark: u32) -> bool {
    let mask = slots.len() - 1;
    let mut at = (mark >> 1) as usize & mask;
    while slots[at] != 0 {
        if slots[at] == mark {
            return false;
        }
        at = (at + 1) & mask;
    }
    slots[at] = mark;
    true
}

impl Seen {
    #[inline]
    pub fn with_capacity(hashes: usize) -> Self {
        Self {
            slots: SmallVec::from_elem(0, (2 * hashes + 32).next_power_of_two()),
            len: 0,
        }
    }

    /// If it returns `true`, the hash has not come before. Otherwise it most likely has.
    #[inline(always)]
    pub fn insert(&mut self, hash: Hash) -> bool {
        self.len += 1;
        if 2 * self.len > self.slots.len() {
            self.grow();
        }
        put(&mut self.slots, hash.0 as u32 | 1)
    }

    #[cold]
    fn grow(&mut self) {
        let mut slots = SmallVec::from_elem(0, 4 * self.slots.len());
        for &mark in self.slots.iter().filter(|&&mark| mark != 0) {
            put(&mut slots, mark);
        }
        self.slots = slots;
    }
}

/// Whether two of the items are the same.
pub fn has_repeats<T>(
    items: &[T],
    hash: impl Fn(&T) -> Hash,
    is_same: impl Fn(&T, &T) -> bool,
) -> bool {
    if items.len() <= SELDOM_ALIKE {
        let mut seen = Seen::with_capacity(items.len());
        if items.iter().all(|item| seen.insert(hash(item))) {
            return false;
        }
    }
    let mut index = ScratchIndex::with_capacity(items.len());
    for (first, batch) in (0..).step_by(BATCH).zip(items.chunks(BATCH)) {
        let hashes = index.fetch(batch.iter().map(&hash));
        for (at, (item, &hash)) in (first..).zip(batch.iter().zip(&hashes)) {
            match index.search(hash, |other| is_same(&items[other], item).then_some(())) {
                Ok(()) => return true,
                Err(vacancy) => index.fill(vacancy, hash, at),
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growing_forgets_nothing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let hashes: Vec<_> = (0..3000).map(|_| Hash(rng.u64(..))).collect();
        let mut seen = Seen::with_capacity(0);
        assert!(hashes.iter().all(|&hash| seen.insert(hash)));
        assert!(!hashes.iter().any(|&hash| seen.insert(hash)));
    }

    #[test]
    fn only_the_same_item_is_a_repeat_however_alike_the_hashes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let hash = |item: &u64| Hash::of_integer(item / 3);
        for len in [1, 2, BATCH, 1000, 3 * SELDOM_ALIKE] {
            let mut items: Vec<u64> = (0..len as u64).collect();
            rng.shuffle(&mut items);
            assert!(!has_repeats(&items, hash, u64::eq));
            items.push(items[rng.usize(..len)]);
            rng.shuffle(&mut items);
            assert!(has_repeats(&items, hash, u64::eq));
        }
    }
}
