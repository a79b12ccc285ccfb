//! Putting entries in the order of a set.

use std::cmp::Ordering;

use super::entry::AsEntry;

/// How far an insertion sort may fall behind two swaps for each entry.
const SPARE_SWAPS: usize = 256;

pub fn sort_entries<'a>(entries: &mut [impl AsEntry<'a>]) {
    let sorted = sort_neighbours(entries);
    if sorted < entries.len() / 2 {
        sort_by_columns(entries);
    } else if sorted < entries.len() {
        // Most is one run, so there is little to do but merge.
        entries.sort_by(|a, b| a.entry().order(&b.entry()));
    }
}

/// Scores that rise together, as times do, only shuffle neighbours, so an insertion sort goes
/// first for as long as it has little to move. Returns how far it came.
fn sort_neighbours<'a>(entries: &mut [impl AsEntry<'a>]) -> usize {
    let mut allowance = SPARE_SWAPS;
    for end in 1..entries.len() {
        allowance = (allowance + 2).min(SPARE_SWAPS);
        for at in (0..end).rev() {
            if !entries[at + 1].entry().precedes(&entries[at].entry()) {
                break;
            } else if allowance == 0 {
                return end;
            }
            entries.swap(at, at + 1);
            allowance -= 1;
        }
    }
    entries.len()
}

/// Scores alone compare without a branch, so members wait until only ties are left. Entries that were
/// collected from sets have long runs, which a stable sort keeps and merges.
fn sort_by_columns<'a, E: AsEntry<'a>>(entries: &mut [E]) {
    let score = |entry: &E| entry.entry().score;
    entries.sort_by(|a, b| score(a).partial_cmp(&score(b)).unwrap_or(Ordering::Equal));
    for ties in entries.chunk_by_mut(|a, b| score(a) == score(b)) {
        ties.sort_by_key(|entry| entry.entry().member);
    }
}
