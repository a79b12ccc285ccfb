//! One shard's part of one database.

use super::sums::{Share, Sums};
use crate::memory::{SharedBytes, lend};
use crate::table::{Dict, Key, NewPayload, Payload, Place, Stored, fits_inline};
use crate::types::{Insertion, Type, Typed, Value, ValueRef, View, WrongType};

/// A stored key.
#[derive(Clone, Copy)]
pub struct Item<'a>(pub(super) Stored<'a, Value>);

impl<'a> Item<'a> {
    #[inline(always)]
    pub fn key(self) -> &'a [u8] {
        self.0.key()
    }

    #[inline(always)]
    pub fn value(self) -> ValueRef<'a> {
        match self.0.value() {
            Payload::Inline(kind, bytes) => ValueRef::Packed(Type::ALL[usize::from(kind)], bytes),
            Payload::Outside(value) => value.view(),
        }
    }

    /// A clone of the value, which takes constant time.
    #[inline]
    pub fn to_value(self) -> Value {
        match self.0.value() {
            Payload::Inline(kind, bytes) => {
                Value::Packed(Type::ALL[usize::from(kind)], bytes.into())
            }
            Payload::Outside(value) => value.clone(),
        }
    }

    /// In milliseconds since the Unix epoch.
    #[inline(always)]
    pub fn deadline(self) -> Option<i64> {
        self.0.deadline()
    }

    #[inline(always)]
    pub fn has_expired(self, now: i64) -> bool {
        self.deadline().is_some_and(|deadline| now > deadline)
    }

    #[inline(always)]
    pub fn usage(self) -> u32 {
        self.0.usage()
    }

    pub fn memory(self) -> usize {
        match self.0.value() {
            Payload::Inline(..) => self.0.footprint(),
            Payload::Outside(value) => {
                self.0.footprint().max(self.key().len()) + value.heap_bytes()
            }
        }
    }
}

/// What an edit did.
pub struct Changes {
    pub count: usize,
    pub left_nothing: bool,
}

#[derive(Default)]
pub struct Db {
    pub dict: Dict<Value>,
    pub sums: Sums,
}

/// A value on its way in: whole, or as the bytes of its packed form.
pub enum NewValue<'a> {
    Whole(Value),
    Packed(Type, &'a [u8]),
}

impl NewValue<'_> {
    #[inline(always)]
    pub fn view(&self) -> ValueRef<'_> {
        match self {
            Self::Whole(value) => value.view(),
            Self::Packed(kind, bytes) => ValueRef::Packed(*kind, bytes),
        }
    }

    #[inline(always)]
    fn with_payload<R>(self, key: Key, store: impl FnOnce(NewPayload<Value>) -> R) -> R {
        match self {
            Self::Packed(kind, bytes) => store(NewPayload::Bytes(kind as u8, bytes)),
            Self::Whole(Value::Packed(kind, bytes)) if fits_inline(key.name, bytes.len()) => {
                store(NewPayload::Bytes(kind as u8, &bytes))
            }
            Self::Whole(value) => store(NewPayload::Outside(value)),
        }
    }
}

impl Db {
    pub fn len(&self) -> usize {
        self.dict.len()
    }

    #[inline(always)]
    pub fn item(&self, place: Place) -> Item<'_> {
        Item(self.dict.at(place))
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<(Place, Item<'_>)> {
        let (place, stored) = self.dict.get(key)?;
        Some((place, Item(stored)))
    }

    /// Whether one of its keys has expired, or a part of that.
    #[inline(always)]
    pub fn is_due(&self, item: Item, now: i64) -> bool {
        item.has_expired(now)
            || (self.sums.with_expiring_parts > 0
                && item.value().next_deadline().is_some_and(|time| time < now))
    }

    #[inline(always)]
    fn add_share(&mut self, key: Key, share: Share) {
        self.sums.add(share);
        if let Some(deadline) = share.next_deadline {
            self.dict.schedule(key, deadline);
        }
    }

    #[inline(always)]
    fn replace_share(&mut self, key: Key, before: Share, after: Share) {
        if !before.equals(after) {
            self.sums.remove(before);
            self.add_share(key, after);
        }
    }

    /// Adds a key that is not there.
    #[inline]
    pub fn insert(&mut self, key: Key, value: NewValue, deadline: Option<i64>, usage: u32) {
        let share = Share::of(value.view());
        value.with_payload(key, |payload| {
            self.dict.insert(key, payload, deadline, usage)
        });
        self.add_share(key, share);
    }

    /// Returns the value, unless that lay beside its key.
    pub fn remove(&mut self, place: Place) -> Option<Value> {
        self.sums.remove(Share::of(self.item(place).value()));
        self.dict.remove(place)
    }

