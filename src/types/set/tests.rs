//! Sets against a `BTreeSet`, across every form of set and of chunk.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::config::Packing;
use crate::types::Element;

type Model = BTreeSet<Vec<u8>>;

fn random_member(rng: &mut Rng, flavour: u64) -> Vec<u8> {
    match flavour % 7 {
        0 => rng.i64(-40..40).to_string(),
        1 => rng.u32(60_000..80_000).to_string(),
        2 => rng.u32(..3_000_000).to_string(),
        3 => (rng.i64(..) >> (rng.u8(..4) * 16)).to_string(),
        4 => format!("{:08x}-0000-4000-a000-00000000000f", rng.u32(..3000)),
        5 => format!("tag{}", rng.u32(..60)),
        _ => {
            let other = rng.u64(..6);
            return random_member(rng, other);
        }
    }
    .into_bytes()
}

fn contents(set: &Set) -> Model {
    let members: Model = set.view().iter().map(Element::to_vec).collect();
    assert_eq!(members.len(), set.view().len());
    assert!(
        members
            .iter()
            .all(|member| set.view().contains(Element::new(member)))
    );
    members
}

fn random_set(rng: &mut Rng, flavour: u64, steps: usize) -> (Set, Model) {
    let mut set = Set::default();
    let mut model = Model::new();
    for _ in 0..steps {
        let member = random_member(rng, flavour);
        if rng.u8(..8) == 0 {
            assert_eq!(set.remove(Element::new(&member)), model.remove(&member));
        } else {
            assert_eq!(
                set.add(Element::new(&member), Packing::default()),
                model.insert(member)
            );
        }
    }
    (set, model)
}

#[test]
fn edits_scans_and_draws_agree_with_a_tree() {
    for seed in 0..7 {
        let rng = &mut Rng::with_seed(seed);
        fastrand::seed(seed);
        let (mut set, model) = random_set(rng, seed, if seed == 3 { 70_000 } else { 20_000 });
        let frozen = set.clone();
        let mut scanned = Vec::new();
        let mut cursor = 0;
        loop {
            cursor = set
                .view()
                .scan(cursor, 50, |member| scanned.push(member.to_vec()));
            assert!(cursor < 1 << 53);
            if cursor == 0 {
                break;
            }
        }
        scanned.sort();
        assert!(scanned.iter().eq(&model), "seed {seed}");
        let mut left = model.clone();
        while let Some(member) = set.view().random().map(Element::to_vec) {
            assert!(set.remove(Element::new(&member)) && left.remove(&member));
        }
        assert!(left.is_empty() && contents(&frozen) == model, "seed {seed}");
    }
}

#[test]
fn ids_that_have_been_thinned_out_stay_small() {
    for spread in [100_000_000, 1 << 40, i64::MAX] {
        let rng = &mut Rng::with_seed(1);
        let ids: Vec<_> = (0..100_000)
            .map(|_| Element::Integer(rng.i64(0..spread)))
            .collect();
        let mut set = Set::default();
        ids.iter()
            .for_each(|&id| _ = set.add(id, Packing::default()));
        let (kept, removed) = ids.split_at(300);
        for &id in removed.iter().filter(|id| !kept.contains(id)) {
            set.remove(id);
        }
        assert_eq!(contents(&set), kept.iter().map(|id| id.to_vec()).collect());
        let Set::Large(members) = &set else {
            panic!("a large set stays large");
        };
        let bytes = members.ids.heap_bytes();
        assert!(bytes < 20 * kept.len(), "{bytes} bytes");
    }
}

