//! Estimating what a large value takes, without going through all of it.

/// The sum of `bytes` over `len` indices, from about `samples` evenly spaced ones if there are more.
pub fn estimate_bytes(len: usize, samples: usize, bytes: impl Fn(usize) -> usize) -> usize {
    let indices = (0..len).step_by((len / samples) | 1);
    let count = indices.len().max(1);
    indices.map(bytes).sum::<usize>() * len / count
}
