//! A stream as the rest of the server sees it: in files, in the journal, and in `OBJECT`.

use std::collections::BTreeMap;
use std::io;

use super::node::{Node, NodeBuilder};
use super::{Entries, Group, Log, Producers, Stream, StreamId, StreamRef};
use crate::codec::packed::{Listpack, ListpackWriter};
use crate::codec::{Container, Dialect, Input, Output, RdbError, Result, payload};
use crate::config::Packing;
use crate::types::element::elements;
use crate::types::{Emit, ValueType};

/// Each form adds to the one before: counts of entries, when consumers were active, producers, and
/// entries that were given back.
const PLAIN: u8 = 15;
const COUNTED: u8 = 19;
const ACTIVE: u8 = 21;
const IDEMPOTENT: u8 = 26;
const RELEASED: u8 = 27;
/// The RDB version that brought each.
const VERSIONS: [(u8, u32); 5] = [
    (PLAIN, 9),
    (COUNTED, 10),
    (ACTIVE, 11),
    (IDEMPOTENT, 13),
    (RELEASED, 14),
];

/// The flags of an entry in a listpack.
const DELETED: i64 = 1;
const SAME_NAMES: i64 = 2;
/// Stands for an unknown count, and for a consumer that has never been active.
const NONE: i64 = -1;

const MALFORMED: RdbError = RdbError::Damaged("a stream is malformed");

/// The oldest form from which a reader would get all of it back.
fn oldest_form(log: &Log) -> u8 {
    let entries = &log.entries;
    let groups = log.groups.values();
    let mut consumers = groups.clone().flat_map(|group| group.consumers().values());
    if groups
        .clone()
        .any(|group| group.released().next().is_some())
    {
        RELEASED
    } else if !log.producers.is_unused() {
        IDEMPOTENT
    } else if consumers.any(|consumer| consumer.active_at != Some(consumer.seen_at)) {
        ACTIVE
    } else if entries.added != entries.len() as u64
        || entries.max_deleted_id != StreamId::MIN
        || groups
            .clone()
            .any(|group| group.entries_read != entries.added_up_to(group.last_id))
    {
        COUNTED
    } else {
        PLAIN
    }
}

impl ValueType for Stream {
    type Large = Log;
    const NAME: &'static str = "stream";
    const PLURAL: &'static str = "streams";
    const MAY_BE_EMPTY: bool = true;
    const COMPACT_VERSION: u32 = 2;

    #[inline]
    fn len(stream: StreamRef) -> usize {
        stream.log().entries.len()
    }

    fn encoding(_: StreamRef) -> &'static str {
        "stream"
    }

    fn heap_bytes(log: &Log) -> usize {
        const BYTES_PER_MESSAGE: usize = 100;
        let groups: usize = log.groups.values().map(Group::heap_bytes).sum();
        log.entries.heap_bytes()
            + log.groups.heap_bytes()
            + groups
            + log.producers.messages() * BYTES_PER_MESSAGE
    }

    fn allocations(log: &Log) -> usize {
        Self::heap_bytes(log) / 1024
    }

    fn rdb_version(stream: StreamRef) -> u32 {
        let form = oldest_form(stream.log());
        VERSIONS
            .iter()
            .find(|(known, _)| *known == form)
            .expect("every form has one")
            .1
    }

    fn rdb_type(stream: StreamRef, output: &Output) -> u8 {
        let newest = match output.dialect {
            Dialect::Compact => RELEASED,
            Dialect::Valkey => ACTIVE,
            Dialect::Redis => VERSIONS
                .iter()
                .rfind(|(_, version)| *version <= output.version)
                .map_or(PLAIN, |known| known.0),
        };
        oldest_form(stream.log()).min(newest)
    }

    fn write(stream: StreamRef, output: &mut Output) -> io::Result<()> {
        let form = Self::rdb_type(stream, output);
        let Log {
            entries,
            groups,
            producers,
        } = stream.log();
        output.length(entries.nodes());
        let mut listpack = ListpackWriter::default();
        for (base, node) in entries.nodes.iter() {
            output.raw_string(&base.to_bytes());
            write_node(*base, node, &mut listpack);
            listpack.finish(|bytes| output.string(bytes));
            output.flush_if_full()?;
        }
        output.length(entries.len());
        write_id(output, entries.last_id);
        if form >= COUNTED {
            write_id(output, entries.first_id());
            write_id(output, entries.max_deleted_id);
            output.length(entries.added as usize);
        }
        output.length(groups.len());
        for (name, group) in groups.iter() {
            output.string(name);
            write_group(output, group, form)?;
        }
        if form >= IDEMPOTENT {
            write_producers(output, producers)?;
        }
        Ok(())
    }

    fn read(form: u8, input: &mut Input, packing: Packing) -> Result<Option<Self>> {
        if !VERSIONS.iter().any(|(known, _)| *known == form) {
            return Ok(None);
        }
        let mut stream = Self::default();
        let log = stream.log_mut(packing);
        log.entries = read_entries(input, form)?;
        for _ in 0..input.length()? {
            let name = input.string()?;
            let group = read_group(input, &log.entries, form)?;
            if log.groups.insert(name[..].into(), group).is_some() {
                return Err(MALFORMED);
            }
        }
        if form >= IDEMPOTENT {
            read_producers(input, &mut log.producers)?;
        }
        Ok(Some(stream))
    }

    /// No commands can say all that a payload does.
    fn rebuild(stream: StreamRef, key: &[u8], emit: Emit) {
        let payload = payload(Self::rdb_version(stream), |output| {
            output.buffer.push(Self::rdb_type(stream, output));
            Self::write(stream, output)
        });
        emit(&[b"RESTORE", key, b"0", &payload]);
    }
}

