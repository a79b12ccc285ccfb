//! Sorted sets, member by member.

use foldhash::{HashSet, HashSetExt};

use bitflags::{Flag, Flags as _};
use smallvec::SmallVec;

use super::prefetch::{added_member, first_member, first_path, last_path};
use super::replies::write_entries;
use crate::commands::elements::Draw;
use crate::commands::prelude::*;
use crate::commands::scanning::scan_value;
use crate::config::Packing;
use crate::types::zset::{End, Entry, Member, MemberText, SortedSet, SortedSetRef};

pub const ROWS: &[Row] = rows! {
    "zadd" -4 [WRITE DENYOOM FAST LENGTHENS] [CHANGE] zadd, prefetch added_member,
        "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]" "Adds members, or changes their scores.";
    "zincrby" 4 [WRITE DENYOOM FAST] [EXCHANGE] zincrby, prefetch last_path,
        "key increment member" "Adds to a member's score.";
    "zrem" -3 [WRITE FAST] [REMOVE] zrem, prefetch first_path,
        "key member [member ...]" "Removes members.";
    "zcard" 2 [READONLY FAST] [PEEK] zcard, "key" "Counts the members.";
    "zscore" 3 [READONLY FAST] [READ] zscore, prefetch first_member,
        "key member" "Returns a member's score.";
    "zmscore" -3 [READONLY FAST] [READ] zmscore, "key member [member ...]" "Returns several members' scores.";
    "zrank" -3 [READONLY FAST] [READ] |call| rank(call, End::Min), prefetch first_path,
        "key member [WITHSCORE]" "Returns a member's rank, from the lowest score.";
    "zrevrank" -3 [READONLY FAST] [READ] |call| rank(call, End::Max), prefetch first_path,
        "key member [WITHSCORE]" "Returns a member's rank, from the highest score.";
    "zrandmember" -2 [READONLY] [READ] zrandmember, "key [count [WITHSCORES]]" "Returns random members.";
    "zscan" -3 [READONLY] [READ] zscan,
        "key cursor [MATCH pattern] [COUNT count]" "Lists members and scores, a few at a time.";
};

const ZADD: Event = Event::zset("zadd");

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

#[derive(Clone, Copy, Default)]
struct Changes {
    added: usize,
    updated: usize,
}

impl AddFlags {
    #[inline]
    fn named(word: &[u8]) -> Option<Self> {
        if !word.first()?.is_ascii_alphabetic() {
            return None;
        }
        let is_named = |flag: &&Flag<Self>| word.eq_ignore_ascii_case(flag.name().as_bytes());
        Self::FLAGS.iter().find(is_named).map(|flag| *flag.value())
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

    /// `hint` is for every member.
    #[inline(always)]
    fn add_all<'a>(
        self,
        set: &mut SortedSet,
        entries: impl Iterator<Item = Entry<'a>>,
        hint: u64,
        packing: Packing,
    ) -> Changes {
        let mut changes = Changes::default();
        for Entry { score, member } in entries {
            set.upsert(member.with_hint(hint), packing, |old| {
                let new = self.decide(old, score).filter(|&new| old != Some(new))?;
                if old.is_some() {
                    changes.updated += 1;
                } else {
                    changes.added += 1;
                }
                Some(new)
            });
        }
        changes
    }

    /// The same for an empty set and many entries, which are quicker to sort than to insert.
    #[cold]
    fn fill<'a>(
        self,
        set: &mut SortedSet,
        entries: impl ExactSizeIterator<Item = Entry<'a>>,
        packing: Packing,
    ) -> Changes {
        let repeats;
        (*set, repeats) = SortedSet::from_unsorted(entries);
        let Changes { updated, .. } = self.add_all(set, repeats.into_iter(), 0, packing);
        Changes {
            added: set.view().len(),
            updated,
        }
    }
}

fn zadd(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let mut flags = AddFlags::empty();
    while let Some(flag) = call.args.get(0).and_then(AddFlags::named) {
        flags |= flag;
        call.args.next();
    }
    if call.args.is_empty() || !call.args.len().is_multiple_of(2) {
        return Err(CommandError::Syntax.into());
    }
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
    let Changes { added, updated } = match call.args.len() {
        2 => add_one(call, key, flags)?,
        _ => add_many(call, key, flags)?,
    };
    call.reply.integer(if flags.contains(AddFlags::CH) {
        added + updated
    } else {
        added
    });
    Ok(())
}

#[inline(always)]
fn add_one(call: &mut Call, key: Key, flags: AddFlags) -> Outcome<Changes> {
    let entry = Entry {
        score: double(call.word()?)?,
        member: Member::new(call.word()?),
    };
    let (hint, packing) = (call.hint, call.keys.settings.packing);
    let mut changes = Changes::default();
    call.keys
        .edit(key, ZADD, |set: &mut SortedSet| -> Outcome<usize> {
            set.expect(1, packing);
            changes = flags.add_all(set, std::iter::once(entry), hint, packing);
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
                changes = flags.add_all(set, entries, 0, packing);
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
            let mut stored = None;
            set.upsert(member, packing, |old| {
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

#[inline]
fn rank(call: &mut Call, from: End) -> Outcome {
    let key = call.key()?;
    let member = Member::new(call.word()?).with_hint(call.hint);
    ensure(call.args.len() <= 1, call.arity_error())?;
    let with_score = call.accept("WITHSCORE");
    call.end()?;
    let found = call.keys.get::<SortedSet>(key)?.and_then(|set| {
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
