//! Sequences of commands, against the naive model.
#![no_main]

use std::sync::LazyLock;

use tallybit::unstable::Engine;

#[path = "../../model/collections.rs"]
mod collections;
#[path = "../../model/naive.rs"]
mod naive;

static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::default);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| naive::compare(bytes, &mut ENGINE.connect()));
