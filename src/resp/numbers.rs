//! Whole numbers in replies. A page of likes is little else, so each is written in a few stores.

use super::reply::{Reply, line};
use crate::text::{ShortDecimal, eight_digits};

const EIGHT_DIGITS: u64 = 100_000_000;
/// The longest [`ShortDecimal`] as a bulk string, and what writing it may overwrite.
const ROOM: usize = 32;
const PAIR: [u8; 4] = *b"*2\r\n";

/// Writes a line that starts with the first `head_len` bytes of `head`, and returns its length.
#[inline(always)]
fn put(out: &mut [u8; ROOM], head: [u8; 5], head_len: usize, text: &ShortDecimal) -> usize {
    out[..5].copy_from_slice(&head);
    text.write(out[head_len..].first_chunk_mut().expect("heads are short"));
    out[head_len + text.len()..][..2].copy_from_slice(b"\r\n");
    head_len + text.len() + 2
}

#[inline(always)]
fn put_line(out: &mut [u8; ROOM], kind: u8, text: &ShortDecimal) -> usize {
    put(out, [kind; 5], 1, text)
}

#[inline(always)]
fn put_bulk(out: &mut [u8; ROOM], text: &ShortDecimal) -> usize {
    match text.len() as u8 {
        len @ ..10 => put(out, [b'$', b'0' + len, b'\r', b'\n', 0], 4, text),
        len => put(out, [b'$', b'1', b'0' + len - 10, b'\r', b'\n'], 5, text),
    }
}

/// Short ids get code of their own, in which the length has one digit.
#[inline(always)]
fn put_id(out: &mut [u8; ROOM], id: u32) -> usize {
    if u64::from(id) < EIGHT_DIGITS {
        return put_bulk(out, &ShortDecimal::of_eight(id.into()));
    }
    put_bulk(
        out,
        &ShortDecimal::new(id.into()).expect("it has ten digits at most"),
    )
}

/// Writes scores, of which neighbours mostly differ only in their last eight digits.
#[derive(Default)]
struct Scores {
    are_doubles: bool,
    /// The latest score that had more digits, with zeros for those eight.
    rounded: u64,
    /// What comes before them in its reply.
    head: [u8; 16],
    head_len: u8,
}

impl Scores {
    #[inline(always)]
    fn put(&mut self, out: &mut [u8; ROOM], score: u64) -> usize {
        if score < EIGHT_DIGITS {
            return self.put_text(out, &ShortDecimal::of_eight(score));
        } else if score.wrapping_sub(self.rounded) >= EIGHT_DIGITS {
            return self.put_and_remember(out, score);
        }
        let head_len = usize::from(self.head_len) % self.head.len();
        out[..16].copy_from_slice(&self.head);
        out[head_len..][..8].copy_from_slice(&eight_digits(score - self.rounded));
        out[head_len + 8..][..2].copy_from_slice(b"\r\n");
        head_len + 10
    }

    #[inline(always)]
    fn put_text(&self, out: &mut [u8; ROOM], text: &ShortDecimal) -> usize {
        match self.are_doubles {
            true => put_line(out, b',', text),
            false => put_bulk(out, text),
        }
    }

    #[inline(never)]
    fn put_and_remember(&mut self, out: &mut [u8; ROOM], score: u64) -> usize {
        let text = ShortDecimal::new(score).expect("the caller keeps to the limit");
        let len = self.put_text(out, &text);
        self.rounded = score - score % EIGHT_DIGITS;
        self.head.copy_from_slice(&out[..16]);
        self.head_len = len as u8 - 10;
        len
    }
}

#[inline(always)]
fn room_at(bytes: &mut [u8], at: usize) -> &mut [u8; ROOM] {
    bytes[at..at + ROOM]
        .as_mut_array()
        .expect("the length is right")
}

impl Reply {
    /// Appends as many of `most` bytes as `write` says it has written.
    #[inline(always)]
    fn append_up_to(&mut self, most: usize, write: impl FnOnce(&mut [u8]) -> usize) {
        let start = self.buffer.len();
        self.buffer.resize(start + most, 0);
        let len = write(&mut self.buffer[start..]);
        self.buffer.truncate(start + len);
    }

    /// The same for one number, which may overwrite `N` bytes.
    #[inline(always)]
    pub(super) fn append_number<const N: usize>(
        &mut self,
        put: impl FnOnce(&mut [u8; N]) -> usize,
    ) {
        let start = self.buffer.len();
        self.buffer.extend_from_slice(&[0; N]);
        let len = put(self.buffer.last_chunk_mut().expect("just added"));
        self.buffer.truncate(start + len);
    }

    #[inline]
    pub(super) fn number_line(&mut self, kind: u8, number: u64) {
        match ShortDecimal::new(number) {
            Some(text) => self.append_number(
                #[inline(always)]
                |out| put_line(out, kind, &text),
            ),
            None => line(
                &mut self.buffer,
                kind,
                itoa::Buffer::new().format(number).as_bytes(),
            ),
        }
    }

    #[inline(always)]
    pub fn bulk_number(&mut self, number: u64) {
        match ShortDecimal::new(number) {
            Some(text) => self.append_number(
                #[inline(always)]
                |out| put_bulk(out, &text),
            ),
            None => self.bulk_long_number(number),
        }
    }

    fn bulk_long_number(&mut self, number: u64) {
        self.bulk(itoa::Buffer::new().format(number));
    }

    /// Ids as bulk strings.
    #[inline(never)]
    pub fn ids(&mut self, ids: impl ExactSizeIterator<Item = u32>) {
        self.append_up_to(ids.len() * ROOM, |out| {
            ids.fold(0, |at, id| at + put_id(room_at(out, at), id))
        });
    }

    /// The same, each with a score below 10^16. RESP3 has them in pairs.
    #[inline(never)]
    pub fn scored_ids(&mut self, entries: impl ExactSizeIterator<Item = (u32, u64)>) {
        let in_pairs = self.is_resp3();
        let mut scores = Scores {
            are_doubles: in_pairs,
            ..Scores::default()
        };
        self.append_up_to(entries.len() * 2 * ROOM, |out| {
            let mut at = 0;
            for (id, score) in entries {
                if in_pairs {
                    out[at..][..PAIR.len()].copy_from_slice(&PAIR);
                    at += PAIR.len();
                }
                at += put_id(room_at(out, at), id);
                at += scores.put(room_at(out, at), score);
            }
            at
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resp::Protocol;

    #[test]
    fn pages_of_ids_are_what_single_numbers_give() {
        let mut rng = fastrand::Rng::with_seed(1);
        for protocol in [Protocol::Resp2, Protocol::Resp3].repeat(300) {
            // Close together, and on both sides of a round number.
            let round = 10u64.pow(rng.u32(..16)) * rng.u64(1..10);
            let spread = 1 << rng.u32(..40);
            let scores = round.saturating_sub(spread)..round + spread;
            let entries: Vec<_> = (0..rng.usize(..9))
                .map(|_| (rng.u32(..) >> rng.u32(..32), rng.u64(scores.clone())))
                .collect();
            let [mut page, mut singly] = [protocol; 2].map(Reply::new);
            page.ids(entries.iter().map(|&(id, _)| id));
            page.scored_ids(entries.iter().copied());
            for (id, _) in &entries {
                singly.bulk(id.to_string());
            }
            for (id, score) in &entries {
                if protocol == Protocol::Resp3 {
                    singly.array(2);
                }
                singly.bulk(id.to_string());
                singly.double_text(score.to_string().as_bytes());
            }
            assert_eq!(page.into_bytes(), singly.into_bytes(), "{entries:?}");
        }
    }
}
