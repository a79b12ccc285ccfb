//! `XGROUP`.

use super::access::{GroupName, edit_bookkeeping, find_log};
use super::ids::{parse_bound, parse_id};
use crate::commands::container::{bare, help, misuse};
use crate::commands::prelude::*;
use crate::types::stream::{self, Entries, StreamId};

pub const ROWS: &[Row] = rows! {
    "xgroup" -2 [] [] bare, "" "Manages consumer groups.";
    "xgroup|create" -5 [WRITE DENYOOM] [key(2, rights!(RW INSERT))] create,
        "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]" "Creates a group that reads on after an id.";
    "xgroup|setid" -5 [WRITE] [key(2, rights!(RW UPDATE))] set_id,
        "key group <id | $> [ENTRIESREAD entries-read]" "Makes a group read on after an id.";
    "xgroup|destroy" 4 [WRITE] [key(2, rights!(RW DELETE))] destroy, "key group" "Removes a group.";
    "xgroup|createconsumer" 5 [WRITE DENYOOM] [key(2, rights!(RW INSERT))] create_consumer, "key group consumer" "Adds a consumer.";
    "xgroup|delconsumer" 5 [WRITE] [key(2, rights!(RW DELETE))] delete_consumer,
        "key group consumer" "Removes a consumer, and counts the pending entries that go with it.";
    "xgroup|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

const NO_KEY: &str = "The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the \
    MKSTREAM option to create an empty stream automatically.";

#[derive(Default)]
struct Options {
    may_create: bool,
    entries_read: Option<u64>,
}

impl Options {
    fn parse(call: &mut Call, creates: bool) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(keyword) = call.keyword() {
            match (&*keyword, call.args.len()) {
                (b"MKSTREAM", _) if creates => options.may_create = true,
                (b"ENTRIESREAD", 1..) => {
                    let count = call.integer()?;
                    ensure(count >= -1, "value for ENTRIESREAD must be positive or -1")?;
                    options.entries_read = count.try_into().ok();
                }
                _ => return Err(misuse(call)),
            }
        }
        Ok(options)
    }

    fn entries_read(&self, entries: &Entries) -> Option<u64> {
        self.entries_read.map(|count| count.min(entries.added))
    }
}

fn require(call: &mut Call, name: GroupName) -> Outcome {
    let log = find_log(call.keys, name.key)?.ok_or(NO_KEY)?;
    log.groups
        .get(name.name)
        .map(drop)
        .ok_or_else(|| name.missing_in_key())
}

fn create(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    let position = call.word()?;
    let options = Options::parse(call, true)?;
    let log = find_log(call.keys, name.key)?;
    ensure(log.is_some() || options.may_create, NO_KEY)?;
    let id = match position {
        b"$" => log.map_or(StreamId::MIN, |log| log.entries.last_id),
        _ => parse_id(position)?,
    };
    ensure(
        name.find(call.keys)?.is_none(),
        CommandError::Coded("BUSYGROUP Consumer Group name already exists"),
    )?;
    edit_bookkeeping(call.keys, name.key, Event::stream("xgroup-create"), |log| {
        log.groups.insert(
            name.name.into(),
            stream::Group::new(id, options.entries_read(&log.entries)),
        );
        Ok(1)
    })?;
    call.reply.ok();
    Ok(())
}

fn set_id(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    let position = call.word()?;
    let options = Options::parse(call, false)?;
    require(call, name)?;
    let id = (position != b"$")
        .then(|| parse_bound(position, 0))
        .transpose()?;
    name.edit(
        call.keys,
        Event::stream("xgroup-setid"),
        |entries, group| {
            group.last_id = id.unwrap_or(entries.last_id);
            group.entries_read = options.entries_read(entries);
            1
        },
    )?;
    call.reply.ok();
    Ok(())
}

fn destroy(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    find_log(call.keys, name.key)?.ok_or(NO_KEY)?;
    let removed = edit_bookkeeping(
        call.keys,
        name.key,
        Event::stream("xgroup-destroy"),
        |log| Ok(log.groups.remove(name.name).is_some().into()),
    )?;
    call.reply.integer(removed);
    Ok(())
}

fn create_consumer(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    let consumer = call.word()?;
    require(call, name)?;
    call.is_journalled = true;
    let is_new = name.require(call.keys)?.consumers().get(consumer).is_none();
    call.reply.integer(is_new && name.see(call.keys, consumer)?);
    Ok(())
}

fn delete_consumer(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    let consumer = call.word()?;
    require(call, name)?;
    name.edit(
        call.keys,
        Event::stream("xgroup-delconsumer"),
        |_, group| {
            let pending = group.remove_consumer(consumer);
            call.reply.integer(pending.unwrap_or(0));
            pending.is_some().into()
        },
    )?;
    Ok(())
}
