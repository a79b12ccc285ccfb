//! A string as the rest of the server sees it: in files, in the journal, and in `OBJECT`.

use std::io;

use super::compact::{count_edges, list_offsets};
use super::page::{PAGE_BITS, PAGE_BYTES, PageRef, Shape};
use super::paged::PagedBuilder;
use super::{Paged, Str, StrRef};
use crate::codec::{Dialect, Input, Output, RdbError, Result, compress_sparse, string_length};
use crate::config::Packing;
use crate::text::parse_integer;
use crate::types::offsets::OffsetBuffer;
use crate::types::{Emit, ValueType};

const STRING: u8 = 0;
/// Only in compact snapshots.
const PAGED_STRING: u8 = 0xc0;
/// The longest string that Redis calls `embstr`.
const EMBEDDED: usize = 44;
/// A bit set through `BITFIELD` takes about this many bytes of command.
const BYTES_PER_SET_BIT: usize = 40;
/// With more in a page, a search for repeats compresses it better.
const MOST_SPARSE_BITS: usize = 1100;

/// The forms of a page in a compact snapshot.
const OFFSETS: u8 = 0;
const RUNS: u8 = 1;
const BYTES: u8 = 2;
/// After a page that did not compress, this many are written without trying.
const PAGES_BETWEEN_TRIES: u32 = 15;

impl ValueType for Str {
    type Large = Paged;
    const NAME: &'static str = "string";
    const PLURAL: &'static str = "strings";
    const MAY_BE_EMPTY: bool = true;

    fn len(string: StrRef) -> usize {
        string.len()
    }

    fn encoding(string: StrRef) -> &'static str {
        match string.bytes(EMBEDDED) {
            Some(bytes) if parse_integer(&bytes).is_some() => "int",
            Some(_) => "embstr",
            None => "raw",
        }
    }

    fn heap_bytes(paged: &Paged) -> usize {
        paged.heap_bytes()
    }

    /// Freeing some hundreds of pages costs less than waking a thread, and the next result reuses them.
    fn allocations(paged: &Paged) -> usize {
        paged.allocations() / 8
    }

    /// What a paged string would take if it were flat.
    #[inline(always)]
    fn statistic(string: StrRef) -> usize {
        match string {
            StrRef::Packed(_) => 0,
            StrRef::Large(paged) => paged.len(),
        }
    }

    fn rdb_type(string: StrRef, output: &Output) -> u8 {
        match (string, output.dialect) {
            (StrRef::Large(_), Dialect::Compact) => PAGED_STRING,
            _ => STRING,
        }
    }

    fn write(string: StrRef, output: &mut Output) -> io::Result<()> {
        match string {
            StrRef::Packed(bytes) => {
                output.string(bytes);
                Ok(())
            }
            StrRef::Large(paged) if output.dialect == Dialect::Compact => {
                write_paged(output, paged)
            }
            StrRef::Large(paged) => write_flattened(output, paged),
        }
    }

    fn read(rdb_type: u8, input: &mut Input, _: Packing) -> Result<Option<Self>> {
        match rdb_type {
            STRING => read_flat(input).map(Some),
            PAGED_STRING if input.dialect == Dialect::Compact => read_paged(input).map(Some),
            _ => Ok(None),
        }
    }

    fn rebuild(string: StrRef, key: &[u8], emit: Emit) {
        let paged = match string {
            StrRef::Packed(bytes) => return emit(&[b"SET", key, bytes]),
            StrRef::Large(paged) => paged,
        };
        let number = |number: usize| number.to_string().into_bytes();
        emit(&[b"SETRANGE", key, &number(paged.len() - 1), b"\0"]);
        for (index, page) in paged.pages(0) {
            if page.ones() * BYTES_PER_SET_BIT < PAGE_BYTES {
                let offsets: Vec<_> = page
                    .offsets(0)
                    .map(|offset| number(index * PAGE_BITS + offset))
                    .collect();
                let mut words = vec![b"BITFIELD", key];
                for offset in &offsets {
                    words.extend([&b"SET"[..], b"u1", offset, b"1"]);
                }
                emit(&words);
            } else {
                let bytes =
                    &mut [0; PAGE_BYTES][..PAGE_BYTES.min(paged.len() - index * PAGE_BYTES)];
                page.read(0, bytes);
                emit(&[b"SETRANGE", key, &number(index * PAGE_BYTES), bytes]);
            }
        }
    }
}

/// A string that comes in several pieces is paged as it arrives, so it is never whole in memory.
fn read_flat(input: &mut Input) -> Result<Str> {
    let mut first = Str::default();
    let mut pager = None::<Pager>;
    input.stream_string(|piece| {
        if first.view().len() == 0 {
            first = piece.into();
            return;
        }
        let pager = pager.get_or_insert_with(|| {
            let mut pager = Pager::default();
            first.view().for_each_piece(|piece| pager.push(piece));
            pager
        });
        pager.push(piece);
    })?;
    Ok(pager.map_or(first, Pager::finish))
}

#[derive(Default)]
struct Pager {
    builder: PagedBuilder,
    /// The start of the next page.
    page: Vec<u8>,
    len: usize,
}

impl Pager {
    fn push(&mut self, mut piece: &[u8]) {
        while !piece.is_empty() {
            let (part, rest) = piece.split_at(piece.len().min(PAGE_BYTES - self.page.len()));
            self.page.extend_from_slice(part);
            if self.page.len() == PAGE_BYTES {
                self.builder
                    .push(self.len / PAGE_BYTES, Shape::Bytes(&self.page).into());
                self.page.clear();
            }
            self.len += part.len();
            piece = rest;
        }
    }

