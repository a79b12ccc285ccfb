//! Reading what is new in several streams, alone or as a member of a group, and waiting for it.

use std::ops::Range;

use smallvec::SmallVec;

use super::access::find_log;
use super::delivery::{Member, Word, start_stream};
use super::entries::NANOSECONDS_PER_ENTRY;
use super::ids::{parse_id, write_entries};
use crate::commands::blocking::block;
use crate::commands::deadline::timeout_in_milliseconds;
use crate::commands::prelude::*;
use crate::keyspace::{Blocked, LockedKeys};
use crate::text::parse_integer;
use crate::types::stream::{self, Entries, Stream, StreamId};

pub const ROWS: &[Row] = rows! {
    "xread" -4 [READONLY BLOCKING] [found(stream_keys, rights!(RO ACCESS))] |call| read(call, false),
        "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]" "Lists the entries after an id in each stream, or waits for some.";
    "xreadgroup" -7 [WRITE BLOCKING] [found(stream_keys, rights!(RO ACCESS))] |call| read(call, true),
        "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] [NOACK] STREAMS key [key ...] id [id ...]"
        "Hands a consumer the entries that are new to its group, or lists those that it has pending.";
};

const IN_XREADGROUP: &str = " in XREADGROUP with GROUP option";

fn stream_keys(request: Args) -> Range<usize> {
    let mut at = 1;
    while let Some(keyword) = request.get(at).map(Keyword::new) {
        at += match &*keyword {
            b"STREAMS" => return at + 1..at + 1 + (request.len() - at - 1) / 2,
            b"GROUP" => 3,
            b"NOACK" => 1,
            _ => 2,
        };
    }
    0..0
}

struct Read {
    /// Each key, and the id to read after. A member has none where it wants what is new.
    streams: SmallVec<[(Word, Option<StreamId>); 1]>,
    count: usize,
    member: Option<Member>,
}

fn start_streams(reply: &mut Reply, count: usize) {
    if reply.is_resp3() {
        reply.map(count)
    } else {
        reply.array(count)
    }
}

impl Read {
    /// At most how many entries it will take from one stream, as far as that matters for its cost.
    fn backlog(
        &self,
        entries: &Entries,
        group: Option<&stream::Group>,
        after: Option<StreamId>,
    ) -> usize {
        const FEW: usize = 100;
        const MANY: usize = 4000;
        let most = self.count.min(MANY);
        match (group, &self.member, after) {
            _ if most <= FEW => most,
            (Some(group), Some(member), Some(after)) => {
                let consumer = group.consumers().get(&member.consumer[..]);
                consumer.map_or(0, |consumer| {
                    consumer.pending().from(&after).take(most).count()
                })
            }
            _ => match after.or(group.map(|group| group.last_id)) {
                Some(after) if after < entries.last_id => {
                    entries.most_in(after..=StreamId::MAX, most)
                }
                _ => 0,
            },
        }
    }

    /// Answers for those streams that `may_use` accepts, unless none has anything.
    fn run(
        &self,
        keys: &mut LockedKeys,
        reply: &mut Reply,
        may_use: impl Fn(&LockedKeys, Key) -> bool,
    ) -> Outcome<bool> {
        // With one stream the count is known beforehand, which spares copying the entries.
        if let [(name, after)] = &self.streams[..] {
            let key = Key::new(name);
            return reply.keep_if(|reply| {
                start_streams(reply, 1);
                Ok(may_use(keys, key) && self.read_one(keys, key, *after, reply)?)
            });
        }
        let mut body = Reply::new(reply.protocol);
        let mut served = 0;
        for (name, after) in &self.streams {
            let key = Key::new(name);
            if may_use(keys, key) {
                served += usize::from(self.read_one(keys, key, *after, &mut body)?);
            }
        }
        if served > 0 {
            start_streams(reply, served);
            reply.raw(body.flatten());
        }
        Ok(served > 0)
    }

    fn read_one(
        &self,
        keys: &mut LockedKeys,
        key: Key,
        after: Option<StreamId>,
        reply: &mut Reply,
    ) -> Outcome<bool> {
        let Some(member) = &self.member else {
            let Some(stream) = keys
                .peek(key)
                .and_then(|item| Stream::of(item.value()).ok())
            else {
                return Ok(false);
            };
            let entries: Vec<_> = stream
                .log()
                .entries
                .after(after.unwrap_or_default())
                .take(self.count)
                .collect();
            if !entries.is_empty() {
                start_stream(reply, key);
                write_entries(reply, &entries);
            }
            return Ok(!entries.is_empty());
        };
        let group = member.group(key);
        let missing = || group.missing(IN_XREADGROUP);
        let log = find_log(keys, key)?.ok_or_else(missing)?;
        let last_read = log.groups.get(group.name).ok_or_else(missing)?.last_id;
        let has_nothing = last_read >= log.entries.last_id && member.least_idle.is_none();
        group.see(keys, &member.consumer)?;
        match after {
            None if has_nothing => Ok(false),
            Some(after) => member
                .list_pending(keys, key, after, self.count, reply)
                .map(|()| true),
            None => member.take_new(keys, key, self.count, reply),
        }
    }
}

