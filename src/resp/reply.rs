//! Replies, written straight into the bytes that the socket will take.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::Write;
use std::ops::Range;

use super::output::{Part, Source};
use crate::text::{Decimal, DoubleText};

#[derive(Clone, Copy, PartialEq, Default, Debug)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

#[derive(Default)]
pub struct Reply {
    pub protocol: Protocol,
    pub(super) parts: VecDeque<Part>,
    pub(super) buffer: Vec<u8>,
    /// What the socket has taken of the first part's bytes, or else of the buffer.
    pub(super) sent: usize,
    /// The unsent bytes of all parts.
    pub(super) in_parts: usize,
}

#[inline(always)]
fn header(out: &mut Vec<u8>, kind: u8, number: usize) {
    match number {
        0..10 => out.extend_from_slice(&[kind, b'0' + number as u8, b'\r', b'\n']),
        _ => long_header(out, kind, number),
    }
}

#[inline(never)]
fn long_header(out: &mut Vec<u8>, kind: u8, number: usize) {
    match u8::try_from(number) {
        Ok(number @ ..100) => {
            out.extend_from_slice(&[kind, b'0' + number / 10, b'0' + number % 10, b'\r', b'\n'])
        }
        _ => line(out, kind, itoa::Buffer::new().format(number).as_bytes()),
    }
}

#[inline]
pub(super) fn line(out: &mut Vec<u8>, kind: u8, text: &[u8]) {
    out.push(kind);
    out.extend_from_slice(text);
    out.extend_from_slice(b"\r\n");
}

/// For a length of one digit or two. Which of those is hard to guess, so there is no branch.
#[inline(always)]
fn short_bulk_header(out: &mut Vec<u8>, len: u8) {
    let two_digits = [b'0' + len / 10, b'0' + len % 10, b'\r', b'\n'];
    let skipped = usize::from(len < 10);
    let [a, b, c, d] = (u32::from_le_bytes(two_digits) >> (8 * skipped)).to_le_bytes();
    out.extend_from_slice(&[b'$', a, b, c, d]);
    out.truncate(out.len() - skipped);
}

#[inline]
fn bulk(out: &mut Vec<u8>, bytes: &[u8]) {
    /// Room for a few more words, which would otherwise move a long one.
    const SLACK: usize = 128;
    match bytes.len() {
        len @ ..100 => {
            out.reserve(len + 16);
            short_bulk_header(out, len as u8);
        }
        len => {
            out.reserve(len + SLACK);
            long_header(out, b'$', len);
        }
    }
    out.extend_from_slice(bytes);
    out.extend_from_slice(b"\r\n");
}

/// Writes doubles to one reply, and copies the text of one that is the same as the last.
#[derive(Default)]
pub struct Doubles {
    bits: Option<u64>,
    text: Range<usize>,
}

impl Doubles {
    #[inline(always)]
    pub fn write(&mut self, reply: &mut Reply, value: f64) {
        if self.bits.replace(value.to_bits()) == Some(value.to_bits()) {
            return reply.buffer.extend_from_within(self.text.clone());
        }
        let start = reply.buffer.len();
        reply.double(value);
        self.text = start..reply.buffer.len();
    }
}

