//! What a long list keeps beside its blocks, against what those blocks hold.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{HEAD, Skiplist};
use crate::types::zset::entry::{Entry, LexCut, Member};
use crate::types::zset::indexed::Indexed;
use crate::types::zset::tests::random_member;

/// Goes through the nodes in order, and keeps the latest link of each level with the entries since.
fn check_links(list: &Skiplist) {
    let mut latest: Vec<_> = (0..=list.levels).map(|level| (level, 0)).collect();
    let mut node = HEAD;
    while let Some(next) = list.next(node) {
        assert_eq!(list.previous(next).unwrap_or(HEAD), node);
        let block = list.block(next);
        if node != HEAD {
            assert_eq!(list.prefixes[next as usize], block.member(0).prefix());
        }
        node = next;
        for level in (0..list.towers[node as usize].height()).rev() {
            let own = node as usize + level;
            let (before, span) = std::mem::replace(&mut latest[level], (own, 0));
            let link = list.links[before];
            assert_eq!((link.next, link.span), (node, span));
            assert_eq!(link.next_score, block.score(0));
            assert_eq!(list.parents[own] as usize, latest[level + 1].0);
        }
        for (_, span) in &mut latest {
            *span += block.len() as u32;
        }
    }
    for &(last, span) in &latest[..list.levels] {
        assert_eq!((list.links[last].next, list.links[last].span), (HEAD, span));
    }
}

#[test]
fn links_and_prefixes_stay_true_while_members_move_among_equal_scores() {
    const MEMBERS: u64 = 12_000;
    for seed in 0..8 {
        let rng = &mut Rng::with_seed(seed);
        fastrand::seed(seed);
        let flavour = seed % 4;
        let scores = if seed < 4 { 1 } else { 9 };
        let mut set = Indexed::from_sorted(std::iter::empty::<Entry>());
        let mut model = BTreeSet::new();
        for step in 1..=3 * MEMBERS {
            let text = random_member(rng, flavour, MEMBERS);
            let member = Member::new(&text);
            let old = set.score(member.into());
            if let Some(old) = old {
                assert!(model.remove(&(old as u8, text.clone())));
            }
            if step > 2 * MEMBERS && rng.u8(..4) > 0 {
                assert_eq!(set.remove(member), old.is_some());
            } else {
                let score = rng.u8(..scores);
                set.upsert(member.into(), |_| Some(score.into()));
                model.insert((score, text));
            }
            if step % MEMBERS != 0 {
                continue;
            }
            let start = rng.usize(..model.len() - 500);
            set.remove_ranks(start..start + 500);
            let mut ranks = 0..;
            model.retain(|_| !(start..start + 500).contains(&ranks.next().unwrap()));
            check_links(set.list());
            assert_eq!(set.list().len(), model.len());
            for (rank, (score, text)) in model.iter().enumerate() {
                let (score, member) = (f64::from(*score), Member::new(text));
                assert_eq!(set.count_before(&Entry { score, member }), rank + 1);
                if scores == 1 {
                    assert_eq!(set.count_before(&LexCut::Before(member)), rank);
                }
            }
        }
    }
}

#[test]
fn members_find_their_places_after_the_lowest_have_been_trimmed() {
    const TIES: u64 = 500;
    let rng = &mut Rng::with_seed(1);
    fastrand::seed(1);
    // Within each score, the prefixes rise from the lowest again.
    let id = |place: u64, serial: u64| Member::Id(10_000_000 + place * 1000 + serial);
    let mut set = Indexed::from_sorted((0..20_000u32).map(u64::from).map(|number| Entry {
        score: (number / TIES) as f64,
        member: id(number % TIES, number / TIES),
    }));
    for serial in 100..500 {
        set.remove_ranks(0..rng.usize(1..60));
        let first = set.list().next(HEAD).unwrap();
        let score = set.list().block(first).score(0);
        let member = id(rng.u64(..TIES), serial);
        set.upsert(member.into(), |_| Some(score));
        let (rank, _) = set.rank(member.into()).unwrap();
        assert_eq!(set.count_before(&Entry { score, member }), rank + 1);
    }
    check_links(set.list());
}

#[test]
fn members_with_unlike_prefixes_are_in_the_order_of_those() {
    let rng = &mut Rng::with_seed(1);
    let odd = [&b""[..], b"\0", b"1\0", b"12345678", b"123456789", b"\xff"];
    let random = (0..300).map(|_| random_member(rng, 4, 2000));
    let texts: Vec<_> = random.chain(odd.map(<[u8]>::to_vec)).collect();
    for (a, b) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
        let order = Member::new(a).prefix().cmp(&Member::new(b).prefix());
        assert!(order.is_eq() || order == a.cmp(b), "{a:?} and {b:?}");
    }
}
