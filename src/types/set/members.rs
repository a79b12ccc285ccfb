//! A large set.

use arrayvec::ArrayVec;

use super::chunk::Chunk;
use super::ids::Ids;
use crate::memory::{LOOKUPS, SOON_CACHED, Wanted, each_of, fetch_in_batches};
use crate::table::{Dict, Key, NewPayload, Probe, Stored};
use crate::text::Uuid;
use crate::types::Element;
use crate::types::element::array;

#[derive(Clone, Default)]
pub struct Members {
    /// Negative integers count as very large ones.
    pub ids: Ids,
    /// By their 16 bytes.
    pub uuids: Dict<()>,
    pub texts: Dict<()>,
}

/// Where a member is, or would be.
#[derive(Clone, Copy)]
enum Home<'s, 'm> {
    Ids(Option<&'s Chunk>, u64),
    Table(&'s Dict<()>, Key<'m>),
}

type Homes<'s, 'm> = ArrayVec<Home<'s, 'm>, LOOKUPS>;

/// A cursor's low bits say what the rest of it is. Every cursor fits a double, as some clients need.
const STAGE_BITS: u32 = 3;
const AT_ID: u64 = 1;
const AT_LARGE_ID: u64 = 2;
const AT_UUID: u64 = 3;
const AT_TEXT: u64 = 4;
/// From here on an id loses these low bits in a cursor, and a page ends only where the rest change.
const LARGE_ID: u64 = 1 << 50;
const DROPPED_BITS: u32 = 14;

fn uuid_of(stored: Stored<'_, ()>) -> Element<'_> {
    Element::Uuid(Uuid(array(stored.key())))
}

fn text_of(stored: Stored<'_, ()>) -> Element<'_> {
    Element::Text(stored.key())
}

pub fn id_of<'a>(id: u64) -> Element<'a> {
    Element::Integer(id.cast_signed())
}

fn cursor_at(id: u64) -> u64 {
    if id < LARGE_ID {
        id << STAGE_BITS | AT_ID
    } else {
        id >> DROPPED_BITS << STAGE_BITS | AT_LARGE_ID
    }
}

fn add_to(dict: &mut Dict<()>, name: &[u8]) -> bool {
    let key = Key::new(name);
    let is_new = dict.find(key).is_none();
    if is_new {
        dict.insert(key, NewPayload::Bytes(0, &[]), None, 0);
    }
    is_new
}

fn remove_from(dict: &mut Dict<()>, name: &[u8]) -> bool {
    let Some(place) = dict.find(Key::new(name)) else {
        return false;
    };
    dict.remove(place);
    true
}

/// A table of names that are distinct.
fn dict_of<'a>(names: impl Iterator<Item = &'a [u8]> + Clone) -> Dict<()> {
    let mut dict = Dict::with_capacity(names.clone().count());
    for name in names {
        dict.insert(Key::new(name), NewPayload::Bytes(0, &[]), None, 0);
    }
    dict
}

impl Members {
    /// `others` are distinct, and none is an integer.
    pub fn from_parts(ids: Ids, others: &[Element]) -> Self {
        let uuids = others.iter().filter_map(|member| match member {
            Element::Uuid(uuid) => Some(&uuid.0[..]),
            _ => None,
        });
        let texts = others.iter().filter_map(|member| match *member {
            Element::Text(text) => Some(text),
            _ => None,
        });
        Self {
            ids,
            uuids: dict_of(uuids),
            texts: dict_of(texts),
        }
    }

    /// An empty set that takes these without a split.
    pub fn with_room_for(members: &[Element]) -> Self {
        let room_for = |is_of_kind: fn(&&Element) -> bool| {
            Dict::with_capacity(members.iter().filter(is_of_kind).count())
        };
        Self {
            ids: Ids::default(),
            uuids: room_for(|member| matches!(member, Element::Uuid(_))),
            texts: room_for(|member| matches!(member, Element::Text(_))),
        }
    }

    /// Gives back room that it has too few members for.
    pub fn trim(&mut self) {
        self.uuids.trim();
        self.texts.trim();
    }

    #[inline(always)]
    fn home_of<'m>(&self, member: &'m Element) -> Home<'_, 'm> {
        match member {
            Element::Integer(id) => {
                let id = id.cast_unsigned();
                Home::Ids(self.ids.chunk_for(id), id)
            }
            Element::Uuid(uuid) => Home::Table(&self.uuids, Key::new(&uuid.0)),
            Element::Text(text) => Home::Table(&self.texts, Key::new(text)),
        }
    }

    /// The homes of a batch of members, fetched unless the whole set soon will be.
    #[inline(always)]
    fn homes_of<'m>(&self, members: &'m [Element], will_grow: bool) -> Homes<'_, 'm> {
        let homes: Homes = members.iter().map(|member| self.home_of(member)).collect();
        if self.len() >= SOON_CACHED {
            Self::fetch(&homes, will_grow);
        }
        homes
    }

    /// Lets the cache misses of a batch overlap.
    #[inline(always)]
    fn fetch(homes: &Homes, will_grow: bool) {
        let mut probes = ArrayVec::<_, LOOKUPS>::new();
        for &home in homes {
            match home {
                Home::Table(dict, key) => probes.extend(dict.probe(key.hash)),
                Home::Ids(Some(chunk), id) => chunk.prefetch(id),
                Home::Ids(None, _) => {}
            }
        }
        Probe::prefetch_all(&probes, will_grow);
        for &home in homes {
            if let Home::Ids(Some(chunk), id) = home {
                chunk.want(id, false).prefetch();
            }
        }
    }

