//! Hashes against a list of pairs, in both forms, with and without deadlines.

use fastrand::Rng;

use super::*;
use crate::config::Packing;
use crate::types::{Element, ValueType};

type Model = Vec<(Vec<u8>, Vec<u8>, Option<i64>)>;

fn contents(hash: &Hash) -> Model {
    hash.view()
        .iter()
        .map(|field| (field.name.to_vec(), field.value.to_vec(), field.deadline))
        .collect()
}

#[test]
fn edits_and_expiry_agree_with_a_list_of_pairs() {
    for seed in 0..16 {
        let rng = &mut Rng::with_seed(seed);
        let universe = [40, 1500][seed as usize % 2];
        let mut hash = Hash::default();
        let mut model = Model::new();
        let mut is_table_in_redis = false;
        for now in 0..4000 {
            let number = rng.usize(..universe);
            let name = if number.is_multiple_of(2) {
                number.to_string()
            } else {
                format!("f{number}")
            }
            .into_bytes();
            let at = model.iter().position(|field| field.0 == name);
            assert_eq!(
                hash.view().get(&name).map(|field| field.value.to_vec()),
                at.map(|at| model[at].1.clone())
            );
            let deadline = (seed >= 4 && rng.bool()).then(|| now + rng.i64(..2000));
            match (rng.u8(..6), at) {
                (0, _) => assert_eq!(hash.remove(&name), at.map(|at| model.remove(at)).is_some()),
                (1, Some(at)) => {
                    hash.set_deadline_if(&name, deadline, |_| true);
                    model[at].2 = deadline;
                }
                _ => {
                    let value = "7"
                        .repeat(rng.usize(..if seed % 4 >= 2 { 300 } else { 30 }))
                        .into_bytes();
                    let field = Field {
                        name: Element::new(&name),
                        value: Element::new(&value),
                        deadline,
                    };
                    assert_eq!(hash.set(field, Packing::default()), at.is_none());
                    is_table_in_redis |= value.len() > Packing::default().hash_value
                        || (at.is_none() && model.len() == Packing::default().hash_entries);
                    let is_table = Hash::encoding(hash.view()) == "hashtable";
                    assert_eq!(is_table, is_table_in_redis);
                    match at {
                        Some(at) => model[at] = (name, value, deadline),
                        None => model.push((name, value, deadline)),
                    }
                }
            }
            let soonest = model.iter().filter_map(|field| field.2).min();
            if matches!(hash, Hash::Packed(_)) {
                assert_eq!(hash.view().next_deadline(), soonest);
            }
            if now % 100 == 0 {
                assert!(
                    hash.view().next_deadline() <= soonest
                        && hash.view().next_deadline().is_some() == soonest.is_some()
                );
                let frozen = (hash.clone(), contents(&hash));
                hash.remove_expired(now, usize::MAX);
                assert!(
                    contents(&frozen.0) == frozen.1,
                    "a clone changed with its original"
                );
                model.retain(|field| field.2.is_none_or(|deadline| deadline >= now));
                let mut found = contents(&hash);
                if matches!(hash, Hash::Large(_)) {
                    found.sort();
                    model.sort();
                }
                assert!(found == model, "seed {seed}, time {now}");
            }
        }
    }
}

#[test]
fn many_fields_at_once_make_the_same_hash_as_one_after_another() {
    let rng = &mut Rng::with_seed(1);
    let packing = Packing::default();
    for _ in 0..300 {
        let (universe, longest) = (1 << rng.u8(2..30), 1 << rng.u8(..9));
        let texts: Vec<_> = (0..rng.usize(..=packing.hash_entries) >> rng.u8(..6))
            .map(|_| {
                let name = format!("{:x}", rng.u32(..universe));
                [name, "7".repeat(rng.usize(..longest))]
            })
            .collect();
        let has_deadlines = rng.u8(..4) == 0;
        let fields = texts.iter().map(|[name, value]| Field {
            name: Element::new(name.as_bytes()),
            value: Element::new(value.as_bytes()),
            deadline: (has_deadlines && value.len() % 2 == 1).then_some(value.len() as i64),
        });
        let [mut built, mut grown] = [Hash::default(), Hash::default()];
        let added = built.set_all(fields.clone(), packing);
        assert_eq!(
            added,
            fields.filter(|&field| grown.set(field, packing)).count()
        );
        let [built, grown] = [built, grown].map(|hash| {
            let encoding = Hash::encoding(hash.view());
            let mut fields = contents(&hash);
            if encoding == "hashtable" {
                fields.sort();
            }
            (encoding, fields, hash.view().next_deadline().is_some())
        });
        assert!(built == grown);
    }
}

