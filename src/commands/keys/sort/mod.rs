//! `SORT`, which takes a list, a set or a sorted set.

mod patterns;
mod texts;

use std::cmp::Ordering;
use std::ops::Range;

use self::patterns::look_up;
use self::texts::Texts;
use crate::commands::prelude::*;
use crate::dispatch::client_state::{Nesting, Origin};
use crate::dispatch::permission::may_read_any_key;
use crate::keyspace::LockedKeys;
use crate::text::{c_string, parse_double};
use crate::types::list::List;
use crate::types::zset::{End, MemberText, SortedSet};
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
fn elements(value: ValueRef, positions: Range<usize>, is_reversed: bool) -> Texts {
    let from = if is_reversed { End::Max } else { End::Min };
    let indexes = from.ranks(positions.clone(), 0..value.len());
    let mut texts = Texts::default();
    let push = |element: Element| element.with_text(|text| texts.push([text]));
    if let Ok(set) = SortedSet::of(value) {
        let buffer = &mut MemberText::default();
        for entry in set.range(indexes, from) {
            texts.push([entry.member.text(buffer)]);
        }
    } else if let Ok(list) = List::of(value) {
        list.range(indexes).for_each(push);
        if is_reversed {
            texts.reverse();
        }
    } else {
        let members = Set::of(value).unwrap_or_default().iter();
        members
            .skip(positions.start)
            .take(positions.len())
            .for_each(push);
    }
    texts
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

/// The indexes of the elements in the window, once they are sorted. `weights` are what `BY` names.
fn order(elements: &Texts, weights: Option<&Texts>, options: &Options) -> Outcome<Vec<usize>> {
    let mut scored = Vec::with_capacity(elements.len());
    for (index, text) in weights.unwrap_or(elements).iter().enumerate() {
        let score = match text {
            Some(text) if !options.is_alphabetical => score_of(text, options.is_lenient)
                .ok_or("One or more scores can't be converted into double")?,
            _ => 0.0,
        };
        scored.push((score, index));
    }
    // Unless it stores the result, Redis compares words as C strings.
    let is_collated = options.is_alphabetical && options.destination.is_none();
    let words = weights.filter(|_| options.is_alphabetical);
    let words: Vec<Option<&[u8]>> = words
        .unwrap_or(elements)
        .iter()
        .map(|word| word.map(|word| if is_collated { c_string(word) } else { word }))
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
    Ok(scored[window].iter().map(|&(_, index)| index).collect())
}

/// The words of the result. `keys` are needed only if there are patterns.
fn evaluate(
    value: ValueRef,
    options: &Options,
    mut keys: Option<&mut LockedKeys>,
) -> Outcome<Texts> {
    let chosen = if options.is_unsorted {
        elements(value, options.window(value.len()), options.is_descending)
    } else {
        let mut elements = elements(value, 0..value.len(), false);
        let weights = options
            .by
            .map(|pattern| look_up(keys.as_deref_mut(), &[pattern], &elements));
        let indexes = order(&elements, weights.as_ref(), options)?;
        elements.choose(&indexes);
        elements
    };
    if options.gets.is_empty() {
        return Ok(chosen);
    }
    Ok(look_up(keys, &options.gets, &chosen))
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
        call.keys
            .compute_with_keys(nanoseconds, |keys| evaluate(value, &options, Some(keys)))?
    } else {
        call.keys
            .compute(nanoseconds, || evaluate(value, &options, None))??
    };
    let Some(destination) = options.destination else {
        call.reply.array(words.len());
        words.iter().for_each(|word| call.reply.optional_bulk(word));
        return Ok(());
    };
    let list = List::from_elements(
        words
            .iter()
            .map(|word| Element::new(word.unwrap_or_default())),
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
