//! A large set.

use super::ids::Ids;
use crate::table::{Dict, Key, NewPayload, Stored};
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

impl Members {
    #[inline]
    pub fn len(&self) -> usize {
        self.ids.len() + self.uuids.len() + self.texts.len()
    }

    #[inline]
    pub fn contains(&self, member: Element) -> bool {
        match member {
            Element::Integer(id) => self.ids.contains(id.cast_unsigned()),
            Element::Uuid(uuid) => self.uuids.find(Key::new(&uuid.0)).is_some(),
            Element::Text(text) => self.texts.find(Key::new(text)).is_some(),
        }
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

    /// Takes one step towards a member, and says whether another follows.
    #[inline]
    pub fn prefetch(&self, step: u8, member: Element) -> bool {
        let (dict, hash) = match member {
            Element::Integer(id) => {
                if let Some(chunk) = self.ids.chunk_for(id.cast_unsigned()) {
                    chunk.prefetch(id.cast_unsigned());
                }
                return false;
            }
            Element::Uuid(uuid) => (&self.uuids, Key::new(&uuid.0).hash),
            Element::Text(text) => (&self.texts, Key::new(text).hash),
        };
        dict.prefetch(step, hash)
    }
}
