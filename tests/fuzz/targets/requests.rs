//! The parser finds the same requests, and the same error, however the bytes are split, and with or
//! without its quick way for short ones.
#![no_main]

use tallybit::unstable::{Limits, Requests};

fn parse(
    input: &[u8],
    step: usize,
    limits: Limits,
    takes_short: bool,
) -> (Vec<Vec<Vec<u8>>>, Option<String>) {
    let (mut requests, mut found) = (Requests::default(), Vec::new());
    for piece in input.chunks(step) {
        requests.buffer().extend_from_slice(piece);
        loop {
            let took_short = takes_short
                && requests.take_short(|batch| {
                    let before = found.len();
                    found.extend(batch.map(|(request, _)| request.map(Vec::from).collect()));
                    found.len() - before
                });
            if took_short {
                continue;
            }
            match requests.parse(limits) {
                Ok(true) => {
                    found.push(requests.next_words().args().map(Vec::from).collect());
                    requests.take(1);
                }
                Ok(false) => break,
                Err(error) => return (found, Some(error.to_string())),
            }
        }
    }
    (found, None)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let [choice, input @ ..] = bytes {
        let limits = Limits {
            max_bulk: 1 << 20,
            authenticated: choice % 2 == 0,
        };
        let step = 1 + usize::from(choice / 2);
        let whole = parse(input, usize::MAX, limits, false);
        assert_eq!(parse(input, step, limits, false), whole);
        assert_eq!(parse(input, step, limits, true), whole);
    }
});
