//! The bits of one string.

use crate::commands::prelude::*;
use std::ops::Range;

use super::prefetch::bit;
use crate::commands::string::clamp_range;
use crate::commands::zset::first_member;
use crate::text::parse_digits;
use crate::types::string::Str;
use crate::types::string::StrRef;
use crate::types::zset::Member;
use crate::types::zset::SortedSet;

pub const ROWS: &[Row] = rows! {
    "setbit" 4 [WRITE DENYOOM] [EXCHANGE] setbit, prefetch bit,
        "key offset value" "Sets or clears a bit, and returns the old one.";
    "getbit" 3 [READONLY FAST] [READ] getbit, prefetch bit,
        "key offset" "Returns a bit.";
    "bitcount" -2 [READONLY] [READ] bitcount, "key [start end [BYTE | BIT]]" "Counts the set bits.";
    "bitpos" -3 [READONLY] [READ] bitpos, "key bit [start [end [BYTE | BIT]]]" "Finds the first set or clear bit.";
    "bitscan" -3 [READONLY] [READ] bitscan, "key cursor [COUNT count]"
        "Tallybit only. Lists up to `count` (default 100) set offsets from `cursor` on, after the next cursor, which is 0 at the end.";
    "bitid" -3 [WRITE DENYOOM FAST] [EXCHANGE] bitid, prefetch first_member,
        "key id [id ...]"
        "Tallybit only. Returns each id's offset from a sorted set, giving a new id the highest offset plus one.";
};

pub const SETBIT: Event = Event::string("setbit");
pub const BAD_OFFSET: &str = "bit offset is not an integer or out of range";
const DEFAULT_SCAN_COUNT: usize = 100;
/// One reply then stays near a hundred megabytes. The cursor leads on to the rest.
const MAX_SCAN_COUNT: usize = 10_000_000;
/// Beyond this a score could not tell two offsets apart.
const MAX_ID_OFFSET: f64 = (1u64 << 53) as f64;

#[inline]
pub fn checked_offset(call: &Call, offset: Option<u64>) -> Outcome<u64> {
    match offset {
        Some(offset) if offset / 8 < call.longest_string() as u64 => Ok(offset),
        _ => Err(BAD_OFFSET.into()),
    }
}

fn setbit(call: &mut Call) -> Outcome {
    let (key, offset) = (call.key()?, parse_digits(call.word()?));
    let offset = checked_offset(call, offset)?;
    let bit = match call.word()? {
        b"0" => false,
        b"1" => true,
        _ => return Err("bit is not an integer or out of range".into()),
    };
    call.keys
        .edit(key, SETBIT, |string: &mut Str| -> Outcome<usize> {
            let grew = string.grow(offset as usize / 8 + 1);
            let old = string.view().bit(offset);
            if old != bit {
                string.flip(offset);
            }
            call.reply.integer(old);
            Ok((grew || old != bit).into())
        })?;
    Ok(())
}

fn getbit(call: &mut Call) -> Outcome {
    let (key, offset) = (call.key()?, parse_digits(call.word()?));
    let offset = checked_offset(call, offset)?;
    call.reply.integer(
        call.keys
            .get::<Str>(key)?
            .is_some_and(|string| string.bit(offset)),
    );
    Ok(())
}

struct BitRange {
    start: i64,
    end: i64,
    /// The bits in each of the units that `start` and `end` count.
    unit: u64,
}

impl BitRange {
    const ALL: Self = Self {
        start: 0,
        end: -1,
        unit: 8,
    };

    fn unit(call: &mut Call) -> Outcome<u64> {
        match call.keyword().as_deref() {
            None | Some(b"BYTE") => Ok(8),
            Some(b"BIT") => Ok(1),
            Some(_) => Err(CommandError::Syntax),
        }
    }

    fn within(&self, string: StrRef) -> Range<u64> {
        let range = clamp_range(self.start, self.end, string.len() as u64 * 8 / self.unit);
        range.start * self.unit..range.end * self.unit
    }
}

fn bitcount(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let range = match call.args.len() {
        0 => BitRange::ALL,
        2 | 3 => BitRange {
            start: call.integer()?,
            end: call.integer()?,
            unit: BitRange::unit(call)?,
        },
        _ => return Err(CommandError::Syntax),
    };
    let string = call.keys.get::<Str>(key)?.unwrap_or_default();
    let is_reversed = range.end < range.start && range.start < 0;
    call.reply.integer(if is_reversed {
        0
    } else {
        string.count(range.within(string))
    });
    Ok(())
}