#[test]
fn commands_of_many_fields_agree_with_one_field_after_another() {
    let rng = &mut Rng::with_seed(1);
    let packing = Packing::default();
    for _ in 0..200 {
        let (universe, longest) = (1 << rng.u8(3..11), 1 << rng.u8(2..8));
        let [mut at_once, mut singly] = [Hash::default(), Hash::default()];
        for round in 0..30 {
            let texts: Vec<_> = (0..rng.usize(..40))
                .map(|_| {
                    [
                        format!("{:x}", rng.u32(..universe)),
                        "7".repeat(rng.usize(..longest)),
                    ]
                })
                .collect();
            let names = texts.iter().map(|[name, _]| name.as_bytes());
            let value = |field: Option<Field>| field.map(|field| field.value.to_vec());
            let mut values = Vec::new();
            at_once
                .view()
                .get_all(names.clone(), |field| values.push(value(field)));
            assert!(
                names
                    .clone()
                    .map(|name| value(singly.view().get(name)))
                    .eq(values)
            );
            if rng.u8(..3) == 0 {
                let len = singly.view().len();
                let mut unseen = names.clone();
                let removed = at_once.remove_all(names, |name, field| {
                    assert_eq!(unseen.next(), Some(name));
                    assert_eq!(value(field), value(singly.view().get(name)));
                    let is_chosen = rng.u8(..5) > 0;
                    if is_chosen {
                        singly.remove(name);
                    }
                    is_chosen
                });
                assert_eq!((removed, unseen.len()), (len - singly.view().len(), 0));
            } else {
                let fields = texts.iter().map(|[name, value]| Field {
                    name: Element::new(name.as_bytes()),
                    value: Element::new(value.as_bytes()),
                    deadline: (round > 20 && value.len() == 3).then_some(round),
                });
                let added = at_once.set_all(fields.clone(), packing);
                assert_eq!(
                    added,
                    fields.filter(|&field| singly.set(field, packing)).count()
                );
            }
            let [mut found, mut expected] = [&at_once, &singly].map(contents);
            if matches!(singly, Hash::Large(_)) {
                found.sort();
                expected.sort();
            }
            assert!(found == expected);
        }
    }
}

#[test]
fn a_long_hash_finds_its_names_among_values_that_look_like_them() {
    let rng = &mut Rng::with_seed(1);
    let packing = Packing::default();
    let name_of = |number: usize| match number % 3 {
        0 => number.to_string(),
        1 => format!("n{number}"),
        _ => format!("user:{number}:name"),
    };
    for (universe, deadline) in [(100, None), (130, Some(7)), (500, None), (500, Some(7))] {
        let mut hash = Hash::default();
        let mut model = Model::new();
        for step in 0..5000 {
            let [name, value, sought] = [(); 3].map(|()| name_of(rng.usize(..universe)));
            let at = model.iter().position(|field| field.0 == name.as_bytes());
            if rng.bool() {
                assert_eq!(hash.remove(name.as_bytes()), at.is_some());
                at.map(|at| model.remove(at));
            } else {
                let field = Field {
                    name: Element::new(name.as_bytes()),
                    value: Element::new(value.as_bytes()),
                    deadline,
                };
                assert_eq!(hash.set(field, packing), at.is_none());
                match at {
                    Some(at) => model[at].1 = value.into(),
                    None => model.push((name.into(), value.into(), deadline)),
                }
            }
            let found = hash.view().get(sought.as_bytes());
            let expected = model.iter().find(|field| field.0 == sought.as_bytes());
            assert_eq!(
                found.map(|field| field.value.to_vec()),
                expected.map(|field| field.1.clone())
            );
            if let (Hash::Packed(bytes), Some(at)) = (&hash, rng.choice(0..model.len())) {
                let field = packed::Fields::new(bytes).at(at).unwrap();
                assert_eq!(field.name.to_vec(), model[at].0);
            }
            if step % 500 == 0 {
                let fields: Vec<_> = hash.view().iter().collect();
                let mut built = Hash::default();
                built.set_all(fields.into_iter(), packing);
                hash = built;
            } else if step % 500 == 250 {
                let due: Model = model.extract_if(.., |_| rng.u8(..5) == 0).collect();
                for (name, ..) in &due {
                    assert!(hash.set_deadline_if(name, Some(1), |_| true));
                }
                let names = hash.remove_expired(2, usize::MAX);
                assert!(names.iter().eq(due.iter().map(|field| &field.0)));
                assert_eq!(hash.view().next_deadline(), deadline);
            }
        }
        assert!(matches!(hash, Hash::Packed(_)) && contents(&hash) == model);
    }
}

