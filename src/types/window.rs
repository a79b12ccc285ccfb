//! Searching a sorted list where the place of a value can be guessed.

use std::ops::Range;

/// The `WIDTH` places around `middle`, or the nearest that a list of `len` has.
#[inline(always)]
pub fn around<const WIDTH: usize>(middle: usize, len: usize) -> Range<usize> {
    let end = len.min(WIDTH.max(middle + WIDTH / 2));
    end.saturating_sub(WIDTH)..end
}

/// As `binary_search`, but it keeps to the places from [`around`] if those will do.
#[inline(always)]
pub fn search<const WIDTH: usize, T: Copy + Ord>(
    values: &[T],
    Range { start, end }: Range<usize>,
    value: T,
) -> Result<usize, usize> {
    match values[start..].first_chunk::<WIDTH>() {
        Some(window)
            if (start == 0 || window[0] <= value)
                && (end == values.len() || value <= window[WIDTH - 1]) =>
        {
            let found = window.binary_search(&value);
            found.map(|at| start + at).map_err(|at| start + at)
        }
        _ => values.binary_search(&value),
    }
}