fn bitpos(call: &mut Call) -> Outcome {
    let (key, bit) = (call.key()?, call.integer()?);
    ensure(matches!(bit, 0 | 1), "The bit argument must be 1 or 0.")?;
    ensure(call.args.len() <= 3, CommandError::Syntax)?;
    let (start, end) = (call.args.next().map_or(Ok(0), integer)?, call.args.next());
    let range = BitRange {
        start,
        unit: BitRange::unit(call)?,
        end: end.map_or(Ok(-1), integer)?,
    };
    let found = call
        .keys
        .get::<Str>(key)?
        .map_or((bit == 0).then_some(0), |string| {
            let range = range.within(string);
            // With no end given, a string counts as followed by zeros.
            let beyond = (bit == 0 && end.is_none() && !range.is_empty()).then_some(range.end);
            string.position(bit == 1, range).or(beyond)
        });
    call.reply.integer(found.map_or(-1, u64::cast_signed));
    Ok(())
}

fn bitscan(call: &mut Call) -> Outcome {
    let (key, cursor) = (
        call.key()?,
        parse_digits(call.word()?).ok_or("invalid cursor")?,
    );
    let count = if call.accept("COUNT") {
        call.integer()?
    } else {
        DEFAULT_SCAN_COUNT as i64
    };
    ensure(count > 0, CommandError::Syntax)?;
    call.end()?;
    let count = MAX_SCAN_COUNT.min(count as usize);
    let string = call.keys.get_cloned::<Str>(key)?.unwrap_or_default();
    let string = string.view();
    call.keys.compute(count.min(string.len() * 8) * 10, || {
        let mut offsets = if cursor / 8 >= string.len() as u64 {
            Vec::new()
        } else {
            string.offsets(cursor, count + 1)
        };
        let next = if offsets.len() > count {
            offsets.pop()
        } else {
            None
        };
        call.reply.array(2);
        call.reply
            .bulk(itoa::Buffer::new().format(next.unwrap_or(0)));
        call.reply.array(offsets.len());
        offsets
            .into_iter()
            .for_each(|offset| call.reply.integer(offset));
    })?;
    Ok(())
}

fn bitid(call: &mut Call) -> Outcome {
    const NOT_OFFSETS: &str = "the sorted set has a score that is not a bit offset";
    let (key, ids) = (call.key()?, call.args);
    let is_offset = |score: f64| {
        score.fract() == 0.0 && (0.0..MAX_ID_OFFSET - ids.len() as f64).contains(&score)
    };
    let packing = call.keys.settings.packing;
    let mut added = Vec::new();
    call.keys.edit(
        key,
        Event::zset("zadd"),
        |set: &mut SortedSet| -> Outcome<usize> {
            let known: smallvec::SmallVec<[_; 4]> =
                ids.map(|id| set.view().score(Member::new(id))).collect();
            let highest = match set.view().len() {
                len @ 1.. if known.contains(&None) => Some(set.view().at(len - 1).score),
                _ => None,
            };
            ensure(
                known
                    .iter()
                    .chain([&highest])
                    .flatten()
                    .all(|&score| is_offset(score)),
                NOT_OFFSETS,
            )?;
            let mut next = highest.map_or(0.0, |highest| highest + 1.0);
            call.reply.array(ids.len());
            for (id, mut offset) in ids.zip(known) {
                if offset.is_none() {
                    // The same new id may come twice.
                    set.upsert(Member::new(id), packing, |old| {
                        offset = old.or(Some(next));
                        old.is_none().then(|| {
                            added.push((next as u64, id));
                            next += 1.0;
                            next - 1.0
                        })
                    });
                }
                call.reply.integer(offset.unwrap_or_default() as u64);
            }
            Ok(added.len())
        },
    )?;
    call.is_journalled = true;
    if !added.is_empty() && call.keys.effects().is_some() {
        let pairs = added
            .into_iter()
            .flat_map(|(offset, id)| [offset.to_string().into_bytes(), id.into()]);
        call.keys.journal(
            [b"ZADD".into(), key.name.into()]
                .into_iter()
                .chain(pairs)
                .collect::<Vec<Vec<u8>>>(),
        );
    }
    Ok(())
}
