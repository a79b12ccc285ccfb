use std::collections::{HashMap, HashSet};

use fastrand::Rng;

use super::*;
use crate::memory::SharedBytes;

type Model = HashMap<Vec<u8>, (Vec<u8>, Option<i64>)>;

fn contents(stored: Stored<SharedBytes>) -> (Vec<u8>, Option<i64>) {
    let value = match stored.value() {
        Payload::Inline(_, bytes) => bytes.to_vec(),
        Payload::Outside(bytes) => bytes.to_vec(),
    };
    (value, stored.deadline())
}

fn model_of(dict: &Dict<SharedBytes>) -> Model {
    dict.iter()
        .map(|stored| (stored.key().to_vec(), contents(stored)))
        .collect()
}

fn numbered(numbers: std::ops::Range<u32>, dict: &mut Dict<()>) {
    for number in numbers {
        dict.insert(
            Key::new(&number.to_le_bytes()),
            NewPayload::Bytes(0, &[]),
            None,
            0,
        );
    }
}

#[test]
fn records_of_every_size_agree_with_a_map_and_expire_on_time() {
    let mut rng = Rng::with_seed(1);
    let mut dict = Dict::<SharedBytes>::default();
    let mut model = Model::new();
    let mut frozen = (dict.clone(), model.clone());
    for step in 0..60_000i64 {
        let number = rng.usize(..5000);
        let name = format!("{number:0width$}", width = number % 300).into_bytes();
        let key = Key::new(&name);
        let value = vec![step as u8; rng.usize(..300) >> rng.u8(..6)];
        let deadline = rng.bool().then(|| step + rng.i64(..20_000));
        assert_eq!(
            dict.get(key).map(|(_, stored)| contents(stored)),
            model.get(&name).cloned()
        );
        match (dict.find(key), rng.u8(..4)) {
            (Some(place), choice) if choice == 0 || step > 40_000 => {
                dict.remove(place);
                model.remove(&name);
            }
            (Some(place), 1) => {
                dict.set_deadline(place, deadline);
                model.get_mut(&name).unwrap().1 = deadline;
            }
            (Some(place), 2) if !place.is_outside() && fits_inline(&name, value.len()) => {
                let (old, _) = model.get_mut(&name).unwrap();
                dict.set_inline(place, old.len(), &value);
                *old = value;
            }
            (Some(place), _) => {
                dict.replace(place, &name, NewPayload::Bytes(0, &value), deadline);
                model.insert(name, (value, deadline));
            }
            (None, _) if step > 40_000 => {}
            (None, _) => {
                dict.insert(key, NewPayload::Bytes(0, &value), deadline, 0);
                model.insert(name, (value, deadline));
            }
        }
        if step % 1000 == 0 {
            while dict.soonest().is_some_and(|time| time < step) {
                for name in dict.take_due(step, 10, |stored| stored.deadline()) {
                    dict.remove(dict.find(Key::new(&name)).unwrap());
                }
            }
            model.retain(|_, (_, deadline)| deadline.is_none_or(|deadline| deadline >= step));
            let deadlines = model
                .values()
                .filter(|(_, deadline)| deadline.is_some())
                .count();
            assert_eq!((dict.len(), dict.deadlines()), (model.len(), deadlines));
            assert_eq!(
                dict.sample_with_deadlines()
                    .next()
                    .and_then(Stored::deadline)
                    .is_some(),
                deadlines > 0
            );
            assert_eq!(dict.sample().next().is_some(), !model.is_empty());
            assert!(model_of(&dict) == model && model_of(&frozen.0) == frozen.1);
            frozen = (dict.clone(), model.clone());
        }
    }
}

#[test]
fn a_scan_sees_each_lasting_record_once_while_the_table_grows_and_shrinks() {
    let mut dict = Dict::default();
    numbered(0..3000, &mut dict);
    let mut seen = HashSet::new();
    let mut cursor = Some(0);
    while let Some(from) = cursor {
        cursor = dict.scan(from, 100, |stored| {
            assert!(seen.insert(stored.key().to_vec()))
        });
        if dict.len() == 3000 {
            numbered(3000..20_000, &mut dict);
        } else {
            for number in 3000..20_000u32 {
                dict.remove(dict.find(Key::new(&number.to_le_bytes())).unwrap());
            }
        }
    }
    assert!((0..3000u32).all(|number| seen.contains(&number.to_le_bytes()[..])));
}

#[test]
fn every_record_is_as_likely_to_be_drawn() {
    fastrand::seed(1);
    let mut dict = Dict::default();
    numbered(0..200, &mut dict);
    let mut draws = [0; 200];
    for _ in 0..200_000 {
        draws[usize::from(dict.random().unwrap().key()[0])] += 1;
    }
    assert!(
        draws.iter().all(|count| (800..1200).contains(count)),
        "{draws:?}"
    );
}

#[test]
fn the_node_index_finds_members_through_growth_moves_and_shrinking() {
    // Neighbours collide, so that equal hashes are always at work.
    let hash = |member: u32| Hash::of_integer(u64::from(member / 2));
    let mut index = NodeIndex::build(&[], 1);
    for member in 0..60_000 {
        index.allow_nodes(member as usize / 50 + 1);
        index.insert(hash(member), member / 50);
    }
    let full = index.heap_bytes();
    (0..1000).for_each(|member| index.relocate(hash(member), member / 50, 1199));
    (1000..30_000).for_each(|member| index.remove(hash(member), member / 50));
    index.retain(&Vec::from_iter((0..1200).map(|node| node == 1199)));
    let is_found = |member| {
        index
            .find(hash(member), |node| (node == 1199).then_some(()))
            .is_some()
    };
    assert!((0..1000).chain(59_950..60_000).all(is_found));
    let mut members = 0;
    assert_eq!(
        index.scan(0, usize::MAX, |_, _, count| members += count),
        None
    );
    assert_eq!(members, 1050);
    assert!(index.heap_bytes() < full / 8);
}
