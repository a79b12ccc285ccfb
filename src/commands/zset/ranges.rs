//! Sorted sets by range. Every range becomes a range of ranks.

use std::ops::Range;

use super::prefetch::{falling_ranks, lowest_member, rising_ranks};
use super::replies::{NANOSECONDS_PER_ENTRY, write_range};
use crate::commands::prelude::*;
use crate::text::{parse_integer, parse_range_double};
use crate::types::zset::{
    Cut, End, Entry, LexCut, Member, RangeProbe, SHORT_RANGE, ScoreCut, SortedSet, SortedSetRef,
};

pub const ROWS: &[Row] = rows! {
    "zrange" -4 [READONLY] [READ] |call| list(call, None), prefetch rising_ranks,
        glance |approach, _, reply| glance_at_page(approach, End::Min, reply),
        "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]" "Lists members by rank, score or name.";
    "zrevrange" -4 [READONLY] [READ] |call| list(call, Some((By::Rank, End::Max))), prefetch falling_ranks,
        glance |approach, _, reply| glance_at_page(approach, End::Max, reply),
        "key start stop [WITHSCORES]" "Lists members by rank, from the highest score.";
    "zrangebyscore" -4 [READONLY] [READ] |call| list(call, Some((By::Score, End::Min))),
        "key min max [WITHSCORES] [LIMIT offset count]" "Lists members by score, rising.";
    "zrevrangebyscore" -4 [READONLY] [READ] |call| list(call, Some((By::Score, End::Max))),
        "key max min [WITHSCORES] [LIMIT offset count]" "Lists members by score, falling.";
    "zrangebylex" -4 [READONLY] [READ] |call| list(call, Some((By::Name, End::Min))),
        "key min max [LIMIT offset count]" "Lists members by name, rising.";
    "zrevrangebylex" -4 [READONLY] [READ] |call| list(call, Some((By::Name, End::Max))),
        "key max min [LIMIT offset count]" "Lists members by name, falling.";
    "zafter" -5 [READONLY] [READ] zafter, "key score member count [REV] [WITHSCORES]"
        "Tallybit only. Lists up to `count` members that come after a score and a member, which need not exist.";
    "zrangestore" -5 [WRITE DENYOOM] [REPLACE, key(2, rights!(RO ACCESS))] zrangestore,
        "destination source min max [BYSCORE | BYLEX] [REV] [LIMIT offset count]" "Stores a range as a new sorted set.";
    "zcount" 4 [READONLY FAST] [READ] |call| count(call, By::Score), "key min max" "Counts the members in a range of scores.";
    "zlexcount" 4 [READONLY FAST] [READ] |call| count(call, By::Name), "key min max" "Counts the members in a range of names.";
    "zremrangebyrank" 4 [WRITE] [REMOVE] |call| remove(call, By::Rank), prefetch lowest_member,
        "key start stop" "Removes a range of ranks.";
    "zremrangebyscore" 4 [WRITE] [REMOVE] |call| remove(call, By::Score), prefetch lowest_member,
        "key min max" "Removes a range of scores.";
    "zremrangebylex" 4 [WRITE] [REMOVE] |call| remove(call, By::Name), "key min max" "Removes a range of names.";
};

/// Fewer entries are written under the lock, which spares cloning the set.
const LONG_LIST: usize = 10_000;
const NANOSECONDS_TO_BUILD: usize = 60;

#[derive(Clone, Copy, PartialEq)]
enum By {
    Rank,
    Score,
    Name,
}

