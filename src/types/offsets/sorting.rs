//! A bitonic sort of 16-bit words. It compares a vector of them at a time, and never branches on one.

use fearless_simd::prelude::*;

use super::vector::{MOST_LANES, lanes_between, load, store, store_kept, swap_lanes};

/// For each bit of a lane's number, the lanes that have it.
const LANES_WITH_BIT: [u64; 5] = [
    0xaaaa_aaaa,
    0xcccc_cccc,
    0xf0f0_f0f0,
    0xff00_ff00,
    0xffff_0000,
];

/// Puts in order each pair of lanes whose numbers differ by the bits of `FLIP`, if there are such.
#[inline(always)]
fn order_pairs<S: Simd, const FLIP: usize>(simd: S, vector: S::u16s) -> S::u16s {
    if FLIP >= S::u16s::LEN {
        return vector;
    }
    let upper_lanes = const { LANES_WITH_BIT[FLIP.ilog2() as usize] };
    let partners = swap_lanes::<S, FLIP>(simd, vector);
    S::mask16s::from_bitmask(simd, upper_lanes).select(vector.max(partners), vector.min(partners))
}

/// Sorts each run of `LEN` lanes that rises and then falls, or is a rotation of such a one.
#[inline(always)]
fn sort_bitonic_runs<S: Simd, const LEN: usize>(simd: S, mut vector: S::u16s) -> S::u16s {
    // The steps are written out, so that each one's shuffle is a constant.
    if LEN > 16 {
        vector = order_pairs::<S, 16>(simd, vector);
    }
    if LEN > 8 {
        vector = order_pairs::<S, 8>(simd, vector);
    }
    if LEN > 4 {
        vector = order_pairs::<S, 4>(simd, vector);
    }
    if LEN > 2 {
        vector = order_pairs::<S, 2>(simd, vector);
    }
    order_pairs::<S, 1>(simd, vector)
}

/// The same for a whole vector.
#[inline(always)]
pub fn sort_bitonic<S: Simd>(simd: S, vector: S::u16s) -> S::u16s {
    sort_bitonic_runs::<S, MOST_LANES>(simd, vector)
}

/// Each line merges sorted runs in pairs, by first comparing each lane with its mirror image.
#[inline(always)]
fn sort_vector<S: Simd>(simd: S, mut vector: S::u16s) -> S::u16s {
    vector = order_pairs::<S, 1>(simd, vector);
    vector = sort_bitonic_runs::<S, 2>(simd, order_pairs::<S, 3>(simd, vector));
    vector = sort_bitonic_runs::<S, 4>(simd, order_pairs::<S, 7>(simd, vector));
    if S::u16s::LEN > 8 {
        vector = sort_bitonic_runs::<S, 8>(simd, order_pairs::<S, 15>(simd, vector));
    }
    if S::u16s::LEN > 16 {
        vector = sort_bitonic_runs::<S, 16>(simd, order_pairs::<S, 31>(simd, vector));
    }
    vector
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
            store::<S>(sort_bitonic(simd, load(simd, words, at)), words, at);
        }
        run *= 2;
    }
}

/// Of the first `len` words, which are sorted and have room for a vector after them, keeps one of
/// each that repeats, or none. Returns how many are left.
#[inline(always)]
pub fn drop_repeats<S: Simd>(simd: S, words: &mut [u16], len: usize, keep_one: bool) -> usize {
    let Some(&last) = words[..len].last() else {
        return 0;
    };
    words[len] = !last;
    let mut kept = 0;
    let mut equals_next = 0;
    for at in (0..len).step_by(S::u16s::LEN) {
        let vector = load(simd, words, at);
        let carried = equals_next >> (S::u16s::LEN - 1);
        equals_next = vector.simd_eq(load(simd, words, at + 1)).to_bitmask();
        let dropped = if keep_one {
            equals_next
        } else {
            equals_next | equals_next << 1 | carried
        };
        let keep = !dropped & lanes_between(0, len - at);
        kept += store_kept(simd, vector, keep, &mut words[kept..]);
    }
    kept
}
