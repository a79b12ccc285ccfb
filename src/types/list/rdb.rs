//! A list as the rest of the server sees it: in files, in the journal, and in `OBJECT`.

use std::io;

use super::chunked::Chunked;
use super::{List, ListRef, Side};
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

    fn rdb_type(_: ListRef, _: &Output) -> u8 {
        PLAIN
    }

    fn write(list: ListRef, output: &mut Output) -> io::Result<()> {
        output.length(list.len());
        list.iter().try_for_each(|element| element.write(output))
    }

    fn read(rdb_type: u8, input: &mut Input, packing: Packing) -> Result<Option<Self>> {
        let nodes = match rdb_type {
            ZIPLIST => 1,
            PLAIN | ZIPLISTS | LISTPACKS => input.length()?,
            _ => return Ok(None),
        };
        let mut list = Self::default();
        let mut buffer = Vec::new();
        for _ in 0..nodes {
            let container = if rdb_type == LISTPACKS {
                input.length()?
            } else {
                LONE_ELEMENT
            };
            let bytes = input.string_in(&mut buffer)?;
            let elements = match (rdb_type, container) {
                (ZIPLIST | ZIPLISTS, _) => packed::ziplist(bytes),
                (_, LISTPACK) => packed::listpack(bytes),
                (_, LONE_ELEMENT) => {
                    list.push(Side::Right, Element::new(bytes), packing);
                    continue;
                }
                _ => None,
            };
            for element in elements.ok_or(MALFORMED)? {
                list.push(Side::Right, element.into(), packing);
            }
        }
        Ok(Some(list))
    }

    fn rebuild(list: ListRef, key: &[u8], emit: Emit) {
        emit_in_batches(b"RPUSH", key, list.iter().map(Element::to_vec), emit);
    }
}
