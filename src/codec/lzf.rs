//! LZF, the compression in RDB files.
//!
//! Redis compresses a 512 MB bitmap as one piece, so decoding has to stream; and it compresses
//! every short string, so encoding cannot clear a table for each. No crate does either.
//!
//! A control byte below 32 starts that many literals plus one. Any other starts a copy: three bits
//! of length (7 means that a byte more follows) and thirteen bits of distance.

use std::hint::select_unpredictable;
use std::mem::replace;
use std::ops::Range;

use super::{RdbError, Result};
use crate::memory::{LANES, Lanes, matching_lanes};

pub(super) const WINDOW: usize = 1 << 13;
const LONGEST_LITERAL: usize = 32;
pub(super) const LONGEST_COPY: usize = 264;
const LONGEST_CODE: usize = 1 + LONGEST_LITERAL;
const SHORT_COPY: usize = 16;
/// A copy of three bytes would save next to nothing, and take time.
const SHORTEST_COPY: usize = 4;
/// So many bytes of a match are compared at a time.
const STRIDE: usize = 2 * LANES;
const TABLE_BITS: u32 = 12;
/// Decoded bytes are handed on in pieces of this size, a whole number of pages.
const PIECE: usize = 1 << 16;

/// Its table is made when it is first needed.
#[derive(Default)]
pub struct Compressor(Option<Box<Table>>);

/// Remembers sequences of four bytes, and where they last occurred.
struct Table {
    /// They are kept here, so that a miss need not look at the input.
    sequences: [u32; 1 << TABLE_BITS],
    /// The low bits of their positions.
    places: [u16; 1 << TABLE_BITS],
    /// Mixed into the sequences of one input, so that those of earlier ones seldom match.
    salt: u32,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            sequences: [0; _],
            places: [0; _],
            salt: 0,
        }
    }
}

impl Table {
    /// The first place from `at` on whose bytes it seems to know, and how far back it saw those.
    /// Nothing has been copied since `literals`.
    #[inline(always)]
    fn next_known(
        &mut self,
        input: &[u8],
        mut at: usize,
        literals: usize,
    ) -> Option<(usize, usize)> {
        let salt = self.salt;
        loop {
            // The longer nothing has matched, the faster the search moves on.
            let step = 1 + (at - literals) / 64;
            for _ in 0..8 {
                let four = u32::from_le_bytes(*input.get(at..)?.first_chunk()?);
                let slot = (four.wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS)) as usize;
                let place = replace(&mut self.places[slot], at as u16);
                if replace(&mut self.sequences[slot], four ^ salt) == four ^ salt {
                    return Some((at, (at as u16).wrapping_sub(place).into()));
                }
                at += step;
            }
        }
    }
}

#[inline(always)]
fn chunk_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// How many of the first bytes are the same. It has no branch, whose way would be a guess.
#[inline(always)]
fn common_start(a: [u8; STRIDE], b: [u8; STRIDE]) -> usize {
    let differences: [u8; STRIDE] = std::array::from_fn(|at| a[at] ^ b[at]);
    let [low, high]: [Lanes; 2] = bytemuck::cast(differences);
    let same = matching_lanes(&low, u8::MAX, 0) | matching_lanes(&high, u8::MAX, 0) << LANES;
    same.trailing_ones() as usize
}

/// How many bytes at `at` repeat those at `earlier`, as far as one copy goes.
#[inline(always)]
fn repeated_len(input: &[u8], earlier: usize, at: usize) -> usize {
    let mut len = 0;
    while len + STRIDE <= LONGEST_COPY
        && let Some((old, new)) = chunk_at(input, earlier + len).zip(chunk_at(input, at + len))
    {
        let same = common_start(old, new);
        if same < STRIDE {
            return len + same;
        }
        len += STRIDE;
    }
    while let Some((old, new)) = chunk_at(input, earlier + len).zip(chunk_at(input, at + len)) {
        let [old, new] = [old, new].map(u64::from_le_bytes);
        if old != new {
            return len + (old ^ new).trailing_zeros() as usize / 8;
        }
        len += size_of::<u64>();
        if len == LONGEST_COPY {
            return len;
        }
    }
    let rest = input[at + len..].iter().zip(&input[earlier + len..]);
    len + rest.take_while(|(new, old)| new == old).count()
}

