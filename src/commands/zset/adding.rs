//! Adding members to a sorted set, and changing their scores.

use smallvec::SmallVec;

use super::add_flags::{AddFlags, Changes};
use super::prefetch::{added_member, last_path};
use super::streaks::{ZADD_STREAK, ZINCRBY_STREAK};
use crate::commands::prelude::*;
use crate::types::zset::{Entry, Member, SortedSet};

pub const ROWS: &[Row] = rows! {
    "zadd" -4 [WRITE DENYOOM FAST LENGTHENS] [CHANGE] zadd, prefetch added_member, streak ZADD_STREAK,
        "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]" "Adds members, or changes their scores.";
    "zincrby" 4 [WRITE DENYOOM FAST] [EXCHANGE] zincrby, prefetch last_path, streak ZINCRBY_STREAK,
        "key increment member" "Adds to a member's score.";
};

const ZADD: Event = Event::zset("zadd");

fn zadd(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let flags = AddFlags::take(&mut call.args)?;
    if flags.contains(AddFlags::INCR) {
        ensure(
            call.args.len() == 2,
            "INCR option supports a single increment-element pair",
        )?;
        return increment(call, key, flags);
    }
    let changes = match call.args.len() {
        2 => add_one(call, key, flags)?,
        _ => add_many(call, key, flags)?,
    };
    call.reply.integer(flags.reported(changes));
    Ok(())
}

#[inline(always)]
fn add_one(call: &mut Call, key: Key, flags: AddFlags) -> Outcome<Changes> {
    let score = double(call.word()?)?;
    let member = Member::new(call.word()?).with_hint(call.hint);
    let packing = call.keys.settings.packing;
    let mut changes = Changes::default();
    call.keys
        .edit(key, ZADD, |set: &mut SortedSet| -> Outcome<usize> {
            changes = flags.add(set, member, score, packing);
            Ok(changes.added + changes.updated)
        })?;
    Ok(changes)
}

#[inline(never)]
fn add_many(call: &mut Call, key: Key, flags: AddFlags) -> Outcome<Changes> {
    let mut scores = SmallVec::<[f64; 4]>::new();
    for (score, _) in call.args.pairs() {
        scores.push(double(score)?);
    }
    let entries = scores.iter().zip(call.args.pairs());
    let entries = entries.map(|(&score, (_, member))| Entry {
        score,
        member: Member::new(member),
    });
    let packing = call.keys.settings.packing;
    let mut changes = Changes::default();
    call.keys
        .edit(key, ZADD, |set: &mut SortedSet| -> Outcome<usize> {
            let is_long = entries.len() > packing.zset_entries;
            if is_long && set.view().len() == 0 && !flags.contains(AddFlags::XX) {
                changes = flags.fill(set, entries, packing);
            } else {
                set.expect(entries.len(), packing);
                changes = flags.add_all(set, entries, packing);
            }
            Ok(changes.added + changes.updated)
        })?;
    Ok(changes)
}

fn zincrby(call: &mut Call) -> Outcome {
    let key = call.key()?;
    // Redis reads ZINCRBY as ZADD, so a flag in place of the increment leaves half a pair.
    ensure(
        call.args.get(0).and_then(AddFlags::named).is_none(),
        CommandError::Syntax,
    )?;
    increment(call, key, AddFlags::INCR)
}

#[inline]
fn increment(call: &mut Call, key: Key, flags: AddFlags) -> Outcome {
    let amount = double(call.word()?)?;
    let member = Member::new(call.word()?).with_hint(call.hint);
    let packing = call.keys.settings.packing;
    let mut score = None;
    call.keys.edit(
        key,
        Event::zset("zincr"),
        |set: &mut SortedSet| -> Outcome<usize> {
            let changes;
            (score, changes) = flags.increment(set, member, amount, packing);
            Ok(changes)
        },
    )?;
    ensure(
        !score.is_some_and(f64::is_nan),
        "resulting score is not a number (NaN)",
    )?;
    call.reply.optional_double(score);
    Ok(())
}
