//! The parser, the kernels and the skiplist, each alone.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use tallybit::unstable::{
    BitOp, End, Member, Packing, Requests, SortedSet, Sources, Str, encode_command, kernels,
};

fn parser(criterion: &mut Criterion) {
    let mut pipeline = Vec::new();
    let mut requests = Requests::default();
    for user in 10_000_000..10_000_064 {
        let words = ["ZADD", "t:7:liked", "1700000000", &user.to_string()];
        encode_command(&mut pipeline, words);
    }
    let mut group = criterion.benchmark_group("parser");
    group.throughput(Throughput::Elements(64));
    group.bench_function("pipeline of ZADD", |bencher| {
        bencher.iter(|| {
            requests.buffer().extend_from_slice(&pipeline);
            while requests.take_short(|batch| batch.map(black_box).count()) {}
        });
    });
}

fn bitmaps(criterion: &mut Criterion) {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut bytes = vec![0; 1 << 20];
    let mut day = |_| {
        rng.fill(&mut bytes);
        Str::from(&bytes[..])
    };
    let days: Vec<_> = (0..8).map(&mut day).collect();
    let days = Sources::new(&days, 1);
    let mut group = criterion.benchmark_group("kernels");
    group.throughput(Throughput::Bytes(1 << 20));
    group.bench_function("count", |bencher| {
        bencher.iter(|| kernels::count(black_box(&bytes)));
    });
    group.throughput(Throughput::Bytes(8 << 20));
    for (name, operator) in [("and", BitOp::And), ("one", BitOp::One)] {
        group.bench_function(name, |bencher| bencher.iter(|| operator.apply(&days)));
    }
}

fn skiplist(criterion: &mut Criterion) {
    const MEMBERS: u64 = 1_000_000;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut set = SortedSet::default();
    for user in 0..MEMBERS {
        set.upsert(Member::Id(user), Packing::default(), |_| {
            Some(rng.u32(..).into())
        });
    }
    let mut group = criterion.benchmark_group("skiplist");
    group.bench_function("score", |bencher| {
        bencher.iter(|| set.view().score(Member::Id(rng.u64(..MEMBERS))));
    });
    group.bench_function("rank", |bencher| {
        bencher.iter(|| set.view().rank(Member::Id(rng.u64(..MEMBERS))));
    });
    group.bench_function("page of 20", |bencher| {
        bencher.iter(|| {
            let first = rng.usize(..MEMBERS as usize - 20);
            set.view()
                .range(first..first + 20, End::Max)
                .map(|entry| entry.score)
                .sum::<f64>()
        });
    });
    group.bench_function("new score", |bencher| {
        bencher.iter(|| {
            set.upsert(Member::Id(rng.u64(..MEMBERS)), Packing::default(), |_| {
                Some(rng.u32(..).into())
            })
        });
    });
}

criterion_group!(benches, parser, bitmaps, skiplist);
criterion_main!(benches);
