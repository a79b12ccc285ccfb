//! Combining whole bitmaps.

use super::portable::translate;
use super::sources;
use crate::commands::prelude::*;
use crate::types::string::{BitOp, Sources};

pub const ROWS: &[Row] = rows! {
    "bitop" -4 [WRITE DENYOOM] [key(2, rights!(OW UPDATE)), keys_from(3, rights!(RO ACCESS))] bitop,
        "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destination key [key ...]"
        "Combines bitmaps and stores the result.";
    "bitopcount" -3 [READONLY] [keys_from(2, rights!(RO ACCESS))] bitopcount,
        "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> key [key ...]"
        "Tallybit only. Counts the bits that BITOP would set, and stores nothing.";
    "bitatleast" -4 [WRITE DENYOOM] [REPLACE, keys_from(3, rights!(RO ACCESS))] bitatleast, "destination k key [key ...]"
        "Tallybit only. Stores the bits that are set in at least `k` of the bitmaps, and returns the result's length.";
};

/// `others` is the number of arguments that follow the operator and are not sources.
fn parse_operator(call: &mut Call, others: usize) -> Outcome<BitOp> {
    let (name, operator) = match call.keyword().as_deref() {
        Some(b"AND") => ("AND", BitOp::And),
        Some(b"OR") => ("OR", BitOp::Or),
        Some(b"XOR") => ("XOR", BitOp::Xor),
        Some(b"NOT") => ("NOT", BitOp::Not),
        Some(b"DIFF") => ("DIFF", BitOp::Diff),
        Some(b"DIFF1") => ("DIFF1", BitOp::Diff1),
        Some(b"ANDOR") => ("ANDOR", BitOp::AndOr),
        Some(b"ONE") => ("ONE", BitOp::One),
        _ => return Err(CommandError::Syntax.into()),
    };
    let wanted = match (operator, call.args.len() - others) {
        (BitOp::Not, 2..) => "a single source key",
        (BitOp::Diff | BitOp::Diff1 | BitOp::AndOr, 1) => "at least two source keys",
        _ => return Ok(operator),
    };
    Err(format!(
        "{} {name} must be called with {wanted}.",
        call.command.title()
    )
    .into())
}

/// Runs `work` on the strings that the remaining arguments name.
fn with_sources<R>(call: &mut Call, work: impl FnOnce(&Sources) -> R) -> Outcome<R> {
    let strings = sources::fetch(call, call.args)?;
    let nanoseconds = sources::nanoseconds(&strings);
    sources::compute(call, strings, nanoseconds, work)
}

fn store(call: &mut Call, destination: Key, operator: BitOp) -> Outcome {
    let result = with_sources(call, |sources| operator.apply(sources))?;
    call.reply.integer(result.view().len());
    call.keys
        .store(destination, result.into(), Event::string("set"));
    // Valkey and Redis before 8.2 know only these.
    if !matches!(operator, BitOp::And | BitOp::Or | BitOp::Xor | BitOp::Not) {
        let sources = call.args;
        call.journal_native(destination, |result, emit| {
            translate(operator, destination, sources, result, emit)
        });
    }
    Ok(())
}

fn bitop(call: &mut Call) -> Outcome {
    let operator = parse_operator(call, 1)?;
    let destination = call.key()?;
    store(call, destination, operator)
}

fn bitopcount(call: &mut Call) -> Outcome {
    let operator = parse_operator(call, 0)?;
    let count = with_sources(call, |sources| operator.count(sources))?;
    call.reply.integer(count);
    Ok(())
}

fn bitatleast(call: &mut Call) -> Outcome {
    let destination = call.key()?;
    let wanted = call.integer()?;
    ensure(
        (1..=call.args.len() as i64).contains(&wanted),
        "k must be between 1 and the number of source keys",
    )?;
    store(call, destination, BitOp::AtLeast(wanted as usize))
}
