//! Sorting and set algebra against a map, with sets that have many blocks.

use std::collections::HashMap;

use fastrand::Rng;

use super::tests::{Model, owned, random_member, random_score};
use super::*;
use crate::config::Packing;
use crate::types::Element;
use crate::types::set::Set;

type Scores = HashMap<Vec<u8>, f64>;

fn sorted(scores: impl IntoIterator<Item = (Vec<u8>, f64)>) -> Model {
    let mut model: Model = scores
        .into_iter()
        .map(|(member, score)| (score, member))
        .collect();
    model.sort_by(|a, b| a.partial_cmp(b).unwrap());
    model
}

fn entries(model: &Model) -> Vec<Entry<'_>> {
    model
        .iter()
        .map(|(score, member)| Entry {
            score: *score,
            member: Member::new(member),
        })
        .collect()
}

/// The flavours are those of the members and of the scores.
fn random_scores(rng: &mut Rng, [members, scores]: [u64; 2], len: usize) -> Scores {
    (0..len as u32)
        .map(|step| {
            let member = random_member(rng, members, 2 * len as u64);
            (member, random_score(rng, scores, step))
        })
        .collect()
}

#[test]
fn sorting_agrees_with_comparing_texts_whatever_order_there_was() {
    for seed in 0..140 {
        let rng = &mut Rng::with_seed(seed);
        let len = rng.usize(1..1500);
        let model = sorted(random_scores(rng, [seed % 4, seed % 7], len));
        let mut entries = entries(&model);
        let cut = rng.usize(..entries.len());
        match seed % 5 {
            0 => rng.shuffle(&mut entries),
            1 => rng.shuffle(&mut entries[cut..]),
            2 => entries.chunks_mut(4).for_each(|few| rng.shuffle(few)),
            3 => entries.rotate_left(cut),
            _ => entries.reverse(),
        }
        sort_entries(&mut entries);
        assert_eq!(owned(entries), model, "seed {seed}");
    }
}

/// A plain set if all the scores are 1.
fn source_of(scores: &Scores, packing: Packing) -> Source {
    if scores.values().all(|&score| score == 1.0) {
        let members = Vec::from_iter(scores.keys().map(|member| Element::new(member)));
        return Source::Plain(Set::from_distinct(&members, packing), Default::default());
    }
    Source::Sorted(SortedSet::from_sorted(
        &entries(&sorted(scores.clone())),
        packing,
    ))
}

fn check_algebra(models: &[Scores], packing: Packing) {
    let sets = Vec::from_iter(models.iter().map(|scores| source_of(scores, packing)));
    let weights = [1.0, 2.0].into_iter().cycle();
    let inputs = sets.iter().zip(weights.clone());
    let inputs = Vec::from_iter(inputs.map(|(set, weight)| Weighted { set, weight }));
    let mut any = Scores::new();
    for (scores, weight) in models.iter().zip(weights) {
        for (member, score) in scores {
            let least = any.entry(member.clone()).or_insert(f64::INFINITY);
            *least = least.min(weight * score);
        }
    }
    let (mut all, mut only_first) = (any.clone(), models[0].clone());
    all.retain(|member, _| models.iter().all(|scores| scores.contains_key(member)));
    only_first.retain(|member, _| !models[1..].iter().any(|scores| scores.contains_key(member)));
    let mut top = Top::new(usize::MAX, End::Min);
    top_of_union(&inputs, Aggregate::Min, &mut top);
    assert!(owned(top.into_entries()) == sorted(any.clone()));
    assert!(owned(union(&inputs, Aggregate::Min).iter()) == sorted(any));
    for limit in [20, usize::MAX] {
        assert_eq!(count_intersection(&inputs, limit), all.len().min(limit));
    }
    assert!(owned(intersection(&inputs, Aggregate::Min).iter()) == sorted(all));
    assert!(owned(difference(&inputs).iter()) == sorted(only_first));
}

#[test]
fn sets_and_sorted_sets_of_unlike_sizes_combine_in_any_mix() {
    /// Each type keeps some of these as numbers, and the other as text.
    const ODD_MEMBERS: [&str; 4] = ["-7", "-0", "9223372036854775808", "-9223372036854775808"];
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let model = |_| {
            let len = rng.choice([3, 60, 300, 400, 700, 2500]).unwrap();
            let mut scores = random_scores(rng, [seed % 5, seed % 7], len);
            if seed % 3 == 0 {
                scores.extend(
                    rng.choose_multiple(ODD_MEMBERS, 3)
                        .into_iter()
                        .map(|odd| (odd.into(), 5.0)),
                );
            }
            if rng.bool() {
                scores.values_mut().for_each(|score| *score = 1.0);
            }
            scores
        };
        check_algebra(
            &Vec::from_iter((0..=seed % 6).map(model)),
            Packing::default(),
        );
    }
}

#[test]
fn every_operator_agrees_with_a_map() {
    for seed in 0..35 {
        let rng = &mut Rng::with_seed(seed);
        let packing = Packing {
            zset_entries: [128, 5000][rng.usize(..2)],
            ..Packing::default()
        };
        let scores = [(); 2].map(|()| {
            let len = rng.usize(1..2000);
            random_scores(rng, [seed % 5, seed % 7], len)
        });
        check_algebra(&scores, packing);
    }
}

/// A long set leaves a slot so few bits of a hash that dozens of members are first taken for others.
#[test]
fn members_with_like_hashes_are_told_apart() {
    let rng = &mut Rng::with_seed(1);
    let scores = [(); 2].map(|()| random_scores(rng, [0, 1], 150_000));
    check_algebra(&scores, Packing::default());
}
