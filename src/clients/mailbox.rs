//! Messages that wait for a client's connection to take them.

use bytes::Bytes;

use crate::resp::{Reply, WORTH_LENDING};

#[derive(Default)]
pub struct Mailbox {
    bytes: Vec<u8>,
    /// Long messages, which all their receivers share, each with its place among the bytes.
    shared: Vec<(usize, Bytes)>,
    len: usize,
}

impl Mailbox {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds a message, with `kind` in place of its first byte.
    pub fn push(&mut self, kind: u8, message: &Bytes) {
        self.len += message.len();
        self.bytes.push(kind);
        if message.len() > WORTH_LENDING {
            self.shared.push((self.bytes.len(), message.slice(1..)));
        } else {
            self.bytes.extend_from_slice(&message[1..]);
        }
    }

    pub fn write(self, reply: &mut Reply) {
        let mut written = 0;
        for (place, message) in self.shared {
            reply.raw(&self.bytes[written..place]);
            reply.raw_shared(message);
            written = place;
        }
        reply.raw(&self.bytes[written..]);
    }
}
