//! Sorted sets, member by member.

use std::collections::HashSet;

use smallvec::SmallVec;

use super::zset_replies::write_entries;
use crate::command::call::{Call, Keyword, double};
use crate::command::error::{CommandError, Outcome, ensure};
use crate::command::row::*;
use crate::keyspace::{Event, Key};
use crate::value::zset::{End, Member};
use crate::value::{Kind, SortedSet};

pub const ROWS: &[Command] = rows! {
    "zadd" -4 [WRITE DENYOOM FAST FETCH_LAST] [CHANGE] zadd,
        "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]" "Adds members, or changes their scores.";
    "zincrby" 4 [WRITE DENYOOM FAST FETCH_LAST] [EXCHANGE] zincrby, "key increment member" "Adds to a member's score.";
    "zrem" -3 [WRITE FAST FETCH_MEMBER] [REMOVE] zrem, "key member [member ...]" "Removes members.";
    "zcard" 2 [READONLY FAST] [PEEK] zcard, "key" "Counts the members.";
    "zscore" 3 [READONLY FAST FETCH_MEMBER] [READ] zscore, "key member" "Returns a member's score.";
    "zmscore" -3 [READONLY FAST] [READ] zmscore, "key member [member ...]" "Returns several members' scores.";
    "zrank" -3 [READONLY FAST FETCH_MEMBER] [READ] |call| rank(call, End::Min),
        "key member [WITHSCORE]" "Returns a member's rank, from the lowest score.";
    "zrevrank" -3 [READONLY FAST FETCH_MEMBER] [READ] |call| rank(call, End::Max),
        "key member [WITHSCORE]" "Returns a member's rank, from the highest score.";
    "zrandmember" -2 [READONLY] [READ] zrandmember, "key [count [WITHSCORES]]" "Returns random members.";
};

/// A negative count allows repeats, so nothing else would bound the reply.
const MAX_RANDOM_MEMBERS: usize = 10_000_000;
const NANOSECONDS_PER_DRAW: usize = 200;

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    struct AddFlags: u8 {
        const NX = 1;
        const XX = 2;
        const GT = 4;
        const LT = 8;
        const CH = 16;
        const INCR = 32;
    }
}

impl AddFlags {
    #[inline]
    fn named(word: &[u8]) -> Option<Self> {
        word.first().filter(|first| first.is_ascii_alphabetic())?;
        Self::from_name(str::from_utf8(&Keyword::new(word)).ok()?)
    }

    /// The member's new score, or `None` if the flags leave it alone.
    #[inline]
    fn decide(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else {
            return (!self.contains(Self::XX)).then_some(given);
        };
        let new = if self.contains(Self::INCR) {
            old + given
        } else {
            given
        };
        let is_refused = self.contains(Self::NX)
            || (self.contains(Self::GT) && new <= old)
            || (self.contains(Self::LT) && new >= old);
        (!is_refused).then_some(new)
    }
}

fn zadd(call: &mut Call) -> Outcome {
    let (key, mut flags) = (call.key()?, AddFlags::empty());
    while let Some(flag) = call.args.get(0).and_then(AddFlags::named) {
        flags |= flag;
        call.args.next();
    }
    ensure(
        !call.args.is_empty() && call.args.len().is_multiple_of(2),
        CommandError::Syntax,
    )?;
    if !flags.is_empty() {
        ensure(
            !flags.contains(AddFlags::NX | AddFlags::XX),
            "XX and NX options at the same time are not compatible",
        )?;
        let exclusive = flags & (AddFlags::NX | AddFlags::GT | AddFlags::LT);
        ensure(
            exclusive.bits().count_ones() <= 1,
            "GT, LT, and/or NX options at the same time are not compatible",
        )?;
    }
    if flags.contains(AddFlags::INCR) {
        ensure(
            call.args.len() == 2,
            "INCR option supports a single increment-element pair",
        )?;
        return increment(call, key, flags);
    }
    let mut scores = SmallVec::<[f64; 4]>::new();
    for (score, _) in call.args.pairs() {
        scores.push(double(score)?);
    }
    let (mut added, mut updated) = (0, 0);
    call.db.edit(
        key,
        Event::zset("zadd"),
        |set: &mut SortedSet| -> Outcome<usize> {
            for (&score, (_, member)) in scores.iter().zip(call.args.pairs()) {
                set.upsert(Member::new(member), |old| {
                    let new = flags.decide(old, score).filter(|&new| old != Some(new))?;
                    *if old.is_some() {
                        &mut updated
                    } else {
                        &mut added
                    } += 1;
                    Some(new)
                });
            }
            Ok(added + updated)
        },
    )?;
    call.reply.integer(if flags.contains(AddFlags::CH) {
        added + updated
    } else {
        added
    });
    Ok(())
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
    let (amount, member) = (double(call.word()?)?, Member::new(call.word()?));
    let mut score = None;
    call.db.edit(
        key,
        Event::zset("zincr"),
        |set: &mut SortedSet| -> Outcome<usize> {
            let mut stored = None;
            set.upsert(member, |old| {
                score = flags.decide(old, amount);
                stored = score.filter(|&new| !new.is_nan() && old != Some(new));
                stored
            });
            Ok(stored.is_some().into())
        },
    )?;
    ensure(
        !score.is_some_and(f64::is_nan),
        "resulting score is not a number (NaN)",
    )?;
    call.reply.optional_double(score);
    Ok(())
}

