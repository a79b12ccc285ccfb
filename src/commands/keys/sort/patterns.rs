//! What the patterns of `BY` and `GET` name for an element: itself for `#`, a string, or after `->` a
//! field of a hash.

use arrayvec::ArrayVec;

use super::texts::Texts;
use crate::commands::hash::read_hash;
use crate::keyspace::{Key, LockedKeys, Scope};
use crate::memory::LOOKUPS;
use crate::types::string::Str;

#[derive(Clone, Copy)]
enum Pattern<'a> {
    Element,
    Nothing,
    /// The element goes between the two parts of the key's name.
    Key {
        prefix: &'a [u8],
        suffix: &'a [u8],
        field: Option<&'a [u8]>,
    },
}

impl<'a> Pattern<'a> {
    fn new(text: &'a [u8]) -> Self {
        let star = match memchr::memchr(b'*', text) {
            Some(star) => star,
            None if text == b"#" => return Self::Element,
            None => return Self::Nothing,
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        let (suffix, field) = match rest.windows(2).position(|pair| pair == b"->") {
            Some(arrow) if arrow + 2 < rest.len() => (&rest[..arrow], Some(&rest[arrow + 2..])),
            _ => (rest, None),
        };
        Self::Key {
            prefix,
            suffix,
            field,
        }
    }
}

/// For each element, the word that each pattern names. Patterns without a `*` need no keys.
pub fn look_up(mut keys: Option<&mut LockedKeys>, patterns: &[&[u8]], elements: &Texts) -> Texts {
    let patterns: Vec<_> = patterns.iter().map(|text| Pattern::new(text)).collect();
    let with_patterns = |element| patterns.iter().map(move |&pattern| (element, pattern));
    let mut pairs = elements.iter().flatten().flat_map(with_patterns);
    let (mut found, mut names) = (Texts::default(), Texts::default());
    loop {
        let batch: ArrayVec<_, LOOKUPS> = pairs.by_ref().take(LOOKUPS).collect();
        if batch.is_empty() {
            return found;
        }
        names.clear();
        for &(element, pattern) in &batch {
            match pattern {
                Pattern::Key { prefix, suffix, .. } => names.push([prefix, element, suffix]),
                _ => names.push_missing(),
            }
        }
        let named: ArrayVec<_, LOOKUPS> = names.iter().map(|name| name.map(Key::new)).collect();
        if let Some(keys) = &mut keys {
            lock_and_fetch(keys, &named);
        }
        for ((element, pattern), key) in batch.into_iter().zip(named) {
            match (pattern, key, &mut keys) {
                (Pattern::Element, ..) => found.push([element]),
                (Pattern::Key { field, .. }, Some(key), Some(keys)) => {
                    read_into(&mut found, keys, key, field).unwrap_or_else(|| found.push_missing())
                }
                _ => found.push_missing(),
            }
        }
    }
}

fn lock_and_fetch(keys: &mut LockedKeys, named: &[Option<Key>]) {
    let hashes = named.iter().flatten().map(|key| key.hash);
    let mut scope = Scope::default();
    hashes.clone().for_each(|hash| scope.add_hash(hash));
    keys.add_locks_for(&scope);
    keys.prefetch(hashes);
}

/// Adds a string, or a field of a hash, if there is one.
fn read_into(
    found: &mut Texts,
    keys: &mut LockedKeys,
    key: Key,
    field: Option<&[u8]>,
) -> Option<()> {
    let Some(field) = field else {
        found.push([&keys.get::<Str>(key).ok()??.bytes(usize::MAX)?]);
        return Some(());
    };
    read_hash(keys, key, |hash| {
        hash.get(field)?.value.with_text(|text| found.push([text]));
        Some(())
    })
    .ok()?
}