impl Blocked for Read {
    /// A member is also served, with an error, once its group is gone.
    fn is_ready(&self, key: Key, value: Option<ValueRef>, now: i64) -> bool {
        let log = value
            .and_then(|value| Stream::of(value).ok())
            .map(|stream| stream.log());
        let has_more =
            |entries: &Entries, id| entries.last_id > id && entries.after(id).next().is_some();
        match (&self.member, log) {
            (None, None) => false,
            (None, Some(log)) => {
                let mut own = self
                    .streams
                    .iter()
                    .filter(|(name, _)| name[..] == *key.name);
                own.any(|(_, after)| has_more(&log.entries, after.unwrap_or_default()))
            }
            (Some(_), None) => true,
            (Some(member), Some(log)) => log.groups.get(&member.group[..]).is_none_or(|group| {
                has_more(&log.entries, group.last_id)
                    || member.claimable(&log.entries, group, now).next().is_some()
            }),
        }
    }

    fn depends_on_time(&self) -> bool {
        self.member
            .as_ref()
            .is_some_and(|member| member.least_idle.is_some())
    }

    fn serve(&self, keys: &mut LockedKeys, ready: Key, reply: &mut Reply) {
        let may_use =
            |keys: &LockedKeys, key: Key| key.name == ready.name || keys.has_declared(key);
        // An error has to come before anything is taken from another stream.
        let check = |keys: &mut LockedKeys| -> Outcome {
            for key in self.streams.iter().map(|(name, _)| Key::new(name)) {
                if let Some(member) = &self.member
                    && may_use(keys, key)
                {
                    member
                        .group(key)
                        .find(keys)?
                        .ok_or_else(|| member.group(key).missing(IN_XREADGROUP))?;
                }
            }
            Ok(())
        };
        if let Err(error) = check(keys).and_then(|()| self.run(keys, reply, may_use)) {
            reply.error(error);
        }
    }
}

fn only_for_groups(option: &str) -> Failure {
    format!("The {option} option is only supported by XREADGROUP. You called XREAD instead.").into()
}

/// The id to read after, or `None` for what is new to a group.
fn parse_position(
    word: &[u8],
    entries: Option<&Entries>,
    in_group: bool,
) -> Outcome<Option<StreamId>> {
    match word {
        b"$" | b"+" if in_group => Err(format!(
            "The {0} ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer by \
             specifying a proper ID, or use the > ID to get new messages. The {0} ID would just return an empty result set.",
            echo(word)
        )
        .into()),
        b">" if in_group => Ok(None),
        b">" => Err("The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.".into()),
        b"$" => Ok(Some(entries.map_or(StreamId::MIN, |entries| entries.last_id))),
        b"+" => Ok(Some(entries.and_then(|entries| entries.last()?.id.previous()).unwrap_or_default())),
        _ => parse_id(word).map(Some),
    }
}

fn read(call: &mut Call, in_group: bool) -> Outcome {
    let mut count = usize::MAX;
    let mut timeout = None;
    let mut names = None;
    let mut acknowledges = true;
    let mut least_idle = None;
    loop {
        match (
            &*call.keyword().ok_or(CommandError::Syntax)?,
            call.args.len(),
        ) {
            (b"STREAMS", 1..) => break,
            (b"BLOCK", 1..) => timeout = Some(timeout_in_milliseconds(call)?),
            (b"COUNT", 1..) => {
                count = usize::try_from(call.integer()?)
                    .ok()
                    .filter(|&count| count > 0)
                    .unwrap_or(usize::MAX)
            }
            (b"GROUP", 2..) if !in_group => return Err(only_for_groups("GROUP")),
            (b"NOACK", _) if !in_group => return Err(only_for_groups("NOACK")),
            (b"CLAIM", 1..) if !in_group => return Err(only_for_groups("CLAIM")),
            (b"GROUP", 2..) => names = Some([call.word()?, call.word()?]),
            (b"NOACK", _) => acknowledges = false,
            (b"CLAIM", 1..) => {
                let idle = parse_integer(call.word()?)
                    .ok_or("min-idle-time is not an integer or out of range")?;
                ensure(idle >= 0, "min-idle-time must be a positive integer")?;
                least_idle = Some(idle);
            }
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    if call.args.len() % 2 == 1 {
        let wanted = if in_group {
            "an ID or '>'"
        } else {
            "an ID, '+', or '$'"
        };
        return Err(format!(
            "Unbalanced '{}' list of streams: for each stream key {wanted} must be specified.",
            call.command.name
        )
        .into());
    }
    ensure(
        !in_group || names.is_some(),
        "Missing GROUP option for XREADGROUP",
    )?;
    let member = names.map(|[group, consumer]| Member {
        group: group.into(),
        consumer: consumer.into(),
        acknowledges,
        least_idle,
    });
    let keys = call.args.first(call.args.len() / 2);
    let mut read = Read {
        streams: SmallVec::new(),
        count,
        member,
    };
    let mut most = 0;
    for (key, word) in keys.map(Key::new).zip(call.args.after(keys.len())) {
        let log = find_log(call.keys, key)?;
        let mut group = None;
        if let Some(member) = &read.member {
            let found = log.and_then(|log| log.groups.get(&member.group[..]));
            group = Some(found.ok_or_else(|| member.group(key).missing(IN_XREADGROUP))?);
        }
        let after = parse_position(word, log.map(|log| &log.entries), in_group)?;
        most += log.map_or(0, |log| read.backlog(&log.entries, group, after));
        read.streams.push((key.name.into(), after));
    }
    call.is_journalled = true;
    let is_served = call
        .keys
        .compute_with_keys(most * NANOSECONDS_PER_ENTRY, |keys| {
            read.run(keys, call.reply, |_, _| true)
        })?;
    match timeout {
        _ if is_served => {}
        Some(timeout) if call.client.may_block() => block(call, keys, read, timeout),
        _ => call.reply.null_array(),
    }
    Ok(())
}