fn zrem(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let removed = call.db.edit(
        key,
        Event::zset("zrem"),
        |set: &mut SortedSet| -> Outcome<usize> {
            Ok(call
                .args
                .filter(|member| set.remove(Member::new(member)))
                .count())
        },
    )?;
    call.reply.integer(removed);
    Ok(())
}

fn zcard(call: &mut Call) -> Outcome {
    let key = call.key()?;
    call.reply
        .integer(call.db.get::<SortedSet>(key)?.map_or(0, SortedSet::len));
    Ok(())
}

fn zscore(call: &mut Call) -> Outcome {
    let (key, member) = (call.key()?, Member::new(call.word()?));
    call.reply.optional_double(
        call.db
            .get::<SortedSet>(key)?
            .and_then(|set| set.score(member)),
    );
    Ok(())
}

fn zmscore(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let set = call.db.get::<SortedSet>(key)?;
    call.reply.array(call.args.len());
    call.args.for_each(|member| {
        call.reply
            .optional_double(set.and_then(|set| set.score(Member::new(member))))
    });
    Ok(())
}

#[inline]
fn rank(call: &mut Call, from: End) -> Outcome {
    let (key, member) = (call.key()?, Member::new(call.word()?));
    ensure(call.args.len() <= 1, call.arity_error())?;
    let with_score = call.accept("WITHSCORE");
    call.end()?;
    let found = call.db.get::<SortedSet>(key)?.and_then(|set| {
        let (rank, score) = set.rank(member)?;
        Some((
            if from == End::Min {
                rank
            } else {
                set.len() - 1 - rank
            },
            score,
        ))
    });
    match (found, with_score) {
        (Some((rank, _)), false) => call.reply.integer(rank),
        (Some((rank, score)), true) => {
            call.reply.array(2);
            call.reply.integer(rank);
            call.reply.double(score);
        }
        (None, false) => call.reply.null(),
        (None, true) => call.reply.null_array(),
    }
    Ok(())
}

fn zrandmember(call: &mut Call) -> Outcome {
    let key = call.key()?;
    if call.args.is_empty() {
        let member = call
            .db
            .get::<SortedSet>(key)?
            .map(|set| set.at(fastrand::usize(..set.len())).member.to_vec());
        call.reply.optional_bulk(member);
        return Ok(());
    }
    let count = call.integer()?;
    ensure(
        count != i64::MIN,
        "value is out of range, value must between -9223372036854775807 and 9223372036854775807",
    )?;
    let with_scores = call.accept("WITHSCORES");
    call.end()?;
    ensure(
        !with_scores || count.abs() <= i64::MAX / 2,
        "value is out of range",
    )?;
    let Some(value) = call.db.lookup(key).map(|item| item.value.clone()) else {
        call.reply.array(0);
        return Ok(());
    };
    let (set, longest) = (SortedSet::of(&value)?, call.longest_string());
    let draws = if count < 0 {
        count.unsigned_abs() as usize
    } else {
        set.len().min(count as usize)
    };
    ensure(
        count >= 0 || draws <= MAX_RANDOM_MEMBERS,
        "value is out of range, a negative count may not be below -10000000",
    )?;
    call.db.compute(draws * NANOSECONDS_PER_DRAW, || {
        let ranks = if count < 0 {
            (0..draws).map(|_| fastrand::usize(..set.len())).collect()
        } else {
            distinct_ranks(set.len(), draws)
        };
        let bytes = || {
            ranks
                .iter()
                .map(|&rank| set.at(rank).member.text_len())
                .sum::<usize>()
        };
        ensure(
            count >= 0 || bytes() <= longest,
            "value is out of range, the reply would exceed proto-max-bulk-len",
        )?;
        write_entries(
            call.reply,
            ranks.into_iter().map(|rank| set.at(rank)),
            with_scores,
        );
        Ok(())
    })
}

/// Floyd's sampling. Asking for every member gives them from the top down, as in Redis.
fn distinct_ranks(len: usize, count: usize) -> Vec<usize> {
    if count == len {
        return (0..len).rev().collect();
    }
    let mut ranks = HashSet::with_capacity(count);
    for highest in len - count..len {
        if !ranks.insert(fastrand::usize(..=highest)) {
            ranks.insert(highest);
        }
    }
    ranks.into_iter().collect()
}
