//! Places as scores, and searching around one. The arithmetic is Redis's, step for step, so that
//! scores, distances and the order of unsorted results are the same.
//!
//! A score is 26 bits of latitude and 26 of longitude, interleaved. So a cell of any coarser grid is
//! a range of scores, and a search reads the cell of its centre and the eight around it.

use std::f64::consts::PI;
use std::ops::Range;

use super::{End, Member, ScoreCut, SortedSetRef};

const STEPS: u32 = 26;
const LONGITUDE_LIMIT: f64 = 180.0;
/// Where the Mercator projection is square.
const LATITUDE_LIMIT: f64 = 85.051_128_78;
const EARTH_RADIUS: f64 = 6_372_797.560_856;
const HALF_EQUATOR: f64 = 20_037_726.37;
const RADIANS_PER_DEGREE: f64 = PI / 180.0;

#[derive(Clone, Copy, Default)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

/// A cell of the grid with 2 to the power of `steps` columns and rows.
#[derive(Clone, Copy, PartialEq)]
struct Cell {
    column: u32,
    row: u32,
    steps: u32,
}

/// Moves each bit to twice its place.
fn spread(bits: u32) -> u64 {
    (0..u32::BITS).fold(0, |spread, place| {
        spread | u64::from(bits >> place & 1) << (2 * place)
    })
}

/// The reverse, in five rounds, since it is done for every member that a search looks at.
#[inline]
fn gather(bits: u64) -> u32 {
    let rounds = [
        (1, 0x3333_3333_3333_3333),
        (2, 0x0f0f_0f0f_0f0f_0f0f),
        (4, 0x00ff_00ff_00ff_00ff),
        (8, 0x0000_ffff_0000_ffff),
        (16, 0xffff_ffff),
    ];
    rounds
        .into_iter()
        .fold(bits & 0x5555_5555_5555_5555, |bits, (shift, mask)| {
            (bits | bits >> shift) & mask
        }) as u32
}

impl Cell {
    fn around(point: Point, latitude_limit: f64, steps: u32) -> Self {
        let index = |degrees: f64, limit: f64| {
            ((degrees + limit) / (2.0 * limit) * f64::from(1 << steps)) as u32
        };
        Self {
            column: index(point.longitude, LONGITUDE_LIMIT),
            row: index(point.latitude, latitude_limit),
            steps,
        }
    }

    fn bits(self) -> u64 {
        spread(self.row) | spread(self.column) << 1
    }

    /// Its south-western and north-eastern corners.
    #[inline]
    fn corners(self) -> [Point; 2] {
        let degrees =
            |index: f64, limit: f64| -limit + index / f64::from(1 << self.steps) * (2.0 * limit);
        [0.0, 1.0].map(|step| Point {
            longitude: degrees(f64::from(self.column) + step, LONGITUDE_LIMIT),
            latitude: degrees(f64::from(self.row) + step, LATITUDE_LIMIT),
        })
    }

    /// The grid wraps round in both directions.
    fn moved(self, east: i32, north: i32) -> Self {
        let step = |index: u32, by| {
            if by == 0 {
                index
            } else {
                index.wrapping_add_signed(by) % (1 << self.steps)
            }
        };
        Self {
            column: step(self.column, east),
            row: step(self.row, north),
            ..self
        }
    }

    fn scores(self) -> [ScoreCut; 2] {
        [self.bits(), self.bits() + 1]
            .map(|bits| ScoreCut::Before((bits << (2 * (STEPS - self.steps))) as f64))
    }
}

impl Point {
    pub fn is_valid(self) -> bool {
        self.longitude.abs() <= LONGITUDE_LIMIT && self.latitude.abs() <= LATITUDE_LIMIT
    }

    pub fn score(self) -> f64 {
        Cell::around(self, LATITUDE_LIMIT, STEPS).bits() as f64
    }

    /// The middle of a score's cell.
    #[inline]
    pub fn of_score(score: f64) -> Self {
        let bits = if score < 0.0 {
            (score as i64).cast_unsigned()
        } else {
            score as u64
        };
        let [low, high] = Cell {
            column: gather(bits >> 1),
            row: gather(bits),
            steps: STEPS,
        }
        .corners();
        Self {
            longitude: ((low.longitude + high.longitude) / 2.0)
                .clamp(-LONGITUDE_LIMIT, LONGITUDE_LIMIT),
            latitude: ((low.latitude + high.latitude) / 2.0).clamp(-LATITUDE_LIMIT, LATITUDE_LIMIT),
        }
    }

