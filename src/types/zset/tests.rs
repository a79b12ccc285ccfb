//! Sorted sets against a sorted `Vec`, across every layout of block and both forms of set.

use fastrand::Rng;

use super::*;
use crate::config::Packing;
use crate::types::View;

pub(super) type Model = Vec<(f64, Vec<u8>)>;

pub(super) fn owned<'a>(entries: impl IntoIterator<Item = Entry<'a>>) -> Model {
    entries
        .into_iter()
        .map(|entry| (entry.score, entry.member.to_vec()))
        .collect()
}

/// Later flavours mix in members that need wider layouts.
pub(super) fn random_member(rng: &mut Rng, flavour: u64, universe: u64) -> Vec<u8> {
    let id = rng.u64(..universe);
    match id % (flavour + 1) {
        0 => id.to_string(),
        1 => (id * 999_999_999_999_937 / 7).to_string(),
        2 => format!("user:{id}"),
        3 if id % 8 == 3 => format!("0{id}"),
        3 => format!(
            "{:08x}-0000-4000-a000-{id:012x}",
            id.wrapping_mul(0x9e37_79b9) as u32
        ),
        _ => "x".repeat(id as usize % 3000),
    }
    .into_bytes()
}

pub(super) fn random_score(rng: &mut Rng, flavour: u64, step: u32) -> f64 {
    match flavour {
        0 => 0.0,
        1 => f64::from(1_700_000_000 + step / 3),
        2 => -f64::from(step) * 1000.0,
        3 => (rng.i64(..) >> rng.u8(..64)) as f64,
        4 => f64::from(rng.i32(-300..300) * [1, 1000][step as usize / 3000]) / 100.0,
        5 => (99_999_999_990_000.0 + f64::from(step * rng.u32(1..9))) / 100.0,
        _ => *rng
            .choice(&[
                f64::INFINITY,
                f64::NEG_INFINITY,
                0.5,
                7.0,
                -0.0,
                f64::from(step) / 8.0,
            ])
            .unwrap(),
    }
}

fn check(rng: &mut Rng, set: &SortedSet, model: &Model) {
    let set = set.view();
    assert_eq!(&owned(set.iter()), model);
    for (rank, (score, member)) in model.iter().enumerate() {
        // Small hints name nodes, the upper parts of towers, and towers that are out of use.
        let sought = Member::new(member).with_hint(rng.u64(..) >> rng.u8(..64));
        assert_eq!(set.rank(sought), Some((rank, *score)));
    }
    let start = rng.usize(..=model.len());
    let end = rng.usize(start..=model.len());
    assert!(
        owned(set.range(start..end, End::Max))
            .iter()
            .eq(model[start..end].iter().rev())
    );
    for hint in 0..200 {
        let start = rng.usize(..=model.len());
        let end = model.len().min(start + 3);
        let listed = set.range_with_hint(start..end, End::Min, hint);
        assert_eq!(owned(listed), model[start..end]);
    }
    if let View::Large(large) = set {
        let ranks = (0..model.len()).rev().step_by(7);
        let start = |rank| Descent::new(large.list(), rank);
        let mut descents: Vec<_> = ranks.clone().map(start).collect();
        Descent::finish_all(&mut descents);
        for (rank, descent) in ranks.zip(descents) {
            let first = rank - descent.offset as usize;
            assert_eq!((descent.node, first), large.list().node_at(rank));
        }
    }
    let near = |&(score, _): &(f64, _)| [score, score.next_down(), score.next_up(), score + 0.005];
    for bound in model.get(start).into_iter().flat_map(near) {
        let expected = model.partition_point(|entry| entry.0 < bound)
            ..model.partition_point(|entry| entry.0 <= bound);
        assert_eq!(
            set.ranks_between(&[ScoreCut::Before(bound), ScoreCut::After(bound)]),
            expected
        );
    }
    for _ in 0..model.len().min(50) {
        let low = rng.usize(..model.len());
        let high = (low + rng.usize(..200))
            .saturating_sub(50)
            .min(model.len() - 1);
        let after = |rank: usize| Entry {
            score: model[rank].0,
            member: Member::new(&model[rank].1),
        };
        let ranks = set.ranks_between(&[after(low), after(high)]);
        assert_eq!(ranks, low + 1..high.max(low) + 1);
    }
    let mut scanned = Vec::new();
    let mut cursor = Some(0);
    while let Some(from) = cursor {
        cursor = set.scan(from, 50, |entry| scanned.push(entry));
    }
    scanned.sort_by(Entry::order);
    assert_eq!(&owned(scanned), model);
}

