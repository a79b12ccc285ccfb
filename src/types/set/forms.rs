//! A set in any of its forms.

use triomphe::Arc;

use super::builder::Builder;
use super::members::{Members, id_of};
use super::packed::{self, MOST_LISTED, Packed};
use crate::config::Packing;
use crate::memory::{WORTH_OVERLAPPING, Wanted};
use crate::types::starts::{Starts, last_first};
use crate::types::{Element, Form, Insertion, View};

pub type Set = Form<Members>;
pub type SetRef<'a> = View<'a, Members>;

fn is_integer(member: &Element) -> bool {
    matches!(member, Element::Integer(_))
}

/// `None` unless all are integers.
pub(super) fn integers_of(members: &[Element]) -> Option<Vec<i64>> {
    let mut integers = Vec::with_capacity(members.len());
    for member in members {
        let Element::Integer(integer) = *member else {
            return None;
        };
        integers.push(integer);
    }
    Some(integers)
}

pub(super) fn can_list(len: usize, member: Element, packing: Packing) -> bool {
    len <= packing.set_entries.min(MOST_LISTED) && member.is_within(packing.set_value)
}

/// A set that Redis would not pack stays listed while it is this small, since a table would double its size.
fn can_stay_listed(len: usize, bytes: impl FnOnce() -> usize, packing: Packing) -> bool {
    const LONGEST: usize = 2048;
    len <= packing.set_entries.min(MOST_LISTED) && bytes() <= LONGEST
}

/// A large set of members that may repeat.
pub(super) fn gather<'a>(members: impl Iterator<Item = Element<'a>>) -> Members {
    gather_in(Members::default(), members)
}

/// The same in a set that is empty, but may have room.
fn gather_in<'a>(mut large: Members, members: impl Iterator<Item = Element<'a>>) -> Members {
    let mut ids = Vec::new();
    for member in members {
        match member {
            Element::Integer(id) => ids.push(id.cast_unsigned()),
            _ => _ = large.add(member),
        }
    }
    ids.sort_unstable();
    ids.dedup();
    let mut builder = Builder::default();
    ids.into_iter().for_each(|id| builder.push(id));
    large.ids = builder.finish();
    large
}

impl Set {
    /// A set of distinct members. A small one keeps their order, unless all are integers.
    pub fn from_distinct(members: &[Element], packing: Packing) -> Self {
        if members.len() <= packing.set_integers
            && let Some(mut integers) = integers_of(members)
        {
            integers.sort_unstable();
            Self::Packed(packed::of_integers(&integers))
        } else if members
            .iter()
            .all(|&member| can_list(members.len(), member, packing))
        {
            Self::Packed(packed::listed(members.iter().copied()))
        } else {
            Self::outgrown(members, packing)
        }
    }

    /// A set of distinct members that would be a hash table in Redis.
    pub(super) fn outgrown(members: &[Element], packing: Packing) -> Self {
        let bytes = || members.iter().map(|member| member.text_len()).sum();
        if !can_stay_listed(members.len(), bytes, packing) {
            return Self::large(gather_in(
                Members::with_room_for(members),
                members.iter().copied(),
            ));
        }
        let mut listed = packed::listed(members.iter().copied());
        packed::mark_outgrown(&mut listed);
        Self::Packed(listed)
    }

    pub(super) fn from_members(members: Members, packing: Packing) -> Self {
        if members.len() <= packing.set_integers.max(packing.set_entries) {
            Self::from_distinct(&members.iter().collect::<Vec<_>>(), packing)
        } else {
            Self::large(members)
        }
    }

    /// Returns whether the member is new.
    #[inline]
    pub fn add(&mut self, member: Element, packing: Packing) -> bool {
        let bytes = match self {
            Self::Large(members) => return Arc::make_mut(members).add(member),
            Self::Packed(bytes) => bytes,
        };
        let set = Packed::new(bytes);
        if let Element::Integer(integer) = member
            && set.is_integers()
            && set.len() < packing.set_integers
        {
            return packed::add_integer(bytes, integer);
        }
        let is_new = set.find(member).is_none();
        if is_new {
            self.add_to_packed(member, packing);
        }
        is_new
    }