    /// The standard geohash, whose grid reaches the poles. The last letter is only padding.
    pub fn geohash(self) -> [u8; 11] {
        const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let bits = Cell::around(self, 90.0, STEPS).bits();
        std::array::from_fn(|at| {
            if at < 10 {
                LETTERS[(bits >> (47 - 5 * at)) as usize % 32]
            } else {
                b'0'
            }
        })
    }

    /// Whether it is within so many degrees of another, the short way round.
    #[inline]
    fn is_near(self, other: Self, limits: Self) -> bool {
        let across = (self.longitude - other.longitude).abs();
        across.min(2.0 * LONGITUDE_LIMIT - across) <= limits.longitude
            && (self.latitude - other.latitude).abs() <= limits.latitude
    }

    /// In metres, by the haversine formula.
    #[inline]
    pub fn distance(self, other: Self) -> f64 {
        let [from, to] = [self, other].map(|point| point.latitude * RADIANS_PER_DEGREE);
        let across = ((other.longitude * RADIANS_PER_DEGREE - self.longitude * RADIANS_PER_DEGREE)
            / 2.0)
            .sin();
        if across == 0.0 {
            return EARTH_RADIUS * (to - from).abs();
        }
        let along = ((to - from) / 2.0).sin();
        2.0 * EARTH_RADIUS
            * (along * along + from.cos() * to.cos() * across * across)
                .sqrt()
                .asin()
    }
}

/// In metres.
#[derive(Clone, Copy)]
pub enum Area {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

pub struct Found<'a> {
    pub member: Member<'a>,
    pub score: f64,
    pub distance: f64,
}

impl Area {
    /// The point's distance from the centre, if it is inside.
    #[inline]
    fn distance(self, centre: Point, point: Point) -> Option<f64> {
        match self {
            Self::Circle { radius } => {
                Some(centre.distance(point)).filter(|&distance| distance <= radius)
            }
            Self::Box { width, height } => {
                let level = Point {
                    longitude: centre.longitude,
                    ..point
                };
                (level.distance(centre) <= height / 2.0 && point.distance(level) <= width / 2.0)
                    .then(|| centre.distance(point))
            }
        }
    }

    /// How far it reaches to the east, and to the north.
    fn half_sizes(self) -> (f64, f64) {
        match self {
            Self::Circle { radius } => (radius, radius),
            Self::Box { width, height } => (width / 2.0, height / 2.0),
        }
    }

    /// Its south-western and north-eastern corners, and how far it reaches.
    fn bounds(self, centre: Point) -> ([Point; 2], f64) {
        let (across, along) = self.half_sizes();
        let reach = match self {
            Self::Circle { radius } => radius,
            Self::Box { .. } => (across.powi(2) + along.powi(2)).sqrt(),
        };
        let rise = along / EARTH_RADIUS / RADIANS_PER_DEGREE;
        let poleward = if centre.latitude < 0.0 {
            centre.latitude - rise
        } else {
            centre.latitude + rise
        };
        let run =
            across / EARTH_RADIUS / (poleward * RADIANS_PER_DEGREE).cos() / RADIANS_PER_DEGREE;
        let corner = |sign: f64| Point {
            longitude: centre.longitude + sign * run,
            latitude: centre.latitude + sign * rise,
        };
        ([corner(-1.0), corner(1.0)], reach)
    }

