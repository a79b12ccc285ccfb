//! The entries that a group has delivered, and that wait to be acknowledged.

use super::access::GroupName;
use super::delivery::MOST_DELIVERIES;
use super::ids::{parse_ids, parse_interval, write_id};
use crate::commands::prelude::*;
use crate::types::stream::{self, Pending};

pub const ROWS: &[Row] = rows! {
    "xack" -4 [WRITE FAST] [CHANGE] xack, "key group id [id ...]" "Acknowledges entries.";
    "xnack" -7 [WRITE FAST] [CHANGE] xnack, "key group <SILENT | FAIL | FATAL> IDS numids id [id ...] [RETRYCOUNT count] [FORCE]"
        "Gives entries back, for any consumer to claim at once.";
    "xpending" -3 [READONLY] [READ] xpending, "key group [[IDLE min-idle-time] start end count [consumer]]"
        "Sums up a group's pending entries, or lists them.";
};

fn xack(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    let mut acknowledged = 0;
    if name.find(call.keys)?.is_some() {
        let ids = parse_ids(call.args)?;
        acknowledged = name.edit(call.keys, Event::SILENT, |_, group| {
            ids.into_iter().filter(|&id| group.acknowledge(id)).count()
        })?;
    }
    call.reply.integer(acknowledged);
    Ok(())
}

fn xnack(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    name.require(call.keys)?;
    let recount: fn(u64) -> u64 = match call.keyword().as_deref() {
        Some(b"SILENT") => |deliveries| deliveries.saturating_sub(1),
        Some(b"FAIL") => |deliveries| deliveries,
        Some(b"FATAL") => |_| MOST_DELIVERIES,
        _ => return Err("mode must be SILENT, FAIL, or FATAL".into()),
    };
    let mut ids = None;
    let mut deliveries = None;
    let mut is_forced = false;
    while let Some(word) = call.args.next() {
        match (&*Keyword::new(word), call.args.len()) {
            (b"IDS", 1..) => {
                let count = call.small_count("numids must be a positive integer")?;
                ensure(
                    count <= call.args.len(),
                    "number of IDs doesn't match numids",
                )?;
                ids = Some(call.args.first(count));
                call.args = call.args.after(count);
            }
            (b"RETRYCOUNT", 1..) => {
                deliveries = Some(
                    u64::try_from(call.integer()?)
                        .map_err(|_| "Invalid RETRYCOUNT value, must be >= 0")?,
                );
            }
            (b"FORCE", _) => is_forced = true,
            _ => return Err(format!("Unrecognized XNACK option '{}'", echo(word)).into()),
        }
    }
    let ids = parse_ids(ids.ok_or("syntax error, expected IDS keyword")?)?;
    let released = name.edit(call.keys, Event::SILENT, |entries, group| {
        let mut released = 0;
        for id in ids {
            let before = match group.pending().get(&id) {
                Some(pending) => pending.deliveries,
                None if is_forced && entries.get(id).is_some() => 0,
                None => continue,
            };
            group.assign(id, None, 0, deliveries.unwrap_or(recount(before)));
            released += 1;
        }
        released
    })?;
    call.reply.integer(released);
    Ok(())
}

fn write_summary(reply: &mut Reply, group: &stream::Group) {
    let pending = group.pending();
    reply.array(4);
    reply.integer(pending.len());
    let (Some((first, _)), Some((last, _))) = (pending.first(), pending.last()) else {
        reply.null();
        reply.null();
        return reply.null_array();
    };
    write_id(reply, *first);
    write_id(reply, *last);
    let busy = group
        .consumers()
        .iter()
        .filter(|(_, consumer)| consumer.pending().len() > 0);
    reply.array(busy.clone().count());
    for (name, consumer) in busy {
        reply.array(2);
        reply.bulk(&**name);
        reply.bulk_number(consumer.pending().len() as u64);
    }
}

/// An entry that has been given back is as idle as can be.
pub fn is_idle(pending: &Pending, least: i64, now: i64) -> bool {
    least <= 0 || pending.owner.is_none() || now.saturating_sub(pending.delivered_at) >= least
}

fn xpending(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    if call.args.is_empty() {
        write_summary(call.reply, name.require(call.keys)?);
        return Ok(());
    }
    ensure((3..=6).contains(&call.args.len()), CommandError::Syntax)?;
    let least_idle = if call.accept("IDLE") {
        call.integer()?
    } else {
        0
    };
    let [start, end] = [call.word()?, call.word()?];
    let count = call.integer()?.max(0) as usize;
    let ids = parse_interval(start, end)?;
    let now = call.keys.now();
    let group = name.require(call.keys)?;
    let candidates: Box<dyn Iterator<Item = _>> =
        match call.args.next().map(|owner| group.consumers().get(owner)) {
            None => Box::new(group.pending().from(ids.start())),
            Some(None) => Box::new(std::iter::empty()),
            Some(Some(consumer)) => Box::new(
                consumer
                    .pending()
                    .from(ids.start())
                    .filter_map(|(id, ())| group.pending().get_key_value(id)),
            ),
        };
    let found: Vec<_> = candidates
        .take_while(|(id, _)| id <= ids.end())
        .filter(|(_, pending)| is_idle(pending, least_idle, now))
        .take(count)
        .collect();
    call.reply.array(found.len());
    for (id, pending) in found {
        call.reply.array(4);
        write_id(call.reply, *id);
        call.reply
            .bulk(pending.owner.as_deref().unwrap_or_default());
        call.reply.integer(if pending.owner.is_some() {
            now.saturating_sub(pending.delivered_at).max(0)
        } else {
            -1
        });
        call.reply.integer(pending.deliveries);
    }
    Ok(())
}
