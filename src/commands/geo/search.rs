//! Finding the places in a circle or a box.

use std::ops::Range;

use super::places::{parse_point, parse_unit, write_distance, write_point};
use crate::commands::prelude::*;
use crate::commands::zset::write_member;
use crate::text::parse_double;
use crate::types::zset::geo::{Area, Found, Point};
use crate::types::zset::{Entry, Member, SortedSet, SortedSetRef, sort_entries};

pub const ROWS: &[Row] = rows! {
    "geosearch" -7 [READONLY] [READ] geosearch,
        "key <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [<ASC | DESC>] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]"
        "Lists the places in a circle or a box.";
    "geosearchstore" -8 [WRITE DENYOOM] [REPLACE, key(2, rights!(RO ACCESS))] geosearch,
        "destination source <FROMMEMBER member | FROMLONLAT longitude latitude> <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI>> [<ASC | DESC>] [COUNT count [ANY]] [STOREDIST]"
        "Stores the places in a circle or a box.";
    "georadius" -6 [WRITE DENYOOM] [READ, found(|request| store_key(request, 6), rights!(OW UPDATE))] |call| georadius(call, false),
        "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [<ASC | DESC>] [<STORE key | STOREDIST key>]"
        "Lists or stores the places around a point.";
    "georadius_ro" -6 [READONLY] [READ] |call| georadius(call, false),
        "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [<ASC | DESC>]"
        "Lists the places around a point.";
    "georadiusbymember" -5 [WRITE DENYOOM] [READ, found(|request| store_key(request, 5), rights!(OW UPDATE))] |call| georadius(call, true),
        "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [<ASC | DESC>] [<STORE key | STOREDIST key>]"
        "Lists or stores the places around another.";
    "georadiusbymember_ro" -5 [READONLY] [READ] |call| georadius(call, true),
        "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [<ASC | DESC>]"
        "Lists the places around another.";
};

/// A search with `ANY` looks at so many candidates before it counts as heavy.
const GLANCE: usize = 4000;
const NANOSECONDS_PER_CANDIDATE: usize = 100;

/// The last `STORE` or `STOREDIST` counts.
fn store_key(request: Args, mut at: usize) -> Range<usize> {
    let mut found = 0..0;
    while at + 1 < request.len() {
        if let Some(b"STORE" | b"STOREDIST") = request.get(at).map(Keyword::new).as_deref() {
            at += 1;
            found = at..at + 1;
        }
        at += 1;
    }
    found
}

#[derive(Default)]
struct Search<'a> {
    /// With whether it is a member's place.
    centre: Option<(Point, bool)>,
    /// With the metres in its unit.
    area: Option<(Area, f64)>,
    is_descending: Option<bool>,
    count: Option<usize>,
    takes_any: bool,
    with_distance: bool,
    with_score: bool,
    with_point: bool,
    destination: Option<Key<'a>>,
    stores_distance: bool,
}

fn parse_length(call: &mut Call, name: &str) -> Outcome<f64> {
    parse_double(call.word()?).ok_or_else(|| format!("need numeric {name}").into())
}

fn parse_circle(call: &mut Call) -> Outcome<(Area, f64)> {
    let radius = parse_length(call, "radius")?;
    ensure(radius >= 0.0, "radius cannot be negative")?;
    let unit = parse_unit(call)?;
    Ok((
        Area::Circle {
            radius: radius * unit,
        },
        unit,
    ))
}

fn parse_box(call: &mut Call) -> Outcome<(Area, f64)> {
    let width = parse_length(call, "width")?;
    let height = parse_length(call, "height")?;
    ensure(
        width >= 0.0 && height >= 0.0,
        "height or width cannot be negative",
    )?;
    let unit = parse_unit(call)?;
    Ok((
        Area::Box {
            width: width * unit,
            height: height * unit,
        },
        unit,
    ))
}

/// In a missing key any member will do, since nothing is found anyway.
fn parse_member(call: &mut Call, set: SortedSetRef) -> Outcome<(Point, bool)> {
    match set.score(Member::new(call.word()?)).map(Point::of_score) {
        None if set.len() > 0 => Err("could not decode requested zset member".into()),
        point => Ok((point.unwrap_or_default(), true)),
    }
}

