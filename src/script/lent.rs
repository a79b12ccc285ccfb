//! Lending a closure to code that is called back later, for the length of one call.
#![allow(unsafe_code)]

use std::cell::Cell;

use crate::resp::{Args, Reply};

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    Run,
    /// Only answer 1 or 0, for whether the user may run it.
    Check,
}

/// Deals with one command for a script, and writes its reply or error.
pub type Dispatch<'a> = &'a mut (dyn FnMut(Intent, Args, &mut Reply) + 'a);

#[derive(Default)]
pub struct Lent(Cell<Option<Dispatch<'static>>>);

// SAFETY: it is empty except during `during`, which keeps it borrowed on one thread.
unsafe impl Send for Lent {}

impl Lent {
    #[inline]
    pub fn during<R>(&self, dispatch: Dispatch, work: impl FnOnce() -> R) -> R {
        struct Return<'a>(&'a Lent);

        impl Drop for Return<'_> {
            fn drop(&mut self) {
                self.0.0.set(None);
            }
        }

        // SAFETY: the reference is gone again before this call ends, and `call` never lets it out.
        self.0.set(Some(unsafe {
            std::mem::transmute::<Dispatch, Dispatch<'static>>(dispatch)
        }));
        let _return = Return(self);
        work()
    }

    #[inline]
    pub fn call(&self, intent: Intent, request: Args, reply: &mut Reply) {
        let dispatch = self.0.take().expect("a script is running");
        dispatch(intent, request, reply);
        self.0.set(Some(dispatch));
    }
}
