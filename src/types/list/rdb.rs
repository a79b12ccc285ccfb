//! A list as the rest of the server sees it: in files, in the journal, and in `OBJECT`.

use std::io;
use std::ops::Range;

use super::chunked::Chunked;
use super::forms::ListBuilder;
use super::{List, ListRef};
use crate::codec::{Input, Output, RdbError, Result, packed};
use crate::config::Packing;
use crate::types::{Element, Emit, ValueType, emit_in_batches};

const PLAIN: u8 = 1;
const ZIPLIST: u8 = 10;
const ZIPLISTS: u8 = 14;
const LISTPACKS: u8 = 18;
/// What a node of the last of those is.
const LONE_ELEMENT: u64 = 1;
const LISTPACK: u64 = 2;

const MALFORMED: RdbError = RdbError::Damaged("a list is malformed");

impl ValueType for List {
    type Large = Chunked;
    const NAME: &'static str = "list";
    const PLURAL: &'static str = "lists";
    const COMPACT_VERSION: u32 = 2;

    #[inline]
    fn len(list: ListRef) -> usize {
        list.len()
    }

    fn encoding(list: ListRef) -> &'static str {
        match list {
            ListRef::Packed(_) => "listpack",
            ListRef::Large(_) => "quicklist",
        }
    }

    fn heap_bytes(list: &Chunked) -> usize {
        list.heap_bytes()
    }

    fn allocations(list: &Chunked) -> usize {
        list.chunks()
    }

    fn defragment(list: &mut Chunked, allocations: Range<usize>) -> bool {
        list.defragment(allocations)
    }

    fn rdb_type(_: ListRef, _: &Output) -> u8 {
        PLAIN
    }

    fn write(list: ListRef, output: &mut Output) -> io::Result<()> {
        output.length(list.len());
        list.iter().try_for_each(|element| element.write(output))
    }

    fn read(rdb_type: u8, input: &mut Input, packing: Packing) -> Result<Option<Self>> {
        let mut list = ListBuilder::new(packing);
        match rdb_type {
            PLAIN => {
                let mut buffer = Default::default();
                for _ in 0..input.length()? {
                    list.push(input.element_in(&mut buffer)?.into());
                }
            }
            ZIPLIST => read_nodes(rdb_type, 1, input, &mut list)?,
            ZIPLISTS | LISTPACKS => read_nodes(rdb_type, input.length()?, input, &mut list)?,
            _ => return Ok(None),
        }
        Ok(Some(list.finish()))
    }

    fn rebuild(list: ListRef, key: &[u8], emit: Emit) {
        emit_in_batches(b"RPUSH", key, list.iter().map(Element::to_vec), emit);
    }
}

fn read_nodes(rdb_type: u8, count: u64, input: &mut Input, list: &mut ListBuilder) -> Result<()> {
    let mut buffer = Vec::new();
    for _ in 0..count {
        let container = if rdb_type == LISTPACKS {
            Some(input.length()?)
        } else {
            None
        };
        let bytes = input.string_in(&mut buffer)?;
        let elements = match container {
            None => packed::ziplist(bytes),
            Some(LISTPACK) => packed::listpack(bytes),
            Some(LONE_ELEMENT) => Some(vec![packed::Element::Text(bytes)]),
            Some(_) => None,
        };
        for element in elements.ok_or(MALFORMED)? {
            list.push(element.into());
        }
    }
    Ok(())
}