#[test]
fn edits_and_queries_agree_with_a_sorted_vector() {
    for seed in 0..70 {
        let rng = &mut Rng::with_seed(seed);
        fastrand::seed(seed);
        let members = seed % 5;
        let scores = seed / 5 % 7;
        let universe = if seed < 35 { 5000 } else { 150 };
        let mut set = SortedSet::default();
        let mut model = Model::new();
        let mut frozen = (set.clone(), model.clone());
        for step in 1..=4000 {
            let mut member = random_member(rng, members, universe);
            let shrinking = step % 2000 > 1400;
            if shrinking && !model.is_empty() {
                member.clone_from(&model[rng.usize(..model.len())].1);
            }
            let old = model
                .iter()
                .position(|entry| entry.1 == member)
                .map(|rank| model.remove(rank).0);
            if rng.u8(..10) < if shrinking { 9 } else { 1 } {
                assert_eq!(set.remove(Member::new(&member)), old.is_some());
            } else {
                let entry = (random_score(rng, scores, step), member);
                set.upsert(Member::new(&entry.1), Packing::default(), |found| {
                    assert_eq!(found, old);
                    Some(entry.0)
                });
                model.insert(model.partition_point(|other| *other < entry), entry);
            }
            if step % 450 == 0 {
                let start = rng.usize(..=model.len());
                let ranks = start..start + (rng.usize(..=model.len() - start) >> rng.u8(..4));
                set.remove_ranks(ranks.clone());
                model.drain(ranks);
            }
            if step % 250 == 0 {
                assert_eq!(
                    owned(frozen.0.view().iter()),
                    frozen.1,
                    "a clone changed with its original"
                );
                check(rng, &set, &model);
                frozen = (set.clone(), model.clone());
            }
        }
        let rebuilt =
            SortedSet::from_sorted(&set.view().iter().collect::<Vec<_>>(), Packing::default());
        check(rng, &rebuilt, &model);
    }
}

#[test]
fn upserts_that_are_planned_together_do_what_they_do_one_at_a_time() {
    const LEN: u64 = upserts::WORTH_ROUTES as u64 + 1000;
    for seed in 0..4 {
        let rng = &mut Rng::with_seed(seed);
        let texts: Vec<_> = (0..LEN)
            .map(|_| random_member(rng, seed, 1 << 14))
            .collect();
        let entry = |id: u64| Entry {
            score: (id / 3) as f64,
            member: Member::Id(id),
        };
        let mut entries: Vec<_> = (0..LEN).map(entry).collect();
        sort_entries(&mut entries);
        let mut together = SortedSet::from_sorted(&entries, Packing::default());
        let mut in_turn = together.clone();
        let decide = |old: Option<f64>, given: f64| {
            Some(old.unwrap_or(0.0) + given).filter(|new| !new.is_nan())
        };
        for _ in 0..300 {
            // Members from one narrow range meet again, and leave nodes empty that others were bound for.
            let first = rng.u64(..LEN);
            let spread = 1 << rng.u8(1..17);
            let step = rng.f64() * 200.0;
            let len = rng.usize(..200);
            let draw = |_| Entry {
                score: match rng.u16(..500) {
                    0 => f64::INFINITY,
                    1 => f64::NEG_INFINITY,
                    2..250 => (step - 100.0).round(),
                    _ => f64::from(rng.i32(-9000..9000)),
                },
                member: match rng.u8(..8) {
                    0 => Member::new(&texts[rng.usize(..texts.len())]),
                    _ => Member::Id(first + rng.u64(..spread)),
                },
            };
            let entries: Vec<_> = (0..len).map(draw).collect();
            let [mut replaced, mut expected] = [Vec::new(), Vec::new()];
            let note = |old| replaced.push(old);
            together.upsert_all(entries.iter().copied(), Packing::default(), decide, note);
            for Entry { score, member } in entries {
                in_turn.upsert(member, Packing::default(), |old| {
                    decide(old, score).inspect(|_| expected.push(old))
                });
            }
            assert_eq!(replaced, expected);
        }
        let model = owned(in_turn.view().iter());
        assert!(model.is_sorted());
        check(rng, &together, &model);
    }
}

