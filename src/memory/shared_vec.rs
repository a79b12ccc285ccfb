//! A vector behind one thin pointer, which clones share until one of them writes.
//!
//! Its capacity is whatever the allocator's size class gives. There may be millions of these, so it
//! grows by one class at a time instead of doubling.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, Range};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering, fence};

use super::accounts::{Account, General};
use super::allocator::{good_size, move_if_sparse};
use super::prefetch::Wanted;

/// The unit and alignment of every allocation.
const UNIT: usize = 16;
/// The bits for the size of an allocation, which so stays below 16 GB.
const UNITS_BITS: u32 = 30;
/// Above this the allocator's classes are whole pages, and growing by one would copy too often.
const LARGEST_FINE_CLASS: usize = 32 * 1024;

#[repr(C)]
struct Header {
    owners: AtomicU32,
    /// The length, above the units of the whole allocation. As bytes, these need no padding.
    sizes: [u8; 8],
}

impl Header {
    #[inline(always)]
    fn len(&self) -> usize {
        (u64::from_ne_bytes(self.sizes) >> UNITS_BITS) as usize
    }

    /// Zero only in [`EMPTY`].
    #[inline(always)]
    fn bytes(&self) -> usize {
        (u64::from_ne_bytes(self.sizes) % (1 << UNITS_BITS)) as usize * UNIT
    }

    #[inline(always)]
    fn sizes(len: usize, bytes: usize) -> [u8; 8] {
        ((len as u64) << UNITS_BITS | (bytes / UNIT) as u64).to_ne_bytes()
    }
}

#[repr(C, align(16))]
struct Aligned(Header);

/// What a vector without an allocation points to. It never has a sole owner, so nobody writes to it.
static EMPTY: Aligned = Aligned(Header {
    owners: AtomicU32::new(0),
    sizes: [0; 8],
});

pub struct SharedVec<T, A: Account = General> {
    header: NonNull<Header>,
    contents: PhantomData<(T, A)>,
}

pub type SharedBytes = SharedVec<u8>;

// SAFETY: as with `Arc`, the count is atomic and the items change only through a sole owner.
unsafe impl<T: Send + Sync, A: Account> Send for SharedVec<T, A> {}
// SAFETY: as above.
unsafe impl<T: Send + Sync, A: Account> Sync for SharedVec<T, A> {}

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, UNIT).expect("sizes are below 16 GB")
}

impl<T, A: Account> SharedVec<T, A> {
    /// The bytes before the first item.
    const HEAD: usize = size_of::<Header>().next_multiple_of(align_of::<T>());

    pub const fn new() -> Self {
        const { assert!(size_of::<T>() > 0 && align_of::<T>() <= UNIT) };
        Self {
            header: NonNull::from_ref(&EMPTY).cast(),
            contents: PhantomData,
        }
    }

    pub fn with_capacity(capacity: usize) -> Self {
        if capacity == 0 {
            return Self::new();
        }
        let bytes = Self::bytes_for(capacity);
        // SAFETY: the size is not zero.
        let Some(header) = NonNull::new(unsafe { alloc::alloc(layout(bytes)) }) else {
            alloc::handle_alloc_error(layout(bytes));
        };
        A::record(bytes, 0);
        let header = header.cast();
        // SAFETY: the allocation is aligned, and large enough for a header.
        unsafe {
            header.write(Header {
                owners: AtomicU32::new(1),
                sizes: Header::sizes(0, bytes),
            })
        };
        Self {
            header,
            contents: PhantomData,
        }
    }

    #[inline]
    fn bytes_for(capacity: usize) -> usize {
        const LARGEST: usize = (UNIT << UNITS_BITS) - (1 << 20);
        assert!(capacity < LARGEST / size_of::<T>(), "a vector is too long");
        good_size(Self::HEAD + capacity * size_of::<T>())
    }

    /// The capacity of a vector that is made for so many items.
    pub fn room_with(len: usize) -> usize {
        (Self::bytes_for(len) - Self::HEAD) / size_of::<T>()
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: it is the static header, or that of an allocation which this vector keeps alive.
        unsafe { self.header.as_ref() }
    }

    #[inline(always)]
    fn items(&self) -> *mut T {
        self.header.as_ptr().wrapping_byte_add(Self::HEAD).cast()
    }

