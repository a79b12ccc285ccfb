//! Sorting and set algebra against a map, with sets that have many blocks.

use std::collections::HashMap;

use fastrand::Rng;

use super::tests::{Model, owned, random_member, random_score};
use super::*;
use crate::config::Packing;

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

fn check_algebra([a, b]: &[Scores; 2], packing: Packing) {
    let sets =
        [a, b].map(|scores| SortedSet::from_sorted(&entries(&sorted(scores.clone())), packing));
    let inputs = [(&sets[0], 1.0), (&sets[1], 2.0)].map(|(set, weight)| Weighted {
        set: set.view(),
        weight,
        plain_len: None,
    });
    let mut either = a.clone();
    for (member, score) in b {
        let least = either.entry(member.clone()).or_insert(f64::INFINITY);
        *least = least.min(2.0 * score);
    }
    let (mut both, mut only_first) = (either.clone(), a.clone());
    both.retain(|member, _| a.contains_key(member) && b.contains_key(member));
    only_first.retain(|member, _| !b.contains_key(member));
    assert!(owned(union(&inputs, Aggregate::Min).iter()) == sorted(either));
    assert!(owned(intersection(&inputs, Aggregate::Min).iter()) == sorted(both));
    assert!(owned(difference(&inputs).iter()) == sorted(only_first));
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
