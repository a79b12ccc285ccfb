//! Strings against a plain `Vec<u8>`, across every change of form and every page edge.

use fastrand::Rng;
use roaring::RoaringBitmap;

use super::page::{PAGE_BITS, PAGE_BYTES};
use super::*;

fn bytes_of(string: &Str) -> Vec<u8> {
    string.view().bytes(usize::MAX).unwrap().into_owned()
}

/// Bytes that are empty, full, or have set bits at a rate near one of the thresholds.
fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len);
    while bytes.len() < len {
        let stretch = rng.usize(1..3 * PAGE_BYTES).min(len - bytes.len());
        match *rng.choice(&[0, 1, 2, 4, 8, 100, 2000]).unwrap() {
            0 => bytes.extend(std::iter::repeat_n(0, stretch)),
            1 => bytes.extend(std::iter::repeat_n(0xff, stretch)),
            2 => bytes.extend((0..stretch).map(|_| rng.u8(..))),
            gap => bytes.extend((0..stretch).map(|_| u8::from(rng.u32(..gap) == 0) << rng.u8(..8))),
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
        let (mut string, mut model) = (Str::default(), Vec::new());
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
                    let old = field.get(string.view());
                    field.change(&mut string, old, value);
                    assert_eq!(field.get(string.view()), value);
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
fn a_page_fills_and_empties_through_every_form() {
    let mut offsets: Vec<u64> = (0..PAGE_BITS as u64).collect();
    let (mut string, mut oracle) = (Str::default(), RoaringBitmap::new());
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
fn every_operator_agrees_with_counting_votes() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let longest = [10, 3000, 40_000][seed as usize % 3];
        let random_model = |rng: &mut Rng| {
            let len = rng.usize(..longest);
            random_bytes(rng, len)
        };
        // Past a few hundred, short sources are counted rather than paged.
        let count = if seed % 15 == 1 {
            300
        } else {
            rng.usize(2..12)
        };
        let models: Vec<Vec<u8>> = (0..count).map(|_| random_model(rng)).collect();
        let strings: Vec<Str> = models.iter().map(|model| Str::from(&model[..])).collect();
        let len = models.iter().map(Vec::len).max().unwrap();
        let votes = |offset| {
            models
                .iter()
                .filter(|model| bits::get(model, offset))
                .count()
        };
        let votes: Vec<usize> = (0..len * 8).map(votes).collect();
        let quorum = BitOp::AtLeast(rng.usize(1..=models.len()));
        use BitOp::*;
        for operator in [And, Or, Xor, Not, Diff, Diff1, AndOr, One, quorum] {
            let used = if operator == Not { 1 } else { models.len() };
            let mut expected = vec![
                0u8;
                if operator == Not {
                    models[0].len()
                } else {
                    len
                }
            ];
            for offset in 0..expected.len() * 8 {
                let (first, votes) = (bits::get(&models[0], offset), votes[offset]);
                let set = match operator {
                    And => votes == used,
                    Or => votes > 0,
                    Xor => votes % 2 == 1,
                    Not => !first,
                    Diff => first && votes == 1,
                    Diff1 => !first && votes > 0,
                    AndOr => first && votes > 1,
                    One => votes == 1,
                    AtLeast(wanted) => votes >= wanted,
                };
                expected[offset / 8] |= if set { bits::mask(offset) } else { 0 };
            }
            let sources = Sources::new(&strings[..used]);
            assert!(
                bytes_of(&sources.combine(operator, 1)) == expected,
                "{operator:?}, seed {seed}"
            );
            assert_eq!(sources.count(operator, 1), kernels::count(&expected));
        }
    }
}

#[test]
fn sparse_bitmaps_across_many_groups_agree_with_roaring() {
    let rng = &mut Rng::with_seed(1);
    let oracles: Vec<RoaringBitmap> = (0..3)
        .map(|_| (0..30_000).map(|_| rng.u32(..) >> rng.u8(..12)).collect())
        .collect();
    let to_string = |oracle: &RoaringBitmap| {
        let mut string = Str::default();
        string.grow(oracle.max().unwrap() as usize / 8 + 1);
        oracle.iter().for_each(|offset| string.flip(offset.into()));
        string
    };
    let sources = Sources::new(&oracles.iter().map(to_string).collect::<Vec<_>>());
    let [a, b, c] = [&oracles[0], &oracles[1], &oracles[2]];
    for (operator, expected) in [
        (BitOp::Or, a | b | c),
        (BitOp::Xor, a ^ b ^ c),
        (BitOp::Diff, a - b - c),
    ] {
        let offsets = sources.combine(operator, 1).view().offsets(0, usize::MAX);
        assert!(offsets.into_iter().eq(expected.iter().map(u64::from)));
    }
}

#[test]
fn threads_share_an_operation_without_changing_its_result() {
    let rng = &mut Rng::with_seed(1);
    let mut noise = || {
        let mut bytes = vec![0; 13 << 20];
        rng.fill(&mut bytes);
        Str::from(&bytes[..])
    };
    let sources = Sources::new(&[noise(), noise()]);
    assert!(bytes_of(&sources.combine(BitOp::Xor, 3)) == bytes_of(&sources.combine(BitOp::Xor, 1)));
}