fn write_id(output: &mut Output, id: StreamId) {
    output.length(id.millis as usize);
    output.length(id.sequence as usize);
}

fn read_id(input: &mut Input) -> Result<StreamId> {
    Ok(StreamId {
        millis: input.length()?,
        sequence: input.length()?,
    })
}

/// Two counts and the node's names. Then for each entry: flags, its id as differences, its fields,
/// and how many elements all that was.
fn write_node(base: StreamId, node: &Node, out: &mut ListpackWriter) {
    let names = node.split().0;
    for count in [node.live.into(), 0, elements(names).count() as i64] {
        out.integer(count);
    }
    elements(names).for_each(|name| name.write_to(out));
    out.integer(0);
    for entry in node.entries(base) {
        let has_own_names = entry.names.is_empty();
        out.integer(if has_own_names { 0 } else { SAME_NAMES });
        out.integer(entry.id.millis.wrapping_sub(base.millis).cast_signed());
        out.integer(entry.id.sequence.wrapping_sub(base.sequence).cast_signed());
        if has_own_names {
            out.integer(entry.len() as i64);
        }
        let mut written = 3 + i64::from(has_own_names);
        for element in elements(entry.body) {
            element.write_to(out);
            written += 1;
        }
        out.integer(written);
    }
}

#[inline(always)]
fn take_count(elements: &mut Listpack) -> Option<usize> {
    u32::try_from(elements.take_integer()?)
        .ok()
        .map(|count| count as usize)
}

fn add_listpack(
    entries: &mut Entries,
    node: &mut NodeBuilder,
    base: StreamId,
    mut elements: Listpack,
) -> Option<()> {
    let listpack_bytes = elements.size();
    let rest = &mut elements;
    let total = take_count(rest)? + take_count(rest)?;
    let name_count = take_count(rest)?;
    node.start(name_count, rest)?;
    rest.take_integer()?;
    let mut last_id = (entries.len() > 0).then_some(entries.last_id);
    for _ in 0..total {
        let flags = rest.take_integer()?;
        let id = StreamId {
            millis: base.millis.wrapping_add_signed(rest.take_integer()?),
            sequence: base.sequence.wrapping_add_signed(rest.take_integer()?),
        };
        let has_same_names = flags & SAME_NAMES != 0;
        let len = if has_same_names {
            name_count
        } else {
            2 * take_count(rest)?
        };
        if flags & DELETED != 0 {
            rest.skip(len)?;
        } else if len == 0 || last_id.replace(id) >= Some(id) {
            return None;
        } else {
            node.push(id, has_same_names, len, rest)?;
        }
        rest.take_integer()?;
    }
    if let Some((base, node)) = node.finish(listpack_bytes) {
        entries.push_node(base, node);
    }
    rest.is_done().then_some(())
}

fn read_entries(input: &mut Input, form: u8) -> Result<Entries> {
    let mut entries = Entries::default();
    let mut node = NodeBuilder::default();
    for _ in 0..input.length()? {
        let base = input.lend_string()?.try_into().map_err(|_| MALFORMED)?;
        let elements = input.elements(Container::Listpack)?;
        add_listpack(
            &mut entries,
            &mut node,
            StreamId::from_bytes(base),
            elements,
        )
        .ok_or(MALFORMED)?;
    }
    // Redis 5 could save a length that was off, and every version loads that. The entries count.
    input.length()?;
    entries.last_id = entries.last_id.max(read_id(input)?);
    if form >= COUNTED {
        read_id(input)?;
        entries.max_deleted_id = read_id(input)?;
        entries.added = input.length()?;
    }
    Ok(entries)
}

