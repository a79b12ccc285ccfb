//! A hash as the rest of the server sees it: in files, in the journal, and in `OBJECT`.

use std::io;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::forms::{HashBuilder, Table};
use super::packed::Fields;
use super::{Field, Hash, HashRef};
use crate::codec::{
    BASE_VERSION, Container, Dialect, Input, Output, RdbError, Result, ShortString, packed,
};
use crate::config::Packing;
use crate::table::Key;
use crate::types::{Emit, ExpiredParts, ValueType, emit_in_batches};

const PLAIN: u8 = 4;
const ZIPMAP: u8 = 9;
const ZIPLIST: u8 = 13;
const LISTPACK: u8 = 16;
/// With deadlines: Valkey's form, which has the number of one from Redis's release candidates.
const EARLY_TIMED: u8 = 22;
const EARLY_TIMED_LISTPACK: u8 = 23;
/// These start with the soonest deadline, and in the first the others count from that, plus one.
const TIMED: u8 = 24;
const TIMED_LISTPACK: u8 = 25;
/// Redis 7.4's, the first with those.
const TIMED_VERSION: u32 = 12;
/// Valkey's mark for a field without a deadline.
const NO_DEADLINE: i64 = -1;

const MALFORMED: RdbError = RdbError::Damaged("a hash is malformed");

impl ValueType for Hash {
    type Large = Table;
    const NAME: &'static str = "hash";
    const PLURAL: &'static str = "hashes";
    const COMPACT_VERSION: u32 = 2;

    #[inline]
    fn len(hash: HashRef) -> usize {
        hash.len()
    }

    fn encoding(hash: HashRef) -> &'static str {
        match hash {
            HashRef::Packed(bytes) if Fields::new(bytes).had_long_value => "hashtable",
            HashRef::Packed(bytes) if Fields::new(bytes).has_deadlines => "listpackex",
            HashRef::Packed(_) => "listpack",
            HashRef::Large(_) => "hashtable",
        }
    }

    fn heap_bytes(table: &Table) -> usize {
        table.heap_bytes()
    }

    fn allocations(table: &Table) -> usize {
        table.len() / 4
    }

    fn defragment(table: &mut Table, allocations: Range<usize>) -> bool {
        table.defragment_flat(allocations)
    }

    fn rdb_version(hash: HashRef) -> u32 {
        if hash.next_deadline().is_some() {
            TIMED_VERSION
        } else {
            BASE_VERSION
        }
    }

    fn rdb_type(hash: HashRef, output: &Output) -> u8 {
        match (hash.next_deadline(), output.dialect) {
            (None, _) => PLAIN,
            (Some(_), Dialect::Valkey) => EARLY_TIMED,
            (Some(_), _) => TIMED,
        }
    }

    fn write(hash: HashRef, output: &mut Output) -> io::Result<()> {
        let rdb_type = Self::rdb_type(hash, output);
        let mut soonest = 0;
        if rdb_type == TIMED {
            soonest = hash
                .iter()
                .filter_map(|field| field.deadline)
                .min()
                .unwrap_or(0);
            output.time(soonest);
        }
        output.length(hash.len());
        hash.iter().try_for_each(|field| {
            if rdb_type == TIMED {
                output.length(
                    field
                        .deadline
                        .map_or(0, |deadline| (deadline - soonest) as usize + 1),
                );
            }
            field.name.write(output)?;
            field.value.write(output)?;
            if rdb_type == EARLY_TIMED {
                output.time(field.deadline.unwrap_or(NO_DEADLINE));
            }
            Ok(())
        })
    }

    fn read(rdb_type: u8, input: &mut Input, packing: Packing) -> Result<Option<Self>> {
        match rdb_type {
            PLAIN | EARLY_TIMED | TIMED => read_fields(rdb_type, input, packing).map(Some),
            ZIPMAP | ZIPLIST | LISTPACK | EARLY_TIMED_LISTPACK | TIMED_LISTPACK => {
                read_packed(rdb_type, input, packing).map(Some)
            }
            _ => Ok(None),
        }
    }

    fn rebuild(hash: HashRef, key: &[u8], emit: Emit) {
        emit_in_batches(
            b"HSET",
            key,
            hash.iter()
                .flat_map(|field| [field.name.to_vec(), field.value.to_vec()]),
            emit,
        );
        for field in hash.iter() {
            if let Some(deadline) = field.deadline {
                emit(&[
                    b"HPEXPIREAT",
                    key,
                    deadline.to_string().as_bytes(),
                    b"FIELDS",
                    b"1",
                    &field.name.to_vec(),
                ]);
            }
        }
    }

    #[inline]
    fn next_deadline(hash: HashRef) -> Option<i64> {
        hash.next_deadline()
    }

    fn expire_parts(&mut self, now: i64, limit: usize) -> ExpiredParts {
        ExpiredParts {
            command: "HDEL",
            event: (b'h', "hexpired"),
            names: self.remove_expired(now, limit),
        }
    }
}

