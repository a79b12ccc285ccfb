//! Sorted sets in files.

use std::io;
use std::ops::Range;

use super::entry::{Entry, Member, MemberText};
use super::gathered::{Gathered, Zero};
use super::indexed::{BLOCK_ENTRIES, Indexed};
use super::range::End;
use super::set::{SortedSet, SortedSetRef};
use crate::codec::packed::{Element, Listpack};
use crate::codec::{Container, Dialect, Input, Output, RdbError, Result};
use crate::config::Packing;
use crate::text::{DoubleText, parse_double, push_varint, take_varint};
use crate::types::{Emit, ValueType, emit_in_batches};

const TEXT_SCORES: u8 = 3;
const BINARY_SCORES: u8 = 5;
const ZIPLIST: u8 = 12;
const LISTPACK: u8 = 17;
const COMPACT: u8 = 0xc1;

const MALFORMED: RdbError = RdbError::Damaged("a sorted set is malformed");
/// The compact form is written in strings of about this size.
const CHUNK: usize = 32 * 1024;
/// Flags in the low bits of a compact entry's first number.
const TEXT_MEMBER: u64 = 1;
const DOUBLE_SCORE: u64 = 2;
const LARGEST_WHOLE: f64 = (1u64 << 53) as f64;

impl ValueType for SortedSet {
    type Large = Indexed;

    const NAME: &'static str = "zset";
    const PLURAL: &'static str = "sorted sets";

    #[inline]
    fn len(set: SortedSetRef) -> usize {
        set.len()
    }

    fn encoding(set: SortedSetRef) -> &'static str {
        if set.is_listpack() {
            "listpack"
        } else {
            "skiplist"
        }
    }

    fn heap_bytes(set: &Indexed) -> usize {
        set.heap_bytes()
    }

    fn allocations(set: &Indexed) -> usize {
        set.list().arena_len() + 2 * set.list().len() / BLOCK_ENTRIES
    }

    fn defragment(set: &mut Indexed, allocations: Range<usize>) -> bool {
        set.defragment(allocations)
    }

    fn rebuild(set: SortedSetRef, key: &[u8], emit: Emit) {
        let pairs = set
            .iter()
            .flat_map(|entry| [DoubleText::new(entry.score).to_vec(), entry.member.to_vec()]);
        emit_in_batches(b"ZADD", key, pairs, emit);
    }

    fn rdb_type(_: SortedSetRef, output: &Output) -> u8 {
        if output.dialect == Dialect::Compact {
            COMPACT
        } else {
            BINARY_SCORES
        }
    }

    fn write(set: SortedSetRef, output: &mut Output) -> io::Result<()> {
        if output.dialect == Dialect::Compact {
            return write_compact(set, output);
        }
        output.length(set.len());
        // Redis builds its skiplist fastest from the highest score down.
        for entry in set.range(0..set.len(), End::Max) {
            output.string(entry.member.text(&mut MemberText::default()));
            output.buffer.extend(entry.score.to_le_bytes());
            output.flush_if_full()?;
        }
        Ok(())
    }

    fn read(rdb_type: u8, input: &mut Input, packing: Packing) -> Result<Option<Self>> {
        let mut bytes = Vec::new();
        let entries = match rdb_type {
            TEXT_SCORES | BINARY_SCORES => Some(read_plain(input, rdb_type, &mut bytes)?),
            ZIPLIST | LISTPACK => {
                let elements = input.elements(if rdb_type == ZIPLIST {
                    Container::Ziplist
                } else {
                    Container::Listpack
                })?;
                entries_of(elements.clone()).or_else(|| spelled_entries_of(elements, &mut bytes))
            }
            COMPACT if input.dialect == Dialect::Compact => {
                while input.byte()? != 0 {
                    input.append_string(&mut bytes)?;
                }
                decode_compact(&bytes)
            }
            _ => return Ok(None),
        };
        // Redis takes a packed set as it is, and packs another entry by entry.
        let zero = match rdb_type {
            TEXT_SCORES | BINARY_SCORES => Zero::LosesSign,
            _ => Zero::KeepsSign,
        };
        let set = entries.and_then(|entries| entries.into_checked_set(zero, packing));
        Ok(Some(set.ok_or(MALFORMED)?))
    }
}

