//! Requests that have arrived whole and have under ten arguments of under 100 bytes, as most do.
//! Every limit allows those, and they are read in one pass with nothing to resume.

use arrayvec::ArrayVec;

use super::args::Args;
use crate::text::are_same;

/// As many requests as one glance answers with their cache misses overlapping.
pub const BATCH: usize = 64;
/// Room for the words of most batches.
pub const BATCH_WORDS: usize = 5 * BATCH;
/// The bytes that an empty argument takes.
const SHORTEST_BULK: usize = b"$0\r\n\r\n".len();

/// Which of a request's first two words are known to be those of the request before it.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub struct Repeats {
    pub name: bool,
    pub first_argument: bool,
}

impl Repeats {
    #[inline]
    pub fn between(earlier: Args, later: Args) -> Self {
        let repeats = |index| later.get(index).is_some() && later.get(index) == earlier.get(index);
        Self {
            name: repeats(0),
            first_argument: repeats(1),
        }
    }
}

/// A word that the next request is likely to have in the same place.
#[derive(Clone, Copy)]
struct Latest<'a> {
    word: &'a [u8],
    /// As it was sent.
    bulk: &'a [u8],
}

/// Takes the next word, and says whether it is the same as the latest.
#[inline(always)]
fn take_word<'a>(rest: &mut &'a [u8], latest: &mut Option<Latest<'a>>) -> Option<(&'a [u8], bool)> {
    if let Some(Latest { word, bulk }) = *latest
        && let Some((next, later)) = rest.split_at_checked(bulk.len())
        && are_same(next, bulk)
    {
        *rest = later;
        return Some((word, true));
    }
    let (word, later) = split_bulk(rest)?;
    let bulk = &rest[..rest.len() - later.len()];
    *latest = Some(Latest { word, bulk });
    *rest = later;
    Some((word, false))
}

/// The short requests that some bytes start with.
pub struct ShortRequests<'a, 'w> {
    rest: &'a [u8],
    room: &'w mut [&'a [u8]],
    name: Option<Latest<'a>>,
    first_argument: Option<Latest<'a>>,
    /// How many bytes follow each request so far.
    left: &'w mut ArrayVec<usize, BATCH>,
}

/// Shows `run` a batch, and returns the length of as many requests as that says it has done. With `None`,
/// it has not been given any.
#[inline(always)]
pub(super) fn run_batch(bytes: &[u8], run: impl FnOnce(ShortRequests) -> usize) -> Option<usize> {
    /// A client without a pipeline should not pay for preparing more.
    const FEW_WORDS: usize = 24;
    let room: &mut [&[u8]] = if bytes.len() <= FEW_WORDS * SHORTEST_BULK {
        &mut [&[][..]; FEW_WORDS]
    } else {
        &mut const { [&[] as &[u8]; BATCH_WORDS] }
    };
    let mut left = ArrayVec::new();
    let done = run(ShortRequests {
        rest: bytes,
        room,
        name: None,
        first_argument: None,
        left: &mut left,
    });
    let len = left[..done].last().map_or(0, |left| bytes.len() - left);
    (!left.is_empty()).then_some(len)
}

impl<'w> Iterator for ShortRequests<'_, 'w> {
    type Item = (Args<'w>, Repeats);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (&line, mut rest) = self.rest.split_first_chunk()?;
        let words = self.room.split_off_mut(..one_digit(b'*', line)?)?;
        let (name, arguments) = words.split_first_mut()?;
        let mut repeats = Repeats::default();
        (*name, repeats.name) = take_word(&mut rest, &mut self.name)?;
        if let [first, others @ ..] = arguments {
            (*first, repeats.first_argument) = take_word(&mut rest, &mut self.first_argument)?;
            for word in others {
                (*word, rest) = split_bulk(rest)?;
            }
        } else {
            self.first_argument = None;
        }
        self.left.try_push(rest.len()).ok()?;
        self.rest = rest;
        Some((Args::new(words), repeats))
    }
}

/// The number on a line such as `$7\r\n`. A difference in any other byte leaves a large one.
#[inline(always)]
fn one_digit(kind: u8, line: [u8; 4]) -> Option<usize> {
    let zero = u32::from_le_bytes([kind, b'0', b'\r', b'\n']);
    let number = u32::from_le_bytes(line).wrapping_sub(zero).rotate_right(8);
    (number < 10).then_some(number as usize)
}

/// A whole bulk string of under 100 bytes, and what follows it.
#[inline(always)]
pub(super) fn split_bulk(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let line: &[u8; 5] = bytes.first_chunk()?;
    let split = |start: usize, len: usize| {
        let (bulk, rest) = bytes.split_at_checked(start + len + 2)?;
        Some((bulk[start..].strip_suffix(b"\r\n")?, rest))
    };
    if let Some(len) = one_digit(b'$', *line.first_chunk()?) {
        return split(4, len);
    }
    let [b'$', tens @ b'1'..=b'9', ..] = *line else {
        return None;
    };
    let ones = one_digit(tens, *line.last_chunk()?)?;
    split(5, usize::from(tens - b'0') * 10 + ones)
}
