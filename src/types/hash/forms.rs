//! A hash in either of its forms.

use triomphe::Arc;

use super::packed::{self, Extent, Field, Fields};
use crate::config::Packing;
use crate::memory::{SharedBytes, WORTH_OVERLAPPING, fetch_in_batches};
use crate::table::{Dict, Key, NewPayload, Payload, Probe, Seen, Stored};
use crate::types::starts::{Starts, last_first};
use crate::types::{Element, Form, View};

/// With so many fields for a new hash, looking for each among the earlier ones costs more than hashing it.
const WORTH_BUILDING: usize = 4;

pub type Table = Dict<SharedBytes>;
pub type Hash = Form<Table>;
pub type HashRef<'a> = View<'a, Table>;

#[inline]
fn field_of(stored: Stored<'_, SharedBytes>) -> Field<'_> {
    let value = match stored.value() {
        Payload::Inline(_, bytes) => bytes,
        Payload::Outside(bytes) => bytes,
    };
    Field {
        name: Element::Text(stored.key()),
        value: Element::Text(value),
        deadline: stored.deadline(),
    }
}

fn set_in_table(table: &mut Table, field: Field) -> bool {
    field.name.with_text(|name| {
        field.value.with_text(|value| {
            let key = Key::new(name);
            let place = table.find(key);
            match place {
                Some(place) => {
                    _ = table.replace(place, name, NewPayload::Bytes(0, value), field.deadline)
                }
                None => table.insert(key, NewPayload::Bytes(0, value), field.deadline, 0),
            }
            place.is_none()
        })
    })
}

/// Makes a hash of fields that are all at hand. Only a name that seems to repeat is looked for.
pub struct HashBuilder {
    /// It has the fields for as long as they can be packed, are without deadlines and surely distinct.
    small: Option<packed::Builder>,
    hash: Hash,
    names: Seen,
}

impl HashBuilder {
    #[inline]
    pub fn with_capacity(fields: usize) -> Self {
        Self {
            small: Some(packed::Builder::new()),
            hash: Hash::default(),
            names: Seen::with_capacity(fields),
        }
    }

    /// As [`Hash::set`].
    #[inline(always)]
    pub fn set(&mut self, field: Field, packing: Packing) -> bool {
        let is_unseen = self.names.insert(field.name.hash());
        if is_unseen
            && let Some(small) = &mut self.small
            && small.try_push(field, packing)
        {
            return true;
        }
        self.set_any(field, is_unseen, packing)
    }

    #[inline(never)]
    fn set_any(&mut self, field: Field, is_unseen: bool, packing: Packing) -> bool {
        if is_unseen {
            self.hash().store(field, None, packing)
        } else {
            self.hash().set(field, packing)
        }
    }

    #[inline]
    fn hash(&mut self) -> &mut Hash {
        if let Some(small) = self.small.take() {
            self.hash = Hash::Packed(small.finish());
        }
        &mut self.hash
    }

    #[inline]
    pub fn finish(&mut self) -> Hash {
        std::mem::take(self.hash())
    }
}

impl Hash {
    /// Stores a field whose elements come from [`Element::new`], and says whether it is new.
    #[inline]
    pub fn set(&mut self, field: Field, packing: Packing) -> bool {
        let extent = match self {
            Self::Packed(bytes) => Fields::new(bytes)
                .find(field.name)
                .map(|(_, extent)| extent),
            Self::Large(_) => None,
        };
        self.store(field, extent, packing)
    }

    /// Stores a command's fields, and counts the new ones. As in Redis, more than a packed hash can
    /// have make it large at once.
    #[inline]
    pub fn set_all<'f>(
        &mut self,
        fields: impl ExactSizeIterator<Item = Field<'f>>,
        packing: Packing,
    ) -> usize {
        match self {
            Self::Packed(bytes) if fields.len() > packing.hash_entries => {
                let before = Fields::new(bytes).len();
                *self = Self::unpacked(Fields::new(bytes), fields);
                self.view().len() - before
            }
            Self::Packed(bytes) if bytes.is_empty() && fields.len() >= WORTH_BUILDING => {
                let mut hash = HashBuilder::with_capacity(fields.len());
                let added = fields.filter(|&field| hash.set(field, packing)).count();
                *self = hash.finish();
                added
            }
            Self::Packed(bytes)
                if let Some(starts) = Fields::new(bytes).starts_for(fields.len()) =>
            {
                let before = self.view().len();
                self.set_through(starts, fields, packing);
                self.view().len() - before
            }
            _ => fields.filter(|&field| self.set(field, packing)).count(),
        }
    }

    /// Uses `starts` for as long as the hash keeps its layout.
    #[inline(never)]
    fn set_through<'f>(
        &mut self,
        mut starts: Starts,
        mut fields: impl Iterator<Item = Field<'f>>,
        packing: Packing,
    ) {
        while let Self::Packed(bytes) = self
            && let Some(field) = fields.next()
        {
            let old = Fields::new(bytes);
            let (end, had_deadlines) = (old.end(), old.has_deadlines);
            let found = old
                .find_through(&starts, field.name)
                .map(|(_, extent)| extent);
            self.store(field, found.ok(), packing);
            let new = match self {
                Self::Packed(bytes) if Fields::new(bytes).has_deadlines == had_deadlines => {
                    Fields::new(bytes)
                }
                _ => break,
            };
            match found {
                Ok(extent) => {
                    starts.shift(new.offset_for(extent), new.end() as isize - end as isize)
                }
                Err(vacancy) => starts.add(vacancy, field.name.hash(), end),
            }
        }
        fields.for_each(|field| _ = self.set(field, packing));
    }

    /// Gives a field the value that `decide` makes of its old one. It keeps its deadline.
    #[inline(always)]
    pub fn update<'v, E>(
        &mut self,
        name: &[u8],
        packing: Packing,
        decide: impl FnOnce(Option<Element>) -> Result<Element<'v>, E>,
    ) -> Result<(), E> {
        let element = Element::new(name);
        let (old, extent) = match &*self {
            Self::Packed(bytes) => Fields::new(bytes).find(element).unzip(),
            Self::Large(_) => (self.view().get(name), None),
        };
        let field = Field {
            name: element,
            value: decide(old.map(|field| field.value))?,
            deadline: old.and_then(|field| field.deadline),
        };
        self.store(field, extent, packing);
        Ok(())
    }

    /// `extent` is where a packed hash has the field, unless it lacks it. Returns whether it is new.
    #[inline]
    fn store(&mut self, field: Field, extent: Option<Extent>, packing: Packing) -> bool {
        let bytes = match self {
            Self::Large(table) => return set_in_table(Arc::make_mut(table), field),
            Self::Packed(bytes) => bytes,
        };
        let fields = Fields::new(bytes);
        let has_room = packed::has_room(bytes.len(), fields.len(), extent.is_none(), packing);
        let is_short = field.is_short(packing);
        let others = || bytes.len() - extent.map_or(0, |extent| extent.rest().len());
        if !has_room || !(is_short || field.fits_beside(others())) {
            *self = Self::unpacked(fields, std::iter::once(field));
            return extent.is_none();
        } else if field.deadline.is_some() && !fields.has_deadlines {
            *bytes = packed::with_deadlines(fields);
            return self.set(field, packing);
        }
        match extent {
            Some(extent) => packed::replace(bytes, extent, field),
            None => packed::push(bytes, field),
        }
        if !is_short {
            packed::note_long_value(bytes);
        }
        extent.is_none()
    }

    #[cold]
    fn unpacked<'a>(fields: Fields, later: impl ExactSizeIterator<Item = Field<'a>>) -> Self {
        let mut table = Table::with_capacity(fields.len() + later.len());
        fields.for_each(|field| _ = set_in_table(&mut table, field));
        later.for_each(|field| _ = set_in_table(&mut table, field));
        table.trim();
        Self::large(table)
    }

    /// Shows `choose` a field, and changes its deadline if it exists and is chosen. Returns whether it has.
    #[inline]
    pub fn set_deadline_if(
        &mut self,
        name: &[u8],
        deadline: Option<i64>,
        choose: impl FnOnce(Option<Field>) -> bool,
    ) -> bool {
        match self {
            Self::Large(table) => {
                let found = table.get(Key::new(name));
                let (true, Some((place, _))) =
                    (choose(found.map(|(_, stored)| field_of(stored))), found)
                else {
                    return false;
                };
                Arc::make_mut(table).set_deadline(place, deadline);
            }
            Self::Packed(bytes) => {
                let (name, fields) = (Element::new(name), Fields::new(bytes));
                let found = fields.find(name);
                let (true, Some((_, mut extent))) = (choose(found.map(|(field, _)| field)), found)
                else {
                    return false;
                };
                if !fields.has_deadlines {
                    *bytes = packed::with_deadlines(fields);
                    (_, extent) = Fields::new(bytes)
                        .find(name)
                        .expect("it has the same fields");
                }
                packed::set_deadline(bytes, extent, deadline);
            }
        }
        true
    }

    /// Shows `choose` each of a command's fields in turn, and removes those that it chooses. Counts those
    /// that it had.
    #[inline]
    pub fn remove_all<'n>(
        &mut self,
        names: impl ExactSizeIterator<Item = &'n [u8]>,
        mut choose: impl FnMut(&'n [u8], Option<Field>) -> bool,
    ) -> usize {
        if let Self::Packed(bytes) = self
            && let fields = Fields::new(bytes)
            && let Some(starts) = fields.starts_for(names.len())
        {
            // A command may name a field twice.
            let mut is_taken = vec![false; bytes.len()];
            let chosen = names.filter_map(|name| {
                let found = fields.find_through(&starts, Element::new(name)).ok();
                let (field, extent) = found
                    .filter(|(_, extent)| !is_taken[extent.start()])
                    .unzip();
                let is_chosen = choose(name, field);
                let extent = extent.filter(|_| is_chosen)?;
                is_taken[extent.start()] = true;
                Some(extent)
            });
            let extents = last_first(chosen, Extent::start);
            for &extent in &extents {
                packed::remove(bytes, extent);
            }
            return extents.len();
        }
        names
            .filter(|name| self.remove_if(name, |field| choose(name, field)))
            .count()
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        self.remove_if(name, |_| true)
    }

    #[inline]
    fn remove_if(&mut self, name: &[u8], choose: impl FnOnce(Option<Field>) -> bool) -> bool {
        match self {
            Self::Large(table) => {
                let (place, stored) = table.get(Key::new(name)).unzip();
                let (true, Some(place)) = (choose(stored.map(field_of)), place) else {
                    return false;
                };
                Arc::make_mut(table).remove(place);
            }
            Self::Packed(bytes) => {
                let (field, extent) = Fields::new(bytes).find(Element::new(name)).unzip();
                let (true, Some(extent)) = (choose(field), extent) else {
                    return false;
                };
                packed::remove(bytes, extent);
            }
        }
        true
    }

    /// Removes about `limit` of the fields whose deadline is before `now`, and returns their names.
    pub fn remove_expired(&mut self, now: i64, limit: usize) -> Vec<Vec<u8>> {
        let names = match self {
            Self::Large(table) => {
                Arc::make_mut(table).take_due(now, limit, |stored| stored.deadline())
            }
            Self::Packed(bytes) => return packed::remove_due(bytes, now),
        };
        for name in &names {
            self.remove(name);
        }
        names
    }
}

