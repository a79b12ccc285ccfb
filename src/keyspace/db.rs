//! One shard's part of one database.

use crate::memory::SharedBytes;
use crate::table::{Dict, Key, NewPayload, Payload, Place, Stored, fits_inline};
use crate::types::{Type, Typed, Value, ValueRef, View, WrongType};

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

/// What the values of a database add up to.
#[derive(Clone, Default)]
#[repr(C)]
pub struct Sums {
    /// Of each type's own statistic.
    pub statistics: [usize; Type::ALL.len()],
    /// How many values have parts with deadlines.
    pub with_expiring_parts: usize,
    /// How many values of each type are in each class, up to the last class in use.
    pub sizes: Vec<[u32; Type::ALL.len()]>,
}

impl Sums {
    pub fn add_counts(&mut self, other: &Self) {
        self.with_expiring_parts += other.with_expiring_parts;
        for (total, statistic) in self.statistics.iter_mut().zip(other.statistics) {
            *total += statistic;
        }
    }

    pub fn add_sizes(&mut self, other: &Self) {
        self.allow_classes(other.sizes.len());
        let totals = self.sizes.as_flattened_mut();
        for (total, count) in totals.iter_mut().zip(other.sizes.as_flattened()) {
            *total = total.saturating_add(*count);
        }
    }

    #[inline(always)]
    fn allow_classes(&mut self, classes: usize) {
        if self.sizes.len() < classes {
            std::hint::cold_path();
            self.sizes.resize(classes, [0; _]);
        }
    }
}

/// A value's class is the number of bits in its length.
#[inline(always)]
fn size_class(len: usize) -> usize {
    (usize::BITS - len.leading_zeros()) as usize
}

/// One value's share of the [`Sums`].
#[derive(Clone, Copy)]
struct Share {
    kind: Type,
    len: usize,
    statistic: usize,
    next_deadline: Option<i64>,
}

impl Share {
    #[inline(always)]
    fn of(value: ValueRef) -> Self {
        Self {
            kind: value.kind(),
            len: value.len(),
            statistic: value.statistic(),
            next_deadline: value.next_deadline(),
        }
    }

    #[inline(always)]
    fn of_typed<T: Typed>(value: &T) -> Self {
        Self {
            kind: T::TYPE,
            len: T::len(value.as_view()),
            statistic: T::statistic(value.as_view()),
            next_deadline: T::next_deadline(value.as_view()),
        }
    }

    /// Whether the other adds to the sums as this does.
    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        let has_same_top_bit = self.len ^ other.len <= self.len & other.len;
        has_same_top_bit
            && self.kind == other.kind
            && self.statistic == other.statistic
            && self.next_deadline == other.next_deadline
    }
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

    #[inline(always)]
    fn add_share(&mut self, key: Key, share: Share) {
        self.sums.statistics[share.kind as usize] += share.statistic;
        self.sums.allow_classes(size_class(share.len) + 1);
        self.sums.sizes[size_class(share.len)][share.kind as usize] += 1;
        if let Some(deadline) = share.next_deadline {
            self.sums.with_expiring_parts += 1;
            self.dict.schedule(key, deadline);
        }
    }

    #[inline(always)]
    fn remove_share(&mut self, share: Share) {
        self.sums.statistics[share.kind as usize] -= share.statistic;
        self.sums.sizes[size_class(share.len)][share.kind as usize] -= 1;
        self.sums.with_expiring_parts -= usize::from(share.next_deadline.is_some());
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
        self.remove_share(Share::of(self.item(place).value()));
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
        if !before.equals(after) {
            self.remove_share(before);
            self.add_share(key, after);
        }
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

    /// Changes a value. One that lies beside its key is changed in `workspace`, and is copied back
    /// if `edit` returns `true` beside its result.
    #[inline(always)]
    pub fn edit<T: Typed, R>(
        &mut self,
        key: Key,
        place: Place,
        workspace: &mut SharedBytes,
        edit: impl FnOnce(&mut T) -> (R, bool),
    ) -> Result<R, WrongType> {
        let before;
        let after;
        let result;
        if place.is_outside() {
            let stored = self.dict.outside_mut(place);
            T::of(stored.view())?;
            let mut value = T::try_from(std::mem::take(stored))?;
            before = Share::of_typed(&value);
            (result, _) = edit(&mut value);
            after = Share::of_typed(&value);
            // The place has held an empty value meanwhile, which owns nothing.
            std::mem::forget(std::mem::replace(stored, value.into()));
        } else {
            let View::Packed(bytes) = T::of(self.item(place).value())? else {
                unreachable!("an inline value is packed");
            };
            let old_len = bytes.len();
            workspace.splice(0..workspace.len(), bytes);
            let mut value = T::try_from(Value::Packed(T::TYPE, std::mem::take(workspace)))?;
            before = Share::of_typed(&value);
            let has_changed;
            (result, has_changed) = edit(&mut value);
            after = Share::of_typed(&value);
            match value.into() {
                Value::Packed(_, bytes) if !has_changed || fits_inline(key.name, bytes.len()) => {
                    if has_changed {
                        self.dict.set_inline(place, old_len, &bytes);
                    }
                    *workspace = bytes;
                }
                value if has_changed => self.move_outside(key, place, value),
                _ => return Ok(result),
            }
        }
        if !before.equals(after) {
            self.remove_share(before);
            self.add_share(key, after);
        }
        Ok(result)
    }

    #[cold]
    fn move_outside(&mut self, key: Key, place: Place, value: Value) {
        let deadline = self.item(place).deadline();
        self.dict
            .replace(place, key.name, NewPayload::Outside(value), deadline);
    }
}
