//! Putting entries in the order of a set.

use std::cmp::Ordering;

use super::entry::AsEntry;

/// How far an insertion sort may fall behind two swaps for each entry.
const SPARE_SWAPS: usize = 256;

pub fn sort_entries<'a>(entries: &mut [impl AsEntry<'a>]) {
    if try_sort_neighbours(entries) {
        return;
    }
    if has_long_runs(entries) {
        entries.sort_by(|a, b| a.entry().order(&b.entry()));
    } else {
        sort_by_columns(entries);
    }
}

/// Whether scores fall at under a tenth of some places, so that there is little to do but merge.
fn has_long_runs<'a>(entries: &[impl AsEntry<'a>]) -> bool {
    const SAMPLES: usize = 64;
    let pairs = entries.windows(2).step_by(entries.len() / SAMPLES + 1);
    let sampled = pairs.len();
    let falls = pairs.filter(|pair| pair[0].entry().score > pair[1].entry().score);
    10 * falls.count() < sampled
}

/// Scores that rise together, as times do, only shuffle neighbours, so an insertion sort goes
/// first for as long as it has little to move. Returns whether that sorted them.
fn try_sort_neighbours<'a>(entries: &mut [impl AsEntry<'a>]) -> bool {
    let mut allowance = SPARE_SWAPS;
    for end in 1..entries.len() {
        allowance = (allowance + 2).min(SPARE_SWAPS);
        for at in (0..end).rev() {
            if !entries[at + 1].entry().precedes(&entries[at].entry()) {
                break;
            } else if allowance == 0 {
                return false;
            }
            entries.swap(at, at + 1);
            allowance -= 1;
        }
    }
    true
}

/// Scores alone compare without a branch, so members wait until only ties are left. Entries that were
/// collected from sets have their ties in runs, which a stable sort keeps and merges.
fn sort_by_columns<'a, E: AsEntry<'a>>(entries: &mut [E]) {
    let score = |entry: &E| entry.entry().score;
    entries.sort_by(|a, b| score(a).partial_cmp(&score(b)).unwrap_or(Ordering::Equal));
    for ties in entries.chunk_by_mut(|a, b| score(a) == score(b)) {
        ties.sort_by_key(|entry| entry.entry().member);
    }
}