impl<'a> Search<'a> {
    /// `is_general` is for `GEOSEARCH`, which takes its centre and its area as options.
    fn parse_options(
        &mut self,
        call: &mut Call<'a, '_>,
        set: SortedSetRef,
        is_general: bool,
    ) -> Outcome {
        let may_store = call.command.is(Flags::WRITE);
        while let Some(keyword) = call.keyword() {
            let is_by_member = self.centre.map(|(_, is_member)| is_member);
            let is_box = self.area.map(|(area, _)| matches!(area, Area::Box { .. }));
            match (&*keyword, call.args.len()) {
                (b"WITHDIST", _) => self.with_distance = true,
                (b"WITHHASH", _) => self.with_score = true,
                (b"WITHCOORD", _) => self.with_point = true,
                (b"ANY", _) => self.takes_any = true,
                (b"ASC", _) => self.is_descending = Some(false),
                (b"DESC", _) => self.is_descending = Some(true),
                (b"COUNT", 1..) => {
                    let count = call.integer()?;
                    ensure(count > 0, "COUNT must be > 0")?;
                    self.count = Some(count as usize);
                }
                (b"STOREDIST", _) if may_store && is_general => self.stores_distance = true,
                (b"STORE" | b"STOREDIST", 1..) if may_store && !is_general => {
                    self.stores_distance = &*keyword == b"STOREDIST";
                    self.destination = Some(call.key()?);
                }
                _ if !is_general => return Err(CommandError::Syntax.into()),
                (b"FROMMEMBER", 1..) if is_by_member != Some(false) => {
                    self.centre = Some(parse_member(call, set)?)
                }
                (b"FROMLONLAT", 2..) if is_by_member != Some(true) => {
                    self.centre = Some((parse_point(call)?, false))
                }
                (b"BYRADIUS", 2..) if is_box != Some(true) => self.area = Some(parse_circle(call)?),
                (b"BYBOX", 3..) if is_box != Some(false) => self.area = Some(parse_box(call)?),
                _ => return Err(CommandError::Syntax.into()),
            }
        }
        if self.destination.is_some() && self.extras() > 0 {
            let subject = if is_general {
                "GEOSEARCHSTORE"
            } else {
                "STORE option in GEORADIUS"
            };
            return Err(format!(
                "{subject} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )
            .into());
        }
        Ok(())
    }

    fn extras(&self) -> usize {
        usize::from(self.with_distance)
            + usize::from(self.with_score)
            + usize::from(self.with_point)
    }

    fn choose<'s>(&self, inside: impl Iterator<Item = Found<'s>>) -> Vec<Found<'s>> {
        let count = self.count.unwrap_or(usize::MAX);
        let mut found: Vec<_> = inside
            .take(if self.takes_any { count } else { usize::MAX })
            .collect();
        match self.is_descending {
            Some(true) => found.sort_by(|a, b| b.distance.total_cmp(&a.distance)),
            None if self.count.is_none() || self.takes_any => {}
            _ => found.sort_by(|a, b| a.distance.total_cmp(&b.distance)),
        }
        found.truncate(count);
        found
    }

    fn write(&self, reply: &mut Reply, found: &[Found], unit: f64) {
        reply.array(found.len());
        for place in found {
            if self.extras() > 0 {
                reply.array(1 + self.extras());
            }
            write_member(reply, place.member);
            if self.with_distance {
                write_distance(reply, place.distance / unit);
            }
            if self.with_score {
                reply.integer(place.score as i64);
            }
            if self.with_point {
                write_point(reply, Point::of_score(place.score));
            }
        }
    }

    fn run(self, call: &mut Call, set: SortedSetRef, event: &'static str) -> Outcome {
        let name = echo(call.request.get(0).unwrap_or_default());
        let (centre, _) = self.centre.ok_or_else(|| {
            format!("exactly one of FROMMEMBER or FROMLONLAT can be specified for {name}")
        })?;
        let (area, unit) = self.area.ok_or_else(|| {
            format!("exactly one of BYRADIUS and BYBOX can be specified for {name}")
        })?;
        ensure(
            !self.takes_any || self.count.is_some(),
            "the ANY argument requires COUNT argument",
        )?;
        let candidates = area.candidates(centre, set);
        let search = |most| self.choose(area.search(centre, set, &candidates, most));
        let total: usize = candidates.iter().map(Range::len).sum();
        let glimpsed = (self.takes_any && total > GLANCE)
            .then(|| search(GLANCE))
            .filter(|found| Some(found.len()) == self.count);
        let nanoseconds = glimpsed.as_ref().map_or(total, Vec::len) * NANOSECONDS_PER_CANDIDATE;
        let find = || glimpsed.unwrap_or_else(|| search(usize::MAX));
        let Some(destination) = self.destination else {
            return Ok(call
                .keys
                .compute(nanoseconds, || self.write(call.reply, &find(), unit))?);
        };
        let packing = call.keys.settings.packing;
        let result = call.keys.compute(nanoseconds, || {
            let entries = find().into_iter().map(|place| Entry {
                score: if self.stores_distance {
                    place.distance / unit
                } else {
                    place.score
                },
                member: place.member,
            });
            let mut entries: Vec<_> = entries.collect();
            sort_entries(&mut entries);
            SortedSet::from_sorted(&entries, packing)
        })?;
        call.reply.integer(result.view().len());
        call.keys
            .store(destination, result.into(), Event::zset(event));
        Ok(())
    }
}

fn source(call: &mut Call) -> Outcome<SortedSet> {
    let key = call.key()?;
    Ok(call.keys.get_cloned(key)?.unwrap_or_default())
}

fn geosearch(call: &mut Call) -> Outcome {
    let destination = call
        .command
        .is(Flags::WRITE)
        .then(|| call.key())
        .transpose()?;
    let set = source(call)?;
    let mut search = Search {
        destination,
        ..Search::default()
    };
    search.parse_options(call, set.view(), true)?;
    search.run(call, set.view(), "geosearchstore")
}

fn georadius(call: &mut Call, is_by_member: bool) -> Outcome {
    let set = source(call)?;
    let centre = if is_by_member {
        parse_member(call, set.view())?
    } else {
        (parse_point(call)?, false)
    };
    let area = if is_by_member && set.view().len() == 0 {
        // Redis does not look at the radius of a search around a member of nothing.
        call.args = call.args.after(2);
        (Area::Circle { radius: 0.0 }, 1.0)
    } else {
        parse_circle(call)?
    };
    let mut search = Search {
        centre: Some(centre),
        area: Some(area),
        ..Search::default()
    };
    search.parse_options(call, set.view(), false)?;
    search.run(call, set.view(), "georadiusstore")
}