    /// Adds a new member, which is not one more integer among a few others.
    #[inline]
    fn add_to_packed(&mut self, member: Element, packing: Packing) {
        let Self::Packed(bytes) = self else {
            unreachable!("the set is packed");
        };
        let set = Packed::new(bytes);
        let fits = |member| can_list(set.len() + 1, member, packing);
        if set.is_integers() {
            let members = set.chain([member]);
            *self = if (!is_integer(&member) || set.len() == 0) && members.clone().all(fits) {
                Self::Packed(packed::listed(members))
            } else {
                Self::outgrown(&members.collect::<Vec<_>>(), packing)
            };
        } else if fits(member) && !packed::is_outgrown(bytes) {
            packed::push(bytes, member);
        } else if can_stay_listed(set.len() + 1, || bytes.len() + member.text_len(), packing) {
            packed::push(bytes, member);
            packed::mark_outgrown(bytes);
        } else {
            *self = Self::large(gather(set.chain([member])));
        }
    }

    /// What adding a member does to these bytes, if they are a set of integers that only has to move up.
    #[inline(always)]
    pub fn insertion(bytes: &[u8], member: Element, packing: Packing) -> Option<Insertion> {
        let set = Packed::new(bytes);
        match member {
            Element::Integer(integer) if set.len() < packing.set_integers => {
                packed::insertion(set, integer)
            }
            _ => None,
        }
    }

    /// Adds a command's members, and counts the new ones.
    #[inline]
    pub fn add_all<'m>(
        &mut self,
        mut members: impl ExactSizeIterator<Item = Element<'m>> + Clone,
        packing: Packing,
    ) -> usize {
        if members.len() > packing.set_integers.min(packing.set_entries) {
            if self.is_outgrown_by(members.clone(), packing) {
                return self.unpack_and_add(&members.collect::<Vec<_>>());
            }
            // As in Redis, a new set lists its members if they are too many to be kept as integers.
            if self.view().len() == 0 && members.len() > packing.set_integers {
                *self = Self::Packed(packed::listed(std::iter::empty()));
            }
        }
        let mut added = 0;
        while let Some(member) = members.next() {
            added += usize::from(self.add(member, packing));
            let left = members.len();
            // On average, the others will meet half of themselves.
            if left > 0
                && self.view().is_listed()
                && Starts::pays(self.view().len() + left / 2, left)
            {
                added += self.add_while_listed(&mut members, packing);
            }
        }
        added
    }

    /// Adds members to a listed set until it is large, and counts the new ones.
    #[inline(never)]
    fn add_while_listed<'m>(
        &mut self,
        members: &mut impl ExactSizeIterator<Item = Element<'m>>,
        packing: Packing,
    ) -> usize {
        let before = self.view().len();
        let mut starts = None;
        while let Self::Packed(bytes) = self
            && let Some(member) = members.next()
        {
            let set = Packed::new(bytes);
            let starts = starts.get_or_insert_with(|| set.starts(1 + members.len()));
            if let Err(vacancy) = set.find_through(starts, member) {
                starts.add(vacancy, member.hash(), set.end());
                self.add_to_packed(member, packing);
            }
        }
        self.view().len() - before
    }

    /// As in Redis, more members than a packed set can have make it large at once, even if they repeat.
    fn is_outgrown_by<'m>(
        &self,
        mut members: impl ExactSizeIterator<Item = Element<'m>>,
        packing: Packing,
    ) -> bool {
        let Self::Packed(bytes) = self else {
            return false;
        };
        let set = Packed::new(bytes);
        let count = members.len();
        if set.len() == 0 {
            count > packing.set_entries
                && (count > packing.set_integers
                    || !members.next().is_some_and(|first| is_integer(&first)))
        } else if set.is_integers() {
            count > packing.set_integers
        } else {
            count > packing.set_entries
        }
    }

    #[cold]
    fn unpack_and_add(&mut self, members: &[Element]) -> usize {
        let set = self.view();
        let before = set.len();
        let mut large = gather_in(
            Members::with_room_for(members),
            set.iter().chain(members.iter().copied()),
        );
        large.trim();
        *self = Self::large(large);
        self.view().len() - before
    }

    /// Removes a command's members, and counts those that it had.
    #[inline]
    pub fn remove_all<'m>(&mut self, members: impl ExactSizeIterator<Item = Element<'m>>) -> usize {
        let pays = Starts::pays(self.view().len(), members.len()) && self.view().is_listed();
        let (Self::Packed(bytes), true) = (&mut *self, pays) else {
            return members.filter(|&member| self.remove(member)).count();
        };
        let set = Packed::new(bytes);
        let starts = set.starts(0);
        let found = members.filter_map(|member| set.find_through(&starts, member).ok());
        let extents = last_first(found, |extent| extent.start);
        let count = extents.len();
        for extent in extents {
            packed::remove(bytes, extent);
        }
        count
    }

    pub fn remove(&mut self, member: Element) -> bool {
        match self {
            Self::Large(members) => Arc::make_mut(members).remove(member),
            Self::Packed(bytes) => {
                let Some(extent) = Packed::new(bytes).find(member) else {
                    return false;
                };
                packed::remove(bytes, extent);
                true
            }
        }
    }
}