enum Bounds<'a> {
    /// Inclusive positions from one end. Negative ones count from the other.
    Positions(i64, i64),
    Scores([ScoreCut; 2]),
    Names([LexCut<'a>; 2]),
}

/// The bounds of a range of scores, each inclusive unless it starts with `(`.
#[inline]
pub fn parse_scores(low: &[u8], high: &[u8]) -> Outcome<[ScoreCut; 2]> {
    let cut = |word: &[u8], is_low: bool| -> Outcome<ScoreCut> {
        let exclusive = word.strip_prefix(b"(");
        let score =
            parse_range_double(exclusive.unwrap_or(word)).ok_or("min or max is not a float")?;
        Ok(if exclusive.is_some() == is_low {
            ScoreCut::After(score)
        } else {
            ScoreCut::Before(score)
        })
    };
    Ok([cut(low, true)?, cut(high, false)?])
}

impl<'a> Bounds<'a> {
    #[inline]
    fn parse(by: By, low: &'a [u8], high: &'a [u8]) -> Outcome<Self> {
        let name = |word: &'a [u8], is_low: bool| match word {
            b"-" => Ok(LexCut::Start),
            b"+" => Ok(LexCut::End),
            [mark @ (b'(' | b'['), name @ ..] if (*mark == b'(') == is_low => {
                Ok(LexCut::After(Member::new(name)))
            }
            [b'(' | b'[', name @ ..] => Ok(LexCut::Before(Member::new(name))),
            _ => Err("min or max not valid string range item"),
        };
        Ok(match by {
            By::Rank => Self::Positions(integer(low)?, integer(high)?),
            By::Score => Self::Scores(parse_scores(low, high)?),
            By::Name => Self::Names([name(low, true)?, name(high, false)?]),
        })
    }

    #[inline]
    fn ranks(&self, set: SortedSetRef, from: End) -> Range<usize> {
        match self {
            &Self::Positions(first, last) => {
                let place = |position: i64| {
                    if position < 0 {
                        position + set.len() as i64
                    } else {
                        position
                    }
                };
                let start = place(first).max(0);
                from.ranks(
                    start as usize..place(last).saturating_add(1).max(start) as usize,
                    0..set.len(),
                )
            }
            Self::Scores(cuts) => set.ranks_between(cuts),
            Self::Names(
                [
                    LexCut::Before(low) | LexCut::After(low),
                    LexCut::Before(high) | LexCut::After(high),
                ],
            ) if low > high => 0..0,
            Self::Names(cuts) => set.ranks_between(cuts),
        }
    }
}

struct Query<'a> {
    key: Key<'a>,
    bounds: Bounds<'a>,
    from: End,
    /// `LIMIT`, as positions from that end.
    window: Range<usize>,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// `fixed` is the kind and direction of a command that has no options for them.
    #[inline]
    fn parse(call: &mut Call<'a, '_>, fixed: Option<(By, End)>) -> Outcome<Self> {
        let key = call.key()?;
        let mut first = call.word()?;
        let mut last = call.word()?;
        let (mut by, mut from) = fixed.unzip();
        let mut with_scores = false;
        let mut offset = 0;
        let mut count = -1;
        while let Some(keyword) = call.keyword() {
            match &*keyword {
                b"WITHSCORES" if call.command.is(Flags::READONLY) => with_scores = true,
                b"LIMIT" if call.args.len() >= 2 => {
                    (offset, count) = (call.integer()?, call.integer()?)
                }
                b"REV" if from.is_none() => from = Some(End::Max),
                b"BYSCORE" if by.is_none() => by = Some(By::Score),
                b"BYLEX" if by.is_none() => by = Some(By::Name),
                _ => return Err(CommandError::Syntax.into()),
            }
        }
        let by = by.unwrap_or(By::Rank);
        let from = from.unwrap_or(End::Min);
        ensure(
            count == -1 || by != By::Rank,
            "syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
        )?;
        ensure(
            !with_scores || by != By::Name,
            "syntax error, WITHSCORES not supported in combination with BYLEX",
        )?;
        if from == End::Max && by != By::Rank {
            (first, last) = (last, first);
        }
        let [start, len] = [if by == By::Rank { 0 } else { offset }, count]
            .map(|number| usize::try_from(number).unwrap_or(usize::MAX));
        Ok(Self {
            key,
            bounds: Bounds::parse(by, first, last)?,
            from,
            window: start..start.saturating_add(len),
            with_scores,
        })
    }

    #[inline]
    fn ranks(&self, set: SortedSetRef) -> Range<usize> {
        self.from
            .ranks(self.window.clone(), self.bounds.ranks(set, self.from))
    }
}

fn list(call: &mut Call, fixed: Option<(By, End)>) -> Outcome {
    let query = Query::parse(call, fixed)?;
    answer_range(call, query.key, query.from, query.with_scores, |set| {
        query.ranks(set)
    })
}

