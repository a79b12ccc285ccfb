//! LZF for a page of a sparse bitmap, which needs no search.
//!
//! Such a page is a series of *stretches*: one byte, and the zeros after it. Few different bytes occur,
//! so most stretches are a copy of the start of a longer one.

use super::lzf::{LONGEST_COPY, WINDOW, push_copy, push_literals};

/// The format has no shorter one.
const SHORTEST_COPY: usize = 3;

/// Appends the encoding of bytes that are zero except at some `places`, which rise or repeat.
pub fn compress_sparse(input: &[u8], places: impl Iterator<Item = usize>, out: &mut Vec<u8>) {
    assert!(input.len() <= WINDOW, "a copy must reach any earlier byte");
    // For each first byte, the start and the length of its longest stretch so far.
    let mut longest = [[0u16; 2]; 256];
    let mut start = 0;
    for end in places.chain([input.len()]) {
        let Some(&first) = input[start..end].first() else {
            continue;
        };
        let len = end - start;
        let [earlier, known] = longest[usize::from(first)].map(usize::from);
        let mut copied = len.min(known).min(LONGEST_COPY);
        if copied >= SHORTEST_COPY {
            push_copy(start - earlier, copied, out);
        } else {
            copied = len.min(2);
            push_literals(&input[start..], copied, out);
        }
        if len > copied {
            push_zeros(len - copied, out);
        }
        if len > known {
            longest[usize::from(first)] = [start as u16, len as u16];
        }
        start = end;
    }
}

/// Encodes zeros that follow a zero.
fn push_zeros(mut count: usize, out: &mut Vec<u8>) {
    while count >= SHORTEST_COPY {
        let len = count.min(LONGEST_COPY);
        push_copy(1, len, out);
        count -= len;
    }
    push_literals(&[0; SHORTEST_COPY], count, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_implementation_decodes_pages_of_any_density() {
        let rng = &mut fastrand::Rng::with_seed(1);
        for round in 0..500 {
            let len = if round % 2 == 0 {
                WINDOW
            } else {
                rng.usize(1..WINDOW)
            };
            let mut input = vec![0; len];
            let count = rng.usize(..WINDOW) >> rng.u8(..14);
            let mut places: Vec<_> = (0..count).map(|_| rng.usize(..input.len())).collect();
            places.sort_unstable();
            for &place in &places {
                input[place] |= 1 << rng.u8(..8);
            }
            let mut packed = Vec::new();
            compress_sparse(&input, places.into_iter(), &mut packed);
            assert!(lzf_rust::decompress_into_vec(&packed, input.len()).unwrap() == input);
        }
    }
}