#[test]
fn every_operator_agrees_with_a_tree() {
    for seed in 0..56 {
        let rng = &mut Rng::with_seed(seed);
        let inputs: Vec<_> = (0..rng.usize(2..5))
            .map(|_| {
                let steps = [20, 900, 14_000][rng.usize(..3)];
                let flavour = if rng.u8(..4) == 0 { rng.u64(..7) } else { seed };
                random_set(rng, flavour, steps)
            })
            .collect();
        let sets: Vec<_> = inputs.iter().map(|(set, _)| set.view()).collect();
        let fold = |apply: fn(&Model, &Model) -> Model| {
            inputs[1..]
                .iter()
                .fold(inputs[0].1.clone(), |all, (_, next)| apply(&all, next))
        };
        let packing = Packing::default();
        let common = fold(|a, b| a & b);
        assert!(
            contents(&intersection(&sets, packing).into_set(packing)) == common,
            "seed {seed}"
        );
        assert!(
            contents(&union(&sets, packing).into_set(packing)) == fold(|a, b| a | b),
            "seed {seed}"
        );
        assert!(
            contents(&difference(&sets, packing).into_set(packing)) == fold(|a, b| a - b),
            "seed {seed}"
        );
        for limit in [3, 500, usize::MAX] {
            assert_eq!(count_intersection(&sets, limit), common.len().min(limit));
            assert_eq!(soon_shares(&sets, limit, 1 << 20), common.len() >= limit);
            assert!(!soon_shares(&sets, limit, 2));
            let twice = [sets[0], sets[0]];
            assert_eq!(count_intersection(&twice, limit), sets[0].len().min(limit));
            let repeated = [&sets[..], &sets[..]].concat();
            assert_eq!(
                count_intersection(&repeated, limit),
                common.len().min(limit)
            );
        }
    }
}

#[test]
fn ids_that_are_thin_in_places_combine_as_trees_do() {
    let rng = &mut Rng::with_seed(1);
    let packing = Packing::default();
    for _ in 0..40 {
        // Stretches of every density, from one id in a page of 65,536 to nearly all, and beyond.
        let mut pool = Vec::new();
        let mut id = rng.i64(..) >> rng.u8(1..64);
        for _ in 0..8 {
            let gap = 1 << rng.choice([1, 5, 9, 10, 11, 14, 20, 40]).unwrap();
            for _ in 0..rng.usize(..3000) {
                id += rng.i64(1..gap);
                pool.push(id);
            }
        }
        let models = [(); 2].map(|()| {
            let share = rng.f32();
            BTreeSet::from_iter(pool.iter().copied().filter(|_| rng.f32() < share))
        });
        let sets = models.each_ref().map(|model| {
            let members = Vec::from_iter(model.iter().copied().map(Element::Integer));
            Set::from_distinct(&members, packing)
        });
        let (views, [a, b]) = (sets.each_ref().map(Set::view), &models);
        for (result, expected) in [
            (union(&views, packing), a | b),
            (intersection(&views, packing), a & b),
            (difference(&views, packing), a - b),
        ] {
            let mut result = result.into_set(packing);
            assert_eq!(result.view().len(), expected.len());
            // Adding finds each id, or its place, in the chunks that have been built.
            for id in &pool {
                let is_new = result.add(Element::Integer(*id), packing);
                assert_eq!(is_new, !expected.contains(id));
            }
            assert_eq!(result.view().iter().count(), pool.len());
        }
    }
}

#[test]
fn sets_that_share_only_their_newest_ids_soon_show_it() {
    let of_ids = |ids: std::ops::Range<i64>| {
        let members = Vec::from_iter(ids.map(|id| Element::Integer(id * 977)));
        Set::from_distinct(&members, Packing::default())
    };
    let [older, newer] = [0..50_000, 45_000..100_000].map(of_ids);
    assert!(soon_shares(&[older.view(), newer.view()], 10, 1000));
}

#[test]
fn every_member_is_drawn_about_equally_often() {
    fastrand::seed(1);
    let (set, model) = random_set(&mut Rng::with_seed(1), 6, 1500);
    let mut draws = std::collections::HashMap::new();
    for _ in 0..200 * model.len() {
        *draws.entry(set.view().random().unwrap()).or_insert(0) += 1;
    }
    assert!(draws.len() == model.len() && draws.values().all(|count| (130..280).contains(count)));
}

#[test]
fn popped_members_are_distinct_and_the_rest_stay() {
    for seed in 0..42 {
        fastrand::seed(seed);
        let rng = &mut Rng::with_seed(seed);
        let (mut set, mut model) = random_set(rng, seed, [100, 3000][seed as usize % 2]);
        while !model.is_empty() {
            let count = rng.usize(..=model.len()) >> rng.u8(..3);
            let popped = set.pop(count, Packing::default());
            assert_eq!(popped.iter().count(), count);
            assert!(popped.iter().all(|member| model.remove(&member.to_vec())));
            assert!(contents(&set) == model, "seed {seed}");
        }
    }
}

