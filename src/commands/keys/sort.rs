//! `SORT`, which takes a list, a set or a sorted set.

use std::cmp::Ordering;
use std::ops::Range;

use smallvec::SmallVec;

use crate::commands::hash::read_hash;
use crate::commands::prelude::*;
use crate::dispatch::client_state::{Nesting, Origin};
use crate::dispatch::permission::may_read_any_key;
use crate::keyspace::{LockedKeys, Scope};
use crate::text::{c_string, parse_double};
use crate::types::list::List;
use crate::types::string::Str;
use crate::types::zset::{End, SortedSet};
use crate::types::{Element, Type, WrongType, set::Set};

/// The keys that patterns name are not among the arguments.
const PATTERNS: Keys = Keys {
    extent: Extent::Found(|_| 0..0),
    ..READ
};
const STORE: Keys = Keys {
    extent: Extent::Found(find_store),
    ..REPLACE
};

pub const ROWS: &[Row] = rows! {
    "sort" -2 [WRITE DENYOOM DANGEROUS KEY_PATTERNS] [READ, PATTERNS, STORE] sort,
        "key [BY by-pattern] [LIMIT offset count] [GET get-pattern [GET get-pattern ...]] [ASC | DESC] [ALPHA] [STORE destination]"
        "Sorts the elements of a list, a set or a sorted set.";
    "sort_ro" -2 [READONLY DANGEROUS KEY_PATTERNS] [READ, PATTERNS] sort,
        "key [BY by-pattern] [LIMIT offset count] [GET get-pattern [GET get-pattern ...]] [ASC | DESC] [ALPHA]"
        "As SORT, without STORE.";
};

const NANOSECONDS_PER_ELEMENT: usize = 300;

/// The position of the last `STORE`'s key.
fn find_store(request: Args) -> Range<usize> {
    let mut found = 0..0;
    let mut position = 2;
    while let Some(word) = request.get(position) {
        position += match &*Keyword::new(word) {
            b"LIMIT" => 3,
            b"BY" | b"GET" => 2,
            b"STORE" => {
                found = position + 1..position + 2;
                2
            }
            _ => 1,
        };
    }
    found
}

fn may_follow_patterns(call: &Call) -> bool {
    !call.client.is_confined || may_read_any_key(&call.client.user, call.command, call.request)
}

#[derive(Default)]
struct Options<'a> {
    by: Option<&'a [u8]>,
    /// `BY` with no `*` keeps the value's own order.
    is_unsorted: bool,
    gets: Vec<&'a [u8]>,
    offset: usize,
    count: Option<usize>,
    is_descending: bool,
    is_alphabetical: bool,
    /// Whether a primary has already accepted the scores.
    is_lenient: bool,
    destination: Option<Key<'a>>,
}

impl<'a> Options<'a> {
    fn parse(call: &mut Call<'a, '_>) -> Outcome<Self> {
        let mut options = Self {
            is_lenient: call.client.origin == Origin::Stream,
            ..Self::default()
        };
        while let Some(keyword) = call.keyword() {
            match &*keyword {
                b"ASC" => options.is_descending = false,
                b"DESC" => options.is_descending = true,
                b"ALPHA" => options.is_alphabetical = true,
                b"LIMIT" if call.args.len() >= 2 => {
                    options.offset = call.integer()?.max(0) as usize;
                    options.count = call.integer()?.try_into().ok();
                }
                b"STORE" if call.command.is(Flags::WRITE) => {
                    options.destination = Some(call.key()?)
                }
                b"BY" => {
                    let has_pattern = options.by.insert(call.word()?).contains(&b'*');
                    options.is_unsorted |= !has_pattern;
                    ensure(
                        !has_pattern || may_follow_patterns(call),
                        "BY option of SORT denied due to insufficient ACL permissions.",
                    )?;
                }
                b"GET" => {
                    options.gets.push(call.word()?);
                    ensure(
                        may_follow_patterns(call),
                        "GET option of SORT denied due to insufficient ACL permissions.",
                    )?;
                }
                _ => return Err(CommandError::Syntax.into()),
            }
        }
        Ok(options)
    }

    fn window(&self, len: usize) -> Range<usize> {
        let start = self.offset.min(len);
        start..start + self.count.unwrap_or(len).min(len - start)
    }
}

/// The elements at these positions, counted from the end if `is_reversed`. A set has no end.
fn elements(value: ValueRef, positions: Range<usize>, is_reversed: bool) -> Vec<Vec<u8>> {
    let from = if is_reversed { End::Max } else { End::Min };
    let indexes = from.ranks(positions.clone(), 0..value.len());
    if let Ok(set) = SortedSet::of(value) {
        set.range(indexes, from)
            .map(|entry| entry.member.to_vec())
            .collect()
    } else if let Ok(list) = List::of(value) {
        let elements = list.range(indexes).map(Element::to_vec);
        if is_reversed {
            elements.rev().collect()
        } else {
            elements.collect()
        }
    } else {
        let members = Set::of(value).unwrap_or_default().iter();
        members
            .skip(positions.start)
            .take(positions.len())
            .map(Element::to_vec)
            .collect()
    }
}

