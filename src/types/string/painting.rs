//! Turning the runs of a page that lists its edges into bytes.

use std::ops::Range;

use fearless_simd::{dispatch, mask64x8, prelude::*, u8x64, u64x8};

use super::bits;
use super::edges::count_marked;
use super::kernels::LANES;
use super::listed::indices;
use crate::memory::{FRAME_BYTES, FrameBytes, prefetch, prefetch_all};
use crate::system::SIMD;

const PAGE_BITS: usize = 8 * FRAME_BYTES;
/// From this many edges on, a pass over the whole page costs less than painting runs that fit no window.
const WORTH_A_PASS: usize = 96;
/// A read of this many bytes fetches the whole list, where its searches would wait for line after line.
const WORTH_FETCHING: usize = 512;
/// In words. A run that lies in such a window is painted in one step.
const NARROW: usize = 2;
const WIDE: usize = 8;
/// In bits. Runs that are no longer on average mostly fit a narrow window.
const SHORT_RUN: usize = 64;
/// The same for a wide one.
const MIDDLING_RUN: usize = 224;

/// A narrow window with so many set bits at its start.
#[inline(always)]
fn narrow_ramp(count: usize) -> [u64; NARROW] {
    static RAMPS: [u128; 64 * NARROW] = {
        let mut windows = [0; _];
        let mut count = 0;
        while count < windows.len() {
            windows[count] = (!(u128::MAX >> count)).to_be();
            count += 1;
        }
        windows
    };
    bytemuck::cast(RAMPS[count])
}

/// The same for a wide one. A table of all would fill the nearest cache, so they overlap.
#[inline(always)]
fn wide_ramp(count: usize) -> [u64; WIDE] {
    /// In each row, a window of set bits is followed by as many more as the row's number says.
    #[repr(align(64))]
    struct Rows([[[u8; 8 * WIDE]; 2]; 8]);
    static RAMPS: Rows = {
        let mut rows = [[[u8::MAX; _], [0; _]]; _];
        let mut number = 0;
        while number < rows.len() {
            rows[number][1][0] = !(u8::MAX >> number);
            number += 1;
        }
        Rows(rows)
    };
    let row = RAMPS.0[count % 8].as_flattened();
    bytemuck::pod_read_unaligned(&row[8 * WIDE - count / 8..][..8 * WIDE])
}

type PageBytes = [u8; FRAME_BYTES];

/// Fills a page of zeros with the runs between some edges, or with those outside them.
pub fn expand(edges: &[u16], inverted: bool, page: &mut PageBytes) {
    if is_worth_a_pass(edges, inverted) {
        toggle([edges], inverted, page)
    } else {
        paint_runs(edges, inverted, page, |word, mask| word | mask)
    }
}

/// Copies out the marks from byte `start` on. Only the first run and the last have to be clipped.
pub fn read(edges: &[u16], start: usize, out: &mut [u8]) {
    let range = start * 8..(start + out.len()) * 8;
    if out.len() >= WORTH_FETCHING {
        prefetch_all(bytemuck::cast_slice(edges));
    }
    out.fill(0);
    if range.is_empty() {
        return;
    }
    let inside = indices(edges, range.start + 1..range.end);
    let set = |word, mask| word | mask;
    let within = |edge: u16| usize::from(edge) - range.start;
    let (first, rest) = match &edges[inside.clone()] {
        later if inside.start.is_multiple_of(2) => (None, later),
        [] => (Some(range.len()), &[][..]),
        [end, later @ ..] => (Some(within(*end)), later),
    };
    let (runs, last) = rest.as_chunks();
    if let Some(end) = first {
        paint_long_run(0..end, out, set);
    }
    dispatch!(*SIMD, _simd => paint_closed_runs(runs, range.start, out, set));
    if let [start] = *last {
        paint_long_run(within(start)..range.len(), out, set);
    }
}

/// Gives `apply` the words of a page, with masks of such runs. It may leave out masks that are zero.
#[inline(always)]
pub fn paint(edges: &[u16], inverted: bool, page: &mut PageBytes, apply: impl Fn(u64, u64) -> u64) {
    if is_worth_a_pass(edges, inverted) {
        paint_odd([edges], inverted, page, apply)
    } else {
        paint_runs(edges, inverted, page, apply)
    }
}

/// The same for the bits that an odd number of lists mark, or for all others.
#[inline(always)]
pub fn paint_odd<'a>(
    lists: impl IntoIterator<Item = &'a [u16]>,
    inverted: bool,
    page: &mut PageBytes,
    apply: impl Fn(u64, u64) -> u64,
) {
    let mut marks = FrameBytes::ZEROS;
    toggle(lists, inverted, &mut marks.0);
    dispatch!(*SIMD, _simd => {
        for (word, &mask) in page.as_chunks_mut().0.iter_mut().zip(marks.0.as_chunks().0) {
            *word = apply(u64::from_ne_bytes(*word), u64::from_ne_bytes(mask)).to_ne_bytes();
        }
    });
}