/// Names and values that are read from a large hash are always [`Element::Text`].
impl<'a> HashRef<'a> {
    #[inline]
    pub(crate) fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => Fields::new(bytes).len(),
            Self::Large(table) => table.len(),
        }
    }

    #[inline]
    pub fn get(self, name: &[u8]) -> Option<Field<'a>> {
        match self {
            Self::Packed(bytes) => Fields::new(bytes)
                .find(Element::new(name))
                .map(|(field, _)| field),
            Self::Large(table) => table
                .get(Key::new(name))
                .map(|(_, stored)| field_of(stored)),
        }
    }

    /// Shows `visit` what [`Self::get`] gives for each of a command's names.
    #[inline]
    pub fn get_all<'n>(
        self,
        names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
        mut visit: impl FnMut(Option<Field<'a>>),
    ) {
        if let Self::Packed(bytes) = self
            && let fields = Fields::new(bytes)
            && let Some(starts) = fields.starts_for(names.len())
        {
            let found = names.map(|name| fields.find_through(&starts, Element::new(name)));
            return found.for_each(|found| visit(found.ok().map(|(field, _)| field)));
        }
        self.prefetch_all(names.clone());
        names.for_each(|name| visit(self.get(name)));
    }

    /// As iterating does, but in a tighter loop.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(Field<'a>)) {
        match self {
            Self::Packed(bytes) => Fields::new(bytes).for_each(visit),
            Self::Large(table) => table.iter().for_each(|stored| visit(field_of(stored))),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> {
        let (packed, table) = match self {
            Self::Packed(bytes) => (Fields::new(bytes), None),
            Self::Large(table) => (Fields::default(), Some(table)),
        };
        packed.chain(table.into_iter().flat_map(Table::iter).map(field_of))
    }

    /// Any field, each as likely as the next.
    pub fn random(self) -> Option<Field<'a>> {
        match self {
            Self::Packed(bytes) => Fields::new(bytes).at(fastrand::choice(0..self.len())?),
            Self::Large(table) => table.random().map(field_of),
        }
    }

    /// Whether [`Self::random`] goes through all the fields before the one that it draws.
    pub fn walks(self) -> bool {
        matches!(self, Self::Packed(bytes) if !Fields::new(bytes).has_landmarks())
    }

    /// Visits about `count` fields from `cursor` on, and returns the next cursor if any remain.
    pub fn scan(self, cursor: u32, count: usize, mut visit: impl FnMut(Field<'a>)) -> Option<u32> {
        match self {
            Self::Large(table) => table.scan(cursor, count, |stored| visit(field_of(stored))),
            Self::Packed(_) => {
                self.iter().for_each(visit);
                None
            }
        }
    }

    /// No field expires before this.
    #[inline]
    pub fn next_deadline(self) -> Option<i64> {
        match self {
            Self::Packed(bytes) => packed::soonest(bytes),
            Self::Large(table) if table.deadlines() > 0 => {
                Some(table.soonest().unwrap_or(i64::MAX))
            }
            _ => None,
        }
    }

    /// Takes one of three steps towards a field of a large hash, and says whether another follows.
    #[inline]
    pub fn prefetch(self, step: u8, name: crate::table::Hash) -> bool {
        matches!(self, Self::Large(table) if table.prefetch(step, name))
    }

    /// Fetches the places of a command's fields, if it has several.
    #[inline(always)]
    pub fn prefetch_all<'n>(self, names: impl ExactSizeIterator<Item = &'n [u8]>) {
        if let (Self::Large(table), WORTH_OVERLAPPING..) = (self, names.len()) {
            let probes = names.filter_map(|name| table.probe(Key::new(name).hash));
            fetch_in_batches(probes, |probes| Probe::prefetch_all(probes, true));
        }
    }
}
