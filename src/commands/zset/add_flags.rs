//! The options of `ZADD`, and what each makes of a member's score.

use bitflags::{Flag, Flags as _};

use crate::commands::prelude::*;
use crate::config::Packing;
use crate::types::zset::{Entry, SortedSet, Sought};

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub struct AddFlags: u8 {
        const NX = 1;
        const XX = 2;
        const GT = 4;
        const LT = 8;
        const CH = 16;
        const INCR = 32;
    }
}

#[derive(Clone, Copy, Default)]
pub struct Changes {
    pub added: usize,
    pub updated: usize,
}

impl Changes {
    /// Counts a member that has a new score in place of this one.
    #[inline(always)]
    fn count(&mut self, old: Option<f64>) {
        if old.is_some() {
            self.updated += 1;
        } else {
            self.added += 1;
        }
    }
}

impl AddFlags {
    #[inline]
    pub fn named(word: &[u8]) -> Option<Self> {
        if !word.first()?.is_ascii_alphabetic() {
            return None;
        }
        let is_named = |flag: &&Flag<Self>| word.eq_ignore_ascii_case(flag.name().as_bytes());
        Self::FLAGS.iter().find(is_named).map(|flag| *flag.value())
    }

    /// Takes the flags, and checks that pairs follow them.
    #[inline(always)]
    pub fn take(args: &mut Args) -> Outcome<Self> {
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
    pub fn reported(self, Changes { added, updated }: Changes) -> usize {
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

    /// The same, unless the member has that score already.
    #[inline(always)]
    pub fn change(self, old: Option<f64>, given: f64) -> Option<f64> {
        self.decide(old, given).filter(|&new| old != Some(new))
    }

    #[inline(always)]
    pub fn add_all<'a>(
        self,
        set: &mut SortedSet,
        entries: impl ExactSizeIterator<Item = Entry<'a>>,
        packing: Packing,
    ) -> Changes {
        let mut changes = Changes::default();
        set.upsert_all(
            entries,
            packing,
            |old, given| self.change(old, given),
            |old| changes.count(old),
        );
        changes
    }

    /// The same for a request's only entry.
    #[inline(always)]
    pub fn add(self, set: &mut SortedSet, member: Sought, given: f64, packing: Packing) -> Changes {
        set.expect(1, packing);
        let mut changes = Changes::default();
        set.upsert(member, packing, |old| {
            self.change(old, given).inspect(|_| changes.count(old))
        });
        changes
    }

    /// Returns the new score unless the flags refuse it, and the number of changes. A NaN is not stored.
    #[inline(always)]
    pub fn increment(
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
    pub fn fill<'a>(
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
