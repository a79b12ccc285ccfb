//! Adding members to a sorted set, and changing their scores.

use bitflags::{Flag, Flags as _};
use smallvec::SmallVec;

use super::prefetch::{added_member, last_path};
use crate::commands::prelude::*;
use crate::config::Packing;
use crate::text::parse_double;
use crate::types::zset::{Entry, Member, SortedSet, Sought};

pub const ROWS: &[Row] = rows! {
    "zadd" -4 [WRITE DENYOOM FAST LENGTHENS] [CHANGE] zadd, prefetch added_member,
        streak |keys, requests, config, reply| edit_each(keys, requests, config, reply, zadd_in_streak),
        "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]" "Adds members, or changes their scores.";
    "zincrby" 4 [WRITE DENYOOM FAST] [EXCHANGE] zincrby, prefetch last_path,
        streak |keys, requests, config, reply| edit_each(keys, requests, config, reply, zincrby_in_streak),
        "key increment member" "Adds to a member's score.";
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

    /// Takes the flags, and checks that pairs follow them.
    #[inline(always)]
    fn take(args: &mut Args) -> Outcome<Self> {
        let mut flags = Self::empty();
        while let Some(flag) = args.get(0).and_then(Self::named) {
            flags |= flag;
            args.next();
        }
        if args.len() < 2 || !args.len().is_multiple_of(2) {
            return Err(CommandError::Syntax.into());
        }
        if !flags.is_empty() {
            ensure(
                !flags.contains(Self::NX | Self::XX),
                "XX and NX options at the same time are not compatible",
            )?;
            let exclusive = flags & (Self::NX | Self::GT | Self::LT);
            ensure(
                exclusive.bits().count_ones() <= 1,
                "GT, LT, and/or NX options at the same time are not compatible",
            )?;
        }
        Ok(flags)
    }

    /// The number that `ZADD` replies with.
    #[inline(always)]
    fn reported(self, Changes { added, updated }: Changes) -> usize {
        if self.contains(Self::CH) {
            added + updated
        } else {
            added
        }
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

    /// The same, unless the member has that score already. Counts the change.
    #[inline(always)]
    fn change(self, old: Option<f64>, given: f64, changes: &mut Changes) -> Option<f64> {
        let new = self.decide(old, given).filter(|&new| old != Some(new))?;
        if old.is_some() {
            changes.updated += 1;
        } else {
            changes.added += 1;
        }
        Some(new)
    }

    #[inline(always)]
    fn add_all<'a>(
        self,
        set: &mut SortedSet,
        entries: impl Iterator<Item = Entry<'a>>,
        packing: Packing,
    ) -> Changes {
        let mut changes = Changes::default();
        set.upsert_all(entries, packing, |old, given| {
            self.change(old, given, &mut changes)
        });
        changes
    }

    /// The same for a request's only entry.
    #[inline(always)]
    fn add(self, set: &mut SortedSet, entry: Entry, hint: u64, packing: Packing) -> Changes {
        set.expect(1, packing);
        let mut changes = Changes::default();
        set.upsert(entry.member.with_hint(hint), packing, |old| {
            self.change(old, entry.score, &mut changes)
        });
        changes
    }

    /// Returns the new score unless the flags refuse it, and the number of changes. A NaN is not stored.
    #[inline(always)]
    fn increment(
        self,
        set: &mut SortedSet,
        member: Sought,
        amount: f64,
        packing: Packing,
    ) -> (Option<f64>, usize) {
        let (mut score, mut stored) = (None, None);
        set.upsert(member, packing, |old| {
            score = self.decide(old, amount);
            stored = score.filter(|&new| !new.is_nan() && old != Some(new));
            stored
        });
        (score, stored.is_some().into())
    }

    /// The same as [`Self::add_all`] for an empty set and many entries, which are quicker to sort than to insert.
    #[cold]
    fn fill<'a>(
        self,
        set: &mut SortedSet,
        entries: impl ExactSizeIterator<Item = Entry<'a>>,
        packing: Packing,
    ) -> Changes {
        let repeats;
        (*set, repeats) = SortedSet::from_unsorted(entries);
        let Changes { updated, .. } = self.add_all(set, repeats.into_iter(), packing);
        Changes {
            added: set.view().len(),
            updated,
        }
    }
}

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
fn zadd_in_streak(set: &mut SortedSet, mut edit: Edit) -> Option<usize> {
    let flags = AddFlags::take(&mut edit.args).ok()?;
    let entry = only_entry(edit.args).filter(|_| !flags.contains(AddFlags::INCR))?;
    let changes = flags.add(set, entry, edit.hint, edit.packing);
    edit.reply.integer(flags.reported(changes));
    Some(changes.added + changes.updated)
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
            changes = flags.add(set, entry, hint, packing);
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

#[inline(always)]
fn zincrby_in_streak(set: &mut SortedSet, edit: Edit) -> Option<usize> {
    let Entry {
        score: amount,
        member,
    } = only_entry(edit.args)?;
    let member = member.with_hint(edit.hint);
    let (score, changes) = AddFlags::INCR.increment(set, member, amount, edit.packing);
    edit.reply.double(score.filter(|score| !score.is_nan())?);
    Some(changes)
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
