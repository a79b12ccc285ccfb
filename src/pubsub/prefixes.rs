//! Patterns by what their matches start with, so that a message meets only those that may match it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::text::Pattern;

/// By the length of a prefix, and then by the prefix.
#[derive(Default)]
pub struct Prefixes(BTreeMap<usize, HashMap<Vec<u8>, BTreeSet<Vec<u8>>>>);

impl Prefixes {
    pub fn add(&mut self, pattern: &[u8]) {
        let prefix = Pattern::new(pattern).prefix();
        let of_len = self.0.entry(prefix.len()).or_default();
        let patterns = of_len.entry(prefix.into()).or_default();
        patterns.insert(pattern.into());
    }

    pub fn remove(&mut self, pattern: &[u8]) {
        let prefix = Pattern::new(pattern).prefix();
        if let Some(of_len) = self.0.get_mut(&prefix.len())
            && let Some(patterns) = of_len.get_mut(prefix)
        {
            patterns.remove(pattern);
            if patterns.is_empty() {
                of_len.remove(prefix);
            }
            if of_len.is_empty() {
                self.0.remove(&prefix.len());
            }
        }
    }

    pub fn matching(&self, channel: &[u8]) -> impl Iterator<Item = &[u8]> {
        self.0
            .range(..=channel.len())
            .filter_map(|(&len, of_len)| of_len.get(&channel[..len]))
            .flatten()
            .map(Vec::as_slice)
            .filter(|pattern| Pattern::new(pattern).matches(channel) == Ok(true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_trying_every_pattern_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = |letters: &[u8]| -> Vec<u8> {
            (0..rng.usize(..5))
                .map(|_| letters[rng.usize(..letters.len())])
                .collect()
        };
        let mut prefixes = Prefixes::default();
        let mut model = BTreeSet::new();
        for _ in 0..2000 {
            let pattern = word(br"aab*?[]\");
            if model.remove(&pattern) {
                prefixes.remove(&pattern);
            } else {
                prefixes.add(&pattern);
                model.insert(pattern);
            }
            let channel = word(b"aab*");
            let mut found: Vec<_> = prefixes.matching(&channel).collect();
            found.sort();
            let matches = |pattern: &&Vec<u8>| Pattern::new(pattern).matches(&channel).unwrap();
            assert!(found.into_iter().eq(model.iter().filter(matches)));
        }
        model.iter().for_each(|pattern| prefixes.remove(pattern));
        assert!(prefixes.0.is_empty());
    }
}
