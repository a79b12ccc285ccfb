//! A flat, incremental parser for requests: arrays of bulk strings, or inline commands.
//!
//! It records where arguments lie and copies nothing. A request may arrive split anywhere, and a
//! declared length gets memory only in proportion to what has arrived.

use bytes::{Buf, BytesMut};

use super::args::{Args, Span, Words};
use super::short::{self, BATCH, BATCH_WORDS, ShortRequests, split_bulk};
use crate::text::{parse_integer, split_words};

/// The longest inline command, and the longest line that declares a length.
const MAX_LINE: usize = 64 * 1024;
const MAX_ARGUMENTS: i64 = i32::MAX as i64;
const UNAUTHENTICATED_ARGUMENTS: i64 = 10;
const UNAUTHENTICATED_BULK: usize = 16 * 1024;
const BLOATED: usize = 512 * 1024;
const READ_SIZE: usize = 32 * 1024;
/// Towards the end of a long argument the buffer grows by this factor, since it is copied each time.
const GROWTH: usize = 16;

pub type BatchWords<'a> = Words<'a, BATCH_WORDS>;

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_bulk: usize,
    pub authenticated: bool,
}

impl Limits {
    /// For a stream that a server wrote.
    pub const TRUSTED: Self = Self {
        max_bulk: usize::MAX / 2,
        authenticated: true,
    };
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ProtocolError {
    #[error("ERR Protocol error: invalid multibulk length")]
    ArrayLength,
    #[error("ERR Protocol error: invalid bulk length")]
    BulkLength,
    #[error("ERR Protocol error: too big mbulk count string")]
    LongArrayLine,
    #[error("ERR Protocol error: too big bulk count string")]
    LongBulkLine,
    #[error("ERR Protocol error: too big inline request")]
    LongInline,
    #[error("ERR Protocol error: unbalanced quotes in request")]
    Quotes,
    #[error("ERR Protocol error: expected '$', got '{}'", char::from(*.0))]
    NotBulk(u8),
    #[error("ERR Protocol error: invalid CRLF in request")]
    Terminator,
    #[error("ERR Protocol error: unauthenticated multibulk length")]
    UnauthenticatedArray,
    #[error("ERR Protocol error: unauthenticated bulk length")]
    UnauthenticatedBulk,
}

/// Where a request ends.
#[derive(Clone, Copy, Default)]
struct Boundary {
    span: usize,
    byte: usize,
}

/// Received bytes, and the whole requests found in them that have not yet been taken.
#[derive(Default)]
pub struct Requests {
    buffer: BytesMut,
    /// The bytes that have been parsed.
    at: usize,
    spans: Vec<Span>,
    /// The arguments still to come in the request that `at` is inside.
    missing: usize,
    /// If it has stopped inside an argument, how far that reaches past `at`.
    awaited: usize,
    ends: Vec<Boundary>,
    taken: usize,
}

impl Requests {
    /// New bytes go on the end of this.
    pub fn buffer(&mut self) -> &mut BytesMut {
        &mut self.buffer
    }

    /// The same, with room for a read.
    #[inline]
    pub fn buffer_with_room(&mut self) -> &mut BytesMut {
        let len = self.buffer.len();
        if self.buffer.capacity() - len < READ_SIZE / 2 {
            let to_come = (self.at + self.awaited)
                .min(GROWTH * len)
                .saturating_sub(len);
            self.buffer.reserve(to_come + READ_SIZE);
        }
        &mut self.buffer
    }

    /// Whether nothing at all is waiting, not even part of a request.
    pub fn is_idle(&self) -> bool {
        self.taken == self.ends.len() && self.missing == 0 && self.at == self.buffer.len()
    }

    /// Empties an idle parser for another connection, unless a large request has bloated it.
    pub fn recycle(&mut self) -> bool {
        self.buffer.clear();
        self.spans.clear();
        self.ends.clear();
        self.at = 0;
        self.taken = 0;
        // From the buffer's start, the next request fits without being moved, and finds it cached.
        _ = self.buffer.try_reclaim(self.buffer.capacity() + 1);
        self.buffer.capacity() < BLOATED && self.spans.capacity() * size_of::<Span>() < BLOATED
    }