#[inline(always)]
fn check_deadline(field: Field) -> Result<Field> {
    match field.deadline {
        Some(..0 | i64::MAX) => Err(MALFORMED),
        _ => Ok(field),
    }
}

/// A stored hash has each name once.
#[inline(always)]
fn check_new(is_new: bool) -> Result<()> {
    if is_new { Ok(()) } else { Err(MALFORMED) }
}

/// How the fields of a plain hash carry their deadlines.
#[derive(Clone, Copy)]
enum Deadlines {
    None,
    /// Before the field, as zero or as the distance from this time.
    Before(i64),
    After,
}

#[inline(always)]
fn read_field<'b>(
    input: &mut Input,
    deadlines: Deadlines,
    [name, value]: &'b mut [ShortString; 2],
) -> Result<Field<'b>> {
    let mut deadline = None;
    if let Deadlines::Before(base) = deadlines
        && let time @ 1.. = input.length()?
    {
        deadline = Some(base.checked_add_unsigned(time).ok_or(MALFORMED)?);
    }
    let name = input.element_in(name)?.into();
    let value = input.element_in(value)?.into();
    if let Deadlines::After = deadlines {
        deadline = Some(input.time()?).filter(|&time| time != NO_DEADLINE);
    }
    check_deadline(Field {
        name,
        value,
        deadline,
    })
}

fn read_fields(rdb_type: u8, input: &mut Input, packing: Packing) -> Result<Hash> {
    let deadlines = match rdb_type {
        PLAIN => Deadlines::None,
        TIMED => Deadlines::Before(input.time()?.saturating_sub(1)),
        _ if input.dialect == Dialect::Valkey => Deadlines::After,
        _ => Deadlines::Before(0),
    };
    let len = input.length()?;
    if len > packing.hash_entries as u64 {
        return read_table(input, len, deadlines, packing);
    }
    let mut hash = HashBuilder::with_capacity(input.room_for(len));
    let mut buffers = Default::default();
    for _ in 0..len {
        check_new(hash.set(read_field(input, deadlines, &mut buffers)?, packing))?;
    }
    Ok(hash.finish())
}

/// Reads the fields a batch at a time, so that the table's cache misses overlap.
fn read_table(input: &mut Input, len: u64, deadlines: Deadlines, packing: Packing) -> Result<Hash> {
    const BATCH: usize = 16;
    let mut loaded = Hash::large(Table::with_capacity(input.room_for(len)));
    let mut buffers: [_; BATCH] = Default::default();
    for start in (0..len).step_by(BATCH) {
        let mut fields = ArrayVec::<_, BATCH>::new();
        let mut hashes = ArrayVec::<_, BATCH>::new();
        for (_, buffers) in (start..len).zip(&mut buffers) {
            let field = read_field(input, deadlines, buffers)?;
            hashes.push(field.name.with_text(|name| Key::new(name).hash));
            fields.push(field);
        }
        for step in 0..3 {
            for &hash in &hashes {
                loaded.view().prefetch(step, hash);
            }
        }
        for field in fields {
            check_new(loaded.set(field, packing))?;
        }
    }
    Ok(loaded)
}

fn read_packed(rdb_type: u8, input: &mut Input, packing: Packing) -> Result<Hash> {
    if rdb_type == TIMED_LISTPACK {
        input.time()?;
    }
    let mut elements = input.elements(match rdb_type {
        ZIPMAP => Container::Zipmap,
        ZIPLIST => Container::Ziplist,
        _ => Container::Listpack,
    })?;
    let is_timed = matches!(rdb_type, EARLY_TIMED_LISTPACK | TIMED_LISTPACK);
    let mut hash = HashBuilder::with_capacity(elements.expected() / if is_timed { 3 } else { 2 });
    while !elements.is_done() {
        let (Some(name), Some(value)) = (elements.take(), elements.take()) else {
            return Err(MALFORMED);
        };
        let mut deadline = None;
        if is_timed {
            let Some(packed::Element::Integer(time)) = elements.take() else {
                return Err(MALFORMED);
            };
            deadline = (time != 0).then_some(time);
        }
        let field = check_deadline(Field {
            name: name.into(),
            value: value.into(),
            deadline,
        })?;
        check_new(hash.set(field, packing))?;
    }
    Ok(hash.finish())
}
