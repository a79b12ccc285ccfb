//! Between ids and bit offsets. A *map* is a sorted set of ids, whose scores are their offsets.

use std::ops::Range;

use smallvec::SmallVec;

use super::sources::key_after;
use crate::commands::prelude::*;
use crate::commands::zset::{first_member, write_member};
use crate::text::parse_digits;
use crate::types::string::Str;
use crate::types::zset::{Member, ScoreCut, SortedSet, SortedSetRef};

pub const ROWS: &[Row] = rows! {
    "bitscan" -3 [READONLY] [READ, found(map_key, rights!(RO ACCESS))] bitscan, "key cursor [COUNT count] [MAP map]"
        "Tallybit only. Lists up to `count` (default 100) set offsets from `cursor` on, or their ids, after the next cursor, which is 0 at the end.";
    "bitid" -3 [WRITE DENYOOM FAST] [EXCHANGE] bitid, prefetch first_member,
        "key id [id ...]"
        "Tallybit only. Returns each id's offset from a sorted set, giving a new id the highest offset plus one.";
};

const DEFAULT_SCAN_COUNT: usize = 100;
/// One reply then stays near a hundred megabytes. The cursor leads on to the rest.
const MAX_SCAN_COUNT: usize = 10_000_000;
const NANOSECONDS_PER_OFFSET: usize = 10;
const NANOSECONDS_PER_ID: usize = 300;
/// Beyond this a score could not tell two offsets apart.
const MAX_ID_OFFSET: f64 = (1u64 << 53) as f64;
pub const NOT_OFFSETS: &str = "the sorted set has a score that is not a bit offset";

fn map_key(request: Args) -> Range<usize> {
    key_after(request, 3, b"MAP", |_| 1)
}

/// One step of a scan through set bits.
pub struct OffsetPage {
    pub cursor: u64,
    pub count: usize,
}

impl OffsetPage {
    pub fn at_cursor(call: &mut Call) -> Outcome<Self> {
        let cursor = parse_digits(call.word()?).ok_or("invalid cursor")?;
        Ok(Self {
            cursor,
            count: DEFAULT_SCAN_COUNT,
        })
    }

    pub fn take_count(&mut self, call: &mut Call) -> Outcome {
        let count = call.integer()?;
        ensure(count > 0, CommandError::Syntax)?;
        self.count = MAX_SCAN_COUNT.min(count as usize);
        Ok(())
    }

    pub fn nanoseconds(&self) -> usize {
        self.count * NANOSECONDS_PER_OFFSET
    }

    /// `offsets` has one more than the count, unless the scan ends here.
    pub fn write(&self, reply: &mut Reply, offsets: &[u64], write: impl Fn(&mut Reply, u64)) {
        let (listed, next) = offsets.split_at(offsets.len().min(self.count));
        reply.array(2);
        reply.bulk_number(next.first().copied().unwrap_or(0));
        reply.array(listed.len());
        listed.iter().for_each(|&offset| write(reply, offset));
    }
}

fn id_at(map: SortedSetRef<'_>, offset: u64) -> Option<Member<'_>> {
    let score = offset as f64;
    let rank = map.count_before(&ScoreCut::Before(score));
    let entry = (rank < map.len()).then(|| map.at(rank))?;
    (entry.score == score).then_some(entry.member)
}

fn bitscan(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let mut page = OffsetPage::at_cursor(call)?;
    let mut map = None;
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"COUNT" => page.take_count(call)?,
            b"MAP" if map.is_none() => map = Some(call.key()?),
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    let string = call.keys.get_cloned::<Str>(key)?.unwrap_or_default();
    let string = string.view();
    let map = match map {
        Some(key) => Some(call.keys.get_cloned::<SortedSet>(key)?.unwrap_or_default()),
        None => None,
    };
    let each = if map.is_some() {
        NANOSECONDS_PER_ID
    } else {
        NANOSECONDS_PER_OFFSET
    };
    call.keys
        .compute(page.count.min(string.len() * 8) * each, || {
            let mut offsets = Vec::new();
            if page.cursor / 8 < string.len() as u64 {
                offsets = string.offsets(page.cursor, page.count + 1);
            }
            page.write(call.reply, &offsets, |reply, offset| {
                match map.as_ref().map(|map| id_at(map.view(), offset)) {
                    None => reply.integer(offset),
                    Some(Some(id)) => write_member(reply, id),
                    Some(None) => reply.null(),
                }
            });
        })?;
    Ok(())
}

fn bitid(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let ids = call.args;
    let is_offset = |score: &f64| {
        score.fract() == 0.0 && (0.0..MAX_ID_OFFSET - ids.len() as f64).contains(score)
    };
    let packing = call.keys.settings.packing;
    let mut added = Vec::new();
    call.keys.edit(
        key,
        Event::zset("zadd"),
        |set: &mut SortedSet| -> Outcome<usize> {
            let known: SmallVec<[_; 4]> = ids.map(|id| set.view().score(Member::new(id))).collect();
            let highest = match set.view().len() {
                len @ 1.. if known.contains(&None) => Some(set.view().at(len - 1).score),
                _ => None,
            };
            ensure(
                known.iter().chain([&highest]).flatten().all(is_offset),
                NOT_OFFSETS,
            )?;
            let mut next = highest.map_or(0.0, |highest| highest + 1.0);
            call.reply.array(ids.len());
            for (id, known) in ids.zip(known) {
                let member = Member::new(id);
                // The same new id may come twice.
                let offset = known.or_else(|| set.view().score(member)).unwrap_or(next);
                if known.is_none() && offset == next {
                    set.upsert(member, packing, |_| Some(offset));
                    added.push((offset as u64, id));
                    next += 1.0;
                }
                call.reply.integer(offset as u64);
            }
            Ok(added.len())
        },
    )?;
    call.is_journalled = true;
    if !added.is_empty() && call.keys.effects().is_some() {
        let mut words: Vec<Vec<u8>> = vec![b"ZADD".into(), key.name.into()];
        for (offset, id) in added {
            words.extend([offset.to_string().into_bytes(), id.into()]);
        }
        call.keys.journal(words);
    }
    Ok(())
}
