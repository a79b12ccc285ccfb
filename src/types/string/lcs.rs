//! The longest common subsequence of two strings.

use std::ops::RangeInclusive;

/// Redis's table has four bytes a cell and may take 512 MB. Ours has one bit a cell, so this
/// limits time rather than memory.
pub const MAX_LCS_CELLS: usize = 128 << 20;

pub struct Lcs {
    pub text: Vec<u8>,
    /// The stretches that match, in each string, from last to first.
    pub matches: Vec<[RangeInclusive<usize>; 2]>,
}

/// A bit for each pair of prefixes, row by row: does the last byte of `b`'s make their answer longer?
///
/// Hyyrö's form of the bit-parallel recurrence ("Bit-Parallel LCS-length Computation Revisited",
/// 2004) gives 64 of them with one addition. The columns are taken in strips of that many.
fn gains(a: &[u8], b: &[u8]) -> Vec<u64> {
    let mut cells = vec![0u64; a.len() * b.len() / 64 + 2];
    let mut carries = vec![false; a.len()];
    let mut columns_with = [0u64; 256];
    for (strip, bytes) in b.chunks(64).enumerate() {
        for (column, &byte) in bytes.iter().enumerate() {
            columns_with[usize::from(byte)] |= 1 << column;
        }
        // The columns that add nothing. Those past the end match no byte, and so stay among them.
        let mut level = u64::MAX;
        for (row, (&byte, carry)) in a.iter().zip(&mut carries).enumerate() {
            let matching = columns_with[usize::from(byte)];
            let sum;
            (sum, *carry) = level.carrying_add(level & matching, *carry);
            level = sum | level & !matching;
            let cell = row * b.len() + strip * 64;
            let shifted = u128::from(!level) << (cell % 64);
            cells[cell / 64] |= shifted as u64;
            cells[cell / 64 + 1] |= (shifted >> 64) as u64;
        }
        for &byte in bytes {
            columns_with[usize::from(byte)] = 0;
        }
    }
    cells
}

impl Lcs {
    /// Among equally long answers, picks the one that Redis picks.
    pub fn of(a: &[u8], b: &[u8]) -> Self {
        let gains = gains(a, b);
        let mut lcs = Self {
            text: Vec::new(),
            matches: Vec::new(),
        };
        let mut i = a.len();
        let mut j = b.len();
        while i > 0 && j > 0 {
            let run = a[..i]
                .iter()
                .rev()
                .zip(b[..j].iter().rev())
                .take_while(|(x, y)| x == y)
                .count();
            let cell = (i - 1) * b.len() + j - 1;
            if run > 0 {
                lcs.matches.push([i - run..=i - 1, j - run..=j - 1]);
                lcs.text.extend(a[i - run..i].iter().rev());
                i -= run;
                j -= run;
            } else if gains[cell / 64] >> (cell % 64) & 1 == 1 {
                i -= 1;
            } else {
                j -= 1;
            }
        }
        lcs.text.reverse();
        lcs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gains_agree_with_a_table_of_lengths() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let letters = rng.u8(1..20);
            let [a, b] = [(); 2].map(|()| {
                let len = rng.usize(..200);
                Vec::from_iter((0..len).map(|_| rng.u8(..letters)))
            });
            let gains = gains(&a, &b);
            let mut above = vec![0; b.len() + 1];
            for (i, x) in a.iter().enumerate() {
                let mut row = vec![0];
                for (j, y) in b.iter().enumerate() {
                    row.push(row[j].max(above[j + 1]).max(above[j] + u64::from(x == y)));
                    let cell = i * b.len() + j;
                    assert_eq!(gains[cell / 64] >> (cell % 64) & 1, row[j + 1] - row[j]);
                }
                above = row;
            }
        }
    }
}
