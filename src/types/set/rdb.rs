//! A set as the rest of the server sees it: in files, in the journal, and in `OBJECT`.

use std::io;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::builder::Builder;
use super::forms::gather;
use super::members::Members;
use super::packed::{self, Packed};
use super::{Set, SetRef};
use crate::codec::{Container, Dialect, Input, Output, RdbError, Result};
use crate::config::Packing;
use crate::memory::LOOKUPS;
use crate::table::has_repeats;
use crate::text::{push_varint, take_varint};
use crate::types::{Element, Emit, ValueType, emit_in_batches};

const PLAIN: u8 = 2;
const INTSET: u8 = 11;
const LISTPACK: u8 = 20;
/// Only in compact snapshots: strings of the steps between rising integers, an empty string, and
/// the other members as in a plain set.
const COMPACT: u8 = 0xc2;
const STEPS_PER_STRING: usize = 16_384;

const MALFORMED: RdbError = RdbError::Damaged("a set is malformed");

impl ValueType for Set {
    type Large = Members;
    const NAME: &'static str = "set";
    const PLURAL: &'static str = "sets";
    const COMPACT_VERSION: u32 = 2;

    #[inline]
    fn len(set: SetRef) -> usize {
        set.len()
    }

    fn encoding(set: SetRef) -> &'static str {
        if set.is_hashtable() {
            "hashtable"
        } else if set.is_listed() {
            "listpack"
        } else {
            "intset"
        }
    }

    fn heap_bytes(members: &Members) -> usize {
        members.ids.heap_bytes() + members.uuids.heap_bytes() + members.texts.heap_bytes()
    }

    fn allocations(members: &Members) -> usize {
        members.ids.allocations() + (members.len() - members.ids.len()) / 16
    }

    fn defragment(members: &mut Members, allocations: Range<usize>) -> bool {
        members.ids.defragment(allocations.clone())
            | members.uuids.defragment_flat(allocations.clone())
            | members.texts.defragment_flat(allocations)
    }

    fn rdb_type(set: SetRef, output: &Output) -> u8 {
        match (set, output.dialect) {
            (SetRef::Large(_), Dialect::Compact) => COMPACT,
            (SetRef::Packed(bytes), _) if Packed::new(bytes).is_integers() => INTSET,
            _ => PLAIN,
        }
    }

    fn write(set: SetRef, output: &mut Output) -> io::Result<()> {
        match (set, Self::rdb_type(set, output)) {
            (SetRef::Large(members), COMPACT) => write_compact(members, output),
            (SetRef::Packed(bytes), INTSET) => write_intset(Packed::new(bytes), output),
            _ => {
                output.length(set.len());
                set.iter().try_for_each(|member| member.write(output))
            }
        }
    }

    fn read(rdb_type: u8, input: &mut Input, packing: Packing) -> Result<Option<Self>> {
        let set = match rdb_type {
            PLAIN => read_plain(input, packing)?,
            INTSET => read_intset(input.lend_string()?, packing)?,
            LISTPACK => {
                let mut elements = input.elements(Container::Listpack)?;
                let mut members = Vec::with_capacity(elements.expected());
                while !elements.is_done() {
                    members.push(elements.take().ok_or(MALFORMED)?.into());
                }
                checked(&members, packing)?
            }
            COMPACT if input.dialect == Dialect::Compact => read_compact(input, packing)?,
            _ => return Ok(None),
        };
        Ok(Some(set))
    }

    fn rebuild(set: SetRef, key: &[u8], emit: Emit) {
        emit_in_batches(b"SADD", key, set.iter().map(Element::to_vec), emit);
    }
}

/// A set of members that a file says are distinct.
fn checked(members: &[Element], packing: Packing) -> Result<Set> {
    if has_repeats(members, |member| member.hash(), Element::eq) {
        return Err(MALFORMED);
    }
    Ok(Set::from_distinct(members, packing))
}

