//! Commands on part of a string.

use std::ops::Range;

use super::prefetch::{byte, byte_to_change};
use crate::commands::prelude::*;
use crate::keyspace::Item;
use crate::resp::Source;
use crate::types::string::{Lcs, MAX_LCS_CELLS, Str, StrRef};

pub const ROWS: &[Row] = rows! {
    "strlen" 2 [READONLY FAST] [PEEK] strlen, "key" "Returns a string's length.";
    "append" 3 [WRITE DENYOOM FAST LENGTHENS] [key(1, rights!(RW INSERT))] append, "key value" "Adds to the end of a string.";
    "getrange" 4 [READONLY] [READ] getrange, prefetch byte,
        "key start end" "Returns part of a string.";
    "substr" 4 [READONLY] [READ] getrange, "key start end" "The same as GETRANGE.";
    "setrange" 4 [WRITE DENYOOM] [CHANGE] setrange, prefetch byte_to_change,
        "key offset value" "Overwrites part of a string, padding it with zeros.";
    "lcs" -3 [READONLY] [Keys { extent: Extent::Fixed(2), ..READ }] lcs,
        "key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]"
        "Finds the longest common subsequence of two strings.";
};

const TOO_LONG: &str = "string exceeds maximum allowed size (proto-max-bulk-len)";

/// The positions from `start` to `end` in something of `len`, where negative ones count from its
/// end. Unlike a range of ranks, one that ends before the first position includes that position.
pub fn clamp_range(start: i64, end: i64, len: u64) -> Range<u64> {
    let place = |index: i64| {
        if index < 0 {
            len.saturating_sub(index.unsigned_abs())
        } else {
            index.cast_unsigned()
        }
    };
    let end = (place(end) + 1).min(len);
    place(start).min(end)..end
}

impl Source for Str {
    fn stored_from(&self, start: usize) -> &[u8] {
        self.view().stored_from(start)
    }

    fn append(&self, range: Range<usize>, out: &mut Vec<u8>) {
        self.view().append(range, out);
    }
}

/// Replies with part of a key's string. A long one is sent as the socket takes it.
#[inline]
pub fn write_string(reply: &mut Reply, item: Item, range: Range<usize>) -> Outcome {
    match Str::of(item.value())? {
        StrRef::Packed(bytes) if reply.copies(range.len()) => reply.bulk(&bytes[range]),
        _ => reply.stream(range, Str::try_from(item.to_value())?),
    }
    Ok(())
}

fn strlen(call: &mut Call) -> Outcome {
    let key = call.key()?;
    call.reply
        .integer(call.keys.get::<Str>(key)?.map_or(0, StrRef::len));
    Ok(())
}

fn append(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let text = call.word()?;
    let longest = call.longest_string();
    call.keys.edit(
        key,
        Event::string("append"),
        |string: &mut Str| -> Outcome<usize> {
            ensure(string.view().len() + text.len() <= longest, TOO_LONG)?;
            string.write(string.view().len(), text);
            call.reply.integer(string.view().len());
            Ok(1)
        },
    )?;
    Ok(())
}

fn getrange(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let start = call.integer()?;
    let end = call.integer()?;
    let Some(item) = call.keys.lookup(key) else {
        call.reply.bulk("");
        return Ok(());
    };
    let len = Str::of(item.value())?.len() as u64;
    let range = if end < start && start < 0 {
        0..0
    } else {
        clamp_range(start, end, len)
    };
    write_string(call.reply, item, range.start as usize..range.end as usize)
}

fn setrange(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let offset = call.integer()?;
    let text = call.word()?;
    let longest = call.longest_string();
    let offset = usize::try_from(offset).map_err(|_| "offset is out of range")?;
    call.keys.edit(
        key,
        Event::string("setrange"),
        |string: &mut Str| -> Outcome<usize> {
            if !text.is_empty() {
                ensure(offset + text.len() <= longest, TOO_LONG)?;
                string.write(offset, text);
            }
            call.reply.integer(string.view().len());
            Ok((!text.is_empty()).into())
        },
    )?;
    Ok(())
}

fn lcs(call: &mut Call) -> Outcome {
    let mut next_string = || -> Outcome<Str> {
        let key = call.key()?;
        Ok(call
            .keys
            .get_cloned::<Str>(key)
            .map_err(|_| "The specified keys must contain string values")?
            .unwrap_or_default())
    };
    let a = next_string()?;
    let b = next_string()?;
    let mut wants_len = false;
    let mut wants_matches = false;
    let mut with_lens = false;
    let mut shortest = 0;
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"LEN" => wants_len = true,
            b"IDX" => wants_matches = true,
            b"WITHMATCHLEN" => with_lens = true,
            b"MINMATCHLEN" => shortest = call.integer()?.max(0) as usize,
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    ensure(
        !(wants_len && wants_matches),
        "If you want both the length and indexes, please just use IDX.",
    )?;
    let cells = (a.view().len() + 1).saturating_mul(b.view().len() + 1);
    ensure(
        cells <= MAX_LCS_CELLS,
        "Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
    )?;
    let nanoseconds = cells / 16 + (a.view().len() + b.view().len()) * 4;
    let mut lcs = call.keys.compute(nanoseconds, || {
        let [a, b] = [&a, &b].map(|string| string.view().bytes(MAX_LCS_CELLS).unwrap_or_default());
        Lcs::of(&a, &b)
    })?;
    let reply = &mut *call.reply;
    if wants_len {
        reply.integer(lcs.text.len());
    } else if wants_matches {
        lcs.matches
            .retain(|[range, _]| range.end() - range.start() + 1 >= shortest);
        reply.map(2);
        reply.bulk("matches");
        reply.array(lcs.matches.len());
        for ranges in &lcs.matches {
            reply.array(2 + usize::from(with_lens));
            for range in ranges {
                reply.array(2);
                reply.integer(*range.start());
                reply.integer(*range.end());
            }
            if with_lens {
                reply.integer(ranges[0].end() - ranges[0].start() + 1);
            }
        }
        reply.bulk("len");
        reply.integer(lcs.text.len());
    } else {
        reply.bulk(lcs.text);
    }
    Ok(())
}