    pub fn memory(&self) -> usize {
        self.buffer.len() + self.spans.len() * size_of::<Span>()
    }

    /// The requests that are ready, whose words it lists in `words`. None of them is empty.
    #[inline]
    pub fn ready<'a, 'w>(
        &'a self,
        words: &'w mut BatchWords<'a>,
    ) -> impl ExactSizeIterator<Item = Args<'w>> {
        let mut start = self.start_of(self.taken).span;
        let end = self.start_of(self.ends.len()).span;
        words.add_spans(&self.buffer, &self.spans[start..end]);
        let mut rest = words.args();
        self.ends[self.taken..].iter().map(move |end| {
            let len = end.span - std::mem::replace(&mut start, end.span);
            let request = rest.first(len);
            rest = rest.after(len);
            request
        })
    }

    /// The words of the next ready request.
    #[inline]
    pub fn next_words(&self) -> Words<'_> {
        let spans = self.start_of(self.taken).span..self.ends[self.taken].span;
        let mut words = Words::default();
        words.add_spans(&self.buffer, &self.spans[spans]);
        words
    }

    /// The bytes that the next ready request arrived as.
    pub fn next_raw(&self) -> &[u8] {
        &self.buffer[self.start_of(self.taken).byte..self.ends[self.taken].byte]
    }

    #[inline]
    pub fn take(&mut self, count: usize) {
        self.taken += count;
    }

    #[inline]
    fn start_of(&self, index: usize) -> Boundary {
        index
            .checked_sub(1)
            .map_or_else(Boundary::default, |previous| self.ends[previous])
    }

    /// Shows `run` the short requests that come next, and takes as many as that has done. Returns whether
    /// there were any. That is quicker than [`Self::parse`], which has to find all others.
    #[inline(always)]
    pub fn take_short(&mut self, run: impl FnOnce(ShortRequests) -> usize) -> bool {
        if self.taken < self.ends.len() || self.missing > 0 {
            return false;
        }
        self.discard_taken();
        let Some(len) = short::run_batch(&self.buffer[self.at..], run) else {
            return false;
        };
        self.buffer.advance(std::mem::take(&mut self.at) + len);
        true
    }

    /// Makes requests ready, and says whether any is. An error waits for those before it.
    pub fn parse(&mut self, limits: Limits) -> Result<bool, ProtocolError> {
        if self.taken < self.ends.len() {
            return Ok(true);
        }
        self.discard_taken();
        // What follows `AUTH` is parsed under other limits.
        let batch = if limits.authenticated { BATCH } else { 1 };
        while self.ends.len() < batch {
            match self.parse_request(limits) {
                Ok(Some(())) if self.spans.len() > self.start_of(self.ends.len()).span => {
                    self.ends.push(Boundary {
                        span: self.spans.len(),
                        byte: self.at,
                    });
                }
                Ok(Some(())) if self.ends.is_empty() => {
                    self.buffer.advance(std::mem::take(&mut self.at))
                }
                Ok(Some(())) => {}
                Err(error) if self.ends.is_empty() => return Err(error),
                Ok(None) | Err(_) => break,
            }
        }
        Ok(!self.ends.is_empty())
    }

    fn discard_taken(&mut self) {
        let Some(done) = self.ends.pop() else { return };
        self.buffer.advance(done.byte);
        self.at -= done.byte;
        self.spans.drain(..done.span);
        for span in &mut self.spans {
            span.start -= done.byte;
            span.end -= done.byte;
        }
        self.ends.clear();
        self.taken = 0;
    }

    /// Parses to the end of any request, or returns `None` for more bytes.
    #[inline]
    fn parse_request(&mut self, limits: Limits) -> Result<Option<()>, ProtocolError> {
        use ProtocolError::*;
        let buffer = &self.buffer[..];
        if self.missing == 0 {
            match buffer.get(self.at) {
                None => return Ok(None),
                Some(b'*') => {}
                Some(_) => return self.parse_inline(),
            }
            let Some((count, next)) = length(buffer, self.at + 1, ArrayLength, LongArrayLine)?
            else {
                return Ok(None);
            };
            if count > MAX_ARGUMENTS {
                return Err(ArrayLength);
            } else if count > UNAUTHENTICATED_ARGUMENTS && !limits.authenticated {
                return Err(UnauthenticatedArray);
            }
            self.missing = count.max(0) as usize;
            self.at = next;
        }
        loop {
            let mut missing = self.missing;
            let mut rest = &buffer[self.at..];
            while missing > 0
                && let Some((word, later)) = split_bulk(rest)
            {
                let end = buffer.len() - later.len() - 2;
                let start = end - word.len();
                self.spans.push(Span { start, end });
                missing -= 1;
                rest = later;
            }
            self.missing = missing;
            self.at = buffer.len() - rest.len();
            if missing == 0 {
                return Ok(Some(()));
            }
            match buffer.get(self.at) {
                None => return Ok(None),
                Some(b'$') => {}
                Some(&other) => return Err(NotBulk(other)),
            }
            let Some((len, start)) = length(buffer, self.at + 1, BulkLength, LongBulkLine)? else {
                return Ok(None);
            };
            let len = usize::try_from(len)
                .ok()
                .filter(|&len| len <= limits.max_bulk)
                .ok_or(BulkLength)?;
            if len > UNAUTHENTICATED_BULK && !limits.authenticated {
                return Err(UnauthenticatedBulk);
            }
            let end = start + len;
            match buffer.get(end..end + 2) {
                None => {
                    self.awaited = end - self.at;
                    return Ok(None);
                }
                Some(b"\r\n") => self.spans.push(Span { start, end }),
                Some(_) => return Err(Terminator),
            }
            self.awaited = 0;
            self.missing -= 1;
            self.at = end + 2;
        }
    }

    /// The words replace the line in the buffer; unquoting never makes them longer.
    #[cold]
    fn parse_inline(&mut self) -> Result<Option<()>, ProtocolError> {
        let Some(line) = line(&self.buffer[self.at..], ProtocolError::LongInline)? else {
            return Ok(None);
        };
        let words = split_words(line).map_err(|_| ProtocolError::Quotes)?;
        let mut start = self.at;
        self.at += line.len();
        for word in words {
            let end = start + word.len();
            self.buffer[start..end].copy_from_slice(&word);
            self.spans.push(Span { start, end });
            start = end;
        }
        Ok(Some(()))
    }
}

