//! Strings against a plain `Vec<u8>`, across every change of form and every page edge.

use fastrand::Rng;
use roaring::RoaringBitmap;

use super::page::{PAGE_BITS, PAGE_BYTES, PAGE_WORDS};
use super::*;

pub(super) fn bytes_of(string: &Str) -> Vec<u8> {
    string.view().bytes(usize::MAX).unwrap().into_owned()
}

/// Stretches of every shape: blank, noise, scattered bits and runs, each also inverted.
pub(super) fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    let mut rest = &mut bytes[..];
    while !rest.is_empty() {
        let stretch = rest
            .split_off_mut(..rng.usize(1..5 * PAGE_BYTES).min(rest.len()))
            .unwrap();
        match rng
            .choice([0, 2, 3, 4, 5, 8, 16, 30, 100, 100, 2000, 2000])
            .unwrap()
        {
            0 => {}
            2 => rng.fill(stretch),
            gap => {
                let longest_run = rng.choice([1, 1, gap * 8]).unwrap();
                let mut at = rng.usize(..gap * 16);
                while at + longest_run < stretch.len() * 8 {
                    let end = at + rng.usize(1..=longest_run);
                    bits::paint(stretch, at..end, |byte, mask| byte | mask);
                    at = end + rng.usize(..gap * 16);
                }
            }
        }
        if rng.u8(..3) == 0 {
            stretch.iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
    bytes
}

/// A byte position below `limit`, often right beside a page edge.
fn position(rng: &mut Rng, limit: usize) -> usize {
    let at = rng.usize(..limit);
    if rng.bool() {
        at
    } else {
        (at / PAGE_BYTES * PAGE_BYTES + rng.usize(..8)).saturating_sub(4)
    }
}

fn pad(model: &mut Vec<u8>, len: usize) {
    model.resize(model.len().max(len), 0);
}

#[test]
fn edits_and_queries_agree_with_a_byte_vector() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let limit = [20, 700, 9000, 70_000, 600_000][seed as usize % 5];
        let mut string = Str::default();
        let mut model = Vec::new();
        let mut frozen = (string.clone(), model.clone());
        for step in 1..150 {
            let at = position(rng, limit * step / 150 + 1);
            match rng.u8(..3) {
                0 => {
                    let len = rng.usize(..limit.min(20_000)) >> rng.u8(..12);
                    let text = random_bytes(rng, len);
                    string.write(at, &text);
                    pad(&mut model, at + text.len());
                    model[at..][..text.len()].copy_from_slice(&text);
                }
                1 => {
                    let offset = at * 8 + rng.usize(..8);
                    string.grow(at + 1);
                    string.flip(offset as u64);
                    pad(&mut model, at + 1);
                    model[at] ^= bits::mask(offset);
                }
                _ => {
                    let field = Field {
                        offset: at as u64 * 8 + rng.u64(..8),
                        width: rng.u32(1..=64),
                        signed: true,
                    };
                    let value = field.fit(rng.i64(..).into(), Overflow::Wrap).unwrap();
                    string.grow(field.end_byte());
                    let old = field.read(string.view());
                    field.change(&mut string, old, value);
                    assert_eq!(field.read(string.view()), value);
                    pad(&mut model, field.end_byte());
                    for bit in 0..field.width {
                        let offset = field.offset as usize + bit as usize;
                        if bits::get(&model, offset) != (value >> (field.width - 1 - bit) & 1 == 1)
                        {
                            model[offset / 8] ^= bits::mask(offset);
                        }
                    }
                }
            }
            if step % 10 == 0 {
                assert_eq!(
                    bytes_of(&frozen.0),
                    frozen.1,
                    "a clone changed with its original"
                );
                check_queries(rng, &string, &model);
                frozen = (string.clone(), model.clone());
            }
        }
    }
}

fn check_queries(rng: &mut Rng, string: &Str, model: &[u8]) {
    assert_eq!(bytes_of(string), model);
    let (mut appended, cut) = (Vec::new(), rng.usize(..=model.len()));
    string.view().append(0..cut, &mut appended);
    string.view().append(cut..model.len(), &mut appended);
    assert_eq!(appended, model);
    let all: u32 = model.iter().map(|byte| byte.count_ones()).sum();
    assert_eq!(
        string.view().count(0..model.len() as u64 * 8),
        u64::from(all)
    );
    let start = rng.usize(..=model.len() * 8);
    let end = rng.usize(start..=(model.len() * 8).min(start + 150_000));
    let with = |bit| {
        (start..end)
            .filter(move |&offset| bits::get(model, offset) == bit)
            .map(|offset| offset as u64)
    };
    let range = start as u64..end as u64;
    let ones: Vec<u64> = with(true).collect();
    assert_eq!(string.view().count(range.clone()), ones.len() as u64);
    assert_eq!(string.view().offsets(range.start, ones.len()), ones);
    assert_eq!(string.view().bit(range.start), bits::get(model, start));
    for bit in [false, true] {
        assert_eq!(string.view().position(bit, range.clone()), with(bit).next());
    }
}

