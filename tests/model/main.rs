//! Seeded sequences of commands, Tallybit's own among them, against a naive model.

mod collections;
mod naive;

#[test]
fn commands_agree_with_the_naive_model() {
    let mut client = tallybit::unstable::Engine::default().connect();
    for seed in 0..8 {
        let mut bytes = vec![0; 12_000];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        naive::compare(&bytes, &mut client);
    }
}
