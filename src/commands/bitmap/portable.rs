//! The newer bitwise operators in terms of `AND`, `OR` and `XOR`, which every Redis and Valkey has.

use crate::commands::prelude::*;
use crate::dispatch::call::rebuild;
use crate::journal::random_id;
use crate::keyspace::Item;
use crate::types::Emit;
use crate::types::string::BitOp;

/// About what one step costs the stream.
const BYTES_PER_STEP: usize = 150;
/// More steps would keep the replica busy for too long.
const MOST_STEPS: usize = 200;

/// Commands with keys of their own, which exist only inside the transaction.
struct Recipe<'a> {
    emit: Emit<'a>,
}

impl Recipe<'_> {
    fn step(&mut self, operator: &str, destination: &[u8], sources: &[&[u8]]) {
        (self.emit)(&[&[b"BITOP", operator.as_bytes(), destination], sources].concat());
    }

    /// Leaves the bits that are in at least one source in the first level, and so on.
    fn count(&mut self, sources: &[&[u8]], levels: &[&[u8]], spare: &[u8]) {
        for (seen, &source) in sources.iter().enumerate() {
            for level in (1..levels.len().min(seen + 1)).rev() {
                self.step("AND", spare, &[levels[level - 1], source]);
                self.step("OR", levels[level], &[levels[level], spare]);
            }
            self.step("OR", levels[0], &[levels[0], source]);
        }
    }
}

/// Emits commands that store what `operator` has stored: its steps, or the result if that is less.
pub fn translate(
    operator: BitOp,
    destination: Key,
    sources: Args,
    result: Option<Item>,
    emit: Emit,
) {
    let depth = match operator {
        BitOp::One => 2,
        BitOp::AtLeast(wanted) => wanted,
        _ => 0,
    };
    let steps = 3 + 2 * depth * sources.len();
    if steps > MOST_STEPS || result.is_none_or(|item| item.memory() < steps * BYTES_PER_STEP / 20) {
        return rebuild(destination, result, emit);
    }
    let prefix = format!("tallybit:{}", &random_id()[..20]);
    let names: Vec<_> = (0..=depth)
        .map(|number| format!("{prefix}:{number}"))
        .collect();
    let temporary: Vec<_> = names.iter().map(String::as_bytes).collect();
    let (&spare, levels) = temporary.split_first().expect("there is at least one");
    let sources: Vec<_> = sources.collect();
    let (&first, others) = sources.split_first().expect("there is a source");
    let mut recipe = Recipe { emit };
    match operator {
        BitOp::Diff => {
            recipe.step("OR", spare, others);
            recipe.step("AND", spare, &[spare, first]);
            recipe.step("XOR", destination.name, &[spare, first]);
        }
        BitOp::Diff1 => {
            recipe.step("OR", spare, &sources);
            recipe.step("XOR", destination.name, &[spare, first]);
        }
        BitOp::AndOr => {
            recipe.step("OR", spare, others);
            recipe.step("AND", destination.name, &[spare, first]);
        }
        BitOp::One => {
            recipe.count(&sources, levels, spare);
            recipe.step("XOR", destination.name, levels);
        }
        BitOp::AtLeast(wanted) => {
            recipe.count(&sources, levels, spare);
            recipe.step("OR", destination.name, &[levels[wanted - 1]]);
        }
        BitOp::And | BitOp::Or | BitOp::Xor | BitOp::Not => {
            unreachable!("every server has this operator")
        }
    }
    (recipe.emit)(&[&[&b"DEL"[..]], &temporary[..]].concat());
}
