//! Telling that names are distinct by their hashes alone.

use smallvec::SmallVec;

use super::hash::Hash;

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

/// Whether some hash seems to come twice. If not, none does.
pub fn may_repeat(mut hashes: impl ExactSizeIterator<Item = Hash>) -> bool {
    let mut seen = Seen::with_capacity(hashes.len());
    !hashes.all(|hash| seen.insert(hash))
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
}