#[test]
fn a_set_that_has_lost_most_members_is_about_as_small_as_a_new_one() {
    const LEN: usize = 30_000;
    const KEPT: usize = 300;
    let rng = &mut Rng::with_seed(1);
    let entries: Vec<_> = (0..LEN as u64)
        .map(|id| Entry {
            score: id as f64,
            member: Member::Id(id),
        })
        .collect();
    let kept = [&entries[..KEPT / 2], &entries[LEN - KEPT / 2..]].concat();
    let fresh = SortedSet::from_sorted(&kept, Packing::default());
    let whole = SortedSet::from_sorted(&entries, Packing::default());
    let [mut at_once, mut by_range, mut by_member] = [(); 3].map(|()| whole.clone());
    at_once.remove_ranks(KEPT / 2..LEN - KEPT / 2);
    for _ in 0..(LEN - KEPT) / 10 {
        by_range.remove_ranks(KEPT / 2..KEPT / 2 + 10);
    }
    for entry in &entries[KEPT / 2..LEN - KEPT / 2] {
        assert!(by_member.remove(entry.member));
    }
    let bytes = |set: &SortedSet| match set {
        SortedSet::Large(set) => set.heap_bytes(),
        SortedSet::Packed(_) => panic!("it is too long to be packed"),
    };
    for set in [at_once, by_range, by_member] {
        check(rng, &set, &owned(kept.iter().copied()));
        assert!(bytes(&set) < 2 * bytes(&fresh), "{} bytes", bytes(&set));
    }
    check(rng, &whole, &owned(entries));
}

#[test]
fn ids_order_as_their_text() {
    let rng = &mut Rng::with_seed(1);
    let edges = (0..19).flat_map(|exponent| [10u64.pow(exponent) - 1, 10u64.pow(exponent)]);
    let random = (0..200).map(|_| rng.u64(..10u64.pow(19)) >> rng.u8(..64));
    let ids: Vec<u64> = edges.chain(random).chain([10u64.pow(19) - 1]).collect();
    for (a, b) in ids.iter().flat_map(|a| ids.iter().map(move |b| (a, b))) {
        assert_eq!(
            Member::Id(*a).cmp(&Member::Id(*b)),
            a.to_string().cmp(&b.to_string()),
            "{a} and {b}"
        );
    }
}

#[test]
fn a_member_too_long_for_narrow_slots_reads_back() {
    let lenient = Packing {
        zset_value: 1 << 20,
        ..Packing::default()
    };
    for len in (65_530..65_540).chain([17 << 20]) {
        let long = vec![b'x'; len];
        for packing in [Packing::default(), lenient] {
            let mut set = SortedSet::default();
            for member in [&b"a"[..], &long, b"z", b"b"] {
                set.upsert(Member::new(member), packing, |_| Some(1.0));
            }
            assert_eq!(set.view().rank(Member::new(&long)), Some((2, 1.0)));
            assert_eq!(set.view().rank(Member::new(b"z")), Some((3, 1.0)));
        }
    }
}

#[test]
fn untrusted_entries_must_be_distinct() {
    let entry = |score, id| Entry {
        score,
        member: Member::Id(id),
    };
    let checked = |entries: &[Entry<'static>]| {
        let gathered: Gathered = entries.iter().copied().collect();
        gathered.into_checked_set(gathered::Zero::KeepsSign, Packing::default())
    };
    assert!(checked(&[entry(1.0, 1), entry(2.0, 2), entry(3.0, 1)]).is_none());
    assert!(checked(&[entry(f64::NAN, 1)]).is_none());
    let set = checked(&[entry(2.0, 1), entry(1.0, 2), entry(3.0, 3)]).unwrap();
    assert!(
        set.view()
            .iter()
            .eq([entry(1.0, 2), entry(2.0, 1), entry(3.0, 3)])
    );
}

#[test]
fn a_few_long_members_stay_in_one_block() {
    let mut set = SortedSet::default();
    for letter in b'a'..=b'z' {
        set.upsert(Member::new(&[letter; 200]), Packing::default(), |_| {
            Some(1.0)
        });
        let entries: Vec<_> = set.view().iter().collect();
        for set in [&set, &SortedSet::from_sorted(&entries, Packing::default())] {
            assert_eq!(matches!(set, SortedSet::Packed(_)), entries.len() <= 20);
            assert!(!set.view().is_listpack());
        }
    }
}

#[test]
fn a_packed_set_is_as_small_as_its_content_allows() {
    let mut set = SortedSet::default();
    for id in 0..100u32 {
        let price = f64::from(id * 37) / 100.0;
        set.upsert(Member::Id(id.into()), Packing::default(), |_| Some(price));
    }
    let bytes = |set: &SortedSet| match set {
        SortedSet::Packed(bytes) => bytes.heap_bytes(),
        SortedSet::Large(_) => panic!("it is short enough to be packed"),
    };
    assert!(bytes(&set) <= 100 * 7);
    set.remove_ranks(0..95);
    assert!(bytes(&set) <= 64);
}