    fn finish(mut self) -> Str {
        self.builder
            .push(self.len / PAGE_BYTES, Shape::Bytes(&self.page).into());
        self.builder.finish(self.len).into()
    }
}

/// Writes a paged string as Redis's flat one. The compressed length has to come first, so only a
/// string that is already small in memory is compressed.
fn write_flattened(output: &mut Output, paged: &Paged) -> io::Result<()> {
    let mut buffer = [0; PAGE_BYTES];
    let pages = (0..paged.len())
        .step_by(PAGE_BYTES)
        .map(|start| (start, PAGE_BYTES.min(paged.len() - start)));
    let is_sparse = paged.heap_bytes() < paged.len() / 2;
    let (Some(compressor), true) = (&mut output.compressor, is_sparse) else {
        output.length(paged.len());
        for (start, len) in pages {
            paged.read(start, &mut buffer[..len]);
            output.buffer.extend_from_slice(&buffer[..len]);
            output.flush_if_full()?;
        }
        return Ok(());
    };
    let mut packed = Vec::new();
    let mut empty_page = Vec::new();
    let mut offsets = OffsetBuffer::default();
    compressor.compress(&buffer, &mut empty_page);
    for (start, len) in pages {
        let page = paged.page(start / PAGE_BYTES);
        if len == PAGE_BYTES && page.is_empty() {
            packed.extend_from_slice(&empty_page);
            continue;
        }
        page.read(0, &mut buffer[..len]);
        if page.ones() <= MOST_SPARSE_BITS && !matches!(page.shape, Shape::Edges(_)) {
            list_offsets(page, page.ones(), &mut offsets);
            let places = offsets.iter().map(|&offset| usize::from(offset / 8));
            compress_sparse(&buffer[..len], places, &mut packed);
        } else {
            compressor.compress(&buffer[..len], &mut packed);
        }
    }
    output.compressed_string(&packed, paged.len());
    Ok(())
}

fn write_paged(output: &mut Output, paged: &Paged) -> io::Result<()> {
    output.length(paged.len());
    let mut next = 0;
    let mut untried = 0;
    let mut offsets = OffsetBuffer::default();
    let mut buffer = [0; PAGE_BYTES];
    for (index, page) in paged.pages(0) {
        output.length(index - next + 1);
        next = index + 1;
        let plain_words = page.ones().min(PAGE_BYTES / 2);
        if count_edges(page.shape, plain_words) + 2 < plain_words {
            let ends = page.runs(0).flat_map(|run| [run.start, run.end - 1]);
            write_words(output, RUNS, &Vec::from_iter(ends.map(|end| end as u16)));
        } else if page.ones() < PAGE_BYTES / 2 {
            list_offsets(page, page.ones(), &mut offsets);
            write_words(output, OFFSETS, &offsets);
        } else {
            output.buffer.push(BYTES);
            page.read(0, &mut buffer);
            if untried > 0 {
                output.raw_string(&buffer);
                untried -= 1;
            } else if !output.string(&buffer) {
                untried = PAGES_BETWEEN_TRIES;
            }
        }
        output.flush_if_full()?;
    }
    output.length(0);
    Ok(())
}

fn write_words(output: &mut Output, form: u8, words: &[u16]) {
    let bytes = Vec::from_iter(words.iter().map(|word| word.to_le_bytes()));
    output.buffer.push(form);
    output.raw_string(bytes.as_flattened());
}

fn read_paged(input: &mut Input) -> Result<Str> {
    const DAMAGED: RdbError = RdbError::Damaged("a page of a bitmap is malformed");
    let len = string_length(input.length()?)?;
    let mut builder = PagedBuilder::new(len);
    let mut body = Vec::new();
    let mut words = Vec::new();
    let mut next = 0u64;
    while let gap @ 1.. = input.length()? {
        next = next.saturating_add(gap);
        if next > len.div_ceil(PAGE_BYTES) as u64 {
            return Err(DAMAGED);
        }
        let index = next as usize - 1;
        let form = input.byte()?;
        body.clear();
        input.append_string(&mut body)?;
        let page = PageRef::from(decode_page(form, &body, &mut words).ok_or(DAMAGED)?);
        let bits_left = (len - index * PAGE_BYTES) * 8;
        if bits_left < PAGE_BITS && page.position(true, bits_left).is_some() {
            return Err(DAMAGED);
        }
        builder.push(index, page);
    }
    Ok(builder.finish(len).into())
}

fn decode_page<'a>(form: u8, body: &'a [u8], list: &'a mut Vec<u16>) -> Option<Shape<'a>> {
    if form == BYTES {
        return (body.len() == PAGE_BYTES).then_some(Shape::Bytes(body));
    }
    let (words, []) = body.as_chunks() else {
        return None;
    };
    list.clear();
    list.extend(words.iter().map(|&word| u16::from_le_bytes(word)));
    if form == OFFSETS {
        return list
            .is_sorted_by(|a, b| a < b)
            .then_some(Shape::Offsets(list));
    }
    if form != RUNS || list.len() % 2 == 1 || !list.is_sorted() {
        return None;
    }
    // A run is stored as its first and last offset.
    for [_, last] in list.as_chunks_mut().0 {
        *last = last.wrapping_add(1);
    }
    list.pop_if(|end| *end == 0);
    list.is_sorted_by(|a, b| a < b)
        .then_some(Shape::Edges(list))
}
