//! A stream's entries by their ids.

use std::ops::RangeInclusive;

use super::access::{NO_SUCH_KEY, edit_bookkeeping, find_log};
use super::ids::{parse_id, parse_interval, write_entries};
use crate::commands::elements::MANY_ELEMENTS;
use crate::commands::prelude::*;
use crate::dispatch::client_state::Origin;
use crate::types::stream::{Entries, Entry, Stream, StreamId};

pub const ROWS: &[Row] = rows! {
    "xlen" 2 [READONLY FAST] [PEEK] xlen, "key" "Counts the entries.";
    "xrange" -4 [READONLY] [READ] |call| list(call, false), "key start end [COUNT count]" "Lists entries, the oldest first.";
    "xrevrange" -4 [READONLY] [READ] |call| list(call, true), "key end start [COUNT count]" "Lists entries, the newest first.";
    "xsetid" -3 [WRITE DENYOOM FAST] [CHANGE] xsetid,
        "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]" "Sets a stream's last id and its counts.";
};

pub const NANOSECONDS_PER_ENTRY: usize = 150;

fn xlen(call: &mut Call) -> Outcome {
    let key = call.key()?;
    call.reply
        .integer(find_log(call.keys, key)?.map_or(0, |log| log.entries.len()));
    Ok(())
}

fn take(
    entries: &Entries,
    ids: RangeInclusive<StreamId>,
    is_backwards: bool,
    count: usize,
) -> Vec<Entry<'_>> {
    let mut found = Vec::with_capacity(count.min(32));
    if is_backwards {
        found.extend(entries.range_backwards(ids).take(count));
    } else {
        found.extend(entries.range(ids).take(count));
    }
    found
}

fn list(call: &mut Call, is_backwards: bool) -> Outcome {
    let key = call.key()?;
    let [first, second] = [call.word()?, call.word()?];
    let ids = if is_backwards {
        parse_interval(second, first)?
    } else {
        parse_interval(first, second)?
    };
    let mut count = usize::MAX;
    while call.accept("COUNT") {
        count = call.integer()?.max(0) as usize;
    }
    call.end()?;
    let Some(item) = call.keys.lookup(key) else {
        call.reply.array(0);
        return Ok(());
    };
    let entries = &Stream::of(item.value())?.log().entries;
    if count == 0 {
        call.reply.null_array();
        return Ok(());
    }
    let found = take(entries, ids.clone(), is_backwards, count.min(MANY_ELEMENTS));
    if found.len() < MANY_ELEMENTS {
        write_entries(call.reply, &found);
        return Ok(());
    }
    let entries = entries.clone();
    call.keys
        .compute(count.min(entries.len()) * NANOSECONDS_PER_ENTRY, || {
            write_entries(call.reply, &take(&entries, ids, is_backwards, count))
        })?;
    Ok(())
}

fn xsetid(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let id = parse_id(call.word()?)?;
    let mut added = None;
    let mut max_deleted = StreamId::MIN;
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"ENTRIESADDED" => {
                added = Some(
                    u64::try_from(call.integer()?).map_err(|_| "entries_added must be positive")?,
                )
            }
            b"MAXDELETEDID" => {
                max_deleted = parse_id(call.word()?)?;
                ensure(
                    id >= max_deleted,
                    "The ID specified in XSETID is smaller than the provided max_deleted_entry_id",
                )?;
            }
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    let entries = &find_log(call.keys, key)?.ok_or(NO_SUCH_KEY)?.entries;
    // Redis 6.2, as a primary, keeps no such id to check.
    ensure(
        id >= entries.max_deleted_id || call.client.origin == Origin::Stream,
        "The ID specified in XSETID is smaller than current max_deleted_entry_id",
    )?;
    ensure(
        entries.last().is_none_or(|last| id >= last.id),
        "The ID specified in XSETID is smaller than the target stream top item",
    )?;
    ensure(
        added.is_none_or(|added| added >= entries.len() as u64),
        "The entries_added specified in XSETID is smaller than the target stream length",
    )?;
    edit_bookkeeping(call.keys, key, Event::stream("xsetid"), |log| {
        let entries = &mut log.entries;
        entries.last_id = id;
        entries.max_deleted_id = entries.max_deleted_id.min(id);
        entries.added = added.unwrap_or(entries.added);
        if max_deleted != StreamId::MIN {
            entries.max_deleted_id = max_deleted;
        }
        Ok(1)
    })?;
    call.reply.ok();
    Ok(())
}
