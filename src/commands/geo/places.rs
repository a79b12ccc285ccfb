//! Adding places, and asking about them by name.

use crate::commands::prelude::*;
use crate::commands::zset::add_flags::{AddFlags, Changes};
use crate::commands::zset::prefetch::{first_member, last_path};
use crate::types::zset::geo::Point;
use crate::types::zset::{Entry, Member, SortedSet};

pub const ROWS: &[Row] = rows! {
    "geoadd" -5 [WRITE DENYOOM] [CHANGE] geoadd, prefetch last_path,
        "key [<NX | XX>] [CH] longitude latitude member [longitude latitude member ...]" "Adds places, or moves them.";
    "geopos" -2 [READONLY] [READ] geopos, prefetch first_member,
        "key [member [member ...]]" "Returns the longitude and latitude of places.";
    "geohash" -2 [READONLY] [READ] geohash, prefetch first_member,
        "key [member [member ...]]" "Returns the geohashes of places.";
    "geodist" -4 [READONLY] [READ] geodist, prefetch first_member,
        "key member1 member2 [<M | KM | FT | MI>]" "Returns the distance between two places.";
};

pub fn parse_point(call: &mut Call) -> Outcome<Point> {
    let point = Point {
        longitude: double(call.word()?)?,
        latitude: double(call.word()?)?,
    };
    if !point.is_valid() {
        return Err(format!(
            "invalid longitude,latitude pair {:.6},{:.6}",
            point.longitude, point.latitude
        )
        .into());
    }
    Ok(point)
}

/// The metres in a unit.
pub fn parse_unit(call: &mut Call) -> Outcome<f64> {
    match call.keyword().as_deref() {
        Some(b"M") => Ok(1.0),
        Some(b"KM") => Ok(1000.0),
        Some(b"FT") => Ok(0.3048),
        Some(b"MI") => Ok(1609.34),
        _ => Err("unsupported unit provided. please use M, KM, FT, MI".into()),
    }
}

pub fn write_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// With four decimals.
pub fn write_distance(reply: &mut Reply, distance: f64) {
    let scaled = (distance * 10_000.0).round_ties_even() as u64;
    reply.bulk(format!("{}.{:04}", scaled / 10_000, scaled % 10_000));
}

fn geoadd(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let mut flags = AddFlags::empty();
    loop {
        match call.args.get(0).map(Keyword::new).as_deref() {
            Some(b"NX") => flags |= AddFlags::NX,
            Some(b"XX") => flags |= AddFlags::XX,
            Some(b"CH") => flags |= AddFlags::CH,
            _ => break,
        }
        call.args.next();
    }
    ensure(
        !call.args.is_empty()
            && call.args.len().is_multiple_of(3)
            && !flags.contains(AddFlags::NX | AddFlags::XX),
        CommandError::Syntax,
    )?;
    let mut places = Vec::new();
    while !call.args.is_empty() {
        places.push(Entry {
            score: parse_point(call)?.score(),
            member: Member::new(call.word()?),
        });
    }
    let packing = call.keys.settings.packing;
    let mut changes = Changes::default();
    call.keys.edit(
        key,
        Event::zset("zadd"),
        |set: &mut SortedSet| -> Outcome<usize> {
            set.expect(places.len(), packing);
            changes = flags.add_all(set, places.into_iter(), packing);
            Ok(changes.added + changes.updated)
        },
    )?;
    call.reply.integer(flags.reported(changes));
    Ok(())
}

fn describe_each(call: &mut Call, describe: fn(&mut Reply, Option<Point>)) -> Outcome {
    let key = call.key()?;
    let set = call.keys.get::<SortedSet>(key)?.unwrap_or_default();
    set.prefetch_all(call.args);
    call.reply.array(call.args.len());
    for name in call.args {
        let member = Member::new(name).with_hint(std::mem::take(&mut call.hint));
        describe(call.reply, set.score(member).map(Point::of_score));
    }
    Ok(())
}

fn geopos(call: &mut Call) -> Outcome {
    describe_each(call, |reply, point| match point {
        Some(point) => write_point(reply, point),
        None => reply.null_array(),
    })
}

fn geohash(call: &mut Call) -> Outcome {
    describe_each(call, |reply, point| {
        reply.optional_bulk(point.map(Point::geohash))
    })
}

fn geodist(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let from = Member::new(call.word()?).with_hint(call.hint);
    let to = Member::new(call.word()?);
    let unit = match call.args.len() {
        0 => 1.0,
        1 => parse_unit(call)?,
        _ => return Err(CommandError::Syntax.into()),
    };
    let set = call.keys.get::<SortedSet>(key)?.unwrap_or_default();
    match [set.score(from), set.score(to)].map(|score| score.map(Point::of_score)) {
        [Some(from), Some(to)] => write_distance(call.reply, from.distance(to) / unit),
        _ => call.reply.null(),
    }
    Ok(())
}
