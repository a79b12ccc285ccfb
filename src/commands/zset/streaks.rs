//! Pipelines of `ZADD` or `ZINCRBY` with one member each.

use arrayvec::ArrayVec;

use super::add_flags::AddFlags;
use crate::commands::prelude::*;
use crate::dispatch::approach::PIECE;
use crate::dispatch::spec::{Resolved, Streak};
use crate::keyspace::LockedKeys;
use crate::memory::WORTH_OVERLAPPING;
use crate::text::parse_double;
use crate::types::zset::{Entry, Member, SortedSet, Sought, Upserts};

pub const ZADD_STREAK: Streak = streak::<false>;
pub const ZINCRBY_STREAK: Streak = streak::<true>;

/// A request's flags, its score and its member, if that is short and there is no other.
#[inline(always)]
fn parse<const IS_ZINCRBY: bool>(mut args: Args<'_>) -> Option<(AddFlags, Entry<'_>)> {
    let flags = match IS_ZINCRBY {
        true => AddFlags::INCR,
        false => AddFlags::take(&mut args).ok()?,
    };
    let (score, member) = (args.get(0)?, args.get(1)?);
    if args.len() > 2
        || member.len() > QUICK_TO_COPY
        || flags.contains(AddFlags::INCR) != IS_ZINCRBY
    {
        return None;
    }
    let entry = Entry {
        score: parse_double(score)?,
        member: Member::new(member),
    };
    Some((flags, entry))
}

#[inline(always)]
fn upsert<const IS_ZINCRBY: bool>(
    set: &mut SortedSet,
    flags: AddFlags,
    member: Sought,
    given: f64,
    edit: Edit,
) -> Option<usize> {
    if IS_ZINCRBY {
        let (score, changes) = AddFlags::INCR.increment(set, member, given, edit.packing);
        edit.reply.double(score.filter(|score| !score.is_nan())?);
        return Some(changes);
    }
    let changes = flags.add(set, member, given, edit.packing);
    edit.reply.integer(flags.reported(changes));
    Some(changes.added + changes.updated)
}

fn streak<const IS_ZINCRBY: bool>(
    keys: &mut LockedKeys,
    requests: &[Resolved],
    config: &Config,
    reply: &mut Reply,
) -> (usize, u64) {
    if requests.len() >= WORTH_OVERLAPPING {
        return planned_streak::<IS_ZINCRBY>(keys, requests, config, reply);
    }
    edit_each(
        keys,
        requests,
        config,
        reply,
        #[inline(always)]
        |set: &mut SortedSet, edit| {
            let (flags, Entry { score, member }) = parse::<IS_ZINCRBY>(edit.args)?;
            upsert::<IS_ZINCRBY>(set, flags, member.with_hint(edit.hint), score, edit)
        },
    )
}

/// Reads all the requests first, so that their members' new places can be found together.
#[inline(never)]
fn planned_streak<const IS_ZINCRBY: bool>(
    keys: &mut LockedKeys,
    requests: &[Resolved],
    config: &Config,
    reply: &mut Reply,
) -> (usize, u64) {
    const { assert!(PIECE <= Upserts::MOST) };
    let mut flags = ArrayVec::<_, PIECE>::new();
    let mut upserts = Upserts::default();
    for resolved in requests {
        let Some((own, entry)) = parse::<IS_ZINCRBY>(resolved.request.after(2)) else {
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
            upsert::<IS_ZINCRBY>(set, flags[edit.turn], member, given, edit)
        },
    )
}
