//! Reading ids from arguments, and writing ids and entries.

use std::ops::RangeInclusive;

use crate::commands::elements::write_element;
use crate::commands::prelude::*;
use crate::types::stream::{Entry, StreamId};

pub const BAD_ID: &str = "Invalid stream ID specified as stream command argument";
const LONGEST_ID: usize = 127;

pub fn parse_part(text: &[u8]) -> Outcome<u64> {
    let number = str::from_utf8(text.trim_ascii_start())
        .ok()
        .and_then(|text| text.parse().ok());
    Ok(number.ok_or(BAD_ID)?)
}

#[inline]
fn parse_with(word: &[u8], missing_sequence: u64) -> Outcome<StreamId> {
    ensure(word.len() <= LONGEST_ID, BAD_ID)?;
    let mut parts = word.splitn(2, |&byte| byte == b'-');
    Ok(StreamId {
        millis: parse_part(parts.next().unwrap_or_default())?,
        sequence: parts.next().map_or(Ok(missing_sequence), parse_part)?,
    })
}

pub fn parse_id(word: &[u8]) -> Outcome<StreamId> {
    parse_with(word, 0)
}

pub fn parse_ids(words: Args) -> Outcome<Vec<StreamId>> {
    words.map(parse_id).collect()
}

/// An id, or `-` or `+` for the least and the greatest.
pub fn parse_bound(word: &[u8], missing_sequence: u64) -> Outcome<StreamId> {
    match word {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => parse_with(word, missing_sequence),
    }
}

pub fn parse_start(word: &[u8]) -> Outcome<StreamId> {
    match word {
        [b'(', id @ ..] => Ok(parse_id(id)?
            .next()
            .ok_or("invalid start ID for the interval")?),
        _ => parse_bound(word, 0),
    }
}

/// Both ends count, unless one starts with `(`.
pub fn parse_interval(start: &[u8], end: &[u8]) -> Outcome<RangeInclusive<StreamId>> {
    let start = parse_start(start)?;
    let end = match end {
        [b'(', id @ ..] => parse_with(id, u64::MAX)?
            .previous()
            .ok_or("invalid end ID for the interval")?,
        _ => parse_bound(end, u64::MAX)?,
    };
    Ok(start..=end)
}

#[inline]
pub fn write_id(reply: &mut Reply, id: StreamId) {
    reply.bulk(id.text());
}

pub fn write_ids(reply: &mut Reply, ids: &[StreamId]) {
    reply.bulks(ids.iter().map(|id| id.text()));
}

/// An entry's id and fields, as the first of `len` items.
#[inline]
pub fn write_entry_in(reply: &mut Reply, len: usize, entry: Entry) {
    reply.array(len);
    write_id(reply, entry.id);
    reply.array(2 * entry.len());
    for [name, value] in entry.fields() {
        write_element(reply, name);
        write_element(reply, value);
    }
}

pub fn write_entries(reply: &mut Reply, entries: &[Entry]) {
    reply.array(entries.len());
    entries
        .iter()
        .for_each(|&entry| write_entry_in(reply, 2, entry));
}