    /// # Safety
    /// This must be the sole owner, and exactly the first `len` items must be initialised.
    #[inline(always)]
    unsafe fn set_len(&mut self, len: usize) {
        // SAFETY: nobody else reads the header of a vector that has one owner.
        unsafe { (*self.header.as_ptr()).sizes = Header::sizes(len, self.heap_bytes()) };
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.header().bytes()
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.heap_bytes().saturating_sub(Self::HEAD) / size_of::<T>()
    }

    #[inline(always)]
    pub fn is_unique(&self) -> bool {
        self.header().owners.load(Ordering::Acquire) == 1
    }

    /// Moves an allocation that nobody shares out of a slab with holes.
    pub fn defragment(&mut self) {
        if self.is_unique() {
            // SAFETY: this is the only pointer to an allocation of that size, which holds none to itself.
            self.header = unsafe { move_if_sparse(self.header.cast(), self.heap_bytes()) }.cast();
        }
    }

    /// Fetches the header and about `count` items, without waiting for the header.
    #[inline(always)]
    pub fn prefetch(&self, count: usize) {
        match count {
            0 => super::prefetch(self.header.as_ptr()),
            _ => self.want(count).prefetch(),
        }
    }

    /// The same, for later.
    #[inline(always)]
    pub fn want(&self, count: usize) -> Wanted {
        Wanted::new(self.header.as_ptr(), Self::HEAD + count * size_of::<T>())
    }

    /// Fetches the item at `index`, which need not exist, without waiting for the header.
    #[inline(always)]
    pub fn prefetch_item(&self, index: usize) {
        super::prefetch(self.items().wrapping_add(index));
    }
}

impl<T: Clone, A: Account> SharedVec<T, A> {
    /// Makes this the sole owner of an allocation with room for `capacity` items, at least one.
    #[inline(always)]
    fn own(&mut self, capacity: usize) {
        if !self.is_unique() || capacity > self.capacity() {
            let is_large =
                capacity * size_of::<T>() > LARGEST_FINE_CLASS && capacity > self.capacity();
            self.reallocate(if is_large {
                capacity.max(self.len() + self.len() / 8)
            } else {
                capacity
            });
        }
    }

    /// It never resizes in place, so that shrinking gives the room back.
    #[cold]
    fn reallocate(&mut self, capacity: usize) {
        let len = self.len();
        let mut new = Self::with_capacity(capacity.max(len).max(1));
        // SAFETY: `new` has one owner and room for `len` items. Moved items are forgotten by the
        // old vector. If a clone panics, the earlier ones are only leaked.
        unsafe {
            if self.is_unique() {
                ptr::copy_nonoverlapping(self.items(), new.items(), len);
                self.set_len(0);
            } else {
                for (index, item) in self.iter().enumerate() {
                    new.items().add(index).write(item.clone());
                }
            }
            new.set_len(len);
        }
        *self = new;
    }

    pub fn reserve(&mut self, extra: usize) {
        self.own(self.len() + extra);
    }

    /// Gives back the room, if more than a third of it is unused.
    #[inline]
    pub fn trim(&mut self) {
        if self.is_empty() {
            *self = Self::new();
        } else if self.heap_bytes() > 4 * UNIT + size_of_val(&self[..]) * 3 / 2 {
            self.reallocate(self.len());
        }
    }

    /// The same, unless it is short enough to be a buffer that is used again and again.
    #[inline]
    pub fn trim_if_long(&mut self) {
        const SHORT: usize = 256;
        if self.capacity() * size_of::<T>() > SHORT {
            self.trim();
        }
    }

    /// Gives back all the room that the allocator's classes allow. A long vector stays where it is.
    pub fn shrink_to_fit(&mut self) {
        if self.is_empty() {
            return *self = Self::new();
        }
        let (old, new) = (self.heap_bytes(), Self::bytes_for(self.len()));
        if new == old {
            return;
        } else if !self.is_unique() {
            return self.reallocate(self.len());
        }
        // SAFETY: this is the only pointer to an allocation of that layout, and the new size has room
        // for the header and all the items.
        unsafe {
            let header = alloc::realloc(self.header.as_ptr().cast(), layout(old), new);
            let Some(header) = NonNull::new(header) else {
                alloc::handle_alloc_error(layout(new));
            };
            self.header = header.cast();
            self.header.as_mut().sizes = Header::sizes(self.len(), new);
        }
        A::record(new, old);
    }

