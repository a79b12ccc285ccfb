//! Bitwise operators on strings that are short enough to be combined as plain bytes.

use fearless_simd::{dispatch, prelude::*, u8x64};

use super::BitOp;
use crate::memory::{SharedBytes, prefetch, prefetch_all};
use crate::system::SIMD;

const LINE: usize = 64;
/// What is read of each of many sources at a time.
const STRIDE: usize = 2 * LINE;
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
    #[inline(always)]
    fn load_line(&self, line: &[u8; LINE]) -> u8x64<S> {
        prefetch(line.as_ptr().wrapping_add(READ_AHEAD));
        u8x64::from_slice(self.simd, line)
    }

    /// Past its end, a source is zeros.
    #[inline(always)]
    fn load(&self, source: &[u8], at: usize) -> u8x64<S> {
        match source.get(at..).unwrap_or_default() {
            rest if let Some(line) = rest.first_chunk() => self.load_line(line),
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
        if let [a, b] = self.sources {
            // As far as both reach, a line needs no look at their lengths.
            let count = a.len().min(b.len()) / LINE;
            let [a, b] = [a, b].map(|source| &source.as_chunks::<LINE>().0[..count]);
            result.extend_with(
                count,
                #[inline(always)]
                |number| {
                    let first = self.load_line(&a[number]);
                    finish(add(start(first), self.load_line(&b[number]))).to_array()
                },
            );
        } else {
            let shortest = self.sources.iter().map(|source| source.len()).min();
            result.extend_with(
                shortest.unwrap_or(0) / STRIDE,
                #[inline(always)]
                |number| {
                    let [a, b] = self.fold_stride(number * STRIDE, &start, &add);
                    let lines = [finish(a).to_array(), finish(b).to_array()];
                    bytemuck::cast::<_, [u8; STRIDE]>(lines)
                },
            );
        }
        let done = result.len();
        result.extend_with(
            (self.len - done) / LINE,
            #[inline(always)]
            |number| finish(self.fold_line(done + number * LINE, &start, &add)).to_array(),
        );
        let last = finish(self.fold_line(result.len(), &start, &add));
        result.extend_from_slice(&last.as_slice()[..self.len % LINE]);
        result
    }

    /// Every source has these lines.
    #[inline(always)]
    fn fold_stride<T>(
        &self,
        at: usize,
        start: &impl Fn(u8x64<S>) -> T,
        add: &impl Fn(T, u8x64<S>) -> T,
    ) -> [T; 2] {
        let [a, b] = self.load_stride(self.sources[0], at);
        let (mut first, mut second) = (start(a), start(b));
        for source in &self.sources[1..] {
            let [a, b] = self.load_stride(source, at);
            (first, second) = (add(first, a), add(second, b));
        }
        [first, second]
    }

    #[inline(always)]
    fn load_stride(&self, source: &[u8], at: usize) -> [u8x64<S>; 2] {
        let lines = source[at..at + STRIDE].as_chunks().0;
        [self.load_line(&lines[0]), self.load_line(&lines[1])]
    }

    #[inline(always)]
    fn fold_line<T>(
        &self,
        at: usize,
        start: &impl Fn(u8x64<S>) -> T,
        add: &impl Fn(T, u8x64<S>) -> T,
    ) -> T {
        let mut state = start(self.load(self.sources[0], at));
        for source in &self.sources[1..] {
            state = add(state, self.load(source, at));
        }
        state
    }
}
