//! Buffers that each thread lends to the connection that it is serving, so an idle one has none.

use std::cell::Cell;

use crate::resp::Requests;

const KEPT_OUTPUT: usize = 256 * 1024;

thread_local! {
    static INPUT: Cell<Option<Box<Requests>>> = const { Cell::new(None) };
    static OUTPUT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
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
        *buffer = OUTPUT.take();
    }
}

#[inline]
pub fn return_output(buffer: &mut Vec<u8>) {
    let buffer = std::mem::take(buffer);
    if (1..=KEPT_OUTPUT).contains(&buffer.capacity()) {
        OUTPUT.set(buffer);
    }
}