    /// Fetches the places of any number of members.
    pub fn prefetch_all<'m>(&self, members: impl Iterator<Item = Element<'m>>) {
        fetch_in_batches(members, |batch| {
            let homes = batch.iter().map(|member| self.home_of(member));
            Self::fetch(&homes.collect(), true);
        });
    }

    /// A bit for each of a batch of members that it has. The tags rule out most others first, so that
    /// the processor need not guess how each lookup ends.
    pub fn find_all(&self, members: &[Element]) -> u64 {
        let homes = self.homes_of(members, false);
        let mut likely = 0;
        for (index, &home) in homes.iter().enumerate() {
            let is_likely = match home {
                Home::Table(dict, key) => {
                    dict.probe(key.hash).is_some_and(|probe| probe.may_find())
                }
                Home::Ids(..) => true,
            };
            likely |= u64::from(is_likely) << index;
        }
        each_of(likely).fold(0, |found, index| {
            found | u64::from(self.has_at(homes[index])) << index
        })
    }

    /// Adds a batch of members, after which about `later` more of their kind will come.
    pub fn add_batch(&mut self, batch: &[Element], later: usize) {
        if self.uuids.len() + self.texts.len() == 0 {
            let is_uuid = |member: &Element| matches!(member, Element::Uuid(_));
            match batch.iter().filter(|member| is_uuid(member)).count() {
                0 if batch.len() == LOOKUPS => self.texts = Dict::with_capacity(later),
                LOOKUPS => self.uuids = Dict::with_capacity(later),
                _ => {}
            }
        }
        self.homes_of(batch, true);
        for &member in batch {
            self.add(member);
        }
    }

    #[inline(always)]
    fn has_at(&self, home: Home) -> bool {
        match home {
            Home::Table(dict, key) => dict.find(key).is_some(),
            Home::Ids(chunk, id) => chunk.is_some_and(|chunk| chunk.contains(id)),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ids.len() + self.uuids.len() + self.texts.len()
    }

    #[inline]
    pub fn contains(&self, member: Element) -> bool {
        self.has_at(self.home_of(&member))
    }

    #[inline]
    pub fn add(&mut self, member: Element) -> bool {
        match member {
            Element::Integer(id) => self.ids.insert(id.cast_unsigned()),
            Element::Uuid(uuid) => add_to(&mut self.uuids, &uuid.0),
            Element::Text(text) => add_to(&mut self.texts, text),
        }
    }

    pub fn remove(&mut self, member: Element) -> bool {
        match member {
            Element::Integer(id) => self.ids.remove(id.cast_unsigned()),
            Element::Uuid(uuid) => remove_from(&mut self.uuids, &uuid.0),
            Element::Text(text) => remove_from(&mut self.texts, text),
        }
    }

    /// The members that are not integers.
    pub fn others(&self) -> impl Iterator<Item = Element<'_>> {
        self.uuids
            .iter()
            .map(uuid_of)
            .chain(self.texts.iter().map(text_of))
    }

    pub fn iter(&self) -> impl Iterator<Item = Element<'_>> {
        self.ids.values_from(0).map(id_of).chain(self.others())
    }

    /// Any member, each as likely as the next.
    pub fn random(&self) -> Option<Element<'_>> {
        let rank = fastrand::choice(0..self.len())?;
        match rank.checked_sub(self.ids.len()) {
            None => Some(id_of(self.ids.at(rank))),
            Some(rank) if rank < self.uuids.len() => self.uuids.random().map(uuid_of),
            Some(_) => self.texts.random().map(text_of),
        }
    }

    /// Visits about `count` members from `cursor` on, and returns the next cursor, or 0 at the end.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(Element<'a>),
    ) -> u64 {
        let stage = cursor & ((1 << STAGE_BITS) - 1);
        let mut position = cursor >> STAGE_BITS;
        let mut left = count;
        if stage < AT_UUID {
            let mut previous = 0;
            for id in self.ids.values_from(if stage == AT_LARGE_ID {
                position << DROPPED_BITS
            } else {
                position
            }) {
                if left == 0 && cursor_at(id) != previous {
                    return cursor_at(id);
                }
                visit(id_of(id));
                previous = cursor_at(id);
                left = left.saturating_sub(1);
            }
            position = 0;
        }
        if stage < AT_TEXT {
            if let Some(next) = self
                .uuids
                .scan(position as u32, left, |stored| visit(uuid_of(stored)))
            {
                return u64::from(next) << STAGE_BITS | AT_UUID;
            }
            position = 0;
        }
        let next = self
            .texts
            .scan(position as u32, left, |stored| visit(text_of(stored)));
        next.map_or(0, |next| u64::from(next) << STAGE_BITS | AT_TEXT)
    }

    /// Takes one step towards a member. The last one says what is left to fetch.
    #[inline]
    pub fn prefetch(&self, step: u8, member: Element, edits: bool) -> Option<Wanted> {
        let goes_on = match self.home_of(&member) {
            Home::Table(dict, key) => dict.prefetch(step, key.hash),
            Home::Ids(None, _) => false,
            Home::Ids(Some(chunk), id) if step > 0 => return Some(chunk.want(id, edits)),
            Home::Ids(Some(chunk), id) => {
                chunk.prefetch(id);
                !chunk.is_one_page()
            }
        };
        (!goes_on).then(Wanted::default)
    }
}