#[test]
fn a_hash_with_deadlines_finds_every_name_at_every_length() {
    let rng = &mut Rng::with_seed(1);
    // Some of so many names have the same tag.
    let mut names: Vec<_> = (0..1500).map(|number| format!("n{number}")).collect();
    let packing = Packing {
        hash_entries: names.len(),
        ..Packing::default()
    };
    let mut hash = Hash::default();
    let check = |hash: &Hash, names: &[String], len: usize| {
        let step = if len < 100 || len == names.len() {
            1
        } else {
            97
        };
        for (index, name) in names.iter().enumerate().take(len + 20).step_by(step) {
            let value = hash.view().get(name.as_bytes()).map(|field| field.value);
            assert_eq!(value, (index < len).then(|| Element::new(name.as_bytes())));
        }
    };
    for (index, name) in names.iter().enumerate() {
        let name = Element::new(name.as_bytes());
        let field = Field {
            name,
            value: name,
            deadline: Some(7),
        };
        assert!(hash.set(field, packing));
        check(&hash, &names, index + 1);
    }
    assert!(matches!(hash, Hash::Packed(_)));
    rng.shuffle(&mut names);
    for (index, name) in names.iter().enumerate().rev() {
        if index % 7 == 0 {
            hash.set_deadline_if(name.as_bytes(), Some(1), |_| true);
            assert_eq!(hash.remove_expired(2, usize::MAX), [name.as_bytes()]);
        } else {
            assert!(hash.remove(name.as_bytes()));
        }
        check(&hash, &names, index);
    }
}

#[test]
fn a_post_with_a_body_stays_packed_until_it_is_long() {
    let packing = Packing::default();
    let mut hash = Hash::default();
    for (len, is_packed) in [(2000, true), (10, true), (1900, true), (2100, false)] {
        let body = vec![b'x'; len];
        let field = Field {
            name: Element::Text(b"body"),
            value: Element::Text(&body),
            deadline: None,
        };
        hash.set(field, packing);
        assert_eq!(matches!(hash, Hash::Packed(_)), is_packed);
        assert_eq!(Hash::encoding(hash.view()), "hashtable");
        assert_eq!(contents(&hash), [(b"body".to_vec(), body, None)]);
    }
}

#[test]
fn a_name_that_many_hashes_have_is_stored_once_and_earlier_hashes_still_find_it() {
    fastrand::seed(1);
    let packing = Packing::default();
    let name = b"a name that every hash has";
    let field = |value| Field {
        name: Element::new(name),
        value: Element::Integer(value),
        deadline: None,
    };
    let mut hashes = vec![Hash::default(); 1000];
    for hash in &mut hashes {
        assert!(hash.set(field(1), packing));
    }
    let is_short = |hash: &Hash| matches!(hash, Hash::Packed(bytes) if bytes.len() < name.len());
    assert!(!is_short(&hashes[0]) && is_short(&hashes[999]));
    for hash in &mut hashes {
        assert!(!hash.set(field(2), packing));
        assert_eq!(contents(hash), [(name.to_vec(), b"2".to_vec(), None)]);
        assert!(hash.remove(name) && hash.view().get(name).is_none());
    }
}