    /// Returns the old value, unless that lay beside its key.
    #[inline]
    pub fn replace(
        &mut self,
        key: Key,
        place: Place,
        value: NewValue,
        deadline: Option<i64>,
    ) -> Option<Value> {
        let old = self.item(place);
        let before = Share::of(old.value());
        let after = Share::of(value.view());
        let keeps_form = old.deadline() == deadline && before.kind == after.kind;
        let inline_len = match old.0.value() {
            Payload::Inline(_, bytes) => Some(bytes.len()),
            Payload::Outside(_) => None,
        };
        self.replace_share(key, before, after);
        if let NewValue::Packed(_, bytes) = value
            && let Some(old_len) = inline_len
            && keeps_form
            && fits_inline(key.name, bytes.len())
        {
            self.dict.set_inline(place, old_len, bytes);
            return None;
        }
        value.with_payload(key, |payload| {
            self.dict.replace(place, key.name, payload, deadline)
        })
    }

    /// Changes a value, or an empty one if there is no `place`. `edit` returns how many changes it made.
    /// A value that lies beside its key is changed in `workspace`, and is copied back if there were any.
    /// A new one is returned, for the caller to insert.
    #[inline(always)]
    pub fn edit<T: Typed, E: From<WrongType>>(
        &mut self,
        key: Key,
        place: Option<Place>,
        workspace: &mut SharedBytes,
        edit: impl FnOnce(&mut T) -> Result<usize, E>,
    ) -> Result<(Changes, Option<Value>), E> {
        // A value that has no place of its own, and the record that it may have come from.
        let mut loose = None;
        let mut inline = None;
        let value = match place {
            None => loose.insert(T::default().into()),
            Some(place) if place.is_outside() => {
                let stored = self.dict.outside_mut(place);
                T::of(stored.view())?;
                stored
            }
            Some(place) => {
                let record = self.dict.record_mut(place);
                let View::Packed(bytes) = T::of(Item(record.stored()).value())? else {
                    unreachable!("an inline value is packed");
                };
                let len = bytes.len();
                workspace.splice(0..workspace.len(), bytes);
                inline = Some((place, record, len));
                loose.insert(Value::Packed(T::TYPE, std::mem::take(workspace)))
            }
        };
        // Other keys have their values in the same cache line, and other threads may be reading those.
        let (before, outcome, after) = lend(
            value,
            #[inline(always)]
            |value| {
                let mut value = T::try_from(value).expect("its type has been checked");
                let before = Share::of_view::<T>(value.as_view());
                let outcome = edit(&mut value);
                let after = Share::of_view::<T>(value.as_view());
                (value.into(), (before, outcome, after))
            },
        );
        let has_changed = matches!(outcome, Ok(1..));
        let left_nothing = has_changed && !T::MAY_BE_EMPTY && after.len == 0;
        let changes = outcome.map(|count| Changes {
            count,
            left_nothing,
        });
        match (inline, loose) {
            (Some((place, record, old_len)), Some(value)) => match value {
                Value::Packed(_, bytes) if !has_changed || fits_inline(key.name, bytes.len()) => {
                    if has_changed {
                        record.set_inline(old_len, &bytes);
                    }
                    *workspace = bytes;
                }
                value if has_changed => self.move_outside(key, place, value),
                _ => return Ok((changes?, None)),
            },
            (None, Some(new)) => {
                return Ok((changes?, (has_changed && !left_nothing).then_some(new)));
            }
            (_, None) => {}
        }
        self.replace_share(key, before, after);
        Ok((changes?, None))
    }

    /// Makes the insertion that `plan` finds for a value that lies beside its key, and returns the number
    /// of changes. With `None` there is no such value or insertion, or no room for it.
    #[inline(always)]
    pub fn insert_in_place<T: Typed>(
        &mut self,
        key: Key,
        place: Place,
        plan: impl FnOnce(&[u8]) -> Option<Insertion>,
    ) -> Option<usize> {
        if place.is_outside() {
            return None;
        }
        let record = self.dict.record_mut(place);
        let value @ View::Packed(bytes) = T::of(Item(record.stored()).value()).ok()? else {
            return None;
        };
        let insertion = plan(bytes).filter(|new| fits_inline(key.name, bytes.len() + new.len))?;
        if insertion.len == 0 {
            return Some(0);
        }
        let before = Share::of_view::<T>(value);
        let after = Share {
            len: before.len + 1,
            ..before
        };
        let len = bytes.len();
        record.insert_inline(len, insertion.at, &insertion.bytes[..insertion.len]);
        self.replace_share(key, before, after);
        Some(1)
    }

    #[cold]
    fn move_outside(&mut self, key: Key, place: Place, value: Value) {
        let deadline = self.item(place).deadline();
        self.dict
            .replace(place, key.name, NewPayload::Outside(value), deadline);
    }
}
