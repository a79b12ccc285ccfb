//! Masked pages beside plain bytes, and each kernel beside its scalar twin at every width.

use fastrand::Rng;

use super::*;
use crate::system::simd_levels;

const PAGE_BITS: usize = 8 * FRAME_BYTES;

/// From a few bits to thousands, which are scattered or crowd into one stretch.
fn draw(rng: &mut Rng) -> FrameBytes {
    let span = [300, 5000, PAGE_BITS][rng.usize(..3)];
    let first = if rng.bool() { 0 } else { PAGE_BITS - span };
    let mut page = FrameBytes::ZEROS;
    for _ in 0..=rng.usize(..4000) >> rng.u8(..8) {
        let offset = first + rng.usize(..span);
        page.0[offset / 8] |= bits::mask(offset);
    }
    page
}

fn words_of(page: &FrameBytes) -> Vec<u16> {
    let marked = bits::count(&page.0, 0..PAGE_BITS) as usize;
    Masked::pack(&page.0, false, marked, &mut OffsetBuffer::default())
        .0
        .to_vec()
}

#[test]
fn packing_and_expanding_agree_with_their_scalar_twins() {
    let rng = &mut Rng::with_seed(1);
    for level in simd_levels().into_iter().cycle().take(200) {
        let page = draw(rng);
        let is_used = |line: &[u8]| {
            line.iter()
                .rfold(0, |mask, &byte| mask << 1 | u8::from(byte != 0))
        };
        let expected_mask: Vec<u8> = page.0.chunks(8).map(is_used).collect();
        let used: Vec<u8> = page.0.into_iter().filter(|&byte| byte != 0).collect();
        let used_up_to =
            |end: usize| page.0[..end].iter().filter(|&&byte| byte != 0).count() as u16;

        let blank = if rng.bool() { 0 } else { u8::MAX };
        let stored = page.0.map(|byte| byte ^ blank);
        let mut ends = [0; HEADER_WORDS - 1];
        let mut mask = [0; MASK_BYTES];
        let mut bytes = vec![0; used.len() + LINE];
        let len = dispatch!(level, simd => lines::pack(simd, &stored, blank, &mut ends, &mut mask, &mut bytes));
        assert_eq!(bytes[..len], used);
        assert_eq!(mask[..], expected_mask);
        assert_eq!(
            ends,
            std::array::from_fn(|at| used_up_to((at + 1) * STRETCH))
        );

        let mut expanded = FrameBytes::ONES;
        let out = expanded.0.as_chunks_mut().0;
        dispatch!(level, simd => lines::expand(simd, mask.as_chunks().0, &used, out, |old, line| old & line));
        assert_eq!(expanded, page);

        let other = draw(rng);
        let words = [&page, &other].map(words_of);
        let pair = [Masked(&words[0]), Masked(&words[1])];
        let out = &mut expanded.0;
        let ones = dispatch!(level, simd => lines::expand_pair(simd, pair, out, |a, b| a & !b));
        assert_eq!(*out, std::array::from_fn(|at| page.0[at] & !other.0[at]));
        assert_eq!(ones as u64, bits::count(out, 0..PAGE_BITS));
    }
}

#[test]
fn reads_agree_with_plain_bytes() {
    let rng = &mut Rng::with_seed(2);
    for _ in 0..200 {
        let page = draw(rng);
        let words = words_of(&page);
        let masked = Masked(&words);
        let edges = super::super::kernels::count_edges(&page.0, usize::MAX);
        assert!(masked.least_edges() <= edges);
        for from in [0, rng.usize(..300), rng.usize(..PAGE_BITS), PAGE_BITS] {
            assert!(masked.offsets(from).eq(bits::offsets(&page.0, true, from)));
            for end in [rng.usize(from..=PAGE_BITS), PAGE_BITS] {
                let expected = bits::count(&page.0, from..end) as usize;
                assert_eq!(masked.count(from..end), expected);
                let mut part = vec![1; end / 8 - from / 8];
                masked.read(from / 8, &mut part);
                assert_eq!(part, page.0[from / 8..end / 8]);
            }
        }
        for offset in (0..PAGE_BITS).step_by(61) {
            assert_eq!(masked.get(offset), bits::get(&page.0, offset));
        }
    }
}

#[test]
fn editing_gives_what_packing_would_and_spares_the_neighbours() {
    let rng = &mut Rng::with_seed(3);
    for _ in 0..40 {
        let mut page = draw(rng);
        let among_neighbours = |page: &FrameBytes| [&[7][..], &words_of(page), &[9]].concat();
        let mut words = SharedVec::from(&among_neighbours(&page)[..]);
        for _ in 0..50 {
            let anywhere = rng.usize(..PAGE_BITS);
            let marked = bits::offsets(&page.0, true, anywhere).next();
            let offset = marked.filter(|_| rng.bool()).unwrap_or(anywhere) ^ rng.usize(..2);
            let range = 1..words.len() - 1;
            let mask = bits::mask(offset) | (rng.u8(..) * u8::from(rng.bool()));
            assert_eq!(toggle(&mut words, range, offset / 8, mask) + 2, words.len());
            page.0[offset / 8] ^= mask;
            assert_eq!(words[..], among_neighbours(&page));

            let len = (rng.usize(..LONGEST_WRITE) >> rng.u8(..8)) + 1;
            let start = (offset / 8).min(FRAME_BYTES - len);
            let one_in = rng.choice([1, 4, 1000]).unwrap();
            let marks = &mut page.0[start..][..len];
            marks.fill_with(|| rng.u8(1..) * u8::from(rng.u32(..one_in) == 0));
            let range = 1..words.len() - 1;
            assert_eq!(write(&mut words, range, start, marks) + 2, words.len());
            assert_eq!(words[..], among_neighbours(&page));
        }
    }
}
