//! The operators against counting votes, plain bytes and Roaring.

use fastrand::Rng;
use roaring::RoaringBitmap;

use super::group::GROUP_PAGES;
use super::page::{PAGE_BITS, PAGE_BYTES};
use super::tests::{bytes_of, random_bytes};
use super::*;

#[test]
fn every_operator_agrees_with_counting_votes() {
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let longest = [10, 3000, 40_000, 100_000][seed as usize % 4];
        let random_model = |rng: &mut Rng| {
            let len = rng.usize(..longest);
            random_bytes(rng, len)
        };
        let count = if seed % 40 == 1 {
            300
        } else {
            2 + (rng.usize(..10) >> rng.u8(..4))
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
                let first = bits::get(&models[0], offset);
                let votes = votes[offset];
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
            let sources = Sources::new(&strings[..used], 1);
            assert!(
                bytes_of(&operator.apply(&sources)) == expected,
                "{operator:?}, seed {seed}"
            );
            assert!(bytes_of(&sources.combine(&operator)) == expected);
            assert_eq!(operator.count(&sources), kernels::count(&expected));
            assert_eq!(sources.count(&operator), kernels::count(&expected));
        }
    }
}

#[test]
fn scattered_pages_of_every_density_combine_as_their_bytes_do() {
    const LEN: usize = 9 * PAGE_BYTES;
    let rng = &mut Rng::with_seed(1);
    for round in 0..150 {
        let scattered = |_| {
            let mut bytes = vec![if rng.u8(..4) == 0 { u8::MAX } else { 0 }; LEN];
            for _ in 0..9 * rng
                .choice([30, 250, 300, 384, 600, 1400, 2900, 5000])
                .unwrap()
            {
                let offset = rng.usize(..LEN * 8);
                bytes[offset / 8] ^= bits::mask(offset);
            }
            bytes
        };
        let models: Vec<Vec<u8>> = (0..2 + round % 5).map(scattered).collect();
        let strings: Vec<Str> = models.iter().map(|model| Str::from(&model[..])).collect();
        let models: Vec<&[u8]> = models.iter().map(Vec::as_slice).collect();
        use BitOp::*;
        for operator in [And, Or, Xor, Diff, Diff1, AndOr, One] {
            let expected = flat::combine(operator, &models, LEN).unwrap();
            let result = Sources::new(&strings, 1).combine(&operator);
            assert!(bytes_of(&result) == *expected, "{operator:?}");
            assert_eq!(result.view().count_all(), kernels::count(&expected));
        }
    }
}

/// So many bytes, with about `count` runs of `run` bits in each page.
fn scattered_runs(rng: &mut Rng, len: usize, count: usize, run: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    for _ in 0..count * len / PAGE_BYTES {
        let start = rng.usize(..=len * 8 - run);
        bits::paint(&mut bytes, start..start + run, |byte, mask| byte | mask);
    }
    bytes
}

#[test]
fn pages_of_any_three_shapes_combine_as_their_bytes_do() {
    const LEN: usize = 9 * PAGE_BYTES;
    let rng = &mut Rng::with_seed(1);
    let scattered = [5, 100, 300, 900, 9000].map(|count| (count, 1));
    let in_runs = [(40, 2), (300, 20), (60, 150), (90, 400), (9, 3000)];
    let mut models = Vec::new();
    for (count, run) in scattered.into_iter().chain(in_runs) {
        let mut bytes = scattered_runs(rng, LEN, count, run);
        // The last bit of a page has no edge after it.
        bytes[PAGE_BYTES - 1] |= 1;
        models.push(bytes.iter().map(|byte| !byte).collect());
        models.push(bytes);
    }
    let strings: Vec<Str> = models.iter().map(|model| Str::from(&model[..])).collect();
    for pair in 0..models.len().pow(2) {
        let chosen = [
            pair / models.len(),
            pair % models.len(),
            rng.usize(..models.len()),
        ];
        let strings = chosen.map(|at| strings[at].clone());
        let models = chosen.map(|at| &models[at][..]);
        for (operator, used) in [BitOp::And, BitOp::Or, BitOp::Xor]
            .into_iter()
            .flat_map(|operator| [(operator, 2), (operator, 3)])
        {
            let expected = flat::combine(operator, &models[..used], LEN).unwrap();
            let result = Sources::new(&strings[..used], 1).combine(&operator);
            assert!(
                bytes_of(&result) == *expected,
                "{operator:?} of {:?}",
                &chosen[..used]
            );
            assert_eq!(result.view().count_all(), kernels::count(&expected));
        }
    }
}