#[test]
fn short_writes_to_runs_agree_with_a_byte_vector() {
    let rng = &mut Rng::with_seed(1);
    for blank in [0, u8::MAX] {
        let mut model = vec![blank; 10 * PAGE_BYTES];
        let mut string = Str::from(&model[..]);
        for step in 0..3000 {
            let mut text = vec![[0, u8::MAX][rng.usize(..2)]; rng.usize(1..100)];
            let stray = rng.usize(..text.len());
            text[stray] ^= if rng.bool() { rng.u8(..) } else { 0 };
            let at = position(rng, 3 * PAGE_BYTES);
            string.write(at, &text);
            model[at..][..text.len()].copy_from_slice(&text);
            assert_eq!(string.view().count_all(), kernels::count(&model));
            assert!(step % 20 != 0 || bytes_of(&string) == model);
        }
        assert!(string.view().stored_bytes() < 2 * PAGE_BYTES);
    }
}

#[test]
fn a_page_fills_and_empties_through_every_form() {
    let mut offsets: Vec<u64> = (0..PAGE_BITS as u64).collect();
    let mut string = Str::default();
    let mut oracle = RoaringBitmap::new();
    string.grow(20 * PAGE_BYTES);
    let empty = string.view().stored_bytes();
    for seed in 0..2 {
        Rng::with_seed(seed).shuffle(&mut offsets);
        for (step, &offset) in offsets.iter().enumerate() {
            string.flip(offset);
            let _ = oracle.insert(offset as u32) || oracle.remove(offset as u32);
            assert_eq!(string.view().count(0..PAGE_BITS as u64), oracle.len());
            if step % 499 == 0 || oracle.len() < 15 {
                assert!(
                    string
                        .view()
                        .offsets(0, usize::MAX)
                        .into_iter()
                        .eq(oracle.iter().map(u64::from))
                );
            }
        }
        assert!(
            string.view().stored_bytes() < empty + 200,
            "full and empty pages take no frame"
        );
    }
}

#[test]
fn flips_of_several_bits_take_a_page_through_every_form() {
    let rng = &mut Rng::with_seed(1);
    for (blank, is_scattered) in [(0, true), (u8::MAX, true), (0, false), (u8::MAX, false)] {
        let mut model = vec![blank; 10 * PAGE_BYTES];
        let mut string = Str::from(&model[..]);
        let mut flips: Vec<(usize, u64)> = (0..2000)
            .map(|step| {
                let bits = if is_scattered {
                    rng.u64(..) & rng.u64(..)
                } else {
                    u64::MAX
                };
                let mask = (bits >> rng.u8(..64)).rotate_left(rng.u32(..64) * (step % 2));
                let word = rng
                    .choice([0, PAGE_WORDS - 1, PAGE_WORDS])
                    .filter(|_| step % 8 < 2);
                (word.unwrap_or_else(|| rng.usize(..PAGE_WORDS)), mask)
            })
            .collect();
        for _ in 0..2 {
            for (step, &(word, mask)) in flips.iter().enumerate() {
                let bytes = &mut model.as_chunks_mut().0[word];
                assert_eq!(string.view().word(word, u64::MAX).to_be_bytes(), *bytes);
                *bytes = (u64::from_be_bytes(*bytes) ^ mask).to_be_bytes();
                string.flip_in_word(word, mask);
                assert_eq!(string.view().count_all(), kernels::count(&model));
                assert!(step % 50 != 0 || bytes_of(&string) == model);
            }
            rng.shuffle(&mut flips);
        }
        assert!(bytes_of(&string) == model);
        assert!(string.view().stored_bytes() < 500);
    }
}

