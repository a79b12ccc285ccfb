//! Changing a handle's target by value, without writing to the place where the handle is kept.
//!
//! A write takes its cache line from every other core, even if it stores what was there.
#![allow(unsafe_code)]

use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ptr;

type Word = MaybeUninit<usize>;

/// While its value is away, a place must not be reached by unwinding.
struct Abort;

impl Drop for Abort {
    fn drop(&mut self) {
        std::process::abort();
    }
}

/// Gives `edit` the value in a place, and keeps the one that it returns there.
#[inline(always)]
pub fn lend<T, R>(place: &mut T, edit: impl FnOnce(T) -> (T, R)) -> R {
    const { assert!(align_of::<T>() >= size_of::<Word>()) };
    let abort = Abort;
    // SAFETY: nothing else can reach the place until it has a value again.
    let (value, result) = edit(unsafe { ptr::read(place) });
    mem::forget(abort);
    let value = ManuallyDrop::new(value);
    let from = ptr::from_ref(&value).cast::<Word>();
    let to = ptr::from_mut(place).cast::<Word>();
    for word in 0..size_of::<T>() / size_of::<Word>() {
        // SAFETY: both are aligned, and so are whole words long. This moves the value to the place.
        unsafe { write_if_different(to.add(word), from.add(word).read()) };
    }
    result
}

/// # Safety
///
/// As for [`ptr::write`], whose effect it has.
#[inline(always)]
unsafe fn write_if_different(place: *mut Word, word: Word) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the place ends up with the word's bits. Rust itself may not compare a word that has padding.
    unsafe {
        std::arch::asm!(
            "cmp [{place}], {word}",
            "je 2f",
            "mov [{place}], {word}",
            "2:",
            place = in(reg) place,
            word = in(reg) word,
            options(nostack),
        );
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller vouches for the place.
    unsafe {
        place.write(word);
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn a_place_owns_exactly_what_comes_back() {
        let [first, second] = [1, 2].map(Rc::new);
        let owners = || [&first, &second].map(Rc::strong_count);
        let mut place = (7u8, first.clone());
        assert_eq!(lend(&mut place, |same| (same, owners())), [2, 1]);
        lend(&mut place, |(tag, kept)| ((tag + 1, kept), ()));
        assert_eq!((place.0, *place.1, owners()), (8, 1, [2, 1]));
        lend(&mut place, |(tag, _)| ((tag, second.clone()), ()));
        assert_eq!((place.0, *place.1, owners()), (8, 2, [1, 2]));
    }
}
