//! Pipelines of `ZADD` or `ZINCRBY` with one member each.

use arrayvec::ArrayVec;

use super::add_flags::AddFlags;
use crate::commands::prelude::*;
use crate::dispatch::spec::Resolved;
use crate::keyspace::LockedKeys;
use crate::memory::WORTH_OVERLAPPING;
use crate::resp::BATCH;
use crate::text::parse_double;
use crate::types::zset::{Entry, Member, SortedSet, Sought, Upserts};

/// A score and a short member, if those are all.
#[inline(always)]
fn only_entry(args: Args<'_>) -> Option<Entry<'_>> {
    let (score, member) = (args.get(0)?, args.get(1)?);
    if args.len() > 2 || member.len() > QUICK_TO_COPY {
        return None;
    }
    Some(Entry {
        score: parse_double(score)?,
        member: Member::new(member),
    })
}

#[inline(always)]
fn parse_zadd(mut args: Args<'_>) -> Option<(AddFlags, Entry<'_>)> {
    let flags = AddFlags::take(&mut args).ok()?;
    (!flags.contains(AddFlags::INCR)).then_some((flags, only_entry(args)?))
}

#[inline(always)]
fn parse_zincrby(args: Args<'_>) -> Option<(AddFlags, Entry<'_>)> {
    Some((AddFlags::INCR, only_entry(args)?))
}

/// Requests that `parse` reads and `run` applies. Several have their members' new places found together.
#[inline(always)]
fn upsert_each(
    keys: &mut LockedKeys,
    requests: &[Resolved],
    config: &Config,
    reply: &mut Reply,
    parse: impl Fn(Args) -> Option<(AddFlags, Entry)>,
    run: impl Fn(&mut SortedSet, AddFlags, Sought, f64, Edit) -> Option<usize>,
) -> (usize, u64) {
    const { assert!(BATCH <= Upserts::MOST) };
    if requests.len() < WORTH_OVERLAPPING {
        return edit_each(
            keys,
            requests,
            config,
            reply,
            #[inline(always)]
            |set: &mut SortedSet, edit| {
                let (flags, Entry { score, member }) = parse(edit.args)?;
                run(set, flags, member.with_hint(edit.hint), score, edit)
            },
        );
    }
    let mut flags = ArrayVec::<_, BATCH>::new();
    let mut upserts = Upserts::default();
    for resolved in requests {
        let Some((own, entry)) = parse(resolved.request.after(2)) else {
            break;
        };
        flags.push(own);
        upserts.push(entry, resolved.hint);
    }
    edit_each(
        keys,
        requests,
        config,
        reply,
        #[inline(always)]
        |set: &mut SortedSet, edit| {
            if edit.turn == 0 {
                upserts.plan(set, |turn, old, given| flags[turn].change(old, given));
            }
            let (member, given) = upserts.turn_to(edit.turn, set)?;
            run(set, flags[edit.turn], member, given, edit)
        },
    )
}

pub fn zadd_streak(
    keys: &mut LockedKeys,
    requests: &[Resolved],
    config: &Config,
    reply: &mut Reply,
) -> (usize, u64) {
    upsert_each(keys, requests, config, reply, parse_zadd, add)
}

#[inline(always)]
fn add(
    set: &mut SortedSet,
    flags: AddFlags,
    member: Sought,
    score: f64,
    edit: Edit,
) -> Option<usize> {
    let changes = flags.add(set, member, score, edit.packing);
    edit.reply.integer(flags.reported(changes));
    Some(changes.added + changes.updated)
}

pub fn zincrby_streak(
    keys: &mut LockedKeys,
    requests: &[Resolved],
    config: &Config,
    reply: &mut Reply,
) -> (usize, u64) {
    upsert_each(keys, requests, config, reply, parse_zincrby, increment)
}

#[inline(always)]
fn increment(
    set: &mut SortedSet,
    flags: AddFlags,
    member: Sought,
    amount: f64,
    edit: Edit,
) -> Option<usize> {
    let (score, changes) = flags.increment(set, member, amount, edit.packing);
    edit.reply.double(score.filter(|score| !score.is_nan())?);
    Some(changes)
}
