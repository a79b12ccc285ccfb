//! Buffers that each thread lends to the connection that it is serving, so an idle one has none.

use std::cell::{Cell, RefCell};

use crate::resp::Requests;

/// Room for a few values of 100 KB, since a new buffer is copied each time that it doubles.
const KEPT_OUTPUT: usize = 512 * 1024;
/// Pipelines that are ready together each hold a buffer until all of them send.
const KEPT_OUTPUTS: usize = 16;
const KEPT_IN_ALL: usize = 4 << 20;

thread_local! {
    static INPUT: Cell<Option<Box<Requests>>> = const { Cell::new(None) };
    static OUTPUTS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub fn borrow_input() -> Box<Requests> {
    INPUT.take().unwrap_or_default()
}

#[inline]
pub fn return_input(mut requests: Box<Requests>) {
    if requests.recycle() {
        INPUT.set(Some(requests));
    }
}

#[inline]
pub fn borrow_output(buffer: &mut Vec<u8>) {
    if buffer.capacity() == 0 {
        *buffer = OUTPUTS.with_borrow_mut(Vec::pop).unwrap_or_default();
    }
}

#[inline]
pub fn return_output(buffer: &mut Vec<u8>) {
    let buffer = std::mem::take(buffer);
    if !(1..=KEPT_OUTPUT).contains(&buffer.capacity()) {
        return;
    }
    OUTPUTS.with_borrow_mut(|spares| {
        let kept: usize = spares.iter().map(Vec::capacity).sum();
        if spares.len() < KEPT_OUTPUTS && kept + buffer.capacity() <= KEPT_IN_ALL {
            spares.push(buffer);
        }
    });
}

/// Frees those that this thread has not lent out.
pub fn free_spares() {
    INPUT.take();
    OUTPUTS.take();
}
