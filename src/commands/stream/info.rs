//! `XINFO`.

use super::access::{GroupName, NO_SUCH_KEY, find_log};
use super::ids::{write_entries, write_entry_in, write_id};
use crate::commands::container::{bare, help, misuse};
use crate::commands::prelude::*;
use crate::types::stream::{self, Consumer, Entries, Log, StreamId};

const STREAM_KEY: Keys = key(2, rights!(RO ACCESS));

pub const ROWS: &[Row] = rows! {
    "xinfo" -2 [] [] bare, "" "Inspects a stream.";
    "xinfo|stream" -3 [READONLY] [STREAM_KEY] describe_stream, "key [FULL [COUNT count]]" "Describes a stream.";
    "xinfo|groups" 3 [READONLY] [STREAM_KEY] describe_groups, "key" "Describes its groups.";
    "xinfo|consumers" 4 [READONLY] [STREAM_KEY] describe_consumers, "key group" "Describes a group's consumers.";
    "xinfo|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

const DEFAULT_COUNT: usize = 10;

fn id_field(reply: &mut Reply, name: &str, id: StreamId) {
    reply.bulk(name);
    write_id(reply, id);
}

/// Three fields.
fn write_progress(reply: &mut Reply, entries: &Entries, group: &stream::Group) {
    id_field(reply, "last-delivered-id", group.last_id);
    for (name, count) in [
        ("entries-read", group.entries_read.map(u64::cast_signed)),
        ("lag", group.lag(entries)),
    ] {
        reply.bulk(name);
        match count {
            Some(count) => reply.integer(count),
            None => reply.null(),
        }
    }
}

/// Thirteen fields.
fn write_counts(reply: &mut Reply, log: &Log, now: i64) {
    let entries = &log.entries;
    let mut producers = log.producers.clone();
    producers.forget_expired(now);
    reply.integer_field("length", entries.len());
    reply.integer_field("radix-tree-keys", entries.nodes());
    reply.integer_field("radix-tree-nodes", entries.nodes() + 1);
    id_field(reply, "last-generated-id", entries.last_id);
    id_field(reply, "max-deleted-entry-id", entries.max_deleted_id);
    reply.integer_field("entries-added", entries.added);
    id_field(reply, "recorded-first-entry-id", entries.first_id());
    reply.integer_field("idmp-duration", producers.seconds);
    reply.integer_field("idmp-maxsize", producers.most);
    reply.integer_field("pids-tracked", producers.all().len());
    reply.integer_field("iids-tracked", producers.messages());
    reply.integer_field("iids-added", producers.added);
    reply.integer_field("iids-duplicates", producers.duplicates);
}

fn write_full_consumer(
    reply: &mut Reply,
    group: &stream::Group,
    name: &[u8],
    consumer: &Consumer,
    count: usize,
) {
    reply.map(5);
    reply.text_field("name", name);
    reply.integer_field("seen-time", consumer.seen_at);
    reply.integer_field("active-time", consumer.active_at.unwrap_or(-1));
    reply.integer_field("pel-count", consumer.pending().len());
    reply.bulk("pending");
    reply.array(consumer.pending().len().min(count));
    for (id, ()) in consumer.pending().iter().take(count) {
        let pending = group
            .pending()
            .get(id)
            .expect("the group has what its consumer has");
        reply.array(3);
        write_id(reply, *id);
        reply.integer(pending.delivered_at);
        reply.integer(pending.deliveries);
    }
}

fn write_full_group(
    reply: &mut Reply,
    entries: &Entries,
    name: &[u8],
    group: &stream::Group,
    count: usize,
) {
    reply.map(8);
    reply.text_field("name", name);
    write_progress(reply, entries, group);
    reply.integer_field("pel-count", group.pending().len());
    reply.integer_field("nacked-count", group.released().count());
    reply.bulk("pending");
    reply.array(group.pending().len().min(count));
    for (id, pending) in group.pending().iter().take(count) {
        reply.array(4);
        write_id(reply, *id);
        reply.bulk(pending.owner.as_deref().unwrap_or_default());
        reply.integer(pending.delivered_at);
        reply.integer(pending.deliveries);
    }
    reply.bulk("consumers");
    reply.array(group.consumers().len());
    for (name, consumer) in group.consumers().iter() {
        write_full_consumer(reply, group, name, consumer, count);
    }
}

fn describe_stream(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let now = call.keys.now();
    let log = find_log(call.keys, key)?.ok_or(NO_SUCH_KEY)?.clone();
    let mut all = log.entries.range(StreamId::MIN..=StreamId::MAX);
    if call.args.is_empty() {
        call.reply.map(16);
        write_counts(call.reply, &log, now);
        call.reply.integer_field("groups", log.groups.len());
        for (name, entry) in [
            ("first-entry", all.next()),
            ("last-entry", log.entries.last()),
        ] {
            call.reply.bulk(name);
            match entry {
                Some(entry) => write_entry_in(call.reply, 2, entry),
                None => call.reply.null(),
            }
        }
        return Ok(());
    }
    if !(call.accept("FULL")
        && (call.args.is_empty() || (call.args.len() == 2 && call.accept("COUNT"))))
    {
        return Err(misuse(call));
    }
    let count = match call.args.next().map(integer).transpose()? {
        None | Some(..0) => DEFAULT_COUNT,
        Some(0) => usize::MAX,
        Some(count) => count as usize,
    };
    call.keys.compute(
        count.min(log.entries.len()) * super::entries::NANOSECONDS_PER_ENTRY,
        || {
            call.reply.map(15);
            write_counts(call.reply, &log, now);
            call.reply.bulk("entries");
            write_entries(call.reply, &all.take(count).collect::<Vec<_>>());
            call.reply.bulk("groups");
            call.reply.array(log.groups.len());
            for (name, group) in log.groups.iter() {
                write_full_group(call.reply, &log.entries, name, group, count);
            }
        },
    )?;
    Ok(())
}

fn describe_groups(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let log = find_log(call.keys, key)?.ok_or(NO_SUCH_KEY)?;
    call.reply.array(log.groups.len());
    for (name, group) in log.groups.iter() {
        call.reply.map(6);
        call.reply.text_field("name", &**name);
        call.reply
            .integer_field("consumers", group.consumers().len());
        call.reply.integer_field("pending", group.pending().len());
        write_progress(call.reply, &log.entries, group);
    }
    Ok(())
}

fn describe_consumers(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    let now = call.keys.now();
    let log = find_log(call.keys, name.key)?.ok_or(NO_SUCH_KEY)?;
    let group = log
        .groups
        .get(name.name)
        .ok_or_else(|| name.missing_in_key())?;
    let since = |time: i64| now.saturating_sub(time).max(0);
    call.reply.array(group.consumers().len());
    for (name, consumer) in group.consumers().iter() {
        call.reply.map(4);
        call.reply.text_field("name", &**name);
        call.reply
            .integer_field("pending", consumer.pending().len());
        call.reply.integer_field("idle", since(consumer.seen_at));
        call.reply
            .integer_field("inactive", consumer.active_at.map_or(-1, since));
    }
    Ok(())
}
