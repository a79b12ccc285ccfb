//! Masked pages beside plain bytes, and each kernel beside its scalar twin at every width.

use fastrand::Rng;

use super::*;
use crate::memory::SharedVec;
use crate::system::simd_levels;

const PAGE_BITS: usize = 8 * FRAME_BYTES;

/// From a few bits to thousands, which are scattered or crowd together.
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

/// The scalar twin of every kernel that makes a page.
fn words_of(page: &FrameBytes) -> Vec<u16> {
    let mask_of = |eight: &[u8]| {
        let add = |mask, &byte: &u8| mask << 1 | u8::from(byte != 0);
        eight.iter().rfold(0, add)
    };
    let masks: Vec<u8> = page.0.chunks(CELL).map(mask_of).collect();
    let used = |bytes: &[u8]| -> Vec<u8> { bytes.iter().copied().filter(|&b| b != 0).collect() };
    let mut body = [used(&page.0), used(&masks)].concat();
    body.resize(body.len().next_multiple_of(2), 0);
    body.extend(masks.chunks(8).map(mask_of));
    let marked = page.0.iter().map(|byte| byte.count_ones() as usize).sum();
    let counts = [used(&page.0).len(), used(&masks).len(), marked];
    let body = body
        .as_chunks()
        .0
        .iter()
        .map(|&two| u16::from_ne_bytes(two));
    body.chain(counts.map(|count| count as u16)).collect()
}

fn combined(a: &FrameBytes, b: &FrameBytes, apply: impl Fn(u8, u8) -> u8) -> FrameBytes {
    FrameBytes(std::array::from_fn(|at| apply(a.0[at], b.0[at])))
}

#[test]
fn packing_expanding_and_listing_agree_with_their_scalar_twins() {
    let rng = &mut Rng::with_seed(1);
    for level in simd_levels().into_iter().cycle().take(200) {
        let page = draw(rng);
        let words = words_of(&page);
        let masked = Masked(&words);
        let marked = masked.marked();

        let blank = if rng.bool() { 0 } else { u8::MAX };
        let stored = page.0.map(|byte| byte ^ blank);
        let room = &mut vec![7; Counts::most_words(marked)];
        let len = dispatch!(level, simd => lines::pack(simd, &stored, blank, room));
        assert_eq!(room[..len], words);

        let mut expanded = FrameBytes::ONES;
        let out = &mut expanded.0;
        let masks = &mut [LineMasks::BLANK];
        let ones = dispatch!(level, simd => lines::fold(simd, [masked], masks, Start::Frame, out, |old, line| old & line));
        assert_eq!((&expanded, ones), (&page, marked));

        let [places, offsets] = &mut [(); 2].map(|()| vec![7; marked + MOST_LANES]);
        let len = dispatch!(level, simd => lines::list(simd, masked, places, offsets));
        let listed = offsets[..len].iter().map(|&offset| usize::from(offset));
        assert!(listed.eq((0..PAGE_BITS).filter(|&offset| bits::get(&page.0, offset))));
        let spare = &mut OffsetBuffer::default();
        assert_eq!(Masked::of_offsets(&offsets[..len], spare).0, words);
    }
}

#[test]
fn combining_two_pages_agrees_with_its_scalar_twin() {
    let rng = &mut Rng::with_seed(4);
    for (round, level) in simd_levels().into_iter().cycle().take(200).enumerate() {
        let a = draw(rng);
        let b = match round % 10 {
            0 => a.clone(),
            1 => FrameBytes::ZEROS,
            _ => draw(rng),
        };
        let words = [&a, &b].map(words_of);
        let pages = [Masked(&words[0]), Masked(&words[1])];
        for (pairing, expected) in [
            (Pairing::Both, combined(&a, &b, |a, b| a & b)),
            (Pairing::Either, combined(&a, &b, |a, b| a | b)),
            (Pairing::OnlyFirst, combined(&a, &b, |a, b| a & !b)),
            (Pairing::OnlyOne, combined(&a, &b, |a, b| a ^ b)),
        ] {
            let room = &mut vec![7; Counts::most_words(pages[0].marked() + pages[1].marked())];
            let len = dispatch!(level, simd => pairs::combine(simd, pairing, pages, room));
            assert_eq!(room[..len], words_of(&expected), "{pairing:?}");
        }

        let room = &mut vec![7; pages[0].marked().min(pages[1].marked()) + MOST_LANES];
        let len = dispatch!(level, simd => intersection::list_common(simd, pages, room));
        let common = combined(&a, &b, |a, b| a & b);
        let offsets = bits::offsets(&common.0, true, 0).map(|offset| offset as u16);
        let shares = |cell: &usize| (0..CELL).any(|at| a.0[cell + at] != 0 && b.0[cell + at] != 0);
        let shared = (0..FRAME_BYTES).step_by(CELL).filter(shares).count();
        match len {
            Some(len) => assert!(offsets.eq(room[..len].iter().copied())),
            None => assert!(shared > intersection::MOST_CANDIDATES),
        }

        let not_b = b.0.map(|byte| !byte);
        let room = &mut vec![7; Counts::most_words(FRAME_BYTES)];
        let sources = [(&a.0, false), (&not_b, true)];
        let len = dispatch!(level, simd => lines::pack_common(simd, sources, room));
        assert_eq!(room[..len], words_of(&common));

        let room = &mut vec![7; Counts::most_words(pages[0].marked())];
        let len = dispatch!(level, simd => with_dense::keep(simd, pages[0], sources[1], room));
        assert_eq!(room[..len], words_of(&common));

        let out = &mut FrameBytes::ONES.clone();
        let ones = dispatch!(level, simd => with_dense::fill(simd, pages[0], sources[1], out, |a, b| a & b));
        assert_eq!(
            (&*out, ones),
            (&common, bits::offsets(&common.0, true, 0).count())
        );

        let mut frame = draw(rng);
        let expected = combined(&combined(&a, &b, |a, b| a ^ b), &frame, |a, b| a ^ b);
        let masks = &mut [LineMasks::BLANK; 2];
        dispatch!(level, simd => lines::fold(simd, pages, masks, Start::Frame, &mut frame.0, |a, b| a ^ b));
        assert_eq!(frame, expected);
        let start = Start::Bytes(u8::MAX);
        dispatch!(level, simd => lines::fold(simd, pages, masks, start, &mut frame.0, |a, b| a & b));
        assert_eq!(frame, common);
    }
}