fn read_score(input: &mut Input, rdb_type: u8) -> Result<f64> {
    if rdb_type == BINARY_SCORES {
        return Ok(f64::from_le_bytes(input.array()?));
    }
    match input.byte()? {
        253 => Ok(f64::NAN),
        254 => Ok(f64::INFINITY),
        255 => Ok(f64::NEG_INFINITY),
        len => {
            let text = &mut [0; 256][..len.into()];
            input.fill(text)?;
            parse_double(text).ok_or(MALFORMED)
        }
    }
}

/// `None` also if a member is a negative number, whose text has to be made.
fn entries_of(mut elements: Listpack<'_>) -> Option<Gathered<'_>> {
    let mut entries = Gathered::with_capacity(elements.expected() / 2);
    while !elements.is_done() {
        let member = match elements.take()? {
            Element::Integer(id) => Member::Id(id.try_into().ok()?),
            Element::Text(text) => Member::new(text),
        };
        entries.push(Entry {
            score: elements.take()?.score()?,
            member,
        });
    }
    Some(entries)
}

/// The same for any members, whose text goes to `text`.
fn spelled_entries_of<'t>(mut elements: Listpack, text: &'t mut Vec<u8>) -> Option<Gathered<'t>> {
    let mut ends = Vec::new();
    while !elements.is_done() {
        text.extend_from_slice(elements.take()?.text(&mut itoa::Buffer::new()));
        ends.push((text.len(), elements.take()?.score()?));
    }
    Some(entries_in(text, &ends).collect())
}

/// The members go to `text`, from the first on that is not an id.
fn read_plain<'t>(input: &mut Input, rdb_type: u8, text: &'t mut Vec<u8>) -> Result<Gathered<'t>> {
    let len = input.length()?;
    let mut entries = Gathered::with_capacity(input.room_for(len));
    let mut ends = Vec::new();
    for _ in 0..len {
        input.append_string(text)?;
        let score = read_score(input, rdb_type)?;
        if ends.is_empty()
            && let Member::Id(id) = Member::new(text)
        {
            let member = Member::Id(id);
            entries.push(Entry { score, member });
            text.clear();
        } else {
            ends.push((text.len(), score));
        }
    }
    entries.extend(entries_in(text, &ends));
    Ok(entries)
}

/// `ends` has where each member ends in `text`, and its score.
fn entries_in<'t>(text: &'t [u8], ends: &[(usize, f64)]) -> impl Iterator<Item = Entry<'t>> {
    let mut start = 0;
    ends.iter().map(move |&(end, score)| Entry {
        score,
        member: Member::new(&text[std::mem::replace(&mut start, end)..end]),
    })
}

fn write_compact(set: SortedSetRef, output: &mut Output) -> io::Result<()> {
    let mut chunk = Vec::with_capacity(CHUNK.min(set.len() * 8));
    let mut previous = 0;
    let mut has_text = false;
    for (count, Entry { score, member }) in (1..).zip(set.iter()) {
        let is_text = !matches!(member, Member::Id(_));
        let flags = if is_text { TEXT_MEMBER } else { 0 };
        if (score as i64 as f64).to_bits() == score.to_bits() && score.abs() <= LARGEST_WHOLE {
            let step = score as i64 - std::mem::replace(&mut previous, score as i64);
            push_varint(&mut chunk, ((step << 1 ^ step >> 63) as u64) << 2 | flags);
        } else {
            push_varint(&mut chunk, DOUBLE_SCORE | flags);
            chunk.extend(score.to_le_bytes());
        }
        if let Member::Id(id) = member {
            push_varint(&mut chunk, id);
        } else {
            push_varint(&mut chunk, member.text_len() as u64);
            chunk.extend_from_slice(member.text(&mut MemberText::default()));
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

fn decode_compact(mut bytes: &[u8]) -> Option<Gathered<'_>> {
    let mut entries = Gathered::with_capacity(bytes.len().min(CHUNK) / 4);
    let mut previous = 0i64;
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
    Some(entries)
}
