//! A reply on its way out. Long strings stay where they are stored until the socket takes them.

use std::io::IoSlice;
use std::ops::Range;

use arrayvec::ArrayVec;
use bytes::Bytes;

use super::reply::{Protocol, Reply};

/// How much of a compressed string is expanded at a time.
const CHUNK: usize = 256 * 1024;
/// Fewer bytes cost less to copy than to keep apart.
pub const WORTH_LENDING: usize = 16 * 1024;
/// Behind this much unsent output, only very short strings are copied.
const BACKED_UP: usize = 16 << 20;
const VERY_SHORT: usize = 256;
const PIECES_PER_WRITE: usize = 128;
/// Over loopback, Linux takes about half as long again for each byte of a longer write.
pub const LONGEST_WRITE: usize = 1 << 20;

/// A string that does not change.
pub trait Source: Send {
    /// Some of the bytes from `start` on, if they are stored as they are.
    fn stored_from(&self, start: usize) -> &[u8];

    /// Appends some of the bytes, however they are stored.
    fn append(&self, range: Range<usize>, out: &mut Vec<u8>);
}

impl Source for Bytes {
    fn stored_from(&self, start: usize) -> &[u8] {
        &self[start..]
    }

    fn append(&self, range: Range<usize>, out: &mut Vec<u8>) {
        out.extend_from_slice(&self[range]);
    }
}

/// The pieces that a range starts with, as far as they are stored as they are.
fn stored_pieces(source: &dyn Source, mut range: Range<usize>) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let stored = source.stored_from(range.start);
        let piece = &stored[..stored.len().min(range.len())];
        range.start += piece.len();
        (!piece.is_empty()).then_some(piece)
    })
}

/// Output that comes before the open buffer: some bytes, and then the rest of a string.
pub(super) struct Part {
    bytes: Vec<u8>,
    source: Box<dyn Source>,
    rest: Range<usize>,
}

impl Part {
    /// Drops the bytes that have been `sent`.
    fn expand_chunk(&mut self, sent: usize) {
        let len = self.rest.len().min(CHUNK);
        let start = self.rest.start;
        self.bytes.drain(..sent);
        self.bytes.reserve(len);
        self.source.append(start..start + len, &mut self.bytes);
        self.rest.start += len;
    }
}

impl Reply {
    /// The bytes not yet sent, those of lent strings included.
    #[inline]
    pub fn len(&self) -> usize {
        self.in_parts + self.buffer.len() - if self.parts.is_empty() { self.sent } else { 0 }
    }

    /// Whether a string this long is better copied than streamed, however it is stored.
    #[inline]
    pub fn copies(&self, len: usize) -> bool {
        len <= VERY_SHORT || (len < WORTH_LENDING && self.len() <= BACKED_UP)
    }

    /// Bytes that are already RESP, and that other replies share.
    pub fn raw_shared(&mut self, bytes: Bytes) {
        self.lend(0..bytes.len(), bytes);
    }

    /// Appends a range of a string. If that fits a chunk, whatever is compressed is expanded now. So is
    /// a compressed end of a longer one, which would otherwise take a write of its own.
    pub(super) fn lend(&mut self, range: Range<usize>, source: impl Source + 'static) {
        let mut lent = range.len();
        if lent <= CHUNK && self.len() <= BACKED_UP {
            let stored = stored_pieces(&source, range.clone()).map(<[u8]>::len).sum();
            lent = if stored < WORTH_LENDING { 0 } else { stored };
        } else if self.len() <= BACKED_UP && source.stored_from(range.end - 1).is_empty() {
            lent -= WORTH_LENDING;
        }
        let mut bytes = Vec::new();
        if lent > 0 {
            self.in_parts = self.len() + lent;
            bytes = std::mem::take(&mut self.buffer);
        }
        // With what follows a string, so that this does not mean moving all of it.
        self.buffer.reserve(range.len() - lent + VERY_SHORT);
        source.append(range.start + lent..range.end, &mut self.buffer);
        if lent > 0 {
            self.parts.push_back(Part {
                bytes,
                source: Box::new(source),
                rest: range.start..range.start + lent,
            });
        }
    }

    /// All that is left to send, if that is in one piece and fits one write.
    #[inline]
    pub fn only_piece(&self) -> Option<&[u8]> {
        let is_whole = self.parts.is_empty() && self.len() <= LONGEST_WRITE;
        is_whole.then(|| &self.buffer[self.sent..])
    }