/// The first line, with its ending.
fn line(bytes: &[u8], too_long: ProtocolError) -> Result<Option<&[u8]>, ProtocolError> {
    match memchr::memchr(b'\n', &bytes[..bytes.len().min(MAX_LINE)]) {
        None if bytes.len() >= MAX_LINE => Err(too_long),
        found => Ok(found.map(|end| &bytes[..=end])),
    }
}

/// The number on the line that starts at `at`, and where the next line starts.
#[inline(always)]
fn length(
    buffer: &[u8],
    at: usize,
    invalid: ProtocolError,
    too_long: ProtocolError,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    if let [ones @ b'0'..=b'9', b'\r', b'\n', ..] = buffer[at..] {
        return Ok(Some(((ones - b'0').into(), at + 3)));
    }
    let Some(line) = line(&buffer[at..], too_long)? else {
        return Ok(None);
    };
    let number = line.strip_suffix(b"\r\n").and_then(parse_integer);
    Ok(Some((number.ok_or(invalid)?, at + line.len())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::{Repeats, encode_command};

    fn joined(request: Args) -> String {
        let texts: Vec<_> = request.map(String::from_utf8_lossy).collect();
        texts.join("|")
    }

    /// Does only some of each batch, as an interrupted client would.
    fn take_some_short(requests: &mut Requests, found: &mut Vec<String>) -> bool {
        requests.take_short(|batch| {
            let batch: Vec<_> = batch.collect();
            let mut earlier = Args::default();
            for &(request, repeats) in &batch {
                assert_eq!(repeats, Repeats::between(earlier, request));
                earlier = request;
            }
            let done = batch.len().min(1 + found.len() % 40);
            found.extend(batch[..done].iter().map(|&(request, _)| joined(request)));
            done
        })
    }

    fn parse_by(
        input: &[u8],
        step: usize,
        takes_short: bool,
    ) -> (Vec<String>, Option<ProtocolError>) {
        let mut requests = Requests::default();
        let mut found = Vec::new();
        for piece in input.chunks(step) {
            requests.buffer().extend_from_slice(piece);
            loop {
                if takes_short && take_some_short(&mut requests, &mut found) {
                    continue;
                }
                match requests.parse(Limits {
                    max_bulk: 1000,
                    authenticated: true,
                }) {
                    Ok(true) => {
                        found.push(joined(requests.next_words().args()));
                        requests.take(1);
                    }
                    Ok(false) => break,
                    Err(error) => return (found, Some(error)),
                }
            }
        }
        if !requests.is_idle() {
            found.push("a part".into());
        }
        (found, None)
    }

    fn parse_all(input: &[u8], step: usize) -> (Vec<String>, Option<ProtocolError>) {
        let outcome = parse_by(input, step, false);
        assert_eq!(parse_by(input, step, true), outcome);
        outcome
    }

    #[test]
    fn short_requests_are_read_as_any_others_even_if_damaged() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut input, mut sent) = (Vec::new(), Vec::new());
            let longest = rng.choice([2, 12, 102]).unwrap();
            let most_words = rng.usize(1..12);
            for _ in 0..rng.u8(1..70) {
                let words: Vec<_> = (0..rng.usize(1..=most_words))
                    .map(|_| rng.choice(["a", "$"]).unwrap().repeat(rng.usize(..longest)))
                    .collect();
                encode_command(&mut input, &words);
                sent.push(words.join("|"));
            }
            let step = 1 << rng.u8(3..16);
            assert_eq!(parse_all(&input, step), (sent, None));
            let at = rng.usize(..input.len());
            input[at] = *rng.choice(b"*$-/0129:\r\n\0").unwrap();
            parse_all(&input, step);
        }
    }

    #[test]
    fn requests_may_be_split_anywhere() {
        let input = b"*2\r\n$3\r\nGET\r\n$12\r\nhello\r\nworld\r\n\r\n*0\r\n*-1\r\nset 'a b' \"\"\n*1\r\n$0\r\n\r\n\n".repeat(20);
        let expected = ["GET|hello\r\nworld", "set|a b|", ""].repeat(20);
        for step in 1..=input.len() {
            assert_eq!(
                parse_all(&input, step),
                (expected.iter().map(|text| text.to_string()).collect(), None)
            );
        }
    }

    #[test]
    fn a_long_argument_gets_room_in_few_steps_as_it_arrives() {
        const LEN: usize = 3_000_000;
        let input = [
            format!("*1\r\n${LEN}\r\n").as_bytes(),
            &vec![0; LEN],
            b"\r\n",
        ]
        .concat();
        let mut requests = Requests::default();
        let mut capacities = Vec::new();
        for piece in input.chunks(READ_SIZE / 4) {
            assert_eq!(requests.parse(Limits::TRUSTED), Ok(false));
            let buffer = requests.buffer_with_room();
            assert!(buffer.capacity() <= GROWTH * buffer.len() + READ_SIZE);
            capacities.push(buffer.capacity());
            buffer.extend_from_slice(piece);
        }
        assert_eq!(requests.parse(Limits::TRUSTED), Ok(true));
        capacities.dedup();
        assert_eq!(capacities.len(), 3);
        assert!(capacities[2] < LEN + 2 * READ_SIZE);
    }

    #[test]
    fn an_error_follows_the_requests_before_it() {
        let endless = [&b"*1\r\n$"[..], &[b'1'; MAX_LINE]].concat();
        for (bad, error) in [
            (&b"*x\r\n"[..], ProtocolError::ArrayLength),
            (b"*3000000000\r\n", ProtocolError::ArrayLength),
            (b"*1\r\n$-1\r\n", ProtocolError::BulkLength),
            (b"*1\r\n$1001\r\n", ProtocolError::BulkLength),
            (b"*1\r\n*1\r\n", ProtocolError::NotBulk(b'*')),
            (b"*1\r\n$1\r\nabc", ProtocolError::Terminator),
            (b"get \"a\n", ProtocolError::Quotes),
            (&endless, ProtocolError::LongBulkLine),
        ] {
            assert_eq!(
                parse_all(&[b"PING\r\n", bad].concat(), usize::MAX),
                (vec!["PING".into()], Some(error))
            );
        }
    }
}
