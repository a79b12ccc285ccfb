//! The two value types that the compact snapshot adds to RDB.

use std::io::{self, Read, Write};

use super::input::{Input, string_length};
use super::output::Output;
use super::{RdbError, Result};
use crate::value::string::{PAGE_BITS, PAGE_BYTES, Page, PageView, Paged};
use crate::value::zset::{Entry, Member};
use crate::value::{SortedSet, Str};

const OFFSETS: u8 = 0;
const RUNS: u8 = 1;
const BYTES: u8 = 2;
/// After a page that did not compress, this many are written without trying.
const PAGES_BETWEEN_TRIES: u32 = 15;
/// A set is written in strings of about this size.
const CHUNK: usize = 32 * 1024;

/// Flags in the low bits of an entry's first number.
const TEXT_MEMBER: u64 = 1;
const DOUBLE_SCORE: u64 = 2;
const LARGEST_WHOLE: f64 = (1u64 << 53) as f64;

pub fn write_paged(output: &mut Output<impl Write>, paged: &Paged) -> io::Result<()> {
    output.length(paged.len());
    let (mut next, mut untried) = (0, 0);
    for (index, page) in paged.pages(0) {
        output.length(index - next + 1);
        next = index + 1;
        let (plain_words, runs) = (page.ones().min(PAGE_BYTES / 2), page.count_runs());
        match page.view() {
            _ if 2 * runs < plain_words => {
                write_words(output, RUNS, 2 * runs, page.runs().flatten())
            }
            PageView::Dense(bytes) if page.ones() >= PAGE_BYTES / 2 => {
                output.buffer.push(BYTES);
                if untried > 0 {
                    output.raw_string(&bytes.0);
                    untried -= 1;
                } else if !output.string(&bytes.0) {
                    untried = PAGES_BETWEEN_TRIES;
                }
            }
            _ => write_words(output, OFFSETS, page.ones(), page.offsets(0)),
        }
        output.flush_if_full()?;
    }
    output.length(0);
    Ok(())
}

fn write_words(
    output: &mut Output<impl Write>,
    form: u8,
    count: usize,
    words: impl Iterator<Item = usize>,
) {
    output.buffer.push(form);
    output.length(2 * count);
    words.for_each(|word| output.buffer.extend((word as u16).to_le_bytes()));
}

pub fn read_paged(input: &mut Input<impl Read>) -> Result<Str> {
    const DAMAGED: RdbError = RdbError::Damaged("a page of a bitmap is malformed");
    let (mut paged, mut body, mut next) = (Paged::default(), Vec::new(), 0u64);
    paged.grow(string_length(input.length()?)?);
    while let gap @ 1.. = input.length()? {
        next = next.saturating_add(gap);
        if next > paged.len().div_ceil(PAGE_BYTES) as u64 {
            return Err(DAMAGED);
        }
        let (index, form) = (next as usize - 1, input.byte()?);
        body.clear();
        input.append_string(&mut body)?;
        let page = decode_page(form, &body).ok_or(DAMAGED)?;
        let bits_left = (paged.len() - index * PAGE_BYTES) * 8;
        if bits_left < PAGE_BITS && page.offsets(bits_left).next().is_some() {
            return Err(DAMAGED);
        }
        paged.edit(index, |empty| *empty = page);
    }
    Ok(paged.into())
}

fn decode_page(form: u8, body: &[u8]) -> Option<Page> {
    if form == BYTES {
        return (body.len() == PAGE_BYTES).then(|| Page::from_bytes(body));
    }
    let (words, []) = body.as_chunks() else {
        return None;
    };
    let words: Vec<u16> = words.iter().map(|&word| u16::from_le_bytes(word)).collect();
    match (form, words.as_chunks()) {
        (OFFSETS, _) if words.is_sorted_by(|a, b| a < b) => Some(Page::from_offsets(&words)),
        (RUNS, (runs, [])) if words.is_sorted() => Some(Page::from_runs(runs)),
        _ => None,
    }
}

fn push_varint(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

pub fn write_set(output: &mut Output<impl Write>, set: &SortedSet) -> io::Result<()> {
    let (mut chunk, mut previous, mut has_text) =
        (Vec::with_capacity(CHUNK.min(set.len() * 8)), 0, false);
    for (count, Entry { score, member }) in (1..).zip(set.iter()) {
        let is_text = matches!(member, Member::Text(_));
        let flags = if is_text { TEXT_MEMBER } else { 0 };
        if score as i64 as f64 == score && score.abs() <= LARGEST_WHOLE {
            let step = score as i64 - std::mem::replace(&mut previous, score as i64);
            push_varint(&mut chunk, ((step << 1 ^ step >> 63) as u64) << 2 | flags);
        } else {
            push_varint(&mut chunk, DOUBLE_SCORE | flags);
            chunk.extend(score.to_le_bytes());
        }
        match member {
            Member::Id(id) => push_varint(&mut chunk, id),
            Member::Text(text) => {
                push_varint(&mut chunk, text.len() as u64);
                chunk.extend_from_slice(text);
            }
        }
        has_text |= is_text;
        if chunk.len() >= CHUNK || count == set.len() {
            output.buffer.push(1);
            if std::mem::take(&mut has_text) {
                output.string(&chunk);
            } else {
                output.raw_string(&chunk);
            }
            chunk.clear();
            output.flush_if_full()?;
        }
    }
    output.buffer.push(0);
    Ok(())
}

pub fn read_set(input: &mut Input<impl Read>) -> Result<SortedSet> {
    let mut bytes = Vec::new();
    while input.byte()? != 0 {
        input.append_string(&mut bytes)?;
    }
    decode_set(&bytes).ok_or(RdbError::Damaged("a sorted set is malformed"))
}

fn decode_set(mut bytes: &[u8]) -> Option<SortedSet> {
    let (mut entries, mut previous) = (Vec::new(), 0i64);
    while !bytes.is_empty() {
        let head = take_varint(&mut bytes)?;
        let score = if head & DOUBLE_SCORE == 0 {
            previous =
                previous.checked_add((head >> 3).cast_signed() ^ -(head >> 2 & 1).cast_signed())?;
            previous as f64
        } else {
            f64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?)
        };
        let number = take_varint(&mut bytes)?;
        let member = match head & TEXT_MEMBER {
            0 => Member::from_id(number)?,
            _ => Member::new(bytes.split_off(..usize::try_from(number).ok()?)?),
        };
        entries.push(Entry { score, member });
    }
    SortedSet::from_untrusted(&mut entries)
}