    #[inline(always)]
    pub fn make_mut(&mut self) -> &mut [T] {
        if !self.is_unique() {
            if self.is_empty() {
                return &mut [];
            }
            self.reallocate(self.len());
        }
        // SAFETY: this is the sole owner, and it is borrowed mutably.
        unsafe { std::slice::from_raw_parts_mut(self.items(), self.len()) }
    }

    /// The items, unless changing them would mean copying them.
    #[inline(always)]
    pub fn get_mut(&mut self) -> Option<&mut [T]> {
        self.is_unique().then(|| self.make_mut())
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        let len = self.len();
        self.own(len + 1);
        // SAFETY: this is the sole owner, and there is room for one more item.
        unsafe {
            self.items().add(len).write(item);
            self.set_len(len + 1);
        }
    }

    #[inline]
    pub fn insert(&mut self, index: usize, item: T) {
        let len = self.len();
        assert!(index <= len);
        self.own(len + 1);
        // SAFETY: this is the sole owner, and there is room to shift the tail by one item.
        unsafe {
            let place = self.items().add(index);
            ptr::copy(place, place.add(1), len - index);
            place.write(item);
            self.set_len(len + 1);
        }
    }

    #[inline]
    pub fn remove(&mut self, index: usize) -> T {
        let len = self.len();
        assert!(index < len);
        self.own(len);
        // SAFETY: this is the sole owner. The item is read once, and then overwritten or cut off.
        unsafe {
            let place = self.items().add(index);
            let item = place.read();
            ptr::copy(place.add(1), place, len - index - 1);
            self.set_len(len - 1);
            item
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<T> {
        let last = self.len().checked_sub(1)?;
        Some(self.remove(last))
    }

    /// Removes the items from `start` on, and returns them.
    pub fn split_off(&mut self, start: usize) -> Self {
        let tail = Self::from(&self[start..]);
        *self = Self::from(&self[..start]);
        tail
    }
}

impl<T: Copy, A: Account> SharedVec<T, A> {
    /// Replaces the items in `range`.
    #[inline(always)]
    pub fn splice(&mut self, range: Range<usize>, items: &[T]) {
        let len = self.len();
        assert!(range.start <= range.end && range.end <= len);
        let new_len = len - range.len() + items.len();
        self.own(new_len);
        // SAFETY: this is the sole owner, so `items` lies elsewhere, and there is room for `new_len`.
        unsafe {
            let place = self.items().add(range.start);
            if range.end < len && range.len() != items.len() {
                ptr::copy(
                    place.add(range.len()),
                    place.add(items.len()),
                    len - range.end,
                );
            }
            ptr::copy_nonoverlapping(items.as_ptr(), place, items.len());
            self.set_len(new_len);
        }
    }

    #[inline]
    pub fn extend_from_slice(&mut self, items: &[T]) {
        self.splice(self.len()..self.len(), items);
    }

    /// Appends `count` arrays, which `make` gives by their numbers.
    #[inline(always)]
    pub fn extend_with<const N: usize>(
        &mut self,
        count: usize,
        mut make: impl FnMut(usize) -> [T; N],
    ) {
        let len = self.len();
        let new_len = len.strict_add(count.strict_mul(N));
        self.own(new_len);
        let room = self.items().wrapping_add(len).cast::<[T; N]>();
        // SAFETY: this is the sole owner, and there is room for `new_len` items, which all get written.
        unsafe {
            for number in 0..count {
                room.add(number).write(make(number));
            }
            self.set_len(new_len);
        }
    }

    /// Cuts the vector to `new_len` items, or pads it with `filler`.
    #[inline]
    pub fn resize(&mut self, new_len: usize, filler: T) {
        let len = self.len();
        if new_len == len {
            return;
        }
        self.own(new_len);
        // SAFETY: this is the sole owner, and there is room for `new_len`. Items need no drop.
        unsafe {
            for index in len..new_len {
                self.items().add(index).write(filler);
            }
            self.set_len(new_len);
        }
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        if len < self.len() {
            self.splice(len..self.len(), &[]);
        }
    }
}

impl<T, A: Account> Default for SharedVec<T, A> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, A: Account> Deref for SharedVec<T, A> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items are initialised, and change only through `&mut` of a sole owner.
        unsafe { std::slice::from_raw_parts(self.items(), self.header().len()) }
    }
}

