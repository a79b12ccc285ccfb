//! Each kernel beside its scalar twin, at every width of vector that this processor has.

use std::collections::BTreeSet;

use super::*;
use crate::system::simd_levels;

/// Words of any count, from a narrow or a wide span at either end of their range.
fn draw<const LISTS: usize>(rng: &mut fastrand::Rng) -> [Vec<u16>; LISTS] {
    let span = [20, 300, u16::MAX][rng.usize(..3)];
    let first = if rng.bool() { 0 } else { u16::MAX - span };
    std::array::from_fn(|_| {
        let len = rng.usize(..1200) >> rng.u8(..9);
        (0..len).map(|_| first + rng.u16(..=span)).collect()
    })
}

#[test]
fn sifting_and_merging_agree_with_their_scalar_twins() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut buffer = OffsetBuffer::default();
    for level in simd_levels().into_iter().cycle().take(3000) {
        let [a, b] = draw(&mut rng).map(BTreeSet::from_iter);
        let [listed_a, listed_b] = [&a, &b].map(|set| Vec::from_iter(set.clone()));
        for keep_common in [false, true] {
            let sifted = a.iter().filter(|offset| b.contains(offset) == keep_common);
            buffer.sift(&listed_a, &listed_b, keep_common);
            assert!(buffer.iter().eq(sifted.clone()));
            if !b.is_empty() {
                buffer.fill(a.len(), |out| {
                    dispatch!(level, simd => windows::sift(simd, &listed_a, &listed_b, keep_common, out))
                });
                assert!(buffer.iter().eq(sifted));
            }
            buffer.fill(a.len() + b.len(), |out| {
                dispatch!(level, simd => windows::merge(simd, &listed_a, &listed_b, keep_common.into(), out))
            });
            if keep_common {
                assert!(buffer.iter().eq(a.union(&b)));
            } else {
                assert!(buffer.iter().eq(a.symmetric_difference(&b)));
            }
        }
    }
}

#[test]
fn keeping_offsets_within_runs_agrees_with_its_scalar_twin() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut buffer = OffsetBuffer::default();
    for level in simd_levels().into_iter().cycle().take(3000) {
        let [offsets, edges] =
            draw(&mut rng).map(|words| Vec::from_iter(BTreeSet::from_iter(words)));
        let is_outside = rng.bool();
        buffer.fill(offsets.len(), |out| {
            dispatch!(level, simd => windows::keep_within(simd, &offsets, &edges, is_outside, out))
        });
        let is_kept = |&&offset: &&u16| {
            (edges.partition_point(|&edge| edge <= offset) % 2 == 1) != is_outside
        };
        assert!(buffer.iter().eq(offsets.iter().filter(is_kept)));
    }
}

#[test]
fn gathering_sorting_and_dropping_repeats_agree_with_their_scalar_twins() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut buffer = OffsetBuffer::default();
    for level in simd_levels().into_iter().cycle().take(3000) {
        let lists = draw::<3>(&mut rng);
        let mut expected = lists.concat();
        let len = expected.len();
        buffer.gather(lists.iter().map(Vec::as_slice), len);
        assert_eq!(*buffer, expected);

        dispatch!(level, simd => sorting::sort(simd, &mut buffer.room, len));
        expected.sort_unstable();
        assert_eq!(*buffer, expected);

        let mut odd = OffsetBuffer::default();
        odd.filter(&buffer, |_| true);
        odd.keep_odd();
        let runs = expected.chunk_by(|a, b| a == b);
        assert!(
            odd.iter()
                .eq(runs.filter(|run| run.len() % 2 == 1).map(|run| &run[0]))
        );

        let keep_one = rng.bool();
        buffer.len =
            dispatch!(level, simd => sorting::drop_repeats(simd, &mut buffer.room, len, keep_one));
        let runs = expected.chunk_by(|a, b| a == b);
        let kept = runs.filter(|run| keep_one || run.len() == 1);
        let expected: Vec<_> = kept.map(|run| run[0]).collect();
        assert_eq!(*buffer, expected);
    }
}

#[test]
fn uniting_runs_agrees_with_its_scalar_twin() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut buffer = OffsetBuffer::default();
    for level in simd_levels() {
        let mut union = RunUnion::new(level);
        for _ in 0..400 {
            let lists = draw::<6>(&mut rng).map(|words| {
                let edges = Vec::from_iter(BTreeSet::from_iter(words));
                (edges, rng.u8(..8) == 0)
            });
            let lists = &lists[..rng.usize(..=lists.len())];
            union.clear();
            for (edges, is_outside) in lists {
                union.add(edges, *is_outside);
            }
            union.list_edges(&mut buffer);

            let has = |offset: u16| {
                lists.iter().any(|(edges, is_outside)| {
                    (edges.partition_point(|&edge| edge <= offset) % 2 == 1) != *is_outside
                })
            };
            let places = lists.iter().flat_map(|(edges, _)| edges).copied();
            let mut expected = BTreeSet::from_iter(places.chain([0]));
            expected.retain(|&offset| has(offset) != offset.checked_sub(1).is_some_and(has));
            assert!(buffer.iter().eq(&expected));
            assert_eq!(union.is_full(), *buffer == [0]);
        }
    }
}
