//! Comparing names without a call. Most are short enough for their first and last bytes to be all of them.

#[inline(always)]
pub fn are_same(a: &[u8], b: &[u8]) -> bool {
    if a.len() != b.len() {
        false
    } else if matches!(a.len(), 8..=16) {
        ends_match::<8>(a, b)
    } else if matches!(a.len(), 17..=32) {
        ends_match::<16>(a, b)
    } else if matches!(a.len(), 4..8) {
        ends_match::<4>(a, b)
    } else {
        a == b
    }
}

#[inline(always)]
fn ends_match<const N: usize>(a: &[u8], b: &[u8]) -> bool {
    (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_counts_at_every_length() {
        for len in 0..40 {
            let name = vec![b'a'; len];
            assert!(are_same(&name, &name.clone()));
            assert!(!are_same(&name, &[b'a'; 40][..len + 1]));
            for at in 0..len {
                let mut other = name.clone();
                other[at] = b'b';
                assert!(!are_same(&name, &other), "{at} of {len}");
            }
        }
    }
}
