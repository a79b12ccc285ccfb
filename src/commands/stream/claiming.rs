//! Taking over the pending entries of another consumer.

use super::access::GroupName;
use super::delivery::MOST_DELIVERIES;
use super::ids::{parse_id, parse_start, write_entries, write_id, write_ids};
use super::pending::is_idle;
use crate::commands::prelude::*;
use crate::dispatch::client_state::Origin;
use crate::keyspace::LockedKeys;
use crate::text::parse_integer;
use crate::types::stream::{self, Entries, StreamId};

pub const ROWS: &[Row] = rows! {
    "xclaim" -6 [WRITE FAST] [CHANGE] xclaim,
        "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]"
        "Takes over pending entries by their ids.";
    "xautoclaim" -6 [WRITE FAST] [REMOVE] xautoclaim, "key group consumer min-idle-time start [COUNT count] [JUSTID]"
        "Takes over the next pending entries that have been idle for long enough.";
};

const DEFAULT_COUNT: usize = 100;
const LARGEST_COUNT: usize = i64::MAX as usize / 16;
/// `XAUTOCLAIM` looks at this many entries for each that it is to claim.
const ATTEMPTS_PER_CLAIM: usize = 10;

#[derive(Default)]
struct Claim<'a> {
    consumer: &'a [u8],
    least_idle: i64,
    now: i64,
    delivered_at: i64,
    deliveries: Option<u64>,
    is_forced: bool,
    only_ids: bool,
    /// With their new counts of deliveries.
    claimed: Vec<(StreamId, u64)>,
    /// Those that were pending, although their entries are gone.
    dropped: Vec<StreamId>,
}

impl Claim<'_> {
    fn attempt(&mut self, entries: &Entries, group: &mut stream::Group, id: StreamId) {
        if entries.get(id).is_none() {
            if group.acknowledge(id) {
                self.dropped.push(id);
            }
            return;
        }
        let before = match group.pending().get(&id) {
            Some(pending) if is_idle(pending, self.least_idle, self.now) => pending.deliveries,
            None if self.is_forced => 1,
            _ => return,
        };
        let counted = MOST_DELIVERIES.min(before.saturating_add(u64::from(!self.only_ids)));
        let deliveries = self.deliveries.unwrap_or(counted);
        group.assign(id, Some(self.consumer), self.delivered_at, deliveries);
        group.set_active(self.consumer, Some(self.now));
        self.claimed.push((id, deliveries));
    }

    fn changes(&self) -> usize {
        self.claimed.len() + self.dropped.len()
    }

    fn write_claimed(&self, entries: &Entries, reply: &mut Reply) {
        let ids = self.claimed.iter().map(|&(id, _)| id);
        if self.only_ids {
            write_ids(reply, &ids.collect::<Vec<_>>());
        } else {
            write_entries(
                reply,
                &ids.filter_map(|id| entries.get(id)).collect::<Vec<_>>(),
            );
        }
    }

    fn journal(&self, keys: &mut LockedKeys, name: GroupName) {
        name.journal_claims(keys, self.consumer, self.delivered_at, &self.claimed);
        name.journal_acknowledged(keys, &self.dropped);
    }
}

fn number(call: &mut Call, error: &'static str) -> Outcome<i64> {
    Ok(parse_integer(call.word()?).ok_or(error)?)
}

fn xclaim(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    name.require(call.keys)?;
    let now = call.keys.now();
    let mut claim = Claim {
        consumer: call.word()?,
        least_idle: number(call, "Invalid min-idle-time argument for XCLAIM")?,
        now,
        delivered_at: now,
        ..Claim::default()
    };
    let ids: Vec<_> = call.args.map_while(|word| parse_id(word).ok()).collect();
    call.args = call.args.after(ids.len());
    let mut last_id = StreamId::MIN;
    while let Some(word) = call.args.next() {
        match (&*Keyword::new(word), call.args.len()) {
            (b"FORCE", _) => claim.is_forced = true,
            (b"JUSTID", _) => claim.only_ids = true,
            (b"IDLE", 1..) => {
                claim.delivered_at =
                    now.saturating_sub(number(call, "Invalid IDLE option argument for XCLAIM")?)
            }
            (b"TIME", 1..) => {
                claim.delivered_at = number(call, "Invalid TIME option argument for XCLAIM")?
            }
            (b"RETRYCOUNT", 1..) => {
                claim.deliveries = number(call, "Invalid RETRYCOUNT option argument for XCLAIM")?
                    .try_into()
                    .ok()
            }
            (b"LASTID", 1..) => last_id = parse_id(call.word()?)?,
            _ => return Err(format!("Unrecognized XCLAIM option '{}'", echo(word)).into()),
        }
    }
    // The client's clock may be off, which is no reason to fail. A primary's clock counts as it is.
    if claim.delivered_at < 0 || (claim.delivered_at > now && call.client.origin == Origin::Client)
    {
        claim.delivered_at = now;
    }
    call.is_journalled = true;
    name.see(call.keys, claim.consumer)?;
    let mut has_advanced = false;
    name.edit(call.keys, Event::SILENT, |entries, group| {
        has_advanced = last_id > group.last_id;
        group.last_id = group.last_id.max(last_id);
        ids.into_iter()
            .for_each(|id| claim.attempt(entries, group, id));
        claim.write_claimed(entries, call.reply);
        claim.changes() + usize::from(has_advanced)
    })?;
    claim.journal(call.keys, name);
    if has_advanced {
        name.journal_position(call.keys)?;
    }
    Ok(())
}

fn xautoclaim(call: &mut Call) -> Outcome {
    let name = GroupName::parse(call)?;
    let now = call.keys.now();
    let mut claim = Claim {
        consumer: call.word()?,
        least_idle: number(call, "Invalid min-idle-time argument for XAUTOCLAIM")?,
        now,
        delivered_at: now,
        ..Claim::default()
    };
    let start = parse_start(call.word()?)?;
    let mut count = DEFAULT_COUNT;
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"COUNT" => {
                count = call.at_least(1, "COUNT must be > 0")?;
                ensure(count <= LARGEST_COUNT, "COUNT must be > 0")?;
            }
            b"JUSTID" => claim.only_ids = true,
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    name.require(call.keys)?;
    call.is_journalled = true;
    name.see(call.keys, claim.consumer)?;
    name.edit(call.keys, Event::SILENT, |entries, group| {
        let first_from = |group: &stream::Group, id| Some(group.pending().from(&id).next()?.0);
        let mut next = first_from(group, start);
        let mut attempts = count * ATTEMPTS_PER_CLAIM;
        while let Some(id) = next
            && attempts > 0
            && claim.changes() < count
        {
            claim.attempt(entries, group, id);
            next = id.next().and_then(|after| first_from(group, after));
            attempts -= 1;
        }
        call.reply.array(3);
        write_id(call.reply, next.unwrap_or_default());
        claim.write_claimed(entries, call.reply);
        write_ids(call.reply, &claim.dropped);
        claim.changes()
    })?;
    claim.journal(call.keys, name);
    Ok(())
}