impl Compressor {
    /// Appends the encoding of `input`. Encodings can be joined, since copies are relative.
    pub fn compress(&mut self, input: &[u8], out: &mut Vec<u8>) {
        let table = self.0.get_or_insert_default();
        table.salt = table.salt.wrapping_add(1);
        let mut at = 0;
        let mut literals = 0;
        while let Some((found, distance)) = table.next_known(input, at, literals) {
            at = found;
            let is_in_reach = (1..=WINDOW.min(at)).contains(&distance);
            let mut len = if is_in_reach {
                repeated_len(input, at - distance, at)
            } else {
                0
            };
            if len < SHORTEST_COPY {
                at += 1;
                continue;
            }
            // The table may have lost the start of the match, or the search may have skipped it.
            while at > literals.max(distance)
                && len < LONGEST_COPY
                && input[at - 1] == input[at - 1 - distance]
            {
                at -= 1;
                len += 1;
            }
            push_literals(&input[literals..], at - literals, out);
            push_copy(distance, len, out);
            at += len;
            literals = at;
        }
        push_literals(&input[literals..], input.len() - literals, out);
    }
}

/// Encodes the first `count` of these bytes.
#[inline(always)]
pub(super) fn push_literals(bytes: &[u8], count: usize, out: &mut Vec<u8>) {
    if let Some(run) = bytes.first_chunk::<LONGEST_LITERAL>()
        && count <= LONGEST_LITERAL
    {
        // A copy of a known length needs no call, and no guess at whether there are any.
        let end = out.len() + count + usize::from(count > 0);
        out.push((count as u8).wrapping_sub(1));
        out.extend_from_slice(run);
        return out.truncate(end);
    }
    for run in bytes[..count].chunks(LONGEST_LITERAL) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

#[inline(always)]
pub(super) fn push_copy(distance: usize, len: usize, out: &mut Vec<u8>) {
    let [low, high, ..] = (distance - 1).to_le_bytes();
    let stored_len = len - 2;
    let is_long = stored_len >= 7;
    let second = select_unpredictable(is_long, stored_len.wrapping_sub(7) as u8, low);
    let end = out.len() + 2 + usize::from(is_long);
    out.extend_from_slice(&[(stored_len.min(7) as u8) << 5 | high, second, low]);
    out.truncate(end);
}

/// Buffers that last from string to string. Each has room past its end, so that copies can have a
/// fixed length.
#[derive(Default)]
pub struct Decompressor {
    packed: Vec<u8>,
    out: Vec<u8>,
}

fn grow(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    buffer.resize(buffer.len().max(len), 0);
    buffer
}

/// Decodes the code that starts `packed` to `out[end..]`. Returns its length, and that of its output.
#[inline(always)]
fn decode(packed: &[u8], out: &mut [u8], end: usize) -> Option<(usize, usize)> {
    let code: &[u8; LONGEST_CODE] = packed.first_chunk()?;
    let low = usize::from(code[0] & 31);
    let (code_len, len) = match code[0] >> 5 {
        0 => {
            out[end..end + LONGEST_LITERAL].copy_from_slice(&code[1..]);
            return Some((low + 2, low + 1));
        }
        7 => (3, usize::from(code[1]) + 9),
        kind => (2, usize::from(kind) + 2),
    };
    let distance = (low << 8 | usize::from(code[code_len - 1])) + 1;
    let from = end.checked_sub(distance)?;
    if len <= distance {
        out.copy_within(from..from + SHORT_COPY, end);
        let mut done = SHORT_COPY;
        while done < len {
            out.copy_within(from + done..from + done + SHORT_COPY, end + done);
            done += SHORT_COPY;
        }
        return Some((code_len, len));
    } else if distance == 1 {
        let byte = out[from];
        out[end..end + len].fill(byte);
        return Some((code_len, len));
    }
    // A copy that overlaps its own output repeats it, doubling each time round.
    let mut done = 0;
    while done < len {
        let count = (distance + done).min(len - done);
        out.copy_within(from..from + count, end + done);
        done += count;
    }
    Some((code_len, len))
}

impl Decompressor {
    /// Decodes `packed_len` bytes, which `read` supplies, into exactly `len` bytes for `emit`.
    pub fn decompress(
        &mut self,
        mut packed_len: usize,
        len: usize,
        mut read: impl FnMut(&mut [u8]) -> Result<()>,
        mut emit: impl FnMut(&[u8]),
    ) -> Result<()> {
        const DAMAGED: RdbError = RdbError::Damaged("a compressed string does not decode");
        let packed = grow(&mut self.packed, packed_len.min(PIECE) + 2 * LONGEST_CODE);
        let out = grow(
            &mut self.out,
            len.min(PIECE + WINDOW) + LONGEST_COPY + SHORT_COPY,
        );
        let mut unread = 0..0;
        let mut end = 0;
        // What `end` would be after the last code.
        let mut last_end = len;
        while packed_len > 0 || !unread.is_empty() {
            if packed_len > 0 && unread.len() <= LONGEST_CODE {
                let count = packed_len.min(PIECE);
                packed.copy_within(unread.clone(), 0);
                read(&mut packed[unread.len()..][..count])?;
                unread = 0..unread.len() + count;
                packed_len -= count;
            }
            let whole_codes = unread.end - if packed_len > 0 { LONGEST_CODE } else { 0 };
            let full = last_end.min(PIECE + WINDOW);
            (unread.start, end) =
                decode_many(packed, unread.start..whole_codes, out, end..full).ok_or(DAMAGED)?;
            if unread.start > unread.end || end > last_end {
                return Err(DAMAGED);
            }
            if end >= PIECE + WINDOW {
                emit(&out[..PIECE]);
                out.copy_within(PIECE..end, 0);
                end -= PIECE;
                last_end -= PIECE;
            }
        }
        emit(&out[..end]);
        if end == last_end {
            Ok(())
        } else {
            Err(DAMAGED)
        }
    }
}

/// Decodes until it has passed the end of `codes` or of `room`, and returns where it is in each.
/// On its own, this loop keeps all that it needs in registers.
#[inline(never)]
fn decode_many(
    packed: &[u8],
    mut codes: Range<usize>,
    out: &mut [u8],
    mut room: Range<usize>,
) -> Option<(usize, usize)> {
    if room.is_empty() {
        return None;
    }
    while !codes.is_empty() && !room.is_empty() {
        let (taken, given) = decode(packed.get(codes.start..)?, out, room.start)?;
        codes.start += taken;
        room.start += given;
    }
    Some((codes.start, room.start))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn both_directions_agree_with_another_implementation() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut compressor = Compressor::default();
        let mut decompressor = Decompressor::default();
        for round in 0..40 {
            let mut input = Vec::new();
            while input.len() < 1 + round * round * 150 {
                let word: Vec<u8> = (0..rng.usize(1..50)).map(|_| rng.u8(..)).collect();
                input.extend(word.iter().cycle().take(rng.usize(1..700)));
            }
            let mut ours = Vec::new();
            compressor.compress(&input, &mut ours);
            assert!(lzf_rust::decompress_into_vec(&ours, input.len()).unwrap() == input);

            let mut theirs = vec![0; input.len() * 2 + 16];
            let mut output = Vec::new();
            let len = lzf_rust::compress(&input, &mut theirs).unwrap();
            let mut packed = &theirs[..len];
            decompressor
                .decompress(
                    len,
                    input.len(),
                    |bytes| Ok(packed.read_exact(bytes)?),
                    |piece| output.extend_from_slice(piece),
                )
                .unwrap();
            assert!(output == input);
        }
    }

    #[test]
    fn measuring_a_match_agrees_with_its_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let one_in = 2 << rng.u8(..10);
            let input =
                Vec::from_iter((0..rng.usize(2..700)).map(|_| u8::from(rng.u32(..one_in) == 0)));
            let at = rng.usize(1..input.len());
            let earlier = rng.usize(..at);
            let pairs = input[at..].iter().zip(&input[earlier..]).take(LONGEST_COPY);
            let expected = pairs.take_while(|(new, old)| new == old).count();
            assert_eq!(repeated_len(&input, earlier, at), expected);
        }
    }

    #[test]
    fn what_earlier_inputs_left_in_the_table_does_no_harm() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut compressor = Compressor::default();
        for round in 0..5000 {
            // So few letters differ by just what the salt does, and so match sequences of the past.
            let letters = rng.u8(1..5);
            let longest = if round % 1000 == 0 { 200_000 } else { 400 };
            let input: Vec<u8> = (0..rng.usize(1..longest))
                .map(|_| rng.u8(..letters))
                .collect();
            let mut packed = Vec::new();
            compressor.compress(&input, &mut packed);
            assert!(lzf_rust::decompress_into_vec(&packed, input.len()).unwrap() == input);
        }
    }

    #[test]
    fn damage_is_refused_or_decodes_to_the_stated_length() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut decompressor = Decompressor::default();
        let mut refused = 0;
        for round in 0..2000 {
            let longest = if round % 100 == 0 { 3 * PIECE } else { 600 };
            let input: Vec<u8> = (0..rng.usize(1..longest)).map(|_| rng.u8(..3)).collect();
            let mut packed = Vec::new();
            Compressor::default().compress(&input, &mut packed);
            let at = rng.usize(..packed.len());
            packed[at] = rng.u8(..);
            let mut rest = &packed[..];
            let mut len = 0;
            let outcome = decompressor.decompress(
                packed.len(),
                input.len(),
                |bytes| Ok(rest.read_exact(bytes)?),
                |piece| len += piece.len(),
            );
            assert!(len == input.len() || (outcome.is_err() && len < input.len()));
            refused += usize::from(outcome.is_err());
        }
        assert!(refused > 200, "{refused}");
    }
}
