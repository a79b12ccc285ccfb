//! Up to 64 locks, any of which one holder may have. What it holds is two words, not a guard for each.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RawRwLock;
use parking_lot::lock_api::{RawRwLock as _, RawRwLockTimed as _};

use super::prefetch::prefetch_to_write;

pub const LOCKS: usize = u64::BITS as usize;

/// The numbers in a set, rising.
#[inline(always)]
pub fn each_of(mut set: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        if set == 0 {
            return None;
        }
        let number = set.trailing_zeros() as usize;
        set &= set - 1;
        Some(number)
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Shared,
    Exclusive,
}

/// What passes from core to core.
#[repr(align(128))]
struct Lock {
    raw: RawRwLock,
    /// What a reader has noted about the value, or zero since a writer took the lock.
    note: AtomicU64,
    /// As its writers have counted them.
    changes: AtomicU64,
    /// How often a writer has taken it.
    writers: AtomicU64,
}

/// The locks have pages of memory to themselves. A processor that writes to one line of a page also
/// takes the following ones from the other cores, which would then have to fetch the values again.
#[repr(C, align(4096))]
struct Slots<T> {
    locks: [Lock; LOCKS],
    values: [Guarded<T>; LOCKS],
}

#[repr(align(128))]
struct Guarded<T>(UnsafeCell<T>);

pub struct LockSet<T>(Box<Slots<T>>);

// SAFETY: as with `RwLock`, a value is reached only through its lock.
unsafe impl<T: Send + Sync> Sync for LockSet<T> {}

impl<T: Default> Default for LockSet<T> {
    fn default() -> Self {
        Self(Box::new(Slots {
            locks: std::array::from_fn(|_| Lock {
                raw: RawRwLock::INIT,
                note: AtomicU64::new(0),
                changes: AtomicU64::new(0),
                writers: AtomicU64::new(0),
            }),
            values: std::array::from_fn(|_| Guarded(UnsafeCell::default())),
        }))
    }
}

impl<T> LockSet<T> {
    pub fn is_locked(&self, number: usize) -> bool {
        self.0.locks[number].raw.is_locked()
    }

    /// What [`Held::leave_note`] has left, unless a writer has come since. It takes no lock.
    #[inline(always)]
    pub fn note(&self, number: usize) -> Option<NonZeroU64> {
        NonZeroU64::new(self.0.locks[number].note.load(Relaxed))
    }

    /// All that [`Held::count_changes`] has counted. It takes no lock, and is exact under all of them.
    pub fn changes(&self) -> u64 {
        let locks = self.0.locks.iter();
        locks.map(|lock| lock.changes.load(Relaxed)).sum()
    }

    /// Starts to bring a lock to this core.
    #[inline(always)]
    pub fn prefetch(&self, number: usize) {
        prefetch_to_write(&raw const self.0.locks[number]);
    }

    /// A holder that has nothing yet.
    #[inline(always)]
    pub fn holder(&self) -> Held<'_, T> {
        Held {
            slots: &self.0,
            readable: 0,
            writable: 0,
            on_one_thread: PhantomData,
        }
    }
}

pub struct Held<'a, T> {
    slots: &'a Slots<T>,
    readable: u64,
    /// Those of them that it has to itself.
    writable: u64,
    on_one_thread: PhantomData<*const ()>,
}