    /// The next bytes to send. There are none only when everything has been sent.
    pub fn next_pieces(&mut self) -> ArrayVec<IoSlice<'_>, PIECES_PER_WRITE> {
        if let Some(part) = self.parts.front_mut()
            && part.bytes.len() - self.sent < WORTH_LENDING
            && part.source.stored_from(part.rest.start).is_empty()
        {
            part.expand_chunk(std::mem::take(&mut self.sent));
        }
        let mut pieces = ArrayVec::new();
        let mut sent = self.sent;
        let mut room = LONGEST_WRITE;
        for part in &self.parts {
            let bytes = &part.bytes[std::mem::take(&mut sent)..];
            let mut left = bytes.len() + part.rest.len();
            let stored = stored_pieces(&*part.source, part.rest.clone());
            for piece in std::iter::once(bytes).chain(stored) {
                let piece = &piece[..piece.len().min(room)];
                if room == 0 || pieces.try_push(IoSlice::new(piece)).is_err() {
                    return pieces;
                }
                room -= piece.len();
                left -= piece.len();
            }
            if left > 0 {
                return pieces;
            }
        }
        if !pieces.is_full() {
            let rest = &self.buffer[sent..];
            pieces.push(IoSlice::new(&rest[..rest.len().min(room)]));
        }
        pieces
    }

    /// Records that the socket took the next `count` bytes.
    #[inline]
    pub fn consume(&mut self, mut count: usize) {
        while let Some(part) = self.parts.front_mut() {
            let of_bytes = count.min(part.bytes.len() - self.sent);
            let of_source = (count - of_bytes).min(part.rest.len());
            self.sent += of_bytes;
            part.rest.start += of_source;
            self.in_parts -= of_bytes + of_source;
            count -= of_bytes + of_source;
            if self.sent < part.bytes.len() || !part.rest.is_empty() {
                return;
            }
            self.parts.pop_front();
            self.sent = 0;
        }
        self.sent += count;
    }

    /// Call after the last of some writes, so that what they have sent makes room for later replies.
    #[inline]
    pub fn drop_sent(&mut self) {
        if self.parts.is_empty() && self.sent >= self.buffer.len() / 2 {
            self.buffer.drain(..std::mem::take(&mut self.sent));
        }
    }

    /// The buffer of a reply that has been sent in full, to be lent out or replaced.
    pub fn spare_buffer(&mut self) -> Option<&mut Vec<u8>> {
        (self.len() == 0).then_some(&mut self.buffer)
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        if self.parts.is_empty() {
            return self.buffer;
        }
        let mut bytes = Vec::with_capacity(self.len());
        while self.len() > 0 {
            let before = bytes.len();
            for piece in self.next_pieces() {
                bytes.extend_from_slice(&piece);
            }
            self.consume(bytes.len() - before);
        }
        bytes
    }

    /// All of a reply that nothing has been sent of, in one piece.
    #[inline]
    pub fn flatten(&mut self) -> &[u8] {
        if !self.parts.is_empty() {
            let whole = std::mem::replace(self, Self::new(self.protocol));
            self.buffer = whole.into_bytes();
        }
        &self.buffer
    }

    /// Empties it, and keeps its buffer unless that is large.
    #[inline]
    pub fn reset(&mut self, protocol: Protocol) {
        if !self.parts.is_empty() || self.buffer.capacity() > CHUNK {
            *self = Self::default();
        }
        self.buffer.clear();
        self.sent = 0;
        self.protocol = protocol;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: usize = 4096;

    /// Each of its pages is stored as it is, or not.
    struct Pages(Vec<u8>, Vec<bool>);

    impl Source for Pages {
        fn stored_from(&self, start: usize) -> &[u8] {
            match self.1.get(start / PAGE) {
                Some(true) => &self.0[start..(start / PAGE + 1) * PAGE],
                _ => &[],
            }
        }

        fn append(&self, range: Range<usize>, out: &mut Vec<u8>) {
            out.extend_from_slice(&self.0[range]);
        }
    }

    #[test]
    fn a_long_string_takes_no_write_for_its_header_or_its_end_alone() {
        let pages = 2 * CHUNK / PAGE;
        let ends_compressed = (1..=pages).map(|page| page < pages).collect();
        for (stored, expected) in [(ends_compressed, 1), (vec![false; pages], 2)] {
            let mut reply = Reply::default();
            reply.stream(0..2 * CHUNK, Pages(vec![7; 2 * CHUNK], stored));
            let mut writes = 0;
            while reply.len() > 0 {
                let count = reply.next_pieces().iter().map(|piece| piece.len()).sum();
                reply.consume(count);
                writes += 1;
            }
            assert_eq!(writes, expected);
        }
    }

    #[test]
    fn no_write_is_longer_than_the_limit() {
        let text = Bytes::from(vec![7; LONGEST_WRITE * 3 / 2]);
        let mut reply = Reply::default();
        reply.raw(&text);
        assert!(reply.only_piece().is_none());
        reply.raw_shared(text.clone());
        reply.raw(&text);
        let mut writes = Vec::new();
        while reply.len() > 0 {
            let count = reply.next_pieces().iter().map(|piece| piece.len()).sum();
            reply.consume(count);
            writes.push(count * 2 / LONGEST_WRITE);
        }
        assert_eq!(writes, [2, 2, 2, 2, 1]);
    }

    #[test]
    fn streamed_strings_keep_their_place_however_the_socket_takes_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut text = vec![0; 3 * CHUNK];
        rng.fill(&mut text);
        let mut reply = Reply::default();
        let mut plain = Reply::default();
        let mut received = Vec::new();
        let mut receive = |reply: &mut Reply, rng: &mut fastrand::Rng| {
            let pieces = reply.next_pieces();
            let offered = pieces
                .iter()
                .map(|piece| &**piece)
                .collect::<Vec<_>>()
                .concat();
            drop(pieces);
            let count = rng.usize(1..=2 * offered.len()).min(offered.len());
            received.extend_from_slice(&offered[..count]);
            reply.consume(count);
            if rng.bool() {
                reply.drop_sent();
            }
        };
        for round in 0..200 {
            let gaps = [0.0, 0.1, 1.0][round % 3];
            let stored = (0..text.len() / PAGE).map(|_| rng.f64() >= gaps).collect();
            let len = rng.usize(..=text.len()) >> rng.u8(..6);
            let start = rng.usize(..=text.len() - len);
            reply.stream(start..start + len, Pages(text.clone(), stored));
            reply.integer(round);
            plain.bulk(&text[start..start + len]);
            plain.integer(round);
            while reply.len() > 0 && rng.u8(..3) > 0 {
                receive(&mut reply, &mut rng);
            }
        }
        while reply.len() > 0 {
            receive(&mut reply, &mut rng);
        }
        assert!(received == plain.into_bytes());
    }
}
