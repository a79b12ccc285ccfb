//! Removing entries.

use super::access::{GroupName, edit_bookkeeping, edit_log, find_log};
use super::ids::{parse_id, parse_ids};
use crate::commands::prelude::*;
use crate::dispatch::client_state::Origin;
use crate::types::stream::{Log, References, StreamId, Threshold, Trim};

pub const ROWS: &[Row] = rows! {
    "xtrim" -4 [WRITE] [REMOVE] xtrim,
        "key <MAXLEN | MINID> [<= | ~>] threshold [LIMIT count] [<KEEPREF | DELREF | ACKED>]" "Removes the oldest entries.";
    "xdel" -3 [WRITE FAST] [REMOVE] xdel, "key id [id ...]" "Removes entries.";
    "xdelex" -5 [WRITE FAST] [REMOVE] xdelex,
        "key [<KEEPREF | DELREF | ACKED>] IDS numids id [id ...]" "Removes entries, with regard to the groups that refer to them.";
    "xackdel" -6 [WRITE FAST] [key(1, rights!(RW UPDATE DELETE))] xackdel,
        "key group [<KEEPREF | DELREF | ACKED>] IDS numids id [id ...]" "Acknowledges entries, and removes them.";
};

pub const XTRIM: Event = Event::stream("xtrim");
const XDEL: Event = Event::stream("xdel");
/// With `~` and no `LIMIT`, a command removes up to this many nodes' worth, and at most the second.
const DEFAULT_LIMIT_NODES: usize = 100;
const LARGEST_DEFAULT_LIMIT: usize = 1_000_000;
const NANOSECONDS_PER_ENTRY: usize = 2;

/// What `XDELEX` and `XACKDEL` say of an entry.
const MISSING: i64 = -1;
const DELETED: i64 = 1;
const REFERENCED: i64 = 2;

fn references_named(keyword: &[u8]) -> Option<References> {
    match keyword {
        b"KEEPREF" => Some(References::Keep),
        b"DELREF" => Some(References::Delete),
        b"ACKED" => Some(References::Respect),
        _ => None,
    }
}

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    references: Option<References>,
    is_approximate: bool,
    limit: Option<usize>,
}