#[test]
fn every_member_is_popped_first_about_equally_often() {
    fastrand::seed(1);
    let members: Vec<_> = (0..10).map(Element::Integer).collect();
    let set = Set::from_distinct(&members, Packing::default());
    for count in [1, 3, 6, 9] {
        let mut firsts = [0; 10];
        for _ in 0..2000 {
            let popped = set.clone().pop(count, Packing::default());
            let first = popped.iter().next().unwrap();
            firsts[members.iter().position(|&member| member == first).unwrap()] += 1;
        }
        assert!(firsts.iter().all(|times| (150..250).contains(times)));
    }
}

#[test]
fn a_few_long_members_stay_listed() {
    let mut set = Set::default();
    for letter in b'a'..=b'z' {
        set.add(Element::new(&[letter; 200]), Packing::default());
        let members: Vec<_> = set.view().iter().collect();
        for set in [&set, &Set::from_distinct(&members, Packing::default())] {
            assert_eq!(set.view().is_listed(), members.len() <= 10);
            assert!(set.view().is_hashtable());
        }
    }
}

#[test]
fn an_insertion_makes_the_bytes_that_adding_does() {
    let packing = Packing {
        set_integers: 30,
        ..Packing::default()
    };
    let mut insertions = 0;
    for seed in 0..70 {
        let mut rng = Rng::with_seed(seed);
        let mut set = Set::default();
        for _ in 0..50 {
            let Set::Packed(before) = set.clone() else {
                break;
            };
            let text = random_member(&mut rng, seed);
            let member = Element::new(&text);
            let is_new = set.add(member, packing);
            if let Some(insertion) = Set::insertion(&before, member, packing) {
                let (start, end) = before.split_at(insertion.at);
                let after = [start, &insertion.bytes[..insertion.len], end].concat();
                assert!(matches!(set.view(), SetRef::Packed(bytes) if bytes == after));
                assert_eq!(insertion.len > 0, is_new, "seed {seed}");
                insertions += 1;
            }
        }
    }
    assert!(insertions > 1000, "{insertions}");
}

#[test]
fn a_few_ids_are_looked_up_in_chunks_of_every_form() {
    let rng = &mut Rng::with_seed(1);
    let packing = Packing::default();
    for spread in [1 << 17, 1 << 21, 1 << 30, 1 << 40, i64::MAX] {
        let ids: Vec<_> = (0..60_000).map(|_| rng.i64(-spread..spread)).collect();
        let set_of = |ids: &[i64]| {
            let mut set = Set::default();
            for &id in ids {
                set.add(Element::Integer(id), packing);
            }
            (contents(&set), set)
        };
        let (all, many) = set_of(&ids[300..]);
        for len in [400, 600] {
            let (some, few) = set_of(&ids[..len]);
            let sets = [few.view(), many.view()];
            assert!(contents(&intersection(&sets, packing).into_set(packing)) == &some & &all);
            assert!(contents(&difference(&sets, packing).into_set(packing)) == &some - &all);
        }
    }
}

#[test]
fn commands_of_many_members_agree_with_one_member_after_another() {
    let rng = &mut Rng::with_seed(1);
    let packing = Packing::default();
    for flavour in (0..7).cycle().take(200) {
        let [mut at_once, mut singly] = [Set::default(), Set::default()];
        let mut texts = Vec::new();
        for _ in 0..20 {
            texts.retain(|_| rng.u8(..3) == 0);
            texts.extend((0..rng.usize(..30)).map(|_| random_member(rng, flavour)));
            let members = texts.iter().map(|text| Element::new(text));
            let mut finder = Finder::new(at_once.view());
            finder.prepare_for(members.len());
            for member in members.clone() {
                assert_eq!(finder.contains(member), singly.view().contains(member));
            }
            if rng.u8(..3) == 0 {
                let removed = at_once.remove_all(members.clone());
                assert_eq!(
                    removed,
                    members.filter(|&member| singly.remove(member)).count()
                );
            } else {
                let added = at_once.add_all(members.clone(), packing);
                assert_eq!(
                    added,
                    members
                        .filter(|&member| singly.add(member, packing))
                        .count()
                );
            }
            assert!(contents(&at_once) == contents(&singly));
            if singly.view().is_listed() {
                assert!(at_once.view().iter().eq(singly.view().iter()));
            }
        }
    }
}
