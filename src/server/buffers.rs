//! Buffers that each thread lends to the connection that it is serving, so an idle one has none.

use std::cell::{Cell, RefCell};

use crate::resp::Requests;

const KEPT_OUTPUT: usize = 256 * 1024;
/// Pipelines that are ready together each hold a buffer until all of them send.
const KEPT_OUTPUTS: usize = 16;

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
    if (1..=KEPT_OUTPUT).contains(&buffer.capacity()) {
        OUTPUTS.with_borrow_mut(|spares| {
            if spares.len() < KEPT_OUTPUTS {
                spares.push(buffer);
            }
        });
    }
}
