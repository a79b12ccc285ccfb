//! Sorted sets, member by member.

use foldhash::{HashSet, HashSetExt};

use super::prefetch::{first_member, first_path, first_rank};
use super::replies::write_entries;
use crate::commands::elements::Draw;
use crate::commands::prelude::*;
use crate::commands::scanning::scan_value;
use crate::types::zset::{End, Member, MemberText, SortedSet, SortedSetRef, Sought};

pub const ROWS: &[Row] = rows! {
    "zrem" -3 [WRITE FAST] [REMOVE] zrem, prefetch first_path,
        "key member [member ...]" "Removes members.";
    "zcard" 2 [READONLY FAST] [PEEK] zcard, glance glance_at_len, "key" "Counts the members.";
    "zscore" 3 [READONLY FAST] [READ] zscore, prefetch first_member, glance glance_at_score,
        "key member" "Returns a member's score.";
    "zmscore" -3 [READONLY FAST] [READ] zmscore, "key member [member ...]" "Returns several members' scores.";
    "zrank" -3 [READONLY FAST] [READ] |call| rank(call, End::Min), prefetch first_rank,
        glance |approach, _, reply| glance_at_rank(approach, End::Min, reply),
        "key member [WITHSCORE]" "Returns a member's rank, from the lowest score.";
    "zrevrank" -3 [READONLY FAST] [READ] |call| rank(call, End::Max), prefetch first_rank,
        glance |approach, _, reply| glance_at_rank(approach, End::Max, reply),
        "key member [WITHSCORE]" "Returns a member's rank, from the highest score.";
    "zrandmember" -2 [READONLY] [READ] zrandmember, "key [count [WITHSCORES]]" "Returns random members.";
    "zscan" -3 [READONLY] [READ] zscan,
        "key cursor [MATCH pattern] [COUNT count]" "Lists members and scores, a few at a time.";
};

fn zrem(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let removed = call.keys.edit(
        key,
        Event::zset("zrem"),
        |set: &mut SortedSet| -> Outcome<usize> {
            set.view().prefetch_all(call.args);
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
    call.reply.integer(
        call.keys
            .get::<SortedSet>(key)?
            .map_or(0, SortedSetRef::len),
    );
    Ok(())
}

#[inline(always)]
fn glance_at_len(approach: &Approach, _: &Config, reply: &mut Reply) -> Option<()> {
    reply.integer(approach.get_or_empty::<SortedSet>()?.len());
    Some(())
}

fn zscore(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let member = Member::new(call.word()?).with_hint(call.hint);
    call.reply.optional_double(
        call.keys
            .get::<SortedSet>(key)?
            .and_then(|set| set.score(member)),
    );
    Ok(())
}

#[inline(always)]
fn glance_at_score(approach: &Approach, _: &Config, reply: &mut Reply) -> Option<()> {
    let member = Member::new(approach.request.get(2)?).with_hint(approach.state);
    reply.optional_double(approach.get_or_empty::<SortedSet>()?.score(member));
    Some(())
}

fn zmscore(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let set = call.keys.get::<SortedSet>(key)?.unwrap_or_default();
    set.prefetch_all(call.args);
    call.reply.array(call.args.len());
    for member in call.args {
        call.reply.optional_double(set.score(Member::new(member)));
    }
    Ok(())
}

/// A member's rank from one end, and its score.
#[inline(always)]
fn rank_from(from: End, set: SortedSetRef, member: Sought) -> Option<(usize, f64)> {
    let (rank, score) = set.rank(member)?;
    match from {
        End::Min => Some((rank, score)),
        End::Max => Some((set.len() - 1 - rank, score)),
    }
}

#[inline(always)]
fn write_rank(reply: &mut Reply, found: Option<(usize, f64)>, with_score: bool) {
    match (found, with_score) {
        (Some((rank, _)), false) => reply.integer(rank),
        (Some((rank, score)), true) => {
            reply.array(2);
            reply.integer(rank);
            reply.double(score);
        }
        (None, false) => reply.null(),
        (None, true) => reply.null_array(),
    }
}

#[inline]
fn rank(call: &mut Call, from: End) -> Outcome {
    let key = call.key()?;
    let member = Member::new(call.word()?).with_hint(call.hint);
    ensure(call.args.len() <= 1, call.arity_error())?;
    let with_score = call.accept("WITHSCORE");
    call.end()?;
    let set = call.keys.get::<SortedSet>(key)?;
    let found = set.and_then(|set| rank_from(from, set, member));
    write_rank(call.reply, found, with_score);
    Ok(())
}

#[inline(always)]
fn glance_at_rank(approach: &Approach, from: End, reply: &mut Reply) -> Option<()> {
    let with_score = approach.ends_with_option(3, b"WITHSCORE")?;
    let member = Member::new(approach.request.get(2)?).with_hint(approach.state);
    let found = rank_from(from, approach.get_or_empty::<SortedSet>()?, member);
    write_rank(reply, found, with_score);
    Some(())
}

fn zrandmember(call: &mut Call) -> Outcome {
    let key = call.key()?;
    if call.args.is_empty() {
        let member = call
            .keys
            .get::<SortedSet>(key)?
            .map(|set| set.at(fastrand::usize(..set.len())).member.to_vec());
        call.reply.optional_bulk(member);
        return Ok(());
    }
    let count = call.negatable_integer()?;
    let with_scores = call.accept("WITHSCORES");
    call.end()?;
    ensure(
        !with_scores || count.abs() <= i64::MAX / 2,
        "value is out of range",
    )?;
    let Some(set) = call.keys.get_cloned::<SortedSet>(key)? else {
        call.reply.array(0);
        return Ok(());
    };
    let set = set.view();
    let draw = Draw::new(call, count, set.len())?;
    let Draw {
        count: draws,
        longest,
        ..
    } = draw;
    call.keys.compute(draw.nanoseconds(), || {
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
    })?
}

fn zscan(call: &mut Call) -> Outcome {
    scan_value::<SortedSet>(call, |set, cursor, options, page| {
        let next = set.scan(cursor as u32, options.count, |entry| {
            page.push_pair(entry.member.text(&mut MemberText::default()), |words| {
                words.double(entry.score)
            })
        });
        next.unwrap_or(0).into()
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
