//! Writing to memory past the cache. An ordinary store first reads the line that it overwrites.
#![allow(unsafe_code)]

use super::FrameBytes;

/// One cache line.
type Line = [u64; 8];

/// Overwrites a frame with what `line` gives for each number. Only the first `cached` lines will
/// be quick to read.
#[inline(always)]
pub fn stream_lines(frame: &mut FrameBytes, cached: usize, mut line: impl FnMut(usize) -> Line) {
    let lines: &mut [Line] = bytemuck::cast_slice_mut(&mut frame.0);
    for (number, place) in lines.iter_mut().enumerate() {
        let line = line(number);
        #[cfg(target_arch = "x86_64")]
        if number >= cached {
            use std::arch::x86_64::{__m128i, _mm_stream_si128};
            let places: &mut [__m128i; 4] = bytemuck::cast_mut(place);
            for (place, part) in places
                .iter_mut()
                .zip(bytemuck::cast::<_, [__m128i; 4]>(line))
            {
                // SAFETY: the place is aligned, and nothing can reach it again before the fence.
                unsafe { _mm_stream_si128(place, part) };
            }
            continue;
        }
        *place = line;
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 always has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = cached;
}