#[test]
fn scattered_pages_list_their_common_marks_up_to_two_percent_full() {
    let rng = &mut Rng::with_seed(5);
    for level in simd_levels().into_iter().cycle().take(60) {
        let [a, b] = [(); 2].map(|()| {
            let mut page = FrameBytes::ZEROS;
            // One stripe has more bytes than are picked from at a time.
            let crowded = rng.usize(..PAGE_BITS - 4096);
            let mut offsets: Vec<_> = (0..150).map(|_| crowded + rng.usize(..4096)).collect();
            offsets.extend((0..rng.usize(400..1300)).map(|_| rng.usize(..PAGE_BITS)));
            for offset in offsets {
                page.0[offset / 8] |= bits::mask(offset);
            }
            page
        });
        let words = [&a, &b].map(words_of);
        let pages = [Masked(&words[0]), Masked(&words[1])];
        let room = &mut vec![7; PAGE_BITS];
        let len = dispatch!(level, simd => intersection::list_common(simd, pages, room)).unwrap();
        let listed = room[..len].iter().map(|&offset| usize::from(offset));
        assert!(listed.eq(bits::offsets(&combined(&a, &b, |a, b| a & b).0, true, 0)));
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
        for limit in [0, edges] {
            assert!(masked.least_edges(limit) <= edges);
        }
        let mut appended = vec![7];
        masked.append(true, &mut appended);
        assert_eq!(appended, [&[7], &page.0.map(|byte| !byte)[..]].concat());
        for from in [0, rng.usize(..300), rng.usize(..PAGE_BITS), PAGE_BITS] {
            assert!(masked.offsets(from).eq(bits::offsets(&page.0, true, from)));
            for end in [rng.usize(from..=PAGE_BITS), PAGE_BITS] {
                let expected = bits::count(&page.0, from..end) as usize;
                assert_eq!(masked.count(from..end), expected);
                let mut part = vec![1; end / 8 - from / 8];
                masked.read(from / 8, &mut part);
                assert_eq!(part, page.0[from / 8..end / 8]);
                for len in [1, 9].map(|len| part.len().min(len)) {
                    part.fill(1);
                    masked.read(from / 8, &mut part[..len]);
                    assert_eq!(part[..len], page.0[from / 8..][..len]);
                }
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
            let cell = offset / 64;
            let marks = bits::word(&page.0, cell);
            assert_eq!(Masked(&words[range.clone()]).word(cell, u64::MAX), marks);
            let some = u64::MAX >> rng.u8(..64) << rng.u8(..64);
            assert_eq!(Masked(&words[range.clone()]).word(cell, some), marks & some);
            let bit = 1 << (63 - offset % 64);
            let mask = rng
                .choice([bit, marks, !marks, rng.clone().u64(..)])
                .unwrap();
            assert_eq!(toggle(&mut words, range, cell, mask) + 2, words.len());
            bits::flip(&mut page.0, cell, mask);
            assert_eq!(words[..], among_neighbours(&page));

            let len = (rng.usize(..FRAME_BYTES / 2) >> rng.u8(..12)) + 1;
            let start = (offset / 8).min(FRAME_BYTES - len);
            let one_in = rng.choice([1, 4, 1000]).unwrap() * (1 + len as u32 / 256);
            let marks = &mut page.0[start..][..len];
            marks.fill_with(|| rng.u8(1..) * u8::from(rng.u32(..one_in) == 0));
            let blank = rng.choice([0, u8::MAX]).unwrap();
            let bytes: Vec<_> = marks.iter().map(|mark| mark ^ blank).collect();
            let range = 1..words.len() - 1;
            assert_eq!(
                write(&mut words, range, start, &bytes, blank) + 2,
                words.len()
            );
            assert_eq!(words[..], among_neighbours(&page));
        }
    }
}
