//! Lists against a `VecDeque`, in both forms and both layouts of chunk.

use std::collections::VecDeque;

use fastrand::Rng;

use super::*;
use crate::config::Packing;
use crate::types::Element;

fn random_text(rng: &mut Rng, flavour: u64) -> Vec<u8> {
    match rng.u64(..=flavour) {
        0 => rng.u32(10_000..10_040).to_string(),
        1 => (rng.i64(..) >> rng.u8(..64)).to_string(),
        2 => format!("{:08x}-0000-4000-a000-00000000000f", rng.u32(..)),
        _ => "x".repeat(rng.usize(..9000) >> rng.u8(..10)),
    }
    .into_bytes()
}

fn texts<'a>(elements: impl Iterator<Item = Element<'a>>) -> VecDeque<Vec<u8>> {
    elements.map(Element::to_vec).collect()
}

#[test]
fn edits_and_queries_agree_with_a_queue() {
    for seed in 0..24 {
        let rng = &mut Rng::with_seed(seed);
        let packing = Packing {
            list_size: [-2, 5, -1][seed as usize % 3],
            ..Packing::default()
        };
        let mut list = List::default();
        let mut model = VecDeque::new();
        let mut frozen = (list.clone(), model.clone());
        for step in 0..6000 {
            let text = random_text(rng, seed % 4);
            let len = model.len();
            let index = [0, len, rng.usize(..=len)][rng.usize(..3)];
            if step % 700 == 699 {
                let limit = rng.usize(1..40);
                let mut left = limit;
                model.retain(|other| {
                    let goes = left > 0 && *other == text;
                    left -= usize::from(goes);
                    !goes
                });
                assert_eq!(
                    list.remove_equal(Element::new(&text), Side::Left, limit, packing),
                    limit - left
                );
            } else if rng.u8(..10) < if step < 4000 { 9 } else { 3 } {
                list.insert(index, Element::new(&text), packing);
                model.insert(index, text);
            } else {
                let count = if step % 997 == 0 {
                    rng.usize(..2000)
                } else {
                    rng.usize(..4)
                };
                let range = index.min(len.saturating_sub(count))..len.min(index + count);
                list.remove(range.clone(), packing);
                model.drain(range);
            }
            if step % 200 == 0 {
                assert!(
                    texts(frozen.0.view().iter()) == frozen.1,
                    "a clone changed with its original"
                );
                assert!(
                    texts(list.view().iter()) == model,
                    "seed {seed}, step {step}"
                );
                let start = rng.usize(..=model.len());
                let range = start..rng.usize(start..=model.len());
                assert!(
                    texts(list.view().range(range.clone()).rev())
                        .iter()
                        .eq(model.range(range).rev())
                );
                frozen = (list.clone(), model.clone());
            }
        }
    }
}

#[test]
fn elements_at_the_edges_of_each_length_are_read_from_both_ends() {
    let lens = (250..260).chain(65_520..65_540);
    let model: VecDeque<Vec<u8>> = lens.map(|len| vec![u8::MAX; len]).collect();
    let mut list = List::default();
    for text in &model {
        list.push(Side::Right, Element::new(text), Packing::default());
    }
    assert!(texts(list.view().iter()) == model);
    let backwards = texts(list.view().range(0..model.len()).rev());
    assert!(backwards.iter().eq(model.iter().rev()));
}

#[test]
fn integers_of_unlike_sizes_are_found_and_take_no_more_than_with_lengths() {
    let rng = &mut Rng::with_seed(1);
    let packing = Packing::default();
    // One in so many is from the first range, and the average may take so many bytes.
    for (one_in, ranges, most_bytes) in [
        (3, [0..32, 32..100], 2),
        (10, [0..100, 8192..9000], 4),
        (500, [8192..9000, 32..100], 3),
        (2, [-5..5, 0..10_000], 3),
    ] {
        let mut list = List::default();
        let mut model = Vec::new();
        for _ in 0..1500 {
            let range = ranges[usize::from(rng.u32(..one_in) > 0)].clone();
            let element = Element::Integer(rng.i64(range));
            let index = [0, model.len(), rng.usize(..=model.len())][rng.usize(..3)];
            list.insert(index, element, packing);
            model.insert(index, element);
        }
        for list in [list, List::from_elements(model.iter().copied(), packing)] {
            assert!(list.view().iter().eq(model.iter().copied()));
            for &element in &model[..50] {
                let expected = (0..model.len()).filter(|&index| model[index] == element);
                assert!(
                    list.view()
                        .positions(element, Side::Left, usize::MAX)
                        .eq(expected)
                );
            }
            let List::Packed(bytes) = list else {
                panic!("it is short enough to be packed");
            };
            let without_gap = chunk::Chunk::new(&bytes).bytes();
            assert!(
                without_gap <= 1510 * most_bytes,
                "{ranges:?}: {without_gap}"
            );
        }
    }
}

#[test]
fn chunks_of_ids_fill_their_allocations() {
    const IDS: usize = 50_000;
    let ids = (0..IDS).map(|id| Element::Integer(1_000_000 + id as i64));
    let mut pushed = List::default();
    for id in ids.clone() {
        pushed.push(Side::Right, id, Packing::default());
    }
    for list in [pushed, List::from_elements(ids, Packing::default())] {
        let List::Large(chunks) = list else {
            panic!("it is too long to be packed");
        };
        assert!(
            chunks.heap_bytes() < 4 * IDS * 104 / 100,
            "{}",
            chunks.heap_bytes()
        );
    }
}

#[test]
fn a_list_of_a_few_chunks_takes_little_more_than_its_elements() {
    for (len, count) in [(12, 700), (1000, 64)] {
        for side in [Side::Left, Side::Right] {
            let mut list = List::default();
            for number in 0..count {
                let text = vec![b'x'; len - number % 2];
                list.push(side, Element::Text(&text), Packing::default());
            }
            let List::Large(chunks) = list else {
                panic!("it is too long to be packed");
            };
            let bytes = chunks.heap_bytes();
            assert!(bytes < (len + 2) * count * 11 / 10, "{len}: {bytes}");
        }
    }
}
