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

impl Lcs {
    /// Among equally long answers, picks the one that Redis picks.
    pub fn of(a: &[u8], b: &[u8]) -> Self {
        // For each pair of prefixes: is it strictly better to drop a byte of `a` than of `b`?
        let mut drop_from_a = vec![0u64; (a.len() * b.len()).div_ceil(64)];
        let mut row = vec![0u32; b.len()];
        for (i, x) in a.iter().enumerate() {
            let mut diagonal = 0;
            let mut left = 0;
            for (j, (y, above)) in b.iter().zip(&mut row).enumerate() {
                let cell = i * b.len() + j;
                drop_from_a[cell / 64] |= u64::from(*above > left) << (cell % 64);
                left = if x == y {
                    diagonal + 1
                } else {
                    left.max(*above)
                };
                diagonal = std::mem::replace(above, left);
            }
        }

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
            } else if drop_from_a[cell / 64] >> (cell % 64) & 1 == 1 {
                i -= 1;
            } else {
                j -= 1;
            }
        }
        lcs.text.reverse();
        lcs
    }
}
