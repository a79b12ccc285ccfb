//! Bitwise operators on strings that are short enough to be combined as plain bytes.

use fearless_simd::{dispatch, prelude::*, u8x64};

use super::BitOp;
use crate::memory::{SharedBytes, prefetch, prefetch_all};
use crate::system::SIMD;

const LINE: usize = 64;
/// Lines that are gathered in the first cache before they join the result.
const LINES_PER_COPY: usize = 16;
/// In bytes. The processor takes too long to notice by itself that a short string is read in order.
const READ_AHEAD: usize = 1024;

/// The `len` bytes of an operator's result. `None` for one that has to count votes.
pub fn combine(operator: BitOp, sources: &[&[u8]], len: usize) -> Option<SharedBytes> {
    for source in sources {
        prefetch_all(&source[..source.len().min(READ_AHEAD)]);
    }
    dispatch!(*SIMD, simd => {
        let lines = Lines { simd, sources, len };
        let zeros = u8x64::splat(simd, 0);
        Some(match operator {
            BitOp::And => lines.fold(|first| first, |all, line| all & line, |all| all),
            BitOp::Or => lines.fold(|first| first, |any, line| any | line, |any| any),
            BitOp::Xor => lines.fold(|first| first, |odd, line| odd ^ line, |odd| odd),
            BitOp::Not => lines.fold(|first| first, |first, _| first, |first| !first),
            BitOp::Diff => lines.fold(|first| first, |left, line| left & !line, |left| left),
            BitOp::Diff1 => lines.fold(
                |first| (first, zeros),
                |(first, others), line| (first, others | line),
                |(first, others)| others & !first,
            ),
            BitOp::AndOr => lines.fold(
                |first| (first, zeros),
                |(first, others), line| (first, others | line),
                |(first, others)| others & first,
            ),
            BitOp::One => lines.fold(
                |first| (first, zeros),
                |(any, several), line| (any | line, several | any & line),
                |(any, several)| any & !several,
            ),
            BitOp::AtLeast(_) => return None,
        })
    })
}

struct Lines<'a, S> {
    simd: S,
    sources: &'a [&'a [u8]],
    len: usize,
}

#[cold]
fn padded(rest: &[u8]) -> [u8; LINE] {
    let mut line = [0; LINE];
    line[..rest.len()].copy_from_slice(rest);
    line
}

impl<S: Simd> Lines<'_, S> {
    /// Past its end, a source is zeros.
    #[inline(always)]
    fn load(&self, source: &[u8], at: usize) -> u8x64<S> {
        prefetch(source.as_ptr().wrapping_add(at + READ_AHEAD));
        match source.get(at..).unwrap_or_default() {
            rest if rest.len() >= LINE => u8x64::from_slice(self.simd, &rest[..LINE]),
            [] => u8x64::splat(self.simd, 0),
            rest => u8x64::from_slice(self.simd, &padded(rest)),
        }
    }

    /// Reads all the sources together, so that each line of the result is written once.
    #[inline(always)]
    fn fold<T>(
        &self,
        start: impl Fn(u8x64<S>) -> T,
        add: impl Fn(T, u8x64<S>) -> T,
        finish: impl Fn(T) -> u8x64<S>,
    ) -> SharedBytes {
        let mut result = SharedBytes::with_capacity(self.len);
        let mut stretch = [[0; LINE]; LINES_PER_COPY];
        for first in (0..self.len).step_by(size_of_val(&stretch)) {
            for (line, at) in stretch.iter_mut().zip((first..self.len).step_by(LINE)) {
                let mut state = start(self.load(self.sources[0], at));
                for source in &self.sources[1..] {
                    state = add(state, self.load(source, at));
                }
                finish(state).store_slice(line);
            }
            let bytes = stretch.as_flattened();
            result.extend_from_slice(&bytes[..bytes.len().min(self.len - first)]);
        }
        result
    }
}
