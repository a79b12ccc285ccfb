//! A bitonic sort of 16-bit words. It compares a vector of them at a time, and never branches on one.

use fearless_simd::prelude::*;

use super::vector::{lanes_between, load, store, store_kept, swap_lanes};

/// Puts in order each pair of lanes whose numbers differ by the bits of `flip`.
#[inline(always)]
fn order_pairs<S: Simd>(simd: S, vector: S::u16s, flip: usize) -> S::u16s {
    let partners = swap_lanes(simd, vector, flip);
    let is_upper = S::u16s::from_fn(
        simd,
        #[inline(always)]
        |lane| u16::from(lane ^ flip < lane),
    );
    is_upper
        .simd_eq(0)
        .select(vector.min(partners), vector.max(partners))
}

/// Sorts each run of `len` lanes that rises and then falls, or is a rotation of such a one.
#[inline(always)]
pub fn sort_bitonic<S: Simd>(simd: S, mut vector: S::u16s, len: usize) -> S::u16s {
    for level in (0..len.ilog2()).rev() {
        vector = order_pairs(simd, vector, 1 << level);
    }
    vector
}

/// Merges sorted runs of `len` lanes in pairs, if the vector has several.
#[inline(always)]
fn merge_runs<S: Simd>(simd: S, vector: S::u16s, len: usize) -> S::u16s {
    if len >= S::u16s::LEN {
        return vector;
    }
    sort_bitonic(simd, order_pairs(simd, vector, 2 * len - 1), len)
}

/// The steps are written out, so that each one's shuffles are constants.
#[inline(always)]
fn sort_vector<S: Simd>(simd: S, mut vector: S::u16s) -> S::u16s {
    vector = merge_runs(simd, vector, 1);
    vector = merge_runs(simd, vector, 2);
    vector = merge_runs(simd, vector, 4);
    vector = merge_runs(simd, vector, 8);
    merge_runs(simd, vector, 16)
}

/// Gives `visit` the start of each vector in every second run of `run` words.
#[inline(always)]
fn for_upper_vectors<S: Simd>(len: usize, run: usize, mut visit: impl FnMut(usize)) {
    let mut at = run;
    while at < len {
        visit(at);
        at = (at + S::u16s::LEN) | run;
    }
}

/// Sorts the first `len` words, which have room for a vector after them. Words past the end count
/// as the highest, so the comparisons with those are left out.
#[inline(always)]
pub fn sort<S: Simd>(simd: S, words: &mut [u16], len: usize) {
    let lanes = S::u16s::LEN;
    words[len..][..lanes].fill(u16::MAX);
    for at in (0..len).step_by(lanes) {
        store::<S>(sort_vector(simd, load(simd, words, at)), words, at);
    }
    let mut run = lanes;
    while run < len {
        for_upper_vectors::<S>(
            len,
            run,
            #[inline(always)]
            |upper| {
                let mirror = upper ^ (2 * run - lanes);
                let rising = load(simd, words, mirror);
                let falling = load(simd, words, upper).reverse();
                store::<S>(rising.min(falling), words, mirror);
                store::<S>(rising.max(falling), words, upper);
            },
        );
        for level in (lanes.ilog2()..run.ilog2()).rev() {
            for_upper_vectors::<S>(
                len,
                1 << level,
                #[inline(always)]
                |upper| {
                    let lower = upper - (1 << level);
                    let a = load(simd, words, lower);
                    let b = load(simd, words, upper);
                    store::<S>(a.min(b), words, lower);
                    store::<S>(a.max(b), words, upper);
                },
            );
        }
        for at in (0..len).step_by(lanes) {
            store::<S>(sort_bitonic(simd, load(simd, words, at), lanes), words, at);
        }
        run *= 2;
    }
}

/// Keeps one of each among the first `len` words, which are sorted and have room for a vector after
/// them. Returns how many that is.
#[inline(always)]
pub fn drop_repeats<S: Simd>(simd: S, words: &mut [u16], len: usize) -> usize {
    let Some(&last) = words[..len].last() else {
        return 0;
    };
    words[len] = !last;
    let mut kept = 0;
    for at in (0..len).step_by(S::u16s::LEN) {
        let vector = load(simd, words, at);
        let repeated = vector.simd_eq(load(simd, words, at + 1)).to_bitmask();
        let keep = !repeated & lanes_between(0, len - at);
        kept += store_kept(simd, vector, keep, &mut words[kept..]);
    }
    kept
}