/// Takes a short range of ranks.
#[inline(always)]
fn glance_at_page(approach: &Approach, from: End, reply: &mut Reply) -> Option<()> {
    let with_scores = approach.ends_with_option(4, b"WITHSCORES")?;
    let set = approach.get_or_empty::<SortedSet>()?;
    let entries = match RangeProbe(approach.state).entries(set, from) {
        Some(entries) => entries,
        None => {
            let position = |index| parse_integer(approach.request.get(index)?);
            let ranks = Bounds::Positions(position(2)?, position(3)?).ranks(set, from);
            (ranks.len() <= SHORT_RANGE).then(|| set.range(ranks, from))?
        }
    };
    write_range(reply, entries, with_scores);
    Some(())
}

#[inline(always)]
fn answer_range(
    call: &mut Call,
    key: Key,
    from: End,
    with_scores: bool,
    ranks: impl FnOnce(SortedSetRef) -> Range<usize>,
) -> Outcome {
    let Some(item) = call.keys.lookup(key) else {
        call.reply.array(0);
        return Ok(());
    };
    let set = SortedSet::of(item.value())?;
    let ranks = ranks(set);
    if ranks.len() < LONG_LIST {
        write_range(
            call.reply,
            set.range_with_hint(ranks, from, call.hint),
            with_scores,
        );
        return Ok(());
    }
    let set = SortedSet::try_from(item.to_value())?;
    call.keys.compute(ranks.len() * NANOSECONDS_PER_ENTRY, || {
        write_range(call.reply, set.view().range(ranks, from), with_scores)
    })?;
    Ok(())
}

/// The point just before an entry.
struct Before<'a>(Entry<'a>);

impl Cut for Before<'_> {
    fn follows<'a>(&self, score: f64, member: impl FnOnce() -> Member<'a>) -> bool {
        if score == self.0.score {
            member() < self.0.member
        } else {
            score < self.0.score
        }
    }

    fn member_among(&self, score: f64) -> Option<Member<'_>> {
        self.0.member_among(score)
    }

    fn score(&self) -> Option<f64> {
        Some(self.0.score)
    }
}

fn zafter(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let last = Entry {
        score: double(call.word()?)?,
        member: Member::new(call.word()?),
    };
    let count = usize::try_from(call.integer()?).map_err(|_| "count should not be negative")?;
    let mut from = End::Min;
    let mut with_scores = false;
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"REV" => from = End::Max,
            b"WITHSCORES" => with_scores = true,
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    answer_range(call, key, from, with_scores, |set| {
        let rest = match from {
            End::Min => set.count_before(&last)..set.len(),
            End::Max => 0..set.count_before(&Before(last)),
        };
        from.ranks(0..count, rest)
    })
}

fn zrangestore(call: &mut Call) -> Outcome {
    let destination = call.key()?;
    let query = Query::parse(call, None)?;
    let set = call
        .keys
        .get_cloned::<SortedSet>(query.key)?
        .unwrap_or_default();
    let ranks = query.ranks(set.view());
    let packing = call.keys.settings.packing;
    // Only with ranks does Redis know the length beforehand, and so start with the large form.
    let starts_large =
        matches!(query.bounds, Bounds::Positions(..)) && ranks.len() > packing.zset_entries;
    let result = call.keys.compute(ranks.len() * NANOSECONDS_TO_BUILD, || {
        if starts_large {
            SortedSet::from_sorted_iter(set.view().range(ranks, End::Min), packing)
        } else {
            SortedSet::from_range_in_turn(set.view(), ranks, query.from, packing)
        }
    })?;
    call.reply.integer(result.view().len());
    call.keys
        .store(destination, result.into(), Event::zset("zrangestore"));
    Ok(())
}

fn count(call: &mut Call, by: By) -> Outcome {
    let key = call.key()?;
    let bounds = Bounds::parse(by, call.word()?, call.word()?)?;
    call.reply.integer(
        call.keys
            .get::<SortedSet>(key)?
            .map_or(0, |set| bounds.ranks(set, End::Min).len()),
    );
    Ok(())
}

fn remove(call: &mut Call, by: By) -> Outcome {
    let key = call.key()?;
    let bounds = Bounds::parse(by, call.word()?, call.word()?)?;
    let removed = call.keys.edit(
        key,
        Event::zset(call.command.name),
        |set: &mut SortedSet| -> Outcome<usize> {
            let ranks = bounds.ranks(set.view(), End::Min);
            set.remove_ranks(ranks.clone());
            Ok(ranks.len())
        },
    )?;
    call.reply.integer(removed);
    Ok(())
}
