//! An ordered map in two levels, which clones share. A writer copies one leaf and the list of leaves.

use std::borrow::Borrow;

use crate::memory::{SOON_CACHED, SharedVec};

/// A leaf splits above this. With one more, its header would push it past one of the allocator's sizes.
const LEAF: usize = 63;

#[derive(Clone)]
pub struct SortedMap<K, V> {
    /// None is empty.
    leaves: SharedVec<SharedVec<(K, V)>>,
    /// Between each two leaves, a key that is past all of the first and past none of the second.
    bounds: SharedVec<K>,
    len: usize,
}

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K, V> SortedMap<K, V> {
    pub const fn new() -> Self {
        Self {
            leaves: SharedVec::new(),
            bounds: SharedVec::new(),
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Roughly, and without what keys and values own.
    pub fn heap_bytes(&self) -> usize {
        self.len * size_of::<(K, V)>() * 9 / 8 + self.leaves.heap_bytes() + self.bounds.heap_bytes()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &(K, V)> + Clone {
        self.leaves.iter().flat_map(|leaf| leaf.iter())
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + Clone {
        self.iter().map(|(_, value)| value)
    }

    pub fn first(&self) -> Option<&(K, V)> {
        self.leaves.first()?.first()
    }

    pub fn last(&self) -> Option<&(K, V)> {
        self.leaves.last()?.last()
    }
}

impl<K: Ord + Clone, V: Clone> SortedMap<K, V> {
    /// The leaf where a key is or belongs, and its place there.
    #[inline]
    fn search<Q: Ord + ?Sized>(&self, key: &Q) -> (usize, Result<usize, usize>)
    where
        K: Borrow<Q>,
    {
        let Some(last) = self.leaves.last() else {
            return (0, Err(0));
        };
        // Most keys are times, and so come after all others.
        if last[last.len() - 1].0.borrow() < key {
            return (self.bounds.len(), Err(last.len()));
        }
        let leaf = self.bounds.partition_point(|bound| bound.borrow() <= key);
        if self.len > SOON_CACHED {
            self.leaves[leaf].prefetch(LEAF);
        }
        (
            leaf,
            self.leaves[leaf].binary_search_by(|(own, _)| own.borrow().cmp(key)),
        )
    }

    pub fn get_key_value<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&(K, V)>
    where
        K: Borrow<Q>,
    {
        let (leaf, place) = self.search(key);
        place.ok().map(|index| &self.leaves[leaf][index])
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.get_key_value(key).map(|(_, value)| value)
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (leaf, place) = self.search(key);
        place
            .ok()
            .map(|index| &mut self.leaves.make_mut()[leaf].make_mut()[index].1)
    }

    #[inline]
    pub fn last_mut(&mut self) -> Option<(&K, &mut V)> {
        let (key, value) = self.leaves.make_mut().last_mut()?.make_mut().last_mut()?;
        Some((key, value))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        let leaves = self.leaves.make_mut().iter_mut();
        leaves.flat_map(SharedVec::make_mut).map(|(_, value)| value)
    }

    /// Returns the key's old value.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let (leaf, place) = self.search(&key);
        // Rising keys leave full leaves behind.
        if self.len == 0 || (leaf + 1 == self.leaves.len() && place == Err(LEAF)) {
            if self.len > 0 {
                self.bounds.push(key.clone());
            }
            self.leaves.push([(key, value)].into_iter().collect());
            self.len += 1;
            return None;
        }
        let items = &mut self.leaves.make_mut()[leaf];
        match place {
            Ok(index) => return Some(std::mem::replace(&mut items.make_mut()[index].1, value)),
            Err(index) => items.insert(index, (key, value)),
        }
        if items.len() > LEAF {
            let later = items.split_off(LEAF / 2);
            self.bounds.insert(leaf, later[0].0.clone());
            self.leaves.insert(leaf + 1, later);
        }
        self.len += 1;
        None
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (leaf, place) = self.search(key);
        let index = place.ok()?;
        let items = &mut self.leaves.make_mut()[leaf];
        let (_, value) = items.remove(index);
        items.trim();
        if items.is_empty() {
            self.leaves.remove(leaf);
            self.leaves.trim();
            if !self.bounds.is_empty() {
                self.bounds.remove(leaf.saturating_sub(1));
                self.bounds.trim();
            }
        }
        self.len -= 1;
        Some(value)
    }

    /// The items from a key on.
    pub fn from(&self, key: &K) -> impl Iterator<Item = &(K, V)> + use<'_, K, V> {
        let (leaf, Ok(index) | Err(index)) = self.search(key);
        self.leaves[leaf..]
            .iter()
            .flat_map(|leaf| leaf.iter())
            .skip(index)
    }

    /// The items up to and including a key, the last first.
    pub fn down_from(&self, key: &K) -> impl Iterator<Item = &(K, V)> + use<'_, K, V> {
        let (leaf, place) = self.search(key);
        let end = place.map_or_else(|index| index, |index| index + 1);
        let own = self.leaves.get(leaf).map_or(&[][..], |items| &items[..end]);
        self.leaves[..leaf]
            .iter()
            .flat_map(|leaf| leaf.iter())
            .chain(own)
            .rev()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_b_tree_and_spares_its_clones() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut map = SortedMap::new();
        let mut model = BTreeMap::new();
        let mut frozen = (map.clone(), model.clone());
        let pair = |(&key, &value): (&u32, &u32)| (key, value);
        for step in 0..20_000 {
            let key = if rng.u8(..4) == 0 {
                step / 10
            } else {
                rng.u32(..=step / 10)
            };
            if rng.u32(..20_000) > step {
                assert_eq!(map.insert(key, step), model.insert(key, step));
            } else {
                assert_eq!(map.remove(&key), model.remove(&key));
            }
            assert_eq!(map.len(), model.len());
            if step % 100 == 0 {
                assert!(map.from(&key).copied().eq(model.range(key..).map(pair)));
                assert!(
                    map.down_from(&key)
                        .copied()
                        .eq(model.range(..=key).rev().map(pair))
                );
                assert!(frozen.0.iter().copied().eq(frozen.1.iter().map(pair)));
                frozen = (map.clone(), model.clone());
            }
        }
    }
}