fn read_plain(input: &mut Input, packing: Packing) -> Result<Set> {
    let len = input.length()?;
    if len <= packing.set_entries.max(packing.set_integers) as u64 {
        let mut buffer = Default::default();
        let mut encoded = Vec::with_capacity(256);
        for _ in 0..len {
            Element::from(input.element_in(&mut buffer)?).append_to(&mut encoded);
        }
        let rest = &mut &encoded[..];
        let members: Vec<_> = (0..len as usize).map(|_| Element::take(rest)).collect();
        return checked(&members, packing);
    }
    let mut members = Members::default();
    let mut ids = Vec::new();
    read_members(input, len, &mut members, |id| ids.push(id))?;
    members.ids = gather(ids.into_iter().map(Element::Integer)).ids;
    if members.len() as u64 == len {
        Ok(Set::large(members))
    } else {
        Err(MALFORMED)
    }
}

/// Adds `len` members, but for the integers, which go to `take_integer`.
fn read_members(
    input: &mut Input,
    len: u64,
    members: &mut Members,
    mut take_integer: impl FnMut(i64),
) -> Result<()> {
    let mut buffers: [_; LOOKUPS] = Default::default();
    for start in (0..len).step_by(LOOKUPS) {
        let mut batch = ArrayVec::<_, LOOKUPS>::new();
        for (_, buffer) in (start..len).zip(&mut buffers) {
            match input.element_in(buffer)?.into() {
                Element::Integer(id) => take_integer(id),
                member => batch.push(member),
            }
        }
        if !batch.is_empty() {
            members.add_batch(&batch, input.room_for(len - start));
        }
    }
    members.trim();
    Ok(())
}

/// A width and a count of 32 bits each, and then the integers, as a packed set has them.
fn write_intset(set: Packed, output: &mut Output) -> io::Result<()> {
    let (width, cells) = set.cells();
    let header = [width, set.len()].map(|number| (number as u32).to_le_bytes());
    output.string(&[header.as_flattened(), cells].concat());
    output.flush_if_full()
}

fn read_intset(bytes: &[u8], packing: Packing) -> Result<Set> {
    let Some((&[width @ (2 | 4 | 8), 0, 0, 0, count @ ..], cells)) = bytes.split_first_chunk::<8>()
    else {
        return Err(MALFORMED);
    };
    let count = u32::from_le_bytes(count) as usize;
    if cells.len() != count * usize::from(width) {
        return Err(MALFORMED);
    }
    let bytes = packed::of_cells(width, cells);
    let set = Packed::new(&bytes);
    if count <= packing.set_integers && set.is_rising() {
        return Ok(Set::Packed(bytes));
    }
    checked(&set.collect::<Vec<_>>(), packing)
}

fn write_compact(members: &Members, output: &mut Output) -> io::Result<()> {
    let mut ids = members.ids.values_from(0);
    let mut previous = 0;
    let mut steps = Vec::new();
    loop {
        steps.clear();
        for id in ids.by_ref().take(STEPS_PER_STRING) {
            push_varint(&mut steps, id - previous);
            previous = id;
        }
        output.string(&steps);
        output.flush_if_full()?;
        if steps.is_empty() {
            break;
        }
    }
    output.length(members.len() - members.ids.len());
    members.others().try_for_each(|member| member.write(output))
}

fn read_compact(input: &mut Input, packing: Packing) -> Result<Set> {
    let mut ids = Builder::default();
    let mut previous = None;
    let mut buffer = Vec::new();
    while let mut steps @ [_, ..] = input.string_in(&mut buffer)? {
        while !steps.is_empty() {
            let id =
                take_varint(&mut steps).and_then(|step| step.checked_add(previous.unwrap_or(0)));
            if id <= previous {
                return Err(MALFORMED);
            }
            ids.push(id.ok_or(MALFORMED)?);
            previous = id;
        }
    }
    let mut members = Members {
        ids: ids.finish(),
        ..Members::default()
    };
    let others = input.length()?;
    read_members(input, others, &mut members, |_| {})?;
    if (members.len() - members.ids.len()) as u64 != others {
        return Err(MALFORMED);
    }
    Ok(Set::from_members(members, packing))
}
