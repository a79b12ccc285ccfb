//! What the values of a database add up to.

use crate::types::{Type, Typed, ValueRef, View};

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
    #[inline(always)]
    pub(super) fn add(&mut self, share: Share) {
        self.statistics[share.kind as usize] += share.statistic;
        self.allow_classes(size_class(share.len) + 1);
        self.sizes[size_class(share.len)][share.kind as usize] += 1;
        self.with_expiring_parts += usize::from(share.next_deadline.is_some());
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, share: Share) {
        self.statistics[share.kind as usize] -= share.statistic;
        self.sizes[size_class(share.len)][share.kind as usize] -= 1;
        self.with_expiring_parts -= usize::from(share.next_deadline.is_some());
    }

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
pub(super) struct Share {
    pub kind: Type,
    pub len: usize,
    pub statistic: usize,
    pub next_deadline: Option<i64>,
}

impl Share {
    #[inline(always)]
    pub fn of(value: ValueRef) -> Self {
        Self {
            kind: value.kind(),
            len: value.len(),
            statistic: value.statistic(),
            next_deadline: value.next_deadline(),
        }
    }

    #[inline(always)]
    pub fn of_view<T: Typed>(value: View<T::Large>) -> Self {
        Self {
            kind: T::TYPE,
            len: T::len(value),
            statistic: T::statistic(value),
            next_deadline: T::next_deadline(value),
        }
    }

    /// Whether the other adds to the sums as this does.
    #[inline(always)]
    pub fn equals(self, other: Self) -> bool {
        let has_same_top_bit = self.len ^ other.len <= self.len & other.len;
        has_same_top_bit
            && self.kind == other.kind
            && self.statistic == other.statistic
            && self.next_deadline == other.next_deadline
    }
}