impl<'a> SetRef<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => Packed::new(bytes).len(),
            Self::Large(members) => members.len(),
        }
    }

    /// Whether it is plain to see that all its members are integers, and none is negative.
    pub fn has_only_ids(self) -> bool {
        match self {
            Self::Packed(bytes) => {
                let mut set = Packed::new(bytes);
                set.is_integers() && !matches!(set.next(), Some(Element::Integer(..0)))
            }
            Self::Large(members) => {
                let mut negatives = members.ids.values_from(i64::MIN.cast_unsigned());
                self.slow_len() == 0 && negatives.next().is_none()
            }
        }
    }

    /// Whether its members can only be found by going through them.
    pub fn is_listed(self) -> bool {
        matches!(self, Self::Packed(bytes) if !Packed::new(bytes).is_integers())
    }

    /// Whether Redis would have it as a hash table.
    pub(super) fn is_hashtable(self) -> bool {
        match self {
            Self::Packed(bytes) => packed::is_outgrown(bytes),
            Self::Large(_) => true,
        }
    }

    /// How many members take a lookup each in an operation on the whole set.
    pub fn slow_len(self) -> usize {
        match self {
            Self::Packed(_) => self.len(),
            Self::Large(members) => members.len() - members.ids.len(),
        }
    }

    #[inline]
    pub fn contains(self, member: Element) -> bool {
        match self {
            Self::Packed(bytes) => Packed::new(bytes).find(member).is_some(),
            Self::Large(members) => members.contains(member),
        }
    }

    /// A bit for each of up to [`crate::memory::LOOKUPS`] members that it has.
    #[inline]
    pub fn find_all(self, members: &[Element]) -> u64 {
        match self {
            Self::Packed(bytes) => Packed::new(bytes).find_all(members),
            Self::Large(large) => large.find_all(members),
        }
    }

    /// Takes one step towards a member. The last one says what is left to fetch.
    #[inline]
    pub fn prefetch(self, step: u8, member: Element, edits: bool) -> Option<Wanted> {
        match self {
            Self::Packed(_) => Some(Wanted::default()),
            Self::Large(members) => members.prefetch(step, member, edits),
        }
    }

    /// Fetches the places of a command's members, if it has several.
    #[inline(always)]
    pub fn prefetch_all<'m>(self, members: impl ExactSizeIterator<Item = &'m [u8]>) {
        if let (Self::Large(set), WORTH_OVERLAPPING..) = (self, members.len()) {
            set.prefetch_all(members.map(Element::new));
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Element<'a>> {
        let (packed, large) = self.either();
        packed.chain(large.into_iter().flat_map(Members::iter))
    }

    /// The members in an order for seeking some that others have. Ids lie in order, and sets often share
    /// only their oldest or their newest.
    #[inline]
    pub fn scattered(self) -> impl Iterator<Item = Element<'a>> {
        let (packed, large) = self.either();
        let members = |large: &'a Members| large.ids.scattered().map(id_of).chain(large.others());
        packed.chain(large.into_iter().flat_map(members))
    }

    #[inline(always)]
    fn either(self) -> (Packed<'a>, Option<&'a Members>) {
        match self {
            Self::Packed(bytes) => (Packed::new(bytes), None),
            Self::Large(members) => (Packed::new(&[]), Some(members)),
        }
    }

    /// The members as numbers, if they are packed as an array of ids.
    #[inline]
    pub fn as_short_ids(self) -> Option<impl ExactSizeIterator<Item = u32>> {
        match self {
            Self::Packed(bytes) => Packed::new(bytes).as_short_ids(),
            Self::Large(_) => None,
        }
    }

    /// Any member, each as likely as the next.
    pub fn random(self) -> Option<Element<'a>> {
        match self {
            Self::Packed(bytes) => Packed::new(bytes).at(fastrand::choice(0..self.len())?),
            Self::Large(members) => members.random(),
        }
    }

    /// Visits about `count` members from `cursor` on, and returns the next cursor, or 0 at the end.
    pub fn scan(self, cursor: u64, count: usize, visit: impl FnMut(Element<'a>)) -> u64 {
        match self {
            Self::Large(members) => members.scan(cursor, count, visit),
            Self::Packed(_) => {
                self.iter().for_each(visit);
                0
            }
        }
    }
}