impl<T> Held<'_, T> {
    #[inline(always)]
    pub fn readable(&self) -> u64 {
        self.readable
    }

    #[inline(always)]
    pub fn writable(&self) -> u64 {
        self.writable
    }

    #[inline(always)]
    fn add_by(
        &mut self,
        number: usize,
        access: Access,
        acquire: impl FnOnce(&RawRwLock) -> bool,
    ) -> bool {
        let lock = &self.slots.locks[number];
        let is_taken = acquire(&lock.raw);
        if is_taken {
            self.readable |= 1 << number;
            if access == Access::Exclusive {
                self.writable |= 1 << number;
                lock.note.store(0, Relaxed);
                lock.writers.store(lock.writers.load(Relaxed) + 1, Relaxed);
            }
        }
        is_taken
    }

    /// Takes a lock that it lacks, if that is free.
    #[inline(always)]
    pub fn try_add(&mut self, number: usize, access: Access) -> bool {
        self.add_by(number, access, |lock| match access {
            Access::Shared => lock.try_lock_shared(),
            Access::Exclusive => lock.try_lock_exclusive(),
        })
    }

    pub fn try_add_for(&mut self, number: usize, access: Access, timeout: Duration) -> bool {
        self.add_by(number, access, |lock| match access {
            Access::Shared => lock.try_lock_shared_for(timeout),
            Access::Exclusive => lock.try_lock_exclusive_for(timeout),
        })
    }

    /// Takes a lock for itself, however long that takes.
    pub fn add(&mut self, number: usize) {
        self.add_by(number, Access::Exclusive, |lock| {
            lock.lock_exclusive();
            true
        });
    }

    /// Gives up every lock, and returns the set of them.
    #[inline(always)]
    pub fn release(&mut self) -> u64 {
        let readable = std::mem::take(&mut self.readable);
        let writable = std::mem::take(&mut self.writable);
        for number in each_of(readable) {
            let lock = &self.slots.locks[number].raw;
            // SAFETY: the two sets record which locks it took, and how. No value is still borrowed.
            unsafe {
                if writable >> number & 1 == 1 {
                    lock.unlock_exclusive();
                } else {
                    lock.unlock_shared();
                }
            }
        }
        readable
    }

    /// How many writers have had one of its locks before it.
    #[inline(always)]
    pub fn earlier_writers(&self, number: usize) -> u64 {
        self.slots.locks[number].writers.load(Relaxed) - (self.writable >> number & 1)
    }

    /// Spares later readers the lock. Only a reader may, since a writer could change the value yet.
    pub fn leave_note(&self, number: usize, note: NonZeroU64) {
        let shared = self.readable & !self.writable;
        assert!(shared >> number & 1 == 1, "it is not held by a reader");
        self.slots.locks[number].note.store(note.get(), Relaxed);
    }

    /// Counts changes to a value, or takes some back. Unlike a count in the value, this one lies in a
    /// cache line that a writer has already.
    #[inline(always)]
    pub fn count_changes(&mut self, number: usize, changes: i64) {
        self.assert_writable(number);
        let count = &self.slots.locks[number].changes;
        count.store(count.load(Relaxed).wrapping_add_signed(changes), Relaxed);
    }

    #[inline(always)]
    fn assert_writable(&self, number: usize) {
        assert!(
            self.writable >> number & 1 == 1,
            "it has not been locked for writing"
        );
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> &T {
        let value = &self.slots.values[number];
        assert!(self.readable >> number & 1 == 1, "it has not been locked");
        // SAFETY: it has the lock, and keeps it for as long as it is borrowed.
        unsafe { &*value.0.get() }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, number: usize) -> &mut T {
        let value = &self.slots.values[number];
        self.assert_writable(number);
        // SAFETY: it has the lock to itself, and is borrowed mutably for as long as the value is.
        unsafe { &mut *value.0.get() }
    }
}

impl<T> Drop for Held<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readers_share_a_lock_and_a_writer_has_it_alone() {
        let set = LockSet::<u32>::default();
        let [mut first, mut second, mut writer] = [(); 3].map(|()| set.holder());
        assert!(first.try_add(63, Access::Shared) && second.try_add(63, Access::Shared));
        assert!(first.try_add(0, Access::Exclusive));
        *first.get_mut(0) = 7;
        assert!(!second.try_add(0, Access::Shared));
        assert_eq!(first.release(), 1 | 1 << 63);
        assert!(!writer.try_add_for(63, Access::Exclusive, Duration::from_millis(1)));
        drop(second);
        assert!(writer.try_add(63, Access::Exclusive) && writer.try_add(0, Access::Shared));
        assert_eq!(*writer.get(0), 7);
    }

    #[test]
    fn a_note_lasts_until_a_writer_comes() {
        let set = LockSet::<u32>::default();
        let mut holder = set.holder();
        holder.try_add(5, Access::Shared);
        holder.leave_note(5, NonZeroU64::MAX);
        assert!(!set.holder().try_add(5, Access::Exclusive));
        holder.release();
        assert_eq!((set.note(5), set.note(6)), (Some(NonZeroU64::MAX), None));
        holder.add(5);
        assert_eq!(set.note(5), None);
    }

    #[test]
    fn changes_add_up_over_the_locks() {
        let set = LockSet::<u32>::default();
        let mut writer = set.holder();
        for (number, changes) in [(0, 5), (63, 2), (0, -1)] {
            writer.add(number);
            writer.count_changes(number, changes);
            writer.release();
        }
        assert_eq!(set.changes(), 6);
    }

    #[test]
    #[should_panic(expected = "not been locked for writing")]
    fn a_reader_cannot_write() {
        let set = LockSet::<u32>::default();
        let mut reader = set.holder();
        reader.try_add(5, Access::Shared);
        reader.get_mut(5);
    }
}