impl TrimOptions {
    /// Takes the arguments of an option, and says whether the keyword starts one.
    pub fn accept(&mut self, call: &mut Call, keyword: &[u8]) -> Outcome<bool> {
        match keyword {
            b"MAXLEN" | b"MINID" if !call.args.is_empty() => {
                ensure(
                    self.threshold.is_none(),
                    "syntax error, MAXLEN and MINID options at the same time are not compatible",
                )?;
                if call.args.len() >= 2 && !call.accept("=") {
                    self.is_approximate = call.accept("~");
                }
                self.threshold = Some(if keyword == b"MINID" {
                    Threshold::LeastId(parse_id(call.word()?)?)
                } else {
                    Threshold::Length(
                        usize::try_from(call.integer()?)
                            .map_err(|_| "The MAXLEN argument must be >= 0.")?,
                    )
                });
            }
            b"LIMIT" if !call.args.is_empty() => {
                self.limit = Some(
                    usize::try_from(call.integer()?)
                        .map_err(|_| "The LIMIT argument must be >= 0.")?,
                );
            }
            _ if self.references.is_none() && references_named(keyword).is_some() => {
                self.references = references_named(keyword)
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub fn finish(self, call: &Call, is_required: bool) -> Outcome<Option<Trim>> {
        ensure(
            self.threshold.is_some() || self.limit.unwrap_or(0) == 0,
            "syntax error, LIMIT cannot be used without specifying a trimming strategy",
        )?;
        ensure(
            self.threshold.is_some() || !is_required,
            "syntax error, XTRIM must be called with a trimming strategy",
        )?;
        let limit = match self.limit {
            // A primary has made the threshold exact, and left the limit standing.
            _ if call.client.origin == Origin::Stream => usize::MAX,
            Some(_) if !self.is_approximate => {
                return Err(
                    "syntax error, LIMIT cannot be used without the special ~ option".into(),
                );
            }
            None if self.is_approximate => LARGEST_DEFAULT_LIMIT
                .min(DEFAULT_LIMIT_NODES * call.keys.settings.packing.stream_node_entries),
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        };
        Ok(self.threshold.map(|threshold| Trim {
            threshold,
            references: self.references.unwrap_or_default(),
            is_approximate: self.is_approximate,
            limit,
        }))
    }
}

/// What a trim removed.
#[derive(Default)]
pub struct Trimmed {
    pub count: usize,
    reached: StreamId,
    left: usize,
    references: References,
}

impl Trimmed {
    pub fn apply(log: &mut Log, trim: Trim) -> Self {
        let (count, reached) = log.trim(trim);
        Self {
            count,
            reached,
            left: log.entries.len(),
            references: trim.references,
        }
    }

    /// Options that remove the same entries on any server, wherever its nodes end.
    pub fn options(&self) -> Vec<Vec<u8>> {
        let left = self.left.to_string().into_bytes();
        match (self.references, self.reached.next()) {
            _ if self.count == 0 => Vec::new(),
            (References::Keep, _) => vec![b"MAXLEN".into(), left],
            (References::Delete, _) => vec![b"DELREF".into(), b"MAXLEN".into(), left],
            (References::Respect, Some(end)) => {
                vec![b"ACKED".into(), b"MINID".into(), end.text().to_vec()]
            }
            (References::Respect, None) => vec![b"ACKED".into(), b"MAXLEN".into(), b"0".into()],
        }
    }
}

fn xtrim(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let mut options = TrimOptions::default();
    while let Some(keyword) = call.keyword() {
        ensure(options.accept(call, &keyword)?, CommandError::Syntax)?;
    }
    let trim = options.finish(call, true)?.ok_or(CommandError::Syntax)?;
    let most = find_log(call.keys, key)?.map_or(0, |log| match trim.threshold {
        Threshold::Length(kept) => log.entries.len().saturating_sub(kept),
        Threshold::LeastId(least) => log.entries.most_in(StreamId::MIN..=least, trim.limit),
    });
    let mut trimmed = Trimmed::default();
    call.keys
        .compute_with_keys(most.min(trim.limit) * NANOSECONDS_PER_ENTRY, |keys| {
            edit_log(keys, key, XTRIM, |log| {
                trimmed = Trimmed::apply(log, trim);
                Ok(trimmed.count)
            })
        })?;
    call.is_journalled = true;
    if trimmed.count > 0 {
        call.keys
            .journal([vec![b"XTRIM".into(), key.name.into()], trimmed.options()].concat());
    }
    call.reply.integer(trimmed.count);
    Ok(())
}

fn xdel(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let mut deleted = 0;
    if find_log(call.keys, key)?.is_some() {
        let ids = parse_ids(call.args)?;
        deleted = edit_log(call.keys, key, XDEL, |log| {
            Ok(ids.into_iter().filter(|&id| log.entries.delete(id)).count())
        })?;
    }
    call.reply.integer(deleted);
    Ok(())
}

/// `[<KEEPREF | DELREF | ACKED>] IDS numids id [id ...]`, in any order.
fn parse_deletion<'a>(call: &mut Call<'a, '_>) -> Outcome<(References, Args<'a>)> {
    let mut references = None;
    let mut ids = None;
    while let Some(keyword) = call.keyword() {
        if &*keyword == b"IDS" && !call.args.is_empty() {
            let count = call.at_least(1, "Number of IDs must be a positive integer")?;
            ensure(
                count <= call.args.len(),
                "The `numids` parameter must match the number of arguments",
            )?;
            ids = Some(call.args.first(count));
            call.args = call.args.after(count);
        } else {
            ensure(references.is_none(), CommandError::Syntax)?;
            references = Some(references_named(&keyword).ok_or(CommandError::Syntax)?);
        }
    }
    Ok((
        references.unwrap_or_default(),
        ids.ok_or("IDS option is required")?,
    ))
}

fn write_missing(reply: &mut Reply, count: usize) {
    reply.array(count);
    (0..count).for_each(|_| reply.integer(MISSING));
}

/// Answers for each id. With a group, an entry has to be pending there, and is acknowledged first.
fn delete_each(
    call: &mut Call,
    key: Key,
    group: Option<&[u8]>,
    references: References,
    ids: Args,
) -> Outcome {
    let ids = parse_ids(ids)?;
    let mut released = Vec::new();
    edit_bookkeeping(call.keys, key, Event::SILENT, |log| {
        let pending = |log: &Log| {
            log.groups
                .values()
                .map(|group| group.pending().len())
                .sum::<usize>()
        };
        let before = pending(log);
        for &id in &ids {
            let is_chosen = group.is_none_or(|name| {
                log.groups
                    .get_mut(name)
                    .is_some_and(|group| group.acknowledge(id))
            });
            released.push(is_chosen.then(|| log.release(id, references)));
        }
        Ok(before - pending(log))
    })?;
    call.reply.array(ids.len());
    edit_log(call.keys, key, XDEL, |log| {
        let before = log.entries.len();
        for (id, released) in ids.into_iter().zip(released) {
            call.reply.integer(match released {
                Some(true) if log.entries.delete(id) || group.is_some() => DELETED,
                Some(false) => REFERENCED,
                _ => MISSING,
            });
        }
        Ok(before - log.entries.len())
    })?;
    Ok(())
}

fn xdelex(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let exists = find_log(call.keys, key)?.is_some();
    let (references, ids) = parse_deletion(call)?;
    if exists {
        return delete_each(call, key, None, references, ids);
    }
    write_missing(call.reply, ids.len());
    Ok(())
}

fn xackdel(call: &mut Call) -> Outcome {
    let group = GroupName::parse(call)?;
    let exists = group.find(call.keys)?.is_some();
    let (references, ids) = parse_deletion(call)?;
    if exists {
        return delete_each(call, group.key, Some(group.name), references, ids);
    }
    write_missing(call.reply, ids.len());
    Ok(())
}
