//! Prefetching for a pipeline, so that the cache misses of its commands overlap.

use arrayvec::ArrayVec;

use super::row::{Command, Flags};
use crate::keyspace::{Key, Keyspace};
use crate::resp::{Args, BATCH};
use crate::text::parse_digits;
use crate::value::zset::{End, Member, Probe, RangeProbe};
use crate::value::{Kind, SortedSet, Str, Value};

/// Fewer commands have too little to overlap.
const WORTHWHILE: usize = 4;
/// Keys in flight at a time. Their shards are locked meanwhile, so more would hold up other threads.
const KEYS: usize = 8;

/// What a batch is going to read inside its values.
#[derive(Default)]
struct Targets<'a> {
    members: ArrayVec<Probe<'a>, BATCH>,
    ranges: ArrayVec<RangeProbe<'a>, BATCH>,
    bits: ArrayVec<(&'a Str, u64), BATCH>,
}

impl<'a> Targets<'a> {
    /// Takes the first step towards a request's target, if it has one.
    #[inline(always)]
    fn add(&mut self, flags: Flags, request: Args<'a>, value: &'a Value) -> Option<()> {
        let number = |at| parse_digits(request.get(at)?);
        if flags.intersects(Flags::FETCH_MEMBER | Flags::FETCH_LAST) {
            let is_last = flags.contains(Flags::FETCH_LAST);
            let member = request.get(if is_last { request.len() - 1 } else { 2 })?;
            let set = SortedSet::of(value).ok()?;
            self.members.push(Probe::new(set, Member::new(member)));
        } else if flags.intersects(Flags::FETCH_BIT | Flags::FETCH_FIELD) {
            let offset = match request
                .get(4)
                .filter(|_| flags.contains(Flags::FETCH_FIELD))
            {
                Some([b'#', index @ ..]) => {
                    parse_digits(index)?.wrapping_mul(parse_digits(request.get(3)?.get(1..)?)?)
                }
                Some(offset) => parse_digits(offset)?,
                None => number(2)?,
            };
            let string = Str::of(value).ok()?;
            string.prefetch_directory(offset);
            self.bits.push((string, offset));
        } else if flags.intersects(Flags::FETCH_RISING | Flags::FETCH_FALLING) {
            let is_rising = flags.contains(Flags::FETCH_RISING);
            self.ranges.push(RangeProbe::new(
                SortedSet::of(value).ok()?,
                number(2)? as usize..number(3)? as usize + 1,
                if is_rising { End::Min } else { End::Max },
            )?);
        }
        Some(())
    }

    fn fetch(&mut self) {
        Probe::fetch_all(&mut self.members);
        self.ranges.iter().for_each(RangeProbe::fetch);
        for &(string, offset) in &self.bits {
            string.prefetch_bit(offset);
        }
    }
}

#[inline]
pub fn prefetch(keyspace: &Keyspace, db: usize, batch: &[(Option<&'static Command>, Args)]) {
    if batch.len() >= WORTHWHILE {
        prefetch_all(keyspace, db, batch);
    }
}

fn prefetch_all(keyspace: &Keyspace, db: usize, batch: &[(Option<&'static Command>, Args)]) {
    // Each request goes with the number of its key. Neighbours often share theirs.
    let (mut keys, mut keyed) = (ArrayVec::<Key, KEYS>::new(), ArrayVec::<_, BATCH>::new());
    for (command, request) in batch {
        if let Some(command) = command.filter(|command| !command.keys.is_empty())
            && let Some(name) = request.get(1)
        {
            let key = Key::new(name);
            if !keys.last().is_some_and(|last| last.is_probably(key)) {
                if keys.is_full() {
                    prefetch_group(keyspace, db, &keys, &keyed);
                    keys.clear();
                    keyed.clear();
                }
                keyspace.prefetch_lock(key);
                keys.push(key);
            }
            keyed.push((keys.len() - 1, command.flags, request));
        }
    }
    prefetch_group(keyspace, db, &keys, &keyed);
}

fn prefetch_group(keyspace: &Keyspace, db: usize, keys: &[Key], keyed: &[(usize, Flags, &Args)]) {
    keyspace.glance::<KEYS>(db, keys, |values| {
        let mut targets = Targets::default();
        for &(key, flags, request) in keyed {
            if let Some(value) = values[key] {
                targets.add(flags, *request, value);
            }
        }
        targets.fetch();
    });
}
