//! The bitmaps that a command reads, and how long reading them takes.

use std::ops::Range;

use crate::commands::prelude::*;
use crate::types::string::{Sources, Str};

/// About how fast stored bytes are combined, if they are compressed and if they are not.
const BYTES_PER_NANOSECOND: usize = 8;
const PLAIN_BYTES_PER_NANOSECOND: usize = 20;
/// What a source costs for each page, even an empty one.
const NANOSECONDS_PER_PAGE: usize = 8;

/// Clones of the strings, which stay as they are while the keys change. A missing key is empty.
pub fn fetch<'a>(call: &mut Call, names: impl Iterator<Item = &'a [u8]>) -> Outcome<Vec<Str>> {
    let fetch = |name| {
        Ok(call
            .keys
            .get_cloned::<Str>(Key::new(name))?
            .unwrap_or_default())
    };
    names.map(fetch).collect()
}

/// About how long one pass over them all takes.
pub fn nanoseconds(strings: &[Str]) -> usize {
    let longest = strings
        .iter()
        .map(|string| string.view().len())
        .max()
        .unwrap_or(0);
    let to_read = |string: &Str| match string.view().stored_bytes() {
        stored if stored >= string.view().len() => stored / PLAIN_BYTES_PER_NANOSECOND,
        stored => stored / BYTES_PER_NANOSECOND,
    };
    strings.iter().map(to_read).sum::<usize>()
        + strings.len() * (1 + longest / 8192) * NANOSECONDS_PER_PAGE
}

/// Does work of about `nanoseconds` on the strings, out of other clients' way if that is long.
pub fn compute<R>(
    call: &mut Call,
    strings: Vec<Str>,
    nanoseconds: usize,
    work: impl FnOnce(&Sources) -> R,
) -> Outcome<R> {
    let threads = call.client.node.threads;
    Ok(call
        .keys
        .compute(nanoseconds, move || work(&Sources::new(&strings, threads)))?)
}

/// The position of the word that follows the keys which the word at `count_at` counts.
pub fn after_counted(request: Args, count_at: usize) -> usize {
    count_at + 1 + counted(count_at, Rights::RO).of(request).count()
}

/// The position of the key that follows `keyword`, among options from `start` on. `arguments` says
/// how many words each option takes.
pub fn key_after(
    request: Args,
    mut start: usize,
    keyword: &[u8],
    arguments: fn(&[u8]) -> usize,
) -> Range<usize> {
    while let Some(word) = request.get(start).map(Keyword::new) {
        if *word == *keyword {
            return start + 1..start + 2;
        }
        start += 1 + arguments(&word);
    }
    0..0
}
