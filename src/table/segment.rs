//! One segment of the table: linear probing that keeps its slots sorted by position.
//!
//! A slot lies at or after its home with no gap between. The last slot is always free, so a probe
//! needs no wrap-around. Any capacity works, so a segment grows by a third and stays well filled.

use triomphe::Arc;

use crate::memory::{good_size, prefetch};

/// Slots past the last home, for the run that starts there.
const TAIL: usize = 8;
const ARC_HEADER: usize = size_of::<usize>();

/// A position in the high half and a place in the low half.
#[derive(Clone, Copy, PartialEq)]
pub struct Slot(u64);

impl Slot {
    /// Sorts after every used slot. No owner has `u32::MAX` places.
    const FREE: Self = Self(u64::MAX);

    pub fn new(position: u32, place: u32) -> Self {
        Self(u64::from(position) << 32 | u64::from(place))
    }

    pub fn position(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn place(self) -> u32 {
        self.0 as u32
    }

    pub fn is_free(self) -> bool {
        self == Self::FREE
    }

    pub fn is_at(self, position: u32) -> bool {
        self.position() == position && !self.is_free()
    }
}

/// How positions spread over a segment.
#[derive(Clone, Copy, Default)]
struct Spread {
    /// The leading bits that all positions here share.
    depth: u32,
    homes: u32,
}

impl Spread {
    #[inline]
    fn home(self, position: u32) -> usize {
        ((u64::from(position << self.depth) * u64::from(self.homes)) >> 32) as usize
    }
}

#[derive(Clone, Default)]
pub struct Segment {
    slots: Option<Arc<[Slot]>>,
    spread: Spread,
    len: usize,
}

impl Segment {
    pub fn with_capacity(depth: u32, len: usize) -> Self {
        Self::build(depth, len, std::iter::empty())
    }

    /// Lays out sorted slots, with room for `expected` at about two thirds full.
    fn build(depth: u32, expected: usize, sorted: impl Iterator<Item = Slot>) -> Self {
        let wanted = (expected + expected * 3 / 8 + 1 + TAIL) * size_of::<Slot>();
        let count = (good_size(ARC_HEADER + wanted) - ARC_HEADER) / size_of::<Slot>();
        let spread = Spread {
            depth,
            homes: (count - TAIL) as u32,
        };
        let mut slots = vec![Slot::FREE; count];
        let (mut next, mut len) = (0, 0);
        for slot in sorted {
            let at = spread.home(slot.position()).max(next);
            if at + 2 >= slots.len() {
                slots.resize(at + at / 16 + TAIL, Slot::FREE);
            }
            slots[at] = slot;
            (next, len) = (at + 1, len + 1);
        }
        Self {
            slots: Some(Arc::from(&slots[..])),
            spread,
            len,
        }
    }

    #[cold]
    fn rebuild(&mut self) {
        *self = Self::build(
            self.spread.depth,
            self.len + 1,
            self.used(|_| true).into_iter(),
        );
    }

    /// The slots in use that `keep` accepts. Free slots fall at random, so this does not branch.
    fn used(&self, keep: impl Fn(u32) -> bool) -> Vec<Slot> {
        let mut used = vec![Slot::FREE; self.len + 1];
        let mut count = 0;
        for &slot in self.slots() {
            used[count] = slot;
            count += usize::from(!slot.is_free() & keep(slot.place()));
        }
        used.truncate(count);
        used
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(self.slots())
    }

    #[inline]
    pub fn slots(&self) -> &[Slot] {
        self.slots.as_deref().unwrap_or_default()
    }

    #[inline]
    fn slots_mut(&mut self) -> &mut [Slot] {
        let Some(slots) = &mut self.slots else {
            return &mut [];
        };
        if !slots.is_unique() {
            *slots = Arc::from(&slots[..]);
        }
        Arc::get_mut(slots).expect("just made unique")
    }

    /// The first slot that is free or not before `position`, from its home on.
    #[inline(always)]
    fn seek(&self, position: u32) -> usize {
        let (slots, mut at) = (self.slots(), self.spread.home(position));
        let is_before = |slot: &Slot| slot.position() < position;
        // All slots after that one fail the test too, so bisection finds it without a branch.
        if let Some(near) = slots.get(at..).and_then(<[_]>::first_chunk::<TAIL>) {
            let mut passed = 0;
            for step in [4, 2, 1] {
                passed += step * usize::from(is_before(&near[passed + step - 1]));
            }
            at += passed;
        }
        while slots.get(at).is_some_and(is_before) {
            at += 1;
        }
        at
    }

    /// The slots from `position` on, free ones included.
    #[inline(always)]
    pub fn from(&self, position: u32) -> &[Slot] {
        &self.slots()[self.seek(position)..]
    }

    /// Fetches the two cache lines that start `skip` slots after the position's home.
    #[inline(always)]
    pub fn prefetch(&self, position: u32, skip: usize) {
        let first = self
            .slots()
            .as_ptr()
            .wrapping_add(self.spread.home(position) + skip);
        prefetch(first);
        prefetch(first.wrapping_add(TAIL - 1));
    }

    /// An insertion also reads the count of owners, and shifts a run of slots.
    #[inline(always)]
    pub fn prefetch_to_insert(&self, position: u32) {
        prefetch(self.slots().as_ptr());
        self.prefetch(position, 2 * TAIL - 1);
    }

    pub fn insert(&mut self, mut slot: Slot) {
        if self.len * 20 >= self.spread.homes as usize * 17 {
            self.rebuild();
        }
        let at = self.seek(slot.position());
        let mut rest = self.slots_mut()[at..].iter_mut();
        for next in &mut rest {
            slot = std::mem::replace(next, slot);
            if slot.is_free() {
                break;
            }
        }
        let tail_is_full = rest.len() < 2;
        self.len += 1;
        if tail_is_full {
            self.rebuild();
        }
    }

    fn index_of(&self, slot: Slot) -> usize {
        let start = self.seek(slot.position());
        let offset = self.slots()[start..]
            .iter()
            .position(|&other| other == slot);
        start + offset.expect("the owner removes only what it inserted")
    }

    pub fn replace(&mut self, old: Slot, new: Slot) {
        let at = self.index_of(old);
        self.slots_mut()[at] = new;
    }

    pub fn remove(&mut self, slot: Slot) {
        let (mut at, spread) = (self.index_of(slot), self.spread);
        let slots = self.slots_mut();
        while !slots[at + 1].is_free() && spread.home(slots[at + 1].position()) <= at {
            slots[at] = slots[at + 1];
            at += 1;
        }
        slots[at] = Slot::FREE;
        self.len -= 1;
        if self.len * 3 + TAIL < spread.homes as usize {
            self.rebuild();
        }
    }

    /// `keep` is also asked about `u32::MAX`, and its answer ignored.
    pub fn retain(&mut self, keep: impl Fn(u32) -> bool) {
        if self.len > 0 {
            let kept = self.used(keep);
            *self = Self::build(self.spread.depth, kept.len(), kept.into_iter());
        }
    }

    pub fn split(&self) -> [Self; 2] {
        let (used, depth) = (self.used(|_| true), self.spread.depth);
        let middle = used.partition_point(|slot| (slot.position() << depth) >> 31 == 0);
        [&used[..middle], &used[middle..]]
            .map(|half| Self::build(depth + 1, half.len(), half.iter().copied()))
    }

    pub fn merge(low: &Self, high: &Self) -> Self {
        let used = [low, high].into_iter().flat_map(|half| half.used(|_| true));
        Self::build(low.spread.depth - 1, low.len + high.len, used)
    }
}