/// The runs between some edges, or outside them, but for those that reach an end of the page.
#[inline(always)]
fn closed_runs(edges: &[u16], inverted: bool) -> &[[u16; 2]] {
    edges
        .get(inverted.into()..)
        .unwrap_or_default()
        .as_chunks()
        .0
}

/// Whether the first few are longer than `bits` on average.
#[inline(always)]
fn seem_longer(runs: &[[u16; 2]], bits: usize) -> bool {
    const SAMPLE: usize = 32;
    let sample = &runs[..runs.len().min(SAMPLE)];
    count_marked(sample.as_flattened()) > sample.len() * bits
}

/// A guess about the runs between some edges, or outside them.
#[inline]
pub fn has_short_runs(edges: &[u16], inverted: bool) -> bool {
    !seem_longer(closed_runs(edges, inverted), SHORT_RUN)
}

/// Whether [`paint`] goes over the whole page.
#[inline]
fn is_worth_a_pass(edges: &[u16], inverted: bool) -> bool {
    edges.len() >= WORTH_A_PASS && seem_longer(closed_runs(edges, inverted), MIDDLING_RUN)
}

/// Fills a page of zeros. Each edge inverts the rest of its word, and each word that then ends in a set
/// bit inverts all later ones.
#[inline(always)]
fn toggle<'a>(lists: impl IntoIterator<Item = &'a [u16]>, inverted: bool, page: &mut PageBytes) {
    dispatch!(*SIMD, simd => {
        let words = page.as_chunks_mut::<8>().0;
        for edges in lists {
            for &edge in edges {
                let word = &mut words[usize::from(edge / 64)];
                let mask = (u64::MAX >> (edge % 64)).to_be();
                *word = (u64::from_ne_bytes(*word) ^ mask).to_ne_bytes();
            }
        }
        carry(simd, inverted, page);
    });
}

/// Lets each word that ends in a set bit invert all later ones. It takes 64 words at a time.
#[inline(always)]
fn carry<S: Simd>(simd: S, inverted: bool, page: &mut PageBytes) {
    const LAST_BIT: u64 = u64::from_ne_bytes(1u64.to_be_bytes());
    let mut earlier = u64::from(inverted).wrapping_neg();
    for lines in page.as_chunks_mut::<64>().0.as_chunks_mut::<8>().0 {
        let mut ends_set = 0;
        for (number, line) in lines.iter().enumerate() {
            let words: u64x8<S> = u8x64::from_slice(simd, line).bitcast();
            ends_set |= (words & LAST_BIT).simd_eq(LAST_BIT).to_bitmask() << (number * LANES);
        }
        let odd_so_far = [1, 2, 4, 8, 16, 32]
            .iter()
            .fold(ends_set, |bits, shift| bits ^ bits << shift);
        let inverts = odd_so_far << 1 ^ earlier;
        earlier ^= (odd_so_far >> 63).wrapping_neg();
        for (number, line) in lines.iter_mut().enumerate() {
            let inverts = mask64x8::from_bitmask(simd, inverts >> (number * LANES) & 0xff);
            let words: u64x8<S> = u8x64::from_slice(simd, line).bitcast();
            inverts
                .select(!words, words)
                .bitcast::<u8x64<S>>()
                .store_slice(line);
        }
    }
}

#[inline(always)]
fn paint_runs(
    edges: &[u16],
    inverted: bool,
    page: &mut PageBytes,
    apply: impl Fn(u64, u64) -> u64,
) {
    let (before, edges) = match edges {
        _ if !inverted => (0, edges),
        [] => (PAGE_BITS, edges),
        [first, later @ ..] => ((*first).into(), later),
    };
    if before > 0 {
        paint_long_run(0..before, page, &apply);
    }
    let (runs, open) = edges.as_chunks();
    dispatch!(*SIMD, _simd => paint_closed_runs(runs, 0, page, &apply));
    if let [start] = *open {
        paint_long_run(start.into()..PAGE_BITS, page, apply);
    }
}

