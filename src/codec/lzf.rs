//! LZF, the compression in RDB files.
//!
//! Redis compresses a 512 MB bitmap as one piece, so decoding has to stream; and it compresses
//! every short string, so encoding cannot clear a table for each. No crate does either.
//!
//! A control byte below 32 starts that many literals plus one. Any other starts a copy: three bits
//! of length (7 means that a byte more follows) and thirteen bits of distance.

use super::{RdbError, Result};

const WINDOW: usize = 1 << 13;
const LONGEST_LITERAL: usize = 32;
const LONGEST_COPY: usize = 264;
const TABLE_BITS: u32 = 13;
/// Decoded bytes are handed on in pieces of this size, a whole number of pages.
const PIECE: usize = 1 << 16;

/// Remembers where three-byte sequences last occurred. Stale entries just fail to match.
#[derive(Default)]
pub struct Compressor(Vec<u32>);

impl Compressor {
    /// Appends the encoding of `input`. Encodings can be joined, since copies are relative.
    pub fn compress(&mut self, input: &[u8], out: &mut Vec<u8>) {
        self.0.resize(1 << TABLE_BITS, 0);
        let mut at = 0;
        let mut literals = 0;
        while let Some(&[a, b, c]) = input.get(at..at + 3) {
            let slot =
                u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS);
            let earlier = std::mem::replace(&mut self.0[slot as usize], at as u32) as usize;
            if earlier >= at || at - earlier > WINDOW || input[earlier..earlier + 3] != [a, b, c] {
                // The longer nothing has matched, the faster the search moves on.
                at += 1 + (at - literals) / 64;
                continue;
            }
            let len = input[at..]
                .iter()
                .zip(&input[earlier..])
                .take(LONGEST_COPY)
                .take_while(|(a, b)| a == b)
                .count();
            push_literals(&input[literals..at], out);
            let distance = at - earlier - 1;
            out.push(((len - 2).min(7) << 5 | distance >> 8) as u8);
            out.extend((len - 2).checked_sub(7).map(|extra| extra as u8));
            out.push(distance as u8);
            at += len;
            literals = at;
        }
        push_literals(&input[literals..], out);
    }
}

fn push_literals(literals: &[u8], out: &mut Vec<u8>) {
    for run in literals.chunks(LONGEST_LITERAL) {
        out.push(run.len() as u8 - 1);
        out.extend_from_slice(run);
    }
}

/// Decodes `packed_len` bytes, which `read` supplies, into exactly `len` bytes for `emit`.
pub fn decompress(
    mut packed_len: usize,
    len: usize,
    mut read: impl FnMut(&mut [u8]) -> Result<()>,
    mut emit: impl FnMut(&[u8]),
) -> Result<()> {
    const DAMAGED: RdbError = RdbError::Damaged("a compressed string does not decode");
    let mut out = Vec::with_capacity(len.min(PIECE));
    let mut emitted = 0;
    while packed_len > 0 {
        let mut take = |bytes: &mut [u8]| {
            packed_len = packed_len.checked_sub(bytes.len()).ok_or(DAMAGED)?;
            read(bytes)
        };
        let mut code = [0; 3];
        let start = out.len();
        take(&mut code[..1])?;
        let kind = usize::from(code[0] >> 5);
        let low = usize::from(code[0] & 31);
        if kind == 0 {
            out.resize(start + low + 1, 0);
            take(&mut out[start..])?;
        } else {
            take(&mut code[if kind == 7 { 1 } else { 2 }..])?;
            let from = start
                .checked_sub((low << 8 | usize::from(code[2])) + 1)
                .ok_or(DAMAGED)?;
            let end = start + kind + usize::from(code[1]) + 2;
            // A copy that overlaps its own output repeats it, doubling each time round.
            while out.len() < end {
                out.extend_from_within(from..out.len().min(from + end - out.len()));
            }
        }
        if emitted + out.len() > len {
            return Err(DAMAGED);
        }
        if out.len() >= PIECE + WINDOW {
            emit(&out[..PIECE]);
            out.drain(..PIECE);
            emitted += PIECE;
        }
    }
    emit(&out);
    (emitted + out.len() == len).then_some(()).ok_or(DAMAGED)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn both_directions_agree_with_another_implementation() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut compressor = Compressor::default();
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
            decompress(
                len,
                input.len(),
                |bytes| Ok(packed.read_exact(bytes)?),
                |piece| output.extend_from_slice(piece),
            )
            .unwrap();
            assert!(output == input);
        }
    }
}