    /// Cells that cover it.
    fn cells(self, centre: Point) -> Vec<Cell> {
        const AROUND: [(i32, i32); 9] = [
            (0, 0),
            (0, 1),
            (0, -1),
            (1, 0),
            (-1, 0),
            (1, 1),
            (-1, 1),
            (1, -1),
            (-1, -1),
        ];
        let ([least, most], reach) = self.bounds(centre);
        let mut cell = Cell::around(centre, LATITUDE_LIMIT, steps_for(reach, centre.latitude));
        let is_too_fine = cell.moved(0, 1).corners()[1].latitude < most.latitude
            || cell.moved(0, -1).corners()[0].latitude > least.latitude
            || cell.moved(1, 0).corners()[1].longitude < most.longitude
            || cell.moved(-1, 0).corners()[0].longitude > least.longitude;
        if is_too_fine && cell.steps > 1 {
            cell = Cell::around(centre, LATITUDE_LIMIT, cell.steps - 1);
        }
        let [low, high] = cell.corners();
        let mut cells = Vec::new();
        for (east, north) in AROUND {
            let is_beyond = (north < 0 && low.latitude < least.latitude)
                || (north > 0 && high.latitude > most.latitude)
                || (east < 0 && low.longitude < least.longitude)
                || (east > 0 && high.longitude > most.longitude);
            let neighbour = cell.moved(east, north);
            if !(is_beyond && cell.steps >= 2 || cells.contains(&neighbour)) {
                cells.push(neighbour);
            }
        }
        cells
    }

    /// The ranks of the members that may be inside.
    pub fn candidates(self, centre: Point, set: SortedSetRef) -> Vec<Range<usize>> {
        self.cells(centre)
            .into_iter()
            .map(|cell| set.ranks_between(&cell.scores()))
            .collect()
    }

    /// Degrees of longitude and of latitude from the centre, beyond which nothing is inside. They
    /// spare most of the members that are outside the haversine formula.
    fn limits(self, centre: Point) -> Point {
        /// Far more than rounding can change.
        const MARGIN: f64 = 1e-6;
        let (across, along) = self.half_sizes();
        let rise = along / EARTH_RADIUS / RADIANS_PER_DEGREE + MARGIN;
        let poleward = (centre.latitude.abs() + rise).min(90.0) * RADIANS_PER_DEGREE;
        let half_angle = (across / EARTH_RADIUS).min(PI) / 2.0;
        let sine = half_angle.sin() / poleward.cos() + MARGIN;
        Point {
            longitude: 2.0 * sine.min(1.0).asin() / RADIANS_PER_DEGREE + MARGIN,
            latitude: rise,
        }
    }

    /// Those of the first `most` candidates that are inside.
    pub fn search<'a>(
        self,
        centre: Point,
        set: SortedSetRef<'a>,
        candidates: &[Range<usize>],
        most: usize,
    ) -> impl Iterator<Item = Found<'a>> {
        let limits = self.limits(centre);
        candidates
            .iter()
            .flat_map(move |ranks| set.range(ranks.clone(), End::Min))
            .take(most)
            .filter_map(move |entry| {
                let point = Point::of_score(entry.score);
                if !point.is_near(centre, limits) {
                    return None;
                }
                let distance = self.distance(centre, point)?;
                Some(Found {
                    member: entry.member,
                    score: entry.score,
                    distance,
                })
            })
    }
}

/// A grid whose cells are somewhat larger than `reach`, here where they narrow towards the pole.
fn steps_for(mut reach: f64, latitude: f64) -> u32 {
    if reach == 0.0 {
        return STEPS;
    }
    let mut steps = -1 - i32::from(latitude.abs() > 66.0) - i32::from(latitude.abs() > 80.0);
    while reach < HALF_EQUATOR {
        reach *= 2.0;
        steps += 1;
    }
    steps.clamp(1, STEPS as i32) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_on_the_very_edge_of_an_area_is_within_its_limits() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let mut up_to = |limit: f64| (2.0 * rng.f64() - 1.0) * limit;
            let centre = Point {
                longitude: up_to(LONGITUDE_LIMIT),
                latitude: up_to(LATITUDE_LIMIT),
            };
            let [run, rise] = [(); 2].map(|()| {
                let scale = 10f64.powf(up_to(6.0) - 3.0);
                up_to(scale)
            });
            let point = Point {
                longitude: (centre.longitude + run + 180.0).rem_euclid(360.0) - 180.0,
                latitude: (centre.latitude + rise).clamp(-LATITUDE_LIMIT, LATITUDE_LIMIT),
            };
            let level = Point {
                longitude: centre.longitude,
                ..point
            };
            let radius = centre.distance(point);
            let [width, height] =
                [point.distance(level), level.distance(centre)].map(|half| 2.0 * half);
            for area in [Area::Circle { radius }, Area::Box { width, height }] {
                assert!(area.distance(centre, point).is_some());
                assert!(point.is_near(centre, area.limits(centre)));
            }
        }
    }
}
