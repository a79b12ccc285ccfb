//! Patterns by what their matches start with, so that a message meets only those that may match it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use crate::text::Pattern;

/// By the length of their prefixes. Among those of one length, patterns with the same prefix lie together.
#[derive(Default)]
pub struct Prefixes(BTreeMap<usize, BTreeSet<Box<[u8]>>>);

impl Prefixes {
    pub fn add(&mut self, pattern: &[u8]) {
        let len = Pattern::new(pattern).prefix().len();
        self.0.entry(len).or_default().insert(pattern.into());
    }

    pub fn remove(&mut self, pattern: &[u8]) {
        let len = Pattern::new(pattern).prefix().len();
        if let Some(patterns) = self.0.get_mut(&len) {
            patterns.remove(pattern);
            if patterns.is_empty() {
                self.0.remove(&len);
            }
        }
    }

    pub fn matching(&self, channel: &[u8]) -> impl Iterator<Item = &[u8]> {
        let candidates = self.0.range(..=channel.len()).flat_map(|(&len, patterns)| {
            let prefix = &channel[..len];
            patterns
                .range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded))
                .map(|pattern| &**pattern)
                .take_while(move |pattern| pattern.starts_with(prefix))
        });
        candidates.filter(|pattern| Pattern::new(pattern).matches(channel) == Ok(true))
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