impl<T: Clone, A: Account> From<&[T]> for SharedVec<T, A> {
    #[inline]
    fn from(items: &[T]) -> Self {
        let mut new = Self::with_capacity(items.len());
        if !items.is_empty() {
            // SAFETY: `new` has one owner and room for all the items.
            unsafe {
                let room = new.items().cast::<MaybeUninit<T>>();
                std::slice::from_raw_parts_mut(room, items.len()).write_clone_of_slice(items);
                new.set_len(items.len());
            }
        }
        new
    }
}

impl<T: Clone, A: Account> Extend<T> for SharedVec<T, A> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

impl<T: Clone, A: Account> FromIterator<T> for SharedVec<T, A> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items = items.into_iter();
        let mut new = Self::with_capacity(items.size_hint().0);
        new.extend(items);
        new
    }
}

impl<T, A: Account> Clone for SharedVec<T, A> {
    #[inline]
    fn clone(&self) -> Self {
        if self.heap_bytes() > 0 {
            let owners = self.header().owners.fetch_add(1, Ordering::Relaxed);
            assert!(owners < u32::MAX / 2, "too many owners of one vector");
        }
        Self {
            header: self.header,
            contents: PhantomData,
        }
    }
}

impl<T, A: Account> Drop for SharedVec<T, A> {
    #[inline]
    fn drop(&mut self) {
        let bytes = self.heap_bytes();
        if bytes == 0
            || !(self.is_unique() || self.header().owners.fetch_sub(1, Ordering::Release) == 1)
        {
            return;
        }
        fence(Ordering::Acquire);
        A::record(0, bytes);
        // SAFETY: this was the last owner, and the layout is the one that was allocated.
        unsafe {
            ptr::slice_from_raw_parts_mut(self.items(), self.len()).drop_in_place();
            alloc::dealloc(self.header.as_ptr().cast(), layout(bytes));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn edits_agree_with_a_vector_and_spare_clones() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut shared = SharedBytes::new();
        let mut model = Vec::new();
        let mut frozen = (shared.clone(), model.clone());
        for _ in 0..20_000 {
            let start = rng.usize(..=model.len());
            let end = rng.usize(start..=model.len().min(start + 20));
            match rng.u8(..5) {
                0 => frozen = (shared.clone(), model.clone()),
                1 => shared.trim(),
                2 => {
                    shared.resize(end + 9, 7);
                    model.resize(end + 9, 7);
                }
                _ => {
                    let items = vec![rng.u8(..); rng.usize(..200)];
                    shared.splice(start..end, &items);
                    model.splice(start..end, items);
                }
            }
            assert!(*shared == *model && *frozen.0 == *frozen.1);
        }
    }

    #[test]
    fn shrinking_leaves_the_size_that_a_new_vector_would_have() {
        let items: Vec<u16> = (0..u16::MAX).collect();
        for len in [0, 1, 100, 7000, 20_000, 60_000] {
            for is_shared in [false, true] {
                let mut vector = SharedVec::<u16>::with_capacity(items.len());
                vector.extend_from_slice(&items[..len]);
                let clone = is_shared.then(|| vector.clone());
                vector.shrink_to_fit();
                let new = SharedVec::<u16>::from(&items[..len]);
                assert_eq!((&*vector, vector.heap_bytes()), (&*new, new.heap_bytes()));
                assert!(clone.is_none_or(|clone| *clone == *new));
            }
        }
    }

    #[test]
    fn every_item_is_dropped_once_whichever_thread_is_last() {
        let item = Arc::new(());
        let original: SharedVec<_> = std::iter::repeat_n(item.clone(), 10).collect();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                let mut copy = original.clone();
                let item = &item;
                scope.spawn(move || {
                    for round in 0..2000 {
                        let before = copy.clone();
                        copy.insert(round % 10, item.clone());
                        copy.remove(3);
                        assert_eq!(before.len(), copy.len());
                    }
                });
            }
            drop(original);
        });
        assert_eq!(Arc::strong_count(&item), 1);
    }
}