#[test]
fn a_sparse_source_meets_many_others_of_each_shape_as_its_bytes_do() {
    const LEN: usize = (GROUP_PAGES + 3) * PAGE_BYTES;
    let rng = &mut Rng::with_seed(1);
    let mut with_runs = |count, run| scattered_runs(rng, LEN, count, run);
    let leaders = [1, 30, 300, 700].map(|count| with_runs(count, 1));
    for (count, len) in [
        (100, 1),
        (1500, 1),
        (4000, 2),
        (9000, 12),
        (60, 100),
        (9, 9000),
    ] {
        let day = with_runs(count, len);
        for (leader, days) in leaders
            .iter()
            .flat_map(|leader| [1, 3, 14].map(|days| (leader, days)))
        {
            // Every other day is the same, as regular users are.
            let turned = |number: usize| {
                let (start, end) = day.split_at(number % 2 * number * 1001);
                [end, start].concat()
            };
            let models = Vec::from_iter([leader.clone()].into_iter().chain((0..days).map(turned)));
            let strings: Vec<Str> = models.iter().map(|model| Str::from(&model[..])).collect();
            let models: Vec<&[u8]> = models.iter().map(Vec::as_slice).collect();
            let sources = Sources::new(&strings, 1);
            for operator in [BitOp::And, BitOp::Diff, BitOp::AndOr, BitOp::Or] {
                let expected = flat::combine(operator, &models, LEN).unwrap();
                assert!(
                    bytes_of(&sources.combine(&operator)) == *expected,
                    "{operator:?}"
                );
            }
            let common = |day| flat::combine(BitOp::And, &[leader, day], LEN).unwrap();
            let counts = models[1..].iter().map(|day| kernels::count(&common(day)));
            let cohort = Sources::new(&strings[..1], 1);
            assert!(counts.eq(cohort.count_by(&BitOp::Or, &strings[1..])));

            let negated = (2..=days + 1).map(|key| format!("not k{key} and "));
            let text = String::from_iter(negated) + "k1";
            let query = Query::new(
                Expression::parse(text.as_bytes(), days + 1).unwrap(),
                days + 1,
            );
            assert_eq!(sources.count(&query), sources.count(&BitOp::Diff));
        }
    }
}

#[test]
fn dense_pages_intersect_in_the_best_shape_whatever_came_before() {
    const PAGES: usize = 70;
    let rng = &mut Rng::with_seed(1);
    // Each byte has the bits of the wanted result, and more that the other source lacks.
    let [mut a, mut b, mut common] = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..PAGES {
        let ones = rng.choice([0, 200, 1000, 2900, 9000, 230_000]).unwrap();
        let mut page = [0; PAGE_BYTES];
        for offset in (0..ones).map(|_| rng.usize(..PAGE_BITS)) {
            page[offset / 8] |= bits::mask(offset);
        }
        for byte in page {
            let noise = rng.u8(..);
            a.push(byte | noise);
            b.push(byte | !noise);
            common.push(byte);
        }
    }
    let strings = [Str::from(&a[..]), Str::from(&b[..])];
    let result = BitOp::And.apply(&Sources::new(&strings, 1));
    assert!(bytes_of(&result) == common);
    let stored = Str::from(&common[..]).view().stored_bytes();
    assert_eq!(result.view().stored_bytes(), stored);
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
    let strings: Vec<Str> = oracles.iter().map(to_string).collect();
    let sources = Sources::new(&strings, 1);
    let [a, b, c] = [&oracles[0], &oracles[1], &oracles[2]];
    for (operator, expected) in [
        (BitOp::Or, a | b | c),
        (BitOp::Xor, a ^ b ^ c),
        (BitOp::Diff, a - b - c),
    ] {
        let offsets = operator.apply(&sources).view().offsets(0, usize::MAX);
        assert!(offsets.into_iter().eq(expected.iter().map(u64::from)));
    }
}

#[test]
fn an_operation_that_outgrows_the_cache_is_right_on_any_number_of_threads() {
    let rng = &mut Rng::with_seed(1);
    let mut noise = || {
        let mut bytes = vec![0; 13 << 20];
        rng.fill(&mut bytes);
        Str::from(&bytes[..])
    };
    let strings = [noise(), noise()];
    let [a, b] = strings.each_ref().map(bytes_of);
    let expected: Vec<u8> = a.iter().zip(b).map(|(a, b)| a ^ b).collect();
    for threads in [1, 3] {
        let result = BitOp::Xor.apply(&Sources::new(&strings, threads));
        assert!(bytes_of(&result) == expected);
        assert_eq!(result.view().count_all(), kernels::count(&expected));
    }
}