/// `bytes` start at the offset `origin`.
#[inline(always)]
fn paint_closed_runs(
    runs: &[[u16; 2]],
    origin: usize,
    bytes: &mut [u8],
    apply: impl Fn(u64, u64) -> u64,
) {
    if !seem_longer(runs, SHORT_RUN) {
        paint_in_turns::<NARROW, 2>(runs, origin, bytes, narrow_ramp, apply)
    } else if !seem_longer(runs, MIDDLING_RUN) {
        paint_in_turns::<WIDE, 4>(runs, origin, bytes, wide_ramp, apply)
    } else {
        // Where few runs fit a wide window, it is hard to guess which do.
        for &[start, end] in runs {
            let run = usize::from(start) - origin..usize::from(end) - origin;
            paint_long_run(run, bytes, &apply);
        }
    }
}

/// A load waits long for a recent store that it overlaps in part, so neighbours take different turns.
#[inline(always)]
fn paint_in_turns<const WINDOW: usize, const TURNS: usize>(
    runs: &[[u16; 2]],
    origin: usize,
    bytes: &mut [u8],
    ramp: impl Fn(usize) -> [u64; WINDOW],
    apply: impl Fn(u64, u64) -> u64,
) {
    let within = |[start, end]: [u16; 2]| usize::from(start) - origin..usize::from(end) - origin;
    let (groups, rest) = runs.as_chunks::<TURNS>();
    for turn in 0..TURNS {
        for group in groups {
            // Pages that were made together follow one another, and are alike in length.
            prefetch(group.as_ptr().wrapping_add(runs.len()));
            paint_run(within(group[turn]), bytes, &ramp, &apply);
        }
    }
    for &run in rest {
        paint_run(within(run), bytes, &ramp, &apply);
    }
}

#[inline(always)]
fn paint_run<const WINDOW: usize>(
    run: Range<usize>,
    bytes: &mut [u8],
    ramp: impl Fn(usize) -> [u64; WINDOW],
    apply: impl Fn(u64, u64) -> u64,
) {
    let first = run.start / 8;
    let end = run.end.wrapping_sub(8 * first);
    let Some(window) = (bytes.get_mut(first..first + 8 * WINDOW)).filter(|_| end < 64 * WINDOW)
    else {
        return paint_long_run(run, bytes, apply);
    };
    let words: [u64; WINDOW] = bytemuck::pod_read_unaligned(window);
    let [to_start, to_end] = [ramp(run.start % 8), ramp(end)];
    let painted: [u64; WINDOW] =
        std::array::from_fn(|at| apply(words[at], to_start[at] ^ to_end[at]));
    window.copy_from_slice(bytemuck::bytes_of(&painted));
}

#[inline(always)]
fn paint_long_run(run: Range<usize>, page: &mut [u8], apply: impl Fn(u64, u64) -> u64) {
    bits::paint(page, run, |byte, mask| {
        apply(byte.into(), mask.into()) as u8
    });
}

#[cfg(test)]
mod tests {
    use super::super::edges::tests::{random_edges, scalar_expand};
    use super::*;
    use crate::system::simd_levels;

    #[test]
    fn carrying_agrees_with_its_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (level, inverted) in simd_levels()
            .into_iter()
            .flat_map(|level| [(level, false), (level, true)])
        {
            let mut page = [0; FRAME_BYTES];
            rng.fill(&mut page);
            let (mut expected, mut inverts) = (page, inverted);
            for word in expected.as_chunks_mut::<8>().0 {
                let ends_set = word[7] & 1 == 1;
                *word = word.map(|byte| if inverts { !byte } else { byte });
                inverts ^= ends_set;
            }
            dispatch!(level, simd => carry(simd, inverted, &mut page));
            assert!(page == expected);
        }
    }

    #[test]
    fn expanding_and_painting_agree_with_their_scalar_twin() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut before = (Vec::new(), [0; FRAME_BYTES]);
        for _ in 0..200 {
            let edges = random_edges(&mut rng);
            let inverted = rng.bool();
            let expected = scalar_expand(&edges, inverted);
            let combined = |apply: fn(u8, u8) -> u8| -> PageBytes {
                std::array::from_fn(|at| apply(before.1[at], expected[at]))
            };

            let mut page = [0; FRAME_BYTES];
            expand(&edges, inverted, &mut page);
            assert!(page == expected);
            page = before.1;
            paint(&edges, inverted, &mut page, |word, mask| word & !mask);
            assert!(page == combined(|byte, mask| byte & !mask));
            page.fill(0);
            let lists = [&edges[..], &before.0];
            paint_odd(lists, inverted, &mut page, |word, mask| word | mask);
            assert!(page == combined(|byte, mask| byte ^ mask));

            let marks = scalar_expand(&edges, false);
            let start = rng.usize(..FRAME_BYTES);
            let part = &mut page[start..][..rng.usize(..=FRAME_BYTES - start) >> rng.u8(..10)];
            read(&edges, start, part);
            assert!(marks[start..].starts_with(part));
            before = (edges, marks);
        }
    }
}
