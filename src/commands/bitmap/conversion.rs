//! Bitmaps from sets and sorted sets, and to and from the Roaring format.

use std::ops::Range;

use super::ids::NOT_OFFSETS;
use super::sources::{self, key_after};
use crate::commands::prelude::*;
use crate::commands::zset::parse_scores;
use crate::dispatch::call::rebuild;
use crate::keyspace::Item;
use crate::types::string::{BitOp, Sources, Str};
use crate::types::zset::{Member, ScoreCut, SortedSet, Source};

pub const ROWS: &[Row] = rows! {
    "bitfrom" -3 [WRITE DENYOOM] [REPLACE, key(2, rights!(RO ACCESS)), found(map_key, rights!(RO ACCESS))] bitfrom,
        "destination key [BYSCORE min max] [MAP map]"
        "Tallybit only. Stores a bit for each member of a set or a sorted set, and counts them.";
    "bitexport" 2 [READONLY] [READ] bitexport, "key"
        "Tallybit only. Returns a bitmap in the portable 32-bit Roaring format.";
    "bitimport" -3 [WRITE DENYOOM] [EXCHANGE] bitimport, "key payload [OR]"
        "Tallybit only. Replaces a bitmap with one in the portable 32-bit Roaring format, or adds that to it. Counts its bits.";
};

const NANOSECONDS_PER_MEMBER: usize = 30;
const NANOSECONDS_PER_LOOKUP: usize = 150;
const NANOSECONDS_PER_IMPORTED_BYTE: usize = 10;
const STORED: Event = Event::string("set");

fn map_key(request: Args) -> Range<usize> {
    key_after(request, 3, b"MAP", |_| 2)
}

fn finish_storing(call: &mut Call, destination: Key, ones: u64) {
    call.reply.integer(ones);
    call.journal_native(destination, |result, emit| {
        rebuild(destination, result, emit)
    });
}

fn bitfrom(call: &mut Call) -> Outcome {
    let destination = call.key()?;
    let key = call.key()?;
    let mut scores = None;
    let mut map = None;
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"BYSCORE" if scores.is_none() => {
                scores = Some(parse_scores(call.word()?, call.word()?)?)
            }
            b"MAP" if map.is_none() => map = Some(call.key()?),
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    let scores = scores.unwrap_or([
        ScoreCut::Before(f64::NEG_INFINITY),
        ScoreCut::After(f64::INFINITY),
    ]);
    let source = Source::new(call.keys.lookup(key).map(Item::to_value))?;
    let map = match map {
        Some(key) => Some(call.keys.get_cloned::<SortedSet>(key)?.unwrap_or_default()),
        None => None,
    };
    let end = call.longest_string() as u64 * 8;
    let each = if map.is_some() {
        NANOSECONDS_PER_LOOKUP
    } else {
        NANOSECONDS_PER_MEMBER
    };
    let result = call
        .keys
        .compute(source.len() * each, || -> Outcome<Str> {
            let mut offsets = Vec::new();
            source.try_for_each_between(&scores, |member| -> Outcome {
                offsets.extend(offset_of(member, map.as_ref(), end)?);
                Ok(())
            })?;
            offsets.sort_unstable();
            offsets.dedup();
            Ok(Str::from_runs(
                offsets.into_iter().map(|offset| offset..offset + 1),
            ))
        })??;
    let ones = result.view().count_all();
    call.keys.store(destination, result.into(), STORED);
    finish_storing(call, destination, ones);
    Ok(())
}

/// `None` for a member that the map does not know.
#[inline]
fn offset_of(member: Member, map: Option<&SortedSet>, end: u64) -> Outcome<Option<u64>> {
    match (map.map(|map| map.view().score(member)), member) {
        (None, Member::Id(offset)) if offset < end => Ok(Some(offset)),
        (None, _) => Err(format!(
            "the member '{}' is not a bit offset",
            echo(&member.to_vec())
        )
        .into()),
        (Some(None), _) => Ok(None),
        (Some(Some(score)), _) if score.fract() == 0.0 && (0.0..end as f64).contains(&score) => {
            Ok(Some(score as u64))
        }
        (Some(Some(_)), _) => Err(NOT_OFFSETS.into()),
    }
}

fn bitexport(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let Some(string) = call.keys.get_cloned::<Str>(key)? else {
        call.reply.null();
        return Ok(());
    };
    let string = string.view();
    call.keys.compute(string.stored_bytes() * 4, || {
        string.to_roaring().map(|payload| call.reply.bulk(payload))
    })??;
    Ok(())
}

fn bitimport(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let payload = call.word()?;
    let merges = call.accept("OR");
    call.end()?;
    let longest = call.longest_string();
    let parse = || -> Outcome<Str> {
        let imported = Str::from_roaring(payload)?;
        ensure(
            imported.view().len() <= longest,
            "string exceeds maximum allowed size (proto-max-bulk-len)",
        )?;
        Ok(imported)
    };
    let nanoseconds = payload.len() * NANOSECONDS_PER_IMPORTED_BYTE;
    if !merges {
        let imported = call.keys.compute(nanoseconds, parse)??;
        let ones = imported.view().count_all();
        call.keys.store(key, imported.into(), STORED);
        finish_storing(call, key, ones);
        return Ok(());
    }
    let nanoseconds =
        nanoseconds + sources::nanoseconds(&sources::fetch(call, [key.name].into_iter())?);
    let mut ones = 0;
    call.keys.edit_heavy(
        key,
        Event::string("setbit"),
        nanoseconds,
        |string: &mut Str| -> Outcome<usize> {
            let both = [string.clone(), parse()?];
            *string = BitOp::Or.apply(&Sources::new(&both, 1));
            ones = string.view().count_all();
            Ok(usize::from(both[1].view().len() > 0))
        },
    )?;
    finish_storing(call, key, ones);
    Ok(())
}
