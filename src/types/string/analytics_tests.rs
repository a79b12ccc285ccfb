//! Queries, histograms and funnels against following each user alone, on pages of every shape.

use fastrand::Rng;

use super::tests::{bytes_of, random_bytes};
use super::*;

struct Days {
    strings: Vec<Str>,
    /// For each user, whether they are in each day.
    histories: Vec<Vec<bool>>,
}

fn days(rng: &mut Rng, count: usize) -> Days {
    let longest = rng.choice([30, 9000, 70_000]).unwrap();
    let is_sparse = rng.u8(..3) == 0;
    let mut models = Vec::new();
    for _ in 0..count {
        let len = rng.usize(longest * 19 / 20..longest) * usize::from(rng.u8(..8) > 0);
        let mut bytes = random_bytes(rng, len);
        if is_sparse {
            for (at, byte) in bytes.iter_mut().enumerate() {
                *byte = if at % 400 == 3 { rng.u8(..) } else { 0 };
            }
        }
        models.push(bytes);
    }
    let users = 8 * models.iter().map(Vec::len).max().unwrap();
    Days {
        strings: models.iter().map(|model| model[..].into()).collect(),
        histories: (0..users)
            .map(|user| models.iter().map(|model| bits::get(model, user)).collect())
            .collect(),
    }
}

fn longest_streak(history: &[bool]) -> usize {
    history
        .split(|&present| !present)
        .map(<[bool]>::len)
        .max()
        .unwrap()
}

type Model = Box<dyn Fn(&[bool]) -> bool>;

fn random_expression(rng: &mut Rng, keys: usize, depth: usize) -> (String, Model) {
    let kind = if depth == 0 { 0 } else { rng.u8(..9) };
    if kind == 0 {
        let key = rng.usize(..keys);
        return (
            format!("K{}", key + 1),
            Box::new(move |history| history[key]),
        );
    }
    let (text, first) = random_expression(rng, keys, depth - 1);
    let (other, second) = random_expression(rng, keys, depth - 1);
    let start = rng.usize(..keys);
    let end = rng.usize(start..keys) + 1;
    let list = format!("{text}, k{} .. k{end},{other}", start + 1);
    let count = rng.usize(1..=end - start + 2);
    let text = match kind {
        1 => format!("not {text}"),
        2 => format!("({text} and not {other})"),
        3 => format!("({text} XOR {other})"),
        4 => format!("({text} or {other})"),
        5 => format!("any({list})"),
        6 => format!("all({list})"),
        7 => format!("atleast({count}, {list})"),
        _ => format!("streak({count}, {list})"),
    };
    let model = move |history: &[bool]| {
        let ends = [first(history), second(history)];
        let list = || [&ends[..1], &history[start..end], &ends[1..]].concat();
        match kind {
            1 => !ends[0],
            2 => ends[0] && !ends[1],
            3 => ends[0] != ends[1],
            4 => ends[0] || ends[1],
            5 => list().contains(&true),
            6 => !list().contains(&false),
            7 => list().into_iter().filter(|&present| present).count() >= count,
            _ => longest_streak(&list()) >= count,
        }
    };
    (text, Box::new(model))
}

#[test]
fn queries_agree_with_evaluating_each_bit() {
    for seed in 0..50 {
        let rng = &mut Rng::with_seed(seed);
        let keys = rng.usize(1..9);
        let Days { strings, histories } = days(rng, keys);
        let sources = Sources::new(&strings, 1);
        let (text, model) = random_expression(rng, keys, 2);
        let query = Query::new(Expression::parse(text.as_bytes(), keys).unwrap(), keys);
        let users: Vec<u64> = (0..histories.len() as u64)
            .filter(|&user| model(&histories[user as usize]))
            .collect();
        let stored = sources.combine(&query);
        assert_eq!(bytes_of(&stored).len() * 8, histories.len());
        assert!(
            stored.view().offsets(0, usize::MAX) == users,
            "{text}, seed {seed}"
        );
        assert_eq!(sources.count(&query), users.len() as u64);
        let from = rng.u64(..=histories.len() as u64);
        let later = users.iter().filter(|&&user| user >= from);
        assert!(sources.scan(&query, from, 3000).iter().eq(later.take(3000)));
        let in_day = |day: usize| {
            users
                .iter()
                .filter(|&&user| histories[user as usize][day])
                .count() as u64
        };
        assert_eq!(
            sources.count_by(&query, &strings),
            (0..keys).map(in_day).collect::<Vec<_>>()
        );
    }
}

#[test]
fn histograms_agree_with_measuring_each_user() {
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let keys = rng.usize(1..18);
        let is_filtered = rng.bool();
        let Days { strings, histories } = days(rng, keys + usize::from(is_filtered));
        for measure in [
            Measure::Count,
            Measure::Streak,
            Measure::First,
            Measure::Last,
        ] {
            let mut expected = vec![0; keys + 1];
            for history in histories
                .iter()
                .filter(|history| !is_filtered || history[keys])
            {
                let mut present = (1..=keys).filter(|day| history[day - 1]);
                let entry = match measure {
                    Measure::Count => present.count(),
                    Measure::Streak => longest_streak(&history[..keys]),
                    Measure::First => present.next().unwrap_or(0),
                    Measure::Last => present.next_back().unwrap_or(0),
                };
                expected[entry] += u64::from(is_filtered || entry > 0);
            }
            let counts = Sources::new(&strings, 1).histogram(measure, is_filtered);
            assert_eq!(counts, expected, "{measure:?}, seed {seed}");
        }
    }
}

#[test]
fn funnels_agree_with_trying_every_beginning() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let periods = rng.usize(1..9);
        let funnel = Funnel {
            steps: rng.usize(1..4),
            window: rng.usize(1..10),
            same_period: rng.bool(),
        };
        let Days { strings, histories } = days(rng, funnel.steps * periods);
        let mut expected = vec![0; funnel.steps];
        for history in &histories {
            let reached_from = |first: usize| {
                let mut earliest = first;
                let reaches = |step: &&[bool]| {
                    let found =
                        (earliest..periods.min(first + funnel.window)).find(|&period| step[period]);
                    earliest = found.unwrap_or(0) + usize::from(!funnel.same_period);
                    found.is_some()
                };
                history.chunks(periods).take_while(reaches).count()
            };
            let reached = (0..periods)
                .filter(|&first| history[first])
                .map(reached_from)
                .max();
            expected[..reached.unwrap_or(0)]
                .iter_mut()
                .for_each(|count| *count += 1);
        }
        assert_eq!(
            Sources::new(&strings, 1).funnel(funnel),
            expected,
            "{funnel:?}, seed {seed}"
        );
    }
}