#[test]
fn size_depends_on_the_bits_and_not_on_how_they_came() {
    const LEN: usize = 24 * PAGE_BYTES;
    type Pattern = fn(usize) -> bool;
    let shapes: [(Pattern, usize); 6] = [
        (|offset| offset % 25 == 7, 1),
        (|offset| offset % 50 != 7, 2),
        (|offset| offset % 50 == 7, 3),
        (|offset| offset % 1000 != 7, 25),
        (|offset| offset % 1000 < 100, 18),
        (|offset| offset % 10_000 < 1000, 50),
    ];
    for (has, saving) in shapes {
        let mut offsets: Vec<usize> = (0..LEN * 8).filter(|&offset| has(offset)).collect();
        Rng::with_seed(1).shuffle(&mut offsets);
        let mut by_bit = Str::default();
        by_bit.grow(LEN);
        offsets
            .iter()
            .for_each(|&offset| by_bit.flip(offset as u64));
        let whole = Str::from(&bytes_of(&by_bit)[..]);
        let negated = BitOp::Not.apply(&Sources::new(std::slice::from_ref(&by_bit), 1));
        for string in [by_bit, whole, negated] {
            let stored = string.view().stored_bytes();
            assert!(
                stored * saving < LEN,
                "{stored} bytes, to save {saving} times"
            );
        }
    }
}

#[test]
fn a_write_that_clears_the_scattered_bits_of_a_list_leaves_its_run_as_one() {
    let mut model = vec![0; 10 * PAGE_BYTES];
    model[..16].fill(u8::MAX);
    model[1000..1200].fill(1);
    let mut string = Str::from(&model[..]);
    assert!(matches!(
        string.view().page(0).shape,
        page::Shape::Offsets(_)
    ));
    string.write(1000, &[0; 200]);
    assert!(matches!(
        string.view().page(0).shape,
        page::Shape::Edges([0, 128])
    ));
}

#[test]
fn a_short_bitmap_that_fills_up_becomes_flat_again() {
    let mut string = Str::default();
    string.grow(12_500);
    assert!(matches!(string, Str::Large(_)));
    let mut rng = Rng::with_seed(1);
    let mut model = vec![0; 12_500];
    for _ in 0..20_000 {
        let offset = rng.usize(..100_000);
        string.flip(offset as u64);
        model[offset / 8] ^= bits::mask(offset);
    }
    assert!(matches!(&string, Str::Packed(bytes) if **bytes == *model));
}

#[test]
fn a_short_bitmap_is_flat_from_the_same_density_on_however_it_came() {
    for (ones, is_flat) in [(1000, false), (2200, true)] {
        let mut by_bit = Str::default();
        by_bit.grow(12_500);
        (0..ones).for_each(|number| by_bit.flip(number * 7919 % 100_000));
        for string in [Str::from(&bytes_of(&by_bit)[..]), by_bit] {
            assert_eq!(matches!(string, Str::Packed(_)), is_flat, "{ones} bits");
        }
    }
}

#[test]
fn a_long_document_is_flat_until_its_first_edit() {
    let mut model = vec![0; 100_000];
    Rng::with_seed(1).fill(&mut model);
    let whole = Str::from(&model[..]);
    assert!(matches!(whole, Str::Packed(_)));
    let [mut flipped, mut written] = [whole.clone(), whole.clone()];
    flipped.flip(0);
    written.write(0, &[model[0] ^ 0x80]);
    let mut difference = vec![0; model.len()];
    difference[0] = 0x80;
    for edited in [flipped, written] {
        assert!(matches!(edited, Str::Large(_)));
        let strings = [whole.clone(), edited];
        assert!(bytes_of(&BitOp::Xor.apply(&Sources::new(&strings, 1))) == difference);
    }
    let twice = [whole.clone(), whole];
    let nothing = BitOp::Xor.apply(&Sources::new(&twice, 1));
    assert!(nothing.view().stored_bytes() < 100);

    model[..PAGE_BYTES].fill(0);
    assert!(matches!(Str::from(&model[..]), Str::Large(_)));
}

#[test]
fn roaring_payloads_keep_every_shape() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes = random_bytes(rng, [50, 20_000, 200_000][seed as usize % 3]);
        let payload = Str::from(&bytes[..]).view().to_roaring().unwrap();
        let ones = bits::offsets(&bytes, true, 0).map(|offset| offset as u32);
        assert!(
            RoaringBitmap::deserialize_from(&payload[..])
                .unwrap()
                .iter()
                .eq(ones)
        );
        while bytes.pop_if(|byte| *byte == 0).is_some() {}
        assert!(bytes_of(&Str::from_roaring(&payload).unwrap()) == bytes);
        assert!(Str::from_roaring(&payload[..payload.len() - 1]).is_err());
    }
}
