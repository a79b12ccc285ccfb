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
    } else if matches!(a.len(), 2..4) {
        ends_match::<2>(a, b)
    } else {
        a == b
    }
}

/// Whether a word is this keyword in any case. The keyword has only capital letters.
#[inline(always)]
pub fn is_keyword<const N: usize>(word: &[u8], keyword: &[u8; N]) -> bool {
    const LOWER_CASE: u8 = 0x20;
    debug_assert!(keyword.iter().all(u8::is_ascii_uppercase));
    word.as_array()
        .is_some_and(|word| word.map(|byte| byte & !LOWER_CASE) == *keyword)
}

#[inline(always)]
fn ends_match<const N: usize>(a: &[u8], b: &[u8]) -> bool {
    (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keyword_matches_only_its_own_letters() {
        for byte in 0..=u8::MAX {
            for word in [
                &[byte][..],
                &[b'g', byte, b'T'],
                &[b'G', b'e', byte],
                &[b'G', b'E', b'T', byte],
            ] {
                assert_eq!(is_keyword(word, b"GET"), word.eq_ignore_ascii_case(b"GET"));
            }
        }
    }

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