fn write_ids(
    output: &mut Output,
    count: usize,
    ids: impl Iterator<Item = StreamId>,
) -> io::Result<()> {
    output.length(count);
    for id in ids {
        output.buffer.extend(id.to_bytes());
        output.flush_if_full()?;
    }
    Ok(())
}

fn write_group(output: &mut Output, group: &Group, form: u8) -> io::Result<()> {
    let mut adopted;
    let mut group = group;
    // In an older form every pending entry has a consumer.
    if form < RELEASED && group.released().next().is_some() {
        adopted = group.clone();
        adopted.see(b"", 0);
        for (id, pending) in group
            .pending()
            .iter()
            .filter(|(_, pending)| pending.owner.is_none())
        {
            adopted.assign(*id, Some(b""), 0, pending.deliveries);
        }
        group = &adopted;
    }
    write_id(output, group.last_id);
    if form >= COUNTED {
        output.length(group.entries_read.unwrap_or(NONE.cast_unsigned()) as usize);
    }
    output.length(group.pending().len());
    for (id, pending) in group.pending().iter() {
        output.buffer.extend(id.to_bytes());
        output.time(pending.delivered_at);
        output.length(pending.deliveries as usize);
        output.flush_if_full()?;
    }
    output.length(group.consumers().len());
    for (name, consumer) in group.consumers().iter() {
        output.string(name);
        output.time(consumer.seen_at);
        if form >= ACTIVE {
            output.time(consumer.active_at.unwrap_or(NONE));
        }
        write_ids(
            output,
            consumer.pending().len(),
            consumer.pending().iter().map(|&(id, ())| id),
        )?;
    }
    if form >= RELEASED {
        write_ids(output, group.released().count(), group.released())?;
    }
    Ok(())
}

fn read_group(input: &mut Input, entries: &Entries, form: u8) -> Result<Group> {
    let last_id = read_id(input)?;
    let entries_read = if form >= COUNTED {
        Some(input.length()?).filter(|&count| count != NONE.cast_unsigned())
    } else {
        entries.added_up_to(last_id)
    };
    let mut group = Group::new(last_id, entries_read);
    let mut unowned = BTreeMap::new();
    for _ in 0..input.length()? {
        let id = StreamId::from_bytes(input.array()?);
        if unowned
            .insert(id, (input.time()?, input.length()?))
            .is_some()
        {
            return Err(MALFORMED);
        }
    }
    let mut read_owned = |input: &mut Input, group: &mut Group, owner: Option<&[u8]>| {
        for _ in 0..input.length()? {
            let id = StreamId::from_bytes(input.array()?);
            let (time, deliveries) = unowned.remove(&id).ok_or(MALFORMED)?;
            group.assign(
                id,
                owner,
                if owner.is_some() { time } else { 0 },
                deliveries,
            );
        }
        Ok::<(), RdbError>(())
    };
    for _ in 0..input.length()? {
        let name = input.string()?;
        let seen_at = input.time()?;
        let active_at = if form >= ACTIVE {
            input.time()?
        } else {
            seen_at
        };
        if !group.see(&name, seen_at) {
            return Err(MALFORMED);
        }
        group.set_active(&name, (active_at != NONE).then_some(active_at));
        read_owned(input, &mut group, Some(&name))?;
    }
    if form >= RELEASED {
        read_owned(input, &mut group, None)?;
    }
    if unowned.is_empty() {
        Ok(group)
    } else {
        Err(MALFORMED)
    }
}

fn write_producers(output: &mut Output, producers: &Producers) -> io::Result<()> {
    output.length(producers.seconds as usize);
    output.length(producers.most as usize);
    output.length(producers.all().len());
    for (name, producer) in producers.all().iter() {
        output.string(name);
        output.length(producer.len());
        for (message, id) in producer.messages() {
            output.string(message);
            write_id(output, id);
        }
        output.flush_if_full()?;
    }
    output.length(producers.added as usize);
    output.length(producers.duplicates as usize);
    Ok(())
}

fn read_producers(input: &mut Input, producers: &mut Producers) -> Result<()> {
    producers.seconds = input.length()?;
    producers.most = input.length()?;
    for _ in 0..input.length()? {
        let name = input.string()?;
        for _ in 0..input.length()? {
            producers.remember(&name, &input.string()?, read_id(input)?);
        }
    }
    producers.added = input.length()?;
    producers.duplicates = input.length()?;
    Ok(())
}