/// Appends a command as a client would send it.
#[inline]
pub fn encode_command<T: AsRef<[u8]>>(
    out: &mut Vec<u8>,
    words: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
) {
    let words = words.into_iter();
    header(out, b'*', words.len());
    words.for_each(|word| bulk(out, word.as_ref()));
}

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self {
            protocol,
            ..Self::default()
        }
    }

    /// A scrap of RESP2, with room for so many bytes.
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            buffer: Vec::with_capacity(bytes),
            ..Self::default()
        }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    /// The bytes since the latest string that it has only been lent.
    #[inline]
    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    /// Bytes that are already RESP.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// Keeps what `write` adds only if it returns `Ok(true)`. It may not stream a string.
    #[inline]
    pub fn keep_if<E>(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let (start, parts) = (self.buffer.len(), self.parts.len());
        let outcome = write(self);
        debug_assert_eq!(self.parts.len(), parts);
        if !matches!(outcome, Ok(true)) {
            self.buffer.truncate(start);
        }
        outcome
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    #[inline]
    pub fn queued(&mut self) {
        self.raw(b"+QUEUED\r\n");
    }

    pub fn status(&mut self, text: impl Display) {
        self.one_line(b'+', text);
    }

    /// The same for one of the server's own words, which has no line break.
    #[inline]
    pub fn status_word(&mut self, letters: impl Iterator<Item = u8>) {
        self.buffer.push(b'+');
        self.buffer.extend(letters);
        self.raw(b"\r\n");
    }

    /// `text` starts with the error's code.
    pub fn error(&mut self, text: impl Display) {
        self.one_line(b'-', text);
    }

    /// The same, and returns its text.
    pub fn written_error(&mut self, text: impl Display) -> &[u8] {
        let start = self.buffer.len() + 1;
        self.error(text);
        &self.buffer[start..self.buffer.len() - 2]
    }

    /// Line breaks become spaces, so that a user's text cannot start a reply of its own.
    fn one_line(&mut self, kind: u8, text: impl Display) {
        self.buffer.push(kind);
        let start = self.buffer.len();
        write!(self.buffer, "{text}").expect("a vector takes any write");
        for byte in &mut self.buffer[start..] {
            *byte = if matches!(byte, b'\r' | b'\n') {
                b' '
            } else {
                *byte
            };
        }
        self.raw(b"\r\n");
    }

    /// Numbers above `i64::MAX` are sent as that.
    #[inline]
    pub fn integer(&mut self, number: impl TryInto<i64>) {
        match number.try_into().unwrap_or(i64::MAX) {
            number @ 0..100 => header(&mut self.buffer, b':', number as usize),
            number @ 100.. => self.number_line(b':', number.cast_unsigned()),
            number => line(
                &mut self.buffer,
                b':',
                itoa::Buffer::new().format(number).as_bytes(),
            ),
        }
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        bulk(&mut self.buffer, bytes.as_ref());
    }

    /// A bulk string that is copied only as far as that pays. See [`Source`].
    pub fn stream(&mut self, range: Range<usize>, source: impl Source + 'static) {
        header(&mut self.buffer, b'$', range.len());
        self.lend(range, source);
        self.raw(b"\r\n");
    }

    #[inline]
    pub fn null(&mut self) {
        self.raw(if self.is_resp3() {
            b"_\r\n"
        } else {
            b"$-1\r\n"
        });
    }

    pub fn null_array(&mut self) {
        self.raw(if self.is_resp3() {
            b"_\r\n"
        } else {
            b"*-1\r\n"
        });
    }

    pub fn boolean(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.integer(value),
            Protocol::Resp3 => self.raw(if value { b"#t\r\n" } else { b"#f\r\n" }),
        }
    }

    #[inline(always)]
    pub fn double(&mut self, value: f64) {
        match DoubleText::as_integer(value) {
            Some(whole @ 0..) if self.is_resp3() => self.number_line(b',', whole.cast_unsigned()),
            Some(whole @ 0..) => self.bulk_number(whole.cast_unsigned()),
            _ => self.fraction(value),
        }
    }

    fn fraction(&mut self, value: f64) {
        let Some(decimal) = Decimal::new(value) else {
            return self.double_text(&DoubleText::new(value));
        };
        if self.is_resp3() {
            self.buffer.push(b',');
        } else {
            short_bulk_header(&mut self.buffer, decimal.len() as u8);
        }
        self.append_number(|out| {
            decimal.write(out);
            decimal.len()
        });
        self.raw(b"\r\n");
    }

    #[inline]
    pub fn optional_double(&mut self, value: Option<f64>) {
        match value {
            Some(value) => self.double(value),
            None => self.null(),
        }
    }

    #[inline]
    pub fn double_text(&mut self, text: &[u8]) {
        if self.is_resp3() {
            line(&mut self.buffer, b',', text)
        } else {
            self.bulk(text)
        }
    }

    pub fn big_number(&mut self, digits: &str) {
        if self.is_resp3() {
            self.one_line(b'(', digits)
        } else {
            self.bulk(digits.replace(['\r', '\n'], " "))
        }
    }

    /// Text for people, in a three-letter format.
    pub fn verbatim(&mut self, format: [u8; 3], text: &[u8]) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        header(&mut self.buffer, b'=', text.len() + 4);
        [&format[..], b":", text, b"\r\n"]
            .into_iter()
            .for_each(|piece| self.raw(piece));
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        header(&mut self.buffer, b'*', len);
    }

    pub fn optional_bulk(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    pub fn bulks<T: AsRef<[u8]>>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) {
        encode_command(&mut self.buffer, items);
    }

    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() {
            header(&mut self.buffer, b'%', pairs)
        } else {
            self.array(2 * pairs)
        }
    }

    /// One pair of a map.
    pub fn integer_field(&mut self, name: &str, number: impl TryInto<i64>) {
        self.bulk(name);
        self.integer(number);
    }

    pub fn text_field(&mut self, name: &str, text: impl AsRef<[u8]>) {
        self.bulk(name);
        self.bulk(text);
    }

    pub fn set(&mut self, len: usize) {
        self.aggregate(b'~', len);
    }

    pub fn push(&mut self, len: usize) {
        self.aggregate(b'>', len);
    }

    fn aggregate(&mut self, resp3_kind: u8, len: usize) {
        let kind = if self.is_resp3() { resp3_kind } else { b'*' };
        header(&mut self.buffer, kind, len);
    }
}