/// What a pattern names for an element: itself for `#`, a string, or after `->` a field of a hash.
fn look_up(keys: &mut LockedKeys, pattern: &[u8], element: &[u8]) -> Option<Vec<u8>> {
    if pattern == b"#" {
        return Some(element.into());
    }
    let star = memchr::memchr(b'*', pattern)?;
    let rest = &pattern[star + 1..];
    let (suffix, field) = match rest.windows(2).position(|pair| pair == b"->") {
        Some(arrow) if arrow + 2 < rest.len() => (&rest[..arrow], Some(&rest[arrow + 2..])),
        _ => (rest, None),
    };
    let mut name = SmallVec::<[u8; 64]>::from_slice(&pattern[..star]);
    name.extend_from_slice(element);
    name.extend_from_slice(suffix);
    let key = Key::new(&name);
    let mut scope = Scope::default();
    scope.add(key);
    keys.add_locks_for(&scope);
    match field {
        Some(field) => read_hash(keys, key, |hash| {
            hash.get(field).map(|field| field.value.to_vec())
        })
        .ok()?,
        None => Some(keys.get::<Str>(key).ok()??.bytes(usize::MAX)?.into()),
    }
}

/// An older Redis reads a score as a C string, which may be empty or start with spaces.
fn score_of(text: &[u8], is_lenient: bool) -> Option<f64> {
    if !is_lenient {
        return parse_double(text);
    }
    match c_string(text).trim_ascii_start() {
        [] => Some(0.0),
        number => parse_double(number),
    }
}

/// Sorts the elements, each of which may have the text that `BY` names, and keeps the window.
fn order(mut rows: Vec<(Vec<u8>, Option<Vec<u8>>)>, options: &Options) -> Outcome<Vec<Vec<u8>>> {
    let mut scored = Vec::with_capacity(rows.len());
    for (index, (element, weight)) in rows.iter().enumerate() {
        let text = if options.by.is_some() {
            weight.as_deref()
        } else {
            Some(&element[..])
        };
        let score = match text {
            Some(text) if !options.is_alphabetical => score_of(text, options.is_lenient)
                .ok_or("One or more scores can't be converted into double")?,
            _ => 0.0,
        };
        scored.push((score, index));
    }
    // Unless it stores the result, Redis compares words as C strings.
    let is_collated = options.is_alphabetical && options.destination.is_none();
    let words: Vec<Option<&[u8]>> = rows
        .iter()
        .map(|(element, weight)| {
            let word = if options.is_alphabetical && options.by.is_some() {
                weight.as_deref()?
            } else {
                element
            };
            Some(if is_collated { c_string(word) } else { word })
        })
        .collect();
    let compare = |&(score, index): &(f64, usize), &(other_score, other): &(f64, usize)| {
        let ordering = score
            .partial_cmp(&other_score)
            .unwrap_or(Ordering::Equal)
            .then_with(|| words[index].cmp(&words[other]));
        let directed = if options.is_descending {
            ordering.reverse()
        } else {
            ordering
        };
        directed.then(index.cmp(&other))
    };
    let window = options.window(scored.len());
    if window.end < scored.len() {
        scored.select_nth_unstable_by(window.end, compare);
    }
    scored[..window.end].sort_unstable_by(compare);
    Ok(scored[window]
        .iter()
        .map(|&(_, index)| std::mem::take(&mut rows[index].0))
        .collect())
}

/// The words of the result. `look_up` is asked only if there are patterns.
fn evaluate(
    value: ValueRef,
    options: &Options,
    mut look_up: impl FnMut(&[u8], &[u8]) -> Option<Vec<u8>>,
) -> Outcome<Vec<Option<Vec<u8>>>> {
    let chosen = if options.is_unsorted {
        elements(value, options.window(value.len()), options.is_descending)
    } else {
        let rows = elements(value, 0..value.len(), false)
            .into_iter()
            .map(|element| {
                let weight = options.by.and_then(|pattern| look_up(pattern, &element));
                (element, weight)
            });
        order(rows.collect(), options)?
    };
    if options.gets.is_empty() {
        return Ok(chosen.into_iter().map(Some).collect());
    }
    let pairs = chosen
        .iter()
        .flat_map(|element| options.gets.iter().map(move |pattern| (pattern, element)));
    Ok(pairs
        .map(|(pattern, element)| look_up(pattern, element))
        .collect())
}

fn sort(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let mut options = Options::parse(call)?;
    let value = call
        .keys
        .lookup(key)
        .map_or_else(|| List::default().into(), |item| item.to_value());
    let value = value.view();
    ensure(
        matches!(value.kind(), Type::List | Type::Set | Type::SortedSet),
        WrongType,
    )?;
    // A set has no order that another server would repeat.
    if options.is_unsorted
        && value.kind() == Type::Set
        && (options.destination.is_some() || call.client.nesting == Nesting::Script)
    {
        options.is_unsorted = false;
        options.is_alphabetical = true;
        options.by = None;
    }
    // A set has to be walked up to the window.
    let visited = if options.is_unsorted && value.kind() != Type::Set {
        options.window(value.len()).len()
    } else {
        value.len()
    };
    let nanoseconds = visited * NANOSECONDS_PER_ELEMENT * options.gets.len().max(1);
    let words = if call.keys.roams() {
        call.keys.compute_with_keys(nanoseconds, |keys| {
            evaluate(value, &options, |pattern, element| {
                look_up(keys, pattern, element)
            })
        })?
    } else {
        call.keys.compute(nanoseconds, || {
            evaluate(value, &options, |pattern, element| {
                (pattern == b"#").then(|| element.into())
            })
        })??
    };
    let Some(destination) = options.destination else {
        call.reply.array(words.len());
        words
            .into_iter()
            .for_each(|word| call.reply.optional_bulk(word));
        return Ok(());
    };
    let list = List::from_elements(
        words
            .iter()
            .map(|word| Element::new(word.as_deref().unwrap_or_default())),
        call.keys.settings.packing,
    );
    call.reply.integer(words.len());
    call.keys
        .store(destination, list.into(), Event::list("sortstore"));
    // Another server may break ties in another way.
    if options.is_alphabetical && options.by.is_some() {
        call.journal_value(destination);
    }
    Ok(())
}
