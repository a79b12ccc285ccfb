//! A list as the rest of the server sees it: in files, in the journal, and in `OBJECT`.

use std::io;
use std::ops::Range;

use super::chunked::Chunked;
use super::forms::ListBuilder;
use super::{List, ListRef};
use crate::codec::packed::ListpackWriter;
use crate::codec::{Container, Dialect, Input, Output, RdbError, Result};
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

    /// Text compresses far better in listpacks than element by element, and only they keep an integer
    /// of over 32 bits as one. But older RDB has none.
    fn rdb_type(list: ListRef, output: &Output) -> u8 {
        let gains = match list.iter().next() {
            Some(Element::Text(_)) => true,
            Some(Element::Integer(integer)) => i32::try_from(integer).is_err(),
            _ => false,
        };
        if gains && output.dialect == Dialect::Compact && output.compressor.is_some() {
            LISTPACKS
        } else {
            PLAIN
        }
    }

    fn write(list: ListRef, output: &mut Output) -> io::Result<()> {
        if Self::rdb_type(list, output) == LISTPACKS {
            return write_listpacks(list, output);
        }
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
            ZIPLIST => read_node(input, Container::Ziplist, &mut list)?,
            ZIPLISTS => {
                for _ in 0..input.length()? {
                    read_node(input, Container::Ziplist, &mut list)?;
                }
            }
            LISTPACKS => {
                for _ in 0..input.length()? {
                    match input.length()? {
                        LISTPACK => read_node(input, Container::Listpack, &mut list)?,
                        LONE_ELEMENT => list.push(Element::new(input.lend_string()?)),
                        _ => return Err(MALFORMED),
                    }
                }
            }
            _ => return Ok(None),
        }
        Ok(Some(list.finish()))
    }

    fn rebuild(list: ListRef, key: &[u8], emit: Emit) {
        emit_in_batches(b"RPUSH", key, list.iter().map(Element::to_vec), emit);
    }
}

fn read_node(input: &mut Input, container: Container, list: &mut ListBuilder) -> Result<()> {
    let mut elements = input.elements(container)?;
    while !elements.is_done() {
        let Some(element) = elements.take() else {
            return Err(MALFORMED);
        };
        list.push(element.into());
    }
    Ok(())
}

fn write_listpacks(list: ListRef, output: &mut Output) -> io::Result<()> {
    let counts = node_counts(list);
    output.length(counts.len());
    let mut elements = list.iter();
    let mut listpack = ListpackWriter::default();
    for count in counts {
        let mut node = elements.by_ref().take(count);
        if count == 1 {
            output.length(LONE_ELEMENT as usize);
            node.try_for_each(|element| element.write(output))?;
        } else {
            output.length(LISTPACK as usize);
            node.for_each(|element| element.write_to(&mut listpack));
            listpack.finish(|bytes| output.string(bytes));
            output.flush_if_full()?;
        }
    }
    Ok(())
}

/// How many elements go into each node.
fn node_counts(list: ListRef) -> Vec<usize> {
    const NODE_BYTES: usize = 32 * 1024;
    let mut counts = Vec::new();
    let mut bytes = 0;
    for len in list.iter().map(Element::listpack_len) {
        bytes += len;
        match counts.last_mut() {
            Some(count) if bytes <= NODE_BYTES => *count += 1,
            _ => {
                counts.push(1);
                bytes = len;
            }
        }
    }
    counts
}
